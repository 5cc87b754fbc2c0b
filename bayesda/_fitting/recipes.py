"""Choose a method and a scale: by the rule behind ``"auto"``, or with the help of labels."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from bayesda._fitting.estimate import Estimate
from bayesda._fitting.methods import AUTO, METHODS
from bayesda._fitting.problem import Problem
from bayesda._metric.metric import metric_of
from bayesda._metric.space import Space
from bayesda._study.retrieval import Distances, Retrieval, choose_queries, retrieve
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, label_name, label_sets, membership, stratum_numbers
from bayesda._tables.scales import ScaleName
from bayesda._tables.subjects import fingerprints
from bayesda._tables.survey import Survey

_EVEN, _EVEN_WHERE_PRESENT = 0.45, 0.8
_CLEARLY_UNEVEN = 0.88  # times those limits
_MOST_TOPICS = 500  # bins
_MOST_REPEATS, _MOST_FILLED = 4, 0.2  # in a table of words
#: The learned cost that is tried on each scale, beside the constant one.
_LEARNED: dict[ScaleName, str] = {
    "log-ratios": "correlation",
    "roots": "correlation",
    "shares": "profiles",
}
_CONSTANT = "constant"
_MOST_ROWS, _MOST_QUERIES = 2000, 300


class Recipe(NamedTuple):
    """A method, which gives the cost, and a scale, which says what is moved."""

    method: str
    scale: ScaleName

    def __str__(self) -> str:
        return f"{self.method} on {self.scale}"

    def run(self, problem: Problem, options: Mapping[str, object] | None = None) -> Estimate:
        """Fit the scale and the cost. The options are all the method's own, or its defaults."""
        method = METHODS[self.method]
        return method.run(problem.on_scale(self.scale), options or method.defaults)


_FOR_WORDS = Recipe("coordinates", "tf-idf")


def choose(
    survey: Survey, method: str, scale: ScaleName | Literal["auto"], words: bool
) -> tuple[Recipe, str]:
    """Fill in what the user left to the rule. Return the recipe, and the reason if there is one.

    ``words`` says that the bins are known to be words.
    """
    if words:
        return _FOR_WORDS, "the bins are words" if scale == "auto" else "the scale is for words"
    ours, reason = _rule(survey)
    if method == "auto" and scale == "auto" and (likeness := like_words(survey)):
        return _FOR_WORDS, likeness
    if survey.wide:
        ours = ours._replace(method="coordinates")
    if method == "auto" and AUTO.is_wide(bins := len(survey.used)):
        reason = f"{bins:,} bins are too many for a matrix, and {reason}"
    recipe = Recipe(
        ours.method if method == "auto" else method, ours.scale if scale == "auto" else scale
    )
    return recipe, reason if "auto" in (method, scale) else ""


def like_words(survey: Survey) -> str | None:
    """Why a table's bins are like words, if they are.

    A document holds few of the words, and most of those once. Counts of taxa run far higher. A
    row's least amount is taken as one count, so that shares get the same answer as counts.
    """
    filled = survey.cells / survey.rows / survey.used.sum()
    repeats = np.exp(survey.log_repeats / survey.weight)
    if not (AUTO.is_wide(len(survey.used)) and filled < _MOST_FILLED and repeats < _MOST_REPEATS):
        return None
    return (
        f"the bins are like words: a row holds few of them ({filled:.1%}, below "
        f"{_MOST_FILLED:.0%}), and those only a few times each ({repeats:.1f}, below "
        f"{_MOST_REPEATS})"
    )


def unevenness(survey: Survey) -> str | None:
    """Say why the bins' shares cannot be compared, or return ``None`` if they can."""
    recipe, reason = _rule(survey)
    return None if recipe.scale == "shares" else reason


