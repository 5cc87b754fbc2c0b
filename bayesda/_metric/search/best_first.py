"""Best-first search: take whatever has the least lower bound, and tighten that bound.

One priority queue holds the tree's nodes and its rows. A row passes through up to four bounds,
cheapest first, and only then is solved. The search ends when the least bound in the queue is above
the k-th distance found, so the answer is that of a full scan.

- ``box_bound``: the largest gap in any 1-Lipschitz potential, for a node's box or a row's point.
- ``near_bound``: each deficit is served from the query's nearest bins. It suits sparse rows.
- ``fill_bound``, once in each direction: the problem with one side's constraints relaxed.
"""

from typing import NamedTuple

import numpy as np

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import kernel, routine, step
from bayesda._kernels.simd_float64 import WIDTH, get, load, splat, store
from bayesda._metric.search.box_tree import BoxTree
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.arc_costs import between
from bayesda._transport.simplex.solver import distance, list_nodes
from bayesda._transport.simplex.workspace import Workspace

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
        gap = f64.maximum(gap, f64.maximum(load(array, low + k) - x, x - load(array, high + k)))
    return f64.greatest(gap)


@step
def fill_bound(w: Workspace, routes: Routes, a: np.ndarray, b: np.ndarray) -> float:
    """Let each surplus of ``a`` fill its nearest deficits, as if no other surplus did."""
    for k in range(0, len(a), WIDTH):
        store(w.surplus, k, load(a, k) - load(b, k))
        store(w.deficit, k, f64.maximum(load(b, k) - load(a, k), 0.0))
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
def find_near(
    w: Workspace, cost: CheckedCost, query: np.ndarray, held: np.ndarray, near: np.ndarray
) -> None:
    """For each bin that rows hold, the costs from the query's nearest others, then their masses."""
    for k in range(len(held)):
        j = get(held, k)
        for rank in range(NEAR):
            near[j, rank], near[j, NEAR + rank] = cost.highest, 0.0
    for node in range(list_nodes(w, query, len(query), np.intp(0))[0]):
        i = get(w.bin, node)
        for k in range(len(held)):
            j = get(held, k)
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


# An entry of the queue is 4 × number + kind: a node, or a row after each of its three bounds.
_NODE, _EMBEDDED, _FILLED_ONE_WAY, _FILLED = 0, 1, 2, 3


class Scratch(NamedTuple):
    """One thread's binary heap, and room for one dense row."""

    keys: np.ndarray
    entries: np.ndarray
    row: np.ndarray
    held: np.ndarray  # the bins that some row holds
    near: np.ndarray  # what ``find_near`` fills; empty if that bound is not used


@kernel
def search(
    w: Workspace,
    scratch: Scratch,
    tree: BoxTree,
    cost: CheckedCost,
    routes: Routes,
    queries: np.ndarray,
    points: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Fill each query's line of results, which starts as the radius with an index past the end."""
    # The slack is far above the rounding of float32 points, so that ties survive. The bounds are
    # for a cost that has been raised until nothing is negative, so it also allows for that.
    raised = max(-cost.lowest, 0.0)
    slack = raised + 1e-6 * (cost.highest + raised) + 1e-36
    rows, width, leaves = len(tree.starts) - 1, points.shape[1], len(tree.boxes) // 2
    per_leaf = len(tree.order) // leaves
    first_kind = _EMBEDDED if len(routes.nearest) else _FILLED  # filling needs routes
    for q in range(len(queries)):
        point, found = points[q], 0
        if len(scratch.near):
            find_near(w, cost, queries[q], scratch.held, scratch.near)
        size = _push(scratch, np.intp(0), 0.0, np.intp(4 + _NODE))
        while size and get(scratch.keys, 0) <= distances[q, -1] + slack:
            reach, (number, kind) = distances[q, -1] + slack, divmod(get(scratch.entries, 0), 4)
            size = _pop(scratch, size)
            if kind == _NODE and number < leaves:
                for child in range(2 * number, 2 * number + 2):
                    bound = box_bound(point, tree.boxes, 2 * child * width, (2 * child + 1) * width)
                    if bound <= reach:
                        size = _push(scratch, size, bound, 4 * child + _NODE)
            elif kind == _NODE:
                for at in range((number - leaves) * per_leaf, (number - leaves + 1) * per_leaf):
                    bound = box_bound(point, tree.points, at * width, at * width)
                    row = get(tree.order, at)
                    if bound > reach or row >= rows:
                        continue
                    if len(scratch.near):
                        bound = max(bound, near_bound(tree, row, queries[q], scratch.near))
                    if bound <= reach:
                        size = _push(scratch, size, bound, 4 * row + first_kind)
            elif kind == _FILLED:
                exact = distance(w, cost, queries[q], _row(tree, number, scratch.row))
                found = _insert(indices[q], distances[q], found, number, exact)
            else:
                a, b = queries[q], _row(tree, number, scratch.row)
                a, b = (a, b) if kind == _FILLED_ONE_WAY else (b, a)
                bound = fill_bound(w, routes, a, b)
                if bound <= reach:
                    size = _push(scratch, size, bound, 4 * number + kind + 1)


@step
def _row(tree: BoxTree, number: int, out: np.ndarray) -> np.ndarray:
    for k in range(0, len(out), WIDTH):
        store(out, k, 0.0)
    for cell in range(tree.starts[number], tree.starts[number + 1]):
        out[get(tree.bins, cell)] = get(tree.shares, cell)
    return out


@step
def _insert(indices: np.ndarray, distances: np.ndarray, found: int, row: int, value: float) -> int:
    """Keep the results sorted by distance, then by row."""
    at = min(found, len(indices) - 1)
    if (value, row) > (distances[at], indices[at]):
        return found
    while at > 0 and (value, row) < (distances[at - 1], indices[at - 1]):
        indices[at], distances[at] = indices[at - 1], distances[at - 1]
        at -= 1
    indices[at], distances[at] = row, value
    return found + 1


@step
def _push(heap: Scratch, size: int, key: float, entry: int) -> int:
    at = size
    while at > 0 and key < get(heap.keys, (at - 1) >> 1):
        parent = (at - 1) >> 1
        heap.keys[at], heap.entries[at] = get(heap.keys, parent), get(heap.entries, parent)
        at = parent
    heap.keys[at], heap.entries[at] = key, entry
    return size + 1


@step
def _pop(heap: Scratch, size: int) -> int:
    size -= 1
    key, at = get(heap.keys, size), np.intp(0)
    while 2 * at + 1 < size:
        child = 2 * at + 1 + (get(heap.keys, 2 * at + 2) < get(heap.keys, 2 * at + 1))
        if key <= get(heap.keys, child):
            break
        heap.keys[at], heap.entries[at] = get(heap.keys, child), get(heap.entries, child)
        at = child
    heap.keys[at], heap.entries[at] = key, get(heap.entries, size)
    return size
