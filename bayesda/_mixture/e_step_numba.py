"""The tuned twin of ``e_step`` for counts on a CPU: one Numba pass over the non-zero cells.

A cell with count x in bin j adds log Γ(λᵢⱼ + x) − log Γ(λᵢⱼ) − log x! to component i. That is
tabulated once for each *level*, the pair (j, x), by a recurrence from the bin's next lower count.
A row's log-probabilities are then a sum of lines of that table.
"""

import math
import threading
from typing import Any

import numpy as np

from bayesda._kernels import simd_float64 as f64
from bayesda._kernels.compiling import kernel, step
from bayesda._kernels.simd_float64 import (
    WIDTH,
    exp,
    load,
    log,
    log1p,
    polynomial,
    splat,
    store,
)
from bayesda._mixture.e_step import Statistics
from bayesda._mixture.encoding import Counts

# Stirling's series holds to 1e-14 from here on. Below it, and for short gaps, we multiply.
_ASYMPTOTIC, _SHORT_GAP = 10.0, 6.0
_LOG_GAMMA = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_DIGAMMA = (-691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_TRIGAMMA = (5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)

_scratch = threading.local()


def statistics(affinity: np.ndarray, block: Counts, beta: float = 1.0) -> Statistics:
    """Take one E-step. The result equals that of ``e_step.statistics``."""
    alpha = _parameters(affinity)
    bins = len(affinity)
    terms, size = _tables(len(block.level_bin), alpha.shape[1])
    gradient, curvature = np.zeros((2, *alpha.shape))
    row = np.empty(alpha.shape[1])
    value = _fused_pass(alpha, block, float(beta), terms, size, row, gradient, curvature)
    return Statistics(value, gradient[:, :bins], curvature[:, :bins])


def log_probs(affinity: np.ndarray, block: Counts) -> np.ndarray:
    """Return each row's log-probability under each component, as ``e_step.log_probs`` does."""
    alpha = _parameters(affinity)
    out = np.empty((len(block.weights), alpha.shape[1]))
    _all_log_probs(alpha, block, _tables(len(block.level_bin), alpha.shape[1])[0], out)
    return out[:, : len(affinity)]


def _parameters(affinity: np.ndarray) -> np.ndarray:
    """Lay Λ out as ``e_step.parameters`` does, with each row padded to whole vectors."""
    bins = len(affinity)
    alpha = np.ones((bins + 1, f64.padded(bins)))
    alpha[:bins, :bins], alpha[bins, :bins] = affinity.T, affinity.sum(axis=1)
    return alpha


def _tables(levels: int, width: int) -> np.ndarray:
    """Return two aligned tables, with a line for each level and a spare line of zeros.

    Each thread reuses its memory, since fresh pages cost as much as a pass.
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
    beta: float,
    terms: np.ndarray,
    size: np.ndarray,
    row: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> float:
    """Fill in the gradient and the curvature, and return the log-likelihood."""
    bins = len(alpha) - 1
    _tabulate(alpha, block, terms)
    for at in range(0, size.size, WIDTH):
        store(size, at, 0.0)
    total = lost = 0.0
    for m in range(len(block.weights)):
        _row_log_probs(block, m, terms, row)
        peak, mass = _exponentiate(row, bins, beta)
        term = block.weights[m] * (peak + math.log(mass / bins) / beta) - lost
        lost, total = (total + term - total) - term, total + term  # Kahan's summation
        _scatter(block, m, row, block.weights[m] / mass, size)
    _differentiate(alpha, block, size, terms, gradient, curvature)
    return total


@kernel
def _all_log_probs(alpha: np.ndarray, block: Counts, terms: np.ndarray, out: np.ndarray) -> None:
    _tabulate(alpha, block, terms)
    for m in range(len(out)):
        _row_log_probs(block, m, terms, out[m])


@step
def _row_log_probs(block: Counts, m: int, terms: np.ndarray, row: np.ndarray) -> None:
    """Sum the terms of row ``m``'s cells into ``row``, four cells at a time."""
    width = len(row)
    first = block.starts[m]
    last = block.starts[m + 1]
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
    width = len(row)
    first = block.starts[m]
    last = block.starts[m + 1]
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
    """Return where four cells' levels are in a table. Past the row's end, it is the spare line."""
    spare = len(block.level_bin)
    cells = block.cells
    q = cells[min(cell + 1, last - 1)]
    r = cells[min(cell + 2, last - 1)]
    s = cells[min(cell + 3, last - 1)]
    return (
        cells[cell] * width,
        (q if cell + 1 < last else spare) * width,
        (r if cell + 2 < last else spare) * width,
        (s if cell + 3 < last else spare) * width,
    )


@step
def _exponentiate(row: np.ndarray, bins: int, beta: float) -> tuple[float, float]:
    """Replace each log-probability x by exp((x − peak) × beta). Return the peak and the sum."""
    for i in range(bins, len(row)):
        row[i] = -np.inf
    peaks, mass = splat(-np.inf), splat(0.0)
    for i in range(0, len(row), WIDTH):
        peaks = f64.maximum(peaks, load(row, i))
    peak = f64.greatest(peaks)
    for i in range(0, len(row), WIDTH):
        share = exp((load(row, i) - peak) * beta)
        store(row, i, share)
        mass = mass + share
    return peak, f64.total(mass)


@step
def _route(block: Counts, level: int) -> tuple[float, float, float]:
    """Return three counts that lead from a bin's previous level to this one.

    The recurrence multiplies from the first up to the second. Stirling's series then jumps to the
    third, which is the level's own count.
    """
    follows = level > 0 and block.level_bin[level - 1] == block.level_bin[level]
    previous = block.level_count[level - 1] if follows else 0.0
    count = block.level_count[level]
    if count - previous <= _SHORT_GAP:
        return previous, count, count
    return previous, min(count, max(previous, _ASYMPTOTIC)), count


@step
def _tabulate(alpha: np.ndarray, block: Counts, terms: np.ndarray) -> None:
    """Fill ``terms`` with ``density.cell_log_probs`` for every level and component."""
    width = alpha.shape[1]
    for level in range(len(block.level_bin)):
        previous, middle, count = _route(block, level)
        j = block.level_bin[level]
        sign = -1.0 if j == len(alpha) - 1 else 1.0
        for i in range(0, width, WIDTH):
            a = load(alpha, j * width + i)
            rising = splat(1.0)
            factorial = 1.0
            x = previous
            while x < middle:
                rising = rising * (a + x)
                factorial = factorial * (x + 1)
                x = x + 1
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
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> None:
    """Weigh each step in ψ and ψ′ between a bin's counts by the responsibility at or above it."""
    width = alpha.shape[1]
    levels = len(block.level_bin)
    for level in range(levels - 1, -1, -1):
        previous, middle, count = _route(block, level)
        j = block.level_bin[level]
        sign = -1.0 if j == len(alpha) - 1 else 1.0
        highest = level == levels - 1 or block.level_bin[level + 1] != j
        for i in range(0, width, WIDTH):
            weight = load(size, level * width + i) * sign
            weight = weight if highest else weight + load(above, i)
            store(above, i, weight)
            a = load(alpha, j * width + i)
            first = splat(0.0)
            second = splat(0.0)
            x = previous
            while x < middle:
                inverse = 1.0 / (a + x)
                first = first + inverse
                second = second + inverse * inverse
                x = x + 1
            if middle < count:
                low, high = 1.0 / (a + middle), 1.0 / (a + count)
                first = first + log(low / high) + (_digamma_tail(high) - _digamma_tail(low))
                second = second + (_trigamma(low) - _trigamma(high))
            at = j * width + i
            store(gradient, at, load(gradient, at) + weight * first)
            store(curvature, at, load(curvature, at) + weight * second)


@step
def _stirling(a: Any, x: float) -> Any:
    """Return log Γ(x + a) − log Γ(x + 1) + (a − 1), arranged so that huge counts do not cancel."""
    main = log1p((a - 1.0) * (1 / (x + 1))) * (x + 0.5) + (a - 1.0) * log(a + x)
    upper = 1.0 / (a + x)
    lower = splat(1 / (x + 1))
    tails = upper * polynomial(upper * upper, _LOG_GAMMA)
    return main + (tails - lower * polynomial(lower * lower, _LOG_GAMMA))


@step
def _digamma_tail(inverse: Any) -> Any:
    """Return ψ(z) − log z, given 1/z."""
    return inverse * (-0.5 - inverse * polynomial(inverse * inverse, _DIGAMMA))


@step
def _trigamma(inverse: Any) -> Any:
    """Return ψ′(z), given 1/z."""
    return inverse * (1.0 + inverse * (0.5 + inverse * polynomial(inverse * inverse, _TRIGAMMA)))
