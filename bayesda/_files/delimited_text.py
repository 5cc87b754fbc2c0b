"""Find the separator and the header of a text table, and read its cells."""

import codecs
import contextlib
import csv
import io
import itertools
import re
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.compression import opener, undamaged
from bayesda._files import annotations, columns, long_keys
from bayesda._files.layout import Layout, format_of
from bayesda._files.tool_layouts import Known, recognise

_SEPARATORS = ("\t", ";", ",", "|", " ")
SNIFFED_LINES, _MOST_COMMENTS = 200, 100_000
_LARGE = 2**22  # bytes
TOO_MANY_CELLS = re.compile(r"Expected (\d+) fields in line (\d+), saw (\d+)")
_ID_HEADS = ("id", "sampleid", "sample-id", "sample id", "#sampleid", "#sample id", "sample_name")
_NUMERIC = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*%?")


class Cells(NamedTuple):
    """A file's cells under names that may repeat or be empty, and its layout if that is known."""

    cells: pd.DataFrame
    known: Known | None
    # Whether this kind of file always has decimal points, so that 1.234 cannot mean 1,234.
    decimal_points: bool = True
    # A text file's separator, and the marks in the numbers of its first lines.
    style: tuple[str, ...] = ()


def read_text(path: PathLike, layout: Layout, *, all_text: bool) -> Cells:
    """Read cells under their header's names. Those that may be names of samples stay text."""
    with open_text(path, layout.encoding) as file:
        lines = _first_lines(file)
        sep = separator(layout.sep) if layout.sep else _separator(lines[-SNIFFED_LINES:])
        rows, ends = split(lines, sep)
        known, body, names = find_body(rows, header=layout.header_in(rows))
        skipped = ends[body - 1] if body else 0
        # Where the separator is a semicolon, 1.234 may be a thousand: look at the text.
        everything = all_text or layout.decimal == "," or sep == ";"
        named = {*layout.roles, "id", (layout.id or "id").lower()}
        first = 1 + (known is not None and not known.bins_in_rows)
        keys = long_keys.likely_keys(names, layout)
        text = {k for k, x in enumerate(names) if everything or k < first or x.lower() in named}
        text.update(keys, (k for k, name in enumerate(names) if columns.names_samples(name)))
        source: IO[str] | Path = file
        if keys and Path(path).is_file() and Path(path).stat().st_size > _LARGE:
            # pandas is three times as quick if it need keep no column as text, and may use all the
            # cores if it has the path.
            text -= {k for k in (0, *keys) if _survives([x[k] for x in rows[body:] if len(x) > k])}
            is_plain = format_of(path) == Path(path).suffix.lower() and layout.encoding == "utf-8"
            source = Path(path) if is_plain and skipped == body else file
        try:
            cells = _body(source, sep, names, text, skipped)
        except ValueError:
            spare = _overhang(file, sep, len(names), skipped, any_line=bool(known))
            if not spare:
                raise
            cells = _body(file, sep, names + [""] * spare, text, skipped)
        # pandas takes each point for a decimal mark, which another column's commas may disprove.
        if not everything and _has_points_and_commas(cells):
            cells = _body(file, sep, list(cells), set(range(cells.shape[1])), skipped)
        numeric = "".join(x for row in rows[body:] for x in row[1:200] if _NUMERIC.fullmatch(x))
        marks = (mark for mark in ".," if mark in numeric)
        return Cells(cells, known, sep != ";", (f"cells part at {sep}", *marks))


def _has_points_and_commas(cells: pd.DataFrame) -> bool:
    """Return whether pandas has read some fractions, and left numbers with commas as text."""
    kinds = [dtype.kind for dtype in cells.dtypes]
    left = (cells.iloc[:, k] for k, kind in enumerate(kinds) if kind == "O")
    numeric = (x for x in left if not columns.is_note(x[:SNIFFED_LINES]))
    return "f" in kinds and any(columns.passing(x, lambda y: "," in y).any() for x in numeric)


