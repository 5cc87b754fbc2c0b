"""The loops of the formulas for trees and lines, in Numba."""

from typing import NamedTuple, TypeAlias

import numpy as np

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import kernel, step
from bayesda._kernels.simd_float64 import WIDTH, Four, Lanes, load, splat, store
from bayesda._transport.formula import Encoded

# The loops of the distance on a tree.
#
# With xₑ = wₑ aₑ and yₑ = wₑ bₑ, the distance is computed as
#
#     Σₑ |xₑ − yₑ| = (Σₑ xₑ − S) + (Σₑ yₑ − S),  where S = Σₑ min(xₑ, yₑ).
#
# An edge adds nothing to the overlap S unless both rows have mass below it, so sparse rows skip
# most of the tree. Every sum runs over the edges in ascending order. That makes S no greater than
# either total even after rounding, so no distance is negative, and equal rows are exactly 0 apart.

#: One row is compared with this many at once. Their overlaps fill eight vector registers.
PANEL = 8 * WIDTH
_HALF = 4 * WIDTH


@kernel
def add_ancestors(parents: np.ndarray, values: np.ndarray) -> None:
    """Add to each node's value those of all the nodes above it."""
    for node in range(len(parents) - 2, -1, -1):
        values[node] += values[parents[node]]


@kernel
def add_descendants(parents: np.ndarray, values: np.ndarray) -> None:
    """Add to each node's value those of all the nodes below it."""
    for node in range(len(parents) - 1):
        values[parents[node]] += values[node]


@kernel
def encode(
    parents: np.ndarray,
    lengths: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    bins: np.ndarray,
    masses: np.ndarray,
    below: np.ndarray,
    marks: np.ndarray,
    out: Encoded,
) -> int:
    """Encode rows for as long as ``out`` surely has room, and return how many.

    The rows are in compressed sparse form or, if ``bins`` is empty, dense. ``below`` holds the mass
    below each node, and ``marks`` has a bit for each node that has any. Both are left as zeros.
    """
    size = 0
    for row in range(len(starts) - 1):
        if size + len(parents) > len(out.values):
            return row
        for cell in range(starts[row], starts[row + 1]):
            mass = masses[cell]
            node = nodes[bins[cell] if len(bins) else cell - starts[row]]
            below[node] = mass
            marks[node >> 6] |= np.int64(mass > 0) << (node & 63)
        out.starts[row] = size
        size, out.totals[row] = _climb(parents, lengths, below, marks, out, size)
        out.stops[row] = size
    return len(starts) - 1


@step
def _climb(
    parents: np.ndarray,
    lengths: np.ndarray,
    below: np.ndarray,
    marks: np.ndarray,
    out: Encoded,
    size: int,
) -> tuple[int, float]:
    """Pass one row's mass up the tree, and list it from ``size`` on. Return the end and the total.

    A parent has a higher number than its child, so it is marked before the scan reaches it.
    """
    total = 0.0
    for word in range(len(marks)):
        waiting = marks[word]
        while waiting:
            node = 64 * word + f64.lowest_bit(waiting)
            parent = parents[node]
            mass = below[node]
            below[parent] += mass
            below[node] = 0.0
            mark = np.int64(1) << (parent & 63)
            if parent >> 6 == word:
                waiting |= mark
            else:
                marks[parent >> 6] |= mark
            waiting &= waiting - 1
            value = mass * lengths[node]
            out.places[size] = node
            out.values[size] = value
            size += value > 0
            total += value
        marks[word] = 0
    return size, total


class Workspace(NamedTuple):
    """One thread's room for a *panel*: a run of edges of ``PANEL`` rows, laid side by side."""

    #: Each edge's line of the panel. An edge that none of its rows has gets line 0, which is zeros.
    slots: np.ndarray
    #: Each line's edge.
    edges: np.ndarray
    panel: np.ndarray
    #: For each row of ``a``, its overlaps so far with the panel's rows.
    overlaps: np.ndarray
    #: The next entry to be read, for each row of ``a`` and for each row of the panel.
    a_next: np.ndarray
    b_next: np.ndarray


@kernel
def solve_tile(
    w: Workspace, a: Encoded, b: Encoded, run: int, upper: bool, out: np.ndarray
) -> None:
    """Write the distances from ``a`` to ``b``. A panel spans ``run`` edges, to fit the cache."""
    for first in range(0, len(b.starts), PANEL):
        columns = min(PANEL, len(b.starts) - first)
        rows = first + columns if upper else len(a.starts)
        for column in range(columns):
            w.b_next[column] = b.starts[first + column]
        for row in range(rows):
            w.a_next[row] = a.starts[row]
        for at in range(0, rows * PANEL, WIDTH):
            store(w.overlaps, at, splat(0.0))
        for end in range(run, len(w.slots) + run, run):
            lines = _fill_panel(w, b, first, columns, end)
            for row in range(rows):
                _add_overlaps(w, a, row, end)
            _clear_panel(w, lines)
        for row in range(rows):
            for column in range(columns):
                overlap = w.overlaps[row * PANEL + column]
                distance = (a.totals[row] - overlap) + (b.totals[first + column] - overlap)
                out[row, first + column] = distance


