"""The second step of a fit: make each choice that the user has left to the table.

A table of up to 500 bins has one recipe, whose dials it sets itself. Only a wide table is sorted
into a kind. docs/default.md gives the rules, and the evidence for them.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from bayesda._closed_forms.dials import Dials
from bayesda._fitting.choosing_encoding import choose_encoding
from bayesda._fitting.methods import METHODS, FitOptions, sharpened_defaults
from bayesda._fitting.request import Request
from bayesda._fitting.training_set import TrainingSet, check_resamples
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.parameters import completed
from bayesda._mixture.prior import HierarchicalPrior, Prior
from bayesda._tables.scales import ScaleName
from bayesda._tables.survey import Survey

FLAT = "the cost is flat: the affinities play no part in the distance"

#: In a fit with coordinates, the bins are of comparable size if the evenness of their sums of
#: squares reaches the first of these, or that of their own shares reaches the second.
_EVEN, _EVEN_WHERE_PRESENT = 0.45, 0.8
#: In a table of words, a row holds less than this share of the bins,
_MOST_FILLED = 0.2
#: and its mean count in those is below this.
_MOST_REPEATS = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Recipe:
    """How a table is to be fitted, with nothing left open."""

    #: Here ``"auto"`` is the method with two dials.
    method: str
    scale: str
    encoding: Encoding
    #: The request's options, completed with the method's defaults.
    options: FitOptions
    #: The reason for each choice that was left to the table.
    reason: str
    #: Whether labels have chosen a flat cost, in place of the strength that the table sets.
    has_flat_cost: bool = False
    #: The evidence, if labels chose the method and the scale, and their rows' fingerprints.
    tuning: dict[str, object] | None = None
    tuned_on: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint64))
    #: What the cross-validation of a sharpened fit found.
    held_out: Mapping[str, object] = dataclasses.field(default_factory=dict)

    @property
    def ignores_levels(self) -> bool:
        """Whether the cost leaves out the levels. Rows from the model keep the paper's cost."""
        has_levels = isinstance(self.options.get("prior"), HierarchicalPrior)
        return has_levels and self.encoding.changes_rows


def choose_recipe(training: TrainingSet, request: Request) -> Recipe:
    """Settle the encoding, the method, the scale and the options, and refuse what cannot be run."""
    encoding, of_encoding = choose_encoding(training, request)
    method, of_scale = request.method, ""
    scale: str = request.options["scale"] or ("auto" if encoding.changes_rows else "shares")
    if training.survey.wide:
        method = "coordinates" if method == "auto" else method
        scale, of_scale = _scale_of_wide_table(training.survey, request, scale)
    elif method == "auto" or scale in ("auto", "mixed"):
        scale, of_scale = _scale_by_dials(training.dials, method, scale)
    _check_cost_options(training, method, request.options)
    check_resamples(training, scale, request.options)
    options = _completed_options(training, method, encoding, request.options)
    reason = "; ".join(filter(None, [of_encoding, of_scale]))
    return Recipe(method, scale, encoding, options, reason)


def _scale_by_dials(dials: Dials, method: str, scale: str) -> tuple[str, str]:
    """Return the scale, and a sentence on what the dials mean for it and for the cost."""
    fact, masses = _in_words(dials.plain_shares)
    facts, choices = [fact], []
    if scale in ("auto", "mixed"):
        scale = "shares" if dials.plain_shares == 1 else "mixed"
        choices.append(f"the masses are {masses}")
    if method == "auto":
        count = max(round(dials.directions), 1)
        facts.append(f"the rows vary in about {count} direction{'s' * (count > 1)}")
        choices.append(_cost_in_words(dials.strength))
    return scale, f"{' and '.join(facts)}, so {', and '.join(choices)}"


def _in_words(plain_shares: float) -> tuple[str, str]:
    """Describe the bins, and the masses, that go with a setting of the first dial."""
    if plain_shares == 1:
        return "the bins' shares can be compared", "plain shares"
    if plain_shares == 0:
        return "the bins differ greatly in size", "log-ratios"
    percent = _as_percent(plain_shares)
    return "the bins differ in size", f"{percent}% plain shares and {100 - percent}% log-ratios"


def _cost_in_words(strength: float) -> str:
    if strength == 0:
        return FLAT
    if strength == 1:
        return "the learned cost has its full strength"
    return f"the learned cost has {_as_percent(strength)}% of its full strength"


def _as_percent(dial: float) -> int:
    """Round a dial that is at neither end, such that it does not seem to be at one."""
    return min(max(round(100 * dial), 1), 99)


