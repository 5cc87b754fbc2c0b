"""``method="blend"``: the mean of the moments' ground cost and that of EM on coarse counts."""

import dataclasses
from typing import TYPE_CHECKING

from bayesda._fitting.methods import em
from bayesda._fitting.record import Method, Outcome

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem

_COARSE = 30.0


def _run(problem: "Problem", options: object) -> Outcome:
    import numpy as np

    from bayesda._inference.blocks import Encoding
    from bayesda._model.ground_cost import ground_cost

    coarse = Encoding("counts", resolution=problem.encoding.resolution or _COARSE)
    found = em.METHOD.run(dataclasses.replace(problem, encoding=coarse), em.METHOD.defaults)
    cost = (ground_cost(np.asarray(found.affinity)) + ground_cost(problem.moments())) / 2
    settled = {**em.METHOD.defaults, **found.settled, "em_resolution": coarse.resolution}
    return found._replace(affinity=np.exp(-cost), settled=settled, cautions=())


METHOD = Method[object](_run, {}, on_dask=True)
