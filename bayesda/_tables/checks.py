"""Turn what a user passes into checked ``Histograms``."""

import dataclasses
import functools
import sys
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from scipy import sparse

from bayesda._base.arrays import as_doubles, has_mask, is_traced, platform_of
from bayesda._base.errors import listing
from bayesda._base.limits import MAX_WIDE_BINS
from bayesda._tables.histograms import Histograms, Matrix, name_row
from bayesda._tables.matching import are_row_numbers, match
from bayesda._tables.reading_record import ReadingRecord

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

#: The key in a pooled DataFrame's ``attrs`` that holds its bins before pooling.
UNPOOLED = "unpooled_bins"
#: And the one that holds its ``ReadingRecord``, as text, since pandas copies and saves ``attrs``.
READING = "reading_record"
#: The name of the axis of bins, if the rows are documents. pandas keeps that where it drops attrs.
WORD = "word"

_SUMMABLE = 1e300  # no row of amounts below this overflows
_TRACEABLE = (
    "bayesda.em, ground_cost, emd, pairwise_emd, transport_plan, solve_exact, log_prob and sample, "
    "and a fit's distances, paired, transport_plan, transform, embed, log_likelihood and "
    "responsibilities"
)


def as_histograms(data: Any, name: str = "data") -> Histograms:
    """Wrap and check an array, a pandas object or a sparse matrix. A vector is one row."""
    table = wrap(data, name)
    check_entries(table, name)
    return table


def plain_row(data: object) -> np.ndarray | None:
    """Return a single valid histogram with no names as a vector, and anything else as ``None``.

    ``as_histograms`` takes any input and can say what is wrong with it, but takes longer than a
    small transport problem does.
    """
    if type(data) is list and {int, float}.issuperset(map(type, data)):
        data = np.array(data)
    if type(data) is not np.ndarray or data.dtype.kind not in "iuf":
        return None
    row = data[0] if data.ndim == 2 and len(data) == 1 else data
    if row.ndim != 1 or not row.size:
        return None
    is_sound = row[row.argmin()] >= 0 and 0 < float(row[row.argmax()]) < _SUMMABLE
    return row if is_sound else None


def wrap(data: Any, name: str) -> Histograms:
    """Make ``Histograms`` of a table. Check its shape and its type, but do not read its entries."""
    table = data if isinstance(data, Histograms) else _convert(data, name)
    if table.values.ndim != 2:
        raise ValueError(
            f"{name} must hold one histogram a row, but has shape {table.values.shape}"
        )
    if table.values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {table.values.dtype}")
    if len(table) == 0:
        raise ValueError(f"{name} has no rows")
    if table.width == 0:
        raise ValueError(f"{name} has no bins")
    return table


