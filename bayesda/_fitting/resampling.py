"""Draws by resampling the rows: of the whole metric, or of the scale beside a posterior's Λ."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from bayesda._base.errors import check_whole
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._base.threads import thread_map
from bayesda._draws.draws import spread_over
from bayesda._fitting.problem import Problem
from bayesda._fitting.recipes import Recipe
from bayesda._fitting.sharpen import read_again
from bayesda._tables.labels import Labels, subject_numbers
from bayesda._tables.sampling import row_keys
from bayesda._tables.scales import scale_as_draw
from bayesda._tables.survey import Survey, survey

_SCALE_REFITS = 200
_FEWEST_SUBJECTS = 8


def check_resamples(count: int, bins: int, axes: int | None) -> None:
    """Refuse a number of draws that says nothing, or does not fit. A wide fit has ``axes``."""
    check_whole("resamples", count, least=2)
    check_memory(
        int(count) * bins * (10 * axes if axes else 24 * bins),
        f"Keeping {count:,} draws of {bins:,} bins' affinities",
        "Ask for fewer resamples, or pool rare bins (top=, --top)",
    )


def units(problem: Problem, subjects: Labels | None, option: str = "resample_by") -> np.ndarray:
    """Number what is drawn whole: each row, or each subject. A row of no weight gets −1."""
    if subjects is None:  # Rows are numbered by what they hold, so their order plays no part.
        codes = np.argsort(np.argsort(row_keys(problem.table), kind="stable"))
    else:
        codes = subject_numbers(subjects, problem.table, option)
    counted = np.ones(len(codes), bool) if problem.weights is None else problem.weights > 0
    codes[counted], codes[~counted] = np.unique(codes[counted], return_inverse=True)[1], -1
    if codes.max() < 1:
        raise ValueError(f"{option} has one group, and it takes at least two to compare subjects")
    return codes


def few_subjects(subjects: np.ndarray) -> list[str]:
    """A warning, if there are too few subjects for their spread to be known."""
    count = subjects.max() + 1
    if count >= _FEWEST_SUBJECTS:
        return []
    return [f"there are only {count} subjects, so the intervals are rough, and may be too narrow"]


def resample(
    problem: Problem, recipe: Recipe, options: Mapping[str, object], count: int, unit: np.ndarray
) -> tuple[dict[str, np.ndarray], str | None]:
    """Efron's bootstrap, as one chain of draws; and why some fit did not converge, if one did not.

    Unlike smooth weights it drops rows, so what rests on one row shows.
    """
    size, base = unit.max() + 1, 1.0 if problem.weights is None else problem.weights

    def refit(seed: np.random.SeedSequence) -> tuple[dict[str, np.ndarray], str | None]:
        rng = np.random.default_rng(seed)
        while True:  # a tiny table can draw a single bin
            weights = np.bincount(rng.integers(size, size=size), minlength=size)[unit] * base
            found = problem.table.map(
                functools.partial(survey, wide=problem.survey.wide), weights
            ).merged(Survey.merge)
            if found.used.sum() > 1:
                break
        again = dataclasses.replace(problem, weights=weights, survey=found, progress=False)
        estimate = recipe.run(read_again(again), options)
        # An unused bin is far from the rest. A fresh table would lack some of a row's rare bins,
        # but a resample that drops the row lacks them all, which doubles the spread of that row's
        # distances. So half of the bins that a resample misses are put back.
        restored = problem.used & ~found.used & (rng.random(len(found.used)) < 0.5)
        cost = estimate.space.cost.with_typical(restored)
        return cost.as_draw() | scale_as_draw(estimate.space.scale), estimate.failure

    draws: list[dict[str, np.ndarray]] = []
    failures: list[str] = []
    with track("Resamples", count, show=problem.progress) as advance:
        for draw, failure in thread_map(refit, np.random.SeedSequence(problem.seed).spawn(count)):
            draws.append(draw)
            failures += filter(None, [failure])
            advance(1)
    arrays = {name: np.array([[draw[name] for draw in draws]]) for name in draws[0]}
    return arrays, f"in {len(failures)} of {count} resamples, {failures[0]}" if failures else None


def scale_draws(
    problem: Problem, subjects: np.ndarray | None, shape: tuple[int, int]
) -> dict[str, np.ndarray]:
    """A fitted scale's parameters for each draw of a posterior, with the axes (chain, draw, bin).

    This is Rubin's Bayesian bootstrap: the scale is fitted again under Dirichlet weights on the
    rows or the subjects. Neighbouring draws share a refit, since a few hundred are enough.
    """
    if not scale_as_draw(problem.scale):
        return {}
    base = np.ones(len(problem.table)) if problem.weights is None else problem.weights

    def refit(seed: np.random.SeedSequence) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(seed)
        if subjects is None:
            # A tiny weight can draw zero, which would take a row's own bins out of the scale.
            weights = np.maximum(rng.gamma(base), 1e-6 * base)
        else:
            weights = base * rng.exponential(size=subjects.max() + 1)[subjects]
        weights *= base.sum() / weights.sum()
        return scale_as_draw(dataclasses.replace(problem, weights=weights).scale)

    count = int(shape[0] * shape[1])
    seeds = np.random.SeedSequence(problem.seed).spawn(min(count, _SCALE_REFITS))
    refits = list(thread_map(refit, seeds))
    return {name: spread_over(np.array([x[name] for x in refits]), shape) for name in refits[0]}
