"""``method="constant"``: every move costs 1, so the distance is half of L1 on the scale."""

from typing import TYPE_CHECKING

from bayesda._fitting.record import Method, Outcome

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem


def _run(problem: "Problem", options: object) -> Outcome:
    import numpy as np

    return Outcome(np.exp(np.eye(problem.used.sum()) - 1))


METHOD = Method[object](_run, {}, on_dask=True)
