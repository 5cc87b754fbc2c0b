"""Does the posterior say no more than the table shows? Usage: ``posterior.py [PART ...]``.

The hierarchical prior was designed on the panel's ``DESIGN``, and on tables from the model with
other seeds. The other tables are held out.
"""

import functools
import json
import sys
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from common import CHECK, DESIGN, ROOT, UNSEEN, load, shuffled
from sharpened import SHORT_CHAIN, cut, table

import bayesda

HELD_OUT = (*CHECK, *UNSEEN)
SPLITS = 3


def above_diagonal(matrix: np.ndarray) -> np.ndarray:
    """Each pair's entry."""
    return matrix[np.triu_indices(len(matrix), 1)]


def range_without_levels(affinity: np.ndarray) -> float:
    """The highest pair over the lowest, once least squares has taken out each bin's level."""
    i, j = np.triu_indices(len(affinity), 1)
    design = np.eye(len(affinity))[i] + np.eye(len(affinity))[j]
    logs = np.log(affinity[i, j])
    return float(np.exp(np.ptp(logs - design @ np.linalg.lstsq(design, logs)[0])))


def claims_gain(fit: bayesda.Fit) -> bool:
    """Whether the summary says that Λ is worth having."""
    return "predicts held-out" in fit.summary()


def used_bins(x: np.ndarray) -> np.ndarray:
    """The table without its empty bins."""
    return x[:, x.any(axis=0)]


def nulls(names: Sequence[str]) -> None:
    """Tables whose columns are shuffled: small ones, whole ones, and ones of unequal depth."""
    found = {}
    for name in names:
        x, rng = cut(load(name)[0]), np.random.default_rng(0)
        small = [used_bins(shuffled(rng.permutation(x)[:rows], 0)) for rows in (40, 100)]
        fits = [bayesda.fit(y, "laplace") for y in small]
        whole = shuffled(x, 1)
        others = [whole, whole.repeat(3, axis=0)]
        if (x == np.rint(x)).all():
            thinned = rng.binomial(whole.astype(int), 30 ** -rng.random((len(whole), 1)))
            others[1] = thinned[thinned.any(axis=1)]
        claims = [claims_gain(fit) for fit in fits + [bayesda.fit(y, "em") for y in others]]
        found[name] = [*(range_without_levels(fit.affinity) for fit in fits), *claims]
    ranges = ("range, 40 rows", "range, 100 rows")
    table((*ranges, "a gain, 40 rows", "100 rows", "all rows", "thinned or copied"), found)
    print(f"\nThe median range is {np.median([x[:2] for x in found.values()]):.2f}.")


def gains(names: Sequence[str]) -> None:
    """The gain on held-out rows over a constant Λ, and the share of pairs that stand out."""
    found = {}
    for name in names:
        x, runs = cut(load(name)[0]), []
        for seed in range(SPLITS):
            halves = np.array_split(np.random.default_rng(seed).permutation(x), 2)
            for train, test in (halves, halves[::-1]):
                fit = bayesda.fit(train, "em")
                mean = above_diagonal(fit.affinity).mean()
                constant = fit.with_affinity(np.full(fit.affinity.shape, mean))
                runs.append(np.mean(fit.log_likelihood(test) - constant.log_likelihood(test)))
        whole = bayesda.fit(x, "laplace")
        pairs = whole.pairs()
        stand_out = np.mean(pairs["lower"] > pairs["affinity"].median())
        found[name] = [np.mean(runs), stand_out, claims_gain(whole)]
    table(("nats over a constant", "pairs above the median", "the summary has a gain"), found)


def coverage(first_seed: int, method: str, **options: object) -> None:
    """How often 90% intervals hold the Λ that made the rows. Each subject has three like rows."""
    found, run = {}, functools.partial(bayesda.fit, method=method, progress=False, **options)
    for median in (0.05, 0.15, 0.3):
        for bins, rows, spread, depth in (
            (10, 300, 0.5, 100),
            (20, 1000, 1, 30),
            (20, 300, 0.5, 0),
        ):
            runs = []
            for seed in range(first_seed, first_seed + 6):
                rng = np.random.default_rng(seed)
                half = np.triu(rng.lognormal(np.log(median), spread, (bins, bins)), 1).clip(max=0.9)
                truth = half + half.T + np.eye(bins)
                x = np.array([rng.dirichlet(truth[k]) for k in rng.integers(bins, size=rows)])
                repeated, subjects = x.repeat(3, axis=0), np.arange(rows).repeat(3)
                if depth:
                    x, repeated = rng.multinomial(depth, x), rng.multinomial(depth, repeated)
                fits = run(x), run(repeated, strata=subjects)
                runs.append([share_held(fit, truth) for fit in fits])
            rows_are = f"{depth} counts" if depth else "shares"
            name = f"median {median}, spread {spread}, {rows} × {bins}, {rows_are}"
            found[name] = list(np.mean(runs, axis=0))
    table(("without strata", "with strata"), found)


def share_held(fit: bayesda.Fit, truth: np.ndarray) -> float:
    """The share of the true affinities that a fit's 90% intervals hold."""
    pairs = fit.pairs()
    values = truth[pairs["bin"].astype(int), pairs["other"].astype(int)]
    return float(np.mean((pairs["lower"] <= values) & (values <= pairs["upper"])))


def recipe_of_notebook() -> Callable[..., pd.DataFrame]:
    """The function ``differences``, from the notebook that teaches it."""
    cells = json.loads((ROOT / "notebooks" / "2-uncertainty.ipynb").read_text())["cells"]
    (source,) = [x for x in ("".join(cell["source"]) for cell in cells) if "def differences" in x]
    names = {"bayesda": bayesda, "np": np, "pd": pd}
    exec(source.partition("\n\n\ndifferences(")[0], names)
    return names["differences"]


def groups(names: Sequence[str], splits: int = 10) -> None:
    """How often the notebook's test finds a pair that differs between two random groups."""
    differences, found = recipe_of_notebook(), {}
    for name in names:
        x, runs = cut(load(name)[0], 12).astype(int), []
        x = x[x.sum(axis=1) >= 1000]
        for seed in range(splits):
            rng = np.random.default_rng(seed)
            rows = rng.permutation(x)[:200]
            second = np.arange(len(rows)) % 2 == 1
            shallower = np.where(second[:, None], rng.binomial(rows, 0.1), rows)
            commoner, linked = rows.copy(), rows.copy()
            commoner[second, 4] *= 5
            linked[second, 4] = rng.binomial(rows[second, 5], 0.5)
            tests = (
                differences(pd.DataFrame(y).rename(columns=str), second, 19)
                for y in (rows, shallower, commoner, linked)
            )
            runs.append([test["p_value"].min() <= 0.05 for test in tests])
        found[name] = list(np.mean(runs, axis=0))
    table(("no difference", "a tenth of the depth", "one bin × 5", "a true link"), found)


PARTS = {
    "nulls-design": lambda: nulls(DESIGN),
    "nulls": lambda: nulls(HELD_OUT),
    "gains-design": lambda: gains(DESIGN),
    "gains": lambda: gains(HELD_OUT),
    "coverage-design": lambda: coverage(0, "laplace"),
    "coverage": lambda: coverage(100, "laplace"),
    "coverage-nuts": lambda: coverage(100, "nuts", **SHORT_CHAIN),
    "groups": lambda: groups(("gut", "gevers", "kostic", "cirrhosis")),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # every fit counts, warned or not
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print()
