"""The transport simplex on one small balanced problem: start, price, pivot.

The basis is a spanning tree of the sinks and sources, whose arcs sit in numbered slots. Each
node holds the slots on its path to the root as a bit set. A cycle is then the XOR of two
paths, and a pivot is one branch-free sweep over the nodes: no pointers are chased.

All arithmetic is exact. Flows are integers, perturbed so that no basic flow is ever zero, and
costs are whole numbers small enough that their sums along any path fit a double. Each pivot
therefore lowers the objective strictly, so the method cannot cycle and needs no iteration cap.

Nodes ``0 .. n`` are the sinks, padded to ``width``; nodes ``width .. width + m`` the sources.
The reduced cost of an arc is ``cost - potential[source] + potential[sink]``.
"""

from typing import Any

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import step
from bayesda._kernels.simd_float64 import WIDTH, load, padded, splat, store
from bayesda._transport.simplex.workspace import BLOCK, FEW_ARCS, FEW_NODES, Workspace

#: A potential that keeps a padding node, or a sink that is full, from being chosen.
FAR = 2.0**80

_TIE = 4.0  # a reduced cost within this of zero is a tie that rounding the costs has split
TAG = 2**16 - 1  # low bits of a double that carry a sink's number through a minimum


@step
def suits(m: int, n: int) -> bool:
    """Return whether a problem with m sources and n sinks is small enough for this solver."""
    return m + n <= FEW_NODES and m * n <= FEW_ARCS


@step
def optimise(w: Workspace, m: int, n: int) -> None:
    """Leave an optimal basis in the first ``m + n - 1`` slots.

    Needs ``left``, ``cost``, and a guess at each sink's ``potential`` that makes every cost plus
    potential positive. A tagged zero is subnormal, and XLA's threads flush those, tag and all.
    """
    width, slots = padded(n), m + n - 1
    words = (slots + 63) >> 6
    start(w, m, width, slots)
    _build_tree(w, m, width, slots, words)
    first = clean = 0
    while clean < m:
        best = _price(w, first, width)
        if best < -_TIE:
            _enter(w, first, f64.bits_of(best) & TAG, width, width + m, words)
            clean = 0
        else:
            clean += min(BLOCK, m - first)
        first = first + BLOCK if first + BLOCK < m else 0


@step
def tagged(x: Any, sinks: Any) -> Any:
    """Put a number in each lane's lowest bits."""
    return (x & ~TAG) | sinks


@step
def start(w: Workspace, m: int, width: int, slots: int) -> None:
    """Find a first basis greedily: the smallest source first, each to its cheapest open sink."""
    _sort_sources(w, m, width)
    rank, closed = 0, -1
    for slot in range(slots):
        i = w.order[rank]
        best = splat(FAR)
        sinks = f64.pack(0, 1, 2, 3)
        for j in range(0, width, WIDTH):
            # A sink is closed here, since a vector's load would have to wait for a scalar's store.
            potential = load(w.potential, j) + (f64.equal(sinks, closed) & splat(FAR))
            store(w.potential, j, potential)
            price = load(w.cost, (i - width) * width + j) + potential
            best = f64.minimum(best, tagged(price, sinks))
            sinks = f64.add_integers(sinks, WIDTH)
        j = f64.bits_of(f64.least(best)) & TAG
        supply, demand = w.left[i], w.left[j]
        flow = min(supply, demand)
        emptied = supply < demand
        w.left[i], w.left[j] = supply - flow, demand - flow
        w.source[slot], w.sink[slot], w.flow[slot] = i, j, flow
        w.child[slot] = i if emptied else j
        closed = -1 if emptied else j
        rank += emptied


@step
def _sort_sources(w: Workspace, m: int, width: int) -> None:
    """List the sources in ``order``, the smallest first.

    A source's place is the number of smaller ones. Counting those takes m² steps, but no branch.
    """
    sources = f64.pack(0, 1, 2, 3)
    for i in range(0, m, WIDTH):
        store(w.keys, i, tagged(f64.maximum(load(w.mass, width + i), 1e-300), sources))
        sources = f64.add_integers(sources, WIDTH)
    for i in range(0, m, 2 * WIDTH):
        first, second = load(w.keys, i), load(w.keys, i + WIDTH)
        first_count = second_count = splat(0)
        for other in range(m):
            key = splat(w.keys[other])
            first_count = f64.add_integers(first_count, f64.below(key, first))
            second_count = f64.add_integers(second_count, f64.below(key, second))
        store(w.child, i, first_count)
        store(w.child, i + WIDTH, second_count)
    for i in range(m):
        w.order[-w.child[i]] = width + i


