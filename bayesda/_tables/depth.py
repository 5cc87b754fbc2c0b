"""Samples with far fewer counts than the rest."""

import operator

import numpy as np

from bayesda._tables.histograms import Histograms
from bayesda._tables.table import Table

#: A row is shallow if the median row's total is more than this many times its own.
SHALLOWER = 50


def shallow_rows(table: Table) -> np.ndarray:
    """Their positions. Only a table of whole numbers has any."""
    totals = np.concatenate(table.map(_totals).merged(operator.add))
    return np.flatnonzero(SHALLOWER * totals < np.median(totals))


def _totals(part: Histograms, _weights: object) -> list[np.ndarray]:
    """NaN for a block that does not hold counts, which spoils the median."""
    return [totals * (1 if (x == np.rint(x)).all() else np.nan) for x, totals in part.entries()]
