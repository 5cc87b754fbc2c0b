"""The checks on a table whose layout nobody has declared. They follow one rule.

- What the user, a saved model or a known format declares is done, and these checks do not run.
- What the numbers prove, or a standard notation shows, is done, and a remark says so.
- What names merely suggest is a question, which stops the read.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from bayesda._base.arrays import evenly_spaced
from bayesda._base.errors import listing
from bayesda._files import annotations, columns, name_patterns, questions
from bayesda._files.amounts import convert, mark_of
from bayesda._files.layout import Layout
from bayesda._files.questions import Question
from bayesda._files.sheet import Sheet, adder
from bayesda._tables.checks import wrap
from bayesda._tables.histograms import Histograms, Matrix
from bayesda._tables.lineages import RANKS

# What a table's sums prove: which way round it is, and which of its columns make up the whole.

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
    cells = cells[~columns.passing(cells.iloc[:, at], name_patterns.TOTAL.fullmatch)]
    rows = cells.iloc[evenly_spaced(len(cells), _SUMMED)]
    is_amount = [
        k != at and not name_patterns.TOTAL.fullmatch(str(name)) and not columns.is_note(column)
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


# What a table's names and values suggest.

#: Signs that a table is turned add up. It takes this much to settle that, and less is a question.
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
    """A sign that some of a table's columns are not bins, or some of its rows not samples."""

    finds: Callable[[Histograms], Sequence[str]]
    reason: str
    #: People add totals to any file, so those are looked for even if the format declares its bins.
    is_for_totals: bool = False


def has_bins_in_columns(table: Axes) -> bool:
    """Return whether the columns are named as only bins are."""
    return name_patterns.mostly(name_patterns.BIN, table.columns) or name_patterns.has_oxides(
        table.columns
    )


def has_standard_rows(table: Axes) -> bool:
    """Return whether the rows alone are named in a standard notation for bins."""
    return name_patterns.mostly(name_patterns.BIN, table.rows) and not has_bins_in_columns(table)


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
    return name_patterns.mostly(name_patterns.SPECIES, table.rows) and not _heads_samples(table)


def _heads_samples(table: Axes) -> bool:
    return bool(name_patterns.HEADS_ROWS_OF_SAMPLES.fullmatch(table.corner))


def _bins_named(pattern: re.Pattern[str], most: float = 1) -> Callable[[Histograms], list[str]]:
    """Find the bins with some kind of name, unless more than a share of them have it."""

    def find(table: Histograms) -> list[str]:
        bins = table.names
        exposed = bins if len(bins) <= _WIDE else (*bins[:_NEAR_END], *bins[-_NEAR_END:])
        found = name_patterns.matching(pattern, exposed)
        return found if len(found) <= most * len(exposed) else []

    return find


def _samples_named(*patterns: re.Pattern[str]) -> Callable[[Histograms], list[str]]:
    return lambda table: [
        x for y in patterns for x in name_patterns.matching(y, table.row_names.tolist())
    ]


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
    rows, found = some_filled_rows(table), _bins_named(name_patterns.PERHAPS_TOTAL)(table)
    if not (found and len(rows)):
        return []
    notes = {
        *_bins_named(name_patterns.NOTE)(table),
        *_bins_named(name_patterns.MEASUREMENT)(table),
    }
    largest = rows.max(axis=1, where=[x not in notes for x in table.names], initial=0)
    return [x for x in found if (rows[:, table.names.index(x)] >= largest).mean() > 0.9]


def _ratios_among_counts(table: Histograms) -> list[str]:
    found = _bins_named(name_patterns.RATIO, 1 / 2)(table)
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
    is_bin = name_patterns.BIN.fullmatch(name) or name_patterns.OXIDE.fullmatch(name)
    return [name] if low > 0.9 and median > 0.95 and not is_bin else []


