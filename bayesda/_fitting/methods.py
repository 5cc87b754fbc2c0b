"""One function for each method of ``fit``. Each names the options that it takes."""

import dataclasses
import functools
import numbers
from typing import Any, NamedTuple

import numpy as np

from bayesda._base.errors import check_between, check_whole
from bayesda._base.limits import check_memory
from bayesda._base.partitions import is_dask
from bayesda._base.progress import track
from bayesda._fitting.problem import Problem
from bayesda._inference import em, literal, modes
from bayesda._inference.blocks import Encoding
from bayesda._model.affinity import Prior

DEFAULT_PRIOR = Prior()
DEFAULT_START = DEFAULT_PRIOR.median
_COLLAPSED = 0.05  # an effective sample size below this share of the rows


class Outcome(NamedTuple):
    """What a method found, over the used bins."""

    affinity: np.ndarray
    options: dict[str, Any]  # the choices, as settled
    trace: np.ndarray = np.zeros(0)
    failure: str | None = None  # why it did not converge
    cautions: tuple[str, ...] = ()
    draws: dict[str, np.ndarray] | None = None  # each with axes (chain, draw, ...)
    diagnostics: dict[str, Any] | None = None
    modes: tuple[em.Estimate, ...] = ()  # that EM found, highest first


def fit_moments(problem: Problem, encoding: Encoding, progress: bool) -> Outcome:
    """The closed form."""
    return Outcome(problem.moments(), {})


def fit_em(
    problem: Problem,
    encoding: Encoding,
    progress: bool,
    *,
    prior: Prior | None = DEFAULT_PRIOR,
    start: Any = DEFAULT_START,
    tol: float = 1e-9,
    max_iter: int = 2000,
    restarts: int = 0,
    seed: int = 0,
    backend: str = "auto",
) -> Outcome:
    """Accelerated EM."""
    if prior is not None and not isinstance(prior, Prior):
        raise ValueError(f"prior must be a bayesda.Prior or None, not {prior!r}")
    first, options = _iteration(problem, start, tol, max_iter)
    check_whole("restarts", restarts, least=0)
    check_whole("seed", seed, least=0)
    bins, cells = len(first), 0 if is_dask(problem.table) else problem.survey.cells
    check_memory(
        8 * 60 * bins**2 + 5 * cells * (encoding.likelihood == "counts"),
        f"EM on {len(problem.table):,} rows of {bins:,} bins",
        "Pool rare bins (top=, --top), use method='profiles', or pass a Dask array",
    )
    likelihood = problem.likelihood(encoding, backend)
    with track("EM iterations", None, show=progress) as advance:
        climb = functools.partial(
            em.run,
            likelihood.statistics,
            prior=prior,
            tolerance=tol * problem.survey.weight,
            max_iter=max_iter,
            advance=advance,
        )
        found = modes.explore(climb, first, restarts, seed)
    options |= {"restarts": int(restarts), "seed": int(seed)}
    options["prior"] = prior and {key: float(x) for key, x in dataclasses.asdict(prior).items()}
    return Outcome(
        found[0].affinity, options, found[0].trace, _failure(found[0]), modes=tuple(found)
    )


def fit_literal(
    problem: Problem,
    encoding: Encoding,
    progress: bool,
    *,
    start: Any = 0.01,
    tol: float = 1e-6,
    max_iter: int = 100,
) -> Outcome:
    """The algorithm as printed."""
    if encoding.likelihood != "proportions":
        raise ValueError("em-literal is the paper's algorithm, which takes only proportions")
    first, options = _iteration(problem, start, tol, max_iter)
    table = problem.table
    check_memory(32 * len(table) * table.width, "em-literal", "Use method='em', which streams")
    log_shares = encoding.read(table, slice(0, len(table)), problem.used)
    with track("EM iterations", None, show=progress) as advance:
        estimate, size = literal.run(
            log_shares, problem.weights, first, tolerance=tol, max_iter=max_iter, advance=advance
        )
    collapse = (
        f"the weights of em-literal collapsed: a typical component rests on an effective sample "
        f"size of {size:.1f} out of {problem.survey.rows:,} rows. Use method='em'"
    )
    cautions = (collapse,) if size < max(2, _COLLAPSED * problem.survey.rows) else ()
    return Outcome(estimate.affinity, options, estimate.trace, _failure(estimate), cautions)


def _iteration(
    problem: Problem, start: Any, tol: float, max_iter: int
) -> tuple[np.ndarray, dict[str, Any]]:
    """Check the options of an iteration. Return its first Λ, and the record of the options."""
    check_between("tol", tol)
    check_whole("max_iter", max_iter)
    size = len(problem.bins)
    if isinstance(start, str):
        if start != "moments":
            raise ValueError(f"start must be 'moments', a number or a matrix, not {start!r}")
        first, record = problem.moments(), start
    else:
        if isinstance(start, numbers.Real):
            check_between("start", start)
            matrix = np.full((size, size), float(start))
        else:
            matrix = np.array(start, dtype=np.float64)
        if matrix.shape != (size, size) or not np.allclose(matrix, matrix.T):
            raise ValueError(f"start must be a symmetric {size} × {size} matrix")
        if not ((matrix > 0) & (matrix < np.inf)).all():
            raise ValueError("the entries of start must be positive and finite")
        first, record = matrix[np.ix_(problem.used, problem.used)], np.asarray(start).tolist()
        np.fill_diagonal(first, 1.0)
    return first, {"start": record, "tol": float(tol), "max_iter": int(max_iter)}


def _failure(estimate: em.Estimate) -> str | None:
    steps = len(estimate.trace)
    return {
        "converged": None,
        "max_iter": f"the fit did not converge in {steps} iterations; raise max_iter, or tol",
        "stalled": f"the fit did not converge: after {steps} iterations no step raises the "
        "objective. Some affinities are running off to 0 or infinity; use a prior",
    }[estimate.status]
