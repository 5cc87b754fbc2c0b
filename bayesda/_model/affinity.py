"""Λ, its free parameters θ = log λᵢⱼ for i < j, and their prior."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bayesda._base.errors import check_between

#: The affinity of bins that never meet. It keeps every cost finite.
FLOOR = 1e-12


def pairs(bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each free parameter."""
    return np.triu_indices(bins, 1)


def symmetric(values: Float[Array, " P"], diagonal: float) -> Float[Array, "N N"]:
    """Spread one value a pair over a symmetric matrix: equations (6) and (7)."""
    bins = _bins(len(values))
    i, j = jnp.indices((bins, bins))
    low, high = jnp.minimum(i, j), jnp.maximum(i, j)
    return jnp.where(i == j, diagonal, values[low * (2 * bins - low - 3) // 2 + high - 1])


@jax.jit
def to_affinity(theta: Float[Array, " P"]) -> Float[Array, "N N"]:
    """Λ from θ."""
    return symmetric(jnp.exp(theta), 1.0)


def to_theta(affinity: np.ndarray) -> np.ndarray:
    """θ from Λ."""
    return np.log(affinity[pairs(len(affinity))])


def from_pairs(values: np.ndarray) -> np.ndarray:
    """One or more Λ from their free affinities, in NumPy."""
    bins = _bins(values.shape[-1])
    i, j = pairs(bins)
    affinity = np.ones((*values.shape[:-1], bins, bins))
    affinity[..., i, j] = affinity[..., j, i] = values
    return affinity


def with_unused(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Extend the used bins' free affinities to all bins, with the unused far from the rest."""
    i, j = pairs(len(used))
    full = np.full((*values.shape[:-1], len(i)), FLOOR)
    full[..., used[i] & used[j]] = values
    return full


def _bins(free: int) -> int:
    return (1 + math.isqrt(1 + 8 * free)) // 2


@dataclasses.dataclass(frozen=True)
class Prior:
    """An independent log-normal prior on each off-diagonal affinity.

    Attributes:
        median: The prior median of λ.
        spread: The standard deviation of log λ. The default puts 95% between 0.002 and 5.
    """

    median: float = 0.1
    spread: float = 2.0

    def __post_init__(self) -> None:
        check_between("the prior's median", self.median)
        check_between("the prior's spread", self.spread)
