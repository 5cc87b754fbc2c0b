"""The list of ``fit``'s methods. To add one, write its file and name it here.

The command line reads this list for its help, so a method imports its numerics when it runs.
"""

from typing import Any, Literal, TypeAlias

from bayesda._fitting.methods import (
    blend,
    constant,
    coordinates,
    correlation,
    em,
    laplace,
    literal,
    moments,
    nuts,
    profiles,
)
from bayesda._fitting.record import Method

MethodName: TypeAlias = Literal[
    "auto",
    "correlation",
    "profiles",
    "coordinates",
    "constant",
    "blend",
    "moments",
    "em",
    "em-literal",
    "nuts",
    "laplace",
]

METHODS: dict[str, Method[Any]] = {
    "correlation": correlation.METHOD,
    "profiles": profiles.METHOD,
    "coordinates": coordinates.METHOD,
    "constant": constant.METHOD,
    "blend": blend.METHOD,
    "moments": moments.METHOD,
    "em": em.METHOD,
    "em-literal": literal.METHOD,
    "nuts": nuts.METHOD,
    "laplace": laplace.METHOD,
}


class MethodOptions(
    em.Options, literal.Options, nuts.Options, laplace.Options, coordinates.Options, total=False
):
    """Every method's own options."""


def with_posterior() -> list[str]:
    """The names of the methods that give a posterior."""
    return [name for name, method in METHODS.items() if method.uncertainty == "posterior"]


def no_draws(method: str) -> str:
    """What to say when draws are asked of a fit that has none."""
    methods = " or ".join(map(repr, with_posterior()))
    return f"method {method!r} gives no posterior; add resamples=200, or use {methods}"
