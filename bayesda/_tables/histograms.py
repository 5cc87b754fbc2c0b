"""A table of histograms in this process's memory, read a block at a time."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from bayesda._base.threads import spans
from bayesda._tables.reading import ReadingRecord, Source

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_CELLS = 2**20

#: The relative precision of a double.
DOUBLE_NOISE = 2.0**-52

Matrix: TypeAlias = np.ndarray | sparse.csr_array
Selection: TypeAlias = slice | Sequence[int] | np.ndarray
_T = TypeVar("_T")
_Argument = TypeVar("_Argument")
_Answer = TypeVar("_Answer")


def noise_of(rows: object) -> float:
    """The relative precision to which some rows' amounts were rounded.

    Mass that is this small a share of the whole is not charged for crossing a wall. Every solver
    takes it from here. Whole numbers and lists count as doubles.
    """
    if isinstance(rows, Histograms):
        return _precision(rows.given_as or rows.values.dtype)
    return _precision(getattr(rows, "dtype", None))


@functools.cache
def _precision(dtype: object) -> float:
    is_short = isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8
    return float(np.finfo(dtype).eps) if is_short else DOUBLE_NOISE  # type: ignore[call-overload]


def name_row(name: object) -> str:
    """A row's id or number, for a message."""
    return f"row {name!r}" if isinstance(name, str) else f"row {name}"


@dataclasses.dataclass(frozen=True)
class Histograms:
    """The local ``Table``. Sparse and memory-mapped values are held as they came."""

    values: Matrix
    bins: tuple[str, ...] | None = None
    ids: "pd.Index | Sequence[Hashable] | None" = None
    unpooled: tuple[str, ...] = ()  # if the last bin is a pool, the bins before pooling
    source: Source | None = None
    platform: str = "cpu"  # where the caller's array lives
    words: bool = False  # the rows are known to be documents
    reading: ReadingRecord | None = None  # how it was read, if it came from a file
    given_as: np.dtype | None = None  # the caller's type, if the values have been summed since

    local: ClassVar[bool] = True

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def __sizeof__(self) -> int:
        """Dask places and spills a partition by its size."""
        held = self.values.data if sparse.issparse(self.values) else self.values
        return int(held.nbytes)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and bins."""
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

    @property
    def parts(self) -> list[Self]:
        """A local table is its own only part."""
        return [self]

    def blocks(self) -> list[slice]:
        """Runs of rows that are small enough to make dense."""
        return spans(len(self), _BLOCK_CELLS // self.width)

    def dense(self, rows: Selection = slice(None)) -> np.ndarray:
        """The chosen rows in double precision."""
        block = self.values[rows]
        block = block if isinstance(block, np.ndarray) else block.toarray()
        return np.ascontiguousarray(block, dtype=np.float64)

    def cell_blocks(self) -> list[slice]:
        """Runs of rows whose non-zero cells are few enough to copy."""
        if isinstance(self.values, np.ndarray):
            return self.blocks()
        return spans(len(self), 2 * _BLOCK_CELLS * len(self) // max(self.values.nnz, 1))

    def cells(self, rows: Selection = slice(None)) -> sparse.csr_array:
        """The chosen rows' non-zero cells, in order and in double precision."""
        dense = isinstance(self.values, np.ndarray)
        block = sparse.csr_array(self.dense(rows) if dense else self.values[rows].astype(float))
        block.sum_duplicates()
        block.eliminate_zeros()
        return block

    def entries(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each run of rows: its entries, perhaps without the zeros, and its totals."""
        for rows in self.cell_blocks():
            block = self.dense(rows) if isinstance(self.values, np.ndarray) else self.cells(rows)
            with np.errstate(over="ignore", invalid="ignore"):
                totals = block.sum(axis=1)
            yield block if isinstance(block, np.ndarray) else block.data, totals

    def proportions(self, rows: Selection = slice(None)) -> np.ndarray:
        """The chosen rows, each divided by its total."""
        block = self.dense(rows)
        return np.asarray(block / block.sum(axis=1, keepdims=True))

    def part(self, rows: slice) -> Self:
        """A run of rows, which keep the names that they have here."""
        ids = range(len(self)) if self.ids is None else self.ids
        return dataclasses.replace(self, values=self.values[rows], ids=ids[rows])

    def take(self, rows: np.ndarray) -> Self:
        """Any rows, likewise."""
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

    def map(
        self, function: Callable[["Histograms", np.ndarray], _T], weights: np.ndarray | None = None
    ) -> "LocalResults[_T]":
        """See ``Table.map``."""
        weights = np.broadcast_to(1.0, len(self)) if weights is None else weights
        return LocalResults((function(self, weights),))

    def rowwise(self, function: Callable[["Histograms"], Matrix], width: int) -> Matrix:
        """See ``Table.rowwise``."""
        return function(self)

    def pairwise(
        self, solve: Callable[["Histograms", "Histograms | None"], np.ndarray], other: Self | None
    ) -> np.ndarray:
        """See ``Table.pairwise``."""
        return solve(self, other)


@dataclasses.dataclass(frozen=True)
class LocalResults(Generic[_T]):
    """The ``PartResults`` of a local table. With one part, there is nothing to merge."""

    values: tuple[_T]

    def reduce(self, merge: Callable[[_T, _T], _T]) -> _T:
        """See ``PartResults.reduce``."""
        return self.values[0]

    def map_reduce(
        self,
        function: Callable[[_T, _Argument], _Answer],
        merge: Callable[[_Answer, _Answer], _Answer],
        arguments: Sequence[_Argument],
    ) -> list[_Answer]:
        """See ``PartResults.map_reduce``."""
        return [function(self.values[0], argument) for argument in arguments]
