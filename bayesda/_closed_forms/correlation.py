"""Fit the log-ratio scale, and the correlations between bins on it, from sums over rows."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayesda._tables.histograms import Histograms
from bayesda._tables.sampling import weighted_blocks
from bayesda._tables.scales import LogRatios, log_shares, presence
from bayesda._tables.table import Table, map_parts

# The rows' levels and the bins' spreads depend on each other, and are refined this many times.
_ROUNDS = 3
_LEAST_SPREAD = 1e-3
# The shared variation that is credited to a bin which shares nothing with the others.
_UNSHARED = 0.1
# With this in its place, a bin that no row holds costs some twenty times as much to move.
_UNUSED = 0.025
# A bin's correlations count half when this many rows hold it.
_HALF_TRUST = 5.0


class LogRatioFit(NamedTuple):
    """The log-ratio scale of a table, and how its bins vary together on that scale."""

    scale: LogRatios
    correlation: np.ndarray  # (N, N), zero for a bin that never varies
    support: np.ndarray  # the weight of the rows that hold each bin


def fit_log_ratios(table: Table, weights: np.ndarray | None, floor: float) -> LogRatioFit:
    """Fit the scale and the correlations, in five passes over the table."""
    held = map_parts(table, functools.partial(_Logs, floor), weights)
    scale, support = standardise(
        lambda x: held.map_reduce(_Logs.bin_sums, operator.add, [x])[0], floor
    )
    (gram,) = held.map_reduce(_Logs.products, operator.add, [scale])
    correlation = correlations(gram)
    # A bin that varies with others carries more than its own noise, so it gets more mass.
    chance = (np.count_nonzero(support) - 1) / gram[0, 0]
    shared = np.maximum(np.sum(correlation**2, axis=0) - 1 - chance, 0) + _UNSHARED
    weight = np.where(support > 0, shared**0.25, _UNUSED)
    return LogRatioFit(dataclasses.replace(scale, weight=weight), correlation, support)


def standardise(
    bin_sums: Callable[[LogRatios | None], np.ndarray], floor: float
) -> tuple[LogRatios, np.ndarray]:
    """Fit the scale with equal weights for the bins, and return it with each bin's support.

    ``bin_sums`` makes one pass over the table, as ``_Logs.bin_sums`` does. It is called four times,
    since the rows' levels and the bins' spreads depend on each other.
    """
    sums = bin_sums(None)
    scale = _standardised(np.zeros(sums.shape[1]), *sums, floor=floor)
    for _ in range(_ROUNDS):
        scale = _standardised(scale.centre, *bin_sums(scale), floor=floor)
    return scale, sums[0]


def trust(support: np.ndarray) -> np.ndarray:
    """Return the share of a bin's correlations to believe, given how many rows hold the bin."""
    return np.asarray(np.sqrt(support / (support + _HALF_TRUST)))


def correlation_affinity(found: LogRatioFit) -> np.ndarray:
    """Return Λ = exp(−(1 − ρ)^¼), where ρ is the correlation of two bins.

    The cost is the square root of the chord between two standardised columns, and so is a metric. A
    bin that few rows hold has its correlations shrunk, or two that share their only row would be
    the closest pair of all.
    """
    kept = trust(found.support)
    affinity = np.exp(-((1 - found.correlation * np.outer(kept, kept)) ** 0.25))
    np.fill_diagonal(affinity, 1.0)
    return affinity


def products(masses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted products of the columns, after a first column of ones is added."""
    columns = np.column_stack([np.ones(len(masses)), masses]) * np.sqrt(weights)[:, None]
    return np.asarray(columns.T @ columns)


def correlations(gram: np.ndarray) -> np.ndarray:
    """Return Pearson's correlations between the columns, given their ``products``."""
    moments = gram / gram[0, 0]
    covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
    variance = covariance.diagonal()
    varies = variance > 1e-12 * moments.diagonal()[1:]
    inverse = np.where(varies, variance, np.inf) ** -0.5
    return np.clip((covariance + covariance.T) / 2 * np.outer(inverse, inverse), -1, 1)


def _standardised(
    centre: np.ndarray, count: np.ndarray, total: np.ndarray, squares: np.ndarray, *, floor: float
) -> LogRatios:
    """Return the scale whose centres and spreads follow from one pass's sums.

    Each bin gets one more row's worth of the pooled variance, so that a rare one has a spread.
    """
    used = count > 0
    shift = total / np.where(used, count, 1)
    scatter = np.maximum(squares - shift * total, 0)
    pooled = scatter.sum() / max(np.maximum(count - 1, 0).sum(), 1)
    spread = np.maximum(np.sqrt((scatter + pooled) / np.maximum(count, 1)), _LEAST_SPREAD)
    centre = np.where(used, centre + shift, (centre + shift)[used].min())
    return LogRatios(centre, spread, np.ones(len(count)), floor)


class _Logs:
    """The logs of the shares in one part of a table. A small part's are kept from pass to pass."""

    def __init__(self, floor: float, part: Histograms, weights: np.ndarray) -> None:
        self._floor, self._part, self._weights = floor, part, weights
        self._kept = list(self._read()) if len(part.blocks()) == 1 else None

    def bin_sums(self, scale: LogRatios | None) -> np.ndarray:
        """Sum the weight, x and x² over the rows that hold each bin.

        x is a cell's deviation on the given scale or, with no scale, the log of its share.
        """
        sums = np.zeros((3, self._part.width))
        for logs, present, w in self._kept or self._read():
            x = logs if scale is None else scale.deviations(logs, present)
            counted = present * x
            sums += [w @ present, w @ counted, w @ (counted * x)]
        return sums

    def products(self, scale: LogRatios) -> np.ndarray:
        """Return the ``products`` of the rows' masses on a scale."""
        blocks = self._kept or self._read()
        return np.asarray(sum(products(scale.masses(x, present), w) for x, present, w in blocks))

    def _read(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for block, w in weighted_blocks(self._part, self._weights):
            logs, present = log_shares(block)
            yield logs, present * presence(logs, self._floor), w
