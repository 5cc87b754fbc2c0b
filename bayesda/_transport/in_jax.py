"""Distances inside the caller's JAX program."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesda._base.arrays import Backend, TableLike, as_doubles, is_traced, on_device
from bayesda._base.precision import as_floats
from bayesda._kernels.callback import check_reachable, lend_cores
from bayesda._tables.histograms import Histograms, noise_of
from bayesda._transport import batches, exact
from bayesda._transport.batches import normalise
from bayesda._transport.cost import check_cost, is_hollow
from bayesda._transport.on_host import (
    check_paired,
    check_shapes,
    check_single,
    checked,
    matched,
)
from bayesda._transport.solvers import Epsilon, Solver, choose_solver


def distances(
    a: TableLike,
    b: TableLike | None,
    cost: TableLike,
    solver: Solver,
    epsilon: Epsilon,
    *,
    single: bool = False,
    paired: bool = False,
) -> jax.Array:
    """Return the distances between all the pairs of rows.

    If ``single`` there is only one pair. If ``paired``, each row goes only with the matching one.
    """
    left, right, matrix, epsilon, solver = _arguments(
        a, a if b is None else b, cost, solver, epsilon
    )
    if single:
        check_single(len(left), len(right))
        return batches.single(left[0], right[0], matrix, epsilon, solver)
    if paired:
        check_paired(len(left), len(right))
        return batches.traced_paired(left, right, matrix, epsilon, solver)
    if b is not None:
        return batches.traced_pairwise(left, right, matrix, epsilon, solver)
    if not is_traced(cost) and _is_symmetric(cost):
        values = batches.traced_triangle(left, matrix, epsilon, solver)
    else:
        values = _mirrored(batches.traced_pairwise(left, left, matrix, epsilon, solver), matrix)
    diagonal = jnp.eye(len(values), dtype=bool) & is_hollow(matrix) & ~jnp.isnan(values)
    return jnp.where(diagonal, 0, values) if solver.settings else values


def plan(a: TableLike, b: TableLike, cost: TableLike, solver: Solver) -> jax.Array:
    """Return an optimal plan between two rows, or NaN if there is none."""
    left, right, matrix, _, solver = _arguments(a, b, cost, solver, None)
    check_single(len(left), len(right))
    return _plan(left[0], right[0], matrix, solver)


def _arguments(
    a: TableLike, b: TableLike, cost: TableLike, solver: Solver, epsilon: Epsilon
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array | None, Solver]:
    """Check the concrete arguments and the shapes of all, and convert them for a JAX solver."""
    given = [table or x for table, x in zip(matched(a, b, cost), (a, b), strict=True)]
    solver = solver.for_rows(*map(noise_of, given))
    sides = [x.dense() if isinstance(x, Histograms) else x for x in given]
    cost = cost if on_device(cost) else check_cost(cost, metric=False).matrix
    left, right, matrix = as_floats(*sides, cost)
    left, right = jnp.atleast_2d(left, right)
    if left.ndim > 2 or right.ndim > 2 or not left.size * right.size:
        raise ValueError(
            f"a and b must hold one histogram a row, not shapes {left.shape}, {right.shape}"
        )
    check_shapes(left.shape[1], right.shape[1], matrix.shape)
    check_reachable(solver.backend)
    lend_cores()
    batches.load(solver)
    strength = None if epsilon is None else jnp.asarray(epsilon, matrix.dtype)
    return left, right, matrix, strength, solver


def _is_symmetric(cost: TableLike) -> bool:
    known = as_doubles(cost, masked=np.inf)
    return np.array_equal(known, known.T)


def _mirrored(values: jax.Array, cost: jax.Array) -> jax.Array:
    """Make the matrix exactly symmetric if the cost turns out to be.

    Each entry keeps its own derivative, since a change to the cost need not be symmetric.
    """
    fixed = jax.lax.stop_gradient(values)
    mirrored = jnp.where((cost == cost.T).all(), jnp.triu(fixed) + jnp.triu(fixed, 1).T, fixed)
    return mirrored + jnp.where(jnp.isinf(fixed), 0, values - fixed)


def solve_exact(problem: Any, *, backend: Backend = "auto") -> exact.ExactOutput:
    """Solve an ott ``LinearProblem`` without regularisation, under ``jit`` and ``vmap`` too.

    The two sides must have the same total, which need not be 1; if they do not, ``converged``
    is false. The cost, the plan and the potentials can all be differentiated.

    Args:
        problem: A problem whose cost has the shape (m, n).
        backend: ``"numba"``, ``"jax"`` or ``"auto"``, as for ``emd``.

    Returns:
        A record of the ``primal_cost``, the plan as a ``matrix`` of shape (m, n), the potentials
        ``f`` and ``g`` of shapes (m,) and (n,), and whether the solver ``converged``.

    Examples:
        >>> import bayesda, jax.numpy as jnp
        >>> from ott.geometry.geometry import Geometry
        >>> from ott.problems.linear.linear_problem import LinearProblem
        >>> geometry = Geometry(jnp.array([[0.0, 2.0], [2.0, 0.0]]))
        >>> problem = LinearProblem(geometry, jnp.array([0.75, 0.25]), jnp.array([0.5, 0.5]))
        >>> print(bayesda.solve_exact(problem).primal_cost)
        0.5
    """
    chosen = choose_solver("exact", {"backend": backend})[0].backend
    check_reachable(chosen)
    if not problem.is_balanced:
        raise ValueError("the exact solver takes balanced problems: tau_a and tau_b must be 1")
    a, b, cost = problem.a, problem.b, problem.geom.cost_matrix
    solver = Solver("exact", chosen).for_rows(noise_of(a), noise_of(b))
    a, b = (
        x.dense()[0] if x and x.bins else y
        for x, y in zip(matched(a, b, cost), (a, b), strict=True)
    )
    lend_cores()
    if not is_traced(a, b, cost):
        checked(a, b, cost)
        if not np.isclose(a.sum(), b.sum(), rtol=1e-4, atol=0):
            raise ValueError(f"a sums to {a.sum():g} and b to {b.sum():g}; they must be equal")
    return _solve_exact(*as_floats(a, b, cost), solver)


@jax.jit(static_argnames="solver")
def _plan(a: jax.Array, b: jax.Array, cost: jax.Array, solver: Solver) -> jax.Array:
    (p, a_sound), (q, b_sound) = normalise(a), normalise(b)
    out = _solve_exact(p, q, cost, solver)
    return out.matrix * jnp.where(a_sound & b_sound & jnp.isfinite(out.primal_cost), 1, jnp.nan)


@jax.jit(static_argnames="solver")
def _solve_exact(a: jax.Array, b: jax.Array, cost: jax.Array, solver: Solver) -> exact.ExactOutput:
    (p, a_sound), (q, b_sound) = normalise(a), normalise(b)
    sound = a_sound & b_sound & (cost > -jnp.inf).all() & jnp.isclose(a.sum(), b.sum(), 1e-4, 0)
    cost = jnp.where(sound, cost, 0)
    out = exact.solve(solver, p, q, cost, exact.is_metric(cost, solver))
    total = jnp.where(sound, a.sum(), jnp.nan)
    value, plan = out.primal_cost * total, out.matrix * total
    return exact.ExactOutput(value, plan, out.f, out.g, out.converged & sound)
