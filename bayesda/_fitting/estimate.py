"""The record that goes from a method into ``Fit``, and from there into a model's file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesda._base.arrays import read_only
from bayesda._fitting.affinities import Affinities
from bayesda._fitting.pair_tests import PairTests
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.sharpening import Sharpening


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    """All that a fit knows beyond its metric, as plain data."""

    # A method gives the first of these, and as many of the others as it has.

    affinities: Affinities
    #: The objective after each iteration.
    trace: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    #: Why the method did not converge, if it did not.
    failure: str | None = None
    #: Any other warnings.
    warnings: tuple[str, ...] = ()
    #: The options that the method chose for itself. The last step adds all the others.
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    diagnostics: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: Draws of the affinities and of the scale, and a sampler's statistics. Each array has the axes
    #: (chain, draw, ...).
    draws: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    #: Draws of the free affinities from the prior, with the axes (draw, pair).
    prior_draws: np.ndarray | None = None

    # The last step of ``fit`` adds these.

    method: str = ""
    reason: str = ""
    n_samples: int = 0
    sharpening: Sharpening | None = None
    #: A model that an early release saved has no tests.
    pair_tests: PairTests | None = None

    def __post_init__(self) -> None:
        for array in (self.trace, *self.draws.values()):
            read_only(array)

    @property
    def all_warnings(self) -> tuple[str, ...]:
        """The warnings, followed by the failure if there is one."""
        return self.warnings if self.failure is None else (*self.warnings, self.failure)

    @property
    def encoding(self) -> Encoding:
        """How the likelihood read the fitted rows."""
        options = self.options
        if has_retired_sharpening(options):
            raise ValueError(
                "this model was sharpened by an earlier bayesda, whose way of reading rows has "
                "been replaced. Its distances and draws still work. For its likelihood, "
                "responsibilities or predictive checks, fit it again"
            )
        return Encoding(
            options["likelihood"], options["zeros"], options["resolution"], self.sharpening
        )


def has_retired_sharpening(options: Mapping[str, object]) -> bool:
    """Return whether a saved model was sharpened in the way of format version 3."""
    return bool(options.get("sharpen")) and options["likelihood"] != "triples"
