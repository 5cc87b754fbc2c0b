"""One pass over a table, for what the estimators need to know before they start."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from bayesda._tables.histograms import Histograms
from bayesda._tables.weights import weighted_blocks


class Survey(NamedTuple):
    """Sums and extremes, so blocks and machines combine."""

    gram: np.ndarray  # Σₘ weightₘ dₘᵢ dₘⱼ
    mass: np.ndarray  # Σₘ weightₘ dₘᵢ
    lowest: np.ndarray  # each bin's least share
    highest: np.ndarray  # and its greatest
    smallest: float  # the least positive share anywhere
    whole: bool  # every entry is a whole number
    cells: int  # that are not zero
    rows: int  # of positive weight
    weight: float

    @property
    def used(self) -> np.ndarray:
        """Which bins ever hold mass."""
        return self.highest > 0

    def merge(self, other: "Survey") -> "Survey":
        """The survey of two tables stacked."""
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
        )


def survey(table: Histograms, weights: np.ndarray) -> Survey:
    """Survey the rows of positive weight."""
    blocks = itertools.starmap(_survey_block, weighted_blocks(table, weights))
    return functools.reduce(Survey.merge, blocks)


def _survey_block(block: np.ndarray, weights: np.ndarray) -> Survey:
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
