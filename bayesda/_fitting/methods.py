"""``fit``'s options and its methods. Each is declared here, and only here.

``fit``, the estimator, the commands and the manual all read these tables. The commands need them
for their help, so this module imports no numerical library.
"""

import math
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, TypeAlias, TypedDict

from bayesda._base.limits import MAX_BINS
from bayesda._mixture.prior import DEFAULT_MEDIAN, DEFAULT_PRIOR, Prior

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

    from bayesda._base.arrays import Backend, TableLike
    from bayesda._mixture.cost_from_affinity import AboveOne
    from bayesda._tables.labels import Labels
    from bayesda._tables.scales import ScaleName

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


class ModelOptions(TypedDict, total=False):
    """The options that say what the posterior is. ``numpyro_model`` takes only these."""

    scale: Annotated[
        "ScaleName | Literal['auto'] | None",
        "How a row's bins are weighed: shares, roots, log-ratios, mixed, tf-idf or auto. By "
        "default auto for the default method and for sharpened rows, and otherwise shares.",
    ]
    top: Annotated[int | None, "Keep this many of the most abundant bins, and pool the rest."]
    strata: Annotated[
        "Labels | None",
        "Each row's subject. The tests of pairs, the draws and the tuning allow for subjects, and "
        "the fit remembers them.",
    ]
    sample_weight: Annotated[
        "TableLike | None", "A weight for each row. A weight of 2 counts the row twice."
    ]
    sharpen: Annotated[
        bool | Literal["auto"],
        "Fit three tokens from each sharpened row, and not whole rows as the paper does. That is "
        "the default, unless likelihood, zeros or resolution is given.",
    ]
    likelihood: Annotated[
        Literal["auto", "counts", "proportions"],
        "Read whole rows as counts (Dirichlet-multinomial) or as proportions (equation 8). With "
        "auto, they are counts if every entry is a whole number.",
    ]
    zeros: Annotated[
        float | None,
        "The share that stands for a zero in proportions. By default, half the least share.",
    ]
    resolution: Annotated[float | None, "Round each whole row to counts that total about this."]
    prior: Annotated[
        "Prior | Distribution | None",
        "The prior on each affinity. EM also takes None, for no prior. A posterior also takes "
        "a NumPyro distribution.",
    ]
    bounded: Annotated[bool, "Keep every affinity at or below 1."]


class FitOptions(ModelOptions, total=False):
    """Every option of ``fit``, with its type and its help."""

    labels: Annotated[
        "Labels | None",
        "A label for each row. The default method then chooses its cost and its scale by "
        "cross-validation.",
    ]
    resamples: Annotated[
        int | None,
        "Also fit this many resamples, which give intervals. 200 is usual. A posterior has draws "
        "of its own, and refuses this.",
    ]
    above_one: Annotated["AboveOne", "Whether to rescale or clip the affinities above 1."]
    closure: Annotated[bool, "Replace each cost by the shortest path, which makes a metric."]
    seed: Annotated[int, "The seed of the restarts and the draws."]
    progress: Annotated[bool | None, "Show progress on standard error. By default only NUTS does."]
    dimensions: Annotated[
        int | None, "Give each bin this many coordinates, up to 256. By default the table chooses."
    ]
    start: Annotated[
        "float | Literal['moments'] | TableLike", "EM's first Λ: a number, a matrix, or moments."
    ]
    tol: Annotated[
        float,
        "Stop EM when a step gains less than this, in nats a row. The literal algorithm stops when "
        "log λ changes by less.",
    ]
    max_iter: Annotated[int, "The most iterations of EM."]
    search: Annotated[bool, "Search for the highest mode of whole rows, as a posterior does."]
    restarts: Annotated[
        int | None,
        "The most hops between modes in each search, which by default is up to 120. Any number "
        "above 0 turns the search on.",
    ]
    backend: Annotated["Backend", "Where EM runs: numba on the CPU, jax on any device, or auto."]
    chains: Annotated[int, "The number of a posterior's chains."]
    draws: Annotated[int, "The number of draws in each chain."]
    dense_mass: Annotated[bool, "Use the posterior's whole curvature, and not only its diagonal."]
    log_likelihood: Annotated[
        bool, "Keep each row's log-likelihood, for arviz.loo. It cannot be used with subjects."
    ]
    warmup: Annotated[int, "The number of NUTS's warm-up iterations in each chain."]
    target_accept: Annotated[float, "NUTS's rate of acceptance. Raise it to avoid divergences."]
    max_tree_depth: Annotated[int, "The greatest depth of NUTS's trees."]


#: The options that are not one method's own, with their defaults.
GENERAL_DEFAULTS = FitOptions(
    scale=None,
    top=None,
    strata=None,
    sample_weight=None,
    likelihood="auto",
    zeros=None,
    resolution=None,
    labels=None,
    resamples=None,
    above_one="rescale",
    closure=True,
    seed=0,
    progress=None,
)
#: The help of each option.
HELP: dict[str, str] = {name: x.__metadata__[0] for name, x in FitOptions.__annotations__.items()}


class Method(NamedTuple):
    """What the rest of the package needs to know of one way to estimate Λ."""

    #: It completes "Affinities between bins were estimated …", and may name options in braces.
    description: str
    #: The method's own options, with their defaults.
    defaults: FitOptions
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
_POSTERIOR_DEFAULTS = FitOptions(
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
        FitOptions(dimensions=None),
        is_closed_form=True,
        most_in_matrix=0,
    ),
    "constant": Method("as one constant", {}, is_closed_form=True, most_in_matrix=MAX_BINS),
    "moments": Method("from the second moments of their shares", {}, is_closed_form=True),
    "em": Method(
        f"as the posterior mode of {_MIXTURE}, by EM",
        FitOptions(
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
        FitOptions(start=0.01, tol=1e-6, max_iter=100),
        runs_on_dask=False,
        likelihood="proportions",
    ),
    "nuts": Method(
        f"as the posterior mean of {_MIXTURE}, by the No-U-Turn sampler",
        _POSTERIOR_DEFAULTS | FitOptions(warmup=500, target_accept=0.85, max_tree_depth=10),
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


def sharpened_defaults(method: str, typical_affinity: float) -> FitOptions:
    """Return the defaults that differ on sharpened rows, where the posterior has one mode."""
    defaults = FitOptions(prior=Prior(typical_affinity), start=typical_affinity, bounded=True)
    if method == "nuts":
        # A step is so cheap that a dense mass matrix would take most of the time. The larger number
        # of draws keeps chance out of the many R-hats.
        defaults |= FitOptions(dense_mass=False, warmup=200, draws=1000)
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
