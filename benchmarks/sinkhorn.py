"""Sinkhorn's error on every table, and its speed beside a plain ``jit(vmap)`` of ott.

The plain solver gets the same ε and precision, and the loosest threshold at which its 99th
percentile of error is within the 3% that we promise. The pure JAX simplex is timed too.
Usage: ``sinkhorn.py [TABLE ...]``.
"""

import sys

import jax
import numpy as np
from common import TABLES, TEXT_AND_IMAGES, best, heading, load, row, shares, timed
from ott.geometry.geometry import Geometry
from ott.solvers.linear import solve

import bayesda
from bayesda._transport.sinkhorn import prepare

SIDE, PLAIN_SIDE = 50, 16


def errors(values: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Relative errors on the pairs of distinct rows."""
    return np.abs(values[exact > 0] / exact[exact > 0] - 1)


def plain(a: np.ndarray, b: np.ndarray, cost: np.ndarray, exact: np.ndarray) -> tuple[float, float]:
    """Seconds a pair, and the 99th percentile of error."""
    with jax.enable_x64(True):
        geometry = Geometry(jax.numpy.asarray(cost), epsilon=float(prepare(cost, None).epsilon))
        run = jax.jit(
            jax.vmap(
                lambda p, q, limit: solve(geometry, p, q, threshold=limit).primal_cost, (0, 0, None)
            )
        )
        pairs = np.repeat(a, len(b), axis=0), np.tile(b, (len(a), 1))
        run(*pairs, 10.0).block_until_ready()
        for threshold in (3e-2, 1e-2, 3e-3, 1e-3):
            seconds, values = timed(lambda limit: np.asarray(run(*pairs, limit)), threshold)
            if (error := np.quantile(errors(values, exact.ravel()), 0.99)) < 0.03:
                break
    return seconds / exact.size, error


def main() -> None:
    """Print two tables."""
    heading("table", "median error", "99th percentile", "largest", "µs a pair")
    cases = {}
    for name in sys.argv[1:] or TABLES:
        x, method = shares(load(name)[0]), "profiles" if name in TEXT_AND_IMAGES else "moments"
        fit, x = bayesda.fit(load(name)[0], method), np.random.default_rng(0).permutation(x)
        a, b = x[:SIDE], x[SIDE : 2 * SIDE]
        seconds, values = best(2, fit.distances, a, b, "sinkhorn")
        error = errors(values, fit.distances(a, b))
        row(
            name,
            *(f"{q:.2%}" for q in np.quantile(error, [0.5, 0.99, 1])),
            f"{seconds / SIDE**2 * 1e6:.0f}",
        )
        cases[name] = fit, a, b, seconds / SIDE**2
    print()
    heading(
        "table", "plain ott, µs a pair", "its 99th percentile", "speed-up", "JAX simplex, µs a pair"
    )
    for name in sorted(cases.keys() & {"reuters-50-proportions", "caltech-40"}):
        fit, a, b, ours = cases[name]
        few = a[:PLAIN_SIDE], b[:PLAIN_SIDE]
        theirs, error = plain(*few, fit.ground_cost, fit.distances(*few))
        simplex = best(2, fit.distances, a, b, backend="jax")[0] / SIDE**2
        row(
            name,
            f"{theirs * 1e6:,.0f}",
            f"{error:.2%}",
            f"{theirs / ours:.1f}×",
            f"{simplex * 1e6:.0f}",
        )


if __name__ == "__main__":
    main()
