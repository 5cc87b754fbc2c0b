"""The transport simplex in pure JAX: fixed shapes, no host callback, sound in float32.

Row ``v`` of the tableau writes node ``v``'s dual as a signed sum of the basic arcs' costs. The
cycle that arc (i, j) closes is the sum of two rows, and a pivot is a rank-one update of small
integers. Flows are perturbed integers too. Only the duals are floats, and each pivot derives
them afresh, so no error builds up. ``simplex`` defines units, crumbs and dust.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from bayesda._transport.cost import WALL


class Basis(NamedTuple):
    """A spanning tree of the non-empty bins. Slots that it does not need have no flow."""

    source: Int[Array, " slots"]
    sink: Int[Array, " slots"]
    flow: Int[Array, "slots 2"]  # units of mass, then crumbs of Orden's perturbation
    tableau: Int[Array, "nodes slots"]


class Vertex(NamedTuple):
    """An optimal plan."""

    value: Float[Array, ""]
    plan: Float[Array, "m n"]
    sink_duals: Float[Array, " n"]  # -inf where nothing arrives
    converged: Bool[Array, ""]
    pivots: Int[Array, ""]


def solve(
    a: Float[Array, " m"],
    b: Float[Array, " n"],
    stays: Float[Array, "..."],
    cost: Float[Array, "m n"],
) -> Vertex:
    """Move all of ``a`` onto ``b``, but for the mass that ``stays``, which may be all of it.

    As on the CPU, costs that dwarf those in use are capped and the pivoting goes on.
    """
    rows, a, b = (a, b), a - stays, b - stays
    nodes, total = len(a) + len(b), a.sum()
    whole = 2**30 if a.dtype == jnp.float32 else 2**52
    live = (a > 0)[:, None] & (b > 0)
    finite = jnp.where(jnp.isfinite(cost), cost, 0)
    scale = jnp.maximum(jnp.abs(finite).max(), jnp.finfo(a.dtype).tiny)
    scaled, lowest = cost / scale, jnp.minimum(finite.min(), 0) / scale

    def dearest(basis: Basis) -> Array:
        noise = (jnp.finfo(a.dtype).eps + 2.0**-50) * whole / total
        return _dearest(basis, scaled, *rows, lowest, noise)

    def tighter(basis: Basis) -> Array:
        return 2 * nodes * jnp.maximum(dearest(basis), -lowest)

    def descend(
        state: tuple[Basis, Array, Array, Array, Array],
    ) -> tuple[Basis, Array, Array, Array, Array]:
        basis, _, cap, _, pivots = state
        basis, optimal, pivots = _optimise(basis, jnp.minimum(scaled, cap), live, pivots)
        return basis, cap, tighter(basis), optimal, pivots

    cap = jnp.asarray(2 * nodes, a.dtype)
    start = _start(a, b, jnp.minimum(scaled, cap), whole)
    basis, cap, _, optimal, pivots = jax.lax.while_loop(
        lambda state: state[3] & (state[2] > 0) & (16 * state[2] < state[1]),
        descend,
        (start, jnp.asarray(jnp.inf, a.dtype), cap, jnp.asarray(True), jnp.zeros((), jnp.int32)),
    )
    arcs, ceiling = cost[basis.source, basis.sink], dearest(basis)
    mass = jnp.where(
        scaled[basis.source, basis.sink] > ceiling,
        0,
        basis.flow[:, 0].astype(a.dtype) * (total / whole),
    )
    duals = _duals(basis, jnp.minimum(scaled, cap))[0][len(a) :] * scale
    return Vertex(
        value=jnp.sum(jnp.where(mass > 0, mass * arcs, 0)),
        plan=jnp.zeros_like(cost).at[basis.source, basis.sink].add(mass),
        sink_duals=jnp.where(b > 0, duals, -jnp.inf),
        converged=optimal,
        pivots=pivots,
    )


def _dearest(basis: Basis, cost: Array, a: Array, b: Array, lowest: Array, noise: Array) -> Array:
    """The greatest cost in use, once dust is set aside. ``noise`` is in units."""
    arcs, beyond_ours = cost[basis.source, basis.sink], basis.flow[:, 0] - (len(a) + len(b))
    solid = arcs.max(where=beyond_ours > noise, initial=-lowest)
    wall = WALL * jnp.maximum(solid, cost.min(where=cost > 0, initial=1))
    here = a + jnp.where(cost <= wall, b, 0).sum(axis=1)
    there = b + jnp.where(cost <= wall, a[:, None], 0).sum(axis=0)
    crossing = jnp.where(arcs > wall, jnp.maximum(beyond_ours, 0), 0)
    reach = jnp.minimum(here[basis.source], there[basis.sink])
    is_dust = (crossing.sum() <= noise) & (crossing <= 4 * noise * reach).all()
    return arcs.max(where=(beyond_ours > 0) & ~(is_dust & (arcs > wall)), initial=lowest)


def _units(x: Array, whole: int) -> Array:
    """Round up to whole units. The largest bin evens the total."""
    integer = jnp.int32 if x.dtype == jnp.float32 else jnp.int64
    units = jnp.where(x > 0, (x / x.sum() * whole).astype(integer) + 1, 0)
    return units.at[x.argmax()].add(jnp.where(x.any(), whole - units.sum(dtype=integer), 0))


def _start(a: Array, b: Array, cost: Array, whole: int) -> Basis:
    """Greedy start: smallest source first, each to its cheapest open sink."""
    m, nodes = len(a), len(a) + len(b)
    crumbs = jnp.concatenate(
        [a > 0, jnp.zeros(len(b), bool).at[b.argmax()].set(True) * (a > 0).sum()]
    )
    units = jnp.concatenate([_units(a, whole), _units(b, whole)])
    left = jnp.stack([units, crumbs.astype(units.dtype)], axis=1) * (a.any() & b.any())
    price = cost - jnp.sum(cost * a[:, None], axis=0) / jnp.where(a.any(), a.sum(), 1)

    def place(left: Array, _: None) -> tuple[Array, tuple[Array, ...]]:
        is_open = left.any(axis=1)
        i = jnp.where(is_open[:m], a, jnp.inf).argmin()
        j = jnp.where(is_open[m:], price[i], jnp.inf).argmin()
        gap = left[i] - left[m + j]
        emptied = (gap[0] < 0) | ((gap[0] == 0) & (gap[1] < 0))
        child, parent = jnp.where(emptied, i, m + j), jnp.where(emptied, m + j, i)
        flow = left[child]
        return left.at[i].add(-flow).at[m + j].add(-flow), (i, j, flow, child, parent)

    _, (source, sink, flow, child, parent) = jax.lax.scan(place, left, length=nodes - 1)

    def hang(tableau: Array, slot: Array) -> tuple[Array, None]:
        row = (-tableau[parent[slot]]).at[slot].set(1)
        return tableau.at[child[slot]].set(row * flow[slot].any()), None

    # Each greedy step closed one node, so the reverse order runs from the root down.
    blank = jnp.zeros((nodes, nodes - 1), jnp.int8)
    return Basis(
        source, sink, flow, jax.lax.scan(hang, blank, jnp.arange(nodes - 1), reverse=True)[0]
    )


def _duals(basis: Basis, cost: Array) -> tuple[Array, Array]:
    """Each node's dual, and a bound on its rounding error."""
    terms = basis.tableau * cost[basis.source, basis.sink]
    return terms.sum(axis=1), 2 * jnp.finfo(cost.dtype).eps * jnp.abs(terms).sum(axis=1)


