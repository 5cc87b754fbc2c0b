"""The first step of a fit: check its arguments, before the table is read."""

import dataclasses
from collections.abc import Mapping
from typing import Literal, cast, get_args

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import as_flag, check_choice, check_seed, check_whole
from bayesda._fitting.methods import METHODS, MethodOptions, no_mixture
from bayesda._mixture.cost_from_affinity import AboveOne
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.prior import HierarchicalPrior
from bayesda._tables.labels import Labels
from bayesda._tables.scales import ScaleName


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """Every choice that shapes a fit. The fields begin as the arguments of ``bayesda.fit``.

    The second step settles the method and the scale, and completes ``options`` with the method's
    defaults. After it, the method ``"auto"`` is the recipe with two dials.
    """

    method: str
    options: MethodOptions
    encoding: Encoding
    scale: ScaleName | Literal["auto"] | None = None
    labels: Labels | None = None
    strata: Labels | None = None
    resamples: int | None = None
    sample_weight: TableLike | None = None
    top: int | None = None
    above_one: AboveOne = "rescale"
    closure: bool = True
    seed: int = 0
    progress: bool = False
    #: Whether the table is known to hold documents, so that its bins are words.
    holds_words: bool = False
    #: Whether labels have chosen a flat cost, in place of the strength that the table sets.
    has_flat_cost: bool = False

    # These explain the choices that were left to the fit.
    reason: str = ""
    #: The evidence, if labels chose the method and the scale, and their rows' fingerprints.
    tuning: dict[str, object] | None = None
    tuned_on: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint64))
    #: What cross-validation found, if there was any.
    held_out: Mapping[str, object] = dataclasses.field(default_factory=dict)

    @property
    def is_for_words(self) -> bool:
        """Whether "auto" is to use the recipe for words, whatever the table looks like."""
        is_known = self.scale == "tf-idf" or (self.scale == "auto" and self.holds_words)
        return self.method == "auto" and is_known

    @property
    def ignores_levels(self) -> bool:
        """Whether the cost leaves out the levels. Rows from the model keep the paper's cost."""
        sharpening = self.encoding.sharpening
        has_levels = isinstance(self.options.get("prior"), HierarchicalPrior)
        return has_levels and sharpening is not None and sharpening.changes_rows

    @property
    def most_in_matrix(self) -> float:
        """Past this many bins, each is to get coordinates, and no N × N matrix is built."""
        if self.is_for_words or "dimensions" in self.options:
            return 0
        return METHODS[self.method].most_in_matrix


def check(settings: Settings) -> Settings:
    """Refuse arguments that are unusable or that conflict. Let ``None`` stand for a default."""
    method = settings.method
    check_choice("method", method, METHODS)
    options = _without_nones(settings.options)
    has_dimensions = method == "auto" and "dimensions" in options
    _check_options("coordinates" if has_dimensions else method, options)
    if settings.scale is not None:
        check_choice("scale", settings.scale, ("auto", *get_args(ScaleName)))
    check_choice("above_one", settings.above_one, get_args(AboveOne))
    check_seed(settings.seed)
    if settings.labels is not None and method != "auto":
        raise ValueError(f"labels are for choosing the method, so it cannot also be {method!r}")
    if settings.labels is not None and has_dimensions:
        raise ValueError("labels are for choosing the method, so dimensions cannot also be given")
    if METHODS[method].is_closed_form and settings.encoding.given:
        raise ValueError(f"{settings.encoding.given[0]} cannot apply, because {no_mixture(method)}")
    if settings.resamples is not None:
        check_whole("resamples", settings.resamples, least=0)
    if settings.resamples and METHODS[method].has_posterior:
        raise ValueError(f"method {method!r} has draws of its own; for resamples, use method 'em'")
    settings = dataclasses.replace(
        settings,
        options=options,
        scale="auto" if method == "auto" and settings.scale is None else settings.scale,
        closure=as_flag("closure", settings.closure, default=True),
    )
    return _reconcile_sharpen(settings) if "sharpen" in METHODS[method].defaults else settings


def _without_nones(options: MethodOptions) -> MethodOptions:
    """Leave out the options that are ``None``, apart from ``prior``, where that means no prior.

    A name that no method knows stays in, so that it is refused.
    """
    optional = MethodOptions.__annotations__.keys() - {"prior"}
    given = {name: x for name, x in options.items() if x is not None or name not in optional}
    return cast(MethodOptions, given)


def _check_options(method: str, options: MethodOptions) -> None:
    """Refuse an option that the method does not take, and a flag that is not true or false."""
    defaults = METHODS[method].defaults
    for name, value in options.items():
        if name not in defaults:
            raise ValueError(f"method {method!r} has no option {name!r}; {_advice(method, name)}")
        if isinstance(defaults.get(name), bool):
            as_flag(name, value)


def _advice(method: str, option: str) -> str:
    """Say what a method does take or, if it takes nothing, which method has this option."""
    if METHODS[method].defaults:
        return f"it takes {', '.join(METHODS[method].defaults)}"
    for name, other in METHODS.items():
        if option in other.defaults:
            return f"try method {name!r}"
    return "nor has any other"


def _reconcile_sharpen(settings: Settings) -> Settings:
    """Settle ``sharpen``. By default it is true, unless an argument concerns only whole rows."""
    sharpen = settings.options.get("sharpen", "auto")
    is_auto = isinstance(sharpen, str) and sharpen == "auto"
    if not is_auto and (np.ndim(sharpen) or sharpen not in (True, False)):
        raise ValueError(f"sharpen must be 'auto', True or False, not {sharpen!r}")
    is_forced = not is_auto and bool(sharpen)
    # Sharpening starts from proportions, so asking for both is no conflict.
    is_harmless = is_forced and settings.encoding.likelihood == "proportions"
    given = [x for x in settings.encoding.given if not (is_harmless and x == "likelihood")]
    if is_forced and given:
        raise ValueError(
            f"{given[0]} is for rows that are read whole, so it cannot go with sharpen=True. Leave "
            "one of the two out"
        )
    sharpen = not given if is_auto else is_forced
    # Resamples allow for subjects under either encoding. Without them, only sharpening does.
    if settings.strata is not None and not (sharpen or settings.resamples):
        raise ValueError(
            "the likelihood of whole rows takes them to be independent, so subjects (strata) "
            f"cannot go with {given[0] if given else 'sharpen=False'}. Leave that out, or use "
            "method 'em' with resamples=200"
        )
    if settings.strata is not None and settings.options.get("log_likelihood"):
        raise ValueError(
            "log_likelihood=True cannot go with strata. To leave out one row would keep the rest "
            "of its subject in, so arviz.loo would favour a Λ that fits noise. The fit's summary "
            "gives the gain on held-out subjects"
        )
    reason = f"{given[0]} was given, so the rows were read whole" if is_auto and given else ""
    options = settings.options | MethodOptions(sharpen=sharpen)
    return dataclasses.replace(settings, options=options, reason=reason)
