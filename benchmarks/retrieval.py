"""Mean average precision over 100 evenly spaced queries, for each method and its rivals.

The rival is Wasserstein Singular Vectors (Huizing, Cantini and Peyré, 2022): five rounds of its
iteration on our solver, on a sample of the rows, since its cost is quadratic in them. With
``--wsingular PYTHON``, its authors' package runs in that interpreter on one table, as a check.
"""

import argparse
import dataclasses
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, TABLES, heading, load, row, timed
from scipy.spatial.distance import cdist

import bayesda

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


def with_cost(fit: bayesda.Fit, cost: np.ndarray) -> bayesda.Fit:
    """The same model, under another ground cost."""
    return dataclasses.replace(fit, ground_cost=cost)


def areas(x: np.ndarray, labels: pd.Series, fits: dict[str, bayesda.Fit]) -> list[str]:
    """Each fit's score, the best fixed distance's, and the first fit's lead over that."""
    scores = bayesda.evaluate(x, labels, fits, queries=100).scores["mean_average_precision"]
    fixed = scores.drop(list(fits))
    lead = f"{scores.iloc[0] / fixed.max() - 1:+.0%}"
    return [*(f"{scores[name]:.3f}" for name in fits), f"{fixed.max():.3f} {fixed.idxmax()}", lead]


def untuned() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    """Tables and labels that played no part in the choice of the recipe."""
    folder = DATA / "as-published"
    twins = bayesda.read_table(folder / "Twins.csv", transpose=True)
    yield "Twins, by person", twins, twins.index.to_series().str.removesuffix(".2")
    ravel = bayesda.read_table(folder / "ravel-taxatable.txt")
    for column in ("Nugent_score_category", "Community_group", "Ethnic_Group"):
        yield (
            f"Ravel's 305 taxa, by {column}",
            ravel,
            bayesda.read_labels(folder / "ravel-mapping.txt", column),
        )
    for name, parts, column in (
        ("Hydrochem.txt", "H:TOC", "Site"),
        ("Bronze.csv", "Cu:Sb", "GROUP"),
    ):
        table = bayesda.read_table(folder / name, columns=parts)
        yield f"{name}, by {column}", table, bayesda.read_labels(folder / name, column)


def check_package(python: str) -> None:
    """The package beside our version of its iteration, on the same small sample."""
    x, labels = load("caltech-20")
    few, fit = sample(x, 150), bayesda.fit(x)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "x.npy", few)
        theirs = timed(subprocess.run, [python, "-c", PACKAGE, path], check=True)[0], np.load(path)
    runs = {"wsingular": theirs, "its iteration on our solver": timed(singular_vectors, few)}
    scores = areas(x, labels, {name: with_cost(fit, cost) for name, (_, cost) in runs.items()})
    for (name, (seconds, _)), score in zip(runs.items(), scores, strict=False):
        print(f"caltech-20, 150 rows, {name}: {score} in {seconds:.1f} s")


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wsingular", metavar="PYTHON")
    python = parser.parse_args().wsingular
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # about duplicate rare taxa
    heading(
        "table",
        "`auto`",
        "`moments`",
        "`em`",
        "WSV",
        "best fixed",
        "`auto`'s lead",
        "seconds to fit: `auto`, WSV",
    )
    for name in TABLES:
        x, labels = load(name)
        fits = {method: bayesda.fit(x, method) for method in ("auto", "moments", "em")}
        ours, (theirs, cost) = timed(bayesda.fit, x)[0], timed(singular_vectors, sample(x, SAMPLE))
        row(
            name,
            *areas(x, labels, fits | {"WSV": with_cost(fits["auto"], cost)}),
            f"{ours:.2f}, {theirs:.1f}",
        )
    print()
    heading("table", "chosen", "`auto`", "best fixed", "`auto`'s lead")
    for name, table, labels in untuned():
        fit = bayesda.fit(table)
        row(name, fit.method, *areas(table, labels, {"auto": fit}))
    if python:
        check_package(python)


if __name__ == "__main__":
    main()
