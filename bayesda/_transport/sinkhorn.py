"""ott-jax's Sinkhorn solver, with a warm start, a convergence guard and exact derivatives.

Sinkhorn's iterations slow to a crawl when ε is small beside the costs. A pair that they leave
unconverged is finished by Newton's method on the semi-dual, at the end of this file.
"""

import functools
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from bayesda._base.derivatives import first_order_only
from bayesda._base.precision import single_on_tpu
from bayesda._transport.cost import WALL, is_hollow
from bayesda._transport.jax_simplex import excess
from bayesda._transport.solvers import SinkhornSettings

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "JAXopt is no longer maintained", DeprecationWarning)
    from ott.geometry.geometry import Geometry
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.solvers.linear.sinkhorn import Sinkhorn

_RELATIVE_EPSILON = 0.02
# Convergence is checked after this many iterations.
_CHECK_EVERY = 20
# A step of Newton's method counts as this many iterations.
_NEWTON_STEP = 20
_MOST_NEWTON_STEPS = 200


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


def distance(
    settings: SinkhornSettings, a: Array, b: Array, prepared: SinkhornCost
) -> Float[Array, ""]:
    """Return the cost of the entropic plan, or the Sinkhorn divergence; NaN if unconverged."""
    if not settings.debias:
        return _value(settings, a, b, prepared) + prepared.offset
    sides = jnp.stack([a, a, b]), jnp.stack([b, a, b])
    across, *within = jax.vmap(lambda a, b: _value(settings, a, b, prepared))(*sides)
    divergence = across - (within[0] + within[1]) / 2
    is_distance = is_hollow(prepared.cost) & (prepared.offset == 0)
    return jnp.where(is_distance & (divergence < 0), 0, divergence)


@jax.tree_util.register_pytree_node_class
class _FixedKernel(Geometry):
    """A geometry that keeps its kernel. ott's own raises it to a power at every iteration."""

    def apply_kernel(self, vec: Array, eps: Any = None, axis: int = 0) -> Array:
        kernel = self.kernel_matrix
        return jnp.matmul(vec, kernel.T if axis == 1 else kernel, precision="highest")


def _run(settings: SinkhornSettings, lse: bool, a: Array, b: Array, prepared: SinkhornCost) -> Any:
    """Run ott's solver, in the log domain if ``lse``. Return its ``g``, and if it converged."""
    cost = prepared.cost
    epsilon: Any = prepared.epsilon
    geometry = (
        Geometry(cost, epsilon=epsilon)
        if lse
        else _FixedKernel(cost, jnp.exp(-cost / epsilon), epsilon=epsilon)
    )

    def solve(a: Array, b: Array, threshold: Any, init: Any, most: int) -> Any:
        solver = Sinkhorn(
            lse, threshold, inner_iterations=min(_CHECK_EVERY, most), max_iterations=most
        )
        return solver(LinearProblem(geometry, a, b), init)

    init = None
    if len(a) == len(b):
        # Between close rows the potentials creep. Those of the surplus against the deficit are
        # quick to find and, under a metric, nearly right.
        surplus, deficit = excess(a, b), excess(b, a)
        moves = jnp.minimum(surplus.sum(), deficit.sum()) > jnp.finfo(a.dtype).eps
        warm = moves & ~prepared.capped.any()
        p, q = (jnp.where(warm, x / x.sum(), 1 / len(a)) for x in (surplus, deficit))
        g = solve(p, q, 4 * settings.tol, None, _iterations(settings, b)).g
        f = jnp.log(jnp.where(a > b, surplus, a)) - jax.nn.logsumexp((g - cost) / epsilon, axis=1)
        f = jnp.where(warm, f - f.max(), jnp.log(a) / 2)
        init = (epsilon * f, jnp.zeros_like(b)) if lse else (jnp.exp(f), jnp.ones_like(b))
    out = solve(a, b, _threshold(settings, a, b, prepared), init, _iterations(settings, b))
    return out.g, out.converged


def _iterations(settings: SinkhornSettings, b: Array) -> int:
    """Return how many iterations run before Newton's method, which is dearer with more bins."""
    return min(settings.max_iter, max(200, 5 * len(b)))


def _threshold(settings: SinkhornSettings, a: Array, b: Array, prepared: SinkhornCost) -> Array:
    """Return the error in the marginals at which the solver may stop."""
    moved = jnp.maximum(a - b, 0).sum() if len(a) == len(b) else jnp.ones((), a.dtype)
    # Rounding in the potentials limits how well the marginals can be met.
    spread = jnp.minimum(prepared.cost.max() / prepared.epsilon, 200)
    noise = 4 * jnp.finfo(a.dtype).eps * (1 + spread)
    return jnp.maximum(settings.tol * jnp.maximum(moved, 0.01), noise)


