"""Draws for a point method: resample the rows, and fit the whole metric again."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesda._base.errors import check_whole
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._base.threads import thread_map
from bayesda._fitting.problem import Problem
from bayesda._fitting.recipe import Estimated, Recipe, estimate
from bayesda._inference.survey import Survey, survey
from bayesda._model.affinity import from_pairs, pairs
from bayesda._model.places import Places
from bayesda._model.scales import scale_arrays, scale_from
from bayesda._tables.labels import Labels, label_sets


class Resampled(NamedTuple):
    """The draws, as one chain."""

    arrays: dict[str, np.ndarray]
    failure: str | None


def check_resamples(count: int, bins: int, wide: bool) -> None:
    """Refuse a number of draws that says nothing, or does not fit."""
    check_whole("resamples", count, least=2)
    check_memory(
        int(count) * bins * (320 if wide else 24 * bins),
        f"Keeping {count:,} draws of {bins:,} bins' affinities",
        "Ask for fewer resamples, or pool rare bins (top=, --top)",
    )


def units(problem: Problem, groups: Labels | None) -> np.ndarray:
    """Number what is drawn whole: each row, or each group. A row of no weight gets −1."""
    codes = np.arange(len(problem.table))
    if groups is not None:
        entries = label_sets(groups, problem.table, "resample_by")
        for row in (k for k, entry in enumerate(entries) if len(entry) != 1):
            raise ValueError(f"resample_by must give {problem.table.place(row)} exactly one group")
        codes = pd.factorize(np.array(entries, object)[:, 0])[0]
    counted = np.ones(len(codes), bool) if problem.weights is None else problem.weights > 0
    codes[counted], codes[~counted] = np.unique(codes[counted], return_inverse=True)[1], -1
    if codes.max() < 1:
        raise ValueError("resample_by has one group; resampling needs at least two")
    return codes


def resample(
    problem: Problem,
    recipe: Recipe,
    settings: Mapping[str, object],
    whole: Estimated,
    count: int,
    unit: np.ndarray,
) -> Resampled:
    """Efron's bootstrap. Unlike smooth weights it drops rows, so what rests on one row shows."""
    size, base = unit.max() + 1, 1.0 if problem.weights is None else problem.weights

    def refit(seed: np.random.SeedSequence) -> Estimated:
        rng = np.random.default_rng(seed)
        while True:  # a tiny table can draw a single bin
            weights = np.bincount(rng.integers(size, size=size), minlength=size)[unit] * base
            found = problem.table.map(
                functools.partial(survey, wide=problem.survey.wide), weights
            ).merged(Survey.merge)
            if found.used.sum() > 1:
                break
        again = dataclasses.replace(problem, weights=weights, survey=found, progress=False)
        return _with_missed(estimate(again, recipe, settings), whole, found.used, problem.used)

    draws: list[dict[str, np.ndarray]] = []
    failures: list[str] = []
    with track("Resamples", count, show=problem.progress) as advance:
        for found in thread_map(refit, np.random.SeedSequence(problem.seed).spawn(count)):
            draws.append(found.arrays)
            failures += filter(None, [found.outcome.failure])
            advance(1)
    arrays = {name: np.array([[draw[name] for draw in draws]]) for name in draws[0]}
    failure = f"in {len(failures)} of {count} resamples, {failures[0]}" if failures else None
    return Resampled(arrays, failure)


def _with_missed(
    draw: Estimated, whole: Estimated, held: np.ndarray, used: np.ndarray
) -> Estimated:
    """Put back the bins that the table uses and a resample does not hold.

    Left as unused they would be far from all others, which would stretch each distance between
    rows that hold them. They keep the whole table's scale, and go with no bin in particular.
    """
    if not (missed := used & ~held).any():
        return draw
    ours, theirs = scale_arrays(draw.scale), scale_arrays(whole.scale)
    scale = scale_from(draw.scale.name, {k: np.where(missed, theirs[k], ours[k]) for k in ours})
    if isinstance(draw.values, Places):
        table = draw.values.table.copy()
        table[missed, 0] = np.mean(table[held, 0] + np.sum(table[held, 1:] ** 2, axis=1))
        return draw._replace(values=Places(table), scale=scale)
    affinity = from_pairs(draw.values)
    typical = (affinity[:, held].sum(axis=1) - 1) / (held.sum() - 1)
    typical[missed] = typical[held].mean()
    affinity[np.ix_(missed, used)] = typical[used]
    affinity[np.ix_(used, missed)] = typical[used, None]
    return draw._replace(values=affinity[pairs(len(affinity))], scale=scale)
