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
from jaxtyping import Array, ArrayLike, Bool, Float, Shaped

from bayesda._base.arrays import TableLike, any_jax, as_doubles, is_traced
from bayesda._base.errors import check_whole
from bayesda._base.precision import as_floats, in_double
from bayesda._mixture.parameters import bin_count
from bayesda._tables.checks import Names, as_histograms, axis_names, following, in_one_order

# The ratio of gamma functions that the likelihood of counts is made of, accurate at any size.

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


# The densities, and draws from them.


def dirichlet_log_probs(
    log_x: Float[Array, "*rows N"], affinity: Float[Array, "N N"], *, with_constant: bool = True
) -> Float[Array, "*rows N"]:
    """Return the log-density of each row of proportions under each component: equation (3).

        log Γ(Σⱼ λᵢⱼ) − Σⱼ log Γ(λᵢⱼ) + Σⱼ (λᵢⱼ − 1) log xⱼ

    The part −Σⱼ log xⱼ does not depend on Λ, and can dwarf the rest. A caller that works in single
    precision can leave it out, with ``with_constant=False``.
    """
    log_normaliser = gammaln(affinity.sum(axis=1)) - gammaln(affinity).sum(axis=1)
    exponents = affinity.T - 1 if with_constant else affinity.T
    return log_normaliser + jnp.matmul(log_x, exponents, precision="highest")


def cell_log_probs(
    alpha: Float[Array, "..."], count: Float[Array, "..."], is_total: Bool[ArrayLike, "..."]
) -> Float[Array, "..."]:
    """Return one cell's term in the log-probability of a row of counts.

    Summing the histogram out of equation (3) gives the Dirichlet-multinomial. With
    m(α, x) = log Γ(α + x) − log Γ(α) − log x!, its log-probability under component i is

        Σⱼ m(λᵢⱼ, xⱼ) − m(Σⱼ λᵢⱼ, Σⱼ xⱼ).

    So the row's total can be treated as one more cell, whose term is negated. An empty cell adds
    nothing, which lets a sparse table skip it.
    """
    return jnp.where(is_total, -1, 1) * log_multiset(alpha, count)


def count_log_probs(
    counts: Float[Array, "*rows N"], affinity: Float[Array, "N N"]
) -> Float[Array, "*rows N"]:
    """Sum ``cell_log_probs`` over each dense row of counts, for each component."""

    # A bin at a time, the terms stay in the cache. All at once they fill rows × N × N arrays.
    def add_bin(total: Array, of_bin: tuple[Array, Array]) -> tuple[Array, None]:
        alpha, count = of_bin
        return total + cell_log_probs(alpha, count[..., None], False), None

    of_totals = cell_log_probs(affinity.sum(axis=1), counts.sum(axis=-1, keepdims=True), True)
    return jax.lax.scan(add_bin, of_totals, (affinity.T, jnp.moveaxis(counts, -1, 0)))[0]


def log_mean_exp(log_probs: Float[Array, "*rows N"]) -> Float[Array, " *rows"]:
    """Return the log of the mean probability over the components: equation (13)."""
    return logsumexp(log_probs, axis=-1) - jnp.log(log_probs.shape[-1])


@jax.jit
def log_density(
    log_x: Float[Array, "*rows N"], affinity: Float[Array, "N N"]
) -> Float[Array, " *rows"]:
    """Return the log of equation (8), from the logs of rows that need not sum to 1."""
    return log_mean_exp(dirichlet_log_probs(jax.nn.log_softmax(log_x), affinity))


@jax.jit(static_argnames="n")
def draw(key: Shaped[Array, "..."], affinity: Float[Array, "N N"], n: int) -> Float[Array, "_ N"]:
    """Draw from equation (8). Shares that underflow are lifted to the least positive float."""
    choose, spread = jax.random.split(key)
    components = jax.random.randint(choose, (n,), 0, len(affinity))
    x = jax.random.dirichlet(spread, affinity[components], dtype=affinity.dtype)
    return jnp.maximum(x, jnp.finfo(x.dtype).tiny)


