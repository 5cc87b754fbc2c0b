"""The work behind a ``Metric``'s methods, as functions of its ``MetricSpec``.

The solvers and the search are imported where they are used. They bring Numba or JAX, and a model
that is only fitted, opened or exported needs neither.
"""

import functools
import importlib
import operator
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.atomic import PathLike
from bayesda._base.progress import Advance, silent, track
from bayesda._base.threads import thread_map
from bayesda._metric.matrix_file import write_matrix
from bayesda._metric.search.neighbours import Found, Neighbours, Request, most_words, request
from bayesda._metric.spec import MetricSpec
from bayesda._metric.tree_cost import TreeCost
from bayesda._tables.checks import is_text
from bayesda._tables.histograms import Histograms, Matrix, noise_of
from bayesda._tables.scales import PreparedRows, Scale, Shares, as_vectors, on_cells, scale_arrays
from bayesda._tables.table import Table, as_table, as_tables
from bayesda._transport.closed_form.form import ClosedForm
from bayesda._transport.cost import CheckedCost
from bayesda._transport.solvers import Epsilon, Solver, choose_solver, is_final, stays_on_device

if TYPE_CHECKING:
    import dask.array as da
    import jax

    from bayesda._metric.search.searcher import Searcher


def distances(
    spec: MetricSpec,
    a: TableLike,
    b: TableLike | None,
    solver: Solver,
    epsilon: Epsilon,
    progress: bool,
) -> "np.ndarray | jax.Array | da.Array":
    """Return the matrix of distances from ``a`` to ``b``, or within ``a``."""
    value = _single_distance(spec, solver, a, b)
    if value is not None:
        return np.array([[value]])
    spec = spec.named_after(a, b)
    if stays_on_device(solver, epsilon, a, b):
        from bayesda._metric import traced

        found = traced.distances(spec, a, b, solver, epsilon)
        if is_final(found):
            return found
    left, right = _aligned_tables(spec, a, b)
    if right is None and not left.local and not spec.cost.is_symmetric:
        right = left  # Otherwise Dask would mirror the blocks above the diagonal.
    solve = functools.partial(_solve_parts, spec, solver, epsilon, progress and left.local)
    return left.pairwise(solve, right)


def paired(
    spec: MetricSpec, a: TableLike, b: TableLike, solver: Solver, epsilon: Epsilon, progress: bool
) -> "np.ndarray | jax.Array":
    """Return the distance from each row of ``a`` to the row of ``b`` in the same position."""
    value = _single_distance(spec, solver, a, b)
    if value is not None:
        return np.array([value])
    spec = spec.named_after(a, b)
    if stays_on_device(solver, epsilon, a, b):
        from bayesda._metric import traced

        found = traced.paired(spec, a, b, solver, epsilon)
        if is_final(found):
            return found
    from bayesda._transport import tables

    left, right = spec.prepare(a, "a"), spec.prepare(b, "b")
    cost = _cost_for(spec, solver, left, right)
    return tables.paired(left, right, cost, solver, epsilon, progress=progress)


def write_distances(
    spec: MetricSpec,
    path: PathLike,
    a: TableLike,
    b: TableLike | None,
    solver: Solver,
    epsilon: Epsilon,
    progress: bool,
) -> None:
    """Write the matrix of distances to a file, or resume a run that had the same arguments."""
    spec = spec.named_after(a, b)
    arrays = spec.cost.arrays("cost") | scale_arrays(spec.scale)
    job = b"".join(array.tobytes() for array in arrays.values())
    job += repr((spec.scale.name, solver, epsilon)).encode()
    left, right = _aligned_tables(spec, a, b)
    if right is None and not spec.cost.is_symmetric:
        right = left
    solve = functools.partial(_solve_parts, spec, solver, epsilon, False)
    write_matrix(path, solve, left, right, job, progress)


def nearest(
    spec: MetricSpec,
    queries: TableLike,
    database: TableLike,
    k: int | None,
    radius: float | None,
    progress: bool,
) -> Found:
    """Index each part of the database where it is, and merge the parts' nearest rows."""
    spec = spec.named_after(queries, database)
    asked, rows = as_tables({"queries": queries, "database": database}, spec.align)
    wanted = request(k, radius, len(asked), len(rows))
    with track("Queries", len(asked) if asked.local else None, show=progress) as advance:
        searchers = rows.map(functools.partial(index_part, spec))
        short = None
        if is_text(queries):
            short = most_words(*searchers.map_reduce(_cell_counts, operator.add, [None]))
        counted = advance if asked.local else silent
        search = functools.partial(_search_part, spec, wanted, short, counted)
        return wanted.result(searchers.map_reduce(search, wanted.best, asked.parts))


