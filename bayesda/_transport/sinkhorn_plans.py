"""Find the entropic plans of a batch of pairs, under one cost that is in units of ε.

A plan is diag(u) K diag(v), where the kernel K = exp(−cost) is the same for every pair. So an
iteration on the *scalings* u and v of many pairs is two matrix products. Nearly every pair ends in
that way, and ott-jax checks that it has.

The few others are gathered, and finished as logarithms. Those whose scalings left the range of the
floats start again in ott-jax's log domain. Newton's method then takes over from the iterations,
which crawl when ε is small beside the costs.
"""

import functools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from bayesda._base.precision import single_on_tpu
from bayesda._transport.jax_simplex import excess
from bayesda._transport.solvers import SinkhornSettings

# Newton's method on the entropic semi-dual, for pairs on which Sinkhorn's iterations crawl.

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
        return state._replace(steps=state.steps + 1, error=_marginal_error(state.log_onward, a, b))

    # The condition may only compare stored numbers. Under vmap, JAX evaluates it once to go on and
    # again to choose which pairs move. If the two rounded differently, the loop would never end.
    def goes_on(state: _NewtonState) -> Array:
        return (state.error >= threshold) & (state.steps < most)

    with jax.default_matmul_precision("highest"):
        error = _marginal_error(log_onward, a, b)
        start = _NewtonState(log_onward, jnp.zeros_like(b), jnp.zeros((), int), error)
        return jax.lax.while_loop(goes_on, step, start)


def _marginal_error(log_onward: Array, a: Array, b: Array) -> Float[Array, ""]:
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


# The plans of a batch of pairs.

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "JAXopt is no longer maintained", DeprecationWarning)
    from ott.geometry.geometry import Geometry
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.solvers.linear.sinkhorn import Sinkhorn, SinkhornOutput

_T = TypeVar("_T")

#: Convergence is checked after this many iterations.
_ROUND = 10
#: Each step is this many times as long as Sinkhorn's own, which is called over-relaxation.
_RELAXATION = 1.8
#: A step of Newton's method counts as this many iterations.
_NEWTON_STEP = 20
_MOST_NEWTON_STEPS = 200
#: The iterations take at least so many pairs at once, if there are so many.
_PAIRS_AT_ONCE = 128
#: A total is sound if its log is this far from overflow, and from what underflow may have taken.
_MARGIN = 12.0
#: A bin with less mass than this has no bearing on a distance.
_TRACE = 1e-12


class Conditional(NamedTuple):
    """Where each bin of one row sends its mass: P(j | i) is in proportion to kernelᵢⱼ weightsⱼ."""

    kernel: Array
    weights: Array

    @property
    def totals(self) -> Array:
        """What each bin's chances are divided by."""
        return jnp.maximum(self.kernel @ self.weights, jnp.finfo(self.kernel.dtype).tiny)

    @property
    def stays(self) -> Array:
        """P(i | i), if the two rows have the same bins."""
        return self.kernel.diagonal() * self.weights / self.totals

    def mean(self, values: Array) -> Array:
        """Return, for each i, the mean of valuesⱼ."""
        return self.kernel @ (self.weights * values) / self.totals

    def mean_entry(self, matrix: Array, values: Array | float = 1.0) -> Array:
        """Return, for each i, the mean of matrixᵢⱼ valuesⱼ."""
        return (self.kernel * matrix) @ (self.weights * values) / self.totals

    def sent_on(self, masses: Array) -> Array:
        """Return how much each j receives of some masses."""
        return self.weights * ((masses / self.totals) @ self.kernel)


class Plan(NamedTuple):
    """One pair's plan, aᵢ exp(fᵢ + gⱼ − costᵢⱼ). Its rows sum to ``a``."""

    a: Array
    b: Array
    onward: Conditional
    back: Conditional
    f: Array
    g: Array
    smooth_g: Array  # the counterpart of ``f``, which is finite on an empty bin too
    converged: Array


class _Scalings(NamedTuple):
    """How far one pair has come."""

    u: Array
    v: Array
    converged: Array
    rounds: Array


class _Kernel(NamedTuple):
    """The matrix exp(centre − cost). The centre lifts its least entries into range."""

    matrix: Array
    centre: Array
    log_lost: Array  # the log of the largest entry that underflows even so


