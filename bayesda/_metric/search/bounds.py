"""The lower bounds with which a search rules out a row, before it has to solve it."""

from typing import NamedTuple

import numpy as np

from bayesda._base.threads import spans
from bayesda._kernels import simd_float32 as f32
from bayesda._kernels import simd_int16 as i16
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.simd_float32 import (
    OCTAVE,
    ONE,
    WIDTH,
    Singles,
    load,
    multiply_add,
    splat,
    store,
)
from bayesda._kernels.simd_float64 import Four
from bayesda._metric.search.box_tree import BoxTree
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.solver import list_nodes
from bayesda._transport.simplex.workspace import Workspace, aligned_zeros

# The costs from one query's bins to every bin that the rows hold, which all candidates share.
#
# They serve only for lower bounds, so they are rounded down to 14 bits. The table has a *line* for
# each bin that some row holds, and a *lane* for each of the query's. If that would be too large,
# several of the query's bins share a lane, which gets their total mass and their least cost.
#
# Between points, |x − y|² = |x|² + |y|² − 2 x·y makes the table one matrix product. The points are
# rounded to 16-bit integers, so it is exact, and the rounding is then taken off each distance.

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
    # For the dual bounds.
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


# Lower bounds on the distance to a row of many bins, from the query's ``CostTable``.
#
# Under a metric only the difference of two rows moves. The query's surpluses are *sources* i, and
# the row's are *sinks* j. By duality, any potentials with fᵢ + gⱼ ≤ cᵢⱼ give the bound Σ supplyᵢ fᵢ
# + Σ demandⱼ gⱼ. Given one side, the best for the other is its *c-transform*, gⱼ = minᵢ (cᵢⱼ − fᵢ).
# So any guess at f gives a true bound, and a better guess a tighter one.
#
# - ``nearest_bound``: f = 0, so each sink draws on its nearest source (Kusner and others, 2015).
# - ``dual_bound`` with no rounds: then the sources' c-transform; or the same from the other side.
# - ``dual_bound`` with rounds: f from a few of Sinkhorn's iterations, at a falling ε.

# The rows of ``by_lane``, of ``potentials``, and of ``by_sink``.
_QUERY, _SUPPLY, _SCALING = range(3)
_F, _NEAREST, _IDLE = range(3)
_DEMAND, _SINK_SCALING = range(2)
# One unit of cost is more than rounding in single precision can add to a bound.
_ROUNDING = 1.0
# The first ε, as a share of the mean cost so far, and the factor by which each round lowers it.
_FIRST_EPSILON, _DECAY = 0.04, 0.4
_ITERATIONS, _RELAXATION = 3, 0.7
_LEAST, _MOST = ONE - 50 * OCTAVE, ONE + 30 * OCTAVE  # so that a product of two is a normal number


@step
def nearest_bound(table: CostTable, tree: BoxTree, row: int, query: np.ndarray) -> float:
    """Return the bound in which each sink draws on its nearest source, in one step a cell."""
    total = 0.0
    for cell in range(tree.starts[row], tree.starts[row + 1]):
        j = tree.bins[cell]
        total += max(tree.shares[cell] - query[j], 0.0) * table.least[j]
    return total / table.cost.rate


@routine
def dual_bound(
    table: CostTable,
    lanes: int,
    tree: BoxTree,
    row: int,
    query: np.ndarray,
    rounds: int,
    reach: float,
) -> float:
    """Return the best bound after so many rounds, or the first one that is past ``reach``."""
    n, moved, best = _list_problem(table, lanes, tree, row, query)
    if not n:
        return 0.0
    enough = reach * table.cost.rate + _ROUNDING
    _source_potentials(table, lanes, n)
    best += _value(table, lanes, _F)
    if best <= enough:
        _mark_idle(table, lanes)
    if not rounds and best <= enough:
        best = max(
            best, _value(table, lanes, _NEAREST) + _sink_potentials(table, lanes, n, _NEAREST)
        )
    epsilon = _FIRST_EPSILON * max(best / moved, 1.0)
    for k in range(rounds):
        if best > enough:
            break
        _sinkhorn(table, lanes, n, epsilon, _ITERATIONS << k)
        sinks = _sink_potentials(table, lanes, n, _F)
        _source_potentials(table, lanes, n)
        best = max(best, sinks + _value(table, lanes, _F))
        epsilon = epsilon * _DECAY
    return (best - _ROUNDING) / table.cost.rate


