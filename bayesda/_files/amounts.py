"""From cells to numbers, or to an error that names the cell."""

import numpy as np
import pandas as pd

from bayesda._files import numbers
from bayesda._files.columns import as_text, is_numeric


def to_numbers(
    cells: pd.DataFrame,
    decimal: str | None,
    *,
    decimal_points: bool = True,
    limits: list[str] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The amounts, and which of them were below detection.

    With ``limits``, one a column and empty where none is stated, such a cell becomes half its
    limit: its own, else the stated one, else the least limit or amount in its column.
    """
    columns = [column for _, column in cells.items()]
    coded = {k: pd.factorize(as_text(x)) for k, x in enumerate(columns) if not is_numeric(x)}
    if decimal is None:
        points_seen = any(dtype.kind == "f" for dtype in cells.dtypes)
        spellings = (numbers.without_bound(cell) for _, values in coded.values() for cell in values)
        decimal = numbers.decimal_mark(
            spellings, points_seen=points_seen, decimal_points=decimal_points
        )
    values = np.empty(cells.shape, order="F")
    percent, below = np.zeros((2, *cells.shape), dtype=bool)
    for k, column in enumerate(columns):
        if k not in coded:
            values[:, k] = column.to_numpy(np.float64, na_value=np.nan)
            continue
        codes, spelled = coded[k]
        found = np.array([numbers.to_number(cell, decimal) for cell in spelled])
        if limits is not None:
            below[:, k] = _halve_limits(found, list(spelled), limits[k], decimal)[codes]
        values[:, k] = found[codes]
        percent[:, k] = np.array([cell.endswith("%") for cell in spelled])[codes]
    bad = ~np.isfinite(values) | (values < 0)
    if percent.any():
        bad |= ~percent & ~below & (values != 0)
    for row, k in np.argwhere(bad)[:1]:
        cause = _cause(as_text(columns[k]).iloc[row], values[row, k], limits is not None)
        raise ValueError(
            f"the cell of sample {str(cells.index[row])!r}, column {cells.columns[k]!r} {cause}, "
            "or leave the column or the sample out (drop=, --drop)"
        )
    return values, below


def _halve_limits(found: np.ndarray, cells: list[str], stated: str, decimal: str) -> np.ndarray:
    below = np.array([numbers.is_below_detection(cell) for cell in cells])
    for k in np.flatnonzero(below):
        found[k] = numbers.to_number(numbers.without_bound(cells[k]), decimal)
    limit = numbers.to_number(numbers.without_bound(stated), decimal)
    limit = limit if limit > 0 else found.min(where=found > 0, initial=np.inf)
    found[below] = np.where(np.isnan(found), limit, found)[below] / 2
    return below


def _cause(cell: str, value: float, reads_limits: bool) -> str:
    if cell == "":
        return "is empty. Write 0 if that is what it means"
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
