"""The simplex for large problems. It is ``small``'s, with the tree kept as an Euler tour.

After a warm start few pivots are left, or none. Where that fails it starts greedily, and has many.
So only a shortlist of each source's arcs is priced (Gottschlich and Schuhmacher, 2014), and the
lists are drawn up again until no arc at all has a negative reduced cost.

Under costs such as whole numbers or L1 on a grid, many cycles cost exactly nothing. These *ties*
need two measures. The dual simplex would wander among them, so it is left out. And rounding the
costs to units gives a long cycle a small gain that is not real, so such gains are ignored.
"""

import math

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels import simd_int16 as i16
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.simd_float64 import WIDTH, Lanes, load, padded, splat, store
from bayesda._transport.simplex import euler_tour
from bayesda._transport.simplex.small import FAR, TAG, start, tagged
from bayesda._transport.simplex.warm_start import dual_simplex, sinkhorn_duals
from bayesda._transport.simplex.workspace import BLOCK, SHORTLIST, Workspace

# A reduced cost within this of zero is a tie that rounding the costs has split. It lies between
# whole numbers, so that the sink's number, which rides in a cost's low bits, cannot tip it.
_TIE = 4.5
_DUAL_CELLS = 2**24  # a dual pivot reads whole rows, so past this the shortlists are quicker
_SWEEPS = 6  # over the lists, before they are drawn up again
#: Ties are counted on this many pairs of sources. These shares of them are some, and many.
_SAMPLED, _SOME_TIES, _MANY_TIES = 8, 0.005, 0.05


@routine
def optimise(w: Workspace, m: int, n: int, mass: float, units: float) -> None:
    """Leave an optimal basis, as ``small.optimise`` does. No cost may be above ``units``."""
    width, slots = padded(n), m + n - 1
    span = (slots + 63) & -64
    ties = _share_of_ties(w, m, n, width)
    # The rounding errors round a cycle add up as a random walk does.
    tie = _TIE + (int(math.sqrt(slots)) if ties > _SOME_TIES else 0)
    epsilon = sinkhorn_duals.estimate(w, m, n, mass, units, ties > _MANY_TIES)
    suits_dual = epsilon > 0 and ties <= _MANY_TIES and m * n <= _DUAL_CELLS
    if not (suits_dual and dual_simplex.solve(w, m, n, span, epsilon, units)):
        _start_greedily(w, m, n, span)
    euler_tour.set_potentials(w, m, n, width, span)
    while _can_gain(w, m, width, tie):
        _pivot_on_shortlists(w, m, width, span, tie)


@step
def _share_of_ties(w: Workspace, m: int, n: int, width: int) -> float:
    """Estimate the chance that two sources can swap two sinks without changing the cost."""
    ties = 0
    for k in range(_SAMPLED):
        one = k * m // (2 * _SAMPLED) * width
        other = one + m // 2 * width
        sink = n - 1 - k * n // _SAMPLED
        difference = w.cost[one + sink] - w.cost[other + sink]
        for j in range(0, n & -WIDTH, WIDTH):
            gain = load(w.cost, one + j) - load(w.cost, other + j) - difference
            ties += f64.bit_count(f64.positive(_TIE - gain * gain))
    return (ties / _SAMPLED - 1) / n  # A sink always ties with itself.


@routine
def _start_greedily(w: Workspace, m: int, n: int, span: int) -> None:
    start(w, m, padded(n), m + n - 1)
    euler_tour.build(w, padded(n) + m, m + n - 1, span)


