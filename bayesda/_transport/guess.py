"""A guess at the sinks' potentials, which saves a large problem nine tenths of its pivots.

It comes from a few of Sinkhorn's iterations at a falling temperature, each of which overshoots
(Thibault, Chizat, Dossal and Papadakis, 2021). The kernel is kept to 16 bits, and exponentials
are rough. A bad guess costs only time.
"""

import numpy as np

from bayesda._kernels import singles
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.lanes import get
from bayesda._kernels.singles import (
    OCTAVE,
    ONE,
    WIDTH,
    load,
    low_half,
    multiply_add,
    splat,
    store,
)
from bayesda._transport.workspace import Workspace

# The heat is the rise in price that halves the kernel. It starts as a share of the prices' spread.
_FIRST_HEAT, _COOLING, _STAGES, _OVERSHOOT = 0.12, 0.28, 6, 0.8
_LEAST, _MOST = ONE - 50 * OCTAVE, ONE + 30 * OCTAVE  # so that a product of two is a normal number
_LEAST_MASS = 1e-7
_SAMPLED = 8  # sources
# The rows of ``by_node``. The sinks come first, and the sources from ``stride`` on.
_MASS, _WEIGHT, _SUM, _PRICE, GAIN = range(5)


@routine
def improve(w: Workspace, m: int, n: int, width: int, units: float) -> float:
    """Move each sink's potential, which starts near three times the largest cost, ``units``.

    Return the last heat, or 0 if all prices are alike.
    """
    heat, stride = _FIRST_HEAT * _spread(w, m, n, width), (n + 2 * WIDTH - 1) & (-2 * WIDTH)
    if heat < 1:
        return 0.0
    row = w.by_node.shape[1]
    for at in range(0, m * width, WIDTH):
        store(w.single_cost, at, load(w.cost, at))
    _share(w, 0, n, 0, stride)
    _share(w, width, m, stride, m + WIDTH)
    for _ in range(_STAGES):
        set_prices(w, n, stride, OCTAVE / heat, units)
        _weigh(w, m, width, stride, OCTAVE / heat)
        for j in range(0, stride, WIDTH):
            store(w.by_node, _WEIGHT * row + j, load(w.by_node, _MASS * row + j))
        for k in range(min(4 + (m + n) // 300, 8)):
            _sum_rows(w, m, stride)
            _reweigh(w, stride, stride + m, _OVERSHOOT if k else 0.0)
            _sum_columns(w, m, stride)
            _reweigh(w, 0, stride, _OVERSHOOT)
        for j in range(0, stride, WIDTH):
            weight, mass = load(w.by_node, _WEIGHT * row + j), load(w.by_node, _MASS * row + j)
            store(w.by_node, _SUM * row + j, singles.logarithm(singles.divide(weight, mass)))
        for j in range(n):
            moved = get(w.potential, j) - (get(w.by_node, _SUM * row + j) - ONE) * (heat / OCTAVE)
            w.potential[j] = min(max(moved, 1.5 * units), 4.5 * units)
        heat *= _COOLING
    return heat / _COOLING


@step
def set_prices(w: Workspace, n: int, stride: int, rate: float, units: float) -> None:
    """Prepare ``gains``, which multiplies all prices by ``rate``."""
    for j in range(n):
        w.by_node[_PRICE, j] = (3 * units - get(w.potential, j)) * rate
    for j in range(n, stride):
        w.by_node[_PRICE, j] = -1e30


@step
def gains(w: Workspace, i: int, width: int, stride: int, rate: float) -> float:
    """Put one source's prices, negated, in the row ``GAIN``, and return the greatest."""
    row, best = w.by_node.shape[1], splat(-np.inf)
    for j in range(0, stride, WIDTH):
        cost, price = load(w.single_cost, i * width + j), load(w.by_node, _PRICE * row + j)
        gain = multiply_add(cost, splat(-rate), price)
        store(w.by_node, GAIN * row + j, gain)
        best = singles.maximum(gain, best)
    return singles.greatest(best)


@step
def _spread(w: Workspace, m: int, n: int, width: int) -> float:
    """How far a typical price is above its source's least."""
    total = 0.0
    for k in range(_SAMPLED):
        row, least = k * m // _SAMPLED * width, np.inf
        for j in range(n):
            price = get(w.cost, row + j) + get(w.potential, j)
            total, least = total + price, min(least, price)
        total -= n * least
    return total / (_SAMPLED * n)


@step
def _share(w: Workspace, node: int, count: int, first: int, room: int) -> None:
    """Copy one side's masses, as shares, and pad them with zeros."""
    total = 0.0
    for k in range(count):
        total += get(w.mass, node + k)
    for k in range(count):
        w.by_node[_MASS, first + k] = max(get(w.mass, node + k) / total, _LEAST_MASS)
    for k in range(count, room):
        w.by_node[_MASS, first + k] = 0.0


@step
def _weigh(w: Workspace, m: int, width: int, stride: int, rate: float) -> None:
    """Fill the kernel, two entries to a float. Each row's largest is 1, and a last row is empty."""
    row = GAIN * w.by_node.shape[1]
    for i in range(m):
        lift = splat(ONE - gains(w, i, width, stride, rate))
        for j in range(0, stride, 2 * WIDTH):
            low = singles.maximum(singles.add(load(w.by_node, row + j), lift), splat(_LEAST))
            high = singles.add(load(w.by_node, row + j + WIDTH), lift)
            high = singles.maximum(high, splat(_LEAST))
            pairs = singles.join(singles.exponential(low), singles.exponential(high))
            store(w.kernel, (i * stride + j) >> 1, pairs)
    for j in range(0, stride, 2 * WIDTH):
        store(w.kernel, (m * stride + j) >> 1, splat(0))


@step
def _sum_rows(w: Workspace, m: int, stride: int) -> None:
    weights, half = _WEIGHT * w.by_node.shape[1], stride >> 1
    for i in range(0, m, 2):
        a = b = c = d = splat(1e-20)
        for j in range(0, half, WIDTH):
            low, high = load(w.by_node, weights + 2 * j), load(w.by_node, weights + 2 * j + WIDTH)
            x, y = load(w.kernel, i * half + j), load(w.kernel, (i + 1) * half + j)
            a, b = multiply_add(low_half(x), low, a), multiply_add(x, high, b)
            c, d = multiply_add(low_half(y), low, c), multiply_add(y, high, d)
        w.by_node[_SUM, np.uint64(stride + i)] = singles.total(singles.add(a, b))
        w.by_node[_SUM, np.uint64(stride + i + 1)] = singles.total(singles.add(c, d))


@step
def _sum_columns(w: Workspace, m: int, stride: int) -> None:
    row, half = w.by_node.shape[1], stride >> 1
    weights = _WEIGHT * row + stride
    for j in range(0, half, WIDTH):
        a = b = c = d = splat(1e-20)
        for i in range(0, m, 2):
            u, v = splat(get(w.by_node, weights + i)), splat(get(w.by_node, weights + i + 1))
            x, y = load(w.kernel, i * half + j), load(w.kernel, (i + 1) * half + j)
            a, b = multiply_add(low_half(x), u, a), multiply_add(x, u, b)
            c, d = multiply_add(low_half(y), v, c), multiply_add(y, v, d)
        store(w.by_node, _SUM * row + 2 * j, singles.add(a, c))
        store(w.by_node, _SUM * row + 2 * j + WIDTH, singles.add(b, d))


@step
def _reweigh(w: Workspace, first: int, last: int, overshoot: float) -> None:
    """Give some nodes the weights that meet their masses, and go on by a share of that change."""
    row = w.by_node.shape[1]
    for k in range(first, last, WIDTH):
        mass, total = load(w.by_node, _MASS * row + k), load(w.by_node, _SUM * row + k)
        wanted = singles.logarithm(singles.divide(mass, total))
        change = singles.subtract(wanted, singles.logarithm(load(w.by_node, _WEIGHT * row + k)))
        change = singles.minimum(singles.maximum(change, splat(-2 * OCTAVE)), splat(2 * OCTAVE))
        wanted = multiply_add(change, splat(overshoot), wanted)
        wanted = singles.minimum(singles.maximum(wanted, splat(_LEAST)), splat(_MOST))
        store(w.by_node, _WEIGHT * row + k, singles.exponential(wanted))
