"""``bayesda.Metric``: all that can be measured once there is a ground cost.

Solvers and searches are imported where they are used, since they bring Numba or JAX, and a model
that is only fitted, opened or exported needs neither.
"""

import dataclasses
import functools
from typing import TYPE_CHECKING, Literal, Self, TypeVar, Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.arrays import TableLike, as_doubles, is_traced, on_device
from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_whole, listing, warn
from bayesda._base.limits import MAX_BINS, MAX_POINTS, check_memory
from bayesda._base.progress import Advance, silent, track
from bayesda._base.threads import thread_map
from bayesda._metric import plans, schema
from bayesda._metric.ground_cost import Coordinates, CostMatrix, GroundCost
from bayesda._metric.index import Index
from bayesda._metric.matrix_file import write_matrix
from bayesda._metric.row_names import RowNames
from bayesda._metric.search.neighbours import Found, Neighbours, Request, request
from bayesda._metric.space import Bins, Space
from bayesda._study.compare import compare
from bayesda._study.comparison import Comparison
from bayesda._study.covariates import Covariates
from bayesda._study.design import design
from bayesda._study.ordination import principal_coordinates
from bayesda._study.rarefaction import Rarefy
from bayesda._tables.checks import axis_names, in_one_order, named_rows
from bayesda._tables.histograms import Histograms, Matrix, noise_of
from bayesda._tables.labels import Labels, label_name
from bayesda._tables.reading import ReadingRecord
from bayesda._tables.scales import Scale, Shares, as_vectors, on_cells, scale_arrays
from bayesda._tables.table import Table, as_table, as_tables
from bayesda._transport.cost import CheckedCost, check_cost
from bayesda._transport.solvers import (
    Epsilon,
    Solver,
    SolverOptions,
    choose_solver,
    is_final,
    stays_on_device,
)

if TYPE_CHECKING:
    import dask.array as da
    import jax

    from bayesda._metric.search.searcher import Searcher

_LARGEST_COORDINATE = 1e140  # so that squared distances are finite
_Other = TypeVar("_Other", bound=TableLike | None)


