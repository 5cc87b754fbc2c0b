"""Turn two histograms and any cost into a transportation problem in integers, and read the answer.

Masses are rounded to whole *units*, of which there are about 2**50, so that pivots are exact. The
code has three more terms of its own:

- A *crumb* is the ε of Orden's perturbation: a fraction of a unit that is added to each supply, so
  that no basic flow is ever zero and the simplex cannot cycle. All the crumbs come to less than
  half a unit, so rounding the flows at the end removes them.
- A *wall* is a cost that is infinite, or a million times those in use.
- *Dust* is a flow across a wall that is so small that rounding the input could have made it. It is
  not charged. Any other flow is.
"""

import numpy as np

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import kernel, routine, step, unchecked_kernel
from bayesda._kernels.simd_float64 import WIDTH, load, padded, splat, store
from bayesda._transport.cost import ROUNDING, WALL, CheckedCost
from bayesda._transport.simplex import arc_costs, large, small
from bayesda._transport.simplex.workspace import Workspace

#: Which pairs of a tile to solve.
ALL, UPPER, DIAGONAL = 0, 1, 2


@kernel
def solve_tile(
    w: Workspace, cost: CheckedCost, a: np.ndarray, b: np.ndarray, which: int, out: np.ndarray
) -> None:
    """Write the distances from padded rows of ``a`` to those of ``b``.

    If only the ``DIAGONAL`` is asked for, it is written as one column.
    """
    for i in range(len(a)):
        for j in range(0 if which == ALL else i, i + 1 if which == DIAGONAL else len(b)):
            out[i, 0 if which == DIAGONAL else j] = distance(w, cost, a[i], b[j])


@unchecked_kernel
def solve_pair(
    w: Workspace, cost: CheckedCost, a: np.ndarray, a_total: float, b: np.ndarray, b_total: float
) -> float:
    """Return the distance between two rows that are not padded, each over its total."""
    for k in range(w.pair.shape[1]):
        w.pair[0, k] = a[k] / a_total if k < len(a) else 0.0
        w.pair[1, k] = b[k] / b_total if k < len(b) else 0.0
    return distance(w, cost, w.pair[0], w.pair[1])


@kernel
def solve_plans(
    w: Workspace,
    cost: CheckedCost,
    a: np.ndarray,
    b: np.ndarray,
    values: np.ndarray,
    plans: np.ndarray,
    duals: np.ndarray,
) -> None:
    """Solve row against row. Write the plan, and the duals of the bins that mass moves to."""
    for pair in range(len(a)):
        stays, (values[pair], m, n, unit, cap) = _transport(w, cost, a[pair], b[pair])
        for slot in range(m + n - 1 if m and n else 0):
            i, j = w.bin[w.source[slot]], w.bin[w.sink[slot]]
            if cost.matrix[i, j] <= cap or values[pair] == np.inf:
                plans[pair, i, j] = _units(w, cost, slot) * unit
            duals[pair, j] = -w.potential[w.sink[slot]] * (cap / cost.cost_units)
        for k in range(len(cost.matrix) if stays else 0):
            plans[pair, k, k] = min(a[pair, k], b[pair, k])
            if not cost.metric and m and n and b[pair, k] > 0:
                duals[pair, k] = -w.surplus[k]


@kernel
def solve_moves(
    w: Workspace, cost: CheckedCost, a: np.ndarray, b: np.ndarray, out: np.ndarray
) -> int:
    """List an optimal plan's arcs as source, sink and mass. Return how many, or −1 for no plan."""
    value, m, n, unit, cap = _transport(w, cost, a, b)[1]
    slots = m + n - 1 if m and n else 0
    for slot in range(slots):
        out[0, slot], out[1, slot] = w.bin[w.source[slot]], w.bin[w.sink[slot]]
        out[2, slot] = _units(w, cost, slot) * unit * (w.price[slot] <= cap)
    return slots if value < np.inf else -1


@step
def distance(w: Workspace, cost: CheckedCost, a: np.ndarray, b: np.ndarray) -> float:
    """Return the EMD between two padded rows that each sum to 1."""
    if cost.symmetric:  # fix the direction, so that d(a, b) and d(b, a) agree to the last bit
        k = 0
        while k < len(a) - 1 and a[k] == b[k]:
            k += 1
        if a[k] < b[k]:
            a, b = b, a
    if cost.constant:
        moved = splat(0.0)
        for k in range(0, len(a), WIDTH):
            moved = moved + f64.maximum(load(a, k) - load(b, k), load(b, k) - load(a, k))
        return f64.total(moved) / 2 * cost.highest
    return _transport(w, cost, a, b)[1][0]


