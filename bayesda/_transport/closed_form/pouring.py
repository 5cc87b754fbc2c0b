"""The loop that finds a barycentre on a tree, by pouring mass in where it costs least."""

from typing import NamedTuple

import numpy as np

from bayesda._kernels.compiling import kernel, step


class Family(NamedTuple):
    """A tree's nodes, and the cheapest way down from each."""

    parents: np.ndarray
    children: np.ndarray  # node by node
    first_child: np.ndarray  # where each node's children begin, and where the last one's end
    own: np.ndarray  # 0 for a node that is a bin, and otherwise inf
    price: np.ndarray  # of more mass below the node, with that of its own edge
    way: np.ndarray  # the child that offers it, or the node itself


class Slopes(NamedTuple):
    """What more mass below each edge costs. That rises at the level of each row's own mass."""

    now: np.ndarray
    next: np.ndarray  # each edge's first level that has not been reached
    stops: np.ndarray
    levels: np.ndarray
    rises: np.ndarray


@kernel
def pour(family: Family, slopes: Slopes, below: np.ndarray, out: np.ndarray) -> None:
    """Add a unit of mass to the nodes, a level at a time. ``below`` must start as zeros."""
    root = len(out) - 1
    for node in range(root + 1):
        _choose(family, slopes, node)
    while below[root] < 1:
        node, full, room = root, root, 1 - below[root]
        while family.way[node] != node:
            node = family.way[node]
            at = slopes.next[node]
            if at < slopes.stops[node] and slopes.levels[at] - below[node] < room:
                full, room = node, max(slopes.levels[at] - below[node], 0.0)
        out[node] += room
        if full == root:
            return
        slopes.now[full] += slopes.rises[slopes.next[full]]
        slopes.next[full] += 1
        while node != root:
            below[node] += room
            _choose(family, slopes, node)
            node = family.parents[node]
        below[root] += room
        _choose(family, slopes, root)


@step
def _choose(family: Family, slopes: Slopes, node: int) -> None:
    """Find a node's cheapest way down, from those of its children."""
    way, price = node, family.own[node]
    for k in range(family.first_child[node], family.first_child[node + 1]):
        child = family.children[k]
        if family.price[child] < price:
            way, price = child, family.price[child]
    family.way[node], family.price[node] = way, price + slopes.now[node]
