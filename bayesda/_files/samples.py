"""From a file's cells to samples by bins."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesda._base.errors import listing, warn
from bayesda._files import annotations, columns, numbers
from bayesda._files.amounts import to_numbers
from bayesda._files.choosing import choose, lost, without_repeats
from bayesda._files.known import Known
from bayesda._files.layout import Layout
from bayesda._files.sheet import Sheet
from bayesda._files.text import Cells
from bayesda._files.tidying import LEVEL


@dataclasses.dataclass(frozen=True)
class Oriented:
    """Cells with a sample in each row, and what described the bins, a bin in each row."""

    cells: pd.DataFrame
    about: pd.DataFrame
    turned: bool
    account: list[str]


def from_cells(read: Cells, layout: Layout, metadata: pd.DataFrame | None = None) -> Sheet:
    """Find the ids, turn the cells if their bins are in rows, and convert those that are kept."""
    tidied = read.known.tidy(read.cells, layout) if read.known else read.cells
    found = oriented(tidied, layout, read.known)
    names, about = list(found.cells.columns), found.about
    choice = choose(found.cells, names, layout, metadata, list(about.columns))
    cells, is_bin = found.cells[choice.rows], choice.bins
    if not layout.columns:  # a column that the user picked is never quietly left out
        is_bin &= [
            not kept or not _is_note(x) for kept, (_, x) in zip(is_bin, cells.items(), strict=True)
        ]
    if not is_bin.any() and len(cells):
        raise ValueError(
            "it has no columns of numbers. Is the separator right (sep=, --sep)? For documents, "
            "name their column (text=, --text)"
        )
    bins, about = [x for x, kept in zip(names, is_bin, strict=True) if kept], about[is_bin]
    if not read.known:
        _check_header(list(tidied.columns), list(cells.index) if found.turned else bins, layout)
    text = [list(columns.as_text(column)) for _, column in about.items()]
    limits = [x for name, x in zip(about, text, strict=True) if annotations.names_limits(name)]
    values, below = to_numbers(
        cells.loc[:, is_bin],
        layout.decimal,
        decimal_points=read.decimal_points,
        limits=(limits or [[""] * len(bins)])[0] if layout.below_detection else None,
    )
    if message := annotations.mixed_units(bins, next(filter(annotations.is_units, text), None)):
        warn(message)
    notes, level = cells.loc[:, ~is_bin], tidied.attrs.get(LEVEL)
    account = (
        [f"Recognised {read.known.name}" + f", at the level {level}" * bool(level)]
        if read.known
        else []
    )
    account += [
        *found.account,
        *choice.account,
        *_below_detection(values, below, cells.index, bins),
    ]
    left_out = (*notes.columns, *(about.columns if found.turned else ()))
    sheet = Sheet(
        values, bins, notes, annotations.lineages(about), left_out, tuple(account), bool(level)
    )
    sheet = dataclasses.replace(sheet, lost_samples=tuple(found.cells.index[~choice.rows]))
    return without_repeats(sheet, layout, "bin" if found.turned else "column")


def oriented(cells: pd.DataFrame, layout: Layout, known: Known | None) -> Oriented:
    """Put the samples in rows under their ids, and set aside what is no sample."""
    first, account = columns.as_text(cells.iloc[:, 0]), []
    if (comments := first.str.startswith("#").to_numpy(copy=True)).any():
        bare = cells[comments].iloc[:, 1:].apply(columns.as_text).eq("").all(axis=1)
        comments[comments] = bare | first[comments].str.startswith("#q2:") | bool(known)
        account += [lost(first[comments], "starting with #", "row")] * bool(comments.any())
        cells = cells[~comments]
    top = [columns.as_text(cells.iloc[k]) for k in range(min(3, len(cells)))]
    unit_row = next((k for k, row in enumerate(top) if annotations.is_units(row)), None)
    if unit_row is None and top and not (top[0].iloc[0] or any(map(numbers.is_number, top[0]))):
        unit_row = 0  # a second line of the header, with no id
    if unit_row is not None:
        account.append("Set aside a row of units")
        cells = cells.drop(cells.index[unit_row])
    turned = _bins_in_rows(cells, layout, known)
    ids, id_columns = _ids(cells, layout, turned, bool(known))
    rest = ~np.isin(np.arange(cells.shape[1]), id_columns)
    cells = cells.loc[:, rest].set_axis(ids)
    about = pd.DataFrame(index=ids if turned else cells.columns)
    if turned:
        asides = np.array(
            [
                annotations.names_taxonomy(str(name)) or columns.is_note(x)
                for name, x in cells.items()
            ],
            bool,
        )
        about, cells = cells.loc[:, asides], cells.loc[:, ~asides].T
    elif unit_row is not None:
        about["units"] = top[unit_row].to_numpy()[rest]
    if (limits := np.array([annotations.names_limits(x) for x in cells.index], bool)).any():
        account.append(f"Set aside the detection limits in {listing(cells.index[limits])}")
        about = about.assign(**{x: row.to_numpy() for x, row in cells[limits].iterrows()})
        cells = cells[~limits]
    return Oriented(cells, about, turned, account)


def _ids(
    cells: pd.DataFrame, layout: Layout, turned: bool, known: bool
) -> tuple[pd.Index, list[int]]:
    """The rows' names, or else their numbers, and the columns that they came from."""
    at = 0 if known else columns.find_id(cells, layout.roles)
    if layout.id:
        at = columns.locate(list(cells.columns), layout.id)
    if at is None and turned and columns.is_note(cells.iloc[:, 0]):
        at = 0
    if at is None:
        return pd.Index(list(map(str, range(len(cells))))), []
    ids = columns.as_text(cells.iloc[:, at])
    if turned and at == 0 and not ids.is_unique and cells.shape[1] > 2 and layout.repeats is None:
        second = cells.iloc[:, 1]  # two columns may name a bin together
        if columns.is_note(second) and (both := ids + " " + columns.as_text(second)).is_unique:
            return pd.Index(list(both)), [0, 1]
    return pd.Index(list(ids)), [at]


