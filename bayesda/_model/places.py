"""A ground cost that needs no matrix: each bin has a place, and the cost is the distance."""

import dataclasses

import numpy as np

from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._base.threads import interruptible, spans

_BLOCK_CELLS = 2**21


@dataclasses.dataclass(frozen=True, eq=False)
class Places:
    """Bins share a few axes, and each also lies some way out along an axis of its own.

    So the cost is Euclidean, and a metric, and no two bins are in one place.
    """

    table: np.ndarray  # a row a bin: the square of that way out, then its coordinates

    def __len__(self) -> int:
        return len(self.table)

    @property
    def coordinates(self) -> np.ndarray:
        """On the shared axes. No two are further apart than their cost."""
        return self.table[:, 1:]

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The cost from each bin of ``i`` to the matching one of ``j``."""
        squares = self.table[i, 0].astype(float) + self.table[j, 0]
        for axis in self.coordinates.T:
            squares += (axis[i] - axis[j]) ** 2
        return np.asarray(np.sqrt(squares) * (i != j))

    def matrix(self, bins: np.ndarray | slice = slice(None)) -> np.ndarray:
        """All the costs among some bins."""
        from scipy.spatial.distance import cdist

        table = self.table[bins].astype(float)
        size = len(table)
        check_memory(
            24 * size**2,
            f"A matrix of {size:,} × {size:,} bins",
            "Use Fit.pairs(top=), or Fit.embed",
        )
        squares = table[:, 0] + table[:, :1]
        if table.shape[1] > 1:
            squares += cdist(table[:, 1:], table[:, 1:], "sqeuclidean")
        np.fill_diagonal(squares, 0)
        return np.asarray(np.sqrt(squares, out=squares))

    def closest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The two bins of each of the cheapest pairs, in no order."""
        lengths = self.table[:, 0] + np.sum(self.coordinates**2, axis=1)
        ones = np.ones(len(self))
        left = np.column_stack([-2 * self.coordinates, lengths, ones])
        right = np.column_stack([self.coordinates, ones, lengths])
        best, limit = np.zeros((3, 0)), np.inf
        with track("Closest pairs", len(self)) as advance:
            for rows in spans(len(self), _BLOCK_CELLS // len(self)):
                squares = left[rows] @ right[rows.start :].T
                i, j = np.divmod(np.flatnonzero(squares < limit), squares.shape[1])
                found = np.array([squares[i, j], i + rows.start, j + rows.start])[:, i < j]
                best = np.hstack([best, found])
                if best.shape[1] > count:
                    best = best[:, np.argpartition(best[0], count)[:count]]
                    limit = best[0].max(initial=0)
                advance(rows.stop - rows.start)
        return best[1].astype(int), best[2].astype(int)


def principal_coordinates(distances: np.ndarray, axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Points whose distances follow a matrix (Gower, 1966), and each axis's share of the variance.

    The shares are of the positive eigenvalues, as scikit-bio reports them.
    """
    squares = distances**2
    means = squares.mean(axis=0)
    gram = (means + means[:, None] - means.mean() - squares) / 2
    values, vectors = interruptible(lambda: np.linalg.eigh(gram))
    values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1][:, :axes]
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(vectors.shape[1])])
    return vectors * np.sqrt(values[:axes]), values[:axes] / (values.sum() or 1)
