"""Read the formats that hold cells under a header: text, Excel and Parquet."""

import warnings
import zipfile

import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing, require
from bayesda._files import columns, doubts, long_keys, numbers
from bayesda._files.known import recognise
from bayesda._files.layout import EXCEL, PARQUET, Layout, format_of
from bayesda._files.prose import read_prose
from bayesda._files.text import Cells, find_body, read_text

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
        answers = (doubts.answer(f"For {name!r}", "sheet", name) for name in tables or sheets)
        doubts.ask([doubts.Doubt(f"It has the sheets {listing(sheets, 12)}", tuple(answers))])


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
