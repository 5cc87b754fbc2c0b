"""The entropic distance, and its derivatives. ``sinkhorn_plans`` finds the plans."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from bayesda._base.derivatives import first_order_only
from bayesda._transport.cost import WALL, is_hollow
from bayesda._transport.sinkhorn_plans import Plan, solve_batch
from bayesda._transport.solvers import KEPT, SinkhornSettings

_RELATIVE_EPSILON = 0.02
#: Rounding hides how much of a bin's mass moves, if that is a smaller share than this.
_LEAST_MOVING = 1e-3
#: The residual of the slopes' equations, in units of ε times the tolerance of the marginals.
_SLOPES_TOLERANCE = 0.5


class SinkhornCost(NamedTuple):
    """A cost matrix as Sinkhorn needs it: finite, and with zero as its least entry."""

    cost: Float[Array, "m n"]
    offset: Float[Array, ""]
    epsilon: Float[Array, ""]
    ceiling: Float[Array, ""]  # what a forbidden or huge cost was lowered to
    forbidden: Array
    capped: Array


def prepare(cost: Float[Array, "m n"], epsilon: Float[Array, ""] | None) -> SinkhornCost:
    """Shift and cap a cost for Sinkhorn, and choose ε if it is not given.

    The default ε follows the median and the cheap end of the costs, and ignores huge ones.
    """
    cost = jax.lax.optimization_barrier(cost)  # XLA is very slow to sort a constant as it compiles.
    offset = jnp.where(jnp.isfinite(cost).any(), cost.min(), 0)
    shifted = cost - offset
    ordered = jnp.sort(jnp.where(cost > offset, shifted, jnp.inf), axis=None)
    count = jnp.isfinite(ordered).sum()
    # Entries far above the smaller ones are walls, however many of them there are.
    count = jnp.sum(ordered < WALL * ordered[count // 8])
    ends = jnp.where(count > 0, ordered[jnp.maximum(count - 1, 0) // jnp.array([2, 20])], 1.0)
    typical = jnp.sqrt(ends).prod()
    ceiling = jax.lax.stop_gradient(
        2 * sum(cost.shape) * jnp.where(count > 0, ordered[jnp.maximum(count - 1, 0)], 1.0)
    )
    return SinkhornCost(
        cost=jnp.minimum(shifted, ceiling),
        offset=offset,
        epsilon=_RELATIVE_EPSILON * typical if epsilon is None else epsilon,
        ceiling=ceiling,
        forbidden=jnp.isinf(cost),
        capped=shifted > ceiling,
    )


def distances(
    settings: SinkhornSettings,
    a: Float[Array, "pairs m"],
    b: Float[Array, "pairs n"],
    prepared: SinkhornCost,
) -> Float[Array, " pairs"]:
    """Return each entropic plan's cost, or the Sinkhorn divergence; NaN if unconverged."""
    if not settings.debias:
        return _values(settings, a, b, prepared) + prepared.offset
    sides = jnp.concatenate([a, a, b]), jnp.concatenate([b, a, b])
    across, within_a, within_b = _values(settings, *sides, prepared).reshape(3, -1)
    divergence = across - (within_a + within_b) / 2
    is_distance = is_hollow(prepared.cost) & (prepared.offset == 0)
    return jnp.where(is_distance & (divergence < 0), 0, divergence)


class _Slopes(NamedTuple):
    """The value's derivatives in the two rows, and the potentials, which give the plan."""

    by_a: Array
    by_b: Array
    f: Array
    g: Array


_Solution: TypeAlias = tuple[Array, _Slopes | None]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _values(settings: SinkhornSettings, a: Array, b: Array, prepared: SinkhornCost) -> Array:
    return _solver(settings, with_slopes=False)(a, b, prepared)[0]