BINS_IN_ROWS = (
    Sign(SETTLES, has_standard_rows, "they have names such as {0.rows[0]!r:.42}"),
    Sign(SETTLES, lambda x: x.column_total, "each column sums to {0.column_total}"),
    Sign(SETTLES, _has_ranks, "it has a column for each rank"),
    Sign(SUGGESTS, _has_taxonomy, "it has columns of taxonomy"),
    Sign(
        SUGGESTS,
        lambda x: name_patterns.HEADS_ROWS_OF_BINS.fullmatch(x.corner),
        "they are headed {0.corner!r}",
    ),
    Sign(SUGGESTS, lambda x: name_patterns.has_oxides(x.rows), "they are named like oxides"),
    Sign(SUGGESTS, _has_species, "they are named like species"),
    Sign(
        SUGGESTS,
        lambda x: name_patterns.mostly(name_patterns.SAMPLE, x.columns),
        "its columns are named like samples",
    ),
)
NOT_BINS = (
    Check(_sums_of_other_bins, "it is the total of the others", is_for_totals=True),
    Check(_bins_named(name_patterns.TOTAL), "that is a name for a total", is_for_totals=True),
    Check(_large_totals, "that is a name for a total"),
    Check(_ratios_among_counts, "that is a name for a ratio, and the others hold counts"),
    Check(_whole_among_shares, "it holds whole numbers, and the others hold shares"),
    Check(_bins_named(name_patterns.NOTE, 1 / 3), "such names usually describe the samples"),
    Check(_bins_named(name_patterns.MEASUREMENT), "such names usually describe the samples"),
    Check(_swamping, "it holds over 95% of a typical sample, so the others would hardly count"),
)
NOT_SAMPLES = (
    Check(_sums_of_other_samples, "it is the total of the others", is_for_totals=True),
    Check(_samples_named(name_patterns.TOTAL), "that is a name for a total", is_for_totals=True),
    Check(
        _samples_named(name_patterns.ABOUT_BINS, name_patterns.MEASUREMENT),
        "such names usually describe the bins",
    ),
)


# Run the checks on a table, and turn what they find into a verdict or a question.


class Verdict(NamedTuple):
    """The reasons to think that a table's bins are in its rows. There may be none."""

    reasons: tuple[str, ...] = ()
    is_settled: bool = False
    total: int | None = None  # what the samples sum to, if that is a reason

    @property
    def remarks(self) -> tuple[str, ...]:
        """The sentence that explains why the table was turned, if it was."""
        if not self.is_settled:
            return ()
        undo = questions.answer("To undo that", "transpose", False)
        return (f"Took its rows as the bins, since {' and '.join(self.reasons)}. {undo}",)

    @property
    def unsettled(self) -> tuple[Question, ...]:
        """The question to ask if there are reasons, but not enough to turn the table."""
        return (questions.on_axes(self.reasons),) if self.reasons and not self.is_settled else ()


def which_way_round(table: Axes, layout: Layout) -> Verdict:
    """Weigh the signs that a table's bins are in its rows against those that they are not."""
    header = [table.corner, *table.columns]
    # An option that names a column of labels, or some bins, implies that the rows are samples.
    is_implied = not layout.roles.isdisjoint(x.lower() for x in header) or any(
        columns.meant(header, x) for x in columns.parts(header, layout.columns)
    )
    is_denied = has_bins_in_columns(table) or name_patterns.mostly(name_patterns.SAMPLE, table.rows)
    signs = [sign for sign in BINS_IN_ROWS if sign.shows(table)]
    reasons = tuple(sign.reason.format(table) for sign in signs)
    if has_standard_rows(table):
        return Verdict(reasons[:1], not is_implied)
    if table.row_total or ((is_denied or is_implied) and not table.column_total):
        return Verdict()
    is_enough = sum(sign.weight for sign in signs) >= SETTLES
    if len(table.columns) + len(signs) <= 3 and table.column_total:  # Two totals may be chance.
        is_enough = False
    is_opposed = is_denied or is_implied or bool(layout.id)
    return Verdict(reasons, is_enough and not is_opposed, table.column_total)


def bins_among(
    bins: Sequence[str], values: np.ndarray, layout: Layout, *, turned: bool
) -> tuple[np.ndarray, list[str], dict[str, list[str]]]:
    """Find the columns that are proved not to be bins, unless they are declared to be.

    Returns:
        A mask of the bins; a sentence on the others; and any that are only suspect, by the reason.
    """
    everything = np.ones(len(bins), bool)
    if layout.columns or layout.as_it_stands or not values.size:
        return everything, [], {}
    rows = some_rows(values)
    if whole_of(rows):
        return everything, [], {}
    taxa = name_patterns.taxa_among(bins, turned=turned)
    if taxa is not None:
        totals = values.sum(axis=1)
        is_rarefied = len(totals) > 2 and not np.ptp(totals)  # with all of its columns
        kept, reason = np.array(taxa) | is_rarefied, "the other bins are lineages"
    else:
        kept, whole = parts_of_whole(rows) or (everything, None)
        reason = f"the other columns sum to {whole} by themselves"
    odd = [name for name, is_bin in zip(bins, kept, strict=True) if not is_bin]
    if not odd or not set(layout.model_bins).isdisjoint(odd):
        return everything, [], {}
    if taxa is None and 2 * len(odd) >= len(bins):
        return everything, [], {reason: odd}
    kept_by_user = _kept(layout, odd)
    odd = [name for name in odd if name not in kept_by_user]
    if not odd:
        return everything, [], {}
    undo = questions.answer("To undo that", "keep", odd)
    return ~np.isin(bins, odd), [f"Left out {listing(odd)}, because {reason}. {undo}"], {}


