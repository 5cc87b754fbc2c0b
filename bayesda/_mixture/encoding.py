"""Turn rows into the blocks that the E-step reads."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesda._mixture.sharpening import Sharpening
from bayesda._tables.histograms import Histograms

_LARGEST_COUNT = 2.0**53


class Proportions(NamedTuple):
    """Rows for density (8)."""

    log_shares: Any  # (rows, N)
    weights: Any  # (rows,)


class Counts(NamedTuple):
    """Rows for the Dirichlet-multinomial, as lists of their non-zero cells.

    A cell's gamma terms depend only on its *level*, the pair (bin, count), so they are
    tabulated once a level. A row's total is one more cell, in the extra bin N.
    """

    level_bin: Any  # (levels,), ascending
    level_count: Any  # (levels,), ascending within a bin
    cells: Any  # (cells,): the level of each cell, row by row
    starts: Any  # (rows + 1,): where each row's cells begin
    weights: Any  # (rows,)


Block = Proportions | Counts


@dataclasses.dataclass(frozen=True)
class Encoding:
    """How a model reads rows."""

    likelihood: str  # "counts", "proportions" or, for sharpened rows, "triples"
    zeros: float | None = None  # the share that stands for a zero, in proportions
    resolution: float | None = None  # the total that rows are rounded to, in counts
    sharpening: Sharpening | None = None

    def read(self, table: Histograms, rows: slice, used: np.ndarray | None = None) -> np.ndarray:
        """Dense counts, logs of shares or sharpened shares, in the ``used`` bins."""
        block = table.dense(rows) if used is None or used.all() else table.dense(rows)[:, used]
        if self.sharpening:
            return self.sharpening(block)
        if self.likelihood == "counts" and self.resolution is None:
            for row, column in np.argwhere((block != np.rint(block)) | (block > _LARGEST_COUNT))[
                :1
            ]:
                place = table.place(
                    rows.start + row, column if used is None else used.nonzero()[0][column]
                )
                raise ValueError(
                    f"{place} is {block[row, column]:g}, but the counts likelihood needs whole "
                    "numbers below 2**53. Fit with a resolution, or with the proportions likelihood"
                )
            return block
        # A row of weight zero may have all its mass in unused bins.
        shares = block / np.maximum(block.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        if self.resolution is not None:
            largest = shares == shares.max(axis=1, keepdims=True)  # no row rounds to nothing
            return np.maximum(np.rint(shares * self.resolution), largest)
        shares = np.where(shares > 0, shares, self.zeros or np.nan)
        return np.log(shares / shares.sum(axis=1, keepdims=True))

    def blocks(
        self, table: Histograms, weights: np.ndarray, used: np.ndarray | None, budget: int
    ) -> Iterator[Block]:
        """Encode a table. A block of counts has about ``budget`` cells × components at most."""
        if self.likelihood == "proportions":
            for rows in table.blocks():
                yield Proportions(self.read(table, rows, used), weights[rows])
            return
        waiting, done = sparse.csr_array((0, table.width if used is None else used.sum())), 0
        width = waiting.shape[1]
        for rows in table.blocks():
            waiting = sparse.vstack(
                [waiting, sparse.csr_array(self.read(table, rows, used))], "csr"
            )
            while (size := waiting.shape[0]) > 0:
                cells = waiting.indptr[1:] + np.arange(1, size + 1)
                take = max(1, int(np.searchsorted(cells, budget // width, side="right")))
                if take == size and rows.stop < len(table):
                    break
                yield _tabulate(waiting[:take], weights[done : done + take])
                waiting, done = waiting[take:], done + take


def _tabulate(counts: sparse.csr_array, weights: np.ndarray) -> Counts:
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
