"""The methods that fit the paper's mixture: their options checked, and ``_mixture`` called."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from bayesda._base.arrays import choose_backend
from bayesda._base.errors import check_between, check_whole
from bayesda._base.limits import check_memory
from bayesda._base.precision import working
from bayesda._base.progress import track
from bayesda._fitting.estimate import Estimate
from bayesda._fitting.options import (
    EM,
    EM_DEFAULTS,
    SAMPLING_DEFAULTS,
    LiteralEM,
    MethodOptions,
    Model,
    Nuts,
    Sampling,
    Start,
    Stopping,
    sharpened_defaults,
)
from bayesda._fitting.problem import Problem
from bayesda._fitting.sharpen import misfit
from bayesda._kernels.callback import lend_cores
from bayesda._mixture import em_literal, modes
from bayesda._mixture.e_step import Statistics
from bayesda._mixture.em import Solution, complaint, in_python, make_goal
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.ground_cost import cost_of
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.parameters import Mixture, first_affinity, from_pairs, pairs, with_unused
from bayesda._mixture.prior import Prior, check_prior
from bayesda._mixture.triples import TripleLikelihood
from bayesda._tables.histograms import HeldHere
from bayesda._tables.table import Held

if TYPE_CHECKING:  # these bring NumPyro, which EM does not need
    from bayesda._mixture.laplace import Basin
    from bayesda._mixture.posterior import Target

_AnyLikelihood: TypeAlias = Likelihood | TripleLikelihood

_BLEND_RESOLUTION = 30.0
_ROUGH = 5e-3  # nats an iteration, at which a run that only explores may stop
_TEMPERED_ITERATIONS = 15
_COLLAPSED = 0.05  # an effective sample size below this share of the rows
_PRIOR_DRAWS = 100
_SHARPEN = (
    "The rows were read whole. With sharpen=True (--sharpen) the model has one mode, even on a "
    "table that it does not describe"
)
_NO_PEAK = (
    "the fit did not converge to a peak of the posterior, so the Laplace approximation is not "
    "reliable. Use a tighter prior, or method='nuts'"
)


def em(problem: Problem, options: EM) -> Estimate:
    """Accelerated EM."""
    likelihood = _likelihood(problem, options["backend"])
    (best, *_), found = _find_modes(problem, likelihood, options)
    return found.updated(
        trace=best.trace,
        failure=complaint(best.status, len(best.trace)) or _advised(found.failure, problem),
        cautions=_clustering_caution(problem, likelihood, best.affinity),
    )


def blend(problem: Problem, _: object) -> Estimate:
    """The mean of the moments' ground cost and that of EM on coarse counts."""
    coarse = Encoding("counts", resolution=problem.encoding.resolution or _BLEND_RESOLUTION)
    found = em(dataclasses.replace(problem, encoding=coarse), EM_DEFAULTS)
    cost = (cost_of(found.space.mixture().affinity) + cost_of(problem.moments())) / 2
    options = {**EM_DEFAULTS, **found.options, "em_resolution": coarse.resolution, "sharpen": False}
    return found.updated(space=problem.estimate(np.exp(-cost)).space, options=options, cautions=())


def literal_em(problem: Problem, options: LiteralEM) -> Estimate:
    """Section 3.3 of the paper, as printed."""
    if problem.encoding.likelihood != "proportions":
        raise ValueError("em-literal is the paper's algorithm, which takes only proportions")
    stopping, first, (table,) = (
        _stopping(options),
        _start(problem, options["start"]),
        problem.table.parts,
    )
    check_memory(32 * len(table) * table.width, "em-literal", "Use method='em', which streams")
    log_shares = problem.encoding.read(table, slice(0, len(table)), problem.used)
    with track("EM iterations", None, show=problem.progress) as advance:
        end, size = em_literal.run(log_shares, problem.weights, first, *stopping, advance)
    collapse = (
        f"the weights of em-literal collapsed: a typical component rests on an effective sample "
        f"size of {size:.1f} out of {problem.survey.rows:,} rows. Use method='em'"
    )
    return problem.estimate(end.affinity).updated(
        trace=end.trace,
        failure=complaint(end.status, len(end.trace)),
        cautions=(collapse,) if size < max(2, _COLLAPSED * problem.survey.rows) else (),
    )


def laplace(problem: Problem, options: Sampling) -> Estimate:
    """Independent draws from a Gaussian at each mode that holds mass."""
    from bayesda._mixture.laplace import sample

    likelihood, target, basins, found = _posterior(problem, options)
    with working(likelihood.backend):
        values = sample(target, basins, (options["chains"], options["draws"]), problem.seed)
    found = _with_draws(problem, found, {"affinity": values}, likelihood, options)
    return found.updated(failure=_advised(found.failure if basins[0].peaked else _NO_PEAK, problem))