def check_entries(table: Histograms, name: str, *, allow_empty: bool = False) -> None:
    """Refuse negative and non-finite entries, and rows with no mass."""
    if all(
        entries.min(initial=0) >= 0 and (allow_empty or totals.min() > 0) and totals.max() < np.inf
        for entries, totals in table.entries()
    ):
        return
    for rows in table.blocks():
        block = table.dense(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            totals = block.sum(axis=1)
        if block.min() >= 0 and (allow_empty or totals.min() > 0) and totals.max() < np.inf:
            continue
        bad = ~np.isfinite(block) | (block < 0)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            value = block[row, column]
            cause = (
                "NaN" if np.isnan(value) else "infinite" if value > 0 else f"negative ({value:g})"
            )
            raise ValueError(
                f"{name}: {table.place(rows.start + row, column)} is {cause}; "
                "a histogram holds finite amounts of zero or more"
            )
        row = int(np.argmax((totals == 0) | np.isinf(totals)))
        cause = "is empty: all its bins are zero" if totals[row] == 0 else "is too large to sum"
        if totals[row] == 0 and table.words:
            cause = "has no word that counts. Leave it out"
        elif totals[row] == 0 and hasattr(table.ids, "dtype"):
            cause += (
                ". If it is a sample, leave it out when reading (drop= or min_total=, --drop or "
                "--min-total). If the rows are bins, say so (transpose=, --transpose)"
            )
        raise ValueError(f"{name}: {table.place(rows.start + row)} {cause}")


def holds_words(data: object) -> bool:
    """Return whether a table is of documents, so that its bins are words."""
    if is_text(data):
        return True
    axis = getattr(data, "columns", getattr(data, "index", None))
    return getattr(axis, "name", None) == WORD or getattr(data, "words", None) is True


def is_text(data: object) -> bool:
    """Return whether some data are a string, or a list, an array or a column of them."""
    if isinstance(data, list | tuple):
        return any(isinstance(x, str) for x in data)
    is_column = getattr(data, "ndim", 0) == 1 and getattr(data.dtype, "kind", "") in ("O", "U", "T")  # type: ignore[attr-defined]
    return isinstance(data, str) or (is_column and any(isinstance(x, str) for x in data))  # type: ignore[attr-defined]


def as_texts(data: Any, name: str) -> "tuple[list[str], pd.Index | None]":
    """Return the strings of some data for which ``is_text`` holds, and any ids that they have."""
    texts = [data] if isinstance(data, str) else list(data)
    ids = data.index if hasattr(data, "iloc") else None
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            place = name_row(row if ids is None else ids[row])
            raise ValueError(f"{name} holds text, but its {place} is {text!r}")
    return texts, ids


def with_marks(table: Histograms, marks: Mapping[Hashable, Any]) -> Histograms:
    """Give a table the facts that ``read_table`` left in the ``attrs`` of its DataFrame."""
    if not marks:
        return table
    unpooled = tuple(marks.get(UNPOOLED, ()))
    if unpooled and set(table.names) - set(unpooled) != set(table.names[-1:]):
        unpooled = ()  # The marks outlive any change to the columns.
    record = marks.get(READING)
    reading = None if record is None else _parsed(record)
    return dataclasses.replace(table, unpooled=unpooled, reading=reading)


_parsed = functools.lru_cache(maxsize=1)(ReadingRecord.from_json)  # Rows often come one at a time.


def _convert(data: Any, name: str) -> Histograms:
    """Find the values, the bins' names and the rows' ids in any kind of table."""
    if sparse.issparse(data):
        return Histograms(as_csr(data))
    if is_text(data) and not isinstance(data, str):
        return _from_texts(data, name)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, list | tuple) and {*map(type, data)} == {pandas.Series}:
        data = pandas.DataFrame(list(data))
    if pandas and isinstance(data, pandas.Series | pandas.DataFrame):
        return _from_pandas(data, name)
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise ValueError(f"{name} is a path; read the file with bayesda.read_table first")
    if is_traced(data):
        raise ValueError(
            f"{name} is being traced, but this call has to read its values. Make it outside jit, "
            f"vmap and grad. What can be traced: {_TRACEABLE}"
        )
    try:
        values = as_doubles(data) if has_mask(data) else np.asarray(data)
        if values.dtype.kind in "OV":
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular table of numbers: {error}") from None
    if values.ndim == 1:  # An empty list is a table with no rows, so that the error says so.
        values = values[None] if values.size else values.reshape(0, 0)
    names = xarray_names(data) if hasattr(data, "dims") else (None, None)
    return Histograms(values, *names, platform=platform_of(data))


def _from_texts(data: object, name: str) -> Histograms:
    """Count the words of some documents, as ``read_table`` does by default."""
    from bayesda._tables.words import FUNCTION_WORDS, Tokeniser, count_words

    texts, ids = as_texts(data, name)
    try:
        counts, words = count_words(texts, Tokeniser(FUNCTION_WORDS), MAX_WIDE_BINS)
    except ValueError:
        raise ValueError(f"{name} is text, but has no word apart from those like 'the'") from None
    return Histograms(counts, tuple(words), ids, words=True)


def as_csr(matrix: sparse.sparray | sparse.spmatrix) -> sparse.csr_array:
    """Return sparse rows with one entry for each cell.

    Repeated entries are added in double precision. SciPy adds them in their own type, which can
    wrap round.
    """
    if not getattr(matrix, "has_canonical_format", True):
        cells = sparse.coo_array(matrix)
        amounts = cells.data.astype(np.float64 if cells.dtype.kind in "iu" else cells.dtype)
        matrix = sparse.coo_array((amounts, cells.coords), cells.shape)
    return sparse.csr_array(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)


def xarray_names(data: "xr.DataArray") -> "tuple[tuple[str, ...] | None, pd.Index | None]":
    """Return a DataArray's bins and ids. Each is ``None`` if its axis has no coordinates."""
    *_, ids, bins = None, None, *map(data.indexes.get, data.dims)
    return None if bins is None else tuple(map(str, bins)), ids


def _from_pandas(data: "pd.DataFrame | pd.Series", name: str) -> Histograms:
    is_row = data.ndim == 1
    bins = tuple(map(str, data.axes[-1].tolist()))
    if len(set(bins)) < len(bins):
        repeated = [key for key, count in Counter(bins).items() if count > 1]
        raise ValueError(f"{name} has more than one bin named {listing(repeated)}")
    values: Matrix
    if is_row and isinstance(data.dtype, np.dtype) and data.dtype.kind in "biuf":
        values = data.to_numpy()[None]  # making a frame of it takes longer than a search
    else:
        values = _numbers_in(data.to_frame().T if is_row else data, bins, name)  # type: ignore[arg-type, operator]
    ids = data.index if not is_row else None if data.name is None else [data.name]
    return with_marks(Histograms(values, bins, ids, words=holds_words(data)), data.attrs)


