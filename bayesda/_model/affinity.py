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
    bins = (1 + math.isqrt(1 + 8 * len(values))) // 2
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


def embed(affinity: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Put the unused bins back into one or more Λ, far from every other bin."""
    if used.all():
        return affinity
    full = np.full((*affinity.shape[:-2], len(used), len(used)), FLOOR)
    full[..., np.eye(len(used), dtype=bool)] = 1.0
    full[(..., *np.ix_(used, used))] = affinity
    return full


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
