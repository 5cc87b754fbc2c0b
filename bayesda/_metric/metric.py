"""A distance between histograms, whole: its bins, its scale and its cost.

Solvers and searches are imported where they are used, since they bring Numba or JAX, and a
model that is only fitted, opened or exported needs neither.
"""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike, on_device
from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_whole
from bayesda._base.progress import Advance, silent, track
from bayesda._base.threads import thread_map
from bayesda._metric.bins import Bins
from bayesda._metric.matrix_file import write_matrix
from bayesda._model.places import Places, principal_coordinates
from bayesda._model.scales import Scale, on_cells, scale_arrays
from bayesda._search.neighbours import Found, Neighbours, Request, request
from bayesda._tables.histograms import Histograms, Matrix
from bayesda._tables.prepared import PreparedRows
from bayesda._tables.table import Table, as_table, as_tables
from bayesda._transport.cost import Cost, as_cost, from_points
from bayesda._transport.solvers import EXACT, Epsilon, Solver, is_final, stays_on_device

if TYPE_CHECKING:
    import dask.array as da
    import jax

    from bayesda._search.searcher import Searcher

_MOST_AXES, _KEPT = 128, 0.99  # of a matrix's coordinates, and of their variance


@dataclasses.dataclass(frozen=True, eq=False)
class Metric:
    """Everything that a distance depends on. Its methods take tables as the user has them."""

    bins: Bins
    scale: Scale
    ground: np.ndarray | Places
    closed: bool = False  # the cost is known to obey the triangle inequality
    used: np.ndarray | None = None  # the bins that a fit saw; it set the others far away

    @property
    def is_sound(self) -> bool:
        """Whether the cost has the bins' size."""
        size = len(self.bins.names)
        return (
            len(self.ground) == size
            if isinstance(self.ground, Places)
            else self.ground.shape == (size, size)
        )

    @functools.cached_property
    def ground_cost(self) -> np.ndarray:
        """The cost's matrix, built if need be."""
        matrix = self.ground.matrix() if isinstance(self.ground, Places) else self.ground
        matrix.flags.writeable = False
        return matrix

    @functools.cached_property
    def cost(self) -> Cost:
        """The ground cost as the CPU's solver takes it."""
        if isinstance(self.ground, Places):
            return from_points(self.ground.table)
        return as_cost(self.ground, metric=True if self.closed else None)

    @functools.cached_property
    def coordinates(self) -> np.ndarray:
        """A row for each bin, whose distances follow the cost. The strongest axis is first."""
        if isinstance(self.ground, Places):
            return np.ascontiguousarray(self.ground.coordinates)
        # Unused bins would take up nearly all the variance, so they are left at the origin.
        used = np.ones(len(self.ground), bool) if self.used is None else self.used
        points, shares = principal_coordinates(self.ground[np.ix_(used, used)], _MOST_AXES)
        kept = points[:, : np.searchsorted(np.cumsum(shares), _KEPT) + 1]
        full = np.zeros((len(used), kept.shape[1]))
        full[used] = kept
        return full

    def among(self, bins: np.ndarray) -> np.ndarray:
        """The matrix of costs among some bins."""
        if isinstance(self.ground, Places):
            return self.ground.matrix(bins)
        return self.ground[np.ix_(bins, bins)]

    def costs(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The cost from each source to the matching target."""
        if isinstance(self.ground, Places):
            return self.ground.between(sources, targets)
        return np.asarray(self.ground[sources, targets])

    def prepare(self, data: TableLike, name: str) -> PreparedRows:
        """Check a local table, match it to the bins, and put it on the scale."""
        return self._scaled(self.bins.align(data, name))

    def transform(self, data: TableLike) -> "Matrix | jax.Array | da.Array":
        """The histograms that are transported. Sparse rows stay sparse."""
        if on_device(data):
            return self._for_tracing(data, "data")
        table = as_table(data, "data", self.bins.align)
        return table.rowwise(self._transformed, len(self.bins.names))

    def embed(self, data: TableLike, dimensions: int | None) -> "np.ndarray | jax.Array | da.Array":
        """Each row's mean of its bins' coordinates, by mass."""
        if not (most := self.coordinates.shape[1]):
            raise ValueError(
                "a constant cost on so many bins gives no vectors; use method='coordinates'"
            )
        if dimensions is not None:
            check_whole("dimensions", dimensions)
            if dimensions > most:
                raise ValueError(f"this model has {most} dimensions, and not {dimensions}")
        axes = np.ascontiguousarray(self.coordinates[:, :dimensions])
        if on_device(data):
            from bayesda._metric import traced

            return traced.embed(self.bins, self.scale, axes, data)
        table = as_table(data, "data", self.bins.align)
        return table.rowwise(functools.partial(_embedded, self.scale, axes), axes.shape[1])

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
        if stays_on_device(solver, epsilon, a, b):
            from bayesda._transport import traced

            solver = solver._replace(metric=self.closed or None)
            first = self._for_tracing(a, "a")
            second = None if b is None else self._for_tracing(b, "b")
            if is_final(
                found := traced.distances(first, second, self.ground_cost, solver, epsilon)
            ):
                return found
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
        ground = self.ground.table if isinstance(self.ground, Places) else self.ground
        job = b"".join(x.tobytes() for x in (ground, *scale_arrays(self.scale).values()))
        job += repr((self.scale.name, solver, epsilon)).encode()
        write_matrix(path, solve, *self._pair(a, b), job, progress)

    def moves(self, before: np.ndarray, after: np.ndarray) -> sparse.csr_array:
        """What an optimal plan moves between bins, for two histograms that are on the scale."""
        from bayesda._transport import cpu

        return cpu.moves(before, after, self.cost)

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

        if on_device(data):
            return traced.prepare(self.bins, self.scale, data, name)
        return self.prepare(data, name).masses()

    # What follows runs where a part is, on rows that are already matched to the bins.

    def _scaled(self, part: Histograms) -> PreparedRows:
        return PreparedRows(part, self.scale)

    def _transformed(self, part: Histograms) -> Matrix:
        if sparse.issparse(part.values):
            blocks = map(part.cells, part.cell_blocks())
            return sparse.vstack([on_cells(self.scale, block) for block in blocks], "csr")
        return np.concatenate(list(map(self._scaled(part).masses, part.blocks())))

    def _solve(
        self, solver: Solver, epsilon: Epsilon, progress: bool, a: Histograms, b: Histograms | None
    ) -> np.ndarray:
        from bayesda._transport import matrix

        left, right = self._scaled(a), None if b is None else self._scaled(b)
        needs_matrix = (
            isinstance(self.ground, Places) and matrix.backend(left, right, solver) == "jax"
        )
        cost = as_cost(self.ground_cost, metric=True) if needs_matrix else self.cost
        return matrix.distances(left, right, cost, solver, epsilon, progress=progress)

    def _indexed(self, part: Histograms, _weights: object = None) -> "Searcher":
        from bayesda._search.searcher import searcher

        with track("Indexing"):
            return searcher(self._scaled(part), self.cost)

    def _query(
        self, wanted: Request, advance: Advance, searcher: "Searcher", queries: Histograms
    ) -> Neighbours:
        return searcher.query(self._scaled(queries), wanted.k, wanted.reach, advance)


def _embedded(scale: Scale, axes: np.ndarray, part: Histograms) -> np.ndarray:
    def of(rows: slice) -> np.ndarray:
        dense = isinstance(part.values, np.ndarray)
        return np.asarray(
            (scale(part.dense(rows)) if dense else on_cells(scale, part.cells(rows))) @ axes
        )

    return np.concatenate(list(thread_map(of, part.cell_blocks())))
