"""A large basis, kept as a walk round its tree.

Each slot has two places in the walk, one for each direction, and each node has one. What lies
between a slot's two places is on one side of it. A pivot cuts a stretch out of the walk, rotates
it and puts it back elsewhere (Henzinger and King, 1999), so it only adds one of three numbers to
each place, many at a time.

``place`` holds each slot's way to its sink, then from ``span`` its way back, then the nodes.
"""

import numpy as np

from bayesda._kernels import lanes, places
from bayesda._kernels.compiling import step
from bayesda._kernels.lanes import get
from bayesda._kernels.shorts import WIDTH
from bayesda._transport.workspace import Workspace


@step
def lay(w: Workspace, nodes: int, slots: int, span: int) -> None:
    """Find the places. Each slot's ``child`` must be in no later slot."""
    length, free = w.left, w.order  # of each node's stretch; its next free place
    for k in range(2 * span + nodes):
        w.place[k] = 0
    for node in range(nodes):
        length[node] = 1
    for slot in range(slots):
        child = get(w.child, slot)
        length[get(w.source, slot) + get(w.sink, slot) - child] += length[child] + 2
    free[get(w.source, slots - 1) + get(w.sink, slots - 1) - get(w.child, slots - 1)] = 1
    for slot in range(slots - 1, -1, -1):
        i, j, child = get(w.source, slot), get(w.sink, slot), get(w.child, slot)
        down = free[i + j - child]
        up = down + length[child] + 1
        w.place[slot], w.place[span + slot] = (up, down) if child == i else (down, up)
        w.place[2 * span + child], free[child], free[i + j - child] = down + 1, down + 2, up + 1


@step
def set_potentials(w: Workspace, m: int, n: int, width: int, span: int) -> None:
    """Sum the costs along the walk."""
    along = w.short_cost  # which is not in use yet
    for place in range(3 * (m + n)):
        along[place] = 0.0
    for slot in range(m + n - 1):
        cost = get(w.cost, (get(w.source, slot) - width) * width + get(w.sink, slot))
        along[get(w.place, slot)], along[get(w.place, span + slot)] = -cost, cost
    total = 0.0
    for place in range(3 * (m + n)):
        along[place] = total = total + get(along, place)
    for node in range(width + m):
        if not n <= node < width:
            w.potential[node] = along[get(w.place, 2 * span + node)]


@step
def ends(w: Workspace, slot: int, span: int) -> tuple[int, int]:
    """A slot's two places, in order."""
    onward, back = np.intp(get(w.place, slot)), np.intp(get(w.place, span + slot))
    return int(min(onward, back)), int(max(onward, back))


@step
def cycle(w: Workspace, here: int, there: int, span: int) -> int:
    """List the slots that part two places: twice each one's number, plus 1 if its flow rises."""
    count = 0
    for first in range(0, span, WIDTH):
        near = places.between(w.place, first, span + first, here)
        parted = near ^ places.between(w.place, first, span + first, there)
        at, count = count, count + lanes.bit_count(parted)
        while True:  # four at a time, since how many there are is hard to predict
            for k in range(4):
                bit = lanes.lowest_bit(parted | -(2**63))
                parted &= parted - 1
                w.order[np.uint64(at + k)] = 2 * (first + bit) + ((near >> bit) & 1)
            at += 4
            if not parted:
                break
    return count


@step
def push(w: Workspace, k: int, amount: int) -> int:
    """Send an amount along the ``k``-th slot that ``cycle`` listed, and return that slot."""
    entry = get(w.order, k)
    w.flow[np.uint64(entry >> 1)] += (2 * amount & -(entry & 1)) - amount
    return entry >> 1


@step
def splice(w: Workspace, out: int, here: int, there: int, nodes: int, span: int) -> None:
    """Move the stretch inside the leaving arc, so that it hangs from the entering one."""
    low, high = ends(w, out, span)
    cuts_source = low < here < high
    inner, outer = (here, there) if cuts_source else (there, here)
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
    for k in range(0, count, WIDTH):
        places.shift(w.place, k, edges, amounts)
