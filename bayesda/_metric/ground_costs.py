"""The cost of moving mass from one bin to another, which is called the *ground cost*.

``GroundCost`` is all that a distance needs of one. It has a subclass for each form that a cost can
take. To add a form, write another subclass, and let ``metric_file`` recognise its arrays.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
from scipy import sparse

from bayesda._base.arrays import read_only
from bayesda._base.limits import MAX_BINS, check_memory
from bayesda._base.threads import spans
from bayesda._metric import vectors
from bayesda._metric.vectors import Sketch
from bayesda._study.ordination import principal_coordinates
from bayesda._tables.histograms import Matrix
from bayesda._transport.cost import CheckedCost, check_cost, from_points, is_hollow
from bayesda._transport.formula import Formula
from bayesda._transport.shortest_paths import shortest_paths
from bayesda._transport.trees_and_lines import (
    Chains,
    Line,
    SquaredLine,
    Tree,
    as_tree,
    recognise,
    tree_of_line,
)

#: A search keeps its lower bounds, and their squares, in single precision.
LARGEST_BOUND = 1e15


class GroundCost(abc.ABC):
    """A cost between N bins. The arguments ``i``, ``j`` and ``bins`` are arrays of bin numbers."""

    #: The formula for the distance, if this cost has one. Otherwise the simplex solves each pair.
    formula: Formula | None = None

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


# A ground cost that is a tree or a line, and so needs neither a matrix nor a solver.

#: A search cuts the tree into this many regions or, if it has many bins, into the smaller number.
_REGIONS, _FEW_REGIONS, _MANY_BINS = 16, 4, 2**16
#: A tree is deep if a bin lies so many edges from the root, on average.
_DEEP = 512
#: One step of a merge along ``Chains`` takes as long as about so many edges of a ``Tree``.
_EDGES_A_STEP = 32


class TreeCost(GroundCost):
    """The length of the path between two bins or, on a line, perhaps its square.

    Args:
        formula: The tree, or the line.
        given: The matrix in which it was recognised, if it was. That stays the metric's own.
    """

    formula: Tree | SquaredLine

    def __init__(self, formula: Tree | SquaredLine, given: np.ndarray | None = None) -> None:
        self.formula = formula
        self._given = given
        if given is not None:
            self.matrix = read_only(given)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], matrix_name: str) -> Self | None:
        """Rebuild the cost that ``arrays`` saved, or return ``None`` if they are unsound."""
        given = arrays.get(matrix_name)
        if "tree/parents" in arrays:
            tree = as_tree(*(arrays[f"tree/{x}"] for x in ("parents", "lengths", "nodes")))
            return cls(tree, given) if tree.is_sound() else None
        positions = np.array(arrays["line/positions"], float).ravel()
        squared = arrays["line/squared"].item()
        return cls(SquaredLine(positions) if squared else tree_of_line(positions), given)

    def arrays(self, matrix_name: str) -> dict[str, np.ndarray]:
        """Return the tree's arrays or the line's, and any matrix that was given."""
        formula = self.formula
        arrays = {} if self._given is None else {matrix_name: self._given}
        if isinstance(formula, Line | SquaredLine):
            arrays["line/positions"] = formula.positions
            arrays["line/squared"] = np.array([not self.is_metric])
            return arrays
        return arrays | {f"tree/{x}": getattr(formula, x) for x in ("parents", "lengths", "nodes")}

    def __len__(self) -> int:
        return len(self.formula)

    @property
    def is_metric(self) -> bool:
        """Whether the cost is not squared."""
        return isinstance(self.formula, Tree)

    @functools.cached_property
    def tree(self) -> Tree:
        """The tree of the costs or, if they are squared, of their roots."""
        formula = self.formula
        return formula if isinstance(formula, Tree) else tree_of_line(formula.positions)

    @functools.cached_property
    def chains(self) -> Chains:
        """The tree, cut into chains."""
        return Chains.of(self.tree)

    @functools.cached_property
    def _mean_depth(self) -> float:
        """The mean number of edges between a bin and the root."""
        return float(self.tree.path_sums(np.ones(len(self.tree.parents)))[self.tree.nodes].mean())

    def formula_for(self, cells_in_a_row: float) -> Formula:
        """Return the quickest formula for rows that hold so many bins."""
        if self.is_metric and self._mean_depth > max(_DEEP, _EDGES_A_STEP * cells_in_a_row):
            return self.chains
        return self.formula

    def of_bins(self, bins: np.ndarray) -> Self:
        """Return the same tree, with only some of its bins."""
        return type(self)(Tree(self.tree.parents, self.tree.lengths, self.tree.nodes[bins]))

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Work out some entries."""
        return self.formula.between(i, j) if len(i) else np.zeros(0)

    def among(self, bins: np.ndarray) -> np.ndarray:
        """Work out the matrix of some bins, if it fits in memory."""
        check_room_for_matrix(len(bins))
        runs = spans(len(bins), 2**20 // len(bins))
        return np.concatenate([self.formula.between(bins[run, None], bins[None]) for run in runs])

    @functools.cached_property
    def checked(self) -> CheckedCost:
        """The whole matrix. Only Sinkhorn's solver and a traced plan ask for it."""
        return self.checked_matrix

    def moves(self, a: np.ndarray, b: np.ndarray, noise: float = 0.0) -> sparse.csr_array:
        """Return an optimal plan from one histogram to another, without the mass that stays."""
        return self.formula.moves(a, b)

    @property
    def height(self) -> float:
        """The unit of ``lower_bounds``: the greatest distance from the root, unless that is 0."""
        return float(self.tree.depths.max()) or 1.0

    def lower_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Cut the tree into regions, and return how far each bin's path runs in each one.

        No edge is in two regions. So the *sum* of two rows' gaps in these potentials is still no
        more than their distance on the tree.
        """
        tree = self.tree
        count = _REGIONS if len(self) <= _MANY_BINS else _FEW_REGIONS
        lengths = tree.lengths / self.height
        regions = np.minimum(np.cumsum(lengths) * count // (lengths.sum() or 1), count - 1)
        paths = [tree.path_sums(lengths * (regions == k))[tree.nodes] for k in range(count)]
        return np.column_stack(paths), np.zeros((0, 0))

    @functools.cached_property
    def sketch(self) -> Sketch:
        """Where each edge goes in a row's vector."""
        return Sketch.of(self.chains)

    @functools.cached_property
    def embedding(self) -> np.ndarray:
        """The rotation of the sketch's vectors."""
        return self.sketch.rotation()

    def embed(self, masses: Matrix, axes: np.ndarray) -> np.ndarray:
        """Return the rows' vectors, given some leading columns of ``embedding``."""
        return np.asarray(self.sketch(masses) @ axes)


# A ground cost under which every move costs 1, so that the distance is half of L1.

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


# A ground cost that is given as a matrix.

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
        grid = vectors.points_of_grid(self.matrix) if self._used is None else None
        if grid is not None:
            return vectors.coordinates(grid)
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


# A ground cost that is the distance between the bins' points, and so needs no matrix.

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
        if not is_learned and vectors.is_grid(self.points):
            return vectors.coordinates(self.points)
        return np.ascontiguousarray(self.points)

    def arrays(self, matrix_name: str) -> dict[str, np.ndarray]:
        """Return the table of points."""
        return {"places": self.table}
