"""Turn a file's cells into a table of samples by bins."""

import dataclasses
import re
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from bayesda._base.arrays import evenly_spaced
from bayesda._base.errors import listing
from bayesda._files import (
    amounts,
    annotations,
    columns,
    layout_checks,
    long,
    long_keys,
    name_patterns,
    numbers,
    questions,
)
from bayesda._files.delimited_text import Cells
from bayesda._files.layout import HEADER_IN_DOUBT, Layout
from bayesda._files.layout_checks import Axes, Verdict, is_an_axis
from bayesda._files.questions import Question
from bayesda._files.selection import choose, lost, without_repeats
from bayesda._files.sheet import Sheet
from bayesda._files.tool_layouts import CATEGORIES, LEVEL, LOST, declared_categories
from bayesda._tables.lineages import RANKS

_LIST = re.compile(r"[\[({][-\d\s.,;()\[\]e+]*\d[\s,;][-\d\s.,;()\[\]e+]+[\])}]")


@dataclasses.dataclass(frozen=True)
class Oriented:
    """Cells with a sample in each row, and a table of what describes the bins."""

    cells: pd.DataFrame
    about: pd.DataFrame
    turned: bool
    remarks: list[str]
    verdict: Verdict


def from_cells(read: Cells, layout: Layout, metadata: pd.DataFrame | None = None) -> Sheet:
    """Tidy a known layout, and read the table as a long one or as a wide one."""
    known = read.known
    cells = known.tidy(read.cells, layout) if known else read.cells
    marks, cells.attrs = cells.attrs, {}
    said = []
    if known:
        at_level = f", at the level {marks[LEVEL]}" if marks.get(LEVEL) else ""
        said.append(f"Recognised {known.name}{at_level}{marks.get(LOST, '')}")
    is_comment = columns.comments(cells, None if known else numbers.is_number)
    read = read._replace(cells=_without(cells, is_comment, said))
    keys = None if known and known.bins_in_rows else long_keys.find(read.cells, layout)
    if keys:
        sheet = long.from_lines(read, keys, layout, metadata)
    else:
        sheet = _from_wide(read, layout, metadata, marks.get(CATEGORIES, ()))
    return dataclasses.replace(
        sheet,
        remarks=(*said, *sheet.remarks),
        declares_bins=bool(known) and CATEGORIES not in marks,
        style=read.style,
        at_rank=bool(marks.get(LEVEL)),
        categories=tuple(marks.get(CATEGORIES, ())),
    )


def notes_in(read: Cells, layout: Layout) -> pd.DataFrame:
    """Return every column that describes the samples, indexed by their ids.

    The names of those that are declared to be categorical are in ``attrs[CATEGORIES]``.
    """
    cells = _without(read.cells, columns.comments(read.cells, None if read.known else bool), [])
    keys = long_keys.find(cells, layout, ask=False)
    if keys:
        return long.notes_of(cells, keys)
    by_sample = dataclasses.replace(layout, transpose=False)
    notes = _oriented(read._replace(cells=cells), by_sample).cells
    notes.attrs[CATEGORIES] = declared_categories(read.cells)
    return notes


def _without(cells: pd.DataFrame, comments: np.ndarray, remarks: list[str]) -> pd.DataFrame:
    """Drop the rows that are comments, and add a remark on them."""
    if not comments.any():
        return cells
    remarks.append(lost(columns.as_text(cells[comments].iloc[:, 0]), "starting with #", "row"))
    if comments.all():
        raise ValueError("it has only comments, and no rows")
    return columns.trim(cells[~comments])


