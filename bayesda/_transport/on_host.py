"""Distances between two tables that can be read, checked against the cost and each other."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from bayesda._base.arrays import TableLike, choose_backend, on_device
from bayesda._base.errors import ConvergenceError
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._tables.checks import (
    as_histograms,
    axis_names,
    following,
    names_bins,
    plain_row,
    reorder,
)
from bayesda._tables.histograms import Histograms, noise_of
from bayesda._tables.scales import PreparedRows
from bayesda._transport.cost import CheckedCost, check_cost, is_hollow
from bayesda._transport.formula import Formula
from bayesda._transport.simplex import pairs
from bayesda._transport.solvers import EXACT, Epsilon, Solver

if TYPE_CHECKING:
    from bayesda._transport.batches import OnDevices


def checked(
    a: TableLike, b: TableLike, cost: TableLike
) -> tuple[PreparedRows, PreparedRows, CheckedCost]:
    """Check concrete arguments against each other, and make them ready for a solver."""
    left, right = filter(None, matched(as_histograms(a, "a"), as_histograms(b, "b"), cost))
    first = left.dense(slice(8))
    second = right.dense(slice(1))
    is_single = len(left) * len(right) == 1 and left.width == right.width
    prepared = check_cost(
        cost,
        held=(first + second)[0] if is_single else None,
        sources=np.count_nonzero(first) / len(first) * len(left) * len(right),
    )
    check_shapes(left.width, right.width, prepared.matrix.shape)
    return PreparedRows(left), PreparedRows(right), prepared


def plain_distance(a: TableLike, b: TableLike, cost: TableLike) -> np.float64 | None:
    """Return the exact distance between two plain rows under a plain matrix, quickly.

    For any other input, return ``None``, and leave it to the general checks.
    """
    if type(cost) is not np.ndarray:
        return None
    p, q = plain_row(a), plain_row(b)
    if p is None or q is None or cost.shape != (p.size, q.size):
        return None
    held = np.add(p, q, dtype=np.float64) if p.size == q.size else None
    prepared = check_cost(cost, held=held, sources=0)
    return np.float64(pairs.single(p, q, prepared.for_rows(noise_of(p), noise_of(q))))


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
        raise ValueError(
            "a and b must be one histogram each; for distances, pairwise_emd takes tables"
        )


def check_paired(a_rows: int, b_rows: int) -> None:
    """Refuse tables whose rows do not pair off."""
    if a_rows != b_rows:
        raise ValueError(
            f"a has {a_rows:,} rows and b has {b_rows:,}, but each row needs one partner. "
            "distances measures every row against every other"
        )


def distances(
    a: PreparedRows,
    b: PreparedRows | None,
    cost: CheckedCost | Formula,
    solver: Solver = EXACT,
    epsilon: Epsilon = None,
    *,
    paired: bool = False,
    dtype: DTypeLike = np.float64,
    progress: bool = False,
) -> np.ndarray:
    """Return all the distances from ``a`` to ``b``, or within ``a``. Non-convergence raises.

    If ``paired``, return only that from each row of ``a`` to the matching row of ``b``.
    """
    other = a if b is None else b
    count = len(a) if paired else len(a) * len(other)
    if paired:
        check_paired(len(a), len(other))
    else:
        check_memory(
            8 * count,
            f"A {len(a):,} × {len(other):,} matrix",
            "Write it to a file with write_distances, or keep only neighbours with nearest",
        )
    is_numba = backend(a, b, solver) == "numba"
    with track("Distances", count, show=progress) as advance:
        if isinstance(cost, Formula) and is_numba:
            return cost.paired(a, other, advance) if paired else cost.distances(a, b, advance)
        if isinstance(cost, Formula):
            from bayesda._transport import jax_formulas

            return jax_formulas.on_devices(
                jax_formulas.paired if paired else jax_formulas.distances, cost, a, b
            )
        cost = cost.for_rows(a.noise, other.noise)
        if is_numba and paired:
            return pairs.aligned(a, other, cost, advance)
        if is_numba:
            return pairs.pairwise(a, b, cost, advance)
        devices = _in_jax(cost, solver, epsilon, dtype, count)
        values = devices.aligned(a, other, advance) if paired else devices.pairwise(a, b, advance)
    # The exact matrix has a zero diagonal, and other tools insist on one.
    if b is None and is_hollow(cost.matrix):
        np.fill_diagonal(values, 0)
    for at in np.argwhere(np.isnan(values)).tolist():
        values[*at] = _no_plan(a, at[0], other, at[-1], cost, solver)
    return values


def _in_jax(
    cost: CheckedCost, solver: Solver, epsilon: Epsilon, dtype: DTypeLike, count: int
) -> "OnDevices":
    from bayesda._transport.batches import OnDevices

    if not solver.settings and not cost.maybe_metric:
        solver = solver._replace(metric=cost.metric)
    return OnDevices(cost.matrix, epsilon, solver.for_rows(cost.noise), dtype, count)


def _no_plan(
    a: PreparedRows, i: int, b: PreparedRows, j: int, cost: CheckedCost, solver: Solver
) -> float:
    """Explain a NaN from a JAX solver: return inf if no plan exists, and otherwise raise.

    Sinkhorn cannot tell a slow problem from one with no plan, but the exact solver can.
    """
    if np.isinf(pairs.single(a.masses([i])[0], b.masses([j])[0], cost, are_shares=True)):
        return np.inf
    remedy = "Raise max_iter or epsilon, or use solver='exact'"
    raise ConvergenceError(
        f"the {solver.name} solver did not converge from {a.place(i)} to {b.place(j)}. "
        + (remedy if solver.name == "sinkhorn" else "Use backend='numba'")
    )


def backend(a: PreparedRows, b: PreparedRows | None, solver: Solver) -> str:
    """Return the backend for a pair of tables. It is JAX if either is on an accelerator."""
    return choose_backend(solver.backend, b.platform if b and a.platform == "cpu" else a.platform)


def plan(a: PreparedRows, b: PreparedRows, cost: CheckedCost) -> np.ndarray:
    """Return an optimal plan between two rows."""
    check_single(len(a), len(b))
    values, plans, _ = pairs.plans(a.masses(), b.masses(), cost.for_rows(a.noise, b.noise))
    if np.isinf(values[0]):
        raise ValueError(pairs.NO_PLAN)
    return plans[0]
