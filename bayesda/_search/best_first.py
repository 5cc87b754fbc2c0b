"""Best-first search. A row is solved only if its best bound cannot rule it out."""

from typing import NamedTuple

import numpy as np

from bayesda._kernels.compiling import kernel, step
from bayesda._kernels.lanes import WIDTH, get, store
from bayesda._search.bounds import Routes, box_bound, fill_bound, find_near, near_bound
from bayesda._search.box_tree import BoxTree
from bayesda._transport.cost import Cost
from bayesda._transport.simplex import distance
from bayesda._transport.workspace import Workspace

# An entry of the queue is 4 × number + kind: a node, or a row after each of its three bounds.
_NODE, _EMBEDDED, _FILLED_ONE_WAY, _FILLED = 0, 1, 2, 3


class Scratch(NamedTuple):
    """One thread's binary heap, and room for one dense row."""

    keys: np.ndarray
    entries: np.ndarray
    row: np.ndarray
    near: np.ndarray  # what ``find_near`` fills; empty if that bound is not used


@kernel
def search(
    w: Workspace,
    scratch: Scratch,
    tree: BoxTree,
    cost: Cost,
    routes: Routes,
    queries: np.ndarray,
    points: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Fill each query's line of results, which starts as the radius with an index past the end."""
    slack = 1e-6 * cost.highest  # far above the rounding of float32 points, so ties survive
    rows, width, leaves = len(tree.starts) - 1, points.shape[1], len(tree.boxes) // 2
    per_leaf = len(tree.order) // leaves
    first_kind = _FILLED if len(cost.points) else _EMBEDDED  # filling needs a matrix
    for q in range(len(queries)):
        point, found = points[q], 0
        if len(scratch.near):
            find_near(w, cost, queries[q], scratch.near)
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
