"""A cost matrix, checked once, with the facts that the solvers rely on."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesda._base.arrays import TableLike, as_doubles
from bayesda._base.limits import MAX_WIDE_BINS, check_cost_shape
from bayesda._base.progress import track
from bayesda._base.threads import spans
from bayesda._tables.histograms import DOUBLE_NOISE

if TYPE_CHECKING:
    import jax

#: A cost this many times those in use is a wall, which rounding alone must not be charged for.
WALL = 1e6

#: Relative slack in the triangle inequality, for a closure's own rounding.
ROUNDING = 1e-13

_LARGEST = 1e290  # leaves room to price a forbidden move above any detour
_EMPTY = np.zeros((0, 0))


class CheckedCost(NamedTuple):
    """What moving a unit of mass costs. ``inf`` forbids a move."""

    matrix: np.ndarray  # read-only; empty if there are ``points``
    points: np.ndarray  # as ``Coordinates.table`` has them, and otherwise empty
    lowest: float
    highest: float  # of the finite entries
    forbids: bool
    metric: bool  # zero diagonal and the triangle inequality, so only a - b has to move
    maybe_metric: bool  # it was not worth checking, so try a - b first, and verify the answer
    symmetric: bool  # among the bins in use
    constant: bool  # a metric under which every move costs the same, so nothing needs solving
    noise: float  # the relative precision of the histograms
    wall: float  # no cost up to this is a wall
    mass_bits: int  # a problem's mass is 2**mass_bits units
    spare_bits: int  # below each unit, for the crumbs that ``simplex.solver`` defines
    cost_units: float  # the largest cost, in whole units

    def for_rows(self, *noises: float) -> "CheckedCost":
        """Return the same cost, for rows that were rounded to these relative precisions."""
        noise = max(noises)
        return self if noise <= self.noise else self._replace(noise=noise)


def check_cost(
    cost: TableLike,
    *,
    metric: bool | None = None,
    held: np.ndarray | None = None,
    sources: float = math.inf,
) -> CheckedCost:
    """Check a cost matrix, with no more work than its problems repay. It is not copied needlessly.

    Args:
        cost: The matrix.
        metric: Whether it is one, if that is known.
        held: Positive for the bins in use. By default all are.
        sources: About how many there are, in all the problems together. Verifying an answer takes
            N steps for each, so the N³ check of the triangle inequality pays only from N² of them.
    """
    from bayesda._transport import cost_kernels

    matrix = _as_matrix(cost)
    m, n = matrix.shape
    held = np.ones(n) if held is None or len(held) < n else held
    facts = cost_kernels.survey(matrix, held, 1 + ROUNDING)
    lowest, highest, least_positive, total, plausible, symmetric = facts
    if math.isnan(total) or lowest < -_LARGEST or highest > _LARGEST:
        i, j = np.argwhere((matrix != np.inf) & ~(np.abs(matrix) <= _LARGEST))[0]
        raise ValueError(
            f"cost[{i}, {j}] is {matrix[i, j]}; a cost is a number within ±{_LARGEST:g}, "
            "or inf to forbid the move"
        )
    if lowest == math.inf:
        lowest = highest = 0.0
    forbids = total == -math.inf
    constant = bool(
        plausible
        and least_positive == highest
        and not forbids
        and np.count_nonzero(matrix) == n * (n - 1)
    )
    if metric is None and (constant or not plausible or sources >= n * n):
        metric = constant or (plausible and _obeys_triangle(matrix))
    spare_bits = max(m, n).bit_length() + 1
    return CheckedCost(
        matrix,
        points=_EMPTY,
        lowest=lowest,
        highest=highest,
        forbids=forbids,
        metric=bool(metric),
        maybe_metric=metric is None,
        symmetric=symmetric,
        constant=constant and bool(metric),
        noise=DOUBLE_NOISE,
        wall=WALL * min(least_positive, max(highest, 0.0)),
        mass_bits=min(52, 62 - spare_bits),
        spare_bits=spare_bits,
        cost_units=2.0 ** (51 - (m + n).bit_length()),
    )


def _as_matrix(cost: TableLike) -> np.ndarray:
    if type(cost) is np.ndarray and cost.dtype == np.float64 and _is_packed(cost):
        matrix = cost
    else:
        try:
            matrix = as_doubles(cost, masked=np.inf)
        except (TypeError, ValueError) as error:
            raise ValueError(f"cost is not a matrix of numbers: {error}") from None
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"cost must be a matrix, but has shape {matrix.shape}")
    check_cost_shape(*matrix.shape)
    return _read_only(matrix)


def _is_packed(array: np.ndarray) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view


def from_points(points: np.ndarray) -> CheckedCost:
    """Describe the cost of a ``Coordinates.table`` to the simplex. It is always a metric."""
    own = points[:, 0]
    centre = points[:, 1:].mean(axis=0)
    blocks = (points[rows, 1:] - centre for rows in spans(len(points), 2**20 // points.shape[1]))
    spread = np.concatenate([np.sum(block**2, axis=1) for block in blocks])
    nodes = min(len(points), MAX_WIDE_BINS)  # no problem has more
    highest = np.sqrt(2 * own.max() + 4 * spread.max())
    spare_bits = nodes.bit_length() + 1
    return CheckedCost(
        _read_only(_EMPTY),
        np.require(points, np.float64, ["C", "W"]),
        lowest=0.0,
        highest=float(highest),
        forbids=False,
        metric=True,
        maybe_metric=False,
        symmetric=True,
        constant=not (spread.any() or np.ptp(own)),
        noise=DOUBLE_NOISE,
        wall=np.inf,
        mass_bits=min(52, 62 - spare_bits),
        spare_bits=spare_bits,
        cost_units=2.0 ** (51 - (2 * nodes).bit_length()),
    )


def is_hollow(cost: "np.ndarray | jax.Array") -> "np.bool_ | jax.Array":
    """Return whether staying is free and no cost is negative, so that a row is at 0 from itself."""
    return (cost >= 0).all() & ~cost.diagonal().any() & (cost.shape[0] == cost.shape[1])


def _obeys_triangle(matrix: np.ndarray) -> bool:
    from bayesda._transport.cost_kernels import has_shortcut

    with track("Checking the triangle inequality", len(matrix)) as advance:
        for i in range(len(matrix)):
            if has_shortcut(matrix, i, 1 + ROUNDING):
                return False
            advance(1)
    return True
