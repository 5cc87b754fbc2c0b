"""Count a table's triples of tokens, and work out how many independent ones they are worth.

A sharpened fit reads each row through the expected outcomes of three tokens. That is a composite
likelihood: its maximum is sound, but its curvature does not say how sure the fit is. An expected
count varies less than a drawn one, and rows from one subject vary together. So the counts are
scaled to an effective size, as Rao and Scott (1981) do for the tables of a survey.

For two bins a and b, let X be the number of tokens of a times the number of tokens of b. Given a
row q, its mean is 6 qₐqᵦ. The effective size is the number of independent triples whose mean X
would vary as much as the table's mean of 6 qₐqᵦ does.
"""

import functools
from typing import NamedTuple, Self

import numpy as np

from bayesda._mixture.sharpening import Sharpened, Sharpening
from bayesda._mixture.triples import Triples, expected_triples
from bayesda._tables.histograms import Histograms
from bayesda._tables.sampling import rows_to_judge, weighted_blocks
from bayesda._tables.table import Table, map_parts

#: Rows that are all alike have no variance, and would otherwise be worth any number of triples.
_MOST_FOR_A_ROW = 50.0
#: In the mean over pairs, a pair's weight is its variance to this power. Equal weights would trust
#: rare pairs, whose variances a small table understates.
_EMPHASIS = 0.25
#: That emphasis makes the size a little too small. With this factor, 90% intervals covered about
#: 90% on the design tables of ``benchmarks/sharpened.py``.
_CALIBRATION = 1.15
_NEGLIGIBLE = 1e-100  # a pair whose variance in one triple is below this is left out


def count_triples(
    table: Table, weights: np.ndarray | None, sharpening: Sharpening, used: np.ndarray, size: float
) -> Triples:
    """Return each outcome's expected count among ``size`` triples from a table, in one pass."""
    of_part = functools.partial(_count_in_part, sharpening=sharpening, used=used)
    counts = map_parts(table, of_part, weights).reduce(Triples.plus)
    return counts.times(size / counts.total)


def _count_in_part(
    part: Histograms, weights: np.ndarray, sharpening: Sharpening, used: np.ndarray
) -> Triples:
    def of_block(block: np.ndarray, weights: np.ndarray) -> Triples:
        rows = sharpening(block[:, used])
        return expected_triples(rows, weights * sharpening.weights(rows))

    return functools.reduce(Triples.plus, (of_block(*x) for x in weighted_blocks(part, weights)))


class Sample(NamedTuple):
    """As many of a table's rows as can be made dense, sharpened."""

    rows: Sharpened
    weights: np.ndarray  # how many rows of the table each one stands for
    balance: np.ndarray  # the weight that sharpening gives to each
    subjects: np.ndarray | None  # a number for each row's subject
    sampled: float  # the share of the table's weight that these rows hold

    @classmethod
    def of(
        cls,
        table: Table,
        weights: np.ndarray | None,
        subjects: np.ndarray | None,
        sharpening: Sharpening,
        used: np.ndarray,
    ) -> Self:
        """Sample a table, and sharpen the rows in its ``used`` bins."""
        total = len(table) if weights is None else weights.sum()
        numbers, weights = rows_to_judge(table, weights)
        rows = sharpening(table.take(numbers).dense()[:, used])
        subjects = None if subjects is None else subjects[numbers]
        balance = sharpening.weights(rows)
        return cls(rows, weights, balance, subjects, weights.sum() / total)


def effective_size(sample: Sample) -> float:
    """Return the effective number of triples in the table that a sample comes from."""
    rows, weights, balance, subjects, sampled = sample
    balance = balance / (weights @ balance)
    in_mean = weights * balance  # these sum to 1
    repeated, distinct = map(np.asarray, expected_triples(rows, in_mean))
    twice = (repeated + repeated.T) / 3  # the chance of a, a, b or of b, b, a
    mean = distinct + twice
    of_one_triple = (mean + twice) / 6 - mean**2  # the variance of X / 6

    shares = rows.shares / np.sqrt(1 - rows.token)  # Their products are the chances of a then b.
    in_variance = weights * balance**2
    of_sample = (
        _products(shares**2, shares**2, in_variance)
        - 2 * mean * _products(shares, shares, in_variance)
        + mean**2 * in_variance.sum()
    )
    of_table = sampled * of_sample
    size = _ratio(of_one_triple, of_table)
    if subjects is not None:
        # A sample of the rows has more noise from its rows than the table, but no more from its
        # subjects.
        of_subjects = _between_subjects(shares, in_mean, mean, subjects) - of_sample + of_table
        size = min(size, _ratio(of_one_triple, of_subjects))
    return min(size, _MOST_FOR_A_ROW * weights.sum() / sampled)


def _products(left: np.ndarray, right: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray((left.T * weights) @ right)


def _between_subjects(
    shares: np.ndarray, weights: np.ndarray, mean: np.ndarray, subjects: np.ndarray
) -> np.ndarray:
    """Return the variance of the mean of qₐqᵦ, if whole subjects are what was drawn."""
    order = np.argsort(subjects, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(subjects[order])) + 1)
    variance = np.zeros_like(mean)
    for rows in groups:
        total = _products(shares[rows], shares[rows], weights[rows])
        variance += (total - weights[rows].sum() * mean) ** 2
    return variance * len(groups) / max(len(groups) - 1, 1)


def _ratio(of_one_triple: np.ndarray, of_table: np.ndarray) -> float:
    """Return how many triples a table is worth, from each pair's variance in one triple and in it.

    That is the inverse of a weighted mean of the pairs' design effects.
    """
    varies = np.triu(of_one_triple > _NEGLIGIBLE, 1)
    if not varies.any():
        return np.inf
    effects = of_table[varies] / of_one_triple[varies]
    effect = np.average(effects, weights=of_one_triple[varies] ** _EMPHASIS)
    return float(_CALIBRATION / effect) if effect > 0 else np.inf
