"""``method="laplace"``: independent draws from a Gaussian at each mode that holds mass."""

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

    from bayesda._base.precision import working
    from bayesda._fitting import sampling

    setup = sampling.set_up(problem, options)
    rng, basins = np.random.default_rng(problem.seed), setup.basins
    values = rng.standard_normal(
        (options["chains"], options["draws"], len(basins[0].gaussian.mode))
    )
    homes = rng.choice(len(basins), values.shape[:2], p=[basin.share for basin in basins])
    with working(setup.likelihood.backend):
        for k, basin in enumerate(basins):
            values[homes == k] = basin.gaussian.at(jax.device_put(values[homes == k]))
        found = setup.outcome({"affinity": np.array(setup.target.transform(values))}, options)
    return found if basins[0].peaked else found._replace(failure=_NO_PEAK)


METHOD = Method(
    _run, Options(**SAMPLING), on_dask=False, uncertainty="posterior", fits_likelihood=True
)
