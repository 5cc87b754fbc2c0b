"""Find the separator and the header of a text table, and read its cells."""

import bz2
import contextlib
import csv
import gzip
import io
import itertools
import lzma
import re
import sys
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._files import annotations, columns
from bayesda._files.known import Known, recognise

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_SEPARATORS = ("\t", ";", ",", "|", " ")
_SNIFFED_LINES = 200
_NUMERIC = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*%?")


class Cells(NamedTuple):
    """A file's cells under names that may repeat or be empty, and its layout if that is known."""

    cells: pd.DataFrame
    known: Known | None
    decimal_points: bool = True  # in this kind of file, 1.234 is no thousand


def read_text(
    path: PathLike,
    *,
    sep: str | None,
    encoding: str,
    header: bool | None,
    as_text: Collection[str] | None,
) -> Cells:
    """Read cells under their header's names, which may repeat or be empty.

    The first column and those named in ``as_text`` (all, if it is ``None``) stay text.
    """
    with open_text(path, encoding) as file:
        lines = list(itertools.islice(file, _SNIFFED_LINES))
        if any("\0" in line for line in lines):
            raise UnicodeError
        lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
        sep = _separator(lines) if sep is None else separator(sep)
        rows, ends = _split(lines, sep)
        known, body, names = find_body(rows, header=header)
        skipped = ends[body - 1] if body else 0
        if known:  # some have rows that are longer than their header
            file.seek(0)
            longest = max(len(line.split(None if sep == " " else sep)) for line in file)
            names += [""] * (longest - len(names))
        file.seek(0)
        for _ in range(skipped):
            file.readline()
        # Where the separator is a semicolon, 1.234 may be a thousand: look at the text.
        everything = as_text is None or sep == ";"
        kept = [
            k
            for k, name in enumerate(names)
            if everything
            or k <= (known is not None and not known.bins_in_rows)
            or name.lower() in (as_text or ())
        ]
        return Cells(_body(file, sep, names, kept, skipped), known, sep != ";")


@contextlib.contextmanager
def open_text(path: PathLike, encoding: str) -> Iterator[IO[str]]:
    """``open_bytes`` as text, with a plain message for whatever goes wrong in reading it."""
    try:
        with open_bytes(path) as raw, io.TextIOWrapper(raw, encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding} text. Name its encoding, such as cp1252 or utf-16 "
            "(encoding=, --encoding)"
        ) from None
    except (
        EOFError,
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        lzma.LZMAError,
        zlib.error,
        csv.Error,
    ) as error:
        raise ValueError(f"it is truncated or damaged ({error})") from None
    except LookupError as error:
        raise ValueError(str(error)) from None


def separator(given: str) -> str:
    """The character that a user means."""
    if len(sep := "\t" if given == r"\t" else given) != 1:
        raise ValueError(f"the separator must be one character, not {sep!r}")
    return sep


def find_body(rows: list[list[str]], *, header: bool | None) -> tuple[Known | None, int, list[str]]:
    """A known layout, the row at which the cells begin, and a name for every column."""
    known, at = recognise(rows, header=header) or (None, 0)
    if known is None or known.line == "body":
        at, names = _find_header(rows, header=header is not False)
        return known, at + (header is not False), names
    if known.line == "header":
        return known, at + 1, list(rows[at])
    return known, at + (known.line == "title, with no header"), [""] * max(map(len, rows))


def _find_header(rows: list[list[str]], *, header: bool) -> tuple[int, list[str]]:
    """The position of the header under any title lines, and a name for every column."""
    spans = [max((k + 1 for k, cell in enumerate(row) if cell), default=0) for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(spans):
        raise ValueError("it is empty")
    width = _commonest([span for span in spans if span > 1] or [1])
    wide = [k for k, count in enumerate(filled) if count >= min(width, max(2, width // 2))]
    at = (wide or [spans.index(max(spans))])[0]
    if not header:
        at = next(k for k, span in enumerate(spans) if span >= width)
        return at, [str(k) for k in range(len(rows[at]))]
    # A title that holds the separator is followed by a longer or equal row of words.
    for after in wide[1:6]:
        comment = rows[at][0].startswith("# ") or (rows[at][0] == "#" and filled[at] < width)
        is_data = any(map(_NUMERIC.fullmatch, rows[after])) or annotations.is_units(rows[after])
        if comment:  # unless it heads the numbers below it
            if is_data and filled[at] >= width and not columns.names_ids(rows[after][0]):
                break
        elif is_data or filled[at] >= filled[after]:
            break
        at = after
    names = rows[at]
    length = _commonest([len(row) for row in rows[at + 1 :] if any(row)] or [len(names)])
    if spans[at] == len(names) == width - 1:  # R leaves out the name of the id column
        names = ["", *names]
    return at, names + [""] * (length - len(names))


def open_bytes(path: PathLike) -> IO[bytes]:
    """Open a file, a pipe or standard input so that it can be rewound, undoing any compression."""
    if str(path) == "-" or Path(path).is_fifo():
        return io.BytesIO(sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes())
    if Path(path).suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [x for x in archive.namelist() if not x.startswith("__MACOSX") and x[-1] != "/"]
            if len(names) != 1:
                raise ValueError(f"it holds {len(names)} files; unzip the one to read")
            return archive.open(names[0])
    return COMPRESSIONS.get(Path(path).suffix.lower(), open)(path, "rb")


def _commonest(lengths: list[int]) -> int:
    return max(Counter(lengths).items(), key=lambda item: item[::-1])[0]


def _split(lines: list[str], sep: str) -> tuple[list[list[str]], list[int]]:
    """Cells of each row, and the number of the line on which it ends."""
    text = (line.replace("\t", " ").strip() for line in lines) if sep == " " else lines
    reader = csv.reader(text, delimiter=sep, skipinitialspace=True)
    parsed = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    return [row for row, _ in parsed], [end for _, end in parsed]


def _separator(lines: list[str]) -> str:
    """The one that cuts the most lines to the same length, into the most numbers."""

    def merit(sep: str) -> float:
        try:
            rows = [row for row in _split(lines, sep)[0] if any(row)]
        except csv.Error:
            return 0.0
        width = _commonest([len(row) for row in rows if len(row) > 1] or [0])
        even = [row for row in rows if len(row) == width]
        cells = [cell for row in even[-20:] for cell in row[1:200]]
        numeric = sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells) / max(len(cells), 1)
        # A space is in any text, so it has to win clearly.
        return len(even) * (0.5 + numeric) * (0.7 if sep == " " else 1.0)

    return max(_SEPARATORS, key=merit)


def _body(file: IO[str], sep: str, names: list[str], text: list[int], skipped: int) -> pd.DataFrame:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns are handled
            cells = pd.read_csv(
                file,
                sep=r"\s+" if sep == " " else sep,
                names=range(len(names)),
                index_col=False,
                dtype=dict.fromkeys(text, object),
                na_filter=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserWarning:
        raise ValueError(f"line {skipped + 1} has more cells than the header") from None
    except pd.errors.ParserError as error:
        if found := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            expected, line, seen = map(int, found.groups())
            raise ValueError(
                f"line {skipped + line} has {seen} cells, where the header has {expected}"
            ) from None
        raise ValueError(f"a quotation mark is never closed ({str(error).strip()})") from None
    return cells.set_axis(names, axis=1)
