"""The two loops round ``em.step``."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from bayesda._base.precision import working
from bayesda._base.progress import Advance, silent
from bayesda._inference import em
from bayesda._inference.em import Goal, State, Status
from bayesda._inference.estep import Statistics
from bayesda._inference.matrices import log_medians
from bayesda._model.parameters import to_affinity
from bayesda._model.prior import Prior


class Estimate(NamedTuple):
    """A fitted Λ, and why the iteration stopped."""

    affinity: np.ndarray
    trace: np.ndarray  # the objective after each iteration
    status: Status


def goal(
    prior: Prior | None, tolerance: float | Array, max_iter: int, used: np.ndarray | None = None
) -> Goal:
    """What to climb, and how far. A prior's matrix is already matched to the bins."""
    if prior is None:
        return Goal(0.0, 0.0, tolerance, int(max_iter))
    return Goal(log_medians(prior, used), float(prior.spread) ** -2, tolerance, int(max_iter))


def in_jax(
    statistics: Callable[[Array], Statistics], start: Float[Array, "N N"], goal: Goal
) -> State:
    """The whole loop as one JAX operation."""
    with jax.default_matmul_precision("highest"):
        return jax.lax.while_loop(
            lambda state: state.status == Status.RUNNING,
            lambda state: em.step(state, statistics(em.trial_affinity(state)), goal),
            em.init(start, goal),
        )


def in_python(
    statistics: Callable[[np.ndarray], Statistics],
    start: np.ndarray,
    goal: Goal,
    advance: Advance = silent,
    backend: str = "numba",
) -> Estimate:
    """The loop in Python, so that the E-step can stream, run on a cluster and show progress."""
    trace: list[float] = []
    with working(backend), jax.core.eval_context():
        state = em.init(start, goal)
        while (status := Status(int(state.status))) == Status.RUNNING:
            state = em.step(state, statistics(np.asarray(em.trial_affinity(state))), goal)
            if int(state.n_iter) > len(trace):
                trace.append(float(state.point.objective))
                advance(1)
        return Estimate(np.array(to_affinity(state.point.theta)), np.array(trace), status)


def complaint(status: Status, n_iter: int) -> str | None:
    """Why an iteration did not converge, and the way on."""
    return {
        Status.MAX_ITER: f"the fit did not converge in {n_iter} iterations; raise max_iter, or tol",
        Status.STALLED: f"the fit did not converge: after {n_iter} iterations no step raises the "
        "objective. Some affinities are running off to 0 or infinity; use a prior",
    }.get(status)
