"""An estimate of the sinks' potentials, which saves a large problem nine tenths of its pivots.

It comes from a few of Sinkhorn's iterations at a falling ε, each of which is over-relaxed
(Thibault, Chizat, Dossal and Papadakis, 2021). The Gibbs kernel 2^(−price / ε) is kept to 16 bits,
where an arc's *price* is its cost plus its sink's potential. Exponentials are rough too, since a
poor estimate costs only time.
"""

import numpy as np

from bayesda._kernels import simd_float32 as f32
from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.simd_float32 import (
    OCTAVE,
    ONE,
    WIDTH,
    Singles,
    load,
    low_half,
    multiply_add,
    splat,
    store,
)
from bayesda._transport.simplex.small import FAR
from bayesda._transport.simplex.workspace import FEW_NODES, Workspace

# ε starts as a share of the prices' spread, and shrinks at each stage.
_FIRST_EPSILON, _DECAY, _STAGES, _RELAXATION = 0.08, 0.22, 5, 0.8
_FEW_STAGES = 3  # for a problem that is not very large, or whose costs have many ties
_LEAST, _MOST = ONE - 50 * OCTAVE, ONE + 30 * OCTAVE  # so that a product of two is a normal number
_LEAST_MASS = 1e-7
_SAMPLED = 8  # sources
# The rows of ``by_node``. The sinks come first, and the sources from ``stride`` on.
_MASS, _SCALING, _SUM, _PRICE, GAIN = range(5)


