"""The closed-form estimate of Λ."""

import numpy as np

from bayesda._model.affinity import FLOOR


def moments(gram: np.ndarray) -> np.ndarray:
    """λᵢⱼ = Σ dᵢdⱼ / √(Σ dᵢ² Σ dⱼ²): the cosine between two bins' columns."""
    norms = np.sqrt(np.maximum(gram.diagonal(), np.finfo(float).tiny))
    affinity = np.clip((gram + gram.T) / 2 / np.outer(norms, norms), FLOOR, 1.0)
    np.fill_diagonal(affinity, 1.0)
    return affinity
