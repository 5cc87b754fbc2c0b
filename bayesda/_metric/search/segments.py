"""One tree of an index, with what it takes to search it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesda._base.threads import spans
from bayesda._metric.ground_costs import GroundCost, TreeCost
from bayesda._metric.search.best_first import Chosen, Scratch, search
from bayesda._metric.search.bounds import (
    MOST_BINS,
    CostTable,
    Rounded,
    room_for_field,
    room_for_table,
    rounded_matrix,
    rounded_points,
)
from bayesda._metric.search.box_tree import BoxTree, Rows
from bayesda._metric.search.neighbours import Neighbours
from bayesda._tables.histograms import Matrix
from bayesda._transport.cost import CheckedCost
from bayesda._transport.formula import Formula
from bayesda._transport.simplex.workspace import room_for

_NO_BINS, _NO_LINES = np.zeros(0, np.int64), np.zeros(0, np.int32)


@dataclasses.dataclass(frozen=True, eq=False)
class Bounds:
    """What the lower bounds need to know of a cost. It is worked out once, for all the segments."""

    ground: GroundCost

    @functools.cached_property
    def _lower(self) -> tuple[np.ndarray, np.ndarray]:
        return self.ground.lower_bounds()

    @property
    def potentials(self) -> np.ndarray:
        """The 1-Lipschitz potentials, one in each column."""
        return self._lower[0]

    @functools.cached_property
    def rounded(self) -> Rounded:
        """The cost in the whole units of a ``CostTable``."""
        metric = self._lower[1]
        return rounded_matrix(metric) if len(metric) else rounded_points(self.ground.checked)

    @functools.cached_property
    def no_table(self) -> CostTable:
        """An empty ``CostTable``. It is never written to, so threads can share it."""
        return room_for_table(self.rounded, _NO_BINS, _NO_LINES, 0, 1)


class Segment(NamedTuple):
    """A tree over some of an index's rows."""

    tree: BoxTree
    numbers: np.ndarray  # what the index knows each row by, in ascending order
    placed: np.ndarray  # the same, in ``tree.order``
    fullest: int  # the most bins that a row holds
    held: np.ndarray  # the bins that any row holds; empty unless the search uses a ``CostTable``
    line: np.ndarray  # and each bin's place among those, or −1

    def living(self, live: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Return the rows that have not been removed, and their numbers."""
        kept = live[self.numbers]
        return self.tree.rows(kept), self.numbers[kept]

    def count_in(self, mask: np.ndarray) -> int:
        """Count this segment's rows in a mask over all the index's numbers."""
        return int(np.count_nonzero(mask[self.numbers[0] : self.numbers[-1] + 1]))

    def search(
        self,
        bounds: Bounds,
        cost: CheckedCost,
        queries: np.ndarray,
        most: int,
        wanted: np.ndarray,
        results: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """Improve the results for some padded queries, which hold at most so many bins."""
        tree, table = self.tree, bounds.no_table
        if len(self.held):
            table = room_for_table(bounds.rounded, self.held, self.line, most, self.fullest)
        room = len(tree.order) + len(tree.boxes)
        heap = np.empty(room), np.empty(room, np.int64)
        row, point = np.zeros(queries.shape[1]), np.empty(tree.anchors.shape[1])
        scratch = Scratch(*heap, row, point, table, room_for_field())
        w = room_for(cost, most, self.fullest)
        sparseness = len(self.numbers) // max(self.count_in(wanted), 1)
        leaves = max(len(tree.boxes) // 2 >> max(sparseness.bit_length() - 1, 0), 1)
        search(w, scratch, tree, Chosen(self.placed, wanted, leaves), cost, queries, *results)


def segment(bounds: Bounds, tree: BoxTree, numbers: np.ndarray) -> Segment:
    """Make a segment of a tree, and choose which lower bounds suit its rows."""
    bins = len(tree.anchors)
    common = tree, numbers, numbers.take(tree.order, mode="wrap"), int(np.diff(tree.starts).max())
    if bounds.ground.formula or 0 < len(bounds.rounded.matrix) <= MOST_BINS:
        return Segment(*common, _NO_BINS, _NO_LINES)
    is_held = np.zeros(bins, bool)
    line = np.full(bins, -1, np.int32)
    is_held[tree.bins] = True
    held = np.flatnonzero(is_held)
    line[held] = np.arange(len(held))
    return Segment(*common, held, line)


# Search under a tree or a line, where a distance costs little more than a good bound would.
#
# So single rows are not bounded. The leaves of the ``box_tree`` are, and the rows of those that may
# hold a neighbour are solved in bulk. Where the bounds rule nothing out, that is a plain scan.

#: Queries share the work of encoding the rows, so this many are answered together.
QUERIES = 256
_ROWS_AT_ONCE = 512
#: The boxes are in single precision. This share of the tree's height is far above their rounding.
_SLACK = 1e-5


class _Hits(NamedTuple):
    """Pairs of a query and a row that may be among its answers."""

    queries: np.ndarray
    rows: np.ndarray
    distances: np.ndarray


def nearest(
    cost: TreeCost,
    formula: Formula,
    segments: Sequence[Segment],
    masses: Matrix,
    k: int,
    radius: float,
    wanted: np.ndarray,
) -> Neighbours:
    """Find up to ``k`` of the wanted rows within the radius of each query."""
    queries = formula.encode(masses)
    reach = np.full(queries.size, float(radius))
    best = _Hits(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    for segment in segments:
        tree = segment.tree
        bounds = _leaf_bounds(cost, tree, masses)
        by_leaf = tree.order.reshape(bounds.shape[1], -1)
        # Each round visits every query's most promising leaves, four times as many as the last.
        count = -(-2 * k // by_leaf.shape[1])
        while len(leaves := _next_leaves(bounds, reach, count)):
            bounds[:, leaves] = np.nan
            count *= 4
            rows = np.sort(by_leaf[leaves], axis=None)
            rows = rows[rows < len(segment.numbers)]
            rows = rows[wanted[segment.numbers[rows]]]
            found = [best]
            for run in spans(len(rows), _ROWS_AT_ONCE):
                encoded = formula.encode(tree.cells(rows[run]))
                distances = formula.tile(encoded, queries)
                if len(distances) > k:
                    reach = np.minimum(reach, np.partition(distances, k - 1, axis=0)[k - 1])
                row, query = np.nonzero(distances <= reach)
                found.append(_Hits(query, segment.numbers[rows[run]][row], distances[row, query]))
            best, reach = _keep_nearest(found, k, reach)
    cuts = np.searchsorted(best.queries, np.arange(1, queries.size))
    return Neighbours(np.split(best.rows, cuts), np.split(best.distances, cuts), len(wanted))


def _leaf_bounds(cost: TreeCost, tree: BoxTree, masses: Matrix) -> np.ndarray:
    """Return, for each query and each leaf, a distance that none of the leaf's rows is below."""
    points = np.asarray(masses @ tree.anchors, np.float32)
    low, high = tree.boxes[len(tree.boxes) // 2 :].transpose(1, 2, 0).copy()
    gaps = np.zeros((len(points), low.shape[1]), np.float32)
    for axis, x in enumerate(points.T[:, :, None]):
        gaps += np.abs(x - np.clip(x, low[axis], high[axis]))
    bounds = np.maximum(gaps.astype(float) - _SLACK, 0) * cost.height
    # By Jensen's inequality, the mean of the squared moves is at least the square of their mean.
    return np.asarray(bounds if cost.is_metric else bounds**2)


def _next_leaves(bounds: np.ndarray, reach: np.ndarray, count: int) -> np.ndarray:
    """Choose up to ``count`` leaves within each query's reach. A visited leaf's bound is NaN."""
    if count < bounds.shape[1]:
        reach = np.fmin(reach, np.partition(bounds, count - 1, axis=1)[:, count - 1])
    return np.flatnonzero((bounds <= reach[:, None]).any(axis=0))


def _keep_nearest(found: list[_Hits], k: int, reach: np.ndarray) -> tuple[_Hits, np.ndarray]:
    """Keep each query's ``k`` best hits, and shrink the reach of those that have so many."""
    hits = _Hits(*map(np.concatenate, zip(*found, strict=True)))
    near = np.flatnonzero(hits.distances <= reach[hits.queries])
    order = near[np.lexsort((hits.rows[near], hits.distances[near], hits.queries[near]))]
    queries = hits.queries[order]
    ranks = np.arange(len(order)) - np.searchsorted(queries, queries)
    last = order[ranks == k - 1]
    reach = reach.copy()
    reach[hits.queries[last]] = hits.distances[last]
    return _Hits(*(x[order[ranks < k]] for x in hits)), reach
