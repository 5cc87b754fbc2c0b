"""Choose the method and the scale where the user has left them to ``"auto"``.

docs/default.md gives the rule, and the evidence for its limits.
"""

import dataclasses

import numpy as np

from bayesda._fitting.methods import METHODS, MethodOptions, sharpened_defaults
from bayesda._fitting.settings import Settings
from bayesda._fitting.training_set import TrainingSet
from bayesda._mixture.parameters import matched
from bayesda._mixture.prior import DEFAULT_MEDIAN, Prior
from bayesda._tables.survey import Survey

#: Bins are of comparable size if the evenness of their sums of squares reaches this,
_EVEN = 0.45
#: or, up to ``_MOST_TOPICS`` bins, if the evenness of their own shares reaches this.
_EVEN_WHERE_PRESENT = 0.8
_MOST_TOPICS = 500
#: Bins are clearly uneven if they miss both limits even once those are multiplied by this.
_CLEARLY_UNEVEN = 0.88
#: In a table of words, a row holds less than this share of the bins,
_MOST_FILLED = 0.2
#: and its mean count in those is below this.
_MOST_REPEATS = 4


def choose_method_and_scale(survey: Survey, settings: Settings) -> Settings:
    """Replace an automatic method or scale with the rule's choice, and add the reason for it."""
    method, scale = settings.method, settings.scale
    if scale is None:
        scale = "auto" if settings.encoding.sharpening else "shares"
    likeness_to_words = like_words(survey) if method == scale == "auto" else None

    if settings.is_for_words:
        reason = "the bins are words" if scale == "auto" else "the scale is for words"
        method, scale = "coordinates", "tf-idf"
    elif likeness_to_words:
        method, scale, reason = "coordinates", "tf-idf", likeness_to_words
    elif "auto" in (method, scale):
        is_even, reason = judge_evenness(survey)
        if scale == "auto":
            scale = "shares" if is_even else "log-ratios"
        if method == "auto" and survey.wide:
            method = "coordinates"
            if METHODS["auto"].is_wide(len(survey.used)):
                reason = f"{len(survey.used):,} bins are too many for a matrix, and {reason}"
        elif method == "auto":
            method = "profiles" if is_even else "correlation"
    else:
        reason = ""

    # Uneven bins can be the reason for both the encoding and the scale. It is then given once.
    reasons = [settings.reason] if reason in settings.reason else [settings.reason, reason]
    reason = "; ".join(filter(None, reasons))
    return dataclasses.replace(settings, method=method, scale=scale, reason=reason)


def complete_options(training: TrainingSet, settings: Settings) -> Settings:
    """Give the chosen method all its options: the user's own, and the defaults for the rest."""
    options = METHODS[settings.method].defaults.copy()
    sharpening, median = settings.encoding.sharpening, DEFAULT_MEDIAN
    if sharpening:
        median = sharpening.typical_affinity
        options |= sharpened_defaults(settings.method, median)
    options |= settings.options
    if "sharpen" in options:
        options |= MethodOptions(sharpen=sharpening is not None)
    prior = options.get("prior")
    table = training.table
    if isinstance(prior, Prior):
        options["prior"] = matched(prior, table.names, bool(table.unpooled), median)
    return dataclasses.replace(settings, options=options)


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


def wants_ranks(survey: Survey, scale: str | None) -> bool:
    """Return whether sharpening is to rank the cells, as it does where the bins are uneven.

    Two samples of one population could fall on different sides of that rule. So that their fits
    can be compared, naming the log-ratio scale always ranks, and naming another ranks only bins
    that are clearly uneven.
    """
    if scale == "log-ratios":
        return True
    is_even, _ = judge_evenness(survey, 1 if scale in (None, "auto") else _CLEARLY_UNEVEN)
    return not is_even


def judge_evenness(survey: Survey, leniency: float = 1) -> tuple[bool, str]:
    """Return whether the bins' shares can be compared with each other, and why.

    They can if either of two measures of size is even. A bin's sum of squared shares, Σd², says how
    much it weighs in the table. Its *own share*, Σd² ÷ Σd, is the share at which its mass usually
    occurs, and so ignores how common it is. That recognises topics when one class dominates the
    corpus. Among thousands of sparse bins most own shares are just one count over the depth, so
    there they say nothing.

    ``leniency`` multiplies both limits.
    """
    squares = survey.squares[survey.used]
    evenness = _evenness(squares)
    if evenness >= _EVEN * leniency:
        return True, (
            f"the bins are of comparable size (evenness {evenness:.2f}, at least {_EVEN}), so "
            "their shares can be compared"
        )
    own = _evenness(squares / np.maximum(survey.mass[survey.used], np.finfo(float).tiny))
    if own >= _EVEN_WHERE_PRESENT * leniency and len(squares) <= _MOST_TOPICS:
        return True, (
            f"the bins are of comparable size where they occur (evenness {own:.2f}, at least "
            f"{_EVEN_WHERE_PRESENT}), so their shares can be compared"
        )
    return False, (
        f"a few bins hold most of the mass (evenness {evenness:.2f}, below {_EVEN}), so "
        "their sizes say little of how much they matter"
    )


def _evenness(sizes: np.ndarray) -> float:
    """Return the effective number of bins, which is exp(entropy), as a share of their number."""
    parts = sizes / sizes.sum()
    parts = parts[parts > 0]
    return float(np.exp(-parts @ np.log(parts)) / len(sizes))
