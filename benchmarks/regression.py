"""Exact distances and search, beside an earlier commit's. Usage: ``regression.py COMMIT``.

The two take turns in fresh processes on one thread, and the quickest run of each counts.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import best, heading, load, row

ROWS = {
    "reuters-50-proportions": 300,
    "reuters-50": 800,
    "caltech-40": 300,
    "caltech-words-100": 100,
}
TURNS = 3


def measure() -> None:
    """Print the seconds that the importable ``bayesda`` takes for each case."""
    import bayesda

    seconds = {}
    for name, rows in ROWS.items():
        x = np.random.default_rng(0).permutation(load(name)[0])
        fit, a, b = bayesda.fit(x, "moments"), x[:rows], x[rows : 2 * rows]
        seconds[f"{name} | distances"] = best(3, fit.distances, a, b)[0]
        seconds[f"{name} | search, with the build"] = best(3, fit.nearest, x[:100], x)[0]
    print(json.dumps(seconds))


def main(commit: str) -> None:
    """Print one row a case."""
    here = Path(__file__).resolve().parents[1]
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", commit, "bayesda"], cwd=here)
        subprocess.run(["tar", "-x"], input=archive, cwd=earlier, check=True)
        runs: dict[str, list[dict[str, float]]] = {earlier: [], str(here): []}
        for source in list(runs) * TURNS:
            settings = {"PYTHONPATH": source, "NUMBA_NUM_THREADS": "1"}
            printed = subprocess.check_output([sys.executable, __file__], env=os.environ | settings)
            runs[source].append(json.loads(printed))
    heading("table", "case", f"{commit}, ms", "now", "ratio")
    for case in runs[earlier][0]:
        then, now = (min(run[case] for run in found) for found in runs.values())
        row(case, f"{then * 1e3:.0f}", f"{now * 1e3:.0f}", f"{now / then:.2f}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) > 1 else measure()
