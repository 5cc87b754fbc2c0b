"""One tree of an index, with what it takes to search it."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from bayesda._metric.ground_cost import GroundCost
from bayesda._metric.search.best_first import Chosen, Scratch, search
from bayesda._metric.search.box_tree import BoxTree, Rows
from bayesda._metric.search.cost_table import (
    CostTable,
    Rounded,
    room_for_table,
    rounded_matrix,
    rounded_points,
)
from bayesda._metric.search.field_bound import MOST_BINS, room_for_field
from bayesda._transport.cost import CheckedCost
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
