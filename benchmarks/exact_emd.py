"""Exact distances through ``fit.distances``, beside POT's raw kernel and ``ot.emd2``."""

import warnings
from collections.abc import Callable

import numba
import numpy as np
import ot
from common import best, heading, load, row, shares, timed
from ot.lp.emd_wrap import emd_c

import bayesda

ROWS = {
    "reuters-50-proportions": 400,
    "reuters-50": 1200,
    "caltech-40": 400,
    "caltech-words-100": 160,
}
PEER_ROWS = 40


def pot_kernel(a: np.ndarray, b: np.ndarray, cost: np.ndarray) -> float:
    """POT's network simplex, without its Python wrapper."""
    return emd_c(a, b, cost, 10**7, 1)[1]


def pot_on_difference(a: np.ndarray, b: np.ndarray, cost: np.ndarray) -> float:
    """The same, handed only what has to move."""
    surplus, deficit = np.maximum(a - b, 0), np.maximum(b - a, 0)
    return surplus.sum() * pot_kernel(surplus / surplus.sum(), deficit / deficit.sum(), cost)


def scan(solve: Callable[..., float], a: np.ndarray, b: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """One call a pair."""
    return np.array([[solve(p, q, cost) for q in b] for p in a])


def main() -> None:
    """Print one row a table."""
    heading(
        "table",
        "bayesda, µs a pair",
        "`emd_c`",
        "× `emd_c`",
        "× `ot.emd2`",
        "two threads",
        "largest difference",
    )
    for name, rows in ROWS.items():
        x = load(name)[0]
        fit = bayesda.fit(x, method="moments")
        a, b = np.split(shares(np.random.default_rng(0).permutation(x)[: 2 * rows]), 2)
        sample = (a[:PEER_ROWS], b[:PEER_ROWS], np.array(fit.ground_cost))
        seconds = {1: np.inf, 2: np.inf}
        for threads in (2, 1) * 9:  # interleaved, so that both see the same machine
            numba.set_num_threads(threads)
            taken, ours = timed(fit.distances, a, b)
            seconds[threads] = min(seconds[threads], taken)
        raw, theirs = best(5, scan, pot_kernel, *sample)
        wrapped = best(3, scan, ot.emd2, *sample)[0]
        each = seconds[1] / ours.size
        row(
            name,
            f"{each * 1e6:.2f}",
            f"{raw / theirs.size * 1e6:.1f}",
            f"{raw / theirs.size / each:.1f}",
            f"{wrapped / theirs.size / each:.0f}",
            f"{seconds[1] / seconds[2]:.2f}×",
            f"{np.abs(ours[:PEER_ROWS, :PEER_ROWS] - theirs).max():.0e}",
        )


def wide() -> None:
    """Dense rows of many bins under the ``profiles`` cost, taking turns with POT on one thread."""
    numba.set_num_threads(1)
    heading(
        "bins",
        "bayesda, µs a pair",
        "`emd_c`",
        "× `emd_c`",
        "× `emd_c` on a − b",
        "largest difference",
    )
    for bins, rows in ((300, 12), (1000, 5)):
        x = load("cells-rna-1000")[0][:, :bins]
        fit = bayesda.fit(x, "profiles")
        a, b = np.split(shares(np.random.default_rng(0).permutation(x)[: 2 * rows]), 2)
        sample, turns = (a, b, np.array(fit.ground_cost)), []
        for _ in range(5):
            runs = (
                timed(fit.distances, a, b),
                timed(scan, pot_kernel, *sample),
                timed(scan, pot_on_difference, *sample),
            )
            turns.append([seconds / rows**2 for seconds, _ in runs])
        ours, raw, reduced = np.min(turns, axis=0)
        error = max(np.abs(runs[0][1] - values).max() for _, values in runs[1:])
        row(
            bins,
            f"{ours * 1e6:,.0f}",
            f"{raw * 1e6:,.0f}",
            f"{raw / ours:.1f}",
            f"{reduced / ours:.1f}",
            f"{error:.0e}",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # of having few rows
    main()
    print()
    wide()
