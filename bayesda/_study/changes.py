"""Which bins account for a difference: the transport from one group's mean to another's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.progress import track
from bayesda._base.threads import spans, thread_map
from bayesda._metric.metric import Metric
from bayesda._study.design import Design

#: Of the intervals, and one less the level at which a test passes.
LEVEL = 0.95
_BATCH_CELLS = 2**22
_REST = -1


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
    """For each contrast, each bin's ``change``, ``lower``, ``upper`` and ``p_value``.

    The last three hold for all bins and contrasts at once, by the largest t over relabellings
    (Westfall and Young, 1993).
    """
    x = masses - masses.mean(axis=0)
    if design.scheme == "within strata":  # what sets strata apart is not noise in this design
        x -= pd.DataFrame(x).groupby(design.strata).transform("mean").to_numpy()
    x[:, np.ptp(x, axis=0) < 1e-14] = 0
    batches = spans(len(shuffles), _BATCH_CELLS // max(x.shape))
    largest = np.concatenate(
        [
            np.max(
                [
                    np.abs(np.divide(*_studentised(x, c, shuffles[batch]))).max(axis=1)
                    for c in compared
                ],
                axis=0,
            )
            for batch in batches
        ]
    )
    largest = np.sort(largest) * (1 + 1e-9)
    allowed = int(round((1 - LEVEL) * len(largest), 6))
    critical, frames = largest[-1 - allowed] if allowed else np.inf, []
    for contrast in compared:
        (centred,), (error,) = _studentised(x, contrast, shuffles[:1])
        before, after = contrast.means(masses, design.groups)
        change, beaten = after - before, np.searchsorted(largest, np.abs(centred) / error)
        ends = (
            np.minimum(change, centred) - critical * error,
            np.maximum(change, centred) + critical * error,
        )
        lower, upper = np.clip(ends, -1, 1)
        p = (len(largest) - beaten) / len(largest)
        frames.append(
            pd.DataFrame({"change": change, "lower": lower, "upper": upper, "p_value": p})
        )
    return frames


def trades(
    metric: Metric,
    masses: np.ndarray,
    design: Design,
    contrast: Contrast,
    weights: Iterator[np.ndarray],
) -> pd.DataFrame:
    """The plan between the two means, by position, with how each move fares in resamples."""

    def plan(weights: np.ndarray | int) -> sparse.csr_array:
        return metric.moves(*contrast.means(masses, design.groups, weights))

    found, draws = plan(1).tocoo(), []
    i, j = found.coords
    with track("Resampling the transport") as advance:
        for draw in thread_map(plan, weights if found.nnz else ()):
            draws.append(draw[i, j])
            advance(1)
    moved = np.reshape(draws, (max(len(draws), 1), len(i)))
    lower, upper = np.quantile(moved, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    columns = {"source": i, "target": j, "mass": found.data, "lower": lower, "upper": upper}
    cost = found.data * metric.costs(i, j)
    return pd.DataFrame(columns | {"recurrence": (moved > 0).mean(axis=0), "cost": cost})


def _studentised(
    x: np.ndarray, contrast: Contrast, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Differences of means, and their errors: Welch's, or the pooled one if that is larger.

    The pooled one alone would let a rare bin that falls in a small group decide the largest t.
    """
    means, variances, inverse = [], [], 0.0
    for side in contrast.sides(labels):
        size = side.sum(axis=1, keepdims=True)
        means.append(mean := side @ x / size)
        variances.append((side @ x**2 / size - mean**2) / np.maximum(size - 1, 1))
        inverse += 1 / size
    variance = np.maximum(variances[0] + variances[1], x.var(axis=0, ddof=1) * inverse)
    return means[1] - means[0], np.sqrt(variance) + np.finfo(float).tiny
