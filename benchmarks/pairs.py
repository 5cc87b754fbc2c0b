"""Which pairs of bins pass, where the truth is known. Usage: ``pairs.py [PART ...]``."""

import itertools
import sys
import warnings

import numpy as np
from common import PANEL, UNSEEN, heading, load, row, shares, shuffled

import bayesda

RUNS = 20


def passing(x: np.ndarray) -> np.ndarray:
    """The two bins of each pair that passes with the default settings."""
    return bayesda.fit(x).pairs(max_q=0.05)[["bin", "other"]].to_numpy(int)


def with_block(rng: np.random.Generator, rows: int, bins: int, depth: int | None) -> np.ndarray:
    """Log-normal bins of uneven size, of which the first third correlate at 0.7."""
    logs, block = rng.normal(size=(rows, bins)), bins // 3
    logs[:, :block] = np.sqrt(0.7) * rng.normal(size=(rows, 1)) + np.sqrt(0.3) * logs[:, :block]
    x = shares(np.exp(logs * rng.uniform(0.7, 2, bins) + rng.normal(0, 1.5, bins)))
    if depth is None:
        return x
    return rng.multinomial(np.ceil(depth * rng.lognormal(0, 0.7, rows)).astype(int), x)


def block() -> None:
    """The share of the reported pairs that are false, and of the true pairs that are found."""
    heading("rows × bins", "counts a row", "zeros", "false share", "true pairs found")
    dense = [(2000, 20, None), (200, 20, None), (500, 9, None), (5000, 90, None)]
    counts = [(2000, 20, 50), (300, 60, 200), (2000, 60, 200), (1000, 150, 500), (100, 90, 1000)]
    for rows, bins, depth in dense + counts:
        true_pairs, runs = len(list(itertools.combinations(range(bins // 3), 2))), []
        for seed in range(100, 100 + RUNS):
            x = with_block(np.random.default_rng(seed), rows, bins, depth)
            is_true = (passing(x) < bins // 3).all(axis=1)
            false_share = np.sum(~is_true) / max(len(is_true), 1)
            runs.append([np.mean(x == 0), false_share, is_true.sum() / true_pairs])
        row(f"{rows:,} × {bins}", depth or "dense", *(f"{x:.0%}" for x in np.mean(runs, axis=0)))


def thinned(x: np.ndarray, seed: int) -> np.ndarray:
    """Each row keeps between a thirtieth and all of its counts."""
    rng = np.random.default_rng(seed)
    x = rng.binomial(x.astype(np.int64), 30 ** -rng.random((len(x), 1)))
    return x[x.any(axis=1)]


def real() -> None:
    """Each real table, and five copies in which no bins are linked."""
    heading("table", "pairs that pass", "on shuffled copies", "on those, at uneven depths")
    for name in (*PANEL, *UNSEEN):
        x = load(name)[0]
        copies = [shuffled(x, seed) for seed in range(5)]
        uneven = [] if (x % 1).any() else list(map(thinned, copies, range(5)))
        nulls = (", ".join(str(len(passing(y))) for y in tables) for tables in (copies, uneven))
        row(name, len(passing(x)), *nulls)


def synthetic() -> None:
    """Tables from the paper's model, which have 40 true pairs."""
    heading("rows", "true pairs that pass", "others")
    for rows in (500, 1500, 6000):
        table, _, truth = bayesda.synthetic_table(rows)
        is_true = truth.to_numpy()[*passing(table.to_numpy()).T] >= 0.1
        row(rows, is_true.sum(), np.sum(~is_true))


if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)
    parts = {part.__name__: part for part in (block, real, synthetic)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