def wants_ranks(survey: Survey, scale: str | None) -> bool:
    """Whether sharpening is to rank the cells: where the bins are uneven, by the default's rule.

    Two samples of one population could fall on different sides of that rule. So that their fits
    can be compared, naming the log-ratio scale always ranks, and naming another ranks only bins
    that are clearly uneven.
    """
    if scale == "log-ratios":
        return True
    strictness = 1 if scale in (None, "auto") else _CLEARLY_UNEVEN
    return _rule(survey, strictness)[0].scale != "shares"


def _rule(survey: Survey, strictness: float = 1) -> tuple[Recipe, str]:
    """Can the bins' shares be compared? They can if either of two measures of size is even.

    A bin's sum of squared shares, Σd², says how much it weighs in the table. Its *own share*,
    Σd² ÷ Σd, is the share at which its mass usually occurs, and so ignores how common it is. That
    recognises topics when one class dominates the corpus. Among thousands of sparse bins most
    own shares are just one count over the depth, so there they say nothing.

    ``strictness`` multiplies both limits.
    """
    squares = survey.squares[survey.used]
    evenness = _evenness(squares)
    if evenness >= _EVEN * strictness:
        return Recipe("profiles", "shares"), (
            f"the bins are of comparable size (evenness {evenness:.2f}, at least {_EVEN}), so "
            "their shares can be compared"
        )
    own = _evenness(squares / np.maximum(survey.mass[survey.used], np.finfo(float).tiny))
    if own >= _EVEN_WHERE_PRESENT * strictness and len(squares) <= _MOST_TOPICS:
        return Recipe("profiles", "shares"), (
            f"the bins are of comparable size where they occur (evenness {own:.2f}, at least "
            f"{_EVEN_WHERE_PRESENT}), so their shares can be compared"
        )
    return Recipe("correlation", "log-ratios"), (
        f"a few bins hold most of the mass (evenness {evenness:.2f}, below {_EVEN}), so "
        "their sizes say little of how much they matter"
    )


def _evenness(sizes: np.ndarray) -> float:
    """The effective number of bins, by entropy, over their number."""
    parts = sizes / sizes.sum()
    parts = parts[parts > 0]
    return float(np.exp(-parts @ np.log(parts)) / len(sizes))


class Tuned(NamedTuple):
    """The choice, and the evidence for it."""

    recipe: Recipe
    reason: str
    record: dict[str, object]
    rows: np.ndarray  # their fingerprints


def tune(
    problem: Problem, labels: Labels, strata: Labels | None, default: Recipe, any_scale: bool
) -> Tuned:
    """Try a learned and the constant cost on the default's scale or, if allowed, on each.

    No recipe sees a label, so leave-one-out cross-validation needs one fit of each: every labelled
    row is held out in turn, and ranks the others, or those of other strata.
    """
    entries = label_sets(labels, problem.table)
    counted = np.ones(len(entries)) if problem.weights is None else problem.weights
    rows = np.flatnonzero([bool(x and w > 0) for x, w in zip(entries, counted, strict=True)])
    rows = np.sort(np.random.default_rng(problem.seed).permutation(rows)[:_MOST_ROWS])
    members = membership([entries[row] for row in rows])
    subjects = None if strata is None else stratum_numbers(strata, problem.table, rows)
    table, asked = problem.table.take(rows), choose_queries(members, _MOST_QUERIES, subjects)

    learned = [default]
    wide = default.method if problem.survey.wide else None
    learned += [
        Recipe(wide or m, s) for s, m in _LEARNED.items() if any_scale and s != default.scale
    ]
    recipes = [x for recipe in learned for x in (recipe, Recipe(_CONSTANT, recipe.scale))]
    distances = {str(x): _distances(x.run(problem).space, table) for x in recipes}
    found = retrieve(distances, members, asked, 10, problem.progress, subjects)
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


def _distances(space: Space, table: Histograms) -> Distances:
    metric = metric_of(space)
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
    if chosen % 2:
        return chosen, f"{reason}. Learning a cost does not help: it is {against(other)}"
    return chosen, f"{reason}. It is {against(other)}"
