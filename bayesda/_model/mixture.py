"""Equation (8) of the paper, and its form for counts.

Component ``i`` is a Dirichlet whose parameters are row ``i`` of Λ. All have weight 1/N.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln, logsumexp
from jaxtyping import Array, Float, Shaped

from bayesda._model.gamma import log_multiset


def dirichlet_scores(
    log_x: Float[Array, "*rows N"], affinity: Float[Array, "N N"]
) -> Float[Array, "*rows N"]:
    """Log-density of each row of proportions under each component: equation (3)."""
    log_normaliser = gammaln(affinity.sum(axis=1)) - gammaln(affinity).sum(axis=1)
    return log_normaliser + jnp.matmul(log_x, affinity.T - 1, precision="highest")


def count_scores(
    counts: Float[Array, "*rows N"], affinity: Float[Array, "N N"]
) -> Float[Array, "*rows N"]:
    """Log-probability of each row of counts under each component, the histogram summed out."""
    cells = log_multiset(affinity, counts[..., None, :]).sum(axis=-1)
    return cells - log_multiset(affinity.sum(axis=1), counts.sum(axis=-1, keepdims=True))


def mix(scores: Float[Array, "*rows N"]) -> Float[Array, " *rows"]:
    """The log of the mean over components: equation (13)."""
    return logsumexp(scores, axis=-1) - jnp.log(scores.shape[-1])


@jax.jit
def log_density(
    x: Float[Array, "*rows N"], affinity: Float[Array, "N N"]
) -> Float[Array, " *rows"]:
    """Equation (8), at rows that are first scaled to sum to 1."""
    return mix(dirichlet_scores(jnp.log(x) - jnp.log(x.sum(axis=-1, keepdims=True)), affinity))


@jax.jit(static_argnames="n")
def draw(key: Shaped[Array, "..."], affinity: Float[Array, "N N"], n: int) -> Float[Array, "_ N"]:
    """Draw from equation (8). Shares that underflow are lifted to the least positive float."""
    choose, spread = jax.random.split(key)
    components = jax.random.randint(choose, (n,), 0, len(affinity))
    x = jax.random.dirichlet(spread, affinity[components], dtype=affinity.dtype)
    return jnp.maximum(x, jnp.finfo(x.dtype).tiny)