@step
def _fill_panel(w: Workspace, b: Encoded, first: int, columns: int, end: int) -> int:
    """Lay out some rows' entries up to the edge ``end``, and return how many lines they take."""
    lines = 1
    for column in range(columns):
        entry, stop = w.b_next[column], b.stops[first + column]
        while entry < stop and b.places[entry] < end:
            edge = b.places[entry]
            if not w.slots[edge]:
                w.slots[edge], w.edges[lines] = lines, edge
                lines += 1
            w.panel[w.slots[edge] * PANEL + column] = b.values[entry]
            entry += 1
        w.b_next[column] = entry
    return lines


@step
def _clear_panel(w: Workspace, lines: int) -> None:
    for line in range(1, lines):
        w.slots[w.edges[line]] = 0
        for at in range(line * PANEL, (line + 1) * PANEL, WIDTH):
            store(w.panel, at, splat(0.0))


@step
def _add_overlaps(w: Workspace, a: Encoded, row: int, end: int) -> None:
    """Add one row's overlaps with the panel, over its entries up to the edge ``end``."""
    left = _load_four(w.overlaps, row * PANEL)
    right = _load_four(w.overlaps, row * PANEL + _HALF)
    entry, stop = w.a_next[row], a.stops[row]
    while entry < stop and a.places[entry] < end:
        line = w.slots[a.places[entry]] * PANEL
        value = splat(a.values[entry])
        left = _plus_least(left, _load_four(w.panel, line), value)
        right = _plus_least(right, _load_four(w.panel, line + _HALF), value)
        entry += 1
    w.a_next[row] = entry
    _store_four(w.overlaps, row * PANEL, left)
    _store_four(w.overlaps, row * PANEL + _HALF, right)


@step
def _load_four(array: np.ndarray, at: int) -> Four[Lanes]:
    return (
        load(array, at),
        load(array, at + WIDTH),
        load(array, at + 2 * WIDTH),
        load(array, at + 3 * WIDTH),
    )


@step
def _store_four(array: np.ndarray, at: int, x: Four[Lanes]) -> None:
    store(array, at, x[0])
    store(array, at + WIDTH, x[1])
    store(array, at + 2 * WIDTH, x[2])
    store(array, at + 3 * WIDTH, x[3])


@step
def _plus_least(sums: Four[Lanes], x: Four[Lanes], y: Lanes) -> Four[Lanes]:
    return (
        sums[0] + f64.minimum(y, x[0]),
        sums[1] + f64.minimum(y, x[1]),
        sums[2] + f64.minimum(y, x[2]),
        sums[3] + f64.minimum(y, x[3]),
    )


@kernel
def solve_pairs(a: Encoded, b: Encoded, out: np.ndarray) -> None:
    """Write the distance between each two matching rows, by merging their lists of edges."""
    for row in range(len(out)):
        i, j = a.starts[row], b.starts[row]
        overlap = 0.0
        while i < a.stops[row] and j < b.stops[row]:
            ours, theirs = a.places[i], b.places[j]
            if ours == theirs:
                overlap += min(a.values[i], b.values[j])
            i += ours <= theirs
            j += theirs <= ours
        out[row] = (a.totals[row] - overlap) + (b.totals[row] - overlap)


@kernel
def match(
    parents: np.ndarray, excess: np.ndarray, links: np.ndarray, ends: np.ndarray, masses: np.ndarray
) -> int:
    """List an optimal plan's source nodes, target nodes and masses, and return how many.

    Each node keeps a linked list of the nodes below it that still have an excess, all of one sign.
    When its list reaches its parent's, opposite signs cancel, and what is left is joined on.
    """
    heads, tails, following = links[0], links[1], links[2]
    for node in range(len(parents)):
        heads[node] = tails[node] = node if excess[node] else -1
        following[node] = -1
    count = 0
    for node in range(len(parents) - 1):
        parent = parents[node]
        ours, theirs = heads[node], heads[parent]
        while ours >= 0 and theirs >= 0 and (excess[ours] > 0) != (excess[theirs] > 0):
            source, target = (ours, theirs) if excess[ours] > 0 else (theirs, ours)
            mass = min(excess[source], -excess[target])
            ends[0, count], ends[1, count], masses[count] = source, target, mass
            count += 1
            excess[source] -= mass
            excess[target] += mass
            if excess[ours] == 0:
                ours = following[ours]
            if excess[theirs] == 0:
                theirs = following[theirs]
        heads[parent] = theirs if theirs >= 0 else ours
        if ours >= 0:
            if theirs >= 0:
                following[tails[parent]] = ours
            tails[parent] = tails[node]
    return count


# The loops of the distance along a tree's chains.


@kernel
def solve_chain_tile(
    tops: np.ndarray, heights: np.ndarray, a: Encoded, b: Encoded, upper: bool, out: np.ndarray
) -> None:
    """Write the distances from ``a`` to ``b``."""
    for row in range(len(a.starts)):
        for column in range(row if upper else 0, len(b.starts)):
            out[row, column] = _merge(tops, heights, a, row, b, column)


