"""What the methods that give a posterior share: the mode, and the Gaussian there."""

from typing import NamedTuple

import jax
import numpy as np

from bayesda._base.errors import check_whole
from bayesda._base.limits import check_memory
from bayesda._fitting import climbing
from bayesda._fitting.methods import em
from bayesda._fitting.options import Sampling
from bayesda._fitting.problem import Problem
from bayesda._fitting.record import Outcome
from bayesda._inference import laplace
from bayesda._inference.likelihood import Likelihood
from bayesda._inference.target import Target, make_target
from bayesda._model.affinity import from_pairs, pairs
from bayesda._model.prior import DEFAULT_PRIOR, Prior

_PRIOR_DRAWS = 100
_RIVAL = 3.0  # nats below the best mode, within which another may hold real mass


class Setup(NamedTuple):
    """A posterior, ready to be sampled."""

    likelihood: Likelihood
    target: Target
    gaussian: laplace.Gaussian
    peaks: list[laplace.Peak]  # highest first
    at_peak: bool
    restarts: int
    prior_draws: np.ndarray

    def outcome(self, draws: dict[str, np.ndarray], options: Sampling) -> Outcome:
        """The draws' mean, with each row's log-likelihood if it was asked for."""
        values = draws["affinity"]
        if options["log_likelihood"]:
            draws["log_likelihood"] = np.empty((*values.shape[:2], len(self.likelihood.table)))
            for at in np.ndindex(values.shape[:2]):
                rows = self.likelihood.pointwise(from_pairs(values[at]))
                draws["log_likelihood"][at] = rows * self.likelihood.weights
        mean = from_pairs(values.mean(axis=(0, 1)))
        return Outcome(mean, {"restarts": self.restarts}, draws=draws, prior_draws=self.prior_draws)


def set_up(problem: Problem, options: Sampling) -> Setup:
    """Run EM from several starts, and find the curvature at the best mode."""
    _check_size(problem, options)
    bins, prior, bounded = int(problem.used.sum()), options["prior"], options["bounded"]
    ours, restarts = isinstance(prior, Prior), options["restarts"]
    if restarts is None:  # as many as stay cheap beside the sampling
        restarts = int(np.clip(16_000 // bins**2, 0, 40))
    search = em.METHOD.defaults.copy()
    search.update(
        {"prior": prior if ours else DEFAULT_PRIOR, "start": options["start"], "restarts": restarts}
    )
    held = climbing.likelihood(problem, options["backend"])
    (likelihood,) = held.values
    with jax.enable_x64(True):
        target = make_target(likelihood, prior, bins, bounded=bounded)
        modes = climbing.modes(problem, held, search)
        least = -np.inf if bounded or not ours else modes[0].trace[-1] - _RIVAL
        rivals = [mode.affinity[pairs(bins)] for mode in modes if mode.trace[-1] > least]
        peaks = sorted((laplace.find_mode(target, x) for x in rivals), key=lambda x: x.potential)
        gaussian, peaked = laplace.approximate(
            target, likelihood, peaks[0].mode, dense=options["dense_mass"]
        )
    from_prior = target.prior_draws(problem.seed, _PRIOR_DRAWS, len(gaussian.mode))
    at_peak = peaks[0].converged and peaked
    return Setup(likelihood, target, gaussian, peaks, at_peak, restarts, from_prior)


def _check_size(problem: Problem, options: Sampling) -> None:
    check_whole("chains", options["chains"])
    check_whole("draws", options["draws"], least=8)
    kept, pointwise = int(options["chains"]) * int(options["draws"]), options["log_likelihood"]
    rows, bins = problem.table.shape
    check_memory(
        8 * kept * (3 * bins**2 + pointwise * rows),
        f"Keeping {kept:,} draws of {bins:,} × {bins:,} affinities"
        + pointwise * f" and {rows:,} log-likelihoods",
        "Ask for fewer draws, pool rare bins, or use method='em'",
    )
    size = len(pairs(problem.used.sum())[0])
    check_memory(
        options["dense_mass"] * 8 * 4 * size**2,
        f"A dense mass matrix over {size:,} affinities",
        "Pass dense_mass=False, pool rare bins, or use method='em'",
    )
