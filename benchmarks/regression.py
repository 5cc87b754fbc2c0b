"""Exact distances and search, beside an earlier commit's. Usage: ``regression.py COMMIT``.

Each has a process with one thread. They take short turns on one core, and the median ratio counts.
"""

import functools
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import ROOT, heading, load, row, source_of, timed

ROWS = {"reuters-50-proportions": 90, "reuters-50": 220, "caltech-40": 90, "caltech-words-100": 30}
TURNS = 40


@functools.cache
def cases(name: str) -> dict[str, functools.partial]:
    """The work on one table, by whichever ``bayesda`` this process finds."""
    import bayesda

    x, rows = np.random.default_rng(0).permutation(load(name)[0]), ROWS[name]
    fit = bayesda.fit(x, "moments")
    return {
        "distances": functools.partial(fit.distances, x[:rows], x[rows : 2 * rows]),
        "search": functools.partial(fit.nearest, x[: rows // 3], x),
    }


def seconds(name: str, case: str) -> float:
    """One turn."""
    return timed(cases(name)[case])[0]


def prefer(source: str) -> None:
    """Import from this folder first."""
    sys.path.insert(0, source)


def main(commit: str) -> None:
    """Print one row a table. The search's time includes building its index."""
    os.environ["NUMBA_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    process = functools.partial(
        ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), prefer
    )
    heading("table", f"distances, time ÷ {commit}'s", "search")
    with (
        source_of(commit) as earlier,
        process((str(earlier),)) as then,
        process((str(ROOT),)) as now,
    ):

        def ratio(name: str, case: str) -> str:
            turns = [x.submit(seconds, name, case).result() for x in (then, now) * TURNS]
            return f"{np.median(np.divide(turns[1::2], turns[::2])):.2f}"

        for name in ROWS:
            row(name, ratio(name, "distances"), ratio(name, "search"))


if __name__ == "__main__":
    main(sys.argv[1])
