"""The fixed distances, which treat every bin as unrelated to every other."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import rel_entr

Distances = Callable[[np.ndarray], np.ndarray]  # from some rows, by position, to all


def baselines(shares: np.ndarray) -> dict[str, Distances]:
    """The fixed distances within a table of shares. Aitchison's needs a table with no zeros."""

    def between(points: np.ndarray, metric: str) -> Distances:
        return lambda rows: cdist(points[rows], points, metric)

    found = {
        "L1": between(shares, "cityblock"),
        "L2": between(shares, "euclidean"),
        "cosine": between(shares, "cosine"),
        "Jeffrey": lambda rows: np.array([_jeffrey(shares[row], shares) for row in rows]),
        "Hellinger": between(np.sqrt(shares), "euclidean"),
    }
    if shares.all():
        logs = np.log(shares)
        found["Aitchison"] = between(logs - logs.mean(axis=1, keepdims=True), "euclidean")
    return found


def _jeffrey(a: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Puzicha's divergence, as in the paper. Off ``a``'s bins, each unit of mass adds log 2."""
    a, b = a[a > 0], table[:, a > 0]
    middle = (a + b) / 2
    return np.sum(rel_entr(a, middle) + rel_entr(b, middle), axis=1) + np.log(2) * (1 - b.sum(1))
