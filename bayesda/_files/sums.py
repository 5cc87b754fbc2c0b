"""What a table's sums prove: which way round it is, and which of its columns make up the whole."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesda._base.arrays import evenly_spaced
from bayesda._files import columns, names
from bayesda._files.amounts import convert, mark_of
from bayesda._tables.histograms import Histograms, Matrix

# This many rows, and this many columns, are summed to see which way round a table is.
_SUMMED = 40
# This share of the columns must then sum to a whole. The rest may describe the bins.
_MOST = 0.6
# This many totals will not all come near 1 or 100 by chance.
_MANY = 8
_ROWS, _MOST_SOLVED = 200, 100
# This stands for a cell that is missing or negative, so that its column cannot be a part.
_FAR = 1e4

#: What a table's rows sum to, and what its columns do, where that is 1 or 100.
Totals = tuple[int | None, int | None]


def totals_of_cells(cells: pd.DataFrame, at: int, decimal: str | None, points: bool) -> Totals:
    """Sum a few rows and columns of some cells, apart from any totals and the names in ``at``."""
    cells = cells[~columns.passing(cells.iloc[:, at], names.TOTAL.fullmatch)]
    rows = cells.iloc[evenly_spaced(len(cells), _SUMMED)]
    is_amount = [
        k != at and not names.TOTAL.fullmatch(str(name)) and not columns.is_note(column)
        for k, (name, column) in enumerate(rows.items())
    ]
    amounts = np.flatnonzero(is_amount)
    if len(amounts) < 2 or len(cells) < 2:
        return None, None

    def numbers(part: pd.DataFrame) -> np.ndarray:
        found = convert(part, mark_of(part, decimal, points))
        return np.nan_to_num(found.values, posinf=0, neginf=0)

    most = min(_SUMMED, max(2**18 // len(cells), 4))
    try:
        down = numbers(cells.iloc[:, amounts[evenly_spaced(len(amounts), most)]]).T
        return whole_of(numbers(rows.iloc[:, amounts])), whole_of(down, _MOST)
    except ValueError:  # The decimal mark is in doubt, which is reported in its turn.
        return None, None


def totals_of_matrix(values: Matrix) -> Totals:
    """Do the same for a matrix, reading no more of it than is needed."""
    if min(values.shape) < 3 or values.dtype.kind not in "iuf":
        return None, None
    table = Histograms(values)
    head = table.dense(slice(0, min(_SUMMED, table.blocks()[0].stop)))
    row_total = whole_of(head)
    if row_total or np.median(head.sum(axis=0)) > 103:
        return row_total, None
    some = evenly_spaced(table.width, min(_SUMMED, max(2**22 // len(table), 3)))
    return None, whole_of(Histograms(values[:, some]).dense().T)


def some_rows(values: np.ndarray) -> np.ndarray:
    """Return enough rows to tell which columns make up a whole."""
    rows = values[evenly_spaced(len(values), _ROWS)]
    return np.where((rows >= 0) & (rows < _FAR), rows, _FAR)


def whole_of(lines: np.ndarray, share: float = 0.9) -> int | None:
    """Return 1 or 100 if most lines sum to that, as far as rounding allows, and else ``None``."""
    totals = lines.sum(axis=1)
    fitting = (x for x in (1, 100) if _misfit(totals, x, share) <= _tolerance(lines, x))
    return next(fitting, None) if lines.shape[1] > 1 else None


def _misfit(totals: np.ndarray, whole: int, share: float = 0.9) -> float:
    """Return the relative error within which most totals lie. Empty lines do not count."""
    errors = np.nan_to_num(np.abs(totals[totals != 0] / whole - 1), nan=np.inf)
    return float(np.quantile(errors, share, method="higher")) if len(errors) > 1 else np.inf


def _tolerance(lines: np.ndarray, whole: int) -> float:
    """Return the misfit that rounding explains.

    Whole numbers that sum to 1 are flags and not shares, so for them nothing is tolerated.
    """
    values = lines[np.isfinite(lines)]
    steps = (
        x for x in (1, 0.1, 0.01, 0.001) if np.allclose(values / x, np.rint(values / x), 0, 1e-6)
    )
    step = next(steps, 0)
    if step == whole:
        return -1.0
    low, high = (0.005, 0.03) if len(lines) >= _MANY else (0.001, 0.005)
    return float(np.clip(step * np.sqrt(np.count_nonzero(values) / len(lines)) / whole, low, high))


def parts_of_whole(rows: np.ndarray) -> tuple[np.ndarray, int] | None:
    """Return the most columns that sum to 1 or 100 about as well as any do, and that total."""
    if len(rows) < 3 or rows.shape[1] < 3:
        return None
    for whole in (1, 100):
        choices = [x for x in _candidates(rows, whole) if x.sum() > 1]
        misfits = [_misfit(rows @ x, whole) for x in choices]
        best = min(misfits, default=np.inf)
        if best > 0.03:
            continue
        kept = max(
            (x for x, y in zip(choices, misfits, strict=True) if y <= 2 * best + 1e-9), key=sum
        )
        allowed = _tolerance(rows[:, kept], whole)
        with_all = rows.sum(axis=1) / whole
        # A column that is 100 in every row sums to 100 too, but is no composition.
        varies = np.ptp(rows[:, kept], axis=0).max() > 0.03 * whole
        if varies and best <= allowed and np.median(with_all) - 1 > max(5 * best, allowed):
            return kept, whole
    return None


def _candidates(rows: np.ndarray, whole: int) -> Iterator[np.ndarray]:
    """Yield masks to try: all but one column, runs of columns, and the least-squares choice."""
    count = rows.shape[1]
    places = np.arange(rows.shape[1])
    totals = rows.sum(axis=1, keepdims=True)
    yield places != np.median(np.abs(totals - rows - whole), axis=0).argmin()
    sums = np.append(0, rows.mean(axis=0, where=totals > 0).cumsum()) if totals.any() else [0]
    for first in range(min(len(sums) - 1, 20)):
        ends = np.flatnonzero(np.abs(np.subtract(sums, sums[first]) / whole - 1) < 0.1)
        for last in ends[
            np.argsort(np.abs(np.take(sums, ends) - sums[first] - whole), kind="stable")
        ][:8]:
            yield (first <= places) & (places < last)
    if count < min(len(rows), _MOST_SOLVED):
        weights = np.linalg.lstsq(rows, whole * (totals[:, 0] > 0))[0]
        yield (weights > 0.5) | ~rows.any(axis=0)