def _feasible_cost(plan: Array, b: Array, prepared: SinkhornCost) -> Array:
    """Send on what overfills a bin to those left short (Altschuler, Weed and Rigollet, 2017).

    The plan then meets both marginals, so its cost is not below the exact distance.
    """
    received = plan.sum(axis=0)
    kept = plan * jnp.where(received > b, b / received, 1)
    spare = (plan - kept).sum(axis=1)
    short = jnp.maximum(b - received, 0)
    onward = jnp.minimum(prepared.cost, prepared.cost.max(where=~prepared.capped, initial=0))
    # A shortfall that is only rounding error may be evaluated differently above and below the line.
    lacking = jnp.maximum(short.sum(), jnp.finfo(b.dtype).eps)
    rest = jnp.sum(spare[:, None] * onward * short) / lacking
    return jnp.sum(kept * prepared.cost) + rest


def _solve(
    settings: SinkhornSettings, a: Array, b: Array, prepared: SinkhornCost
) -> tuple[Array, ...]:
    """Return the value, log P(j | i), and the potential ``f`` less ε log a."""
    cost, epsilon = prepared.cost, prepared.epsilon
    # Scaling vectors turn a batch into matrix products, where their range fits the floats.
    fits = cost.max() / epsilon < 0.8 * jnp.log(jnp.finfo(cost.dtype).max)
    runs = (functools.partial(_run, settings, lse) for lse in (False, True))
    g, converged = jax.lax.cond(fits, *runs, a, b, prepared)
    threshold = _threshold(settings, a, b, prepared)
    left = (settings.max_iter - _iterations(settings, b)) // _NEWTON_STEP
    steps = jnp.where(converged, 0, min(left, _MOST_NEWTON_STEPS))
    onward = jax.nn.log_softmax((g - cost) / epsilon, axis=1)
    onward, shift, _, error = newton(onward, a, b, threshold, steps)
    g = g + epsilon * shift
    converged = converged | (error < threshold)
    f = -epsilon * jax.nn.logsumexp((g - cost) / epsilon, axis=1)
    plan = a[:, None] * jnp.exp(onward)
    if settings.debias:
        value = jnp.sum(a * f) + jnp.sum(jnp.where(b > 0, b * (g - epsilon * jnp.log(b)), 0))
    else:
        value = _feasible_cost(plan, b, prepared)
    # Mass on a capped cost means that no plan exists, or that the cap has changed the answer.
    value = jnp.where(jnp.sum(plan, where=prepared.capped) > 1e-6, jnp.nan, value)
    value = jnp.where(jnp.sum(plan, where=prepared.forbidden) > 2 * settings.tol, jnp.inf, value)
    return jnp.where(converged, value, jnp.nan), onward, f


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(settings: SinkhornSettings, a: Array, b: Array, prepared: SinkhornCost) -> Array:
    return _solve(settings, a, b, prepared)[0]


