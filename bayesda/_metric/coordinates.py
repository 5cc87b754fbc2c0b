"""A ground cost that is the distance between the bins' points, and so needs no matrix."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from bayesda._metric import energy
from bayesda._metric.ground_cost import LARGEST_BOUND, GroundCost, check_room_for_matrix
from bayesda._transport.cost import CheckedCost, from_points

_MOST_POTENTIALS = 64


@dataclasses.dataclass(frozen=True, eq=False)
class Coordinates(GroundCost):
    """The metric cost(i, j)² = |xᵢ − xⱼ|² + sᵢ + sⱼ, for two different bins i and j.

    Bin i has the point xᵢ. A fit also moves it a distance √sᵢ along an axis that no other bin
    shares, so that no two bins coincide. For a user's points, every sᵢ is zero.
    """

    #: A row for each bin, which holds sᵢ and then xᵢ.
    table: np.ndarray

    @property
    def points(self) -> np.ndarray:
        """The xᵢ. No two of them are further apart than their bins' cost."""
        return self.table[:, 1:]

    def __len__(self) -> int:
        return len(self.table)

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Work out some entries, an axis at a time so that little memory is needed."""
        squares = self.table[i, 0].astype(float) + self.table[j, 0]
        for axis in self.points.T:
            squares += (axis[i] - axis[j]) ** 2
        return np.where(i == j, 0.0, np.sqrt(squares))

    def squares_towards(self, bins: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from a few bins to their squared costs, by one matrix product."""
        centre = self.points[bins].mean(axis=0)

        def squares_and_points(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            points = (self.points[some] - centre).astype(float)
            return self.table[some, 0] + np.sum(points**2, axis=1), points

        theirs = np.column_stack([np.ones(len(bins)), *squares_and_points(bins)])

        def squares_from(few: np.ndarray) -> np.ndarray:
            own, points = squares_and_points(few)
            squares = theirs @ np.vstack([own, np.ones(len(few)), -2 * points.T])
            lines = np.minimum(np.searchsorted(bins, few), len(bins) - 1)
            lanes = np.flatnonzero(bins[lines] == few)
            squares[lines[lanes], lanes] = 0
            return np.asarray(squares)

        return squares_from

    def among(self, bins: np.ndarray) -> np.ndarray:
        """Work out the matrix of some bins, if it fits in memory."""
        from scipy.spatial.distance import cdist

        check_room_for_matrix(len(bins))
        table = self.table[bins].astype(float)
        squares = table[:, 0] + table[:, :1]
        if table.shape[1] > 1:
            squares += cdist(table[:, 1:], table[:, 1:], "sqeuclidean")
        np.fill_diagonal(squares, 0)
        return np.asarray(np.sqrt(squares, out=squares))

    @functools.cached_property
    def checked(self) -> CheckedCost:
        """The points, from which the CPU's simplex works out each problem's own costs."""
        return from_points(self.table)

    def lower_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the first few coordinates, each of which is a potential, and no matrix."""
        axes = self.points[:, :_MOST_POTENTIALS] if self.points.size else np.zeros((len(self), 1))
        return np.clip(axes - axes.mean(axis=0), -LARGEST_BOUND, LARGEST_BOUND), np.zeros((0, 0))

    @functools.cached_property
    def embedding(self) -> np.ndarray:
        """The points themselves or, for a user's grid, coordinates that keep a row's shape."""
        is_learned = self.table[:, 0].any()
        if not is_learned and energy.is_grid(self.points):
            return energy.coordinates(self.points)
        return np.ascontiguousarray(self.points)

    def arrays(self, matrix_name: str) -> dict[str, np.ndarray]:
        """Return the table of points."""
        return {"places": self.table}
