"""The dual simplex, on a copy of a large problem whose costs are cut to 14 bits.

The costs are those left after the estimated potentials, so the few bits go where the choice is
close. No reduced cost is ever negative here, but some flows are. Each pivot drops an arc with a
negative flow, and joins the two parts again by the cheapest arc that runs the right way.

The costs are kept both ways round, so every node has a row of costs to the other side. To index
them a node has a *key*. The sinks' come first, the sources' from ``Sides.sinks`` on, and each side
is padded to whole vectors. An arc's reduced cost is its cost plus the potentials of both its ends.
"""

from typing import NamedTuple

from bayesda._kernels import simd_float32 as f32
from bayesda._kernels import simd_float64 as f64
from bayesda._kernels import simd_int16 as i16
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.simd_int16 import MOST, TILE, WIDTH, Int16s, add, load, splat, store
from bayesda._transport.simplex import euler_tour
from bayesda._transport.simplex.warm_start import sinkhorn_duals
from bayesda._transport.simplex.workspace import Workspace

#: Two sources' or two sinks' potentials then differ by at most this, so no sum overflows.
_DEAREST = MOST // 2
# The rows of ``by_key``.
POTENTIAL, PRICE, BLOCKED, PARENT, INFEASIBILITY, OFFSET = range(6)


class Sides(NamedTuple):
    """A problem's sizes."""

    m: int
    n: int
    width: int  # the first source's node
    sinks: int  # keys, with the padding
    sources: int


@step
def sides(m: int, n: int) -> Sides:
    """Work out the sizes for so many sources and sinks."""
    return Sides(m, n, f64.padded(n), (n + WIDTH - 1) & -WIDTH, (m + WIDTH - 1) & -WIDTH)


@step
def row_of(s: Sides, key: int) -> int:
    """Return where a node's costs begin."""
    return key * s.sources if key < s.sinks else s.sinks * (s.sources + key - s.sinks)


@step
def node_of(s: Sides, key: int) -> int:
    """Turn a key into the number that ``small`` gives the same node."""
    return key if key < s.sinks else key - s.sinks + s.width


@step
def least_by_key(w: Workspace, first: int, count: int) -> int:
    """Return the least value in a stretch of ``by_key``."""
    best = splat(MOST)
    for at in range(first, first + count, WIDTH):
        best = i16.minimum(best, load(w.by_key, at))
    return i16.least(best)


@step
def find(w: Workspace, first: int, value: int) -> int:
    """Return how far after ``first`` a value is in ``by_key``. It must be there."""
    at = first
    while not i16.equal(load(w.by_key, at), value):
        at += WIDTH
    return at - first + f64.lowest_bit(i16.equal(load(w.by_key, at), value))


@step
def block_padding(w: Workspace, s: Sides) -> None:
    """Fill the row ``BLOCKED``, a floor under prices that keeps the padding from being chosen."""
    for key in range(s.sinks + s.sources):
        w.by_key[BLOCKED, key] = -MOST if key < s.n or s.sinks <= key < s.sinks + s.m else MOST


@step
def round_costs(w: Workspace, s: Sides, rate: float, units: float) -> None:
    """Take each cost less the estimate, times ``rate``, so that every node has an arc of cost 0."""
    stride = (s.n + f32.WIDTH - 1) & -f32.WIDTH
    first = row_of(s, s.sinks)
    sinkhorn_duals.set_prices(w, s.n, stride, rate, units)
    for i in range(s.m):
        best = f32.splat(sinkhorn_duals.gains(w, i, s.width, stride, rate))
        for j in range(0, stride, f32.WIDTH):
            gain = f32.load(w.by_node, sinkhorn_duals.GAIN * w.by_node.shape[1] + j)
            cost = f32.minimum(f32.subtract(best, gain), f32.splat(_DEAREST))
            f32.store(w.coarse_cost, first + i * s.sinks + j, cost)
    for j in range(first, first + s.n, WIDTH):
        cheapest = splat(MOST)
        for i in range(s.m):
            cheapest = i16.minimum(cheapest, load(w.coarse_cost, j + i * s.sinks))
        for i in range(s.m):
            at = j + i * s.sinks
            store(w.coarse_cost, at, i16.subtract(load(w.coarse_cost, at), cheapest))
    for j in range(0, s.n, TILE):
        for i in range(0, s.m, TILE):
            tile = first + i * s.sinks + j
            i16.transpose(w.coarse_cost, (tile, s.sinks), (j * s.sources + i, s.sources))


