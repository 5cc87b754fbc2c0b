"""Coordinates for the bins of a grid, such that a row's mean point keeps its shape.

If the bins are points of a plane, the mean of those points is only the row's centre of mass. So
each bin is instead placed such that the *squared* distance between two bins is their distance in
the plane, or a lower power of that. The distance between two rows' mean points is then the root of
their energy distance (Székely and Rizzo, 2013), which is zero only if the rows are equal, and which
ranks rows nearly as the earth mover's distance does.
"""

from collections.abc import Callable

import numpy as np

from bayesda._base.limits import check_memory
from bayesda._base.threads import spans
from bayesda._metric.ground_cost import GroundCost
from bayesda._study.ordination import principal_coordinates

#: Points in at most this many dimensions count as a grid, however they are spaced.
_FEW_DIMENSIONS = 3
#: A matrix counts as a grid if that many principal coordinates hold this share of its variance.
#: They hold all of it under the Euclidean cost, and about three quarters under L1.
_SHARE_OF_GRID = 0.7
#: The axes are found from at most this many bins, and the others are placed by their costs to them.
_LANDMARKS = 1024
#: The power of the distance in one, two, and three or more dimensions.
_POWERS = (1.0, 0.85, 0.55)
_KEPT_VARIANCE, _MOST_AXES = 0.995, 256


def is_grid(points: np.ndarray) -> bool:
    """Return whether some points have few dimensions, or fill at least half of a lattice."""
    if points.shape[1] <= _FEW_DIMENSIONS:
        return True
    lattice = 1
    for axis in points.T:
        lattice *= len(np.unique(axis))
        if lattice > 2 * len(points):
            return False
    return True


def points_of_grid(cost: GroundCost) -> np.ndarray | None:
    """Return the bins' points, if a cost is a distance in few dimensions or the square of one."""
    among = cost.among(_landmarks(len(cost)))
    for power, share in ((0.5, 1 - 1e-6), (1.0, _SHARE_OF_GRID)):
        if principal_coordinates(among**power, _FEW_DIMENSIONS)[1].sum() >= share:
            break
    else:
        return None
    return _placed(len(cost), lambda i, j: cost.between(i[:, None], j[None]) ** (2 * power))


def coordinates(points: np.ndarray) -> np.ndarray:
    """Place each bin so that its squared distances are a power of those between the points.

    The distances are Euclidean even if the cost is L1, under which only a row's margins would be
    kept. The more dimensions there are, the more of the exact distance comes from short moves, to
    which a lower power gives more weight.
    """
    from scipy.spatial.distance import cdist

    sample = points[_landmarks(len(points))]
    spreads = np.linalg.svd(sample - sample.mean(axis=0), compute_uv=False)
    dimensions = int(np.count_nonzero(spreads > 0.7 * spreads[0]))
    power = _POWERS[min(max(dimensions, 1), len(_POWERS)) - 1]
    return _placed(len(points), lambda i, j: cdist(points[i], points[j]) ** power)


def _placed(
    count: int, squares_between: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Place some bins, given the matrix of squared distances between any two sets of them.

    This is landmark multidimensional scaling (de Silva and Tenenbaum, 2004).
    """
    landmarks = _landmarks(count)
    squares = squares_between(landmarks, landmarks)
    if not squares.any():
        return np.zeros((count, 1))
    points, shares = principal_coordinates(np.sqrt(squares), _MOST_AXES)
    points = points[:, : np.searchsorted(np.cumsum(shares), _KEPT_VARIANCE) + 1]
    if len(landmarks) == count:
        return points
    check_memory(8 * count * points.shape[1], "The bins' coordinates", "Use fewer bins")
    to_axes = points / (-2 * np.sum(points**2, axis=0))
    placed = np.empty((count, points.shape[1]))
    for run in spans(count, _LANDMARKS):
        to_landmarks = squares_between(np.arange(run.start, run.stop), landmarks)
        placed[run] = (to_landmarks - squares.mean(axis=0)) @ to_axes
    return placed


def _landmarks(bins: int) -> np.ndarray:
    """Choose some bins, always the same ones. Evenly spaced ones could fall in a few columns."""
    return np.sort(np.random.default_rng(0).permutation(bins)[:_LANDMARKS])
