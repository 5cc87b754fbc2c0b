"""Check the user's choice of solver, and its options."""

import os
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypedDict, Union, cast

import numpy as np

from bayesda._base.arrays import PREFERENCE, Backend, any_jax, is_traced, on_device, preferred
from bayesda._base.errors import as_flag, check_between, check_choice, check_whole
from bayesda._tables.histograms import DOUBLE_NOISE

if TYPE_CHECKING:
    import jax

Epsilon: TypeAlias = Union[float, "jax.Array", None]


#: The name of the parts of a solution that a backward pass may keep, under ``jax.checkpoint``.
KEPT = "solution"


class SolverOptions(TypedDict, total=False):
    """The solvers' options. ``backend`` is the exact solver's, and the rest are Sinkhorn's."""

    backend: Backend
    epsilon: Epsilon
    debias: bool
    tol: float
    max_iter: int


class SinkhornSettings(NamedTuple):
    """The options that are compiled into Sinkhorn's solver."""

    debias: bool = False
    tol: float = 5e-3  # error in the marginals, as a share of the mass that has to move
    max_iter: int = 20_000


class Solver(NamedTuple):
    """A solver and its options. It is hashable, so that it can be a static argument of ``jit``."""

    name: str
    backend: str = "auto"
    settings: SinkhornSettings | None = None  # Sinkhorn's
    metric: bool | None = None  # whether the cost is one, if that is known before it is traced
    noise: float = DOUBLE_NOISE  # of the caller's rows, which may since have been made doubles

    def for_rows(self, *noises: float) -> "Solver":
        """Return the same solver, for rows that were rounded to these relative precisions."""
        return self if self.settings else self._replace(noise=max(self.noise, *noises))


EXACT = Solver("exact")


def stays_on_device(solver: Solver, epsilon: Epsilon, *arrays: object) -> bool:
    """Return whether to solve in JAX, without first reading the arguments on the host."""
    return is_traced(epsilon, *arrays) or (
        solver.backend != "numba" and any(map(on_device, arrays))
    )


def is_final(values: "jax.Array") -> bool:
    """Return whether a result from JAX can be handed to the caller.

    One with a NaN that can be seen is worked out again on the host, which can say what is wrong.
    """
    return is_traced(values) or bool((values == values).all())


def choose_solver(solver: str, options: SolverOptions) -> tuple[Solver, Epsilon]:
    """Check the options. Return the solver, and apart from it ε, which may be traced."""
    if not options and solver == "exact" and PREFERENCE not in os.environ:
        return EXACT, None  # People call this in loops.
    check_choice("solver", solver, ("exact", "sinkhorn"))
    accepted = ("backend",) if solver == "exact" else ("epsilon", *SinkhornSettings._fields)
    unknown = [name for name in options if name not in accepted]
    if unknown:
        raise ValueError(
            f"solver {solver!r} has no option {unknown[0]!r}; it takes {', '.join(accepted)}"
        )
    options = cast(SolverOptions, {name: x for name, x in options.items() if x is not None})
    if solver == "exact":
        return Solver(solver, preferred(options.get("backend", "auto"))), None
    epsilon = options.get("epsilon")
    if epsilon is not None and not is_traced(epsilon):
        check_between("epsilon", np.asarray(epsilon).item() if any_jax(epsilon) else epsilon)
    settings = SinkhornSettings._make(
        options.get(*item) for item in SinkhornSettings._field_defaults.items()
    )
    settings = settings._replace(debias=as_flag("debias", settings.debias))
    check_between("tol", settings.tol, 0, 1)
    check_whole("max_iter", settings.max_iter)
    return Solver(solver, "jax", settings), epsilon
