"""Permutation tests on a matrix of distances (Anderson, 2001 and 2006)."""

from typing import NamedTuple

import numpy as np

from bayesda._base.progress import track
from bayesda._base.threads import spans
from bayesda._study.design import p_value

_BATCH_CELLS = 2**22


class Tests(NamedTuple):
    """PERMANOVA, and its twin for the groups' spreads."""

    statistic: float
    r_squared: float
    p_value: float
    dispersion_statistic: float
    dispersion_p_value: float
    spreads: np.ndarray  # each group's mean distance to its centre


def group_tests(distances: np.ndarray, shuffles: np.ndarray) -> Tests:
    """The first of ``shuffles`` holds the groups as they are."""
    squares, rows, groups = distances**2, len(distances), shuffles.max() + 1
    total, ratio = squares.sum() / (2 * rows), (rows - groups) / (groups - 1)
    if not total:
        raise ValueError("all the samples are the same, so their groups cannot be compared")
    parts = []
    with track("Permutations", len(shuffles)) as advance:
        for batch in spans(len(shuffles), _BATCH_CELLS // (rows * groups)):
            parts.append(_sums_of_squares(squares, shuffles[batch], groups))
            advance(batch.stop - batch.start)
    within, radii, means = map(np.concatenate, zip(*parts, strict=True))
    own = np.take_along_axis(means, shuffles, axis=1)
    apart = np.sum((own - radii.mean(axis=1, keepdims=True)) ** 2, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        location = np.maximum(total - within, 0) / within * ratio
        spread = apart / np.sum((radii - own) ** 2, axis=1) * ratio
    explained = float(max(1 - within[0] / total, 0))
    return Tests(
        float(location[0]),
        explained,
        p_value(location),
        float(spread[0]),
        p_value(spread),
        means[0],
    )


def covariate_test(
    distances: np.ndarray, x: np.ndarray, permutations: int, seed: int
) -> tuple[float, float]:
    """The share of the variation between samples that one number explains, and its p-value."""
    squares, unit = distances**2, (x - x.mean()) / np.linalg.norm(x - x.mean())
    moved = np.random.default_rng(seed).permuted(np.tile(unit, (permutations, 1)), axis=1)
    moved = np.vstack([unit, moved])
    explained = np.maximum(-np.sum(moved @ squares * moved, axis=1), 0) * len(x) / squares.sum()
    return float(explained[0]), p_value(explained)


def without_covariate(distances: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The distances between the residuals of a regression on one number."""
    unit = (x - x.mean()) / np.linalg.norm(x - x.mean())
    gram = -(distances**2) / 2
    gram -= np.outer(unit, unit @ gram)
    gram -= np.outer(gram @ unit, unit)
    return np.sqrt(np.maximum(gram.diagonal() + gram.diagonal()[:, None] - 2 * gram, 0))


def _sums_of_squares(
    squares: np.ndarray, labels: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each labelling: the sum within groups, each distance to a centre, and their means."""
    members = (labels[:, None] == np.arange(groups)[:, None]).astype(float)
    sizes = members.sum(axis=2, keepdims=True)
    to_group = (members.reshape(-1, len(squares)) @ squares).reshape(members.shape) / sizes
    within = np.sum(members * to_group, axis=2, keepdims=True) / 2
    # A distance that is not Euclidean can make a square negative. Its size is taken, as in vegan.
    radii = np.sqrt(np.abs(np.sum(members * (to_group - within / sizes), axis=1)))
    return within.sum(axis=(1, 2)), radii, np.sum(members * radii[:, None] / sizes, axis=2)
