"""The methods of ``fit`` that give a posterior."""

from typing import Any, NamedTuple

import jax
import numpy as np

from bayesda._base.errors import check_between, check_whole
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._fitting.methods import DEFAULT_PRIOR, DEFAULT_START, Outcome, fit_em
from bayesda._fitting.problem import Problem
from bayesda._inference.blocks import Encoding
from bayesda._inference.diagnostics import complaint, diagnose
from bayesda._inference.likelihood import Likelihood
from bayesda._model.affinity import Prior, from_pairs, pairs

_RIVAL = 3.0  # nats below the best mode, within which another may hold real mass


class _Setup(NamedTuple):
    likelihood: Likelihood
    target: Any
    gaussian: Any
    peaks: list[Any]  # highest first
    at_peak: bool
    options: dict[str, Any]


def fit_nuts(
    problem: Problem,
    encoding: Encoding,
    progress: bool,
    *,
    chains: int = 4,
    warmup: int = 500,
    draws: int = 500,
    seed: int = 0,
    target_accept: float = 0.85,
    max_tree_depth: int = 10,
    prior: Any = DEFAULT_PRIOR,
    bounded: bool = False,
    dense_mass: bool = True,
    log_likelihood: bool = False,
    start: Any = DEFAULT_START,
    restarts: int | None = None,
    backend: str = "auto",
) -> Outcome:
    """Sample with NUTS."""
    from bayesda._inference import nuts

    check_whole("warmup", warmup)
    check_whole("max_tree_depth", max_tree_depth)
    check_between("target_accept", target_accept, 0, 1)
    _check_size(problem, chains, draws, seed, dense_mass, log_likelihood)
    search = {"start": start, "restarts": restarts, "seed": seed, "backend": backend}
    setup = _set_up(problem, encoding, progress, prior, bounded, dense_mass, search)
    settings = nuts.Settings(int(warmup), float(target_accept), int(max_tree_depth))
    run = {"chains": int(chains), "draws": int(draws), "seed": int(seed)}
    with track("NUTS iterations", chains * (warmup + draws), show=progress) as advance:
        found = nuts.sample(
            setup.target, setup.gaussian, setup.peaks, settings, **run, advance=advance
        )
    diagnostics = diagnose(found["affinity"], found["lp"], found["diverging"])
    return _outcome(setup, found, {**run, **settings._asdict()}, log_likelihood)._replace(
        trace=found["lp"].mean(axis=0),
        failure=complaint(diagnostics, chains),
        diagnostics=diagnostics,
    )


def fit_laplace(
    problem: Problem,
    encoding: Encoding,
    progress: bool,
    *,
    chains: int = 4,
    draws: int = 500,
    seed: int = 0,
    prior: Any = DEFAULT_PRIOR,
    bounded: bool = False,
    dense_mass: bool = True,
    log_likelihood: bool = False,
    start: Any = DEFAULT_START,
    restarts: int | None = None,
    backend: str = "auto",
) -> Outcome:
    """Draw independently from the Gaussian at the mode."""
    _check_size(problem, chains, draws, seed, dense_mass, log_likelihood)
    search = {"start": start, "restarts": restarts, "seed": seed, "backend": backend}
    setup = _set_up(problem, encoding, progress, prior, bounded, dense_mass, search)
    noise = np.random.default_rng(seed).standard_normal((chains, draws, len(setup.gaussian.mode)))
    with jax.enable_x64(True):
        found = {"affinity": np.array(setup.target.transform(setup.gaussian.at(noise)))}
    run = {"chains": int(chains), "draws": int(draws), "seed": int(seed)}
    failure = (
        "the fit did not converge to a peak of the posterior, so the Laplace approximation is "
        "not reliable. Use a tighter prior, or method='nuts'"
    )
    outcome = _outcome(setup, found, run, log_likelihood)
    return outcome if setup.at_peak else outcome._replace(failure=failure)


def _check_size(
    problem: Problem, chains: int, draws: int, seed: int, dense: bool, pointwise: bool
) -> None:
    check_whole("chains", chains)
    check_whole("draws", draws, least=8)
    check_whole("seed", seed, least=0)
    bins, kept, rows = len(problem.bins), int(chains) * int(draws), len(problem.table)
    check_memory(
        8 * kept * (3 * bins**2 + pointwise * rows),
        f"Keeping {kept:,} draws of {bins:,} × {bins:,} affinities"
        + pointwise * f" and {rows:,} log-likelihoods",
        "Ask for fewer draws, pool rare bins, or use method='em'",
    )
    size = len(pairs(problem.used.sum())[0])
    check_memory(
        dense * 8 * 4 * size**2,
        f"A dense mass matrix over {size:,} affinities",
        "Pass dense_mass=False, pool rare bins, or use method='em'",
    )


def _set_up(
    problem: Problem,
    encoding: Encoding,
    progress: bool,
    prior: Any,
    bounded: bool,
    dense: bool,
    search: dict[str, Any],
) -> _Setup:
    """Run EM from several starts, and find the curvature at the best mode."""
    from bayesda._inference import laplace
    from bayesda._inference.target import make_target

    bins, ours = int(problem.used.sum()), isinstance(prior, Prior)
    likelihood = problem.likelihood(encoding, search["backend"])
    if search["restarts"] is None:  # as many as stay cheap beside the sampling
        search["restarts"] = int(np.clip(16_000 // bins**2, 0, 40))
    with jax.enable_x64(True):
        target = make_target(likelihood, prior, bins, bounded=bounded)
        em_prior = prior if ours else DEFAULT_PRIOR
        em = fit_em(problem, encoding, progress, prior=em_prior, **search)
        rivals = [x for x in em.modes if x.trace[-1] > em.trace[-1] - _RIVAL or bounded or not ours]
        peaks = sorted(
            (laplace.find_mode(target, x.affinity[pairs(bins)]) for x in rivals),
            key=lambda peak: peak.potential,
        )
        gaussian, peaked = laplace.approximate(target, likelihood, peaks[0].mode, dense=dense)
    options = {
        "prior": em.options["prior"] if ours else _describe(prior),
        "start": em.options["start"],
        "restarts": em.options["restarts"],
        "bounded": bool(bounded),
        "dense_mass": bool(dense),
    }
    return _Setup(likelihood, target, gaussian, peaks, peaks[0].converged and peaked, options)


def _describe(prior: Any) -> dict[str, Any]:
    values = {name: np.asarray(getattr(prior, name)).tolist() for name in prior.arg_constraints}
    return {"distribution": type(prior).__name__, **values}


def _outcome(
    setup: _Setup, draws: dict[str, np.ndarray], options: dict[str, Any], pointwise: bool
) -> Outcome:
    values = draws["affinity"]
    if pointwise:
        draws["log_likelihood"] = np.empty((*values.shape[:2], len(setup.likelihood.table)))
        for at in np.ndindex(values.shape[:2]):
            rows = setup.likelihood.pointwise(from_pairs(values[at]))
            draws["log_likelihood"][at] = rows * setup.likelihood.weights
    return Outcome(from_pairs(values.mean(axis=(0, 1))), {**setup.options, **options}, draws=draws)
