"""The one interface to a table, whether it is in memory or spread over a Dask cluster.

Callers hand it functions of one local part, and so never ask where the parts are.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol, Self, TypeVar

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._tables.checks import as_histograms
from bayesda._tables.histograms import Histograms, Matrix
from bayesda._tables.partitions import Check, is_dask, partition
from bayesda._tables.reading_record import ReadingRecord

if TYPE_CHECKING:
    import dask.array as da
    import pandas as pd

_T = TypeVar("_T")
_Argument = TypeVar("_Argument")
_Answer = TypeVar("_Answer")


class PartResults(Protocol[_T]):
    """The result of a function for each part of a table, kept where that part is.

    Results are always merged in the order of the rows.
    """

    @property
    def values(self) -> Sequence[_T]:
        """The results or, on a cluster, stand-ins for them."""

    def reduce(self, merge: Callable[[_T, _T], _T]) -> _T:
        """Merge all the results into one, and bring that here."""

    def map_reduce(
        self,
        function: Callable[[_T, _Argument], _Answer],
        merge: Callable[[_Answer, _Answer], _Answer],
        arguments: Sequence[_Argument],
    ) -> list[_Answer]:
        """For each argument, call a function with every result, and merge the answers."""


class Table(Protocol):
    """Checked histograms, in one or more parts."""

    local: ClassVar[bool]

    def __len__(self) -> int: ...

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and the number of bins."""

    @property
    def names(self) -> tuple[str, ...]:
        """The bins' names or, if they have none, their numbers."""

    @property
    def ids(self) -> "pd.Index | Sequence[Hashable] | None":
        """The rows' names, if they have any."""

    @property
    def unpooled(self) -> tuple[str, ...]:
        """If the last bin is a pool, the bins before pooling."""

    @property
    def reading(self) -> ReadingRecord | None:
        """How it was read, if it came from a file."""

    @property
    def parts(self) -> Sequence[Histograms]:
        """The parts. On a cluster they are stand-ins, which only ``map_reduce`` can take."""

    def place(self, row: int) -> str:
        """Name a row for a message."""

    def part(self, rows: slice) -> Self:
        """Return a run of rows."""

    def take(self, rows: np.ndarray) -> Histograms:
        """Return some rows, which are given in ascending order, as a local table."""

    def map(
        self, function: Callable[[Histograms, np.ndarray], _T], weights: np.ndarray | None = None
    ) -> PartResults[_T]:
        """Call a function with each part and its rows' weights, which by default are 1."""

    def rowwise(self, function: Callable[[Histograms], Matrix], width: int) -> "Matrix | da.Array":
        """Stack a function's results, ``width`` columns wide. On a cluster it is lazy."""

    def pairwise(
        self, solve: Callable[[Histograms, Histograms | None], np.ndarray], other: Self | None
    ) -> "np.ndarray | da.Array":
        """Solve this table against another or, symmetrically, against itself.

        On a cluster the matrix is lazy.
        """


def as_tables(named: Mapping[str, TableLike], check: Check = as_histograms) -> list[Table]:
    """Check several tables. If one is on a cluster, the others join it."""
    if any(map(is_dask, named.values())):
        return [partition(data, name, check) for name, data in named.items()]
    return [check(data, name) for name, data in named.items()]


def as_table(data: TableLike, name: str, check: Check = as_histograms) -> Table:
    """Check one table, without moving it from where it is."""
    return as_tables({name: data}, check)[0]
