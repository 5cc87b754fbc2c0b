"""A ground cost that is a tree or a line, and so needs neither a matrix nor a solver."""

import functools
from collections.abc import Mapping
from typing import Self

import numpy as np
from scipy import sparse

from bayesda._base.arrays import read_only
from bayesda._base.threads import spans
from bayesda._metric.ground_cost import GroundCost, check_room_for_matrix
from bayesda._metric.tree_vectors import Sketch
from bayesda._tables.histograms import Matrix
from bayesda._transport.closed_form.chains import Chains
from bayesda._transport.closed_form.form import ClosedForm
from bayesda._transport.closed_form.squared_line import SquaredLine
from bayesda._transport.closed_form.tree import Line, Tree, as_tree, tree_of_line
from bayesda._transport.cost import CheckedCost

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

    def formula_for(self, cells_in_a_row: float) -> ClosedForm:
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