@functools.partial(_values.defjvp, symbolic_zeros=True)
def _values_jvp(
    settings: SinkhornSettings,
    primals: tuple[Array, Array, SinkhornCost],
    tangents: tuple[Array | SymbolicZero, Array | SymbolicZero, SinkhornCost],
) -> tuple[Array, Array]:
    """Differentiate at the fixed point. Only a cost or an ε that varies needs the whole plans."""
    a, b, prepared = first_order_only(primals, "solver='sinkhorn' has first derivatives only")
    cost, epsilon = prepared.cost, prepared.epsilon
    solution = _solver(settings, with_slopes=True)(a, b, prepared)
    values, (by_a, by_b, f, g) = jax.tree.map(lambda x: checkpoint_name(x, KEPT), solution)
    by_cost = a[:, :, None] * jnp.exp((f[:, :, None] + g[:, None] - cost) / epsilon)  # the plans
    if not settings.debias:
        by_cost *= 1 + (by_a[:, :, None] + by_b[:, None] - cost) / epsilon
    # A value has degree 1 in the cost and ε together, so Euler's theorem gives its slope in ε.
    by_epsilon = (values - jnp.sum(by_cost * cost, axis=(1, 2))) / epsilon
    da, db, change = tangents
    tangent = jnp.zeros_like(values)
    for slope, x in (by_a, da), (by_b, db), (by_cost, change.cost), (by_epsilon, change.epsilon):
        if not isinstance(x, SymbolicZero):
            tangent += jnp.sum(slope * x, axis=range(1, slope.ndim))
    return values, tangent * jnp.where(jnp.isnan(values), jnp.nan, 1)


def _solver(
    settings: SinkhornSettings, *, with_slopes: bool
) -> Callable[[Array, Array, SinkhornCost], _Solution]:
    """Return a function of a batch of pairs. Under ``vmap`` it makes one batch of them all."""

    @jax.custom_batching.custom_vmap
    def solve(a: Array, b: Array, prepared: SinkhornCost) -> _Solution:
        # In units of ε, the range of the floats is the same for a cost of any size.
        scaled = prepared._replace(cost=prepared.cost / prepared.epsilon)

        def measure(plan: Plan) -> _Solution:
            slopes = _slopes(settings, plan, scaled) if with_slopes else None
            return _plans_value(settings, plan, scaled), slopes

        with jax.default_matmul_precision("highest"):
            found = solve_batch(settings, a, b, scaled.cost, scaled.capped, measure, with_slopes)
        return jax.tree.map(lambda x: x * prepared.epsilon, found)

    @solve.def_vmap
    def solve_many(
        size: int, is_mapped: list[bool | SinkhornCost], a: Array, b: Array, shared: SinkhornCost
    ) -> tuple[_Solution, object]:
        def mapped(x: Array, has_axis: bool) -> Array:
            return x if has_axis else jnp.broadcast_to(x, (size, *x.shape))

        a, b, costs = jax.tree.map(mapped, [a, b, shared], is_mapped)
        if any(jax.tree.leaves(is_mapped[2])):  # Different costs have no product to share.
            found = jax.lax.map(lambda batch: solve(*batch), (a, b, costs))
        else:
            found = solve(jax.lax.collapse(a, 0, 2), jax.lax.collapse(b, 0, 2), shared)
            found = jax.tree.map(lambda x: x.reshape(*a.shape[:2], *x.shape[1:]), found)
        return found, jax.tree.map(lambda _: True, found)

    return solve


def _plans_value(settings: SinkhornSettings, plan: Plan, prepared: SinkhornCost) -> Array:
    """Return a plan's cost or, for the divergence, its entropic objective."""
    a, b = plan.a, plan.b
    if settings.debias:
        of_b = plan.g - jnp.log(b)
        value = jnp.sum(a * plan.f, where=a > 0) + jnp.sum(b * of_b, where=b > 0)
    else:
        value = _feasible_cost(plan, prepared)
    # Mass on a capped cost means that no plan exists, or that the cap has changed the answer.
    value = jnp.where(a @ plan.onward.mean_entry(prepared.capped) > 1e-6, jnp.nan, value)
    is_forbidden = a @ plan.onward.mean_entry(prepared.forbidden) > 2 * settings.tol
    return jnp.where(plan.converged, jnp.where(is_forbidden, jnp.inf, value), jnp.nan)


