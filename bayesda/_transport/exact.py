"""The exact distance as a differentiable JAX function, on either backend."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from bayesda._base.arrays import choose_backend
from bayesda._kernels.callback import host_call
from bayesda._tables.histograms import Histograms, noise_of
from bayesda._tables.scales import PreparedRows, to_shares
from bayesda._transport import jax_simplex
from bayesda._transport.cost import check_cost, is_hollow
from bayesda._transport.simplex import pairs
from bayesda._transport.solvers import Solver


class ExactOutput(NamedTuple):
    """An optimal plan, under the names that ott's solvers use.

    Attributes:
        primal_cost: The transport cost; NaN if the solver did not converge.
        matrix: The plan.
        f: The dual potential of each source.
        g: The dual potential of each target.
        converged: Whether the plan is optimal.
    """

    primal_cost: Float[Array, ""]
    matrix: Float[Array, "m n"]
    f: Float[Array, " m"]
    g: Float[Array, " n"]
    converged: Bool[Array, ""]

    @property
    def potentials(self) -> tuple[Array, Array]:
        """The two dual potentials, ``(f, g)``."""
        return self.f, self.g

    @property
    def reg_ot_cost(self) -> Array:
        """The same as ``primal_cost``, since nothing is regularised."""
        return self.primal_cost


def is_metric(cost: Float[Array, "m n"], solver: Solver) -> Bool[Array, ""]:
    """Return whether the cost is a metric, under which only ``a - b`` has to move."""
    if solver.metric is not None or cost.shape[0] != cost.shape[1]:
        return jnp.asarray(bool(solver.metric))
    cost, slack = jax.lax.stop_gradient(cost), 1 + 4 * jnp.finfo(cost.dtype).eps
    no_shortcut = jax.lax.map(lambda row: ((row[:, None] + cost) * slack >= row).all(), cost)
    return no_shortcut.all() & is_hollow(cost)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def distance(solver: Solver, a: Array, b: Array, cost: Array, metric: Array) -> Float[Array, ""]:
    """Return the EMD between two histograms that sum to 1, or NaN if it did not converge."""
    return _dispatch(solver, _numba_value, lambda *x: _jax_solution(*x)[0], a, b, cost, metric)


@distance.defjvp
def _distance_jvp(solver: Solver, primals: Any, tangents: Any) -> tuple[Array, Array]:
    out = solve(solver, *primals)
    return out.primal_cost, _first_order(out, *tangents[:3])


def _first_order(out: ExactOutput, da: Array, db: Array, dcost: Array) -> Array:
    """Return the change in the distance, given small changes in the histograms and the cost.

    The duals are its gradient in the histograms, and the plan is its gradient in the cost.
    """
    return jnp.sum(out.f * da) + jnp.sum(out.g * db) + jnp.sum(out.matrix * dcost)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def solve(solver: Solver, a: Array, b: Array, cost: Array, metric: Array) -> ExactOutput:
    """Return the distance with its plan and its dual potentials."""
    value, plan, duals, metric = _dispatch(
        solver, _numba_solution, _jax_solution, a, b, cost, metric
    )
    # c-transforms extend the duals to the bins that take no part.
    allowed = jnp.isfinite(cost)
    capped = jnp.where(
        allowed, cost, 2 * sum(cost.shape) * jnp.abs(cost).max(where=allowed, initial=0)
    )
    f = jnp.where(jnp.isfinite(duals).any(), jnp.min(capped - duals, axis=1), 0)
    g = jnp.where(jnp.isfinite(duals), duals, jnp.min(capped - f[:, None], axis=0))
    g = jnp.where(metric, -f, g) if len(a) == len(b) else g
    spoil = jnp.where(jnp.isnan(value), jnp.nan, 1)
    return ExactOutput(value, plan * spoil, f * spoil, g * spoil, ~jnp.isnan(value))


@solve.defjvp
def _solve_jvp(solver: Solver, primals: Any, tangents: Any) -> tuple[ExactOutput, ExactOutput]:
    """Differentiate the solution along its basis.

    While the basis stays optimal, the plan is linear in the masses, and the duals in the cost.
    """
    out = solve(solver, *primals)
    (da, db, dcost) = tangents[:3]
    plan, f, g, cost = jax.lax.stop_gradient((out.matrix, out.f, out.g, primals[2]))
    m, n = cost.shape
    slack = jnp.minimum(cost - f[:, None] - g, jnp.finfo(cost.dtype).max)
    parent, below = _spanning_tree(jnp.where(plan > 0, -jnp.inf, slack))
    nodes = jnp.arange(m + n)
    arcs = jnp.minimum(nodes, parent)[1:], jnp.maximum(nodes, parent)[1:] - m
    sign = jnp.where(nodes < m, 1, -1)
    # An arc carries the net supply below it, and a dual sums the costs above it, signs alternating.
    signed = (below * sign * sign[:, None])[:, 1:].astype(cost.dtype)
    flows = jnp.matmul(jnp.concatenate([da, db]), signed, precision="highest")
    duals = jnp.matmul(signed, dcost[arcs], precision="highest")
    return out, ExactOutput(
        _first_order(out, da, db, dcost),
        jnp.zeros_like(cost).at[arcs].add(flows),
        duals[:m],
        duals[m:],
        np.zeros((), jax.dtypes.float0),  # type: ignore[arg-type]
    )


def _spanning_tree(weights: Float[Array, "m n"]) -> tuple[Int[Array, " V"], Bool[Array, "V V"]]:
    """Grow Prim's tree from node 0. The nodes are the rows, followed by the columns.

    Return each node's parent, and whether each node is at or below each other.
    """
    m, n = weights.shape
    apart = [jnp.full((k, k), jnp.inf, weights.dtype) for k in (m, n)]
    weights = jnp.block([[apart[0], weights], [weights.T, apart[1]]])
    nodes = jnp.arange(m + n)

    def join(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        best, parent, below = state
        node = jnp.where(below.diagonal(), jnp.inf, best).argmin()
        below = below.at[node].set(below[parent[node]] | (nodes == node))
        nearer = (weights[node] < best) & ~below.diagonal()
        return jnp.where(nearer, weights[node], best), jnp.where(nearer, node, parent), below

    start = weights[0], jnp.zeros_like(nodes), jnp.diag(nodes == 0)
    return jax.lax.fori_loop(1, m + n, join, start)[1:]


def _dispatch(solver: Solver, numba: Any, pure: Any, *problem: Array) -> Any:
    """Call one of two backends' functions.

    Traced data has no device until the program is lowered, so the choice is made for each platform.
    """
    branches = {
        "numba": functools.partial(numba, solver),
        "jax": functools.partial(pure, solver),
    }
    on_cpu, elsewhere = (
        branches[choose_backend(solver.backend, x)] for x in ("cpu", "accelerator")
    )
    if on_cpu is elsewhere:
        return on_cpu(*problem)
    return jax.lax.platform_dependent(*problem, cpu=on_cpu, default=elsewhere)


def _jax_solution(
    solver: Solver, a: Array, b: Array, cost: Array, metric: Array
) -> tuple[Array, ...]:
    whole = functools.partial(jax_simplex.solve, noise=solver.noise)
    difference = functools.partial(jax_simplex.solve_difference, noise=solver.noise)
    if solver.metric is not None or len(a) != len(b):
        return *(difference if solver.metric else whole)(a, b, cost), metric
    return *jax.lax.cond(metric, difference, whole, a, b, cost), metric


# The host finds out for itself what it needs to know of the cost. So on a CPU nothing reads
# ``is_metric``'s result, and XLA leaves out its N³ steps.


def _numba_value(solver: Solver, a: Array, b: Array, cost: Array, _: Array) -> Array:
    return host_call(functools.partial(_on_host, solver, whole=False), [()], a, b, cost)[0]


def _numba_solution(solver: Solver, a: Array, b: Array, cost: Array, _: Array) -> tuple[Array, ...]:
    solve = functools.partial(_on_host, solver, whole=True)
    shapes = [(), cost.shape, b.shape]
    return *host_call(solve, shapes, a, b, cost), jnp.asarray(bool(solver.metric))


def _on_host(
    solver: Solver, a: np.ndarray, b: np.ndarray, cost: np.ndarray, *, whole: bool
) -> list[np.ndarray]:
    """Solve over whatever leading axes ``vmap`` has added, preparing each cost once."""
    batch = np.broadcast_shapes(a.shape[:-1], b.shape[:-1], cost.shape[:-2])
    (m, n) = cost.shape[-2:]
    a, b = (np.broadcast_to(x, (*batch, x.shape[-1])).astype(np.float64) for x in (a, b))
    results = [np.empty((*batch, *shape)) for shape in [(), (m, n), (n,)][: 3 if whole else 1]]
    found: tuple[np.ndarray, ...]
    for index in np.ndindex(cost.shape[:-2]):
        at = (
            *(k if size > 1 else slice(None) for k, size in zip(index, cost.shape, strict=False)),
            ...,
        )
        p, q = (x.reshape(-1, x.shape[-1]) for x in (a[at], b[at]))
        prepared = check_cost(cost[index], metric=solver.metric, sources=int(np.count_nonzero(p)))
        prepared = prepared.for_rows(solver.noise, noise_of(cost))  # Rows share the cost's type.
        if whole:
            found = pairs.plans(to_shares(p), to_shares(q), prepared)
        else:
            found = (
                pairs.aligned(PreparedRows(Histograms(p)), PreparedRows(Histograms(q)), prepared),
            )
        for result, part in zip(results, found, strict=True):
            result[at] = part.reshape(result[at].shape)
    return results
