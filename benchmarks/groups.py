"""How often ``Fit.compare`` finds something once the labels are shuffled."""

import warnings

import numpy as np
from common import heading, load, row

import bayesda
from bayesda._study import comparison

SHUFFLES, ROWS = 300, 80


def main() -> None:
    """Print one row a table."""
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)
    comparison._RESAMPLES = 1  # the trades' intervals play no part
    heading("table", "groups differ", "spreads differ", "some bin passes")
    for name in ("sokol", "cho", "ravel-100", "hydrochem", "caltech-20"):
        rng, (x, labels) = np.random.default_rng(0), load(name)
        rows = rng.permutation(len(x))[:ROWS]
        fit, x, labels = bayesda.fit(x[rows], top=60), x[rows], labels.to_numpy()[rows]
        results = (
            fit.compare(x, rng.permutation(labels), permutations=199, seed=k)
            for k in range(SHUFFLES)
        )
        least = [(r.p_value, r.dispersion_p_value, r.bins["q_value"].min()) for r in results]
        row(name, *(f"{share:.1%}" for share in np.mean(np.less_equal(least, 0.05), axis=0)))


if __name__ == "__main__":
    main()
