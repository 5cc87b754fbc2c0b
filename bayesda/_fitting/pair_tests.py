"""Test whether two bins go together more than chance, and the constant sum, would have them.

The statistic is the correlation rᵢⱼ of two bins, once the rows' levels are out (see ``levels``).
It is the same whatever method gave Λ. A level can only be estimated from the bins themselves, and
its error moves every bin by its slope bᵢ. So unrelated bins have

    rᵢⱼ = (aᵢ + aⱼ) bᵢ bⱼ,

where aᵢ says how bin i varies with that error. If each bin is unrelated to most others, a median
polish finds the aᵢ, and a pair is tested by how far it lies above them. SparCC (Friedman and Alm,
2012) makes the same assumption. Only positive correlations count.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesda._mixture.parameters import pairs
from bayesda._study.design import false_discovery
from bayesda._tables.counts import as_counts, without_traces
from bayesda._tables.levels import levelled
from bayesda._tables.sampling import sample_rows
from bayesda._tables.table import Table

#: A pair passes at this false discovery rate.
PASS = 0.05
#: With fewer bins than this, any correlation could be due to the constant sum.
FEWEST_BINS = 5
# A pair is tested only if so many rows, or subjects, hold both bins.
_LEAST_SUPPORT = 5
# A large table is tested on a sample of its rows, which has about so many cells, within limits.
_SAMPLE_CELLS, _LEAST_SAMPLE, _LARGEST_SAMPLE = 2**20, 4000, 8000
_POLISHES = 15
# Past this, the products take most of a fit's time, and are in single precision. That moves a
# q-value by about a hundred-thousandth of itself.
_MANY_BINS = 500
# A pair within this many standard errors of zero is taken to have informed the aᵢ.
_UNRELATED = 2.0
_DOUBT = 0.25  # the relative error that is allowed for in (aᵢ + aⱼ) bᵢ bⱼ, which is a linearisation


class PairTests(NamedTuple):
    """The tests of all pairs of some bins."""

    support: np.ndarray  # for each pair, the rows that hold both bins
    q_value: np.ndarray
    units: int  # the number of independent rows or subjects


def test_pairs(
    table: Table, weights: np.ndarray | None, subjects: np.ndarray | None, bins: np.ndarray
) -> PairTests:
    """Test the pairs of some bins. Each row's subject is a number, and a subject counts once."""
    most = min(max(_SAMPLE_CELLS // len(bins), _LEAST_SAMPLE), _LARGEST_SAMPLE)
    rows, weights = sample_rows(table, weights, most)
    sample = table.take(rows)
    counts = as_counts(sample)
    cells = without_traces((counts or sample).cells())[:, bins]
    filled = np.diff(cells.indptr) > 0
    cells = cells[np.flatnonzero(filled)]
    weights = weights[filled]
    present = (cells > 0).astype(np.float32).toarray()
    together = _products(present)  # for each pair, the rows that hold both bins
    support = together  # and the independent units that do
    size = min(max(weights.sum(), 1), _effective_count(weights))
    if subjects is not None:
        unit = np.unique(subjects[rows][filled], return_inverse=True)[1]
        weights = weights / np.bincount(unit)[unit]
        size = min(size, _effective_count(np.bincount(unit, weights)))
        members = sparse.csr_array((np.ones(len(unit), np.float32), (unit, np.arange(len(unit)))))
        held = (members @ present > 0).astype(np.float32)
        support = np.minimum(together, _products(held))

    q, upper = np.ones(together.shape), pairs(len(bins))
    chances, slopes, _ = levelled(cells, weights, counts=counts is not None)
    varies = (np.ptp(chances, axis=0) > 1e-9) & (slopes > 0)
    testable = np.flatnonzero(varies & (support.diagonal() >= _LEAST_SUPPORT))
    if len(testable) >= FEWEST_BINS:
        i, j = np.nonzero(np.triu(support[np.ix_(testable, testable)] >= _LEAST_SUPPORT, 1))
        values = chances.take(testable, axis=1)
        z = _z_scores(values, slopes[testable], weights / weights.sum(), size, (i, j))
        tails = map(math.erfc, (z / math.sqrt(2)).tolist())  # SciPy's would be slow to import.
        p = np.fromiter(tails, float, len(z)) / 2
        # The pairs that were not tested count as p-values of 1.
        all_to_tested = len(upper[0]) / max(len(p), 1)
        q[testable[i], testable[j]] = np.minimum(false_discovery(p) * all_to_tested, 1)
    return PairTests(together[upper].astype(np.int64), q[upper], round(size))


def _effective_count(weights: np.ndarray) -> float:
    """Return how many equal weights would give a mean as precise as these do."""
    return float(1 / np.sum((weights / weights.sum()) ** 2))


def _z_scores(
    values: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
    size: float,
    tested: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """Return how far the correlations of some pairs of columns are above chance, as z-scores."""
    precision = np.float32 if len(slopes) > _MANY_BINS else np.float64
    scores = (values - weights @ values).astype(precision)
    weights = weights.astype(precision)
    spreads = np.sqrt(weights @ scores**2)
    scores /= spreads
    weighted = scores * np.sqrt(weights)[:, None]
    correlations = _products(weighted)
    slopes = slopes / spreads
    expected = _due_to_levels(correlations, slopes)
    excess = correlations - expected
    doubt = (_DOUBT * expected) ** 2
    is_unrelated = excess**2 < _UNRELATED**2 * (1 / size + doubt)
    variance = (1 + _variance_of_polish(is_unrelated, slopes)[tested]) / size
    excess, doubt = excess[tested], doubt[tested]

    # Each pair gets two scores, and keeps the lower. The first is for the null in which the two
    # bins' values are paired at random. The second has a robust variance, which allows for rows
    # that are noisier than others in all their bins at once.
    skews = np.einsum("ri,ri,ri->i", weighted, weighted, scores).astype(float)
    skew = skews[tested[0]] * skews[tested[1]] / np.sqrt(size)
    shuffled = _without_skew(excess / np.sqrt(variance + doubt), skew)
    of_products = np.maximum(_products(weighted * scores)[tested] - correlations[tested] ** 2, 1)
    robust = excess / np.sqrt(variance * of_products + doubt)
    return np.asarray(np.minimum(shuffled, robust))


def _products(columns: np.ndarray) -> np.ndarray:
    return np.asarray(columns.T @ columns)


def _due_to_levels(correlations: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Fit (aᵢ + aⱼ) bᵢ bⱼ to the correlations off the diagonal, by Tukey's median polish."""
    bins = len(slopes)
    both_slopes = np.outer(slopes, slopes)
    ratios = np.clip(correlations / both_slopes, -1e30, 1e30).astype(correlations.dtype)
    effects = np.zeros(bins, ratios.dtype)
    np.fill_diagonal(ratios, np.inf)  # It then sorts last, and is left out of each row's median.
    lower, upper = (bins - 2) // 2, (bins - 1) // 2
    for _ in range(_POLISHES):
        rest = ratios - effects
        rest.partition(lower, axis=1)
        medians = (rest[:, lower] + rest[:, upper:].min(axis=1)) / 2
        effects = (effects + medians) / 2
    return np.asarray((effects[:, None] + effects) * both_slopes)


def _variance_of_polish(is_unrelated: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the variance of the fitted (aᵢ + aⱼ) bᵢ bⱼ, in units of one correlation's.

    aᵢ is a median of N − 1 ratios, and only those of unrelated bins pin it down. Each of those has
    an error in proportion to 1 / (bᵢ bₖ). So a few steady bins that move together cannot be called
    linked if all the bins to compare them with are noisy. The usual π/2 for a median is rounded
    up to 2, since the aₖ are estimates too.
    """
    np.fill_diagonal(is_unrelated, False)
    precision = np.maximum(is_unrelated @ slopes, slopes.min())
    per_bin = 2 * (len(slopes) - 1) / precision**2  # the variance of aᵢ, times bᵢ²
    one_side = np.outer(per_bin, slopes**2)
    return np.asarray(one_side + one_side.T)


def _without_skew(z: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Turn a standardised gamma variable into a normal score, as Wilson and Hilferty do.

    Rare bins make a correlation very skewed. A negative skew is taken as none, which is safe.
    """
    skew = np.maximum(skew, 1e-3)
    return np.asarray(6 / skew * (np.cbrt(1 + z * skew / 2) - 1) + skew / 6)
