"""Which bins account for a difference: each one's effect, and the transport between two means."""

from collections.abc import Iterable, Mapping
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.progress import track
from bayesda._base.threads import spans, thread_map
from bayesda._study.design import ALPHA
from bayesda._study.linear_model import Contrast, LinearModel

_STEP, _STEPS = 1e-3, 40_000  # t is counted on a grid
_BATCH_CELLS = 2**22


class Transport(Protocol):
    """What a comparison needs of a ground cost."""

    def moves(self, a: np.ndarray, b: np.ndarray) -> sparse.csr_array:
        """An optimal plan between two histograms."""

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The cost from each bin of ``i`` to the matching one of ``j``."""


def changes(
    masses: np.ndarray,
    logs: np.ndarray,
    model: LinearModel,
    compared: Mapping[Contrast, list[int]],
    permutations: np.ndarray,
) -> list[pd.DataFrame]:
    """For each contrast and its terms: each bin's change in mass, fold change and q-value.

    The false discovery rate at a value of t is how many bins reach it under a permutation, on
    average, over how many reach it as labelled (Storey and Tibshirani, 2003). A change's
    interval is as wide as the least t that would pass, which allows for the selection in the same
    way (Benjamini and Yekutieli, 2005). A fold change has Student's, stretched to reach 1 if its
    bin does not pass. So no interval excludes no change unless its bin passes.
    """
    from scipy.special import stdtrit

    x, logs = model.residuals(masses), model.residuals(logs)
    x[:, np.ptp(x, axis=0) < 1e-14] = 0

    def steps(terms: list[int], moved: np.ndarray) -> np.ndarray:
        t = np.abs(np.divide(*_studentised(x, model, terms, moved)))
        return np.minimum(np.rint(t / _STEP), _STEPS - 1).astype(int).ravel()

    def reaching(moved: np.ndarray) -> np.ndarray:
        counts = sum(np.bincount(steps(k, moved), minlength=_STEPS) for k in compared.values())
        return np.cumsum(np.flip(counts))[::-1]

    width = model.covariates.shape[1] + len(model.terms)
    batches = spans(len(permutations), _BATCH_CELLS // (max(*x.shape, width) * width))
    identity = permutations[:1]
    expected = sum(reaching(permutations[batch]) for batch in batches) / len(permutations)
    q = np.minimum.accumulate(np.minimum(expected / np.maximum(reaching(identity), 1), 1))
    critical, frames = (np.sum(q > ALPHA) - 0.5) * _STEP, []
    for terms in compared.values():
        (change,), (error,) = _studentised(x, model, terms, identity)
        (log_fold,), (log_error,) = _studentised(logs, model, terms, identity, null=False)
        rate, margin = q[steps(terms, identity)], stdtrit(model.freedom, 1 - ALPHA / 2) * log_error
        margin = np.where(rate > ALPHA, np.maximum(margin, np.abs(log_fold)), margin)
        with np.errstate(over="ignore"):
            found = {
                "change": change,
                "lower": change - critical * error,
                "upper": change + critical * error,
                "q_value": rate,
                "fold_change": np.exp(log_fold),
                "fold_lower": np.exp(log_fold - margin),
                "fold_upper": np.exp(log_fold + margin),
            }
        frames.append(pd.DataFrame(found))
    return frames


def adjusted_means(
    x: np.ndarray,
    model: LinearModel,
    contrast: Contrast,
    terms: list[int],
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each side's mean row, had both sides the same strata and covariates. It can be negative."""
    start, end = (
        side * (1 if weights is None else weights) for side in contrast.sides(model.design.groups)
    )
    total, change = start.sum() + end.sum(), model.coefficient(terms, weights) @ x
    before = ((start + end) @ x - end.sum() * change) / total
    return before, before + change


def trades(
    cost: Transport,
    masses: np.ndarray,
    model: LinearModel,
    contrast: Contrast,
    terms: list[int],
    resamples: Iterable[np.ndarray],
) -> pd.DataFrame:
    """The plan between the two means, by position, with how each move fares in resamples."""

    def plan(weights: np.ndarray | None) -> sparse.csr_array | None:
        before, after = adjusted_means(masses, model, contrast, terms, weights)
        if np.isnan(before).any():
            return None
        lift = np.maximum(-np.minimum(before, after), 0)  # to both, so their difference stays
        total = 1 + lift.sum()
        return cost.moves((before + lift) / total, (after + lift) / total) * total

    found, draws = sparse.coo_array(plan(None)), []
    i, j = found.coords
    with track("Resampling the transport") as advance:
        for draw in thread_map(plan, resamples if found.nnz else ()):
            draws += [] if draw is None else [draw[i, j]]
            advance(1)
    moved = np.array(draws or [np.full(len(i), np.nan)])
    lower, upper = np.quantile(moved, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    columns = {"source": i, "target": j, "mass": found.data, "lower": lower, "upper": upper}
    paid = found.data * cost.between(i, j)
    return pd.DataFrame(columns | {"recurrence": np.sign(moved).mean(axis=0), "cost": paid})


def _studentised(
    x: np.ndarray,
    model: LinearModel,
    terms: list[int],
    permutations: np.ndarray,
    *,
    null: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """The last term's coefficient c · x and its error, with axes (permutation, bin).

    The variance is Σ c² e² / (1 − h), for residuals e and leverages h, which for two plain groups
    is Welch's. Or it is Σ c² times a pooled variance, if that is larger: the variance of x for a
    test of the ``null``, and otherwise that of e. The second alone would let a rare bin that falls
    in a small group fill the null's tail.
    """
    basis, triangle = np.linalg.qr(model.columns(terms, permutations))
    length = triangle[:, -1:, -1]
    c = basis[:, :, -1] / np.where(np.abs(length) > 1e-9, length, np.inf)
    spare = 1 - model.leverage_of_means - np.sum(basis**2, axis=2)
    w = c**2 / np.where(spare > 1e-9, spare, np.inf)

    def times_x(columns: np.ndarray) -> np.ndarray:
        flat = columns.transpose(0, 2, 1).reshape(-1, len(x))
        return np.asarray((flat @ x).reshape(len(columns), -1, x.shape[1]))

    # Σ w (x − basis · β)², multiplied out so that no residuals are formed.
    beta, weighted = times_x(basis), basis * w[:, :, None]
    cross = (basis.transpose(0, 2, 1) @ weighted) @ beta - 2 * times_x(weighted)
    robust = w @ x**2 + np.sum(beta * cross, axis=1)
    squares = np.sum(x**2, axis=0) - (0 if null else np.sum(beta**2, axis=1))
    variance = np.maximum(squares, 0) / (model.reduced_freedom - (0 if null else len(terms)))
    pooled = np.sum(c**2, axis=1, keepdims=True) * variance
    return c @ x, np.sqrt(np.maximum(robust, pooled)) + np.finfo(float).tiny
