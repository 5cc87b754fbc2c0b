"""``method="profiles"``: the second-order closed form."""

from typing import TYPE_CHECKING

from bayesda._fitting.record import Method, Outcome

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem


def _run(problem: "Problem", options: object) -> Outcome:
    from bayesda._inference.profiles import profile_affinity

    return Outcome(profile_affinity(problem.moments()))


METHOD = Method[object](_run, {}, on_dask=True)
