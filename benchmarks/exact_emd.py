"""Exact distances on one thread, beside POT's kernel, LEMON and ``wasserstein``.

    python benchmarks/exact_emd.py [batches] [grids] [loop]

Our times include the checks, and finding a − b. See ``peers.py`` for theirs. All take turns, and
each one's quickest counts.
"""

import functools
import itertools
import sys
import warnings
from collections.abc import Iterator

import numba
import numpy as np
import peers
from common import heading, load, row, shares, timed
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

import bayesda

#: A table, the bins that are kept, the method, and how many rows meet how many for us and a peer.
BATCHES = (
    ("reuters-50-proportions", 50, "moments", 200, 20),
    ("reuters-50", 50, "moments", 600, 40),
    ("caltech-40", 40, "moments", 200, 20),
    ("caltech-words-100", 100, "moments", 80, 12),
    ("congress-lda", 50, "profiles", 200, 20),
    ("biomedical-nmf", 50, "profiles", 200, 20),
    ("k1a-lda", 50, "profiles", 200, 20),
    ("codons", 50, "profiles", 200, 20),
    ("fourier", 50, "profiles", 200, 20),
    ("wikipedia-sift", 100, "profiles", 80, 12),
    ("labelme", 100, "profiles", 80, 12),
    ("lbp", 100, "profiles", 80, 12),
    ("cells-rna-1000", 300, "profiles", 12, 4),
    ("cells-rna-1000", 1000, "profiles", 5, 2),
)


def race(runs: list[peers.Run], turns: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each run's least seconds for one distance, and its distances."""
    results = [[run() for run in runs] for _ in range(turns)]
    seconds = [[taken / np.size(values) for taken, values in turn] for turn in results]
    return np.min(seconds, axis=0), [np.asarray(values) for _, values in results[0]]


def fitted(name: str, bins: int, method: str) -> tuple[bayesda.Fit, np.ndarray]:
    """Return a table's fit, and its rows of shares in a random order."""
    x = load(name)[0][:, :bins]
    return bayesda.fit(x, method), shares(np.random.default_rng(0).permutation(x))


def batches() -> None:
    """All the pairs of two tables."""
    names = "POT's kernel", "LEMON", "`wasserstein`"
    heading("table", "bins", "bayesda, µs a pair", *names, "× the best", "on two threads")
    for name, bins, method, rows, few in BATCHES:
        fit, x = fitted(name, bins, method)
        a, b = x[:rows], x[rows : 2 * rows]
        pairs = itertools.product(a[:few], b[:few])
        problems = [peers.difference(p, q, fit.ground_cost) for p, q in pairs]
        moves = np.array([cost.size > 0 for _, _, cost in problems])
        problems = list(itertools.compress(problems, moves))

        def ours(threads: int, fit: bayesda.Fit = fit, tables: tuple = (a, b)) -> tuple:
            numba.set_num_threads(threads)
            return timed(fit.distances, *tables)

        theirs = [peer(problems) for peer in (peers.pot, peers.lemon, peers.wasserstein)]
        seconds, values = race([*(functools.partial(ours, k) for k in (2, 1)), *theirs], 9)
        for found in values[2:]:
            np.testing.assert_allclose(found, values[1][:few, :few].ravel()[moves], rtol=1e-5)
        times = (f"{1e6 * x:,.{int(x < 1e-4) + int(x < 1e-5)}f}" for x in seconds[1:])
        lead = seconds[2:].min() / seconds[1]
        row(f"`{name}`", f"{bins:,}", *times, f"{lead:.1f}", f"{seconds[1] / seconds[0]:.1f}×")


def images(side: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yield six images of each kind."""
    rng = np.random.default_rng(side)
    yield "noise", rng.random((6, side, side))
    smooth = gaussian_filter(rng.normal(size=(6, side, side)), (0, side / 10, side / 10))
    yield "smooth", np.exp(smooth / smooth.std())


def grids() -> None:
    """Images under the L1 cost, which has many ties. LEMON is given only the grid's own edges."""
    numba.set_num_threads(1)
    heading("grid", "bayesda, ms a pair", "POT's kernel", "× POT", "LEMON on the edges", "× LEMON")
    for side in (24, 48, 64):
        cost = cdist(*[np.indices((side, side)).reshape(2, -1).T] * 2, "cityblock")
        metric, edges = bayesda.Metric(cost), np.nonzero(cost == 1)
        for kind, x in images(side):
            a, b = np.split(shares(x.reshape(len(x), -1)), 2)
            problems = [peers.difference(p, q, cost) for p, q in zip(a, b, strict=True)]
            networks = [(gap, *map(np.array, edges), cost[edges]) for gap in a - b]
            ours = functools.partial(timed, metric.paired, a, b)
            seconds, values = race(
                [ours, peers.pot(problems), peers.lemon_on_networks(networks)], 3
            )
            for found in values[1:]:
                np.testing.assert_allclose(found, values[0], rtol=1e-4)
            mine, pot, lemon = 1e3 * seconds
            cells = mine, pot, pot / mine, lemon
            row(f"{side}², {kind}", *(f"{x:.1f}" for x in cells), f"{lemon / mine:.2f}")


def loop() -> None:
    """One call for each pair."""
    heading("table", "a `Metric`, µs a pair", "`emd`", "POT's kernel", "× POT, for the `Metric`")
    for name, bins, method, _, _ in BATCHES[:4]:
        fit, x = fitted(name, bins, method)
        cost = np.array(fit.ground_cost)
        pairs = [(p, q) for p, q in zip(x[:500], x[500:1000], strict=True) if (p != q).any()]
        calls = bayesda.Metric(cost).distances, functools.partial(bayesda.emd, cost=cost)
        ours = [
            functools.partial(timed, lambda f, x: [f(p, q) for p, q in x], f, pairs) for f in calls
        ]
        theirs = peers.pot([peers.difference(p, q, cost) for p, q in pairs])
        seconds, values = race([*ours, theirs], 15)
        for found in values[1:]:
            np.testing.assert_allclose(found, values[0].ravel(), rtol=1e-9)
        row(f"`{name}`", *(f"{1e6 * x:.1f}" for x in seconds), f"{seconds[2] / seconds[0]:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # of having few rows
    for part in sys.argv[1:] or ["batches", "grids", "loop"]:
        {"batches": batches, "grids": grids, "loop": loop}[part]()
        print()
