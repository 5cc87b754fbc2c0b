"""How many independent triples of tokens a table is worth.

A sharpened fit reads each row through the expected outcomes of three tokens. That is a composite
likelihood: its maximum is sound, but its curvature does not say how sure the fit is. An expected
count varies less than a drawn one, and rows from one subject vary together. So the counts are
scaled to an effective size, as Rao and Scott (1981) do for the tables of a survey.

For two bins a and b, let X be the number of tokens of a times the number of tokens of b. Given a
row q, its mean is 6 qₐqᵦ. The effective size is the number of independent triples whose mean X
would vary as much as the table's mean of 6 qₐqᵦ does.
"""

import numpy as np

#: Rows that are all alike have no variance, and would otherwise be worth any number of triples.
_MOST_FOR_A_ROW = 50.0
#: In the mean over pairs, a pair's weight is its variance to this power. Equal weights would trust
#: rare pairs, whose variances a small table understates.
_EMPHASIS = 0.25
#: That emphasis makes the size a little too small. With this factor, 90% intervals covered about
#: 90% on the design tables of ``benchmarks/sharpened.py``.
_CALIBRATION = 1.15
_NEGLIGIBLE = 1e-100  # a pair whose variance in one triple is below this is left out


def effective_size(
    shares: np.ndarray,
    weights: np.ndarray,
    balance: np.ndarray,
    subjects: np.ndarray | None,
    sampled: float,
) -> float:
    """Return the effective number of triples in a table.

    Args:
        shares: Sharpened rows, of shape (rows, N).
        weights: How many rows of the table each one stands for.
        balance: The weight that sharpening gives to each.
        subjects: A number for each row's subject, or ``None`` if the rows are independent.
        sampled: The share of the table's weight that these rows hold.
    """
    balance = balance / (weights @ balance)
    in_mean = weights * balance  # these sum to 1
    mean = _products(shares, shares, in_mean)
    twice = _products(shares**2, shares, in_mean)
    of_one_triple = (mean + twice + twice.T) / 6 - mean**2  # the variance of X / 6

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