def nuts(problem: Problem, options: Nuts) -> Estimate:
    """The posterior, by the No-U-Turn sampler."""
    from bayesda._mixture.nuts import NutsSettings, diagnose, diagnosis_complaint, sample

    warmup, accept, depth = options["warmup"], options["target_accept"], options["max_tree_depth"]
    check_whole("warmup", warmup)
    check_whole("max_tree_depth", depth)
    check_between("target_accept", accept, 0, 1)
    likelihood, target, basins, found = _posterior(problem, options)
    chains, count = int(options["chains"]), int(options["draws"])
    with track("NUTS iterations", chains * (warmup + count), show=problem.progress) as advance:
        draws = sample(
            target,
            basins,
            NutsSettings(int(warmup), float(accept), int(depth)),
            chains=chains,
            draws=count,
            seed=int(problem.seed),
            advance=advance,
            backend=likelihood.backend,
        )
    diagnostics = diagnose(draws["affinity"], draws["lp"], draws["diverging"])
    complaints = found.failure, diagnosis_complaint(diagnostics, chains)
    return _with_draws(problem, found, draws, likelihood, options).updated(
        trace=draws["lp"].mean(axis=0),
        failure=_advised(". Also, ".join(filter(None, complaints)) or None, problem),
        diagnostics={**found.diagnostics, **diagnostics},
    )


def as_numpyro(problem: Problem, options: Model) -> Callable[[], None]:
    """The posterior as a NumPyro model."""
    from bayesda._mixture.numpyro_model import make_model
    from bayesda._mixture.posterior import as_distribution

    (likelihood,), bins = _likelihood(problem, "auto").values, int(problem.used.sum())
    prior, support = as_distribution(
        options["prior"], problem.used, bins, bounded=options["bounded"]
    )
    return make_model(likelihood, prior, support, problem.used)


def _advised(failure: str | None, problem: Problem) -> str | None:
    return failure if not failure or problem.triples else f"{failure}. {_SHARPEN}"


def _likelihood(problem: Problem, backend: str) -> Held[_AnyLikelihood]:
    """Encode each part of the table, once, over the used bins."""
    _check_em_size(problem, holds_counts=problem.encoding.likelihood == "counts")
    if problem.triples:
        backend = choose_backend(backend, getattr(problem.table, "platform", "cpu"))
        return HeldHere((TripleLikelihood(problem.triples, problem.used, backend),))
    encode = functools.partial(
        Likelihood, encoding=problem.encoding, used=problem.used, backend=backend
    )
    return problem.table.map(encode, problem.weights)


def _find_modes(
    problem: Problem, likelihood: Held[_AnyLikelihood], options: EM
) -> tuple[list[Solution], Estimate]:
    """Run EM, and look further if asked. Return the modes, highest first, and its estimate."""
    prior, restarts = check_prior(options["prior"]), options["restarts"]
    if restarts is None:
        restarts = modes.default_moves(int(problem.used.sum())) if options["search"] else 0
    check_whole("restarts", restarts, least=0)
    check_whole("seed", problem.seed, least=0)
    tol, max_iter = _stopping(options)
    goal = make_goal(prior, tol * problem.survey.weight, max_iter, problem.used)
    goal = goal._replace(ceiling=0.0) if options["bounded"] else goal
    first = _start(problem, options["start"])
    backend = choose_backend(options["backend"], getattr(problem.table, "platform", "cpu"))

    with track("EM iterations", None, show=problem.progress) as advance:

        def run_em(start: np.ndarray, beta: float = 1.0, *, rough: bool = False) -> Solution:
            e_step = functools.partial(_statistics, beta=beta)
            aim = goal._replace(tolerance=_ROUGH) if rough else goal
            return in_python(
                lambda affinity: likelihood.ask(e_step, Statistics.merge, [affinity])[0],
                start,
                aim if beta == 1 else aim._replace(max_iter=_TEMPERED_ITERATIONS),
                advance=advance,
                backend=backend,
            )

        if not (options["search"] or restarts):
            best = run_em(first)
            return [best], problem.estimate(best.affinity).updated(options={"restarts": 0})
        found = modes.search(run_em, first, restarts, problem.seed)

    def is_described(affinity: np.ndarray) -> bool:
        return not problem.triples and misfit(problem, options["backend"], affinity) is None

    return found.modes, problem.estimate(found.modes[0].affinity).updated(
        options={"restarts": restarts},
        failure=modes.search_complaint(found, is_described),
        diagnostics={"searches": found.ends},
    )


def _statistics(likelihood: _AnyLikelihood, affinity: np.ndarray, beta: float) -> Statistics:
    return likelihood.statistics(affinity, beta)


