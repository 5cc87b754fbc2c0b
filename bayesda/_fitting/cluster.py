"""Run the single-machine code on each partition of a Dask table, and merge the small results."""

from typing import Any

import numpy as np

from bayesda._base.histograms import Histograms
from bayesda._base.partitions import Partitioned, combine, task
from bayesda._base.precision import choose_backend
from bayesda._inference.blocks import Encoding
from bayesda._inference.estep import Statistics
from bayesda._inference.likelihood import Likelihood
from bayesda._inference.survey import Survey, survey
from bayesda._search.searcher import Neighbours, Searcher, searcher
from bayesda._transport import matrix
from bayesda._transport.cost import Cost
from bayesda._transport.solvers import Solver

_SIDE = 2048  # rows and columns in a block of distances


def survey_parts(table: Partitioned, weights: np.ndarray | None) -> Survey:
    """The survey of the whole table."""
    tasks = [task(_survey)(*pair) for pair in _weighted(table, weights)]
    return combine(Survey.merge, tasks).compute()


class ClusterLikelihood:
    """Each partition's encoded rows stay on a worker. Λ goes out, and N × N sums come back."""

    def __init__(
        self,
        table: Partitioned,
        weights: np.ndarray | None,
        encoding: Encoding,
        used: np.ndarray,
        backend: str,
    ) -> None:
        import dask

        encode = task(_encode, encoding, used, backend)
        self._parts = dask.persist(*(encode(*pair) for pair in _weighted(table, weights)))

    def statistics(self, affinity: np.ndarray) -> Statistics:
        """The E-step."""
        import dask

        sent = dask.delayed(np.array(affinity), pure=False)
        tasks = [task(Likelihood.statistics)(part, sent) for part in self._parts]
        return combine(Statistics.merge, tasks).compute()


def distances(
    a: Partitioned, b: Partitioned | None, cost: Cost, solver: Solver, epsilon: Any
) -> Any:
    """A lazy Dask array. Within one table, a block below the diagonal mirrors one above it."""
    import dask.array as da

    solve, rows = task(_solve, solver, epsilon), _strips(a)
    columns, sent = rows if b is None else _strips(b), task(_same, cost)()
    grid: list[list[Any]] = []
    for i, (left, height) in enumerate(rows):
        grid.append([])
        for j, (right, width) in enumerate(columns):
            if b is None and j < i:
                grid[i].append(grid[j][i].T)
            else:
                block = solve(sent, left, None if b is None and i == j else right)
                grid[i].append(da.from_delayed(block, (height, width), float))
    return da.block(grid)


def nearest(
    queries: Partitioned, database: Partitioned, cost: Cost, k: int, radius: float
) -> Neighbours:
    """Search each partition of the database, and keep the best of their ``k`` best."""
    import dask

    sent = task(_same, cost)()
    indexes = [task(searcher)(part, sent) for part in database.parts]
    answers = [
        combine(
            lambda x, y: _best(k, x, y),
            [
                task(_query, k, radius, rows)(index, asked)
                for index, rows in zip(indexes, database.rows, strict=True)
            ],
        )
        for asked in queries.parts
    ]
    found = dask.compute(*answers)
    return [x for part in found for x in part[0]], [x for part in found for x in part[1]]


def _weighted(table: Partitioned, weights: np.ndarray | None) -> list[tuple[Any, Any]]:
    return [
        (part, None if weights is None else weights[rows])
        for part, rows in zip(table.parts, table.rows, strict=True)
    ]


def _survey(part: Histograms, weights: np.ndarray | None) -> Survey:
    return survey(part, np.ones(len(part)) if weights is None else weights)


def _encode(
    encoding: Encoding, used: np.ndarray, backend: str, part: Histograms, weights: np.ndarray | None
) -> Likelihood:
    weights = np.ones(len(part)) if weights is None else weights
    return Likelihood(part, weights, encoding, used, choose_backend(backend))


def _strips(table: Partitioned) -> list[tuple[Any, int]]:
    return [
        (
            task(Histograms.part)(part, slice(start, start + _SIDE)),
            min(_SIDE, rows.stop - rows.start - start),
        )
        for part, rows in zip(table.parts, table.rows, strict=True)
        for start in range(0, rows.stop - rows.start, _SIDE)
    ]


def _same(value: Any) -> Any:
    return value


def _solve(
    solver: Solver, epsilon: Any, cost: Cost, a: Histograms, b: Histograms | None
) -> np.ndarray:
    return matrix.distances(a, b, cost, solver, epsilon)


def _query(k: int, radius: float, rows: slice, index: Searcher, queries: Histograms) -> Neighbours:
    indices, found = index.query(queries, min(k, rows.stop - rows.start), radius)
    return [x + rows.start for x in indices], found


def _best(k: int, first: Neighbours, second: Neighbours) -> Neighbours:
    merged: Neighbours = ([], [])
    for i, d, j, e in zip(*first, *second, strict=True):
        indices, found = np.concatenate([i, j]), np.concatenate([d, e])
        order = np.lexsort((indices, found))[:k]
        merged[0].append(indices[order])
        merged[1].append(found[order])
    return merged