class Metric:
    """The earth mover's distance under one ground cost, and all that follows from it.

    Make one from a cost of your own, or take a fit's ``metric``. It cannot be changed. The methods
    take one histogram a row. A DataFrame's columns are matched to ``bins`` by name or, if the cost
    had no names, by position.

    Args:
        cost: Any square matrix, of up to 5,000 bins: entry ``[i, j]`` is the cost of moving a unit
            of mass from bin i to bin j, and ``inf`` forbids that. A DataFrame names the bins. It
            is checked once, copied, and used as it is. The distance obeys the axioms of a metric
            if the cost does.
    """

    _space: Space

    def __init__(self, cost: TableLike) -> None:
        _check_concrete(cost, "cost")
        if hasattr(cost, "to_data_frame"):  # scikit-bio's
            cost = cost.to_data_frame()
        rows, columns = axis_names(cost := in_one_order(cost))
        if len(shape := np.shape(cost)) == 2 and (shape[0] != shape[1] or shape[0] > MAX_BINS):  # type: ignore[arg-type]
            raise ValueError(
                f"cost must be square, with at most {MAX_BINS:,} bins, but has shape {shape}. For "
                "a point for each bin, use Metric.from_coordinates"
            )
        if rows and columns and rows != columns and rows != _numbers(len(rows)):
            odd = sorted(set(rows) ^ set(columns))
            raise ValueError(f"cost must name the same bins on both axes, but has {listing(odd)}")
        checked = check_cost(cost)
        self._space = _own_space(columns, CostMatrix(checked.matrix.copy(), checked.metric), "cost")

    @staticmethod
    def from_coordinates(points: TableLike) -> "Metric":
        """The metric whose ground cost is the Euclidean distance between the bins' points.

        It never builds an N × N matrix, except for the JAX solvers, and takes up to 2,000,000 bins.

        Args:
            points: A row for each bin, in any number of dimensions, or one number for each. The
                index of a DataFrame or a Series names the bins.
        """
        _check_concrete(points, "points")
        names = (
            tuple(map(str, points.index)) if isinstance(points, pd.DataFrame | pd.Series) else None
        )
        try:
            shape = np.shape(points)  # type: ignore[arg-type]
            if not 0 < len(shape) < 3 or 0 in shape or shape[0] > MAX_POINTS:
                raise ValueError(f"it has shape {shape}, and the limit is {MAX_POINTS:,} bins")
            check_memory(16 * np.prod(shape), "A copy of them", "Keep only the bins that occur")
            values = as_doubles(points).reshape(shape[0], -1)
        except (TypeError, ValueError) as error:
            raise ValueError(f"points must be a table of numbers, a row a bin: {error}") from None
        if not -_LARGEST_COORDINATE < values.min() <= values.max() < _LARGEST_COORDINATE:
            i, axis = np.argwhere(~(np.abs(values) < _LARGEST_COORDINATE))[0]
            raise ValueError(
                f"points: coordinate {axis} of bin {i if names is None else repr(names[i])} is "
                f"{values[i, axis]}; it must be a number within ±{_LARGEST_COORDINATE:g}"
            )
        return metric_of(_own_space(names, Coordinates(np.pad(values, ((0, 0), (1, 0)))), "points"))

    @property
    def bins(self) -> tuple[str, ...]:
        """The bin names, as text. An array's are ``"0"``, ``"1"`` and so on."""
        return self._space.bins.names

    @property
    def ground_cost(self) -> np.ndarray:
        """The (N, N) cost of moving mass between bins. From coordinates, it is built on request."""
        return self._space.cost.matrix

    @property
    def scale(self) -> str:
        """How a row is weighed before transport: ``"shares"``, unless a fit chose another."""
        return self._space.scale.name

    @property
    def symmetric(self) -> bool:
        """Whether each move costs the same both ways, so that each distance does."""
        return self._space.cost.checked.symmetric

    def transform(self, data: TableLike) -> "Matrix | pd.DataFrame | jax.Array | da.Array":
        """The histograms that are transported: in ``bins``, on the scale, summing to 1.

        A DataFrame gives a DataFrame, and sparse, Dask or traced rows give their own kind.
        """
        space = self._space.named_after(data)
        if on_device(data):
            return _for_tracing(space, data, "data")[0]
        table = as_table(data, "data", space.align)
        rows = table.rowwise(functools.partial(_transformed, space.scale), len(self.bins))
        named = isinstance(data, pd.DataFrame)
        return named_rows(rows, data.index, space.bins.names) if named else rows  # type: ignore[union-attr]

    def embed(
        self, data: TableLike, dimensions: int | None = None
    ) -> "np.ndarray | jax.Array | da.Array":
        """A short vector for each row, whose Euclidean distances follow ``distances``.

        It is ``transform`` times the bins' coordinates, and ``dimensions`` keeps only the first
        few. On the tf-idf scale it is then put at unit length, so that the inner product ranks
        rows as Euclidean distance does. Dask rows give a lazy array, and rows that are traced or
        on an accelerator give JAX.
        """
        space = self._space.named_after(data)
        if not (most := space.cost.embedding.shape[1]):
            raise ValueError(
                "a constant cost on so many bins gives no vectors; use method='coordinates'"
            )
        if dimensions is not None:
            check_whole("dimensions", dimensions)
            if dimensions > most:
                raise ValueError(f"this model has {most} dimensions, and not {dimensions}")
        axes = np.ascontiguousarray(space.cost.embedding[:, :dimensions])
        if on_device(data):
            from bayesda._metric import traced

            return traced.embed(space, axes, data)
        table = as_table(data, "data", space.align)
        return table.rowwise(functools.partial(_embedded, space.scale, axes), axes.shape[1])

    def align(self, data: TableLike) -> pd.DataFrame:
        """Another cohort's table in ``bins``, ready for the other methods.

        Bins that it lacks count as zero. Those that the model does not know join its pool or, if
        it has none, are left out. A warning gives their share of the mass. Sparse rows stay sparse.
        """
        table, said = self._space.named_after(data).adopt(data, "data")
        if said:
            warn(said)
        rows = table.dense() if isinstance(table.values, np.ndarray) else table.cells()
        return named_rows(rows, table.row_names, table.names)

    def distances(
        self,
        a: TableLike,
        b: TableLike | None = None,
        solver: Literal["exact", "sinkhorn"] = "exact",
        *,
        progress: bool = False,
        **options: Unpack[SolverOptions],
    ) -> "np.ndarray | jax.Array | da.Array":
        """The (len(a), len(b)) earth mover's distances. Without ``b``, those within ``a``.

        ``solver`` and ``options`` are those of ``bayesda.emd``. The result is NumPy; or a lazy
        Dask array if a table is a Dask collection; or JAX, for rows that are traced or on an
        accelerator.
        """
        chosen, epsilon = choose_solver(solver, options)
        if (value := _plain_distance(self._space, chosen, a, b)) is not None:
            return np.array([[value]])
        space = self._space.named_after(a, b)
        if stays_on_device(chosen, epsilon, a, b):
            from bayesda._transport import traced

            if is_final(found := traced.distances(*_in_jax(space, chosen, a, b), epsilon)):
                return found
        left, right = _pair(space, a, b)
        if right is None and not left.local and not self.symmetric:  # Dask would mirror its blocks
            right = left
        solve = functools.partial(_solve, space, chosen, epsilon, progress and left.local)
        return left.pairwise(solve, right)

    def paired(
        self,
        a: TableLike,
        b: TableLike,
        solver: Literal["exact", "sinkhorn"] = "exact",
        *,
        progress: bool = False,
        **options: Unpack[SolverOptions],
    ) -> "np.ndarray | jax.Array":
        """The distance from each row of ``a`` to the row of ``b`` that is in the same position.

        It is the diagonal of ``distances(a, b)``, and takes the same arguments.
        """
        chosen, epsilon = choose_solver(solver, options)
        if (value := _plain_distance(self._space, chosen, a, b)) is not None:
            return np.array([value])
        space = self._space.named_after(a, b)
        if stays_on_device(chosen, epsilon, a, b):
            from bayesda._transport import traced

            if is_final(found := traced.paired(*_in_jax(space, chosen, a, b), epsilon)):
                return found
        from bayesda._transport import tables

        left, right = space.prepare(a, "a"), space.prepare(b, "b")
        cost = _cost_for(space, tables.backend(left, right, chosen))
        return tables.paired(left, right, cost, chosen, epsilon, progress=progress)

    def write_distances(
        self,
        path: PathLike,
        a: TableLike,
        b: TableLike | None = None,
        solver: Literal["exact", "sinkhorn"] = "exact",
        *,
        progress: bool = False,
        **options: Unpack[SolverOptions],
    ) -> None:
        """Write ``distances`` to a ``.npy`` file, for a matrix too large for memory.

        After an interruption the same call resumes, unless the model or a table has changed.
        """
        space, (chosen, epsilon) = self._space.named_after(a, b), choose_solver(solver, options)
        arrays = space.cost.arrays("cost") | scale_arrays(space.scale)
        job = b"".join(x.tobytes() for x in arrays.values())
        job += repr((space.scale.name, chosen, epsilon)).encode()
        left, right = _pair(space, a, b)
        solve = functools.partial(_solve, space, chosen, epsilon, False)
        write_matrix(path, solve, left, right or (None if self.symmetric else left), job, progress)

    def index(self, database: TableLike) -> Index:
        """Prepare a table for many searches. Rows can be added and removed later."""
        space = self._space.named_after(database)
        table = space.align(database, "database")
        space = dataclasses.replace(space, reading=table.reading or space.reading)
        names = RowNames().extended(table, live=np.zeros(0, bool))
        return Index(space, _indexed(space, table), names)

    def nearest(
        self,
        queries: TableLike,
        database: TableLike,
        k: int | None = None,
        *,
        radius: float | None = None,
        progress: bool = False,
    ) -> Found:
        """The ``k`` (by default 10) nearest rows of ``database``. See ``Index.nearest``.

        It equals a scan of ``distances(queries, database)``, under any cost.
        """
        space = self._space.named_after(queries, database)
        asked, rows = as_tables({"queries": queries, "database": database}, space.align)
        wanted = request(k, radius, len(asked), len(rows))
        with track("Queries", len(asked) if asked.local else None, show=progress) as advance:
            query = functools.partial(_query, space, wanted, advance if asked.local else silent)
            indexes = rows.map(functools.partial(_indexed, space))
            return wanted.result(indexes.ask(query, wanted.best, asked.parts))

    def transport_plan(self, a: TableLike, b: TableLike) -> "pd.DataFrame | jax.Array":
        """Which bins account for the distance between two histograms.

        Returns:
            One row for each move, dearest first: ``source``, ``target``, the ``mass`` moved,
            and its ``cost``. The costs sum to the distance. The masses are those of
            ``transform``, on the scale that ``attrs["scale"]`` names. Traced code can hold no
            such table, so there it is the N × N matrix of ``bayesda.transport_plan``.
        """
        space = self._space.named_after(a, b)
        if is_traced(a, b):
            from bayesda._transport import traced

            return traced.plan(*_in_jax(space, choose_solver("exact", {})[0], a, b))
        moves, scale = plans.moves(space, a, b), self.scale
        moves = moves.sort_values("cost", ascending=False, kind="stable", ignore_index=True)
        moves.attrs["scale"] = scale
        return moves if scale == "shares" else moves.rename_axis(columns=f"on the {scale} scale")

    def compare(
        self,
        data: TableLike,
        labels: Labels,
        *,
        strata: Labels | None = None,
        covariates: Covariates | None = None,
        rarefy: Rarefy = "auto",
        reference: object = None,
        permutations: int = 999,
        seed: int = 0,
        progress: bool = False,
    ) -> Comparison:
        """Do groups of samples differ under this distance, and which bins account for it?

        Args:
            data: One histogram a row.
            labels: Each row's group. Rows with none are left out.
            strata: Each row's subject or block. Labels are permuted only within these or, if
                each has a single label, between them whole. By default, the fit's own.
            covariates: What else to allow for, as a DataFrame or a Series. A column of numbers or
                dates enters as a straight line, and any other as categories.
            rarefy: Counts of unequal depth are drawn down to one, so that depth cannot part the
                groups. Give that depth, or ``False`` to compare the rows as they are.
            reference: The group against which the others' bins are compared. By default the
                first of two, and otherwise all the rest.
            permutations: How many the p-values rest on.
            seed: Seeds them, the rarefying and the resamples.
            progress: Show progress on standard error.
        """
        space = self._space.named_after(data)
        space.cost.check_dissimilarity("compare")
        table = space.align(data, "data")
        strata = space.strata_of(table) if strata is None else strata
        groups = design(table, labels, strata, covariates)
        if space.tuned_rows(table := table.take(groups.rows)):
            warn("this model was tuned on these rows' labels, so the p-values are optimistic")
        with track("Comparing", show=progress):
            return compare(
                table,
                space.scale,
                space.cost,
                lambda rows: np.asarray(self.distances(rows)),
                groups,
                label=label_name(labels),
                reference=reference,
                rarefy=rarefy,
                permutations=permutations,
                seed=seed,
            )

    def ordinate(self, data: TableLike, axes: int = 2, *, progress: bool = False) -> pd.DataFrame:
        """The samples' principal coordinates. ``attrs["explained"]`` has each axis's share."""
        check_whole("axes", axes)
        self._space.cost.check_dissimilarity("ordinate")
        table = self._space.named_after(data).align(data, "data")
        check_memory(
            56 * len(table) ** 2, f"Ordinating {len(table):,} samples", "Use a sample of the rows"
        )
        with track("Ordination", show=progress):
            points, shares = principal_coordinates(np.asarray(self.distances(table)), axes)
        frame = pd.DataFrame(points, table.row_names, [f"PC{k + 1}" for k in range(len(shares))])
        frame.attrs["explained"] = tuple(shares.tolist())
        return frame

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load`` reads."""
        schema.write_metric(path, self._space)

    def __repr__(self) -> str:
        cost = self._space.cost.checked
        lines = [f"bayesda metric on {len(self.bins):,} bins, on the {self.scale} scale"]
        if not cost.symmetric:
            lines.append("the cost is not symmetric, so a distance depends on its direction")
        if not cost.metric:
            lines.append("the cost has shortcuts, or staying is not free, so it is no true metric")
        return "\n  ".join(lines)

    def __deepcopy__(self, _: object) -> Self:  # scikit-learn copies an estimator's parameters
        return self


def metric_of(space: Space) -> Metric:
    """The metric of a space that has been checked."""
    metric = object.__new__(Metric)
    metric._space = space
    return metric


def space_of(metric: Metric) -> Space:
    """The inverse of ``metric_of``."""
    return metric._space


def metric_behind(index: Index) -> Metric:
    """What an index measures by."""
    return metric_of(index._space)


def reading_of(metric: Metric) -> ReadingRecord:
    """How the table behind a metric was read."""
    return metric._space.reading


def adopt(metric: Metric, table: Histograms) -> tuple[Histograms, str]:
    """``Metric.align`` for the commands. What it would warn of is returned, and may be empty."""
    return metric._space.named_after(table).adopt(table, "data")


def overlap(metric: Metric, table: Histograms) -> tuple[int, float]:
    """How many of a table's bins a metric knows, and their share of its mean sample."""
    return metric._space.named_after(table).bins.overlap(table)


