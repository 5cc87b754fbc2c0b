"""A large problem with its costs cut to 14 bits, and a first tree for ``dual``.

The costs are those left after the guessed potentials, so the few bits go where the choice is
close. They are kept both ways round, and every node has a row of costs to the other side.

Here a node has a *key*. The sinks' come first, the sources' from ``Sides.sinks`` on, and each side
is padded to whole vectors. An arc's reduced cost is its cost plus the potentials of both its ends.
"""

from typing import NamedTuple

import numpy as np

from bayesda._kernels import lanes, shorts, singles
from bayesda._kernels.compiling import step
from bayesda._kernels.lanes import get
from bayesda._kernels.shorts import MOST, TILE, WIDTH, load, splat, store
from bayesda._transport import guess
from bayesda._transport.workspace import Workspace

#: Like nodes' potentials then differ by at most this, so no reduced cost reaches ``MOST``.
_DEAREST = MOST // 2
# The rows of ``by_key``.
POTENTIAL, PRICE, SHUT, PARENT, DEBT, OFFSET = range(6)


class Sides(NamedTuple):
    """A problem's sizes."""

    m: int
    n: int
    width: int  # the first source's node
    sinks: int  # keys, with the padding
    sources: int


@step
def sides(m: int, n: int) -> Sides:
    """The sizes for so many sources and sinks."""
    return Sides(m, n, lanes.padded(n), (n + WIDTH - 1) & -WIDTH, (m + WIDTH - 1) & -WIDTH)


@step
def row_of(s: Sides, key: int) -> int:
    """Where a node's costs begin."""
    return key * s.sources if key < s.sinks else s.sinks * (s.sources + key - s.sinks)


@step
def node_of(s: Sides, key: int) -> int:
    """From a key to the numbering of ``basis``."""
    return key if key < s.sinks else key - s.sinks + s.width


@step
def least(w: Workspace, first: int, count: int) -> int:
    """The least in a stretch of ``by_key``."""
    best = splat(MOST)
    for at in range(first, first + count, WIDTH):
        best = shorts.minimum(best, load(w.by_key, at))
    return shorts.least(best)


@step
def find(w: Workspace, first: int, value: int) -> int:
    """How far on in ``by_key`` a value is. It must be there."""
    at = first
    while not shorts.equal(load(w.by_key, at), value):
        at += WIDTH
    return at - first + lanes.lowest_bit(shorts.equal(load(w.by_key, at), value))


@step
def shut_padding(w: Workspace, s: Sides) -> None:
    """Fill the row ``SHUT``, a floor under prices that keeps the padding from being chosen."""
    for key in range(s.sinks + s.sources):
        w.by_key[SHUT, key] = -MOST if key < s.n or s.sinks <= key < s.sinks + s.m else MOST


@step
def round_costs(w: Workspace, s: Sides, rate: float, units: float) -> None:
    """Take each cost less the guess, times ``rate``, so that every node has an arc of cost 0."""
    stride, first = (s.n + singles.WIDTH - 1) & -singles.WIDTH, row_of(s, s.sinks)
    guess.set_prices(w, s.n, stride, rate, units)
    for i in range(s.m):
        best = singles.splat(guess.gains(w, i, s.width, stride, rate))
        for j in range(0, stride, singles.WIDTH):
            gain = singles.load(w.by_node, guess.GAIN * w.by_node.shape[1] + j)
            cost = singles.minimum(singles.subtract(best, gain), singles.splat(_DEAREST))
            singles.store(w.coarse_cost, first + i * s.sinks + j, cost)
    for j in range(first, first + s.n, WIDTH):
        cheapest = splat(MOST)
        for i in range(s.m):
            cheapest = shorts.minimum(cheapest, load(w.coarse_cost, j + i * s.sinks))
        for i in range(s.m):
            at = j + i * s.sinks
            store(w.coarse_cost, at, shorts.subtract(load(w.coarse_cost, at), cheapest))
    for j in range(0, s.n, TILE):
        for i in range(0, s.m, TILE):
            tile = first + i * s.sinks + j
            shorts.transpose(w.coarse_cost, (tile, s.sinks), (j * s.sources + i, s.sources))


@step
def grow(w: Workspace, s: Sides) -> None:
    """Span the nodes as Prim does, from the largest source, with arcs of no reduced cost.

    The tree's potentials shift together until an arc out of it is free, so none is negative.
    Its flows meet every mass, but some run backwards.
    """
    prices, slots = PRICE * w.by_key.shape[1], s.m + s.n - 1
    shut_padding(w, s)
    for key in range(0, s.sinks + s.sources, WIDTH):
        store(w.by_key, prices + key, MOST)
    key, price = s.sinks, 0
    for i in range(s.m):
        key = s.sinks + i if get(w.left, s.width + i) > get(w.left, node_of(s, key)) else key
    for slot in range(slots - 1, -1, -1):
        w.by_key[POTENTIAL, key], w.by_key[PRICE, key], w.by_key[SHUT, key] = -price, MOST, MOST
        first, count = (s.sinks, s.sources) if key < s.sinks else (0, s.sinks)
        across = _offer(w, row_of(s, key), key, -price, first, count)
        beside = least(w, prices + s.sinks - first, s.sinks + s.sources - count)
        crosses = across != MOST and (beside == MOST or across + price <= beside - price)
        price, first = (across, first) if crosses else (beside, s.sinks - first)
        key = first + find(w, prices + first, price)
        parent = np.intp(w.by_key[PARENT, key])
        w.source[slot], w.sink[slot] = node_of(s, max(key, parent)), min(key, parent)
        w.child[slot] = node_of(s, key)
    w.by_key[POTENTIAL, key] = -price
    for slot in range(slots):
        child = get(w.child, slot)
        w.flow[slot] = get(w.left, child)
        w.left[get(w.source, slot) + get(w.sink, slot) - child] -= get(w.left, child)


@step
def _offer(w: Workspace, costs: int, key: int, potential: int, first: int, count: int) -> int:
    """Offer a node as the parent of each on the other side, and return their least price."""
    row, best = w.by_key.shape[1], splat(MOST)
    for at in range(first, first + count, WIDTH):
        offered = shorts.add(load(w.coarse_cost, costs + at - first), potential)
        offered = shorts.maximum(offered, load(w.by_key, SHUT * row + at))
        price, parent = load(w.by_key, PRICE * row + at), load(w.by_key, PARENT * row + at)
        change = shorts.both(shorts.below(offered, price), shorts.differ(parent, key))
        store(w.by_key, PARENT * row + at, shorts.differ(parent, change))
        price = shorts.minimum(offered, price)
        store(w.by_key, PRICE * row + at, price)
        best = shorts.minimum(best, price)
    return shorts.least(best)
