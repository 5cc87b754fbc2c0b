"""Do five seeds of NUTS agree, or else say that they have not converged?

Usage: ``seeds.py [TABLE ...]``. The modes are chosen before the sampler starts, so it is cut to two
short chains where the searches have already differed. The other seeds get the defaults.
"""

import functools
import sys
import warnings

import numpy as np
import xarray as xr
from common import heading, load, row

import bayesda
from bayesda._fitting.arviz_data import arviz

SHORT = {"chains": 2, "warmup": 150, "draws": 150}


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
        "searches differ",
        "chains differ",
        "converged",
        "R-hat across the converged",
        "across the short runs",
    )
    for name in sys.argv[1:] or ("hydrochem", "caltech-20", "ravel-100"):
        run = functools.partial(
            bayesda.fit, load(name)[0], "nuts", sharpen=False, top=20, progress=False
        )
        short = [run(seed=seed, **SHORT) for seed in range(5)]
        agreed = [k for k, x in enumerate(short) if "searches" not in str(x.warnings)]
        sure = [fit for seed in agreed if (fit := run(seed=seed)).converged]
        row(name, 5 - len(agreed), len(agreed) - len(sure), len(sure), across(sure), across(short))


if __name__ == "__main__":
    main()
