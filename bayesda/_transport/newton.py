"""Newton's method on the entropic semi-dual, for problems on which Sinkhorn's iteration creeps.

That happens when a little mass has to leave bins that the plan all but isolates, as between
nearly equal rows: each iteration then moves a potential by ε times that little mass. Newton's
step has the right length (Brauer, Clason, Lorenz and Wirth, 2017).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_DAMPING = 1e-3  # of the error in the marginals
_LONGEST, _SHORTEST = 12.0, -44.0  # log₂ of a step's greatest change to a logit
_HALVINGS = 10


class State(NamedTuple):
    """The plan is kept as logarithms near 0, which single precision can resolve at any ε."""

    log_onward: Float[Array, "m n"]  # log P(j | i)
    shift: Float[Array, " n"]  # what has been added to the potential g, over ε
    steps: Int[Array, ""]


def finish(
    log_onward: Float[Array, "m n"], a: Array, b: Array, threshold: Array, most: Array
) -> State:
    """Step until the plan's columns sum to ``b`` within ``threshold``, or ``most`` times."""

    def step(state: State) -> State:
        # A Sinkhorn step first: it is exact for a bin that receives next to nothing.
        received = jax.nn.logsumexp(state.log_onward + jnp.log(a)[:, None], axis=0)
        state = _moved(state, jnp.where(b > 0, jnp.log(b) - received, 0))
        direction = _direction(state.log_onward, a, b)
        state = _moved(state, direction * _length(state.log_onward, direction, a, b))
        return state._replace(steps=state.steps + 1)

    with jax.default_matmul_precision("highest"):
        return jax.lax.while_loop(
            lambda state: (error(state.log_onward, a, b) >= threshold) & (state.steps < most),
            step,
            State(log_onward, jnp.zeros_like(b), jnp.zeros((), int)),
        )


def error(log_onward: Array, a: Array, b: Array) -> Float[Array, ""]:
    """How far the plan's columns are from ``b``. Its rows sum to ``a`` by construction."""
    return jnp.abs(_shortfall(jnp.exp(log_onward), a, b)).sum()


def _shortfall(onward: Array, a: Array, b: Array) -> Array:
    """The gradient of the semi-dual."""
    return b - jnp.sum(a[:, None] * onward, axis=0)


def _moved(state: State, change: Array) -> State:
    log_onward = jax.nn.log_softmax(state.log_onward + change, axis=1)
    return State(log_onward, state.shift + change, state.steps)


def _direction(log_onward: Array, a: Array, b: Array) -> Array:
    """The curvature is a graph's Laplacian, so it can be formed with no cancellation."""
    onward = jnp.exp(log_onward)
    slope = _shortfall(onward, a, b)
    links = onward.T @ (a[:, None] * onward) * (1 - jnp.eye(len(b), dtype=b.dtype))
    degree = links.sum(axis=1) * (1 + 16 * jnp.finfo(b.dtype).eps)
    degree += jnp.where(b > 0, _DAMPING * jnp.abs(slope).sum() * (b + 1 / len(b)), 1)
    direction = jnp.linalg.solve(jnp.diag(degree) - links, slope)
    direction -= direction @ b
    return jnp.nan_to_num(direction / jnp.abs(direction).max())


def _length(log_onward: Array, direction: Array, a: Array, b: Array) -> Array:
    """Bisect for the top of a concave function, by its slope, which rounding does not swamp."""

    def halve(_: Array, ends: Array) -> Array:
        onward = jax.nn.softmax(log_onward + 2 ** ends.mean() * direction, axis=1)
        rising = _shortfall(onward, a, b) @ direction > 0
        return ends.at[jnp.where(rising, 0, 1)].set(ends.mean())

    ends = jnp.array([_SHORTEST, _LONGEST], b.dtype)
    return 2 ** jax.lax.fori_loop(0, _HALVINGS, halve, ends)[0]
