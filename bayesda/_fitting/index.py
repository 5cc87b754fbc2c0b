"""A table made ready for many searches."""

import dataclasses
import numbers
from typing import Any

import numpy as np
from scipy import sparse

from bayesda._base.archive import write_archive
from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_whole
from bayesda._base.histograms import Histograms
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._fitting.bins import Bins
from bayesda._search.searcher import Searcher


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Index:
    """Exact nearest neighbours in one table. Get one from ``Fit.index`` or ``load_index``."""

    _bins: Bins
    _searcher: Searcher

    def __len__(self) -> int:
        return len(self._searcher.tree.starts) - 1

    def __repr__(self) -> str:
        return f"bayesda index of {len(self):,} rows × {len(self._bins.names):,} bins"

    def nearest(
        self,
        queries: Any,
        k: int | None = None,
        *,
        radius: float | None = None,
        progress: bool = False,
    ) -> tuple[Any, Any]:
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
        k = neighbour_count(k, radius, len(self))
        table, reach = self._bins.align(queries, "queries"), np.inf if radius is None else radius
        if radius is None:
            check_memory(32 * len(table) * k, f"{len(table):,} × {k:,} neighbours", "Ask for fewer")
        with track("Queries", len(table), show=progress) as advance:
            indices, distances = self._searcher.query(table, k, reach, advance)
        return (np.stack(indices), np.stack(distances)) if radius is None else (indices, distances)

    def graph(self, k: int = 10, *, progress: bool = False) -> sparse.csr_matrix:
        """Each row's distances to its ``k`` nearest other rows. Zero distances are stored."""
        neighbour_count(k, None, len(self) - 1)
        tree, shape = self._searcher.tree, (len(self), len(self._bins.names))
        rows = Histograms(
            sparse.csr_array((tree.shares, tree.bins, tree.starts), shape), scaled=True
        )
        found = self.nearest(rows, k + 1, progress=progress)
        return as_graph(*without_self(*found), len(self))

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load_index`` maps into memory."""
        arrays = {"cost": self._searcher.cost.matrix, **self._searcher.tree._asdict()}
        write_archive(path, "index", self._bins._asdict(), arrays)


def neighbour_count(k: int | None, radius: float | None, rows: int) -> int:
    """Check a search's arguments, and return the most neighbours that a query may get."""
    if radius is not None and not (isinstance(radius, numbers.Real) and float(radius) >= 0):
        raise ValueError(f"radius must be a number of at least 0, not {radius!r}")
    k = k if k is not None else 10 if radius is None else rows
    check_whole("k", k)
    if k > rows and radius is None:
        raise ValueError(f"k is {k}, but there are only {rows} rows to choose from")
    return min(int(k), rows)


def without_self(indices: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop each row from its own neighbours or, if its duplicates crowd it out, the last."""
    own = indices == np.arange(len(indices))[:, None]
    own[:, -1] |= ~own.any(axis=1)
    return indices[~own].reshape(len(own), -1), distances[~own].reshape(len(own), -1)


def as_graph(indices: np.ndarray, distances: np.ndarray, columns: int) -> sparse.csr_matrix:
    """Neighbours in the form that scikit-learn takes as ``metric="precomputed"``."""
    starts = np.arange(0, indices.size + 1, indices.shape[1])
    return sparse.csr_matrix((distances.ravel(), indices.ravel(), starts), (len(indices), columns))