@step
def _build_tree(w: Workspace, m: int, width: int, slots: int, words: int) -> None:
    """Find each node's path and potential.

    Each greedy step closed one node, so going through the steps backwards visits parents first.
    """
    root = w.source[slots - 1]
    w.potential[root] = 0.0
    for word in range(words):
        w.path[word, root] = w.upward[word] = 0
    for slot in range(slots - 1, -1, -1):
        i, j, child = w.source[slot], w.sink[slot], w.child[slot]
        parent = i + j - child
        cost = w.cost[(i - width) * width + j]
        w.potential[child] = w.potential[parent] + (cost if child == i else -cost)
        for word in range(words):
            w.path[word, child] = w.path[word, parent]
        w.path[slot >> 6, child] |= 1 << (slot & 63)
        w.upward[slot >> 6] |= int(child == i) << (slot & 63)
    for node in range(width + m, width + m + BLOCK, WIDTH):
        store(w.potential, node, -FAR)


@step
def _price(w: Workspace, first: int, width: int) -> float:
    """Return the least reduced cost in a block of sources, tagged with its sink."""
    best = splat(FAR)
    sinks = f64.pack(0, 1, 2, 3)
    for j in range(0, width, WIDTH):
        low = load(w.cost, first * width + j) - w.potential[width + first]
        for row in range(1, BLOCK):
            price = load(w.cost, (first + row) * width + j) - w.potential[width + first + row]
            low = f64.minimum(low, price)
        best = f64.minimum(best, tagged(low + load(w.potential, j), sinks))
        sinks = f64.add_integers(sinks, WIDTH)
    return f64.least(best)


@step
def _enter(w: Workspace, first: int, j: int, width: int, nodes: int, words: int) -> None:
    """Pivot on the best arc from the block of sources to sink ``j``."""
    low, i = FAR, 0
    for row in range(BLOCK):
        price = w.cost[(first + row) * width + j] - w.potential[width + first + row]
        i = width + first + row if price < low else i
        low = min(low, price)
    reduced = low + w.potential[j]

    out = _leaving(w, i, j, words)
    cuts_source = (w.path[out >> 6, i] >> (out & 63)) & 1
    end = i if cuts_source else j
    top = w.source[out] if cuts_source else w.sink[out]
    _push(w, j, out, words)
    for word in range(words):  # the arcs from the entering end up to the cut turn over
        w.upward[word] ^= w.path[word, end] & ~w.path[word, top]
    w.source[out], w.sink[out] = i, j
    _update_tree(w, out, reduced if cuts_source else -reduced, nodes, words)


@step
def _leaving(w: Workspace, i: int, j: int, words: int) -> int:
    """Record the cycle that arc (i, j) closes, and return its falling arc of least flow."""
    least, out = 2**63 - 1, 0
    for word in range(words):
        w.cycle[word] = w.path[word, i] ^ w.path[word, j]
        falling = w.cycle[word] & (w.path[word, j] ^ w.upward[word])
        while falling:
            slot = 64 * word + f64.lowest_bit(falling)
            falling &= falling - 1
            out = slot if w.flow[slot] < least else out
            least = min(least, w.flow[slot])
    return out


@step
def _push(w: Workspace, j: int, out: int, words: int) -> None:
    """Send the leaving arc's flow round the cycle. The entering arc inherits its slot."""
    amount = w.flow[out]
    for word in range(words):
        cycle = w.cycle[word]
        falling = w.path[word, j] ^ w.upward[word]
        while cycle:
            bit = f64.lowest_bit(cycle)
            cycle &= cycle - 1
            w.flow[64 * word + bit] += -amount if (falling >> bit) & 1 else amount
    w.flow[out] = amount


@step
def _update_tree(w: Workspace, out: int, shift: float, nodes: int, words: int) -> None:
    """Reroute every node below the leaving arc round the cycle, and shift its potential."""
    stride = w.path.shape[1]
    home = out >> 6
    bit = 1 << (out & 63)
    for word in range(words):
        cycle = w.cycle[word]
        if word != home and cycle:
            for node in range(0, nodes, WIDTH):
                below = f64.equal(load(w.path, home * stride + node) & bit, bit)
                at = word * stride + node
                store(w.path, at, load(w.path, at) ^ (below & cycle))
    cycle = w.cycle[home] ^ bit
    shifts = splat(shift)
    for node in range(0, nodes, WIDTH):
        path = load(w.path, home * stride + node)
        below = f64.equal(path & bit, bit)
        store(w.path, home * stride + node, path ^ (below & cycle))
        store(w.potential, node, load(w.potential, node) + (below & shifts))
