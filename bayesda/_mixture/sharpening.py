"""Sharpening: put the rows of any table into the form that the paper's model expects.

The model expects each row to be led by one bin, and each bin to lead as often as any other. On
other tables it spends its components on the difference, and has many modes. So, before three
tokens are drawn from each row (see ``triples``):

1. As far as the bins differ in size, each cell is moved towards exp(z). Here z is the normal score
   of the cell's rank within its bin, on the log-ratio scale. An empty cell stays empty.
2. All rows are raised to one power, until they are as concentrated as the model's. Each bin gets a
   factor as well, so that the power leaves its mean share as it was.
3. The rows are weighted, so that all bins have the same mean share.

Rows that the model already describes skip all three steps.

This is a departure from the paper. It has no part in distances, and draws no random numbers.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from bayesda._tables.scales import LogRatios, log_presence, log_ratios_from, scale_arrays, to_shares

#: The least mean of Σq² over sharpened rows q: the chance that two tokens fall in one bin.
_CONCENTRATION = 0.4
#: The same for normal scores, in which a row's second bin is more often high by chance.
_CONCENTRATION_OF_RANKS = 2 / 3
#: With few bins those would make every λ large. So rows are at least as concentrated as the model's
#: are when every λ is this.
_MOST_TYPICAL = 0.25
_HIGHEST_POWER = 100.0
# No row weighs more than this many times the mean, or less than the mean divided by it.
_HEAVIEST_ROW = 10.0
# Each of the two iterations runs for this many rounds.
_ROUNDS = 60
_SETTLED = 1e-9
_QUANTILES = 1024
_PREFIX = "sharpening/"  # of the names in a file


class Sharpened(NamedTuple):
    """Rows from which three tokens are to be drawn, in NumPy or JAX."""

    shares: np.ndarray  # (rows, N)
    #: The share that a drawn token takes out of its row, of shape (rows, 1). It is zero where
    #: tokens are drawn with replacement.
    token: np.ndarray

    @classmethod
    def of_counts(cls, rows: np.ndarray) -> Self:
        """Draw without replacement from each row that is three or more whole counts.

        Three of a row's own counts follow the model's urn exactly, however shallow the row is.
        """
        xp = rows.__array_namespace__()
        totals = rows.sum(axis=1, keepdims=True)
        are_counts = (rows == xp.round(rows)).all(axis=1, keepdims=True) & (totals >= 3)
        return cls(to_shares(rows), xp.where(are_counts, 1 / totals, 0))

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the rows."""
        return type(self)(self.shares[rows], self.token[rows])


@dataclasses.dataclass(frozen=True, eq=False)
class Ranks:
    """The quantiles by which a new row's cells are ranked among those of the fitted rows."""

    scale: LogRatios
    quantiles: np.ndarray  # (bins, 1024): of each bin's masses on the scale
    part: float  # the weight of a cell's normal score, against that of the log of its share

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray, scale: LogRatios, part: float) -> Self:
        """Find the quantiles of dense rows, which have positive weights."""
        levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        found = np.quantile(scale(rows), levels, axis=0, weights=weights, method="inverted_cdf")
        return cls(scale, np.ascontiguousarray(found.T), part)

    def normal_scores(self, rows: np.ndarray) -> np.ndarray:
        """Return the normal score of each cell's rank within its bin, in NumPy or JAX."""
        xp = rows.__array_namespace__()
        curves = zip(self.scale(rows).T, self.quantiles, self._scores, strict=True)
        return xp.stack([xp.interp(*curve) for curve in curves], axis=1).astype(rows.dtype)

    @functools.cached_property
    def _scores(self) -> np.ndarray:
        """The normal score of each quantile. Those that tie, as zeros do, share their mid-rank."""
        from scipy.special import ndtri

        below = np.array([np.searchsorted(x, x, "left") for x in self.quantiles])
        up_to = np.array([np.searchsorted(x, x, "right") for x in self.quantiles])
        return np.asarray(ndtri((below + up_to) / (2 * _QUANTILES)))


