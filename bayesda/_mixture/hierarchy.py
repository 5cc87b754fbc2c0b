"""The hierarchical prior of a sharpened fit.

    log λᵢⱼ = log medianᵢⱼ + aᵢ + aⱼ + σ εᵢⱼ,    ε ~ Normal(0, I),    a ~ Normal(0, τ² (I + 11ᵀ)).

The *level* aᵢ says how much bin i mixes with any other. It is needed because bins differ in that,
even where no two go together. The levels share a common part, so that the median need only be
roughly right. The *spread* σ says how far single pairs stand out, and ``held_out`` chooses it.

The levels are integrated out. Let B be the matrix that gives each pair the sum of its two bins'
values. Then log λ is normal, with the precision I/σ² − B C Bᵀ. The *coupling* C is only N × N.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from bayesda._mixture.density import symmetric
from bayesda._mixture.parameters import pairs
from bayesda._mixture.prior import HierarchicalPrior

#: With fewer bins than this, any Λ is made of its levels alone.
FEWEST_BINS = 4
_ROUNDS = 100


def levels_alone(affinity: np.ndarray) -> np.ndarray:
    """Return the Λ with no spread whose rows have the same sums, by Sinkhorn's scaling."""
    sums = affinity.sum(axis=1) - 1
    factors = np.sqrt(sums / len(sums))
    for _ in range(_ROUNDS):
        factors = np.sqrt(factors * sums / (factors.sum() - factors))
    return np.where(np.eye(len(sums), dtype=bool), 1, np.outer(factors, factors))


def coupling(prior: HierarchicalPrior, bins: int) -> np.ndarray:
    """Return C, by Woodbury's identity. BᵀB is (N − 2) I + 11ᵀ, so its inverse has a formula."""
    variance = prior.spread**2
    ratio = variance / prior.levels**2
    common = np.full((bins, bins), 1 / bins)
    of_contrasts = (np.eye(bins) - common) / (bins - 2 + ratio)
    of_common_part = common / (2 * bins - 2 + ratio / (bins + 1))
    return np.asarray((of_contrasts + of_common_part) / variance)


@jax.jit
def through_bins(
    matrix: Float[ArrayLike, "N N"], values: Float[ArrayLike, " P"]
) -> Float[Array, " P"]:
    """Return B M Bᵀ x, for a matrix M over the bins and a value x for each pair."""
    return to_pairs(jnp.matmul(matrix, to_bins(values), precision="highest"))


def to_bins(values: Float[ArrayLike, " P"]) -> Float[Array, " N"]:
    """Return Bᵀ x: for each bin, the sum of its pairs' values."""
    return symmetric(values, 0.0).sum(axis=1)


def to_pairs(values: Float[Array, "*draws N"]) -> Float[Array, "*draws P"]:
    """Return B a: for each pair, the sum of its two bins' values."""
    i, j = pairs(values.shape[-1])
    return values[..., i] + values[..., j]


@jax.jit
def gram(weights: Float[ArrayLike, " P"]) -> Float[Array, "N N"]:
    """Return Bᵀ W B, where W is the diagonal matrix of a weight for each pair."""
    matrix = symmetric(weights, 0.0)
    return matrix + jnp.diag(matrix.sum(axis=1))
