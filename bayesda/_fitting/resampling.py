"""The fourth step of a fit: the draws that come from fitting the rows again under other weights.

A method with no posterior gets draws of its whole metric in this way. A posterior already has draws
of Λ, and gets draws of its scale to go with them.
"""

import dataclasses

import numpy as np

from bayesda._base.progress import track
from bayesda._base.threads import thread_map
from bayesda._fitting.choosing_encoding import encoding_of_resample
from bayesda._fitting.draws import spread_over
from bayesda._fitting.estimate import Affinities, Estimate, PointAffinities
from bayesda._fitting.estimators import run_method
from bayesda._fitting.methods import METHODS, FitOptions
from bayesda._fitting.recipe import Recipe
from bayesda._fitting.training_set import TrainingSet, number_units
from bayesda._metric.ground_costs import Coordinates
from bayesda._tables.sampling import row_keys
from bayesda._tables.scales import scale_as_draw

#: A posterior's scale is fitted again at most this often. Neighbouring draws share a refit.
_SCALE_REFITS = 200


def add_draws(estimate: Estimate, training: TrainingSet, recipe: Recipe) -> Estimate:
    """Add resamples if they were asked for, or draws of the scale to those of a posterior."""
    if METHODS[recipe.method].has_posterior:
        with track("Draws of the scale"):
            scales = _draws_of_scale(training, recipe)
        return dataclasses.replace(estimate, draws={**estimate.draws, **scales})
    count = recipe.options["resamples"]
    if not count:
        return estimate
    if "dimensions" in recipe.options:  # Every resample gets as many as the whole table did.
        options = recipe.options | FitOptions(dimensions=estimate.options["dimensions"])
        recipe = dataclasses.replace(recipe, options=options)
    draws, failure = _bootstrap(training, recipe, int(count))
    return dataclasses.replace(estimate, draws=draws, failure=estimate.failure or failure)


def _bootstrap(
    training: TrainingSet, recipe: Recipe, count: int
) -> tuple[dict[str, np.ndarray], str | None]:
    """Run Efron's bootstrap. Unlike smooth weights it drops rows, so what rests on one row shows.

    Returns:
        The draws, as one chain, and a message if some of the fits did not converge.
    """
    units = training.subjects
    if units is None:  # The rows are numbered by what they hold, so their order plays no part.
        ranks = np.argsort(np.argsort(row_keys(training.table), kind="stable"))
        units = number_units(ranks, training.weights)

    def refit(seed: np.random.SeedSequence) -> tuple[dict[str, np.ndarray], str | None]:
        rng = np.random.default_rng(seed)
        resample = _resample(training, units, rng)
        encoding = encoding_of_resample(resample, recipe.encoding, recipe.scale)
        estimate = run_method(resample, dataclasses.replace(recipe, encoding=encoding))
        affinities = _restore_some_bins(estimate.affinities, training.used, resample.used, rng)
        draw = affinities.to_draw() | scale_as_draw(resample.scale(recipe.scale))
        return draw, estimate.failure

    draws, failures = [], []
    seeds = np.random.SeedSequence(recipe.options["seed"]).spawn(count)
    with track("Resamples", count) as advance:
        for draw, failure in thread_map(refit, seeds):
            draws.append(draw)
            if failure:
                failures.append(failure)
            advance(1)
    arrays = {name: np.array([[draw[name] for draw in draws]]) for name in draws[0]}
    return arrays, f"in {len(failures)} of {count} resamples, {failures[0]}" if failures else None


def _resample(training: TrainingSet, units: np.ndarray, rng: np.random.Generator) -> TrainingSet:
    """Draw rows or subjects with replacement, and weigh each row by how often it was drawn."""
    count = units.max() + 1
    weights = 1.0 if training.weights is None else training.weights
    while True:
        times_drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        resample = training.reweighted(times_drawn[units] * weights)
        if resample.used.sum() > 1:  # A resample of a tiny table can be left with a single bin.
            return resample


def _restore_some_bins(
    affinities: Affinities, used: np.ndarray, in_resample: np.ndarray, rng: np.random.Generator
) -> Affinities:
    """Bring half of the bins that a resample of a wide table lacks back among the others.

    An unused bin is far from the rest. A fresh table would lack some of a row's rare bins, but a
    resample that drops the row lacks them all, which would double the spread of that row's
    distances. A restored bin is as close as a bin that goes with no other.

    A matrix is left as it is, since its resamples spread nearly as fresh fits do.
    """
    if not isinstance(affinities, PointAffinities):
        return affinities
    restored = used & ~in_resample & (rng.random(len(used)) < 0.5)
    table = affinities.cost.table.copy()
    squared_lengths = table[in_resample, 0] + np.sum(table[in_resample, 1:] ** 2, axis=1)
    table[restored, 0] = np.mean(squared_lengths)
    return dataclasses.replace(affinities, cost=Coordinates(table))


def _draws_of_scale(training: TrainingSet, recipe: Recipe) -> dict[str, np.ndarray]:
    """Return the scale's parameters for each draw of a posterior, with axes (chain, draw, bin).

    This is Rubin's Bayesian bootstrap: the scale is fitted again under Dirichlet weights on the
    rows or the subjects.
    """
    if not scale_as_draw(training.scale(recipe.scale)):
        return {}
    subjects = training.subjects
    given = np.ones(len(training.table)) if training.weights is None else training.weights

    def refit(seed: np.random.SeedSequence) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(seed)
        if subjects is None:
            # A tiny weight can draw zero, which would take a row's own bins out of the scale.
            weights = np.maximum(rng.gamma(given), 1e-6 * given)
        else:
            weights = given * rng.exponential(size=subjects.max() + 1)[subjects]
        weights *= given.sum() / weights.sum()
        # No row is dropped, so the survey still says all that a scale needs.
        return scale_as_draw(dataclasses.replace(training, weights=weights).scale(recipe.scale))

    shape = int(recipe.options["chains"]), int(recipe.options["draws"])
    seeds = np.random.SeedSequence(recipe.options["seed"]).spawn(
        min(shape[0] * shape[1], _SCALE_REFITS)
    )
    refits = list(thread_map(refit, seeds))
    return {name: spread_over(np.array([x[name] for x in refits]), shape) for name in refits[0]}
