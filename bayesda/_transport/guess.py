"""A guess at the sinks' potentials, which saves a large problem half of its pivots.

It comes from a few of Sinkhorn's iterations in single precision, at a falling temperature. A bad
guess costs only time.
"""

import numpy as np

from bayesda._kernels import singles
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.lanes import get
from bayesda._kernels.singles import WIDTH, load, multiply, multiply_add, splat, store
from bayesda._transport.workspace import Workspace

_FIRST_HEAT, _COOLING, _STAGES, _ITERATIONS, _OVERSHOOT = 0.3, 0.45, 5, 4, 1.15
_FLOOR = 0.1  # its sixteenth power, times a small mass, is still a normal number
_LEAST_MASS = 1e-7
_SAMPLED = 16  # sources
_SHARE, _WEIGHT, _PRICE, _SENT = 0, 1, 2, 3  # the rows of ``by_node``


@routine
def improve(w: Workspace, m: int, n: int, width: int, units: float) -> None:
    """Move each sink's potential, which starts near three times the largest cost, ``units``."""
    heat, stride = _FIRST_HEAT * _spread(w, m, n, width), (n + 2 * WIDTH - 1) & (-2 * WIDTH)
    total = 0.0
    for j in range(n):
        total += w.mass[j]
    if heat <= 0:
        return
    for j in range(stride):
        w.by_node[_SHARE, j] = max(w.mass[j] / total, _LEAST_MASS) if j < n else 0.0
    for _ in range(_STAGES):
        for j in range(stride):
            w.by_node[_PRICE, j] = (3 * units - w.potential[j]) / (16 * heat) if j < n else -1e20
        _weigh(w, m, width, stride, heat)
        _balance(w, m, width, stride, total)
        for j in range(n):
            factor = w.by_node[_WEIGHT, j] / w.by_node[_SHARE, j]
            moved = w.potential[j] - _OVERSHOOT * heat * np.log(
                factor if 1e-9 < factor < 1e9 else 1.0
            )
            w.potential[j] = min(max(moved, 1.5 * units), 4.5 * units)
        heat *= _COOLING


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
def _weigh(w: Workspace, m: int, width: int, stride: int, heat: float) -> None:
    """The kernel: (1 − x / 16)¹⁶, nearly exp(−x), for each price above its source's least."""
    rate, prices = splat(-1 / (16 * heat)), _PRICE * w.by_node.shape[1]
    for i in range(m):
        best = splat(-np.inf)
        for j in range(0, stride, WIDTH):
            x = multiply_add(load(w.cost, i * width + j), rate, load(w.by_node, prices + j))
            store(w.kernel, i * stride + j, x)
            best = singles.maximum(x, best)
        lift = splat(1 - singles.greatest(best))
        for at in range(i * stride, (i + 1) * stride, WIDTH):
            x = singles.maximum(singles.add(load(w.kernel, at), lift), splat(_FLOOR))
            for _ in range(4):
                x = multiply(x, x)
            store(w.kernel, at, x)


@step
def _balance(w: Workspace, m: int, width: int, stride: int, total: float) -> None:
    """Find how each sink must be weighed, to receive its share."""
    weights, sents = _WEIGHT * w.by_node.shape[1], _SENT * w.by_node.shape[1]
    for j in range(0, stride, WIDTH):
        store(w.by_node, weights + j, load(w.by_node, j))
    unit = splat(1 / total)
    for _ in range(_ITERATIONS):
        for i in range(0, m, 2):
            upper = lower = splat(1e-12)
            for j in range(0, stride, WIDTH):
                weight = load(w.by_node, weights + j)
                upper = multiply_add(load(w.kernel, i * stride + j), weight, upper)
                lower = multiply_add(load(w.kernel, (i + 1) * stride + j), weight, lower)
            w.by_node[_SENT, np.uint64(i)] = singles.total(upper)
            w.by_node[_SENT, np.uint64(i + 1)] = singles.total(lower)
        for i in range(0, m, WIDTH):
            supply = singles.maximum(multiply(load(w.mass, width + i), unit), splat(_LEAST_MASS))
            store(w.by_node, sents + i, singles.divide(supply, load(w.by_node, sents + i)))
        for j in range(0, stride, 2 * WIDTH):
            left = right = third = fourth = splat(1e-12)
            for i in range(0, m - 1, 2):
                sent, at = splat(get(w.by_node, sents + i)), i * stride + j
                left = multiply_add(load(w.kernel, at), sent, left)
                right = multiply_add(load(w.kernel, at + WIDTH), sent, right)
                sent = splat(get(w.by_node, sents + i + 1))
                third = multiply_add(load(w.kernel, at + stride), sent, third)
                fourth = multiply_add(load(w.kernel, at + stride + WIDTH), sent, fourth)
            sent, at = splat(get(w.by_node, sents + m - 1) * (m & 1)), (m - 1) * stride + j
            left = multiply_add(load(w.kernel, at), sent, singles.add(left, third))
            right = multiply_add(load(w.kernel, at + WIDTH), sent, singles.add(right, fourth))
            store(w.by_node, weights + j, singles.divide(load(w.by_node, j), left))
            store(w.by_node, weights + j + WIDTH, singles.divide(load(w.by_node, j + WIDTH), right))
