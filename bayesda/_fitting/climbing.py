"""Run EM on a problem, for the methods that are built on it."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from bayesda._base.errors import check_between, check_whole
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._fitting.options import Start, Stopping
from bayesda._fitting.problem import Problem
from bayesda._fitting.record import Outcome
from bayesda._inference import drivers
from bayesda._inference.drivers import Estimate
from bayesda._inference.estep import Statistics
from bayesda._inference.likelihood import Likelihood
from bayesda._inference.matrices import first_affinity
from bayesda._inference.modes import explore
from bayesda._model.prior import check_prior
from bayesda._tables.table import Held

if TYPE_CHECKING:
    from bayesda._fitting.methods.em import Options


def likelihood(problem: Problem, backend: str) -> Held[Likelihood]:
    """Encode each part of the table, once, over the used bins."""
    bins, held_here = int(problem.used.sum()), problem.survey.cells * problem.table.local
    check_memory(
        8 * 60 * bins**2 + 5 * held_here * (problem.encoding.likelihood == "counts"),
        f"EM on {len(problem.table):,} rows of {bins:,} bins",
        "Pool rare bins (top=, --top), use method='profiles', or pass a Dask array",
    )
    encode = functools.partial(
        Likelihood, encoding=problem.encoding, used=problem.used, backend=backend
    )
    return problem.table.map(encode, problem.weights)


def modes(problem: Problem, likelihood: Held[Likelihood], options: "Options") -> list[Estimate]:
    """The modes that EM finds, highest first."""
    prior, restarts = check_prior(options["prior"]), options["restarts"] or 0
    check_whole("restarts", restarts, least=0)
    check_whole("seed", problem.seed, least=0)
    tol, max_iter = stopping(options)
    goal = drivers.goal(prior, tol * problem.survey.weight, max_iter, problem.used)

    def statistics(affinity: np.ndarray) -> Statistics:
        return likelihood.ask(Likelihood.statistics, Statistics.merge, [affinity])[0]

    with track("EM iterations", None, show=problem.progress) as advance:
        climb = functools.partial(drivers.in_python, statistics, goal=goal, advance=advance)
        return explore(climb, start(problem, options["start"]), restarts, problem.seed)


def stopping(options: Stopping) -> tuple[float, int]:
    """The tolerance and the most iterations, checked."""
    check_between("tol", options["tol"])
    check_whole("max_iter", options["max_iter"])
    return float(options["tol"]), int(options["max_iter"])


def start(problem: Problem, given: Start) -> np.ndarray:
    """The first Λ of the used bins."""
    if not isinstance(given, str):
        return first_affinity(given, problem.table.names)[np.ix_(problem.used, problem.used)]
    if given != "moments":
        raise ValueError(f"start must be 'moments', a number or a matrix, not {given!r}")
    return problem.moments()


def outcome(estimate: Estimate) -> Outcome:
    """An iteration's end, as a method returns it."""
    failure = drivers.complaint(estimate.status, len(estimate.trace))
    return Outcome(estimate.affinity, trace=estimate.trace, failure=failure)
