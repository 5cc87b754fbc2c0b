"""What a search asks for, and what it finds."""

import math
import numbers
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from bayesda._base.errors import check_whole
from bayesda._base.limits import check_memory

_USUAL_K = 10
#: A query is short if the mean document has this many times as many different words.
_SHORTER = 4

#: Row positions and distances: two matrices or, for a radius, two lists of one array a query.
Found: TypeAlias = tuple[np.ndarray, np.ndarray] | tuple[list[np.ndarray], list[np.ndarray]]


class Neighbours(NamedTuple):
    """The rows found for each query, nearest first, and with ties in the order of the rows."""

    indices: list[np.ndarray]
    distances: list[np.ndarray]
    searched: int  # rows


class SearchLimits(NamedTuple):
    """A request for up to ``k`` rows for each query, all within ``radius`` if there is one."""

    k: int
    radius: float | None

    @property
    def reach(self) -> float:
        """The greatest distance that is kept."""
        return math.inf if self.radius is None else self.radius

    def best(self, first: Neighbours, second: Neighbours) -> Neighbours:
        """Merge the answers from two runs of rows, of which the second follows the first."""
        merged = Neighbours([], [], first.searched + second.searched)
        for i, d, j, e in zip(*first[:2], *second[:2], strict=True):
            indices = np.concatenate([i, j + first.searched])
            distances = np.concatenate([d, e])
            order = np.lexsort((indices, distances))[: self.k]
            merged.indices.append(indices[order])
            merged.distances.append(distances[order])
        return merged

    def result(self, answers: Sequence[Neighbours]) -> Found:
        """Join the answers to successive runs of queries, in the form that the user gets."""
        indices = [x for answer in answers for x in answer.indices]
        distances = [x for answer in answers for x in answer.distances]
        if self.radius is None:
            return np.array(indices), np.array(distances)
        return indices, distances


def search_limits(
    k: int | None, radius: float | None, queries: int, rows: int, *, at_most: bool = False
) -> SearchLimits:
    """Check a search's arguments. Unless ``at_most``, a given ``k`` needs that many rows."""
    if radius is not None and not (isinstance(radius, numbers.Real) and float(radius) >= 0):
        raise ValueError(f"radius must be a number of at least 0, not {radius!r}")
    if k is None:
        k = _USUAL_K if radius is None else max(rows, 1)
        at_most = True
    check_whole("k", k)
    if radius is None and k > rows and not (at_most and rows):
        raise ValueError(f"k is {k}, but there are only {rows} rows to choose from")
    k = min(int(k), rows)
    if radius is None:
        check_memory(32 * queries * k, f"{queries:,} × {k:,} neighbours", "Ask for fewer")
    return SearchLimits(k, radius)


def most_words(cell_counts: np.ndarray) -> float:
    """Return the most words of a short query, given how many cells and documents are searched."""
    return float(cell_counts[0] / max(cell_counts[1], 1) / _SHORTER)


def as_graph(indices: np.ndarray, distances: np.ndarray, columns: int) -> sparse.csr_matrix:
    """Return neighbours in the form that scikit-learn takes with ``metric="precomputed"``."""
    starts = np.arange(0, indices.size + 1, indices.shape[1])
    return sparse.csr_matrix((distances.ravel(), indices.ravel(), starts), (len(indices), columns))
