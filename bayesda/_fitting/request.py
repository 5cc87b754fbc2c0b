"""The first step of a fit: check its arguments, before the table is read."""

from typing import NamedTuple, cast, get_args

import numpy as np

from bayesda._base.errors import as_flag, check_choice, check_seed, check_whole
from bayesda._fitting.methods import GENERAL_DEFAULTS, HELP, METHODS, FitOptions, no_mixture
from bayesda._mixture.cost_from_affinity import AboveOne
from bayesda._tables.scales import ScaleName


class Request(NamedTuple):
    """What the user has asked of a fit. The table has yet to settle each "auto"."""

    method: str
    #: All the general options, and those of the method's own that were given.
    options: FitOptions
    #: Whether the table is known to hold documents, so that its bins are words.
    holds_words: bool

    @property
    def is_for_words(self) -> bool:
        """Whether "auto" is to use the recipe for words, whatever the table looks like."""
        scale = self.options["scale"]
        is_known = scale == "tf-idf" or (scale == "auto" and self.holds_words)
        return self.method == "auto" and is_known

    @property
    def most_in_matrix(self) -> float:
        """Past this many bins, each is to get coordinates, and no N × N matrix is built."""
        if self.is_for_words or "dimensions" in self.options:
            return 0
        return METHODS[self.method].most_in_matrix


def check(method: str, given: FitOptions, *, holds_words: bool = False) -> Request:
    """Refuse arguments that are unusable or that conflict."""
    check_choice("method", method, METHODS)
    options = GENERAL_DEFAULTS | _without_nones(given)
    has_dimensions = method == "auto" and "dimensions" in options
    _check_own_options("coordinates" if has_dimensions else method, options)
    if options["scale"] is not None:
        check_choice("scale", options["scale"], ("auto", *get_args(ScaleName)))
    elif method == "auto":
        options["scale"] = "auto"
    check_choice("above_one", options["above_one"], get_args(AboveOne))
    check_seed(options["seed"])
    options["closure"] = as_flag("closure", options["closure"])
    if options["progress"] is None:
        options["progress"] = method == "nuts"
    if options["labels"] is not None and method != "auto":
        raise ValueError(f"labels are for choosing the method, so it cannot also be {method!r}")
    if options["labels"] is not None and has_dimensions:
        raise ValueError("labels are for choosing the method, so dimensions cannot also be given")
    if METHODS[method].is_closed_form and for_whole_rows(options):
        raise ValueError(f"{for_whole_rows(options)[0]} cannot apply, because {no_mixture(method)}")
    if options["resamples"] is not None:
        check_whole("resamples", options["resamples"], least=0)
    if options["resamples"] and METHODS[method].has_posterior:
        raise ValueError(f"method {method!r} has draws of its own; for resamples, use method 'em'")
    if "sharpen" in METHODS[method].defaults:
        options["sharpen"] = _will_sharpen(options)
    return Request(method, options, holds_words)


def for_whole_rows(options: FitOptions) -> list[str]:
    """Name the options that were given, among those that say how whole rows are read."""
    names = "likelihood", "zeros", "resolution"
    return [name for name in names if options.get(name) != GENERAL_DEFAULTS.get(name)]


def _without_nones(options: FitOptions) -> FitOptions:
    """Let ``None`` stand for a default, except in ``prior``, where it means no prior.

    A name that no method knows stays in, so that it is refused.
    """
    optional = HELP.keys() - {"prior"}
    given = {name: x for name, x in options.items() if x is not None or name not in optional}
    return cast(FitOptions, given)


def _check_own_options(method: str, options: FitOptions) -> None:
    """Refuse an option that the method does not take, and a flag that is not true or false."""
    defaults = METHODS[method].defaults
    for name, value in options.items():
        if name not in defaults and name not in GENERAL_DEFAULTS:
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


def _will_sharpen(options: FitOptions) -> bool:
    """Settle ``sharpen``. By default it is true, unless an argument concerns only whole rows."""
    sharpen = options.get("sharpen", "auto")
    is_auto = isinstance(sharpen, str) and sharpen == "auto"
    if not is_auto and (np.ndim(sharpen) or sharpen not in (True, False)):
        raise ValueError(f"sharpen must be 'auto', True or False, not {sharpen!r}")
    is_forced = not is_auto and bool(sharpen)
    # Sharpening starts from proportions, so asking for both is no conflict.
    is_harmless = is_forced and options["likelihood"] == "proportions"
    given = [x for x in for_whole_rows(options) if not (is_harmless and x == "likelihood")]
    if is_forced and given:
        raise ValueError(
            f"{given[0]} is for rows that are read whole, so it cannot go with sharpen=True. Leave "
            "one of the two out"
        )
    sharpen = not given if is_auto else is_forced
    # Resamples allow for subjects under either encoding. Without them, only sharpening does.
    if options["strata"] is not None and not (sharpen or options["resamples"]):
        raise ValueError(
            "the likelihood of whole rows takes them to be independent, so subjects (strata) "
            f"cannot go with {given[0] if given else 'sharpen=False'}. Leave that out, or use "
            "method 'em' with resamples=200"
        )
    if options["strata"] is not None and options.get("log_likelihood"):
        raise ValueError(
            "log_likelihood=True cannot go with strata. To leave out one row would keep the rest "
            "of its subject in, so arviz.loo would favour a Λ that fits noise. The fit's summary "
            "gives the gain on held-out subjects"
        )
    return sharpen
