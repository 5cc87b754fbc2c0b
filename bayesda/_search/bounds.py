"""Lower bounds on the distance from a query, cheapest first."""

from typing import NamedTuple

import numpy as np

from bayesda._kernels import lanes
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.lanes import WIDTH, get, load, splat, store
from bayesda._search.box_tree import BoxTree
from bayesda._transport.cost import Cost
from bayesda._transport.gathering import between
from bayesda._transport.simplex import list_nodes
from bayesda._transport.workspace import Workspace

NEAR = 4  # of the query's bins, that each bin may draw on
_STRIDE = 4  # bins tried between tests for being done, since the test is hard to predict


class Routes(NamedTuple):
    """For each bin, the others from nearest to furthest, padded with itself."""

    nearest: np.ndarray
    costs: np.ndarray


def routes(metric: np.ndarray) -> Routes:
    """Sort a metric's rows."""
    if not (bins := len(metric)):
        return Routes(np.zeros((0, 0), np.int16), metric)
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


@routine
def find_near(w: Workspace, cost: Cost, query: np.ndarray, near: np.ndarray) -> None:
    """For each bin, the costs from the query's nearest other bins, then their masses."""
    for j in range(len(near)):
        for rank in range(NEAR):
            near[j, rank], near[j, NEAR + rank] = cost.highest, 0.0
    for node in range(list_nodes(w, query, len(query), np.intp(0))[0]):
        i = get(w.bin, node)
        for j in range(len(near)):
            price, rank = between(cost, i, j), NEAR - 1
            if i != j and price < near[j, rank]:
                while rank and price < near[j, rank - 1]:
                    near[j, rank], near[j, NEAR + rank] = (
                        near[j, rank - 1],
                        near[j, NEAR + rank - 1],
                    )
                    rank -= 1
                near[j, rank], near[j, NEAR + rank] = price, get(w.mass, node)


@step
def near_bound(tree: BoxTree, row: int, query: np.ndarray, near: np.ndarray) -> float:
    """Let each of a row's deficits draw on the query's nearest bins (Atasu and Mittelholzer, 2019).

    It takes a step for each of the row's cells, however many bins there are.
    """
    total = 0.0
    for cell in range(get(tree.starts, row), get(tree.starts, row + 1)):
        j = np.intp(get(tree.bins, cell))
        left, at = max(get(tree.shares, cell) - get(query, j), 0.0), 2 * NEAR * j
        for rank in range(NEAR - 1):
            amount = min(left, get(near, at + NEAR + rank))
            total += amount * get(near, at + rank)
            left -= amount
        total += left * get(near, at + NEAR - 1)
    return total