def _scale_of_wide_table(survey: Survey, request: Request, scale: str) -> tuple[str, str]:
    """Return the scale for words, for even bins or for uneven ones, and the reason for it."""
    if scale == "mixed":
        raise ValueError(
            "the scale 'mixed' is not for a fit with coordinates, which words and tables of over "
            "500 bins get. Use scale='auto', or pool rare bins (top=, --top)"
        )
    if request.is_for_words:
        return "tf-idf", "the bins are words" if scale == "auto" else "the scale is for words"
    if "auto" not in (request.method, scale):
        return scale, ""
    likeness_to_words = like_words(survey) if request.method == scale == "auto" else None
    if likeness_to_words:
        return "tf-idf", likeness_to_words
    suited, reason = _scale_by_evenness(survey)
    if request.method == "auto" and METHODS["auto"].is_wide(len(survey.used)):
        reason = f"{len(survey.used):,} bins are too many for a matrix, and {reason}"
    return suited if scale == "auto" else scale, reason


def _completed_options(
    training: TrainingSet, method: str, encoding: Encoding, given: FitOptions
) -> FitOptions:
    """Return the options that were given, and the method's defaults for the rest."""
    defaults = METHODS[method].defaults
    if encoding.sharpening:
        defaults = defaults | sharpened_defaults(method, encoding.sharpening.typical_affinity)
    options = defaults | given
    prior, default, table = options.get("prior"), defaults.get("prior"), training.table
    if isinstance(prior, Prior) and isinstance(default, Prior):
        options["prior"] = completed(prior, table.names, bool(table.unpooled), default)
    return options


def _check_cost_options(training: TrainingSet, method: str, options: FitOptions) -> None:
    """Refuse the options that turn Λ into a cost, where the cost comes from coordinates instead."""
    if not METHODS[method].is_wide(len(training.table.names)):
        return
    if not options["closure"] or options["above_one"] != "rescale":
        given = f"above_one={options['above_one']!r}" if options["closure"] else "closure=False"
        raise ValueError(
            f"{given} cannot apply, because method {method!r} takes its cost from the distances "
            "between coordinates, and not from affinities"
        )


def like_words(survey: Survey) -> str | None:
    """Say why a table's bins are like words, or return ``None`` if they are not.

    A document holds few of the words, and most of those once. Counts of taxa run far higher. A
    row's least amount is taken as one count, so that shares get the same answer as counts.
    """
    filled = survey.cells / survey.rows / survey.used.sum()
    repeats = np.exp(survey.log_repeats / survey.weight)
    has_many_bins = METHODS["auto"].is_wide(len(survey.used))
    if not (has_many_bins and filled < _MOST_FILLED and repeats < _MOST_REPEATS):
        return None
    return (
        f"the bins are like words: a row holds few of them ({filled:.1%}, below "
        f"{_MOST_FILLED:.0%}), and those only a few times each ({repeats:.1f}, below "
        f"{_MOST_REPEATS})"
    )


def _scale_by_evenness(survey: Survey) -> tuple[ScaleName, str]:
    """Return the scale for a fit with coordinates, and the reason for it.

    The bins' shares can be compared if either of two measures of size is even. A bin's sum of
    squared shares, Σd², says how much it weighs in the table. Its own share, Σd² ÷ Σd, recognises
    topics when one class dominates the corpus. Among thousands of sparse bins most own shares are
    just one count over the depth, so there they say nothing.
    """
    squares = survey.squares[survey.used]
    evenness = _evenness(squares)
    if evenness >= _EVEN:
        return "shares", (
            f"the bins are of comparable size (evenness {evenness:.2f}, at least {_EVEN}), so "
            "their shares can be compared"
        )
    own = _evenness(squares / np.maximum(survey.mass[survey.used], np.finfo(float).tiny))
    if own >= _EVEN_WHERE_PRESENT and not METHODS["auto"].is_wide(len(squares)):
        return "shares", (
            f"the bins are of comparable size where they occur (evenness {own:.2f}, at least "
            f"{_EVEN_WHERE_PRESENT}), so their shares can be compared"
        )
    return "log-ratios", (
        f"a few bins hold most of the mass (evenness {evenness:.2f}, below {_EVEN}), so "
        "their sizes say little of how much they matter"
    )


def _evenness(sizes: np.ndarray) -> float:
    """Return the effective number of bins, which is exp(entropy), as a share of their number."""
    parts = sizes / sizes.sum()
    parts = parts[parts > 0]
    return float(np.exp(-parts @ np.log(parts)) / len(sizes))
