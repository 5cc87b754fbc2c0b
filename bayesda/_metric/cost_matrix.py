"""A ground cost that is given as a matrix."""

import functools

import numpy as np

from bayesda._base.arrays import read_only
from bayesda._metric import energy
from bayesda._metric.ground_cost import LARGEST_BOUND, GroundCost
from bayesda._metric.tree_cost import TreeCost
from bayesda._study.ordination import principal_coordinates
from bayesda._transport.closed_form.recognising import recognise
from bayesda._transport.cost import CheckedCost, check_cost, is_hollow
from bayesda._transport.shortest_paths import shortest_paths

#: The embedding keeps the principal coordinates that hold this share of the variance,
_KEPT_VARIANCE = 0.99
#: but no more than this many.
_MOST_AXES = 128
#: For its vectors, a matrix is a tree if it is within this share of its largest entry of one.
_NEARLY = 1e-3


class CostMatrix(GroundCost):
    """A cost that holds every one of its N × N entries.

    Args:
        matrix: The costs. The array is kept, and made read-only.
        is_metric: Whether the cost is known to be a metric. If not, that is checked on first use.
        used: For a cost that was learned, a mask of the bins that some fitted row held.
    """

    def __init__(self, matrix: np.ndarray, is_metric: bool, used: np.ndarray | None = None) -> None:
        self.matrix = read_only(matrix)
        self._is_metric = is_metric
        self._used = used

    def __len__(self) -> int:
        return len(self.matrix)

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Look up some entries."""
        return np.asarray(self.matrix[i, j])

    def among(self, bins: np.ndarray) -> np.ndarray:
        """Copy out the rows and the columns of some bins."""
        return self.matrix[np.ix_(bins, bins)]

    @functools.cached_property
    def checked(self) -> CheckedCost:
        """The matrix, with the facts that the solvers rely on."""
        return check_cost(self.matrix, metric=True if self._is_metric else None)

    @functools.cached_property
    def checked_matrix(self) -> CheckedCost:
        """The same as ``checked``."""
        return self.checked

    @property
    def is_symmetric(self) -> bool:
        """Whether each move costs the same both ways."""
        return self.checked.symmetric

    @property
    def is_metric(self) -> bool:
        """Whether staying is free, and no detour is cheaper than the direct move."""
        return self.checked.metric

    def lower_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Find the largest metric below the cost. Each of its columns is itself a potential."""
        cost = self.checked
        lowest = min(cost.lowest, 0)
        below = np.minimum(cost.matrix, cost.matrix.T) - lowest
        below = np.minimum(below, min(cost.highest - lowest, LARGEST_BOUND))
        np.fill_diagonal(below, 0)
        metric = below if cost.metric and cost.symmetric else shortest_paths(below)
        return metric, metric

    @functools.cached_property
    def for_vectors(self) -> GroundCost:
        """The tree or the line that a user's matrix nearly is, as when it has been rounded."""
        self.check_dissimilarity("embed")
        formula = recognise(self.checked, _NEARLY) if self._used is None else None
        return TreeCost(formula) if formula else self

    @functools.cached_property
    def embedding(self) -> np.ndarray:
        """The bins' principal coordinates or, for a user's grid, some that keep a row's shape.

        A fit sets its unused bins so far away that they would take up nearly all the variance. So
        they are left at the origin.
        """
        grid = energy.points_of_grid(self) if self._used is None else None
        if grid is not None:
            return energy.coordinates(grid)
        used = np.arange(len(self)) if self._used is None else np.flatnonzero(self._used)
        points, shares = principal_coordinates(self.among(used), _MOST_AXES)
        kept = points[:, : np.searchsorted(np.cumsum(shares), _KEPT_VARIANCE) + 1]
        embedding = np.zeros((len(self), kept.shape[1]))
        embedding[used] = kept
        return embedding

    def check_dissimilarity(self, use: str) -> None:
        """Refuse a matrix that is not a dissimilarity, and name the first entry at fault."""
        matrix = self.matrix
        is_symmetric = np.isclose(matrix, matrix.T, rtol=1e-12, atol=0)
        if is_hollow(matrix) and np.isfinite(matrix).all() and is_symmetric.all():
            return
        faults = {
            "is infinite": np.isinf(matrix),
            "is negative": matrix < 0,
            "is on the diagonal, and not zero": np.diag(matrix.diagonal() != 0),
            "differs from its mirror image": ~is_symmetric,
        }
        for fault, entries in faults.items():
            if entries.any():
                raise ValueError(
                    f"{use} needs a cost that is symmetric, finite and not negative, with a zero "
                    f"diagonal, but cost{np.argwhere(entries)[0].tolist()} {fault}"
                )

    def arrays(self, matrix_name: str) -> dict[str, np.ndarray]:
        """Return the matrix."""
        return {matrix_name: self.matrix}
