"""Λ and its free parameters, θ = log λᵢⱼ for i < j, in NumPy."""

import math

import numpy as np

#: The affinity of bins that never meet. It keeps every cost finite.
FLOOR = 1e-12


def pairs(bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each free parameter."""
    return np.triu_indices(bins, 1)


def position(i: np.ndarray, j: np.ndarray, bins: int) -> np.ndarray:
    """Where each pair of different bins comes in ``pairs``."""
    low, high = np.minimum(i, j), np.maximum(i, j)
    return np.asarray(low * (2 * bins - low - 3) // 2 + high - 1)


def to_theta(affinity: np.ndarray) -> np.ndarray:
    """θ from Λ."""
    return np.log(affinity[pairs(len(affinity))])


def from_pairs(values: np.ndarray) -> np.ndarray:
    """One or more Λ from their free affinities, in NumPy."""
    bins = bin_count(values.shape[-1])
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


def is_flat(affinity: np.ndarray) -> bool:
    """Whether several pairs of used bins all have the same affinity."""
    values = affinity[pairs(len(affinity))]
    values = values[values > FLOOR]
    return len(values) > 1 and bool(np.ptp(values) < 1e-12)


def bin_count(free: int) -> int:
    """N, from the number of free parameters."""
    return (1 + math.isqrt(1 + 8 * free)) // 2
