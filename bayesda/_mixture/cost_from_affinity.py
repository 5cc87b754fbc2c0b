"""Turn the affinities Λ into the cost of moving mass between bins."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bayesda._base.arrays import any_jax, as_doubles, is_traced
from bayesda._base.errors import as_flag, check_choice
from bayesda._base.limits import check_bins
from bayesda._mixture.parameters import FLOOR, from_pairs, pairs
from bayesda._tables.checks import in_one_order
from bayesda._transport.shortest_paths import shortest_paths

if TYPE_CHECKING:
    import jax
    import pandas as pd

AboveOne: TypeAlias = Literal["rescale", "clip"]

#: Rescaling leaves the largest affinity here, so that distinct bins stay a positive cost apart.
CEILING = 0.99


def cost_of(
    affinity: np.ndarray, above_one: AboveOne = "rescale", closure: bool = True
) -> np.ndarray:
    """Return −log λ, made non-negative and, with ``closure``, a metric."""
    cost = direct_cost(affinity, above_one)
    return shortest_paths(cost) if closure else cost


def without_levels(affinity: np.ndarray, stretch: float = 1.0) -> np.ndarray:
    """Take each bin's level out of log λ, by least squares, and stretch the rest round its mean.

    A bin that mixes with all others alike says little, and would be a short cut between any two.
    No pair is lifted above the ceiling, since rescaling would then move every cost.
    """
    i, j = pairs(len(affinity))
    logs = np.log(affinity[i, j])
    sums = np.log(affinity).sum(axis=1)
    levels = (sums - sums.mean()) / max(len(affinity) - 2, 1)
    residuals = logs - logs.mean() - levels[i] - levels[j]
    return from_pairs(np.minimum(np.exp(logs.mean() + stretch * residuals), CEILING))


def at_strength(cost: np.ndarray, used: np.ndarray, strength: float) -> np.ndarray:
    """Return the weighted mean of a flat cost of 1, and a cost that is scaled to a mean of 1.

    A bin that no fitted row held is as far from each other bin as the furthest two used bins are.
    If the cost is a metric, so is the result.
    """
    is_move = ~np.eye(len(cost), dtype=bool)
    is_learned = is_move & np.outer(used, used)
    learned = cost[is_learned]
    relative = np.where(is_learned, cost, learned.max()) / learned.mean() if learned.any() else 1.0
    return np.asarray((strength * relative + (1 - strength)) * is_move)


def direct_cost(affinity: np.ndarray, above_one: AboveOne) -> np.ndarray:
    """Return the cost before its closure, in NumPy or JAX, whichever ``affinity`` is in.

    ``"rescale"`` divides the affinities by one factor if the largest is too large. ``"clip"``
    treats those above 1 as 1, which merges their bins, as the paper does.
    """
    xp = affinity.__array_namespace__()
    diagonal = np.eye(len(affinity), dtype=bool)
    cost = -xp.log(xp.maximum(affinity, FLOOR))
    if above_one == "rescale":
        cost += xp.maximum(0.0, -math.log(CEILING) - xp.where(diagonal, math.inf, cost).min())
    return xp.where(diagonal, 0.0, xp.maximum(cost, 0.0))


def ground_cost(
    affinity: ArrayLike, *, above_one: AboveOne = "rescale", closure: bool = True
) -> "np.ndarray | jax.Array | pd.DataFrame":
    """Return the cost of moving mass between bins, as a fit derives it from Λ.

    It works under ``jit``, ``vmap`` and ``grad``. There a bad entry gives NaN.

    Args:
        affinity: Λ, of shape (N, N), or draws of it, of shape (..., N, N). Its diagonal is not
            used.
        above_one: ``"rescale"`` or ``"clip"`` affinities above 1.
        closure: Replace each cost by the shortest path, which makes a metric of a symmetric Λ.

    Returns:
        The same shape. A JAX array gives a JAX array, a DataFrame a DataFrame, and anything else
        NumPy in double precision.

    Examples:
        The cost is −log λ, except that the first bin reaches the last more cheaply by a detour:

        >>> import bayesda
        >>> bayesda.ground_cost([[1, 0.5, 0.01], [0.5, 1, 0.5], [0.01, 0.5, 1]]).round(2)
        array([[0.  , 0.69, 1.39],
               [0.69, 0.  , 0.69],
               [1.39, 0.69, 0.  ]])
    """
    check_choice("above_one", above_one, ("rescale", "clip"))
    closure = as_flag("closure", closure, default=True)
    if not any_jax(affinity) and hasattr(affinity, "columns"):
        return _named(affinity, above_one, closure)
    if any_jax(affinity):
        from bayesda._base.precision import as_floats

        (array,) = as_floats(affinity)
        _check(array)
        return _in_jax()(array, above_one, closure)
    values = as_doubles(affinity)
    _check(values)
    costs = np.empty(values.shape)
    for draw in np.ndindex(values.shape[:-2]):
        costs[draw] = cost_of(values[draw], above_one, closure)
    return costs


def _named(frame: "pd.DataFrame", above_one: AboveOne, closure: bool) -> "pd.DataFrame":
    """Return the cost of a DataFrame of affinities, under the same names."""
    import pandas as pd

    cost = ground_cost(in_one_order(frame).to_numpy(), above_one=above_one, closure=closure)
    return pd.DataFrame(cost, frame.columns, frame.columns)


def _check(affinity: "np.ndarray | jax.Array") -> None:
    if affinity.ndim < 2 or affinity.shape[-1] != affinity.shape[-2] or not affinity.shape[-1]:
        raise ValueError(f"affinity must end in a square matrix, but has shape {affinity.shape}")
    check_bins(affinity.shape[-1])
    if not is_traced(affinity):
        values = np.asarray(affinity)
        is_bad = ~np.isfinite(values) | (values < 0)
        if is_bad.any():
            at = np.argwhere(is_bad)[0]
            raise ValueError(
                f"affinity{at.tolist()} is {values[tuple(at)]}; it must be finite and not negative"
            )


@functools.cache
def _in_jax() -> "Callable[[jax.Array, AboveOne, bool], jax.Array]":
    """Return the jitted function from a batch of Λ to costs. A bad entry spoils its matrix."""
    import jax
    import jax.numpy as jnp

    from bayesda._transport import jax_shortest_paths

    def cost(affinity: jax.Array, above_one: AboveOne, closure: bool) -> jax.Array:
        direct = jnp.asarray(direct_cost(affinity, above_one))  # type: ignore[arg-type]
        sound = ((affinity >= 0) & (affinity < jnp.inf)).all()
        closed = jax_shortest_paths.shortest_paths(direct) if closure else direct
        return closed * jnp.where(sound, 1, jnp.nan)

    each = jnp.vectorize(cost, excluded={1, 2}, signature="(n,n)->(n,n)")
    return jax.jit(each, static_argnums=(1, 2))
