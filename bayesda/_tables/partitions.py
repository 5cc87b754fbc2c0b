"""A table whose runs of rows live on a Dask cluster."""

import dataclasses
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.threads import limited_to, spans
from bayesda._tables.checks import as_histograms, reorder, wrap, xarray_names
from bayesda._tables.histograms import Histograms, Matrix, name_row
from bayesda._tables.reading_record import ReadingRecord

if TYPE_CHECKING:
    import dask.array as da
    import pandas as pd
    from dask.delayed import Delayed

_FAN_IN = 8
_PART_CELLS = 2**22
_SIDE = 2048  # rows and columns in a block of a pairwise matrix

#: Takes a local table and its name in messages, and returns it fit for use.
Check: TypeAlias = Callable[[TableLike, str], Histograms]
_T = TypeVar("_T")
_Argument = TypeVar("_Argument")
_Answer = TypeVar("_Answer")


def is_dask(data: object) -> bool:
    """Return whether a table is a Dask collection, or was made from one."""
    graph = getattr(data, "__dask_graph__", None)  # xarray has it, in memory too
    return isinstance(data, Partitioned) or (graph is not None and graph() is not None)


@dataclasses.dataclass(frozen=True)
class Partitioned:
    """A ``Table`` on a cluster. Dask knows how each part was made, and rebuilds a lost one."""

    parts: list[Any]  # each a delayed ``Histograms``
    rows: list[slice]
    names: tuple[str, ...]
    unpooled: tuple[str, ...]
    reading: ReadingRecord | None
    words: bool

    def __len__(self) -> int:
        return self.rows[-1].stop

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and the number of bins."""
        return len(self), len(self.names)

    @functools.cached_property
    def ids(self) -> "pd.Index | None":
        """A DataFrame's index, fetched from the workers."""
        import dask
        import pandas as pd

        first, *rest = dask.compute(*map(_task(operator.attrgetter("ids")), self.parts))
        index = first.append(rest) if isinstance(first, pd.Index) else None
        return index if index is not None and index.is_unique else None  # each part may count anew

    def take(self, rows: np.ndarray) -> Histograms:
        """Fetch some rows, which are given in ascending order, as a local table."""
        chosen = np.zeros(len(self), bool)
        chosen[rows] = True
        values = self.map(_chosen_rows, chosen).reduce(operator.add)
        return Histograms(np.concatenate(values), self.names, rows.tolist(), self.unpooled)

    def place(self, row: int) -> str:
        """Name a row for a message."""
        return name_row(row)

    def part(self, rows: slice) -> Self:
        """Return a run of rows, which stays on the cluster."""
        start, stop, _ = rows.indices(len(self))
        parts, kept = [], []
        for part, held in zip(self.parts, self.rows, strict=True):
            first = max(start, held.start)
            last = min(stop, held.stop)
            if first < last:
                within = slice(first - held.start, last - held.start)
                parts.append(_task(Histograms.part)(part, within))
                kept.append(slice(first - start, last - start))
        return dataclasses.replace(self, parts=parts, rows=kept)

    def map(
        self, function: Callable[[Histograms, np.ndarray], _T], weights: np.ndarray
    ) -> "ClusterResults[_T]":
        """Call a function with each part and its weights, and keep the results on the cluster."""
        import dask

        sent = _send(function)
        tasks = [
            _task(_call)(sent, part, weights[rows])
            for part, rows in zip(self.parts, self.rows, strict=True)
        ]
        return ClusterResults(dask.persist(*tasks))

    def rowwise(self, function: Callable[[Histograms], Matrix], width: int) -> "da.Array":
        """Stack a function's result for each part, as a lazy array."""
        import dask.array as da

        sent = _send(function)
        return da.concatenate(
            [
                da.from_delayed(_task(_call)(sent, part), (rows.stop - rows.start, width), float)
                for part, rows in zip(self.parts, self.rows, strict=True)
            ]
        )

    def pairwise(
        self, solve: Callable[[Histograms, Histograms | None], np.ndarray], other: Self | None
    ) -> "da.Array":
        """Return a lazy matrix. Within one table, blocks below the diagonal are mirrored."""
        import dask.array as da

        sent, rows = _send(solve), self._strips()
        columns = rows if other is None else other._strips()
        grid: list[list[da.Array]] = [[] for _ in rows]
        for (i, left), (j, right) in itertools.product(enumerate(rows), enumerate(columns)):
            if other is None and j < i:
                grid[i].append(grid[j][i].T)
                continue
            against = None if other is None and i == j else right.parts[0]
            block = _task(_call)(sent, left.parts[0], against)
            grid[i].append(da.from_delayed(block, (len(left), len(right)), float))
        return da.block(grid)

    def _strips(self) -> list[Self]:
        """Cut the rows into runs that each lie in one part, and suit a block of a matrix."""
        return [
            self.part(slice(start, min(start + _SIDE, rows.stop)))
            for rows in self.rows
            for start in range(rows.start, rows.stop, _SIDE)
        ]


