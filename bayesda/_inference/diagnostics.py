"""Whether chains can be trusted, in numbers and in plain words."""

import warnings
from types import ModuleType
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

MAX_RHAT = 1.02
MIN_ESS_A_CHAIN = 100
_APART = 4.0  # standard deviations between two chains' means that mark different modes


def arviz() -> ModuleType:
    """Import ArviZ, without 0.23's notice about its next release."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz

    return arviz


def diagnose(affinity: np.ndarray, lp: np.ndarray, diverging: np.ndarray) -> dict[str, Any]:
    """Summarise draws with axes (chain, draw, pair)."""
    import xarray as xr

    theta = np.log(affinity)
    # ArviZ wants two chains for R-hat. A lone chain is compared with itself, half against half.
    halves = (
        theta[:, : theta.shape[1] // 2 * 2].reshape(2, -1, theta.shape[2])
        if len(theta) == 1
        else theta
    )
    rhat, ess = (xr.Dataset({"x": (("chain", "draw", "pair"), x)}) for x in (halves, theta))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # a stuck chain gives NaN, which fails the checks below
        rhat, ess = arviz().rhat(rhat), arviz().ess(ess, method="bulk")
    return {
        "max_rhat": float(np.max(rhat["x"].values)),
        "min_ess": float(np.min(ess["x"].values)),
        "divergences": int(diverging.sum()),
        "modes": [
            {"chains": chains, "mean_lp": float(lp[chains].mean())} for chains in _modes(theta)
        ],
    }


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
