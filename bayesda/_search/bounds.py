"""Lower bounds on the distance from a query, cheapest first."""

from typing import NamedTuple

import numpy as np

from bayesda._kernels import lanes
from bayesda._kernels.compiling import step
from bayesda._kernels.lanes import WIDTH, get, load, splat, store
from bayesda._transport.simplex import list_nodes
from bayesda._transport.workspace import Workspace

_STRIDE = 4  # bins tried between tests for being done, since the test is hard to predict


class Routes(NamedTuple):
    """For each bin, the others from nearest to furthest, padded with itself."""

    nearest: np.ndarray
    costs: np.ndarray


def routes(metric: np.ndarray) -> Routes:
    """Sort a metric's rows."""
    bins = len(metric)
    others = np.argsort(metric - np.eye(bins), axis=1, kind="stable")[:, 1:]
    itself = np.tile(np.arange(bins)[:, None], -(bins - 1) % _STRIDE)
    nearest = np.hstack([others, itself])
    return Routes(nearest.astype(np.int16), np.take_along_axis(metric, nearest, axis=1))


@step
def box_bound(point: np.ndarray, array: np.ndarray, low: int, high: int) -> float:
    """How far a point is outside the box whose corners are at two offsets of an array."""
    gap = splat(0.0)
    for k in range(0, len(point), WIDTH):
        x = load(point, k)
        gap = lanes.maximum(gap, lanes.maximum(load(array, low + k) - x, x - load(array, high + k)))
    return lanes.greatest(gap)


@step
def fill_bound(w: Workspace, routes: Routes, a: np.ndarray, b: np.ndarray) -> float:
    """Let each surplus of ``a`` fill its nearest deficits, as if no other surplus did."""
    for k in range(0, len(a), WIDTH):
        store(w.surplus, k, load(a, k) - load(b, k))
        store(w.deficit, k, lanes.maximum(load(b, k) - load(a, k), 0.0))
    (bins, width), total = routes.nearest.shape, 0.0
    for node in range(list_nodes(w, w.surplus, bins, np.intp(0))[0]):
        row, left = get(w.bin, node) * width, get(w.mass, node)
        for first in range(0, width, _STRIDE):
            for rank in range(_STRIDE):
                amount = min(left, get(w.deficit, get(routes.nearest, row + first + rank)))
                total += amount * get(routes.costs, row + first + rank)
                left -= amount
            if left <= 0:
                break
    return total
