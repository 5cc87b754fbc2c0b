"""The types of the options that several methods share."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias, TypedDict

from bayesda._model.prior import DEFAULT_MEDIAN, DEFAULT_PRIOR, Prior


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


SAMPLING = Sampling(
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
