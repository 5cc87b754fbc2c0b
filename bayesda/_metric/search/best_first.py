"""Best-first search: take whatever has the least lower bound, and tighten that bound.

One priority queue holds the tree's nodes and its rows. A row passes through up to five bounds,
cheapest first, and only then is solved. The search ends when the least bound in the queue is above
the k-th distance found, so the answer is that of a full scan.

- ``box_bound``: the largest gap in any 1-Lipschitz potential, for a node's box or a row's point.
- Then, for dense rows under a matrix, ``fill_bound``, once in each direction: the problem with one
  side's constraints relaxed.
- Or, for sparse rows and for coordinates, those of ``dual_bounds``.
"""

from typing import NamedTuple

import numpy as np

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import kernel, step
from bayesda._kernels.simd_float64 import WIDTH, load, splat, store
from bayesda._metric.search import cost_table
from bayesda._metric.search.box_tree import BoxTree
from bayesda._metric.search.cost_table import CostTable
from bayesda._metric.search.dual_bounds import dual_bound, nearest_bound
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.solver import distance, list_nodes
from bayesda._transport.simplex.workspace import Workspace

# The test for being done is hard to predict, so it is made only after this many bins.
_STRIDE = 4


class Routes(NamedTuple):
    """For each bin, the others from nearest to furthest, padded with itself."""

    nearest: np.ndarray
    costs: np.ndarray


def routes(metric: np.ndarray) -> Routes:
    """Sort each row of a metric's matrix."""
    bins = len(metric)
    if not bins:
        return Routes(np.zeros((0, 0), np.int16), metric)
    others = np.argsort(metric - np.eye(bins), axis=1, kind="stable")[:, 1:]
    itself = np.tile(np.arange(bins)[:, None], -(bins - 1) % _STRIDE)
    nearest = np.hstack([others, itself])
    return Routes(nearest.astype(np.int16), np.take_along_axis(metric, nearest, axis=1))


@step
def box_bound(point: np.ndarray, array: np.ndarray, low: int, high: int) -> float:
    """Return how far a point is outside a box, whose corners are at two offsets of an array."""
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
    for node in range(list_nodes(w, w.surplus, bins, 0)[0]):
        row = w.bin[node] * width
        left = w.mass[node]
        for first in range(0, width, _STRIDE):
            for rank in range(_STRIDE):
                amount = min(left, w.deficit[routes.nearest.flat[row + first + rank]])
                total += amount * routes.costs.flat[row + first + rank]
                left -= amount
            if left <= 0:
                break
    return total


# An entry of the queue is 8 × position + kind: a node, or a row before one of its three stages of
# bounds, or a row that has passed them all. A row's position is its place in ``tree.order``.
_NODE, _FIRST, _LAST, _BOUNDED = 0, 1, 3, 4
# How many rounds ``dual_bound`` makes at each stage.
_ROUNDS = (0, 1, 3)


class Scratch(NamedTuple):
    """One thread's binary heap, room for one dense row, and its table of costs."""

    keys: np.ndarray
    entries: np.ndarray
    row: np.ndarray  # all zero between uses
    point: np.ndarray  # the query's
    table: CostTable


class Chosen(NamedTuple):
    """Which of a tree's rows to search."""

    numbers: np.ndarray  # what the rows are known by, in ``tree.order``
    wanted: np.ndarray  # a mask on those numbers
    leaves: int  # the level with so many nodes is the last; with few rows wanted, it is higher up


