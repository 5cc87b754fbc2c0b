"""Fit the log-ratio scale, and the correlations between bins on it, from sums over rows."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayesda._tables.histograms import Histograms
from bayesda._tables.scales import LogRatios, log_shares, presence
from bayesda._tables.table import Table
from bayesda._tables.weights import weighted_blocks

_ROUNDS = 3  # of finding the rows' levels from the bins' spreads, and the reverse
_LEAST_SPREAD = 1e-3
_UNSHARED = 0.1  # what a bin that shares nothing with the others is credited with
_UNUSED = 0.025  # a bin that no row used costs some twenty times the others to move
_HALF_TRUST = 5.0  # rows that must hold a bin for its correlations to count half


class LogRatioFit(NamedTuple):
    """What the passes found."""

    scale: LogRatios
    correlation: np.ndarray  # (N, N), zero for a bin that never varies
    support: np.ndarray  # the weight of the rows that hold each bin


def fit_log_ratios(table: Table, weights: np.ndarray | None, floor: float) -> LogRatioFit:
    """Five passes over the table."""
    held = table.map(functools.partial(_Logs, floor), weights)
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
    """The scale with equal weights, and the bins' support, from four passes like ``_Logs``'s."""
    sums = bin_sums(None)
    scale = _standardised(np.zeros(sums.shape[1]), *sums, floor=floor)
    for _ in range(_ROUNDS):
        scale = _standardised(scale.centre, *bin_sums(scale), floor=floor)
    return scale, sums[0]


def trust(support: np.ndarray) -> np.ndarray:
    """How much of a bin's correlations to believe."""
    return np.asarray(np.sqrt(support / (support + _HALF_TRUST)))


def correlation_affinity(found: LogRatioFit) -> np.ndarray:
    """Λ = exp(−(1 − ρ)^¼). The cost is the root of a chord between columns, and so a metric.

    A bin that few rows hold has its correlations shrunk, or two that share their only row would
    be the closest pair of all.
    """
    kept = trust(found.support)
    affinity = np.exp(-((1 - found.correlation * np.outer(kept, kept)) ** 0.25))
    np.fill_diagonal(affinity, 1.0)
    return affinity


def products(masses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted products of the columns, after a first column of ones."""
    columns = np.column_stack([np.ones(len(masses)), masses]) * np.sqrt(weights)[:, None]
    return np.asarray(columns.T @ columns)


def correlations(gram: np.ndarray) -> np.ndarray:
    """Pearson's, from ``products``."""
    moments = gram / gram[0, 0]
    covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
    variance = covariance.diagonal()
    varies = variance > 1e-12 * moments.diagonal()[1:]
    inverse = np.where(varies, variance, np.inf) ** -0.5
    return np.clip((covariance + covariance.T) / 2 * np.outer(inverse, inverse), -1, 1)


def _standardised(
    centre: np.ndarray, count: np.ndarray, total: np.ndarray, squares: np.ndarray, *, floor: float
) -> LogRatios:
    """Each bin gets one more row's worth of the pooled variance, so a rare one has a spread."""
    used = count > 0
    shift = total / np.where(used, count, 1)
    scatter = np.maximum(squares - shift * total, 0)
    pooled = scatter.sum() / max(np.maximum(count - 1, 0).sum(), 1)
    spread = np.maximum(np.sqrt((scatter + pooled) / np.maximum(count, 1)), _LEAST_SPREAD)
    centre = np.where(used, centre + shift, (centre + shift)[used].min())
    return LogRatios(centre, spread, np.ones(len(count)), floor)


class _Logs:
    """One part's logs of shares. Those of a small part are kept from pass to pass."""

    def __init__(self, floor: float, part: Histograms, weights: np.ndarray) -> None:
        self._floor, self._part, self._weights = floor, part, weights
        self._kept = list(self._read()) if len(part.blocks()) == 1 else None

    def bin_sums(self, scale: LogRatios | None) -> np.ndarray:
        """Over the rows that hold each bin: their weight, and the sums of x and x²."""
        sums = np.zeros((3, self._part.width))
        for logs, present, w in self._kept or self._read():
            x = logs if scale is None else scale.deviations(logs, present)
            counted = present * x
            sums += [w @ present, w @ counted, w @ (counted * x)]
        return sums

    def products(self, scale: LogRatios) -> np.ndarray:
        """What ``correlations`` takes."""
        blocks = self._kept or self._read()
        return np.asarray(sum(products(scale.masses(x, present), w) for x, present, w in blocks))

    def _read(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for block, w in weighted_blocks(self._part, self._weights):
            logs, present = log_shares(block)
            yield logs, present * presence(logs, self._floor), w
