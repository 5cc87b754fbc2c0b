"""Distances between checked, concrete tables."""

import numpy as np
from numpy.typing import DTypeLike

from bayesda._base.arrays import choose_backend
from bayesda._base.errors import ConvergenceError
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._tables.prepared import PreparedRows
from bayesda._transport import cpu
from bayesda._transport.cost import Cost, is_hollow
from bayesda._transport.solvers import EXACT, Epsilon, Solver


def distances(
    a: PreparedRows,
    b: PreparedRows | None,
    cost: Cost,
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
        "Write it to a file with Fit.write_distances, or keep only neighbours with Fit.nearest",
    )
    with track("Distances", shape[0] * shape[1], show=progress) as advance:
        if backend(a, b, solver) == "numba":
            return cpu.pairwise(a, b, cost, advance)
        from bayesda._transport import batches

        solver = solver if solver.settings else solver._replace(metric=cost.metric)
        values = batches.pairwise(a, b, cost.matrix, epsilon, solver, dtype, advance)
    if b is None and is_hollow(cost.matrix):  # as the exact matrix is, and as other tools insist
        np.fill_diagonal(values, 0)
    b = a if b is None else b
    for i, j in np.argwhere(np.isnan(values)):
        # Sinkhorn cannot tell a slow problem from one with no plan; the exact solver can.
        if np.isfinite(cpu.aligned(a.masses([i]), b.masses([j]), cost)[0]):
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


def plan(a: PreparedRows, b: PreparedRows, cost: Cost) -> np.ndarray:
    """An optimal plan between two rows."""
    if len(a) * len(b) > 1:
        raise ValueError("a and b must be one histogram each")
    values, plans, _ = cpu.plans(a.masses(), b.masses(), cost)
    if np.isinf(values[0]):
        raise ValueError("no plan exists: some mass could only move where the cost is inf")
    return plans[0]
