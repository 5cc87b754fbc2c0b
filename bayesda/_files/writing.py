"""Write labelled tables as text."""

import contextlib
import dataclasses
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bayesda._base.atomic import PathLike, replacing
from bayesda._base.errors import listing, warn
from bayesda._base.progress import track
from bayesda._files import numbers
from bayesda._files.text import COMPRESSIONS

_FORMULA = ("=", "+", "-", "@", "\t", "\r")


@dataclasses.dataclass(frozen=True)
class Target:
    """Where text goes, and whether its names are exact, or safe in a spreadsheet."""

    path: PathLike | None
    exact_ids: bool = False

    @property
    def sep(self) -> str:
        """Commas for ``.csv``, otherwise tabs."""
        return "," if ".csv" in self._suffixes[-2:] else "\t"

    @property
    def _suffixes(self) -> list[str]:
        return [suffix.lower() for suffix in Path(self.path or "").suffixes] or [""]

    def cell(self, name: str) -> str:
        """Quote a name, after an apostrophe if a spreadsheet would run it as a formula."""
        if not self.exact_ids and name.startswith(_FORMULA) and not numbers.is_number(name):
            name = f"'{name}"
        if any(mark in name for mark in (self.sep, "\n", "\r", *'"' * (not self.exact_ids))):
            return '"' + name.replace('"', '""') + '"'
        return name

    @contextlib.contextmanager
    def lines(self) -> Iterator[Callable[[Iterable[str]], object]]:
        """Yield a function that writes a line of cells."""
        sep = self.sep
        with contextlib.ExitStack() as stack:
            file = sys.stdout
            if self.path is not None and str(self.path) != "-":
                stack.enter_context(track(f"Writing {self.path}"))
                opener = COMPRESSIONS.get(self._suffixes[-1], open)
                scratch = stack.enter_context(replacing(self.path))
                file = stack.enter_context(opener(scratch, "wt", encoding="utf-8", newline=""))
            yield lambda cells: file.write(sep.join(cells) + "\n")


def write_rows(target: Target, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table whose cells are names and numbers."""
    name = functools.cache(target.cell)
    with target.lines() as write:
        for row in itertools.chain([header], rows):
            write(name(cell) if isinstance(cell, str) else str(cell) for cell in row)


def write_frame(target: Target, frame: pd.DataFrame) -> None:
    """Write a DataFrame, with its index as the first column."""
    write_rows(target, [frame.index.name or "", *frame.columns], frame.itertuples(name=None))


def write_square(
    target: Target, rows: Sequence[str], columns: Sequence[str] | None, values: Iterable[np.ndarray]
) -> None:
    """Write a matrix under a header whose first cell is empty, as scikit-bio expects."""
    header = list(rows if columns is None else columns)
    if columns is None:
        _warn_of_lost_ids(target, header)
    with target.lines() as write:
        write(["", *map(target.cell, header)])
        for name, row in zip(rows, values, strict=True):
            write([target.cell(name), *map(repr, row.tolist())])


def _warn_of_lost_ids(target: Target, ids: list[str]) -> None:
    """scikit-bio undoes no quoting, and skips a header that starts with ``#``."""
    way = "" if target.exact_ids else "; for that, add --exact-ids"
    if changed := [name for name in ids if target.cell(name) != name]:
        warn(f"the ids {listing(changed)} are escaped, so scikit-bio will not match them{way}")
    elif ids[0].startswith("#") and target.sep == "\t":
        way = way or "; write a .csv file"
        warn(f"scikit-bio takes a header that starts with {ids[0]!r} for a comment{way}")


def write_long(
    target: Target,
    rows: Sequence[str],
    columns: Sequence[str] | None,
    values: Iterable[np.ndarray],
) -> None:
    """Write a line for each pair. Within one table, each pair comes once."""
    others = list(rows if columns is None else columns)
    lines = (
        (name, other, value)
        for k, (name, row) in enumerate(zip(rows, values, strict=True))
        for other, value in itertools.islice(
            zip(others, row.tolist(), strict=True), k + 1 if columns is None else 0, None
        )
    )
    write_rows(target, ("sample", "other", "distance"), lines)


def rows_of(path: PathLike, rows: int, columns: int) -> Iterator[np.ndarray]:
    """Read a ``.npy`` matrix of doubles a row at a time."""
    with open(path, "rb") as file, track("Rows", rows) as advance:
        file.seek(-8 * rows * columns, os.SEEK_END)
        for _ in range(rows):
            yield np.fromfile(file, "<f8", columns)
            advance(1)
