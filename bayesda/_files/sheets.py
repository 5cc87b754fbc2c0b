"""Formats that hold cells under a header: text, Excel and Parquet."""

import warnings
import zipfile

import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing, warn
from bayesda._base.extras import require
from bayesda._files import columns
from bayesda._files.layout import Layout, format_of
from bayesda._files.text import find_header, read_text


def read_cells(path: PathLike, layout: Layout, *, all_text: bool = False) -> pd.DataFrame:
    """The cells of a file's non-empty rows, under names that may repeat or be empty."""
    if (suffix := format_of(path)) in (".xlsx", ".xlsm", ".xls"):
        cells = _excel(path, layout, "calamine" if suffix == ".xls" else "openpyxl")
    elif suffix in (".parquet", ".pq"):
        cells = _parquet(path)
    else:
        named = {
            name.lower() for name in (layout.id, layout.label, layout.groups, "id", "label") if name
        }
        cells = read_text(
            path,
            sep=layout.sep,
            encoding=layout.encoding,
            header=layout.header is not False,
            as_text=None if all_text or layout.decimal == "," else named,
        )
    cells = columns.trim(cells)
    if cells.empty:
        raise ValueError("it has no rows")
    return cells


def _excel(path: PathLike, layout: Layout, engine: str) -> pd.DataFrame:
    library = require("python_calamine" if engine == "calamine" else engine, "excel")
    damage = library.CalamineError if engine == "calamine" else zipfile.BadZipFile
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that we do not read
            sheets = pd.read_excel(
                path, None, header=None, engine=engine, dtype=object, na_filter=False
            )
    except (damage, KeyError) as error:
        raise ValueError(f"it is not a readable Excel workbook ({error})") from None
    filled = [name for name, sheet in sheets.items() if not sheet.empty] or list(sheets)
    if layout.sheet is not None and layout.sheet not in sheets:
        raise ValueError(f"it has no sheet {layout.sheet!r}, only {listing(sheets, 12)}")
    if layout.sheet is None and len(filled) > 1:
        warn(f"{path} has the sheets {listing(filled)}; reading the first (sheet=, --sheet)")
    sheet = sheets[layout.sheet or filled[0]].fillna("#N/A")  # pandas reads an error cell as NaN
    sheet = sheet.loc[:, (sheet != "").any().cummax()]  # a table need not start in column A
    top = [[str(cell).strip() for cell in row] for row in sheet.head(200).itertuples(index=False)]
    at, names = find_header(top, header=layout.header is not False)
    body = sheet.iloc[at + (layout.header is not False) :].set_axis(names, axis=1)
    return body[(body != "").any(axis=1)].infer_objects()


def _parquet(path: PathLike) -> pd.DataFrame:
    require("pyarrow", "parquet")
    frame = pd.read_parquet(path).rename(columns=str)
    nested = frame.columns[frame.dtypes == "object"]  # lists and structs are notes, like text
    frame[nested] = frame[nested].map(
        lambda cell: cell if pd.api.types.is_scalar(cell) else str(cell)
    )
    if not isinstance(frame.index, pd.RangeIndex):
        frame.insert(0, "", frame.index.to_flat_index(), allow_duplicates=True)
    return frame.reset_index(drop=True)
