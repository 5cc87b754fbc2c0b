"""Cross-validate Λ: how far do pairs spread round their bins' levels, and what does that gain?

The counts of triples are sums over rows, so a fold costs only a short run of EM. Copies of a row,
and the rows of one subject, stay in one fold.
"""

import functools
from typing import TypedDict

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import softmax

from bayesda._base.precision import on_backend
from bayesda._mixture import em
from bayesda._mixture.effective_size import Sample
from bayesda._mixture.prior import HierarchicalPrior, Prior
from bayesda._mixture.triples import (
    TripleLikelihood,
    Triples,
    expected_triples,
    log_probabilities,
    row_means,
)

_FOLDS = 4
_LEAST_SPREAD = 0.03
#: Three tokens say little of how far below the rest a small λ lies. A wider prior would give such
#: pairs long tails, which a sampler explores slowly.
_MOST_SPREAD = 1.0
#: The search ends at a spread whose held-out log-likelihood is this many nats below the best.
_HOPELESS = 8.0
#: Each row is also fitted in the other folds. Where there is little to find, that multiplies the
#: variance of a sum over the folds by about this.
_REUSE = 2.0
_QUANTILES = 20
_TOLERANCE = 0.003  # nats
_MOST_ITERATIONS = 200


class HeldOut(TypedDict, total=False):
    """What cross-validation adds to a fit's diagnostics."""

    #: The ``nats`` by which Λ predicts three tokens from a held-out row better than the levels
    #: alone do, and the ``standard_error`` of that.
    held_out_gain: dict[str, float]
    #: If it chose the spread, some values of that which are equally likely.
    plausible_spreads: list[float]


def _keys(sample: Sample) -> np.ndarray:
    """Give each row a number that copies of it share, whatever the order of the rows and bins."""
    shares = sample.rows.shares
    sizes = sample.weights @ shares**2
    return np.asarray(np.round(shares @ sizes / sizes.mean(), 9))


class CrossValidation:
    """The folds of a sample, which remember their last fits so that the next can start there."""

    def __init__(
        self, sample: Sample, size: float, used: np.ndarray, start: float, backend: str
    ) -> None:
        """Split a sample from a table that is worth ``size`` triples. ``start`` is a typical λ."""
        self.rows, self.used, self.backend = sample.rows, used, backend
        weights = sample.weights * sample.balance
        self.weights = weights * (size * sample.sampled / weights.sum())
        units = _keys(sample) if sample.subjects is None else sample.subjects
        self.units = np.unique(units, return_inverse=True)[1]
        self.folds = [np.flatnonzero(self.units % _FOLDS == fold) for fold in range(_FOLDS)]
        self.counts = [expected_triples(self.rows.take(x), self.weights[x]) for x in self.folds]
        self.starts = [np.full((used.sum(), used.sum()), start)] * _FOLDS
        # At this spread, the pairs of even a very large table stay at their levels.
        triples_a_pair = self.weights.sum() / used.sum() ** 2
        self.least_spread = min(_LEAST_SPREAD, 0.1 / np.sqrt(triples_a_pair))

    def validate(self, prior: Prior) -> tuple[Prior, HeldOut]:
        """Give a prior a spread, if it has none. Return it, with its gain over the levels alone."""
        baseline = self._predict(HierarchicalPrior(prior.median, self.least_spread))
        found = HeldOut()
        if prior.spread is None:
            spreads, heights = self._search(prior, baseline)
            # The best spread alone would often be the least on a table that cannot tell, and the
            # intervals would then claim to know that no pair stands out.
            prior = HierarchicalPrior(prior.median, float(np.sqrt(softmax(heights) @ spreads**2)))
            below = np.cumsum(softmax(heights / _REUSE))
            levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
            found["plausible_spreads"] = np.interp(levels, below, spreads).tolist()
        gains = self._predict(prior) - baseline
        shares = self.weights / self.weights.sum()
        mean = shares @ gains
        by_unit = np.bincount(self.units, shares * (gains - mean))
        error = np.sqrt(_REUSE * by_unit @ by_unit)
        found["held_out_gain"] = {"nats": float(mean), "standard_error": float(error)}
        return prior, found

    def _search(self, prior: Prior, baseline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return some spreads whose roots are evenly spaced, and their held-out log-likelihoods."""
        doublings = round(np.log2(_MOST_SPREAD / self.least_spread))
        spreads, heights = [self.least_spread], [self.weights @ baseline]
        for spread in np.geomspace(self.least_spread, _MOST_SPREAD, doublings + 1)[1:]:
            spreads.append(spread)
            heights.append(self.weights @ self._predict(HierarchicalPrior(prior.median, spread)))
            if heights[-1] < max(heights) - _HOPELESS:
                break
        fine = np.linspace(np.sqrt(spreads[0]), np.sqrt(spreads[-1]), 200) ** 2
        return fine, PchipInterpolator(np.log(spreads), heights)(np.log(fine))

    def _predict(self, prior: Prior) -> np.ndarray:
        """Return each row's log-likelihood, under the Λ that is fitted to the other folds."""
        objective = em.make_objective(prior, _TOLERANCE, _MOST_ITERATIONS, self.used)
        objective = objective._replace(ceiling=0.0)
        found = np.zeros(len(self.weights))
        for fold, numbers in enumerate(self.folds):
            others = self.counts[:fold] + self.counts[fold + 1 :]
            likelihood = TripleLikelihood(functools.reduce(Triples.plus, others), self.backend)
            affinity = em.in_python(
                likelihood.statistics, self.starts[fold], objective, backend=self.backend
            ).affinity
            self.starts[fold] = affinity
            logs = on_backend(self.backend, log_probabilities, affinity)
            found[numbers] = row_means(logs, self.rows.take(numbers))
        return found