def exact_distances(spec: MetricSpec, a: Histograms, b: Histograms | None = None) -> np.ndarray:
    """Return the exact distances between local tables, with all options at their defaults."""
    return np.asarray(distances(spec, a, b, *choose_solver("exact", {}), progress=False))


def _aligned_tables(
    spec: MetricSpec, a: TableLike, b: TableLike | None
) -> tuple[Table, Table | None]:
    """Put one or two tables in the metric's bins. If one is on a cluster, the other joins it."""
    if b is None:
        return as_table(a, "a", spec.align), None
    left, right = as_tables({"a": a, "b": b}, spec.align)
    return left, right


def _single_distance(
    spec: MetricSpec, solver: Solver, a: TableLike, b: TableLike | None
) -> float | None:
    """Return the exact distance between two single, unnamed rows, and ``None`` for other input.

    People call this in loops, where the general checks would take longer than the solver.
    """
    if solver.backend == "jax":
        return None
    rows: list[np.ndarray] | np.ndarray | None
    if isinstance(spec.scale, Shares) and not spec.cost.formula:
        rows = spec.plain_rows(a, b)  # The solver itself divides these by their totals.
    else:
        rows = spec.plain_masses(a, b)
    if rows is None:
        return None
    formula = spec.cost.formula
    if formula:
        encoded = formula.encode(np.asarray(rows))
        return float(formula.diagonal(encoded.take(slice(1)), encoded.take(slice(1, 2)))[0])
    cost = spec.cost.checked.for_rows(noise_of(a), noise_of(b))
    return _simplex().single(*rows, cost, are_shares=not isinstance(spec.scale, Shares))


@functools.cache
def _simplex() -> ModuleType:
    """Import the solver once. Each ``import`` statement would take half as long as a small pair."""
    return importlib.import_module("bayesda._transport.simplex.pairs")


def _cost_for(
    spec: MetricSpec, solver: Solver, a: PreparedRows, b: PreparedRows | None
) -> CheckedCost | ClosedForm:
    from bayesda._transport.tables import backend

    if isinstance(spec.cost, TreeCost) and solver.name == "exact":
        return spec.cost.formula_for(max(a.cells_in_a_row, (b or a).cells_in_a_row))
    return spec.cost.checked_matrix if backend(a, b, solver) == "jax" else spec.cost.checked


# The functions below run where a part of a table is, which may be on a Dask worker. Its rows are
# already in the metric's bins.


def transform_part(scale: Scale, part: Histograms) -> Matrix:
    """Put some rows on a scale. Sparse rows stay sparse."""
    if sparse.issparse(part.values):
        blocks = [on_cells(scale, part.cells(rows)) for rows in part.cell_blocks()]
        return sparse.vstack(blocks, "csr")
    return np.concatenate([scale(part.dense(rows)) for rows in part.blocks()])


def embed_part(spec: MetricSpec, axes: np.ndarray, part: Histograms) -> np.ndarray:
    """Return the rows' vectors, given some leading columns of the cost's ``embedding``."""
    scale = spec.scale

    def embed_block(rows: slice) -> np.ndarray:
        is_dense = isinstance(part.values, np.ndarray)
        masses = scale(part.dense(rows)) if is_dense else on_cells(scale, part.cells(rows))
        return as_vectors(scale, spec.cost.embed(masses, axes))

    return np.concatenate(list(thread_map(embed_block, part.cell_blocks())))


def index_part(spec: MetricSpec, part: Histograms, _weights: object = None) -> "Searcher":
    """Make some rows ready to be searched."""
    from bayesda._metric.search.searcher import Searcher

    with track("Indexing"):
        return Searcher.empty(spec.cost).with_rows(spec.scaled(part))


def _solve_parts(
    spec: MetricSpec,
    solver: Solver,
    epsilon: Epsilon,
    progress: bool,
    a: Histograms,
    b: Histograms | None,
) -> np.ndarray:
    from bayesda._transport import tables

    left = spec.scaled(a)
    right = None if b is None else spec.scaled(b)
    cost = _cost_for(spec, solver, left, right)
    return tables.distances(left, right, cost, solver, epsilon, progress=progress)


def _search_part(
    spec: MetricSpec,
    wanted: Request,
    short: float | None,
    advance: Advance,
    searcher: "Searcher",
    queries: Histograms,
) -> Neighbours:
    if short is None:
        return searcher.query(spec.scaled(queries), wanted.k, wanted.reach, advance)
    return searcher.query_text(spec.scaled(queries), short, wanted.k, wanted.reach, advance)


def _cell_counts(searcher: "Searcher", _: None) -> np.ndarray:
    return searcher.cell_counts
