"""The table of ``fit``'s methods, with the types and the defaults of their options.

The command line reads this table for its help, so this module imports no numerical library. To add
a method, list it here, and give ``estimators`` the function that runs it.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, Protocol, TypeAlias, TypedDict

from bayesda._base.limits import MAX_BINS
from bayesda._mixture.prior import DEFAULT_MEDIAN, DEFAULT_PRIOR, Prior

MethodName: TypeAlias = Literal[
    "auto",
    "correlation",
    "profiles",
    "coordinates",
    "constant",
    "moments",
    "em",
    "em-literal",
    "nuts",
    "laplace",
]


class _Array(Protocol):
    """A NumPy array, a JAX array or a DataFrame."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class _Distribution(Protocol):
    """A NumPyro distribution."""

    @property
    def batch_shape(self) -> tuple[int, ...]: ...


Start: TypeAlias = float | Literal["moments"] | Sequence[Sequence[float]] | _Array


class ModelOptions(TypedDict, total=False):
    """The options that say what the posterior is. ``numpyro_model`` takes only these."""

    prior: Prior | _Distribution | None
    bounded: Annotated[bool, "Keep λ within (0, 1], as sharpened fits do."]
    sharpen: bool | Literal["auto"]


class MethodOptions(ModelOptions, total=False):
    """Every method's own options, which docs/options.md describes.

    One that is annotated with a line of help is also a flag of ``bayesda fit``.
    """

    # For EM, and for the search among modes with which a posterior begins.
    start: Start
    tol: Annotated[float, "Stop EM below this gain, in nats a row."]
    max_iter: Annotated[int, "The most iterations."]
    search: Annotated[bool, "EM: search thoroughly for the best mode."]
    restarts: Annotated[int | None, "More starts of EM, to find a higher mode."]
    backend: Literal["auto", "numba", "jax"]
    # For a posterior.
    chains: Annotated[int, "Posterior: the number of chains (4)."]
    draws: Annotated[int, "Posterior: draws a chain."]
    dense_mass: Annotated[bool, "Posterior: use the full curvature."]
    log_likelihood: bool
    # For NUTS.
    warmup: Annotated[int, "NUTS: warm-up iterations a chain."]
    target_accept: Annotated[float, "NUTS: raise this to avoid divergences."]
    max_tree_depth: int
    # For coordinates.
    dimensions: Annotated[int | None, "Give each bin this many coordinates."]


class Method(NamedTuple):
    """What the rest of the package needs to know of one way to estimate Λ."""

    #: It completes "Affinities between bins were estimated …", and may name options in braces.
    description: str
    #: Every option that the method takes, with its default.
    defaults: MethodOptions
    #: Whether its Λ comes from a formula, and so is not the parameter of a fitted mixture.
    is_closed_form: bool = False
    #: Whether it maximises or samples the likelihood, so that a predictive check is a fair test.
    fits_likelihood: bool = False
    #: Whether it gives draws of its own. The other methods get theirs by resampling.
    has_posterior: bool = False
    runs_on_dask: bool = True
    #: What ``likelihood="auto"`` means to it.
    likelihood: str = "auto"
    #: Past this many bins it gives each bin coordinates, and builds no N × N matrix.
    most_in_matrix: float = math.inf

    def is_wide(self, bins: int) -> bool:
        """Return whether it would fit so many bins with coordinates."""
        return bins > self.most_in_matrix


_MIXTURE = "a restricted Dirichlet mixture"
_POSTERIOR_DEFAULTS = MethodOptions(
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

METHODS = {
    "auto": Method(
        "from their co-occurrence profiles and their correlations on the log-ratio scale",
        {},
        is_closed_form=True,
        most_in_matrix=500,
    ),
    "correlation": Method(
        "from their correlations on the log-ratio scale", {}, is_closed_form=True
    ),
    "profiles": Method(
        "from the similarity of their co-occurrence profiles", {}, is_closed_form=True
    ),
    "coordinates": Method(
        "from their coordinates in {dimensions} dimensions of a truncated decomposition of the "
        "table",
        MethodOptions(dimensions=None),
        is_closed_form=True,
        most_in_matrix=0,
    ),
    "constant": Method("as one constant", {}, is_closed_form=True, most_in_matrix=MAX_BINS),
    "moments": Method("from the second moments of their shares", {}, is_closed_form=True),
    "em": Method(
        f"as the posterior mode of {_MIXTURE}, by EM",
        MethodOptions(
            prior=DEFAULT_PRIOR,
            start=DEFAULT_MEDIAN,
            tol=1e-9,
            max_iter=2000,
            restarts=None,
            search=False,
            bounded=False,
            sharpen="auto",
            backend="auto",
        ),
        fits_likelihood=True,
    ),
    "em-literal": Method(
        "by the paper's algorithm as printed",
        MethodOptions(start=0.01, tol=1e-6, max_iter=100),
        runs_on_dask=False,
        likelihood="proportions",
    ),
    "nuts": Method(
        f"as the posterior mean of {_MIXTURE}, by the No-U-Turn sampler",
        _POSTERIOR_DEFAULTS | MethodOptions(warmup=500, target_accept=0.85, max_tree_depth=10),
        fits_likelihood=True,
        has_posterior=True,
        runs_on_dask=False,
    ),
    "laplace": Method(
        f"from a Laplace approximation to the posterior of {_MIXTURE}",
        _POSTERIOR_DEFAULTS,
        fits_likelihood=True,
        has_posterior=True,
        runs_on_dask=False,
    ),
}

#: Every value that ``Fit.method`` can have. Two of them cannot be asked of ``fit``: ``"given"``
#: comes from ``Fit.with_affinity``, and ``"blend"`` is found only in saved models.
METHODS_OF_FITS = METHODS | {
    "given": Method("by a model of the user's own", {}),
    "blend": Method(f"from second moments and {_MIXTURE} together", {}, is_closed_form=True),
}


def sharpened_defaults(method: str, typical_affinity: float) -> MethodOptions:
    """Return the defaults that differ on sharpened rows, where the posterior has one mode."""
    defaults = MethodOptions(prior=Prior(typical_affinity), start=typical_affinity, bounded=True)
    if method == "nuts":
        # A step is so cheap that a dense mass matrix would take most of the time. The larger number
        # of draws keeps chance out of the many R-hats.
        defaults |= MethodOptions(dense_mass=False, warmup=200, draws=1000)
    return defaults


def no_mixture(method: str) -> str:
    """Return what to say when a likelihood is asked of a closed form."""
    return (
        f"method {method!r} fits no mixture, and so has no likelihood. For one, use method='em'. "
        "To judge a distance, use bayesda.evaluate, or score a later step of a Pipeline"
    )


def no_draws(method: str) -> str:
    """Return what to say when draws are asked of a fit that has none."""
    others = " or ".join(repr(name) for name, other in METHODS.items() if other.has_posterior)
    return f"method {method!r} gives no posterior; add resamples=200, or use {others}"
