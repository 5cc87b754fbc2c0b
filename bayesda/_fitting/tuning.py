"""Let labels choose the method and the scale, by how well each *recipe* of the two retrieves."""

import dataclasses

import numpy as np

from bayesda._fitting.estimators import run_method
from bayesda._fitting.methods import METHODS
from bayesda._fitting.recording import metric_spec
from bayesda._fitting.settings import Settings
from bayesda._fitting.training_set import TrainingSet
from bayesda._metric.measuring import exact_distances
from bayesda._study.retrieval import Distances, Retrieval, choose_queries, retrieve
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, label_name, label_sets, membership, stratum_numbers
from bayesda._tables.scales import ScaleName
from bayesda._tables.subjects import fingerprints

#: The method that is tried on each scale, beside the constant cost.
_LEARNED: dict[ScaleName, str] = {
    "log-ratios": "correlation",
    "roots": "correlation",
    "shares": "profiles",
}
_MOST_ROWS, _MOST_QUERIES = 2000, 300
_NEIGHBOURS = 10


def tune(training: TrainingSet, default: Settings, labels: Labels, *, any_scale: bool) -> Settings:
    """Try a learned and the constant cost on the default's scale or, if allowed, on each scale.

    No recipe sees a label, so leave-one-out cross-validation needs only one fit of each. Every
    labelled row is held out in turn, and ranks the others, or those of other subjects.
    """
    entries = label_sets(labels, training.table)
    is_usable = np.array([bool(entry) for entry in entries])
    if training.weights is not None:
        is_usable &= training.weights > 0
    shuffled = np.random.default_rng(default.seed).permutation(np.flatnonzero(is_usable))
    rows = np.sort(shuffled[:_MOST_ROWS])
    members = membership([entries[row] for row in rows])
    subjects = None
    if default.subjects_for_labels is not None:
        subjects = stratum_numbers(default.subjects_for_labels, training.table, rows)
    table = training.table.take(rows)
    queries = choose_queries(members, _MOST_QUERIES, subjects)

    recipes = _recipes(default, any_scale=any_scale, is_wide=training.survey.wide)
    names = [f"{recipe.method} on {recipe.scale}" for recipe in recipes]
    distances = {
        name: _distances(training, recipe, table)
        for name, recipe in zip(names, recipes, strict=True)
    }
    scores = retrieve(distances, members, queries, _NEIGHBOURS, default.progress, subjects)
    chosen, reason = _decide(names, scores, default.seed)

    label = label_name(labels)
    source = "the labels" if label is None else repr(label)
    evidence: dict[str, object] = {
        "label": label,
        "rows": len(rows),
        "scores": dict(zip(names, scores.area, strict=True)),
        "chance": scores.chance,
    }
    return dataclasses.replace(
        recipes[chosen],
        reason=f"of cross-validation on {source}: {reason}",
        tuning=evidence,
        tuned_on=fingerprints(table),
    )


def _recipes(default: Settings, *, any_scale: bool, is_wide: bool) -> list[Settings]:
    """List a learned recipe and then a constant one for each scale, with the default's first."""
    learned = {default.scale: default.method}
    if any_scale:
        for scale, method in _LEARNED.items():
            learned.setdefault(scale, default.method if is_wide else method)
    return [
        dataclasses.replace(default, method=method, scale=scale, options=METHODS[method].defaults)
        for scale, learned_method in learned.items()
        for method in (learned_method, "constant")
    ]


def _distances(training: TrainingSet, recipe: Settings, table: Histograms) -> Distances:
    """Fit a recipe, and return its distances from some of a table's rows to all of them."""
    spec = metric_spec(run_method(training, recipe).affinities, training, recipe)
    return lambda rows: exact_distances(spec, table.take(rows), table)


def _decide(names: list[str], scores: Retrieval, seed: int) -> tuple[int, str]:
    """Return the position of the winner among the ``_recipes``, and the reason that it won."""
    area = scores.area
    if not scores.beats_chance(seed).any():
        return 1, (
            f"no recipe beats chance (at best {area.max():.3f} in mean average precision, against "
            f"{scores.chance:.3f}). Learning a cost does not help, so the constant one is used"
        )
    chosen = int(area.argmax())
    is_constant = chosen % 2 == 1
    on_same_scale = chosen - 1 if is_constant else chosen + 1
    leads, margins = scores.leads(chosen, seed)

    def lead_over(rival: int) -> str:
        doubt = "" if leads[rival] > margins[rival] else ", which is within the noise"
        return f"{leads[rival]:.3f} above {names[rival]}{doubt}"

    reason = f"{names[chosen]} scored best, with a mean average precision of {area[chosen]:.3f}"
    if 0 not in (chosen, on_same_scale):
        reason += f". That is {lead_over(0)} (the default)"
    if is_constant:
        return chosen, f"{reason}. Learning a cost does not help: it is {lead_over(on_same_scale)}"
    return chosen, f"{reason}. It is {lead_over(on_same_scale)}"
