"""What a fitted mixture says of new rows: their likelihood, and which component made them.

In both functions, ``affinity`` is Λ over the bins of the mask ``used``. The rows have all the bins.
They are a checked table, or else a JAX array that may be traced.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from bayesda._base.precision import in_double
from bayesda._mixture import triples
from bayesda._mixture.density import log_mean_exp
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.encoding_traced import is_sound, traced_log_probs
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.parameters import FLOOR
from bayesda._mixture.sharpening import Sharpening
from bayesda._tables.histograms import Histograms


def log_likelihood(
    affinity: np.ndarray, used: np.ndarray, encoding: Encoding, rows: Histograms | jax.Array
) -> np.ndarray | jax.Array:
    """Return each row's log-likelihood.

    The mixture has no place for an unused bin. So each one in which a row has mass costs that row
    the log of the least affinity.
    """
    if encoding.sharpening:
        found = _on_sharpened(
            triples.row_log_likelihoods, affinity, used, encoding.sharpening, rows
        )
    elif isinstance(rows, Histograms):
        found = Likelihood(rows, np.ones(len(rows)), encoding, used).pointwise(affinity)
    else:
        found = log_mean_exp(_traced_log_probs(affinity, used, encoding, rows))
    values = rows.values if isinstance(rows, Histograms) else rows
    unused_bins_held = (values[:, np.flatnonzero(~used)] > 0).sum(axis=1)
    return found + math.log(FLOOR) * unused_bins_held


def responsibilities(
    affinity: np.ndarray, used: np.ndarray, encoding: Encoding, rows: Histograms | jax.Array
) -> np.ndarray | jax.Array:
    """Return the probability that each bin's component made each row. An unused bin's is zero."""
    if encoding.sharpening:
        found = _on_sharpened(
            triples.row_responsibilities, affinity, used, encoding.sharpening, rows
        )
    elif isinstance(rows, Histograms):
        likelihood = Likelihood(rows, np.ones(len(rows)), encoding, used)
        found = np.concatenate(list(likelihood.responsibilities(affinity)))
    else:
        found = jax.nn.softmax(_traced_log_probs(affinity, used, encoding, rows), axis=1)
    if not isinstance(rows, Histograms):
        return jnp.zeros_like(rows).at[:, used].set(found)
    in_all_bins = np.zeros(rows.shape)
    in_all_bins[:, used] = found
    return in_all_bins


def _on_sharpened(
    function: Callable[[jax.Array, jax.Array], jax.Array],
    affinity: np.ndarray,
    used: np.ndarray,
    sharpening: Sharpening,
    rows: Histograms | jax.Array,
) -> np.ndarray | jax.Array:
    """Sharpen the rows, and call a function of Λ and of them. A bad traced row gives NaN."""
    if isinstance(rows, Histograms):
        blocks = (sharpening(rows.dense(block)[:, used]) for block in rows.blocks())
        return np.concatenate([in_double(function, affinity, shares) for shares in blocks])
    shares = sharpening(rows[:, np.flatnonzero(used)])  # type: ignore[arg-type]
    nan_if_bad = jnp.where(is_sound(rows, whole=False), 1, jnp.nan)[:, None]
    return function(jnp.asarray(affinity, rows.dtype), shares * nan_if_bad)


def _traced_log_probs(
    affinity: np.ndarray, used: np.ndarray, encoding: Encoding, rows: jax.Array
) -> jax.Array:
    return traced_log_probs(rows, np.flatnonzero(used), jnp.asarray(affinity, rows.dtype), encoding)
