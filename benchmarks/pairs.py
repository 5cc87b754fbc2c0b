"""Pairs that pass on each table of the panel, and on five column-shuffled copies of it."""

import warnings

import numpy as np
from common import PANEL, heading, load, row, shuffled

import bayesda


def passing(x: np.ndarray) -> int:
    """The test does not use the draws, so two are enough."""
    return len(bayesda.fit(x, resamples=2).pairs(max_q=0.05))


def main() -> None:
    """Print one row a table, and then the share of a synthetic table's true pairs that pass."""
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)
    heading("table", "pairs that pass", "on each shuffled copy")
    for name in PANEL:
        x = load(name)[0]
        row(name, passing(x), ", ".join(str(passing(shuffled(x, seed))) for seed in range(5)))
    for rows in (500, 1500, 6000):
        table, _, truth = bayesda.synthetic_table(rows)
        found = bayesda.fit(table, resamples=2).pairs(max_q=0.05)
        true = sum(truth.at[pair.bin, pair.other] >= 0.1 for pair in found.itertuples())
        print(f"synthetic, {rows:,} rows: {true} of 40 true pairs, and {len(found) - true} others")


if __name__ == "__main__":
    main()
