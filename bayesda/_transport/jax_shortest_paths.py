"""Shortest paths through a cost matrix, as a differentiable JAX function."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from bayesda._transport.shortest_paths import relax


def shortest_paths(cost: Float[Array, "N N"]) -> Float[Array, "N N"]:
    """Return the length of each shortest path. Its derivative runs along that path.

    Differentiating Floyd–Warshall itself would keep N matrices for the backward pass.
    """
    fixed = jax.lax.stop_gradient(cost)
    lengths, before = _floyd_warshall(fixed)
    return lengths + _along_paths(cost - fixed, before)  # zero, but carries the derivative


def _floyd_warshall(cost: Float[Array, "N N"]) -> tuple[Float[Array, "N N"], Int[Array, "N N"]]:
    """Return each shortest path's length, and the bin that it visits just before its end."""

    def step(via: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        lengths, before = state
        shortened = jnp.asarray(relax(lengths, via))  # type: ignore[arg-type]
        return shortened, jnp.where(shortened < lengths, before[via], before)

    return jax.lax.fori_loop(0, len(cost), step, (cost, jnp.indices(cost.shape)[0]))


def _along_paths(values: Float[Array, "N N"], before: Int[Array, "N N"]) -> Float[Array, "N N"]:
    """Sum a matrix with a zero diagonal over each path's moves, doubling the reach each round."""
    start, end = jnp.indices(values.shape)
    sums = values[before, end]
    for _ in range((len(values) - 1).bit_length()):
        sums = sums + sums[start, before]
        before = before[start, before]
    return sums
