"""A checked table of histograms, read a block at a time."""

import dataclasses
import functools
import sys
from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse

from bayesda._base.errors import listing
from bayesda._base.threads import spans

_BLOCK_CELLS = 2**20
#: The key in a pooled DataFrame's ``attrs`` that holds its bins before pooling.
UNPOOLED = "unpooled_bins"


@dataclasses.dataclass(frozen=True)
class Histograms:
    """One histogram a row. Sparse and memory-mapped values are held as they came."""

    values: Any
    bins: tuple[str, ...] | None = None
    ids: Any = None
    scaled: bool = False  # the rows already sum to 1, and scaling again would change last bits
    unpooled: tuple[str, ...] = ()  # if the last bin is a pool, the bins before pooling

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def __sizeof__(self) -> int:
        """Dask places and spills a partition by its size."""
        held = self.values.data if sparse.issparse(self.values) else self.values
        return int(held.nbytes)

    @property
    def width(self) -> int:
        """The number of bins."""
        return int(self.values.shape[1])

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The bins' names or, if they have none, their numbers."""
        return self.bins or tuple(map(str, range(self.width)))

    def blocks(self) -> list[slice]:
        """Runs of rows that are small enough to make dense."""
        return spans(len(self), _BLOCK_CELLS // self.width)

    def dense(self, rows: Any = slice(None)) -> np.ndarray:
        """The chosen rows in double precision."""
        block = self.values[rows]
        block = block.toarray() if sparse.issparse(block) else block
        return np.ascontiguousarray(block, dtype=np.float64)

    def proportions(self, rows: Any = slice(None)) -> np.ndarray:
        """The chosen rows, each scaled to sum to 1."""
        block = self.dense(rows)
        return block if self.scaled else np.asarray(block / block.sum(axis=1, keepdims=True))

    def part(self, rows: slice) -> "Histograms":
        """A run of rows, which keep the names that they have here."""
        ids = range(len(self)) if self.ids is None else self.ids
        return dataclasses.replace(self, values=self.values[rows], ids=ids[rows])

    def place(self, row: int, column: int | None = None) -> str:
        """Name a row or a cell for a message."""
        name = row if self.ids is None else self.ids[row]
        where = f"row {name!r}" if isinstance(name, str) else f"row {name}"
        if column is None:
            return where
        return f"{where}, bin {column if self.bins is None else repr(self.bins[column])}"


def as_histograms(data: Any, name: str = "data") -> Histograms:
    """Wrap and check an array, a pandas object or a sparse matrix. A vector is one row."""
    table = wrap(data, name)
    check_entries(table, name)
    return table


def wrap(data: Any, name: str) -> Histograms:
    """Check the shape and the type, without reading the entries."""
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
    for rows in table.blocks():
        block = table.dense(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            totals = block.sum(axis=1)
        if block.min() >= 0 and (allow_empty or totals.min() > 0) and totals.max() < np.inf:
            continue
        for row, column in np.argwhere(~np.isfinite(block) | (block < 0))[:1]:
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
        raise ValueError(f"{name}: {table.place(rows.start + row)} {cause}")


def _convert(data: Any, name: str) -> Histograms:
    if sparse.issparse(data):
        return Histograms(sparse.csr_array(data.reshape(1, -1) if data.ndim == 1 else data))
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Series | pandas.DataFrame):
        return _from_frame(data.to_frame().T if data.ndim == 1 else data, name)
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise ValueError(f"{name} is a path; read the file with bayesda.read_table first")
    if np.ma.is_masked(data):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        values = np.asarray(data)
        if values.dtype.kind in "OV":
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular table of numbers: {error}") from None
    return Histograms(values[None] if values.ndim == 1 and values.size else _no_rows(values))


def _no_rows(values: np.ndarray) -> np.ndarray:
    return values.reshape(0, 0) if values.shape == (0,) else values


def _from_frame(frame: Any, name: str) -> Histograms:
    bins = tuple(map(str, frame.columns))
    if repeated := [key for key, count in Counter(bins).items() if count > 1]:
        raise ValueError(f"{name} has more than one bin named {listing(repeated)}")
    frame = frame.infer_objects()
    text = [key for key, dtype in zip(bins, frame.dtypes, strict=True) if dtype.kind not in "biuf"]
    if text and len(frame):
        raise ValueError(f"{name} has columns that are not numbers: {listing(text)}; drop them")
    if bins and all(getattr(dtype, "fill_value", None) == 0 for dtype in frame.dtypes):
        return Histograms(sparse.csr_array(frame.sparse.to_coo()), bins, frame.index)
    values = frame.to_numpy()
    if values.dtype == object:
        values = frame.astype(np.float64).to_numpy()
    unpooled = tuple(frame.attrs.get(UNPOOLED, ()))
    still_pooled = set(bins) - set(unpooled) == set(bins[-1:])  # attrs outlive a change of columns
    return Histograms(values, bins, frame.index, unpooled=unpooled if still_pooled else ())


def reorder(table: Histograms, bins: tuple[str, ...], name: str) -> Histograms:
    """Put named columns in the order of ``bins``. Unnamed ones must already be in it."""
    if table.bins is None:
        if table.width != len(bins):
            raise ValueError(f"{name} has {table.width} bins, where {len(bins)} are expected")
        return dataclasses.replace(table, bins=bins)
    if table.bins == bins:
        return table
    position, known = {key: column for column, key in enumerate(table.bins)}, set(bins)
    problems = []
    if missing := [key for key in bins if key not in position]:
        problems.append(f"lacks the bins {listing(missing)}")
    if unknown := [key for key in table.bins if key not in known]:
        problems.append(f"has the unknown bins {listing(unknown)}")
    if problems:
        raise ValueError(f"{name} {', and '.join(problems)}")
    return Histograms(table.values[:, [position[key] for key in bins]], bins, table.ids)
