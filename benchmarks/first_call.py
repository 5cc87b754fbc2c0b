"""The wait for the compiler, beside an earlier commit's. Usage: ``first_call.py COMMIT``.

Each run is a new process with an empty cache. The times leave out Python's start and our import.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, heading, row, source_of, timed

SCRIPT = """
import sys, time
import numpy as np
from scipy.spatial.distance import cdist
from bayesda import Metric, transport_plan

rng, bins = np.random.default_rng(0), int(sys.argv[1])
cost, x = cdist(*[rng.random((bins, 5))] * 2), rng.dirichlet(np.ones(bins), 200)
start = time.perf_counter()
metric = Metric(cost)
metric.distances(x[:20], x[20:40])
middle = time.perf_counter()
metric.nearest(x[:5], x, k=3)
metric.transport_plan(x[0], x[1])
transport_plan(x[0], x[1], cost)
print(middle - start, time.perf_counter() - middle)
"""


def cold(source: Path, *arguments: str) -> str:
    """Run Python on some source with an empty cache, and return what it prints."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(source)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=cache, env=environment, text=True)


def main(commit: str) -> None:
    """Print the quicker of two runs of each."""
    heading("with an empty cache", "seconds", f"at {commit}", "share")
    with source_of(commit) as earlier:
        for bins in (20, 100):
            runs = [cold(source, "-c", SCRIPT, str(bins)).split() for source in (ROOT, earlier) * 2]
            now, then = np.array(runs, float).reshape(2, 2, 2).min(axis=0)
            names = f"a first distance at {bins} bins", "then a search and both kinds of plan"
            for name, ours, theirs in zip(names, now, then, strict=True):
                row(name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")
    row("`bayesda compile`", f"{timed(cold, ROOT, '-m', 'bayesda', 'compile')[0]:.1f}", "", "")


if __name__ == "__main__":
    main(sys.argv[1])
