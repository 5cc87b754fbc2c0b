"""The checks on a table whose layout nobody has declared. They follow one rule.

- What the user, a saved model or a known format declares is done, and these checks do not run.
- What the numbers prove, or a standard notation shows, is done, and the account says so.
- What names merely suggest is a doubt, which stops the read with a question.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesda._base.arrays import evenly_spaced
from bayesda._files import annotations, names
from bayesda._tables.histograms import Histograms
from bayesda._tables.lineages import RANKS

#: Signs that a table is turned add up. It takes this much to settle that, and less is a doubt.
SETTLES, SUGGESTS = 2, 1
# Among more columns than this, a few have the name of a note by chance, as the gene LAT does. Real
# notes are then looked for only near either end.
_WIDE, _NEAR_END = 300, 30
_LONG_RUN = 8


class Axes(NamedTuple):
    """What can be seen of a table before it is known which way round it is."""

    corner: str
    rows: Sequence[str]
    columns: Sequence[str]
    #: What the rows sum to, and what the columns do, where that is 1 or 100.
    row_total: int | None
    column_total: int | None


class Sign(NamedTuple):
    """A sign that a table's bins are in its rows. Its reason is formatted with the ``Axes``."""

    weight: int
    shows: Callable[[Axes], object]
    reason: str


class Check(NamedTuple):
    """A reason to doubt that some of a table's columns are bins, or some of its rows samples."""

    finds: Callable[[Histograms], Sequence[str]]
    reason: str
    #: People add totals to any file, so those are looked for even if the format declares its bins.
    is_for_totals: bool = False


def has_bins_in_columns(table: Axes) -> bool:
    """Return whether the columns are named as only bins are."""
    return names.mostly(names.BIN, table.columns) or names.has_oxides(table.columns)


def has_standard_rows(table: Axes) -> bool:
    """Return whether the rows alone are named in a standard notation for bins."""
    return names.mostly(names.BIN, table.rows) and not has_bins_in_columns(table)


def _has_ranks(table: Axes) -> bool:
    """Return whether a table gives the taxonomy of its rows, with a column for each rank.

    Rows that are headed as samples do not count: their ranks are those of each sample's host.
    """
    ranks = {x.lower() for x in (table.corner, *table.columns)}.intersection(RANKS)
    is_taxonomy = len(ranks) > 1 and not ranks.isdisjoint(RANKS[:3])
    return is_taxonomy and not _heads_samples(table)


def _has_taxonomy(table: Axes) -> bool:
    has_lower_ranks = table.corner.lower() in RANKS and any(
        x.lower() in RANKS for x in table.columns
    )
    has_any = has_lower_ranks or any(map(annotations.names_lineages, table.columns))
    return has_any and not _has_ranks(table) and not _heads_samples(table)


def _has_species(table: Axes) -> bool:
    return names.mostly(names.SPECIES, table.rows) and not _heads_samples(table)


def _heads_samples(table: Axes) -> bool:
    return bool(names.HEADS_ROWS_OF_SAMPLES.fullmatch(table.corner))


def _bins_named(pattern: re.Pattern[str], most: float = 1) -> Callable[[Histograms], list[str]]:
    """Find the bins with some kind of name, unless more than a share of them have it."""

    def find(table: Histograms) -> list[str]:
        bins = table.names
        exposed = bins if len(bins) <= _WIDE else (*bins[:_NEAR_END], *bins[-_NEAR_END:])
        found = names.matching(pattern, exposed)
        return found if len(found) <= most * len(exposed) else []

    return find


def _samples_named(*patterns: re.Pattern[str]) -> Callable[[Histograms], list[str]]:
    return lambda table: [x for y in patterns for x in names.matching(y, table.row_names.tolist())]


def some_filled_rows(table: Histograms) -> np.ndarray:
    """Return a few rows that are not empty, from all through a table."""
    rows = table.dense(evenly_spaced(len(table), min(100, table.blocks()[0].stop)))
    return rows[rows.any(axis=1)]


