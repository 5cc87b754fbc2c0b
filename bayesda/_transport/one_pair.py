"""The user's choice of solver, as one JAX function on a pair of rows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from bayesda._transport import exact
from bayesda._transport.jax_simplex import power_of_two
from bayesda._transport.solvers import Solver


def bind(
    solver: Solver, cost: Float[Array, "m n"], epsilon: Float[Array, ""] | None
) -> Callable[[Array, Array], Array]:
    """Prepare the cost once. Return the distance between two rows, NaN for bad ones."""
    sound = ~(jnp.isnan(cost) | (cost == -jnp.inf)).any()
    cost = jnp.where(sound, cost, 0)
    if (settings := solver.settings) is None:
        metric = exact.is_metric(cost) if solver.metric is None else jnp.asarray(solver.metric)

        def solve(a: Array, b: Array) -> Array:
            return exact.distance(solver, a, b, cost, metric)
    else:
        from bayesda._transport import sinkhorn

        prepared = sinkhorn.prepare(cost, epsilon)
        sound &= prepared.epsilon > 0

        def solve(a: Array, b: Array) -> Array:
            return sinkhorn.distance(settings, a, b, prepared)

    def pair(a: Array, b: Array) -> Array:
        (a, a_sound), (b, b_sound) = normalise(a), normalise(b)
        return solve(a, b) * jnp.where(sound & a_sound & b_sound, 1, jnp.nan)

    return pair


def normalise(x: Float[Array, " n"]) -> tuple[Float[Array, " n"], Bool[Array, ""]]:
    """Scale a row to sum to 1, and say if it was a histogram. If not, give a harmless one."""
    sound = (x >= 0).all() & (x.sum() > 0) & jnp.isfinite(x.sum())
    x = jnp.where(sound, x, 1)
    x /= power_of_two(jax.lax.stop_gradient(x).max())  # a huge total's reciprocal underflows
    return x / x.sum(), sound
