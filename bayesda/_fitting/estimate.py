"""The record that goes from a method into ``Fit``, and from there into a model's file."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from bayesda._base.arrays import read_only
from bayesda._base.limits import check_memory
from bayesda._base.progress import track
from bayesda._base.threads import spans
from bayesda._fitting.pair_tests import PairTests
from bayesda._fitting.recipe import Recipe
from bayesda._metric.ground_costs import Coordinates, CostMatrix, FlatCost, GroundCost
from bayesda._mixture.cost_from_affinity import AboveOne, at_strength, cost_of, without_levels
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.parameters import (
    among_used,
    from_pairs,
    is_flat,
    over_all_bins,
    pairs,
    position,
)
from bayesda._mixture.sharpening import Sharpening

# What a method learns of the bins: the affinity λᵢⱼ of each pair. It comes in two forms.
#
# ``AffinityMatrix`` holds all of Λ, and the ground cost is derived from it. ``PointAffinities`` is
# for a wide table. It holds a point for each bin, and there it is λ = exp(−cost) that is derived.
# The two have the same methods, so the rest of the package seldom asks which it has.
#
# Throughout, ``i``, ``j`` and ``bins`` are arrays of bin numbers.

_MOST_SHOWN = 100
#: Under a flat cost, the plans and the vectors are those of a cost of this strength.
_STRENGTH_FOR_TIES = 0.01
#: The closest pairs of a wide fit are looked for among this many at a time.
_BLOCK_PAIRS = 2**21


@dataclasses.dataclass(frozen=True, eq=False)
class AffinityMatrix:
    """Λ over all the bins, and the options that turn it into a ground cost."""

    matrix: np.ndarray
    above_one: AboveOne
    closure: bool
    #: The default's strength of the cost, from 0 to 1. Under other methods the cost is −log λ.
    strength: float | None = None
    #: Whether the bins' levels are taken out of Λ before it becomes a cost.
    ignores_levels: bool = False
    #: A draw's factor on what is then left, which stands for the doubt in the prior's spread.
    stretch: float = 1.0

    def __post_init__(self) -> None:
        read_only(self.matrix)

    @classmethod
    def of_used_bins(cls, affinity: np.ndarray, used: np.ndarray, recipe: Recipe) -> Self:
        """Extend a method's Λ from the used bins to all the bins."""
        matrix = over_all_bins(affinity, used)
        return cls(
            matrix,
            recipe.options["above_one"],
            recipe.options["closure"],
            None,
            recipe.ignores_levels,
        )

    @classmethod
    def from_options(cls, matrix: np.ndarray, options: Mapping[str, Any]) -> Self:
        """Give a Λ over all the bins the cost that a fit's options record."""
        strength, ignores_levels = options.get("strength"), "cost_ignores_levels" in options
        return cls(matrix, options["above_one"], options["closure"], strength, ignores_levels)

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the affinity of each bin of ``i`` with the matching bin of ``j``."""
        return np.asarray(self.matrix[i, j])

    def among(self, bins: np.ndarray) -> np.ndarray:
        """Return the matrix of the affinities among some bins."""
        return self.matrix[np.ix_(bins, bins)]

    def ground_cost(self, used: np.ndarray) -> GroundCost:
        """Work out the cost. With the closure, that takes N³ steps."""
        if self.strength == 0:
            faint = at_strength(cost_of(self.matrix), used, _STRENGTH_FOR_TIES)
            return FlatCost(CostMatrix(faint, is_metric=True))
        matrix = self.matrix
        if self.ignores_levels:
            matrix = over_all_bins(without_levels(among_used(matrix, used), self.stretch), used)
        cost = cost_of(matrix, self.above_one, self.closure)
        if self.strength is not None:
            cost = at_strength(cost, used, self.strength)
        return CostMatrix(cost, self.closure, used)

    def unweakened(self, cost: GroundCost, bins: np.ndarray) -> np.ndarray:
        """Return the costs among some bins as Λ has them, given the ``ground_cost``."""
        is_plain = self.strength is None and not self.ignores_levels
        return cost.among(bins) if is_plain else cost_of(self.among(bins))

    @property
    def is_flat(self) -> bool:
        """Whether all pairs of used bins have the same affinity."""
        return is_flat(self.matrix)

    @property
    def tested(self) -> np.ndarray:
        """The bins whose pairs are tested, which here is all of them."""
        return np.arange(len(self.matrix))

    @property
    def shown(self) -> np.ndarray:
        """The bins that pictures and ArviZ get, which here is all of them."""
        return self.tested

    def candidate_pairs(self, top: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return some pairs of bins, in no order, that include the ``top`` closest."""
        return pairs(len(self.matrix))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that a model's file holds beside those of its cost."""
        return {"affinity": self.matrix}

    def to_draw(self) -> dict[str, np.ndarray]:
        """Return the little that has to be kept of a draw."""
        draw = {"affinity": self.matrix[pairs(len(self.matrix))]}
        return draw if self.strength is None else draw | {"strength": np.array([self.strength])}

    def from_draw(self, draw: Mapping[str, np.ndarray]) -> Self:
        """Rebuild a draw from the arrays of ``to_draw``."""
        strength = draw["strength"].item() if "strength" in draw else None
        stretch = draw["stretch"].item() if "stretch" in draw else 1.0
        matrix = from_pairs(draw["affinity"])
        return dataclasses.replace(self, matrix=matrix, strength=strength, stretch=stretch)

    def between_in_draws(
        self, draws: Mapping[str, np.ndarray], i: np.ndarray, j: np.ndarray
    ) -> np.ndarray:
        """Return ``between`` for every draw, with the axes (chain, draw, pair)."""
        return draws["affinity"][..., position(i, j, len(self.matrix))]


