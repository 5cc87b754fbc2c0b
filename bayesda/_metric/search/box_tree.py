"""What a search reads: the rows, and a tree over their embedding.

Under a metric cost C, each column of C is a 1-Lipschitz potential, so every coordinate of
``a @ C - b @ C`` bounds EMD(a, b) from below. The tree splits rows at the median of one such
coordinate, and keeps a box round each node, which bounds all its rows at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesda._base.limits import check_memory
from bayesda._kernels.simd_float64 import padded
from bayesda._tables.scales import PreparedRows

# A leaf holds at most this many rows.
_LEAF = 24
# A row is embedded in at most this many coordinates.
_ANCHORS = 128
# A node's split is chosen from this many of its rows.
_SAMPLE = 12


class Rows(NamedTuple):
    """Rows that are ready to go in a tree."""

    lengths: np.ndarray  # how many cells each has
    bins: np.ndarray
    shares: np.ndarray
    points: np.ndarray


class BoxTree(NamedTuple):
    """A binary tree of rows, with a box round each node's points.

    Node ``n`` has the children ``2n`` and ``2n + 1``. The second half of the nodes are the leaves.
    """

    anchors: np.ndarray  # (N, width): the columns of the cost, or the coordinates, that embed a row
    order: np.ndarray  # the rows, leaf by leaf; numbers past the last row are padding
    points: np.ndarray  # (len(order), width), in that order
    boxes: np.ndarray  # (nodes, 2, width): least and greatest coordinates
    # The rows' non-zero shares, in their own order.
    starts: np.ndarray
    bins: np.ndarray
    shares: np.ndarray

    def rows(self, kept: np.ndarray) -> Rows:
        """Return the rows that a mask keeps, in their own order."""
        points = np.empty_like(self.points)
        points[self.order] = self.points
        rows = Rows(np.diff(self.starts), self.bins, self.shares, points[: len(kept)])
        if kept.all():
            return rows
        cells = np.repeat(kept, rows.lengths)
        return Rows(rows.lengths[kept], self.bins[cells], self.shares[cells], rows.points[kept])

    def cells(self, rows: np.ndarray) -> sparse.csr_array:
        """Copy out some rows, exactly as they were stored."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = _starts(lengths)
        cells = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        shape = len(rows), len(self.anchors)
        return sparse.csr_array((self.shares[cells], self.bins[cells], starts), shape)

    def is_sound(self, bins: int) -> bool:
        """Return whether a search would stay inside the arrays. The kernel does not check."""
        width = self.anchors.shape[-1]
        leaves = len(self.boxes) // 2
        return bool(
            self.anchors.shape == (bins, padded(width))
            and self.points.shape == (len(self.order), width)
            and self.boxes.shape == (2 * max(leaves, 1), 2, width)
            and self.starts[-1] == len(self.bins) == len(self.shares)
            and min(np.diff(self.starts, prepend=0).min(), self.order.min(), self.bins.min()) >= 0
            and self.bins.max() < bins
        )


def depends_on_rows(potentials: np.ndarray) -> bool:
    """Return whether there are too many potentials for all of them to be anchors.

    The choice among them then depends on which bins the rows hold.
    """
    return bool(potentials.shape[1] > _ANCHORS)


def choose_anchors(table: PreparedRows, potentials: np.ndarray) -> np.ndarray:
    """Choose the 1-Lipschitz potentials that are to embed a table."""
    count = potentials.shape[1]
    chosen = _heaviest_first(table) if depends_on_rows(potentials) else np.arange(count)
    return np.ascontiguousarray(potentials[:, np.resize(chosen, min(padded(count), _ANCHORS))])


def embed(table: PreparedRows, anchors: np.ndarray) -> Rows:
    """Work out each row's point, and store its non-zero cells, a block at a time."""
    rows = len(table)
    number = np.uint16 if table.width <= 2**16 else np.uint32
    if table.stays_sparse:
        cells = table.cells()
        points = (cells @ anchors).astype(np.float32)
        return Rows(np.diff(cells.indptr), cells.indices.astype(number), cells.data, points)
    lengths = np.concatenate([table.filled(block).sum(axis=1) for block in table.blocks()])
    starts = _starts(lengths)
    check_memory(
        10 * starts[-1] + 9 * rows * anchors.shape[1],
        f"An index of {rows:,} rows",
        "Index the rows in parts, or search a Dask array",
    )
    points = np.empty((rows, anchors.shape[1]), np.float32)
    bins = np.empty(starts[-1], number)
    shares = np.empty(starts[-1])
    for block in table.blocks():
        x = table.masses(block)
        filled = table.filled(block)
        at = slice(starts[block.start], starts[block.stop])
        points[block], shares[at], bins[at] = x @ anchors, x[filled], filled.nonzero()[1]
    return Rows(lengths, bins, shares, points)


def build(parts: Sequence[Rows], anchors: np.ndarray) -> BoxTree:
    """Build one tree over some runs of rows, all of which these anchors have embedded."""
    rows = parts[0] if len(parts) == 1 else Rows(*map(np.concatenate, zip(*parts, strict=True)))
    leaves = 1 << ((len(rows.points) - 1) // _LEAF).bit_length()
    order = _split(rows.points, leaves)
    points = rows.points.take(order, axis=0, mode="wrap")
    boxes = _boxes(points, leaves)
    return BoxTree(anchors, order, points, boxes, _starts(rows.lengths), rows.bins, rows.shares)


def _starts(lengths: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def _heaviest_first(table: PreparedRows) -> np.ndarray:
    """Order the bins by their mass in a sample of the rows. The first become the anchors."""
    sample = np.linspace(0, len(table) - 1, table.blocks()[0].stop).astype(int)
    return np.argsort(-table.masses(sample).sum(axis=0), kind="stable")


def _split(points: np.ndarray, leaves: int) -> np.ndarray:
    """Halve every node of a level at once, each along its widest coordinate."""
    order = np.arange(-(-len(points) // leaves) * leaves)[None]
    while len(order) < leaves:
        rows = order % len(points)
        sample = points[rows[:, :: max(rows.shape[1] // max(_SAMPLE, 512 // len(rows)), 1)]]
        keys = points[rows, sample.var(axis=1).argmax(axis=1)[:, None]]
        halves = np.argpartition(keys, keys.shape[1] // 2, axis=1)
        order = np.take_along_axis(order, halves, axis=1).reshape(2 * len(order), -1)
    return order.ravel()


def _boxes(points: np.ndarray, leaves: int) -> np.ndarray:
    """Find the box round each leaf, and then round each node above, level by level."""
    boxes = np.zeros((2 * leaves, 2, points.shape[1]), np.float32)
    by_leaf = points.reshape(leaves, -1, points.shape[1])
    boxes[leaves:, 0], boxes[leaves:, 1] = by_leaf.min(axis=1), by_leaf.max(axis=1)
    while leaves > 1:
        left = boxes[leaves : 2 * leaves : 2]
        right = boxes[leaves + 1 : 2 * leaves : 2]
        boxes[leaves // 2 : leaves, 0] = np.minimum(left[:, 0], right[:, 0])
        boxes[leaves // 2 : leaves, 1] = np.maximum(left[:, 1], right[:, 1])
        leaves //= 2
    return boxes
