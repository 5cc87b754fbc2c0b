"""Read tables that have a line for each sample and bin. They are never made dense."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.errors import listing
from bayesda._files import amounts, annotations, columns
from bayesda._files.delimited_text import Cells
from bayesda._files.layout import Layout
from bayesda._files.long_keys import Keys, follows
from bayesda._files.selection import choose, is_among
from bayesda._files.sheet import Sheet


class _Axis(NamedTuple):
    """The samples of a long table, or its bins."""

    codes: np.ndarray  # by line
    about: pd.DataFrame  # the other columns that describe them, indexed by their names


def notes_of(cells: pd.DataFrame, keys: Keys) -> pd.DataFrame:
    """Return the columns that describe the samples."""
    return _axis(cells, keys.sample, keys).about


def from_lines(read: Cells, keys: Keys, layout: Layout, metadata: pd.DataFrame | None) -> Sheet:
    """Read a long table. Samples and bins are sorted by name, so the lines' order is no matter."""
    if _is_swapped(read.cells, keys, layout):
        keys = Keys(keys.bin, keys.sample, keys.amount)
    _check_id(list(map(str, read.cells.columns)), keys, layout)
    cells, layout, remarks = _chosen_lines(read.cells, keys, layout)
    samples = _axis(cells, keys.sample, keys)
    bins = _axis(cells, keys.bin, keys)
    names = list(map(str, cells.columns))
    spoken_for = {*keys.sample, *keys.bin, keys.amount}
    others = tuple(name for k, name in enumerate(names) if k not in spoken_for)
    choice = choose(samples.about, bins.about.index.tolist(), layout, metadata, others)
    if not (choice.rows.all() and choice.bins.all()):
        kept = choice.rows[samples.codes] & choice.bins[bins.codes]
        cells = cells[kept]
        samples, bins = (x._replace(codes=x.codes[kept]) for x in (samples, bins))
    for axis, mask, what in ((samples, choice.rows, "sample"), (bins, choice.bins, "bin")):
        if axis.about.index[0] == "":  # it sorts first
            if (axis.codes == 0).any():
                line = int(np.argmax(axis.codes == 0))
                raise ValueError(
                    f"the line {listing(columns.as_text(cells.iloc[line]), 8)} names no {what}. "
                    "Correct it, or leave out what it does name (drop=, --drop)"
                )
            mask[0] = False

    def place(line: int) -> str:
        sample, bin = (x.about.index[x.codes[line]] for x in (samples, bins))
        return f"sample {sample!r}, bin {bin!r}"

    column = cells.iloc[:, [keys.amount]]
    decimal = amounts.mark_of(column, layout.decimal, read.decimal_points)
    found = amounts.convert(
        column,
        decimal,
        blank_as_zero=layout.blank_as_zero,
        limits=[""] if layout.below_detection else None,
        bins=bins.codes,
    )
    amounts.check(column, found, reads_limits=layout.below_detection, place=place)
    shape = len(samples.about), len(bins.about)
    values = sparse.csr_array((found.values[:, 0], (samples.codes, bins.codes)), shape)
    sample, bin = ("+".join(names[k] for k in x) for x in (keys.sample, keys.bin))
    remarks.insert(0, f"Read a long table of {names[keys.amount]!r}, by {sample!r} and {bin!r}")
    if found.below.any():
        remarks.append(f"Read {found.below.sum():,} cells below detection as half their limit")
    repeats = len(cells) - values.nnz
    if repeats:
        if layout.repeats != "sum":
            line = pd.DataFrame({0: samples.codes, 1: bins.codes}).duplicated().argmax()
            apart = [x for x in others if x and x not in samples.about and x not in bins.about]
            raise ValueError(
                _on_repeats(place(int(line)), apart, (sample, bin, names[keys.amount]))
            )
        remarks.append(f"Summed {repeats:,} lines that repeat a sample and a bin")
    values.eliminate_zeros()
    about_bins = bins.about.drop(columns=bin) if bin.lower() == "taxon" else bins.about
    sheet = Sheet(
        values,
        bins.about.index.tolist(),
        samples.about,
        annotations.lineages(about_bins),
        others,
        (*remarks, *choice.remarks),
        listed=True,
        decimal=decimal,
    )
    sheet = choice.noted_on(sheet.with_rows(choice.rows).with_bins(choice.bins))
    return annotations.with_units(sheet, bins.about[choice.bins])


