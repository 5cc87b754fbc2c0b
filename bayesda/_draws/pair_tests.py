"""Whether two bins go together more than chance would have them.

The null keeps each bin's own values, and so its abundance, and pairs them at random. The
statistic is the correlation on the log-ratio scale, whatever method gave Λ. There a row's level
has been taken out, so that closure does not link the minor bins; what is left of closure is
negative, and only positive correlations count.
"""

import functools
from typing import NamedTuple

import numpy as np

from bayesda._closed_forms.correlation import correlations, products
from bayesda._mixture.parameters import pairs
from bayesda._study.design import false_discovery
from bayesda._tables.histograms import Histograms
from bayesda._tables.scales import LogRatios, log_shares
from bayesda._tables.table import Table
from bayesda._tables.weights import weighted_blocks

#: A pair passes at this false discovery rate.
PASS = 0.05
_LEAST_SUPPORT = 5


class PairTests(NamedTuple):
    """One value for each pair."""

    support: np.ndarray  # rows that hold both bins
    q_value: np.ndarray


def test_pairs(
    table: Table, weights: np.ndarray | None, scale: LogRatios, units: int, bins: np.ndarray
) -> PairTests:
    """Test the pairs of some bins. At most ``units`` of the rows are independent."""
    gram, together, cubes, squared_weights = table.map(
        functools.partial(_sums, scale, bins), weights
    ).merged(_add)
    weight, upper = gram[0, 0], pairs(len(together))
    rows = min(weight, weight**2 / squared_weights, units)
    mean, square = gram[0, 1:] / weight, gram.diagonal()[1:] / weight
    third = cubes / weight - 3 * mean * square + 2 * mean**3
    skew = third / np.maximum(square - mean**2, 1e-30) ** 1.5
    z = correlations(gram)[upper] * np.sqrt(max(rows - 1, 0))
    p = _upper_tail(z, np.outer(skew, skew)[upper] / np.sqrt(rows))
    support = np.rint(together[upper]).astype(np.int64)
    return PairTests(support, false_discovery(np.where(support >= _LEAST_SUPPORT, p, 1.0)))


def _upper_tail(z: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """A gamma with the permutation distribution's first three moments.

    Rare bins make that distribution very skewed. A negative skew is taken as none, which is safe.
    """
    from scipy.special import gammaincc

    shape = 4 / np.maximum(skew, 1e-3) ** 2
    return np.asarray(gammaincc(shape, np.maximum(shape + z * np.sqrt(shape), 0)))


def _sums(
    scale: LogRatios, bins: np.ndarray, part: Histograms, weights: np.ndarray
) -> list[np.ndarray]:
    def of_block(block: np.ndarray, w: np.ndarray) -> list[np.ndarray]:
        logs, present = log_shares(block)
        masses, present = (x.take(bins, axis=1) for x in (scale.masses(logs, present), present))
        return [products(masses, w), present.T @ present, w @ masses**3, np.asarray(w @ w)]

    return functools.reduce(_add, (of_block(*x) for x in weighted_blocks(part, weights)))


def _add(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
    return [x + y for x, y in zip(first, second, strict=True)]
