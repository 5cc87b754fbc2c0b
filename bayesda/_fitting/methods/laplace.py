"""``method="laplace"``: independent draws from the Gaussian at the mode."""

from typing import TYPE_CHECKING

from bayesda._fitting.options import SAMPLING, Sampling
from bayesda._fitting.record import Method, Outcome

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem

_NO_PEAK = (
    "the fit did not converge to a peak of the posterior, so the Laplace approximation is not "
    "reliable. Use a tighter prior, or method='nuts'"
)


class Options(Sampling, total=False):
    """docs/reference.md describes them."""


def _run(problem: "Problem", options: Options) -> Outcome:
    import jax
    import numpy as np

    from bayesda._fitting import sampling

    setup = sampling.set_up(problem, options)
    shape = options["chains"], options["draws"], len(setup.gaussian.mode)
    noise = np.random.default_rng(problem.seed).standard_normal(shape)
    with jax.enable_x64(True):
        found = {
            "affinity": np.array(setup.target.transform(setup.gaussian.at(jax.device_put(noise))))
        }
    return setup.outcome(found, options)._replace(failure=None if setup.at_peak else _NO_PEAK)


METHOD = Method(
    _run, Options(**SAMPLING), on_dask=False, uncertainty="posterior", fits_likelihood=True
)
