"""Adding, removing and filtering in an index of 200,000 rows, on one thread.

The rows are drawn from a real table's own, so that they are as hard to search.
"""

import functools

import numba
import numpy as np
from common import heading, load, row, shares, timed
from threadpoolctl import threadpool_limits

import bayesda

ROWS, ADDED, QUERIES = 200_000, 10_000, 200


def enlarged(x: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each new row has an old one's depth, and nine tenths of its shares. Also say whose."""
    rng = np.random.default_rng(0)
    main, other = rng.integers(len(x), size=(2, count))
    mixed = 0.9 * shares(x)[main] + 0.1 * shares(x)[other]
    return rng.multinomial(x.sum(axis=1).astype(int)[main], mixed), main


def measure(name: str) -> list[str]:
    """Milliseconds for each operation, called one at a time as a service would."""
    x, labels = load(name)
    rows, parents = enlarged(x, ROWS + ADDED + QUERIES)
    fit, rng = bayesda.fit(x, "moments"), np.random.default_rng(1)
    first, added, queries = np.split(rows, [ROWS, ROWS + ADDED])
    start, fresh = fit.index(first), fit.index(rows[: ROWS + ADDED])
    adding, grown = timed(functools.reduce, bayesda.Index.add, added, start)
    gone = rng.choice(ROWS, 1000, replace=False)
    removing = timed(functools.reduce, bayesda.Index.remove, gone, start)[0]
    np.testing.assert_array_equal(grown.nearest(queries), fresh.nearest(queries))

    def asking(index: bayesda.Index, among: np.ndarray | None = None) -> float:
        return timed(lambda: [index.nearest(q, among=among) for q in queries])[0] / QUERIES

    tenth, classes = rng.random(len(fresh)) < 0.1, labels.to_numpy()[parents[: len(fresh)]]
    names, sizes = np.unique(classes, return_counts=True)
    one_class = classes == names[np.abs(sizes / len(fresh) - 0.1).argmin()]
    cases = (fresh,), (grown,), (fresh, tenth), (fresh, one_class)
    query, *others = np.min([[asking(*case) for case in cases] for _ in range(5)], axis=0)
    seconds = [query, adding / ADDED, removing / len(gone), *others]
    return [*(f"{1e3 * x:.2f}" for x in seconds), f"{one_class.mean():.0%}"]


def main() -> None:
    """Print one row a table."""
    numba.set_num_threads(1)
    heading(
        *("ms", "a query", "add a row", "remove a row", "a query after 10,000 adds"),
        *("among a random tenth", "among one class", "its share of the rows"),
    )
    with threadpool_limits(1):
        for name in ("reuters-20", "reuters-50", "caltech-40"):
            row(name, *measure(name))


if __name__ == "__main__":
    main()
