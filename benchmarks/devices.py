"""Check and time each JAX path on whatever device JAX finds, beside the CPU. It needs no data.

The arrays are in JAX's default precision, which is single. Times leave out compilation.
"""

import functools
import warnings
from collections.abc import Callable

import jax
import numpy as np
from common import best, heading, row
from ott.geometry.geometry import Geometry
from ott.solvers.linear import solve
from scipy.spatial.distance import cdist

import bayesda
from bayesda._transport.sinkhorn import prepare

ON_CPU = jax.default_backend() == "cpu"
SIDE, PLAIN_SIDE, MANY = (48, 12, 200_000) if ON_CPU else (256, 64, 2_000_000)


def run(work: Callable[[], object]) -> tuple[float, np.ndarray]:
    """Seconds once compiled, and the result."""
    seconds, result = best(2, lambda: jax.block_until_ready(work()))
    return seconds, np.asarray(result)


def report(
    name: str,
    ours: tuple[float, np.ndarray],
    peer: str,
    theirs: tuple[float, np.ndarray],
    most: float,
    summary: Callable[[np.ndarray], float] = np.mean,
) -> None:
    """Fail if the two differ by more than ``most`` of the peer's typical value."""
    error = summary(np.abs(ours[1] - theirs[1])) / np.abs(theirs[1]).mean()
    row(name, f"{ours[0]:.3g} s", peer, f"{theirs[0]:.3g} s", f"{error:.1e}")
    if not error <= most:
        raise SystemExit(f"{name} is wrong on this device")


def transport(bins: int) -> None:
    """Dense rows, under the distances between points in five dimensions."""
    rng = np.random.default_rng(0)
    a, b = rng.dirichlet(np.ones(bins), (2, SIDE))
    cost = cdist(*[rng.random((bins, 5))] * 2)
    x, y, c = jax.device_put((a, b, cost))
    exact = run(lambda: bayesda.pairwise_emd(a, b, cost, backend="numba"))
    for name, options, most in (
        ("exact", {"backend": "jax"}, 1e-5),
        ("Sinkhorn", {"solver": "sinkhorn"}, 0.03),
    ):
        solver = jax.jit(functools.partial(bayesda.pairwise_emd, **options))
        report(
            f"{name}, {SIDE**2:,} pairs of {bins} bins",
            run(functools.partial(solver, x, y, c)),
            "the CPU kernel",
            exact,
            most,
        )
    geometry = Geometry(c, epsilon=float(prepare(c, None).epsilon))
    one_row = jax.vmap(lambda p, q: solve(geometry, p, q, threshold=3e-3).primal_cost, (None, 0))
    few, plain = (x[:PLAIN_SIDE], y[:PLAIN_SIDE]), jax.jit(jax.vmap(one_row, (0, None)))
    report(
        f"Sinkhorn, {PLAIN_SIDE**2:,} of them",
        run(lambda: solver(*few, c)),
        "plain ott",
        run(lambda: plain(*few)),
        0.03,
    )


def tied_counts(bins: int) -> None:
    """Counts at one depth, so that many bins tie. Every pair must be right, in both precisions."""
    x = np.random.default_rng(1).multinomial(3 * bins + 1, np.full(bins, 1 / bins), SIDE)
    line = np.abs(np.arange(bins) - np.arange(bins)[:, None]) / bins
    sums = np.cumsum(x / x.sum(axis=1, keepdims=True), axis=1)
    expected = run(lambda: cdist(sums, sums, "cityblock") / bins)
    solver = functools.partial(bayesda.pairwise_emd, b=None, cost=line, backend="jax")
    for name, work, most in (
        ("eager", lambda: solver(x), 1e-5 if jax.default_backend() == "tpu" else 1e-10),
        ("under `jit`", functools.partial(jax.jit(solver), jax.device_put(x)), 1e-5),
    ):
        found = run(work)
        report(
            f"tied counts, {bins} bins, {name}", found, "the closed form", expected, most, np.max
        )


def fits() -> None:
    """Vectors, EM and NUTS on the synthetic table."""
    table = bayesda.synthetic_table()[0].to_numpy()
    fit, many = bayesda.fit(table), np.resize(table, (MANY, table.shape[1]))
    embed, there = jax.jit(fit.embed), jax.device_put(many)
    report(
        f"vectors, {MANY:,} rows",
        run(lambda: embed(there)),
        "NumPy",
        run(lambda: fit.embed(many)),
        1e-5,
    )
    em, weights = jax.jit(lambda w: bayesda.em(table, w).affinity), jax.numpy.ones(len(table))
    report(
        "`bayesda.em`",
        run(lambda: em(weights)),
        "`fit` on the CPU",
        run(lambda: bayesda.fit(table, "em", sharpen=False).affinity),
        0.01,
    )
    short = {"chains": 1, "warmup": 100, "draws": 200, "restarts": 0, "progress": False}
    few = table[:1000, :10][table[:1000, :10].any(axis=1)]
    ours, theirs = (
        run(lambda x=x: bayesda.fit(few, "nuts", sharpen=False, backend=x, **short).affinity)
        for x in ("jax", "numba")
    )
    report("NUTS, 45 affinities", ours, "the CPU's pass", theirs, 0.05)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)  # the chain is short
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}\n")
    heading("on the device", "time", "beside", "its time", "relative difference")
    for size in (40, 100):
        transport(size)
        tied_counts(size)
    fits()