@routine
def _transport(
    w: Workspace, cost: CheckedCost, a: np.ndarray, b: np.ndarray
) -> tuple[bool, tuple[float, int, int, float, float]]:
    """Return whether the shared mass stays where it is, and ``_solve``'s answer for the rest.

    Under a metric it does, which leaves a quarter of the arcs. Under a cost that may be one, that
    is tried first.
    """
    stays = cost.metric or cost.maybe_metric
    while True:
        _split(w, stays, a, b)
        value, m, n, unit, cap = _solve(w, cost, a, b)
        settled = cost.metric or not stays or m == 0 or n == 0
        if settled or (value < np.inf and _may_stay(w, cost, a, b, n, cap)):
            return stays, (value, m, n, unit, cap)
        stays = False


@routine
def _may_stay(
    w: Workspace, cost: CheckedCost, a: np.ndarray, b: np.ndarray, n: int, cap: float
) -> bool:
    """Return whether the plan for a − b, with the shared mass left in place, is optimal.

    The sinks' duals g give each bin the potential uₖ = minⱼ (cₖⱼ − gⱼ). The plan costs no more than
    u·(a − b). So by weak duality it is optimal if uₖ − uₗ ≤ cₖₗ for each bin k of a and l of b,
    which the triangle inequality would imply. The potentials are left in ``w.surplus``.
    """
    bins = len(cost.matrix)
    u = w.surplus
    arriving = w.deficit
    for k in range(bins):
        least = splat(np.inf)
        for j in range(0, padded(n) if a[k] + b[k] > 0 else 0, WIDTH):
            price = f64.minimum(arc_costs.from_matrix(w, cost, k, j), cap)
            least = f64.minimum(least, price + load(w.potential, j) * (cap / cost.cost_units))
        u[k] = f64.least(least)
        arriving[k] = u[k] if b[k] > 0 else np.inf
    faults = 0
    for k in range(bins):
        level = u[k] - ROUNDING * cap
        for other in range(bins if a[k] > 0 else 0):
            faults += level > cost.matrix.flat[k * bins + other] + arriving[other]
    return faults == 0


@step
def _split(w: Workspace, stays: bool, a: np.ndarray, b: np.ndarray) -> None:
    """Work out what each bin sends and receives. If the shared mass ``stays``, that is a − b."""
    if stays:
        for k in range(0, len(a), WIDTH):
            store(w.surplus, k, load(a, k) - load(b, k))
            store(w.deficit, k, load(b, k) - load(a, k))
    else:
        for k in range(0, len(a), WIDTH):
            store(w.surplus, k, load(a, k))
        for k in range(0, len(b), WIDTH):
            store(w.deficit, k, load(b, k))


@step
def _solve(
    w: Workspace, cost: CheckedCost, a: np.ndarray, b: np.ndarray
) -> tuple[float, int, int, float, float]:
    """Return the value, the sources, the sinks, the mass of a unit, and the cap on the costs.

    Rounding is relative to the largest cost. Where that dwarfs every cost that the plan uses,
    solve again with the costs capped above the price of any detour: an optimal plan then
    avoids the capped arcs, and so is optimal for the true costs too.
    """
    n, demand = list_nodes(w, w.deficit, len(b), 0)
    m, supply = list_nodes(w, w.surplus, len(a), padded(n))
    if m == 0 or n == 0:
        return 0.0, m, n, 0.0, 0.0
    unit = supply / (1 << cost.mass_bits)
    detour = 2.0 * (m + n)
    cap = max(cost.highest, -cost.lowest)
    cap = (cap if cap > 1e-280 else 1e-280) * (detour if cost.forbids else 1.0)
    while True:
        _perturb(w, cost, m, n, supply, demand)
        arc_costs.gather(w, cost, m, n, supply, cap)
        if small.suits(m, n):
            small.optimise(w, m, n)
        else:
            large.optimise(w, m, n, supply, cost.cost_units)
        for slot in range(m + n - 1):
            w.price[slot] = arc_costs.between(cost, w.bin[w.source[slot]], w.bin[w.sink[slot]])
        dearest = _dearest(w, cost, m + n - 1, 0.0, np.inf)
        if dearest > cost.wall:
            dearest = _dearest(
                w, cost, m + n - 1, 0.0, _excused_above(w, cost, m + n - 1, unit, a, b)
            )
        tighter = detour * max(dearest, -cost.lowest)
        if not 1e-280 < 16 * tighter < cap:
            break
        cap = tighter
    if dearest == np.inf:
        return np.inf, m, n, unit, cap
    value = 0.0
    for slot in range(m + n - 1):
        value += _units(w, cost, slot) * unit * min(w.price[slot], dearest)
    return value, m, n, unit, cap


