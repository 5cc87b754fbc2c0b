"""Distances inside the caller's JAX program."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from bayesda._base.arrays import TableLike, is_traced, on_device
from bayesda._base.precision import as_floats
from bayesda._kernels.callback import check_reachable, lend_cores
from bayesda._transport import batches
from bayesda._transport.cost import as_cost, is_hollow
from bayesda._transport.inputs import check_shapes, check_single, matched
from bayesda._transport.solvers import Epsilon, Solver


def distances(
    a: TableLike,
    b: TableLike | None,
    cost: ArrayLike,
    solver: Solver,
    epsilon: Epsilon,
    *,
    single: bool = False,
) -> jax.Array:
    """Check whichever arguments are concrete, and the shapes of all. Then solve every pair."""
    given = a, a if b is None else b
    sides = [
        table.dense() if table else x for table, x in zip(matched(*given, cost), given, strict=True)
    ]
    cost = cost if on_device(cost) else as_cost(cost, metric=False).matrix
    left, right, matrix = as_floats(*sides, cost)
    left, right = jnp.atleast_2d(left, right)
    if left.ndim > 2 or right.ndim > 2 or not left.size * right.size:
        raise ValueError(
            f"a and b must hold one histogram a row, not shapes {left.shape}, {right.shape}"
        )
    check_shapes(left.shape[1], right.shape[1], matrix.shape)
    epsilon = None if epsilon is None else jnp.asarray(epsilon, matrix.dtype)
    check_reachable(solver.backend)
    lend_cores()
    if single:
        check_single(len(left), len(right))
        return batches.single(left[0], right[0], matrix, epsilon, solver)
    if b is not None:
        return batches.traced_pairwise(left, right, matrix, epsilon, solver)
    if not is_traced(cost) and np.array_equal(cost, np.transpose(np.asarray(cost))):
        values = batches.traced_triangle(left, matrix, epsilon, solver)
    else:
        values = _mirrored(batches.traced_pairwise(left, left, matrix, epsilon, solver), matrix)
    diagonal = jnp.eye(len(values), dtype=bool) & is_hollow(matrix) & ~jnp.isnan(values)
    return jnp.where(diagonal, 0, values) if solver.settings else values


def _mirrored(values: jax.Array, cost: jax.Array) -> jax.Array:
    """Make the matrix exactly symmetric if the cost turns out to be.

    Each entry keeps its own derivative, since a change to the cost need not be symmetric.
    """
    fixed = jax.lax.stop_gradient(values)
    mirrored = jnp.where((cost == cost.T).all(), jnp.triu(fixed) + jnp.triu(fixed, 1).T, fixed)
    return mirrored + jnp.where(jnp.isinf(fixed), 0, values - fixed)