def _is_half(lines: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return which lines are half of the sums over all lines, as a line of totals is."""
    return np.asarray(np.isclose(2 * lines, sums, rtol=1e-3, atol=0).all(axis=1))


def _sums_of_other_bins(table: Histograms) -> list[str]:
    rows = some_filled_rows(table)
    if min(rows.shape) <= 3:
        return []
    return [table.names[k] for k in np.flatnonzero(_is_half(rows.T, rows.sum(axis=1)))]


def _sums_of_other_samples(table: Histograms) -> list[str]:
    if len(table) <= 3:
        return []
    ends = np.array([0, len(table) - 1])
    sums = np.asarray(table.values.sum(axis=0, dtype=np.float64))
    return table.row_names[ends[_is_half(table.dense(ends), sums)]].tolist()


def _large_totals(table: Histograms) -> list[str]:
    """Find bins such as ``total_votes``. "Total phosphorus", beside larger parts, is not one."""
    rows, found = some_filled_rows(table), _bins_named(names.PERHAPS_TOTAL)(table)
    if not (found and len(rows)):
        return []
    notes = {*_bins_named(names.NOTE)(table), *_bins_named(names.MEASUREMENT)(table)}
    largest = rows.max(axis=1, where=[x not in notes for x in table.names], initial=0)
    return [x for x in found if (rows[:, table.names.index(x)] >= largest).mean() > 0.9]


def _ratios_among_counts(table: Histograms) -> list[str]:
    found = _bins_named(names.RATIO, 1 / 2)(table)
    if not found:
        return []
    has_fractions = (some_filled_rows(table) % 1).any(axis=0)
    fractional = [table.names[k] for k in np.flatnonzero(has_fractions)]
    return fractional if set(fractional) <= set(found) else []


def _whole_among_shares(table: Histograms) -> list[str]:
    rows = some_filled_rows(table)
    has_fractions = (rows % 1).any(axis=0)
    is_whole = ~has_fractions & rows.any(axis=0)
    are_shares = has_fractions.sum() > is_whole.sum() and rows[:, has_fractions].max() <= 1
    return [table.names[k] for k in np.flatnonzero(is_whole)] if are_shares else []


def is_an_axis(values: np.ndarray) -> bool:
    """Return whether a column only rises or only falls, for longer than it would by chance."""
    steps = np.diff(values)
    return len(values) >= _LONG_RUN and bool((steps > 0).all() or (steps < 0).all())


def _swamping(table: Histograms) -> list[str]:
    """Find a bin that holds nearly all of nearly every row, unless it is named as bins are."""
    rows = some_filled_rows(table)
    if len(rows) < 3 or table.width < 2:
        return []
    largest = int(rows.sum(axis=0).argmax())
    low, median = np.quantile(rows[:, largest] / rows.sum(axis=1), [0.2, 0.5])
    name = table.names[largest]
    is_bin = names.BIN.fullmatch(name) or names.OXIDE.fullmatch(name)
    return [name] if low > 0.9 and median > 0.95 and not is_bin else []


BINS_IN_ROWS = (
    Sign(SETTLES, has_standard_rows, "they have names such as {0.rows[0]!r:.42}"),
    Sign(SETTLES, lambda x: x.column_total, "each column sums to {0.column_total}"),
    Sign(SETTLES, _has_ranks, "it has a column for each rank"),
    Sign(SUGGESTS, _has_taxonomy, "it has columns of taxonomy"),
    Sign(
        SUGGESTS,
        lambda x: names.HEADS_ROWS_OF_BINS.fullmatch(x.corner),
        "they are headed {0.corner!r}",
    ),
    Sign(SUGGESTS, lambda x: names.has_oxides(x.rows), "they are named like oxides"),
    Sign(SUGGESTS, _has_species, "they are named like species"),
    Sign(
        SUGGESTS,
        lambda x: names.mostly(names.SAMPLE, x.columns),
        "its columns are named like samples",
    ),
)
NOT_BINS = (
    Check(_sums_of_other_bins, "it is the total of the others", is_for_totals=True),
    Check(_bins_named(names.TOTAL), "that is a name for a total", is_for_totals=True),
    Check(_large_totals, "that is a name for a total"),
    Check(_ratios_among_counts, "that is a name for a ratio, and the others hold counts"),
    Check(_whole_among_shares, "it holds whole numbers, and the others hold shares"),
    Check(_bins_named(names.NOTE, 1 / 3), "such names usually describe the samples"),
    Check(_bins_named(names.MEASUREMENT), "such names usually describe the samples"),
    Check(_swamping, "it holds over 95% of a typical sample, so the others would hardly count"),
)
NOT_SAMPLES = (
    Check(_sums_of_other_samples, "it is the total of the others", is_for_totals=True),
    Check(_samples_named(names.TOTAL), "that is a name for a total", is_for_totals=True),
    Check(
        _samples_named(names.ABOUT_BINS, names.MEASUREMENT), "such names usually describe the bins"
    ),
)
