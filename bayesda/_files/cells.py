"""Read the formats that hold cells under a header: text, Excel and Parquet."""

import csv
import io
import warnings
import zipfile

import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing, require
from bayesda._files import columns, long_keys, numbers, questions
from bayesda._files.delimited_text import (
    SNIFFED_LINES,
    TOO_MANY_CELLS,
    Cells,
    find_body,
    open_text,
    read_text,
    separator,
    split,
)
from bayesda._files.layout import EXCEL, PARQUET, Layout, format_of
from bayesda._files.tool_layouts import recognise

# Read the cells of a text table that has a column of documents.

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


# Read text, Excel and Parquet.

NOT_TEXT = EXCEL + PARQUET


def read_cells(path: PathLike, layout: Layout, *, all_text: bool = False) -> Cells:
    """Return the cells of a file's non-empty rows."""
    suffix = format_of(path)
    if suffix in EXCEL:
        read = _excel(path, layout, "calamine" if suffix == ".xls" else "openpyxl", all_text)
    elif suffix in PARQUET:
        read = _parquet(path, layout)
    elif layout.text:
        read = read_prose(path, layout)
    else:
        read = read_text(path, layout, all_text=all_text)
    keys = [] if layout.text else long_keys.likely_keys(list(map(str, read.cells.columns)), layout)
    cells = columns.trim(columns.with_categories(read.cells, keys))
    if cells.empty:
        raise ValueError("it has no rows")
    return read._replace(cells=cells)


def _excel(path: PathLike, layout: Layout, engine: str, all_text: bool) -> Cells:
    library = require("python_calamine" if engine == "calamine" else engine, "excel")
    damage = library.CalamineError if engine == "calamine" else zipfile.BadZipFile
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that we do not read
            # pandas leaves this argument out when it calls calamine. It changes no cell's value.
            warnings.filterwarnings("ignore", "The default load_merged_cells", DeprecationWarning)
            sheets = pd.read_excel(
                path, None, header=None, engine=engine, dtype=object, na_filter=False
            )
    except (damage, KeyError) as error:
        raise ValueError(f"it is not a readable Excel workbook ({error})") from None
    filled = [name for name, sheet in sheets.items() if not sheet.empty] or list(sheets)
    if layout.sheet is not None and layout.sheet not in sheets:
        raise ValueError(f"it has no sheet {layout.sheet!r}, only {listing(sheets, 12)}")
    if layout.sheet is None and not all_text:
        _ask_which({name: sheets[name] for name in filled})
    sheet = sheets[layout.sheet or filled[0]].fillna("#N/A")  # pandas reads an error cell as NaN
    sheet = sheet.loc[:, (sheet != "").any().cummax()]  # a table need not start in column A
    top = _top_rows(sheet)
    known, start, names = find_body(top, header=layout.header_in(top))
    body = sheet.iloc[start:].set_axis(names, axis=1)
    return Cells(body[(body != "").any(axis=1)].infer_objects(), known)


def _ask_which(sheets: dict[str, pd.DataFrame]) -> None:
    """Ask which sheet to read, unless the first is the only one that holds a table of numbers."""
    tables = [
        name
        for name, sheet in sheets.items()
        if any(sum(map(numbers.is_number, row)) > 1 for row in _top_rows(sheet))
    ]
    if len(sheets) > 1 and tables != list(sheets)[:1]:
        answers = (questions.answer(f"For {name!r}", "sheet", name) for name in tables or sheets)
        questions.ask(
            [questions.Question(f"It has the sheets {listing(sheets, 12)}", tuple(answers))]
        )


def _top_rows(sheet: pd.DataFrame) -> list[list[str]]:
    return [[str(cell).strip() for cell in row] for row in sheet.head(200).itertuples(index=False)]


def _parquet(path: PathLike, layout: Layout) -> Cells:
    require("pyarrow", "parquet")
    frame = pd.read_parquet(path).rename(columns=str)
    nested = frame.columns[frame.dtypes == "object"]  # lists and structs are notes, like text
    frame[nested] = frame[nested].map(lambda x: x if pd.api.types.is_scalar(x) else str(x))
    index, named = frame.index, frame.index.name
    counts_rows = (
        named is None
        and isinstance(index, pd.RangeIndex)
        and index.equals(pd.RangeIndex(len(index)))
    )
    names = list(frame.columns) if counts_rows else [str(named), *frame.columns]
    if not counts_rows:
        frame.insert(0, "", index.to_flat_index(), allow_duplicates=True)
    known, _ = recognise([names], header=layout.header) or (None, 0)
    if known or layout.id == names[0]:
        frame.columns = pd.Index(names)
    return Cells(frame.reset_index(drop=True), known)
