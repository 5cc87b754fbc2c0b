"""Measure each bin against the typical bin of its row, for the tests of single bins and of pairs.

Shares must sum to 1, so whatever happens to some bins shows in all the others. Logarithms would
turn that into a shift that could be taken out, but they cannot take zeros. So each count x is
replaced by the chance that its bin would still be seen if the row were thinned at the rate p:

    f = 1 − (1 − p)ˣ,    p = (the bin's rate) / (the row's level).

The mean of f does not depend on a row's depth, and neither one large count nor a zero can dominate
it. A bin's rate puts its usual positive count near f = ½. A row's level is the one at which its
bins are, on the whole, seen as often as in other rows. Every bin has the same say in that, however
abundant it is. For amounts that are not counts, f = 1 − exp(−p x).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

_HALF = 0.7  # about log 2, so that f = ½ at the bin's geometric mean
# Newton's method takes this many steps.
_STEPS = 6
_SHALLOW = 0.05  # no bin's rate is above this quantile of the rows' levels
_HIGHEST_RATE = 1 - 1e-9


class Levelled(NamedTuple):
    """A table in which the rows' levels have been taken out."""

    chances: np.ndarray  # f, with axes (row, bin)
    slopes: np.ndarray  # how each bin's mean f changes with the log of its abundance
    levels: np.ndarray  # of the rows, as multiples of their totals


def levelled(cells: sparse.csr_array, weights: np.ndarray, *, counts: bool) -> Levelled:
    """Find the rows' levels, and each cell's chance of being seen. No row may be empty."""
    rows, bins = cells.shape
    row = np.repeat(np.arange(rows), np.diff(cells.indptr))
    column = cells.indices
    weights = weights / weights.sum()
    log_amounts = np.log(cells.data)
    cell_weights = weights[row]
    prevalence = np.maximum(np.bincount(column, cell_weights, bins), np.finfo(float).tiny)

    def thinned(log_levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's f, and each bin's mean slope."""
        usual = np.bincount(column, cell_weights * (log_amounts - log_levels[row]), bins)
        log_rates = np.log(_HALF) - usual / prevalence
        if counts:  # Thinning cannot add counts, so no rate is above a shallow row's level.
            shallow = np.quantile(log_levels, _SHALLOW, weights=weights, method="inverted_cdf")
            rates = np.exp(np.minimum(log_rates, shallow))[column] / np.exp(log_levels)[row]
            chances, slopes = _of_counts(cells.data, rates)
        else:
            chances, slopes = _of_amounts(log_amounts + log_rates[column] - log_levels[row])
        return chances, np.bincount(column, cell_weights * slopes, bins)

    log_levels = np.log(cells.sum(axis=1))
    for _ in range(_STEPS):
        chances, slopes = thinned(log_levels)
        seen = np.bincount(row, chances, rows)
        log_levels += np.clip((seen - weights @ seen) / max(slopes.sum(), 1e-9), -1, 1)
    chances, slopes = thinned(log_levels)
    dense = sparse.csr_array((chances, cells.indices, cells.indptr), cells.shape).toarray()
    return Levelled(dense, slopes, np.exp(log_levels) / cells.sum(axis=1))


def _of_counts(counts: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return f, and its derivative with respect to log p."""
    rates = np.minimum(rates, _HIGHEST_RATE)
    others_missed = np.exp((counts - 1) * np.log(1 - rates))
    return 1 - others_missed * (1 - rates), counts * rates * others_missed


def _of_amounts(log_expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return f and its derivative for amounts that are not counts, given log(p x)."""
    expected = np.exp(np.minimum(log_expected, 6))  # past which f is 1 to the last digit
    missed = np.exp(-expected)
    return 1 - missed, expected * missed
