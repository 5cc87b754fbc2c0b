"""A table whose runs of rows live on a Dask cluster."""

import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesda._base.histograms import Histograms, as_histograms, wrap
from bayesda._base.threads import spans

_FAN_IN = 8
_PART_CELLS = 2**22


def is_dask(data: Any) -> bool:
    """Whether a table is, or came from, a Dask collection."""
    return isinstance(data, Partitioned) or hasattr(data, "__dask_graph__")


@dataclasses.dataclass(frozen=True)
class Partitioned:
    """Delayed ``Histograms``. Dask keeps the recipe of each, and rebuilds one that is lost."""

    parts: list[Any]
    rows: list[slice]
    names: tuple[str, ...]
    unpooled: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.rows[-1].stop

    @property
    def width(self) -> int:
        """The number of bins."""
        return len(self.names)

    def place(self, row: int) -> str:
        """Name a row for a message."""
        return f"row {row}"


def task(function: Callable[..., Any], *constants: Any) -> Any:
    """A delayed function whose first arguments Dask does not look into."""
    import dask

    return dask.delayed(functools.partial(function, *constants), pure=False)


def combine(merge: Callable[[Any, Any], Any], tasks: Sequence[Any]) -> Any:
    """Merge results on the cluster in a fixed tree, so that the answer ignores the scheduling."""
    while len(tasks) > 1:
        tasks = [task(_fold, merge)(*tasks[group]) for group in spans(len(tasks), _FAN_IN)]
    return tasks[0]


def partition(
    data: Any, name: str, check: Callable[[Any, str], Histograms] = as_histograms, least: int = 1
) -> Partitioned:
    """Check each run of rows where it is. A local table is cut into ``least`` runs or more."""
    import dask

    if isinstance(data, Partitioned):
        pieces, lengths = data.parts, [rows.stop - rows.start for rows in data.rows]
    elif not is_dask(data):
        table = wrap(data, name)
        cuts = spans(len(table), min(_PART_CELLS // table.width, -(-len(table) // least)))
        pieces = [dask.delayed(table.part(rows), traverse=False, pure=False) for rows in cuts]
        lengths = [rows.stop - rows.start for rows in cuts]
    else:
        if data.ndim != 2:
            raise ValueError(f"{name} must hold one histogram a row, but has {data.ndim} axes")
        if hasattr(data, "rechunk"):
            pieces = (data.rechunk({1: -1}) if data.numblocks[1] > 1 else data).to_delayed().ravel()
        else:
            pieces = data.to_delayed()
        pieces = dask.persist(*pieces)
        lengths = dask.compute(*(task(_length)(piece) for piece in pieces))
    starts = np.cumsum([0, *lengths]).tolist()
    if not starts[-1]:
        raise ValueError(f"{name} has no rows")
    filled = [k for k, length in enumerate(lengths) if length]
    parts = []
    for k, worker in zip(filled, itertools.cycle(_workers()), strict=False):
        # Left alone, Dask keeps each part where it was read, which may be all on one worker.
        with dask.annotate(**{"workers": [worker], "allow_other_workers": True} if worker else {}):
            parts.append(task(_checked, check, name, starts[k])(pieces[k]))
    parts = list(dask.persist(*parts, optimize_graph=False))
    (names, unpooled), *_ = dask.compute(*(task(_bins)(part) for part in parts))
    return Partitioned(parts, [slice(starts[k], starts[k + 1]) for k in filled], names, unpooled)


def _workers() -> list[Any]:
    """The current cluster's workers, or ``[None]`` under a local scheduler."""
    try:
        return sorted(sys.modules["distributed"].get_client().nthreads()) or [None]
    except (KeyError, ValueError):
        return [None]


def _fold(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    return functools.reduce(merge, results)


def _length(piece: Any) -> int:
    return int(piece.shape[0])


def _bins(part: Histograms) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return part.names, part.unpooled


def _checked(
    check: Callable[[Any, str], Histograms], name: str, start: int, piece: Any
) -> Histograms:
    table = wrap(piece, name)
    ids = range(start, start + len(table)) if table.ids is None else table.ids
    return check(dataclasses.replace(table, ids=ids), name)
