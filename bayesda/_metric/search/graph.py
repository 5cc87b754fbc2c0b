"""The graph of each row's nearest others."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesda._base.progress import Advance
from bayesda._base.threads import spans
from bayesda._metric.search.searcher import Searcher, stored

# The radius of the search is shrunk after each batch of this many queries.
_QUERIES = 64
_ALL_BUT_ZERO = 1e-300


class Edges(NamedTuple):
    """The edges of a graph. They are not kept in a matrix, whose arithmetic would drop zeros."""

    sources: np.ndarray  # in ascending order
    targets: np.ndarray
    distances: np.ndarray

    def matrix(self, size: int) -> sparse.csr_matrix:
        """Return the edges as a sparse matrix, with each row's entries in the edges' order."""
        starts = np.searchsorted(self.sources, np.arange(size + 1))
        return sparse.csr_matrix((self.distances, self.targets, starts), (size, size))


def nearest_others(searcher: Searcher, k: int, radius: float, advance: Advance) -> Edges:
    """Return the edges from each live row to at most ``k`` others, nearest first."""
    numbers = np.flatnonzero(searcher.live)
    found = searcher.query(stored(searcher.cells(), numbers), k + 1, radius, advance)
    sources = np.repeat(numbers, [len(x) for x in found.indices])
    edges = Edges(sources, np.concatenate(found.indices), np.concatenate(found.distances))
    edges = _taken(edges, edges.sources != edges.targets)
    # A row that its duplicates have crowded out of its own neighbours has one too many.
    ranks = np.arange(len(edges.sources)) - np.searchsorted(edges.sources, edges.sources)
    return _taken(edges, ranks < k)


def both_ways(edges: Edges) -> Edges:
    """Add each edge's reverse, where that is missing, and make distances of zero just positive.

    SciPy's spanning tree drops an edge of length zero, and HDBSCAN then never returns.
    """
    distances = np.where(edges.distances == 0, _ALL_BUT_ZERO, edges.distances)
    sources, targets, _ = edges
    return _united(Edges(sources, targets, distances), Edges(targets, sources, distances))


def with_loops(edges: Edges, live: np.ndarray) -> Edges:
    """Start each live row with an edge of length zero to itself."""
    numbers = np.flatnonzero(live)
    loops = Edges(numbers, numbers, np.zeros(len(numbers)))
    edges = Edges(*map(np.concatenate, zip(loops, edges, strict=True)))
    return _taken(edges, np.argsort(edges.sources, kind="stable"))


def connect(searcher: Searcher, edges: Edges) -> Edges:
    """Join the components by the shortest edges between them, as Borůvka's algorithm does."""
    from scipy.sparse.csgraph import connected_components

    cells = searcher.cells()
    live = searcher.live
    while True:
        component = connected_components(edges.matrix(len(live)), directed=False)[1]
        sizes = np.bincount(component[live])
        smaller = np.argsort(sizes, kind="stable")[np.sum(sizes == 0) : -1]
        if not len(smaller):
            return edges
        links = [_way_out(searcher, cells, component == x) for x in smaller]
        edges = _united(edges, Edges(*map(np.array, zip(*links, strict=True))))


def _way_out(
    searcher: Searcher, cells: sparse.csr_array, inside: np.ndarray
) -> tuple[int, int, float]:
    """Return the shortest edge from a set of rows to the rest."""
    members = np.flatnonzero(inside)
    outside = searcher.live & ~inside
    links: list[tuple[float, int, int]] = []
    for block in spans(len(members), _QUERIES):
        reach = links[0][0] if links else np.inf
        found = searcher.query(stored(cells, members[block]), 1, reach, among=outside)
        answers = zip(found.distances, members[block], found.indices, strict=True)
        links = [min(links + [(d[0], source, j[0]) for d, source, j in answers if len(j)])]
    distance, source, target = links[0]
    return source, target, distance


def _united(first: Edges, second: Edges) -> Edges:
    """Join two sets of edges. Keep each edge once, and put each row's nearest first."""
    edges = Edges(*map(np.concatenate, zip(first, second, strict=True)))
    keys = edges.sources * (edges.targets.max() + 1) + edges.targets
    edges = _taken(edges, np.unique(keys, return_index=True)[1])
    return _taken(edges, np.lexsort((edges.distances, edges.sources)))


def _taken(edges: Edges, chosen: np.ndarray) -> Edges:
    return Edges(*(x[chosen] for x in edges))
