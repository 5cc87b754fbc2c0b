"""Whether chains can be trusted, in numbers and in plain words."""

from typing import Any

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri
from scipy.stats import rankdata

MAX_RHAT = 1.02
MIN_ESS_A_CHAIN = 100
_APART = 4.0  # standard deviations between two chains' means that mark different modes


def diagnose(affinity: np.ndarray, lp: np.ndarray, diverging: np.ndarray) -> dict[str, Any]:
    """Summarise draws with axes (chain, draw, pair), as Vehtari et al. (2021) do.

    It needs no ArviZ, which cannot be imported everywhere.
    """
    theta, half = np.log(affinity), affinity.shape[1] // 2
    halves = np.concatenate([theta[:, :half], theta[:, -half:]])
    bulk, tails = map(_normal_scores, (halves, np.abs(halves - np.median(halves, axis=(0, 1)))))
    count = len(halves) * half
    with np.errstate(all="ignore"):  # a stuck chain gives NaN, which fails the checks below
        rhat = np.maximum(gelman_rubin(bulk), gelman_rubin(tails))
        ess = count / np.maximum(count / effective_sample_size(bulk), 1 / np.log10(count))
    return {
        "max_rhat": float(rhat.max()),
        "min_ess": float(ess.min()),
        "divergences": int(diverging.sum()),
        "modes": [
            {"chains": chains, "mean_lp": float(lp[chains].mean())} for chains in _modes(theta)
        ],
    }


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    ranks = rankdata(draws.reshape(-1, draws.shape[2]), axis=0)
    return np.asarray(ndtri((ranks - 0.375) / (len(ranks) + 0.25)).reshape(draws.shape))


def _modes(theta: np.ndarray) -> list[list[int]]:
    means, variances = theta.mean(axis=1), theta.var(axis=1)
    gaps, scales = np.abs(means[:, None] - means), np.sqrt((variances[:, None] + variances) / 2)
    count, labels = connected_components((gaps <= _APART * scales).all(axis=2))
    return [np.flatnonzero(labels == mode).tolist() for mode in range(count)]


def complaint(diagnostics: dict[str, Any], chains: int) -> str | None:
    """One message with everything that is wrong, and what to do."""
    faults, remedies = [], []
    if len(modes := diagnostics["modes"]) > 1:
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