def _bins_in_rows(cells: pd.DataFrame, layout: Layout, known: Known | None) -> bool:
    if layout.transpose is not None:
        return layout.transpose
    bins = set(layout.model_bins)
    down = len(bins.intersection(columns.as_text(cells.iloc[:, 0]))) if bins else 0
    if bins == set(map(str, range(len(bins)))) and not len(cells) == down != cells.shape[1] - 1:
        down = 0  # samples are often numbered too, so only the shape can tell
    across = len(bins.intersection(cells.columns))
    return down > across if down or across else bool(known and known.bins_in_rows)


def _is_note(column: pd.Series) -> bool:
    if not columns.is_note(column):
        return False
    spellings = set(columns.as_text(column)) - {""}
    if len(words := [x for x in spellings if not numbers.is_number(x)]) == 1 < len(spellings):
        warn(
            f"the column {column.name!r} is left out as text, but apart from {words[0]!r} it holds "
            "numbers. If it is a bin, replace that word; if not, name it (drop=, --drop)"
        )
    return True


def _below_detection(
    values: np.ndarray, below: np.ndarray, ids: pd.Index, bins: list[str]
) -> Iterator[str]:
    """Say what was read. A sample with nothing but such cells was not measured, and is emptied."""
    if (unmeasured := below.all(axis=1)).any():
        values[unmeasured], below = 0, below[~unmeasured]
        yield f"Found nothing detected in the samples {listing(ids[unmeasured])}, so they are empty"
    if below.any():
        mostly = [name for name, share in zip(bins, below.mean(axis=0), strict=True) if share > 0.5]
        yield (
            f"Read {below.sum():,} cells below detection ({below.mean():.1%}) as half their limit"
            + f", which are most of {listing(mostly)}" * bool(mostly)
        )


def _check_header(names: list[str], of_amounts: list[str], layout: Layout) -> None:
    if layout.header is not None or layout.id is not None or any(map(columns.names_ids, names)):
        return
    counted = names in ([str(k + offset) for k in range(len(names))] for offset in (0, 1))
    if len(names) > 1 and all(map(numbers.is_number, of_amounts)) and not counted:
        raise ValueError(
            "its first row holds numbers. Say whether that row is a header "
            "(header=, --header or --no-header)"
        )