@dataclasses.dataclass(frozen=True)
class ClusterResults(Generic[_T]):
    """A result for each part, which stays on the cluster. Only arguments and answers travel."""

    values: Sequence[Any]  # each a delayed ``_T``

    def reduce(self, merge: Callable[[_T, _T], _T]) -> _T:
        """Merge the results on the cluster, and fetch the one that is left."""
        return _combine(merge, self.values).compute()

    def map_reduce(
        self,
        function: Callable[[_T, _Argument], _Answer],
        merge: Callable[[_Answer, _Answer], _Answer],
        arguments: Sequence[_Argument],
    ) -> list[_Answer]:
        """Ask every part each argument, all in one round trip."""
        import dask

        call, sent = _task(_call), _send(function)
        answers = [
            _combine(merge, [call(sent, value, argument) for value in self.values])
            for argument in map(_send, arguments)
        ]
        return list(dask.compute(*answers))


def partition(data: Any, name: str, check: Check = as_histograms, least: int = 1) -> Partitioned:
    """Check each run of rows where it is. A local table is cut into ``least`` runs or more."""
    import dask

    bins = None
    if isinstance(data, Partitioned):
        pieces = data.parts
        lengths = [rows.stop - rows.start for rows in data.rows]
    elif not is_dask(data):
        table = wrap(data, name)
        cuts = spans(len(table), min(_PART_CELLS // table.width, -(-len(table) // least)))
        pieces = [dask.delayed(table.part(rows), traverse=False, pure=False) for rows in cuts]
        lengths = [rows.stop - rows.start for rows in cuts]
    else:
        if data.ndim != 2:
            raise ValueError(f"{name} must hold one histogram a row, but has {data.ndim} axes")
        if hasattr(data, "dims"):  # xarray
            data, bins = data.data, xarray_names(data)[0]
        if hasattr(data, "rechunk"):
            pieces = (data.rechunk({1: -1}) if data.numblocks[1] > 1 else data).to_delayed().ravel()
        else:
            pieces = data.to_delayed()
        pieces = dask.persist(*pieces)
        outlines = dask.compute(*(_task(_outline)(piece) for piece in pieces))
        lengths = [length for length, _ in outlines]
        bins = bins or next((names for length, names in outlines if length), None)
    starts = np.cumsum([0, *lengths]).tolist()
    if not starts[-1]:
        raise ValueError(f"{name} has no rows")
    filled = [k for k, length in enumerate(lengths) if length]
    parts = []
    for k, worker in zip(filled, itertools.cycle(_workers()), strict=False):
        # Left alone, Dask keeps each part where it was read, which may be all on one worker.
        with dask.annotate(**{"workers": [worker], "allow_other_workers": True} if worker else {}):
            parts.append(_task(_checked, check, name, bins, starts[k])(pieces[k]))
    parts = list(dask.persist(*parts, optimize_graph=False))
    heading, *_ = dask.compute(*(_task(_heading)(part) for part in parts))
    return Partitioned(parts, [slice(starts[k], starts[k + 1]) for k in filled], *heading)


def _task(function: Callable[..., object], *constants: object) -> "Delayed":
    """Delay a function, with some first arguments that Dask is not to look into."""
    import dask

    return dask.delayed(functools.partial(_on_one_core, function, *constants), pure=False)


def _on_one_core(function: Callable[..., _T], *arguments: object) -> _T:
    """Call a function on one core, since Dask already runs a task on each of its threads."""
    with limited_to(1):
        return function(*arguments)


def _send(value: object) -> "Delayed":
    """Put a value in the graph once, however many tasks take it."""
    return value if is_dask(value) else _task(_same, value)()  # type: ignore[return-value]


def _combine(merge: Callable[[_T, _T], _T], tasks: Sequence["Delayed"]) -> "Delayed":
    """Merge results on the cluster in a fixed tree, so that the answer ignores the scheduling."""
    while len(tasks) > 1:
        tasks = [_task(_fold, merge)(*tasks[group]) for group in spans(len(tasks), _FAN_IN)]
    return tasks[0]


def _workers() -> list[Any]:
    """Return the current cluster's workers, or ``[None]`` under a local scheduler."""
    try:
        return sorted(sys.modules["distributed"].get_client().nthreads()) or [None]
    except (KeyError, ValueError):
        return [None]


def _same(value: _T) -> _T:
    return value


def _call(function: Callable[..., _T], *arguments: object) -> _T:
    return function(*arguments)


def _chosen_rows(part: Histograms, chosen: np.ndarray) -> list[np.ndarray]:
    return [part.dense(np.flatnonzero(chosen))]


def _fold(merge: Callable[[_T, _T], _T], *results: _T) -> _T:
    return functools.reduce(merge, results)


def _outline(piece: Matrix) -> tuple[int, tuple[str, ...] | None]:
    """Return a partition's number of rows, and its columns' names if it has any."""
    return int(piece.shape[0]), tuple(map(str, getattr(piece, "columns", ()))) or None


def _heading(part: Histograms) -> tuple[object, ...]:
    """Return the fields of ``Partitioned`` that all its parts share."""
    return part.names, part.unpooled, part.reading, part.words


def _checked(
    check: Check, name: str, bins: tuple[str, ...] | None, start: int, piece: TableLike
) -> Histograms:
    """Check one partition, whose first row is row ``start`` of the whole table."""
    table = wrap(piece, name)
    if bins:  # Dask does not check that partitions have their columns in one order
        table = reorder(table, bins, f"the partition of {name} from row {start}")
    ids = range(start, start + len(table)) if table.ids is None else table.ids
    return check(dataclasses.replace(table, ids=ids), name)