def _from_wide(
    read: Cells, layout: Layout, metadata: pd.DataFrame | None, categories: Collection[str]
) -> Sheet:
    """Find the ids, turn the cells if their bins are in rows, and convert those that are kept."""
    found = _oriented(read, layout)
    about = found.about
    choice = choose(found.cells, list(found.cells.columns), layout, metadata, list(about.columns))
    cells = found.cells[choice.rows]
    is_bin, unsettled = choice.bins, list(found.verdict.unsettled)
    if not layout.columns:  # a column that the user picked is never quietly left out
        for k, (name, column) in enumerate(cells.items()):
            # Beside a first column of row numbers, the real ids may be numbers too.
            holds_ids = not found.turned and _holds_ids(str(name), column)
            if (name in categories or holds_ids) and name not in layout.model_bins:
                is_bin[k] = False
            elif is_bin[k] and _is_text(column, layout):
                is_bin[k] = False
                _refuse_lists(column)
                unsettled += [] if layout.model_bins else _one_word_from_a_bin(column)
    if not is_bin.any() and len(cells):
        raise ValueError(
            "it has no columns of numbers. Is the separator right (sep=, --sep)? For documents, "
            "name their column (text=, --text)"
        )
    bins = list(cells.columns[is_bin])
    if not read.known:
        _check_header(
            list(read.cells.columns), list(cells.index) if found.turned else bins, layout, found
        )
    limits = [x for name, x in about[is_bin].items() if annotations.names_limits(str(name))]
    stated = list(columns.as_text(limits[0])) if limits else [""] * len(bins)
    decimal = amounts.mark_of(cells.loc[:, is_bin], layout.decimal, read.decimal_points)
    converted = amounts.convert(
        cells.loc[:, is_bin],
        decimal,
        blank_as_zero=layout.blank_as_zero,
        limits=stated if layout.below_detection else None,
    )
    proved: list[str] = []
    suspects: dict[str, list[str]] = {}
    if not (read.known and read.known.bins_in_rows):
        kept, proved, suspects = layout_checks.bins_among(
            bins, converted.values, layout, turned=found.turned
        )
        if not kept.all():
            is_bin[is_bin] = kept
            converted = amounts.Amounts(*(x[:, kept] for x in converted))
            bins = list(cells.columns[is_bin])
    notes, about = cells.loc[:, ~is_bin], about[is_bin]
    sheet = Sheet(
        converted.values,
        bins,
        notes,
        annotations.lineages(about),
        left_out=(*notes.columns, *(about.columns if found.turned else ())),
        remarks=(*found.verdict.remarks, *found.remarks, *choice.remarks, *proved),
        lost_samples=tuple(found.cells.index[~choice.rows]),
        questions=tuple(unsettled),
        suspects=suspects,
        turned=found.turned,
        decimal=decimal,
        total=found.verdict.total if found.turned else None,
    )
    sheet = annotations.with_units(choice.noted_on(sheet), about)
    try:
        amounts.check(cells.loc[:, is_bin], converted, reads_limits=layout.below_detection)
        sheet = sheet.saying(
            *_below_detection(converted.values, converted.below, cells.index, bins)
        )
        return without_repeats(sheet, layout, "bin" if found.turned else "column")
    except ValueError as error:  # The answer to a question may also mend this, so both are told.
        readable = np.nan_to_num(np.abs(converted.values), posinf=0)
        questions.ask(
            layout_checks.questions_on(dataclasses.replace(sheet, values=readable), layout), error
        )
        raise