def _optimise(basis: Basis, cost: Array, live: Array, pivots: Array) -> tuple[Basis, Array, Array]:
    m, n = cost.shape

    def entering(basis: Basis) -> tuple[Array, Array]:
        duals, error = _duals(basis, cost)
        surely = duals - error
        reduced = jnp.where(live, cost - surely[:m, None] - surely[m:], 0)
        i = reduced.min(axis=1).argmin()
        return jnp.stack([i, reduced[i].argmin()]), reduced[i].min() >= 0

    def step(state: tuple[Basis, Array, Array, Array]) -> tuple[Basis, Array, Array, Array]:
        basis, (i, j), _, pivots = state
        basis = _pivot(basis, i, j, m)
        return basis, *entering(basis), pivots + 1

    basis, _, optimal, pivots = jax.lax.while_loop(
        lambda state: ~state[2] & (state[3] < 100 * (m + n)),
        step,
        (basis, *entering(basis), pivots),
    )
    return basis, optimal, pivots


def _pivot(basis: Basis, i: Array, j: Array, m: int) -> Basis:
    cycle = basis.tableau[i] + basis.tableau[m + j]  # +1 on the arcs whose flow falls
    most = jnp.iinfo(basis.flow.dtype).max
    units = jnp.where(cycle > 0, basis.flow[:, 0], most)
    out = jnp.where(units == units.min(), basis.flow[:, 1], most).argmin()
    change = (jnp.arange(len(cycle)) == out).astype(jnp.int8) - cycle
    return Basis(
        source=basis.source.at[out].set(i),
        sink=basis.sink.at[out].set(j),
        flow=basis.flow + change[:, None] * basis.flow[out],
        tableau=basis.tableau + basis.tableau[:, out, None] * change,
    )
