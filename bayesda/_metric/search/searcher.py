"""Run queries against a tree, on all cores."""

from typing import NamedTuple

import numpy as np

from bayesda._base.limits import free_memory
from bayesda._base.progress import Advance, silent
from bayesda._base.threads import spans, thread_count, thread_map
from bayesda._metric.ground_cost import GroundCost
from bayesda._metric.search.best_first import Routes, Scratch, routes, search
from bayesda._metric.search.box_tree import BoxTree, build
from bayesda._metric.search.cost_table import Rounded, room_for_table, rounded
from bayesda._metric.search.neighbours import Neighbours
from bayesda._tables.scales import PreparedRows
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.pairs import most_bins, pad
from bayesda._transport.simplex.workspace import room_for

_FEW_HITS, _FEW_BINS = 2**20, 128


class Searcher(NamedTuple):
    """A tree, with the cost that it answers under."""

    tree: BoxTree
    cost: CheckedCost
    routes: Routes
    fullest: int  # the most bins that a row holds
    held: np.ndarray  # the bins that any row holds, if the search uses a ``CostTable``; else none
    line: np.ndarray  # each bin's place among those, or −1
    rounded: Rounded

    def query(
        self, queries: PreparedRows, k: int, radius: float, advance: Advance = silent
    ) -> Neighbours:
        """For each query, up to ``k`` rows within ``radius``, by distance and then by row."""
        rows, room = len(self.tree.starts) - 1, len(self.tree.order) + len(self.tree.boxes)
        for array in self.tree:  # as from a memory map, so that one compiled kernel serves both
            array.flags.writeable = False

        def answer(block: slice) -> Neighbours:
            x = queries.masses(block)
            indices, distances = np.full((len(x), k), rows), np.full((len(x), k), float(radius))
            most, x = most_bins(x), pad(x)
            scratch = Scratch(
                np.empty(room),
                np.empty(room, np.int64),
                np.zeros(x.shape[1]),
                np.empty(self.tree.anchors.shape[1]),
                room_for_table(self.rounded, self.held, self.line, most, self.fullest),
            )
            w = room_for(self.cost, most, self.fullest)
            search(w, scratch, self.tree, self.cost, self.routes, x, indices, distances)
            hits = (indices < rows).sum(axis=1)
            return Neighbours(_leading(indices, hits), _leading(distances, hits), rows)

        found, k, hits = Neighbours([], [], rows), min(k, rows), 0
        size = min(32, 2**20 // k, 2**22 // queries.width, -(-len(queries) // thread_count()))
        for some in thread_map(answer, spans(len(queries), size)):
            found.indices.extend(some.indices)
            found.distances.extend(some.distances)
            advance(len(some.indices))
            hits += sum(map(len, some.indices))
            if radius < np.inf and hits > _FEW_HITS:
                _check_room(hits, len(found.indices), len(queries))
        return found


def searcher(source: PreparedRows | BoxTree, ground: GroundCost) -> Searcher:
    """Index a table, or take its tree."""
    (potentials, metric), cost = ground.lower_bounds(), ground.checked
    tree = source if isinstance(source, BoxTree) else build(source, potentials)
    rows, bins = len(tree.starts) - 1, len(tree.anchors)
    # Between sparse rows of many bins, a bound that takes a pass over the bins is too dear.
    is_sparse = cost.metric and bins > _FEW_BINS and 4 * len(tree.shares) < rows * bins
    held = np.zeros(bins, bool)
    if is_sparse or not len(metric):
        held[tree.bins], metric = True, np.zeros((0, 0))
    line = np.where(held, np.cumsum(held) - 1, -1).astype(np.int32)
    fullest = int(np.diff(tree.starts).max())
    return Searcher(tree, cost, routes(metric), fullest, held.nonzero()[0], line, rounded(cost))


def _check_room(hits: int, answered: int, queries: int) -> None:
    """Stop a radius search before memory ends, or at once if it plainly will."""
    to_come = 16 * hits * (queries / answered - 1)
    if max(to_come / 4, min(to_come, 2**27 * thread_count())) > free_memory():
        raise ValueError(
            f"the first {answered:,} of {queries:,} queries have {hits:,} rows within the radius, "
            f"so the rest would need about {to_come / 2**30:,.1f} GiB of memory, which is not "
            "free. Use a smaller radius, cap each answer with k, or ask fewer queries at a time"
        )


def _leading(lines: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    return [line[:length].copy() for line, length in zip(lines, lengths, strict=True)]
