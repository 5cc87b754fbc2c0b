"""A nearly optimal basis for a large problem, by the dual simplex on ``coarse`` costs.

A greedy start throws away most of a good guess at the potentials, and the dual simplex does not.
Only the costs are rounded: the flows are exact, so ``tour`` can go on from the result.
"""

import numpy as np

from bayesda._kernels import lanes, shorts
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.lanes import get
from bayesda._kernels.shorts import MOST, WIDTH, Shorts, add, load, splat, store
from bayesda._transport import coarse, walk
from bayesda._transport.coarse import DEBT, OFFSET, POTENTIAL, PRICE, SHUT, Sides
from bayesda._transport.workspace import Workspace

_STEPS = 8  # of a coarse cost, in the guess's last heat
_MOST_PIVOTS = 3  # for each slot

#: One side of the leaving arc: two places, and 0 for what is between them or -1 for the rest.
Part = tuple[int, int, int]


@routine
def settle(w: Workspace, m: int, n: int, span: int, heat: float, units: float) -> bool:
    """Leave a basis with positive flows and its walk. Or give up, and leave ``left`` as it was."""
    s, slots = coarse.sides(m, n), m + n - 1
    coarse.round_costs(w, s, _STEPS / heat, units)
    coarse.grow(w, s)
    walk.lay(w, s.width + m, slots, span)
    coarse.shut_padding(w, s)
    debts = DEBT * w.by_key.shape[1]
    store(w.by_key, debts + span - WIDTH, 0)
    for slot in range(slots):
        _weigh_debt(w, s, slot, span)
    ties = 0
    for _ in range(_MOST_PIVOTS * slots):
        worst = coarse.least(w, debts, span)
        if worst == 0:
            return True
        ties += -2 if _pivot(w, s, coarse.find(w, debts, worst), span) else 1
        if ties > 16 + slots // 16:  # it wanders among equal costs, where a greedy start does well
            break
    for node in range(s.width + m):
        w.left[node] = 0
    for slot in range(slots):
        w.left[w.source[slot]] += w.flow[slot]
        w.left[w.sink[slot]] += w.flow[slot]
    return False


@step
def _weigh_debt(w: Workspace, s: Sides, slot: int, span: int) -> None:
    """Score a backward flow by its square over its smaller side's size. The worst is least.

    That is near to steepest edge. A double's leading bits serve as 128 times its logarithm.
    """
    low, high = walk.ends(w, slot, span)
    size, flow = min(high - low, 3 * (s.m + s.n) - high + low), get(w.flow, slot)
    score = (lanes.bits_of(float(size)) >> 45) - 2 * (lanes.bits_of(float(-flow)) >> 45)
    w.by_key[DEBT, np.uint64(slot)] = (score + (1023 - 32) * 128) & (flow >> 63)


@step
def _pivot(w: Workspace, s: Sides, out: int, span: int) -> int:
    """Replace an arc whose flow runs backwards, and return the entering arc's reduced cost."""
    low, high = walk.ends(w, out, span)
    holds_sink, small = get(w.place, out) == low, 2 * (high - low) < 3 * (s.m + s.n)
    # The sink's side has mass to spare, so one of its sources must send to the other side.
    near = low, high, 0 if small else -1
    first = s.sinks if holds_sink == small else 0
    rows = _list_rows(w, s, first, span, near)
    far, gap = _cheapest(w, s, rows, first, span, (low, high, ~near[2]))
    w.child[0], w.by_key[OFFSET, 0] = coarse.row_of(s, far), 0
    key = _cheapest(w, s, 1, far, span, near)[0]

    shift = gap if holds_sink else -gap
    _shift(w, 0, s.sinks, 2 * span, (low, high, 0), shift)
    _shift(w, s.sinks, s.sources, 2 * span + s.width, (low, high, 0), -shift)
    i, j = coarse.node_of(s, max(key, far)), min(key, far)
    here, there = np.intp(get(w.place, 2 * span + i)), np.intp(get(w.place, 2 * span + j))
    count, amount = walk.cycle(w, here, there, span), -get(w.flow, out)
    walk.splice(w, out, here, there, s.width + s.m, span)
    w.source[out], w.sink[out], w.flow[out] = i, j, 0
    for k in range(count):
        _weigh_debt(w, s, walk.push(w, k, amount), span)
    return gap


@step
def _in_part(w: Workspace, at: int, part: Part) -> Shorts:
    return shorts.differ(shorts.within(load(w.place, at), part[0], part[1]), part[2])


@step
def _list_rows(w: Workspace, s: Sides, first: int, span: int, part: Part) -> int:
    """List a part's sinks or its sources: each one's row, and its potential less ``first``'s."""
    count, places, rows = s.m if first else s.n, 2 * span + coarse.node_of(s, first), 0
    potentials = POTENTIAL * w.by_key.shape[1]
    for at in range(0, count, WIDTH):
        members = shorts.equal(_in_part(w, places + at, part), -1)
        members &= -1 if count - at >= WIDTH else (1 << (count - at)) - 1
        while members:
            key = first + at + lanes.lowest_bit(members)
            members &= members - 1
            offset = get(w.by_key, potentials + key) - get(w.by_key, potentials + first)
            w.child[np.uint64(rows)] = coarse.row_of(s, key)
            w.by_key[OFFSET, np.uint64(rows)] = offset
            rows += 1
    return rows


@step
def _cheapest(w: Workspace, s: Sides, rows: int, base: int, span: int, to: Part) -> tuple[int, int]:
    """The key in a part that the listed rows reach most cheaply, and that reduced cost.

    Their offsets are from the potential of the key ``base``.
    """
    first, count = (s.sinks, s.sources) if base < s.sinks else (0, s.sinks)
    row, places, best = w.by_key.shape[1], 2 * span + coarse.node_of(s, first), splat(MOST)
    for at in range(0, count, WIDTH):
        price = splat(MOST)
        for k in range(rows):
            cost = load(w.coarse_cost, get(w.child, k) + at)
            price = shorts.minimum(price, add(cost, get(w.by_key, OFFSET * row + k)))
        price = add(price, load(w.by_key, POTENTIAL * row + first + at))
        price = add(price, get(w.by_key, POTENTIAL * row + base))
        barred = shorts.both(shorts.differ(_in_part(w, places + at, to), -1), MOST)
        barred = shorts.maximum(barred, load(w.by_key, SHUT * row + first + at))
        price = shorts.maximum(price, barred)
        store(w.by_key, PRICE * row + at, price)
        best = shorts.minimum(best, price)
    gap = shorts.least(best)
    return first + coarse.find(w, PRICE * row, gap), gap


@step
def _shift(w: Workspace, first: int, count: int, places: int, part: Part, amount: int) -> None:
    potentials = POTENTIAL * w.by_key.shape[1] + first
    for at in range(0, count, WIDTH):
        change = shorts.both(_in_part(w, places + at, part), amount)
        store(w.by_key, potentials + at, add(load(w.by_key, potentials + at), change))
