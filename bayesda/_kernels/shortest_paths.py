"""The N³ steps on a large cost matrix. Each call takes one bin, so that Ctrl-C is heard."""

import numpy as np

from bayesda._kernels.compiling import kernel


@kernel
def relax(cost: np.ndarray, via: int, onward: np.ndarray) -> None:
    """Take one round of Floyd–Warshall, in place. ``onward`` is a copy of the row ``via``.

    This is the tuned twin of ``_transport.shortest_paths.relax``.
    """
    for i in range(len(cost)):
        first_leg = cost[i, via]
        for j in range(len(cost)):
            cost[i, j] = min(cost[i, j], first_leg + onward[j])


@kernel
def has_shortcut(cost: np.ndarray, i: int, slack: float) -> bool:
    """Return whether some detour from bin ``i``, times ``slack``, beats the direct move."""
    shortcuts = 0
    for via in range(len(cost)):
        first_leg = cost[i, via]
        for j in range(len(cost)):
            shortcuts += (first_leg + cost[via, j]) * slack < cost[i, j]
    return shortcuts > 0