def closest_moves(metric: Metric, a: plans.Row, b: plans.Row) -> pd.DataFrame:
    """Why two histograms are close. See ``plans.closest_moves``."""
    return plans.closest_moves(metric._space.named_after(a, b), a, b)


def _check_concrete(array: TableLike, name: str) -> None:
    if is_traced(array):
        raise ValueError(
            f"{name} is being traced, but a Metric checks it once, on the host. Make the Metric "
            "outside jit or, to differentiate in the cost, use bayesda.emd or pairwise_emd"
        )


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _own_space(names: tuple[str, ...] | None, cost: GroundCost, source: str) -> Space:
    numbers = _numbers(len(cost))
    if names and (repeated := pd.Index(names).duplicated()).any():
        raise ValueError(
            f"{source} has more than one bin named {listing(pd.Index(names)[repeated])}"
        )
    return Space(Bins(names or numbers, numbered=names in (None, numbers)), Shares(), cost)


def _pair(space: Space, a: TableLike, b: TableLike | None) -> tuple[Table, Table | None]:
    if b is None:
        return as_table(a, "a", space.align), None
    left, right = as_tables({"a": a, "b": b}, space.align)
    return left, right


def _plain_distance(
    space: Space, solver: Solver, a: TableLike, b: TableLike | None
) -> np.float64 | None:
    """The exact distance, by the shortest way, if each is one plain row in the space's bins."""
    if solver.backend == "jax" or (rows := space.plain(a, b)) is None:
        return None
    from bayesda._transport.simplex import pairs

    rows = pairs.pad(rows)
    return pairs.single(rows[:1], rows[1:], space.cost.checked.for_rows(noise_of(a), noise_of(b)))


