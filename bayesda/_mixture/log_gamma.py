"""The ratio of gamma functions that the likelihood of counts is made of, accurate at any size."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.scipy.special import digamma, gammaln
from jaxtyping import Array, Float

#: The coefficients of Stirling's series for log Γ(z), of z⁻¹, z⁻³ and so on.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


@jax.custom_jvp
def log_multiset(alpha: Float[Array, "..."], count: Float[Array, "..."]) -> Float[Array, "..."]:
    """Return log Γ(α + x) / (Γ(α) x!), which is zero for a count of zero.

    Three calls of ``gammaln`` would be slower, and in single precision their difference would lose
    every digit once α or x is large. So Γ(α + x) is divided by the larger of Γ(α) and x! within
    Stirling's series.
    """
    # Without the barrier XLA works these out again for each entry of the broadcast result.
    of_alpha, of_count = jax.lax.optimization_barrier((gammaln(alpha), gammaln(count + 1)))
    alpha_leads = alpha > count + 1
    larger = jnp.where(alpha_leads, alpha, count + 1)
    step = jnp.where(alpha_leads, count, alpha - 1)
    value = _log_gamma_ratio(larger, step) - jnp.where(alpha_leads, of_count, of_alpha)
    return jnp.where(count == 0, 0, value)


@functools.partial(log_multiset.defjvp, symbolic_zeros=True)
def _log_multiset_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array | SymbolicZero, Array | SymbolicZero]
) -> tuple[Array, Array]:
    (alpha, count), (by_alpha, by_count) = primals, tangents
    value = log_multiset(alpha, count)
    change = jnp.zeros_like(value)
    if not isinstance(by_alpha, SymbolicZero):
        change += _digamma_difference(alpha, count) * by_alpha
    if not isinstance(by_count, SymbolicZero):
        change += (digamma(alpha + count) - digamma(count + 1)) * by_count
    return value, change


def _shift(dtype: np.dtype) -> int:
    """From this argument on, Stirling's series holds to about the precision of the type."""
    return 8 if dtype == np.float64 else 4


def _log_gamma_ratio(z: Array, step: Array) -> Array:
    """Return log Γ(z + step) − log Γ(z), for z ≥ 1 and −1 < step ≤ z."""
    shift = _shift(step.dtype)
    lower, inverse = z + shift, 1 / (z + shift)
    upper = lower + step
    main = (lower - 0.5) * jnp.log1p(step * inverse) + step * (jnp.log(upper) - 1)
    # Γ(z + 1) = z Γ(z) undoes the shift. Each factor is scaled, so that no product overflows.
    above = math.prod((z + step + k) * inverse for k in range(shift))
    below = math.prod((z + k) * inverse for k in range(shift))
    tails = _series(1 / upper, _STIRLING) - _series(inverse, _STIRLING)
    return main + tails - jnp.log(above / below)


def _digamma_difference(alpha: Array, count: Array) -> Array:
    """Return ψ(α + x) − ψ(α), from the derivative of Stirling's series."""
    shift = _shift(alpha.dtype)
    slopes = tuple(-(2 * k + 1) * coefficient for k, coefficient in enumerate(_STIRLING))
    lower = 1 / (alpha + shift)
    upper = 1 / (alpha + count + shift)
    main = jnp.log1p(count * lower) + count * lower * upper / 2
    tails = upper * _series(upper, slopes) - lower * _series(lower, slopes)
    first = count / (alpha + count) / alpha  # in two steps, since α² can underflow
    others = sum(count / ((alpha + k) * (alpha + count + k)) for k in range(1, shift))
    return main + tails + first + others


def _series(inverse: Array, coefficients: tuple[float, ...]) -> Array:
    """Return c₀/z + c₁/z³ + c₂/z⁵ + …, given 1/z."""
    total = jnp.zeros((), inverse.dtype)
    for coefficient in reversed(coefficients):
        total = total * inverse**2 + coefficient
    return total * inverse
