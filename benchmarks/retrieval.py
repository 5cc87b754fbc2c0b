"""Mean average precision on text and images, over 100 evenly spaced queries.

The rival is Wasserstein Singular Vectors (Huizing, Cantini and Peyré, 2022): five rounds of its
iteration on our solver, on a sample of the rows, since its cost is quadratic in them. With
``--wsingular PYTHON``, its authors' package runs in that interpreter on one table, as a check.
"""

import argparse
import functools
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import TEXT_AND_IMAGES, heading, load, row, shares, timed
from scipy.spatial.distance import cdist

import bayesda
from bayesda._evaluation.baselines import baselines
from bayesda._study.retrieval import choose_queries, retrieve
from bayesda._tables.checks import as_histograms
from bayesda._tables.labels import label_sets, membership

Rival = Callable[[np.ndarray, np.ndarray], np.ndarray]

SAMPLE, ROUNDS = 300, 5
PACKAGE = f"""
import sys, numpy, torch, wsingular
x = torch.tensor(numpy.load(sys.argv[1]))
costs = wsingular.wasserstein_singular_vectors(x, torch.double, "cpu", {ROUNDS})
numpy.save(sys.argv[1], next(cost for cost in costs if len(cost) == x.shape[1]).numpy())
"""


def sample(x: np.ndarray, rows: int) -> np.ndarray:
    """Evenly spaced rows as shares, lifted off zero as the package does."""
    x = x[np.linspace(0, len(x) - 1, min(rows, len(x))).astype(int)]
    return x / x.sum(axis=1, keepdims=True) + 1e-6


def singular_vectors(x: np.ndarray) -> np.ndarray:
    """Alternate EMDs between the rows and between the columns. Return the cost between bins."""
    columns = (x / x.sum(axis=0)).T
    cost = cdist(columns, columns, "cityblock")
    for _ in range(ROUNDS):
        cost = bayesda.pairwise_emd(columns, None, bayesda.pairwise_emd(x, None, cost))
        cost /= cost.max()
    return cost


def scored(x: np.ndarray, labels: pd.Series, distances: dict[str, Rival]) -> pd.DataFrame:
    """Each distance's ``area`` and ``precision`` at 10, and the nine fixed ones'."""
    members = membership(label_sets(labels, as_histograms(x)))
    rivals = {name: lambda rows, f=f: f(x[rows], x) for name, f in distances.items()}
    rivals |= baselines(shares(x))
    found = retrieve(rivals, members, choose_queries(members, 100), 10, False)
    return pd.DataFrame({"area": found.area, "precision": found.precision}, list(rivals))


def under(cost: np.ndarray) -> Rival:
    """The exact distance under a cost."""
    return functools.partial(bayesda.pairwise_emd, cost=cost)


def check_package(python: str) -> None:
    """The package beside our version of its iteration, on the same small sample."""
    x, labels = load("caltech-20")
    few = sample(x, 150)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "x.npy", few)
        theirs = timed(subprocess.run, [python, "-c", PACKAGE, path], check=True)[0], np.load(path)
    runs = {"wsingular": theirs, "its iteration on our solver": timed(singular_vectors, few)}
    scores = scored(x, labels, {name: under(cost) for name, (_, cost) in runs.items()})["area"]
    for (name, (seconds, _)), score in zip(runs.items(), scores, strict=False):
        print(f"caltech-20, 150 rows, {name}: {score:.3f} in {seconds:.1f} s")


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wsingular", metavar="PYTHON")
    python = parser.parse_args().wsingular
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # about duplicate rare taxa
    names = ["auto", "constant", "moments", "WSV"]
    heading(
        "table",
        *names,
        "best fixed",
        "`auto`'s lead",
        "its lead in the first ten",
        "seconds to fit: `auto`, WSV",
    )
    for name in ("reuters-single-50", *TEXT_AND_IMAGES):
        x, labels = load(name)
        (ours, fit), (theirs, cost) = (
            timed(bayesda.fit, x),
            timed(singular_vectors, sample(x, SAMPLE)),
        )
        fits = {method: bayesda.fit(x, method, scale=fit.options["scale"]) for method in names[:-1]}
        found = scored(x, labels, {k: y.distances for k, y in fits.items()} | {"WSV": under(cost)})
        scores, near, fixed = found["area"], found["precision"], found["area"].drop(names)
        row(
            name,
            *(f"{y:.3f}" for y in scores[names]),
            f"{fixed.max():.3f} {fixed.idxmax()}",
            f"{scores['auto'] / fixed.max() - 1:+.0%}",
            f"{near['auto'] / near.drop(names).max() - 1:+.0%}",
            f"{ours:.2f}, {theirs:.1f}",
        )
    if python:
        check_package(python)


if __name__ == "__main__":
    main()
