"""Score one query's ranking. Rows at the same distance are retrieved together."""

import numpy as np


def average_precision(distances: np.ndarray, relevant: np.ndarray) -> float:
    """The area under the precision-recall curve."""
    order = np.argsort(distances)
    ranked = distances[order]
    ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    hits = np.cumsum(relevant[order])[ends]
    return float(np.diff(hits, prepend=0) @ (hits / (ends + 1)) / hits[-1])
