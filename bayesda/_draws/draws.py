"""Carry the draws of Λ through to distances and neighbours."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np

from bayesda._base.arrays import TableLike, evenly_spaced
from bayesda._base.errors import check_between, check_whole
from bayesda._base.limits import check_memory
from bayesda._metric.metric import metric_of
from bayesda._metric.search.neighbours import request
from bayesda._metric.space import Space
from bayesda._mixture.parameters import Mixture
from bayesda._tables.histograms import Histograms
from bayesda._tables.scales import scale_arrays, scale_from

_CENTRING_DRAWS = 100
_MOST_WIDENING = 2.0  # a resample lacks a third of the rows, so it can overstate the bias by far


@dataclasses.dataclass(frozen=True, eq=False)
class Draws:
    """Draws of a fit's cost, and of its scale if that was fitted again."""

    arrays: Mapping[str, np.ndarray]  # each with axes (chain, draw, ...)
    space: Space  # of the whole fit
    centred: bool = False  # whether the draws of a distance are centred on the whole fit's
    resampled: bool = False  # whether they are refits, whose affinities are then centred too
    widened: bool = False  # whether the bias that centring takes out is added to their spread

    def __len__(self) -> int:
        return math.prod(self._shape)

    def of_pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The affinities of some pairs of different bins, with axes (chain, draw, pair)."""
        check_memory(16 * len(self) * len(i), f"The draws of {len(i):,} pairs", "Pass top=")
        draws = self.space.cost.affinity_draws(self.arrays, i, j)
        if not (self.centred and self.resampled and draws.size):
            return draws
        # Resampling adds noise, which pulls the strongest affinities down.
        estimates = self.space.cost.affinity_between(i, j)
        centred = draws / np.median(draws, axis=(0, 1)) * estimates
        highest = np.maximum(np.maximum(draws.max(axis=(0, 1)), estimates), 1)
        return np.asarray(np.minimum(centred, highest))

    def thinned(self, count: int | None) -> Self:
        """At most ``count`` of them, evenly spaced, as one chain."""
        if count is None:
            return self
        check_whole("draws", count)
        at = np.unravel_index(evenly_spaced(len(self), count)[None], self._shape)
        return dataclasses.replace(self, arrays={k: x[at] for k, x in self.arrays.items()})

    def spaces(self) -> Iterator[Space]:
        """Yield the cost and the scale of each draw, chain by chain."""
        scale, cost = self.space.scale, self.space.cost
        of_whole_fit = scale_arrays(scale)  # It supplies whatever a draw does not hold.
        for at in np.ndindex(self._shape):
            draw = {name: x[at] for name, x in self.arrays.items()}
            drawn_scale = scale_from(scale.name, of_whole_fit | draw)
            yield dataclasses.replace(self.space, scale=drawn_scale, cost=cost.from_draw(draw))

    def mixtures(self) -> Iterator[Mixture]:
        """Yield the mixture that each draw of Λ defines, chain by chain."""
        return (space.mixture() for space in self.spaces())

    def distances(self, a: TableLike, b: TableLike | None, count: int | None) -> np.ndarray:
        """One matrix for each of at most ``count`` draws."""
        left, right = self.space.align(a, "a"), None
        if b is not None:
            right = self.space.align(b, "b")
        chosen = self.thinned(count)
        shape = len(chosen), len(left), len(right or left)
        size = " × ".join(f"{length:,}" for length in shape)
        check_memory(8 * math.prod(shape), f"{size} distances", "Pass fewer rows or draws")
        matrices = self._matrices(left, right, chosen)
        return np.fromiter(matrices, np.dtype((float, shape[1:])), shape[0])

    def neighbour_probabilities(
        self, queries: TableLike, database: TableLike, k: int, count: int | None
    ) -> np.ndarray:
        """The share of draws in which each database row is among the ``k`` nearest."""
        a, b = map(self.space.align, (queries, database), ("queries", "database"))
        k = request(k, None, len(a), len(b)).k
        check_memory(40 * len(a) * len(b), f"{len(a):,} × {len(b):,} chances", "Pass fewer rows")
        chosen, votes = self.thinned(count), np.zeros((len(a), len(b)))
        for distances in self._matrices(a, b, chosen):
            nearest = np.argsort(distances, kind="stable")[:, :k]
            votes[np.arange(len(a))[:, None], nearest] += 1
        return votes / len(chosen)

    def _matrices(
        self, a: Histograms, b: Histograms | None, chosen: "Draws"
    ) -> Iterator[np.ndarray]:
        """Yield the distances under each chosen draw, centred if this fit centres them.

        Distances under noisy draws are biased. Transport takes whichever route a draw happens to
        make cheap, and a resample lacks some rare bins altogether. Centring multiplies each pair's
        draws by the one factor that brings their mean to the fit's own distance.

        A resample's bias against the fit is also a sign of the fit's bias against the population.
        Widening stretches the centred draws, until their variance is the mean squared error.
        """

        def under(space: Space) -> np.ndarray:
            return np.asarray(metric_of(space).distances(a, b))

        if not self.centred:
            return map(under, chosen.spaces())
        estimate, reference = under(self.space), self.thinned(_CENTRING_DRAWS)
        mean, squared_error = np.zeros((2, *estimate.shape))
        for distances in map(under, reference.spaces()):
            mean += distances / len(reference)
            squared_error += (distances - estimate) ** 2 / len(reference)
        power = np.ones(())
        if self.widened:
            variance = squared_error - (mean - estimate) ** 2
            power = np.sqrt(_ratio(squared_error, variance)).clip(1, _MOST_WIDENING)
        return (estimate * _ratio(under(space), mean) ** power for space in chosen.spaces())

    @property
    def _shape(self) -> tuple[int, ...]:
        return next(iter(self.arrays.values())).shape[:2]


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, or 1 where the denominator is not positive."""
    return np.divide(numerator, denominator, out=np.ones_like(numerator), where=denominator > 0)


def spread_over(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Fill a (chain, draw) grid with the values in order, repeating or skipping them evenly."""
    count = math.prod(shape)
    return np.asarray(values[(np.arange(count) * len(values) // count).reshape(shape)])


def interval(draws: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of a central interval along the first axis, whose order is not kept."""
    check_between("level", level, 0, 1)
    ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, overwrite_input=True)
    return ends[0], ends[1]
