"""The cost of moving mass from one bin to another, which is called the *ground cost*.

``GroundCost`` is all that a distance needs of one. It has a subclass for each form that a cost can
take, in ``cost_matrix``, ``coordinates``, ``tree_cost`` and ``flat_cost``. To add a form, write
another subclass, and let ``schema._read_cost`` recognise its arrays.
"""

import abc
import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse

from bayesda._base.arrays import read_only
from bayesda._base.limits import MAX_BINS, check_memory
from bayesda._tables.histograms import Matrix
from bayesda._transport.closed_form.form import ClosedForm
from bayesda._transport.cost import CheckedCost, check_cost

#: A search keeps its lower bounds, and their squares, in single precision.
LARGEST_BOUND = 1e15


class GroundCost(abc.ABC):
    """A cost between N bins. The arguments ``i``, ``j`` and ``bins`` are arrays of bin numbers."""

    #: The formula for the distance, if this cost has one. Otherwise the simplex solves each pair.
    formula: ClosedForm | None = None

    @abc.abstractmethod
    def __len__(self) -> int:
        """Return N."""

    @abc.abstractmethod
    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the cost from each bin of ``i`` to the matching bin of ``j``."""

    @abc.abstractmethod
    def among(self, bins: np.ndarray) -> np.ndarray:
        """Return the matrix of the costs among some bins."""

    def squares_towards(self, bins: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from a few bins to their costs c, with a row for each of ``bins``.

        It gives each as c |c|, which keeps their order, and spares most roots between points.
        """

        def squares_from(few: np.ndarray) -> np.ndarray:
            pairs = np.tile(few, len(bins)), np.repeat(bins, len(few))
            costs = self.between(*pairs).reshape(len(bins), len(few))
            return np.asarray(costs * np.abs(costs))

        return squares_from

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        """All N × N costs, as a read-only array."""
        return read_only(self.among(np.arange(len(self))))

    @property
    def is_symmetric(self) -> bool:
        """Whether each move costs the same both ways."""
        return True

    @property
    def is_metric(self) -> bool:
        """Whether staying is free, and no detour is cheaper than the direct move."""
        return True

    @functools.cached_property
    @abc.abstractmethod
    def checked(self) -> CheckedCost:
        """The cost in the form that the CPU's simplex takes."""

    @functools.cached_property
    def checked_matrix(self) -> CheckedCost:
        """The cost with its whole matrix, which the general JAX solvers and a barycentre need."""
        if len(self) > MAX_BINS:
            raise ValueError(
                f"this needs the cost's matrix, and {len(self):,} bins is past its limit of "
                f"{MAX_BINS:,}. Exact distances on a CPU, outside jit, need none, nor does embed"
            )
        return check_cost(self.matrix, metric=self.is_metric)

    def moves(self, a: np.ndarray, b: np.ndarray, noise: float = 0.0) -> sparse.csr_array:
        """Return an optimal plan from one histogram to another, without the mass that stays free.

        ``noise`` is the relative precision to which the two were rounded.
        """
        from bayesda._transport.simplex.pairs import moves

        return moves(a, b, self.checked.for_rows(noise))

    @property
    def for_plans(self) -> "GroundCost":
        """The cost under which a traced plan is found, which is usually this one."""
        return self

    @abc.abstractmethod
    def lower_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what a search needs, to rule rows out without solving them.

        Both results belong to a metric that is nowhere above the cost. If the cost has negative
        entries, it is first raised until it has none.

        Returns:
            An (N, K) array whose columns are 1-Lipschitz potentials under that metric, and the
            metric's own matrix. The matrix may be empty, if it would be too large.
        """

    @functools.cached_property
    def for_vectors(self) -> "GroundCost":
        """The cost whose ``embedding`` and ``embed`` are to be used, which is usually this one."""
        return self

    @functools.cached_property
    @abc.abstractmethod
    def embedding(self) -> np.ndarray:
        """A matrix with a column for each dimension of the rows' vectors. ``embed`` applies it."""

    def embed(self, masses: Matrix, axes: np.ndarray) -> np.ndarray:
        """Return the rows' vectors, given some leading columns of ``embedding``.

        By default those hold a point for each bin, and a row gets the mean of its bins' points.
        """
        return np.asarray(masses @ axes)

    def check_dissimilarity(self, use: str) -> None:  # noqa: B027  (most forms always pass)
        """Refuse a cost under which the samples could not be laid out in a space.

        ``use`` names the method that needs to lay them out.
        """

    @abc.abstractmethod
    def arrays(self, matrix_name: str) -> dict[str, np.ndarray]:
        """Return the arrays to save, by name. A full matrix is saved under ``matrix_name``."""


def check_room_for_matrix(size: int) -> None:
    """Refuse to work out the costs among so many bins, if they would not fit in memory."""
    check_memory(
        24 * size**2,
        f"A matrix of {size:,} × {size:,} bins",
        "Exact distances on a CPU, search, embed and pairs(top=) need no matrix",
    )
