"""Make a model agree with what a report is told: the table's bins, and its samples' subjects."""

import dataclasses

from bayesda._fitting.pair_tests import test_pairs
from bayesda._fitting.result import Fit
from bayesda._metric.flat_cost import FlatCost
from bayesda._metric.metric import Metric
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, label_name, subject_numbers

_NO_INTERVALS = (
    "the model was fitted without the subjects, so its intervals would be too narrow, and are not "
    "shown. For intervals, give the subjects to the fit"
)


def in_terms_of(model: Metric, table: Histograms) -> tuple[Metric, Histograms]:
    """Return a model whose bins have any lineages that a table has for them, and that table.

    A tree keeps only the table's tips, and the table only the tree's.
    """
    spec, matched = model._spec.for_study(table, "data")
    renamed = Fit(spec, model._estimate) if isinstance(model, Fit) else Metric._from_spec(spec)
    return renamed, matched if spec.bins.are_tips else table


def ground_of(model: Metric) -> str | None:
    """Return what a model's cost is, such as "a tree", if its distances have a formula."""
    cost = model._spec.cost
    return cost.formula.description if cost.formula and not isinstance(cost, FlatCost) else None


def allow_for_subjects(
    fit: Fit, table: Histograms, strata: Labels | None
) -> tuple[Fit, Labels | None]:
    """Return a fit and the subjects of a table's rows, whichever of the two sides knew them.

    Without ``strata``, the subjects are those that the fit remembers, if any. A fit that took its
    rows as independent has its pairs tested again over the subjects, and loses its intervals and
    its held-out gain, which would flatter it. Tests from before format version 4 are made again
    too.
    """
    spec, estimate = fit._spec, fit._estimate
    if strata is None:
        strata = spec.subjects_of(table)
    has_same_units = strata is None or estimate.options.get("strata")
    if has_same_units and estimate.current_pair_tests:
        return fit, strata
    if strata is None and estimate.options.get("strata"):  # An early file does not say who is who.
        return without_old_tests(fit), None
    subjects = None if strata is None else subject_numbers(strata, table)
    if subjects is not None and not estimate.options.get("strata"):
        named = {"name": label_name(strata), "groups": int(subjects.max()) + 1}
        estimate = dataclasses.replace(
            estimate,
            options={**estimate.options, "strata": named, "resamples": None},
            warnings=(*estimate.warnings, _NO_INTERVALS) if estimate.draws else estimate.warnings,
            draws={},
            diagnostics={k: x for k, x in estimate.diagnostics.items() if k != "held_out_gain"},
        )
    tests = test_pairs(spec.align(table, "data"), None, subjects, estimate.affinities.tested)
    return Fit(spec, dataclasses.replace(estimate, pair_tests=tests)), strata


def without_old_tests(fit: Fit) -> Fit:
    """Return a fit without its tests of pairs, if they are from before format version 4."""
    tests = fit._estimate.current_pair_tests
    return Fit(fit._spec, dataclasses.replace(fit._estimate, pair_tests=tests))
