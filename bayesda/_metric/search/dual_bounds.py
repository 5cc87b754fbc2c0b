"""Lower bounds on the distance to a row of many bins, from the query's ``CostTable``.

Under a metric only the difference of two rows moves. The query's surpluses are *sources* i, and the
row's are *sinks* j. By duality, any potentials with fᵢ + gⱼ ≤ cᵢⱼ give the bound
Σ supplyᵢ fᵢ + Σ demandⱼ gⱼ. Given one side, the best for the other is its *c-transform*,
gⱼ = minᵢ (cᵢⱼ − fᵢ). So any guess at f gives a true bound, and a better guess a tighter one.

- ``nearest_bound``: f = 0, so each sink draws on its nearest source (Kusner and others, 2015).
- ``dual_bound`` with no rounds: then the sources' c-transform; or the same from the other side.
- ``dual_bound`` with rounds: f from a few of Sinkhorn's iterations, at a falling ε.
"""

import numpy as np

from bayesda._kernels import simd_float32 as f32
from bayesda._kernels import simd_int16 as i16
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.simd_float32 import OCTAVE, ONE, WIDTH, load, multiply_add, splat, store
from bayesda._metric.search.box_tree import BoxTree
from bayesda._metric.search.cost_table import MOST, CostTable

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