@_value.defjvp
def _value_jvp(settings: SinkhornSettings, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Differentiate at the fixed point. Conditional plans keep empty bins free of 0/0."""
    a, b, prepared = first_order_only(primals, "solver='sinkhorn' has first derivatives only")
    cost, epsilon = prepared.cost, prepared.epsilon
    value, log_onward, f = _solve(settings, a, b, prepared)
    onward = jnp.exp(log_onward)
    logits = jnp.log(a)[:, None] + (f[:, None] - cost) / epsilon
    plan = a[:, None] * onward
    back = jax.nn.softmax(logits, axis=0)
    if settings.debias:  # the envelope theorem
        by_a = f
        by_b = -epsilon * jax.nn.logsumexp(logits, axis=0)
        by_cost = plan
    else:  # the adjoint of the marginal constraints, which is singular along constants
        sent = jnp.sum(onward * cost, axis=1)
        received = jnp.sum(back * cost, axis=0)
        with jax.default_matmul_precision("highest"):
            by_b = single_on_tpu(_adjoint, back.T @ onward, received - back.T @ sent)
            by_b -= by_b @ b
            by_a = sent - onward @ by_b
        by_cost = plan * (1 + (by_a[:, None] + by_b - cost) / epsilon)
    by_epsilon = (value - jnp.sum(by_cost * cost)) / epsilon  # Euler: degree 1 in (cost, ε)
    da, db, change = tangents
    tangent = jnp.sum(by_a * da) + jnp.sum(by_b * db) + jnp.sum(by_cost * change.cost)
    return value, (tangent + by_epsilon * change.epsilon) * jnp.where(jnp.isnan(value), jnp.nan, 1)


# Newton's step is damped by this multiple of the error in the marginals.
_DAMPING = 1e-3
_LONGEST, _SHORTEST = 12.0, -44.0  # log₂ of a step's greatest change to a logit
_BISECTIONS = 10


class _NewtonState(NamedTuple):
    """The plan is kept as logarithms near 0, which single precision can resolve at any ε."""

    log_onward: Float[Array, "m n"]  # log P(j | i)
    shift: Float[Array, " n"]  # what has been added to the potential g, over ε
    steps: Int[Array, ""]
    error: Float[Array, ""]  # in the marginals, after the last whole step


def newton(
    log_onward: Float[Array, "m n"], a: Array, b: Array, threshold: Array, most: Array
) -> _NewtonState:
    """Step until the plan's columns sum to ``b`` within ``threshold``, or ``most`` times."""

    def step(state: _NewtonState) -> _NewtonState:
        # A Sinkhorn step first: it is exact for a bin that receives next to nothing.
        received = jax.nn.logsumexp(state.log_onward + jnp.log(a)[:, None], axis=0)
        state = _moved(state, jnp.where(b > 0, jnp.log(b) - received, 0))
        direction = _direction(state.log_onward, a, b)
        state = _moved(state, direction * _length(state.log_onward, direction, a, b))
        return state._replace(steps=state.steps + 1, error=marginal_error(state.log_onward, a, b))

    # The condition may only compare stored numbers. Under vmap, JAX evaluates it once to go on and
    # again to choose which pairs move. If the two rounded differently, the loop would never end.
    def goes_on(state: _NewtonState) -> Array:
        return (state.error >= threshold) & (state.steps < most)

    with jax.default_matmul_precision("highest"):
        error = marginal_error(log_onward, a, b)
        start = _NewtonState(log_onward, jnp.zeros_like(b), jnp.zeros((), int), error)
        return jax.lax.while_loop(goes_on, step, start)


def _adjoint(round_trip: Float[Array, "n n"], target: Float[Array, " n"]) -> Float[Array, " n"]:
    """Solve (I − round_trip) x = target, with the least ridge that keeps it from being singular."""
    identity = jnp.eye(len(target), dtype=target.dtype)
    return jnp.linalg.solve(identity * (1 + 10 * jnp.finfo(target.dtype).eps) - round_trip, target)


def marginal_error(log_onward: Array, a: Array, b: Array) -> Float[Array, ""]:
    """Return how far the plan's columns are from ``b``. Its rows always sum to ``a``."""
    return jnp.abs(_shortfall(jnp.exp(log_onward), a, b)).sum()


def _shortfall(onward: Array, a: Array, b: Array) -> Array:
    """Return what each sink still lacks, which is the gradient of the semi-dual."""
    return b - jnp.sum(a[:, None] * onward, axis=0)


def _moved(state: _NewtonState, change: Array) -> _NewtonState:
    log_onward = jax.nn.log_softmax(state.log_onward + change, axis=1)
    return state._replace(log_onward=log_onward, shift=state.shift + change)


def _direction(log_onward: Array, a: Array, b: Array) -> Array:
    """Return Newton's direction.

    The curvature is a graph's Laplacian, so it can be formed with no cancellation.
    """
    onward = jnp.exp(log_onward)
    gradient = _shortfall(onward, a, b)
    links = onward.T @ (a[:, None] * onward) * (1 - jnp.eye(len(b), dtype=b.dtype))
    damping = jnp.where(b > 0, _DAMPING * jnp.abs(gradient).sum() * (b + 1 / len(b)), 1)

    def newton(links: Array, damping: Array, gradient: Array) -> Array:
        degree = links.sum(axis=1) * (1 + 16 * jnp.finfo(links.dtype).eps) + damping
        return jnp.linalg.solve(jnp.diag(degree) - links, gradient)

    direction = single_on_tpu(newton, links, damping, gradient)
    direction -= direction @ b
    return jnp.nan_to_num(direction / jnp.abs(direction).max())


def _length(log_onward: Array, direction: Array, a: Array, b: Array) -> Array:
    """Find the best step along a direction, by bisection on the slope, which rounding spares."""

    def halve(_: Array, ends: Array) -> Array:
        onward = jax.nn.softmax(log_onward + 2 ** ends.mean() * direction, axis=1)
        rising = _shortfall(onward, a, b) @ direction > 0
        return ends.at[jnp.where(rising, 0, 1)].set(ends.mean())

    ends = jnp.array([_SHORTEST, _LONGEST], b.dtype)
    return 2 ** jax.lax.fori_loop(0, _BISECTIONS, halve, ends)[0]
