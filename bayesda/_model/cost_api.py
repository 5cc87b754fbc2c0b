"""``bayesda.ground_cost``."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bayesda._base.arrays import any_jax, as_doubles, is_traced
from bayesda._base.errors import check_choice, check_flag
from bayesda._base.limits import check_bins
from bayesda._model import ground_cost as on_host
from bayesda._model.ground_cost import AboveOne
from bayesda._tables.matrix_names import in_one_order

if TYPE_CHECKING:
    import jax
    import pandas as pd


def ground_cost(
    affinity: ArrayLike, *, above_one: AboveOne = "rescale", closure: bool = True
) -> "np.ndarray | jax.Array | pd.DataFrame":
    """The cost of moving mass between bins, as a fit derives it from Λ.

    It works under ``jit``, ``vmap`` and ``grad``. There a bad entry gives NaN.

    Args:
        affinity: Λ, of shape (N, N), or draws of it, of shape (..., N, N). Its diagonal is not
            used.
        above_one: ``"rescale"`` or ``"clip"`` affinities above 1.
        closure: Replace each cost by the shortest path, which makes a metric of a symmetric Λ.

    Returns:
        The same shape. A JAX array gives a JAX array, a DataFrame a DataFrame, and anything else
        NumPy in double precision.
    """
    check_choice("above_one", above_one, ("rescale", "clip"))
    check_flag("closure", closure)
    if not any_jax(affinity) and hasattr(affinity, "columns"):
        return _named(affinity, above_one, closure)
    if any_jax(affinity):
        from bayesda._base.precision import as_floats
        from bayesda._model import traced_cost

        (array,) = as_floats(affinity)
        _check(array)
        return traced_cost.ground_cost(array, above_one, bool(closure))
    values = as_doubles(affinity)
    _check(values)
    costs = np.empty(values.shape)
    for draw in np.ndindex(values.shape[:-2]):
        costs[draw] = on_host.ground_cost(values[draw], above_one=above_one, closure=closure)
    return costs


def _named(frame: "pd.DataFrame", above_one: AboveOne, closure: bool) -> "pd.DataFrame":
    import pandas as pd

    cost = ground_cost(in_one_order(frame).to_numpy(), above_one=above_one, closure=closure)
    return pd.DataFrame(cost, frame.columns, frame.columns)


def _check(affinity: "np.ndarray | jax.Array") -> None:
    if affinity.ndim < 2 or affinity.shape[-1] != affinity.shape[-2] or not affinity.shape[-1]:
        raise ValueError(f"affinity must end in a square matrix, but has shape {affinity.shape}")
    check_bins(affinity.shape[-1])
    if not is_traced(affinity):
        values = np.asarray(affinity)
        for at in np.argwhere(~np.isfinite(values) | (values < 0))[:1]:
            raise ValueError(
                f"affinity{at.tolist()} is {values[tuple(at)]}; it must be finite and not negative"
            )