def questions_on(sheet: Sheet, layout: Layout) -> list[Question]:
    """Return the questions about a sheet that the options do not settle."""
    found = list(sheet.questions)
    if layout.as_it_stands or not (sheet.bins and len(sheet.notes)):
        return found
    table = wrap(Histograms(sheet.values, tuple(sheet.bins), sheet.notes.index), "it")
    kept = _kept(layout, [*sheet.bins, *sheet.ids])
    for what, suspects in (
        ("bin", _suspect_bins(sheet, table, layout)),
        ("sample", _suspect_samples(sheet, table)),
    ):
        by_reason: dict[str, list[str]] = defaultdict(list)
        seen = kept | set(layout.model_pool if what == "bin" else ())
        for reason, suspect in suspects:
            by_reason[reason] += [name for name in dict.fromkeys(suspect) if name not in seen]
            seen.update(suspect)
        found += [questions.on_names(x, what, reason) for reason, x in by_reason.items() if x]
    first = sheet.bins[0]
    has_no_ids = sheet.notes.index.name is None and not (sheet.turned or sheet.declares_bins)
    is_settled = first in kept or layout.columns or layout.model_bins or sheet.listed
    if has_no_ids and not is_settled and is_an_axis(sheet.values[:, 0]):
        found.append(questions.on_axis(first))
    if sheet.listed:
        found += _spellings(sheet, "samples", kept)
        found += [] if layout.model_bins else _spellings(sheet, "bins", kept)
    return found


def check_kept(sheet: Sheet, layout: Layout) -> None:
    """Refuse a name in the option ``keep`` that the table does not have."""
    known = [*sheet.bins, *sheet.ids, *sheet.lost_samples, *map(str, sheet.left_out)]
    notes = sheet.notes if sheet.metadata is None else sheet.metadata
    for part in columns.parts(known, layout.keep):
        if not (columns.meant(known, part) or layout.lenient or notes.isin([part]).any(axis=None)):
            raise ValueError(f"it has no bin or sample {part!r} to keep")


def _kept(layout: Layout, known: Sequence[str]) -> set[str]:
    return {x for part in columns.parts(known, layout.keep) for x in columns.meant(known, part)}


def _suspect_bins(
    sheet: Sheet, table: Histograms, layout: Layout
) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield each reason, with its bins. A model has no use for others, unless it pools them."""
    if layout.columns or (layout.model_bins and not layout.model_pool):
        return
    are_settled = sheet.declares_bins or whole_of(some_filled_rows(table))
    for check in NOT_BINS:
        if check.is_for_totals or not are_settled:
            yield check.reason, check.finds(table)
    present = set(sheet.bins)
    for reason, suspects in sheet.suspects.items():
        yield reason, [name for name in suspects if name in present]


def _suspect_samples(sheet: Sheet, table: Histograms) -> Iterator[tuple[str, Sequence[str]]]:
    """Do the same for samples. What describes the bins can pass for one only in a turned table."""
    for check in NOT_SAMPLES:
        if check.is_for_totals or sheet.turned:
            yield check.reason, check.finds(table)
    if sheet.total:
        totals = sheet.totals()
        is_odd = (totals > 0) & (np.abs(totals / sheet.total - 1) > 0.1)
        yield f"the others each sum to {sheet.total}", sheet.notes.index[is_odd].tolist()


def _spellings(sheet: Sheet, what: str, kept: set[str]) -> list[Question]:
    """Ask about a long table's names that are nearly the same, if no line sets them apart."""
    given, values = (sheet.bins, sheet.values) if what == "bins" else (sheet.ids, sheet.values.T)
    plain = [normalize("NFKC", name).casefold().rstrip(".") for name in given]
    codes, distinct = pd.factorize(np.array(plain, object))
    if len(distinct) == len(given) or (values @ adder(codes)).size < values.size:
        return []
    alike = [given[k] for k in np.flatnonzero(np.bincount(codes)[codes] > 1)]
    if kept.issuperset(alike):
        return []
    answers = (
        "If so, correct the file",
        questions.answer(f"If they are different {what}", "keep", alike),
    )
    return [Question(f"{listing(alike, 12)} may be several spellings of the same {what}", answers)]
