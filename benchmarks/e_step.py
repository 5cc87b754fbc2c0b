"""One pass over counts in pure JAX beside its Numba twin, and ``bayesda.em`` beside ``fit``.

The process is held to one core, since the two use threads differently. Times exclude compilation.
"""

import os

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import numpy as np
from common import best, heading, load, row

import bayesda
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.likelihood import Likelihood
from bayesda._tables.checks import as_histograms

NAMES = ("reuters-20", "reuters-50", "caltech-20", "caltech-words-100", "ravel-100")


def passes() -> None:
    """Print one row a table."""
    heading("table", "Numba, ms a pass", "JAX", "ratio")
    for name in NAMES:
        x = load(name)[0]
        problem = as_histograms(x), np.ones(len(x)), Encoding("counts"), None
        affinity = bayesda.fit(x, "moments").affinity
        twin, pure = (
            best(15, Likelihood(*problem, backend).statistics, affinity)[0]
            for backend in ("numba", "jax")
        )
        row(name, f"{twin * 1e3:.1f}", f"{pure * 1e3:.1f}", f"{pure / twin:.1f}")


def whole_fits() -> None:
    """Print one row a table. Differences are the largest, relative, in any λ."""
    heading("table", "`fit`", "`em`", "`em`, table traced", "difference", "in single precision")
    for name in NAMES[:3]:
        x, traced = load(name)[0], jax.jit(bayesda.em)
        ours, fit = best(2, bayesda.fit, x, "em", sharpen=False)
        closed = best(2, bayesda.em, x)[0]
        with jax.enable_x64(True):
            inside, double = best(2, lambda f, x: jax.device_get(f(x)), traced, x)
        single = traced(x)
        assert double.converged
        assert single.converged
        gaps = (np.abs(np.asarray(y.affinity) / fit.affinity - 1).max() for y in (double, single))
        row(name, *(f"{y:.2f} s" for y in (ours, closed, inside)), *(f"{y:.0e}" for y in gaps))


if __name__ == "__main__":
    passes()
    print()
    whole_fits()
