"""A table made ready for many searches."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_flag
from bayesda._base.progress import track
from bayesda._metric import schema
from bayesda._metric.search.neighbours import Found, as_graph, request, without_self
from bayesda._metric.space import Space
from bayesda._tables.scales import PreparedRows

if TYPE_CHECKING:
    from bayesda._metric.search.searcher import Searcher


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Index:
    """Exact nearest neighbours in one table. Get one from ``Metric.index`` or ``load_index``."""

    _space: Space
    _searcher: "Searcher"

    def __post_init__(self) -> None:
        if not isinstance(self._space, Space):
            raise ValueError(
                "an Index is not made directly. Call bayesda.Metric(cost).index(rows), "
                "fit.index(rows), or bayesda.load_index(path)"
            )

    def __len__(self) -> int:
        return len(self._searcher.tree.starts) - 1

    def __repr__(self) -> str:
        return f"bayesda index of {len(self):,} rows × {len(self._space.bins.names):,} bins"

    def nearest(
        self,
        queries: TableLike,
        k: int | None = None,
        *,
        radius: float | None = None,
        progress: bool = False,
    ) -> Found:
        """The nearest rows to each query, exactly as a full scan finds them.

        Args:
            queries: One histogram a row.
            k: How many. By default 10, or with ``radius`` all that are within it.
            radius: Keep only rows at most this far away.
            progress: Show progress on standard error.

        Returns:
            Row positions and distances, nearest first, with ties in row order. They are
            (len(queries), k) arrays or, with ``radius``, lists of one array a query.
        """
        prepared = self._space.named_after(queries).prepare(queries, "queries")
        return self._search(prepared, k, radius, progress)

    def graph(self, k: int = 10, *, progress: bool = False) -> sparse.csr_matrix:
        """Each row's distances to its ``k`` nearest other rows. Zero distances are stored."""
        request(k, None, len(self), len(self) - 1)
        found = self._search(self._searcher.tree.rows(), k + 1, None, progress)
        return as_graph(*without_self(*map(np.asarray, found)), len(self))

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load_index`` maps into memory."""
        schema.write_index(path, self._space, self._searcher.tree)

    def _search(
        self, queries: PreparedRows, k: int | None, radius: float | None, progress: bool
    ) -> Found:
        wanted = request(k, radius, len(queries), len(self))
        with track("Queries", len(queries), show=progress) as advance:
            return wanted.result([self._searcher.query(queries, wanted.k, wanted.reach, advance)])


def load_index(path: PathLike, *, verify: bool = True, mmap: bool = True) -> Index:
    """Open a file written by ``Index.save``. It needs no model beside it.

    Args:
        path: The file.
        verify: Read it once, to check its checksums. Without that a huge file opens at once,
            but damage to it may go unnoticed.
        mmap: Map it, and do not hold it in memory. Windows cannot replace a mapped file.
    """
    from bayesda._metric.search.searcher import searcher

    check_flag("verify", verify)
    check_flag("mmap", mmap)
    space, tree = schema.read_index(path, mapped=mmap, verify=verify)
    return Index(space, searcher(tree, space.cost))
