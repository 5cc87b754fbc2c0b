"""A distance between histograms, whole: its bins, its scale and its cost.

Solvers and searches are imported where they are used, since they bring Numba or JAX, and a
model that is only fitted, opened or exported needs neither.
"""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike, is_traced
from bayesda._base.atomic import PathLike
from bayesda._base.progress import Advance, silent, track
from bayesda._metric.bins import Bins
from bayesda._metric.matrix_file import write_matrix
from bayesda._model.scales import Scale, scale_arrays
from bayesda._search.neighbours import Found, Neighbours, Request, request
from bayesda._tables.histograms import Histograms, Matrix
from bayesda._tables.prepared import PreparedRows
from bayesda._tables.table import Table, as_table, as_tables
from bayesda._transport.cost import Cost, as_cost
from bayesda._transport.solvers import EXACT, Epsilon, Solver

if TYPE_CHECKING:
    import dask.array as da
    import jax

    from bayesda._search.searcher import Searcher


@dataclasses.dataclass(frozen=True, eq=False)
class Metric:
    """Everything that a distance depends on. Its methods take tables as the user has them."""

    bins: Bins
    scale: Scale
    ground_cost: np.ndarray
    closed: bool = False  # the cost is known to obey the triangle inequality

    def __post_init__(self) -> None:
        self.ground_cost.flags.writeable = False

    @functools.cached_property
    def cost(self) -> Cost:
        """The ground cost as the solvers take it."""
        return as_cost(self.ground_cost, metric=True if self.closed else None)

    def prepare(self, data: TableLike, name: str) -> PreparedRows:
        """Check a local table, match it to the bins, and put it on the scale."""
        return self._scaled(self.bins.align(data, name))

    def transform(self, data: TableLike) -> "Matrix | jax.Array | da.Array":
        """The histograms that are transported. Sparse rows stay sparse."""
        if is_traced(data):
            return self._for_tracing(data, "data")
        table = as_table(data, "data", self.bins.align)
        return table.rowwise(self._transformed, len(self.bins.names))

    def distances(
        self,
        a: TableLike,
        b: TableLike | None,
        solver: Solver = EXACT,
        epsilon: Epsilon = None,
        *,
        progress: bool = False,
    ) -> "np.ndarray | jax.Array | da.Array":
        """All distances from ``a`` to ``b``, or within ``a``."""
        if is_traced(a, b, epsilon):
            from bayesda._transport import traced

            first = self._for_tracing(a, "a")
            second = None if b is None else self._for_tracing(b, "b")
            return traced.distances(first, second, self.ground_cost, solver, epsilon)
        left, right = self._pair(a, b)
        solve = functools.partial(self._solve, solver, epsilon, progress and left.local)
        return left.pairwise(solve, right)

    def write_distances(
        self,
        path: PathLike,
        a: TableLike,
        b: TableLike | None,
        solver: Solver,
        epsilon: Epsilon,
        *,
        progress: bool,
    ) -> None:
        """Write ``distances`` to a ``.npy`` file, or go on with one that was interrupted."""
        solve = functools.partial(self._solve, solver, epsilon, False)
        job = b"".join(x.tobytes() for x in (self.ground_cost, *scale_arrays(self.scale).values()))
        job += repr((self.scale.name, solver, epsilon)).encode()
        write_matrix(path, solve, *self._pair(a, b), job, progress)

    def plan(self, a: TableLike, b: TableLike) -> np.ndarray:
        """An optimal plan between two rows."""
        from bayesda._transport import matrix

        return matrix.plan(self.prepare(a, "a"), self.prepare(b, "b"), self.cost)

    def moves(self, before: np.ndarray, after: np.ndarray) -> sparse.csr_array:
        """What an optimal plan moves between bins, for two histograms that are on the scale."""
        from bayesda._transport import cpu

        plan = cpu.plans(before[None], after[None], self.cost)[1][0]
        np.fill_diagonal(plan, 0.0)
        return sparse.csr_array(plan)

    def costs(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The cost from each source to the matching target."""
        return np.asarray(self.ground_cost[sources, targets])

    def searcher(self, database: TableLike) -> "Searcher":
        """Index a local table."""
        return self._indexed(self.bins.align(database, "database"))

    def nearest(
        self,
        queries: TableLike,
        database: TableLike,
        k: int | None,
        radius: float | None,
        *,
        progress: bool,
    ) -> Found:
        """Search each part of the database, and keep the best of their ``k`` best."""
        asked, rows = as_tables({"queries": queries, "database": database}, self.bins.align)
        wanted = request(k, radius, len(asked), len(rows))
        with track("Queries", len(asked) if asked.local else None, show=progress) as advance:
            query = functools.partial(self._query, wanted, advance if asked.local else silent)
            return wanted.result(rows.map(self._indexed).ask(query, wanted.best, asked.parts))

    def _pair(self, a: TableLike, b: TableLike | None) -> tuple[Table, Table | None]:
        if b is None:
            return as_table(a, "a", self.bins.align), None
        left, right = as_tables({"a": a, "b": b}, self.bins.align)
        return left, right

    def _for_tracing(self, data: TableLike, name: str) -> "np.ndarray | jax.Array":
        from bayesda._metric import traced

        if is_traced(data):
            return traced.prepare(self.bins, self.scale, data, name)
        return self.prepare(data, name).masses()

    # What follows runs where a part is, on rows that are already matched to the bins.

    def _scaled(self, part: Histograms) -> PreparedRows:
        return PreparedRows(part, self.scale)

    def _transformed(self, part: Histograms) -> Matrix:
        blocks = map(self._scaled(part).masses, part.blocks())
        if sparse.issparse(part.values):
            return sparse.vstack([sparse.csr_array(block) for block in blocks], "csr")
        return np.concatenate(list(blocks))

    def _solve(
        self, solver: Solver, epsilon: Epsilon, progress: bool, a: Histograms, b: Histograms | None
    ) -> np.ndarray:
        from bayesda._transport import matrix

        left, right = self._scaled(a), None if b is None else self._scaled(b)
        return matrix.distances(left, right, self.cost, solver, epsilon, progress=progress)

    def _indexed(self, part: Histograms, _weights: object = None) -> "Searcher":
        from bayesda._search.searcher import searcher

        with track("Indexing"):
            return searcher(self._scaled(part), self.cost)

    def _query(
        self, wanted: Request, advance: Advance, searcher: "Searcher", queries: Histograms
    ) -> Neighbours:
        return searcher.query(self._scaled(queries), wanted.k, wanted.reach, advance)
