"""Lower bounds on the distance from a query, cheapest first."""

from typing import NamedTuple

import numpy as np

from bayesda._base import lanes
from bayesda._base.compiling import step
from bayesda._base.lanes import WIDTH, get, load, padded, splat, store
from bayesda._transport.simplex import list_nodes
from bayesda._transport.tree import Workspace


class Routes(NamedTuple):
    """A metric, and for each bin the others from nearest to furthest."""

    metric: np.ndarray
    nearest: np.ndarray


def routes(metric: np.ndarray) -> Routes:
    """Sort a metric's rows."""
    return Routes(metric, np.argsort(metric, axis=1, kind="stable").astype(np.int16))


@step
def box_bound(point: np.ndarray, array: np.ndarray, low: int, high: int) -> float:
    """How far a point is outside the box whose corners are at two offsets of an array."""
    gap = splat(0.0)
    for k in range(0, len(point), WIDTH):
        x = load(point, k)
        gap = lanes.maximum(gap, lanes.maximum(load(array, low + k) - x, x - load(array, high + k)))
    return lanes.greatest(gap)


@step
def fill_bound(w: Workspace, routes: Routes, a: np.ndarray, b: np.ndarray, enough: float) -> float:
    """Let each surplus fill its nearest deficits as if no other did; then the reverse."""
    for k in range(0, len(a), WIDTH):
        store(w.surplus, k, lanes.maximum(load(a, k) - load(b, k), 0.0))
        store(w.deficit, k, lanes.maximum(load(b, k) - load(a, k), 0.0))
    bins = len(routes.metric)
    n = list_nodes(w, w.deficit, bins, np.intp(0))[0]
    m = list_nodes(w, w.surplus, bins, padded(n))[0]
    bound = _fill(w, routes, padded(n), m, w.deficit)
    return bound if bound > enough else max(bound, _fill(w, routes, np.intp(0), n, w.surplus))


@step
def _fill(w: Workspace, routes: Routes, first: int, count: int, room: np.ndarray) -> float:
    bins, total = len(routes.metric), 0.0
    for node in range(first, first + count):
        row, left = get(w.bin, node) * bins, get(w.mass, node)
        for rank in range(bins):
            j = get(routes.nearest, row + rank)
            amount = min(left, get(room, j))
            total += amount * get(routes.metric, row + j)
            left -= amount
            if left <= 0:
                break
    return total
