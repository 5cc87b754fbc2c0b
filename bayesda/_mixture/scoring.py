"""What a fitted mixture says of new rows: their likelihood, and which component made them.

Throughout, ``affinity`` is Λ over the bins of the mask ``used``. The rows have all the bins.
They are a checked table, or else a JAX array that may be traced.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from scipy.special import gammaln

from bayesda._base.precision import in_double
from bayesda._mixture import triples
from bayesda._mixture.density import count_log_probs, dirichlet_log_probs, log_mean_exp
from bayesda._mixture.effective_size import Sample, count_triples, effective_size
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.parameters import FLOOR
from bayesda._mixture.sharpening import Sharpened, Sharpening
from bayesda._tables.histograms import Histograms

#: Rows of counts are taken in batches of about this many rows × N × N.
_MAPPED_TERMS = 2**20


def is_sound(x: Float[Array, "rows N"], whole: bool) -> Bool[Array, " rows"]:
    """Return which rows are histograms and, with ``whole``, hold only whole numbers."""
    total = x.sum(axis=1)
    sound = (x >= 0).all(axis=1) & (total > 0) & (total < jnp.inf)
    return sound & (x == jnp.rint(x)).all(axis=1) if whole else sound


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


def likelihood_of(
    table: Histograms, subjects: np.ndarray | None, used: np.ndarray, encoding: Encoding
) -> Likelihood | triples.TripleLikelihood:
    """Return the likelihood of a table whose rows are read as a fit's were."""
    if encoding.sharpening:
        size = effective_size(Sample.of(table, None, subjects, encoding.sharpening, used))
        counts = count_triples(table, None, encoding.sharpening, used, size)
        return triples.TripleLikelihood(counts, "jax")
    if subjects is not None:
        raise ValueError(
            "the likelihood of whole rows takes them to be independent, so it cannot allow for "
            "subjects. Use a fit whose rows are sharpened"
        )
    return Likelihood(table, np.ones(len(table)), encoding, used)


def terms_of_rows(
    affinities: Iterable[np.ndarray],
    used: np.ndarray,
    encoding: Encoding,
    table: Histograms,
    weights: np.ndarray,
) -> Iterator[np.ndarray]:
    """Yield, under each Λ, what each row adds to a posterior's log-likelihood.

    A sharpened row adds its part of the table's effective number of triples.
    """
    if encoding.sharpening is None:
        likelihood = Likelihood(table, weights, encoding, used)
        return (weights * likelihood.pointwise(affinity) for affinity in affinities)
    rows = encoding.sharpening(table.dense()[:, used])
    parts = weights * encoding.sharpening.weights(rows)
    parts *= encoding.effective_triples / parts.sum()
    return (parts * in_double(triples.row_log_likelihoods, x, rows) for x in affinities)


def log_split_of_pool(
    pooled: int, used: np.ndarray, encoding: Encoding, table: Histograms
) -> np.ndarray:
    """Return the log-probability of how each whole row's last bin splits among those it pools.

    Every split is taken to be equally likely. The mixture and the split together give the
    probability of the row as it was before pooling.
    """
    if not (pooled and used[-1]):
        return np.zeros(len(table))
    pool = np.concatenate([encoding.read(table, rows, used)[:, -1] for rows in table.blocks()])
    if encoding.likelihood == "counts":
        return np.asarray(gammaln(pooled) + gammaln(pool + 1) - gammaln(pool + pooled))
    return np.asarray(gammaln(pooled) - (pooled - 1) * pool)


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
    function: Callable[[jax.Array, Sharpened], jax.Array],
    affinity: np.ndarray,
    used: np.ndarray,
    sharpening: Sharpening,
    rows: Histograms | jax.Array,
) -> np.ndarray | jax.Array:
    """Sharpen the rows, and call a function of Λ and of them. A bad traced row gives NaN."""
    if isinstance(rows, Histograms):
        blocks = (sharpening(rows.dense(block)[:, used]) for block in rows.blocks())
        return np.concatenate([in_double(function, affinity, block) for block in blocks])
    shares, token = sharpening(rows[:, np.flatnonzero(used)])  # type: ignore[arg-type]
    nan_if_bad = jnp.where(is_sound(rows, whole=False), 1, jnp.nan)[:, None]
    return function(jnp.asarray(affinity, rows.dtype), Sharpened(shares * nan_if_bad, token))


def _traced_log_probs(
    affinity: np.ndarray, used: np.ndarray, encoding: Encoding, rows: jax.Array
) -> jax.Array:
    return _log_probs(rows, np.flatnonzero(used), jnp.asarray(affinity, rows.dtype), encoding)


@jax.jit(static_argnames="encoding")
def _log_probs(
    x: Float[Array, "rows bins"],
    used: Int[ArrayLike, " N"],
    affinity: Float[Array, "N N"],
    encoding: Encoding,
) -> Float[Array, "rows N"]:
    """Return the log-probability of each row under each component. A bad row gives NaN."""
    counts = encoding.likelihood == "counts"
    spoil = jnp.where(is_sound(x, counts and encoding.resolution is None), 1, jnp.nan)[:, None]
    x = jnp.asarray(encoding.encode(x[:, used]))  # type: ignore[arg-type]
    if not counts:
        return dirichlet_log_probs(x, affinity) * spoil
    size = min(len(x), max(_MAPPED_TERMS // affinity.size, 1))
    return jax.lax.map(lambda row: count_log_probs(row, affinity), x, batch_size=size) * spoil
