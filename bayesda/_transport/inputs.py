"""Check two tables against a cost that the user supplies."""

import numpy as np
from numpy.typing import ArrayLike

from bayesda._base.arrays import TableLike, on_device
from bayesda._tables.checks import as_histograms, reorder
from bayesda._tables.histograms import Histograms
from bayesda._tables.matrix_names import axis_names, following, names_bins
from bayesda._tables.prepared import PreparedRows
from bayesda._transport.cost import Cost, as_cost


def checked(a: TableLike, b: TableLike, cost: ArrayLike) -> tuple[PreparedRows, PreparedRows, Cost]:
    """Concrete arguments, ready for a solver."""
    left, right = filter(None, matched(as_histograms(a, "a"), as_histograms(b, "b"), cost))
    floats = [x.values.dtype for x in (left, right) if x.values.dtype.kind == "f"]
    prepared = as_cost(cost, noise=max(np.finfo(dtype).eps for dtype in [*floats, float]))
    check_shapes(left.width, right.width, prepared.matrix.shape)
    return PreparedRows(left), PreparedRows(right), prepared


def matched(a: TableLike, b: TableLike, cost: ArrayLike) -> list[Histograms | None]:
    """Check each side that is on the host, and match its names to the cost's or to the other's."""
    left, right = (
        x if isinstance(x, Histograms) else None if on_device(x) else as_histograms(x, k)
        for k, x in (("a", a), ("b", b))
    )
    rows, columns = axis_names(cost)
    left = left and following(left, rows, "a")
    if right and names_bins(columns, right):
        return [left, following(right, columns, "b")]
    if left and right and left.bins and right.bins and left.width == right.width:
        right = reorder(right, left.bins, "b")
    return [left, right]


def check_shapes(m: int, n: int, cost: tuple[int, ...]) -> None:
    """Refuse a cost that does not join the two sides' bins."""
    if cost != (m, n):
        raise ValueError(f"cost has shape {cost}, but a has {m} bins and b {n}")


def check_single(a_rows: int, b_rows: int) -> None:
    """Refuse tables where one pair is expected."""
    if a_rows * b_rows > 1:
        raise ValueError("a and b must be one histogram each; pairwise_emd takes tables")
