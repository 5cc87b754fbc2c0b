"""Write labelled tables as text."""

import contextlib
import csv
import io
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from bayesda._base.atomic import PathLike, replacing
from bayesda._base.progress import track
from bayesda._files import numbers
from bayesda._files.text import COMPRESSIONS


def as_cell(name: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = name.startswith(("=", "+", "-", "@", "\t", "\r")) and not numbers.is_number(name)
    return f"'{name}" if risky else name


@contextlib.contextmanager
def text_output(path: PathLike | None) -> Iterator[tuple[IO[str], str]]:
    """Yield a file and its separator: commas for ``.csv``, otherwise tabs."""
    if path is None or str(path) == "-":
        yield sys.stdout, "\t"
        return
    suffixes = [suffix.lower() for suffix in Path(path).suffixes] or [""]
    opener = COMPRESSIONS.get(suffixes[-1], open)
    with replacing(path) as scratch, opener(scratch, "wt", encoding="utf-8", newline="") as file:
        yield file, "," if ".csv" in suffixes[-2:] else "\t"


def write_rows(path: PathLike | None, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table whose cells are names and numbers."""
    with text_output(path) as (file, sep):
        writer = csv.writer(file, delimiter=sep, lineterminator="\n")
        for row in itertools.chain([header], rows):
            writer.writerow([as_cell(cell) if isinstance(cell, str) else cell for cell in row])


def write_frame(path: PathLike | None, frame: pd.DataFrame) -> None:
    """Write a DataFrame, with its index as the first column."""
    write_rows(path, [frame.index.name or "", *frame.columns], frame.itertuples(name=None))


def write_square(
    path: PathLike | None,
    rows: Sequence[str],
    columns: Sequence[str] | None,
    values: Iterable[np.ndarray],
) -> None:
    """Write a matrix under a header whose first cell is empty, as scikit-bio expects."""
    with text_output(path) as (file, sep):
        header = ["", *map(as_cell, rows if columns is None else columns)]
        csv.writer(file, delimiter=sep, lineterminator="\n").writerow(header)
        for name, row in zip(rows, values, strict=True):
            # Only the name can need quotes, and the csv module is slow over the numbers.
            csv.writer(cell := io.StringIO(), delimiter=sep).writerow([as_cell(name)])
            file.write(sep.join([cell.getvalue().removesuffix("\r\n"), *map(repr, row.tolist())]))
            file.write("\n")


def write_long(
    path: PathLike | None,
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
    write_rows(path, ("sample", "other", "distance"), lines)


def rows_of(path: PathLike, rows: int, columns: int) -> Iterator[np.ndarray]:
    """Read a ``.npy`` matrix of doubles a row at a time."""
    with open(path, "rb") as file, track("Rows written", rows, show=True) as advance:
        file.seek(-8 * rows * columns, os.SEEK_END)
        for _ in range(rows):
            yield np.fromfile(file, "<f8", columns)
            advance(1)
