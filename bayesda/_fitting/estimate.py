"""The one record that goes from a method to ``Fit``, and into a model's file."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from bayesda._draws.draws import Draws
from bayesda._draws.pair_tests import PairTests
from bayesda._metric.space import Space
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.sharpening import Sharpening

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    """All that a fit found, as plain data."""

    space: Space
    # A method gives those of these that it has.
    trace: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    failure: str | None = None  # why it did not converge
    cautions: tuple[str, ...] = ()
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # that it chose itself
    diagnostics: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    draw_arrays: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    prior_draws: np.ndarray | None = None  # of the free affinities, with axes (draw, pair)
    sharpening: Sharpening | None = None
    # ``fit`` adds these, and the rest of the options.
    method: str = ""
    reason: str = ""
    n_samples: int = 0
    pair_tests: PairTests | None = None  # before format version 4, only if there were draws

    def __post_init__(self) -> None:
        for array in (self.trace, *self.draw_arrays.values()):
            array.flags.writeable = False

    def updated(self, **changes: Any) -> Self:
        """A copy with other values for some fields."""
        return dataclasses.replace(self, **changes)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The cautions, and then any failure."""
        return (*self.cautions, *filter(None, [self.failure]))

    @property
    def current_pair_tests(self) -> PairTests | None:
        """The tests of pairs, unless they were made before format version 4."""
        return self.pair_tests if self.pair_tests and self.pair_tests.units else None

    @property
    def has_retired_reading(self) -> bool:
        """Whether it was sharpened in the way of format version 3, which no code now reads."""
        return bool(self.options.get("sharpen")) and self.sharpening is None

    @property
    def encoding(self) -> Encoding:
        """How the fitted rows were read."""
        options = self.options
        if self.has_retired_reading:
            raise ValueError(
                "this model was sharpened by an earlier bayesda, whose way of reading rows has "
                "been replaced. Its distances and draws still work. For its likelihood, "
                "responsibilities or predictive checks, fit it again"
            )
        return Encoding(
            options["likelihood"], options["zeros"], options["resolution"], self.sharpening
        )

    @property
    def draws(self) -> Draws | None:
        """The draws, if there are any."""
        if not self.draw_arrays:
            return None
        resampled = bool(self.options.get("resamples"))
        return Draws(
            self.draw_arrays,
            self.space,
            centred=self.options.get("centred_draws", False),
            resampled=resampled,
            widened=resampled and self.sharpening is None,
        )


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
