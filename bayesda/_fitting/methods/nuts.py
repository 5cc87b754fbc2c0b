"""``method="nuts"``: the posterior, by the No-U-Turn sampler."""

from typing import TYPE_CHECKING

from bayesda._base.errors import check_between, check_whole
from bayesda._base.progress import track
from bayesda._fitting.options import SAMPLING, Sampling
from bayesda._fitting.record import Method, Outcome

if TYPE_CHECKING:
    from bayesda._fitting.problem import Problem


class Options(Sampling, total=False):
    """docs/reference.md describes them."""

    warmup: int
    target_accept: float
    max_tree_depth: int


def _run(problem: "Problem", options: Options) -> Outcome:
    from bayesda._fitting import sampling
    from bayesda._inference import nuts
    from bayesda._inference.diagnostics import complaint, diagnose

    warmup, accept, depth = options["warmup"], options["target_accept"], options["max_tree_depth"]
    check_whole("warmup", warmup)
    check_whole("max_tree_depth", depth)
    check_between("target_accept", accept, 0, 1)
    setup = sampling.set_up(problem, options)
    chains, draws = int(options["chains"]), int(options["draws"])
    with track("NUTS iterations", chains * (warmup + draws), show=problem.progress) as advance:
        found = nuts.sample(
            setup.target,
            setup.basins,
            nuts.Settings(int(warmup), float(accept), int(depth)),
            chains=chains,
            draws=draws,
            seed=int(problem.seed),
            advance=advance,
            backend=setup.likelihood.backend,
        )
    diagnostics = diagnose(found["affinity"], found["lp"], found["diverging"])
    complaints = setup.found.failure, complaint(diagnostics, chains)
    return setup.outcome(found, options)._replace(
        trace=found["lp"].mean(axis=0),
        failure=". Also, ".join(filter(None, complaints)) or None,
        diagnostics={**setup.found.diagnostics, **diagnostics},
    )


METHOD = Method(
    _run,
    Options(**SAMPLING, warmup=500, target_accept=0.85, max_tree_depth=10),
    on_dask=False,
    uncertainty="posterior",
    fits_likelihood=True,
    slow=True,
)
