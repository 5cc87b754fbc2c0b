"""A large basis, kept as an Euler tour: a walk round the tree that crosses each arc twice.

Each arc has two positions in the tour, one for each direction, and each node has one. The nodes
between an arc's two positions are the subtree that it cuts off. A pivot cuts that stretch out of
the tour, rotates it and puts it back elsewhere (Henzinger and King, 1999). That only adds one of
three numbers to each position, which vector instructions do many at a time.

Arcs sit in numbered *slots*. ``Workspace.tour`` holds each slot's position on the way to its sink;
then, from ``span`` on, its position on the way back; then, from ``2 * span``, each node's.
"""

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels import simd_int16 as i16
from bayesda._kernels.compiling import step
from bayesda._kernels.simd_int16 import WIDTH
from bayesda._transport.simplex.workspace import Workspace


@step
def build(w: Workspace, nodes: int, slots: int, span: int) -> None:
    """Give every arc and node its positions. No slot's ``child`` may appear in a later slot."""
    length, free = w.left, w.order  # of each node's stretch; its next free position
    for k in range(2 * span + nodes):
        w.tour[k] = 0
    for node in range(nodes):
        length[node] = 1
    for slot in range(slots):
        child = w.child[slot]
        length[w.source[slot] + w.sink[slot] - child] += length[child] + 2
    free[w.source[slots - 1] + w.sink[slots - 1] - w.child[slots - 1]] = 1
    for slot in range(slots - 1, -1, -1):
        i, j, child = w.source[slot], w.sink[slot], w.child[slot]
        down = free[i + j - child]
        up = down + length[child] + 1
        w.tour[slot], w.tour[span + slot] = (up, down) if child == i else (down, up)
        w.tour[2 * span + child], free[child], free[i + j - child] = down + 1, down + 2, up + 1


@step
def set_potentials(w: Workspace, m: int, n: int, width: int, span: int) -> None:
    """Find every node's potential, by summing the costs along the tour."""
    along = w.short_cost  # which is not in use yet
    for position in range(3 * (m + n)):
        along[position] = 0.0
    for slot in range(m + n - 1):
        cost = w.cost[(w.source[slot] - width) * width + w.sink[slot]]
        along[w.tour[slot]], along[w.tour[span + slot]] = -cost, cost
    total = 0.0
    for position in range(3 * (m + n)):
        along[position] = total = total + along[position]
    for node in range(width + m):
        if not n <= node < width:
            w.potential[node] = along[w.tour[2 * span + node]]


@step
def ends(w: Workspace, slot: int, span: int) -> tuple[int, int]:
    """Return a slot's two positions, with the earlier one first."""
    onward = w.tour[slot]
    back = w.tour[span + slot]
    return int(min(onward, back)), int(max(onward, back))


@step
def cycle(w: Workspace, here: int, there: int, span: int) -> int:
    """List the slots on the path between two positions in ``w.order``, and return their number.

    An entry is twice the slot's number, plus 1 if its flow rises.
    """
    count = 0
    for first in range(0, span, WIDTH):
        near = i16.in_ranges(w.tour, first, span + first, here)
        parted = near ^ i16.in_ranges(w.tour, first, span + first, there)
        at = count
        count = count + f64.bit_count(parted)
        while True:  # four at a time, since how many there are is hard to predict
            for k in range(4):
                bit = f64.lowest_bit(parted | -(2**63))
                parted &= parted - 1
                w.order[at + k] = 2 * (first + bit) + ((near >> bit) & 1)
            at += 4
            if not parted:
                break
    return count


@step
def push(w: Workspace, k: int, amount: int) -> int:
    """Send an amount along the ``k``-th slot that ``cycle`` listed, and return that slot."""
    entry = w.order[k]
    w.flow[entry >> 1] += (2 * amount & -(entry & 1)) - amount
    return entry >> 1


@step
def splice(w: Workspace, out: int, here: int, there: int, nodes: int, span: int) -> None:
    """Move the stretch inside the leaving arc, so that it hangs from the entering one."""
    low, high = ends(w, out, span)
    cuts_source = low < here < high
    inner, outer = (here, there) if cuts_source else (there, here)
    length = high - low + 1
    down = outer + 1 if outer < low else outer + 1 - length
    onward = down + 1 - inner
    wrapped = down + high - inner - low
    if outer < low:
        _move(w, 2 * span + nodes, (outer + 1, low, inner, high), (length, wrapped, onward))
    else:
        _move(w, 2 * span + nodes, (low, inner, high, outer + 1), (wrapped, onward, -length))
    up = down + length - 1
    w.tour[out], w.tour[span + out] = (up, down) if cuts_source else (down, up)


@step
def _move(w: Workspace, count: int, edges: tuple[int, ...], amounts: tuple[int, ...]) -> None:
    for k in range(0, count, WIDTH):
        i16.shift_ranges(w.tour, k, edges, amounts)
