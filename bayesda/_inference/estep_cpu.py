"""The Numba twin of ``estep`` for counts: one fused pass over the non-zero cells."""

import math
import threading
from typing import Any

import numpy as np

from bayesda._inference.blocks import Counts
from bayesda._inference.estep import Statistics
from bayesda._kernels import lanes
from bayesda._kernels.compiling import kernel, step
from bayesda._kernels.lane_math import exp, log, log1p, polynomial
from bayesda._kernels.lanes import WIDTH, get, load, splat, store

# Stirling's series holds to 1e-14 from here on. Below it, and for short gaps, we multiply.
_ASYMPTOTIC, _SHORT_GAP = 10.0, 6.0
_LOG_GAMMA = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_DIGAMMA = (-691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_TRIGAMMA = (5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)

_scratch = threading.local()


def statistics(affinity: np.ndarray, block: Counts, coolness: float = 1.0) -> Statistics:
    """One E-step, equal to ``estep.statistics``."""
    alpha, bins = _parameters(affinity), len(affinity)
    terms, size = _tables(len(block.level_bin), alpha.shape[1])
    slope, curvature = np.zeros((2, *alpha.shape))
    row = np.empty(alpha.shape[1])
    value = _fused_pass(alpha, block, float(coolness), terms, size, row, slope, curvature)
    return Statistics(value, slope[:, :bins], curvature[:, :bins])


def scores(affinity: np.ndarray, block: Counts) -> np.ndarray:
    """Log-probability of each row under each component, equal to ``estep.scores``."""
    alpha = _parameters(affinity)
    out = np.empty((len(block.weights), alpha.shape[1]))
    _score_rows(alpha, block, _tables(len(block.level_bin), alpha.shape[1])[0], out)
    return out[:, : len(affinity)]


def _parameters(affinity: np.ndarray) -> np.ndarray:
    bins = len(affinity)
    alpha = np.ones((bins + 1, lanes.padded_size(bins)))
    alpha[:bins, :bins], alpha[bins, :bins] = affinity.T, affinity.sum(axis=1)
    return alpha


def _tables(levels: int, width: int) -> np.ndarray:
    """Two aligned tables, with a line for each level and a spare line of zeros.

    Each thread keeps its own, since fresh pages cost as much as a pass.
    """
    size = 2 * (levels + 1) * width
    if len(getattr(_scratch, "buffer", ())) < size:
        buffer = np.empty(size + WIDTH)
        _scratch.buffer = buffer[-buffer.ctypes.data // 8 % WIDTH :]
    tables = _scratch.buffer[:size].reshape(2, levels + 1, width)
    tables[:, -1] = 0.0
    return np.asarray(tables)


@kernel
def _fused_pass(
    alpha: np.ndarray,
    block: Counts,
    coolness: float,
    terms: np.ndarray,
    size: np.ndarray,
    row: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
) -> float:
    bins = len(alpha) - 1
    _tabulate(alpha, block, terms)
    for at in range(0, size.size, WIDTH):
        store(size, at, 0.0)
    total = lost = 0.0
    for m in range(len(block.weights)):
        _score(block, m, terms, row)
        peak, mass = _exponentiate(row, bins, coolness)
        term = block.weights[m] * (peak + math.log(mass / bins) / coolness) - lost
        lost, total = (total + term - total) - term, total + term  # Kahan's summation
        _scatter(block, m, row, block.weights[m] / mass, size)
    _differentiate(alpha, block, size, terms, slope, curvature)
    return total


@kernel
def _score_rows(alpha: np.ndarray, block: Counts, terms: np.ndarray, out: np.ndarray) -> None:
    _tabulate(alpha, block, terms)
    for m in range(len(out)):
        _score(block, m, terms, out[m])


@step
def _score(block: Counts, m: int, terms: np.ndarray, row: np.ndarray) -> None:
    width, first, last = len(row), block.starts[m], block.starts[m + 1]
    for i in range(0, width, WIDTH):
        store(row, i, 0.0)
    for cell in range(first, last, 4):
        p, q, r, s = _offsets(block, cell, last, width)
        for i in range(0, width, WIDTH):
            half = load(terms, p + i) + load(terms, q + i)
            store(row, i, load(row, i) + (half + (load(terms, r + i) + load(terms, s + i))))


@step
def _scatter(block: Counts, m: int, row: np.ndarray, scale: float, size: np.ndarray) -> None:
    """Add a row's responsibilities to each of its levels."""
    width, first, last = len(row), block.starts[m], block.starts[m + 1]
    for cell in range(first, last, 4):
        p, q, r, s = _offsets(block, cell, last, width)
        for i in range(0, width, WIDTH):
            share = load(row, i) * scale
            store(size, p + i, load(size, p + i) + share)
            store(size, q + i, load(size, q + i) + share)
            store(size, r + i, load(size, r + i) + share)
            store(size, s + i, load(size, s + i) + share)


@step
def _offsets(block: Counts, cell: int, last: int, width: int) -> tuple[int, int, int, int]:
    """Where four cells' levels are in a table. Past the row's end, the table's spare line."""
    spare, cells = len(block.level_bin), block.cells
    q = get(cells, min(cell + 1, last - 1))
    r = get(cells, min(cell + 2, last - 1))
    s = get(cells, min(cell + 3, last - 1))
    return (
        get(cells, cell) * width,
        (q if cell + 1 < last else spare) * width,
        (r if cell + 2 < last else spare) * width,
        (s if cell + 3 < last else spare) * width,
    )


@step
def _exponentiate(row: np.ndarray, bins: int, coolness: float) -> tuple[float, float]:
    """Replace scores by exp((score − peak) × coolness). Return the peak and the sum."""
    for i in range(bins, len(row)):
        row[i] = -np.inf
    peaks, mass = splat(-np.inf), splat(0.0)
    for i in range(0, len(row), WIDTH):
        peaks = lanes.maximum(peaks, load(row, i))
    peak = lanes.greatest(peaks)
    for i in range(0, len(row), WIDTH):
        share = exp((load(row, i) - peak) * coolness)
        store(row, i, share)
        mass = mass + share
    return peak, lanes.total(mass)


@step
def _route(block: Counts, level: int) -> tuple[float, float, float]:
    """From the bin's previous count: multiply up to the second count, then jump to the third."""
    follows = level > 0 and block.level_bin[level - 1] == block.level_bin[level]
    previous, count = block.level_count[level - 1] if follows else 0.0, block.level_count[level]
    if count - previous <= _SHORT_GAP:
        return previous, count, count
    return previous, min(count, max(previous, _ASYMPTOTIC)), count


@step
def _tabulate(alpha: np.ndarray, block: Counts, terms: np.ndarray) -> None:
    """``log_multiset`` of every level and component, negated for the totals."""
    width = alpha.shape[1]
    for level in range(len(block.level_bin)):
        previous, middle, count = _route(block, level)
        j = block.level_bin[level]
        sign = -1.0 if j == len(alpha) - 1 else 1.0
        for i in range(0, width, WIDTH):
            a, rising, factorial, x = load(alpha, j * width + i), splat(1.0), 1.0, previous
            while x < middle:
                rising, factorial, x = rising * (a + x), factorial * (x + 1), x + 1
            change = log(rising * (1 / factorial))
            if middle < count:
                change = change + (_stirling(a, count) - _stirling(a, middle))
            before = load(terms, (level - 1) * width + i) if previous else splat(0.0)
            store(terms, level * width + i, before + change * sign)


@step
def _differentiate(
    alpha: np.ndarray,
    block: Counts,
    size: np.ndarray,
    above: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
) -> None:
    """Weigh each step in ψ and ψ′ between a bin's counts by the responsibility at or above it."""
    width, levels = alpha.shape[1], len(block.level_bin)
    for level in range(levels - 1, -1, -1):
        previous, middle, count = _route(block, level)
        j = block.level_bin[level]
        sign = -1.0 if j == len(alpha) - 1 else 1.0
        highest = level == levels - 1 or block.level_bin[level + 1] != j
        for i in range(0, width, WIDTH):
            weight = load(size, level * width + i) * sign
            weight = weight if highest else weight + load(above, i)
            store(above, i, weight)
            a, rise, bend, x = load(alpha, j * width + i), splat(0.0), splat(0.0), previous
            while x < middle:
                inverse = 1.0 / (a + x)
                rise, bend, x = rise + inverse, bend + inverse * inverse, x + 1
            if middle < count:
                low, high = 1.0 / (a + middle), 1.0 / (a + count)
                rise = rise + log(low / high) + (_digamma_tail(high) - _digamma_tail(low))
                bend = bend + (_trigamma(low) - _trigamma(high))
            at = j * width + i
            store(slope, at, load(slope, at) + weight * rise)
            store(curvature, at, load(curvature, at) + weight * bend)


@step
def _stirling(a: Any, x: float) -> Any:
    """Log Γ(x + a) − log Γ(x + 1) + (a − 1), arranged so that huge counts do not cancel."""
    main = log1p((a - 1.0) * (1 / (x + 1))) * (x + 0.5) + (a - 1.0) * log(a + x)
    upper, lower = 1.0 / (a + x), splat(1 / (x + 1))
    tails = upper * polynomial(upper * upper, _LOG_GAMMA)
    return main + (tails - lower * polynomial(lower * lower, _LOG_GAMMA))


@step
def _digamma_tail(inverse: Any) -> Any:
    """ψ(z) − log z, from 1/z."""
    return inverse * (-0.5 - inverse * polynomial(inverse * inverse, _DIGAMMA))


@step
def _trigamma(inverse: Any) -> Any:
    """ψ′(z), from 1/z."""
    return inverse * (1.0 + inverse * (0.5 + inverse * polynomial(inverse * inverse, _TRIGAMMA)))
