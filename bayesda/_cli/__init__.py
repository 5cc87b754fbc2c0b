"""The command line: a thin shell that imports the heavy layers only inside a command."""