@step
def first_tree(w: Workspace, s: Sides) -> None:
    """Span the nodes as Prim does, from the largest source, with arcs of no reduced cost.

    The tree's potentials shift together until an arc out of it is free, so none is negative.
    Its flows meet every mass, but some run backwards.
    """
    prices = PRICE * w.by_key.shape[1]
    slots = s.m + s.n - 1
    block_padding(w, s)
    for key in range(0, s.sinks + s.sources, WIDTH):
        store(w.by_key, prices + key, MOST)
    key, price = s.sinks, 0
    for i in range(s.m):
        key = s.sinks + i if w.left[s.width + i] > w.left[node_of(s, key)] else key
    for slot in range(slots - 1, -1, -1):
        w.by_key[POTENTIAL, key], w.by_key[PRICE, key], w.by_key[BLOCKED, key] = -price, MOST, MOST
        first, count = (s.sinks, s.sources) if key < s.sinks else (0, s.sinks)
        across = _offer(w, row_of(s, key), key, -price, first, count)
        beside = least_by_key(w, prices + s.sinks - first, s.sinks + s.sources - count)
        crosses = across != MOST and (beside == MOST or across + price <= beside - price)
        price, first = (across, first) if crosses else (beside, s.sinks - first)
        key = first + find(w, prices + first, price)
        parent = w.by_key[PARENT, key]
        w.source[slot], w.sink[slot] = node_of(s, max(key, parent)), min(key, parent)
        w.child[slot] = node_of(s, key)
    w.by_key[POTENTIAL, key] = -price
    for slot in range(slots):
        child = w.child[slot]
        w.flow[slot] = w.left[child]
        w.left[w.source[slot] + w.sink[slot] - child] -= w.left[child]


@step
def _offer(w: Workspace, costs: int, key: int, potential: int, first: int, count: int) -> int:
    """Offer a node as the parent of each on the other side, and return their least price."""
    row, best = w.by_key.shape[1], splat(MOST)
    for at in range(first, first + count, WIDTH):
        offered = i16.add(load(w.coarse_cost, costs + at - first), potential)
        offered = i16.maximum(offered, load(w.by_key, BLOCKED * row + at))
        price = load(w.by_key, PRICE * row + at)
        parent = load(w.by_key, PARENT * row + at)
        change = i16.both(i16.below(offered, price), i16.differ(parent, key))
        store(w.by_key, PARENT * row + at, i16.differ(parent, change))
        price = i16.minimum(offered, price)
        store(w.by_key, PRICE * row + at, price)
        best = i16.minimum(best, price)
    return i16.least(best)


_STEPS = 8  # of a coarse cost, in the estimate's last ε
_MOST_PIVOTS = 3  # for each slot

#: One side of the leaving arc: two positions, and 0 for what is between them or -1 for the rest.
Part = tuple[int, int, int]


@routine
def solve(w: Workspace, m: int, n: int, span: int, epsilon: float, units: float) -> bool:
    """Leave a basis with positive flows, and its tour, and return true.

    If that takes too many pivots, give up, restore ``left``, and return false.
    """
    s, slots = sides(m, n), m + n - 1
    round_costs(w, s, _STEPS / epsilon, units)
    first_tree(w, s)
    euler_tour.build(w, s.width + m, slots, span)
    block_padding(w, s)
    scores = INFEASIBILITY * w.by_key.shape[1]
    store(w.by_key, scores + span - WIDTH, 0)
    for slot in range(slots):
        _score_flow(w, s, slot, span)
    ties = 0
    for _ in range(_MOST_PIVOTS * slots):
        worst = least_by_key(w, scores, span)
        if worst == 0:
            return True
        ties += -2 if _pivot(w, s, find(w, scores, worst), span) else 1
        if ties > 16 + slots // 16:  # it wanders among equal costs, where a greedy start does well
            break
    for node in range(s.width + m):
        w.left[node] = 0
    for slot in range(slots):
        w.left[w.source[slot]] += w.flow[slot]
        w.left[w.sink[slot]] += w.flow[slot]
    return False


@step
def _score_flow(w: Workspace, s: Sides, slot: int, span: int) -> None:
    """Score a backward flow by its square over its smaller side's size. The worst is least.

    That is near to steepest edge. A double's leading bits serve as 128 times its logarithm.
    """
    low, high = euler_tour.ends(w, slot, span)
    size = min(high - low, 3 * (s.m + s.n) - high + low)
    flow = w.flow[slot]
    score = (f64.bits_of(float(size)) >> 45) - 2 * (f64.bits_of(float(-flow)) >> 45)
    w.by_key[INFEASIBILITY, slot] = (score + (1023 - 32) * 128) & (flow >> 63)


