"""Λ from the second moments of the shares, and from the bins' profiles under that Λ."""

import numpy as np

from bayesda._base.threads import interruptible
from bayesda._mixture.cost_from_affinity import cost_of
from bayesda._mixture.parameters import FLOOR


def moments(gram: np.ndarray) -> np.ndarray:
    """Return λᵢⱼ = Σ dᵢdⱼ / √(Σ dᵢ² Σ dⱼ²), which is the cosine between two bins' columns."""
    norms = np.sqrt(np.maximum(gram.diagonal(), np.finfo(float).tiny))
    affinity = np.clip((gram + gram.T) / 2 / np.outer(norms, norms), FLOOR, 1.0)
    np.fill_diagonal(affinity, 1.0)
    return affinity


#: Above 1, this favours broad patterns over fine ones. Text does best near 1, images near 1.5.
_EMPHASIS = 1.25


def profile_affinity(moments: np.ndarray) -> np.ndarray:
    """Return a Λ under which bins are close if they keep the same company.

    A bin's profile is its row of the moments cost, doubly centred so that being rare, or far
    from everything, does not count. The new cost is the chord between two profiles'
    directions, scaled to the old cost's mean.
    """
    cost = cost_of(moments)
    centred = cost - cost.mean(axis=0) - cost.mean(axis=1, keepdims=True) + cost.mean()
    strengths, axes = interruptible(lambda: np.linalg.eigh(centred))
    profiles = axes * np.abs(strengths) ** _EMPHASIS
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
    chords = np.sqrt(np.maximum(2 - 2 * profiles @ profiles.T, 0))
    np.fill_diagonal(chords, 0)
    return np.maximum(np.exp(-chords * cost.mean() / chords.mean()), FLOOR)


#: A bin's profile is trusted wholly if its mass lies in this many rows.
_ENOUGH_ROWS = 10


def shrunk(affinity: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Move each log λ towards the mean, as far as its two bins' masses lie in few rows.

    Otherwise two rare bins that happen to share a row would be the closest of all. ``rows`` is each
    bin's effective number of them, (Σd)² ÷ Σd².
    """
    trust = np.minimum(rows / _ENOUGH_ROWS, 1)
    is_pair = ~np.eye(len(affinity), dtype=bool)
    doubt = (1 - np.outer(trust, trust)) * is_pair
    return np.asarray(affinity ** (1 - doubt) * np.exp(doubt * np.log(affinity[is_pair]).mean()))
