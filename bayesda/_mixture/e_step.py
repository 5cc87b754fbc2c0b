"""The E-step in pure JAX: responsibilities, and the N × N sums that the M-step needs.

Row m's responsibility for component i is rₘᵢ = p(dₘ | λᵢ) / Σₖ p(dₘ | λₖ). For proportions, with
nᵢ = Σₘ rₘᵢ, Tᵢⱼ = Σₘ rₘᵢ log dₘⱼ and sᵢ = Σⱼ λᵢⱼ, the expected complete log-likelihood is

    Q(Λ) = Σᵢ [ nᵢ log Γ(sᵢ) − nᵢ Σⱼ log Γ(λᵢⱼ) + Σⱼ (λᵢⱼ − 1) Tᵢⱼ ]

``statistics`` gives its first and second derivatives, or those of its form for counts.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, polygamma
from jaxtyping import Array, ArrayLike, Float, Int

from bayesda._mixture import xla_blocks
from bayesda._mixture.density import cell_log_probs, dirichlet_log_probs, log_mean_exp
from bayesda._mixture.encoding import Counts, Proportions
from bayesda._mixture.xla_blocks import CountCells, CountRuns, DeviceBlock


class Statistics(NamedTuple):
    """What the M-step needs. All are sums over rows, so blocks and machines simply add up.

    Entry ``[j, i]`` of the two matrices concerns component ``i``: its parameter λᵢⱼ for
    ``j < N``, and its sum sᵢ for ``j = N``.
    """

    log_likelihood: float | Array
    gradient: np.ndarray | Array  # (N + 1, N): derivatives of the expected complete log-likelihood
    curvature: np.ndarray | Array  # (N + 1, N): its second derivatives, negated

    def merge(self, other: "Statistics") -> "Statistics":
        """Return the statistics of two sets of rows together."""
        return Statistics(
            self.log_likelihood + other.log_likelihood,
            self.gradient + other.gradient,
            self.curvature + other.curvature,
        )


def parameters(affinity: Float[Array, "N N"]) -> Float[Array, "N+1 N"]:
    """Lay Λ out as ``Statistics.gradient`` is: a column for each component, ending in its sum."""
    return jnp.vstack([affinity.T, affinity.sum(axis=1)])


def log_probs(
    affinity: Float[Array, "N N"], block: DeviceBlock | Counts, *, with_constant: bool = True
) -> Float[Array, "_ N"]:
    """Return the log-probability of each row under each component.

    ``with_constant`` is that of ``dirichlet_log_probs``. Counts have no such constant.
    """
    if isinstance(block, Proportions):
        log_shares = jnp.asarray(block.log_shares)
        return dirichlet_log_probs(log_shares, affinity, with_constant=with_constant)
    alpha = parameters(affinity)
    return xla_blocks.sum_by_row(lambda bins, counts: _cell_terms(alpha, bins, counts), block)


@jax.jit
def statistics(
    affinity: Float[Array, "N N"],
    block: DeviceBlock,
    offsets: Float[ArrayLike, "..."] = 0.0,
    beta: Float[ArrayLike, ""] = 1.0,
) -> Statistics:
    """Take one E-step. Responsibilities are normalised over components, and not over samples.

    Args:
        affinity: The current Λ.
        block: The rows, and their weights.
        offsets: These are added to the components' log-probabilities, so −∞ takes one out.
        beta: An inverse temperature. Below 1, it spreads each row over more components.
    """
    log_prob = (log_probs(affinity, block) + offsets) * beta
    responsibility = jax.nn.softmax(log_prob, axis=1) * block.weights[:, None]
    alpha = parameters(affinity)
    if isinstance(block, Proportions):
        gradient, curvature = _derivatives_for_proportions(alpha, block, responsibility)
    else:
        gradient, curvature = _derivatives_for_counts(alpha, block, responsibility)
    return Statistics(jnp.sum(block.weights * log_mean_exp(log_prob)) / beta, gradient, curvature)


def by_pair(matrix: Float[ArrayLike, "_ N"]) -> Float[Array, "N N"]:
    """Turn derivatives in ``Statistics.gradient``'s layout into those in the symmetric λᵢⱼ."""
    matrix = jnp.asarray(matrix)
    one_way = matrix[:-1] + matrix[-1]
    return one_way + one_way.T


def _derivatives_for_proportions(
    alpha: Float[Array, "M N"], block: Proportions, responsibility: Float[Array, "rows N"]
) -> tuple[Array, Array]:
    """Return the gradient of Q, and its second derivatives negated."""
    # In Q, log Γ(λᵢⱼ) and log Γ(sᵢ) have opposite signs.
    signs = jnp.ones((len(alpha), 1), alpha.dtype).at[-1].set(-1)
    sizes = signs * responsibility.sum(axis=0)  # ±nᵢ
    log_sums = jnp.matmul(block.log_shares.T, responsibility, precision="highest")  # Tᵢⱼ
    gradient = jnp.pad(log_sums, ((0, 1), (0, 0))) - sizes * digamma(alpha)
    return gradient, sizes * polygamma(1, alpha)


def _derivatives_for_counts(
    alpha: Float[Array, "M N"],
    block: CountRuns | CountCells,
    responsibility: Float[Array, "rows N"],
) -> tuple[Array, Array]:
    """Differentiate each cell's term twice, weigh it by its responsibilities, and sum by bin."""
    ones = jnp.ones_like(alpha)

    def of_cells(bins: Array, counts: Array, weights: Array) -> Array:
        def slope(alpha: Array) -> Array:
            return jax.jvp(lambda alpha: _cell_terms(alpha, bins, counts), (alpha,), (ones,))[1]

        first, second = jax.jvp(slope, (alpha,), (ones,))
        sums = [jax.ops.segment_sum(weights * x, bins, len(alpha)) for x in (first, -second)]
        return jnp.stack(sums)

    gradient, curvature = xla_blocks.sum_over_cells(of_cells, block, responsibility)
    return gradient, curvature


def _cell_terms(
    alpha: Float[Array, "M N"], bins: Int[Array, " cells"], counts: Float[Array, " cells"]
) -> Float[Array, "cells N"]:
    """Return each cell's term under each component. A row's total is a cell in the last bin."""
    is_total = bins == len(alpha) - 1
    return cell_log_probs(alpha[bins], counts[:, None], is_total[:, None])
