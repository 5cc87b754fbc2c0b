"""The methods that fit the paper's mixture. Each checks its options, and calls ``_mixture``.

NumPyro is imported only by the methods that give a posterior, since EM does not need it.
"""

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
from bayesda._fitting.choosing_encoding import describe_misfit
from bayesda._fitting.estimate import AffinityMatrix, Estimate
from bayesda._fitting.methods import METHODS, FitOptions
from bayesda._fitting.recipe import Recipe
from bayesda._fitting.training_set import TrainingSet, check_em_size, check_posterior_size
from bayesda._kernels.callback import lend_cores
from bayesda._mixture import em, em_literal, modes
from bayesda._mixture.e_step import Statistics
from bayesda._mixture.effective_size import Sample, count_triples
from bayesda._mixture.held_out import CrossValidation, HeldOut
from bayesda._mixture.hierarchy import FEWEST_BINS
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.parameters import among_used, first_affinity, from_pairs, pairs, with_unused
from bayesda._mixture.prior import DEFAULT_PRIOR, HierarchicalPrior, Prior, check_prior
from bayesda._mixture.scoring import terms_of_rows
from bayesda._mixture.triples import TripleLikelihood
from bayesda._tables.table import LocalResults, PartResults, map_parts, parts_of

if TYPE_CHECKING:
    from bayesda._mixture.laplace import Basin
    from bayesda._mixture.posterior import Target

_AnyLikelihood: TypeAlias = Likelihood | TripleLikelihood

#: A run of EM that only explores may stop once an iteration gains fewer nats than this.
_ROUGH_TOLERANCE = 5e-3
_TEMPERED_ITERATIONS = 15
#: The paper's weights have collapsed if their effective size is below this share of the rows.
_COLLAPSED = 0.05
_PRIOR_DRAWS = 100
#: With too few bins for a hierarchy, the pairs are independent, and have this spread.
_SPREAD_OF_FEW_BINS = 1.0
_TRY_SHARPENING = (
    "The rows were read whole. With sharpen=True (--sharpen) the model has one mode, even on a "
    "table that it does not describe"
)
_NO_PEAK = (
    "the fit did not converge to a peak of the posterior, so the Laplace approximation is not "
    "reliable. Use a tighter prior, or method='nuts'"
)


def _em(training: TrainingSet, recipe: Recipe) -> Estimate:
    """Find the mode of the posterior, by accelerated EM."""
    likelihoods = _likelihoods(training, recipe)
    (best, *_), estimate = _find_modes(training, recipe, likelihoods)
    failure = em.failure_message(best.status, len(best.trace))
    return dataclasses.replace(
        estimate,
        trace=best.trace,
        failure=failure or _with_advice(estimate.failure, recipe),
        warnings=_clustering_warning(training, recipe, likelihoods, best.affinity),
    )


def _literal_em(training: TrainingSet, recipe: Recipe) -> Estimate:
    """Run section 3.3 of the paper, as it is printed."""
    if recipe.encoding.likelihood != "proportions":
        raise ValueError("em-literal is the paper's algorithm, which takes only proportions")
    tol, max_iter = _stopping_rule(recipe.options)
    start = _start(training, recipe.options)
    (table,) = parts_of(training.table)
    check_memory(32 * len(table) * table.width, "em-literal", "Use method='em', which streams")
    log_shares = recipe.encoding.read(table, slice(0, len(table)), training.used)
    with track("EM iterations") as advance:
        end, size = em_literal.run(log_shares, training.weights, start, tol, max_iter, advance)
    warnings = []
    rows = training.survey.rows
    if size < max(2, _COLLAPSED * rows):
        warnings.append(
            "the weights of em-literal collapsed: a typical component rests on an effective sample "
            f"size of {size:.1f} out of {rows:,} rows. Use method='em'"
        )
    return Estimate(
        AffinityMatrix.of_used_bins(end.affinity, training.used, recipe),
        trace=end.trace,
        failure=em.failure_message(end.status, len(end.trace)),
        warnings=tuple(warnings),
    )


