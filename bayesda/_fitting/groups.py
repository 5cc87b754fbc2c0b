"""Groups of bins that the evidence supports, and how often the draws find them again."""

from collections.abc import Iterable

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from sklearn.metrics import silhouette_score

_MOST_CUTS = 10
# A branch of a draw's tree counts as the group if their Jaccard index is at least this.
_SAME = 0.75


def supported_groups(cost: np.ndarray, links: np.ndarray) -> list[np.ndarray]:
    """Cut the tree of bins, and return the parts that linked pairs hold together.

    The largest group comes first.
    """
    edges = squareform(links)
    linked = np.flatnonzero(edges.any(axis=0))
    if not len(linked):
        return []
    cut = _best_cut(cost[np.ix_(linked, linked)])
    part = connected_components(edges[np.ix_(linked, linked)] & (cut[:, None] == cut))[1]
    groups = [linked[part == k] for k in range(part.max() + 1)]
    return sorted((group for group in groups if len(group) > 1), key=len, reverse=True)


def recurrence(groups: list[np.ndarray], costs: Iterable[np.ndarray]) -> np.ndarray:
    """Return, for each group, the share of the costs whose tree has nearly it as a branch."""
    found = []
    for cost in costs:
        # For each node: its number of bins, then how many of them are in each group.
        counts = np.zeros((2 * len(cost) - 1, 1 + len(groups)))
        counts[: len(cost), 0] = 1
        for k, group in enumerate(groups, 1):
            counts[group, k] = 1
        for node, children in enumerate(ward(cost)[:, :2].astype(int), len(cost)):
            counts[node] = counts[children].sum(axis=0)
        size, shared = counts[:, :1], counts[:, 1:]
        found.append((shared / (size + shared[-1] - shared)).max(axis=0) >= _SAME)
    return np.asarray(np.mean(found, axis=0))


def ward(cost: np.ndarray, *, ordered: bool = False) -> np.ndarray:
    """Return Ward's linkage of the bins. If ``ordered``, neighbouring leaves are made close."""
    condensed = squareform(cost, checks=False)
    return np.asarray(hierarchy.linkage(condensed, "ward", optimal_ordering=ordered))


def _best_cut(cost: np.ndarray) -> np.ndarray:
    """Cut the tree of bins where the silhouette is best, and return each bin's cluster."""
    links = ward(cost)
    cuts = [hierarchy.fcluster(links, k, "maxclust") for k in range(2, _MOST_CUTS + 1)]
    cuts = [cut for cut in cuts if 1 < cut.max() < len(cost)]
    # Splitting off a few outliers separates well, but says nothing of the rest.
    cuts = [cut for cut in cuts if np.bincount(cut).max() <= 0.6 * len(cost)] or cuts
    if not cuts:
        return np.zeros(len(cost), int)
    return np.asarray(max(cuts, key=lambda cut: silhouette_score(cost, cut, metric="precomputed")))
