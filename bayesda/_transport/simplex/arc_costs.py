"""Copy out a problem's costs in whole units, and guess each sink's dual as its mean cost."""

import numpy as np

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.simd_float64 import WIDTH, Lanes, get, load, padded, splat, store
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.small import FAR
from bayesda._transport.simplex.workspace import FEW_NODES, Workspace

_ROUND = 1.5 * 2.0**52  # adding and subtracting this rounds a double to a whole number


@step
def gather(
    w: Workspace,
    allow_large: bool | None,
    cost: CheckedCost,
    m: int,
    n: int,
    supply: float,
    cap: float,
) -> None:
    """Fill ``w.cost``, and give each sink a first potential from its mean cost."""
    if allow_large is not None and (m + n > FEW_NODES or len(cost.points)):
        _by_row(w, cost, m, n, supply, cap)
    else:
        _by_column(w, cost, m, n, supply, cap)


@step
def _by_column(w: Workspace, cost: CheckedCost, m: int, n: int, supply: float, cap: float) -> None:
    """For a small problem, whose rows of the matrix are all in the cache."""
    width, scale, matrix = padded(n), cost.cost_units / cap, cost.matrix
    for j in range(0, width, WIDTH):
        p, q, r, s = get(w.bin, j), get(w.bin, j + 1), get(w.bin, j + 2), get(w.bin, j + 3)
        mean = splat(0.0)
        for i in range(m):
            row = get(w.bin, width + i) * matrix.shape[1]
            true = f64.pack(
                get(matrix, row + p),
                get(matrix, row + q),
                get(matrix, row + r),
                get(matrix, row + s),
            )
            whole = (f64.minimum(true, cap) * scale + _ROUND) - _ROUND
            store(w.cost, i * width + j, whole)
            mean = mean + whole * get(w.mass, width + i)
        store(w.potential, j, 3 * cost.cost_units - mean / supply)
    for j in range(n, width):
        w.potential[j] = FAR


@routine
def _by_row(w: Workspace, cost: CheckedCost, m: int, n: int, supply: float, cap: float) -> None:
    """For a large problem, or a cost that has no matrix."""
    width, scale = padded(n), cost.cost_units / cap
    for j in range(width):
        w.potential[j] = 3 * cost.cost_units
        for axis in range(cost.points.shape[1]):
            w.points[axis, j] = cost.points[w.bin[j], axis]
    for i in range(m):
        share, own = get(w.mass, width + i) / supply, get(w.bin, width + i)
        for j in range(0, width, WIDTH):
            if len(cost.points):
                true = _from_points(w, cost, own, j)
            else:
                true = _from_matrix(w, cost, own, j)
            whole = (f64.minimum(true, cap) * scale + _ROUND) - _ROUND
            store(w.cost, i * width + j, whole)
            store(w.potential, j, load(w.potential, j) - whole * share)
    for j in range(n, width):
        w.potential[j] = FAR


@step
def between(cost: CheckedCost, i: int, j: int) -> float:
    """The cost from one bin to another."""
    if not len(cost.points):
        return get(cost.matrix, i * cost.matrix.shape[1] + j)
    total = cost.points[i, 0] + cost.points[j, 0]
    for axis in range(1, cost.points.shape[1]):
        total += (cost.points[i, axis] - cost.points[j, axis]) ** 2
    return np.sqrt(total)


@step
def _from_matrix(w: Workspace, cost: CheckedCost, own: int, j: int) -> Lanes:
    matrix, row = cost.matrix, own * cost.matrix.shape[1]
    return f64.pack(
        get(matrix, row + get(w.bin, j)),
        get(matrix, row + get(w.bin, j + 1)),
        get(matrix, row + get(w.bin, j + 2)),
        get(matrix, row + get(w.bin, j + 3)),
    )


@step
def _from_points(w: Workspace, cost: CheckedCost, own: int, j: int) -> Lanes:
    axes, stride = w.points.shape
    total = load(w.points, j) + get(cost.points, own * axes)
    for axis in range(1, axes):
        gap = load(w.points, axis * stride + j) - get(cost.points, own * axes + axis)
        total = f64.multiply_add(gap, gap, total)
    return f64.root(total)
