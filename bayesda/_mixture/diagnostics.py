"""Judge a sampler's chains, and say what to do about those that cannot be trusted."""

from typing import TypedDict

import numpy as np
from arviz_stats.base import array_stats
from scipy.sparse.csgraph import connected_components

MAX_RHAT = 1.02
MIN_ESS_A_CHAIN = 100
#: Two chains are in different modes if some parameter's means are this many deviations apart.
_APART = 4.0


class ChainGroup(TypedDict):
    """Some chains that are in the same mode, and their mean log-density."""

    chains: list[int]
    mean_lp: float


class Diagnostics(TypedDict):
    """The worst of the parameters' diagnostics."""

    max_rhat: float
    min_ess: float
    divergences: int
    modes: list[ChainGroup]


def diagnose(affinity: np.ndarray, lp: np.ndarray, diverging: np.ndarray) -> Diagnostics:
    """Summarise draws of the free affinities, which have the axes (chain, draw, pair).

    The rank-normalised R-hat and the bulk effective sample size are ArviZ's.
    """
    theta = np.log(affinity)
    chains = theta
    if len(theta) == 1:  # ArviZ needs two chains for R-hat, so the halves of this one stand in.
        half = theta.shape[1] // 2
        chains = np.concatenate([theta[:, :half], theta[:, -half:]])
    with np.errstate(all="ignore"):  # A stuck chain gives NaN, which ``sampling_failure`` reports.
        rhat = array_stats.rhat(chains, chain_axis=0, draw_axis=1)
        ess = array_stats.ess(theta, chain_axis=0, draw_axis=1)
    return Diagnostics(
        max_rhat=float(rhat.max()),
        min_ess=float(ess.min()),
        divergences=int(diverging.sum()),
        modes=[ChainGroup(chains=x, mean_lp=float(lp[x].mean())) for x in _chains_by_mode(theta)],
    )


def _chains_by_mode(theta: np.ndarray) -> list[list[int]]:
    """Group the chains whose means are close in every parameter."""
    means = theta.mean(axis=1)
    variances = theta.var(axis=1)
    gaps = np.abs(means[:, None] - means)
    scales = np.sqrt((variances[:, None] + variances) / 2)
    count, labels = connected_components((gaps <= _APART * scales).all(axis=2))
    return [np.flatnonzero(labels == mode).tolist() for mode in range(count)]


def sampling_failure(diagnostics: Diagnostics, chains: int) -> str | None:
    """Say all that is wrong with the chains, and what to do. If nothing is, return ``None``."""
    faults, remedies = [], []
    modes = diagnostics["modes"]
    if len(modes) > 1:
        groups = (f"chains {m['chains']} at mean log-density {m['mean_lp']:.1f}" for m in modes)
        faults.append(f"the chains settled in {len(modes)} different modes ({'; '.join(groups)})")
        remedies.append(
            "look at each group in fit.posterior, since the summaries pool them all, or narrow "
            "the model with bounded=True or a tighter prior"
        )
    if not diagnostics["max_rhat"] < MAX_RHAT:
        faults.append(f"R-hat reaches {diagnostics['max_rhat']:.3f} (aim: below {MAX_RHAT})")
    if not diagnostics["min_ess"] >= MIN_ESS_A_CHAIN * chains:
        faults.append(
            f"the effective sample size falls to {diagnostics['min_ess']:.0f} "
            f"(aim: {MIN_ESS_A_CHAIN * chains})"
        )
    if faults and not remedies:
        remedies.append("raise warmup and draws")
    if diagnostics["divergences"]:
        faults.append(f"{diagnostics['divergences']} steps were divergent")
        remedies.append("raise target_accept towards 0.99")
    if not faults:
        return None
    wrong, advice = ", and ".join(faults), ", and ".join(remedies)
    return f"the posterior is not yet reliable: {wrong}. To mend it, {advice}"
