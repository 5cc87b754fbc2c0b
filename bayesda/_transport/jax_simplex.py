"""The transportation simplex in pure JAX: fixed shapes, no host callback, sound in float32.

``start`` finds a basis, ``optimise`` pivots, and ``solve`` and ``solve_difference`` take two
histograms through both. ``simplex.solver`` defines the units, crumbs, walls and dust used here.

Row ``v`` of the tableau writes node ``v``'s dual as a signed sum of the basic arcs' costs. The
cycle that arc (i, j) closes is the sum of two rows, and a pivot is a rank-one update of small
integers. Flows are integers too. Only the duals are floats. They pick the arc, but it enters only
if the costs round its cycle surely gain, and the last pricing derives them afresh.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, Float, Int

from bayesda._transport.cost import WALL

_HALVINGS = 4
_FEWEST_IN_BATCH = 8
# There are at most this many stages, since each one is compiled.
_STAGES = 4
# To ask whether a loop is done, an accelerator has to wait for the host. So a batch of at least
# this many pairs takes several pivots for each question.
_MANY_PAIRS, _PIVOTS_IN_TURN = 256, 4


class Problem(NamedTuple):
    """A transportation problem, in which each row and each column of the cost is a node.

    The columns are the first nodes, and the rows are the last. So a row and a column may be the
    same node. Only one of the two then has mass.
    """

    supply: Float[Array, " m"]
    demand: Float[Array, " n"]
    cost: Float[Array, "m n"]


class Basis(NamedTuple):
    """A spanning tree of the non-empty bins. Slots that it does not need have no flow."""

    row: Int[Array, " slots"]
    column: Int[Array, " slots"]
    units: Int[Array, " slots"]
    crumbs: Int[Array, " slots"]
    tableau: Int[Array, "nodes slots"]


class State(NamedTuple):
    """A basis, and the arc that would enter it."""

    basis: Basis
    arc_costs: Float[Array, " slots"]
    duals: Float[Array, " nodes"]
    i: Int[Array, ""]
    j: Int[Array, ""]
    gains: Bool[Array, ""]
    pivots: Int[Array, ""]


def start(problem: Problem, nodes: int, whole: int) -> Basis:
    """Find a first basis greedily: the smallest source first, each to its cheapest open sink."""
    a, b, cost = problem
    order = jnp.argsort(jnp.where(a > 0, a, jnp.inf))
    price = cost - _folded(jnp.add, jnp.sum, cost * a[:, None], 0.0) / jnp.where(
        a.any(), a.sum(), 1
    )
    sources = (a > 0).sum() * b.any()
    supply, demand = _units(a, whole), _units(b, whole)
    crumbs = jnp.where(jnp.arange(len(b)) == b.argmax(), sources, 0).astype(demand.dtype)

    def place(state: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        rank, units, crumb, demand, crumbs = state
        i, live = order[rank], rank < sources
        j = jnp.where((demand != 0) | (crumbs != 0), price[i], jnp.inf).argmin()
        at = jnp.arange(len(b)) == j
        wanted, extra = demand[j], crumbs[j]
        emptied = (units < wanted) | ((units == wanted) & (crumb <= extra))
        flow = jnp.where(emptied, units, wanted) * live
        bits = jnp.where(emptied, crumb, extra) * live
        units = jnp.where(emptied, supply[order[jnp.minimum(rank + 1, len(a) - 1)]], units - flow)
        state = (
            rank + emptied,
            units,
            jnp.where(emptied, 1, crumb - bits),
            demand - at * flow,
            crumbs - at * bits,
        )
        return state, (i, j, flow, bits, emptied)

    first: tuple[Array, ...] = (
        jnp.zeros((), int),
        supply[order[0]],
        jnp.ones((), demand.dtype),
        demand,
        crumbs,
    )
    row, column, units, crumbs, emptied = jax.lax.scan(place, first, length=nodes - 1)[1]
    # Each step closed one node, which hangs from the other. A node's row of the tableau is its
    # own slot less its parent's row, which doubling sums in a few steps.
    used = (units != 0) | (crumbs != 0)
    ends = (row + nodes - len(a), column)
    child = jnp.where(used, jnp.where(emptied, *ends), -1) == jnp.arange(nodes)[:, None]
    parent = jnp.where(
        child.any(axis=1), jnp.where(emptied, *ends[::-1])[child.argmax(axis=1)], nodes
    )
    tableau = jnp.pad(child.astype(jnp.int8), ((0, 1), (0, 0)))
    parent = jnp.append(parent, nodes)
    tableau, _ = jax.lax.fori_loop(
        1,
        nodes.bit_length(),
        lambda _, x: (x[0] + x[0][x[1]], x[1][x[1]]),
        (tableau - tableau[parent], parent[parent]),
    )
    return Basis(row, column, units, crumbs, tableau[:-1])


def optimise(basis: Basis, problem: Problem, pivots: Array) -> State:
    """Pivot until no arc surely gains, or there have been a hundred pivots a node."""
    live = (problem.supply > 0)[:, None] & (problem.demand > 0)
    arc_costs = problem.cost[basis.row, basis.column]
    problem = problem._replace(cost=jnp.where(live, problem.cost, jnp.inf))

    def afresh(state: State) -> State:
        terms = state.basis.tableau.T * state.arc_costs[:, None]
        duals = _folded(jnp.add, jnp.sum, terms, 0.0)
        error = _folded(jnp.add, jnp.sum, jnp.abs(terms), 0.0) * 4 * jnp.finfo(terms.dtype).eps
        i, j, reduced = _entering(duals - error, problem)
        return state._replace(duals=duals, i=i, j=j, gains=reduced < 0)

    def run(state: State) -> State:
        end = _iterate(state, problem)
        return afresh(end._replace(pivots=jnp.maximum(end.pivots, state.pivots + 1)))

    return jax.lax.while_loop(_running, run, afresh(State(basis, arc_costs, *[pivots] * 5)))


@custom_vmap
def _iterate(state: State, problem: Problem) -> State:
    """Pivot until no arc gains under the running duals."""
    return jax.lax.while_loop(_running, lambda state: _pivot(state, problem), state)


@_iterate.def_vmap
def _iterate_many(
    size: int, batched: Sequence[object], *arguments: State | Problem
) -> tuple[State, State]:
    """Iterate a batch, which would otherwise all wait for its slowest pair."""
    state, problem = jax.tree.map(
        lambda x, has_axis: x if has_axis else jnp.broadcast_to(x, (size, *x.shape)),
        arguments,
        tuple(batched),
    )
    return _halving(state, problem, _STAGES), jax.tree.map(lambda _: True, state)


def _halving(state: State, problem: Problem, stages: int) -> State:
    """Pivot a batch until half of its pairs are done, and then go on with only the others."""
    rest = len(state.pivots) // 2 if len(state.pivots) > _FEWEST_IN_BATCH and stages > 1 else 0
    pivot = jax.jit(jax.vmap(_pivot))

    def turn(state: State) -> State:
        for _ in range(_PIVOTS_IN_TURN if len(state.pivots) >= _MANY_PAIRS else 1):
            state = pivot(state, problem)
        return state

    state = jax.lax.while_loop(lambda state: _running(state).sum() > rest, turn, state)
    if not rest:
        return state
    slow = jnp.argsort(~_running(state))[:rest]
    unfinished, theirs = jax.tree.map(lambda x: x[slow], (state, problem))
    done = _halving(unfinished, theirs, stages - 1)
    return jax.tree.map(lambda x, y: x.at[slow].set(y), state, done)


def _running(state: State) -> Array:
    return state.gains & (state.pivots < 100 * state.arc_costs.shape[-1] + 100)


def _entering(duals: Array, problem: Problem) -> tuple[Array, Array, Array]:
    """Return the row and the column of the arc of least reduced cost, and that cost.

    One reduction over all the arcs is a single kernel on an accelerator, but a CPU cannot
    vectorise it.
    """
    m, n = problem.cost.shape

    def at_once(prices: Array, by_column: Array) -> tuple[Array, Array, Array]:
        arcs = (prices - by_column).ravel(), jnp.arange(m * n, dtype=jnp.int32)
        least, arc = jax.lax.reduce(
            arcs, (prices.dtype.type(jnp.inf), jnp.int32(0)), _earlier, (0,)
        )
        return arc // n, arc % n, least

    def by_axis(prices: Array, by_column: Array) -> tuple[Array, Array, Array]:
        reduced = _folded(jnp.minimum, jnp.min, prices, jnp.inf) - by_column
        j = reduced.argmin().astype(jnp.int32)
        return (problem.cost[:, j] - duals[-m:]).argmin().astype(jnp.int32), j, reduced[j]

    prices = problem.cost - duals[-m:, None]
    return jax.lax.platform_dependent(prices, duals[:n], cpu=by_axis, default=at_once)


def _earlier(x: Sequence[Array], y: Sequence[Array]) -> tuple[Array, ...]:
    """Return whichever of two tuples comes first in lexicographic order."""
    is_first = x[-1] < y[-1]
    for ours, theirs in zip(x[-2::-1], y[-2::-1], strict=True):
        is_first = (ours < theirs) | ((ours == theirs) & is_first)
    return tuple(jnp.where(is_first, ours, theirs) for ours, theirs in zip(x, y, strict=True))


def _leaving(cycle: Array, basis: Basis) -> tuple[Array, Array, Array]:
    """Return the units, the crumbs and the slot of a cycle's least falling flow."""
    most = basis.units.dtype.type(jnp.iinfo(basis.units.dtype).max)

    def at_once(falling: Array, crumbs: Array) -> tuple[Array, Array, Array]:
        slots = jnp.arange(len(cycle), dtype=jnp.int32)
        return jax.lax.reduce((falling, crumbs, slots), (most, most, jnp.int32(0)), _earlier, (0,))

    def in_turn(falling: Array, crumbs: Array) -> tuple[Array, Array, Array]:
        least = falling.min()
        out = jnp.where(falling == least, crumbs, most).argmin().astype(jnp.int32)
        return least, crumbs[out], out

    falling = jnp.where(cycle > 0, basis.units, most)
    return jax.lax.platform_dependent(falling, basis.crumbs, cpu=in_turn, default=at_once)