@routine
def _pivot_on_shortlists(w: Workspace, m: int, width: int, span: int, tie: float) -> None:
    """Draw up the lists, and sweep them a few times, or until none of their arcs gains."""
    _shortlist(w, m, width)
    first = clean = 0
    for _ in range(_SWEEPS * (m // BLOCK + 1)):
        last = min(first + BLOCK, m)
        best = _price(w, first, last, width)
        if best < -tie:
            _enter(w, first * SHORTLIST + (f64.bits_of(best) & TAG), width, width + m, span)
        clean = 0 if best < -tie else clean + last - first
        if clean >= m:
            break
        first = last if last < m else 0


@step
def _can_gain(w: Workspace, m: int, width: int, tie: float) -> bool:
    """Return whether any arc has a negative reduced cost. It prices two sources at a time."""
    for i in range(0, m, 2):
        other = min(i + 1, m - 1)
        upper = lower = splat(FAR)
        for j in range(0, width, WIDTH):
            upper = f64.minimum(upper, load(w.cost, i * width + j) + load(w.potential, j))
            lower = f64.minimum(lower, load(w.cost, other * width + j) + load(w.potential, j))
        upper = upper - w.potential[width + i]
        lower = lower - w.potential[width + other]
        if f64.least(f64.minimum(upper, lower)) < -tie:
            return True
    return False


@step
def _shortlist(w: Workspace, m: int, width: int) -> None:
    """For each source, list the best of every sixteenth sink."""
    whole = (width - 1) & -SHORTLIST
    for i in range(m):
        row = i * width
        own = w.potential[width + i]
        a = b = c = d = splat(FAR)
        for j in range(0, whole, SHORTLIST):
            a = _better(w, a, row, own, j)
            b = _better(w, b, row, own, j + WIDTH)
            c = _better(w, c, row, own, j + 2 * WIDTH)
            d = _better(w, d, row, own, j + 3 * WIDTH)
        last = width - WIDTH  # the rest, with repeats where there are too few
        a = _better(w, a, row, own, min(whole, last))
        b = _better(w, b, row, own, min(whole + WIDTH, last))
        c = _better(w, c, row, own, min(whole + 2 * WIDTH, last))
        d = _better(w, d, row, own, min(whole + 3 * WIDTH, last))
        for part, best in enumerate((a, b, c, d)):
            store(w.short_cost, i * SHORTLIST + part * WIDTH, best)
        for at in range(i * SHORTLIST, (i + 1) * SHORTLIST):
            j = f64.bits_of(w.short_cost[at]) & TAG
            w.short_sink[at], w.short_cost[at] = j, w.cost[row + j]


@step
def _better(w: Workspace, best: Lanes, row: int, own: float, j: int) -> Lanes:
    """Keep, in each lane, the lower of the best price so far and that of an arc to four sinks."""
    price = load(w.cost, row + j) - own + load(w.potential, j)
    return f64.minimum(best, tagged(price, f64.add_integers(f64.pack(0, 1, 2, 3), j)))


@step
def _price(w: Workspace, first: int, last: int, width: int) -> float:
    """Return the least reduced cost in some sources' lists, tagged with its position in them."""
    best = splat(FAR)
    tags = f64.pack(0, 1, 2, 3)
    sinks = w.short_sink
    for i in range(first, last):
        own = w.potential[width + i]
        low = splat(FAR)
        for part in range(0, SHORTLIST, WIDTH):
            at = i * SHORTLIST + part
            theirs = f64.pack(
                w.potential[sinks[at]],
                w.potential[sinks[at + 1]],
                w.potential[sinks[at + 2]],
                w.potential[sinks[at + 3]],
            )
            low = f64.minimum(low, tagged(load(w.short_cost, at) - own + theirs, tags))
            tags = f64.add_integers(tags, WIDTH)
        best = f64.minimum(best, low)
    return f64.least(best)


@step
def _enter(w: Workspace, at: int, width: int, nodes: int, span: int) -> None:
    """Pivot on the arc at a position of the lists."""
    i = width + at // SHORTLIST
    j = w.short_sink[at]
    reduced = w.short_cost[at] - w.potential[i] + w.potential[j]
    here = w.tour[2 * span + i]
    there = w.tour[2 * span + j]
    count = euler_tour.cycle(w, here, there, span)
    least, out = 2**63 - 1, 0
    for k in range(count):
        entry = w.order[k]
        flow = w.flow[entry >> 1] | (-(entry & 1) & (2**63 - 1))
        out = entry >> 1 if flow < least else out
        least = min(least, flow)
    for k in range(count):
        euler_tour.push(w, k, least)
    w.flow[out], w.source[out], w.sink[out] = least, i, j
    low, high = euler_tour.ends(w, out, span)
    shift = reduced if low < here < high else -reduced
    for node in range(0, nodes, i16.WIDTH):
        i16.add_in_range(w.tour, 2 * span + node, (low, high), w.potential, node, shift)
    euler_tour.splice(w, out, here, there, nodes, span)
