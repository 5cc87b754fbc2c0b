"""The loops of the distance on a tree.

With xₑ = wₑ aₑ and yₑ = wₑ bₑ, the distance is computed as

    Σₑ |xₑ − yₑ| = (Σₑ xₑ − S) + (Σₑ yₑ − S),  where S = Σₑ min(xₑ, yₑ).

An edge adds nothing to the overlap S unless both rows have mass below it, so sparse rows skip most
of the tree. Every sum runs over the edges in ascending order. That makes S no greater than either
total even after rounding, so no distance is negative, and equal rows are exactly 0 apart.
"""

from typing import NamedTuple

import numpy as np

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import kernel, step
from bayesda._kernels.simd_float64 import WIDTH, Four, Lanes, load, splat, store
from bayesda._transport.closed_form.form import Encoded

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
