"""From two histograms and any cost to the problem of ``jax_pivots``, and back."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from bayesda._transport import jax_pivots
from bayesda._transport.cost import WALL
from bayesda._transport.jax_pivots import Basis, Problem


class Vertex(NamedTuple):
    """An optimal plan."""

    value: Float[Array, ""]  # NaN if the pivots ran out
    plan: Float[Array, "m n"]
    sink_duals: Float[Array, " n"]  # -inf where nothing arrives


def solve(a: Float[Array, " m"], b: Float[Array, " n"], cost: Float[Array, "m n"]) -> Vertex:
    """Move all of one histogram onto another."""
    nodes = len(a) + len(b)
    problem = Problem(a, b, cost, jnp.arange(len(b), nodes))
    value, plan, duals = _solve(problem, nodes, a, b, cost, None)
    return Vertex(value, plan, jnp.where(b > 0, duals[: len(b)], -jnp.inf))


def solve_difference(
    a: Float[Array, " n"], b: Float[Array, " n"], cost: Float[Array, "n n"]
) -> Vertex:
    """Move only ``a - b``, as a metric allows.

    A bin then sends or receives, so there are half the nodes. The side with fewer bins takes the
    cost's rows, so there are half of those too.
    """
    # XLA may evaluate one expression in several places, and round it differently in each. The
    # result of a sort is stored, so every bin has one gap, and cannot both send and receive.
    ranked, order = jax.lax.sort_key_val(excess(a, b) - excess(b, a), jnp.arange(len(a)))
    gap, turned = jnp.zeros_like(a).at[order].set(ranked), jnp.sign(ranked).sum() > 0
    rows = jnp.where(turned, order, order[::-1])[: max(len(a) // 2, 1)]
    sent = jnp.where(turned, -gap, gap)
    problem = Problem(
        jnp.maximum(sent, 0)[rows],
        jnp.maximum(-sent, 0),
        jnp.where(turned, cost.T[rows], cost[rows]),
        rows,
    )
    value, moved, duals = _solve(problem, max(len(a), 2), a, b, cost, turned)
    plan = jnp.zeros_like(cost).at[rows].set(moved)
    plan = jnp.where(turned, plan.T, plan) + jnp.diag(jnp.minimum(a, b))
    return Vertex(value, plan, jnp.where((gap < 0) & (gap > 0).any(), duals[: len(a)], -jnp.inf))


def excess(a: Float[Array, " n"], b: Float[Array, " n"]) -> Float[Array, " n"]:
    """The positive part of ``a - b``, which is exactly zero on a tie.

    ``maximum(a - b, 0)`` is not: XLA fuses the subtraction with the multiplication that made
    ``a``, and leaves that product's rounding error.
    """
    return jnp.where(a > b, a - b, 0)


def power_of_two(x: Float[Array, ""]) -> Float[Array, ""]:
    """One near ``x``. XLA divides by multiplying with a reciprocal, which is then exact."""
    limits = jnp.finfo(x.dtype)
    exponent = jnp.clip(jnp.frexp(x)[1], limits.minexp, -limits.minexp)
    bits = exponent.astype(f"int{limits.bits}") + (1 - limits.minexp) << limits.nmant
    return jax.lax.bitcast_convert_type(bits, x.dtype)


def _solve(
    problem: Problem, nodes: int, a: Array, b: Array, cost: Array, turned: Array | None
) -> tuple[Array, Array, Array]:
    """The value, the plan and the nodes' duals. ``a``, ``b`` and ``cost`` are the whole problem.

    As on the CPU, costs that dwarf those in use are capped and the pivoting goes on.
    """
    total, whole = problem.supply.sum(), 2**30 if a.dtype == jnp.float32 else 2**52
    finite = jnp.where(jnp.isfinite(cost), cost, 0)
    scale = power_of_two(jnp.abs(finite).max())
    scaled, lowest = problem.cost / scale, jnp.minimum(finite.min(), 0) / scale
    noise = (jnp.finfo(a.dtype).eps + 2.0**-50) * whole / total
    least = (cost / scale).min(where=cost > 0, initial=1)

    def capped(cap: Array) -> Problem:
        return problem._replace(cost=jnp.minimum(scaled, cap))

    def excused_above(basis: Basis) -> Array:
        """As in ``simplex``."""
        arcs, beyond_ours = scaled[basis.row, basis.column], basis.units - nodes
        wall = WALL * jnp.maximum(arcs.max(where=beyond_ours > noise, initial=-lowest), least)
        is_open = jnp.isfinite(cost) & (cost <= wall * scale)
        here = a + jnp.where(is_open, b, 0).sum(axis=1)
        there = b + jnp.where(is_open, a[:, None], 0).sum(axis=0)
        if turned is not None:
            here, there = (
                jnp.where(turned, there, here)[problem.row_node],
                jnp.where(turned, here, there),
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
        end = jax_pivots.optimise(basis, capped(cap := tighter(ceiling)), pivots)
        return end.basis, cap, dearest(end.basis), ~end.gains, end.pivots

    one = jnp.ones((), a.dtype)
    basis, cap, ceiling, optimal, _ = jax.lax.while_loop(
        lambda state: state[3] & (tighter(state[2]) > 0) & (16 * tighter(state[2]) < state[1]),
        descend,
        (
            jax_pivots.start(capped(tighter(one)), nodes, whole),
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
