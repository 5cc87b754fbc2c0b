"""From affinities to the cost of moving mass between bins."""

import numpy as np

from bayesda._base.compiling import kernel
from bayesda._model.affinity import FLOOR

#: Rescaling leaves the largest affinity here, so that distinct bins stay a positive cost apart.
CEILING = 0.99


def ground_cost(affinity: np.ndarray, *, above_one: str, closure: bool) -> np.ndarray:
    """Return −log λ, made non-negative and, with ``closure``, a metric.

    ``above_one="rescale"`` divides the affinities by one factor if the largest is too large.
    ``"clip"`` treats those above 1 as 1, which merges their bins, as the paper does.
    """
    cost = -np.log(np.maximum(affinity, FLOOR))
    np.fill_diagonal(cost, np.inf)
    if above_one == "rescale":
        cost += max(0.0, -np.log(CEILING) - cost.min())
    np.fill_diagonal(cost, 0.0)
    cost = np.maximum(cost, 0.0)
    return shortest_paths(cost) if closure else cost


def shortest_paths(cost: np.ndarray) -> np.ndarray:
    """The largest metric that is nowhere above a non-negative cost."""
    closed = np.array(cost, order="C")
    _close(closed, np.empty(len(cost)))
    return closed


@kernel
def _close(cost: np.ndarray, onward: np.ndarray) -> None:
    """Floyd–Warshall, in place."""
    size = len(cost)
    for via in range(size):
        for j in range(size):
            onward[j] = cost[via, j]
        for i in range(size):
            first_leg = cost[i, via]
            for j in range(size):
                cost[i, j] = min(cost[i, j], first_leg + onward[j])
