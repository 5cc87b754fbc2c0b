"""``bayesda.em``: the whole fit as a JAX function."""

import functools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Bool, Float

from bayesda._base.arrays import TableLike, any_jax, is_traced
from bayesda._base.errors import ConvergenceWarning, check_between, check_choice, check_whole, warn
from bayesda._base.precision import as_floats, in_double
from bayesda._mixture import e_step
from bayesda._mixture.density import to_affinity
from bayesda._mixture.em import Objective, Status, failure_message, in_jax, make_objective
from bayesda._mixture.encoding import Encoding, Proportions, log_shares
from bayesda._mixture.parameters import FLOOR, completed, first_affinity, pairs
from bayesda._mixture.prior import DEFAULT_MEDIAN, DEFAULT_PRIOR, Prior, check_prior
from bayesda._mixture.scoring import is_sound
from bayesda._mixture.xla_blocks import CountRuns, DeviceBlock, as_cells, as_runs
from bayesda._tables.checks import check_entries, wrap
from bayesda._tables.sampling import as_weights


class EMState(NamedTuple):
    """Where ``bayesda.em`` ended.

    Attributes:
        affinity: The (N, N) matrix Λ.
        objective: The log-likelihood plus the log-prior, in nats.
        n_iter: The number of iterations.
        converged: Whether it met the stopping rule.
    """

    affinity: Array
    objective: Array
    n_iter: Array
    converged: Array


def em(
    data: TableLike,
    weights: TableLike | None = None,
    likelihood: Literal["counts", "proportions"] = "counts",
    *,
    prior: Prior | None = DEFAULT_PRIOR,
    start: float | TableLike = DEFAULT_MEDIAN,
    zeros: float | None = None,
    tol: float = 1e-9,
    max_iter: int = 2000,
) -> EMState:
    """Fit Λ as ``fit(method="em", sharpen=False)`` does, with the whole loop inside JAX.

    It works under ``jit``, and under ``vmap`` over tables, weights or starts. There nothing can
    be raised: bad input gives NaN, and the caller must look at ``converged``. A table that is
    closed over, and not traced, is quicker, since equal counts can then share their work. The
    loop cannot be differentiated in reverse.

    Args:
        data: A table of shape (rows, N), with one histogram in each row.
        weights: A weight for each row, of shape (rows,). A row of weight zero is ignored, so it can
            be padding.
        likelihood: ``"counts"`` (Dirichlet-multinomial) or ``"proportions"`` (density (8)).
        prior: The prior on each affinity, or ``None``.
        start: The first Λ, or one value for all of it.
        zeros: The share that stands for a zero in proportions. By default, half the least
            positive share.
        tol: Stop when neither the last step nor the next gains this many nats a row.
        max_iter: The most iterations.

    Returns:
        A record of the ``affinity``, of shape (N, N), the ``objective``, ``n_iter`` and
        ``converged``. They are JAX arrays in the caller's precision if any argument is a JAX array,
        and otherwise NumPy in double precision.

    Examples:
        >>> import bayesda
        >>> table, _, _ = bayesda.synthetic_table(200)
        >>> state = bayesda.em(table)
        >>> state.affinity.shape, bool(state.converged)
        ((20, 20), True)
    """
    check_choice("likelihood", likelihood, ("counts", "proportions"))
    check_prior(prior)
    check_between("tol", tol)
    check_whole("max_iter", max_iter)
    if zeros is not None:
        check_between("zeros", zeros, 0, 1)
        if likelihood == "counts":
            raise ValueError("zeros applies to proportions; with counts a zero needs no value")
    given = [x for x in (data, weights, start) if any_jax(x)]
    *arrays, runs, bins = _checked(data, weights, start, likelihood)
    prior = prior and completed(prior, bins)
    fit = functools.partial(
        _fit, objective=make_objective(prior, float(tol), max_iter), zeros=zeros
    )
    if given:
        dtype = as_floats(*given)[0].dtype
        state, status = fit(*(jnp.asarray(x, dtype) for x in arrays), runs, likelihood)
    else:
        state, status = in_double(fit, *arrays, runs, likelihood)
    if not is_traced(status) and not state.converged:
        warn(str(failure_message(Status(int(status)), int(state.n_iter))), ConvergenceWarning)
    return state


