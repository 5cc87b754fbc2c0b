"""Do five seeds of NUTS agree, or else say that they have not converged?

Usage: ``seeds.py [TABLE ...]``. The sampler is cut to two short chains, since the modes are chosen
before it starts. So only the search's complaints are counted, and not the sampler's.
"""

import sys
import warnings

import numpy as np
import xarray as xr
from common import heading, load, row, timed

import bayesda
from bayesda._inference.diagnostics import arviz

SHORT = {"chains": 2, "warmup": 150, "draws": 150, "progress": False}


def across(fits: list[bayesda.Fit]) -> str:
    """The largest R-hat, with each run as a chain."""
    if len(fits) < 2:
        return "no two"
    runs = np.array(
        [np.concatenate(fit.posterior["posterior"]["pair_affinity"].values) for fit in fits]
    )
    rhat = arviz().rhat(xr.Dataset({"x": (("chain", "draw", "pair"), np.log(runs))}))
    return f"{float(np.max(rhat['x'].values)):.2f}"


def main() -> None:
    """Print one row a table."""
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)
    heading(
        "table",
        "say that the searches differ",
        "R-hat across the rest",
        "across all",
        "seconds a run",
    )
    for name in sys.argv[1:] or ("hydrochem", "caltech-20", "ravel-100"):
        x = load(name)[0]
        runs = [timed(bayesda.fit, x, "nuts", top=20, seed=seed, **SHORT) for seed in range(5)]
        seconds, fits = zip(*runs, strict=True)
        sure = [fit for fit in fits if not any("independent searches" in y for y in fit.warnings)]
        row(name, f"{5 - len(sure)} of 5", across(sure), across(fits), f"{np.mean(seconds):.0f}")


if __name__ == "__main__":
    main()
