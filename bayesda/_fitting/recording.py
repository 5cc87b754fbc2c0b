"""The last step of a fit: make its metric, test its pairs, and record how it was made."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from bayesda._base.errors import ConvergenceWarning, warn
from bayesda._base.progress import track
from bayesda._fitting.estimate import Affinities, Estimate
from bayesda._fitting.pair_tests import test_pairs
from bayesda._fitting.recipe import Recipe
from bayesda._fitting.result import Fit
from bayesda._fitting.training_set import TrainingSet
from bayesda._metric.bins import Bins
from bayesda._metric.metric import Metric, metric_of
from bayesda._tables.labels import FittedRows, Subjects, fingerprints, label_name, subject_numbers
from bayesda._tables.reading_record import ReadingRecord
from bayesda._tables.scales import TfIdf

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"

#: These options are left out of ``Fit.options``, and so out of saved files.
_NOT_RECORDED = "labels", "sample_weight", "progress"


def record(estimate: Estimate, training: TrainingSet, recipe: Recipe) -> Fit:
    """Give the method's warnings, and put everything together as a ``Fit``."""
    table, affinities = training.table, estimate.affinities
    strata, subjects = recipe.options["strata"], None
    if strata is not None:
        subjects = Subjects(label_name(strata), fingerprints(table), subject_numbers(strata, table))
    fitted = FittedRows(recipe.tuned_on, subjects)
    with track("Making the ground cost"):
        metric = make_metric(affinities, training, recipe, fitted)
    with track("Testing the pairs"):
        pair_tests = test_pairs(table, training.weights, training.subjects, affinities.tested)

    for message in estimate.warnings:
        warn(message)
    if estimate.failure:
        warn(estimate.failure, ConvergenceWarning)
    estimate = dataclasses.replace(
        estimate,
        warnings=(*training.warnings, *estimate.warnings),
        options=_json_dict(_all_options(estimate, training, recipe, metric.scale)),
        diagnostics=_json_dict({**estimate.diagnostics, **recipe.held_out}),
        method=recipe.method,
        reason=recipe.reason,
        n_samples=len(table),
        sharpening=recipe.encoding.sharpening,
        pair_tests=pair_tests,
    )
    return Fit(metric, estimate)


def make_metric(
    affinities: Affinities, training: TrainingSet, recipe: Recipe, fitted: FittedRows
) -> Metric:
    """Make the metric that follows from some affinities, on the table's bins and scale."""
    table, scale = training.table, training.scale(recipe.scale)
    bins = Bins(
        table.names,
        table.unpooled,
        training.is_unnamed,
        training.used,
        are_words=isinstance(scale, TfIdf),
        reading=table.reading or ReadingRecord(),
    )
    return metric_of(bins, affinities.ground_cost(training.used), scale, fitted)


def _all_options(
    estimate: Estimate, training: TrainingSet, recipe: Recipe, scale: str
) -> dict[str, object]:
    """List every choice that shaped the fit. These names are in saved files."""
    encoding, strata = recipe.encoding, None
    if training.subjects is not None:
        strata = {
            "name": label_name(recipe.options["strata"]),
            "groups": training.subjects.max() + 1,
        }
    options: dict[str, object] = {
        **{name: x for name, x in recipe.options.items() if name not in _NOT_RECORDED},
        "scale": scale,
        "tuning": recipe.tuning,
        "strata": strata,
        "resamples": recipe.options["resamples"] or None,
        "likelihood": encoding.likelihood,
        "zeros": encoding.zeros,
        "resolution": encoding.resolution,
        "weighted": training.weights is not None,
        **estimate.options,
    }
    if scale == "mixed":
        options["plain_shares"] = training.dials.plain_shares
    if encoding.sharpening:
        options["effective_triples"] = encoding.effective_triples
    if recipe.ignores_levels:
        options["cost_ignores_levels"] = True
    if estimate.draws and (encoding.sharpening or recipe.options["resamples"]):
        options["centred_draws"] = True
    source = training.table.reading
    if source:
        options["source"] = {"name": source.name, "left_out": source.left_out}
    return options


def as_json(value: object) -> Json:
    """Copy a value into JSON's types, so that it can be saved and is shared with no caller."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return _json_dict(value)
    if isinstance(value, list | tuple):
        return [as_json(x) for x in value]
    if hasattr(value, "arg_constraints") or type(value).__module__.startswith("numpyro"):
        return _numpyro_as_json(value)
    if dataclasses.is_dataclass(value):
        return _json_dict(vars(value))
    return np.asarray(value).tolist()


def _json_dict(mapping: Mapping[str, object]) -> dict[str, Json]:
    return {str(name): as_json(value) for name, value in mapping.items()}


def _numpyro_as_json(value: object) -> Json:
    """Describe a distribution, a transform or a constraint by its type and its arguments."""
    arguments = inspect.signature(type(value).__init__).parameters
    names = [*getattr(value, "arg_constraints", ()), *arguments]
    # NumPyro keeps this one argument under another name.
    names = ["base_dist" if name == "base_distribution" else name for name in names]
    parts = {name: as_json(getattr(value, name)) for name in names if hasattr(value, name)}
    kind = "distribution" if hasattr(value, "log_prob") else "type"
    return {kind: type(value).__name__, **parts}
