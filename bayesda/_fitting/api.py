"""``bayesda.fit``."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from bayesda._base.errors import ConvergenceWarning, check_choice, warn
from bayesda._base.partitions import is_dask
from bayesda._fitting import default, methods, sampling
from bayesda._fitting.problem import prepare
from bayesda._fitting.result import Fit
from bayesda._model.affinity import from_pairs, pairs, with_unused
from bayesda._model.ground_cost import ground_cost

_METHODS: dict[str, Callable[..., methods.Outcome]] = {
    "profiles": default.fit_profiles,
    "blend": default.fit_blend,
    "moments": methods.fit_moments,
    "em": methods.fit_em,
    "em-literal": methods.fit_literal,
    "nuts": sampling.fit_nuts,
    "laplace": sampling.fit_laplace,
}


def fit(
    data: Any,
    method: str = "auto",
    *,
    likelihood: str = "auto",
    zeros: float | None = None,
    resolution: float | None = None,
    sample_weight: Any = None,
    top: int | None = None,
    above_one: str = "rescale",
    closure: bool = True,
    seed: int = 0,
    progress: bool | None = None,
    **options: Any,
) -> Fit:
    """Learn the affinities between bins, and the ground cost that they give.

    Args:
        data: One histogram a row: NumPy, JAX, pandas, SciPy sparse or Dask. Rows need not sum
            to 1.
        method: ``"auto"``, which picks ``"profiles"`` or ``"blend"``; or ``"moments"``,
            ``"em"``, ``"em-literal"``, ``"nuts"`` or ``"laplace"``.
        likelihood: ``"counts"`` (Dirichlet-multinomial), ``"proportions"`` (density (8)), or
            ``"auto"``: counts if every entry is a whole number.
        zeros: The share that stands for a zero in proportions. By default, half the least
            positive share in the table.
        resolution: Round each row to counts that total about this.
        sample_weight: One weight a row. A weight of 2 counts the row twice.
        top: Keep this many of the most abundant bins, and pool the rest. The fit pools new
            tables in the same way.
        above_one: ``"rescale"`` or ``"clip"`` affinities above 1.
        closure: Replace each cost by the shortest path, which makes a metric.
        seed: Seeds the methods that draw random numbers.
        progress: Show progress on standard error. By default only ``"nuts"`` does.
        **options: The method's own, which docs/reference.md describes. ``"em"`` takes ``prior``,
            ``start``, ``tol``, ``max_iter``, ``restarts`` and ``backend``. ``"em-literal"``
            takes ``start``, ``tol`` and ``max_iter``. ``"laplace"`` takes ``chains``, ``draws``,
            ``prior``, ``bounded``, ``dense_mass``, ``log_likelihood``, ``start``, ``restarts``
            and ``backend``. ``"nuts"`` adds ``warmup``, ``target_accept`` and ``max_tree_depth``.

    Raises:
        ValueError: The data or an option is unusable. The message names the place.
    """
    check_choice("method", method, ("auto", *_METHODS))
    check_choice("above_one", above_one, ("rescale", "clip"))
    accepted = [] if method == "auto" else inspect.getfullargspec(_METHODS[method]).kwonlyargs
    for name in options.keys() - accepted:
        takes = f"it takes {', '.join(accepted)}" if accepted else "try method 'em'"
        raise ValueError(f"method {method!r} has no option {name!r}; {takes}")
    if "seed" in accepted:
        options["seed"] = seed

    if is_dask(data) and method in ("em-literal", "nuts", "laplace"):
        raise ValueError(f"method {method!r} runs on one machine; compute the Dask table first")
    problem = prepare(data, sample_weight, top)
    method, reason = default.choose(problem) if method == "auto" else (method, "")
    if method == "em-literal" and likelihood == "auto":
        likelihood = "proportions"
    encoding = problem.encoding(likelihood, zeros, resolution)
    cautions = list(problem.cautions())
    for message in cautions:
        warn(message)

    progress = method == "nuts" if progress is None else progress
    outcome = _METHODS[method](problem, encoding, progress, **options)
    for message in outcome.cautions:
        warn(message)
    if outcome.failure:
        warn(outcome.failure, ConvergenceWarning)

    affinity = from_pairs(with_unused(outcome.affinity[pairs(len(outcome.affinity))], problem.used))
    draws = outcome.draws or {}
    if draws:
        draws["affinity"] = with_unused(draws["affinity"], problem.used)
    return Fit(
        method=method,
        reason=reason,
        bins=problem.bins,
        affinity=affinity,
        ground_cost=ground_cost(affinity, above_one=above_one, closure=closure),
        converged=outcome.failure is None,
        trace=outcome.trace,
        n_samples=len(problem.table),
        options={
            **dataclasses.asdict(encoding),
            "weighted": sample_weight is not None,
            "above_one": above_one,
            "closure": bool(closure),
            **outcome.options,
        },
        warnings=(*cautions, *outcome.cautions, *filter(None, [outcome.failure])),
        diagnostics=outcome.diagnostics or {},
        _draws=draws,
        _unpooled=problem.table.unpooled,
    )
