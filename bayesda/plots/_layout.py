"""Arrange bins and samples by their distances."""

import numpy as np
from scipy import linalg

from bayesda._posterior.groups import ward


def linkage(cost: np.ndarray) -> np.ndarray:
    """The tree of bins, in the best order where that is quick to find."""
    return ward(cost, ordered=len(cost) <= 300)


def plane(distances: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Principal coordinates, and axis titles with each one's share of the variance."""
    squares = distances**2
    gram = (
        squares.mean(axis=0) + squares.mean(axis=1, keepdims=True) - squares.mean() - squares
    ) / 2
    values, axes = linalg.eigh(gram, subset_by_index=[len(gram) - 2, len(gram) - 1])
    values = np.maximum(values[::-1], 0)
    shares = values / max(np.trace(gram), np.finfo(float).tiny)
    titles = [f"principal coordinate {k + 1} ({min(x, 1):.0%})" for k, x in enumerate(shares)]
    return axes[:, ::-1] * np.sqrt(values), titles
