"""The default beside L1. Usage: ``default.py [retrieval|shallow|speed|loss ...]``.

To compare with an earlier commit, put its package first on ``PYTHONPATH``.
"""

import os

os.environ["NUMBA_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys
import warnings

import numpy as np
import pandas as pd
from common import DATA, best, heading, load, row, shares
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import bayesda

MOST_ROWS, QUERIES = 3000, 200


def retrieval() -> None:
    """The mean average precision as a ratio to L1's, on every table of up to 500 bins."""
    heading("folder", "table", "plain shares", "strength", "÷ L1", "÷ the best fixed distance")
    found = []
    for path in sorted(DATA.glob("*/*.csv.gz")):
        if path.parent.name in ("ordered", "wide", "as-published"):
            continue
        name = path.name.removesuffix(".csv.gz")
        x, labels = load(name)
        fit = bayesda.fit(x)
        rows = np.sort(np.random.default_rng(0).permutation(len(x))[:MOST_ROWS])
        scores = bayesda.evaluate(x[rows], labels.to_numpy()[rows], fit, queries=QUERIES).scores
        areas = scores["mean_average_precision"]
        ratios = areas["learned"] / np.array([areas["L1"], areas.drop("learned").max()])
        plain = fit.options.get("plain_shares", fit.scale == "shares")
        dials = plain, fit.options.get("strength", np.nan)
        row(path.parent.name, name, *(f"{y:.2f}" for y in dials), *(f"{y:.3f}" for y in ratios))
        found.append((path.parent.name, *ratios))
    print()
    heading("folder", "tables", "÷ L1: mean", "worst", "under 0.95", "÷ the best fixed: mean")
    for folder, part in pd.DataFrame(found, columns=["folder", "l1", "best"]).groupby("folder"):
        l1 = part["l1"]
        means = np.exp(np.log(part[["l1", "best"]]).mean()).map("{:.3f}".format)
        row(folder, len(part), means["l1"], f"{l1.min():.3f}", (l1 < 0.95).sum(), means["best"])


def shallow() -> None:
    """The rank correlation of 100 rows' distances, with and without shallow rows in the fit."""
    heading("table", "rows added", "least of 20 runs", "median")
    for name in ("caltech-words-100", "caltech-40", "labelme", "hmp", "twins"):
        whole = load(name)[0]
        for added, counts in ((1, 1), (10, 3)):
            found = []
            for rng in map(np.random.default_rng, range(20)):
                x = rng.permutation(whole)[:100]
                extra = rng.multinomial(counts, shares(x[:added]))
                fits = bayesda.fit(x), bayesda.fit(np.vstack([x, extra]))
                pairs = (fit.distances(x)[np.triu_indices(100, 1)] for fit in fits)
                found.append(spearmanr(*pairs)[0])
            row(name, f"{added} of {counts}", f"{min(found):.3f}", f"{np.median(found):.3f}")


def speed() -> None:
    """Under a flat cost, as multiples of the time of ``cdist``. Search includes its index."""
    heading("table", "all pairs", "ten neighbours of every row", "of 100 rows")
    for name in ("hmp", "codons", "centrist", "gevers"):
        x = load(name)[0]
        fit, d = bayesda.fit(x), shares(x)
        fit.nearest(x[:2], x), fit.distances(x[:2])
        all_rows, some = (best(9, cdist, y, d, "cityblock")[0] for y in (d, d[:100]))
        row(
            name,
            f"{best(5, fit.distances, x)[0] / all_rows:.2f}",
            f"{best(5, fit.nearest, x, x, 10)[0] / all_rows:.2f}",
            f"{best(5, fit.nearest, x[:100], x, 10)[0] / some:.2f}",
        )


def loss() -> None:
    """Descend the distance by Adam, from uniform logits towards each of 20 rows."""
    import jax
    from jax.example_libraries.optimizers import adam

    heading("table", "scale", "loss left", "L1 left: median", "worst")
    for name in ("hydrochem", "olive", "honey", "plants"):
        x = load(name)[0]
        targets = shares(np.random.default_rng(0).permutation(x)[:20])
        for scale in ("auto", "log-ratios", "shares"):
            fit = bayesda.fit(x, scale=scale)
            start, update, logits_of = adam(lambda step: 0.1 * 0.998**step)

            def distances(logits: jax.Array, fit: bayesda.Fit = fit, to: np.ndarray = targets):  # noqa: ANN202
                return fit.paired(jax.nn.softmax(logits), to)

            slope = jax.jit(jax.grad(lambda logits, f=distances: f(logits).sum()))
            uniform = np.zeros(targets.shape, np.float32)
            state, update = start(uniform), jax.jit(update)
            for step in range(1000):
                state = update(step, slope(logits_of(state)), state)
            ends = uniform, logits_of(state)
            before, after = (np.abs(jax.nn.softmax(y) - targets).sum(axis=1) for y in ends)
            left = np.median(distances(ends[1]) / distances(uniform))
            cells = left, np.median(after / before), np.max(after / before)
            row(name, fit.scale, *(f"{y:.1%}" for y in cells))


if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # about duplicate rare taxa
    for part in (retrieval, shallow, speed, loss):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
