"""Choose a recipe with the help of labels.

No recipe sees a label, so leave-one-out cross-validation needs one fit of each: every labelled
row is held out in turn, and ranks the others.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from bayesda._fitting.methods import METHODS
from bayesda._fitting.problem import Problem
from bayesda._fitting.recipe import Recipe, estimate
from bayesda._metric.metric import Metric
from bayesda._model.ground_cost import AboveOne
from bayesda._model.scales import ScaleName
from bayesda._search.retrieval import Distances, Retrieval, choose_queries, retrieve
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, label_name, label_sets, membership

#: The learned cost that is tried on each scale, beside the constant one.
_LEARNED: dict[ScaleName, str] = {
    "log-ratios": "correlation",
    "roots": "correlation",
    "shares": "profiles",
}
_CONSTANT = "constant"
_MOST_ROWS, _MOST_QUERIES = 2000, 300


class Tuned(NamedTuple):
    """The choice, and the evidence for it."""

    recipe: Recipe
    reason: str
    record: dict[str, object]
    rows: np.ndarray  # their fingerprints


def tune(
    problem: Problem,
    labels: Labels,
    default: Recipe,
    any_scale: bool,
    cost_rule: tuple[AboveOne, bool],
) -> Tuned:
    """Try a learned and the constant cost on the default's scale or, if allowed, on each."""
    entries = label_sets(labels, problem.table)
    counted = np.ones(len(entries)) if problem.weights is None else problem.weights
    rows = np.flatnonzero([bool(x and w > 0) for x, w in zip(entries, counted, strict=True)])
    rows = np.sort(np.random.default_rng(problem.seed).permutation(rows)[:_MOST_ROWS])
    members = membership([entries[row] for row in rows])
    table, asked = problem.table.take(rows), choose_queries(members, _MOST_QUERIES)

    learned = [default]
    wide = default.method if problem.survey.wide else None
    learned += [
        Recipe(wide or m, s) for s, m in _LEARNED.items() if any_scale and s != default.scale
    ]
    recipes = [x for recipe in learned for x in (recipe, Recipe(_CONSTANT, recipe.scale))]
    distances = {
        str(x): _distances(
            estimate(problem, x, METHODS[x.method].defaults).metric(problem, *cost_rule), table
        )
        for x in recipes
    }
    found = retrieve(distances, members, asked, 10, problem.progress)
    chosen, reason = _decide(recipes, found, problem.seed)
    name = label_name(labels)
    record: dict[str, object] = {
        "label": name,
        "rows": len(rows),
        "scores": dict(zip(distances, found.area, strict=True)),
        "chance": found.chance,
    }
    lead = f"of cross-validation on {'the labels' if name is None else repr(name)}"
    return Tuned(recipes[chosen], f"{lead}: {reason}", record, fingerprints(table))


def fingerprints(table: Histograms) -> np.ndarray:
    """One number a row, from its shares, so that it is known again in another table."""
    rows = (x for block in table.blocks() for x in table.proportions(block).astype("<f4"))
    digests = b"".join(hashlib.blake2b(row.data, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8")


def _distances(metric: Metric, table: Histograms) -> Distances:
    return lambda rows: np.asarray(metric.distances(table.take(rows), table))


def _decide(recipes: list[Recipe], found: Retrieval, seed: int) -> tuple[int, str]:
    """Recipes come in pairs, learned then constant, and the first pair has the default's scale."""
    area = found.area
    if not found.beats_chance(seed).any():
        return 1, (
            f"no recipe beats chance (at best {area.max():.3f} in mean average precision, against "
            f"{found.chance:.3f}). Learning a cost does not help, so the constant one is used"
        )
    chosen = int(area.argmax())
    other = chosen ^ 1  # the other cost on the same scale
    leads, margins = found.leads(chosen, seed)

    def against(rival: int) -> str:
        doubt = "" if leads[rival] > margins[rival] else ", which is within the noise"
        return f"{leads[rival]:.3f} above {recipes[rival]}{doubt}"

    reason = f"{recipes[chosen]} scored best, with a mean average precision of {area[chosen]:.3f}"
    if chosen != 0 and other != 0:
        reason += f". That is {against(0)} (the default)"
    if recipes[chosen].method == _CONSTANT:
        return chosen, f"{reason}. Learning a cost does not help: it is {against(other)}"
    return chosen, f"{reason}. It is {against(other)}"
