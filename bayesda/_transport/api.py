"""The public transport functions."""

from typing import Any

import numpy as np

from bayesda._base.errors import check_choice
from bayesda._base.histograms import Histograms, as_histograms, reorder
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._transport import cpu
from bayesda._transport.cost import Cost, as_cost


def emd(a: Any, b: Any, cost: Any, solver: str = "exact") -> Any:
    """The earth mover's distance from histogram ``a`` to histogram ``b``."""
    check_choice("solver", solver, ("exact",))
    left, right, checked = _problem(a, b, cost, single=True)
    return distances(left, right, checked)[0, 0]


def pairwise_emd(
    a: Any, b: Any, cost: Any, solver: str = "exact", *, progress: bool = False
) -> Any:
    """The earth mover's distance from each row of ``a`` to each row of ``b``."""
    check_choice("solver", solver, ("exact",))
    left, right, checked = _problem(a, a if b is None else b, cost, single=False)
    return distances(left, None if b is None else right, checked, progress=progress)


def transport_plan(a: Any, b: Any, cost: Any) -> np.ndarray:
    """An optimal plan: entry ``[i, j]`` is the share of mass that goes from bin i to bin j."""
    return plan(*_problem(a, b, cost, single=True))


def distances(
    a: Histograms, b: Histograms | None, cost: Cost, *, progress: bool = False
) -> np.ndarray:
    """All distances between checked tables, or within ``a``."""
    shape = len(a), len(a if b is None else b)
    check_memory(8 * shape[0] * shape[1], f"A {shape[0]:,} × {shape[1]:,} matrix", "Use fewer rows")
    with track("Distances", shape[0] * shape[1], show=progress) as advance:
        return cpu.pairwise(a, b, cost, advance)


def plan(a: Histograms, b: Histograms, cost: Cost) -> np.ndarray:
    """An optimal plan between two checked rows."""
    if len(a) * len(b) > 1:
        raise ValueError("a and b must be one histogram each")
    values, plans, _ = cpu.plans(a.proportions(), b.proportions(), cost)
    if np.isinf(values[0]):
        raise ValueError("no plan exists: some mass could only move where the cost is inf")
    return plans[0]


def _problem(a: Any, b: Any, cost: Any, *, single: bool) -> tuple[Histograms, Histograms, Cost]:
    left, right, checked = as_histograms(a, "a"), as_histograms(b, "b"), as_cost(cost)
    if single and len(left) * len(right) > 1:
        raise ValueError("a and b must be one histogram each; pairwise_emd takes tables")
    if left.bins and right.bins and left.width == right.width:
        right = reorder(right, left.bins, "b")
    if checked.matrix.shape != (left.width, right.width):
        raise ValueError(
            f"cost has shape {checked.matrix.shape}, but a has {left.width} bins "
            f"and b {right.width}"
        )
    return left, right, checked
