"""Distances inside the caller's JAX program."""

import jax
import jax.numpy as jnp
from numpy.typing import ArrayLike

from bayesda._base.arrays import TableLike, is_traced
from bayesda._base.precision import as_floats
from bayesda._tables.checks import as_histograms
from bayesda._transport import batches
from bayesda._transport.cost import as_cost
from bayesda._transport.inputs import check_shapes, check_single
from bayesda._transport.solvers import Epsilon, Solver


def distances(
    a: TableLike,
    b: TableLike,
    cost: ArrayLike,
    solver: Solver,
    epsilon: Epsilon,
    *,
    single: bool = False,
) -> jax.Array:
    """Check whichever arguments are concrete, and the shapes of all. Then solve every pair."""
    sides = (x if is_traced(x) else as_histograms(x, k).dense() for k, x in (("a", a), ("b", b)))
    cost = cost if is_traced(cost) else as_cost(cost, metric=False).matrix
    left, right, matrix = as_floats(*sides, cost)
    left, right = jnp.atleast_2d(left, right)
    if left.ndim > 2 or right.ndim > 2 or not left.size * right.size:
        raise ValueError(
            f"a and b must hold one histogram a row, not shapes {left.shape}, {right.shape}"
        )
    check_shapes(left.shape[1], right.shape[1], matrix.shape)
    epsilon = None if epsilon is None else jnp.asarray(epsilon, matrix.dtype)
    if not single:
        return batches.traced_pairwise(left, right, matrix, epsilon, solver)
    check_single(len(left), len(right))
    return batches.single(left[0], right[0], matrix, epsilon, solver)