@kernel
def solve_chain_pairs(
    tops: np.ndarray, heights: np.ndarray, a: Encoded, b: Encoded, out: np.ndarray
) -> None:
    """Write the distance between each two matching rows."""
    for row in range(len(out)):
        out[row] = _merge(tops, heights, a, row, b, row)


@step
def _merge(
    tops: np.ndarray, heights: np.ndarray, a: Encoded, row: int, b: Encoded, column: int
) -> float:
    """Carry the difference of two rows up each chain, and return what that costs."""
    i, j = a.starts[row], b.starts[column]
    top, height, excess, cost = -1, 0.0, 0.0, 0.0
    while i < a.stops[row] or j < b.stops[column]:
        ours = a.places[i] if i < a.stops[row] else len(tops)
        theirs = b.places[j] if j < b.stops[column] else len(tops)
        node = min(ours, theirs)
        if tops[node] == top:
            cost += abs(excess) * (height - heights[node])
        else:
            cost += abs(excess) * height
            excess = 0.0
        top, height = tops[node], heights[node]
        excess += (a.values[i] if ours == node else 0.0) - (b.values[j] if theirs == node else 0.0)
        i += ours == node
        j += theirs == node
    return cost + abs(excess) * height


@kernel
def accumulate(tops: np.ndarray, rows: Encoded, ends: np.ndarray) -> None:
    """Turn each entry into the mass below its node, and write the node at which that changes."""
    for row in range(len(rows.starts)):
        for entry in range(rows.starts[row], rows.stops[row]):
            node = rows.places[entry]
            ends[entry] = tops[node] + 1
            if entry > rows.starts[row] and tops[rows.places[entry - 1]] == tops[node]:
                rows.values[entry] += rows.values[entry - 1]
                ends[entry - 1] = node


@kernel
def add_runs(
    rows: Encoded, ends: np.ndarray, entries: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """For each edge from an entry's node up to its end, add its value × the edge's factor."""
    for row in range(len(rows.starts)):
        for entry in range(rows.starts[row], rows.stops[row]):
            value = rows.values[entry]
            for edge in range(rows.places[entry], ends[entry]):
                out[row, entries[edge]] += value * factors[edge]


# The loops of the distance on a line under the squared cost.

#: The state of a merge: its entry in each row, the cumulative mass reached, and the cost so far.
_Merge: TypeAlias = tuple[int, int, float, float]

_JUST_BELOW_ONE = 1 - 2.0**-53


@kernel
def accumulate_on_line(rows: Encoded) -> None:
    """Turn each row's masses into their running sum, as a share of their total."""
    for row in range(len(rows.starts)):
        total = 0.0
        for entry in range(rows.starts[row], rows.stops[row]):
            total += rows.values[entry]
            rows.values[entry] = total
        for entry in range(rows.starts[row], rows.stops[row]):
            rows.values[entry] /= total
        rows.totals[row] = total


@kernel
def solve_line_tile(
    points: np.ndarray, a: Encoded, b: Encoded, upper: bool, out: np.ndarray
) -> None:
    """Write the distances from ``a`` to ``b``.

    Each step of a merge has to wait for the one before. So four merges take turns, and the
    processor overlaps them.
    """
    last = len(b.starts) - 1
    for row in range(len(a.starts)):
        for first in range(row if upper else 0, last + 1, 4):
            columns = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            p = _start(a, row, b, columns[0])
            q = _start(a, row, b, columns[1])
            r = _start(a, row, b, columns[2])
            s = _start(a, row, b, columns[3])
            while p[2] < 1 or q[2] < 1 or r[2] < 1 or s[2] < 1:
                p = _advance(points, a, b, p)
                q = _advance(points, a, b, q)
                r = _advance(points, a, b, r)
                s = _advance(points, a, b, s)
            out[row, columns[0]], out[row, columns[1]] = p[3], q[3]
            out[row, columns[2]], out[row, columns[3]] = r[3], s[3]


@kernel
def solve_line_pairs(points: np.ndarray, a: Encoded, b: Encoded, out: np.ndarray) -> None:
    """Write the distance between each two matching rows."""
    for row in range(len(out)):
        merge = _start(a, row, b, row)
        while merge[2] < 1:
            merge = _advance(points, a, b, merge)
        out[row] = merge[3]


@step
def _start(a: Encoded, row: int, b: Encoded, column: int) -> _Merge:
    return a.starts[row], b.starts[column], 0.0, 0.0


@step
def _advance(points: np.ndarray, a: Encoded, b: Encoded, merge: _Merge) -> _Merge:
    """Move the mass up to the next level of either row. A merge that has ended stays as it is."""
    i, j, reached, cost = merge
    ours, theirs = a.values[i], b.values[j]
    level = ours if ours < theirs else theirs
    gap = points[a.places[i]] - points[b.places[j]]
    cost += (level - reached) * (gap * gap)
    passed = level if level < _JUST_BELOW_ONE else _JUST_BELOW_ONE
    return i + (ours <= passed), j + (theirs <= passed), level, cost


# The loop that finds a barycentre on a tree, by pouring mass in where it costs least.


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
