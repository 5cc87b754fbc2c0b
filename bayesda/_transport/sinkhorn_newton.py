"""Newton's method on the entropic semi-dual, for pairs on which Sinkhorn's iterations crawl."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from bayesda._base.precision import single_on_tpu

# Newton's step is damped by this multiple of the error in the marginals.
_DAMPING = 1e-3
_LONGEST, _SHORTEST = 12.0, -44.0  # log₂ of a step's greatest change to a logit
_BISECTIONS = 10


class _NewtonState(NamedTuple):
    """The plan is kept as logarithms near 0, which single precision can resolve at any ε."""

    log_onward: Float[Array, "m n"]  # log P(j | i)
    shift: Float[Array, " n"]  # what has been added to the potential g, over ε
    steps: Int[Array, ""]
    error: Float[Array, ""]  # in the marginals, after the last whole step


def newton(
    log_onward: Float[Array, "m n"], a: Array, b: Array, threshold: Array, most: Array
) -> _NewtonState:
    """Step until the plan's columns sum to ``b`` within ``threshold``, or ``most`` times."""

    def step(state: _NewtonState) -> _NewtonState:
        # A Sinkhorn step first: it is exact for a bin that receives next to nothing.
        received = jax.nn.logsumexp(state.log_onward + jnp.log(a)[:, None], axis=0)
        state = _moved(state, jnp.where(b > 0, jnp.log(b) - received, 0))
        direction = _direction(state.log_onward, a, b)
        state = _moved(state, direction * _length(state.log_onward, direction, a, b))
        return state._replace(steps=state.steps + 1, error=_marginal_error(state.log_onward, a, b))

    # The condition may only compare stored numbers. Under vmap, JAX evaluates it once to go on and
    # again to choose which pairs move. If the two rounded differently, the loop would never end.
    def goes_on(state: _NewtonState) -> Array:
        return (state.error >= threshold) & (state.steps < most)

    with jax.default_matmul_precision("highest"):
        error = _marginal_error(log_onward, a, b)
        start = _NewtonState(log_onward, jnp.zeros_like(b), jnp.zeros((), int), error)
        return jax.lax.while_loop(goes_on, step, start)


def _marginal_error(log_onward: Array, a: Array, b: Array) -> Float[Array, ""]:
    """Return how far the plan's columns are from ``b``. Its rows always sum to ``a``."""
    return jnp.abs(_shortfall(jnp.exp(log_onward), a, b)).sum()


def _shortfall(onward: Array, a: Array, b: Array) -> Array:
    """Return what each sink still lacks, which is the gradient of the semi-dual."""
    return b - jnp.sum(a[:, None] * onward, axis=0)


def _moved(state: _NewtonState, change: Array) -> _NewtonState:
    log_onward = jax.nn.log_softmax(state.log_onward + change, axis=1)
    return state._replace(log_onward=log_onward, shift=state.shift + change)


def _direction(log_onward: Array, a: Array, b: Array) -> Array:
    """Return Newton's direction.

    The curvature is a graph's Laplacian, so it can be formed with no cancellation.
    """
    onward = jnp.exp(log_onward)
    gradient = _shortfall(onward, a, b)
    links = onward.T @ (a[:, None] * onward) * (1 - jnp.eye(len(b), dtype=b.dtype))
    damping = jnp.where(b > 0, _DAMPING * jnp.abs(gradient).sum() * (b + 1 / len(b)), 1)

    def newton(links: Array, damping: Array, gradient: Array) -> Array:
        degree = links.sum(axis=1) * (1 + 16 * jnp.finfo(links.dtype).eps) + damping
        return jnp.linalg.solve(jnp.diag(degree) - links, gradient)

    direction = single_on_tpu(newton, links, damping, gradient)
    direction -= direction @ b
    return jnp.nan_to_num(direction / jnp.abs(direction).max())


def _length(log_onward: Array, direction: Array, a: Array, b: Array) -> Array:
    """Find the best step along a direction, by bisection on the slope, which rounding spares."""

    def halve(_: Array, ends: Array) -> Array:
        onward = jax.nn.softmax(log_onward + 2 ** ends.mean() * direction, axis=1)
        rising = _shortfall(onward, a, b) @ direction > 0
        return ends.at[jnp.where(rising, 0, 1)].set(ends.mean())

    ends = jnp.array([_SHORTEST, _LONGEST], b.dtype)
    return 2 ** jax.lax.fori_loop(0, _BISECTIONS, halve, ends)[0]