def _laplace(training: TrainingSet, recipe: Recipe) -> Estimate:
    """Draw independently from a Gaussian at each mode that holds mass."""
    from bayesda._mixture.laplace import sample

    likelihood, target, basins, estimate = _explore_posterior(training, recipe)
    shape = recipe.options["chains"], recipe.options["draws"]
    with working(likelihood.backend):
        values = sample(target, basins, shape, recipe.options["seed"])
    failure = estimate.failure if basins[0].peaked else _NO_PEAK
    estimate = dataclasses.replace(estimate, failure=_with_advice(failure, recipe))
    return _with_posterior_draws(estimate, {"affinity": values}, target, training, recipe)


def _nuts(training: TrainingSet, recipe: Recipe) -> Estimate:
    """Draw from the posterior, with the No-U-Turn sampler."""
    from bayesda._mixture.nuts import NutsSettings, diagnose, sample, sampling_failure

    options = recipe.options
    check_whole("warmup", options["warmup"])
    check_whole("max_tree_depth", options["max_tree_depth"])
    check_between("target_accept", options["target_accept"], 0, 1)
    sampler = NutsSettings(
        int(options["warmup"]), float(options["target_accept"]), int(options["max_tree_depth"])
    )
    likelihood, target, basins, estimate = _explore_posterior(training, recipe)
    chains, count = int(options["chains"]), int(options["draws"])
    iterations = chains * (sampler.warmup + count)
    with track("NUTS iterations", iterations) as advance:
        draws = sample(
            target,
            basins,
            sampler,
            chains=chains,
            draws=count,
            seed=int(recipe.options["seed"]),
            advance=advance,
            backend=likelihood.backend,
        )
    diagnostics = diagnose(draws["affinity"], draws["lp"], draws["diverging"])
    failures = filter(None, [estimate.failure, sampling_failure(diagnostics, chains)])
    estimate = dataclasses.replace(
        estimate,
        trace=draws["lp"].mean(axis=0),
        failure=_with_advice(". Also, ".join(failures) or None, recipe),
        diagnostics={**estimate.diagnostics, **diagnostics},
    )
    return _with_posterior_draws(estimate, draws, target, training, recipe)


MIXTURE_METHODS = {"em": _em, "em-literal": _literal_em, "laplace": _laplace, "nuts": _nuts}


def as_numpyro(training: TrainingSet, recipe: Recipe) -> Callable[[], None]:
    """Return the posterior as a NumPyro model."""
    from bayesda._mixture.posterior import as_distribution, make_model

    (likelihood,) = _likelihoods(training, recipe).values
    options, used = recipe.options, training.used
    prior, support = as_distribution(options["prior"], used, bounded=options["bounded"])
    return make_model(likelihood, prior, support, used)


@track("Cross-validating")
def cross_validate(training: TrainingSet, recipe: Recipe) -> Recipe:
    """Give the prior of a sharpened fit a spread, if it has none, and measure its held-out gain."""
    encoding, used, prior = recipe.encoding, training.used, recipe.options["prior"]
    assert encoding.sharpening is not None
    if not isinstance(prior, Prior):
        return recipe
    if used.sum() < FEWEST_BINS:
        prior, held_out = Prior(prior.median, prior.spread or _SPREAD_OF_FEW_BINS), HeldOut()
    else:
        check_em_size(training, keeps_counts=False)
        sample = Sample.of(
            training.table, training.weights, training.subjects, encoding.sharpening, used
        )
        start, backend = encoding.sharpening.typical_affinity, _backend(training, recipe)
        folds = CrossValidation(sample, encoding.effective_triples, used, start, backend)
        prior, held_out = folds.validate(prior)
    options = recipe.options | FitOptions(prior=prior)
    return dataclasses.replace(recipe, options=options, held_out=held_out)


def _likelihoods(training: TrainingSet, recipe: Recipe) -> PartResults[_AnyLikelihood]:
    """Encode each part of the table once, over the used bins, and keep it where it is.

    A sharpened table comes down to its counts of triples, so it has just one part, which is here.
    """
    encoding, table, used = recipe.encoding, training.table, training.used
    check_em_size(training, keeps_counts=encoding.likelihood == "counts")
    if encoding.sharpening is None:
        backend = recipe.options["backend"]
        encode = functools.partial(Likelihood, encoding=encoding, used=used, backend=backend)
        return map_parts(table, encode, training.weights)
    size = encoding.effective_triples
    counts = count_triples(table, training.weights, encoding.sharpening, used, size)
    return LocalResults((TripleLikelihood(counts, _backend(training, recipe)),))


