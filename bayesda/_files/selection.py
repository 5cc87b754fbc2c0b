"""Select a table's samples and bins: by name, by their metadata, or by their amounts."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesda._base.errors import check_between, counted, listing
from bayesda._files import columns
from bayesda._files.layout import Layout
from bayesda._files.sheet import Sheet, adder
from bayesda._tables.matching import are_row_numbers, match

# Join a file of metadata to a table's samples, by their ids.
#
# The ids may be in any column of either file. Two files are joined by position only if neither has
# any.


class _Key(NamedTuple):
    """A column that could hold ids."""

    heading: str | None  # ``None`` if the file has no such column, or its format has no headings
    cells: pd.Index

    @property
    def is_numbers(self) -> bool:
        return all(cell.isdecimal() for cell in self.cells if cell)

    @property
    def is_weak(self) -> bool:
        """Whether it may only number the rows, as the blank column of pandas or of R does."""
        return not self.heading and self.is_numbers

    @property
    def counts_rows(self) -> bool:
        return are_row_numbers(self.cells) or are_row_numbers(self.cells, first=1)

    @property
    def is_made_up(self) -> bool:
        """Whether the file has no ids, so that the reader has numbered its rows."""
        return self.heading is None and are_row_numbers(self.cells)


class _Join(NamedTuple):
    """One way to match the table's samples to the rows of the metadata."""

    ours: _Key  # the table's
    theirs: _Key  # the metadata's
    rows: np.ndarray  # for each sample, its row of the metadata or −1

    @property
    def score(self) -> tuple[bool, bool, int]:
        """Whether the ids do more than count rows and have one heading, and how many are found."""
        is_named_alike = str(self.ours.heading).lower() == str(self.theirs.heading).lower()
        return not self.ours.counts_rows, is_named_alike, int(np.sum(self.rows >= 0))


