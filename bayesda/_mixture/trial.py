"""Does the model describe a table's rows as they are? A short trial fit decides."""

import numpy as np

from bayesda._mixture.em import in_python, make_objective
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.modes import signs_of_clustering
from bayesda._mixture.predictive import OF_BINS, predictive_check
from bayesda._mixture.prior import HierarchicalPrior
from bayesda._mixture.sharpening import Sharpening
from bayesda._tables.histograms import Histograms

_SPREAD = 1.5  # of the prior
_MOST_ITERATIONS = 40
_TOLERANCE = 0.01  # nats
_REPLICATES = 40
_TOLERATED_MISFIT = 0.05  # as a share of the statistic, beyond what chance explains


def trial_fit(table: Histograms, encoding: Encoding, used: np.ndarray, backend: str) -> np.ndarray:
    """Run EM briefly on whole rows, and return Λ.

    The prior is narrow, and λ is at most 1. A freer Λ could imitate bins of unequal size.
    """
    ones = np.ones(len(table))
    typical = Sharpening.none(table.dense()[:, used], ones, are_counts=False).typical_affinity
    # The levels play no part. The prior is hierarchical so that EM compiles once for the whole fit.
    prior = HierarchicalPrior(typical, _SPREAD, levels=0.01)
    objective = make_objective(prior, _TOLERANCE, _MOST_ITERATIONS, used)
    likelihood = Likelihood(table, ones, encoding, used, backend)
    start = np.full((used.sum(), used.sum()), typical)
    bounded = objective._replace(ceiling=0.0)
    return in_python(likelihood.statistics, start, bounded, backend=likelihood.backend).affinity


def misfit(
    table: Histograms, encoding: Encoding, used: np.ndarray, backend: str, affinity: np.ndarray
) -> str | None:
    """Say how the model under Λ fails to describe the rows, or return ``None`` if it does not fail.

    The rows are compared with tables drawn from the model. The size of the difference decides, and
    not its p-value, because a large table shows even a difference that does no harm.
    """
    check = predictive_check(table, encoding, used, [affinity] * _REPLICATES, seed=0)
    observed = check["observed"]
    expected = (check["lower"] + check["upper"]) / 2
    chance = check["upper"] - check["lower"]  # about four standard deviations
    gaps = observed - expected
    # A replicate has the noise that Λ was fitted to, as well as its own. So it varies more.
    gaps[list(OF_BINS)] = gaps[list(OF_BINS)].clip(lower=0)
    excess = gaps.abs() - chance
    sizes = (excess / np.maximum(observed, expected)).fillna(0)
    if sizes.max() > _TOLERATED_MISFIT:
        worst = sizes.idxmax()
        return f"the {worst} is {observed[worst]:.3g}, where the model gives {expected[worst]:.3g}"
    names = np.array(table.names, object)[used]
    likelihood = Likelihood(table, np.ones(len(table)), encoding, used, backend)
    return signs_of_clustering(affinity, likelihood.sizes(affinity), names, len(table))
