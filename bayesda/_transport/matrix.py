"""Distances between checked, concrete tables."""

from typing import Any

import jax
import numpy as np

from bayesda._base.errors import ConvergenceError
from bayesda._base.histograms import Histograms
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._transport import batches, cpu
from bayesda._transport.cost import Cost
from bayesda._transport.solvers import Solver

EXACT = Solver("exact")


def distances(
    a: Histograms,
    b: Histograms | None,
    cost: Cost,
    solver: Solver = EXACT,
    epsilon: Any = None,
    *,
    dtype: Any = np.float64,
    progress: bool = False,
) -> np.ndarray:
    """All distances from ``a`` to ``b``, or within ``a``. A failure to converge raises."""
    shape = len(a), len(a if b is None else b)
    check_memory(
        8 * shape[0] * shape[1],
        f"A {shape[0]:,} × {shape[1]:,} matrix",
        "Write it to a file with Fit.write_distances, or keep only neighbours with Fit.nearest",
    )
    platform = jax.default_backend()
    on_cpu = solver.backend == "numba" or (solver.backend == "auto" and platform == "cpu")
    with track("Distances", shape[0] * shape[1], show=progress) as advance:
        if solver.name == "exact" and on_cpu:
            return cpu.pairwise(a, b, cost, advance)
        dtype = np.float32 if platform == "tpu" else dtype
        values = batches.pairwise(a, b, cost.matrix, epsilon, solver, dtype, advance)
    b = a if b is None else b
    for i, j in np.argwhere(np.isnan(values)):
        # Sinkhorn cannot tell a slow problem from one with no plan; the exact solver can.
        if np.isfinite(cpu.aligned(a.proportions([i]), b.proportions([j]), cost)[0]):
            remedy = "Raise max_iter or epsilon, or use solver='exact'"
            raise ConvergenceError(
                f"the {solver.name} solver did not converge from {a.place(i)} to {b.place(j)}. "
                + (remedy if solver.name == "sinkhorn" else "Use backend='numba'")
            )
        values[i, j] = np.inf
    return values


def plan(a: Histograms, b: Histograms, cost: Cost) -> np.ndarray:
    """An optimal plan between two rows."""
    if len(a) * len(b) > 1:
        raise ValueError("a and b must be one histogram each")
    values, plans, _ = cpu.plans(a.proportions(), b.proportions(), cost)
    if np.isinf(values[0]):
        raise ValueError("no plan exists: some mass could only move where the cost is inf")
    return plans[0]