def _cost_for(space: Space, backend: str) -> CheckedCost:
    return space.cost.checked_matrix if backend == "jax" else space.cost.checked


def _in_jax(
    space: Space, solver: Solver, a: TableLike, b: _Other
) -> tuple[TableLike, TableLike | _Other, np.ndarray, Solver]:
    """The arguments of a traced solver."""
    cost = space.cost.checked_matrix
    first, noise = _for_tracing(space, a, "a")
    second, other_noise = (b, noise) if b is None else _for_tracing(space, b, "b")
    solver = solver._replace(metric=cost.metric).for_rows(noise, other_noise)
    return first, second, cost.matrix, solver


def _for_tracing(
    space: Space, data: TableLike, name: str
) -> "tuple[np.ndarray | jax.Array, float]":
    """The histograms that are transported, and the precision in which they were given."""
    from bayesda._metric import traced

    if on_device(data):
        return traced.prepare(space, data, name), noise_of(data)
    rows = space.prepare(data, name)
    return rows.masses(), rows.noise


# What follows runs where a part of a table is, on rows that are already matched to the bins.


def _transformed(scale: Scale, part: Histograms) -> Matrix:
    if sparse.issparse(part.values):
        return sparse.vstack([on_cells(scale, part.cells(x)) for x in part.cell_blocks()], "csr")
    return np.concatenate([scale(part.dense(rows)) for rows in part.blocks()])


