"""Check a user's own matrix, points or tree, and return its bins and its ground cost."""

import math

import numpy as np
import pandas as pd

from bayesda._base.arrays import TableLike, as_doubles, is_traced
from bayesda._base.errors import listing
from bayesda._base.limits import MAX_BINS, MAX_POINTS, check_memory
from bayesda._metric.bins import Bins
from bayesda._metric.ground_costs import Coordinates, CostMatrix, GroundCost, TreeCost
from bayesda._metric.phylogeny import TreeLike, read_tree
from bayesda._tables.checks import axis_names, in_one_order
from bayesda._transport.cost import check_cost
from bayesda._transport.trees_and_lines import SquaredLine, recognise, tree_of_line

#: Below this, the squared distance between two points is finite.
_LARGEST_COORDINATE = 1e140
#: Some text, a number and some more text. A hyphen after a letter is no minus sign.
_HEADING = r"^(\D*?)((?:(?<!\w)-)?(?:\d+[.,]?\d*|(?<!\w)\.\d+)(?:[eE][-+]?\d+)?)(\D*)$"


def of_matrix(cost: TableLike) -> tuple[Bins, GroundCost]:
    """Return the bins and the cost of a square matrix of costs."""
    _check_concrete(cost, "cost")
    if hasattr(cost, "to_data_frame"):  # It is one of scikit-bio's matrices.
        cost = cost.to_data_frame()
    cost = in_one_order(cost)
    shape = np.shape(cost)  # type: ignore[arg-type]
    if len(shape) == 2 and (shape[0] != shape[1] or shape[0] > MAX_BINS):
        raise ValueError(
            f"cost must be square, with at most {MAX_BINS:,} bins, but has shape {shape}. For "
            "a point for each bin, use Metric.from_coordinates"
        )
    rows, columns = axis_names(cost)
    if rows and columns and rows != columns and rows != _numbers(len(rows)):
        odd = sorted(set(rows) ^ set(columns))
        message = f"cost must name the same bins on both axes, but has {listing(odd)}"
        if odd and set(map(str.casefold, rows)) == set(map(str.casefold, columns)):
            message += ". They differ only in letter case. Spell them as your tables do"
        raise ValueError(message)
    return _with_bins(columns, _from_matrix(cost), "cost")


def of_points(points: TableLike, squared: bool) -> tuple[Bins, GroundCost]:
    """Return the bins and the cost of the distance between points, or of its square."""
    _check_concrete(points, "points")
    names = None
    if isinstance(points, pd.DataFrame | pd.Series):
        names = tuple(map(str, points.index))
    try:
        shape = np.shape(points)  # type: ignore[arg-type]
        if not 0 < len(shape) < 3 or 0 in shape or shape[0] > MAX_POINTS:
            raise ValueError(f"it has shape {shape}, and the limit is {MAX_POINTS:,} bins")
        check_memory(16 * np.prod(shape), "A copy of them", "Keep only the bins that occur")
        values = as_doubles(points).reshape(shape[0], -1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"points must be a table of numbers, a row a bin: {error}") from None
    if not -_LARGEST_COORDINATE < values.min() <= values.max() < _LARGEST_COORDINATE:
        i, axis = np.argwhere(~(np.abs(values) < _LARGEST_COORDINATE))[0]
        raise ValueError(
            f"points: coordinate {axis} of bin {i if names is None else repr(names[i])} is "
            f"{values[i, axis]}; it must be a number within ±{_LARGEST_COORDINATE:g}"
        )
    cost = _from_points(values, squared)
    if len(values) > 1 and np.array_equal(values.min(axis=0), values.max(axis=0)):
        raise ValueError("points: they are all the same, so every distance would be 0")
    return _with_bins(names, cost, "points")


