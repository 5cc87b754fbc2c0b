"""The E-step in pure JAX: responsibilities, and the N × N sums that the M-step needs.

Row m's responsibility for component i is rₘᵢ = p(dₘ | λᵢ) / Σₖ p(dₘ | λₖ). For proportions, with
nᵢ = Σₘ rₘᵢ, Tᵢⱼ = Σₘ rₘᵢ log dₘⱼ and sᵢ = Σⱼ λᵢⱼ, the expected complete log-likelihood is

    Q(Λ) = Σᵢ [ nᵢ log Γ(sᵢ) − nᵢ Σⱼ log Γ(λᵢⱼ) + Σⱼ (λᵢⱼ − 1) Tᵢⱼ ]

``statistics`` gives its first and second derivatives, or those of its form for counts.
"""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, polygamma
from jaxtyping import Array, ArrayLike, Float, Int

from bayesda._mixture.density import dirichlet_log_probs, log_mean_exp, log_multiset
from bayesda._mixture.encoding import Proportions
from bayesda._mixture.xla_blocks import CountCells, CountRuns, sum_by_row

DeviceBlock: TypeAlias = Proportions | CountRuns | CountCells


class Statistics(NamedTuple):
    """Sums over rows, so blocks, devices and machines combine by addition.

    Entry ``[j, i]`` of the two matrices concerns component ``i``: its parameter λᵢⱼ for
    ``j < N``, and its sum sᵢ for ``j = N``.
    """

    log_likelihood: float | Array
    gradient: np.ndarray | Array  # (N + 1, N): derivatives of the expected complete log-likelihood
    curvature: np.ndarray | Array  # (N + 1, N): its second derivatives, negated

    def merge(self, other: "Statistics") -> "Statistics":
        """The statistics of two sets of rows together."""
        return Statistics(
            self.log_likelihood + other.log_likelihood,
            self.gradient + other.gradient,
            self.curvature + other.curvature,
        )


def parameters(affinity: Float[Array, "N N"]) -> Float[Array, "N+1 N"]:
    """Λ laid out like ``Statistics.gradient``."""
    return jnp.vstack([affinity.T, affinity.sum(axis=1)])


@jax.jit
def log_probs(affinity: Float[Array, "N N"], block: DeviceBlock) -> Float[Array, "_ N"]:
    """Log-probability of each row under each component."""
    if isinstance(block, Proportions):
        return dirichlet_log_probs(block.log_shares, affinity)
    alpha = parameters(affinity)
    if isinstance(block, CountRuns):
        return sum_by_row(cell_terms(alpha, block.level_bin, block.level_count), block)
    return block.fold(
        lambda total, rows, bins, counts: total.at[rows].add(cell_terms(alpha, bins, counts)),
        jnp.zeros((len(block.weights), len(affinity)), alpha.dtype),
    )


@jax.jit
def statistics(
    affinity: Float[Array, "N N"],
    block: DeviceBlock,
    offsets: Float[ArrayLike, "..."] = 0.0,
    beta: Float[ArrayLike, ""] = 1.0,
) -> Statistics:
    """One E-step. Responsibilities are normalised over components, not over samples.

    ``offsets`` are added to the components' log-probabilities, so −∞ takes one out. ``beta`` is
    an inverse temperature: below 1 it spreads each row over more components.
    """
    log_prob, alpha = (log_probs(affinity, block) + offsets) * beta, parameters(affinity)
    responsibility = jax.nn.softmax(log_prob, axis=1) * block.weights[:, None]
    if isinstance(block, Proportions):
        size = _signs(alpha) * responsibility.sum(axis=0)  # ±nᵢ
        log_sums = jnp.matmul(block.log_shares.T, responsibility, precision="highest")  # Tᵢⱼ
        gradient = jnp.pad(log_sums, ((0, 1), (0, 0))) - size * digamma(alpha)
        curvature = size * polygamma(1, alpha)
    elif isinstance(block, CountRuns):
        size = block.by_level.sum(responsibility, len(block.level_bin))
        gradient, curvature = _derivatives(alpha, block.level_bin, block.level_count, size)
    else:
        gradient, curvature = block.fold(
            lambda total, m, j, x: total + _derivatives(alpha, j, x, responsibility[m]),
            jnp.zeros((2, *alpha.shape), alpha.dtype),
        )
    return Statistics(jnp.sum(block.weights * log_mean_exp(log_prob)) / beta, gradient, curvature)


def by_pair(matrix: Float[ArrayLike, "_ N"]) -> Float[Array, "N N"]:
    """The chain rule from ``Statistics.gradient``'s layout to the symmetric λᵢⱼ, as a matrix."""
    matrix = jnp.asarray(matrix)
    one_way = matrix[:-1] + matrix[-1]
    return one_way + one_way.T


def cell_terms(
    alpha: Float[Array, "M N"], bins: Int[Array, " cells"], counts: Float[Array, " cells"]
) -> Float[Array, "cells N"]:
    """``log_multiset`` of each cell and component, negated for the totals."""
    return _signs(alpha)[bins] * log_multiset(alpha[bins], counts[:, None])


def _derivatives(
    alpha: Float[Array, "M N"],
    bins: Int[Array, " cells"],
    counts: Float[Array, " cells"],
    size: Float[Array, "cells N"],
) -> Float[Array, "2 M N"]:
    """The gradient and curvature of ``cell_terms``, weighted by ``size`` and summed by bin."""
    ones = jnp.ones_like(alpha)

    def derivative(alpha: Array) -> Array:
        return jax.jvp(lambda alpha: cell_terms(alpha, bins, counts), (alpha,), (ones,))[1]

    first, second = jax.jvp(derivative, (alpha,), (ones,))
    return jnp.stack([jax.ops.segment_sum(size * x, bins, len(alpha)) for x in (first, -second)])


def _signs(alpha: Float[Array, "M N"]) -> Float[Array, "M 1"]:
    return jnp.ones((len(alpha), 1), alpha.dtype).at[-1].set(-1)