@step
def _dearest(w: Workspace, cost: CheckedCost, slots: int, ignored: float, most: float) -> float:
    """Return the greatest cost, up to ``most``, of an arc that carries a real flow.

    A flow is real if it exceeds our own rounding by ``ignored`` units.
    """
    dearest = cost.lowest
    for slot in range(slots):
        price = w.price[slot]
        if _units(w, cost, slot) > 2.0 * (slots + 1) + ignored and price <= most:
            dearest = max(dearest, price)
    return dearest


@routine
def _excused_above(
    w: Workspace, cost: CheckedCost, slots: int, unit: float, a: np.ndarray, b: np.ndarray
) -> float:
    """Return the cost at which walls begin, if all that crosses them is dust, or else inf.

    Rounding is relative, so it cannot strand much of the mass that is within reach of either end.
    """
    ours = 2.0 * (slots + 1)
    noise = (cost.noise + 2.0**-50) / unit
    wall = max(cost.wall, WALL * max(_dearest(w, cost, slots, noise, np.inf), -cost.lowest))
    crossing = 0.0
    for slot in range(slots):
        if w.price[slot] > wall and _units(w, cost, slot) > ours:
            i, j = w.bin[w.source[slot]], w.bin[w.sink[slot]]
            here, there = a[i], b[j]
            for k in range(cost.matrix.shape[1]):
                here += b[k] * (cost.matrix[i, k] <= wall)
            for k in range(cost.matrix.shape[0]):
                there += a[k] * (cost.matrix[k, j] <= wall)
            crossing += _units(w, cost, slot) - ours
            if crossing > noise or _units(w, cost, slot) > ours + 4 * noise * min(here, there):
                return np.inf
    return wall


@step
def list_nodes(w: Workspace, amounts: np.ndarray, bins: int, first: int) -> tuple[int, float]:
    """Make a node of each bin with a positive amount. Return their number and their mass."""
    node, total = first, 0.0
    for base in range(0, bins, 64):
        members = 0
        for k in range(base, min(base + 64, bins), WIDTH):
            members |= f64.positive(load(amounts, k)) << (k - base)
        while members:
            k = base + f64.lowest_bit(members)
            members &= members - 1
            w.bin[node], w.mass[node] = k, amounts[k]
            total += amounts[k]
            node += 1
    store(w.bin, node, 0)
    return node - first, total


@step
def _perturb(w: Workspace, cost: CheckedCost, m: int, n: int, supply: float, demand: float) -> None:
    """Round the masses to units, and add a crumb at every source, all bound for one sink."""
    width = padded(n)
    w.left[_to_units(w, cost, 0, n, demand, 0)] += m
    _to_units(w, cost, width, width + m, supply, 1)


@step
def _to_units(
    w: Workspace, cost: CheckedCost, first: int, last: int, total: float, crumb: int
) -> int:
    """Round masses up to whole units. The largest node, which is returned, evens the total."""
    scale = (1 << cost.mass_bits) / max(total, 1e-280)
    owed = 1 << cost.mass_bits
    largest, most = first, 0.0
    for node in range(first, last):
        mass = w.mass[node]
        units = int(mass * scale) + 1
        owed -= units
        w.left[node] = (units << cost.spare_bits) + crumb
        largest = node if mass > most else largest
        most = max(most, mass)
    w.left[largest] += owed << cost.spare_bits
    return largest


@step
def _units(w: Workspace, cost: CheckedCost, slot: int) -> int:
    """Return a slot's flow in whole units, without its crumbs."""
    return (w.flow[slot] + (1 << (cost.spare_bits - 1))) >> cost.spare_bits
