"""``method="correlation"``: bins are close if their log-ratios rise and fall together."""

from typing import TYPE_CHECKING

from bayesda._fitting.record import Method, Outcome

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem


def _run(problem: "Problem", options: object) -> Outcome:
    from bayesda._inference.log_ratios import correlation_affinity

    return Outcome(correlation_affinity(problem.log_ratios)[problem.used][:, problem.used])


METHOD = Method[object](_run, {}, on_dask=True)