@dataclasses.dataclass(frozen=True, eq=False)
class PointAffinities:
    """The affinities exp(−cost) of bins that have coordinates."""

    cost: Coordinates
    #: The bins whose pairs are tested. They are those that most rows hold, commonest first.
    tested: np.ndarray

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        """All of Λ, which is built only on request."""
        return read_only(self.among(np.arange(len(self.cost))))

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the affinity of each bin of ``i`` with the matching bin of ``j``."""
        return np.exp(-self.cost.between(i, j))

    def among(self, bins: np.ndarray) -> np.ndarray:
        """Return the matrix of the affinities among some bins."""
        return np.exp(-self.cost.among(bins))

    def ground_cost(self, used: np.ndarray) -> Coordinates:
        """Return the cost, which is already known."""
        return self.cost

    def unweakened(self, cost: GroundCost, bins: np.ndarray) -> np.ndarray:
        """Return the costs among some bins. A cost of coordinates is never weakened."""
        return cost.among(bins)

    @property
    def is_flat(self) -> bool:
        """Whether all the used bins are equally far apart, which is so if they have no axes."""
        return not self.cost.points.size

    @property
    def shown(self) -> np.ndarray:
        """The commonest bins, which are all that pictures and ArviZ get."""
        return self.tested[:_MOST_SHOWN]

    def candidate_pairs(self, top: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the ``top`` closest pairs of bins, in no order, or else all the pairs."""
        if top is not None:
            return _closest_pairs(self.cost, top)
        count = len(self.cost) * (len(self.cost) - 1) // 2
        check_memory(100 * count, f"Listing {count:,} pairs", "Pass top=, or max_q=")
        return pairs(len(self.cost))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that a model's file holds beside those of its cost."""
        return {"common": self.tested}

    def to_draw(self) -> dict[str, np.ndarray]:
        """Return the little that has to be kept of a draw."""
        return {"places": self.cost.table.astype(np.float32)}

    def from_draw(self, draw: Mapping[str, np.ndarray]) -> Self:
        """Rebuild a draw from the arrays of ``to_draw``."""
        return dataclasses.replace(self, cost=Coordinates(draw["places"].astype(float)))

    def between_in_draws(
        self, draws: Mapping[str, np.ndarray], i: np.ndarray, j: np.ndarray
    ) -> np.ndarray:
        """Return ``between`` for every draw, with the axes (chain, draw, pair)."""
        tables = draws["places"]
        values = np.empty((*tables.shape[:2], len(i)))
        for at in np.ndindex(tables.shape[:2]):
            values[at] = self.from_draw({"places": tables[at]}).between(i, j)
        return values


Affinities: TypeAlias = AffinityMatrix | PointAffinities


def _closest_pairs(cost: Coordinates, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the closest pairs of bins, without holding the costs of all the pairs at once.

    With lᵢ = sᵢ + |xᵢ|², a squared cost is lᵢ + lⱼ − 2 xᵢ·xⱼ. That is one matrix product, which is
    taken a block of bins at a time.
    """
    bins, ones = len(cost), np.ones(len(cost))
    lengths = cost.table[:, 0] + np.sum(cost.points**2, axis=1)
    left = np.column_stack([-2 * cost.points, lengths, ones])
    right = np.column_stack([cost.points, ones, lengths])
    best = np.zeros((3, 0))  # A column for each pair: its squared cost, i and j.
    limit = np.inf
    with track("Closest pairs", bins) as advance:
        for rows in spans(bins, _BLOCK_PAIRS // bins):
            squares = left[rows] @ right[rows.start :].T
            i, j = np.divmod(np.flatnonzero(squares < limit), squares.shape[1])
            found = np.array([squares[i, j], i + rows.start, j + rows.start])[:, i < j]
            best = np.hstack([best, found])
            if best.shape[1] > count:
                best = best[:, np.argpartition(best[0], count)[:count]]
                limit = best[0].max(initial=0)
            advance(rows.stop - rows.start)
    return best[1].astype(int), best[2].astype(int)


# The record that a method returns.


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
