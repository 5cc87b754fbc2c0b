"""A table of histograms in this process's memory, read a block at a time."""

import dataclasses
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
from scipy import sparse

from bayesda._base.threads import spans
from bayesda._tables.reading_record import ReadingRecord

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_CELLS = 2**20

#: The relative precision of a double.
DOUBLE_NOISE = 2.0**-52

Matrix: TypeAlias = np.ndarray | sparse.csr_array
Selection: TypeAlias = slice | Sequence[int] | np.ndarray


def noise_of(rows: object) -> float:
    """Return the relative precision to which some rows' amounts were rounded.

    Every solver takes it from here. Mass that is this small a share of the whole is not charged for
    a forbidden or very dear move, since rounding alone could have put it there. Whole numbers and
    lists count as doubles.
    """
    if isinstance(rows, Histograms):
        return _precision(rows.given_as or rows.values.dtype)
    return _precision(getattr(rows, "dtype", None))


@functools.cache
def _precision(dtype: object) -> float:
    is_short = isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8
    return float(np.finfo(dtype).eps) if is_short else DOUBLE_NOISE  # type: ignore[call-overload]


def name_row(name: object) -> str:
    """Name a row for a message, by its id or its number."""
    return f"row {name!r}" if isinstance(name, str) else f"row {name}"


@dataclasses.dataclass(frozen=True)
class Histograms:
    """A table that is in this process. Sparse and memory-mapped values are kept as they are."""

    values: Matrix
    bins: tuple[str, ...] | None = None
    ids: "pd.Index | Sequence[Hashable] | None" = None
    unpooled: tuple[str, ...] = ()  # if the last bin is a pool, the bins before pooling
    platform: str = "cpu"  # where the caller's array lives
    words: bool = False  # the rows are known to be documents
    reading: ReadingRecord | None = None  # how it was read, if it came from a file
    given_as: np.dtype | None = None  # the caller's type, if the values have been summed since

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def __sizeof__(self) -> int:
        """Return the size of the values, in bytes."""
        held = self.values.data if sparse.issparse(self.values) else self.values
        return int(held.nbytes)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and the number of bins."""
        return len(self), self.width

    @property
    def width(self) -> int:
        """The number of bins."""
        return int(self.values.shape[1])

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The bins' names or, if they have none, their numbers."""
        return self.bins or tuple(map(str, range(self.width)))

    @property
    def row_names(self) -> "pd.Index":
        """The rows' ids or, if they have none, their numbers."""
        import pandas as pd

        return pd.RangeIndex(len(self)) if self.ids is None else pd.Index(self.ids)

    def blocks(self) -> list[slice]:
        """Cut the rows into runs that are small enough to make dense."""
        return spans(len(self), _BLOCK_CELLS // self.width)

    def dense(self, rows: Selection = slice(None)) -> np.ndarray:
        """Return the chosen rows as a dense array of doubles."""
        block = self.values[rows]
        block = block if isinstance(block, np.ndarray) else block.toarray()
        return np.ascontiguousarray(block, dtype=np.float64)

    def cell_blocks(self) -> list[slice]:
        """Cut the rows into runs whose non-zero cells are few enough to copy."""
        if isinstance(self.values, np.ndarray):
            return self.blocks()
        return spans(len(self), 2 * _BLOCK_CELLS * len(self) // max(self.values.nnz, 1))

    def cells(self, rows: Selection = slice(None)) -> sparse.csr_array:
        """Return the chosen rows as a sparse array of doubles, with no stored zeros."""
        dense = isinstance(self.values, np.ndarray)
        block = sparse.csr_array(self.dense(rows) if dense else self.values[rows].astype(float))
        block.sum_duplicates()
        block.eliminate_zeros()
        return block

    def entries(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the entries and the rows' totals of each run of rows. Zeros may be left out."""
        for rows in self.cell_blocks():
            block = self.dense(rows) if isinstance(self.values, np.ndarray) else self.cells(rows)
            with np.errstate(over="ignore", invalid="ignore"):
                totals = block.sum(axis=1)
            yield block if isinstance(block, np.ndarray) else block.data, totals

    def proportions(self, rows: Selection = slice(None)) -> np.ndarray:
        """Return the chosen rows, each divided by its total."""
        block = self.dense(rows)
        return np.asarray(block / block.sum(axis=1, keepdims=True))

    def part(self, rows: slice) -> Self:
        """Return a run of rows, which keep the names that they have in this table."""
        ids = range(len(self)) if self.ids is None else self.ids
        return dataclasses.replace(self, values=self.values[rows], ids=ids[rows])

    def take(self, rows: np.ndarray) -> Self:
        """Return any rows, which keep the names that they have in this table."""
        if self.ids is None:
            ids = rows.tolist()
        elif hasattr(self.ids, "take"):
            ids = self.ids.take(rows)
        else:
            ids = [self.ids[row] for row in rows]
        return dataclasses.replace(self, values=self.values[rows], ids=ids)

    def place(self, row: int, column: int | None = None) -> str:
        """Name a row or a cell for a message."""
        where = name_row(row if self.ids is None else self.ids[row])
        if column is None:
            return where
        return f"{where}, bin {column if self.bins is None else repr(self.bins[column])}"
