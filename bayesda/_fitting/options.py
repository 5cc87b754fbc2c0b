"""The types and defaults of the methods' own options, which docs/reference.md describes."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias, TypedDict

from bayesda._mixture.prior import DEFAULT_MEDIAN, DEFAULT_PRIOR, Prior


class _Array(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


class _Distribution(Protocol):
    """A NumPyro distribution."""

    @property
    def batch_shape(self) -> tuple[int, ...]: ...


Start: TypeAlias = float | Literal["moments"] | Sequence[Sequence[float]] | _Array


class Stopping(TypedDict, total=False):
    """When an iteration ends."""

    tol: float
    max_iter: int


class Search(TypedDict, total=False):
    """How EM looks for the highest mode."""

    prior: Prior | _Distribution | None
    start: Start
    restarts: int | None
    bounded: bool
    backend: Literal["auto", "numba", "jax"]


class Sampling(Search, total=False):
    """What a posterior is, and how much of it is kept."""

    chains: int
    draws: int
    dense_mass: bool
    log_likelihood: bool


class EM(Search, Stopping, total=False):
    """``search`` asks for the thorough search."""

    search: bool


class LiteralEM(Stopping, total=False):
    """The paper's algorithm as printed."""

    start: Start


class Nuts(Sampling, total=False):
    """As in NumPyro."""

    warmup: int
    target_accept: float
    max_tree_depth: int


class Rank(TypedDict, total=False):
    """How many coordinates a bin gets."""

    dimensions: int | None


class MethodOptions(EM, LiteralEM, Nuts, Rank, total=False):
    """Every method's own options."""


EM_DEFAULTS = EM(
    prior=DEFAULT_PRIOR,
    start=DEFAULT_MEDIAN,
    tol=1e-9,
    max_iter=2000,
    restarts=None,
    search=False,
    bounded=False,
    backend="auto",
)
SAMPLING_DEFAULTS = Sampling(
    chains=4,
    draws=500,
    prior=DEFAULT_PRIOR,
    bounded=False,
    dense_mass=True,
    log_likelihood=False,
    start=DEFAULT_MEDIAN,
    restarts=None,
    backend="auto",
)
