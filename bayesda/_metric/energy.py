"""Coordinates for the bins of a grid, such that a row's mean point keeps its shape.

If the bins are points of a plane, the mean of those points is only the row's centre of mass. So
each bin is instead placed such that the *squared* distance between two bins is their cost. The
distance between two rows' mean points is then the root of their energy distance (Székely and Rizzo,
2013), which is zero only if the rows are equal, and which ranks rows nearly as the earth mover's
distance does.
"""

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


def power_of_grid(cost: GroundCost) -> float | None:
    """Return 1 if a cost is a distance in few dimensions, ½ if it is the square of one, or None."""
    among = cost.among(_landmarks(len(cost)))
    for power, share in ((0.5, 1 - 1e-6), (1.0, _SHARE_OF_GRID)):
        if principal_coordinates(among**power, _FEW_DIMENSIONS)[1].sum() >= share:
            return power
    return None


def coordinates(cost: GroundCost, power: float) -> np.ndarray:
    """Place each bin so that its squared distances follow a power of the cost.

    This is landmark multidimensional scaling (de Silva and Tenenbaum, 2004).
    """
    landmarks = _landmarks(len(cost))
    squares = cost.among(landmarks) ** power
    if not squares.any():
        return np.zeros((len(cost), 1))
    points, shares = principal_coordinates(np.sqrt(squares), _MOST_AXES)
    points = points[:, : np.searchsorted(np.cumsum(shares), _KEPT_VARIANCE) + 1]
    if len(landmarks) == len(cost):
        return points
    check_memory(8 * len(cost) * points.shape[1], "The bins' coordinates", "Use fewer bins")
    to_axes = points / (-2 * np.sum(points**2, axis=0))
    placed = np.empty((len(cost), points.shape[1]))
    for run in spans(len(cost), _LANDMARKS):
        bins = np.arange(run.start, run.stop)
        to_landmarks = cost.between(bins[:, None], landmarks[None]) ** power
        placed[run] = (to_landmarks - squares.mean(axis=0)) @ to_axes
    return placed


def _landmarks(bins: int) -> np.ndarray:
    """Choose some bins, always the same ones. Evenly spaced ones could fall in a few columns."""
    return np.sort(np.random.default_rng(0).permutation(bins)[:_LANDMARKS])
