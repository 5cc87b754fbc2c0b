"""Do two halves of a table agree within their intervals? Usage: ``split_halves.py [PART]``.

Each half is fitted alone, and both measure the same pairs of rows. With right 90% intervals, the
two differ by less than 1.645 pooled standard deviations nine times in ten.
"""

import sys
import warnings

import numpy as np
from common import PANEL, best, heading, load, row

import bayesda

SPLITS, DRAWS, PAIRS = 10, 40, (6, 5)


def agreement(x: np.ndarray, splits: int, **options: object) -> tuple[float, int]:
    """The share of distances on which the halves agree, and how many fits said they converged."""
    agree, converged = [], 0
    for seed in range(splits):
        order = np.random.default_rng(seed).permutation(len(x))
        a, b = x[order[: PAIRS[0]]], x[order[-PAIRS[1] :]]
        fits = [bayesda.fit(x[half], seed=seed, **options) for half in (order[::2], order[1::2])]
        first, second = (fit.distances(a, b) for fit in fits)
        variance = sum(fit.distance_draws(a, b, draws=DRAWS).var(axis=0, ddof=1) for fit in fits)
        agree.append(np.abs(first - second) <= 1.645 * np.sqrt(variance))
        converged += sum(fit.converged for fit in fits)
    return float(np.mean(agree)), converged


def default() -> None:
    """The default, with resamples."""
    heading("table", "distances that agree")
    shares = []
    for name in (*PANEL, "reuters-20", "caltech-40"):
        shares.append(agreement(load(name)[0], SPLITS, resamples=DRAWS)[0])
        row(name, f"{shares[-1]:.0%}")
    row("**mean**", f"{np.mean(shares):.1%}")


def speed() -> None:
    """Two hundred draws of each closed form on 1,000 × 100, beside one fit."""
    rng = np.random.default_rng(0)
    x = rng.poisson(np.exp(rng.normal(size=(1000, 100)) + np.linspace(-2, 4, 100)))
    heading("method", "200 draws", "× one fit")
    for method in ("auto", "profiles", "moments"):
        many, one = (best(2, bayesda.fit, x, method, resamples=count)[0] for count in (200, None))
        row(method, f"{many:.1f} s", f"{many / one:.0f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # every fit counts, warned or not
    for part in (default, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