def _pivot(state: State, problem: Problem) -> State:
    """Bring the chosen arc into the basis, and choose the next. A stopped state stays as it is."""
    basis, arc_costs, duals, i, j, _, pivots = state
    row_node = i + len(duals) - len(problem.supply)
    cycle = basis.tableau[row_node] + basis.tableau[j]  # +1 where the flow falls
    units, crumbs, out = _leaving(cycle, basis)
    terms = cycle * arc_costs
    cost = problem.cost[i, j]
    reduced = cost - terms.sum()
    error = 2 * jnp.finfo(cost.dtype).eps * jnp.abs(terms).sum()
    enters = _running(state) & (reduced < -error)
    leaves = (jnp.arange(len(cycle)) == out) & enters
    below = basis.tableau[:, out]
    change = leaves.astype(jnp.int8) - cycle * enters
    basis = Basis(
        row=jnp.where(leaves, i, basis.row),
        column=jnp.where(leaves, j, basis.column),
        units=basis.units + change * units,
        crumbs=basis.crumbs + change * crumbs,
        tableau=basis.tableau + below[:, None] * change,
    )
    duals += below * jnp.where(enters, reduced, 0)
    i, j, least = _entering(duals, problem)
    return State(
        basis,
        jnp.where(leaves, cost, arc_costs),
        duals,
        i,
        j,
        enters & (least < 0),
        pivots + enters,
    )


