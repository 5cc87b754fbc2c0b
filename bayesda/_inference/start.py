"""The Λ that an iteration starts from."""

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import check_between


def first_affinity(start: TableLike, bins: int) -> np.ndarray:
    """Check a user's matrix, or spread one number over all pairs."""
    matrix = np.array(start, dtype=np.float64)
    if not matrix.ndim:
        check_between("start", matrix.item())
        matrix = np.full((bins, bins), matrix)
    if matrix.shape != (bins, bins) or not np.allclose(matrix, matrix.T):
        raise ValueError(f"start must be a symmetric {bins} × {bins} matrix")
    if not ((matrix > 0) & (matrix < np.inf)).all():
        raise ValueError("the entries of start must be positive and finite")
    np.fill_diagonal(matrix, 1.0)
    return matrix
