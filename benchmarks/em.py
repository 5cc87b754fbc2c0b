"""EM beside L-BFGS on the autodiff gradient of the same objective, from the same start.

The objective can have several modes, so both are timed to the lower of their two final values.
EM's time is that of a whole ``fit`` call; L-BFGS's excludes its set-up and compilation.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
from common import best, heading, load, peak_gib, row
from scipy.optimize import minimize

import bayesda
from bayesda._mixture.density import log_mean_exp, to_affinity
from bayesda._mixture.e_step import log_probs
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.xla_blocks import as_runs
from bayesda._tables.checks import as_histograms

CLOSE = 0.01  # nats


def lbfgs(x: np.ndarray, fit: bayesda.Fit) -> np.ndarray:
    """The time and the objective at each evaluation. It gets our tabulated sparse likelihood."""
    (block,) = Encoding("counts").blocks(as_histograms(x), np.ones(len(x)), None, 2**40)
    prior = bayesda.Prior(**fit.options["prior"])

    @jax.jit
    @jax.value_and_grad
    def loss(theta: jax.Array, block: tuple) -> jax.Array:
        penalty = jnp.sum(((theta - np.log(prior.median)) / prior.spread) ** 2) / 2
        return penalty - log_mean_exp(log_probs(to_affinity(theta), block)).sum()

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(theta, block)
        history.append((time.perf_counter() - began, -float(value)))
        return float(value), np.asarray(gradient)

    start = np.full(x.shape[1] * (x.shape[1] - 1) // 2, np.log(fit.options["start"]))
    with jax.enable_x64(True):
        block = jax.device_put(as_runs(block))
        jax.block_until_ready(loss(start, block))
        history, began = [], time.perf_counter()
        minimize(evaluate, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-13})
    return np.array(history)


def main() -> None:
    """Print one row a table."""
    tables = {name: load(name)[0] for name in ("reuters-50", "caltech-20")}
    fits = {name: best(7, bayesda.fit, x, method="em", sharpen=False) for name, x in tables.items()}
    print(f"Peak memory after the EM fits: {peak_gib():.2f} GiB\n")
    heading(
        "table",
        "EM, whole fit",
        "iterations",
        "EM to the common value",
        "L-BFGS to it",
        "ratio",
        "EM's end less L-BFGS's",
    )
    for name, (seconds, fit) in fits.items():
        times, values = lbfgs(tables[name], fit).T
        goal = min(values.max(), fit.trace[-1]) - CLOSE
        steps = int(np.argmax(fit.trace >= goal)) + 1
        ours = best(7, bayesda.fit, tables[name], method="em", sharpen=False, max_iter=steps)[0]
        theirs = times[np.argmax(values >= goal)]
        row(
            name,
            f"{seconds:.2f} s",
            fit.n_iter,
            f"{ours:.2f} s",
            f"{theirs:.2f} s",
            f"{theirs / ours:.1f}",
            f"{fit.trace[-1] - values.max():+.2f} nats",
        )


if __name__ == "__main__":
    import warnings

    warnings.simplefilter("ignore", bayesda.ConvergenceWarning)  # from the fits cut short above
    main()
