"""The loops over a whole cost matrix, in Numba."""

import numpy as np

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import kernel, step
from bayesda._kernels.simd_float64 import WIDTH, Four, Lanes, load, splat

# Learn what one pass over a cost matrix can tell, at about the speed of memory.

_TILE = 64  # columns that are compared with their mirror images together, and so stay in the cache


@kernel
def survey(
    matrix: np.ndarray, held: np.ndarray, slack: float
) -> tuple[float, float, float, float, bool, bool]:
    """Return six facts.

    They are the least entry; the greatest finite one; the least positive one; a sum that is NaN if
    an entry is, and otherwise ``-inf`` if a move is forbidden; whether it may be a metric; and
    whether it is symmetric among the bins where ``held`` is positive.
    """
    last = matrix.size - 1
    found = splat(np.inf), splat(-np.inf), splat(np.inf), splat(0.0)
    for k in range(0, matrix.size & -WIDTH, WIDTH):
        found = _take_in(found, load(matrix, k))
    x = matrix.flat[last]
    y = matrix.flat[max(last - 1, 0)]
    z = matrix.flat[max(last - 2, 0)]
    low, high, positive, total = _take_in(found, f64.pack(x, y, z, z))
    square = matrix.shape[0] == matrix.shape[1]
    return (
        f64.least(low),
        f64.greatest(high),
        f64.least(positive),
        f64.total(total),
        square and f64.least(low) >= 0 and _looks_like_metric(matrix, slack),
        square and _is_symmetric(matrix, held),
    )


@step
def _take_in(found: Four[Lanes], x: Lanes) -> Four[Lanes]:
    """Update the least, the greatest finite, the least positive and the sum with four entries."""
    low, high, positive, total = found
    flipped = x ^ (f64.equal(x, np.inf) << 63)  # inf becomes -inf
    above = f64.maximum(x, 0.0)
    above = above | (f64.equal(above, 0.0) & splat(np.inf))  # zero becomes inf
    return (
        f64.minimum(x, low),
        f64.maximum(flipped, high),
        f64.minimum(above, positive),
        total + flipped,
    )


@step
def _looks_like_metric(matrix: np.ndarray, slack: float) -> bool:
    """Return whether the cost passes a quick test that any metric would.

    Staying must be free, and from bin 0 there must be no shortcut by way of its nearest neighbour.
    That is enough to expose most squared distances.
    """
    via = len(matrix) - 1
    for j in range(1, len(matrix)):
        via = j if matrix[0, j] < matrix[0, via] else via
    for j in range(len(matrix)):
        if matrix[j, j] != 0 or (matrix[0, via] + matrix[via, j]) * slack < matrix[0, j]:
            return False
    return True


@step
def _is_symmetric(matrix: np.ndarray, held: np.ndarray) -> bool:
    """Return whether the matrix is symmetric among the bins where ``held`` is positive."""
    bins = len(matrix)
    for first in range(0, bins, _TILE):
        last = min(first + _TILE, bins)
        for i in range(last):
            for j in range(max(first, i), last if held[i] > 0 else 0):
                if held[j] > 0 and matrix.flat[i * bins + j] != matrix.flat[j * bins + i]:
                    return False
    return True


# The N³ steps on a large cost matrix. Each call takes one bin, so that Ctrl-C is heard.


@kernel
def relax(cost: np.ndarray, via: int, onward: np.ndarray) -> None:
    """Take one round of Floyd–Warshall, in place. ``onward`` is a copy of the row ``via``.

    This is the tuned twin of ``_transport.shortest_paths.relax``.
    """
    for i in range(len(cost)):
        first_leg = cost[i, via]
        for j in range(len(cost)):
            cost[i, j] = min(cost[i, j], first_leg + onward[j])


@kernel
def has_shortcut(cost: np.ndarray, i: int, slack: float) -> bool:
    """Return whether some detour from bin ``i``, times ``slack``, beats the direct move."""
    shortcuts = 0
    for via in range(len(cost)):
        first_leg = cost[i, via]
        for j in range(len(cost)):
            shortcuts += (first_leg + cost[via, j]) * slack < cost[i, j]
    return shortcuts > 0
