"""The simplex of ``basis`` for large problems, where bit sets of paths would be too long.

The tree is kept as a walk round it, in which each slot has two places, one for each direction,
and each node has one. What lies between a slot's two places is on one side of it. A pivot cuts a
stretch out of the walk, rotates it and puts it back elsewhere (Henzinger and King, 1999), so it
only adds one of three numbers to each place, many at a time.

Only a shortlist of each source's arcs is priced (Gottschlich and Schuhmacher, 2014). The lists
are drawn up again from all the arcs, until the best of those gains nothing.
"""

from typing import Any

import numpy as np

from bayesda._kernels import lanes, places
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.lanes import WIDTH, get, load, padded, splat, store
from bayesda._transport.basis import FAR, TAG, start, tagged
from bayesda._transport.workspace import BLOCK, SHORTLIST, Workspace

_TIE = 4.5  # as in ``basis``, but between whole numbers, so that no tag can tip it
_SWEEPS = 6  # over the lists, before they are drawn up again


@routine
def optimise(w: Workspace, m: int, n: int) -> None:
    """As ``basis.optimise``."""
    width, slots = padded(n), m + n - 1
    span = (slots + 63) & -64
    start(w, m, width, slots)
    _walk(w, m, width, slots, span)
    while _shortlist(w, m, width) < -_TIE:
        first = clean = 0
        for _ in range(_SWEEPS * (m // BLOCK + 1)):
            last = min(first + BLOCK, m)
            best = _price(w, first, last, width)
            if best < -_TIE:
                _enter(w, first * SHORTLIST + (lanes.bits_of(best) & TAG), width, width + m, span)
            clean = 0 if best < -_TIE else clean + last - first
            if clean >= m:
                break
            first = last if last < m else 0


@step
def _walk(w: Workspace, m: int, width: int, slots: int, span: int) -> None:
    """Find potentials, and places: each slot's way to its sink, its way back, then the nodes."""
    length, free = w.left, w.order  # of each node's stretch; its next free place
    for k in range(2 * span + width + m):
        w.place[k] = 0
    for node in range(width + m):
        length[node] = 1
    for slot in range(slots):
        child = get(w.child, slot)
        length[get(w.source, slot) + get(w.sink, slot) - child] += length[child] + 2
    root = get(w.source, slots - 1)
    w.potential[root], free[root] = 0.0, 1
    for slot in range(slots - 1, -1, -1):
        i, j, child = get(w.source, slot), get(w.sink, slot), get(w.child, slot)
        parent, cost = i + j - child, get(w.cost, (i - width) * width + j)
        w.potential[child] = get(w.potential, parent) + (cost if child == i else -cost)
        down = free[parent]
        up = down + length[child] + 1
        w.place[slot], w.place[span + slot] = (up, down) if child == i else (down, up)
        w.place[2 * span + child], free[child], free[parent] = down + 1, down + 2, up + 1


@step
def _shortlist(w: Workspace, m: int, width: int) -> float:
    """For each source, list the best of every sixteenth sink. Return the least reduced cost."""
    least, whole = splat(FAR), (width - 1) & -SHORTLIST
    for i in range(m):
        row, own = i * width, get(w.potential, width + i)
        a = b = c = d = splat(FAR)
        for j in range(0, whole, SHORTLIST):
            a, b = _better(w, a, row, own, j), _better(w, b, row, own, j + WIDTH)
            c, d = _better(w, c, row, own, j + 2 * WIDTH), _better(w, d, row, own, j + 3 * WIDTH)
        last = width - WIDTH  # the rest, with repeats where there are too few
        a, b = (
            _better(w, a, row, own, min(whole, last)),
            _better(w, b, row, own, min(whole + WIDTH, last)),
        )
        c, d = (
            _better(w, c, row, own, min(whole + 2 * WIDTH, last)),
            _better(w, d, row, own, min(whole + 3 * WIDTH, last)),
        )
        least = lanes.minimum(least, lanes.minimum(lanes.minimum(a, b), lanes.minimum(c, d)))
        for part, best in enumerate((a, b, c, d)):
            store(w.short_cost, i * SHORTLIST + part * WIDTH, best)
        for at in range(i * SHORTLIST, (i + 1) * SHORTLIST):
            j = lanes.bits_of(get(w.short_cost, at)) & TAG
            w.short_sink[np.uint64(at)], w.short_cost[np.uint64(at)] = j, get(w.cost, row + j)
    return lanes.least(least)


@step
def _better(w: Workspace, best: Any, row: int, own: float, j: int) -> Any:
    price = load(w.cost, row + j) - own + load(w.potential, j)
    return lanes.minimum(best, tagged(price, lanes.add_integers(lanes.pack(0, 1, 2, 3), j)))


@step
def _price(w: Workspace, first: int, last: int, width: int) -> float:
    """The least reduced cost in some sources' lists, tagged with its position in them."""
    best, tags, sinks = splat(FAR), lanes.pack(0, 1, 2, 3), w.short_sink
    for i in range(first, last):
        own, low = get(w.potential, width + i), splat(FAR)
        for part in range(0, SHORTLIST, WIDTH):
            at = i * SHORTLIST + part
            theirs = lanes.pack(
                get(w.potential, get(sinks, at)),
                get(w.potential, get(sinks, at + 1)),
                get(w.potential, get(sinks, at + 2)),
                get(w.potential, get(sinks, at + 3)),
            )
            low = lanes.minimum(low, tagged(load(w.short_cost, at) - own + theirs, tags))
            tags = lanes.add_integers(tags, WIDTH)
        best = lanes.minimum(best, low)
    return lanes.least(best)


@step
def _enter(w: Workspace, at: int, width: int, nodes: int, span: int) -> None:
    """Pivot on the arc at a position of the lists."""
    i, j = width + at // SHORTLIST, np.intp(get(w.short_sink, at))
    reduced = get(w.short_cost, at) - get(w.potential, i) + get(w.potential, j)
    here, there = np.intp(get(w.place, 2 * span + i)), np.intp(get(w.place, 2 * span + j))
    count = _cycle(w, here, there, span)
    least, out = 2**63 - 1, 0
    for k in range(count):
        entry = get(w.order, k)
        flow = get(w.flow, entry >> 1) | (-(entry & 1) & (2**63 - 1))
        out = entry >> 1 if flow < least else out
        least = min(least, flow)
    for k in range(count):
        entry = get(w.order, k)
        w.flow[np.uint64(entry >> 1)] += (2 * least & -(entry & 1)) - least
    w.flow[out], w.source[out], w.sink[out] = least, i, j
    _splice(w, out, here, there, reduced, nodes, span)


@step
def _cycle(w: Workspace, here: int, there: int, span: int) -> int:
    """List the slots that part two places: twice each one's number, plus 1 if its flow rises."""
    count = 0
    for first in range(0, span, places.WIDTH):
        near = places.between(w.place, first, span + first, here)
        cycle = near ^ places.between(w.place, first, span + first, there)
        at, count = count, count + lanes.bit_count(cycle)
        while True:  # four at a time, since how many there are is hard to predict
            for k in range(4):
                bit = lanes.lowest_bit(cycle | -(2**63))
                cycle &= cycle - 1
                w.order[np.uint64(at + k)] = 2 * (first + bit) + ((near >> bit) & 1)
            at += 4
            if not cycle:
                break
    return count


@step
def _splice(
    w: Workspace, out: int, here: int, there: int, reduced: float, nodes: int, span: int
) -> None:
    """Move the stretch inside the leaving arc, so that it hangs from the entering one."""
    ends = np.intp(get(w.place, out)), np.intp(get(w.place, span + out))
    low, high = min(ends), max(ends)
    cuts_source = low < here < high
    inner, outer = (here, there) if cuts_source else (there, here)
    shift = reduced if cuts_source else -reduced
    for node in range(0, nodes, places.WIDTH):
        places.add_inside(w.place, 2 * span + node, (low, high), w.potential, node, shift)
    length = high - low + 1
    down = outer + 1 if outer < low else outer + 1 - length
    onward, wrapped = down + 1 - inner, down + high - inner - low
    if outer < low:
        _move(w, 2 * span + nodes, (outer + 1, low, inner, high), (length, wrapped, onward))
    else:
        _move(w, 2 * span + nodes, (low, inner, high, outer + 1), (wrapped, onward, -length))
    up = down + length - 1
    w.place[out], w.place[span + out] = (up, down) if cuts_source else (down, up)


@step
def _move(w: Workspace, count: int, edges: tuple[int, ...], amounts: tuple[int, ...]) -> None:
    for k in range(0, count, places.WIDTH):
        places.shift(w.place, k, edges, amounts)
