"""The posterior under ``sharpen=True``. Usage: ``sharpened.py [PART ...]``.

Tables are cut to 20 bins, the last a pool. The test of convergence uses the defaults. The many
fits of halves, shuffled copies and groups use one short chain each.
"""

import sys
import warnings
from collections.abc import Sequence

import numpy as np
from common import CHECK, DESIGN, UNSEEN, heading, load, row, shares, shuffled, timed

import bayesda

SHORT = {"chains": 1, "warmup": 100, "draws": 400}
SEEDS, SPLITS, SHUFFLES = 3, 3, 5


def cut(x: np.ndarray, bins: int = 20) -> np.ndarray:
    """The commonest bins, and a pool of the rest."""
    if x.shape[1] <= bins:
        return x
    order = np.argsort(-shares(x).mean(axis=0))
    return np.column_stack([x[:, order[: bins - 1]], x[:, order[bins - 1 :]].sum(axis=1)])


def fitted(x: np.ndarray, **options: object) -> bayesda.Fit:
    """NUTS on sharpened rows."""
    return bayesda.fit(x, "nuts", sharpen=True, progress=False, **options)


def logs(fit: bayesda.Fit) -> np.ndarray:
    """The draws of log λ, a column for each pair."""
    return np.log(np.concatenate(fit.posterior["posterior"]["pair_affinity"].values))


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Between two posteriors' means, over the pairs that both fitted."""
    both = (a[0] > -27) & (b[0] > -27)
    return np.corrcoef(a.mean(axis=0)[both], b.mean(axis=0)[both])[0, 1]


def measured(name: str) -> list[float]:
    """One row of ``tables``."""
    whole, labels = load(name)
    x = cut(whole)
    runs = [timed(fitted, x, seed=seed) for seed in range(SEEDS)]
    sure = [np.quantile(logs(fit), [0.05, 0.95], axis=0) for _, fit in runs if fit.converged]
    disjoint = sum((a[0] > b[1]).sum() for a in sure for b in sure)
    agree, alike = [], []
    for seed in range(SPLITS):
        order = np.random.default_rng(seed).permutation(len(x))
        a, b = (logs(fitted(x[order[k::2]], seed=k, **SHORT)) for k in range(2))
        spread = np.sqrt(a.var(axis=0) + b.var(axis=0))
        agree.append(np.mean(np.abs(a.mean(axis=0) - b.mean(axis=0)) <= 1.645 * spread))
        alike.append(correlation(a, b))
    fit, nulls = runs[0][1], [fitted(shuffled(x, k), **SHORT) for k in range(SHUFFLES)]
    rivals = {"ours": fit, "auto": bayesda.fit(x)}
    scores = bayesda.evaluate(x, labels, rivals, queries=100).scores["mean_average_precision"]
    return [
        len(x),
        len(sure),
        disjoint,
        np.mean(agree),
        np.mean(alike),
        np.mean([correlation(logs(fit), logs(null)) for null in nulls]),
        sum(len(null.pairs(max_q=0.05)) > 0 for null in nulls),
        runs[0][0],
        scores["ours"] / scores["auto"],
    ]


def tables(names: Sequence[str]) -> None:
    """A row for each table, and their means."""
    heading(
        *("table", "rows", f"seeds of {SEEDS} that converge", "disjoint intervals", "halves agree"),
        *("halves correlate", "with a shuffled copy", f"copies of {SHUFFLES} with a pair"),
        *("seconds", "retrieval ÷ `auto`'s"),
    )
    found = []
    for name in names:
        found.append(measured(name))
        row(name, *(f"{x:.3g}" if x < 1000 else x for x in found[-1]))
    row("**mean**", *(f"{x:.3g}" for x in np.mean(found, axis=0)))


def wide() -> None:
    """More bins."""
    heading("table", "bins", "seconds", "converged", "largest R-hat")
    for name, bins in (("hmp", 50), ("hmp", 100)):
        seconds, fit = timed(fitted, cut(load(name)[0], bins))
        row(name, bins, f"{seconds:.0f}", fit.converged, f"{fit.diagnostics['max_rhat']:.3f}")


def truth() -> None:
    """The true pairs of ``synthetic_table``, once its bins differ a thousandfold in size."""
    heading("rows", "true pairs found, of 40", "others")
    for rows in (500, 1500, 6000):
        table, _, affinity = bayesda.synthetic_table(rows)
        factors = 1000 ** np.random.default_rng(0).random(table.shape[1])
        found = fitted(table * factors, **SHORT).pairs(max_q=0.05)
        true = sum(affinity.at[x.bin, x.other] >= 0.1 for x in found.itertuples())
        row(rows, true, len(found) - true)


def groups() -> None:
    """The recipe of notebooks/2-uncertainty.ipynb, on groups that are drawn at random."""
    heading("table", "splits of 20 with any pair that differs")
    for name in ("gut", "gevers", "kimberlite", "soils", "sediments"):
        x, wrong = cut(load(name)[0]), 0
        for seed in range(20):
            order = np.random.default_rng(seed).permutation(len(x))
            a, b = (logs(fitted(x[order[k::2]], seed=k, **SHORT)) for k in range(2))
            mean, spread = (a - b).mean(axis=0), (a - b).std(axis=0)
            bar = np.quantile(np.abs((a - b - mean) / spread).max(axis=1), 0.99)
            wrong += (np.abs(mean) > bar * spread).any()
        row(name, wrong)


PARTS = {
    "design": lambda: tables(DESIGN),
    "check": lambda: tables((*CHECK, "caltech-20")),
    "unseen": lambda: tables(UNSEEN),
    "wide": wide,
    "truth": truth,
    "groups": groups,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # every fit counts, warned or not
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print()
