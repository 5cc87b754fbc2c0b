"""``fit`` and its result: checks the input, picks the method, owns the warnings."""
