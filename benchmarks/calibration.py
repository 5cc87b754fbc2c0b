"""Simulation-based calibration: draw Λ from the prior, then a table, and see what NUTS covers."""

import sys
import warnings

import numpy as np
from common import heading, row

import bayesda

TABLES, BINS, ROWS, TOTAL = 150, 4, 100, 30
PRIOR = bayesda.Prior(0.1, 2)  # the default for whole rows


def simulate(rng: np.random.Generator, likelihood: str) -> tuple[np.ndarray, np.ndarray]:
    """The true free affinities, and a table."""
    upper = np.triu_indices(BINS, 1)
    while True:
        half = np.zeros((BINS, BINS))
        half[upper] = rng.lognormal(np.log(PRIOR.median), PRIOR.spread, len(upper[0]))
        x = rng.gamma((half + half.T + np.eye(BINS))[rng.integers(BINS, size=ROWS)])
        x /= x.sum(axis=1, keepdims=True)
        if likelihood == "counts":
            return half[upper], rng.multinomial(TOTAL, x)
        # A share that underflows cannot be stored. Selecting on the table keeps the test valid.
        if x.min() > 1e-300:
            return half[upper], x


def main() -> None:
    """Print one row a likelihood."""
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # every run counts, warned or not
    heading("likelihood", "tables", "50% intervals cover", "90% intervals cover")
    for likelihood in sys.argv[1:] or ("counts", "proportions"):
        rng, ranks = np.random.default_rng(0), []
        for seed in range(TABLES):
            truth, x = simulate(rng, likelihood)
            fit = bayesda.fit(
                x, "nuts", sharpen=False, chains=2, warmup=200, draws=300, seed=seed, progress=False
            )
            ranks.append((fit.posterior["posterior"]["pair_affinity"].values < truth).mean((0, 1)))
        outward = 2 * np.abs(np.array(ranks) - 0.5)
        row(likelihood, TABLES, f"{np.mean(outward < 0.5):.1%}", f"{np.mean(outward < 0.9):.1%}")


if __name__ == "__main__":
    main()