def _check_id(names: list[str], keys: Keys, layout: Layout) -> None:
    if layout.id and [columns.locate(names, layout.id)] != keys.sample:
        naming = listing(names[k] for k in keys.sample)
        raise ValueError(
            f"it is a long table whose samples are named by {naming}, so its ids cannot be "
            f"{layout.id!r}. Name the samples' column in long=, or --long"
        )


def _is_swapped(cells: pd.DataFrame, keys: Keys, layout: Layout) -> bool:
    if not layout.transpose:
        return False
    return layout.swaps(_named(cells, keys.sample)[1], _named(cells, keys.bin)[1])


def _chosen_lines(
    cells: pd.DataFrame, keys: Keys, layout: Layout
) -> tuple[pd.DataFrame, Layout, list[str]]:
    """Apply each condition on a column that varies within a sample. Leave the others for later."""
    names = [str(x).lower() for x in cells.columns]
    rest = []
    remarks = []
    for column, keeps, values in layout.conditions:
        condition = f"{column}{'=' if keeps else '!='}{values}"
        cell = cells.iloc[:, names.index(column.lower())] if column.lower() in names else None
        if cell is None or follows(cell, _named(cells, keys.sample)[0]):
            rest.append(condition)
            continue
        codes, texts = columns.coded(cell)
        kept = (is_among(pd.Series(texts, name=column, dtype=object), values) == keeps)[codes]
        remarks.append(f"Left out {len(kept) - kept.sum():,} lines that fail {condition}")
        cells = cells[kept]
    if cells.empty:
        raise ValueError(f"nothing is left. {'. '.join(remarks)}")
    return cells, dataclasses.replace(layout, where=rest), remarks


def _axis(cells: pd.DataFrame, at: list[int], keys: Keys) -> _Axis:
    """Number the lines by the columns ``at``, and gather the other columns that go with those."""
    codes, names = _named(cells, at)
    index = pd.Index(names, name="+".join(str(cells.columns[k]) for k in at))
    keyed = {*keys.sample, *keys.bin, keys.amount}
    others = [
        k for k in range(cells.shape[1]) if k not in keyed and follows(cells.iloc[:, k], codes)
    ]
    if not others and len(at) == 1:
        return _Axis(codes, pd.DataFrame({cells.columns[at[0]]: names}, index))
    lines = np.empty(len(names), np.intp)
    lines[codes] = np.arange(len(codes))
    return _Axis(codes, cells.iloc[lines, [*at, *others]].set_axis(index))


def _named(cells: pd.DataFrame, at: list[int]) -> tuple[np.ndarray, list[str]]:
    """Join some columns into names. Return each line's code, and the sorted names."""
    codes, names = columns.coded(cells.iloc[:, at[0]])
    for more, parts in (columns.coded(cells.iloc[:, k]) for k in at[1:]):
        codes, pairs = pd.factorize(codes * np.int64(len(parts)) + more)
        merged, names = pd.factorize(names[pairs // len(parts)] + " " + parts[pairs % len(parts)])
        codes = merged[codes]
    texts = names.tolist()
    keys = [(len(x), x) for x in texts] if all(x.isdecimal() for x in texts if x) else texts
    order = sorted(range(len(texts)), key=keys.__getitem__)
    return np.argsort(order).astype(np.int32)[codes], [texts[k] for k in order]


def _on_repeats(place: str, apart: list[str], keys: tuple[str, str, str]) -> str:
    """Return the message for a sample and a bin that have more than one line."""
    message = f"it has more than one line for {place}. Add them up (repeats=, --repeats sum)"
    if not apart:
        return message
    return (
        f"{message}; or, if {apart[0]!r} tells samples apart, say so (long=, --long "
        f"{keys[0]}+{apart[0]},{keys[1]},{keys[2]}); or keep some lines (where=, --where)"
    )
