"""``method="auto"``: the property of the table that chooses between two recipes."""

import numpy as np

from bayesda._inference.survey import Survey

_FEW_BINS = 6


def choose(survey: Survey) -> tuple[str, str]:
    """The method, and the reason for it."""
    effective = survey.weight**2 / np.sum(survey.mass**2)  # inverse Simpson
    if effective < _FEW_BINS:
        return "blend", (
            f"a few bins dominate (the mean row has {effective:.1f} effective bins, below "
            f"{_FEW_BINS}), so the moments are blended with EM on coarse counts"
        )
    return "profiles", (
        f"no few bins dominate (the mean row has {effective:.1f} effective bins, at least "
        f"{_FEW_BINS}), so bins are compared by the company that they keep"
    )
