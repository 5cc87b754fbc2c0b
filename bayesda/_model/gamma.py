"""The gamma terms of a Dirichlet-multinomial.

JAX's ``gammaln`` would do in exact arithmetic. But the difference of two large values loses a
nat in single precision, and its derivatives take a hundred times as long as a logarithm.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

_STIRLING = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_SHIFT = 8  # from here on, the series holds to 1e-14


def log_gamma_ratio(alpha: Float[Array, "..."], count: Float[Array, "..."]) -> Float[Array, "..."]:
    """Return log Γ(α + x) − log Γ(1 + x), from Stirling's series at x + 8."""
    upper, lower = alpha + (count + _SHIFT), count + (1 + _SHIFT)
    main = (lower - 0.5) * jnp.log1p((alpha - 1) / lower) + (alpha - 1) * (jnp.log(upper) - 1)
    a, b, c, d, e, f, g, h = ((alpha + (count + k)) * (1 / (count + k + 1)) for k in range(_SHIFT))
    unshift = jnp.log(a * b * c * d) + jnp.log(e * f * g * h)  # one product could overflow
    return main + (_tail(upper) - _tail(lower)) - unshift


def log_multiset(alpha: Float[Array, "..."], count: Float[Array, "..."]) -> Float[Array, "..."]:
    """Return log Γ(α + x) / (Γ(α) x!), which is zero for a count of zero.

    A Dirichlet-multinomial's log-probability is the sum of this over the bins, less the same
    function of the parameters' sum and the row's total.
    """
    change = log_gamma_ratio(alpha, count) - log_gamma_ratio(alpha, jnp.zeros((), alpha.dtype))
    return jnp.where(count == 0, 0, change)


def _tail(z: Array) -> Array:
    inverse, series = 1 / z, jnp.zeros((), z.dtype)
    for coefficient in _STIRLING:
        series = series * inverse**2 + coefficient
    return series * inverse
