"""The E-step in pure JAX: responsibilities, and the N × N sums that the M-step needs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import digamma, polygamma
from jaxtyping import Array, Float

from bayesda._inference.blocks import Block, Counts, Proportions
from bayesda._model.mixture import dirichlet_scores, log_multiset, mix


class Statistics(NamedTuple):
    """Sums over rows, so blocks, devices and machines combine by addition.

    Entry ``[j, i]`` of the two matrices concerns component ``i``: its parameter λᵢⱼ for
    ``j < N``, and its sum sᵢ for ``j = N``.
    """

    log_likelihood: Any
    slope: Any  # (N + 1, N): first derivatives of the expected complete log-likelihood
    curvature: Any  # (N + 1, N): its second derivatives, negated

    def merge(self, other: "Statistics") -> "Statistics":
        """The statistics of two sets of rows together."""
        return Statistics(*(x + y for x, y in zip(self, other, strict=True)))


def parameters(affinity: Float[Array, "N N"]) -> Float[Array, "N+1 N"]:
    """Λ laid out like ``Statistics.slope``."""
    return jnp.vstack([affinity.T, affinity.sum(axis=1)])


@jax.jit
def scores(affinity: Float[Array, "N N"], block: Block) -> Float[Array, "rows N"]:
    """Log-probability of each row under each component."""
    if isinstance(block, Proportions):
        return dirichlet_scores(block.log_shares, affinity)
    alpha = parameters(affinity)[block.level_bin]
    terms = _signs(len(affinity))[block.level_bin] * log_multiset(alpha, block.level_count[:, None])
    return jax.ops.segment_sum(
        terms[block.cells], _row_of_cell(block), len(block.weights), indices_are_sorted=True
    )


@jax.jit
def statistics(affinity: Float[Array, "N N"], block: Block) -> Statistics:
    """One E-step. Responsibilities are normalised over components, not over samples."""
    score = scores(affinity, block)
    responsibility = jax.nn.softmax(score, axis=1) * block.weights[:, None]
    alpha, signs = parameters(affinity), _signs(len(affinity))
    if isinstance(block, Proportions):
        size = responsibility.sum(axis=0)  # nᵢ
        log_sums = jnp.matmul(block.log_shares.T, responsibility, precision="highest")  # Tᵢⱼ
        slope = jnp.pad(log_sums, ((0, 1), (0, 0))) - signs * size * digamma(alpha)
        curvature = signs * size * polygamma(1, alpha)
    else:
        per_cell = responsibility.at[_row_of_cell(block)].get(mode="fill", fill_value=0)
        size = jax.ops.segment_sum(per_cell, block.cells, len(block.level_bin))
        shifted = alpha[block.level_bin] + block.level_count[:, None]
        rise = digamma(shifted) - digamma(alpha)[block.level_bin]
        bend = polygamma(1, alpha)[block.level_bin] - polygamma(1, shifted)
        slope = signs * jax.ops.segment_sum(size * rise, block.level_bin, len(alpha))
        curvature = signs * jax.ops.segment_sum(size * bend, block.level_bin, len(alpha))
    return Statistics(jnp.sum(block.weights * mix(score)), slope, curvature)


def by_pair(matrix: Any) -> Any:
    """The chain rule from ``Statistics.slope``'s layout to the symmetric λᵢⱼ, as a matrix."""
    one_way = matrix[:-1] + matrix[-1]
    return one_way + one_way.T


def _signs(bins: int) -> Float[Array, "_ 1"]:
    return jnp.ones((bins + 1, 1)).at[-1].set(-1)


def _row_of_cell(block: Counts) -> Array:
    """Cells past the last row's end are padding, and get a row that is out of range."""
    return jnp.zeros(len(block.cells), int).at[block.starts[1:]].add(1, mode="drop").cumsum()
