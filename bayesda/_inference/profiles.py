"""A second-order estimate: two bins are close if they keep the same company."""

import numpy as np

from bayesda._base.threads import interruptible
from bayesda._model.affinity import FLOOR
from bayesda._model.ground_cost import ground_cost

#: Above 1, this favours broad patterns over fine ones. Text does best near 1, images near 1.5.
_EMPHASIS = 1.25


def profile_affinity(moments: np.ndarray) -> np.ndarray:
    """Λ from the moments' Λ.

    A bin's profile is its row of the moments cost, doubly centred so that being rare, or far
    from everything, does not count. The new cost is the chord between two profiles'
    directions, scaled to the old cost's mean.
    """
    cost = ground_cost(moments, above_one="rescale", closure=True)
    centred = cost - cost.mean(axis=0) - cost.mean(axis=1, keepdims=True) + cost.mean()
    strengths, axes = interruptible(lambda: np.linalg.eigh(centred))
    profiles = axes * np.abs(strengths) ** _EMPHASIS
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
    chords = np.sqrt(np.maximum(2 - 2 * profiles @ profiles.T, 0))
    np.fill_diagonal(chords, 0)
    return np.maximum(np.exp(-chords * cost.mean() / chords.mean()), FLOOR)