@step
def _pivot(w: Workspace, s: Sides, out: int, span: int) -> int:
    """Replace an arc whose flow runs backwards, and return the entering arc's reduced cost."""
    low, high = euler_tour.ends(w, out, span)
    holds_sink = w.tour[out] == low
    small = 2 * (high - low) < 3 * (s.m + s.n)
    # The sink's side has mass to spare, so one of its sources must send to the other side.
    near = low, high, 0 if small else -1
    first = s.sinks if holds_sink == small else 0
    rows = _list_rows(w, s, first, span, near)
    far, gap = _cheapest(w, s, rows, first, span, (low, high, ~near[2]))
    w.child[0], w.by_key[OFFSET, 0] = row_of(s, far), 0
    key = _cheapest(w, s, 1, far, span, near)[0]

    shift = gap if holds_sink else -gap
    _shift(w, 0, s.sinks, 2 * span, (low, high, 0), shift)
    _shift(w, s.sinks, s.sources, 2 * span + s.width, (low, high, 0), -shift)
    i = node_of(s, max(key, far))
    j = min(key, far)
    here = w.tour[2 * span + i]
    there = w.tour[2 * span + j]
    count = euler_tour.cycle(w, here, there, span)
    amount = -w.flow[out]
    euler_tour.splice(w, out, here, there, s.width + s.m, span)
    w.source[out], w.sink[out], w.flow[out] = i, j, 0
    for k in range(count):
        _score_flow(w, s, euler_tour.push(w, k, amount), span)
    return gap


@step
def _in_part(w: Workspace, at: int, part: Part) -> Int16s:
    """Return all ones for each of 64 nodes that lies in a part, and zero for the others."""
    return i16.differ(i16.within(load(w.tour, at), part[0], part[1]), part[2])


@step
def _list_rows(w: Workspace, s: Sides, first: int, span: int, part: Part) -> int:
    """List a part's sinks or its sources: each one's row, and its potential less ``first``'s."""
    count = s.m if first else s.n
    positions = 2 * span + node_of(s, first)
    rows = 0
    potentials = POTENTIAL * w.by_key.shape[1]
    for at in range(0, count, WIDTH):
        members = i16.equal(_in_part(w, positions + at, part), -1)
        members &= -1 if count - at >= WIDTH else (1 << (count - at)) - 1
        while members:
            key = first + at + f64.lowest_bit(members)
            members &= members - 1
            offset = w.by_key.flat[potentials + key] - w.by_key.flat[potentials + first]
            w.child[rows] = row_of(s, key)
            w.by_key[OFFSET, rows] = offset
            rows += 1
    return rows


@step
def _cheapest(w: Workspace, s: Sides, rows: int, base: int, span: int, to: Part) -> tuple[int, int]:
    """Return the key in a part that the listed rows reach most cheaply, and that reduced cost.

    Their offsets are from the potential of the key ``base``.
    """
    first, count = (s.sinks, s.sources) if base < s.sinks else (0, s.sinks)
    row = w.by_key.shape[1]
    positions = 2 * span + node_of(s, first)
    best = splat(MOST)
    for at in range(0, count, WIDTH):
        price = splat(MOST)
        for k in range(rows):
            cost = load(w.coarse_cost, w.child[k] + at)
            price = i16.minimum(price, add(cost, w.by_key.flat[OFFSET * row + k]))
        price = add(price, load(w.by_key, POTENTIAL * row + first + at))
        price = add(price, w.by_key.flat[POTENTIAL * row + base])
        barred = i16.both(i16.differ(_in_part(w, positions + at, to), -1), MOST)
        barred = i16.maximum(barred, load(w.by_key, BLOCKED * row + first + at))
        price = i16.maximum(price, barred)
        store(w.by_key, PRICE * row + at, price)
        best = i16.minimum(best, price)
    gap = i16.least(best)
    return first + find(w, PRICE * row, gap), gap


@step
def _shift(w: Workspace, first: int, count: int, positions: int, part: Part, amount: int) -> None:
    """Add an amount to the potential of each of some nodes that lies in a part."""
    potentials = POTENTIAL * w.by_key.shape[1] + first
    for at in range(0, count, WIDTH):
        change = i16.both(_in_part(w, positions + at, part), amount)
        store(w.by_key, potentials + at, add(load(w.by_key, potentials + at), change))
