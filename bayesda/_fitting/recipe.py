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
from bayesda._model.scales import LogRatios, Scale, ScaleName, scale_from


class Recipe(NamedTuple):
    """The two are independent: the scale changes what is moved, and never Λ."""

    method: str
    scale: ScaleName

    def __str__(self) -> str:
        return f"{self.method} on {self.scale}"


class Estimated(NamedTuple):
    """What a recipe found."""

    outcome: Outcome
    values: np.ndarray  # the free affinities, over all bins
    scale: Scale

    def metric(self, problem: Problem, above_one: AboveOne, closure: bool) -> Metric:
        """Turn Λ into a cost."""
        cost = ground_cost(from_pairs(self.values), above_one=above_one, closure=closure)
        bins = Bins(problem.table.names, problem.table.unpooled)
        return Metric(bins, self.scale, cost, bool(closure))


def estimate(problem: Problem, recipe: Recipe, settings: Mapping[str, object]) -> Estimated:
    """Run the method with all its options, and fit the scale."""
    outcome = METHODS[recipe.method].run(problem, settings)
    values = with_unused(outcome.affinity[pairs(len(outcome.affinity))], problem.used)
    fitted = recipe.scale == LogRatios.name
    return Estimated(
        outcome, values, problem.log_ratios.scale if fitted else scale_from(recipe.scale, {})
    )
