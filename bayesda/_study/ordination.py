"""Lay out the items of a distance matrix as points, by principal coordinates."""

import numpy as np

from bayesda._base.threads import interruptible


def principal_coordinates(distances: np.ndarray, axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points whose distances follow a matrix, and each axis's share of variance.

    This is Gower's (1966) method. The shares are of the positive eigenvalues, as scikit-bio reports
    them.
    """
    squares = distances**2
    means = squares.mean(axis=0)
    gram = (means + means[:, None] - means.mean() - squares) / 2
    values, vectors = interruptible(lambda: np.linalg.eigh(gram))
    values = np.maximum(values[::-1], 0)
    vectors = vectors[:, ::-1][:, :axes]
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(vectors.shape[1])])
    return vectors * np.sqrt(values[:axes]), values[:axes] / (values.sum() or 1)