def _oriented(read: Cells, layout: Layout) -> Oriented:
    """Put the samples in rows under their ids, and set aside what is no sample."""
    cells, remarks = read.cells, []
    top = [columns.as_text(cells.iloc[k]) for k in range(min(3, len(cells)))]
    unit_row = next((k for k, row in enumerate(top) if annotations.is_units(row)), None)
    if unit_row is None and len(top) > 1 and _heads_numbers(*top[:2]) and top[0].iloc[0]:
        raise ValueError(
            f"it has two rows of headings, the second of which is {listing(top[0], 3)}. Join them "
            "into one row, with a name for each column"
        )
    if unit_row is None and top and not (top[0].iloc[0] or any(map(numbers.is_number, top[0]))):
        unit_row = 0  # a second line of the header, with no id
    if unit_row is not None:
        remarks.append("Set aside a row of units")
        cells = cells.drop(cells.index[unit_row])
    verdict = Verdict()
    turned = _said_to_be_turned(read._replace(cells=cells), layout)
    if turned is None:
        verdict = layout_checks.which_way_round(_axes(read._replace(cells=cells), layout), layout)
        turned = verdict.is_settled
    ids, id_columns = _ids(cells, layout, turned, bool(read.known), verdict)
    rest = ~np.isin(np.arange(cells.shape[1]), id_columns)
    rest |= [turned and str(x).lower() in RANKS for x in cells.columns]
    cells = cells.loc[:, rest].set_axis(ids)
    about = pd.DataFrame(index=ids if turned else cells.columns)
    if turned:
        asides = np.array(
            [
                annotations.names_taxonomy(str(name)) or _is_text(x, layout)
                for name, x in cells.items()
            ],
            bool,
        )
        about = cells.loc[:, asides]
        cells = cells.loc[:, ~asides].T
    elif unit_row is not None:
        about["units"] = top[unit_row].to_numpy()[rest]
    limits = np.array([annotations.names_limits(x) for x in cells.index], bool)
    if limits.any():
        remarks.append(f"Set aside the detection limits in {listing(cells.index[limits])}")
        about = about.assign(**{x: row.to_numpy() for x, row in cells[limits].iterrows()})
        cells = cells[~limits]
    return Oriented(cells, about, turned, remarks, verdict)


def _heads_numbers(row: pd.Series, below: pd.Series) -> bool:
    """Return whether a row has no amount, but has words above several numbers."""
    is_word = [not (x == "" or numbers.is_number(x) or numbers.is_unmeasured(x)) for x in row]
    return all(is_word) and sum(map(numbers.is_number, below)) > 1


def _ids(
    cells: pd.DataFrame, layout: Layout, turned: bool, known: bool, verdict: Verdict
) -> tuple[pd.Index, list[int]]:
    """Return the rows' names, or else their numbers, and the columns that the names came from."""
    at = 0 if known else columns.find_id(cells, layout.roles, first_only=turned)
    at = columns.locate(list(cells.columns), layout.id) if layout.id else at
    if at is None and turned and _names_bins(cells.iloc[:, 0], verdict):
        at = 0
    if at is None:
        return pd.Index(list(map(str, range(len(cells))))), []
    ids = columns.as_text(cells.iloc[:, at])
    if turned and at == 0 and not ids.is_unique and cells.shape[1] > 2 and layout.repeats is None:
        second = cells.iloc[:, 1]  # two columns may name a bin together
        if columns.is_note(second):
            both = ids + " " + columns.as_text(second)
            if both.is_unique:
                return pd.Index(list(both)), [0, 1]
    ranks = [k for k, name in enumerate(cells.columns) if str(name).lower() in RANKS]
    if turned and at in ranks and not layout.id and not ids.is_unique:  # the lineage is the name
        levels = (columns.as_text(cells.iloc[:, k]) for k in ranks)
        return pd.Index(list(map(";".join, zip(*levels, strict=True)))), ranks
    return pd.Index(list(ids), name=None if turned else str(cells.columns[at])), [at]


def _axes(read: Cells, layout: Layout) -> Axes:
    """Return what the checks need to see which way round some cells are."""
    cells = read.cells
    header = list(map(str, cells.columns))
    at = columns.locate(header, layout.id) if layout.id else 0
    rows = list(columns.as_text(cells.iloc[evenly_spaced(len(cells), 200), at]))
    totals = layout_checks.totals_of_cells(cells, at, layout.decimal, read.decimal_points)
    return Axes(header[at], rows, header[:at] + header[at + 1 :], *totals)


def _names_bins(column: pd.Series, verdict: Verdict) -> bool:
    """Return whether a turned table's first column names the bins, even if it holds numbers."""
    if columns.is_note(column) or name_patterns.HEADS_ROWS_OF_BINS.fullmatch(str(column.name)):
        return True
    cells = columns.as_text(column)
    values = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").to_numpy(float)
    is_odd = verdict.total and cells.is_unique and abs(np.nansum(values) / verdict.total - 1) > 0.1
    return bool(is_odd) or is_an_axis(values)


