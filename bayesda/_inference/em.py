"""Accelerated EM for Λ.

An EM step is the gradient times the inverse of the complete-data curvature. It is slow where
that curvature overstates the true one. Following Jamshidian and Jennrich (1997), the last few
steps supply a quasi-Newton correction, here by the limited-memory BFGS recursion. A step is
kept only if it raises the objective.

Every piece is jitted. The loop itself is Python, so that the E-step can stream over blocks,
devices or machines, and report its progress.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bayesda._base.progress import Advance, silent
from bayesda._inference.estep import Statistics, by_pair
from bayesda._inference.mstep import newton_solver
from bayesda._model.affinity import FLOOR, Prior, pairs, to_affinity, to_theta

_MEMORY = 12  # steps remembered
_LONGEST_STEP = 2.0  # in any one log λ
_BOUND = -np.log(FLOOR)
_HALVINGS = 25


class Estimate(NamedTuple):
    """A fitted Λ, and why the iteration stopped."""

    affinity: np.ndarray
    trace: np.ndarray  # the objective after each iteration
    status: str  # "converged", "max_iter" or "stalled"


class _Point(NamedTuple):
    theta: Float[Array, " P"]
    objective: Float[Array, ""]
    gradient: Float[Array, " P"]
    curvature: Float[Array, "N+1 N"]


class _History(NamedTuple):
    moves: Float[Array, "memory P"]  # changes in θ, newest first
    bends: Float[Array, "memory P"]  # the matching falls in the gradient


def run(
    statistics: Callable[[np.ndarray], Statistics],
    start: np.ndarray,
    prior: Prior | None,
    *,
    tolerance: float,
    max_iter: int,
    advance: Advance = silent,
) -> Estimate:
    """Climb until neither the last step nor the next would gain ``tolerance`` nats."""
    centre, precision = (np.log(prior.median), prior.spread**-2.0) if prior else (0.0, 0.0)

    def evaluate(theta: Array) -> _Point:
        return _point(theta, statistics(np.asarray(to_affinity(theta))), centre, precision)

    with jax.enable_x64(True):
        point = evaluate(jax.device_put(np.clip(to_theta(start), -_BOUND, _BOUND)))
        blank = _History(*jax.device_put([np.zeros((_MEMORY, len(point.theta)))] * 2))
        history, status = blank, "max_iter"
        trace: list[float] = []
        step, promise = _propose(point, history, precision)
        while len(trace) < max_iter:
            better = _climb(evaluate, point, step)
            gain = float(better.objective) - float(point.objective)
            # A step that fails may be the correction's fault: try plain EM before giving up.
            stalled = gain == 0 and history is blank
            history = _remember(history, point, better) if gain > 0 else blank
            point = better
            trace.append(float(point.objective))
            advance(1)
            step, promise = _propose(point, history, precision)
            if max(gain, float(promise)) <= max(tolerance, 1e-14 * abs(trace[-1])):
                status = "converged"
                break
            if stalled:
                status = "stalled"
                break
        return Estimate(np.array(to_affinity(point.theta)), np.array(trace), status)


def _climb(evaluate: Callable[[Array], _Point], point: _Point, step: Array) -> _Point:
    """Halve the step until the objective rises. Stay put if it never does."""
    for halvings in range(_HALVINGS):
        trial = evaluate(_move(point.theta, step, 0.5**halvings))
        if float(trial.objective) > float(point.objective):
            return trial
    return point


@jax.jit
def _move(theta: Array, step: Array, length: float) -> Array:
    return jnp.clip(theta + length * step, -_BOUND, _BOUND)


@jax.jit
def _point(theta: Array, statistics: Statistics, centre: float, precision: float) -> _Point:
    slope = by_pair(statistics.slope)[pairs(statistics.slope.shape[1])]
    gradient = jnp.exp(theta) * slope - precision * (theta - centre)
    pinned = (jnp.abs(theta) >= _BOUND) & (theta * gradient > 0)
    objective = statistics.log_likelihood - precision * jnp.sum((theta - centre) ** 2) / 2
    return _Point(theta, objective, jnp.where(pinned, 0.0, gradient), statistics.curvature)


@jax.jit
def _remember(history: _History, old: _Point, new: _Point) -> _History:
    move, bend = new.theta - old.theta, old.gradient - new.gradient
    newest = _History(move, bend)
    pushed = jax.tree.map(lambda past, x: jnp.vstack([x, past[:-1]]), history, newest)
    # A step along which the objective curves upward makes the remembered curvature stale.
    return jax.tree.map(lambda x: jnp.where(move @ bend > 0, x, 0.0), pushed)


@jax.jit
def _propose(point: _Point, history: _History, precision: float) -> tuple[Array, Array]:
    """The next step, and the gain that a quadratic model promises for it."""
    m_step = newton_solver(point.theta, point.gradient, point.curvature, jnp.asarray(precision))
    products = jnp.sum(history.moves * history.bends, axis=1)
    scales = jnp.where(products > 0, 1 / products, 0.0)

    def unwind(rest: Array, past: tuple[Array, ...]) -> tuple[Array, Array]:
        move, bend, scale = past
        share = scale * (move @ rest)
        return rest - share * bend, share

    def rewind(step: Array, past: tuple[Array, ...]) -> tuple[Array, None]:
        move, bend, scale, share = past
        return step + (share - scale * (bend @ step)) * move, None

    rest, shares = jax.lax.scan(unwind, point.gradient, (*history, scales))
    step, _ = jax.lax.scan(rewind, m_step(rest), (*history, scales, shares), reverse=True)
    clipped = jnp.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
    shrunk = step * jnp.minimum(1.0, _LONGEST_STEP / jnp.abs(step).max())
    keep = point.gradient @ clipped >= point.gradient @ shrunk
    return jnp.where(keep, clipped, shrunk), point.gradient @ step / 2
