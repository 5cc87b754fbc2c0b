"""Accelerated EM for Λ, as a pure ``init`` and ``step``. ``in_jax`` and ``in_python`` loop them.

An EM step is the gradient times the inverse of the complete-data curvature. It is slow where
that curvature overstates the true one. Following Jamshidian and Jennrich (1997), the last few
steps supply a quasi-Newton correction, here by the limited-memory BFGS recursion. A step is
kept only if it raises the objective, and is otherwise halved.

``step`` takes the E-step's statistics at ``State.trial``, and names the next trial. So the line
search needs no loop of its own, and the step never touches the table.
"""

import enum
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from bayesda._base.precision import working
from bayesda._base.progress import Advance, silent
from bayesda._mixture.density import to_affinity
from bayesda._mixture.e_step import Statistics, by_pair
from bayesda._mixture.hierarchy import coupling, through_bins
from bayesda._mixture.m_step import newton_solver
from bayesda._mixture.parameters import FLOOR, log_medians, pairs
from bayesda._mixture.prior import HierarchicalPrior, Prior

# The quasi-Newton correction remembers this many steps.
_MEMORY = 12
# No step changes any log λ by more than this.
_LONGEST_STEP = 2.0
_BOUND = -math.log(FLOOR)
_HALVINGS = 25
# A log λ within this distance of the ceiling counts as at the ceiling.
_NEAR = 1e-3
# A gain of fewer units in the objective's last place than this cannot be told from rounding.
_ROUNDING = 45


class Status(enum.IntEnum):
    """Why the iteration has stopped, if it has."""

    RUNNING = 0
    CONVERGED = 1
    MAX_ITER = 2
    STALLED = 3


class Objective(NamedTuple):
    """The prior on θ, its bounds, and when to stop. The E-step supplies the likelihood.

    Any of the fields may be traced.
    """

    centre: float | np.ndarray | Array
    precision: float | Array  # zero for no prior
    tolerance: float | Array  # stop when neither the last step nor the next gains this many nats
    max_iter: int | Array
    free: bool | Array = True  # which pairs are fitted; the others stay where they start
    ceiling: float | Array = _BOUND  # on θ
    coupling: np.ndarray | Array | None = None  # of a hierarchical prior


class _Point(NamedTuple):
    """A value of θ, with the objective and its derivatives there."""

    theta: Float[Array, " P"]
    value: Float[Array, ""]  # of the objective
    gradient: Float[Array, " P"]
    curvature: Float[Array, "N+1 N"]


class _History(NamedTuple):
    """The last few steps, from which the quasi-Newton correction is made."""

    moves: Float[Array, "memory P"]  # changes in θ, newest first
    gradient_changes: Float[Array, "memory P"]  # the matching falls in the gradient


class State(NamedTuple):
    """The best point so far, and the search for a better one."""

    point: _Point
    history: _History
    direction: Float[Array, " P"]
    ceiling: Float[Array, ""]
    halvings: Int[Array, ""]
    plain: Bool[Array, ""]  # the direction is EM's own, with no correction
    n_iter: Int[Array, ""]  # −1 until the start has been evaluated
    status: Int[Array, ""]

    @property
    def trial(self) -> Float[Array, " P"]:
        """The θ to try next."""
        length = 0.5 ** self.halvings.astype(self.direction.dtype)
        return jnp.clip(self.point.theta + length * self.direction, -_BOUND, self.ceiling)


@jax.jit
def init(start: Float[Array, "N N"], objective: Objective) -> State:
    """Return a state whose first trial is ``start``."""
    ceiling = jnp.asarray(objective.ceiling).astype(start.dtype)
    theta = jnp.clip(jnp.log(start[pairs(len(start))]), -_BOUND, ceiling)
    flat = jnp.zeros_like(theta)
    blank = jnp.zeros((_MEMORY, len(theta)), theta.dtype)
    curvature = jnp.zeros((len(start) + 1, len(start)), theta.dtype)
    point = _Point(theta, jnp.array(-jnp.inf, theta.dtype), flat, curvature)
    halvings, n_iter, status = jnp.array([0, -1, Status.RUNNING], jnp.int32)
    history = _History(blank, blank)
    return State(point, history, flat, ceiling, halvings, jnp.array(True), n_iter, status)


@jax.jit
def trial_affinity(state: State) -> Float[Array, "N N"]:
    """Return the Λ whose statistics the next ``step`` needs."""
    return to_affinity(state.trial)


