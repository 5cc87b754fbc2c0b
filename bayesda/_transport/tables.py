"""Distances between two tables that can be read, checked against the cost and each other."""

import numpy as np
from numpy.typing import DTypeLike

from bayesda._base.arrays import TableLike, choose_backend, on_device
from bayesda._base.errors import ConvergenceError
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._tables.checks import as_histograms, axis_names, following, names_bins, reorder
from bayesda._tables.histograms import Histograms
from bayesda._tables.scales import PreparedRows
from bayesda._transport.cost import CheckedCost, check_cost, is_hollow
from bayesda._transport.simplex import pairs
from bayesda._transport.solvers import EXACT, Epsilon, Solver


def checked(
    a: TableLike, b: TableLike, cost: TableLike
) -> tuple[PreparedRows, PreparedRows, CheckedCost]:
    """Concrete arguments, ready for a solver."""
    left, right = filter(None, matched(as_histograms(a, "a"), as_histograms(b, "b"), cost))
    floats = [x.values.dtype for x in (left, right) if x.values.dtype.kind == "f"]
    prepared = check_cost(cost, noise=max(np.finfo(dtype).eps for dtype in [*floats, float]))
    check_shapes(left.width, right.width, prepared.matrix.shape)
    return PreparedRows(left), PreparedRows(right), prepared


def matched(a: TableLike, b: TableLike, cost: TableLike) -> list[Histograms | None]:
    """Check each side that is on the host, and match its names to the cost's or to the other's."""
    left, right = (
        x if isinstance(x, Histograms) else None if on_device(x) else as_histograms(x, k)
        for k, x in (("a", a), ("b", b))
    )
    rows, columns = axis_names(cost)
    left = left and following(left, rows, "a")
    if right and names_bins(columns, right):
        return [left, following(right, columns, "b")]
    if left and right and left.bins and right.bins and left.width == right.width:
        right = reorder(right, left.bins, "b")
    return [left, right]


def check_shapes(m: int, n: int, cost: tuple[int, ...]) -> None:
    """Refuse a cost that does not join the two sides' bins."""
    if cost != (m, n):
        raise ValueError(f"cost has shape {cost}, but a has {m} bins and b {n}")


def check_single(a_rows: int, b_rows: int) -> None:
    """Refuse tables where one pair is expected."""
    if a_rows * b_rows > 1:
        raise ValueError("a and b must be one histogram each; pairwise_emd takes tables")


def distances(
    a: PreparedRows,
    b: PreparedRows | None,
    cost: CheckedCost,
    solver: Solver = EXACT,
    epsilon: Epsilon = None,
    *,
    dtype: DTypeLike = np.float64,
    progress: bool = False,
) -> np.ndarray:
    """All distances from ``a`` to ``b``, or within ``a``. A failure to converge raises."""
    shape = len(a), len(a if b is None else b)
    check_memory(
        8 * shape[0] * shape[1],
        f"A {shape[0]:,} × {shape[1]:,} matrix",
        "Write it to a file with write_distances, or keep only neighbours with nearest",
    )
    with track("Distances", shape[0] * shape[1], show=progress) as advance:
        if backend(a, b, solver) == "numba":
            return pairs.pairwise(a, b, cost, advance)
        from bayesda._transport import batches

        solver = solver if solver.settings else solver._replace(metric=cost.metric)
        values = batches.pairwise(a, b, cost.matrix, epsilon, solver, dtype, advance)
    if b is None and is_hollow(cost.matrix):  # as the exact matrix is, and as other tools insist
        np.fill_diagonal(values, 0)
    b = a if b is None else b
    for i, j in np.argwhere(np.isnan(values)):
        # Sinkhorn cannot tell a slow problem from one with no plan; the exact solver can.
        if np.isfinite(pairs.aligned(a.masses([i]), b.masses([j]), cost)[0]):
            remedy = "Raise max_iter or epsilon, or use solver='exact'"
            raise ConvergenceError(
                f"the {solver.name} solver did not converge from {a.place(i)} to {b.place(j)}. "
                + (remedy if solver.name == "sinkhorn" else "Use backend='numba'")
            )
        values[i, j] = np.inf
    return values


def backend(a: PreparedRows, b: PreparedRows | None, solver: Solver) -> str:
    """Where a pair of tables is solved: on an accelerator if either is on one."""
    return choose_backend(solver.backend, b.platform if b and a.platform == "cpu" else a.platform)


def plan(a: PreparedRows, b: PreparedRows, cost: CheckedCost) -> np.ndarray:
    """An optimal plan between two rows."""
    if len(a) * len(b) > 1:
        raise ValueError("a and b must be one histogram each")
    values, plans, _ = pairs.plans(a.masses(), b.masses(), cost)
    if np.isinf(values[0]):
        raise ValueError(pairs.NO_PLAN)
    return plans[0]
