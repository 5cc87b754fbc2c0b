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


def influence(distances: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """How fast the average precision moves with the weight of each row that is ranked."""
    hits = np.sort(distances[relevant])
    retrieved = np.searchsorted(np.sort(distances), hits, side="right")
    precision = np.searchsorted(hits, hits, side="right") / retrieved
    # A row adds to what is retrieved at every hit that is no nearer, and if relevant, to the hits.
    first = np.searchsorted(hits, distances, side="left")
    lift, drag = (np.append(np.cumsum((x / retrieved)[::-1])[::-1], 0) for x in (1, precision))
    own = np.append(precision, 0)[first] - precision.mean()
    return np.asarray((relevant * (own + lift[first]) - drag[first]) / len(hits))


def chance_area(hits: int, rows: int) -> float:
    """The expected average precision of a random order."""
    if rows == 1:
        return 1.0
    harmonic = np.sum(1 / np.arange(1, rows + 1))
    return float((hits - 1 + (rows - hits) * harmonic / rows) / (rows - 1))
