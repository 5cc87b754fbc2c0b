"""Rank documents for a query that has far fewer words than they have.

The distance has to spread such a query over the whole document, so it hardly matters whether the
document holds the query's words. The *score* here lets each word go to its nearest on the other
side, without regard to how much that one can take (Kusner and others, 2015):

    score(q, d) = 1.5 Σᵢ qᵢ minⱼ cᵢⱼ + Σⱼ dⱼ minᵢ cᵢⱼ,

over the query's words i and the document's words j. The first term is zero for a document that has
all of the query's words, and small if it has words like them. The second prefers a document that is
about nothing else. It takes one pass over the cells, so every document is scored.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from scipy import sparse

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import kernel, step
from bayesda._kernels.simd_float64 import WIDTH, load, splat, store
from bayesda._metric.ground_costs import GroundCost
from bayesda._metric.search.box_tree import BoxTree
from bayesda._metric.search.segments import Segment

#: The weight of the first term. More finds a known document more surely, and fewer on its subject.
_QUERY_WEIGHT = 1.5


@dataclasses.dataclass(frozen=True, eq=False)
class Scorer:
    """The documents of an index, and the costs to the words that they hold."""

    segments: Sequence[Segment]
    #: Each bin's row in the result of ``squares_from``. A bin that no document holds has none.
    lines: np.ndarray
    squares_from: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of(cls, ground: GroundCost, segments: Sequence[Segment]) -> Self:
        """Find the words that some documents hold."""
        is_held = np.zeros(len(ground), bool)
        for segment in segments:
            is_held[segment.tree.bins] = True
        return cls(segments, is_held.cumsum() - 1, ground.squares_towards(np.flatnonzero(is_held)))

    def best(
        self, query: sparse.csr_array, k: int, radius: float, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers and the scores of the best documents, with ties in their order."""
        lanes = f64.padded(query.nnz)
        squares = self.squares_from(np.resize(query.indices, lanes))
        scores = np.full(len(wanted), np.inf)
        for segment in self.segments:
            found = np.empty(len(segment.numbers))
            score(
                segment.tree, self.lines, squares, query.data, np.empty(len(squares) + lanes), found
            )
            scores[segment.numbers] = found
        rows = np.flatnonzero(wanted & (scores <= radius))
        if len(rows) > k:
            rows = rows[scores[rows] <= np.partition(scores[rows], k - 1)[k - 1]]
        rows = rows[np.argsort(scores[rows], kind="stable")[:k]]
        return rows, scores[rows]


@kernel
def score(
    tree: BoxTree,
    lines: np.ndarray,
    squares: np.ndarray,
    masses: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each document's score. ``squares`` has a lane for each of the query's words."""
    held, lanes = squares.shape
    for line in range(held):
        least = splat(np.inf)
        for k in range(0, lanes, WIDTH):
            least = f64.minimum(least, load(squares, line * lanes + k))
        scratch[line] = _root(f64.least(least))
    for row in range(len(out)):
        total = 0.0
        for cell in range(tree.starts[row], tree.starts[row + 1]):
            total += tree.shares[cell] * scratch[lines[tree.bins[cell]]]
        for k in range(0, lanes, WIDTH):
            least = splat(np.inf)
            for cell in range(tree.starts[row], tree.starts[row + 1]):
                least = f64.minimum(least, load(squares, lines[tree.bins[cell]] * lanes + k))
            store(scratch, held + k, least)
        for word in range(len(masses)):
            total += _QUERY_WEIGHT * masses[word] * _root(scratch[held + word])
        out[row] = total


@step
def _root(square: float) -> float:
    return float(np.sqrt(square) if square >= 0 else -np.sqrt(-square))