def _backend(training: TrainingSet, recipe: Recipe) -> str:
    return choose_backend(recipe.options["backend"], getattr(training.table, "platform", "cpu"))


def _find_modes(
    training: TrainingSet, recipe: Recipe, likelihoods: PartResults[_AnyLikelihood]
) -> tuple[list[em.Solution], Estimate]:
    """Run EM, and search for a higher mode if the options ask for that.

    Returns:
        The modes, with the highest first, and the estimate that the highest gives.
    """
    options = recipe.options
    prior = check_prior(options["prior"])
    restarts = options["restarts"]
    if restarts is None:
        restarts = modes.default_moves(int(training.used.sum())) if options["search"] else 0
    check_whole("restarts", restarts, least=0)
    check_whole("seed", recipe.options["seed"], least=0)
    tol, max_iter = _stopping_rule(options)
    objective = em.make_objective(prior, tol * training.survey.weight, max_iter, training.used)
    if options["bounded"]:
        objective = objective._replace(ceiling=0.0)
    start = _start(training, options)
    backend = _backend(training, recipe)

    def is_described(affinity: np.ndarray) -> bool:
        is_whole = recipe.encoding.sharpening is None
        return is_whole and not describe_misfit(training, recipe.encoding, backend, affinity)

    failure, diagnostics = None, {}
    with track("EM iterations") as advance:

        def run_em(start: np.ndarray, beta: float = 1.0, *, rough: bool = False) -> em.Solution:
            def e_step(affinity: np.ndarray) -> Statistics:
                of_part = functools.partial(_statistics, beta=beta)
                return likelihoods.map_reduce(of_part, Statistics.merge, [affinity])[0]

            aim = objective._replace(tolerance=_ROUGH_TOLERANCE) if rough else objective
            if beta != 1:
                aim = aim._replace(max_iter=_TEMPERED_ITERATIONS)
            return em.in_python(e_step, start, aim, advance=advance, backend=backend)

        if options["search"] or restarts:
            found = modes.search(run_em, start, restarts, recipe.options["seed"])
            solutions = found.modes
            diagnostics = {"searches": found.ends}
            failure = modes.search_failure(found, is_described)
        else:
            solutions = [run_em(start)]
    return solutions, Estimate(
        AffinityMatrix.of_used_bins(solutions[0].affinity, training.used, recipe),
        failure=failure,
        options={"restarts": restarts},
        diagnostics=diagnostics,
    )


def _statistics(likelihood: _AnyLikelihood, affinity: np.ndarray, beta: float) -> Statistics:
    return likelihood.statistics(affinity, beta)


def _stopping_rule(options: FitOptions) -> tuple[float, int]:
    """Check ``tol`` and ``max_iter``, and return them."""
    check_between("tol", options["tol"])
    check_whole("max_iter", options["max_iter"])
    return float(options["tol"]), int(options["max_iter"])


def _start(training: TrainingSet, options: FitOptions) -> np.ndarray:
    """Return the first Λ of the used bins."""
    start = options["start"]
    if not isinstance(start, str):
        return among_used(first_affinity(start, training.table.names), training.used)
    if start != "moments":
        raise ValueError(f"start must be 'moments', a number or a matrix, not {start!r}")
    return training.moments()


def _explore_posterior(
    training: TrainingSet, recipe: Recipe
) -> tuple[_AnyLikelihood, "Target", "list[Basin]", Estimate]:
    """Search for the modes with EM, and weigh those that rival the best.

    Returns:
        The likelihood; the log-posterior; its basins, with the heaviest first; and all of the
        estimate that does not depend on the draws.
    """
    from bayesda._mixture import laplace
    from bayesda._mixture.posterior import make_target

    options = recipe.options
    bins = int(training.used.sum())
    check_posterior_size(training, options)
    likelihoods = _likelihoods(training, recipe)
    (likelihood,) = likelihoods.values
    lend_cores()
    with working(likelihood.backend):
        target = make_target(
            likelihood, options["prior"], training.used, bounded=options["bounded"]
        )
        solutions, estimate = _find_modes(training, _recipe_of_search(recipe), likelihoods)
        starts = [solution.affinity[pairs(bins)] for solution in solutions]
        basins = laplace.basins(target, likelihood, starts, dense=options["dense_mass"])
        best = from_pairs(np.asarray(target.transform(basins[0].gaussian.mode)))
        prior_draws = target.prior_draws(recipe.options["seed"], _PRIOR_DRAWS, len(starts[0]))
    estimate = dataclasses.replace(
        estimate,
        warnings=_clustering_warning(training, recipe, likelihoods, best),
        prior_draws=with_unused(prior_draws, training.used),
        diagnostics={**estimate.diagnostics, "mode_shares": laplace.shares(basins).tolist()},
    )
    return likelihood, target, basins, estimate


