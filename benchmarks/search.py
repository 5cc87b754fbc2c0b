"""Exact search on one thread: 10 neighbours for 100 queries, beside three other ways.

POT's scan is timed on a few of the queries and scaled up. PyNNDescent's index is built on only
``APPROXIMATE_ROWS`` rows, since its own EMD makes building slow, and we are timed on the
same rows beside it.
"""

import numba
import numpy as np
from common import best, heading, load, row, shares, timed
from peers import pot_kernel
from scipy.spatial.distance import cdist

import bayesda

K, QUERIES, POT_QUERIES = 10, 100, 4
APPROXIMATE_ROWS = {"reuters-50-proportions": 500, "caltech-words-100": 150}


def pot_scan(queries: np.ndarray, database: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """One call of POT's kernel for each pair."""
    return np.array([[pot_kernel(p, q, cost) for q in database] for p in queries])


def l1_scan(queries: np.ndarray, database: np.ndarray) -> np.ndarray:
    """The nearest rows by L1, unsorted."""
    return np.argpartition(cdist(queries, database, "cityblock"), K)[:, :K]


def approximate(fit: bayesda.Fit, queries: np.ndarray, database: np.ndarray) -> tuple:
    """PyNNDescent's seconds to build and to query, and its recall."""
    from pynndescent import NNDescent

    cost = {"cost": np.array(fit.ground_cost)}
    build, index = timed(
        NNDescent, database, "kantorovich", cost, n_neighbors=K + 5, random_state=0, n_jobs=1
    )
    build += timed(index.query, queries[:1], K)[0]
    seconds, (found, _) = timed(index.query, queries, K)
    exact = fit.distances(queries, database)
    kth = np.sort(exact, axis=1)[:, K - 1 : K]
    return build, seconds, np.mean(np.take_along_axis(exact, found, axis=1) <= kth + 1e-9)


def main() -> None:
    """Print two tables."""
    numba.set_num_threads(1)
    heading(
        "table",
        "ms a query",
        "with the index's build",
        "POT scan",
        "× POT",
        "× POT, with the build",
        "L1 scan",
    )
    cases = {}
    for name in ("reuters-50-proportions", "caltech-words-100"):
        x = shares(load(name)[0])
        fit, queries = bayesda.fit(x, "moments"), x[np.linspace(0, len(x) - 1, QUERIES).astype(int)]
        whole = best(5, fit.nearest, queries, x, K)[0] / QUERIES
        ours, (_, distances) = best(5, fit.index(x).nearest, queries, K)
        some = slice(0, QUERIES, QUERIES // POT_QUERIES)
        pot, matrix = timed(pot_scan, queries[some], x, np.array(fit.ground_cost))
        np.testing.assert_allclose(distances[some], np.sort(matrix)[:, :K], atol=1e-10)
        ours, pot, l1 = ours / QUERIES, pot / POT_QUERIES, best(3, l1_scan, queries, x)[0] / QUERIES
        row(
            name,
            f"{ours * 1e3:.2f}",
            f"{whole * 1e3:.2f}",
            f"{pot * 1e3:,.0f}",
            f"{pot / ours:,.0f}",
            f"{pot / whole:,.0f}",
            f"{l1 * 1e3:.2f}",
        )
        mixed = np.random.default_rng(0).permutation(x)
        cases[name] = fit, mixed[-QUERIES:], mixed[: APPROXIMATE_ROWS[name]]
    print()
    heading("table", "bayesda, ms a query", "PyNNDescent", "its recall", "its build")
    for name, (fit, queries, database) in cases.items():
        ours = best(3, fit.index(database).nearest, queries, K)[0]
        build, seconds, recall = approximate(fit, queries, database)
        row(
            name,
            f"{ours / QUERIES * 1e3:.2f}",
            f"{seconds / QUERIES * 1e3:.1f}",
            f"{recall:.3f}",
            f"{build:.0f} s",
        )


if __name__ == "__main__":
    main()
