"""The public transport functions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesda._base.histograms import Histograms, as_histograms, reorder
from bayesda._base.precision import any_jax, as_floats, is_traced
from bayesda._transport import batches, exact, matrix
from bayesda._transport.cost import Cost, as_cost
from bayesda._transport.solvers import Solver, choose_solver, normalise


def emd(a: Any, b: Any, cost: Any, solver: str = "exact", **options: Any) -> Any:
    """The earth mover's distance from histogram ``a`` to histogram ``b``.

    It works under ``jit``, ``vmap`` and ``grad``, in all three arguments. There nothing can be
    raised, so bad input, or a solver that does not converge, gives NaN.

    Args:
        a: A histogram over m bins. It is scaled to sum to 1.
        b: A histogram over n bins, likewise.
        cost: Any (m, n) matrix. ``inf`` forbids a move. pandas objects are matched by name.
        solver: ``"exact"`` or ``"sinkhorn"``.
        **options: ``"exact"`` takes ``backend``: ``"numba"``, ``"jax"``, or ``"auto"`` for Numba
            on a CPU and JAX elsewhere. ``"sinkhorn"`` takes ``epsilon`` (in the cost's units),
            ``debias`` (return the Sinkhorn divergence), ``tol`` and ``max_iter``.

    Returns:
        The cost of the plan, or ``inf`` if there is none. It is a JAX array if any argument is
        one, and otherwise a NumPy double.

    Raises:
        ConvergenceError: The solver stopped short.
    """
    return _distances(a, b, cost, *choose_solver(solver, options), single=True)


def pairwise_emd(
    a: Any, b: Any, cost: Any, solver: str = "exact", *, progress: bool = False, **options: Any
) -> Any:
    """``emd`` from each row of ``a`` to each row of ``b``, or within ``a`` if ``b`` is None."""
    return _distances(a, b, cost, *choose_solver(solver, options), single=False, progress=progress)


def transport_plan(a: Any, b: Any, cost: Any) -> np.ndarray:
    """An optimal plan: entry ``[i, j]`` is the share of mass that goes from bin i to bin j."""
    return matrix.plan(*_checked(a, b, cost))


def solve_exact(problem: Any, *, backend: str = "auto") -> exact.ExactOutput:
    """Solve an ott ``LinearProblem`` without regularisation, under ``jit`` and ``vmap`` too.

    The two sides must have the same total, which need not be 1; if they do not, ``converged``
    is false. ``primal_cost`` can be differentiated.
    """
    choose_solver("exact", {"backend": backend})
    if not problem.is_balanced:
        raise ValueError("the exact solver takes balanced problems: tau_a and tau_b must be 1")
    a, b, cost = problem.a, problem.b, problem.geom.cost_matrix
    if not is_traced(a, b, cost):
        _checked(a, b, cost)
        if not np.isclose(a.sum(), b.sum(), rtol=1e-4, atol=0):
            raise ValueError(f"a sums to {a.sum():g} and b to {b.sum():g}; they must be equal")
    return _solve_exact(*as_floats(a, b, cost), backend)


@jax.jit(static_argnames="backend")
def _solve_exact(a: jax.Array, b: jax.Array, cost: jax.Array, backend: str) -> exact.ExactOutput:
    (p, a_sound), (q, b_sound) = normalise(a), normalise(b)
    sound = a_sound & b_sound & (cost > -jnp.inf).all() & jnp.isclose(a.sum(), b.sum(), 1e-4, 0)
    cost = jnp.where(sound, cost, 0)
    out = exact.solve(backend, p, q, cost, exact.is_metric(cost))
    value = out.primal_cost + exact.first_order(
        out, *(x - jax.lax.stop_gradient(x) for x in (p, q, jnp.where(jnp.isfinite(cost), cost, 0)))
    )
    total = jnp.where(sound, a.sum(), jnp.nan)
    return exact.ExactOutput(value * total, out.matrix * total, out.f, out.g, out.converged & sound)


def _distances(
    a: Any, b: Any, cost: Any, solver: Solver, epsilon: Any, *, single: bool, progress: bool = False
) -> Any:
    within = b is None and not single
    b = a if within else b
    traced = is_traced(a, b, cost, epsilon)
    left, right, checked = (_traceable if traced else _checked)(a, b, cost)
    if single and len(left) * len(right) > 1:
        raise ValueError("a and b must be one histogram each; pairwise_emd takes tables")
    if solver.settings and solver.settings.debias and len(set(np.shape(cost))) > 1:
        raise ValueError("debias compares each histogram with itself, so the cost must be square")
    if traced:
        epsilon = None if epsilon is None else jnp.asarray(epsilon, checked.dtype)
        if single:
            return batches.single(left[0], right[0], checked, epsilon, solver)
        return batches.traced_pairwise(left, right, checked, epsilon, solver)
    given = [x for x in (a, b, cost) if any_jax(x)]
    dtype = np.float32 if given and jnp.result_type(float, *given) != np.float64 else np.float64
    values = matrix.distances(
        left, None if within else right, checked, solver, epsilon, dtype=dtype, progress=progress
    )
    values = values[0, 0] if single else values
    return jnp.asarray(values, dtype) if given else values


def _checked(a: Any, b: Any, cost: Any) -> tuple[Any, Any, Any]:
    left, right = as_histograms(a, "a"), as_histograms(b, "b")
    floats = [x.values.dtype for x in (left, right) if x.values.dtype.kind == "f"]
    checked: Cost = as_cost(cost, noise=max(np.finfo(dtype).eps for dtype in [*floats, float]))
    if hasattr(cost, "columns") and cost.columns.dtype.kind not in "iu":
        left = reorder(left, tuple(map(str, cost.index)), "a")
        right = reorder(right, tuple(map(str, cost.columns)), "b")
    elif left.bins and right.bins and left.width == right.width:
        right = reorder(right, left.bins, "b")
    _check_shapes(left.width, right.width, checked.matrix.shape)
    return left, right, checked


def _traceable(a: Any, b: Any, cost: Any) -> tuple[Any, Any, Any]:
    """Check whichever arguments are concrete, and the shapes of all."""
    left, right = (
        x if is_traced(x) else as_histograms(x, name) for x, name in ((a, "a"), (b, "b"))
    )
    sides = (x.dense() if isinstance(x, Histograms) else x for x in (left, right))
    a, b, cost = as_floats(*sides, cost if is_traced(cost) else as_cost(cost, metric=False).matrix)
    a, b = jnp.atleast_2d(a, b)
    if a.ndim > 2 or b.ndim > 2 or not a.size * b.size:
        raise ValueError(f"a and b must hold one histogram a row, not shapes {a.shape}, {b.shape}")
    _check_shapes(a.shape[1], b.shape[1], cost.shape)
    return a, b, cost


def _check_shapes(m: int, n: int, cost: tuple[int, ...]) -> None:
    if cost != (m, n):
        raise ValueError(f"cost has shape {cost}, but a has {m} bins and b {n}")