def _folded(
    combine: Callable[[Array, Array], Array], reduce: Callable[..., Array], x: Array, nothing: float
) -> Array:
    """Reduce the first axis. XLA vectorises a few halvings on a CPU, and not a small reduction."""
    for _ in range(min(_HALVINGS, (len(x) - 1).bit_length())):
        x = combine(*jnp.split(jnp.pad(x, ((0, len(x) % 2), (0, 0)), constant_values=nothing), 2))
    return reduce(x, axis=0)


def _units(x: Array, whole: int) -> Array:
    """Round up to whole units. The largest bin evens the total."""
    integer = jnp.int32 if x.dtype == jnp.float32 else jnp.int64
    units = jnp.where(x > 0, (x / x.sum() * whole).astype(integer) + 1, 0)
    return units.at[x.argmax()].add(jnp.where(x.any(), whole - units.sum(dtype=integer), 0))


class Vertex(NamedTuple):
    """An optimal plan."""

    value: Float[Array, ""]  # NaN if the pivots ran out
    plan: Float[Array, "m n"]
    sink_duals: Float[Array, " n"]  # -inf where nothing arrives


def solve(
    a: Float[Array, " m"], b: Float[Array, " n"], cost: Float[Array, "m n"], noise: float = 0.0
) -> Vertex:
    """Move all of one histogram onto another.

    ``noise`` is the rows' relative precision, if they were once held in a coarser type.
    """
    nodes = len(a) + len(b)
    problem = Problem(a, b, cost)
    value, plan, duals = _solve(problem, nodes, a, b, cost, lambda *sides: sides, noise)
    return Vertex(value, plan, jnp.where(b > 0, duals[: len(b)], -jnp.inf))