def _embedded(scale: Scale, axes: np.ndarray, part: Histograms) -> np.ndarray:
    def of(rows: slice) -> np.ndarray:
        dense = isinstance(part.values, np.ndarray)
        masses = scale(part.dense(rows)) if dense else on_cells(scale, part.cells(rows))
        return as_vectors(scale, masses @ axes)

    return np.concatenate(list(thread_map(of, part.cell_blocks())))


def _solve(
    space: Space,
    solver: Solver,
    epsilon: Epsilon,
    progress: bool,
    a: Histograms,
    b: Histograms | None,
) -> np.ndarray:
    from bayesda._transport import tables

    left, right = space.scaled(a), None if b is None else space.scaled(b)
    cost = _cost_for(space, tables.backend(left, right, solver))
    return tables.distances(left, right, cost, solver, epsilon, progress=progress)


def _indexed(space: Space, part: Histograms, _weights: object = None) -> "Searcher":
    from bayesda._metric.search.searcher import Searcher

    with track("Indexing"):
        return Searcher.empty(space.cost).with_rows(space.scaled(part))


def _query(
    space: Space, wanted: Request, advance: Advance, searcher: "Searcher", queries: Histograms
) -> Neighbours:
    return searcher.query(space.scaled(queries), wanted.k, wanted.reach, advance)
