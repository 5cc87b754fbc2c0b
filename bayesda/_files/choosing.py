"""Leave out samples and bins by name or by metadata, and settle repeated names."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesda._base.errors import counted, listing
from bayesda._files import columns
from bayesda._files.layout import Layout
from bayesda._files.metadata import joined
from bayesda._files.sheet import Sheet, adder


@dataclasses.dataclass(frozen=True)
class Choice:
    """The samples and the bins that are kept, as masks, and a sentence on each loss of samples."""

    rows: np.ndarray
    bins: np.ndarray
    account: list[str]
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
    account = [lost(notes.index[~rows], "by name")] if samples else []
    about = None if metadata is None else joined(metadata, notes, layout)
    for column, keeps, values in layout.conditions:
        if about is not None and not columns.meant(list(about), column):
            raise ValueError(
                f"{layout.metadata} has no column {column!r}; its columns are {listing(about, 12)}"
            )
        cells = note(notes if about is None else about, column)
        failing = rows & (is_among(cells, values) != keeps)
        account.append(
            lost(notes.index[failing], f"that fail {column}{'=' if keeps else '!='}{values}")
        )
        rows &= ~failing
    return Choice(rows, np.array(kept, bool), account, about, tuple(picked), tuple(sorted(dropped)))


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
