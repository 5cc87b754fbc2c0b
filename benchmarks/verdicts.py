"""How often ``evaluate`` names a winner when the labels are shuffled, and what it says if not."""

import warnings

import numpy as np
from common import heading, load, row

import bayesda

SHUFFLES = 200
#: Table and rows. Each is cut to a size at which 200 evaluations are quick.
CASES = (("caltech-20", 150), ("hydrochem", 100), ("twins", 120), ("olive", 40), ("mites", 16))


def main() -> None:
    """Print one row a table, and then the verdicts on Caltech's real labels."""
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)
    heading("table", "rows", f"winners in {SHUFFLES} shuffles", "the true labels' winner")
    for name, rows in CASES:
        (x, labels), rng = load(name), np.random.default_rng(0)
        kept = rng.permutation(len(x))[:rows]
        x, labels = x[kept], labels.to_numpy()[kept]
        fit = bayesda.fit(x)
        named = [bayesda.evaluate(x, rng.permutation(labels), fit).winner for _ in range(SHUFFLES)]
        row(name, rows, SHUFFLES - named.count(None), bayesda.evaluate(x, labels, fit).winner)
    for name in ("caltech-20", "caltech-40"):
        print(f"\n{name}: {bayesda.evaluate(*load(name)).verdict}")


if __name__ == "__main__":
    main()