def symmetric(values: Float[ArrayLike, " P"], diagonal: float) -> Float[Array, "N N"]:
    """Spread one value a pair over a symmetric matrix: equations (6) and (7)."""
    values = jnp.asarray(values)
    bins = bin_count(len(values))
    i, j = jnp.indices((bins, bins))
    low = jnp.minimum(i, j)
    high = jnp.maximum(i, j)
    return jnp.where(i == j, diagonal, values[low * (2 * bins - low - 3) // 2 + high - 1])


@jax.jit
def to_affinity(theta: Float[Array, " P"]) -> Float[Array, "N N"]:
    """Return the Λ whose free entries have the logarithms θ."""
    return symmetric(jnp.exp(theta), 1.0)


def log_prob(x: TableLike, affinity: TableLike) -> np.ndarray | jax.Array:
    """Return the log-density of the paper's mixture, equation (8), at each row of ``x``.

    It works under ``jit``, ``vmap`` and ``grad``.

    Args:
        x: Histograms, of shape (..., N). They are scaled to sum to 1, and must have no zeros.
        affinity: The positive matrix Λ, of shape (N, N). Row ``i`` holds the parameters of
            component ``i``. pandas objects are matched by name.

    Returns:
        An array of shape (...). It is JAX if either argument is, and otherwise NumPy in double
        precision.

    Examples:
        If every affinity is 1, the density over three bins is 2 everywhere:

        >>> import bayesda, numpy as np
        >>> np.exp(bayesda.log_prob([[0.2, 0.3, 0.5]], np.ones((3, 3))))
        array([2.])
    """
    in_jax = any_jax(x, affinity)
    names = axis_names(affinity)[1]
    matrix = _checked_affinity(affinity)
    logs = _checked_logs(x, names)
    if logs.shape[-1:] != matrix.shape[:1]:
        raise ValueError(f"x has shape {logs.shape}, but affinity has {len(matrix)} bins")
    return log_density(*as_floats(logs, matrix)) if in_jax else in_double(log_density, logs, matrix)


def sample(key: jax.Array, affinity: TableLike, n: int) -> jax.Array:
    """Draw histograms from the paper's mixture, equation (8).

    It works under ``jit`` (with ``n`` static), ``vmap`` and ``grad``.

    Args:
        key: A JAX random key.
        affinity: The positive matrix Λ, of shape (N, N).
        n: The number of histograms.

    Returns:
        An array of shape (n, N), in JAX's current precision. Each row sums to 1.

    Examples:
        >>> import bayesda, jax
        >>> bayesda.sample(jax.random.key(0), [[1, 0.5], [0.5, 1]], 100).shape
        (100, 2)
    """
    check_whole("n", n, least=0)
    return draw(key, *as_floats(_checked_affinity(affinity)), int(n))


def _checked_logs(x: TableLike, names: Names | None) -> np.ndarray | Array:
    """Return the logs of some rows. NumPy takes them if it can, since XLA flushes tiny shares."""
    if is_traced(x):
        return jnp.log(*as_floats(x))
    given = cast(np.ndarray, x)
    shape = np.shape(given)
    table = as_histograms(np.reshape(given, (-1, shape[-1])) if len(shape) > 2 else x, "x")
    table = following(table, names, "x")
    values = table.dense()
    if not values.all():
        row, column = np.argwhere(values == 0)[0]
        raise ValueError(
            f"x: {table.place(row, column)} is zero, where density (8) is not defined. "
            "Fit.log_likelihood handles zeros"
        )
    logs = (np.log(values) - np.log(values.max(axis=1, keepdims=True))).reshape(*shape[:-1], -1)
    return logs.astype(as_floats(given)[0].dtype) if any_jax(x) else logs


def _checked_affinity(affinity: TableLike) -> np.ndarray | Array:
    in_jax = any_jax(affinity)
    matrix = as_floats(affinity)[0] if in_jax else as_doubles(in_one_order(affinity))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"affinity must be a square matrix, but has shape {matrix.shape}")
    if not is_traced(matrix):
        values = np.asarray(matrix)
        is_bad = ~np.isfinite(values) | (values <= 0)
        if is_bad.any():
            i, j = np.argwhere(is_bad)[0]
            raise ValueError(
                f"affinity[{i}, {j}] is {values[i, j]}; it must be positive and finite"
            )
    return matrix
