"""The E-step in pure JAX: responsibilities, and the N × N sums that the M-step needs."""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, polygamma
from jaxtyping import Array, ArrayLike, Float, Int

from bayesda._inference.blocks import Proportions
from bayesda._inference.cells import CountCells
from bayesda._inference.runs import CountRuns, sum_by_row
from bayesda._model.gamma import log_gamma_ratio
from bayesda._model.mixture import dirichlet_scores, mix

DeviceBlock: TypeAlias = Proportions | CountRuns | CountCells


class Statistics(NamedTuple):
    """Sums over rows, so blocks, devices and machines combine by addition.

    Entry ``[j, i]`` of the two matrices concerns component ``i``: its parameter λᵢⱼ for
    ``j < N``, and its sum sᵢ for ``j = N``.
    """

    log_likelihood: float | Array
    slope: np.ndarray | Array  # (N + 1, N): derivatives of the expected complete log-likelihood
    curvature: np.ndarray | Array  # (N + 1, N): its second derivatives, negated

    def merge(self, other: "Statistics") -> "Statistics":
        """The statistics of two sets of rows together."""
        return Statistics(
            self.log_likelihood + other.log_likelihood,
            self.slope + other.slope,
            self.curvature + other.curvature,
        )


def parameters(affinity: Float[Array, "N N"]) -> Float[Array, "N+1 N"]:
    """Λ laid out like ``Statistics.slope``."""
    return jnp.vstack([affinity.T, affinity.sum(axis=1)])


@jax.jit
def scores(affinity: Float[Array, "N N"], block: DeviceBlock) -> Float[Array, "_ N"]:
    """Log-probability of each row under each component."""
    if isinstance(block, Proportions):
        return dirichlet_scores(block.log_shares, affinity)
    alpha = parameters(affinity)
    if isinstance(block, CountRuns):
        return sum_by_row(_terms(alpha, block.level_bin, block.level_count), block)
    return block.fold(
        lambda total, rows, bins, counts: total.at[rows].add(_terms(alpha, bins, counts)),
        jnp.zeros((len(block.weights), len(affinity)), alpha.dtype),
    )


@jax.jit
def statistics(
    affinity: Float[Array, "N N"],
    block: DeviceBlock,
    offsets: Float[ArrayLike, "..."] = 0.0,
    coolness: Float[ArrayLike, ""] = 1.0,
) -> Statistics:
    """One E-step. Responsibilities are normalised over components, not over samples.

    ``offsets`` are added to the components' scores. One of −∞ takes its component out. A
    ``coolness`` below 1 tempers the scores, which spreads each row over more components.
    """
    score, alpha = (scores(affinity, block) + offsets) * coolness, parameters(affinity)
    responsibility = jax.nn.softmax(score, axis=1) * block.weights[:, None]
    if isinstance(block, Proportions):
        size = _signs(alpha) * responsibility.sum(axis=0)  # ±nᵢ
        log_sums = jnp.matmul(block.log_shares.T, responsibility, precision="highest")  # Tᵢⱼ
        slope = jnp.pad(log_sums, ((0, 1), (0, 0))) - size * digamma(alpha)
        curvature = size * polygamma(1, alpha)
    elif isinstance(block, CountRuns):
        size = block.by_level.sum(responsibility, len(block.level_bin))
        slope, curvature = _derivatives(alpha, block.level_bin, block.level_count, size)
    else:
        slope, curvature = block.fold(
            lambda total, m, j, x: total + _derivatives(alpha, j, x, responsibility[m]),
            jnp.zeros((2, *alpha.shape), alpha.dtype),
        )
    return Statistics(jnp.sum(block.weights * mix(score)) / coolness, slope, curvature)


def by_pair(matrix: Float[ArrayLike, "_ N"]) -> Float[Array, "N N"]:
    """The chain rule from ``Statistics.slope``'s layout to the symmetric λᵢⱼ, as a matrix."""
    matrix = jnp.asarray(matrix)
    one_way = matrix[:-1] + matrix[-1]
    return one_way + one_way.T


def _terms(
    alpha: Float[Array, "M N"], bins: Int[Array, " cells"], counts: Float[Array, " cells"]
) -> Float[Array, "cells N"]:
    """``log_multiset`` of each cell and component, negated for the totals."""
    at_zero = jax.lax.optimization_barrier(log_gamma_ratio(alpha, jnp.zeros((), alpha.dtype)))
    change = log_gamma_ratio(alpha[bins], counts[:, None]) - at_zero[bins]
    return jnp.where(counts[:, None] > 0, _signs(alpha)[bins] * change, 0)


def _derivatives(
    alpha: Float[Array, "M N"],
    bins: Int[Array, " cells"],
    counts: Float[Array, " cells"],
    size: Float[Array, "cells N"],
) -> Float[Array, "2 M N"]:
    """The slope and curvature of ``_terms``, weighted by ``size`` and summed over each bin."""
    ones = jnp.ones_like(alpha)

    def rise(alpha: Array) -> Array:
        return jax.jvp(lambda alpha: _terms(alpha, bins, counts), (alpha,), (ones,))[1]

    first, second = jax.jvp(rise, (alpha,), (ones,))
    return jnp.stack([jax.ops.segment_sum(size * x, bins, len(alpha)) for x in (first, -second)])


def _signs(alpha: Float[Array, "M N"]) -> Float[Array, "M 1"]:
    return jnp.ones((len(alpha), 1), alpha.dtype).at[-1].set(-1)
