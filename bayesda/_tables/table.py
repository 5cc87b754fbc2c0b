"""Work on a table, whether it is in memory or spread over a Dask cluster.

Callers hand in functions of one local part, and so never ask where the parts are. Results are
always merged in the order of the rows.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar, cast

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._tables.checks import as_histograms
from bayesda._tables.histograms import Histograms, Matrix
from bayesda._tables.partitions import Check, ClusterResults, Partitioned, is_dask, partition

if TYPE_CHECKING:
    import dask.array as da

_T = TypeVar("_T")
_Argument = TypeVar("_Argument")
_Answer = TypeVar("_Answer")

#: Checked histograms, in one or more parts.
Table: TypeAlias = Histograms | Partitioned


@dataclasses.dataclass(frozen=True)
class LocalResults(Generic[_T]):
    """The twin of ``ClusterResults`` for a local table, whose one part leaves nothing to merge."""

    values: tuple[_T]

    def reduce(self, merge: Callable[[_T, _T], _T]) -> _T:
        """Return the only part's result."""
        return self.values[0]

    def map_reduce(
        self,
        function: Callable[[_T, _Argument], _Answer],
        merge: Callable[[_Answer, _Answer], _Answer],
        arguments: Sequence[_Argument],
    ) -> list[_Answer]:
        """Call a function with the only part's result, once for each argument."""
        return [function(self.values[0], argument) for argument in arguments]


#: The result of a function for each part of a table, kept where that part is.
PartResults: TypeAlias = LocalResults[_T] | ClusterResults[_T]


def as_tables(named: Mapping[str, TableLike], check: Check = as_histograms) -> list[Table]:
    """Check several tables. If one is on a cluster, the others join it."""
    if any(map(is_dask, named.values())):
        return [partition(data, name, check) for name, data in named.items()]
    return [check(data, name) for name, data in named.items()]


def as_table(data: TableLike, name: str, check: Check = as_histograms) -> Table:
    """Check one table, without moving it from where it is."""
    return as_tables({name: data}, check)[0]


def parts_of(table: Table) -> Sequence[Histograms]:
    """Return the parts. On a cluster they are stand-ins, which only ``map_reduce`` can take."""
    return table.parts if isinstance(table, Partitioned) else [table]


def map_parts(
    table: Table,
    function: Callable[[Histograms, np.ndarray], _T],
    weights: np.ndarray | None = None,
) -> PartResults[_T]:
    """Call a function with each part and its rows' weights, which by default are 1."""
    weights = np.broadcast_to(1.0, len(table)) if weights is None else weights
    if isinstance(table, Partitioned):
        return table.map(function, weights)
    return LocalResults((function(table, weights),))


def map_rows(
    table: Table, function: Callable[[Histograms], Matrix], width: int
) -> "Matrix | da.Array":
    """Stack a function's result for each part, ``width`` columns wide. On a cluster it is lazy."""
    return table.rowwise(function, width) if isinstance(table, Partitioned) else function(table)


def map_pairs(
    table: Table, solve: Callable[[Histograms, Histograms | None], np.ndarray], other: Table | None
) -> "np.ndarray | da.Array":
    """Solve a table against another in the same place, or symmetrically against itself.

    On a cluster the matrix is lazy.
    """
    if isinstance(table, Partitioned):
        return table.pairwise(solve, cast(Partitioned | None, other))
    return solve(table, cast(Histograms | None, other))
