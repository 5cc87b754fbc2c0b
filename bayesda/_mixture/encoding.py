"""Turn rows into the blocks that the E-step reads."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from bayesda._mixture.sharpening import Sharpening
from bayesda._tables.histograms import Histograms

if TYPE_CHECKING:
    import jax

_LARGEST_COUNT = 2.0**53
#: Traced code rounds a half just as NumPy does, for the halves from 0.5 up to this number.
_MOST_HALVES = 2**14


class Proportions(NamedTuple):
    """A block of rows for density (8)."""

    log_shares: "np.ndarray | jax.Array"  # (rows, N)
    weights: "np.ndarray | jax.Array"  # (rows,)


class Counts(NamedTuple):
    """A block of rows for the Dirichlet-multinomial, as lists of their non-zero cells.

    A cell's gamma terms depend only on its *level*, which is the pair (bin, count). So they are
    worked out once for each level. A row's total is one more cell, in the extra bin N.
    """

    level_bin: np.ndarray  # (levels,), ascending
    level_count: np.ndarray  # (levels,), ascending within a bin
    cells: np.ndarray  # (cells,): the level of each cell, row by row
    starts: np.ndarray  # (rows + 1,): where each row's cells begin
    weights: np.ndarray  # (rows,)


Block = Proportions | Counts


@dataclasses.dataclass(frozen=True)
class Encoding:
    """How the likelihood reads a table's rows."""

    #: ``"counts"``, ``"proportions"`` or, for sharpened rows, ``"triples"``.
    likelihood: str
    #: For proportions, the share that stands for a zero. Sharpened rows keep it for ``whole``.
    zeros: float | None = None
    #: For counts, the total that each row is rounded to.
    resolution: float | None = None
    #: For triples, how the rows are sharpened, and how many independent triples they are worth.
    sharpening: Sharpening | None = None
    effective_triples: float = 0.0

    @property
    def changes_rows(self) -> bool:
        """Whether the rows are sharpened into other rows, and not just read as triples."""
        return self.sharpening is not None and self.sharpening.changes_rows

    @property
    def whole(self) -> "Encoding":
        """How the same rows are read if they are not sharpened."""
        likelihood = "counts" if self.zeros is None else "proportions"
        return Encoding(likelihood, self.zeros, self.resolution)

    def read(self, table: Histograms, rows: slice, used: np.ndarray | None = None) -> np.ndarray:
        """Return some rows in the ``used`` bins, as counts or as logs of shares."""
        block = table.dense(rows) if used is None or used.all() else table.dense(rows)[:, used]
        if self.likelihood == "counts" and self.resolution is None:
            is_bad = (block != np.rint(block)) | (block > _LARGEST_COUNT)
            if is_bad.any():
                row, column = np.argwhere(is_bad)[0]
                in_table = column if used is None else np.flatnonzero(used)[column]
                place = table.place(rows.start + row, in_table)
                raise ValueError(
                    f"{place} is {block[row, column]:g}, but the counts likelihood needs whole "
                    "numbers below 2**53. Fit with a resolution, or with the proportions likelihood"
                )
        return self.encode(block)

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """Turn dense rows into counts or logs of shares, in NumPy or JAX."""
        if self.likelihood == "proportions":
            return log_shares(rows, self.zeros or np.nan)
        if self.resolution is None:
            return rows
        largest = rows == rows.max(axis=1, keepdims=True)  # No row rounds to nothing.
        return rows.__array_namespace__().maximum(_rounded(rows, self.resolution), largest)

    def blocks(
        self, table: Histograms, weights: np.ndarray, used: np.ndarray | None, budget: int
    ) -> Iterator[Block]:
        """Encode a table. A block of counts has about ``budget`` cells × components at most."""
        if self.likelihood == "proportions":
            for rows in table.blocks():
                yield Proportions(self.read(table, rows, used), weights[rows])
            return
        width = table.width if used is None else int(used.sum())
        waiting = sparse.csr_array((0, width))  # the rows that are read, but in no block yet
        done = 0
        for rows in table.blocks():
            counts = sparse.csr_array(self.read(table, rows, used))
            waiting = sparse.vstack([waiting, counts], "csr")
            while waiting.shape[0]:
                size = waiting.shape[0]
                cells_so_far = waiting.indptr[1:] + np.arange(1, size + 1)  # with the totals
                take = max(1, int(np.searchsorted(cells_so_far, budget // width, side="right")))
                if take == size and rows.stop < len(table):
                    break  # The block has room for more rows.
                yield _tabulate(waiting[:take], weights[done : done + take])
                waiting, done = waiting[take:], done + take


def log_shares(rows: np.ndarray, zeros: float, used: np.ndarray | bool = True) -> np.ndarray:
    """Return the logs of the shares, with ``zeros`` for an empty bin. An unused bin gets 0."""
    xp = rows.__array_namespace__()
    shares = _shares(rows)
    shares = xp.where(shares > 0, shares, xp.maximum(zeros, xp.finfo(rows.dtype).tiny))
    total = shares.sum(axis=1, keepdims=True, where=used)
    return xp.where(used, xp.log(shares) - xp.log(total), 0)


def _shares(rows: np.ndarray) -> np.ndarray:
    """Divide each row by its total.

    A total can be zero, since a row of weight zero may have had all its mass in unused bins.
    """
    total = rows.sum(axis=1, keepdims=True)
    return rows / rows.__array_namespace__().where(total > 0, total, 1)


def _rounded(rows: np.ndarray, resolution: float) -> np.ndarray:
    """Round rows to counts that total about ``resolution``.

    Small counts often scale to an exact half, where XLA's last bit would decide. So in JAX a value
    that is within rounding of a half takes the answer that NumPy gives for that half.
    """
    xp, scaled = rows.__array_namespace__(), _shares(rows) * resolution
    if xp is np:
        return np.rint(scaled)
    halves = np.arange(min(resolution, _MOST_HALVES)) + 0.5
    answers = xp.asarray(np.rint(halves / resolution * resolution), rows.dtype)
    below = xp.floor(scaled)
    is_half = xp.abs(scaled - below - 0.5) <= 2 * xp.finfo(rows.dtype).eps * scaled
    return xp.where(is_half & (below < len(halves)), answers[below.astype(int)], xp.rint(scaled))


def _tabulate(counts: sparse.csr_array, weights: np.ndarray) -> Counts:
    """Add each row's total as one more cell, and number the distinct levels of all the cells."""
    counts = sparse.hstack([counts, sparse.csr_array(counts.sum(axis=1)[:, None])], "csr")
    values, rank = np.unique(counts.data, return_inverse=True)
    levels, cells = np.unique(counts.indices * np.int64(len(values)) + rank, return_inverse=True)
    return Counts(
        level_bin=levels // max(len(values), 1),
        level_count=values[levels % max(len(values), 1)],
        cells=cells.astype(np.int32),
        starts=counts.indptr.astype(np.int64),
        weights=np.array(weights, dtype=np.float64),
    )
