"""Choose the method and the scale where the user has left them to ``"auto"``.

A table of up to 500 bins has one recipe, whose dials it sets itself. Only a wide table is sorted
into a kind. docs/default.md gives the rules, and the evidence for them.
"""

import dataclasses

import numpy as np

from bayesda._closed_forms.dials import Dials
from bayesda._fitting.methods import METHODS, MethodOptions, sharpened_defaults
from bayesda._fitting.settings import Settings
from bayesda._fitting.training_set import TrainingSet
from bayesda._mixture.parameters import completed
from bayesda._mixture.prior import Prior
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


def choose_method_and_scale(training: TrainingSet, settings: Settings) -> Settings:
    """Settle an automatic method or scale, and add the reason for the choice."""
    if settings.scale is None:
        sharpening = settings.encoding.sharpening
        is_changed = sharpening is not None and sharpening.changes_rows
        settings = dataclasses.replace(settings, scale="auto" if is_changed else "shares")
    if training.survey.wide:
        chosen = _for_wide_table(training.survey, settings)
    elif settings.method == "auto" or settings.scale in ("auto", "mixed"):
        chosen = _by_dials(training.dials, settings)
    else:
        return settings
    reason = "; ".join(filter(None, [settings.reason, chosen.reason]))
    return dataclasses.replace(chosen, reason=reason)


def _by_dials(dials: Dials, settings: Settings) -> Settings:
    """Say in one sentence what the dials mean, for whichever of the scale and the cost they set."""
    scale = settings.scale
    fact, masses = _in_words(dials.plain_shares)
    facts, choices = [fact], []
    if scale in ("auto", "mixed"):
        scale = "shares" if dials.plain_shares == 1 else "mixed"
        choices.append(f"the masses are {masses}")
    if settings.method == "auto":
        count = max(round(dials.directions), 1)
        facts.append(f"the rows vary in about {count} direction{'s' * (count > 1)}")
        choices.append(_cost_in_words(dials.strength))
    reason = f"{' and '.join(facts)}, so {', and '.join(choices)}"
    return dataclasses.replace(settings, scale=scale, reason=reason)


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


def _for_wide_table(survey: Survey, settings: Settings) -> Settings:
    """Choose coordinates, on the scale for words, for even bins or for uneven ones."""
    method, scale = settings.method, settings.scale
    if scale == "mixed":
        raise ValueError(
            "the scale 'mixed' is not for a fit with coordinates, which words and tables of over "
            "500 bins get. Use scale='auto', or pool rare bins (top=, --top)"
        )
    likeness_to_words = like_words(survey) if method == scale == "auto" else None
    reason = ""
    if settings.is_for_words:
        reason = "the bins are words" if scale == "auto" else "the scale is for words"
        scale = "tf-idf"
    elif likeness_to_words:
        scale, reason = "tf-idf", likeness_to_words
    elif "auto" in (method, scale):
        suited, reason = _scale_by_evenness(survey)
        scale = suited if scale == "auto" else scale
        if method == "auto" and METHODS["auto"].is_wide(len(survey.used)):
            reason = f"{len(survey.used):,} bins are too many for a matrix, and {reason}"
    method = "coordinates" if method == "auto" else method
    return dataclasses.replace(settings, method=method, scale=scale, reason=reason)


def complete_options(training: TrainingSet, settings: Settings) -> Settings:
    """Give the chosen method all its options: the user's own, and the defaults for the rest."""
    options = METHODS[settings.method].defaults.copy()
    sharpening, table = settings.encoding.sharpening, training.table
    if sharpening:
        options |= sharpened_defaults(settings.method, sharpening.typical_affinity)
    default = options.get("prior")
    options |= settings.options
    prior = options.get("prior")
    if not (isinstance(prior, Prior) and isinstance(default, Prior)):
        return dataclasses.replace(settings, options=options)
    options["prior"] = prior = completed(prior, table.names, bool(table.unpooled), default)
    settings = dataclasses.replace(settings, options=options)
    if sharpening is None:
        return settings
    from bayesda._fitting.mixture_methods import cross_validate  # This import brings JAX.

    prior, held_out = cross_validate(training, settings, prior)
    options = options | MethodOptions(prior=prior)
    return dataclasses.replace(settings, options=options, held_out=held_out)


def check_cost_options(training: TrainingSet, settings: Settings) -> None:
    """Refuse the options that turn Λ into a cost, where the cost comes from coordinates instead."""
    if not METHODS[settings.method].is_wide(len(training.table.names)):
        return
    if not settings.closure or settings.above_one != "rescale":
        given = f"above_one={settings.above_one!r}" if settings.closure else "closure=False"
        raise ValueError(
            f"{given} cannot apply, because method {settings.method!r} takes its cost from the "
            "distances between coordinates, and not from affinities"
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
