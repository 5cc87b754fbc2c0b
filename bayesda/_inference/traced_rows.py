"""``Encoding.read`` for rows that are being traced."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from bayesda._inference.blocks import Encoding
from bayesda._model.mixture import count_scores, dirichlet_scores

_BATCH_TERMS = 2**20  # rows × N × N


def is_sound(x: Float[Array, "rows N"], whole: bool) -> Bool[Array, " rows"]:
    """Which rows are histograms and, if they must be, of whole numbers."""
    total = x.sum(axis=1)
    sound = (x >= 0).all(axis=1) & (total > 0) & (total < jnp.inf)
    return sound & (x == jnp.rint(x)).all(axis=1) if whole else sound


def log_shares(
    x: Float[Array, "rows N"], zeros: Float[ArrayLike, ""], used: Bool[ArrayLike, "..."] = True
) -> Float[Array, "rows N"]:
    """Logs of shares, with ``zeros`` for an empty bin. Unused bins are left out, and get 0."""
    shares = x / x.sum(axis=1, keepdims=True)
    shares = jnp.where(shares > 0, shares, jnp.maximum(zeros, jnp.finfo(x.dtype).tiny))
    total = jnp.where(used, shares, 0).sum(axis=1, keepdims=True)
    return jnp.where(used, jnp.log(shares) - jnp.log(total), 0)


@jax.jit(static_argnames="encoding")
def scores(
    x: Float[Array, "rows N"], affinity: Float[Array, "N N"], encoding: Encoding
) -> Float[Array, "rows N"]:
    """Log-probability of each row under each component; NaN for a row that cannot be read."""
    counts = encoding.likelihood == "counts"
    spoil = jnp.where(is_sound(x, counts and encoding.resolution is None), 1, jnp.nan)[:, None]
    if not counts:
        return dirichlet_scores(log_shares(x, encoding.zeros or jnp.nan), affinity) * spoil
    if encoding.resolution is not None:
        shares = x / x.sum(axis=1, keepdims=True)
        x = jnp.maximum(jnp.rint(shares * encoding.resolution), x == x.max(axis=1, keepdims=True))
    size = min(len(x), max(_BATCH_TERMS // affinity.size, 1))
    return jax.lax.map(lambda row: count_scores(row, affinity), x, batch_size=size) * spoil
