"""A cost matrix, checked once, with the facts that the solvers rely on."""

from typing import Any, NamedTuple

import numpy as np

from bayesda._base.limits import check_bins

_ROUNDING = 1e-13  # relative slack in the triangle inequality, for a closure's own rounding
_LARGEST = 1e290  # leaves room to price a forbidden move above any detour


class Cost(NamedTuple):
    """What moving a unit of mass costs. ``inf`` forbids a move."""

    matrix: np.ndarray
    lowest: float
    highest: float  # of the finite entries
    forbids: bool
    metric: bool  # zero diagonal and the triangle inequality, so only a - b has to move
    symmetric: bool
    constant: bool  # a metric under which every move costs the same, so nothing needs solving
    noise: float  # the precision of the histograms: so little mass is never charged a huge cost
    mass_bits: int  # a problem's mass is 2**mass_bits units
    spare_bits: int  # below each unit, for the crumbs that ``simplex`` defines
    cost_units: float  # the largest cost, in whole units


def as_cost(cost: Any, *, metric: bool | None = None, noise: Any = 2.0**-52) -> Cost:
    """Check a cost matrix, and whether it is a metric unless that is known."""
    try:
        matrix = np.array(cost, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"cost is not a matrix of numbers: {error}") from None
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"cost must be a matrix, but has shape {matrix.shape}")
    check_bins(max(matrix.shape))
    allowed = matrix != np.inf
    if (bad := allowed & ~(np.abs(matrix) <= _LARGEST)).any():
        i, j = np.argwhere(bad)[0]
        raise ValueError(
            f"cost[{i}, {j}] is {matrix[i, j]}; a cost is a number within ±{_LARGEST:g}, "
            "or inf to forbid the move"
        )
    finite = matrix[allowed] if allowed.any() else np.zeros(1)
    square = matrix.shape[0] == matrix.shape[1]
    if metric is None:
        hollow = square and finite.min() >= 0 and not matrix.diagonal().any()
        metric = bool(hollow and _obeys_triangle(matrix))
    spare_bits = max(matrix.shape).bit_length() + 1
    return Cost(
        matrix,
        lowest=float(finite.min()),
        highest=float(finite.max()),
        forbids=not allowed.all(),
        metric=metric,
        symmetric=bool(square and (matrix == matrix.T).all()),
        constant=bool(metric and np.sum(matrix == finite.max()) == matrix.size - len(matrix)),
        noise=float(noise),
        mass_bits=min(52, 62 - spare_bits),
        spare_bits=spare_bits,
        cost_units=2.0 ** (51 - sum(matrix.shape).bit_length()),
    )


def _obeys_triangle(matrix: np.ndarray) -> bool:
    from bayesda._kernels.paths import has_shortcut

    return not any(has_shortcut(matrix, i, 1 + _ROUNDING) for i in range(len(matrix)))