@jax.jit
def step(state: State, statistics: Statistics, objective: Objective) -> State:
    """Move to the trial if it is higher, and otherwise halve the step."""
    trial = _point(state.trial, statistics, objective)
    gain = _gain(state.point, trial)
    return jax.lax.cond(
        (gain > 0) | (state.halvings == _HALVINGS - 1),
        lambda: _next_iteration(state, trial, jnp.where(gain > 0, gain, 0), objective),
        lambda: state._replace(halvings=state.halvings + 1),
    )


def _point(theta: Float[Array, " P"], statistics: Statistics, objective: Objective) -> _Point:
    """Add the prior to the E-step's statistics, and take their derivatives into θ."""
    by_affinity = by_pair(statistics.gradient)[pairs(statistics.gradient.shape[1])]
    offset = jnp.where(objective.free, theta - objective.centre, 0)
    pull = objective.precision * offset
    if objective.coupling is not None:
        pull -= through_bins(objective.coupling, offset)
    gradient = jnp.exp(theta) * by_affinity - pull
    pinned = ((jnp.abs(theta) >= _BOUND) & (theta * gradient > 0)) | jnp.logical_not(objective.free)
    value = statistics.log_likelihood - jnp.sum(offset * pull) / 2
    point = _Point(theta, value, jnp.where(pinned, 0, gradient), statistics.curvature)  # type: ignore[arg-type]
    return jax.tree.map(lambda x: x.astype(theta.dtype), point)


def _noise(point: _Point) -> Float[Array, ""]:
    """Return the change in the objective that rounding alone could make."""
    return _ROUNDING * jnp.finfo(point.theta.dtype).eps * jnp.abs(point.value)


def _gain(old: _Point, new: _Point) -> Float[Array, ""]:
    """Return the rise in the objective or, where rounding hides that, the integral of its slope.

    Single precision reaches that point long before Λ has settled.
    """
    rise = new.value - old.value
    integral = jnp.sum((old.gradient + new.gradient) * (new.theta - old.theta)) / 2
    return jnp.where(jnp.abs(rise) < _noise(new), integral, rise)


def _next_iteration(
    state: State, trial: _Point, gain: Float[Array, ""], objective: Objective
) -> State:
    """Accept or reject a trial, choose the next direction, and decide whether to stop."""
    rose = gain > 0
    first = state.n_iter < 0
    n_iter = state.n_iter + 1
    trial = trial._replace(value=jnp.maximum(trial.value, state.point.value))
    point = jax.tree.map(lambda new, old: jnp.where(rose, new, old), trial, state.point)
    history = _remember(state.history, state.point, point)
    direction, promise = _propose_within(point, history, objective, state.ceiling)
    tolerance = jnp.maximum(objective.tolerance, 1e-14 * jnp.abs(point.value))
    # A step that fails may be the correction's fault: try plain EM before giving up.
    stalled = ~rose & state.plain
    settled = jnp.maximum(gain, promise) <= jnp.where(stalled, tolerance + _noise(point), tolerance)
    status = jnp.select(
        [settled & jnp.isfinite(point.value), stalled, n_iter >= objective.max_iter],
        [Status.CONVERGED, Status.STALLED, Status.MAX_ITER],
        Status.RUNNING,
    ).astype(jnp.int32)
    halvings = jnp.zeros_like(state.halvings)
    plain = first | ~rose
    return State(point, history, direction, state.ceiling, halvings, plain, n_iter, status)


def _remember(history: _History, old: _Point, new: _Point) -> _History:
    """Add the step between two points to the history."""
    move, change = new.theta - old.theta, old.gradient - new.gradient
    newest = _History(move, change)
    pushed = jax.tree.map(lambda past, x: jnp.vstack([x, past[:-1]]), history, newest)
    # No move, or one along which the objective curves upward, makes what is remembered stale.
    return jax.tree.map(lambda x: jnp.where(move @ change > 0, x, 0.0), pushed)


