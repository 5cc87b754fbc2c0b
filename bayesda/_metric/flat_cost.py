"""A ground cost under which every move costs 1, so that the distance is half of L1."""

import functools

import numpy as np
from scipy import sparse

from bayesda._metric.ground_cost import GroundCost
from bayesda._metric.tree_cost import TreeCost
from bayesda._tables.histograms import Matrix
from bayesda._transport.closed_form.tree import as_tree

#: The name in a file of the cost that breaks the ties.
TIES = "flat/ties"
#: Vectors are made from this power of the masses. Euclidean distances between the masses themselves
#: would square away the many small differences that L1 adds up.
POWER = 0.6


class FlatCost(TreeCost):
    """The tree in which every bin hangs from the root, on an edge of length ½.

    Every plan that moves only the difference between two rows is then optimal, and every set of
    axes is as good as another.

    Args:
        tie_breaker: A metric that is nearly flat. It chooses among those plans and those axes.
    """

    def __init__(self, tie_breaker: GroundCost) -> None:
        bins = len(tie_breaker)
        lengths = np.append(np.full(bins, 0.5), 0)
        super().__init__(as_tree(np.full(bins + 1, bins), lengths, np.arange(bins)))
        self._tie_breaker = tie_breaker

    @property
    def for_plans(self) -> GroundCost:
        """The cost under which mass moves between related bins."""
        return self._tie_breaker

    @functools.cached_property
    def embedding(self) -> np.ndarray:
        """Axes of one length, of which the first are those along which related bins vary."""
        return self._tie_breaker.embedding

    def embed(self, masses: Matrix, axes: np.ndarray) -> np.ndarray:
        """Return the rows' vectors, given some leading columns of ``embedding``."""
        return np.asarray(masses**POWER @ axes)

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return 1 for two different bins, and otherwise 0."""
        return np.asarray(i != j, float)

    def among(self, bins: np.ndarray) -> np.ndarray:
        """Return the matrix of the costs among some bins."""
        return self.between(bins[:, None], bins)

    def moves(self, a: np.ndarray, b: np.ndarray, noise: float = 0.0) -> sparse.csr_array:
        """Return the optimal plan that moves mass between the most closely related bins."""
        return self._tie_breaker.moves(a, b, noise)

    def arrays(self, matrix_name: str) -> dict[str, np.ndarray]:
        """Return the matrix that breaks the ties."""
        return {TIES: self._tie_breaker.matrix}
