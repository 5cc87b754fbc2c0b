"""Find the whole counts behind a table, so that its rows' depths can be allowed for.

Counts reach us in several forms: as they are, with a pseudocount, or divided by each row's total or
size factor. In each, a shallow row has more zeros and more noise than a deep one. Other fractions
are counts only if the user says so, since nothing tells a program's estimates from weights.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from bayesda._tables.histograms import Histograms
from bayesda._tables.scales import LOWEST_FLOOR, CellLayout

#: The most counts in a row. It is NumPy's limit for drawing from one, and past any number of reads.
MOST_COUNTS = 10**9
_NEARLY_ALL, _FEW = 0.9, 0.05
_UNEVEN = 1.5  # the least ratio between a deep row and a shallow one that could matter
_SMALL = 20  # a row's smallest cell is tried as each count up to this
_WRITTEN_PRECISION = 1e-4  # relative, of a share that was written with five digits or more
_CHECKED_COUNTS = 1000  # at that precision, any larger cell would pass for a whole number


def as_counts(table: Histograms) -> Histograms | None:
    """Return the table as whole counts, or ``None`` if it holds no counts in any form."""
    cells = without_traces(table.cells())
    for candidate in (*_without_pseudocount(cells), cells):
        # Counts that are often zero are also often small. Weights in milligrams are not.
        has_gap = candidate.nnz < 0.95 * np.prod(cells.shape) and candidate.data.min() > _SMALL
        if _is_whole(candidate.data).all() and not has_gap:
            return rounded(table, candidate)
        units = _row_units(candidate)
        if units is not None:
            counts = with_values(candidate, np.rint(candidate.data / units))
            # Measurements that were rounded, and then divided by their total, have units too.
            # Unlike counts, they are seldom 0 or 1 unit.
            if np.sum(counts.data > 1) <= (1 - _FEW) * np.prod(counts.shape):
                return rounded(table, next(_without_pseudocount(counts), counts))
    return None


def without_traces(cells: sparse.csr_array) -> sparse.csr_array:
    """Empty the cells that are too small a share of their row to have been measured."""
    is_trace = cells.data < LOWEST_FLOOR * CellLayout(cells.indices, cells.indptr).totals(
        cells.data
    )
    return with_values(cells, np.where(is_trace, 0, cells.data)) if is_trace.any() else cells


def totals_of(counts: Histograms) -> np.ndarray:
    """Return each row's total count."""
    return np.concatenate([totals for _, totals in counts.entries()]).astype(np.int64)


def rounded(table: Histograms, cells: sparse.csr_array) -> Histograms | None:
    """Round some cells and put them in the table. An empty or too large row gives ``None``."""
    # A half rounds down, as it often means zero.
    cells = with_values(cells, np.ceil(cells.data - 0.5))
    totals = cells.sum(axis=1)
    if totals.min() < 1 or totals.max() >= MOST_COUNTS:
        return None
    values = cells if sparse.issparse(table.values) else cells.toarray()
    return dataclasses.replace(table, values=values)


def _is_whole(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(values - np.rint(values)) <= 1e-9 * values)


def with_values(cells: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Put other values in the same cells, and drop those that are zero."""
    found = sparse.csr_array((values, cells.indices, cells.indptr), cells.shape, copy=True)
    found.eliminate_zeros()
    return found


def _without_pseudocount(cells: sparse.csr_array) -> Iterator[sparse.csr_array]:
    """Yield guesses at the cells before a pseudocount was used, if the table seems to have one.

    The first guess is that it was added to every cell, and the second that it replaced each zero.
    """
    least = cells.data.min()
    is_least = cells.data == least
    if cells.nnz < np.prod(cells.shape) or least > 1 or is_least.mean() < 1 - _NEARLY_ALL:
        return
    for values in (cells.data - least, np.where(is_least, 0, cells.data)):
        restored = with_values(cells, values)
        if np.diff(restored.indptr).all():
            yield restored


def _row_units(cells: sparse.csr_array) -> np.ndarray | None:
    """Return, for each cell, the size of one count in its row.

    That is for counts that were divided by a different number in each row. For any other table the
    result is ``None``.
    """
    starts = cells.indptr[:-1]
    lengths = np.diff(cells.indptr)
    least = np.minimum.reduceat(cells.data, starts)
    units = least / _SMALL
    undecided = np.arange(len(least))
    for count in range(1, _SMALL + 1):
        fits = _are_multiples(cells[undecided], least[undecided] / count)
        units[undecided[fits]] = least[undecided[fits]] / count
        undecided = undecided[~fits]
        if not len(undecided):
            break
        if count == 1 and not fits.any():
            return None  # Where depth matters, some row has a bin that was counted once.
    fine, coarse = np.quantile(units, [0.05, 0.95])
    if len(undecided) > (1 - _NEARLY_ALL) * len(least) or coarse < _UNEVEN * fine:
        return None
    if _are_multiples(cells, np.full(len(least), units.min())).mean() > _NEARLY_ALL:
        return None  # All rows were rounded to the same number of decimals.
    return np.repeat(units, lengths)


def _are_multiples(cells: sparse.csr_array, units: np.ndarray) -> np.ndarray:
    """Return, for each row, whether it is made of whole multiples of its unit."""
    with np.errstate(over="ignore"):
        counts = np.minimum(cells.data / np.repeat(units, np.diff(cells.indptr)), MOST_COUNTS)
    misfit = np.abs(counts - np.rint(counts)) > _WRITTEN_PRECISION * counts
    layout = CellLayout(cells.indices, cells.indptr)
    starts = cells.indptr[:-1]
    can_be_checked = layout.totals(1.0 * (counts < _CHECKED_COUNTS)) > 1
    return np.asarray((can_be_checked & (layout.totals(1.0 * misfit) == 0))[starts])
