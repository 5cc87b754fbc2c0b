"""``method="em-literal"``: the paper's algorithm as printed."""

from typing import TYPE_CHECKING

from bayesda._base.progress import track
from bayesda._fitting.options import Start, Stopping
from bayesda._fitting.record import Method, Outcome

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem

_COLLAPSED = 0.05  # an effective sample size below this share of the rows


class Options(Stopping, total=False):
    """docs/reference.md describes them."""

    start: Start


def _run(problem: "Problem", options: Options) -> Outcome:
    from bayesda._base.limits import check_memory
    from bayesda._fitting import climbing
    from bayesda._inference import literal

    if problem.encoding.likelihood != "proportions":
        raise ValueError("em-literal is the paper's algorithm, which takes only proportions")
    tolerance, max_iter = climbing.stopping(options)
    first, (table,) = climbing.start(problem, options["start"]), problem.table.parts
    check_memory(32 * len(table) * table.width, "em-literal", "Use method='em', which streams")
    log_shares = problem.encoding.read(table, slice(0, len(table)), problem.used)
    with track("EM iterations", None, show=problem.progress) as advance:
        estimate, size = literal.run(
            log_shares, problem.weights, first, tolerance, max_iter, advance
        )
    collapse = (
        f"the weights of em-literal collapsed: a typical component rests on an effective sample "
        f"size of {size:.1f} out of {problem.survey.rows:,} rows. Use method='em'"
    )
    cautions = (collapse,) if size < max(2, _COLLAPSED * problem.survey.rows) else ()
    return climbing.outcome(estimate)._replace(cautions=cautions)


METHOD = Method(
    _run, Options(start=0.01, tol=1e-6, max_iter=100), on_dask=False, likelihood="proportions"
)
