"""The default on scientists' tables. Usage: ``panel.py [unseen|untuned|tuned|affinities ...]``.

A score is the mean average precision over 100 evenly spaced queries, divided by that of the best
of the nine fixed distances on the same labels.
"""

import sys
import warnings
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from common import CHECK, DATA, DESIGN, PANEL, UNSEEN, heading, load, row, shuffled
from scipy.stats import gmean

import bayesda

SPLITS = 2  # each is used both ways round


def ratios(x: np.ndarray, labels: pd.Series, fits: dict[str, bayesda.Fit]) -> pd.Series:
    """Each distance's score over the best fixed one's."""
    result = bayesda.evaluate(x, labels, fits, queries=100)
    areas = result.scores["mean_average_precision"]
    return (areas / areas.drop(list(fits)).max()).rename(result.winner)


def constant(x: np.ndarray, fit: bayesda.Fit) -> bayesda.Fit:
    """The constant cost on a fit's scale."""
    return bayesda.fit(x, "constant", scale=fit.options["scale"])


def other_labels() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    """Files and labels that are not in the panel."""
    folder = DATA / "as-published"
    for name, metadata, columns, options in (
        ("ravel-taxatable.txt", "ravel-mapping.txt", ("Community_group", "Ethnic_Group"), {}),
        ("moving-pictures-table.tsv", "moving-pictures-metadata.tsv", ("body-site", "subject"), {}),
        ("Hydrochem.txt", "Hydrochem.txt", ("Site",), {"columns": "H:TOC"}),
        ("Bronze.csv", "Bronze.csv", ("GROUP",), {"columns": "Cu:Sb"}),
    ):
        table = bayesda.read_table(folder / name, **options)
        for column in columns:
            yield f"{name}, by {column}", table, bayesda.read_labels(folder / metadata, column)


def summarise(table: pd.DataFrame) -> None:
    """Print the geometric means and the worst table."""
    for name, part in (("design", DESIGN), ("check", CHECK), ("all", PANEL)):
        row(f"**geometric mean, {name}**", *(f"{x:.3f}" for x in gmean(table.loc[list(part)])))
    row("**worst table**", *(f"{x:.2f}" for x in table.loc[list(PANEL)].min()))


def scored(tables: Iterable[tuple[str, np.ndarray | pd.DataFrame, pd.Series]]) -> pd.DataFrame:
    """The default, beside the constant cost on its scale and three fixed distances."""
    shown, found = ["auto", "constant", "L1", "Hellinger", "Aitchison"], {}
    heading("table", *shown, "`evaluate`'s winner")
    for name, x, labels in tables:
        fit = bayesda.fit(x)
        found[name] = scores = ratios(x, labels, {"auto": fit, "constant": constant(x, fit)})
        row(name, *(f"{y:.2f}" for y in scores[shown]), scores.name or "none")
    return pd.DataFrame(found).T[shown]


def unseen() -> None:
    """The tables that had no part in the default's design."""
    table = scored((name, *load(name)) for name in UNSEEN)
    row("**geometric mean**", *(f"{x:.3f}" for x in gmean(table)))
    row("**worst table**", *(f"{x:.2f}" for x in table.min()))


def untuned() -> None:
    """The tables that had."""
    summarise(scored((*((name, *load(name)) for name in PANEL), *other_labels())))


def halves(labels: pd.Series, seed: int) -> np.ndarray:
    """A random half of each class. Classes too small to halve go whole to one side."""
    rng, first = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for rows in labels.groupby(labels.to_numpy()).indices.values():
        first[rows] = (rng.permutation(len(rows)) * (len(rows) > 3) + rng.integers(2)) % 2
    return first


def tuned() -> None:
    """Tuned on half the labels, and scored on the other half."""
    shown, found = ["tuned", "constant", "auto"], {}
    heading("table", "tuned", "constant on its scale", "untuned")
    for name in PANEL:
        (x, labels), runs = load(name), []
        for half in (
            y for seed in range(SPLITS) for y in (halves(labels, seed), ~halves(labels, seed))
        ):
            fit = bayesda.fit(x, labels=labels.where(half, ""))
            fits = {"tuned": fit, "constant": constant(x, fit), "auto": bayesda.fit(x)}
            runs.append(ratios(x, labels.where(~half, ""), fits)[shown])
        found[name] = gmean(runs)
        row(name, *(f"{y:.2f}" for y in found[name]))
    summarise(pd.DataFrame(found).T)


def affinities() -> None:
    """The default's Λ against that of ten column-shuffled copies."""
    heading("table", "mean correlation", "largest")
    for name in PANEL:
        x = load(name)[0]
        x = x[:, x.any(axis=0)]
        upper = np.triu_indices(x.shape[1], 1)
        copies = (x, *(shuffled(x, seed) for seed in range(10)))
        found = np.corrcoef([bayesda.fit(y).affinity[upper] for y in copies])[0, 1:]
        row(name, f"{found.mean():.2f}", f"{found.max():.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # about duplicate rare taxa
    for part in (unseen, untuned, tuned, affinities):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
