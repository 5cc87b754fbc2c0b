"""Read rows that are being traced, as ``Encoding.read`` reads concrete ones.

Traced code cannot raise, so a bad row gives NaN.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from bayesda._mixture.density import count_log_probs, dirichlet_log_probs
from bayesda._mixture.encoding import Encoding

#: Rows of counts are taken in batches of about this many rows × N × N.
_MAPPED_TERMS = 2**20
#: Ties are settled for the halves from 0.5 up to this.
_MOST_HALVES = 2**14


def is_sound(x: Float[Array, "rows N"], whole: bool) -> Bool[Array, " rows"]:
    """Return which rows are histograms and, with ``whole``, hold only whole numbers."""
    total = x.sum(axis=1)
    sound = (x >= 0).all(axis=1) & (total > 0) & (total < jnp.inf)
    return sound & (x == jnp.rint(x)).all(axis=1) if whole else sound


def log_shares(
    x: Float[Array, "rows N"], zeros: Float[ArrayLike, ""], used: Bool[ArrayLike, "..."] = True
) -> Float[Array, "rows N"]:
    """Return the logs of the shares, with ``zeros`` for an empty bin. An unused bin gets 0."""
    shares = _shares(x)
    shares = jnp.where(shares > 0, shares, jnp.maximum(zeros, jnp.finfo(x.dtype).tiny))
    total = jnp.where(used, shares, 0).sum(axis=1, keepdims=True)
    return jnp.where(used, jnp.log(shares) - jnp.log(total), 0)


@jax.jit(static_argnames="encoding")
def traced_log_probs(
    x: Float[Array, "rows bins"],
    used: Int[ArrayLike, " N"],
    affinity: Float[Array, "N N"],
    encoding: Encoding,
) -> Float[Array, "rows N"]:
    """Return the log-probability of each row's ``used`` bins under each component."""
    counts = encoding.likelihood == "counts"
    spoil = jnp.where(is_sound(x, counts and encoding.resolution is None), 1, jnp.nan)[:, None]
    x = x[:, used]
    if not counts:
        return dirichlet_log_probs(log_shares(x, encoding.zeros or jnp.nan), affinity) * spoil
    if encoding.resolution is not None:
        x = jnp.maximum(_rounded(x, encoding.resolution), x == x.max(axis=1, keepdims=True))
    size = min(len(x), max(_MAPPED_TERMS // affinity.size, 1))
    return jax.lax.map(lambda row: count_log_probs(row, affinity), x, batch_size=size) * spoil


def _shares(x: Float[Array, "rows N"]) -> Float[Array, "rows N"]:
    total = x.sum(axis=1, keepdims=True)
    return x / jnp.where(total > 0, total, 1)


def _rounded(x: Float[Array, "rows N"], resolution: float) -> Float[Array, "rows N"]:
    """Round rows to counts that total about ``resolution``, exactly as ``Encoding.read`` does.

    Small counts often scale to an exact half, where XLA's last bit would decide. So a value that
    is within rounding of a half takes the answer that NumPy gives for that half.
    """
    halves = np.arange(min(resolution, _MOST_HALVES)) + 0.5
    answers = jnp.asarray(np.rint(halves / resolution * resolution), x.dtype)
    scaled = _shares(x) * resolution
    below = jnp.floor(scaled)
    is_half = jnp.abs(scaled - below - 0.5) <= 2 * jnp.finfo(x.dtype).eps * scaled
    tied = is_half & (below < len(halves))
    return jnp.where(tied, answers[below.astype(int)], jnp.rint(scaled))
