"""A table made ready for many searches."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.atomic import PathLike
from bayesda._base.errors import as_flag
from bayesda._base.progress import track
from bayesda._metric import schema
from bayesda._metric.row_names import Choice, RowNames
from bayesda._metric.search.neighbours import Found, request
from bayesda._metric.space import Space
from bayesda._tables.scales import PreparedRows

if TYPE_CHECKING:
    from bayesda._metric.search.searcher import Searcher


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Index:
    """Exact nearest neighbours in one table. Get one from ``Metric.index`` or ``load_index``.

    An index never changes: ``add`` and ``remove`` return a new one, which shares most of its
    memory. Rows are numbered in the order in which they came, and a number is never used again.
    """

    _space: Space
    _searcher: "Searcher"
    _names: RowNames = dataclasses.field(default_factory=RowNames)

    def __post_init__(self) -> None:
        if not isinstance(self._space, Space):
            raise ValueError(
                "an Index is not made directly. Call bayesda.Metric(cost).index(rows), "
                "fit.index(rows), or bayesda.load_index(path)"
            )

    def __len__(self) -> int:
        return int(np.count_nonzero(self._searcher.live))

    def __repr__(self) -> str:
        return f"bayesda index of {len(self):,} rows × {len(self._space.bins.names):,} bins"

    @property
    def ids(self) -> np.ndarray:
        """Each row's name, by number, so ``ids[rows]`` names a search's results.

        A row that came with no name has its number. Removed rows keep their places, but their
        names are not saved: in a loaded index they are ``None``, or −1 among whole numbers.
        """
        return self._names.all

    @property
    def live(self) -> np.ndarray:
        """For each number, whether its row is still there. ``len(index)`` counts these."""
        return self._searcher.live.copy()

    def add(self, rows: TableLike) -> Self:
        """A new index that also has these rows, which take the next numbers.

        An id that a live row has is refused. A DataFrame that only counts its rows from 0 gets new
        numbers instead.
        """
        space = self._space.named_after(rows)
        table = space.align(rows, "rows")
        searcher = self._searcher.with_rows(space.scaled(table))
        return type(self)(space, searcher, self._names.extended(table, self._searcher.live))

    def remove(self, rows: Choice) -> Self:
        """A new index without some rows, given as numbers, as ids, or as a mask.

        A boolean Series is matched to the rows by id. Whole numbers that could be either ids or
        row numbers are refused; an id can always be written as text.
        """
        removed = self._names.mask(rows, self._searcher.live, "rows", strict=True)
        return type(self)(self._space, self._searcher.without(removed), self._names)

    def nearest(
        self,
        queries: TableLike,
        k: int | None = None,
        *,
        radius: float | None = None,
        among: Choice | None = None,
        progress: bool = False,
    ) -> Found:
        """The nearest rows to each query, exactly as a full scan finds them.

        Args:
            queries: One histogram a row.
            k: How many, at most. By default 10, or with ``radius`` all that are within it.
            radius: Keep only rows at most this far away.
            among: Search only these rows: a mask as long as ``ids``, their numbers, or their
                names. A boolean Series is matched to the rows by name.
            progress: Show progress on standard error.

        Returns:
            Row numbers and distances, nearest first, with ties in row order. They are
            (len(queries), k) arrays or, with ``radius``, lists of one array a query.
        """
        asked = self._space.named_after(queries).prepare(queries, "queries")
        mask = self._searcher.live
        if among is not None:
            mask = self._names.mask(among, mask, "among", strict=False)
        wanted = request(k, radius, len(asked), int(np.count_nonzero(mask)), at_most=True)
        with track("Queries", len(asked), show=progress) as advance:
            return wanted.result(
                [self._searcher.query(asked, wanted.k, wanted.reach, advance, mask)]
            )

    def graph(
        self,
        k: int = 10,
        *,
        symmetric: bool = False,
        connected: bool = False,
        progress: bool = False,
    ) -> sparse.csr_matrix:
        """Each row's distances to its ``k`` nearest other rows, by number.

        As scikit-learn expects, a row's first entry is itself, at a distance of zero. Other zeros
        are stored too.

        Args:
            k: How many.
            symmetric: Keep an edge in both directions, if either row counts the other as near.
                Equal rows are then 1e-300 apart, since SciPy's graph routines lose a zero.
            connected: Also join the graph's components, by the shortest edges between them.
                scikit-learn's HDBSCAN needs this and ``symmetric``.
            progress: Show progress on standard error.
        """
        from bayesda._metric.search import graph

        symmetric, connected = as_flag("symmetric", symmetric), as_flag("connected", connected)
        if symmetric and not self._space.cost.checked.symmetric:
            raise ValueError("the cost is not symmetric, so the graph of its distances cannot be")
        wanted = request(k, None, len(self), max(len(self) - 1, 0))
        with track("Queries", len(self), show=progress) as advance:
            edges = graph.nearest_others(self._searcher, wanted.k, np.inf, advance)
            edges = graph.connect(self._searcher, edges) if connected else edges
        edges = graph.both_ways(edges) if symmetric else edges
        return graph.with_loops(edges, self._searcher.live).matrix(len(self.ids))

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load_index`` maps into memory."""
        schema.write_index(path, self._space, self._searcher, self._names)


def load_index(path: PathLike, *, verify: bool = True, mmap: bool = True) -> Index:
    """Open a file written by ``Index.save``. It needs no model beside it.

    Args:
        path: The file.
        verify: Read it once, to check its checksums. Without that a huge file opens at once,
            but damage to it may go unnoticed.
        mmap: Map it, and do not hold it in memory. Windows cannot replace a mapped file.
    """
    verify, mmap = as_flag("verify", verify, default=True), as_flag("mmap", mmap, default=True)
    return Index(*schema.read_index(path, mapped=mmap, verify=verify))


# For the command line, whose queries and explanations may come from the index's own rows.


def nearest_others(index: Index, k: int | None, radius: float | None) -> Found:
    """``nearest`` for each live row, without the row itself."""
    from bayesda._metric.search import graph

    wanted = request(k, radius, len(index), max(len(index) - 1, 0), at_most=True)
    with track("Queries", len(index), show=True) as advance:
        edges = graph.nearest_others(index._searcher, wanted.k, wanted.reach, advance)
    cuts = np.searchsorted(edges.sources, np.flatnonzero(index.live)[1:])
    return np.split(edges.targets, cuts), np.split(edges.distances, cuts)


def stored_rows(index: Index) -> Callable[[int], PreparedRows]:
    """From a row's number to the row, for ``closest_moves``."""
    from bayesda._metric.search.searcher import stored

    cells = index._searcher.cells()
    return lambda number: stored(cells, np.array([number]))
