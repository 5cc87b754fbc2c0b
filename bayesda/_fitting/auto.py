"""The one rule behind ``method="auto"`` and ``scale="auto"``."""

from typing import Literal

import numpy as np

from bayesda._fitting.recipe import Recipe
from bayesda._inference.survey import Survey
from bayesda._model.scales import ScaleName

_EVEN, _EVEN_WHERE_PRESENT = 0.45, 0.8
_MOST_TOPICS = 500  # bins


def choose(survey: Survey, method: str, scale: ScaleName | Literal["auto"]) -> tuple[Recipe, str]:
    """Fill in what the user left to the rule. Return the recipe, and the reason if there is one."""
    ours, reason = _rule(survey)
    if survey.wide:
        ours = ours._replace(method="coordinates")
        reason = (
            f"{len(survey.used):,} bins are too many for a matrix, and {reason}"
            if method == "auto"
            else reason
        )
    recipe = Recipe(
        ours.method if method == "auto" else method, ours.scale if scale == "auto" else scale
    )
    return recipe, reason if "auto" in (method, scale) else ""


def _rule(survey: Survey) -> tuple[Recipe, str]:
    """Can the bins' shares be compared? They can if either of two measures of size is even.

    A bin's sum of squared shares, Σd², says how much it weighs in the table. Its *own share*,
    Σd² ÷ Σd, is the share at which its mass usually occurs, and so ignores how common it is. That
    recognises topics when one class dominates the corpus. Among thousands of sparse bins most
    own shares are just one count over the depth, so there they say nothing.
    """
    squares = survey.squares[survey.used]
    evenness = _evenness(squares)
    if evenness >= _EVEN:
        return Recipe("profiles", "shares"), (
            f"the bins are of comparable size (evenness {evenness:.2f}, at least {_EVEN}), so "
            "their shares can be compared"
        )
    own = _evenness(squares / np.maximum(survey.mass[survey.used], np.finfo(float).tiny))
    if own >= _EVEN_WHERE_PRESENT and len(squares) <= _MOST_TOPICS:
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
