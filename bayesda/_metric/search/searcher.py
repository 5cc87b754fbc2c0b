"""A set of rows that can change, and queries against it on all cores.

A tree cannot take another row, so the rows are kept in *segments*, each several times smaller than
the one before (Bentley and Saxe's logarithmic method). New rows start a segment, which takes in
those that are not much larger. A row is thus rebuilt into a tree O(log n) times, and a query visits
O(log n) trees, largest first, each with the best distances so far. A removed row is only masked
until its segment is rebuilt. Nothing is changed in place, so an old ``Searcher`` stays valid.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

from bayesda._base.limits import free_memory
from bayesda._base.progress import Advance, silent
from bayesda._base.threads import spans, thread_count, thread_map
from bayesda._metric.ground_costs import GroundCost, TreeCost
from bayesda._metric.search import box_tree, segments
from bayesda._metric.search.neighbours import Neighbours, SearchLimits
from bayesda._metric.search.segments import Bounds, Segment, segment
from bayesda._metric.search.short_queries import Scorer
from bayesda._tables.histograms import DOUBLE_NOISE, Histograms
from bayesda._tables.scales import PreparedRows, already_prepared
from bayesda._transport.simplex.pairs import most_bins, pad

_FEW_HITS = 2**20
# A segment is over this many times as large as the next, and has more than this many rows.
_RATIO, _FEW_ROWS = 4, 24


@dataclasses.dataclass(frozen=True, eq=False)
class Searcher:
    """The rows of an index, numbered in the order in which they came."""

    bounds: Bounds
    segments: tuple[Segment, ...]  # in the order of their numbers; they share their anchors
    live: np.ndarray  # by number: whether the row has not been removed
    noise: float = DOUBLE_NOISE  # the relative precision of the coarsest rows that were added

    @classmethod
    def empty(cls, ground: GroundCost) -> Self:
        """Make a searcher that has no rows."""
        return cls(Bounds(ground), (), np.zeros(0, bool))

    @classmethod
    def of_tree(
        cls, ground: GroundCost, tree: box_tree.BoxTree | None, live: np.ndarray, noise: float
    ) -> Self:
        """Make a searcher from one tree of all the live rows, or from ``None`` if none is live."""
        bounds = Bounds(ground)
        segments = () if tree is None else (segment(bounds, tree, np.flatnonzero(live)),)
        return cls(bounds, segments, live, noise)

    def with_rows(self, table: PreparedRows) -> Self:
        """Add rows, under the next numbers."""
        potentials = self.bounds.potentials
        kept = list(self.segments)
        anchors = kept[0].tree.anchors if kept else box_tree.choose_anchors(table, potentials)
        live = np.concatenate([self.live, np.ones(len(table), bool)])
        parts = [(box_tree.embed(table, anchors), np.arange(len(self.live), len(live)))]
        size = len(table)
        while kept and len(kept[-1].numbers) <= max(_RATIO * size, _FEW_ROWS):
            parts.insert(0, kept.pop().living(live))
            size += len(parts[0][1])
        noise = max(self.noise, table.noise)
        grown = type(self)(self.bounds, (*kept, self._joined(parts, anchors)), live, noise)
        if kept or len(parts) == 1 or not box_tree.depends_on_rows(potentials):
            return grown
        # All has been rebuilt, and the anchors may have been chosen when there were few rows.
        numbers = grown.segments[0].numbers
        table = stored(grown.cells(), numbers)
        anchors = box_tree.choose_anchors(table, potentials)
        whole = self._joined([(box_tree.embed(table, anchors), numbers)], anchors)
        return type(self)(self.bounds, (whole,), live, noise)

    def without(self, removed: np.ndarray) -> Self:
        """Remove the rows of a mask. A segment that has lost half of its rows is rebuilt."""
        live = self.live & ~removed
        segments = []
        for old in self.segments:
            left = old.count_in(live)
            if 2 * left > len(old.numbers):
                segments.append(old)
            elif left:
                segments.append(self._joined([old.living(live)], old.tree.anchors))
        return type(self)(self.bounds, tuple(segments), live, self.noise)

    def whole_tree(self) -> box_tree.BoxTree | None:
        """Return one tree of all the live rows, or ``None`` if no row is left."""
        if not self.segments:
            return None
        first = self.segments[0]
        if len(first.numbers) == first.count_in(self.live) == self.live.sum():
            return first.tree
        return box_tree.build([x.living(self.live)[0] for x in self.segments], first.tree.anchors)

    def cells(self) -> sparse.csr_array:
        """Return the stored rows, by number and to the last bit. A removed row may be empty."""
        starts = np.zeros(len(self.live) + 1, np.int64)
        for x in self.segments:
            starts[x.numbers + 1] = np.diff(x.tree.starts)
        shares = np.concatenate([x.tree.shares for x in self.segments])
        bins = np.concatenate([x.tree.bins for x in self.segments])
        shape = len(self.live), len(self.bounds.ground)
        return sparse.csr_array((shares, bins, starts.cumsum()), shape)

    def row(self, number: int) -> PreparedRows:
        """Return one live row, exactly as it was stored."""
        part = next(part for part in self.segments if number <= part.numbers[-1])
        position = np.searchsorted(part.numbers, [number])
        return already_prepared(Histograms(part.tree.cells(position)))

    @functools.cached_property
    def cell_counts(self) -> np.ndarray:
        """The number of cells in the live rows, and the number of those rows."""
        cells = sum(np.diff(x.tree.starts) @ self.live[x.numbers] for x in self.segments)
        return np.array([cells, self.live.sum()])

    @functools.cached_property
    def _scorer(self) -> Scorer:
        return Scorer.of(self.bounds.ground, self.segments)

    def answer(
        self,
        queries: PreparedRows,
        wanted: SearchLimits,
        most_words: float,
        advance: Advance = silent,
        among: np.ndarray | None = None,
    ) -> Neighbours:
        """Answer the queries of at most ``most_words`` by their score, and the rest by distance.

        For queries that are not text, ``most_words`` is 0.
        """
        k, radius = wanted.k, wanted.reach
        if not most_words:
            return self.query(queries, k, radius, advance, among)
        cells, mask = queries.cells(), self.live if among is None else among
        is_short = np.diff(cells.indptr) <= most_words
        scorer, long = self._scorer, Neighbours([], [], 0)
        if not is_short.all():
            long = self.query(stored(cells, np.flatnonzero(~is_short)), k, radius, advance, among)
        others = zip(long.indices, long.distances, strict=True)
        rows = np.flatnonzero(is_short)
        short = thread_map(lambda row: scorer.best(cells[row : row + 1], k, radius, mask), rows)
        found = [next(short) if x else next(others) for x in is_short]
        advance(len(rows))
        return Neighbours([x for x, _ in found], [x for _, x in found], len(self.live))

    def query(
        self,
        queries: PreparedRows,
        k: int,
        radius: float,
        advance: Advance = silent,
        among: np.ndarray | None = None,
    ) -> Neighbours:
        """Find up to ``k`` rows within ``radius`` of each query, by distance and then by number.

        ``among`` is a mask of live rows. By default it is all of them.
        """
        wanted = self.live if among is None else among
        rows = len(self.live)
        k = max(min(k, rows), 1)
        ground = self.bounds.ground

        def answer(block: slice) -> Neighbours:
            if isinstance(ground, TreeCost):
                masses = queries.cells(block) if queries.stays_sparse else queries.masses(block)
                held = (len(x.tree.bins) / len(x.numbers) for x in self.segments)
                formula = ground.formula_for(max([queries.cells_in_a_row, *held]))
                return segments.nearest(ground, formula, self.segments, masses, k, radius, wanted)
            cost = ground.checked.for_rows(self.noise, queries.noise)
            x = queries.masses(block)
            indices = np.full((len(x), k), rows)
            distances = np.full((len(x), k), float(radius))
            most, x = most_bins(x), pad(x)
            for part in self.segments:
                part.search(self.bounds, cost, x, most, wanted, (indices, distances))
            if radius == np.inf and indices[0, -1] < rows:  # then every line is full
                return Neighbours(list(indices), list(distances), rows)
            hits = (indices < rows).sum(axis=1)
            return Neighbours(_leading(indices, hits), _leading(distances, hits), rows)

        found, hits = Neighbours([], [], rows), 0
        size = min(2**20 // k, -(-len(queries) // thread_count()))
        if isinstance(ground, TreeCost):
            size = min(size, segments.QUERIES)
        else:
            size = min(size, 32, 2**22 // queries.width)
        for some in thread_map(answer, spans(len(queries), size)):
            found.indices.extend(some.indices)
            found.distances.extend(some.distances)
            advance(len(some.indices))
            hits += sum(map(len, some.indices))
            if radius < np.inf and hits > _FEW_HITS:
                _check_room(hits, len(found.indices), len(queries))
        return found

    def _joined(
        self, parts: Sequence[tuple[box_tree.Rows, np.ndarray]], anchors: np.ndarray
    ) -> Segment:
        """Build one segment from some runs of rows, each of which comes with its numbers."""
        rows, numbers = zip(*parts, strict=True)
        return segment(self.bounds, box_tree.build(rows, anchors), np.concatenate(numbers))


def stored(cells: sparse.csr_array, numbers: np.ndarray) -> PreparedRows:
    """Return some rows of ``Searcher.cells``, whose numbers must ascend, as queries."""
    return already_prepared(Histograms(cells if len(numbers) == cells.shape[0] else cells[numbers]))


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
    """Copy the first so many entries of each line."""
    return [line[:length].copy() for line, length in zip(lines, lengths, strict=True)]
