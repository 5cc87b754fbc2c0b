"""The public transport functions."""

import functools
from typing import TYPE_CHECKING, Literal, Unpack, cast

import numpy as np

from bayesda._base.arrays import TableLike, any_jax, is_traced
from bayesda._tables.checks import in_one_order
from bayesda._transport import on_host
from bayesda._transport.on_host import check_single, checked
from bayesda._transport.solvers import (
    Epsilon,
    Solver,
    SolverOptions,
    choose_solver,
    is_final,
    stays_on_device,
)

if TYPE_CHECKING:
    import jax


def emd(
    a: TableLike,
    b: TableLike,
    cost: TableLike,
    solver: Literal["exact", "sinkhorn"] = "exact",
    **options: Unpack[SolverOptions],
) -> "np.float64 | jax.Array":
    """Return the earth mover's distance from histogram ``a`` to histogram ``b``.

    It works under ``jit``, ``vmap`` and ``grad``, in all three arguments. There nothing can be
    raised, so bad input, or a solver that does not converge, gives NaN.

    Args:
        a: A histogram of shape (m,). It is scaled to sum to 1.
        b: A histogram of shape (n,). It is scaled in the same way.
        cost: A matrix of shape (m, n), whose entry ``[i, j]`` is the cost of moving a unit of mass
            from bin i to bin j. ``inf`` forbids a move. pandas objects are matched by name.
        solver: ``"exact"`` or ``"sinkhorn"``.
        **options: ``"exact"`` takes ``backend``: ``"numba"``, ``"jax"``, or ``"auto"`` for Numba
            unless the rows are on an accelerator. ``"sinkhorn"`` takes ``epsilon`` (in the cost's
            units), ``debias`` (return the Sinkhorn divergence), ``tol`` and ``max_iter``.

    Returns:
        The cost of the plan, or ``inf`` if there is none. It is a JAX array if any argument is
        one, and otherwise a NumPy double.

    Raises:
        ConvergenceError: The solver stopped short.

    Examples:
        A quarter of the mass has to move, at a cost of 2:

        >>> import bayesda
        >>> print(bayesda.emd([3, 1], [2, 2], [[0, 2], [2, 0]]))
        0.5
    """
    chosen, epsilon = choose_solver(solver, options)
    if chosen.backend != "jax":
        value = on_host.plain_distance(a, b, cost)
        if value is not None:
            return value
    return cast("np.float64 | jax.Array", _distances(a, b, cost, chosen, epsilon, single=True))


def pairwise_emd(
    a: TableLike,
    b: TableLike | None,
    cost: TableLike,
    solver: Literal["exact", "sinkhorn"] = "exact",
    *,
    progress: bool = False,
    **options: Unpack[SolverOptions],
) -> "np.ndarray | jax.Array":
    """Return ``emd`` from each row of ``a`` to each row of ``b``.

    Args:
        a: A table of shape (p, m), with one histogram in each row.
        b: A table of shape (q, n), or ``None`` for the distances within ``a``.
        cost: A matrix of shape (m, n), as for ``emd``.
        solver: ``"exact"`` or ``"sinkhorn"``.
        progress: Show progress on standard error.
        **options: The solver's own, as for ``emd``.

    Returns:
        An array of shape (p, q).

    Examples:
        >>> import bayesda
        >>> bayesda.pairwise_emd([[1, 0]], [[1, 1], [0, 1]], [[0, 2], [2, 0]])
        array([[1., 2.]])
    """
    return _distances(a, b, cost, *choose_solver(solver, options), single=False, progress=progress)


def transport_plan(a: TableLike, b: TableLike, cost: TableLike) -> "np.ndarray | jax.Array":
    """Return an optimal plan, whose entry ``[i, j]`` is the mass that goes from bin i to j.

    Named bins are in the cost's order or, if it has no names, in ``a``'s. It works under
    ``jit``, ``vmap`` and ``grad``, where bad input, or a problem with no plan, gives NaN.

    Args:
        a: A histogram of shape (m,). It is scaled to sum to 1.
        b: A histogram of shape (n,). It is scaled in the same way.
        cost: A matrix of shape (m, n), as for ``emd``.

    Returns:
        An array of shape (m, n), whose rows sum to ``a`` and whose columns sum to ``b``.

    Examples:
        >>> import bayesda
        >>> bayesda.transport_plan([3, 1], [2, 2], [[0, 2], [2, 0]])
        array([[0.5 , 0.25],
               [0.  , 0.25]])
    """
    if is_traced(a, b, cost):
        from bayesda._transport import in_jax

        return in_jax.plan(a, b, cost, choose_solver("exact", {})[0])
    return on_host.plan(*checked(a, b, cost))


def _distances(
    a: TableLike,
    b: TableLike | None,
    cost: TableLike,
    solver: Solver,
    epsilon: Epsilon,
    *,
    single: bool,
    progress: bool = False,
) -> "np.ndarray | jax.Array":
    """Solve in the caller's JAX program if need be, and otherwise on checked tables."""
    within = b is None and not single
    other, cost = (a, in_one_order(cost)) if within else (cast(TableLike, b), cost)
    if (
        solver.settings
        and solver.settings.debias
        and len(set(np.shape(cast(np.ndarray, cost)))) > 1
    ):
        raise ValueError("debias compares each histogram with itself, so the cost must be square")
    if stays_on_device(solver, epsilon, a, b, cost):
        from bayesda._transport import in_jax

        found = in_jax.distances(a, None if within else b, cost, solver, epsilon, single=single)
        if is_final(found):
            return found
    left, right, prepared = checked(a, other, cost)
    if single:
        check_single(len(left), len(right))
    solve = functools.partial(
        on_host.distances, left, None if within else right, prepared, solver, epsilon
    )
    given = [x for x in (a, b, cost) if any_jax(x)]
    if not given:
        values = solve(progress=progress)
        return values[0, 0] if single else values
    import jax.numpy as jnp

    dtype = np.float64 if jnp.result_type(float, *given) == np.float64 else np.float32
    values = solve(dtype=dtype, progress=progress)
    return jnp.asarray(values[0, 0] if single else values, dtype)
