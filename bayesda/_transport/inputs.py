"""Check two tables against a cost that the user supplies."""

import numpy as np
from numpy.typing import ArrayLike

from bayesda._base.arrays import TableLike
from bayesda._tables.checks import as_histograms, reorder
from bayesda._tables.prepared import PreparedRows
from bayesda._transport.cost import Cost, as_cost


def checked(a: TableLike, b: TableLike, cost: ArrayLike) -> tuple[PreparedRows, PreparedRows, Cost]:
    """Concrete arguments, with named columns matched to the cost's or to each other's."""
    left, right = as_histograms(a, "a"), as_histograms(b, "b")
    floats = [x.values.dtype for x in (left, right) if x.values.dtype.kind == "f"]
    prepared = as_cost(cost, noise=max(np.finfo(dtype).eps for dtype in [*floats, float]))
    columns = getattr(cost, "columns", None)
    if columns is not None and columns.dtype.kind not in "iu":
        left = reorder(left, tuple(map(str, cost.index)), "a")  # type: ignore[union-attr,arg-type]
        right = reorder(right, tuple(map(str, columns)), "b")
    elif left.bins and right.bins and left.width == right.width:
        right = reorder(right, left.bins, "b")
    check_shapes(left.width, right.width, prepared.matrix.shape)
    return PreparedRows(left), PreparedRows(right), prepared


def check_shapes(m: int, n: int, cost: tuple[int, ...]) -> None:
    """Refuse a cost that does not join the two sides' bins."""
    if cost != (m, n):
        raise ValueError(f"cost has shape {cost}, but a has {m} bins and b {n}")


def check_single(a_rows: int, b_rows: int) -> None:
    """Refuse tables where one pair is expected."""
    if a_rows * b_rows > 1:
        raise ValueError("a and b must be one histogram each; pairwise_emd takes tables")
