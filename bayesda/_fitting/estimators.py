"""The third step of a fit: run the method, which estimates the affinities."""

import dataclasses
import math

import numpy as np

from bayesda._base.errors import check_whole
from bayesda._closed_forms.coordinates import MOST_AXES, coordinates
from bayesda._closed_forms.correlation import correlation_affinity
from bayesda._closed_forms.moments import profile_affinity, shrunk
from bayesda._fitting.estimate import AffinityMatrix, Estimate, PointAffinities
from bayesda._fitting.recipe import Recipe
from bayesda._fitting.training_set import TrainingSet
from bayesda._metric.ground_costs import Coordinates
from bayesda._mixture.parameters import among_used

#: The affinity of two bins whose correlation is zero.
_UNRELATED = math.exp(-1)


def run_method(training: TrainingSet, recipe: Recipe) -> Estimate:
    """Estimate the affinities, as the recipe says."""
    if recipe.method in _CLOSED_FORMS:
        return _CLOSED_FORMS[recipe.method](training, recipe)
    # This import brings JAX, which the closed forms do not need.
    from bayesda._fitting.mixture_methods import MIXTURE_METHODS

    return MIXTURE_METHODS[recipe.method](training, recipe)


def _default(training: TrainingSet, recipe: Recipe) -> Estimate:
    """Take profiles as far as the cost is strong, and correlations for the rest.

    Profiles give the better distance. Correlations describe bins of any size, and rare ones too.
    """
    part = training.dials.strength
    affinity = np.ones(())
    if part > 0:
        survey, used = training.survey, training.used
        rows = survey.mass[used] ** 2 / np.maximum(survey.squares[used], np.finfo(float).tiny)
        affinity = shrunk(profile_affinity(training.moments()), rows) ** part
    if part < 1:
        correlations = among_used(correlation_affinity(training.log_ratios), training.used)
        affinity = affinity * correlations ** (1 - part)
    strength = 0.0 if recipe.has_flat_cost else part
    affinities = AffinityMatrix.of_used_bins(affinity, training.used, recipe)
    options = {"strength": strength} | ({} if part else {"unrelated": _UNRELATED})
    return Estimate(dataclasses.replace(affinities, strength=strength), options=options)


def _correlation(training: TrainingSet, recipe: Recipe) -> Estimate:
    affinity = among_used(correlation_affinity(training.log_ratios), training.used)
    return Estimate(
        AffinityMatrix.of_used_bins(affinity, training.used, recipe),
        options={"unrelated": _UNRELATED},
    )


def _profiles(training: TrainingSet, recipe: Recipe) -> Estimate:
    return Estimate(
        AffinityMatrix.of_used_bins(profile_affinity(training.moments()), training.used, recipe)
    )


def _moments(training: TrainingSet, recipe: Recipe) -> Estimate:
    return Estimate(AffinityMatrix.of_used_bins(training.moments(), training.used, recipe))


def _coordinates(training: TrainingSet, recipe: Recipe) -> Estimate:
    dimensions = recipe.options["dimensions"]
    if dimensions is not None:
        check_whole("dimensions", dimensions)
        most = min(MOST_AXES, len(training.used))
        if dimensions > most:
            raise ValueError(f"dimensions can be at most {most} here, not {dimensions}")
    affinities = _points(training, recipe, dimensions)
    return Estimate(affinities, options={"dimensions": affinities.cost.points.shape[1]})


def _constant(training: TrainingSet, recipe: Recipe) -> Estimate:
    """Set every cost to 1, so that the distance is half of L1."""
    if training.survey.wide:
        return Estimate(_points(training, recipe, dimensions=0))
    affinity = np.exp(np.eye(training.used.sum()) - 1)
    affinities = AffinityMatrix.of_used_bins(affinity, training.used, recipe)
    if not training.used.all():  # An unused bin is far from the rest, so the cost is not flat.
        return Estimate(affinities)
    return Estimate(dataclasses.replace(affinities, strength=0.0), options={"strength": 0.0})


def _points(training: TrainingSet, recipe: Recipe, dimensions: int | None) -> PointAffinities:
    scale = training.scale(recipe.scale)
    table, commonest = coordinates(training.table, training.weights, scale, dimensions)
    return PointAffinities(Coordinates(table), commonest)


_CLOSED_FORMS = {
    "auto": _default,
    "correlation": _correlation,
    "profiles": _profiles,
    "moments": _moments,
    "coordinates": _coordinates,
    "constant": _constant,
}
