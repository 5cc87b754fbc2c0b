"""Match a table's bins to the names on a matrix that a user supplies."""

from typing import TypeVar

from bayesda._tables.checks import reorder
from bayesda._tables.histograms import Histograms

_Matrix = TypeVar("_Matrix")
Names = tuple[str, ...]


def axis_names(matrix: object) -> tuple[Names | None, Names | None]:
    """A DataFrame's index and columns, as text."""
    index, columns = getattr(matrix, "index", None), getattr(matrix, "columns", None)
    if index is None or columns is None:
        return None, None
    return tuple(map(str, index)), tuple(map(str, columns))


def in_one_order(matrix: _Matrix) -> _Matrix:
    """If a DataFrame has the same names on both axes, put its rows in the order of its columns."""
    rows, columns = axis_names(matrix)
    if not rows or not columns or rows == columns or sorted(rows) != sorted(set(columns)):
        return matrix
    position = {name: k for k, name in enumerate(rows)}
    return matrix.iloc[[position[name] for name in columns]]  # type: ignore[attr-defined]


def names_bins(names: Names | None, table: Histograms) -> bool:
    """Whether an axis's names are for matching. Numbers that are not the table's only count."""
    if names is None or table.bins is None:
        return False
    return set(names) == set(table.bins) or not all(map(str.isdecimal, names))


def following(table: Histograms, names: Names | None, name: str) -> Histograms:
    """Put a table's columns in the order of a matrix's axis, if both have names."""
    return reorder(table, names, name) if names and names_bins(names, table) else table
