"""Turn cells into numbers, or raise an error that names the cell at fault."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesda._files import numbers
from bayesda._files.columns import as_text, coded, is_numeric


class Amounts(NamedTuple):
    """What some cells hold. Each of the three arrays has the cells' shape."""

    values: np.ndarray  # NaN for what is no number
    below: np.ndarray  # below detection
    percent: np.ndarray


def mark_of(cells: pd.DataFrame, given: str | None, decimal_points: bool = True) -> str:
    """Return the decimal mark that was given, or else the one that some cells show."""
    texts = (x for _, column in cells.items() if not is_numeric(column) for x in coded(column)[1])
    bare = map(numbers.without_bound, texts)
    return given or numbers.decimal_mark(bare, decimal_points=decimal_points)


def convert(
    cells: pd.DataFrame,
    decimal: str,
    *,
    blank_as_zero: bool = False,
    limits: list[str] | None = None,
    bins: np.ndarray | None = None,
) -> Amounts:
    """Convert every cell that can be read as a number, and leave NaN for the others.

    With ``limits``, one a column and empty where none is stated, a cell below detection becomes
    half its limit: its own, else the stated one, else the least limit or amount of its bin. A bin
    is a column or, in a long table, the rows that have one number in ``bins``.
    """
    values = np.empty(cells.shape, order="F")
    blank = 0.0 if blank_as_zero else np.nan
    percent, below = np.zeros((2, *cells.shape), dtype=bool)
    for k, (_, column) in enumerate(cells.items()):
        if is_numeric(column):
            values[:, k] = column.to_numpy(np.float64, na_value=blank)
            continue
        codes, spelled = coded(column)
        undetected = np.array(
            [limits is not None and numbers.is_below_detection(x) for x in spelled]
        )
        bare = (
            numbers.without_bound(x) if y else x for x, y in zip(spelled, undetected, strict=True)
        )
        found = np.array([numbers.to_number(x, decimal) if x else blank for x in bare])
        values[:, k] = found[codes]
        percent[:, k] = np.array([cell.endswith("%") for cell in spelled])[codes]
        if limits is not None and undetected.any():
            below[:, k] = undetected[codes]
            stated = numbers.to_number(numbers.without_bound(limits[k]), decimal)
            _halve_limits(values[:, k], below[:, k], stated, bins)
    return Amounts(values, below, percent)


def check(
    cells: pd.DataFrame,
    amounts: Amounts,
    *,
    reads_limits: bool = False,
    place: Callable[[int], str] | None = None,
) -> None:
    """Refuse the first cell that is not an amount. In a long table, ``place`` names a line."""
    values, below, percent = amounts
    bad = ~np.isfinite(values) | (values < 0)
    if percent.any():
        bad |= ~percent & ~below & (values != 0)
    if bad.any():
        row, k = np.argwhere(bad)[0]
        cause = _cause(as_text(cells.iloc[[row], k]).iloc[0], values[row, k], reads_limits)
        where = f"sample {str(cells.index[row])!r}, column {cells.columns[k]!r}"
        raise ValueError(
            f"the cell of {place(row) if place else where} {cause}, or leave the "
            f"{'bin' if place else 'column'} or the sample out (drop=, --drop)"
        )


def _halve_limits(
    values: np.ndarray, below: np.ndarray, stated: float, bins: np.ndarray | None
) -> None:
    """Replace each cell of a column that is below detection with half its limit."""
    bins = np.zeros(len(values), int) if bins is None else bins
    least = np.full(bins.max() + 1, np.inf)
    np.minimum.at(least, bins[values > 0], values[values > 0])
    limits = stated if stated > 0 else least[bins]
    values[below] = np.where(np.isnan(values), limits, values)[below] / 2


def _cause(cell: str, value: float, reads_limits: bool) -> str:
    """Say what is wrong with a cell, and how to mend it."""
    if cell == "":
        return "is empty. If that means zero, say so (blank_as_zero=, --blank-as-zero)"
    if numbers.is_below_detection(cell):
        way = (
            "The column shows no limit, so write one"
            if reads_limits
            else "If it was below detection, say so (below_detection=, --below-detection)"
        )
        return f"holds {cell!r}, which is not a number. {way}"
    if not np.isfinite(value):
        return f"holds {cell!r}, which is not a number. Correct it"
    if value < 0:
        return f"is negative ({cell}). Correct it"
    return f"holds {cell!r}, where other cells are percentages. Use one unit"
