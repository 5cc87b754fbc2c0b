"""``method="em"``: accelerated EM."""

from typing import TYPE_CHECKING

from bayesda._fitting.options import Search, Stopping
from bayesda._fitting.record import Method, Outcome
from bayesda._model.prior import DEFAULT_MEDIAN, DEFAULT_PRIOR

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem


class Options(Search, Stopping, total=False):
    """docs/reference.md describes them."""

    search: bool


def _run(problem: "Problem", options: Options) -> Outcome:
    from bayesda._fitting import climbing

    likelihood = climbing.likelihood(problem, options["backend"])
    found = climbing.modes(problem, likelihood, options)
    best = climbing.outcome(found.estimates[0])
    return best._replace(
        settled={"restarts": found.restarts},
        failure=best.failure or found.doubt,
        cautions=climbing.misfit(problem, likelihood, found.estimates[0].affinity),
        diagnostics=found.diagnostics,
    )


METHOD = Method(
    _run,
    Options(
        prior=DEFAULT_PRIOR,
        start=DEFAULT_MEDIAN,
        tol=1e-9,
        max_iter=2000,
        restarts=None,
        search=False,
        bounded=False,
        backend="auto",
    ),
    on_dask=True,
    fits_likelihood=True,
)
