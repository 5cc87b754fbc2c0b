"""Copy out a problem's costs in whole units, and guess each sink's dual as its mean cost."""

import numpy as np

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.simd_float64 import WIDTH, Four, Lanes, load, padded, splat, store
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.small import FAR
from bayesda._transport.simplex.workspace import Workspace

_FEW_NODES = 200  # whose rows of the matrix are all in the cache
_ROUND = 1.5 * 2.0**52  # adding and subtracting this rounds a double to a whole number


@step
def gather(w: Workspace, cost: CheckedCost, m: int, n: int, supply: float, cap: float) -> None:
    """Fill ``w.cost``, and give each sink a first potential from its mean cost."""
    if m + n > _FEW_NODES or len(cost.points):
        _by_row(w, cost, m, n, supply, cap)
    else:
        _by_column(w, cost, m, n, supply, cap)


@step
def _by_column(w: Workspace, cost: CheckedCost, m: int, n: int, supply: float, cap: float) -> None:
    """Gather four sinks at a time. That suits a problem with few nodes."""
    width = padded(n)
    scale = cost.cost_units / cap
    matrix = cost.matrix
    for j in range(0, width, WIDTH):
        p = w.bin[j]
        q = w.bin[j + 1]
        r = w.bin[j + 2]
        s = w.bin[j + 3]
        mean = splat(0.0)
        for i in range(m):
            row = w.bin[width + i] * matrix.shape[1]
            true = f64.pack(
                matrix.flat[row + p],
                matrix.flat[row + q],
                matrix.flat[row + r],
                matrix.flat[row + s],
            )
            whole = (f64.minimum(true, cap) * scale + _ROUND) - _ROUND
            store(w.cost, i * width + j, whole)
            mean = mean + whole * w.mass[width + i]
        store(w.potential, j, 3 * cost.cost_units - mean / supply)
    for j in range(n, width):
        w.potential[j] = FAR


@routine
def _by_row(w: Workspace, cost: CheckedCost, m: int, n: int, supply: float, cap: float) -> None:
    """Gather a source at a time. That suits a large problem, or a cost that has no matrix."""
    width = padded(n)
    scale = cost.cost_units / cap
    for j in range(0, width, WIDTH):
        store(w.potential, j, 3 * cost.cost_units)
        if len(cost.points):
            _from_points(w, cost, j, m, width)
    for i in range(m):
        share = w.mass[width + i] / supply
        own = w.bin[width + i]
        for j in range(0, width, WIDTH):
            true = load(w.cost, i * width + j) if len(cost.points) else from_matrix(w, cost, own, j)
            whole = (f64.minimum(true, cap) * scale + _ROUND) - _ROUND
            store(w.cost, i * width + j, whole)
            store(w.potential, j, load(w.potential, j) - whole * share)
    for j in range(n, width):
        w.potential[j] = FAR


@step
def between(cost: CheckedCost, i: int, j: int) -> float:
    """Return the cost from one bin to another."""
    if not len(cost.points):
        return cost.matrix.flat[i * cost.matrix.shape[1] + j]
    axes = cost.points.shape[1]
    sums = splat(0.0)
    rest = 1 + ((axes - 1) & -WIDTH)
    for axis in range(1, rest, WIDTH):
        gap = load(cost.points, i * axes + axis) - load(cost.points, j * axes + axis)
        sums = sums + gap * gap
    total = cost.points[i, 0] + cost.points[j, 0] + f64.total(sums)
    for axis in range(rest, axes):
        total += (cost.points[i, axis] - cost.points[j, axis]) ** 2
    return np.sqrt(total)


@step
def from_matrix(w: Workspace, cost: CheckedCost, own: int, j: int) -> Lanes:
    """Return the costs from the bin ``own`` to the four sinks that start at node ``j``."""
    matrix = cost.matrix
    row = own * cost.matrix.shape[1]
    return f64.pack(
        matrix.flat[row + w.bin[j]],
        matrix.flat[row + w.bin[j + 1]],
        matrix.flat[row + w.bin[j + 2]],
        matrix.flat[row + w.bin[j + 3]],
    )


@step
def _from_points(w: Workspace, cost: CheckedCost, j: int, m: int, width: int) -> None:
    """Write the true costs to four sinks. Eight sources at a time hide each sum's latency."""
    points = cost.points
    axes = cost.points.shape[1]
    sinks = _offsets(w, j, width - 1, axes)
    for axis in range(axes):
        store(w.points, axis * WIDTH, f64.pack(*_at(points, sinks, axis)))
    for i in range(0, m, 8):
        upper = _offsets(w, width + i, width + m - 1, axes)
        lower = _offsets(w, width + i + 4, width + m - 1, axes)
        x = load(w.points, 0)
        first = _plus(x, _at(points, upper, 0))
        second = _plus(x, _at(points, lower, 0))
        for axis in range(1, axes):
            x = load(w.points, axis * WIDTH)
            first = _add_squares(first, x, _at(points, upper, axis))
            second = _add_squares(second, x, _at(points, lower, axis))
        for k, square in enumerate(first + second):
            store(w.cost, (i + k) * width + j, f64.root(square))


@step
def _offsets(w: Workspace, node: int, last: int, axes: int) -> Four[int]:
    """Return where four nodes' points start. Past the ``last`` node, it is repeated."""
    return (
        w.bin[min(node, last)] * axes,
        w.bin[min(node + 1, last)] * axes,
        w.bin[min(node + 2, last)] * axes,
        w.bin[min(node + 3, last)] * axes,
    )


@step
def _at(points: np.ndarray, offsets: Four[int], axis: int) -> Four[float]:
    p, q, r, s = offsets
    return (
        points.flat[p + axis],
        points.flat[q + axis],
        points.flat[r + axis],
        points.flat[s + axis],
    )


@step
def _plus(x: Lanes, y: Four[float]) -> Four[Lanes]:
    return x + y[0], x + y[1], x + y[2], x + y[3]


@step
def _add_squares(sums: Four[Lanes], x: Lanes, y: Four[float]) -> Four[Lanes]:
    p, q, r, s = x - y[0], x - y[1], x - y[2], x - y[3]
    return (
        f64.multiply_add(p, p, sums[0]),
        f64.multiply_add(q, q, sums[1]),
        f64.multiply_add(r, r, sums[2]),
        f64.multiply_add(s, s, sums[3]),
    )