def _propose_within(
    point: _Point, history: _History, objective: Objective, ceiling: Float[Array, ""]
) -> tuple[Float[Array, " P"], Float[Array, ""]]:
    """Propose a direction that respects the ceiling, by Bertsekas's projection.

    The pairs that press on the ceiling go straight to it, and the rest take their step without
    them.
    """
    held = (point.theta > ceiling - _NEAR) & (point.gradient > 0)
    gradient, *masked = (jnp.where(held, 0, x) for x in (point.gradient, *history))
    stiff = objective._replace(precision=jnp.where(held, 1 / FLOOR, objective.precision))
    step, promise = _propose(point._replace(gradient=gradient), _History(*masked), stiff)
    rest = jnp.where(held, ceiling - point.theta, 0)
    return jnp.where(held, rest, step), promise + point.gradient @ rest


def _propose(
    point: _Point, history: _History, objective: Objective
) -> tuple[Float[Array, " P"], Float[Array, ""]]:
    """Return the next direction, and the gain that a quadratic model promises for it.

    This is the two-loop recursion of L-BFGS, with the M-step as its first guess at the inverse
    Hessian.
    """
    precision = jnp.asarray(objective.precision, point.theta.dtype)
    m_step = newton_solver(
        point.theta, point.gradient, point.curvature, precision, objective.coupling
    )
    products = jnp.sum(history.moves * history.gradient_changes, axis=1)
    scales = jnp.where(products > 0, 1 / products, 0.0)

    def unwind(rest: Array, past: tuple[Array, ...]) -> tuple[Array, Array]:
        move, change, scale = past
        share = scale * (move @ rest)
        return rest - share * change, share

    def rewind(step: Array, past: tuple[Array, ...]) -> tuple[Array, None]:
        move, change, scale, share = past
        return step + (share - scale * (change @ step)) * move, None

    rest, shares = jax.lax.scan(unwind, point.gradient, (*history, scales))
    step, _ = jax.lax.scan(rewind, m_step(rest), (*history, scales, shares), reverse=True)
    clipped = jnp.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
    shrunk = step * jnp.minimum(1.0, _LONGEST_STEP / jnp.abs(step).max())
    keep = point.gradient @ clipped >= point.gradient @ shrunk
    return jnp.where(keep, clipped, shrunk), point.gradient @ step / 2


class Solution(NamedTuple):
    """A fitted Λ, and why the iteration stopped."""

    affinity: np.ndarray
    trace: np.ndarray  # the objective after each iteration
    status: Status


def make_objective(
    prior: Prior | None, tolerance: float | Array, max_iter: int, used: np.ndarray | None = None
) -> Objective:
    """Build the objective from a completed prior. A hierarchical one needs the mask ``used``."""
    if prior is None:
        return Objective(0.0, 0.0, tolerance, int(max_iter))
    assert prior.spread is not None
    precision = float(prior.spread) ** -2
    objective = Objective(log_medians(prior, used), precision, tolerance, int(max_iter))
    if isinstance(prior, HierarchicalPrior):
        assert used is not None
        return objective._replace(coupling=coupling(prior, int(used.sum())))
    return objective


def in_jax(
    statistics: Callable[[Array], Statistics], start: Float[Array, "N N"], objective: Objective
) -> State:
    """Run the whole iteration as one JAX operation."""
    with jax.default_matmul_precision("highest"):
        return jax.lax.while_loop(
            lambda state: state.status == Status.RUNNING,
            lambda state: step(state, statistics(trial_affinity(state)), objective),
            init(start, objective),
        )


def in_python(
    statistics: Callable[[np.ndarray], Statistics],
    start: np.ndarray,
    objective: Objective,
    advance: Advance = silent,
    backend: str = "numba",
) -> Solution:
    """Run the iteration in Python, so that the E-step can stream or use a cluster."""
    trace: list[float] = []
    with working(backend), jax.core.eval_context():
        state = init(start, objective)
        while int(state.status) == Status.RUNNING:
            state = step(state, statistics(np.asarray(trial_affinity(state))), objective)
            if int(state.n_iter) > len(trace):
                trace.append(float(state.point.value))
                advance(1)
        affinity = np.array(to_affinity(state.point.theta))
    return Solution(affinity, np.array(trace), Status(int(state.status)))


def failure_message(status: Status, n_iter: int) -> str | None:
    """Say why an iteration did not converge, and what to do. Return ``None`` if it converged."""
    if status == Status.MAX_ITER:
        return f"the fit did not converge in {n_iter} iterations; raise max_iter, or tol"
    if status == Status.STALLED:
        return (
            f"the fit did not converge: after {n_iter} iterations no step raises the objective. "
            "Some affinities are running off to 0 or infinity; use a prior"
        )
    return None
