"""Matrices over the bins that a user supplies: the first Λ, and the prior's medians."""

import dataclasses

import numpy as np
import pandas as pd

from bayesda._base.arrays import TableLike, as_doubles
from bayesda._base.errors import check_between, listing
from bayesda._model.affinity import pairs
from bayesda._model.prior import DEFAULT_MEDIAN, Prior
from bayesda._tables.matrix_names import in_one_order


def first_affinity(start: float | TableLike, bins: tuple[str, ...]) -> np.ndarray:
    """Check a user's matrix, or spread one number over all pairs."""
    if not np.ndim(start):  # type: ignore[arg-type]
        check_between("start", np.asarray(start).item())
        start = np.full((len(bins),) * 2, start)
    return _checked(_by_name(start, bins, "start"), "start")


def matched(prior: Prior, bins: tuple[str, ...], pool: bool = False) -> Prior:
    """Put a prior's matrix in the order of the bins. It need not name the last, if a pool."""
    if not hasattr(prior.median, "__len__"):
        return prior
    matrix = _by_name(prior.median, bins, "the prior's median", pool)
    median = _checked(np.where(np.isnan(matrix), DEFAULT_MEDIAN, matrix), "the prior's median")
    return dataclasses.replace(prior, median=median)


def log_medians(prior: Prior, used: np.ndarray | None = None) -> np.ndarray:
    """One for all pairs or, from a matched matrix, one for each pair of used bins."""
    logs = np.log(np.asarray(prior.median, dtype=np.float64))
    if not logs.ndim:
        return np.asarray(logs)
    logs = logs if used is None else logs[np.ix_(used, used)]
    return np.asarray(logs[pairs(len(logs))])


def _by_name(
    matrix: float | TableLike, bins: tuple[str, ...], name: str, pool: bool = False
) -> np.ndarray:
    numbered = bins == tuple(map(str, range(len(bins))))  # an array's bins have no names to match
    if isinstance(matrix, pd.DataFrame) and (
        set(map(str, matrix.columns)) == set(bins)
        or not (numbered or isinstance(matrix.columns, pd.RangeIndex))
    ):
        frame = matrix.rename(index=str, columns=str)
        needed = pd.Index(bins[:-1] if pool else bins)
        if len(missing := needed.difference(frame.index.intersection(frame.columns))):
            raise ValueError(f"{name} lacks the bins {listing(missing)}")
        matrix = frame.reindex(index=list(bins), columns=list(bins))
    values = as_doubles(in_one_order(matrix))
    if values.shape != (len(bins),) * 2:
        raise ValueError(f"{name} must be a symmetric {len(bins)} × {len(bins)} matrix")
    return values


def _checked(matrix: np.ndarray, name: str) -> np.ndarray:
    np.fill_diagonal(matrix, 1.0)
    if not ((matrix > 0) & (matrix < np.inf)).all():
        raise ValueError(f"the entries of {name} must be positive and finite")
    if not np.allclose(matrix, matrix.T):
        raise ValueError(f"{name} must be a symmetric {len(matrix)} × {len(matrix)} matrix")
    return matrix