@kernel
def search(
    w: Workspace,
    scratch: Scratch,
    tree: BoxTree,
    chosen: Chosen,
    cost: CheckedCost,
    routes: Routes,
    queries: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Improve each query's line of results. An empty place has the radius, and ``len(wanted)``."""
    for q in range(len(queries)):
        results = indices[q], distances[q]
        _answer(w, scratch, tree, chosen, cost, routes, queries[q], results)


@step
def _answer(
    w: Workspace,
    scratch: Scratch,
    tree: BoxTree,
    chosen: Chosen,
    cost: CheckedCost,
    routes: Routes,
    query: np.ndarray,
    results: tuple[np.ndarray, np.ndarray],
) -> None:
    """Answer one query."""
    # The slack is far above the rounding of float32 points, so that ties survive. The bounds are
    # for a cost that has been raised until nothing is negative, so it also allows for that,
    # and for the dust that crosses a wall for nothing.
    raised = max(-cost.lowest, 0.0)
    slack = raised + (1e-6 + cost.noise) * (cost.highest + raised) + 1e-36
    rows = len(tree.starts) - 1
    width = len(scratch.point)
    numbers, wanted, leaves = chosen.numbers, chosen.wanted, chosen.leaves
    per_leaf = len(tree.order) // leaves
    point = scratch.point
    table = scratch.table
    indices, distances = results
    last = len(distances) - 1
    m = _embed(w, tree, query, point)
    lanes = 0
    found = 0
    while found < len(indices) and indices[found] < len(wanted):
        found += 1
    if len(table.held):
        lanes = cost_table.fill(table, w, cost, m)
    size = _push(scratch, 0, 0.0, 8 + _NODE)
    while size and scratch.keys[0] <= distances[last] + slack:
        reach = distances[last] + slack
        (position, kind) = divmod(scratch.entries[0], 8)
        size = _pop(scratch, size)
        if kind == _NODE and position < leaves:
            for child in range(2 * position, 2 * position + 2):
                bound = box_bound(point, tree.boxes, 2 * child * width, (2 * child + 1) * width)
                if bound <= reach:
                    size = _push(scratch, size, bound, 8 * child + _NODE)
        elif kind == _NODE:
            for at in range((position - leaves) * per_leaf, (position - leaves + 1) * per_leaf):
                if not wanted[numbers[at]]:
                    continue
                bound = box_bound(point, tree.points, at * width, at * width)
                row = tree.order[at]
                if bound > reach or row >= rows:
                    continue
                if lanes:
                    bound = max(bound, nearest_bound(table, tree, row, query))
                if bound <= reach:
                    size = _push(scratch, size, bound, 8 * at + _FIRST)
        elif kind == _BOUNDED:
            row = tree.order[position]
            exact = distance(w, cost, query, _scatter(tree, row, scratch.row, 1.0))
            _scatter(tree, row, scratch.row, 0.0)
            found = _insert(indices, distances, found, numbers[position], exact)
        else:
            row = tree.order[position]
            if lanes:
                bound = dual_bound(table, lanes, tree, row, query, _ROUNDS[kind - _FIRST], reach)
            else:
                a = query
                b = _scatter(tree, row, scratch.row, 1.0)
                a, b, kind = (b, a, kind) if kind == _FIRST else (a, b, _LAST)
                bound = fill_bound(w, routes, a, b)
                _scatter(tree, row, scratch.row, 0.0)
            if bound <= reach:
                size = _push(scratch, size, bound, 8 * position + kind + 1)


@step
def _embed(w: Workspace, tree: BoxTree, query: np.ndarray, point: np.ndarray) -> int:
    """Find the query's point. Its bins are left as the workspace's nodes; return how many."""
    m = list_nodes(w, query, len(query), 0)[0]
    for k in range(0, len(point), WIDTH):
        total = splat(0.0)
        for node in range(m):
            total = total + load(tree.anchors, w.bin[node] * len(point) + k) * w.mass[node]
        store(point, k, total)
    return m


@step
def _scatter(tree: BoxTree, number: int, out: np.ndarray, factor: float) -> np.ndarray:
    """Write a stored row, times a factor, into a dense one. A factor of 0 clears it again."""
    for cell in range(tree.starts[number], tree.starts[number + 1]):
        out[tree.bins[cell]] = tree.shares[cell] * factor
    return out


@step
def _insert(indices: np.ndarray, distances: np.ndarray, found: int, row: int, value: float) -> int:
    """Insert a row into the results, which stay sorted by distance and then by row."""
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
    """Add an entry to the heap, and return its new size."""
    at = size
    while at > 0 and key < heap.keys[(at - 1) >> 1]:
        parent = (at - 1) >> 1
        heap.keys[at], heap.entries[at] = heap.keys[parent], heap.entries[parent]
        at = parent
    heap.keys[at], heap.entries[at] = key, entry
    return size + 1


@step
def _pop(heap: Scratch, size: int) -> int:
    """Remove the heap's least entry, and return its new size."""
    size -= 1
    key, at = heap.keys[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1 + (heap.keys[2 * at + 2] < heap.keys[2 * at + 1])
        if key <= heap.keys[child]:
            break
        heap.keys[at], heap.entries[at] = heap.keys[child], heap.entries[child]
        at = child
    heap.keys[at], heap.entries[at] = key, heap.entries[size]
    return size
