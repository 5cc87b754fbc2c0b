"""All that a fit found, as plain data."""

import dataclasses
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesda._fitting.record import Json
from bayesda._inference.blocks import Encoding
from bayesda._metric.metric import Metric
from bayesda._model.affinity import is_flat
from bayesda._posterior.draws import Draws
from bayesda._posterior.evidence import Evidence

NOT_TUNED = np.zeros(0, np.uint64)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """What ``Fit`` presents, and ``schema`` saves."""

    metric: Metric
    fitted: np.ndarray | None  # Λ, unless the metric has places
    used: np.ndarray  # which bins some fitted row held; only they have a component
    common: np.ndarray | None  # if it has, the bins that are tested and drawn, commonest first
    method: str
    reason: str
    converged: bool
    trace: np.ndarray
    n_samples: int
    options: dict[str, Any]  # as ``plain`` leaves them
    warnings: tuple[str, ...]
    diagnostics: dict[str, Any]  # likewise
    draw_arrays: Mapping[str, np.ndarray]  # each with axes (chain, draw, ...)
    evidence: Evidence | None  # comes with the draws
    prior_draws: np.ndarray | None  # of the free affinities, for a posterior
    tuned_on: np.ndarray  # a fingerprint of each row whose label chose the recipe

    def __post_init__(self) -> None:
        for array in (self.fitted, self.trace, *self.draw_arrays.values()):
            if array is not None:
                array.flags.writeable = False

    @functools.cached_property
    def affinity(self) -> np.ndarray:
        """Λ, built if need be."""
        if self.fitted is not None:
            return self.fitted
        built = np.exp(-self.metric.ground_cost)
        built.flags.writeable = False
        return built

    @property
    def flat(self) -> bool:
        """Whether all bins are equally far apart."""
        return self.method == "constant" if self.fitted is None else is_flat(self.fitted)

    def among_common(self, most: int) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
        """The bins' names, Λ and costs: all of them or, with places, the commonest's."""
        if self.common is None:
            return self.metric.bins.names, self.affinity, self.metric.ground_cost
        cost = self.metric.among(bins := self.common[:most])
        return tuple(self.metric.bins.names[k] for k in bins), np.exp(-cost), cost

    @property
    def encoding(self) -> Encoding:
        """How the fitted rows were read."""
        options = self.options
        return Encoding(options["likelihood"], options["zeros"], options["resolution"])

    @property
    def draws(self) -> Draws | None:
        """The draws, if there are any."""
        rule = self.options["above_one"], self.options["closure"]
        return Draws(self.draw_arrays, self.metric, *rule) if self.draw_arrays else None


def plain(value: object) -> Json:
    """A choice as JSON's types, so that it can be saved and shares nothing with the caller."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {str(name): plain(x) for name, x in value.items()}
    if isinstance(value, list | tuple):
        return [plain(x) for x in value]
    if hasattr(value, "arg_constraints") or type(value).__module__.startswith("numpyro"):
        return _numpyro(value)
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    return np.asarray(value).tolist()


def _numpyro(value: object) -> Json:
    """A distribution, a transform or a constraint, with whatever it was made from."""
    made_from = inspect.signature(type(value).__init__).parameters
    names = [*getattr(value, "arg_constraints", ()), *made_from]
    names = ["base_dist" if name == "base_distribution" else name for name in names]
    parts = {name: plain(getattr(value, name)) for name in names if hasattr(value, name)}
    return {"distribution" if hasattr(value, "log_prob") else "type": type(value).__name__, **parts}
