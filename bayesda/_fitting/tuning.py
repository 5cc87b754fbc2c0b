"""Let labels choose the method and the scale, by how well each *recipe* of the two retrieves."""

import dataclasses

import numpy as np

from bayesda._base.progress import track
from bayesda._fitting.estimators import run_method
from bayesda._fitting.recipe import FLAT, Recipe
from bayesda._fitting.recording import make_metric
from bayesda._fitting.request import Request
from bayesda._fitting.training_set import TrainingSet
from bayesda._study.retrieval import Distances, Retrieval, choose_queries, retrieve
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import (
    FittedRows,
    fingerprints,
    label_name,
    label_sets,
    membership,
    stratum_numbers,
)

_MOST_ROWS, _MOST_QUERIES = 2000, 300
_NEIGHBOURS = 10


@track("Tuning")
def tune(training: TrainingSet, request: Request, default: Recipe) -> Recipe:
    """Try the ``recipes``, and return the one that retrieves best.

    No recipe sees a label, so leave-one-out cross-validation needs only one fit of each. Every
    labelled row is held out in turn, and ranks the others, or those of other subjects.
    """
    options = request.options
    labels, strata, seed = options["labels"], options["strata"], options["seed"]
    assert labels is not None
    entries = label_sets(labels, training.table)
    is_usable = np.array([bool(entry) for entry in entries])
    if training.weights is not None:
        is_usable &= training.weights > 0
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(is_usable))
    rows = np.sort(shuffled[:_MOST_ROWS])
    members = membership([entries[row] for row in rows])
    subjects = None
    if strata is not None:
        subjects = stratum_numbers(strata, training.table, rows)
    table = training.table.take(rows)
    queries = choose_queries(members, _MOST_QUERIES, subjects)

    tried = recipes(training, request, default)
    distances = {name: distances_under(training, x, table) for name, x in tried.items()}
    scores = retrieve(distances, members, queries, _NEIGHBOURS, progress=False, subjects=subjects)
    chosen, reason = _decide(list(tried), scores, seed)

    label = label_name(labels)
    source = "the labels" if label is None else repr(label)
    evidence: dict[str, object] = {
        "label": label,
        "rows": len(rows),
        "scores": dict(zip(tried, scores.area, strict=True)),
        "chance": scores.chance,
    }
    return dataclasses.replace(
        tried[chosen],
        reason=f"of cross-validation on {source}: {reason}",
        tuning=evidence,
        tuned_on=fingerprints(table),
    )


def recipes(training: TrainingSet, request: Request, default: Recipe) -> dict[str, Recipe]:
    """Return the default's recipe, and then those at the ends of its dials.

    Each is named, as in "profiles on shares", by the method and the scale that give its distance.
    The default's scale, or each scale if none was named, gets a flat cost and a learned one.
    """
    any_scale = request.options["scale"] == "auto"
    if training.survey.wide:
        name_of_default = default.method
        flat = dataclasses.replace(default, method="constant", options=request.options)
        learned = default
    else:
        name_of_default = {0.0: "constant", 1.0: "profiles"}.get(training.dials.strength, "auto")
        flat = dataclasses.replace(default, has_flat_cost=True)  # It keeps the default's Λ.
        learned = dataclasses.replace(default, method="profiles")

    own_scale = training.scale(default.scale).name
    found = {f"{name_of_default} on {own_scale}": default}
    found.setdefault(f"constant on {own_scale}", flat)
    for scale in ("shares", "roots", "log-ratios") if any_scale else (own_scale,):
        if scale != "roots" or training.survey.wide or not any_scale:  # It is not a dial's end.
            on_scale = dataclasses.replace(learned, scale=scale)
            found.setdefault(f"{learned.method} on {scale}", on_scale)
        found.setdefault(f"constant on {scale}", dataclasses.replace(flat, scale=scale))
    return found


def distances_under(training: TrainingSet, recipe: Recipe, table: Histograms) -> Distances:
    """Fit a recipe, and return its distances from some of a table's rows to all of them."""
    metric = make_metric(run_method(training, recipe).affinities, training, recipe, FittedRows())
    return lambda rows: np.asarray(metric.distances(table.take(rows), table))


def _decide(names: list[str], scores: Retrieval, seed: int) -> tuple[str, str]:
    """Return the name of the winner among the ``recipes``, and the reason that it won."""
    area = scores.area
    is_flat = np.char.startswith(names, "constant")
    if not scores.beats_chance(seed).any():
        return names[is_flat.argmax()], (
            f"no recipe beats chance (at best {area.max():.3f} in mean average precision, against "
            f"{scores.chance:.3f}), so {FLAT}"
        )
    chosen = int(area.argmax())
    best_of_other_kind = int(np.where(is_flat == is_flat[chosen], -1, area).argmax())
    leads, margins = scores.leads(chosen, seed)

    def lead_over(rival: int) -> str:
        default = "" if rival else " (the default)"
        doubt = "" if leads[rival] > margins[rival] else ", which is within the noise"
        return f"{leads[rival]:.3f} above {names[rival]}{default}{doubt}"

    rivals = sorted({0, best_of_other_kind} - {chosen})
    reason = (
        f"{names[chosen]} scored best, with a mean average precision of {area[chosen]:.3f}. That "
        f"is {', and '.join(map(lead_over, rivals))}"
    )
    return names[chosen], f"{reason}. So {FLAT}" if is_flat[chosen] else reason
