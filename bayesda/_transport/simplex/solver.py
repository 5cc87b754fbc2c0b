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
from bayesda._kernels.simd_float64 import WIDTH, Four, Lanes, load, padded, splat, store
from bayesda._transport.cost import ROUNDING, WALL, CheckedCost
from bayesda._transport.simplex import large, small
from bayesda._transport.simplex.small import FAR
from bayesda._transport.simplex.workspace import Workspace

# Copy out a problem's costs in whole units, and guess each sink's dual as its mean cost.

_FEW_NODES = 200  # whose rows of the matrix are all in the cache
_ROUND = 1.5 * 2.0**52  # adding and subtracting this rounds a double to a whole number


@step
def gather(w: Workspace, cost: CheckedCost, m: int, n: int, supply: float, cap: float) -> None:
    """Fill ``w.cost``, and give each sink a first potential from its mean cost."""
    if m + n > _FEW_NODES or len(cost.points):
        _by_row(w, cost, m, n, supply, cap)
    else:
        _by_column(w, cost, m, n, supply, cap)


@step
def _by_column(w: Workspace, cost: CheckedCost, m: int, n: int, supply: float, cap: float) -> None:
    """Gather four sinks at a time. That suits a problem with few nodes."""
    width = padded(n)
    scale = cost.cost_units / cap
    matrix = cost.matrix
    for j in range(0, width, WIDTH):
        p = w.bin[j]
        q = w.bin[j + 1]
        r = w.bin[j + 2]
        s = w.bin[j + 3]
        mean = splat(0.0)
        for i in range(m):
            row = w.bin[width + i] * matrix.shape[1]
            true = f64.pack(
                matrix.flat[row + p],
                matrix.flat[row + q],
                matrix.flat[row + r],
                matrix.flat[row + s],
            )
            whole = (f64.minimum(true, cap) * scale + _ROUND) - _ROUND
            store(w.cost, i * width + j, whole)
            mean = mean + whole * w.mass[width + i]
        store(w.potential, j, 3 * cost.cost_units - mean / supply)
    for j in range(n, width):
        w.potential[j] = FAR


@routine
def _by_row(w: Workspace, cost: CheckedCost, m: int, n: int, supply: float, cap: float) -> None:
    """Gather a source at a time. That suits a large problem, or a cost that has no matrix."""
    width = padded(n)
    scale = cost.cost_units / cap
    for j in range(0, width, WIDTH):
        store(w.potential, j, 3 * cost.cost_units)
        if len(cost.points):
            _from_points(w, cost, j, m, width)
    for i in range(m):
        share = w.mass[width + i] / supply
        own = w.bin[width + i]
        for j in range(0, width, WIDTH):
            true = load(w.cost, i * width + j) if len(cost.points) else from_matrix(w, cost, own, j)
            whole = (f64.minimum(true, cap) * scale + _ROUND) - _ROUND
            store(w.cost, i * width + j, whole)
            store(w.potential, j, load(w.potential, j) - whole * share)
    for j in range(n, width):
        w.potential[j] = FAR


@step
def between(cost: CheckedCost, i: int, j: int) -> float:
    """Return the cost from one bin to another."""
    if not len(cost.points):
        return cost.matrix.flat[i * cost.matrix.shape[1] + j]
    axes = cost.points.shape[1]
    sums = splat(0.0)
    rest = 1 + ((axes - 1) & -WIDTH)
    for axis in range(1, rest, WIDTH):
        gap = load(cost.points, i * axes + axis) - load(cost.points, j * axes + axis)
        sums = sums + gap * gap
    total = cost.points[i, 0] + cost.points[j, 0] + f64.total(sums)
    for axis in range(rest, axes):
        total += (cost.points[i, axis] - cost.points[j, axis]) ** 2
    return np.sqrt(total)


@step
def from_matrix(w: Workspace, cost: CheckedCost, own: int, j: int) -> Lanes:
    """Return the costs from the bin ``own`` to the four sinks that start at node ``j``."""
    matrix = cost.matrix
    row = own * cost.matrix.shape[1]
    return f64.pack(
        matrix.flat[row + w.bin[j]],
        matrix.flat[row + w.bin[j + 1]],
        matrix.flat[row + w.bin[j + 2]],
        matrix.flat[row + w.bin[j + 3]],
    )


@step
def _from_points(w: Workspace, cost: CheckedCost, j: int, m: int, width: int) -> None:
    """Write the true costs to four sinks. Eight sources at a time hide each sum's latency."""
    points = cost.points
    axes = cost.points.shape[1]
    sinks = _offsets(w, j, width - 1, axes)
    for axis in range(axes):
        store(w.points, axis * WIDTH, f64.pack(*_at(points, sinks, axis)))
    for i in range(0, m, 8):
        upper = _offsets(w, width + i, width + m - 1, axes)
        lower = _offsets(w, width + i + 4, width + m - 1, axes)
        x = load(w.points, 0)
        first = _plus(x, _at(points, upper, 0))
        second = _plus(x, _at(points, lower, 0))
        for axis in range(1, axes):
            x = load(w.points, axis * WIDTH)
            first = _add_squares(first, x, _at(points, upper, axis))
            second = _add_squares(second, x, _at(points, lower, axis))
        for k, square in enumerate(first + second):
            store(w.cost, (i + k) * width + j, f64.root(square))


@step
def _offsets(w: Workspace, node: int, last: int, axes: int) -> Four[int]:
    """Return where four nodes' points start. Past the ``last`` node, it is repeated."""
    return (
        w.bin[min(node, last)] * axes,
        w.bin[min(node + 1, last)] * axes,
        w.bin[min(node + 2, last)] * axes,
        w.bin[min(node + 3, last)] * axes,
    )


@step
def _at(points: np.ndarray, offsets: Four[int], axis: int) -> Four[float]:
    p, q, r, s = offsets
    return (
        points.flat[p + axis],
        points.flat[q + axis],
        points.flat[r + axis],
        points.flat[s + axis],
    )


@step
def _plus(x: Lanes, y: Four[float]) -> Four[Lanes]:
    return x + y[0], x + y[1], x + y[2], x + y[3]


@step
def _add_squares(sums: Four[Lanes], x: Lanes, y: Four[float]) -> Four[Lanes]:
    p, q, r, s = x - y[0], x - y[1], x - y[2], x - y[3]
    return (
        f64.multiply_add(p, p, sums[0]),
        f64.multiply_add(q, q, sums[1]),
        f64.multiply_add(r, r, sums[2]),
        f64.multiply_add(s, s, sums[3]),
    )


# From two histograms to a problem in integers, and back.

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
            price = f64.minimum(from_matrix(w, cost, k, j), cap)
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
        gather(w, cost, m, n, supply, cap)
        if small.suits(m, n):
            small.optimise(w, m, n)
        else:
            large.optimise(w, m, n, supply, cost.cost_units)
        for slot in range(m + n - 1):
            w.price[slot] = between(cost, w.bin[w.source[slot]], w.bin[w.sink[slot]])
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
