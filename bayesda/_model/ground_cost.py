"""From affinities to the cost of moving mass between bins."""

import math
from typing import Literal, TypeAlias

import numpy as np

from bayesda._base.progress import track
from bayesda._model.affinity import FLOOR

AboveOne: TypeAlias = Literal["rescale", "clip"]

#: Rescaling leaves the largest affinity here, so that distinct bins stay a positive cost apart.
CEILING = 0.99

_MOST_IN_NUMPY = 320  # bins; up to here, a closure takes less time than loading a kernel


def ground_cost(
    affinity: np.ndarray, *, above_one: AboveOne = "rescale", closure: bool = True
) -> np.ndarray:
    """Return −log λ, made non-negative and, with ``closure``, a metric."""
    cost = direct_cost(affinity, above_one)
    return shortest_paths(cost) if closure else cost


def direct_cost(affinity: np.ndarray, above_one: AboveOne) -> np.ndarray:
    """The cost before closure, in the array library that ``affinity`` is in.

    ``"rescale"`` divides the affinities by one factor if the largest is too large. ``"clip"``
    treats those above 1 as 1, which merges their bins, as the paper does.
    """
    xp, diagonal = affinity.__array_namespace__(), np.eye(len(affinity), dtype=bool)
    cost = -xp.log(xp.maximum(affinity, FLOOR))
    if above_one == "rescale":
        cost += xp.maximum(0.0, -math.log(CEILING) - xp.where(diagonal, math.inf, cost).min())
    return xp.where(diagonal, 0.0, xp.maximum(cost, 0.0))


def shortest_paths(cost: np.ndarray) -> np.ndarray:
    """The largest metric that is nowhere above a non-negative cost, by Floyd–Warshall."""
    closed, relax = np.array(cost, order="C"), _relax
    if len(cost) > _MOST_IN_NUMPY:
        from bayesda._kernels.paths import relax
    with track("Shortest paths", len(cost)) as advance:
        for via in range(len(cost)):
            relax(closed, via, closed[via].copy())
            advance(1)
    return closed


def _relax(cost: np.ndarray, via: int, onward: np.ndarray) -> None:
    np.minimum(cost, cost[:, via, None] + onward, out=cost)