def _feasible_cost(plan: Plan, prepared: SinkhornCost) -> Array:
    """Send on what overfills a bin to those left short (Altschuler, Weed and Rigollet, 2017).

    The plan then meets both marginals, so its cost is not below the exact distance.
    """
    a, b, onward = plan.a, plan.b, plan.onward
    received = onward.sent_on(a)
    kept = jnp.where(received > b, b / received, 1)
    spare = a * onward.mean(1 - kept)
    short = jnp.maximum(b - received, 0)
    rerouted = jnp.minimum(prepared.cost, prepared.cost.max(where=~prepared.capped, initial=0))
    # A shortfall that is only rounding error may be evaluated differently above and below the line.
    lacking = jnp.maximum(short.sum(), jnp.finfo(b.dtype).eps)
    return a @ onward.mean_entry(prepared.cost, kept) + spare @ (rerouted @ short) / lacking


def _slopes(settings: SinkhornSettings, plan: Plan, prepared: SinkhornCost) -> _Slopes:
    """Differentiate a plan's value in its two rows. Conditional plans keep empty bins free of 0/0.

    The divergence's slopes are its potentials, by the envelope theorem. Those of the plan's cost
    solve the adjoint of the marginal constraints. They are within a few ε of the potentials, and
    conjugate gradients find the rest with no more than matrix products.
    """
    if settings.debias:
        return _Slopes(plan.f, plan.smooth_g, plan.f, plan.g)
    onward, back = plan.onward, plan.back
    sent, received = onward.mean_entry(prepared.cost), back.mean_entry(prepared.cost.T)

    def sweep(by_b: Array) -> Array:
        return received - back.mean(sent - onward.mean(by_b))

    # The equations are x = sweep(x). Weighed by the masses they are symmetric, and they are then
    # scaled to a diagonal of about 1. That matters where most of a bin's mass stays in it.
    masses = onward.sent_on(plan.a)
    ridge = 10 * jnp.finfo(masses.dtype).eps
    stays = onward.stays * back.stays if len(plan.a) == len(plan.b) else 0
    diagonal = masses * jnp.maximum(1 - stays, _LEAST_MOVING)
    # A bin that holds next to nothing sways no other, and the last sweep gives it its slope.
    unit = jnp.where(diagonal > jnp.finfo(masses.dtype).tiny ** 0.5, jax.lax.rsqrt(diagonal), 0)

    def system(x: Array) -> Array:
        x = unit * x
        return unit * masses * ((1 + ridge) * x - back.mean(onward.mean(x)))

    start = plan.smooth_g - plan.smooth_g @ plan.b
    residual = sweep(start) - start
    residual -= residual @ masses  # The system is singular along constants.
    enough = jnp.maximum(_SLOPES_TOLERANCE * settings.tol, 10 * ridge)
    change = _conjugate_gradients(system, unit * masses * residual, enough)
    by_b = sweep(start + unit * change)
    by_b -= by_b @ plan.b
    return _Slopes(sent - onward.mean(by_b), by_b, plan.f, plan.g)


def _conjugate_gradients(system: Callable[[Array], Array], target: Array, enough: Array) -> Array:
    """Solve a symmetric system, until the residual's length is ``enough``.

    JAX's own reads the bits of its floats, which a TPU cannot do for doubles.
    """

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, residual, direction, square, steps = state
        image = system(direction)
        curvature = jnp.sum(direction * image)
        # Where rounding has hidden the curvature, no further step can be trusted.
        length = jnp.where(curvature > 0, square / curvature, 0)
        residual -= length * image
        new_square = jnp.where(curvature > 0, jnp.sum(residual**2), 0)
        onward = residual + new_square / square * direction
        return x + length * direction, residual, onward, new_square, steps + 1

    least = enough**2
    start: tuple[Array, ...] = (0 * target, target, target, jnp.sum(target**2), jnp.zeros((), int))
    most = 3 * len(target)
    return jax.lax.while_loop(lambda x: (x[3] > least) & (x[4] < most), step, start)[0]
