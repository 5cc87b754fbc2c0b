"""Arrange bins and samples by their distances."""

import numpy as np
from scipy import linalg
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import silhouette_score

from bayesda._model.affinity import is_flat

_MOST_GROUPS = 10  # as many as there are distinct colours


def linkage(cost: np.ndarray) -> np.ndarray:
    """Ward's linkage, with neighbouring leaves as close as they can be."""
    condensed = squareform(cost, checks=False)
    return np.asarray(hierarchy.linkage(condensed, "ward", optimal_ordering=len(cost) <= 300))


def groups(cost: np.ndarray) -> np.ndarray:
    """Number the bins by group, largest first, cutting the tree where the silhouette is best."""
    if is_flat(np.exp(-cost - 1e-9)):
        return np.zeros(len(cost), int)
    links = linkage(cost)
    cuts = [hierarchy.fcluster(links, k, "maxclust") for k in range(2, _MOST_GROUPS + 1)]
    cuts = [cut for cut in cuts if 1 < cut.max() < len(cost)]
    # Splitting off a few outliers separates well, but says nothing of the rest.
    cuts = [cut for cut in cuts if np.bincount(cut).max() <= 0.6 * len(cost)] or cuts
    if not cuts:
        return np.zeros(len(cost), int)
    best = max(cuts, key=lambda cut: silhouette_score(cost, cut, metric="precomputed")) - 1
    return np.asarray(np.argsort(np.argsort(-np.bincount(best), kind="stable"))[best])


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
