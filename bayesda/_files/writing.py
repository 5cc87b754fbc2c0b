"""Write labelled tables as text.

The ``csv`` module quotes the names. Numbers need no quoting, and are joined as they are: a matrix
of distances took 1.4 to 1.9 times as long to write through ``csv.writer``.
"""

import contextlib
import csv
import dataclasses
import functools
import io
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from bayesda._base.atomic import PathLike, replacing
from bayesda._base.compression import opener
from bayesda._base.errors import listing, warn
from bayesda._base.progress import track
from bayesda._files import numbers

#: A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


@dataclasses.dataclass(frozen=True)
class Destination:
    """Where text goes, and whether its names are kept exact or made safe for a spreadsheet."""

    path: PathLike | None
    exact_ids: bool = False

    @property
    def sep(self) -> str:
        """A comma for a ``.csv`` file, and otherwise a tab."""
        return "," if ".csv" in self._suffixes[-2:] else "\t"

    @property
    def _suffixes(self) -> list[str]:
        return [suffix.lower() for suffix in Path(self.path or "").suffixes] or [""]

    def cell(self, name: str) -> str:
        """Return a name as it is to stand in the file.

        It gets an apostrophe if a spreadsheet would run it as a formula, and is quoted if need be.
        scikit-bio undoes no quoting, so an exact name is quoted only if it would break the line up.
        """
        if self.exact_ids and not any(mark in name for mark in (self.sep, "\n", "\r")):
            return name
        if not self.exact_ids and name.startswith(_FORMULA) and not numbers.is_number(name):
            name = f"'{name}"
        line = io.StringIO()
        csv.writer(line, delimiter=self.sep).writerow([name, ""])
        return line.getvalue().removesuffix(f"{self.sep}\r\n")

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Yield standard output, or a file that replaces the path once it is complete."""
        if self.path is None or str(self.path) == "-":
            yield sys.stdout
            return
        with (
            track(f"Writing {self.path}"),
            replacing(self.path) as scratch,
            opener(self.path)(scratch, "wt", encoding="utf-8", newline="") as file,
        ):
            yield file


def write_rows(
    target: Destination, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Write a table whose cells are names and numbers."""
    name = functools.cache(target.cell)
    sep = target.sep
    with target.open() as file:
        for row in itertools.chain([header], rows):
            cells = [name(cell) if isinstance(cell, str) else str(cell) for cell in row]
            file.write(sep.join(cells) + "\n")


def write_frame(target: Destination, frame: pd.DataFrame) -> None:
    """Write a DataFrame, with its index as the first column."""
    write_rows(target, [frame.index.name or "", *frame.columns], frame.itertuples(name=None))


def write_square(
    target: Destination,
    rows: Sequence[str],
    columns: Sequence[str] | None,
    values: Iterable[np.ndarray],
) -> None:
    """Write a matrix under a header whose first cell is empty, as scikit-bio expects."""
    header = list(rows if columns is None else columns)
    if columns is None:
        _warn_of_lost_ids(target, header)
    sep = target.sep
    with target.open() as file:
        file.write(sep.join(["", *map(target.cell, header)]) + "\n")
        for name, row in zip(rows, values, strict=True):
            file.write(sep.join([target.cell(name), *map(repr, row.tolist())]) + "\n")


def _warn_of_lost_ids(target: Destination, ids: list[str]) -> None:
    """Warn if scikit-bio would misread the ids.

    It undoes no quoting, and it skips a header that starts with ``#``.
    """
    way = "" if target.exact_ids else "; for that, add --exact-ids"
    changed = [name for name in ids if target.cell(name) != name]
    if changed:
        warn(f"the ids {listing(changed)} are escaped, so scikit-bio will not match them{way}")
    elif ids[0].startswith("#") and target.sep == "\t":
        way = way or "; write a .csv file"
        warn(f"scikit-bio takes a header that starts with {ids[0]!r} for a comment{way}")


def write_long(
    target: Destination,
    rows: Sequence[str],
    columns: Sequence[str] | None,
    values: Iterable[np.ndarray],
) -> None:
    """Write a line for each pair. Within one table, each pair comes once."""
    others = list(rows if columns is None else columns)

    def lines() -> Iterator[tuple[str, str, float]]:
        for position, (name, row) in enumerate(zip(rows, values, strict=True)):
            first = position + 1 if columns is None else 0
            for other, value in zip(others[first:], row[first:].tolist(), strict=True):
                yield name, other, value

    write_rows(target, ("sample", "other", "distance"), lines())


def rows_of(path: PathLike, rows: int, columns: int) -> Iterator[np.ndarray]:
    """Read a ``.npy`` matrix of doubles a row at a time."""
    with open(path, "rb") as file, track("Rows", rows) as advance:
        file.seek(-8 * rows * columns, os.SEEK_END)
        for _ in range(rows):
            yield np.fromfile(file, "<f8", columns)
            advance(1)
