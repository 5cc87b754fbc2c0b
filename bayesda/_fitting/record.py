"""What a method of ``fit`` declares, and what it returns."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeAlias, TypeVar

if TYPE_CHECKING:
    import numpy as np

    from bayesda._fitting.problem import Problem
    from bayesda._model.places import Places

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"
_Options = TypeVar("_Options")


class Outcome(NamedTuple):
    """What a method found: Λ over the used bins, or places for all of them."""

    affinity: "np.ndarray | Places"
    settled: Mapping[str, object] = MappingProxyType({})  # choices that it made for itself
    trace: "np.ndarray | None" = None
    failure: str | None = None  # why it did not converge
    cautions: tuple[str, ...] = ()
    draws: "Mapping[str, np.ndarray]" = MappingProxyType({})  # each with axes (chain, draw, ...)
    prior_draws: "np.ndarray | None" = None  # with axes (draw, pair)
    diagnostics: Mapping[str, object] = MappingProxyType({})
    common: "np.ndarray | None" = None  # with places, the commonest bins


class Method(NamedTuple, Generic[_Options]):
    """All that the rest of the package knows of a method."""

    run: Callable[["Problem", _Options], Outcome]
    defaults: _Options  # a TypedDict, with every option that it takes
    on_dask: bool
    uncertainty: Literal["resampling", "posterior"] = "resampling"
    fits_likelihood: bool = False  # so a predictive check is a fair test of it
    likelihood: str = "auto"  # what likelihood="auto" means to it
    slow: bool = False  # shows progress unless asked not to
