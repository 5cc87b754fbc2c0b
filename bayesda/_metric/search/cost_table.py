"""The costs from one query's bins to every bin that the rows hold, which all candidates share.

They serve only for lower bounds, so they are rounded down to 14 bits. The table has a *line* for
each bin that some row holds, and a *lane* for each of the query's. If that would be too large,
several of the query's bins share a lane, which gets their total mass and their least cost.

Between points, |x − y|² = |x|² + |y|² − 2 x·y makes the table one matrix product. The points are
rounded to 16-bit integers, so it is exact, and the rounding is then taken off each distance.
"""

from typing import NamedTuple

import numpy as np

from bayesda._base.threads import spans
from bayesda._kernels import simd_float32 as f32
from bayesda._kernels import simd_int16 as i16
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.simd_float32 import WIDTH, Singles, load, splat, store
from bayesda._kernels.simd_float64 import Four
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.workspace import Workspace, aligned_zeros

#: Units in the highest cost. No potential is larger, so a cost less a potential fits 16 bits.
MOST = 2**14 - 1
_CAP = 16  # times the median cost
_TOGETHER = 4  # lines that are filled at once
_MOST_ENTRIES, _MOST_IN_PAIR = 2**26, 2**24
_SQUARES_ERROR = 128  # of single precision, in a sum of three terms under 2**28


class Rounded(NamedTuple):
    """A cost in the table's units. It has either a matrix or points, and the other is empty."""

    rate: float  # units for each of the cost's own
    matrix: np.ndarray  # its rows are padded to whole vectors
    pairs: np.ndarray  # (bin, axes / 2): two int16 coordinates in the bits of each float32
    squares: np.ndarray  # each point's squared length, with its own axis
    error: float  # no distance has grown by more


