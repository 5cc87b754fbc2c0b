"""Whole commands on a small table, beside the import that any such program has to make."""

import subprocess
import sys
import tempfile
from pathlib import Path

from common import heading, path_of, row, timed

REPEATS = 5
PEER = "import pandas, scipy.spatial"


def main() -> None:
    """Print one row a command. Runs are interleaved, and the quickest of each counts."""
    table, command = path_of("hydrochem"), Path(sys.executable).with_name("bayesda")
    cases = {
        f"`{PEER}`": [sys.executable, "-c", PEER],
        "`--help`": [command, "--help"],
        "`fit`": [command, "fit", table, "-o", "m", *sys.argv[1:]],
        "`export`": [command, "export", "m", "-o", "a.tsv"],
        "`distances`": [command, "distances", "m", table, "-o", "d.tsv"],
        "`search`": [command, "search", "m", table, "-o", "s.tsv"],
        "`bayesda.load`": [sys.executable, "-c", "import bayesda; bayesda.load('m')"],
    }
    seconds = dict.fromkeys(cases, float("inf"))
    with tempfile.TemporaryDirectory() as folder:
        for name in list(cases) * REPEATS:
            run = timed(subprocess.run, cases[name], cwd=folder, check=True, capture_output=True)
            seconds[name] = min(seconds[name], run[0])
    heading("command", "seconds", "× the import")
    for name, taken in seconds.items():
        row(name, f"{taken:.2f}", f"{taken / seconds[f'`{PEER}`']:.2f}")


if __name__ == "__main__":
    main()