def _survives(cells: list[str]) -> bool:
    """Return whether pandas would keep the spelling of a column that starts with these cells.

    It does if they are words, or plain whole numbers.
    """
    return not any(map(_NUMERIC.fullmatch, cells)) or all(
        re.fullmatch(r"[1-9]\d*|0", x) for x in cells
    )


def _first_lines(file: IO[str]) -> list[str]:
    """Read enough lines to find the header in, below any number of comments."""
    lines = [file.readline()]
    while lines[-1].startswith("#") and len(lines) < _MOST_COMMENTS:
        lines.append(file.readline())
    lines += itertools.islice(file, SNIFFED_LINES - 1)
    if any("\0" in line for line in lines):
        raise UnicodeError
    return lines


def _overhang(file: IO[str], sep: str, width: int, skipped: int, *, any_line: bool) -> int:
    """Return how many cells reach past the header, or 0 if a row of data has any that do.

    With ``any_line``, rows of data may have them too.
    """
    file.seek(0)
    most = width
    for line in itertools.islice(file, skipped, None):
        cells = line.split(None if sep == " " else sep)
        if any_line or line.startswith("#") or not "".join(cells).strip():
            most = max(most, len(cells))
        elif len(cells) > width:
            return 0
    return most - width


@contextlib.contextmanager
def open_text(path: PathLike, encoding: str, errors: str = "strict") -> Iterator[IO[str]]:
    """Open a file as text, with a plain message for whatever goes wrong in reading it."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with undamaged(), open_bytes(path) as raw, io.TextIOWrapper(raw, codec, errors) as file:
            yield file
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding} text. Name its encoding, such as cp1252 or utf-16 "
            "(encoding=, --encoding)"
        ) from None
    except csv.Error as error:
        raise ValueError(f"it is damaged ({error})") from None
    except LookupError as error:
        raise ValueError(str(error)) from None


def separator(given: str) -> str:
    """Return the character that a user means as the separator."""
    sep = "\t" if given == r"\t" else given
    if len(sep) != 1:
        raise ValueError(f"the separator must be one character, not {sep!r}")
    return sep


def find_body(rows: list[list[str]], *, header: bool | None) -> tuple[Known | None, int, list[str]]:
    """Return any known layout, the row at which the cells begin, and a name for every column."""
    known, at = recognise(rows, header=header) or (None, 0)
    if known is None:
        at, names = _find_header(rows, header=header is not False)
        return known, at + (header is not False), names
    if known.line == "below the header":
        at = max(k for k in range(at) if any(rows[k]))
        return known, at + 1, list(rows[at])
    if known.line == "header":
        return known, at + 1, list(rows[at])
    return known, at + (known.line == "title, with no header"), [""] * max(map(len, rows))


def _find_header(rows: list[list[str]], *, header: bool) -> tuple[int, list[str]]:
    """Return the position of the header, under any titles, and a name for every column."""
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
        first, below = rows[at][0], rows[after][0]
        comment = first.startswith("# ") or (first == "#" and filled[at] < width)
        comment |= first[:1] == "#" and not columns.names_ids(first) and below.lower() in _ID_HEADS
        is_data = any(map(_NUMERIC.fullmatch, rows[after])) or annotations.is_units(rows[after])
        # A line that starts with # is skipped, unless it is the header of the numbers below it.
        if comment:
            if is_data and filled[at] >= width and not columns.names_ids(below):
                break
        elif is_data or filled[at] >= filled[after]:
            break
        # R and pandas give the ids no heading, so such a header is shorter than a row of words.
        lacks_corner = not first and len(set(rows[at])) == spans[at] == width > 2
        if lacks_corner and not (columns.names_ids(below) or annotations.is_units(rows[at])):
            break
        if sum(map(annotations.names_taxonomy, rows[at])) > 2:
            break
        at = after
    names = rows[at]
    length = _commonest([len(row) for row in rows[at + 1 :] if any(row)] or [len(names)])
    if spans[at] == len(names) == width - 1:  # R leaves out the name of the id column
        names = ["", *names]
    return at, names + [""] * (length - len(names))


def open_bytes(path: PathLike) -> IO[bytes]:
    """Open a file, a pipe or standard input so that it can be rewound, undoing any compression."""
    if _is_pipe(path):
        return io.BytesIO(sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes())
    if Path(path).suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [x for x in archive.namelist() if not x.startswith("__MACOSX") and x[-1] != "/"]
            if len(names) != 1:
                raise ValueError(f"it holds {len(names)} files; unzip the one to read")
            return archive.open(names[0])
    return opener(path)(path, "rb")


@contextlib.contextmanager
def rereadable(path: PathLike) -> Iterator[PathLike]:
    """Yield a path that can be read many times. A pipe is first copied to a file."""
    if not _is_pipe(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder, open_bytes(path) as pipe:
        copy = Path(folder, "piped" + Path(path).name)
        copy.write_bytes(pipe.read())
        yield copy


def _is_pipe(path: PathLike) -> bool:
    return str(path) == "-" or Path(path).is_fifo()


def _commonest(lengths: list[int]) -> int:
    return max(Counter(lengths).items(), key=lambda item: item[::-1])[0]


def split(lines: list[str], sep: str) -> tuple[list[list[str]], list[int]]:
    """Return the cells of each row, and the number of the line on which it ends."""
    text = (line.replace("\t", " ").strip() for line in lines) if sep == " " else lines
    reader = csv.reader(text, delimiter=sep, skipinitialspace=True)
    parsed = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    return [row for row, _ in parsed], [end for _, end in parsed]


def _separator(lines: list[str]) -> str:
    """Return the separator that cuts the most lines to one length, and into the most numbers."""

    def measure(sep: str) -> tuple[int, float]:
        try:
            rows = [row for row in split(lines, sep)[0] if any(row)]
        except csv.Error:
            return 0, 0.0
        width = _commonest([len(row) for row in rows if len(row) > 1] or [0])
        even = [row for row in rows if len(row) == width]
        cells = [cell for row in even[-20:] for cell in row[1:200]]
        return len(even), sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells) / max(len(cells), 1)

    found = {sep: measure(sep) for sep in _SEPARATORS}
    if any(found[sep][0] > found[","][0] and found[sep][1] for sep in "\t;"):
        del found[","]  # it misses the header, so it is a decimal mark
    # A space is in any text, so it has to win clearly.
    return max(found, key=lambda x: found[x][0] * (0.5 + found[x][1]) * (0.7 if x == " " else 1.0))


def _body(
    file: IO[str] | Path, sep: str, names: list[str], text: set[int], skipped: int
) -> pd.DataFrame:
    """Read the cells below the header with pandas, keeping the columns in ``text`` as text."""
    if not isinstance(file, Path):
        file.seek(0)
        for _ in range(skipped):
            file.readline()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns are handled
            cells = pd.read_csv(
                file,
                sep=r"\s+" if sep == " " else sep,
                names=range(len(names)),
                skiprows=skipped if isinstance(file, Path) else 0,
                index_col=False,
                dtype=dict.fromkeys(text, object),
                na_filter=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserWarning:
        raise ValueError(f"line {skipped + 1} has more cells than the header") from None
    except pd.errors.ParserError as error:
        found = TOO_MANY_CELLS.search(str(error))
        if found:
            expected, line, seen = map(int, found.groups())
            line += 0 if isinstance(file, Path) else skipped
            raise ValueError(
                f"line {line} has {seen} cells, where the header has {expected}"
            ) from None
        raise ValueError(f"a quotation mark is never closed ({str(error).strip()})") from None
    return cells.set_axis(names, axis=1)
