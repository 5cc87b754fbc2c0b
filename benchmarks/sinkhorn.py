"""Sinkhorn on one thread: its error, and its speed beside POT's. Usage: ``sinkhorn.py [PART ...]``.

POT gets the same ε, and the fewest iterations at which the 99th percentile of its error is within
2%, which is about twice ours. Its scalings need double precision, so it always has that.
"""

# ruff: noqa: E402

import functools
import os
import sys
import warnings
from collections.abc import Callable

os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import numpy as np
import ot
from common import TABLES, best, heading, load, row, timed

import bayesda
from bayesda._transport.sinkhorn import prepare

SIDE, PEERS_ROWS = 64, 4
ALLOWED = 0.02
DESIGN = ("reuters-50-proportions", "caltech-40", "caltech-words-100", "codons")
HELD_OUT = ("congress-lda", "m10-nmf", "caltech-80", "reuters-100")


def problem(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Two tables of masses, and the default's cost."""
    x = load(name)[0]
    fit = bayesda.fit(x)
    masses = fit.transform(np.random.default_rng(0).permutation(x)[: 2 * SIDE])
    a, b = np.array_split(masses, 2)
    return a, b, np.array(fit.ground_cost)


def errors(values: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Relative errors on the pairs of distinct rows."""
    return np.abs(np.asarray(values)[exact > 0] / exact[exact > 0] - 1)


def error() -> None:
    """The error against the exact distance, in single precision."""
    heading("table", "median error", "99th percentile", "largest")
    for name in (*TABLES, *HELD_OUT[:2]):
        a, b, cost = problem(name)
        found = jax.jit(functools.partial(bayesda.pairwise_emd, solver="sinkhorn"))(a, b, cost)
        quantiles = np.quantile(errors(found, bayesda.pairwise_emd(a, b, cost)), [0.5, 0.99, 1])
        row(name, *(f"{q:.2%}" for q in quantiles))


def one_to_many(
    a: np.ndarray, b: np.ndarray, cost: np.ndarray, epsilon: float, most: int
) -> np.ndarray:
    """POT's ``sinkhorn2``, from each row to all the others at once."""
    return np.array([ot.sinkhorn2(p, b.T, cost, epsilon, numItermax=most, warn=False) for p in a])


def batch(a: np.ndarray, b: np.ndarray, cost: np.ndarray, epsilon: float, most: int) -> np.ndarray:
    """POT's batch solver."""
    left, right = np.repeat(a, len(b), axis=0), np.tile(b, (len(a), 1))
    costs = np.broadcast_to(cost, (len(left), *cost.shape))
    found = ot.solve_batch(costs, epsilon, left, right, max_iter=most, method="sinkhorn")
    return found.value_linear.reshape(len(a), len(b))


def time_of_peer(run: Callable[[int], np.ndarray], exact: np.ndarray, limit: float) -> float:
    """Seconds to come within the error, or infinity if that would be more than ``limit``."""
    for most in np.geomspace(5, 5120, 21).astype(int):
        seconds, values = best(2, run, most)
        if np.quantile(errors(values, exact), 0.99) <= ALLOWED:
            return seconds
        if seconds > limit:
            break
    return np.inf


def speed() -> None:
    """The µs for each pair, under ``jit``."""
    heading("table", "bins", "POT", "single", "lead", "double", "lead", "gradient ÷ value")
    for name in (*DESIGN, *HELD_OUT):
        a, b, cost = problem(name)
        distances = functools.partial(bayesda.pairwise_emd, b=b, cost=cost, solver="sinkhorn")
        times = []
        for is_double in (True, False):
            with jax.enable_x64(is_double):
                run = jax.jit(distances)
                seconds, values = best(4, lambda run=run, a=a: np.asarray(run(a)))
            times.append(seconds / values.size)
        slopes = jax.jit(jax.value_and_grad(lambda a, f=distances: f(a).sum()))
        with_gradient = best(4, lambda f=slopes, a=a: jax.block_until_ready(f(a)))[0] / values.size

        exact = bayesda.pairwise_emd(a[:PEERS_ROWS], b, cost)
        arguments = a[:PEERS_ROWS], b, cost, float(prepare(jax.numpy.asarray(cost), None).epsilon)
        peer = 5.0
        for solve in (one_to_many, batch):
            peer = min(peer, time_of_peer(functools.partial(solve, *arguments), exact, peer))
        peer /= exact.size
        cells = [x for t in times[::-1] for x in (f"{t * 1e6:.0f}", f"{peer / t:.0f}×")]
        row(name, len(cost), f"{peer * 1e6:.0f}", *cells, f"{with_gradient / times[1]:.1f}")


def first_gradient() -> None:
    """The seconds of a first call, which are nearly all compilation."""
    a, b, cost = problem("caltech-words-100")
    slopes = jax.jit(jax.grad(lambda a: bayesda.pairwise_emd(a, b[:1], cost, "sinkhorn").sum()))
    print(f"{timed(lambda: slopes(a).block_until_ready())[0]:.1f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (first_gradient, error, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
