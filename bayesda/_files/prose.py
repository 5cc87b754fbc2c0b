"""Read the cells of a text table that has a column of documents."""

import csv
import io

import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing
from bayesda._files import columns
from bayesda._files.layout import Layout, format_of
from bayesda._files.text import SNIFFED_LINES, TOO_MANY_CELLS, Cells, open_text, separator, split

_START_OF_LINE = 10_000  # characters, which are enough to find a header by


def read_prose(path: PathLike, layout: Layout) -> Cells:
    """Read a table that has a column of documents, and keep all its cells as text.

    Quoting is strict, since a stray quotation mark would swallow the rows below it. But programs
    that write tabs often quote nothing, so with tabs such a mark is taken as text.
    """
    with open_text(path, layout.encoding) as file:
        lines = file.readlines()
    start, sep = _start_of_prose(lines[:SNIFFED_LINES], path, layout)
    # Spreadsheets may write empty cells past the last column.
    body = (line.rstrip(sep + "\n") + "\n" for line in lines[start + 1 :])
    text = "".join(["\n" * start, lines[start], *body])
    try:
        cells = _strictly(text, sep, csv.QUOTE_MINIMAL)
    except _QuotingError:
        if sep != "\t":
            raise
        cells = _strictly(text, sep, csv.QUOTE_NONE)
    if layout.header is False:
        return Cells(cells.rename(columns=str), None)
    return Cells(cells[1:].set_axis([name.strip() for name in cells.iloc[0]], axis=1), None)


def _start_of_prose(lines: list[str], path: PathLike, layout: Layout) -> tuple[int, str]:
    """Return the line on which a table of documents starts, and its separator.

    Prose holds every separator, so the header is taken to be the line that names the documents.
    """
    separators = "\t,;|" if format_of(path) == ".tsv" else ",\t;|"  # a tie goes to the first
    if layout.sep:
        separators = separator(layout.sep)
    starts = [line[:_START_OF_LINE] for line in lines]
    if not any(map(str.strip, starts)):
        raise ValueError("it is empty")
    if layout.header is False:
        return 0, max(separators, key=lambda sep: _evenness(starts, sep))
    headers = []
    for at, line in enumerate(starts):
        sep = max(separators, key=lambda x: len(split([line], x)[0][0]))
        headers.append(names := split([line], sep)[0][0])
        if all(columns.meant(names, x) for x in columns.parts(names, layout.text)):
            return at, sep
    first = next((x for x in headers if sum(map(bool, x)) > 1), headers[0])
    raise ValueError(
        f"it has no column {listing(columns.parts([], layout.text))}; its columns seem to be "
        f"{listing((x[:40] for x in first), 12)}. If it has no header, say so (header=False, "
        "--no-header), and name its columns by their numbers, from 0"
    )


def _evenness(lines: list[str], sep: str) -> int:
    """Count the lines that a separator cuts into as many cells as the first line has.

    The count is 0 if the separator does not cut the first line.
    """
    lengths = [len(split([line], sep)[0][0]) for line in lines if line.strip()]
    return lengths.count(lengths[0]) if lengths[0] > 1 else 0


class _QuotingError(ValueError):
    """A quotation mark is out of place."""


def _strictly(text: str, sep: str, quoting: int) -> pd.DataFrame:
    """Read every line with pandas' Python engine, which alone refuses a stray quotation mark."""
    file = io.StringIO(text)
    limit = csv.field_size_limit(2**31 - 1)
    try:
        cells = pd.read_csv(
            file,
            sep=sep,
            header=None,
            dtype=object,
            na_filter=False,
            quoting=quoting,
            engine="python",
        )
    except (pd.errors.ParserError, csv.Error) as error:
        found = TOO_MANY_CELLS.search(str(error))
        if found:
            raise ValueError(
                f"line {found[2]} has {found[3]} cells, where the header has {found[1]}. A text "
                f"that holds {sep!r} has to be in quotation marks"
            ) from None
        line = text.count("\n", 0, file.tell() - 1) + 1
        raise _QuotingError(
            f"a quotation mark on or before line {line} is never closed, or has more text after it"
        ) from None
    finally:
        csv.field_size_limit(limit)
    return cells.fillna("")
