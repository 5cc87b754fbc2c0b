"""The table of ``fit``'s methods. All that the rest of the package knows of one is in its record.

To add a method, write a function from a ``Problem`` to an ``Estimate``, and list it in ``METHODS``.
The command line reads this table for its help, so a method imports its numerics when it runs.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from bayesda._base.errors import check_whole
from bayesda._base.limits import MAX_BINS
from bayesda._fitting.options import EM_DEFAULTS, SAMPLING_DEFAULTS, LiteralEM, Nuts, Rank

if TYPE_CHECKING:
    from bayesda._fitting.estimate import Estimate
    from bayesda._fitting.problem import Problem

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
_Options = TypeVar("_Options")


class Method(NamedTuple, Generic[_Options]):
    """One way to estimate Λ."""

    run: Callable[["Problem", _Options], "Estimate"]
    defaults: _Options  # a TypedDict, with every option that it takes
    description: str  # ends "Affinities between bins were estimated …"; formatted with the options
    on_dask: bool = True
    has_posterior: bool = False  # the others get their draws by resampling
    fits_likelihood: bool = False  # so a predictive check is a fair test of it
    likelihood: str = "auto"  # what likelihood="auto" means to it
    slow: bool = False  # shows progress unless asked not to
    most_in_matrix: float = math.inf  # past so many bins, it gives coordinates

    def is_wide(self, bins: int) -> bool:
        """Whether it fits so many bins with no N × N matrix."""
        return bins > self.most_in_matrix


def _correlation(problem: "Problem", _: object) -> "Estimate":
    from bayesda._closed_forms.correlation import correlation_affinity

    affinity = correlation_affinity(problem.log_ratios)[problem.used][:, problem.used]
    return problem.estimate(affinity).updated(options={"unrelated": math.exp(-1)})


def _profiles(problem: "Problem", _: object) -> "Estimate":
    from bayesda._closed_forms.moments import profile_affinity

    return problem.estimate(profile_affinity(problem.moments()))


def _moments(problem: "Problem", _: object) -> "Estimate":
    return problem.estimate(problem.moments())


def _coordinates(problem: "Problem", options: Rank) -> "Estimate":
    from bayesda._closed_forms.coordinates import MOST_AXES

    if (rank := options["dimensions"]) is not None:
        check_whole("dimensions", rank)
        if rank > (most := min(MOST_AXES, len(problem.used))):
            raise ValueError(f"dimensions can be at most {most} here, not {rank}")
    found = problem.in_coordinates(rank)
    return found.updated(options={"dimensions": found.space.cost.embedding.shape[1]})


def _constant(problem: "Problem", _: object) -> "Estimate":
    import numpy as np

    if problem.survey.wide:
        return problem.in_coordinates(rank=0)
    return problem.estimate(np.exp(np.eye(problem.used.sum()) - 1))


def _on_mixture(name: str) -> Callable[["Problem", Any], "Estimate"]:
    """A function of ``mixture_methods``, which imports JAX."""
    return lambda *x: getattr(import_module("bayesda._fitting.mixture_methods"), name)(*x)


_MIXTURE = "a restricted Dirichlet mixture"
METHODS: dict[str, Method[Any]] = {
    "correlation": Method(_correlation, {}, "from their correlations on the log-ratio scale"),
    "profiles": Method(_profiles, {}, "from the similarity of their co-occurrence profiles"),
    "coordinates": Method(
        _coordinates,
        Rank(dimensions=None),
        "from their coordinates in {dimensions} dimensions of a truncated decomposition of the "
        "table",
        most_in_matrix=0,
    ),
    "constant": Method(_constant, {}, "as one constant", most_in_matrix=MAX_BINS),
    "blend": Method(_on_mixture("blend"), {}, f"from second moments and {_MIXTURE} together"),
    "moments": Method(_moments, {}, "from the second moments of their shares"),
    "em": Method(
        _on_mixture("em"),
        EM_DEFAULTS,
        f"as the posterior mode of {_MIXTURE}, by EM",
        fits_likelihood=True,
    ),
    "em-literal": Method(
        _on_mixture("literal_em"),
        LiteralEM(start=0.01, tol=1e-6, max_iter=100),
        "by the paper's algorithm as printed",
        on_dask=False,
        likelihood="proportions",
    ),
    "nuts": Method(
        _on_mixture("nuts"),
        Nuts(**SAMPLING_DEFAULTS, warmup=500, target_accept=0.85, max_tree_depth=10),
        f"as the posterior mean of {_MIXTURE}, by the No-U-Turn sampler",
        on_dask=False,
        has_posterior=True,
        fits_likelihood=True,
        slow=True,
    ),
    "laplace": Method(
        _on_mixture("laplace"),
        SAMPLING_DEFAULTS,
        f"from a Laplace approximation to the posterior of {_MIXTURE}",
        on_dask=False,
        has_posterior=True,
        fits_likelihood=True,
    ),
}
#: What holds of ``"auto"`` before it has chosen among the closed forms.
AUTO = METHODS["profiles"]._replace(most_in_matrix=500)
#: The ``method`` of a fit whose Λ came from ``Fit.with_affinity``. It cannot be asked of ``fit``.
GIVEN_NAME = "given"


def method_of(name: str) -> Method[Any]:
    """The record for a fit's ``method``."""
    if name == GIVEN_NAME:
        return Method(_constant, {}, "by a model of the user's own")
    return METHODS[name]


def with_posterior() -> list[str]:
    """The names of the methods that give a posterior."""
    return [name for name, method in METHODS.items() if method.has_posterior]


def no_draws(method: str) -> str:
    """What to say when draws are asked of a fit that has none."""
    methods = " or ".join(map(repr, with_posterior()))
    return f"method {method!r} gives no posterior; add resamples=200, or use {methods}"
