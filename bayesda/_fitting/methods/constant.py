"""``method="constant"``: every move costs 1, so the distance is half of L1 on the scale."""

from typing import TYPE_CHECKING

from bayesda._fitting.record import Method, Outcome

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem


def _run(problem: "Problem", options: object) -> Outcome:
    import numpy as np

    from bayesda._inference.coordinates import place

    if problem.survey.wide:
        places, common = place(problem.table, problem.weights, problem.scale, rank=0)
        return Outcome(places, common=common)
    return Outcome(np.exp(np.eye(problem.used.sum()) - 1))


METHOD = Method[object](_run, {}, on_dask=True)
