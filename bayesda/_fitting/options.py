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


class Model(TypedDict, total=False):
    """What the posterior is."""

    prior: Prior | _Distribution | None
    bounded: bool
    sharpen: bool | Literal["auto"]


class Search(Model, total=False):
    """How EM looks for its highest mode."""

    start: Start
    restarts: int | None
    backend: Literal["auto", "numba", "jax"]


class Sampling(Search, total=False):
    """How many draws are made, and what is kept of them."""

    chains: int
    draws: int
    dense_mass: bool
    log_likelihood: bool


class EM(Search, Stopping, total=False):
    """``search`` asks for the search among modes, with the default number of ``restarts``."""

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
    sharpen="auto",
    backend="auto",
)
SAMPLING_DEFAULTS = Sampling(
    chains=4,
    draws=500,
    prior=DEFAULT_PRIOR,
    bounded=False,
    sharpen="auto",
    dense_mass=True,
    log_likelihood=False,
    start=DEFAULT_MEDIAN,
    restarts=None,
    backend="auto",
)


def sharpened_defaults(method: str, typical_affinity: float) -> Nuts:
    """A method's defaults that differ on sharpened rows, where the posterior has one mode.

    The prior is narrower, since three tokens say little of how far below the rest a small λ lies.
    """
    prior = Prior(typical_affinity, spread=1.0)
    defaults = Nuts(prior=prior, start=typical_affinity, bounded=True)
    if method == "nuts":
        # A step is so cheap that a dense mass matrix would take most of the time. The larger number
        # of draws keeps chance out of the many R-hats.
        defaults |= Nuts(dense_mass=False, warmup=200, draws=1000)
    return defaults