@routine
def estimate(w: Workspace, m: int, n: int, mass: float, units: float, is_tied: bool) -> float:
    """Move each sink's potential, which starts near three times the largest cost, ``units``.

    ``mass`` is the total on each side. Return the last epsilon, or 0 if all prices are alike.
    """
    width = f64.padded(n)
    epsilon = _FIRST_EPSILON * _spread(w, m, n, width)
    stride = (n + 2 * WIDTH - 1) & (-2 * WIDTH)
    if epsilon < 1:
        return 0.0
    row = w.by_node.shape[1]
    for at in range(0, m * width, WIDTH):
        store(w.single_cost, at, load(w.cost, at))
    _share(w, 0, n, 0, stride, mass)
    _share(w, width, m, stride, m + WIDTH, mass)
    for _ in range(_FEW_STAGES if is_tied or m + n <= FEW_NODES else _STAGES):
        set_prices(w, n, stride, OCTAVE / epsilon, units)
        _fill_kernel(w, m, width, stride, OCTAVE / epsilon)
        for j in range(0, stride, WIDTH):
            store(w.by_node, _SCALING * row + j, load(w.by_node, _MASS * row + j))
        for k in range(min(3 + (m + n) // 130, 8)):
            _sum_rows(w, m, stride)
            _rescale(w, stride, stride + m, _RELAXATION if k else 0.0)
            _sum_columns(w, m, stride)
            _rescale(w, 0, stride, _RELAXATION)
        for j in range(0, stride, WIDTH):
            weight = load(w.by_node, _SCALING * row + j)
            mass = load(w.by_node, _MASS * row + j)
            store(w.by_node, _SUM * row + j, f32.logarithm(f32.divide(weight, mass)))
        for j in range(n):
            moved = w.potential[j] - (w.by_node.flat[_SUM * row + j] - ONE) * (epsilon / OCTAVE)
            w.potential[j] = min(max(moved, 1.5 * units), 4.5 * units)
        epsilon *= _DECAY
    return epsilon / _DECAY


@step
def set_prices(w: Workspace, n: int, stride: int, rate: float, units: float) -> None:
    """Prepare ``gains``, which multiplies all prices by ``rate``."""
    for j in range(n):
        w.by_node[_PRICE, j] = (3 * units - w.potential[j]) * rate
    for j in range(n, stride):
        w.by_node[_PRICE, j] = -1e30


@step
def gains(w: Workspace, i: int, width: int, stride: int, rate: float) -> float:
    """Put one source's prices, negated, in the row ``GAIN``, and return the greatest."""
    row = w.by_node.shape[1]
    best = splat(-np.inf)
    for j in range(0, stride, WIDTH):
        cost = load(w.single_cost, i * width + j)
        price = load(w.by_node, _PRICE * row + j)
        gain = multiply_add(cost, splat(-rate), price)
        store(w.by_node, GAIN * row + j, gain)
        best = f32.maximum(gain, best)
    return f32.greatest(best)


@step
def _spread(w: Workspace, m: int, n: int, width: int) -> float:
    """Estimate how far a typical price is above its source's least, from a few sources."""
    total = 0.0
    for k in range(_SAMPLED):
        row = k * m // _SAMPLED * width
        sums, least = f64.splat(0.0), f64.splat(np.inf)
        for j in range(0, width, f64.WIDTH):
            price = f64.load(w.cost, row + j) + f64.load(w.potential, j)
            sums = sums + (price & f64.below(price, FAR / 2))  # which leaves out the padding
            least = f64.minimum(price, least)
        total += f64.total(sums) - n * f64.least(least)
    return total / (_SAMPLED * n)


@step
def _share(w: Workspace, node: int, count: int, first: int, room: int, total: float) -> None:
    """Copy one side's masses, as shares of their total, and pad them with zeros."""
    scale = 1 / total
    for k in range(count):
        w.by_node[_MASS, first + k] = max(w.mass[node + k] * scale, _LEAST_MASS)
    for k in range(count, room, WIDTH):
        store(w.by_node, _MASS * w.by_node.shape[1] + first + k, splat(0))


@step
def _fill_kernel(w: Workspace, m: int, width: int, stride: int, rate: float) -> None:
    """Fill the kernel, two entries to a float. Each row's largest is 1. Three empty rows follow."""
    row = GAIN * w.by_node.shape[1]
    for i in range(m):
        lift = splat(ONE - gains(w, i, width, stride, rate))
        for j in range(0, stride, 2 * WIDTH):
            low = f32.maximum(f32.add(load(w.by_node, row + j), lift), splat(_LEAST))
            high = f32.add(load(w.by_node, row + j + WIDTH), lift)
            high = f32.maximum(high, splat(_LEAST))
            pairs = f32.join(f32.exponential(low), f32.exponential(high))
            store(w.kernel, (i * stride + j) >> 1, pairs)
    for j in range(0, 3 * stride, 2 * WIDTH):
        store(w.kernel, (m * stride + j) >> 1, splat(0))


@step
def _sum_rows(w: Workspace, m: int, stride: int) -> None:
    """Sum each source's row of the kernel, weighted by the sinks' scalings."""
    weights = _SCALING * w.by_node.shape[1]
    half = stride >> 1
    for i in range(0, m, 4):
        a = b = c = d = splat(1e-20)
        for j in range(0, half, WIDTH):
            low = load(w.by_node, weights + 2 * j)
            high = load(w.by_node, weights + 2 * j + WIDTH)
            a = _add_weighted(a, load(w.kernel, i * half + j), low, high)
            b = _add_weighted(b, load(w.kernel, (i + 1) * half + j), low, high)
            c = _add_weighted(c, load(w.kernel, (i + 2) * half + j), low, high)
            d = _add_weighted(d, load(w.kernel, (i + 3) * half + j), low, high)
        f32.store_totals(w.by_node, _SUM * w.by_node.shape[1] + stride + i, (a, b, c, d))


@step
def _add_weighted(total: Singles, pairs: Singles, low: Singles, high: Singles) -> Singles:
    """Add some pairs of the kernel's entries to a sum, with a weight for each of the two."""
    return multiply_add(pairs, high, multiply_add(low_half(pairs), low, total))


@step
def _sum_columns(w: Workspace, m: int, stride: int) -> None:
    """Sum each sink's column of the kernel, weighted by the sources' scalings."""
    row, half = w.by_node.shape[1], stride >> 1
    weights = _SCALING * row + stride
    for j in range(0, half, WIDTH):
        a = b = c = d = splat(1e-20)
        for i in range(0, m, 2):
            u = splat(w.by_node.flat[weights + i])
            v = splat(w.by_node.flat[weights + i + 1])
            x = load(w.kernel, i * half + j)
            y = load(w.kernel, (i + 1) * half + j)
            a = multiply_add(low_half(x), u, a)
            b = multiply_add(x, u, b)
            c = multiply_add(low_half(y), v, c)
            d = multiply_add(y, v, d)
        store(w.by_node, _SUM * row + 2 * j, f32.add(a, c))
        store(w.by_node, _SUM * row + 2 * j + WIDTH, f32.add(b, d))


@step
def _rescale(w: Workspace, first: int, last: int, relaxation: float) -> None:
    """Give some nodes the scalings that meet their masses, then go further by ``relaxation``."""
    row = w.by_node.shape[1]
    for k in range(first, last, WIDTH):
        mass = load(w.by_node, _MASS * row + k)
        total = load(w.by_node, _SUM * row + k)
        wanted = f32.logarithm(f32.divide(mass, total))
        change = f32.subtract(wanted, f32.logarithm(load(w.by_node, _SCALING * row + k)))
        change = f32.minimum(f32.maximum(change, splat(-2 * OCTAVE)), splat(2 * OCTAVE))
        wanted = multiply_add(change, splat(relaxation), wanted)
        wanted = f32.minimum(f32.maximum(wanted, splat(_LEAST)), splat(_MOST))
        store(w.by_node, _SCALING * row + k, f32.exponential(wanted))
