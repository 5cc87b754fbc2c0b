"""``bayesda.solve_exact``: the exact solver behind ott's interface."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesda._base.arrays import Backend, is_traced
from bayesda._base.precision import as_floats
from bayesda._kernels.callback import check_reachable, lend_cores
from bayesda._transport import exact
from bayesda._transport.inputs import checked, matched
from bayesda._transport.one_pair import normalise
from bayesda._transport.solvers import Solver, choose_solver


def solve_exact(problem: Any, *, backend: Backend = "auto") -> exact.ExactOutput:
    """Solve an ott ``LinearProblem`` without regularisation, under ``jit`` and ``vmap`` too.

    The two sides must have the same total, which need not be 1; if they do not, ``converged``
    is false. The cost, the plan and the potentials can all be differentiated.
    """
    chosen = choose_solver("exact", {"backend": backend})[0].backend
    check_reachable(chosen)
    if not problem.is_balanced:
        raise ValueError("the exact solver takes balanced problems: tau_a and tau_b must be 1")
    a, b, cost = problem.a, problem.b, problem.geom.cost_matrix
    a, b = (
        x.dense()[0] if x and x.bins else y
        for x, y in zip(matched(a, b, cost), (a, b), strict=True)
    )
    lend_cores()
    if not is_traced(a, b, cost):
        checked(a, b, cost)
        if not np.isclose(a.sum(), b.sum(), rtol=1e-4, atol=0):
            raise ValueError(f"a sums to {a.sum():g} and b to {b.sum():g}; they must be equal")
    return _solve_exact(*as_floats(a, b, cost), chosen)


@jax.jit(static_argnames="backend")
def _solve_exact(a: jax.Array, b: jax.Array, cost: jax.Array, backend: str) -> exact.ExactOutput:
    (p, a_sound), (q, b_sound) = normalise(a), normalise(b)
    sound = a_sound & b_sound & (cost > -jnp.inf).all() & jnp.isclose(a.sum(), b.sum(), 1e-4, 0)
    cost = jnp.where(sound, cost, 0)
    out = exact.solve(Solver("exact", backend), p, q, cost, exact.is_metric(cost))
    total = jnp.where(sound, a.sum(), jnp.nan)
    value, plan = out.primal_cost * total, out.matrix * total
    return exact.ExactOutput(value, plan, out.f, out.g, out.converged & sound)
