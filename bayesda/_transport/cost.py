"""A cost matrix, checked once, with the facts that the solvers rely on."""

from typing import TYPE_CHECKING, NamedTuple, SupportsFloat

import numpy as np

from bayesda._base.arrays import TableLike, as_doubles
from bayesda._base.limits import MAX_WIDE_BINS, check_cost_shape
from bayesda._base.progress import track
from bayesda._base.threads import spans

if TYPE_CHECKING:
    import jax

#: A cost this many times those in use is a wall, which rounding alone must not be charged for.
WALL = 1e6

_ROUNDING = 1e-13  # relative slack in the triangle inequality, for a closure's own rounding
_LARGEST = 1e290  # leaves room to price a forbidden move above any detour


class CheckedCost(NamedTuple):
    """What moving a unit of mass costs. ``inf`` forbids a move."""

    matrix: np.ndarray  # empty if there are ``points``
    points: np.ndarray  # as ``Coordinates.table`` has them, and otherwise empty
    lowest: float
    highest: float  # of the finite entries
    forbids: bool
    metric: bool  # zero diagonal and the triangle inequality, so only a - b has to move
    symmetric: bool
    constant: bool  # a metric under which every move costs the same, so nothing needs solving
    noise: float  # the relative precision of the histograms
    wall: float  # no cost up to this is a wall
    mass_bits: int  # a problem's mass is 2**mass_bits units
    spare_bits: int  # below each unit, for the crumbs that ``simplex.solver`` defines
    cost_units: float  # the largest cost, in whole units

    def largest_problem(
        self, left: int, right: int, few: int
    ) -> tuple[int, int, int, bool, int, int]:
        """What a workspace must hold, for rows of so many non-empty bins.

        That is: the bins, the sources, the sinks, whether the solver for more than ``few`` nodes
        is needed, the coordinates of a bin, and the most nodes on one side. A matrix is small
        enough to allow for all its bins.
        """
        if not len(self.points):
            sources, sinks = self.matrix.shape
            bins = max(sources, sinks)
            return bins, sources, sinks, (bins if self.metric else sources + sinks) > few, 0, 0
        bins, coordinates = self.points.shape
        half = 0 if self.constant else -(-min(left + right, bins) // 2)
        return bins, half, half, True, coordinates, min(max(left, right), 2 * half)


def check_cost(
    cost: TableLike, *, metric: bool | None = None, noise: SupportsFloat = 2.0**-52
) -> CheckedCost:
    """Check a cost matrix, and whether it is a metric unless that is known."""
    try:
        matrix = as_doubles(cost, masked=np.inf)
    except (TypeError, ValueError) as error:
        raise ValueError(f"cost is not a matrix of numbers: {error}") from None
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"cost must be a matrix, but has shape {matrix.shape}")
    check_cost_shape(*matrix.shape)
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
        metric = bool(is_hollow(matrix) and _obeys_triangle(matrix))
    spare_bits = max(matrix.shape).bit_length() + 1
    return CheckedCost(
        matrix,
        points=np.zeros((0, 0)),
        lowest=float(finite.min()),
        highest=float(finite.max()),
        forbids=not allowed.all(),
        metric=metric,
        symmetric=bool(square and (matrix == matrix.T).all()),
        constant=bool(metric and np.sum(matrix == finite.max()) == matrix.size - len(matrix)),
        noise=float(noise),
        wall=WALL * float(finite.min(where=finite > 0, initial=max(finite.max(), 0))),
        mass_bits=min(52, 62 - spare_bits),
        spare_bits=spare_bits,
        cost_units=2.0 ** (51 - sum(matrix.shape).bit_length()),
    )


def from_points(points: np.ndarray) -> CheckedCost:
    """The cost of a ``Coordinates.table``. It is a metric, so an arc joins two different bins."""
    own, centre = points[:, 0], points[:, 1:].mean(axis=0)
    blocks = (points[rows, 1:] - centre for rows in spans(len(points), 2**20 // points.shape[1]))
    spread = np.concatenate([np.sum(block**2, axis=1) for block in blocks])
    nodes = min(len(points), MAX_WIDE_BINS)  # no problem has more
    highest, spare_bits = np.sqrt(2 * own.max() + 4 * spread.max()), nodes.bit_length() + 1
    return CheckedCost(
        np.zeros((0, 0)),
        np.require(points, np.float64, ["C", "W"]),
        lowest=0.0,
        highest=float(highest),
        forbids=False,
        metric=True,
        symmetric=True,
        constant=not (spread.any() or np.ptp(own)),
        noise=2.0**-52,
        wall=np.inf,
        mass_bits=min(52, 62 - spare_bits),
        spare_bits=spare_bits,
        cost_units=2.0 ** (51 - (2 * nodes).bit_length()),
    )


def is_hollow(cost: "np.ndarray | jax.Array") -> "np.bool_ | jax.Array":
    """Whether staying is free and no move is cheaper, so that a row is at 0 from itself."""
    return (cost >= 0).all() & ~cost.diagonal().any() & (cost.shape[0] == cost.shape[1])


def _obeys_triangle(matrix: np.ndarray) -> bool:
    from bayesda._kernels.shortest_paths import has_shortcut

    with track("Checking the triangle inequality", len(matrix)) as advance:
        for i in range(len(matrix)):
            if has_shortcut(matrix, i, 1 + _ROUNDING):
                return False
            advance(1)
    return True
