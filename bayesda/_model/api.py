"""The model's public functions, which check their input wherever it can be read."""

from typing import Any

import jax
import numpy as np

from bayesda._base.arrays import any_jax, as_doubles, is_traced
from bayesda._base.errors import check_whole
from bayesda._base.precision import as_floats, in_double
from bayesda._model.mixture import draw, log_density
from bayesda._tables.checks import as_histograms
from bayesda._tables.matrix_names import axis_names, following, in_one_order


def log_prob(x: Any, affinity: Any) -> Any:
    """The log of density (8) at each row of ``x``. Works under ``jit``, ``vmap`` and ``grad``.

    Args:
        x: Histograms along the last axis. They are scaled to sum to 1, and must have no zeros.
        affinity: The positive (N, N) matrix Λ. Row ``i`` parameterises component ``i``. pandas
            objects are matched by name.

    Returns:
        One value a row: a JAX array if either argument is one, else NumPy in double precision.
    """
    in_jax = any_jax(x, affinity)
    affinity, names = _checked_affinity(affinity), axis_names(affinity)[1]
    if not is_traced(x):
        leading = np.shape(x)[:-1]
        table = as_histograms(np.reshape(x, (-1, np.shape(x)[-1])) if len(leading) > 1 else x, "x")
        table = following(table, names, "x")
        values = table.dense()
        for row, column in np.argwhere(values == 0)[:1]:
            raise ValueError(
                f"x: {table.place(row, column)} is zero, where density (8) is not defined. "
                "Fit.log_likelihood handles zeros"
            )
        x = x if any_jax(x) else values.reshape(*leading, -1)
    if np.shape(x)[-1:] != affinity.shape[:1]:
        raise ValueError(f"x has shape {np.shape(x)}, but affinity has {len(affinity)} bins")
    return log_density(*as_floats(x, affinity)) if in_jax else in_double(log_density, x, affinity)


def sample(key: jax.Array, affinity: Any, n: int) -> jax.Array:
    """Draw ``n`` histograms from density (8), in JAX's current precision.

    Works under ``jit`` (with ``n`` static), ``vmap`` and ``grad``.
    """
    check_whole("n", n, least=0)
    return draw(key, *as_floats(_checked_affinity(affinity)), int(n))


def _checked_affinity(affinity: Any) -> Any:
    if is_traced(affinity):
        (affinity,) = as_floats(affinity)
    elif not any_jax(affinity):
        affinity = as_doubles(in_one_order(affinity))
    if affinity.ndim != 2 or affinity.shape[0] != affinity.shape[1]:
        raise ValueError(f"affinity must be a square matrix, but has shape {affinity.shape}")
    if not is_traced(affinity):
        values = np.asarray(affinity)
        for i, j in np.argwhere(~np.isfinite(values) | (values <= 0))[:1]:
            raise ValueError(
                f"affinity[{i}, {j}] is {values[i, j]}; it must be positive and finite"
            )
    return affinity
