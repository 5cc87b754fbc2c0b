"""The transport simplex in pure JAX: fixed shapes, no host callback, sound in float32.

Row ``v`` of the tableau writes node ``v``'s dual as a signed sum of the basic arcs' costs. The
cycle that arc (i, j) closes is the sum of two rows, and a pivot is a rank-one update of small
integers. Flows are perturbed integers too. Only the duals are floats. They pick
the arc, but it enters only if the costs round its cycle surely gain, and the last pricing derives
them afresh. ``simplex`` defines units and crumbs.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, Float, Int

_HALVINGS = 4
_FEWEST_IN_BATCH = 8
_STAGES = 4  # at most, each of which is compiled


class Problem(NamedTuple):
    """Each row and column of the cost is a node. If a node has both, only one has mass."""

    supply: Float[Array, " m"]
    demand: Float[Array, " n"]
    cost: Float[Array, "m n"]
    row_node: Int[Array, " m"]  # column j is node j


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
    """Greedy start: smallest source first, each to its cheapest open sink."""
    a, b, cost, row_node = problem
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
        flow, bits = (
            jnp.where(emptied, units, wanted) * live,
            jnp.where(emptied, crumb, extra) * live,
        )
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
    used, ends = (units != 0) | (crumbs != 0), (row_node[row], column)
    child = jnp.where(used, jnp.where(emptied, *ends), -1) == jnp.arange(nodes)[:, None]
    parent = jnp.where(
        child.any(axis=1), jnp.where(emptied, *ends[::-1])[child.argmax(axis=1)], nodes
    )
    tableau, parent = jnp.pad(child.astype(jnp.int8), ((0, 1), (0, 0))), jnp.append(parent, nodes)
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
    return jax.lax.while_loop(_running, lambda state: _pivot(state, problem), state)


@_iterate.def_vmap
def _iterate_many(
    size: int, batched: Sequence[object], *arguments: State | Problem
) -> tuple[State, State]:
    """A batch would wait for its slowest pair. So once half are done, go on with the others."""
    state, problem = jax.tree.map(
        lambda x, has_axis: x if has_axis else jnp.broadcast_to(x, (size, *x.shape)),
        arguments,
        tuple(batched),
    )
    return _halving(state, problem, _STAGES), jax.tree.map(lambda _: True, state)


def _halving(state: State, problem: Problem, stages: int) -> State:
    rest = len(state.pivots) // 2 if len(state.pivots) > _FEWEST_IN_BATCH and stages > 1 else 0
    state = jax.lax.while_loop(
        lambda state: _running(state).sum() > rest,
        lambda state: jax.vmap(_pivot)(state, problem),
        state,
    )
    if not rest:
        return state
    slow = jnp.argsort(~_running(state))[:rest]
    unfinished, theirs = jax.tree.map(lambda x: x[slow], (state, problem))
    done = _halving(unfinished, theirs, stages - 1)
    return jax.tree.map(lambda x, y: x.at[slow].set(y), state, done)


def _running(state: State) -> Array:
    return state.gains & (state.pivots < 100 * state.arc_costs.shape[-1] + 100)


def _entering(duals: Array, problem: Problem) -> tuple[Array, Array, Array]:
    """The arc of least reduced cost, and that cost."""
    by_row, by_column = duals[problem.row_node], duals[: len(problem.demand)]
    reduced = _folded(jnp.minimum, jnp.min, problem.cost - by_row[:, None], jnp.inf) - by_column
    j = reduced.argmin()
    return (problem.cost[:, j] - by_row).argmin(), j, reduced[j]


def _pivot(state: State, problem: Problem) -> State:
    """A state that has stopped stays as it is."""
    basis, arc_costs, duals, i, j, _, pivots = state
    cycle = basis.tableau[problem.row_node[i]] + basis.tableau[j]  # +1 where the flow falls
    terms, cost = cycle * arc_costs, problem.cost[i, j]
    reduced, error = cost - terms.sum(), 2 * jnp.finfo(cost.dtype).eps * jnp.abs(terms).sum()
    enters = _running(state) & (reduced < -error)
    most = jnp.iinfo(basis.units.dtype).max
    units = jnp.where(cycle > 0, basis.units, most)
    out = jnp.where(units == units.min(), basis.crumbs, most).argmin()
    leaves, below = (jnp.arange(len(cycle)) == out) & enters, basis.tableau[:, out]
    change = leaves.astype(jnp.int8) - cycle * enters
    basis = Basis(
        row=jnp.where(leaves, i, basis.row),
        column=jnp.where(leaves, j, basis.column),
        units=basis.units + change * basis.units[out],
        crumbs=basis.crumbs + change * basis.crumbs[out],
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
