"""Run EM on a problem, for the methods that are built on it."""

import functools
import operator
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesda._base.arrays import choose_backend
from bayesda._base.errors import check_between, check_whole, listing
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._fitting.options import Start, Stopping
from bayesda._fitting.problem import Problem
from bayesda._fitting.record import Outcome
from bayesda._inference import annealing, drivers
from bayesda._inference.drivers import Estimate
from bayesda._inference.estep import Statistics
from bayesda._inference.likelihood import Likelihood
from bayesda._inference.matrices import first_affinity
from bayesda._inference.modes import explore
from bayesda._model.prior import check_prior
from bayesda._tables.table import Held

if TYPE_CHECKING:
    from bayesda._fitting.methods.em import Options

_ROUGH = 5e-3  # nats an iteration, at which a climb that only explores may stop
_TEMPERED_ITERATIONS = 15
_IDLE = 0.02  # of an even share of the rows
_ROWS_TO_TELL = 10  # for each component; with fewer, chance leaves some idle
_FAR_ABOVE_ONE = 10.0


class Modes(NamedTuple):
    """Where EM ended."""

    estimates: list[Estimate]  # highest first
    restarts: int
    doubt: str | None = None  # that the first is the best
    diagnostics: Mapping[str, object] = MappingProxyType({})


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


def modes(problem: Problem, likelihood: Held[Likelihood], options: "Options") -> Modes:
    """Climb from the start, and then look further if the options ask for it."""
    prior, restarts, bins = check_prior(options["prior"]), options["restarts"], problem.used.sum()
    if restarts is None:
        restarts = annealing.default_moves(int(bins)) if options["search"] else 0
    check_whole("restarts", restarts, least=0)
    check_whole("seed", problem.seed, least=0)
    tol, max_iter = stopping(options)
    goal = drivers.goal(prior, tol * problem.survey.weight, max_iter, problem.used)
    goal = goal._replace(ceiling=0.0) if options["bounded"] else goal
    first = start(problem, options["start"])
    backend = choose_backend(options["backend"], getattr(problem.table, "platform", "cpu"))

    with track("EM iterations", None, show=problem.progress) as advance:

        def climb(start: np.ndarray, coolness: float = 1.0, *, rough: bool = False) -> Estimate:
            e_step = functools.partial(Likelihood.statistics, coolness=coolness)
            aim = goal._replace(tolerance=_ROUGH) if rough else goal
            return drivers.in_python(
                lambda affinity: likelihood.ask(e_step, Statistics.merge, [affinity])[0],
                start,
                aim if coolness == 1 else aim._replace(max_iter=_TEMPERED_ITERATIONS),
                advance=advance,
                backend=backend,
            )

        if not options["search"]:
            return Modes(explore(climb, first, restarts, problem.seed), restarts)
        found = annealing.search(climb, first, restarts, problem.seed)
    doubt = annealing.complaint(found)
    return Modes(found.modes, restarts, doubt, {"searches": found.ends})


def misfit(problem: Problem, likelihood: Held[Likelihood], affinity: np.ndarray) -> tuple[str, ...]:
    """A caution if the mixture has turned into a clustering of the rows."""
    names, signs = np.array(problem.table.names, object)[problem.used], []
    (sizes,) = likelihood.ask(Likelihood.sizes, operator.add, [affinity])
    idle = sizes < _IDLE * sizes.mean()
    if idle.any() and problem.survey.rows >= _ROWS_TO_TELL * len(names):
        signs.append(f"the components of {listing(names[idle])} take almost no rows")
    i, j = np.unravel_index(affinity.argmax(), affinity.shape)
    if affinity[i, j] > _FAR_ABOVE_ONE:
        signs.append(f"λ reaches {affinity[i, j]:.0f} for {names[i]!r} and {names[j]!r}")
    message = (
        f"{', and '.join(signs)}. The model does not suit these bins, so a large λ may mean that "
        "a bin is abundant, and not that two go together. Read the pairs from method='auto' with "
        "resamples=200; bounded=True at least keeps λ at or below 1"
    )
    return (message,) if signs else ()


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