def solve_difference(
    a: Float[Array, " n"], b: Float[Array, " n"], cost: Float[Array, "n n"], noise: float = 0.0
) -> Vertex:
    """Move only ``a - b``, as a metric allows.

    A bin then sends or receives, so there are half the nodes. The side with fewer bins takes the
    cost's rows, so there are half of those too.
    """
    # XLA may evaluate one expression in several places, and round it differently in each. The
    # result of a sort is stored, so every bin has one gap, and cannot both send and receive.
    ranked, order = jax.lax.sort_key_val(excess(a, b) - excess(b, a), jnp.arange(len(a)))
    turned = jnp.sign(ranked).sum() > 0
    sent = jnp.where(turned, -ranked[::-1], ranked)
    columns = jnp.where(turned, order[::-1], order)
    first_row = len(a) - max(len(a) // 2, 1)
    rows = columns[first_row:]
    costs = jnp.where(turned, cost.T[rows], cost[rows])[:, columns]

    def arranged(of_a: Array, of_b: Array) -> tuple[Array, Array]:
        return jnp.where(turned, of_b, of_a)[rows], jnp.where(turned, of_a, of_b)[columns]

    problem = Problem(jnp.maximum(sent[first_row:], 0), jnp.maximum(-sent, 0), costs)
    value, moved, duals = _solve(problem, max(len(a), 2), a, b, cost, arranged, noise)
    plan = jnp.zeros_like(cost).at[rows[:, None], columns].set(moved)
    plan = jnp.where(turned, plan.T, plan) + jnp.diag(jnp.minimum(a, b))
    receives = jnp.where(turned, sent > 0, sent < 0) & (ranked > 0).any()
    duals = jnp.where(receives, duals[: len(a)], -jnp.inf)
    return Vertex(value, plan, jnp.zeros_like(a).at[columns].set(duals))


def excess(a: Float[Array, " n"], b: Float[Array, " n"]) -> Float[Array, " n"]:
    """Return the positive part of ``a - b``, which is exactly zero on a tie.

    ``maximum(a - b, 0)`` is not: XLA fuses the subtraction with the multiplication that made
    ``a``, and leaves that product's rounding error.
    """
    return jnp.where(a > b, a - b, 0)


def power_of_two(x: Float[Array, ""]) -> Float[Array, ""]:
    """Return a power of two near ``x``. XLA divides by way of a reciprocal, which is then exact.

    It is built by comparisons, since a TPU cannot read the bits of a double.
    """
    limits = jnp.finfo(x.dtype)
    size = jnp.where(x > 0, jnp.maximum(x, 1 / x), 1)
    power = jnp.ones_like(x)
    for bit in reversed(range(limits.nexp - 1)):
        larger = power * 2.0 ** (2**bit)
        power = jnp.where(larger <= size, larger, power)
    most = 1 / limits.smallest_normal
    return jnp.where(x > 1, jnp.minimum(2 * power, most), 1 / jnp.minimum(power, most))


def _solve(
    problem: Problem,
    nodes: int,
    a: Array,
    b: Array,
    cost: Array,
    arranged: Callable[[Array, Array], tuple[Array, Array]],
    rounding: float,
) -> tuple[Array, Array, Array]:
    """Return the value, the plan and the nodes' duals.

    ``a``, ``b`` and ``cost`` are those of the whole problem, of which ``problem`` may be only the
    difference. ``arranged`` takes a value for each bin of ``a`` and of ``b`` to one for each row
    and each column of ``problem``. As on the CPU, costs that dwarf those in use are capped, and the
    pivoting goes on.
    """
    total = problem.supply.sum()
    whole = 2**30 if a.dtype == jnp.float32 else 2**52
    finite = jnp.where(jnp.isfinite(cost), cost, 0)
    scale = power_of_two(jnp.abs(finite).max())
    scaled = problem.cost / scale
    lowest = jnp.minimum(finite.min(), 0) / scale
    noise = (max(float(jnp.finfo(a.dtype).eps), rounding) + 2.0**-50) * whole / total
    least = (cost / scale).min(where=cost > 0, initial=1)

    def capped(cap: Array) -> Problem:
        return problem._replace(cost=jnp.minimum(scaled, cap))

    def excused_above(basis: Basis) -> Array:
        """Return the cost at which walls begin, if only dust crosses them, or else inf."""
        arcs = scaled[basis.row, basis.column]
        beyond_ours = basis.units - nodes
        wall = WALL * jnp.maximum(arcs.max(where=beyond_ours > noise, initial=-lowest), least)
        is_open = jnp.isfinite(cost) & (cost <= wall * scale)
        here, there = arranged(
            a + jnp.where(is_open, b, 0).sum(axis=1),
            b + jnp.where(is_open, a[:, None], 0).sum(axis=0),
        )
        crossing = jnp.where(arcs > wall, jnp.maximum(beyond_ours, 0), 0)
        reach = jnp.minimum(here[basis.row], there[basis.column])
        is_dust = (crossing.sum() <= noise) & (crossing <= 4 * noise * reach).all()
        return jnp.where(is_dust, wall, jnp.inf)

    def dearest(basis: Basis) -> Array:
        has_walls = cost.max() / scale > WALL * least
        most = jax.lax.cond(has_walls, excused_above, lambda _: jnp.inf * least, basis)
        arcs = scaled[basis.row, basis.column]
        return arcs.max(where=(basis.units > nodes) & (arcs <= most), initial=lowest)

    def tighter(ceiling: Array) -> Array:
        return 2 * nodes * jnp.maximum(ceiling, -lowest)

    def descend(
        state: tuple[Basis, Array, Array, Array, Array],
    ) -> tuple[Basis, Array, Array, Array, Array]:
        basis, _, ceiling, _, pivots = state
        cap = tighter(ceiling)
        end = optimise(basis, capped(cap), pivots)
        return end.basis, cap, dearest(end.basis), ~end.gains, end.pivots

    one = jnp.ones((), a.dtype)
    basis, cap, ceiling, optimal, _ = jax.lax.while_loop(
        lambda state: state[3] & (tighter(state[2]) > 0) & (16 * tighter(state[2]) < state[1]),
        descend,
        (
            start(capped(tighter(one)), nodes, whole),
            jnp.inf * one,
            one,
            one > 0,
            jnp.zeros((), jnp.int32),
        ),
    )
    arcs = basis.row, basis.column
    mass = jnp.where(scaled[arcs] > ceiling, 0, basis.units.astype(a.dtype) * (total / whole))
    value = jnp.sum(jnp.where(mass > 0, mass * problem.cost[arcs], 0))
    duals = jnp.sum(basis.tableau * jnp.minimum(scaled[arcs], cap), axis=1) * scale
    return jnp.where(optimal, value, jnp.nan), jnp.zeros_like(scaled).at[arcs].add(mass), duals