def _checked(
    data: TableLike, weights: TableLike | None, start: float | TableLike, likelihood: str
) -> tuple[
    np.ndarray | Array, np.ndarray | Array, np.ndarray | Array, CountRuns | None, tuple[str, ...]
]:
    """Check whichever arguments are concrete, and the shapes of all. Tabulate concrete counts."""
    table, runs = None, None
    x: np.ndarray | Array
    if is_traced(data):
        x = jnp.asarray(data)
    else:
        table = wrap(data, "data")
        check_entries(table, "data", allow_empty=weights is not None)  # it may be padding
        x = table.dense()
    if x.ndim != 2 or min(x.shape) < 2:
        raise ValueError(f"data must have two or more rows and bins, but has shape {x.shape}")
    if table is not None and likelihood == "counts":
        (block,) = Encoding("counts").blocks(table, np.ones(len(x)), None, budget=2**62)
        runs = as_runs(block)  # type: ignore[arg-type]
    w: np.ndarray | Array
    if weights is None or not is_traced(weights):
        w = np.ones(len(x)) if weights is None else as_weights(weights, len(x), table, "weights")
    else:
        w = jnp.asarray(weights)
    if w.shape != (len(x),):
        raise ValueError(f"weights has shape {w.shape}, but data has {len(x)} rows")
    if table is not None and not is_traced(w):
        check_entries(table.take(np.flatnonzero(w)), "data")
    bins = tuple(map(str, range(x.shape[1]))) if table is None else table.names
    first = jnp.asarray(start) if is_traced(start) else first_affinity(start, bins)
    if first.shape not in ((), (x.shape[1],) * 2):
        raise ValueError(f"start has shape {first.shape}, but data has {x.shape[1]} bins")
    return x, w, first, runs, bins


@jax.jit(static_argnames="likelihood")
def _fit(
    x: Float[Array, "rows N"],
    weights: Float[Array, " rows"],
    start: Float[Array, "..."],
    runs: CountRuns | None,
    likelihood: str,
    *,
    objective: Objective,
    zeros: Float[ArrayLike, ""] | None,
) -> tuple[EMState, Array]:
    """Run EM in fixed shapes. Return the result, with NaN for bad input, and why it stopped."""
    counted = weights > 0
    used = ((x > 0) & counted[:, None]).any(axis=0)
    sound = (is_sound(x, likelihood == "counts") | ~counted).all()
    sound &= ((weights >= 0) & (weights < jnp.inf)).all() & (counted.sum() > 1) & (used.sum() > 1)
    sound &= ((start > 0) & (start < jnp.inf)).all()
    block = _block(jnp.where(counted[:, None], x, used), weights, used, runs, likelihood, zeros)

    # Shapes are fixed, so an unused bin stays in: at the floor, with its component switched off.
    both = used[:, None] & used
    offsets = jnp.where(used, jnp.log(len(used) / used.sum()), -jnp.inf).astype(x.dtype)
    if likelihood == "proportions":
        offsets += (~used).sum() * gammaln(jnp.asarray(FLOOR, x.dtype))
    objective = objective._replace(
        tolerance=objective.tolerance * weights.sum(), free=both[pairs(len(used))]
    )
    state = in_jax(
        lambda affinity: e_step.statistics(affinity, block, offsets),
        jnp.where(both, start, FLOOR),
        objective._replace(max_iter=jnp.where(sound, objective.max_iter, 0)),
    )
    spoil = jnp.where(sound, 1, jnp.nan)
    converged = sound & (state.status == Status.CONVERGED)
    affinity = to_affinity(state.point.theta) * spoil
    value = state.point.value * spoil
    return EMState(affinity, value, state.n_iter, converged), state.status


def _block(
    x: Float[Array, "rows N"],
    weights: Float[Array, " rows"],
    used: Bool[Array, " N"],
    runs: CountRuns | None,
    likelihood: str,
    zeros: Float[ArrayLike, ""] | None,
) -> DeviceBlock:
    """Lay the rows out for the E-step. ``runs`` are their counts, if those could be read."""
    if runs is not None:
        return runs._replace(level_count=runs.level_count.astype(x.dtype), weights=weights)
    if likelihood == "counts":
        return as_cells(x, weights)
    if zeros is None:
        shares = x / x.sum(axis=1, keepdims=True)
        zeros = shares.min(where=(shares > 0) & (weights > 0)[:, None], initial=1) / 2
    return Proportions(log_shares(x, zeros, used), weights)  # type: ignore[arg-type]
