"""From the free parameters to Λ, in JAX."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from bayesda._model.affinity import bin_count


def symmetric(values: Float[ArrayLike, " P"], diagonal: float) -> Float[Array, "N N"]:
    """Spread one value a pair over a symmetric matrix: equations (6) and (7)."""
    values = jnp.asarray(values)
    bins = bin_count(len(values))
    i, j = jnp.indices((bins, bins))
    low, high = jnp.minimum(i, j), jnp.maximum(i, j)
    return jnp.where(i == j, diagonal, values[low * (2 * bins - low - 3) // 2 + high - 1])


@jax.jit
def to_affinity(theta: Float[Array, " P"]) -> Float[Array, "N N"]:
    """Λ from θ."""
    return symmetric(jnp.exp(theta), 1.0)
