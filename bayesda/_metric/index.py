"""A table made ready for many searches."""

import dataclasses
import numbers
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.atomic import PathLike
from bayesda._base.errors import as_flag, check_whole
from bayesda._base.progress import track
from bayesda._metric import metric_file
from bayesda._metric.bins import Bins
from bayesda._metric.plans import plan_table
from bayesda._metric.row_names import Choice, RowNames
from bayesda._metric.search.neighbours import Found, Neighbours, most_words, search_limits
from bayesda._tables.checks import is_text
from bayesda._tables.histograms import Histograms
from bayesda._tables.matching import match
from bayesda._tables.reading_record import FOLDER
from bayesda._tables.scales import PreparedRows, Scale

if TYPE_CHECKING:
    from bayesda._metric.search.searcher import Searcher

#: Two rows of masses that differ by less than this, in all, are the same row.
_ROUNDING = 1e-12


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Index:
    """Exact nearest neighbours in one table. Get one from ``Metric.index`` or ``load_index``.

    An index never changes: ``add`` and ``remove`` return a new one, which shares most of its
    memory. Rows are numbered in the order in which they came, and a number is never used again.

    Examples:
        >>> import bayesda
        >>> ages = bayesda.Metric.from_coordinates([10, 20, 50])
        >>> index = ages.index([[0, 0, 1], [0, 1, 0]])
        >>> index.nearest([[1, 0, 0]], k=1)
        (array([[1]]), array([[10.]]))
        >>> index.add([[1, 1, 0]]).nearest([[1, 0, 0]], k=1)
        (array([[2]]), array([[5.]]))
        >>> index.remove([1]).nearest([[1, 0, 0]], k=1)
        (array([[0]]), array([[40.]]))
    """

    _bins: Bins
    _scale: Scale
    _searcher: "Searcher"
    _names: RowNames

    def __new__(cls, *parts: object, **named: object) -> Self:
        """Refuse a user's call, which would pass a cost or a table."""
        if parts and not isinstance(parts[0], Bins):
            raise ValueError(
                "an Index is not made directly. Call bayesda.Metric(cost).index(rows), "
                "fit.index(rows), or bayesda.load_index(path)"
            )
        return super().__new__(cls)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._searcher.live))

    def __repr__(self) -> str:
        return f"bayesda index of {len(self):,} rows × {len(self._bins.names):,} bins"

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

    def add(self, rows: TableLike, *, update: bool = False) -> Self:
        """Return a new index that also has these rows, which take the next numbers.

        An id that a live row has is refused. A DataFrame that only counts its rows from 0 gets new
        numbers instead. With ``update``, a row whose id the index already has is not refused: it
        is replaced if it has changed, and otherwise left as it is.
        """
        bins = self._bins.named_after(rows)
        table, reading = bins.align(rows, "rows"), bins.reading
        is_own_folder = table.reading and reading.has_folder_of(table.reading)
        if FOLDER in reading.options and not is_own_folder:
            options = {name: x for name, x in reading.options.items() if name != FOLDER}
            bins = dataclasses.replace(bins, reading=dataclasses.replace(reading, options=options))
        if as_flag("update", update) and table.ids is not None and len(self):
            return self._updated(table)
        searcher = self._searcher.with_rows(PreparedRows(table, self._scale))
        names = self._names.extended(table, self._searcher.live)
        return type(self)(bins, self._scale, searcher, names)

    def remove(self, rows: Choice) -> Self:
        """Return a new index without some rows, which are given as numbers, ids or a mask.

        A boolean Series is matched to the rows by id. Whole numbers that could be either ids or
        row numbers are refused; an id can always be written as text.

        The model is not changed. If it was fitted on those rows, their words stay in its vocabulary
        and its cost, which are saved with the index, until a new fit.
        """
        removed = self._names.mask(rows, self._searcher.live, "rows", strict=True)
        return dataclasses.replace(self, _searcher=self._searcher.without(removed))

    def nearest(
        self,
        queries: TableLike | None = None,
        k: int | None = None,
        *,
        radius: float | None = None,
        among: Choice | None = None,
        progress: bool = False,
    ) -> Found:
        """Find the nearest rows to each query, exactly as a full scan would.

        Args:
            queries: A table of shape (m, N), or text, which ``Metric.nearest`` describes. By
                default each row of the index is a query, and is left out of its own answer.
            k: How many rows to find, at most. By default 10 or, with ``radius``, all within it.
            radius: Keep only rows at most this far away.
            among: Search only these rows: a mask as long as ``ids``, their numbers, or their
                names. A boolean Series is matched to the rows by name.
            progress: Show progress on standard error.

        Returns:
            The rows' numbers and their distances, nearest first, with ties in row order. Each is an
            array of shape (m, k) or, with ``radius``, a list that has an array for each query.
        """
        if queries is None:
            if among is not None:
                raise ValueError("among needs queries: pass the rows that are to ask")
            return self._nearest_others(k, radius, progress)
        asked = self._bins.named_after(queries).prepare(queries, "queries", self._scale)
        mask = self._searcher.live
        if among is not None:
            mask = self._names.mask(among, mask, "among", strict=False)
        wanted = search_limits(k, radius, len(asked), int(np.count_nonzero(mask)), at_most=True)
        short = most_words(self._searcher.cell_counts) if is_text(queries) else 0
        with track("Queries", len(asked), show=progress) as advance:
            found = self._searcher.answer(asked, wanted, short, advance, mask)
        return wanted.result([found])

    def transport_plan(
        self, query: TableLike | int, row: int, *, closest: bool = False
    ) -> pd.DataFrame:
        """Explain the distance from a query to one of the rows, as ``Metric.transport_plan`` does.

        Args:
            query: One histogram, or the number of another row.
            row: The row's number, as ``nearest`` gives it.
            closest: List first the moves that do most to bring the two together.
        """
        bins = self._bins.named_after(query).with_lineages_of(query)
        if isinstance(query, numbers.Integral):
            asked = self._stored_row(int(query), "query")
        else:
            asked = bins.prepare(query, "query", self._scale)
        stored = self._stored_row(row, "row")
        cost, closest = self._searcher.bounds.ground, as_flag("closest", closest)
        return plan_table(bins, cost, self._scale.name, asked, stored, closest=closest)

    def graph(
        self,
        k: int = 10,
        *,
        symmetric: bool = False,
        connected: bool = False,
        progress: bool = False,
    ) -> sparse.csr_matrix:
        """Return a sparse matrix of each row's distances to its ``k`` nearest other rows.

        It has the shape (len(ids), len(ids)). As scikit-learn expects, a row's first entry is
        itself, at a distance of zero. Other zeros are stored too.

        Args:
            k: The number of neighbours of each row.
            symmetric: Keep an edge in both directions, if either row counts the other as near.
                Equal rows are then 1e-300 apart, since SciPy's graph routines lose a zero.
            connected: Also join the graph's components, by the shortest edges between them.
                scikit-learn's HDBSCAN needs this and ``symmetric``.
            progress: Show progress on standard error.
        """
        from bayesda._metric.search import graph

        symmetric = as_flag("symmetric", symmetric)
        connected = as_flag("connected", connected)
        if symmetric and not self._searcher.bounds.ground.is_symmetric:
            raise ValueError("the cost is not symmetric, so the graph of its distances cannot be")
        wanted = search_limits(k, None, len(self), max(len(self) - 1, 0))
        with track("Queries", len(self), show=progress) as advance:
            edges = graph.nearest_others(self._searcher, wanted.k, np.inf, advance)
            edges = graph.connect(self._searcher, edges) if connected else edges
        edges = graph.both_ways(edges) if symmetric else edges
        return graph.with_loops(edges, self._searcher.live).matrix(len(self.ids))

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load_index`` maps into memory."""
        metric_file.write_index(path, self._bins, self._scale, self._searcher, self._names)

    def _updated(self, table: Histograms) -> Self:
        """Add those rows of a table that the index does not have already, under the same id."""
        live = np.flatnonzero(self._searcher.live)
        places = match(table.row_names, self.ids[live])
        known = np.flatnonzero(places >= 0)
        numbers = live[places[known]]
        is_new = np.ones(len(table), bool)
        if len(known):
            masses = PreparedRows(table.take(known), self._scale).cells()
            change = masses - self._searcher.cells()[numbers]
            is_new[known] = abs(change).sum(axis=1) > _ROUNDING
        outdated = np.zeros(len(self.ids), bool)
        outdated[numbers[is_new[known]]] = True
        index = self.remove(outdated) if outdated.any() else self
        return index.add(table.take(np.flatnonzero(is_new))) if is_new.any() else index

    def _nearest_others(self, k: int | None, radius: float | None, progress: bool) -> Found:
        """Find each live row's nearest rows, apart from itself."""
        from bayesda._metric.search import graph

        wanted = search_limits(k, radius, len(self), max(len(self) - 1, 0), at_most=True)
        with track("Queries", len(self), show=progress) as advance:
            edges = graph.nearest_others(self._searcher, wanted.k, wanted.reach, advance)
        cuts = np.searchsorted(edges.sources, np.flatnonzero(self._searcher.live)[1:])
        rows = np.split(edges.targets, cuts)
        distances = np.split(edges.distances, cuts)
        return wanted.result([Neighbours(rows, distances, len(self))])

    def _stored_row(self, number: int, argument: str) -> PreparedRows:
        check_whole(argument, number, least=0)
        live = self._searcher.live
        if number >= len(live) or not live[number]:
            raise ValueError(f"{argument}: the index has no row with the number {number}")
        return self._searcher.row(number)


def load_index(path: PathLike, *, verify: bool = True, mmap: bool = True) -> Index:
    """Open a file written by ``Index.save``. It needs no model beside it.

    Args:
        path: The file.
        verify: Read it once, to check its checksums. Without that a huge file opens at once,
            but damage to it may go unnoticed.
        mmap: Map it, and do not hold it in memory. Windows cannot replace a mapped file.

    Examples:
        >>> import bayesda
        >>> table, _, _ = bayesda.synthetic_table(200)
        >>> bayesda.fit(table).index(table).save("table.index")
        >>> len(bayesda.load_index("table.index"))
        200
    """
    verify = as_flag("verify", verify, default=True)
    mmap = as_flag("mmap", mmap, default=True)
    return Index(*metric_file.read_index(path, mapped=mmap, verify=verify))
