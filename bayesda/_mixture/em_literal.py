"""Section 3.3 of the paper, exactly as printed. It is here for comparison, not for use."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, polygamma
from jaxtyping import Array, Float

from bayesda._base.precision import working
from bayesda._base.progress import Advance, silent
from bayesda._mixture.density import dirichlet_log_probs, log_mean_exp
from bayesda._mixture.em import Solution, Status
from bayesda._mixture.parameters import FLOOR

_NEWTON_STEPS = 200


class _Step(NamedTuple):
    affinity: Float[Array, "N N"]
    log_likelihood: Float[Array, ""]
    change: Float[Array, ""]  # the largest, in any log λ
    sample_size: Float[Array, ""]  # effective, of the median component's weights


def run(
    log_shares: np.ndarray,
    weights: np.ndarray | None,
    start: np.ndarray,
    tolerance: float,
    max_iter: int,
    advance: Advance = silent,
) -> tuple[Solution, float]:
    """Iterate until Λ stops moving. Also return the effective size of the last weights."""
    trace, status = [], Status.MAX_ITER
    weights = np.ones(len(log_shares)) if weights is None else weights
    with working():
        affinity, *data = jax.device_put((start, log_shares, weights))
        for _ in range(max_iter):
            last = _step(affinity, *data)
            affinity = last.affinity
            trace.append(float(last.log_likelihood))
            advance(1)
            if float(last.change) <= tolerance:
                status = Status.CONVERGED
                break
    return Solution(np.array(affinity), np.array(trace), status), float(last.sample_size)


@jax.jit
def _step(affinity: Array, log_shares: Array, weights: Array) -> _Step:
    # E-step: each component's density, normalised over the samples.
    w = jax.nn.softmax(
        dirichlet_log_probs(log_shares, affinity) + jnp.log(weights)[:, None], axis=0
    )
    # M-step: one Dirichlet a row, then the average of λᵢⱼ and λⱼᵢ.
    rows = _fit_rows(affinity, w.T @ log_shares)
    new = (rows + rows.T) / 2
    return _Step(
        affinity=new,
        log_likelihood=weights @ log_mean_exp(dirichlet_log_probs(log_shares, new)),
        change=jnp.abs(jnp.log(new / affinity)).max(),
        sample_size=jnp.median(1 / jnp.sum(w**2, axis=0)),
    )


def _fit_rows(alpha: Array, mean_logs: Array) -> Array:
    """Minka's Newton iteration for a Dirichlet, with the diagonal's step set to zero."""

    def newton(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        alpha, _, count = state
        total = alpha.sum(axis=1, keepdims=True)
        g = digamma(total) - digamma(alpha) + mean_logs
        q = -polygamma(1, alpha)
        b = (g / q).sum(axis=1, keepdims=True) / (
            1 / polygamma(1, total) + (1 / q).sum(axis=1, keepdims=True)
        )
        step = jnp.where(jnp.eye(len(alpha), dtype=bool), 0.0, (g - b) / q)
        # The paper is silent on a step that leaves the domain. We stop it short.
        new = jnp.clip(alpha - step, jnp.maximum(alpha / 10, FLOOR), jnp.minimum(10 * alpha, 1e6))
        return new, jnp.abs(jnp.log(new / alpha)).max(), count + 1

    state = (alpha, jnp.asarray(jnp.inf), jnp.asarray(0))
    return jax.lax.while_loop(lambda s: (s[1] > 1e-9) & (s[2] < _NEWTON_STEPS), newton, state)[0]