@step
def _list_problem(
    table: CostTable, lanes: int, tree: BoxTree, row: int, query: np.ndarray
) -> tuple[int, float, float]:
    """List the supplies, and the sinks with the g of their nearest source.

    Return the number of sinks, Σ demand, and Σ demand × g.
    """
    x = table.by_lane
    stride = table.by_lane.shape[1]
    for k in range(0, lanes, WIDTH):
        store(x, _SUPPLY * stride + k, load(x, _QUERY * stride + k))
    n, moved, total = 0, 0.0, 0.0
    for cell in range(tree.starts[row], tree.starts[row + 1]):
        j = tree.bins[cell]
        demand = tree.shares[cell]
        if query[j] > 0:
            x[_SUPPLY, table.lane[j]] -= np.float32(min(query[j], demand))
            demand -= query[j]
            if demand <= 0:
                continue
        sink = n
        table.sinks[sink], table.g[sink] = table.line[j] * lanes, table.least[j]
        table.by_sink[_DEMAND, sink] = demand
        n = n + 1
        moved = moved + demand
        total = total + demand * table.least[j]
    return n, moved, total


@step
def _mark_idle(table: CostTable, lanes: int) -> None:
    """Fill the row ``_IDLE``, a floor that keeps lanes with no supply out of a sink's minimum."""
    for k in range(0, lanes, WIDTH):
        supply = load(table.by_lane, _SUPPLY * table.by_lane.shape[1] + k)
        floor = multiply_add(f32.maximum(supply, splat(0)), splat(-1e30), splat(MOST))
        at = _IDLE * table.potentials.shape[1] + k
        store(table.potentials, at, f32.maximum(floor, splat(-MOST)))
    i16.store(table.potentials, _IDLE * table.potentials.shape[1] + lanes, MOST)


@step
def _source_potentials(table: CostTable, lanes: int, n: int) -> None:
    """Make the row ``_F`` the c-transform of g, and the row ``_NEAREST`` that of zero."""
    for k in range(0, lanes, i16.WIDTH):
        f = nearest = i16.splat(MOST)
        for sink in range(n):
            price = i16.load(table.costs, table.sinks[sink] + k)
            f = i16.minimum(i16.subtract(price, table.g[sink]), f)
            nearest = i16.minimum(price, nearest)
        i16.store(table.potentials, _F * table.potentials.shape[1] + k, f)
        i16.store(table.potentials, _NEAREST * table.potentials.shape[1] + k, nearest)


@step
def _value(table: CostTable, lanes: int, row: int) -> float:
    """Return Σ supply × f, where f is a row of ``potentials``."""
    total = 0.0
    for k in range(0, lanes, WIDTH):
        f = load(table.potentials, row * table.potentials.shape[1] + k)
        total += f32.total(
            f32.multiply(f, load(table.by_lane, _SUPPLY * table.by_lane.shape[1] + k))
        )
    return total


@step
def _sink_potentials(table: CostTable, lanes: int, n: int, row: int) -> float:
    """Make g the c-transform of a row of ``potentials``, and return Σ demand g."""
    x = table.potentials
    stride = table.potentials.shape[1]
    total = 0.0
    for sink in range(n):
        at = table.sinks[sink]
        low = i16.splat(MOST)
        for k in range(0, lanes, i16.WIDTH):
            price = i16.subtract(i16.load(table.costs, at + k), i16.load(x, row * stride + k))
            low = i16.minimum(i16.maximum(price, i16.load(x, _IDLE * stride + k)), low)
        g = i16.least(low)
        table.g[sink] = g
        total += g * table.by_sink.flat[sink]
    return total


@step
def _sinkhorn(table: CostTable, lanes: int, n: int, epsilon: float, iterations: int) -> None:
    """Move f by some over-relaxed iterations on the kernel 2^((f + g − c) / ε)."""
    x = table.by_lane
    stride = table.by_lane.shape[1]
    rate = OCTAVE / epsilon
    for k in range(0, lanes, WIDTH):
        lift = multiply_add(load(table.potentials, k), splat(rate), splat(ONE))
        for sink in range(n):
            price = f32.subtract(load(table.costs, table.sinks[sink] + k), splat(table.g[sink]))
            power = f32.maximum(multiply_add(price, splat(-rate), lift), splat(_LEAST))
            store(table.kernel, sink * lanes + k, f32.exponential(power))
        store(x, _SCALING * stride + k, _mass(table, k))
    for iteration in range(iterations):
        _scale_sinks(table, lanes, n)
        relaxation = splat(_RELAXATION if iteration else 0.0)
        for k in range(0, lanes, WIDTH):
            wanted = f32.logarithm(f32.divide(_mass(table, k), _asked(table, lanes, n, k)))
            change = f32.subtract(wanted, f32.logarithm(load(x, _SCALING * stride + k)))
            wanted = f32.maximum(multiply_add(change, relaxation, wanted), splat(_LEAST))
            store(x, _SCALING * stride + k, f32.exponential(f32.minimum(wanted, splat(_MOST))))
    for k in range(0, lanes, WIDTH):
        ratio = f32.logarithm(f32.divide(load(x, _SCALING * stride + k), _mass(table, k)))
        f = multiply_add(
            f32.subtract(ratio, splat(ONE)), splat(1 / rate), load(table.potentials, k)
        )
        store(table.potentials, k, f32.minimum(f32.maximum(f, splat(-MOST)), splat(MOST)))


