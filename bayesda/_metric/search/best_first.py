"""Best-first search: take whatever has the least lower bound, and tighten that bound.

One priority queue holds the tree's nodes and its rows. A row passes through up to five bounds,
cheapest first, and only then is solved. The search ends when the least bound in the queue is above
the k-th distance found, so the answer is that of a full scan.

- ``box_bound``: the largest gap in any 1-Lipschitz potential, for a node's box or a row's point.
- Then, under a matrix of few bins, ``field_bound``, with one c-transform and then with two.
- Or, for many bins and for coordinates, the dual ``bounds``.
"""

from typing import NamedTuple

import numpy as np

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import kernel, step
from bayesda._kernels.simd_float64 import WIDTH, load, splat, store
from bayesda._metric.search import bounds
from bayesda._metric.search.bounds import CostTable, Field, dual_bound, field_bound, nearest_bound
from bayesda._metric.search.box_tree import BoxTree
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.solver import distance, list_nodes
from bayesda._transport.simplex.workspace import Workspace


@step
def box_bound(point: np.ndarray, array: np.ndarray, low: int, high: int) -> float:
    """Return how far a point is outside a box, whose corners are at two offsets of an array."""
    gap = splat(0.0)
    for k in range(0, len(point), WIDTH):
        x = load(point, k)
        gap = f64.maximum(gap, f64.maximum(load(array, low + k) - x, x - load(array, high + k)))
    return f64.greatest(gap)


# An entry of the queue is 8 × position + kind: a node, or a row before one of its three stages of
# bounds, or a row that has passed them all. A row's position is its place in ``tree.order``.
_NODE, _FIRST, _LAST, _BOUNDED = 0, 1, 3, 4
# How many rounds ``dual_bound`` makes at each stage.
_ROUNDS = (0, 1, 3)


class Scratch(NamedTuple):
    """One thread's binary heap, room for one dense row, and what the bounds need."""

    keys: np.ndarray
    entries: np.ndarray
    row: np.ndarray  # all zero between uses
    point: np.ndarray  # the query's
    table: CostTable
    field: Field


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
    queries: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Improve each query's line of results. An empty place has the radius, and ``len(wanted)``."""
    for q in range(len(queries)):
        results = indices[q], distances[q]
        _answer(w, scratch, tree, chosen, cost, queries[q], results)


@step
def _answer(
    w: Workspace,
    scratch: Scratch,
    tree: BoxTree,
    chosen: Chosen,
    cost: CheckedCost,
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
    table, field = scratch.table, scratch.field
    indices, distances = results
    last = len(distances) - 1
    m = _embed(w, tree, query, point)
    lanes = 0
    found = 0
    while found < len(indices) and indices[found] < len(wanted):
        found += 1
    if len(table.held):
        lanes = bounds.fill(table, w, m)
    else:
        for k in range(len(query)):
            field.query[k] = query[k]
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
                _scatter(tree, row, field.row, 1.0)
                for k in range(width):
                    field.field[k] = point[k] - tree.points.flat[position * width + k]
                bound = field_bound(w, field, table.cost, kind > _FIRST, reach)
                kind = _FIRST if kind == _FIRST else _LAST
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
