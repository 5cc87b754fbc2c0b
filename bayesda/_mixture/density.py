"""Equation (8) of the paper, and its form for counts.

Component ``i`` is a Dirichlet whose parameters are row ``i`` of Λ. All have weight 1/N.
"""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, logsumexp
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
    cells = log_multiset(affinity, counts[..., None, :]).sum(axis=-1)
    return cells - log_multiset(affinity.sum(axis=1), counts.sum(axis=-1, keepdims=True))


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