def _recipe_of_search(recipe: Recipe) -> Recipe:
    """Return the recipe for the runs of EM with which a posterior begins."""
    options = METHODS["em"].defaults | recipe.options
    options["search"] = recipe.encoding.sharpening is None
    if not isinstance(options["prior"], Prior):  # EM cannot use a NumPyro distribution.
        options["prior"] = DEFAULT_PRIOR
    return dataclasses.replace(recipe, options=options)


def _with_posterior_draws(
    estimate: Estimate,
    draws: dict[str, np.ndarray],
    target: "Target",
    training: TrainingSet,
    recipe: Recipe,
) -> Estimate:
    """Make the draws' mean the estimate. Add the log-prior and, if asked, each row's term."""
    values = draws["affinity"]
    draws = draws | {"affinity": with_unused(values, training.used)}
    with working(_backend(training, recipe)):
        draws["log_prior"] = np.array([target.log_prior_of_draws(chain) for chain in values])
    if recipe.ignores_levels:
        # Λ is drawn under one spread. The draws of its cost allow for the doubt in that too.
        # It matters as far as the prior does, which is the share of its variance that is left.
        spread = cast(HierarchicalPrior, recipe.options["prior"]).spread
        left = min(np.log(values).var(axis=(0, 1)).mean() / spread**2, 1)
        stretches = (np.array(recipe.held_out["plausible_spreads"]) / spread) ** left
        draws["stretch"] = np.random.default_rng(0).choice(stretches, (*values.shape[:2], 1))
    if recipe.options["log_likelihood"]:
        (table,) = parts_of(training.table)
        weights = np.ones(len(table)) if training.weights is None else training.weights
        mixtures = map(from_pairs, np.concatenate(values))
        terms = terms_of_rows(mixtures, training.used, recipe.encoding, table, weights)
        rows = np.fromiter(terms, np.dtype((float, len(table))), draws["log_prior"].size)
        draws["log_likelihood"] = rows.reshape(*values.shape[:2], -1)
    mean = from_pairs(values.mean(axis=(0, 1)))
    affinities = AffinityMatrix.of_used_bins(mean, training.used, recipe)
    return dataclasses.replace(estimate, affinities=affinities, draws=draws)


def _with_advice(failure: str | None, recipe: Recipe) -> str | None:
    """Add the advice to sharpen, if a fit of whole rows has failed."""
    if failure is None or recipe.encoding.sharpening:
        return failure
    return f"{failure}. {_TRY_SHARPENING}"


def _clustering_warning(
    training: TrainingSet,
    recipe: Recipe,
    likelihoods: PartResults[_AnyLikelihood],
    affinity: np.ndarray,
) -> tuple[str, ...]:
    """Return a warning if a fit of whole rows has turned into a mere clustering of them."""
    if recipe.encoding.sharpening:
        return ()
    of_whole_rows = cast(PartResults[Likelihood], likelihoods)
    (sizes,) = of_whole_rows.map_reduce(Likelihood.sizes, operator.add, [affinity])
    names = np.array(training.table.names, object)[training.used]
    signs = modes.signs_of_clustering(affinity, sizes, names, training.survey.rows)
    if signs is None:
        return ()
    return (
        f"{signs}. The model does not suit these bins, so a large λ may mean that a bin is "
        "abundant, and not that two go together. Pass sharpen=True, or read the pairs from "
        "method='auto'; bounded=True at least keeps λ at or below 1",
    )