def solve_batch(
    settings: SinkhornSettings,
    a: Float[Array, "pairs m"],
    b: Float[Array, "pairs n"],
    cost: Float[Array, "m n"],
    capped: Bool[Array, "m n"],
    measure: Callable[[Plan], _T],
    reads_empty_bins: bool,
) -> _T:
    """Return what ``measure`` makes of each pair's plan.

    Unless it ``reads_empty_bins``, their potentials and conditional plans may be wrong.
    """
    kernel = _kernel(cost, capped)
    thresholds = jax.vmap(lambda a, b: _threshold(settings, a, b, cost.max()))(a, b)
    most = min(settings.max_iter, max(200, 5 * b.shape[1]))
    length = min(_ROUND, most)
    # A CPU is quickest on what fits its cache, and an accelerator on as much as it can get.
    turns, turns_in_logs = (32, 1024) if jax.default_backend() == "cpu" else (4, 32)
    at_once = min(len(a), max(_PAIRS_AT_ONCE, len(a) // turns))

    scalings = _work_through(
        jax.vmap(lambda a, b: _start(kernel.matrix, a, b, ~capped.any()))(a, b),
        lambda x: ~x.converged & (x.rounds < most // length) & jnp.isfinite(x.u[:, 0]),
        functools.partial(_round, kernel.matrix, length),
        (a, b, thresholds),
        at_once,
    )

    def from_scalings(pair: tuple[_Scalings, Array, Array]) -> tuple[_T, Array, Array]:
        plan, is_in_range = _scaled_plan(kernel, *pair, reads_empty_bins)
        return measure(plan), plan.converged & is_in_range, jnp.where(is_in_range, plan.g, jnp.nan)

    found, is_done, g = jax.vmap(from_scalings)((scalings, a, b))

    def finish(_: object, a: Array, b: Array, threshold: Array, g: Array) -> tuple[_T, Array]:
        steps = min((settings.max_iter - most) // _NEWTON_STEP, _MOST_NEWTON_STEPS)
        plan = _plan_in_logs(cost, a, b, threshold, g, most, steps)
        return measure(plan), jnp.array(True)

    few = math.ceil(len(a) / turns_in_logs)
    return _work_through((found, is_done), lambda x: ~x[1], finish, (a, b, thresholds, g), few)[0]


def _work_through(
    states: _T,
    is_waiting: Callable[[_T], Array],
    work: Callable[..., object],
    inputs: tuple[Array, ...],
    at_once: int,
) -> _T:
    """Give some work to the pairs that wait for it, a few at once, until none does.

    A loop under ``vmap`` would keep every pair at work until the slowest had ended.
    """

    def step(carried: tuple[_T, Array]) -> tuple[_T, Array]:
        states, waiting = carried
        if at_once == 1:  # One pair needs no ``vmap``, whose loops are slower.
            chosen, work_on = waiting.argmax(), work
        else:
            chosen = jnp.nonzero(waiting, size=at_once, fill_value=len(waiting))[0]
            work_on = jax.vmap(work)
        taken = jax.tree.map(lambda x: x.at[chosen].get(mode="clip"), (states, *inputs))
        done = work_on(*taken)
        states = jax.tree.map(lambda x, new: x.at[chosen].set(new, mode="drop"), states, done)
        return states, is_waiting(states)

    return jax.lax.while_loop(lambda x: x[1].any(), step, (states, is_waiting(states)))[0]


def _threshold(settings: SinkhornSettings, a: Array, b: Array, span: Array) -> Array:
    """Return the error in the marginals at which the solver may stop."""
    moved = jnp.maximum(a - b, 0).sum() if len(a) == len(b) else jnp.ones((), a.dtype)
    # Rounding in the potentials limits how well the marginals can be met.
    noise = 4 * jnp.finfo(a.dtype).eps * (1 + jnp.minimum(span, 200))
    return jnp.maximum(settings.tol * jnp.maximum(moved, 0.01), noise)


def _reach(x: Array) -> float:
    """Return how far the logs of an array's floats go on either side of zero."""
    return -math.log(jnp.finfo(x.dtype).tiny)


def _kernel(cost: Float[Array, "m n"], capped: Bool[Array, "m n"]) -> _Kernel:
    reach = _reach(cost)
    centre = jnp.clip(cost.max(where=~capped, initial=0) - 0.9 * reach, 0, reach / 2)
    logs = centre - cost
    return _Kernel(jnp.exp(logs), centre, logs.max(where=logs < 1 - reach, initial=-jnp.inf))


def _start(kernel: Array, a: Array, b: Array, has_no_wall: Array) -> _Scalings:
    """Return one pair's first scalings.

    Between close rows the scalings creep. Those of the surplus against the deficit are quick to
    find and, under a metric, nearly right.
    """
    u = jnp.sqrt(a)
    if len(a) == len(b):
        surplus, deficit = excess(a, b), excess(b, a)
        is_warm = has_no_wall & (jnp.minimum(surplus.sum(), deficit.sum()) > jnp.finfo(a.dtype).eps)
        p, q = (x / x.sum() for x in (surplus, deficit))
        first = _balanced(p, _divided(q, p @ kernel))
        # These iterations go far, so each one is balanced.
        _, v = jax.lax.fori_loop(
            0, _ROUND, lambda _, x: _balanced(*_relaxed(kernel, p, q, *x)), first
        )
        warm = _divided(jnp.where(a > b, surplus, a), kernel @ v)
        u = jnp.where(is_warm, warm / warm.max(), u)
    return _Scalings(*_balanced(u, _divided(b, u @ kernel)), jnp.array(False), jnp.zeros((), int))


def _round(
    kernel: Array, length: int, scalings: _Scalings, a: Array, b: Array, threshold: Array
) -> _Scalings:
    """Take some long steps, and then have ott take a plain one, and check the marginals."""
    u, v = jax.lax.fori_loop(1, length, lambda _, x: _relaxed(kernel, a, b, *x), scalings[:2])
    geometry = _FixedKernel(kernel_matrix=kernel, epsilon=1.0)
    out = _ott(geometry, a, b, threshold, (u, v), 1, in_logs=False)
    return _Scalings(
        *_balanced(jnp.exp(out.f), jnp.exp(out.g)), jnp.asarray(out.converged), scalings.rounds + 1
    )


def _relaxed(kernel: Array, a: Array, b: Array, u: Array, v: Array) -> tuple[Array, Array]:
    """Take one over-relaxed iteration. The ratio's power is made linear, and is kept near 1."""

    def moved(scaling: Array, applied: Array, marginal: Array) -> Array:
        ratio = _divided(marginal, scaling * applied)
        return scaling * ratio * jnp.clip(1 + (_RELAXATION - 1) * (ratio - 1), 1 / 3, 3)

    u = moved(u, kernel @ v, a)
    return u, moved(v, u @ kernel, b)


def _divided(masses: Array, totals: Array) -> Array:
    """Divide, where no mass gives zero however XLA rearranges the divisions around this one."""
    return jnp.where(masses > 0, masses / jnp.maximum(totals, jnp.finfo(totals.dtype).tiny), 0)


def _balanced(u: Array, v: Array) -> tuple[Array, Array]:
    """Give two scalings equal maxima, which leaves their plan as it is, and them the most room."""
    factor = jnp.sqrt(v.max()) / jnp.sqrt(u.max())
    return u * factor, v / factor


def _scaled_plan(
    kernel: _Kernel, scalings: _Scalings, a: Array, b: Array, reads_empty_bins: bool
) -> tuple[Plan, Array]:
    """Return the plan of some scalings, and whether they stayed within the range of the floats."""
    onward = Conditional(kernel.matrix, scalings.v)
    back = Conditional(kernel.matrix.T, a / onward.totals)
    f = -jnp.log(onward.totals)
    g = kernel.centre + jnp.log(onward.weights)
    smooth_g = kernel.centre - jnp.log(back.totals)

    def is_whole(side: Conditional, masses: Array) -> Array:
        """Say whether the totals have lost next to nothing, and can be multiplied by a cost."""
        log_lost = jnp.maximum(kernel.log_lost + jnp.log(side.weights.max()), -_reach(a))
        least = side.totals.min(where=reads_empty_bins | (masses > _TRACE), initial=jnp.inf)
        has_room = jnp.log(jnp.maximum(side.totals.max(), side.weights.max())) < _reach(a) - _MARGIN
        return (jnp.log(least) > log_lost + _MARGIN) & has_room

    plan = Plan(a, b, onward, back, f, g, smooth_g, scalings.converged)
    return plan, is_whole(onward, a) & is_whole(back, b)


def _plan_in_logs(
    cost: Array,
    a: Array,
    b: Array,
    threshold: Array,
    g: Array,
    iterations: int,
    steps: int,
) -> Plan:
    """Finish one pair from its potential ``g`` or, if that is NaN, from the start."""
    is_lost = jnp.isnan(g).any()
    g = jnp.where(is_lost, jnp.log(b) / 2, g)
    f = jnp.log(a) - jax.nn.logsumexp(g - cost, axis=1)
    # A pair that the scalings have already brought near needs only one round.
    enough = jnp.where(is_lost, threshold, jnp.inf)
    g = _ott(Geometry(cost, epsilon=1.0), a, b, enough, (f, g), iterations, in_logs=True).g
    log_onward = jax.nn.log_softmax(g - cost, axis=1)
    log_onward, shift, _, error = newton(log_onward, a, b, threshold, jnp.array(steps))
    g += shift
    f = -jax.nn.logsumexp(g - cost, axis=1)
    logits = jnp.log(a) + f - cost.T
    onward = Conditional(jnp.exp(log_onward), jnp.ones_like(b))
    back = Conditional(jax.nn.softmax(logits, axis=1), jnp.ones_like(a))
    smooth_g = -jax.nn.logsumexp(logits, axis=1)
    return Plan(a, b, onward, back, f, g, smooth_g, error < threshold)


@jax.tree_util.register_pytree_node_class
class _FixedKernel(Geometry):
    """A geometry that keeps its kernel. ott's own raises it to a power at every iteration."""

    def apply_kernel(self, vec: Array, eps: object = None, axis: int = 0) -> Array:
        return self.kernel_matrix @ vec if axis == 1 else vec @ self.kernel_matrix


def _ott(
    geometry: Geometry,
    a: Array,
    b: Array,
    threshold: Array,
    start: tuple[Array, Array],
    most: int,
    *,
    in_logs: bool,
) -> SinkhornOutput:
    each = min(_ROUND, most)
    # If the least and the most are equal, ott's loop has no test, and ``vmap`` copies no kernel.
    counts = {"inner_iterations": each, "min_iterations": each, "max_iterations": most}
    solver = Sinkhorn(in_logs, threshold, **counts)  # type: ignore[arg-type]
    return solver(LinearProblem(geometry, a, b), start)