def points_in(headings: tuple[str, ...] | None, log: bool) -> pd.Series:
    """Read the number in each heading. What stands round it must be the same in all of them."""
    if not headings:
        raise ValueError("the table has no headings, so give its bins' points to from_coordinates")
    parts = pd.Series(headings, headings).str.extract(_HEADING)
    around = parts[0] + "#" + parts[2]
    odd = parts.index[around.isna() | ~around.isin(around.mode()[:1])]
    if len(odd):
        raise ValueError(
            f"the headings {listing(odd)} are not one number each, in the unit of the others. "
            "Rename those columns, or leave them out"
        )
    points = parts[1].str.replace(",", ".").astype(float)
    if parts[1].str.fullmatch(r"[1-9]\d{0,2},\d{3}").any() and (points % 1 == 0).any():
        raise ValueError("a comma in the headings may part thousands. Write those without it")
    if log and points.min() <= 0:
        raise ValueError(f"the heading {points.idxmin()!r} has no logarithm")
    return points.map(math.log2) if log else points


def of_tree(tree: TreeLike) -> tuple[Bins, GroundCost]:
    """Return the bins and the cost of the paths between a phylogeny's tips."""
    formula, names = read_tree(tree)
    _check_distinct(names, "the tree")
    return Bins(names, are_tips=True), TreeCost(formula)


def _from_matrix(cost: TableLike) -> GroundCost:
    """Look for a tree or a line first, which spares the N³ check of the triangle inequality."""
    checked = check_cost(cost, metric=False)
    matrix = checked.matrix.copy()
    _check_is_cost(matrix)
    formula = recognise(checked)
    if formula:
        return TreeCost(formula, matrix)
    return CostMatrix(matrix, check_cost(matrix).metric)


def _check_is_cost(matrix: np.ndarray) -> None:
    """Refuse a matrix that can only be a mistake: all zeros, or similarities."""
    if len(matrix) > 1 and not matrix.any():
        raise ValueError("the cost is zero everywhere, so every distance would be 0")
    staying = matrix.diagonal()
    is_dearest = (staying >= matrix.max(axis=1)) & (staying > matrix.min(axis=1))
    if is_dearest.mean() > 3 / 4:
        raise ValueError(
            "the matrix holds similarities, and not costs: its largest entries are on its "
            "diagonal. Turn them into costs, such as 1 − r for correlations, or "
            "√(sᵢᵢ + sⱼⱼ − 2sᵢⱼ) for scores"
        )


def _from_points(points: np.ndarray, squared: bool) -> GroundCost:
    if points.shape[1] == 1:
        positions = points[:, 0].copy()
        return TreeCost(SquaredLine(positions) if squared else tree_of_line(positions))
    if not squared:
        return Coordinates(np.pad(points, ((0, 0), (1, 0))))  # The first column is the sᵢ = 0.
    if len(points) > MAX_BINS:
        raise ValueError(
            f"points: in {points.shape[1]} dimensions the squared cost needs its matrix, and "
            f"{len(points):,} bins is past that limit of {MAX_BINS:,}. Keep fewer bins"
        )
    from scipy.spatial.distance import cdist

    return _from_matrix(cdist(points, points, "sqeuclidean"))


def _with_bins(
    names: tuple[str, ...] | None, cost: GroundCost, argument: str
) -> tuple[Bins, GroundCost]:
    """Name the bins of a cost that was passed as the named argument."""
    _check_distinct(names or (), argument)
    numbers = _numbers(len(cost))
    bins = Bins(names or numbers, numbered=names in (None, numbers))
    return bins, cost


def _check_distinct(names: tuple[str, ...], argument: str) -> None:
    if len(set(names)) < len(names):
        index = pd.Index(names)
        repeated = index[index.duplicated()]
        raise ValueError(f"{argument} has more than one bin named {listing(repeated)}")


def _check_concrete(array: TableLike, name: str) -> None:
    if is_traced(array):
        raise ValueError(
            f"{name} is being traced, but a Metric checks it once, on the host. Make the Metric "
            "outside jit or, to differentiate in the cost, use bayesda.emd or pairwise_emd"
        )


def _numbers(count: int) -> tuple[str, ...]:
    """Return the names of bins that have none: "0", "1" and so on."""
    return tuple(map(str, range(count)))
