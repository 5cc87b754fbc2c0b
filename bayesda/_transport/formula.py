"""What the formulas share: each row is encoded once, and then any pair takes one pass."""

import abc
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from bayesda._base.progress import Advance
from bayesda._base.threads import spans, thread_count, thread_map
from bayesda._tables.histograms import Matrix
from bayesda._tables.scales import PreparedRows
from bayesda._transport.tiles import fill

#: A tile of a distance matrix has at most this many rows, which then stay in the cache.
_TILE = 512


class Encoded(NamedTuple):
    """Rows as a formula reads them. Row r has the entries from ``starts[r]`` to ``stops[r]``."""

    starts: np.ndarray
    stops: np.ndarray
    #: Each entry's edge of the tree, or its point of the line. They ascend within a row.
    places: np.ndarray
    values: np.ndarray
    #: The sum of each row's values.
    totals: np.ndarray

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.starts)

    def take(self, rows: slice | np.ndarray) -> "Encoded":
        """Return some of the rows, without copying their entries."""
        return Encoded(
            self.starts[rows], self.stops[rows], self.places, self.values, self.totals[rows]
        )


def joined(parts: list[Encoded]) -> Encoded:
    """Join runs of rows, each of which uses all its entries, and in order."""
    if len(parts) == 1:
        return parts[0]
    starts, stops, places, values, totals = map(np.concatenate, zip(*parts, strict=True))
    ends = np.cumsum(stops - starts)
    return Encoded(ends - (stops - starts), ends, places, values, totals)


class Formula(abc.ABC):
    """A symmetric cost, with a formula for the distance between two histograms.

    Under one formula, a distance comes out the same to the last bit, whichever method computes it
    and whatever other rows are there. So a search breaks ties exactly as a scan does.
    """

    #: What the cost is, as in "the cost is a tree".
    description: ClassVar[str]

    @abc.abstractmethod
    def __len__(self) -> int:
        """Return the number of bins."""

    @abc.abstractmethod
    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the cost from each bin of ``i`` to the matching bin of ``j``."""

    @abc.abstractmethod
    def encode(self, masses: Matrix) -> Encoded:
        """Prepare dense or sparse rows, each of which sums to 1."""

    @abc.abstractmethod
    def tile(self, a: Encoded, b: Encoded, *, upper: bool = False) -> np.ndarray:
        """Return the distances from ``a`` to ``b``.

        With ``upper``, the entries below the diagonal may be left as zeros.
        """

    @abc.abstractmethod
    def diagonal(self, a: Encoded, b: Encoded) -> np.ndarray:
        """Return the distance from each row of ``a`` to the matching row of ``b``."""

    @abc.abstractmethod
    def moves(self, a: np.ndarray, b: np.ndarray) -> sparse.csr_array:
        """Return an optimal plan from one histogram to another, without the mass that stays."""

    def encode_table(self, table: PreparedRows, rows: slice = slice(None)) -> Encoded:
        """Encode a run of a table's rows, a block at a time."""
        start, stop, _ = rows.indices(len(table))
        if table.stays_sparse:
            return self.encode(table.cells(slice(start, stop)))
        size = table.blocks()[0].stop
        blocks = (slice(first, min(first + size, stop)) for first in range(start, stop, size))
        return joined([self.encode(table.masses(block)) for block in blocks])

    def distances(self, a: PreparedRows, b: PreparedRows | None, advance: Advance) -> np.ndarray:
        """Return all the distances from ``a`` to ``b``, or within ``a``, on all cores."""
        if b is None:
            return self._within(a, advance)
        out = np.empty((len(a), len(b)))
        # The shorter table is encoded whole, and the longer one streams past it.
        longer, shorter, view = (a, b, out) if len(a) >= len(b) else (b, a, out.T)
        columns = self.encode_table(shorter)

        def fill_rows(rows: slice) -> None:
            view[rows] = self.tile(self.encode_table(longer, rows), columns)
            advance(view[rows].size)

        list(thread_map(fill_rows, spans(len(longer), _tile_side(len(longer)))))
        return out

    def paired(self, a: PreparedRows, b: PreparedRows, advance: Advance) -> np.ndarray:
        """Return the distance from each row of ``a`` to the matching row of ``b``, on all cores."""

        def solve(rows: slice) -> np.ndarray:
            values = self.diagonal(self.encode_table(a, rows), self.encode_table(b, rows))
            advance(len(values))
            return values

        return np.concatenate(list(thread_map(solve, spans(len(a), _tile_side(len(a))))))

    def _within(self, table: PreparedRows, advance: Advance) -> np.ndarray:
        """Encode each run of rows once, and solve the tiles above the diagonal."""
        side = _tile_side(len(table))
        runs = spans(len(table), side)
        encoded = list(thread_map(lambda rows: self.encode_table(table, rows), runs))

        def solve(rows: slice, columns: slice) -> np.ndarray:
            a, b = encoded[rows.start // side], encoded[columns.start // side]
            return self.tile(a, b, upper=rows == columns)

        return fill(solve, (len(table),) * 2, side**2, True, advance, thread_map)


def _tile_side(rows: int) -> int:
    """Choose how many rows a tile has, so that a small table is still shared among the cores."""
    return min(_TILE, max(128, -(-rows // thread_count())))
