"""What a search reads: the rows, and a tree over their embedding.

Under a metric cost C, each column of C is a 1-Lipschitz potential, so every coordinate of
``a @ C - b @ C`` bounds EMD(a, b) from below. The tree splits rows at the median of one such
coordinate, and keeps a box round each node, which bounds all its rows at once.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesda._base.limits import check_memory
from bayesda._kernels.simd_float64 import padded_size
from bayesda._tables.histograms import Histograms
from bayesda._tables.scales import PreparedRows, already_prepared

_LEAF = 24  # rows, at most
_ANCHORS = 128  # coordinates, at most
_SAMPLE = 12  # rows that choose a node's split


class BoxTree(NamedTuple):
    """Node ``n`` has children ``2n`` and ``2n + 1``. The second half of the nodes are leaves."""

    anchors: np.ndarray  # (N, width): the columns of the cost, or the coordinates, that embed a row
    order: np.ndarray  # the rows, leaf by leaf; numbers past the last row are padding
    points: np.ndarray  # (len(order), width), in that order
    boxes: np.ndarray  # (nodes, 2, width): least and greatest coordinates
    # The rows' non-zero shares, in their own order.
    starts: np.ndarray
    bins: np.ndarray
    shares: np.ndarray

    def rows(self) -> PreparedRows:
        """The indexed rows, to the last bit."""
        shape = len(self.starts) - 1, len(self.anchors)
        return already_prepared(
            Histograms(sparse.csr_array((self.shares, self.bins, self.starts), shape))
        )

    def is_sound(self, bins: int) -> bool:
        """Whether a search would stay inside the arrays. The kernel does not check."""
        width, leaves = self.anchors.shape[-1], len(self.boxes) // 2
        return bool(
            self.anchors.shape == (bins, padded_size(width))
            and self.points.shape == (len(self.order), width)
            and self.boxes.shape == (2 * max(leaves, 1), 2, width)
            and self.starts[-1] == len(self.bins) == len(self.shares)
            and min(np.diff(self.starts, prepend=0).min(), self.order.min(), self.bins.min()) >= 0
            and self.bins.max() < bins
        )


def build(table: PreparedRows, potentials: np.ndarray) -> BoxTree:
    """Index a table by 1-Lipschitz potentials. If they are many, there is one for each bin."""
    count = potentials.shape[1]
    chosen = _heaviest_first(table) if count > _ANCHORS else np.arange(count)
    anchors = np.ascontiguousarray(
        potentials[:, np.resize(chosen, min(padded_size(count), _ANCHORS))]
    )
    rows, number = len(table), np.uint16 if table.width <= 2**16 else np.uint32
    if table.stays_sparse:
        cells = table.cells()
        starts, bins, shares = cells.indptr.astype(int), cells.indices.astype(number), cells.data
        points = (cells @ anchors).astype(np.float32)
    else:
        starts, bins, shares, points = _read(table, anchors, number)
    leaves = 1 << ((rows - 1) // _LEAF).bit_length()
    order = _split(points, leaves)
    points = points.take(order, axis=0, mode="wrap")
    return BoxTree(anchors, order, points, _boxes(points, leaves), starts, bins, shares)


def _read(
    table: PreparedRows, anchors: np.ndarray, number: type[np.generic]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """``starts``, ``bins``, ``shares`` and the points, from a block of dense rows at a time."""
    rows, width = len(table), anchors.shape[1]
    counts = (table.filled(block).sum(axis=1) for block in table.blocks())
    starts = np.cumsum(np.concatenate([[0], *counts]))
    check_memory(
        10 * starts[-1] + 9 * rows * width,
        f"An index of {rows:,} rows",
        "Index the rows in parts, or search a Dask array",
    )
    points = np.empty((rows, width), np.float32)
    bins, shares = np.empty(starts[-1], number), np.empty(starts[-1])
    for block in table.blocks():
        x, filled = table.masses(block), table.filled(block)
        cells = slice(starts[block.start], starts[block.stop])
        points[block], shares[cells] = x @ anchors, x[filled]
        bins[cells] = np.broadcast_to(np.arange(table.width, dtype=number), x.shape)[filled]
    return starts, bins, shares, points


def _heaviest_first(table: PreparedRows) -> np.ndarray:
    """The order in which bins become anchors, where not all can."""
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
    boxes = np.zeros((2 * leaves, 2, points.shape[1]), np.float32)
    by_leaf = points.reshape(leaves, -1, points.shape[1])
    boxes[leaves:, 0], boxes[leaves:, 1] = by_leaf.min(axis=1), by_leaf.max(axis=1)
    while leaves > 1:
        left, right = boxes[leaves : 2 * leaves : 2], boxes[leaves + 1 : 2 * leaves : 2]
        boxes[leaves // 2 : leaves, 0] = np.minimum(left[:, 0], right[:, 0])
        boxes[leaves // 2 : leaves, 1] = np.maximum(left[:, 1], right[:, 1])
        leaves //= 2
    return boxes
