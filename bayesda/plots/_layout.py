"""Arrange bins and samples by their distances."""

import numpy as np

from bayesda._fitting.groups import ward
from bayesda._study.ordination import principal_coordinates


def linkage(cost: np.ndarray) -> np.ndarray:
    """Return the tree of the bins, in the best order where that is quick to find."""
    return ward(cost, ordered=len(cost) <= 300)


def plane(distances: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return two principal coordinates, and their titles, which give their shares of variance."""
    points, shares = principal_coordinates(distances, 2)
    return points, [f"principal coordinate {k} ({x:.0%})" for k, x in enumerate(shares, 1)]
