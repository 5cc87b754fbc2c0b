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
ROUNDING = 1e-12


def holds(lower: np.ndarray, upper: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Allow for rounding, since rows that share no bin are always 1 apart under a flat cost."""
    return (lower - ROUNDING <= values) & (values <= upper + ROUNDING)


def agreement(x: np.ndarray) -> np.ndarray:
    """The shares of distances on which the halves agree, and that lie outside their interval."""
    agree, outside = [], []
    for seed in range(SPLITS):
        order = np.random.default_rng(seed).permutation(len(x))
        a, b = x[order[: PAIRS[0]]], x[order[-PAIRS[1] :]]
        halves = order[::2], order[1::2]
        fits = [bayesda.fit(x[half], seed=seed, resamples=DRAWS) for half in halves]
        estimates = np.array([fit.distances(a, b) for fit in fits])
        draws = np.array([fit.distance_draws(a, b) for fit in fits])
        variance = draws.var(axis=1, ddof=1).sum(axis=0)
        agree.append(np.abs(estimates[0] - estimates[1]) <= 1.645 * np.sqrt(variance) + ROUNDING)
        outside.append(~holds(*np.quantile(draws, [0.05, 0.95], axis=1), estimates))
    return np.array([np.mean(agree), np.mean(outside)])


def default() -> None:
    """The default, with resamples."""
    heading("table", "distances that agree", "estimates outside their own interval")
    found = []
    for name in (*PANEL, "reuters-20", "caltech-40"):
        found.append(agreement(load(name)[0]))
        row(name, f"{found[-1][0]:.0%}", f"{found[-1][1]:.1%}")
    row("**mean**", *(f"{x:.1%}" for x in np.mean(found, axis=0)))


def coverage() -> None:
    """Take a table as the population. How often does a sample's interval hold its distance?"""
    heading("table", "intervals that hold the population's distance", "that miss their estimate")
    for name in ("twins", "cho", "cirrhosis", "glass", "kostic", "subjects", "jura", "sediments"):
        x, runs = load(name)[0], []
        population = bayesda.fit(x)
        for seed in range(2 * SPLITS):
            rng = np.random.default_rng(seed)
            sample = x[rng.integers(len(x), size=len(x))]
            fit = bayesda.fit(sample, resamples=DRAWS, seed=seed)
            rows = rng.permutation(x)
            a, b = rows[: PAIRS[0]], rows[-PAIRS[1] :]
            lower, upper = fit.distance_intervals(a, b)
            found = np.array([model.distances(a, b) for model in (population, fit)])
            runs.append(np.mean(holds(lower, upper, found), axis=(1, 2)))
        covered, held = np.mean(runs, axis=0)
        row(name, f"{covered:.0%}", f"{1 - held:.1%}")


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
    for part in (default, coverage, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