def rounded_matrix(metric: np.ndarray) -> Rounded:
    """Round a metric down. A few very dear moves are capped, so that they do not set the unit."""
    dear = metric[:: max(len(metric) // 256, 1)]
    dear = dear[dear > 0]
    cap = min(metric.max(), _CAP * np.median(dear)) if len(dear) else 1.0
    rate = MOST / max(cap, 1e-290)
    whole = aligned_zeros((len(metric), -(-len(metric) // i16.WIDTH) * i16.WIDTH), np.int16)
    whole[:, : len(metric)] = np.minimum(metric, cap) * rate
    return Rounded(rate, whole, np.zeros((0, 0), np.float32), np.zeros(0, np.float32), 0.0)


def rounded_points(cost: CheckedCost) -> Rounded:
    """Round a cost's points."""
    rate = MOST / max(cost.highest, 1e-290)
    (bins, columns) = cost.points.shape
    whole = np.zeros((bins, columns // 2 * 2), np.int16)
    squares = np.zeros(bins, np.float32)
    centre = cost.points[:, 1:].sum(axis=0) / max(bins, 1)
    error = 0.0
    for rows in spans(bins, 2**20 // max(columns, 1)):
        exact = (cost.points[rows, 1:] - centre) * rate
        whole[rows, : columns - 1] = nearest = np.rint(exact)
        squares[rows] = np.sum(nearest**2, axis=1) + (np.sqrt(cost.points[rows, 0]) * rate) ** 2
        error = max(error, np.linalg.norm(exact - nearest, axis=1).max())
    pairs = whole.view(np.float32) if whole.size else np.zeros((bins, 0), np.float32)
    squares -= np.float32(_SQUARES_ERROR / 2)
    return Rounded(rate, np.zeros((0, 0), np.int16), pairs, squares, 2 * float(error) + 0.01)


class CostTable(NamedTuple):
    """One thread's table, and room for the bounds on one row."""

    cost: Rounded
    held: np.ndarray  # the bin of each line; empty if the search uses no table
    line: np.ndarray  # by bin
    lane: np.ndarray  # by bin, for the query's
    costs: np.ndarray  # (line, lane), flat
    least: np.ndarray  # by bin: its line's least cost
    points: np.ndarray  # the query's, by (block of lanes, pair of axes, lane); then their squares
    # For ``dual_bounds``.
    by_lane: np.ndarray
    potentials: np.ndarray  # by lane
    g: np.ndarray  # by sink
    by_sink: np.ndarray
    sinks: np.ndarray  # where each one's line starts
    kernel: np.ndarray


def room_for_table(
    cost: Rounded, held: np.ndarray, line: np.ndarray, query_bins: int, row_bins: int
) -> CostTable:
    """Allocate a table for queries and rows that hold at most so many bins."""
    blocks = -(-query_bins // WIDTH) * bool(len(held))
    most = min(_MOST_ENTRIES // max(len(held), 1), _MOST_IN_PAIR // row_bins)
    lanes = WIDTH * min(blocks, max(most // WIDTH, 1))
    return CostTable(
        cost,
        held,
        line,
        lane=np.empty(len(line), np.int32),
        costs=aligned_zeros(((len(held) + _TOGETHER) * lanes + i16.WIDTH,), np.int16),
        least=np.empty(len(line), np.int16),
        points=aligned_zeros((blocks * WIDTH * (cost.pairs.shape[1] + 1),), np.float32),
        by_lane=aligned_zeros((3, lanes), np.float32),
        potentials=aligned_zeros((3, lanes + i16.WIDTH), np.int16),
        g=np.empty(row_bins, np.int16),
        by_sink=np.empty((2, row_bins), np.float32),
        sinks=np.empty(row_bins, np.int64),
        kernel=aligned_zeros((row_bins * lanes,), np.float32),
    )


@routine
def fill(table: CostTable, w: Workspace, m: int) -> int:
    """Fill the table for a query whose ``m`` bins are the workspace's nodes. Return its lanes.

    The first row of ``by_lane`` gets the query's masses.
    """
    lanes = min((m + WIDTH - 1) & -WIDTH, table.by_lane.shape[1])
    for k in range(0, lanes, WIDTH):
        store(table.by_lane, k, splat(0))
    for node in range(m):
        table.lane[w.bin[node]] = node % lanes
        table.by_lane[0, node % lanes] += w.mass[node]
    if len(table.cost.matrix):
        _from_matrix(table, w, m, lanes)
    else:
        _from_points(table, w, m, lanes)
    for node in range(m if m <= lanes else 0):  # no bin sends to itself
        own = table.line[w.bin[node]]
        if own >= 0:
            table.costs[own * lanes + node] = MOST
    for line in range(len(table.held)):
        low = load(table.costs, line * lanes)
        for k in range(WIDTH, lanes, WIDTH):
            low = f32.minimum(low, load(table.costs, line * lanes + k))
        table.least[table.held[line]] = f32.least(low)
    return lanes


@step
def _from_matrix(table: CostTable, w: Workspace, m: int, lanes: int) -> None:
    """Fill the table by looking the costs up."""
    for at in range(0, len(table.held) * lanes, WIDTH):
        store(table.costs, at, splat(MOST))
    for node in range(m):
        row = w.bin[node] * table.cost.matrix.shape[1]
        at = node % lanes
        for line in range(len(table.held)):
            price = table.cost.matrix.flat[row + table.held[line]]
            table.costs[at] = min(price, table.costs[at])
            at += lanes


@step
def _from_points(table: CostTable, w: Workspace, m: int, lanes: int) -> None:
    """Fill the table from the bins' points, four lines at a time."""
    pairs = table.cost.pairs
    axes = table.cost.pairs.shape[1]
    last = len(table.held) - 1
    for node in range((m + WIDTH - 1) & -WIDTH):  # spare lanes repeat the last bin
        at = (node & -WIDTH) * (axes + 1) + node % WIDTH
        own = w.bin[min(node, m - 1)]
        for axis in range(axes):
            table.points[at + axis * WIDTH] = pairs[own, axis]
        table.points[at + axes * WIDTH] = table.cost.squares[own]
    for line in range(0, last + 1, _TOGETHER):
        bins = _bins(table.held, line, last)
        for node in range(0, m, WIDTH):
            at = node * (axes + 1)
            sums = splat(0), splat(0), splat(0), splat(0)
            for axis in range(axes):
                sums = _add_products(sums, load(table.points, at + axis * WIDTH), pairs, bins, axis)
            ours = load(table.points, at + axes * WIDTH)
            to = line * lanes + node % lanes
            _store_four(table, sums, ours, bins, to, lanes, node >= lanes)


@step
def _bins(held: np.ndarray, line: int, last: int) -> Four[int]:
    """Return the bins of four consecutive lines. Past the ``last`` line, it is repeated."""
    return (
        held[min(line, last)],
        held[min(line + 1, last)],
        held[min(line + 2, last)],
        held[min(line + 3, last)],
    )


@step
def _add_products(
    sums: Four[Singles], x: Singles, pairs: np.ndarray, bins: Four[int], axis: int
) -> Four[Singles]:
    axes = pairs.shape[1]
    return (
        f32.add_pair_products(sums[0], x, splat(pairs.flat[bins[0] * axes + axis])),
        f32.add_pair_products(sums[1], x, splat(pairs.flat[bins[1] * axes + axis])),
        f32.add_pair_products(sums[2], x, splat(pairs.flat[bins[2] * axes + axis])),
        f32.add_pair_products(sums[3], x, splat(pairs.flat[bins[3] * axes + axis])),
    )


@step
def _store_four(
    table: CostTable,
    products: Four[Singles],
    ours: Singles,
    bins: Four[int],
    to: int,
    lanes: int,
    shared: bool,
) -> None:
    """Turn four lines' dot products into costs. A ``shared`` lane keeps its least cost."""
    for k in range(4):
        squares = f32.add(ours, splat(table.cost.squares[bins[k]]))
        squares = f32.multiply_add(f32.from_integers(products[k]), splat(-2), squares)
        price = f32.subtract(f32.root(f32.maximum(squares, splat(0))), splat(table.cost.error))
        most = load(table.costs, to + k * lanes) if shared else splat(MOST)
        store(table.costs, to + k * lanes, f32.minimum(price, most))