@step
def _mass(table: CostTable, k: int) -> f32.Singles:
    """Return the supplies of some lanes, raised just above zero."""
    return f32.maximum(load(table.by_lane, _SUPPLY * table.by_lane.shape[1] + k), splat(1e-9))


@step
def _scale_sinks(table: CostTable, lanes: int, n: int) -> None:
    """Give each sink the scaling that meets its demand."""
    for sink in range(n):
        total = splat(1e-20)
        for k in range(0, lanes, WIDTH):
            scaling = load(table.by_lane, _SCALING * table.by_lane.shape[1] + k)
            total = multiply_add(load(table.kernel, sink * lanes + k), scaling, total)
        table.by_sink[_SINK_SCALING, sink] = table.by_sink.flat[sink] / f32.total(total)


@step
def _asked(table: CostTable, lanes: int, n: int, k: int) -> f32.Singles:
    """Return what the scaled sinks ask of some sources. Three sums take turns, to hide latency."""
    a = b = c = splat(1e-20)
    for sink in range(n):
        scaling = splat(table.by_sink.flat[_SINK_SCALING * table.by_sink.shape[1] + sink])
        a, b, c = b, c, multiply_add(load(table.kernel, sink * lanes + k), scaling, a)
    return f32.add(f32.add(a, b), c)


# A lower bound on the distance between two rows of few bins, from a guess at their potentials.
#
# Under a metric C only the difference of two rows moves. Think of it as charges. Their *field* at
# the bin j is Σᵢ (aᵢ − bᵢ) Cᵢⱼ, which is the difference of the rows' points in the ``box_tree``.
# Over the mass that moves, it is close to a multiple of the optimal potentials. As for the dual
# bounds, any guess gives a true bound after one c-transform. After two, this one is usually
# within 7%.

#: A row's point has an entry for each bin, and so holds the whole field, up to this many bins.
MOST_BINS = 128
#: The multiple of the field that is best before one c-transform, and before two.
_STEEPNESS = (1.4, 2.0)


class Field(NamedTuple):
    """One thread's room for the bound. Each array has an entry for each bin."""

    query: np.ndarray
    row: np.ndarray  # all zero between uses
    surplus: np.ndarray
    deficit: np.ndarray
    field: np.ndarray
    guess: np.ndarray
    answer: np.ndarray


def room_for_field() -> Field:
    """Allocate the arrays."""
    singles = aligned_zeros((5, MOST_BINS), np.float32)
    return Field(*singles, *aligned_zeros((2, MOST_BINS), np.int16))


@routine
def field_bound(w: Workspace, x: Field, cost: Rounded, twice: bool, reach: float) -> float:
    """Bound the distance from ``x.query`` to ``x.row``, whose field is given, and clear the row.

    The bound is that of one c-transform, or of two. Those are tried from the sinks and then from
    the sources, unless the first is already past ``reach``.
    """
    width = cost.matrix.shape[1]
    for k in range(0, width, WIDTH):
        gap = f32.subtract(load(x.query, k), load(x.row, k))
        store(x.surplus, k, f32.maximum(gap, splat(0)))
        store(x.deficit, k, f32.subtract(load(x.surplus, k), gap))
        store(x.row, k, splat(0))
    near, far, factor = x.deficit, x.surplus, _STEEPNESS[1 if twice else 0] * cost.rate
    best = 0.0
    for _ in range(2 if twice else 1):
        count, moved = list_nodes(w, near, len(cost.matrix), 0)
        if not count or best > reach:
            break
        for k in range(0, width, WIDTH):
            guess = f32.multiply(load(x.field, k), splat(min(max(factor / moved, -1e30), 1e30)))
            store(x.guess, k, f32.minimum(f32.maximum(guess, splat(-MOST)), splat(MOST)))
        _transform(w, count, cost, x.guess, x.answer)
        if twice:
            _transform(w, list_nodes(w, far, len(cost.matrix), 0)[0], cost, x.answer, x.guess)
        total = splat(0)
        for k in range(0, width, WIDTH):
            total = f32.multiply_add(load(near, k), load(x.guess, k), total)
            total = f32.multiply_add(load(far, k), load(x.answer, k), total)
        # One unit for each mass that moves is more than single precision can add.
        best = max(best, (f32.total(total) - moved) / cost.rate)
        near, far, factor = far, near, -factor
    return best


@step
def _transform(w: Workspace, count: int, cost: Rounded, given: np.ndarray, out: np.ndarray) -> None:
    """Write the c-transform of the potentials that are given at the workspace's nodes."""
    width = cost.matrix.shape[1]
    for k in range(0, width, i16.WIDTH):
        least = i16.splat(MOST)
        for node in range(count):
            j = w.bin[node]
            least = i16.minimum(i16.subtract(i16.load(cost.matrix, j * width + k), given[j]), least)
        i16.store(out, k, least)
