"""One tree of an index, with what it takes to search it."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from bayesda._metric.ground_cost import GroundCost
from bayesda._metric.search.best_first import Chosen, Routes, Scratch, routes, search
from bayesda._metric.search.box_tree import BoxTree, Rows
from bayesda._metric.search.cost_table import CostTable, Rounded, room_for_table, rounded
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.workspace import room_for

_FEW_BINS = 128
_NO_ROUTES = routes(np.zeros((0, 0)))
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
    def routes(self) -> Routes:
        """Each bin's neighbours in order, which ``fill_bound`` needs."""
        return routes(self._lower[1])

    @functools.cached_property
    def rounded(self) -> Rounded:
        """The cost in the whole units of a ``CostTable``."""
        return rounded(self.ground.checked)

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
    routes: Routes  # empty if the search uses a ``CostTable``
    held: np.ndarray  # in that case the bins that any row holds, and otherwise empty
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
        scratch = Scratch(*heap, np.zeros(queries.shape[1]), np.empty(tree.anchors.shape[1]), table)
        w = room_for(cost, most, self.fullest)
        sparseness = len(self.numbers) // max(self.count_in(wanted), 1)
        leaves = max(len(tree.boxes) // 2 >> max(sparseness.bit_length() - 1, 0), 1)
        search(
            w,
            scratch,
            tree,
            Chosen(self.placed, wanted, leaves),
            cost,
            self.routes,
            queries,
            *results,
        )


def segment(bounds: Bounds, tree: BoxTree, numbers: np.ndarray) -> Segment:
    """Make a segment of a tree, and choose which lower bounds suit its rows."""
    bins = len(tree.anchors)
    common = tree, numbers, numbers.take(tree.order, mode="wrap"), int(np.diff(tree.starts).max())
    if bounds.ground.formula:
        return Segment(*common, _NO_ROUTES, _NO_BINS, _NO_LINES)
    cost = bounds.ground.checked
    # Between sparse rows of many bins, a bound that takes a pass over the bins is too dear.
    is_sparse = cost.metric and bins > _FEW_BINS and 4 * len(tree.shares) < len(numbers) * bins
    if not is_sparse and not len(cost.points):
        return Segment(*common, bounds.routes, _NO_BINS, _NO_LINES)
    is_held = np.zeros(bins, bool)
    line = np.full(bins, -1, np.int32)
    is_held[tree.bins] = True
    held = np.flatnonzero(is_held)
    line[held] = np.arange(len(held))
    return Segment(*common, _NO_ROUTES, held, line)
