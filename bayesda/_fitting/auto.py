"""The one rule behind ``method="auto"`` and ``scale="auto"``."""

from typing import Literal

import numpy as np

from bayesda._fitting.recipe import Recipe
from bayesda._inference.survey import Survey
from bayesda._model.scales import ScaleName

_EVEN = 0.45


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
    """Do the bins' sizes allow their shares to be compared?

    Evenness is the effective number of bins, by entropy, among the sums of squared shares, over
    the number in use. A bin counts if it is large in many rows, or very large in some.
    """
    squares = survey.squares
    parts = squares[squares > 0] / squares.sum()
    evenness = np.exp(-parts @ np.log(parts)) / survey.used.sum()
    if evenness < _EVEN:
        return Recipe("correlation", "log-ratios"), (
            f"a few bins hold most of the mass (evenness {evenness:.2f}, below {_EVEN}), so "
            "their sizes say little of how much they matter"
        )
    return Recipe("profiles", "shares"), (
        f"the bins are of comparable size (evenness {evenness:.2f}, at least {_EVEN}), so their "
        "shares can be compared"
    )