def joined(metadata: pd.DataFrame, notes: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Return the metadata with a row for each sample of ``notes``, all NaN where it has none."""
    join = _find_join(metadata, notes, layout)
    unmatched = join.ours.cells[join.rows < 0]
    is_near = _plain(unmatched).isin(_plain(join.theirs.cells.difference(join.ours.cells)))
    if is_near.any():
        raise ValueError(
            f"{layout.metadata} spells the ids {listing(unmatched[is_near])} with other spaces or "
            "in another letter case. Make them the same in both files"
        )
    # The column that the reader took for ids may be an ordinary one after all.
    if metadata.index.name and metadata.index.name not in metadata:
        metadata = metadata.reset_index()
    text = metadata.apply(columns.as_text).reset_index(drop=True)
    return text.reindex(join.rows).set_axis(notes.index)


def _plain(ids: pd.Index) -> pd.Index:
    return (
        ids.astype(str)
        .str.normalize("NFKC")
        .str.casefold()
        .str.replace("[ \u200b\ufeff]", "", regex=True)
    )


def _find_join(metadata: pd.DataFrame, notes: pd.DataFrame, layout: Layout) -> _Join:
    """Find the columns by which the two files match, or raise if there are none."""
    ids, *other_columns = _keys(notes, columns.could_be_ids)
    theirs = list(_keys(metadata, functools.partial(_may_match_ids, ids)))
    ours = [key for key in [ids, *([] if layout.id else other_columns)] if not key.is_weak]
    by_name = _best_join(ours, [key for key in theirs if not key.is_weak], layout)
    if by_name:
        return by_name
    by_number = _best_join([ids], theirs, layout)
    their_ids, *their_others = _keys(metadata.drop(columns=_roles(metadata, layout)))
    if by_number and _is_sure(by_number, bool(other_columns), bool(their_others)):
        return by_number
    raise ValueError(
        f"{layout.metadata} has {_described(their_ids, their_others)}, and none of the table's, "
        f"which has {_described(ids, other_columns)}. Give both files a column of the same ids, "
        "under the same name"
    )


def _keys(
    frame: pd.DataFrame, is_key: Callable[[str, pd.Series], bool] = columns.could_be_ids
) -> Iterator[_Key]:
    """Yield what the reader took for ids, and then each other column that passes a test."""
    yield _Key(None if frame.index.name is None else str(frame.index.name), frame.index)
    for heading, column in frame.items():
        if is_key(str(heading), column):
            yield _Key(str(heading), pd.Index(columns.as_text(column)))


def _may_match_ids(ids: _Key, heading: str, column: pd.Series) -> bool:
    """Return whether a column of the metadata is worth trying against the table's ids.

    Ages and the like can equal ids by chance, so numbers need a heading that says they are ids.
    """
    if columns.names_ids(heading) or heading.lower() == (ids.heading or "").lower():
        return True
    return not _Key(heading, pd.Index(columns.as_text(column))).is_numbers


def _roles(metadata: pd.DataFrame, layout: Layout) -> list[str]:
    """Return the columns that the user has named for some use, and which therefore are not ids."""
    named = {name.lower() for name in (layout.label or "label", *layout.notes)}
    return [heading for heading in metadata if str(heading).lower() in named]


def _best_join(ours: list[_Key], theirs: list[_Key], layout: Layout) -> _Join | None:
    """Find the two columns that share values. If several pairs score alike, they have to agree."""
    joins = [_Join(x, y, match(x.cells, y.cells)) for x in ours for y in theirs]
    joins = [join for join in joins if (join.rows >= 0).any()]
    if not joins:
        return None
    best = max(join.score for join in joins)
    first, *rivals = (join for join in joins if join.score == best)
    for rival in rivals:
        if not np.array_equal(first.rows, rival.rows):
            raise ValueError(
                f"it can be joined to {layout.metadata} in two ways that differ: its "
                f"{first.ours.heading!r} to {first.theirs.heading!r}, or its "
                f"{rival.ours.heading!r} to {rival.theirs.heading!r}. Name the column of ids (id=, "
                "--id), and give it that name in both files"
            )
    match(first.ours.cells, first.theirs.cells, str(layout.metadata))  # It refuses a repeated id.
    return first


def _is_sure(join: _Join, table_has_ids: bool, metadata_has_ids: bool) -> bool:
    """Return whether numbers that may only count the rows can be trusted to join two files."""
    ours, theirs = join.ours, join.theirs
    if theirs.is_made_up:
        has_ids = table_has_ids or metadata_has_ids or ours.heading
        return not has_ids and ours.cells.equals(theirs.cells)
    if table_has_ids and ours.counts_rows:
        return False
    # Numbers from 1, beside numbers from 0, would put every label on the wrong row.
    if ours.is_made_up:
        return bool(join.rows[0] >= 0 and (match(theirs.cells, ours.cells) >= 0).all())
    return not (ours.counts_rows and theirs.counts_rows) or join.rows[0] == 0


def _described(ids: _Key, others: list[_Key]) -> str:
    key = others[0] if others and ids.is_weak else ids
    if key.is_made_up:
        return f"{len(key.cells):,} rows with no ids"
    return f"the ids {listing(key.cells, 3)}"


# Leave out samples and bins by name or by metadata, and settle repeated names.


@dataclasses.dataclass(frozen=True)
class Choice:
    """The samples and the bins that are kept, as masks, and a sentence on each loss of samples."""

    rows: np.ndarray
    bins: np.ndarray
    remarks: list[str]
    metadata: pd.DataFrame | None  # with a row for each sample, kept or not
    picked: tuple[str, ...]  # the bins that ``columns`` named
    dropped: tuple[str, ...]  # the bins and columns that ``drop`` named

    def noted_on(self, sheet: Sheet) -> Sheet:
        """Give a sheet of the kept samples their metadata, and the names that were given."""
        return dataclasses.replace(
            sheet,
            metadata=None if self.metadata is None else self.metadata[self.rows],
            picked=self.picked,
            dropped=self.dropped,
        )


def choose(
    notes: pd.DataFrame,
    bins: Sequence[str],
    layout: Layout,
    metadata: pd.DataFrame | None,
    others: Sequence[str] = (),
) -> Choice:
    """Apply the options that need no amounts. ``others`` are names that are already left out."""
    ids = notes.index.tolist()
    dropped: set[str] = set()
    samples: set[str] = set()
    for option, may_be_bin in ((layout.drop, True), (layout.drop_samples, False)):
        if not option:
            continue
        for part in columns.parts([*bins, *others, *ids], option):
            named_bins = columns.meant([*bins, *others], part) if may_be_bin else []
            named_samples = [] if named_bins else columns.meant(ids, part)
            dropped.update(named_bins)
            samples.update(named_samples)
            if not (named_bins or named_samples or layout.lenient):
                raise ValueError(
                    f"it has no column {part!r}, and no such sample. Its columns are "
                    f"{listing(bins, 12)}, and its samples {listing(ids, 3)}"
                )
    picked = columns.select(bins, layout.columns)
    wanted = set(picked or layout.record.picked or bins) - dropped
    wanted -= set(layout.record.left_out) - set(layout.model_bins)
    roles = layout.roles
    kept = [name in wanted and name.lower() not in roles for name in bins]
    rows = ~notes.index.isin(samples)
    remarks = [lost(notes.index[~rows], "by name")] if samples else []
    about = None if metadata is None else joined(metadata, notes, layout)
    for column, keeps, values in layout.conditions:
        if about is not None and not columns.meant(list(about), column):
            raise ValueError(
                f"{layout.metadata} has no column {column!r}; its columns are {listing(about, 12)}"
            )
        cells = note(notes if about is None else about, column)
        failing = rows & (is_among(cells, values) != keeps)
        remarks.append(
            lost(notes.index[failing], f"that fail {column}{'=' if keeps else '!='}{values}")
        )
        rows &= ~failing
    return Choice(rows, np.array(kept, bool), remarks, about, tuple(picked), tuple(sorted(dropped)))


def note(notes: pd.DataFrame, name: str, bins: Sequence[str] = ()) -> pd.Series:
    """Return one of the columns that describe the samples, as text."""
    return columns.as_text(notes.iloc[:, columns.locate(list(notes.columns), name, bins)])


def lost(names: Sequence[str] | pd.Index, why: str, what: str = "sample") -> str:
    """Return a sentence that counts and names what was left out."""
    said = f"Left out {counted(len(names), what)} {why}"
    return f"{said}: {listing(names)}" if len(names) else said


def without_repeats(sheet: Sheet, layout: Layout, bin: str = "bin") -> Sheet:
    """Sum or number repeated names, or make the samples' into labels, as the user says."""
    how = layout.repeats
    bins = _repeated(sheet.bins, bin, how)
    if bins:
        numbered = dataclasses.replace(sheet, bins=_numbered(sheet.bins))
        sheet = sheet.summed(sheet.bins) if how == "sum" else numbered
        sheet = sheet.saying(
            f"{'Summed' if how == 'sum' else 'Numbered'} the repeated bins {listing(bins)}"
        )
    ids = _repeated(sheet.ids, "sample", how)
    if not ids and how != "label":
        return sheet
    notes, values, metadata = sheet.notes, sheet.values, sheet.metadata
    if how == "sum":
        values = adder(pd.factorize(notes.index)[0]).T.tocsr() @ values
        is_first = ~notes.index.duplicated()
        notes = notes[is_first]
        metadata = None if metadata is None else metadata[is_first]
    else:
        notes = notes.assign(label=sheet.ids) if how == "label" else notes
        notes = notes.set_axis(_numbered(sheet.ids))
    sheet = dataclasses.replace(sheet, values=values, notes=notes, metadata=metadata)
    return sheet.saying(
        f"{'Summed' if how == 'sum' else 'Numbered'} the repeated samples {listing(ids)}"
    )


def is_among(cells: pd.Series, values: str) -> np.ndarray:
    """Return which cells match one of the values that a condition lists."""
    lower = cells.str.lower()
    wanted = [values] if (lower == values.lower()).any() else map(str.strip, values.split(","))
    found = np.zeros(len(cells), bool)
    for value in wanted:
        same = (lower == value.lower()).to_numpy()
        if not same.any():
            raise ValueError(
                f"no sample has {value!r} in {cells.name!r}, which holds "
                + listing(cells.unique(), 12)
            )
        found |= same
    return found


def _repeated(names: list[str], what: str, how: str | None) -> list[str]:
    """Return the names that repeat. That is an error, unless the user has said what to do."""
    if "" in names:
        raise ValueError(f"{what} number {names.index('') + 1} has no name")
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated and how is None:
        labels = ", make them the labels (label)" if what == "sample" else ""
        message = (
            f"duplicate {what} names: {listing(repeated)}. Add them up (repeats=, --repeats sum), "
            f"keep them apart (number){labels}, or leave them out (drop=, --drop)"
        )
        if what == "sample":
            message += (
                ". If it has a line for each sample and bin, name the columns of those and of the "
                "amounts (long=, --long SAMPLE,BIN,AMOUNT)"
            )
        raise ValueError(message)
    return repeated


def _numbered(names: list[str]) -> list[str]:
    """Make repeated names distinct, as "a.1" and "a.2"."""
    counts = Counter(names)
    seen = Counter[str]()
    taken = set(names)
    numbered = []
    for name in names:
        new = name
        while counts[name] > 1 and new in taken:
            seen[name] += 1
            new = f"{name}.{seen[name]}"
        numbered.append(new)
    return numbered


# Leave out samples and bins by their amounts.


def filtered(sheet: Sheet, layout: Layout) -> tuple[Sheet, list[str]]:
    """Filter the samples by total, and then the bins by prevalence. Also return the lost bins."""
    if layout.min_total:
        check_between("min_total", layout.min_total)
        sheet = _without(
            sheet, sheet.totals() < layout.min_total, f"with a total under {layout.min_total:,g}"
        )
    rare = np.isin(sheet.bins, layout.record.filtered)
    why = "as in the fit"
    least = layout.min_prevalence
    if least:
        check_between("min_prevalence", least)
        count = int(np.ceil(least * len(sheet.notes) - 1e-9 if least < 1 else least))
        rare = sheet.prevalence() < count
        why = f"found in under {count:,} samples"
    if rare.all() or not len(sheet.notes):
        message = f"nothing is left. {'. '.join(sheet.remarks)}"
        if rare.all():
            message += ". Every bin is too rare"
        raise ValueError(message)
    if not rare.any():
        return sheet, []
    gone = [name for name, x in zip(sheet.bins, rare, strict=True) if x]
    before = sheet.totals()
    sheet = sheet.with_bins(~rare)
    after = sheet.totals()
    share = 1 - np.mean(after[before > 0] / before[before > 0])
    sheet = sheet.saying(
        f"Left out {len(gone):,} bins {why}, which hold {share:.1%} of the mean sample"
    )
    emptied = (after == 0) & (before > 0)
    return _without(sheet, emptied, "that held only those") if emptied.any() else sheet, gone


def _without(sheet: Sheet, rows: np.ndarray, why: str) -> Sheet:
    return sheet.with_rows(~rows).saying(lost(sheet.notes.index[rows], why))
