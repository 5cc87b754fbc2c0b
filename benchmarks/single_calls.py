"""One call for each pair, beside ``ot.emd2``; aligned batches; and point clouds.

    python benchmarks/single_calls.py [emd] [metric] [clouds]

Every call gets a fresh pair of rows. The two libraries take turns, and each one's quickest counts.
"""

import functools
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence

import numba
import numpy as np
import ot
from common import heading, load, row, shares, timed
from scipy.spatial.distance import cdist

import bayesda

Work = Callable[[], Sequence[float] | np.ndarray]
TURNS = 7


def race(*works: Work) -> list[float]:
    """Seconds for each result. All must give the same results."""
    turns = [[timed(work) for work in works] for _ in range(TURNS)]
    for _, values in turns[0][1:]:
        np.testing.assert_allclose(np.ravel(values), np.ravel(turns[0][0][1]), rtol=1e-9)
    return list(np.min([[x for x, _ in turn] for turn in turns], axis=0) / len(turns[0][0][1]))


def loop(solve: Callable[..., float], a: Sequence, b: Sequence, *rest: object) -> Work:
    """One call for each pair."""
    return lambda: [solve(p, q, *rest) for p, q in zip(a, b, strict=True)]


def problems() -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Rows that sum to 1, as POT needs. The bins are random points in five dimensions."""
    rng = np.random.default_rng(0)
    for bins, pairs in ((10, 400), (50, 200), (200, 20), (1000, 3), (4000, 3)):
        cost = cdist(*[rng.normal(size=(bins, 5))] * 2)
        rows = rng.dirichlet(np.ones(bins), 2 * pairs)
        if bins == 4000:
            rows = shares(rng.permuted(rows * (np.arange(bins) < 60), axis=1))
        yield f"{bins:,}" + ", of which a row holds 60" * (bins == 4000), *np.split(rows, 2), cost


def emd() -> None:
    """Under a metric, and under its square, which is none."""
    heading("bins", "`emd`, µs", "`ot.emd2`", "ratio", "squared cost: `emd`", "`ot.emd2`", "ratio")
    for name, a, b, cost in problems():
        cells = []
        for matrix in (cost, cost**2):
            ours, theirs = race(loop(bayesda.emd, a, b, matrix), loop(ot.emd2, a, b, matrix))
            cells += [f"{ours * 1e6:,.0f}", f"{theirs * 1e6:,.0f}", f"{theirs / ours:.1f}"]
        row(name, *cells)


def metric() -> None:
    """A pair at a time and then all at once; and a query likewise."""
    heading(
        "table",
        *("`ot.emd2`, µs a pair", "`distances`, one pair", "`paired`", "on two threads"),
        *("a query alone, µs", "in a batch"),
    )
    for name in ("reuters-50-proportions", "reuters-50", "caltech-40"):
        x = shares(np.random.default_rng(0).permutation(load(name)[0]))
        fit = bayesda.fit(x, "moments")
        a, b, cost = x[:500], x[500:1000], np.array(fit.ground_cost)
        singly = race(loop(ot.emd2, a, b, cost), loop(fit.distances, a, b))
        together = []
        for threads in (2, 1):
            numba.set_num_threads(threads)
            together += race(functools.partial(fit.paired, *np.tile([a, b], (1, 40, 1))))
        nearest = fit.index(x[500:]).nearest
        queries = race(
            lambda a=a, nearest=nearest: [nearest(query)[1][0] for query in a[:200]],
            lambda a=a, nearest=nearest: nearest(a[:200])[1],
        )
        row(name, *(f"{x * 1e6:,.1f}" for x in (*singly, *together[::-1], *queries)))


def clouds() -> None:
    """Two clouds in three dimensions, with equal weights, under the squared distance."""

    def ours(x: np.ndarray, y: np.ndarray) -> float:
        return bayesda.emd(np.ones(len(x)), np.ones(len(y)), cdist(x, y, "sqeuclidean"))

    def dense(x: np.ndarray, y: np.ndarray) -> float:
        return ot.emd2([], [], cdist(x, y, "sqeuclidean"), numItermax=10**8)

    def lazy(x: np.ndarray, y: np.ndarray) -> float:
        return ot.lp.emd2_lazy(x, y, numItermax=10**8, return_matrix=False)

    heading("points", "`cdist` and `emd`, ms", "`emd2_lazy`", "ratio", "`cdist` and `ot.emd2`")
    rng = np.random.default_rng(0)
    for points, pairs in ((20, 100), (200, 10), (2000, 1)):
        x, y = rng.normal(size=(pairs, points, 3)), rng.random((pairs, points * 4 // 5, 3))
        seconds = race(*(loop(solve, x, y) for solve in (ours, lazy, dense)))
        cells = [f"{1e3 * x:,.2f}" for x in seconds]
        row(
            f"{points:,} and {y.shape[1]:,}", *cells[:2], f"{seconds[1] / seconds[0]:.1f}", cells[2]
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)
    for part in sys.argv[1:] or ["emd", "metric", "clouds"]:
        {"emd": emd, "metric": metric, "clouds": clouds}[part]()
        print()
