"""Λ and its free parameters, θ = log λᵢⱼ for i < j, in NumPy."""

import math

import numpy as np
import pandas as pd

from bayesda._base.arrays import TableLike, as_doubles
from bayesda._base.errors import check_between, listing
from bayesda._mixture.prior import DEFAULT_PRIOR, Prior
from bayesda._tables.checks import in_one_order
from bayesda._tables.matching import are_row_numbers, match

#: The affinity of bins that never meet. It keeps every cost finite.
FLOOR = 1e-12


def among_used(affinity: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return Λ over the bins of a mask. A bin that no fitted row held has no part in the model."""
    return affinity[np.ix_(used, used)]


def over_all_bins(affinity: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Undo ``among_used``. An unused bin gets the least affinity with all the others."""
    return from_pairs(with_unused(affinity[pairs(len(affinity))], used))


def draw_shares(
    affinity: np.ndarray, rng: np.random.Generator, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw rows of shares from density (8). Return them, and the component that made each."""
    components = rng.integers(len(affinity), size=rows)
    shares = rng.gamma(affinity[components])
    return shares / shares.sum(axis=1, keepdims=True), components


def pairs(bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the column of each free parameter, which lie above the diagonal."""
    return np.triu_indices(bins, 1)


def position(i: np.ndarray, j: np.ndarray, bins: int) -> np.ndarray:
    """Return where each pair of different bins comes in the order of ``pairs``."""
    low = np.minimum(i, j)
    high = np.maximum(i, j)
    return np.asarray(low * (2 * bins - low - 3) // 2 + high - 1)


def to_theta(affinity: np.ndarray) -> np.ndarray:
    """Return θ, the logs of the free entries of Λ."""
    return np.log(affinity[pairs(len(affinity))])


def from_pairs(values: np.ndarray) -> np.ndarray:
    """Build one or more Λ from their free affinities, which lie along the last axis."""
    bins = bin_count(values.shape[-1])
    i, j = pairs(bins)
    affinity = np.ones((*values.shape[:-1], bins, bins))
    affinity[..., i, j] = affinity[..., j, i] = values
    return affinity


def with_unused(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Extend the used bins' free affinities to all bins, with the unused far from the rest."""
    i, j = pairs(len(used))
    full = np.full((*values.shape[:-1], len(i)), FLOOR)
    full[..., used[i] & used[j]] = values
    return full


def is_flat(affinity: np.ndarray) -> bool:
    """Return whether the used bins have more than one pair, and all with the same affinity."""
    values = affinity[pairs(len(affinity))]
    values = values[values > FLOOR]
    return len(values) > 1 and bool(np.ptp(values) < 1e-12)


def bin_count(free: int) -> int:
    """Return N, given the number of free parameters."""
    return (1 + math.isqrt(1 + 8 * free)) // 2


def first_affinity(start: float | TableLike, bins: tuple[str, ...]) -> np.ndarray:
    """Return EM's first Λ: a user's matrix, checked, or one number for all the pairs."""
    if not np.ndim(start):  # type: ignore[arg-type]
        check_between("start", np.asarray(start).item())
        start = np.full((len(bins),) * 2, start)
    return checked_affinity(by_name(start, bins, "start"), "start")


def completed(
    prior: Prior, bins: tuple[str, ...], pool: bool = False, default: Prior = DEFAULT_PRIOR
) -> Prior:
    """Fill in what a prior leaves out, and put its matrix in the order of the bins.

    The matrix need not name a final ``pool``.
    """
    median = default.median if prior.median is None else prior.median
    if median is not None and hasattr(median, "__len__"):
        matrix = by_name(median, bins, "the prior's median", pool)
        matrix[np.isnan(matrix)] = default.median
        median = checked_affinity(matrix, "the prior's median")
    return Prior(median, prior.spread or default.spread)


def log_medians(prior: Prior, used: np.ndarray | None = None) -> np.ndarray:
    """Return the prior's mean of θ: one number, or one for each pair of the used bins."""
    logs = np.log(np.asarray(prior.median, dtype=np.float64))
    if not logs.ndim:
        return np.asarray(logs)
    logs = logs if used is None else logs[np.ix_(used, used)]
    return np.asarray(logs[pairs(len(logs))])


def by_name(
    matrix: float | TableLike, bins: tuple[str, ...], name: str, pool: bool = False
) -> np.ndarray:
    """Copy a matrix over the bins into their order. If the last is a ``pool``, it may be absent."""
    if isinstance(matrix, pd.DataFrame) and _names_the_bins(matrix.columns, bins):
        rows, columns = (match(bins, axis, name) for axis in matrix.axes)
        if are_row_numbers(matrix.index) and (rows < 0).any():
            rows = columns  # Only the columns have names.
        is_missing = (rows < 0) | (columns < 0)
        if is_missing[: -1 if pool else None].any():
            raise ValueError(f"{name} lacks the bins {listing(np.array(bins)[is_missing])}")
        matrix = as_doubles(matrix)[np.ix_(rows, columns)]
        matrix[is_missing] = matrix[:, is_missing] = np.nan
    values = as_doubles(in_one_order(matrix))
    if values.shape != (len(bins),) * 2:
        raise ValueError(f"{name} must be a symmetric {len(bins)} × {len(bins)} matrix")
    return values


def _names_the_bins(names: pd.Index, bins: tuple[str, ...]) -> bool:
    """Return whether a DataFrame's labels are names to match by, and not just 0, 1, 2."""
    if set(map(str, names)) == set(bins):
        return True
    return not (are_row_numbers(bins) or are_row_numbers(names))


def checked_affinity(matrix: np.ndarray, name: str) -> np.ndarray:
    """Set the diagonal of one or more Λ to 1, in place, and refuse any that cannot be used."""
    bins = matrix.shape[-1]
    matrix[..., np.arange(bins), np.arange(bins)] = 1.0
    is_bad = ~((matrix > 0) & (matrix < np.inf))
    if is_bad.any():
        at = np.argwhere(is_bad)[0]
        raise ValueError(
            f"the entries of {name} must be positive and finite, but {at.tolist()} is "
            f"{matrix[tuple(at)]}"
        )
    if not np.allclose(matrix, matrix.swapaxes(-1, -2)):
        raise ValueError(f"{name} must be a symmetric {bins} × {bins} matrix")
    return matrix
