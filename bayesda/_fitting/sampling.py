"""What the methods that give a posterior share: the mode, and the Gaussian there."""

from typing import NamedTuple

import numpy as np

from bayesda._base.errors import check_whole
from bayesda._base.limits import check_memory
from bayesda._base.precision import working
from bayesda._fitting import climbing
from bayesda._fitting.methods import em
from bayesda._fitting.options import Sampling
from bayesda._fitting.problem import Problem
from bayesda._fitting.record import Outcome
from bayesda._inference import laplace
from bayesda._inference.likelihood import Likelihood
from bayesda._inference.target import Target, make_target
from bayesda._kernels.callback import lend_cores
from bayesda._model.affinity import from_pairs, pairs
from bayesda._model.prior import DEFAULT_PRIOR, Prior

_PRIOR_DRAWS = 100


class Setup(NamedTuple):
    """A posterior, ready to be sampled."""

    likelihood: Likelihood
    target: Target
    basins: list[laplace.Basin]  # heaviest first
    found: Outcome  # all that is known before any draw

    def outcome(self, draws: dict[str, np.ndarray], options: Sampling) -> Outcome:
        """The draws' mean, with each row's log-likelihood if it was asked for."""
        values = draws["affinity"]
        if options["log_likelihood"]:
            draws["log_likelihood"] = np.empty((*values.shape[:2], len(self.likelihood.table)))
            for at in np.ndindex(values.shape[:2]):
                rows = self.likelihood.pointwise(from_pairs(values[at]))
                draws["log_likelihood"][at] = rows * self.likelihood.weights
        return self.found._replace(affinity=from_pairs(values.mean(axis=(0, 1))), draws=draws)


def set_up(problem: Problem, options: Sampling) -> Setup:
    """Search for the modes, and weigh those that rival the best."""
    _check_size(problem, options)
    bins, prior = int(problem.used.sum()), options["prior"]
    search = em.METHOD.defaults | em.Options(
        prior=prior if isinstance(prior, Prior) else DEFAULT_PRIOR,
        start=options["start"],
        restarts=options["restarts"],
        bounded=options["bounded"],
        backend=options["backend"],
        search=True,
    )
    held = climbing.likelihood(problem, options["backend"])
    (likelihood,) = held.values
    lend_cores()
    with working(likelihood.backend):
        target = make_target(likelihood, prior, bins, bounded=options["bounded"])
        modes = climbing.modes(problem, held, search)
        starts = [mode.affinity[pairs(bins)] for mode in modes.estimates]
        basins = laplace.basins(target, likelihood, starts, dense=options["dense_mass"])
        best = from_pairs(np.asarray(target.transform(basins[0].gaussian.mode)))
        prior_draws = target.prior_draws(problem.seed, _PRIOR_DRAWS, len(starts[0]))
    found = Outcome(
        best,
        {"restarts": modes.restarts},
        failure=modes.doubt,
        cautions=climbing.misfit(problem, held, best),
        prior_draws=prior_draws,
        diagnostics={**modes.diagnostics, "mode_shares": [basin.share for basin in basins]},
    )
    return Setup(likelihood, target, basins, found)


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