def _said_to_be_turned(read: Cells, layout: Layout) -> bool | None:
    """Return whether the bins are in rows, if the user, a model or a known layout says."""
    if layout.transpose is not None and "transpose" not in layout.remembered:
        return layout.transpose
    cells, known = read.cells, read.known
    bins = set(layout.model_bins)
    down = len(bins.intersection(columns.as_text(cells.iloc[:, 0]))) if bins else 0
    is_numbered = bins == set(map(str, range(len(bins))))
    if is_numbered and not len(cells) == down != cells.shape[1] - 1:
        down = 0  # samples are often numbered too, so only the shape can tell
    across = len(bins.intersection(cells.columns))
    if layout.transpose is not None and (down == across or is_numbered):
        return layout.transpose
    if down or across:
        return down > across
    return known.bins_in_rows if known else False if cells.empty else None


def _holds_ids(name: str, column: pd.Series) -> bool:
    return columns.names_samples(name) and columns.could_be_ids(name, column)


def _is_text(column: pd.Series, layout: Layout) -> bool:
    """Return whether a column is text. An empty one is not, if empty cells are read as zeros."""
    if not columns.is_note(column):
        return False
    return not layout.blank_as_zero or bool(columns.passing(column, bool).any())


def _refuse_lists(column: pd.Series) -> None:
    """Refuse a column that has a whole list of numbers in each cell, as pandas writes an array."""
    if len(column) and columns.passing(column[:100], _LIST.fullmatch).all():
        raise ValueError(
            f"each cell of {column.name!r} holds a list of numbers. Give each number a column of "
            "its own, or leave that one out (drop=, --drop)"
        )


def _one_word_from_a_bin(column: pd.Series) -> list[Question]:
    """Return a question if a column looks like numbers with one stray word in it."""
    spellings = set(columns.as_text(column)) - {""}
    words = [x for x in spellings if not numbers.is_number(x)]
    if not len(words) == 1 < len(spellings):
        return []
    what = (
        f"The column {column.name!r} may be a bin, since apart from {words[0]!r} it holds numbers"
    )
    leave_out = questions.answer("To leave it out", "drop", [str(column.name)])
    return [Question(what, ("If it is, replace that word with a number", leave_out))]


def _below_detection(
    values: np.ndarray, below: np.ndarray, ids: pd.Index, bins: list[str]
) -> Iterator[str]:
    """Say what was read. A sample with nothing but such cells was not measured, and is emptied."""
    unmeasured = below.all(axis=1)
    if unmeasured.any():
        values[unmeasured], below = 0, below[~unmeasured]
        yield f"Found nothing detected in the samples {listing(ids[unmeasured])}, so they are empty"
    if below.any():
        mostly = [name for name, share in zip(bins, below.mean(axis=0), strict=True) if share > 0.5]
        said = f"Read {below.sum():,} cells below detection ({below.mean():.1%})"
        said += " as half their limit"
        if mostly:
            said += f", which are most of {listing(mostly)}"
        yield said


def _check_header(
    header: list[str], of_amounts: list[str], layout: Layout, found: Oriented
) -> None:
    """Ask whether the first row is a header, if it holds only numbers and nothing else tells."""
    has_named_bins = found.turned and name_patterns.mostly(
        name_patterns.BIN, list(found.cells.columns)
    )
    if has_named_bins and not name_patterns.BIN.fullmatch(header[0]):
        return  # the first row is none of the bins
    if layout.header is not None or layout.id is not None or any(map(columns.names_ids, header)):
        return
    counted = header in ([str(k + offset) for k in range(len(header))] for offset in (0, 1))
    if len(header) > 1 and all(map(numbers.is_number, of_amounts)) and not counted:
        raise ValueError(HEADER_IN_DOUBT)
