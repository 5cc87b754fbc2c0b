"""Score one query's ranking. Rows at the same distance are never told apart by their order."""

import numpy as np

#: Where precision-recall curves are sampled.
RECALLS = np.arange(1, 101) / 100


def precision_recall(distances: np.ndarray, relevant: np.ndarray) -> tuple[float, np.ndarray]:
    """The area under the curve (average precision), and the precision at each of ``RECALLS``.

    Tied rows are retrieved together, as in scikit-learn's ``average_precision_score``.
    """
    hits = np.sort(distances[relevant])
    found = np.searchsorted(hits, hits, side="right")
    precision = found / np.searchsorted(np.sort(distances), hits, side="right")
    return float(precision.mean()), precision[np.ceil(RECALLS * len(hits) - 1e-9).astype(int) - 1]


def nearest_shares(distances: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that can be among the ``k`` nearest, and each one's chance if ties are drawn."""
    k = min(k, len(distances))
    edge = np.partition(distances, k - 1)[k - 1]
    rows = np.flatnonzero(distances <= edge)
    tied = distances[rows] == edge
    return rows, np.where(tied, (k - np.sum(~tied)) / tied.sum(), 1.0)
