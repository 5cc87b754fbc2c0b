"""A method and a scale, and the metric that they make of a problem."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesda._fitting.methods import METHODS
from bayesda._fitting.problem import Problem
from bayesda._fitting.record import Outcome
from bayesda._metric.bins import Bins
from bayesda._metric.metric import Metric
from bayesda._model.affinity import from_pairs, pairs, with_unused
from bayesda._model.ground_cost import AboveOne, ground_cost
from bayesda._model.places import Places
from bayesda._model.scales import Scale, ScaleName, scale_arrays


class Recipe(NamedTuple):
    """The scale changes what is moved and, but for ``"coordinates"``, never Λ."""

    method: str
    scale: ScaleName

    def __str__(self) -> str:
        return f"{self.method} on {self.scale}"


class Estimated(NamedTuple):
    """What a recipe found."""

    outcome: Outcome
    values: np.ndarray | Places  # the free affinities, over all bins, or what stands for them
    scale: Scale

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """As one draw."""
        if isinstance(self.values, Places):
            return {"places": self.values.table.astype(np.float32), **scale_arrays(self.scale)}
        return {"affinity": self.values, **scale_arrays(self.scale)}

    def metric(self, problem: Problem, above_one: AboveOne, closure: bool) -> Metric:
        """Turn Λ into a cost."""
        bins = Bins(problem.table.names, problem.table.unpooled)
        if isinstance(self.values, Places):
            return Metric(bins, self.scale, self.values, True)
        cost = ground_cost(from_pairs(self.values), above_one=above_one, closure=closure)
        return Metric(bins, self.scale, cost, bool(closure), problem.used)


def estimate(problem: Problem, recipe: Recipe, settings: Mapping[str, object]) -> Estimated:
    """Run the method with all its options, and fit the scale."""
    problem = problem.on_scale(recipe.scale)
    outcome = METHODS[recipe.method].run(problem, settings)
    found = outcome.affinity
    if not isinstance(found, Places):
        found = with_unused(found[pairs(len(found))], problem.used)
    return Estimated(outcome, found, problem.scale)