@dataclasses.dataclass(frozen=True, eq=False)
class Sharpening:
    """The three steps, as fitted to a table. It covers only the bins that the table uses."""

    ranks: Ranks | None  # ``None`` where step 1 is not needed
    power: float
    log_factors: np.ndarray  # one for each bin
    tilt: np.ndarray  # a sharpened row q has the weight exp(q · tilt), within limits
    concentration: float  # the weighted mean of Σq²
    reads_counts: bool = False  # whether the rows are counts, and are left as they are

    @classmethod
    def none(cls, rows: np.ndarray, weights: np.ndarray, *, are_counts: bool) -> Self:
        """Leave dense rows of positive weight as they are, since the model describes them."""
        nothing = np.zeros(rows.shape[1])
        concentration = np.average(np.sum(to_shares(rows) ** 2, axis=1), weights=weights)
        reads_counts = are_counts and bool(rows.sum(axis=1).max() >= 3)
        return cls(None, 1.0, nothing, nothing, float(concentration), reads_counts)

    @property
    def changes_rows(self) -> bool:
        """Whether any of the three steps does anything."""
        return bool(self.ranks or self.power != 1 or self.tilt.any())

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray, ranks: Ranks | None) -> Self:
        """Fit the last two steps to dense rows of positive weight."""
        weights = weights / weights.sum()
        logs = _logs(rows, ranks)
        ranked = ranks.part if ranks else 0
        target = (1 - ranked) * _CONCENTRATION + ranked * _CONCENTRATION_OF_RANKS
        target = max(target, float(_concentration(np.array(_MOST_TYPICAL), rows.shape[1])))
        power, log_factors = _fit_power(logs, weights, target)
        shares = _softmax(power * logs + log_factors)
        tilt = _fit_tilt(shares, weights)
        balanced = weights * _tilted(shares, tilt)
        concentration = np.average(np.sum(shares**2, axis=1), weights=balanced)
        return cls(ranks, power, log_factors, tilt, float(concentration))

    def __call__(self, rows: np.ndarray) -> Sharpened:
        """Sharpen dense rows, in NumPy or JAX."""
        xp = rows.__array_namespace__()
        # A new row may have all its mass in bins that no fitted row used. It is read as flat.
        rows = xp.where(rows.any(axis=1, keepdims=True), rows, 1)
        if self.reads_counts:
            return Sharpened.of_counts(rows)
        log_factors = xp.asarray(self.log_factors, dtype=rows.dtype)
        shares = _softmax(self.power * _logs(rows, self.ranks) + log_factors)
        return Sharpened(shares, xp.zeros_like(shares[:, :1]))

    def weights(self, rows: Sharpened) -> np.ndarray:
        """Return the weight that step 3 gives to each sharpened row. Their mean is about 1.

        A row of fewer than three counts has no weight, if counts are what is drawn.
        """
        return (
            1.0 * (rows.token[:, 0] > 0) if self.reads_counts else _tilted(rows.shares, self.tilt)
        )

    @property
    def typical_affinity(self) -> float:
        """The one λ, for all pairs, under which the model's rows would be as concentrated."""
        bins = len(self.tilt)
        falling = np.geomspace(0.5, 0.01 / bins, 1000)
        return float(np.interp(self.concentration, _concentration(falling, bins), falling))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that a model's file holds."""
        named = {name: np.asarray(x) for name, x in vars(self).items() if name != "ranks"}
        if self.ranks:
            named |= scale_arrays(self.ranks.scale) | {"quantiles": self.ranks.quantiles}
            named["part"] = np.asarray(self.ranks.part)
        return {_PREFIX + name: x for name, x in named.items()}

    @classmethod
    def read(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Rebuild a sharpening from the arrays of a model's file."""
        named = {k.removeprefix(_PREFIX): x for k, x in arrays.items() if k.startswith(_PREFIX)}
        ranks = None
        if "quantiles" in named:
            ranks = Ranks(log_ratios_from(named), named["quantiles"], named["part"].item())
        power = named["power"].item()
        concentration = named["concentration"].item()
        reads_counts = bool(named["reads_counts"])
        return cls(ranks, power, named["log_factors"], named["tilt"], concentration, reads_counts)


def _concentration(affinity: np.ndarray, bins: int) -> np.ndarray:
    """Return the mean of Σq² over the model's rows q, if all pairs have one affinity."""
    others = (bins - 1) * affinity
    return np.asarray((2 + others * (affinity + 1)) / ((1 + others) * (2 + others)))


def _logs(rows: np.ndarray, ranks: Ranks | None) -> np.ndarray:
    """Return the logs of the rows after step 1, with −∞ for an empty cell."""
    xp = rows.__array_namespace__()
    present = rows > 0
    logs = xp.log(xp.where(present, to_shares(rows), 1))
    if ranks:  # A trace has the rank of a zero, and fades as it does on the scale.
        scores = ranks.normal_scores(rows) + log_presence(logs, ranks.scale.floor)
        logs = (1 - ranks.part) * logs + ranks.part * scores
    return xp.where(present, logs, -xp.inf)


def _softmax(logs: np.ndarray) -> np.ndarray:
    xp = logs.__array_namespace__()
    return to_shares(xp.exp(logs - logs.max(axis=1, keepdims=True)))


def _fit_power(logs: np.ndarray, weights: np.ndarray, target: float) -> tuple[float, np.ndarray]:
    """Fit step 2, and return the power and the logs of the bins' factors.

    Each round takes Newton's step in the power, and Sinkhorn's step in the factors.

    Unequal means raise Σq² too, but step 3 takes that away. So the rows must get as large a part of
    the way from their mean to the vertices as they would have to if the means were equal.
    """
    means = weights @ _softmax(logs)
    target = 1 - (1 - target) * (1 - means @ means) / (1 - 1 / len(means))
    finite = np.where(logs > -np.inf, logs, 0)
    power = 1.0
    log_factors = np.zeros(len(means))
    for _ in range(_ROUNDS):
        exponents = power * logs + log_factors
        shares = _softmax(exponents)
        squares = shares**2
        concentrations = squares.sum(axis=1)
        # The slope is along the line on which the factors are raised to the power too.
        direction = finite + log_factors / power
        centres = np.sum(shares * direction, axis=1)
        slope = 2 * weights @ (np.sum(squares * direction, axis=1) - concentrations * centres)
        step = (target - weights @ concentrations) / max(slope, _SETTLED)
        raised = float(np.clip(power + step, max(power / 2, 1), min(power * 2, _HIGHEST_POWER)))
        excess = _log_ratio(weights @ shares, means)
        if max(abs(raised - power), np.abs(excess).max()) < _SETTLED:
            break
        power, log_factors = raised, (log_factors - excess) * raised / power
    return power, log_factors


def _fit_tilt(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fit step 3, by raking. The limits on a row's weight may leave a rare bin short."""
    bins = shares.shape[1]
    tilt = np.zeros(bins)
    for _ in range(_ROUNDS):
        means = (weights * _tilted(shares, tilt)) @ shares
        tilt -= _log_ratio(means, np.full(bins, 1 / bins)) / 2
    return tilt


def _tilted(shares: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    limit = np.log(_HEAVIEST_ROW)
    return np.asarray(np.exp(np.clip(shares @ tilt, -limit, limit)))


def _log_ratio(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return log(found / wanted) for each bin, or zero for a bin that none of the rows holds."""
    held = (found > 0) & (wanted > 0)
    return np.log(np.where(held, found, 1)) - np.log(np.where(held, wanted, 1))
