"""Equation (8) of the paper, and its form for counts.

Component ``i`` is a Dirichlet whose parameters are row ``i`` of Λ. All have weight 1/N.
"""

import functools
import math
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.scipy.special import digamma, gammaln, logsumexp
from jaxtyping import Array, ArrayLike, Float, Shaped

from bayesda._base.arrays import TableLike, any_jax, as_doubles, is_traced
from bayesda._base.errors import check_whole
from bayesda._base.precision import as_floats, in_double
from bayesda._mixture.parameters import bin_count
from bayesda._tables.checks import Names, as_histograms, axis_names, following, in_one_order


def dirichlet_log_probs(
    log_x: Float[Array, "*rows N"], affinity: Float[Array, "N N"]
) -> Float[Array, "*rows N"]:
    """Log-density of each row of proportions under each component: equation (3)."""
    log_normaliser = dirichlet_log_normaliser(affinity)
    return log_normaliser + jnp.matmul(log_x, affinity.T - 1, precision="highest")


def dirichlet_log_normaliser(affinity: Float[Array, "N N"]) -> Float[Array, " N"]:
    """Return log Γ(Σⱼ λᵢⱼ) − Σⱼ log Γ(λᵢⱼ), for each component i."""
    return gammaln(affinity.sum(axis=1)) - gammaln(affinity).sum(axis=1)


def count_log_probs(
    counts: Float[Array, "*rows N"], affinity: Float[Array, "N N"]
) -> Float[Array, "*rows N"]:
    """Log-probability of each row of counts under each component, the histogram summed out."""

    # A bin at a time, the terms stay in the cache. All at once they fill rows × N × N arrays.
    def add_bin(total: Array, of_bin: tuple[Array, Array]) -> tuple[Array, None]:
        alpha, count = of_bin
        return total + log_multiset(alpha, count[..., None]), None

    of_totals = -log_multiset(affinity.sum(axis=1), counts.sum(axis=-1, keepdims=True))
    return jax.lax.scan(add_bin, of_totals, (affinity.T, jnp.moveaxis(counts, -1, 0)))[0]


def log_mean_exp(log_probs: Float[Array, "*rows N"]) -> Float[Array, " *rows"]:
    """The log of the mean over components: equation (13)."""
    return logsumexp(log_probs, axis=-1) - jnp.log(log_probs.shape[-1])


@jax.jit
def log_density(
    x: Float[Array, "*rows N"], affinity: Float[Array, "N N"]
) -> Float[Array, " *rows"]:
    """Equation (8), at rows that are first scaled to sum to 1."""
    return log_mean_exp(
        dirichlet_log_probs(jnp.log(x) - jnp.log(x.sum(axis=-1, keepdims=True)), affinity)
    )


@jax.jit(static_argnames="n")
def draw(key: Shaped[Array, "..."], affinity: Float[Array, "N N"], n: int) -> Float[Array, "_ N"]:
    """Draw from equation (8). Shares that underflow are lifted to the least positive float."""
    choose, spread = jax.random.split(key)
    components = jax.random.randint(choose, (n,), 0, len(affinity))
    x = jax.random.dirichlet(spread, affinity[components], dtype=affinity.dtype)
    return jnp.maximum(x, jnp.finfo(x.dtype).tiny)


#: The coefficients of Stirling's series for log Γ(z), of z⁻¹, z⁻³ and so on.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


@jax.custom_jvp
def log_multiset(alpha: Float[Array, "..."], count: Float[Array, "..."]) -> Float[Array, "..."]:
    """Return log Γ(α + x) / (Γ(α) x!), which is zero for a count of zero.

    A Dirichlet-multinomial's log-probability is the sum of this over the bins, less the same
    function of the parameters' sum and the row's total.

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
    lower, upper = 1 / (alpha + shift), 1 / (alpha + count + shift)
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


def symmetric(values: Float[ArrayLike, " P"], diagonal: float) -> Float[Array, "N N"]:
    """Spread one value a pair over a symmetric matrix: equations (6) and (7)."""
    values = jnp.asarray(values)
    bins = bin_count(len(values))
    i, j = jnp.indices((bins, bins))
    low, high = jnp.minimum(i, j), jnp.maximum(i, j)
    return jnp.where(i == j, diagonal, values[low * (2 * bins - low - 3) // 2 + high - 1])


@jax.jit
def to_affinity(theta: Float[Array, " P"]) -> Float[Array, "N N"]:
    """Λ from θ."""
    return symmetric(jnp.exp(theta), 1.0)


def log_prob(x: TableLike, affinity: TableLike) -> np.ndarray | jax.Array:
    """The log of density (8) at each row of ``x``. Works under ``jit``, ``vmap`` and ``grad``.

    Args:
        x: Histograms along the last axis. They are scaled to sum to 1, and must have no zeros.
        affinity: The positive (N, N) matrix Λ. Row ``i`` parameterises component ``i``. pandas
            objects are matched by name.

    Returns:
        One value a row: a JAX array if either argument is one, else NumPy in double precision.
    """
    in_jax, names = any_jax(x, affinity), axis_names(affinity)[1]
    matrix, rows = _checked_affinity(affinity), _checked_rows(x, names)
    if rows.shape[-1:] != matrix.shape[:1]:
        raise ValueError(f"x has shape {rows.shape}, but affinity has {len(matrix)} bins")
    return log_density(*as_floats(rows, matrix)) if in_jax else in_double(log_density, rows, matrix)


def sample(key: jax.Array, affinity: TableLike, n: int) -> jax.Array:
    """Draw ``n`` histograms from density (8), in JAX's current precision.

    Works under ``jit`` (with ``n`` static), ``vmap`` and ``grad``.
    """
    check_whole("n", n, least=0)
    return draw(key, *as_floats(_checked_affinity(affinity)), int(n))


def _checked_rows(x: TableLike, names: Names | None) -> np.ndarray | Array:
    if is_traced(x):
        return jnp.asarray(x)
    given = cast(np.ndarray, x)
    shape = np.shape(given)
    table = as_histograms(np.reshape(given, (-1, shape[-1])) if len(shape) > 2 else x, "x")
    table = following(table, names, "x")
    values = table.dense()
    for row, column in np.argwhere(values == 0)[:1]:
        raise ValueError(
            f"x: {table.place(row, column)} is zero, where density (8) is not defined. "
            "Fit.log_likelihood handles zeros"
        )
    return given if any_jax(x) else values.reshape(*shape[:-1], -1)


def _checked_affinity(affinity: TableLike) -> np.ndarray | Array:
    in_jax = any_jax(affinity)
    matrix = as_floats(affinity)[0] if in_jax else as_doubles(in_one_order(affinity))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"affinity must be a square matrix, but has shape {matrix.shape}")
    if not is_traced(matrix):
        values = np.asarray(matrix)
        for i, j in np.argwhere(~np.isfinite(values) | (values <= 0))[:1]:
            raise ValueError(
                f"affinity[{i}, {j}] is {values[i, j]}; it must be positive and finite"
            )
    return matrix
