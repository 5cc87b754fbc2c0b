"""Copy out a problem's costs in whole units, and guess each sink's dual as its mean cost."""

import numpy as np

from bayesda._kernels import lanes
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.lanes import WIDTH, Lanes, get, load, padded, splat, store
from bayesda._transport.basis import FAR
from bayesda._transport.cost import Cost
from bayesda._transport.workspace import Workspace

_ROUND = 1.5 * 2.0**52  # adding and subtracting this rounds a double to a whole number


@step
def by_column(w: Workspace, cost: Cost, m: int, n: int, supply: float, cap: float) -> None:
    """For a small problem, whose rows of the matrix are all in the cache."""
    width, scale, matrix = padded(n), cost.cost_units / cap, cost.matrix
    for j in range(0, width, WIDTH):
        p, q, r, s = get(w.bin, j), get(w.bin, j + 1), get(w.bin, j + 2), get(w.bin, j + 3)
        mean = splat(0.0)
        for i in range(m):
            row = get(w.bin, width + i) * matrix.shape[1]
            true = lanes.pack(
                get(matrix, row + p),
                get(matrix, row + q),
                get(matrix, row + r),
                get(matrix, row + s),
            )
            whole = (lanes.minimum(true, cap) * scale + _ROUND) - _ROUND
            store(w.cost, i * width + j, whole)
            mean = mean + whole * get(w.mass, width + i)
        store(w.potential, j, 3 * cost.cost_units - mean / supply)
    for j in range(n, width):
        w.potential[j] = FAR


@routine
def by_row(w: Workspace, cost: Cost, m: int, n: int, supply: float, cap: float) -> None:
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
            whole = (lanes.minimum(true, cap) * scale + _ROUND) - _ROUND
            store(w.cost, i * width + j, whole)
            store(w.potential, j, load(w.potential, j) - whole * share)
    for j in range(n, width):
        w.potential[j] = FAR


@step
def between(cost: Cost, i: int, j: int) -> float:
    """The cost from one bin to another."""
    if not len(cost.points):
        return get(cost.matrix, i * cost.matrix.shape[1] + j)
    total = cost.points[i, 0] + cost.points[j, 0]
    for axis in range(1, cost.points.shape[1]):
        total += (cost.points[i, axis] - cost.points[j, axis]) ** 2
    return np.sqrt(total)


@step
def _from_matrix(w: Workspace, cost: Cost, own: int, j: int) -> Lanes:
    matrix, row = cost.matrix, own * cost.matrix.shape[1]
    return lanes.pack(
        get(matrix, row + get(w.bin, j)),
        get(matrix, row + get(w.bin, j + 1)),
        get(matrix, row + get(w.bin, j + 2)),
        get(matrix, row + get(w.bin, j + 3)),
    )


@step
def _from_points(w: Workspace, cost: Cost, own: int, j: int) -> Lanes:
    axes, stride = w.points.shape
    total = load(w.points, j) + get(cost.points, own * axes)
    for axis in range(1, axes):
        gap = load(w.points, axis * stride + j) - get(cost.points, own * axes + axis)
        total = lanes.multiply_add(gap, gap, total)
    return lanes.root(total)
