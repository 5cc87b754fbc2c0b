"""From a file to a table of samples by bins."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_choice, listing
from bayesda._files import columns as sheet
from bayesda._files import numbers
from bayesda._files.text import read_text


@dataclasses.dataclass(frozen=True)
class Table:
    """What a file held."""

    values: pd.DataFrame
    labels: pd.Series | None
    weights: pd.Series | None
    left_out: tuple[str, ...]

    def describe(self) -> str:
        """One line on what was read."""
        x = self.values.to_numpy()
        kind = "counts" if (x == np.rint(x)).all() else "proportions"
        line = f"{len(x):,} samples × {x.shape[1]:,} bins of {kind}, {(x == 0).mean():.0%} zeros"
        return line + (f"; left out {listing(self.left_out, 12)}" if self.left_out else "")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    """How a file is to be read. ``read_table`` documents the fields."""

    id: str | None = None
    label: str | None = None
    weights: str | None = None
    drop: str | Sequence[str] = ()
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None


def read_table(path: PathLike, **options: Any) -> pd.DataFrame:
    """Read a DataFrame of samples by bins, indexed by sample id.

    Columns of text are left out. Nothing is guessed: an empty cell, a stray word or a repeated
    name is an error that says where it is.

    Args:
        path: A text table, which may be compressed, or ``"-"`` for standard input.
        **options: ``id`` and ``label`` name those columns. ``drop`` leaves columns out.
            ``sep``, ``decimal``, ``encoding`` and ``header`` settle what the file leaves open.
    """
    return open_table(path, **options).values


def open_table(path: PathLike, **options: Any) -> Table:
    """``read_table``, with the labels and an account of what was left out."""
    layout = Layout(**options)
    if layout.decimal is not None:
        check_choice("decimal", layout.decimal, (".", ","))
    try:
        return _split(_indexed(_cells(path, layout), layout), layout)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _cells(path: PathLike, layout: Layout) -> pd.DataFrame:
    named = {name.lower() for name in (layout.id, layout.label, "id", "label") if name}
    cells = read_text(
        path,
        sep=layout.sep,
        encoding=layout.encoding,
        header=layout.header is not False,
        as_text=None if layout.decimal == "," else named,
    )
    cells = sheet.trim(cells)
    if cells.empty:
        raise ValueError("it has no rows")
    first, *rest = names = list(cells.columns)
    counted = names in ([str(k + offset) for k in range(len(names))] for offset in (0, 1))
    unnamed = rest and all(map(numbers.is_number, rest)) and not sheet.names_ids(first)
    if layout.header is None and layout.id is None and unnamed and not counted:
        raise ValueError(
            "its first row holds numbers. Say whether that row is a header "
            "(header=, --header or --no-header)"
        )
    return cells


def _indexed(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Move the ids, or else the row numbers, into the index."""
    names = list(cells.columns)
    spoken_for = [layout.label or "label", layout.weights or "label"]
    at = sheet.locate(names, layout.id) if layout.id else sheet.find_id(cells, spoken_for)
    ids = list(map(str, range(len(cells))) if at is None else sheet.as_text(cells.iloc[:, at]))
    sheet.check_unique(ids, "sample")
    cells = cells.iloc[:, [k for k in range(len(names)) if k != at]]
    sheet.check_unique(list(cells.columns), "column")
    return cells.set_axis(pd.Index(ids, name="id"))


def _split(cells: pd.DataFrame, layout: Layout) -> Table:
    """Separate the bins from what else is known of the samples."""
    names = list(cells.columns)
    label = layout.label or next((name for name in names if name.lower() == "label"), None)
    label, weight = (name and names[sheet.locate(names, name)] for name in (label, layout.weights))
    unwanted = {label, weight, *sheet.select(names, layout.drop)}
    left_out = [name for name in names if name in unwanted or sheet.is_note(cells[name])]
    if len(left_out) == len(names):
        raise ValueError("it has no columns of numbers. Is the separator right (sep=, --sep)?")
    return Table(
        values=sheet.to_numbers(cells.drop(columns=left_out), layout.decimal),
        labels=sheet.as_text(cells[label]) if label else None,
        weights=sheet.to_numbers(cells[[weight]], layout.decimal)[weight] if weight else None,
        left_out=tuple(left_out),
    )