def _clustering_caution(
    problem: Problem, likelihood: Held[_AnyLikelihood], affinity: np.ndarray
) -> tuple[str, ...]:
    """A caution if a fit of whole rows has turned into a mere clustering of them."""
    if problem.triples:
        return ()
    (sizes,) = cast(Held[Likelihood], likelihood).ask(Likelihood.sizes, operator.add, [affinity])
    names = np.array(problem.table.names, object)[problem.used]
    signs = modes.signs_of_clustering(affinity, sizes, names, problem.survey.rows)
    if signs is None:
        return ()
    return (
        f"{signs}. The model does not suit these bins, so a large λ may mean that a bin is "
        "abundant, and not that two go together. Pass sharpen=True, or read the pairs from "
        "method='auto'; bounded=True at least keeps λ at or below 1",
    )


def _stopping(options: Stopping) -> tuple[float, int]:
    check_between("tol", options["tol"])
    check_whole("max_iter", options["max_iter"])
    return float(options["tol"]), int(options["max_iter"])


def _start(problem: Problem, given: Start) -> np.ndarray:
    """The first Λ of the used bins."""
    if not isinstance(given, str):
        return Mixture.within(first_affinity(given, problem.table.names), problem.used).affinity
    if given != "moments":
        raise ValueError(f"start must be 'moments', a number or a matrix, not {given!r}")
    return problem.moments()


def _posterior(
    problem: Problem, options: Sampling
) -> tuple[_AnyLikelihood, "Target", "list[Basin]", Estimate]:
    """Search for the modes, and weigh those that rival the best. The heaviest comes first."""
    from bayesda._mixture.laplace import basins
    from bayesda._mixture.posterior import make_target

    _check_posterior_size(problem, options)
    bins, prior = int(problem.used.sum()), options["prior"]
    sharpening = problem.encoding.sharpening
    usual = sharpened_defaults("em", sharpening.typical_affinity) if sharpening else EM_DEFAULTS
    search = EM_DEFAULTS | EM(
        prior=prior if isinstance(prior, Prior) else usual["prior"],
        start=options["start"],
        restarts=options["restarts"],
        bounded=options["bounded"],
        backend=options["backend"],
        search=not sharpening,
    )
    held = _likelihood(problem, options["backend"])
    (likelihood,) = held.values
    lend_cores()
    with working(likelihood.backend):
        target = make_target(likelihood, prior, bins, bounded=options["bounded"])
        solutions, found = _find_modes(problem, held, search)
        starts = [mode.affinity[pairs(bins)] for mode in solutions]
        weighed = basins(target, likelihood, starts, dense=options["dense_mass"])
        best = from_pairs(np.asarray(target.transform(weighed[0].gaussian.mode)))
        prior_draws = target.prior_draws(problem.seed, _PRIOR_DRAWS, len(starts[0]))
    found = found.updated(
        cautions=_clustering_caution(problem, held, best),
        prior_draws=with_unused(prior_draws, problem.used),
        diagnostics={**found.diagnostics, "mode_shares": [basin.share for basin in weighed]},
    )
    return likelihood, target, weighed, found


def _with_draws(
    problem: Problem,
    found: Estimate,
    draws: dict[str, np.ndarray],
    likelihood: _AnyLikelihood,
    options: Sampling,
) -> Estimate:
    """Take the draws' mean, and add each row's log-likelihood if that was asked for."""
    values = draws["affinity"]
    arrays = draws | {"affinity": with_unused(values, problem.used)}
    if options["log_likelihood"]:
        assert isinstance(likelihood, Likelihood)  # ``fit`` keeps the rows whole for this
        arrays["log_likelihood"] = np.empty((*values.shape[:2], len(likelihood.table)))
        for at in np.ndindex(values.shape[:2]):
            rows = likelihood.pointwise(from_pairs(values[at]))
            arrays["log_likelihood"][at] = rows * likelihood.weights
    mean = problem.estimate(from_pairs(values.mean(axis=(0, 1))))
    return found.updated(space=mean.space, draw_arrays=arrays)


def check_least_size(problem: Problem, method: str, options: MethodOptions) -> None:
    """Refuse a fit that is too large under either reading, before time is spent on the choice."""
    if method != "em":
        least = SAMPLING_DEFAULTS | Sampling(dense_mass=method == "laplace")
        _check_posterior_size(problem, least | options)
    _check_em_size(problem, holds_counts=False)


def _check_em_size(problem: Problem, *, holds_counts: bool) -> None:
    bins, held_here = int(problem.used.sum()), problem.survey.cells * problem.table.local
    check_memory(
        8 * 60 * bins**2 + (5 * held_here if holds_counts else 0),
        f"EM on {len(problem.table):,} rows of {bins:,} bins",
        "Pool rare bins (top=, --top), use method='profiles', or pass a Dask array",
    )


def _check_posterior_size(problem: Problem, options: Sampling) -> None:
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
