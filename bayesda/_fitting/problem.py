"""A table made ready for fitting."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np

from bayesda._closed_forms.coordinates import coordinates, tf_idf, wide_log_ratios
from bayesda._closed_forms.correlation import LogRatioFit, fit_log_ratios
from bayesda._closed_forms.moments import moments
from bayesda._fitting.estimate import Estimate
from bayesda._metric.ground_cost import Coordinates, CostMatrix, GroundCost
from bayesda._metric.space import Bins, Space
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.ground_cost import AboveOne
from bayesda._mixture.parameters import Mixture
from bayesda._tables.scales import LogRatios, Scale, ScaleName, TfIdf, floor_below, scale_from
from bayesda._tables.survey import Survey
from bayesda._tables.table import Table

if TYPE_CHECKING:  # it brings JAX, which the closed forms do not need
    from bayesda._mixture.triples import Triples


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """All that a method is given, apart from its own options."""

    table: Table
    weights: np.ndarray | None  # ``None`` if every row counts once
    survey: Survey
    encoding: Encoding
    seed: int = 0
    progress: bool = False
    above_one: AboveOne = "rescale"
    closure: bool = True
    scale_name: ScaleName = "shares"
    triples: "Triples | None" = None  # all that the mixture reads of a sharpened table

    @property
    def used(self) -> np.ndarray:
        """Which bins ever hold mass. The others are left out of the fit."""
        return self.survey.used

    @functools.cached_property
    def log_ratios(self) -> LogRatioFit:
        """The log-ratio scale and the correlations on it, which a scale and a method both use."""
        return fit_log_ratios(self.table, self.weights, floor_below(self.survey.smallest))

    @functools.cached_property
    def log_ratio_scale(self) -> LogRatios:
        """The scale alone."""
        if self.survey.wide:
            return wide_log_ratios(self.table, self.weights, floor_below(self.survey.smallest))
        return self.log_ratios.scale

    @functools.cached_property
    def scale(self) -> Scale:
        """The scale of the recipe in hand."""
        if self.scale_name == TfIdf.name:
            return tf_idf(self.table, self.weights)
        fitted = self.scale_name == LogRatios.name
        return self.log_ratio_scale if fitted else scale_from(self.scale_name, {})

    def on_scale(self, name: ScaleName) -> "Problem":
        """The same problem for another recipe."""
        return self if name == self.scale_name else dataclasses.replace(self, scale_name=name)

    def moments(self) -> np.ndarray:
        """The closed-form Λ of the used bins."""
        return moments(self.survey.gram[np.ix_(self.used, self.used)])

    def estimate(self, affinity: np.ndarray) -> Estimate:
        """A method's result so far, from its Λ over the used bins."""
        fitted = Mixture(affinity, self.used).over_all_bins()
        return self._with(CostMatrix(None, self.closure, self.used, fitted, self.above_one))

    def in_coordinates(self, rank: int | None) -> Estimate:
        """The same, from coordinates of so many dimensions."""
        table, common = coordinates(self.table, self.weights, self.scale, rank)
        return self._with(Coordinates(table, self.used, common))

    def _with(self, cost: GroundCost) -> Estimate:
        space = Space(Bins(self.table.names, self.table.unpooled), self.scale, cost)
        space = dataclasses.replace(space, reading=self.table.reading or space.reading)
        return Estimate(space, sharpening=self.encoding.sharpening)
