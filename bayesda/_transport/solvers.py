"""The user's choice of solver, as one function on a pair."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from bayesda._base.errors import check_between, check_choice, check_whole
from bayesda._base.precision import is_traced
from bayesda._transport import exact

Pair = Callable[[Array, Array], Array]


class Solver(NamedTuple):
    """Hashable, so that it can be a static argument."""

    name: str
    backend: str = "auto"
    settings: Any = None  # Sinkhorn's

    def bind(self, cost: Array, epsilon: Array | None) -> Pair:
        """Prepare the cost once. Return the distance between two rows, NaN for bad ones."""
        sound = ~(jnp.isnan(cost) | (cost == -jnp.inf)).any()
        cost = jnp.where(sound, cost, 0)
        if self.name == "exact":
            metric = exact.is_metric(cost)

            def solve(a: Array, b: Array) -> Array:
                return exact.distance(self.backend, a, b, cost, metric)
        else:
            from bayesda._transport import sinkhorn

            prepared = sinkhorn.prepare(cost, epsilon)
            sound &= prepared.epsilon > 0

            def solve(a: Array, b: Array) -> Array:
                return sinkhorn.distance(self.settings, a, b, prepared)

        def pair(a: Array, b: Array) -> Array:
            (a, a_sound), (b, b_sound) = normalise(a), normalise(b)
            return solve(a, b) * jnp.where(sound & a_sound & b_sound, 1, jnp.nan)

        return pair


def normalise(x: Array) -> tuple[Array, Array]:
    """Scale a row to sum to 1, and say if it was a histogram. If not, give a harmless one."""
    sound = (x >= 0).all() & (x.sum() > 0) & jnp.isfinite(x.sum())
    x = jnp.where(sound, x, 1)
    return x / x.sum(), sound


def choose_solver(solver: str, options: dict[str, Any]) -> tuple[Solver, Any]:
    """Check the options. Return the solver, and apart from it ε, which may be traced."""
    check_choice("solver", solver, ("exact", "sinkhorn"))
    accepted = ("backend",) if solver == "exact" else ("epsilon", "debias", "tol", "max_iter")
    for name in options.keys() - accepted:
        raise ValueError(
            f"solver {solver!r} has no option {name!r}; it takes {', '.join(accepted)}"
        )
    if solver == "exact":
        backend = options.get("backend", "auto")
        check_choice("backend", backend, ("auto", "numba", "jax"))
        return Solver(solver, backend), None
    from bayesda._transport.sinkhorn import Settings

    epsilon = options.get("epsilon")
    if epsilon is not None and not is_traced(epsilon):
        check_between("epsilon", epsilon.item() if isinstance(epsilon, jax.Array) else epsilon)
    settings = Settings(**{name: x for name, x in options.items() if name != "epsilon"})
    check_between("tol", settings.tol, 0, 1)
    check_whole("max_iter", settings.max_iter)
    return Solver(solver, settings=settings), epsilon
