"""Does the model describe a table's rows as they are? A short trial fit decides."""

import numpy as np

from bayesda._mixture.em import in_python, make_objective
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.modes import signs_of_clustering
from bayesda._mixture.predictive import predictive_check
from bayesda._mixture.prior import DEFAULT_MEDIAN, DEFAULT_PRIOR
from bayesda._tables.histograms import Histograms

_MOST_ITERATIONS = 40
_TOLERANCE = 0.01  # nats
_REPLICATES = 40
_TOLERATED_MISFIT = 0.05  # as a share of the statistic, beyond what chance explains


def trial_fit(table: Histograms, encoding: Encoding, used: np.ndarray, backend: str) -> np.ndarray:
    """Run EM briefly on whole rows, and return Λ."""
    likelihood = Likelihood(table, np.ones(len(table)), encoding, used, backend)
    objective = make_objective(DEFAULT_PRIOR, _TOLERANCE, _MOST_ITERATIONS)
    start = np.full((used.sum(), used.sum()), DEFAULT_MEDIAN)
    return in_python(likelihood.statistics, start, objective, backend=likelihood.backend).affinity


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
    excess = (observed - expected).abs() - chance
    sizes = (excess / np.maximum(observed, expected)).fillna(0)
    if sizes.max() > _TOLERATED_MISFIT:
        worst = sizes.idxmax()
        return f"the {worst} is {observed[worst]:.3g}, where the model gives {expected[worst]:.3g}"
    names = np.array(table.names, object)[used]
    likelihood = Likelihood(table, np.ones(len(table)), encoding, used, backend)
    return signs_of_clustering(affinity, likelihood.sizes(affinity), names, len(table))
