"""``method="moments"``: the closed form."""

from typing import TYPE_CHECKING

from bayesda._fitting.record import Method, Outcome

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem


def _run(problem: "Problem", options: object) -> Outcome:
    return Outcome(problem.moments())


METHOD = Method[object](_run, {}, on_dask=True)
