"""Which bins account for a difference: the transport from one group's mean to another's."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.progress import track
from bayesda._base.threads import spans, thread_map
from bayesda._study.design import ALPHA, Design

_STEP, _STEPS = 1e-3, 40_000  # t is counted on a grid
_BATCH_CELLS = 2**22
_REST = -1


class Transport(Protocol):
    """What a comparison needs of a ground cost."""

    def moves(self, a: np.ndarray, b: np.ndarray) -> sparse.csr_array:
        """An optimal plan between two histograms."""

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The cost from each bin of ``i`` to the matching one of ``j``."""


class Contrast(NamedTuple):
    """From one group, or from all the others, to another."""

    start: int
    end: int

    def sides(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are on each."""
        return (
            groups != self.end if self.start == _REST else groups == self.start,
            groups == self.end,
        )

    def means(
        self, x: np.ndarray, groups: np.ndarray, weights: np.ndarray | int = 1
    ) -> list[np.ndarray]:
        """Each side's mean row."""
        return [(side * weights) @ x / np.sum(side * weights) for side in self.sides(groups)]

    def names(self, design: Design) -> dict[str, str]:
        """The columns that say which contrast a row is of."""
        start = "the rest" if self.start == _REST else design.names[self.start]
        return {"group": design.names[self.end], "against": start}


def contrasts(groups: int, reference: int | None) -> list[Contrast]:
    """Each group against the reference, which by default is the first of two, or the rest."""
    start = reference if reference is not None else 0 if groups == 2 else _REST
    return [Contrast(start, end) for end in range(groups) if end != start]


def changes(
    masses: np.ndarray, design: Design, compared: list[Contrast], shuffles: np.ndarray
) -> list[pd.DataFrame]:
    """For each contrast, each bin's ``change``, ``lower``, ``upper`` and ``q_value``.

    The false discovery rate at a value of t is how many bins reach it under a relabelling, on
    average, over how many reach it as labelled (Storey and Tibshirani, 2003). The intervals are
    as wide as the least t that would pass, which allows for the selection in the same way
    (Benjamini and Yekutieli, 2005). So one excludes zero only if its bin passes.
    """
    x = masses - masses.mean(axis=0)
    if design.scheme == "within strata":  # what sets strata apart is not noise in this design
        x -= pd.DataFrame(x).groupby(design.strata).transform("mean").to_numpy()
    x[:, np.ptp(x, axis=0) < 1e-14] = 0

    def steps(contrast: Contrast, labels: np.ndarray) -> np.ndarray:
        t = np.abs(np.divide(*_studentised(x, contrast, labels)))
        return np.minimum(np.rint(t / _STEP), _STEPS - 1).astype(int).ravel()

    def reaching(labels: np.ndarray) -> np.ndarray:
        counts = sum(np.bincount(steps(c, labels), minlength=_STEPS) for c in compared)
        return np.cumsum(np.flip(counts))[::-1]

    batches = spans(len(shuffles), _BATCH_CELLS // max(x.shape))
    expected = sum(reaching(shuffles[batch]) for batch in batches) / len(shuffles)
    q = np.minimum.accumulate(np.minimum(expected / np.maximum(reaching(shuffles[:1]), 1), 1))
    critical, frames = (np.sum(q > ALPHA) - 0.5) * _STEP, []
    for contrast in compared:
        (centred,), (error,) = _studentised(x, contrast, shuffles[:1])
        before, after = contrast.means(masses, design.groups)
        change, margin = after - before, critical * error
        found = {
            "change": change,
            "lower": np.minimum(change, centred) - margin,
            "upper": np.maximum(change, centred) + margin,
            "q_value": q[steps(contrast, shuffles[:1])],
        }
        frames.append(pd.DataFrame(found))
    return frames


def trades(
    cost: Transport,
    masses: np.ndarray,
    design: Design,
    contrast: Contrast,
    weights: Iterator[np.ndarray],
) -> pd.DataFrame:
    """The plan between the two means, by position, with how each move fares in resamples."""

    def plan(weights: np.ndarray | int) -> sparse.csr_array:
        return cost.moves(*contrast.means(masses, design.groups, weights))

    found, draws = plan(1).tocoo(), []
    i, j = found.coords
    with track("Resampling the transport") as advance:
        for draw in thread_map(plan, weights if found.nnz else ()):
            draws.append(draw[i, j])
            advance(1)
    moved = np.reshape(draws, (max(len(draws), 1), len(i)))
    lower, upper = np.quantile(moved, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    columns = {"source": i, "target": j, "mass": found.data, "lower": lower, "upper": upper}
    paid = found.data * cost.between(i, j)
    return pd.DataFrame(columns | {"recurrence": (moved > 0).mean(axis=0), "cost": paid})


def _studentised(
    x: np.ndarray, contrast: Contrast, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Differences of means, and their errors: Welch's, or the pooled one if that is larger.

    The pooled one alone would let a rare bin that falls in a small group fill the null's tail.
    """
    means, variances, inverse = [], [], 0.0
    for side in contrast.sides(labels):
        size = side.sum(axis=1, keepdims=True)
        means.append(mean := side @ x / size)
        variances.append((side @ x**2 / size - mean**2) / np.maximum(size - 1, 1))
        inverse += 1 / size
    variance = np.maximum(variances[0] + variances[1], x.var(axis=0, ddof=1) * inverse)
    return means[1] - means[0], np.sqrt(variance) + np.finfo(float).tiny
