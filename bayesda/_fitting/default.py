"""``method="auto"``: two recipes, and the property of the table that chooses between them."""

import numpy as np

from bayesda._fitting.methods import Outcome, fit_em
from bayesda._fitting.problem import Problem
from bayesda._inference.blocks import Encoding
from bayesda._inference.profiles import profile_affinity
from bayesda._model.ground_cost import ground_cost

_FEW_BINS = 6
_COARSE = 30.0


def choose(problem: Problem) -> tuple[str, str]:
    """The method, and the reason for it."""
    effective = problem.survey.weight**2 / np.sum(problem.survey.mass**2)  # inverse Simpson
    if effective < _FEW_BINS:
        return "blend", (
            f"a few bins dominate (the mean row has {effective:.1f} effective bins, below "
            f"{_FEW_BINS}), so the moments are blended with EM on coarse counts"
        )
    return "profiles", (
        f"no few bins dominate (the mean row has {effective:.1f} effective bins, at least "
        f"{_FEW_BINS}), so bins are compared by the company that they keep"
    )


def fit_profiles(problem: Problem, encoding: Encoding, progress: bool) -> Outcome:
    """The second-order closed form."""
    return Outcome(profile_affinity(problem.moments()), {})


def fit_blend(problem: Problem, encoding: Encoding, progress: bool) -> Outcome:
    """The mean of two ground costs: the moments', and that of EM on coarse counts."""
    coarse = Encoding("counts", resolution=encoding.resolution or _COARSE)
    em = fit_em(problem, coarse, progress)
    options = {**em.options, "em_resolution": coarse.resolution}
    first, second = (
        ground_cost(affinity, above_one="rescale", closure=True)
        for affinity in (em.affinity, problem.moments())
    )
    return em._replace(affinity=np.exp(-(first + second) / 2), options=options)