def _numbers_in(frame: "pd.DataFrame", bins: tuple[str, ...], name: str) -> Matrix:
    """Return a DataFrame's values, sparse if its columns are, and refuse columns of text."""
    types = frame.dtypes.tolist()
    if any(dtype.kind == "O" for dtype in types):
        frame = frame.infer_objects()
        types = frame.dtypes.tolist()
    text = [key for key, dtype in zip(bins, types, strict=True) if dtype.kind not in "biuf"]
    if text and len(frame):
        raise ValueError(
            f"{name} has columns that are not numbers: {listing(text)}; drop them or, for "
            "documents, pass that column alone"
        )
    if bins and all(getattr(dtype, "fill_value", None) == 0 for dtype in types):
        return sparse.csr_array(frame.sparse.to_coo())
    values = frame.to_numpy()
    return frame.astype(np.float64).to_numpy() if values.dtype == object else values


def reorder(table: Histograms, bins: tuple[str, ...], name: str) -> Histograms:
    """Put named columns in the order of ``bins``. Unnamed ones must already be in it."""
    if table.bins is None:
        if table.width != len(bins):
            raise ValueError(f"{name} has {table.width} bins, where {len(bins)} are expected")
        return dataclasses.replace(table, bins=bins)
    if table.bins == bins:
        return table
    positions = match(bins, table.bins, name)
    known = set(bins)
    problems = []
    missing = [bins[k] for k in np.flatnonzero(positions < 0)]
    if missing:
        problems.append(f"lacks the bins {listing(missing)}")
    unknown = [key for key in table.bins if key not in known]
    if unknown:
        problems.append(f"has the unknown bins {listing(unknown)}")
    if problems:
        raise ValueError(f"{name} {', and '.join(problems)}")
    values = table.values[:, positions]
    return dataclasses.replace(table, values=values, bins=bins, unpooled=())


_Matrix = TypeVar("_Matrix")
Names = tuple[str, ...]


def axis_names(matrix: object) -> tuple[Names | None, Names | None]:
    """Return a DataFrame's index and columns as text, or two ``None`` for any other matrix."""
    index = getattr(matrix, "index", None)
    columns = getattr(matrix, "columns", None)
    if index is None or columns is None:
        return None, None
    return tuple(map(str, index)), tuple(map(str, columns))


def in_one_order(matrix: _Matrix) -> _Matrix:
    """If a DataFrame has the same names on both axes, put its rows in the order of its columns."""
    rows, columns = axis_names(matrix)
    if not rows or not columns or rows == columns or sorted(rows) != sorted(set(columns)):
        return matrix
    return matrix.iloc[match(columns, rows)]  # type: ignore[attr-defined]


def names_bins(names: Names | None, table: Histograms) -> bool:
    """Return whether the labels on a matrix's axis are names to match a table's bins by.

    pandas' default labels 0, 1, 2 and so on are not names.
    """
    if names is None or table.bins is None:
        return False
    if are_row_numbers(names):
        check_not_renumbered(table.bins, names)
    return not are_row_numbers(names)


def check_not_renumbered(columns: Names, numbers: Names) -> None:
    """Refuse columns that are named by the numbers of some unnamed bins, in another order."""
    if columns != numbers and len(columns) == len(numbers) and set(columns) == set(numbers):
        raise ValueError(
            f"the table's columns are {listing(columns)}, but the bins that they are matched to "
            "have no names, so it is not clear whether to go by those numbers or by position. "
            "Name the bins, or pass the table's .to_numpy() with its columns in their order"
        )


def following(table: Histograms, names: Names | None, name: str) -> Histograms:
    """Put a table's columns in the order of a matrix's axis, if both have names."""
    return reorder(table, names, name) if names and names_bins(names, table) else table


def column_names(data: object) -> Names | None:
    """Return the names that a table, or one row, gives its bins, without reading its values."""
    if isinstance(data, Histograms):
        return data.bins
    if is_text(data):
        return None
    if hasattr(data, "dims"):
        return xarray_names(data)[0]  # type: ignore[arg-type]
    axis = getattr(data, "columns", data.index if hasattr(data, "iloc") else None)  # type: ignore[attr-defined]
    names = getattr(data, "names", None) if axis is None else axis
    return None if names is None else tuple(map(str, names))


def named_rows(rows: object, ids: "pd.Index", bins: Names) -> "pd.DataFrame":
    """Give rows their ids and their bins' names. Sparse rows give sparse columns."""
    import pandas as pd

    if not sparse.issparse(rows):
        return pd.DataFrame(rows, ids, list(bins))
    by_bin = sparse.csc_array(rows)
    if not pd.__version__.startswith("3.0."):  # which would fill the frame with NaN
        return pd.DataFrame.sparse.from_spmatrix(by_bin, ids, list(bins))
    columns = (pd.arrays.SparseArray.from_spmatrix(by_bin[:, k : k + 1]) for k in range(len(bins)))
    return pd.DataFrame(dict(zip(bins, columns, strict=True)), ids)
