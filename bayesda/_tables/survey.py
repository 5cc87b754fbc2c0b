"""Make one pass over a table, for all that the estimators need to know before they start."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesda._tables.histograms import Histograms
from bayesda._tables.sampling import weighted_blocks, weighted_cells
from bayesda._tables.scales import Shares, on_cells


class Survey(NamedTuple):
    """A table's sums and extremes. Those of its blocks or partitions can be merged."""

    gram: np.ndarray  # Σₘ weightₘ dₘᵢ dₘⱼ; of a wide table, only its diagonal
    mass: np.ndarray  # Σₘ weightₘ dₘᵢ
    lowest: np.ndarray  # each bin's least share
    highest: np.ndarray  # and its greatest
    smallest: float  # the least positive share anywhere
    whole: bool  # every entry is a whole number
    cells: int  # that are not zero
    rows: int  # of positive weight
    weight: float
    #: Σₘ weightₘ log(row m's mean non-zero cell ÷ its least), of a wide table.
    log_repeats: float = 0.0

    @property
    def used(self) -> np.ndarray:
        """A mask of the bins that ever hold mass."""
        return self.highest > 0

    @property
    def wide(self) -> bool:
        """Whether the table is to be fitted with no N × N matrix."""
        return self.gram.ndim == 1

    @property
    def squares(self) -> np.ndarray:
        """The diagonal of ``gram``."""
        return self.gram if self.wide else self.gram.diagonal()

    def merge(self, other: "Survey") -> "Survey":
        """Return the survey of this table and another, stacked."""
        return Survey(
            self.gram + other.gram,
            self.mass + other.mass,
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            min(self.smallest, other.smallest),
            self.whole and other.whole,
            self.cells + other.cells,
            self.rows + other.rows,
            self.weight + other.weight,
            self.log_repeats + other.log_repeats,
        )


def survey(table: Histograms, weights: np.ndarray, *, wide: bool = False) -> Survey:
    """Survey the rows of positive weight."""
    if wide:
        zeros = np.zeros(table.width)
        nothing = Survey(zeros, zeros, zeros + 1, zeros, 1.0, True, 0, 0, 0.0)
        blocks = itertools.starmap(_survey_cells, weighted_cells(table, weights))
        return functools.reduce(Survey.merge, blocks, nothing)
    blocks = itertools.starmap(_survey_block, weighted_blocks(table, weights))
    return functools.reduce(Survey.merge, blocks)


def _survey_block(block: np.ndarray, weights: np.ndarray) -> Survey:
    """Survey dense rows."""
    shares = block / block.sum(axis=1, keepdims=True)
    scaled = shares * np.sqrt(weights)[:, None]
    return Survey(
        gram=scaled.T @ scaled,
        mass=weights @ shares,
        lowest=shares.min(axis=0, initial=1.0),
        highest=shares.max(axis=0, initial=0.0),
        smallest=float(np.where(shares > 0, shares, 1.0).min(initial=1.0)),
        whole=bool((block == np.rint(block)).all()),
        cells=int(np.count_nonzero(block)),
        rows=len(block),
        weight=float(weights.sum()),
    )


def _survey_cells(block: sparse.csr_array, weights: np.ndarray) -> Survey:
    """Survey the sparse rows of a wide table, with no N × N matrix."""
    shares = on_cells(Shares(), block)
    (rows, bins) = block.shape
    lowest = np.ones(bins)
    highest = np.zeros(bins)
    np.minimum.at(lowest, shares.indices, shares.data)
    np.maximum.at(highest, shares.indices, shares.data)
    least = np.minimum.reduceat(shares.data, shares.indptr[:-1])
    return Survey(
        gram=weights @ shares.power(2),
        mass=weights @ shares,
        lowest=lowest * (np.bincount(shares.indices, minlength=bins) == rows),
        highest=highest,
        smallest=float(lowest.min()),
        whole=bool((block.data == np.rint(block.data)).all()),
        cells=block.nnz,
        rows=rows,
        weight=float(weights.sum()),
        log_repeats=float(-weights @ np.log(least * np.diff(shares.indptr))),
    )
