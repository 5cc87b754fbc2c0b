"""Carry the draws of a fit through to its affinities, its distances and its neighbours."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np

from bayesda._base.arrays import TableLike, evenly_spaced
from bayesda._base.errors import check_between, check_whole
from bayesda._base.limits import check_memory
from bayesda._fitting.estimate import Affinities, Estimate
from bayesda._metric.bins import Bins
from bayesda._metric.metric import Metric, with_cost
from bayesda._metric.search.neighbours import search_limits
from bayesda._tables.histograms import Histograms

#: The mean that centring takes out is that of this many draws.
_CENTRING_DRAWS = 100
#: A resample lacks a third of the rows, so it can overstate the bias by far. Widening is capped.
_MOST_WIDENING = 2.0


@dataclasses.dataclass(frozen=True, eq=False)
class Draws:
    """The draws of a fit's affinities, and of its scale if that was fitted again."""

    bins: Bins
    #: The whole fit, whose ``draws`` may have been thinned.
    estimate: Estimate

    def __len__(self) -> int:
        return math.prod(self._shape)

    def of_pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the affinities of some pairs of different bins, with axes (chain, draw, pair)."""
        check_memory(16 * len(self) * len(i), f"The draws of {len(i):,} pairs", "Pass top=")
        draws = self.estimate.affinities.between_in_draws(self.estimate.draws, i, j)
        if not (self._are_centred_resamples and draws.size):
            return draws
        # Resampling adds noise, which pulls the strongest affinities down.
        estimates = self.estimate.affinities.between(i, j)
        centred = draws / np.median(draws, axis=(0, 1)) * estimates
        highest = np.maximum(np.maximum(draws.max(axis=(0, 1)), estimates), 1)
        return np.asarray(np.minimum(centred, highest))

    def thinned(self, count: int | None) -> Self:
        """Keep at most ``count`` of the draws, evenly spaced, as one chain."""
        if count is None:
            return self
        check_whole("draws", count)
        at = np.unravel_index(evenly_spaced(len(self), count)[None], self._shape)
        return self.with_arrays({name: x[at] for name, x in self.estimate.draws.items()})

    def with_arrays(self, arrays: Mapping[str, np.ndarray]) -> Self:
        """Return other draws of the same fit."""
        return type(self)(self.bins, dataclasses.replace(self.estimate, draws=arrays))

    def mixtures(self) -> Iterator[np.ndarray]:
        """Yield each draw of Λ over the used bins, which defines a mixture, chain by chain."""
        used = np.flatnonzero(self.bins.is_used)
        return (affinities.among(used) for affinities, _ in self._each())

    def costs_among(self, bins: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the costs among some bins as each draw of Λ has them, chain by chain."""
        for affinities, _ in self._each():
            yield affinities.unweakened(affinities.ground_cost(self.bins.is_used), bins)

    def metrics(self, whole: Metric) -> Iterator[Metric]:
        """Yield the metric that each draw defines, chain by chain, given the whole fit's."""
        for affinities, draw in self._each():
            yield with_cost(whole, affinities.ground_cost(self.bins.is_used), draw)

    def distances(
        self, whole: Metric, a: TableLike, b: TableLike | None, count: int | None
    ) -> np.ndarray:
        """Return a matrix of distances for each of at most ``count`` draws of a fit's metric."""
        left = self.bins.align(a, "a")
        right = None if b is None else self.bins.align(b, "b")
        chosen = self.thinned(count)
        shape = len(chosen), len(left), len(right or left)
        size = " × ".join(f"{length:,}" for length in shape)
        check_memory(8 * math.prod(shape), f"{size} distances", "Pass fewer rows or draws")
        matrices = self._matrices(whole, left, right, chosen)
        return np.fromiter(matrices, np.dtype((float, shape[1:])), shape[0])

    def neighbour_probabilities(
        self, whole: Metric, queries: TableLike, database: TableLike, k: int, count: int | None
    ) -> np.ndarray:
        """Return the share of the draws in which each row is among each query's ``k`` nearest."""
        a = self.bins.align(queries, "queries")
        b = self.bins.align(database, "database")
        k = search_limits(k, None, len(a), len(b)).k
        check_memory(40 * len(a) * len(b), f"{len(a):,} × {len(b):,} chances", "Pass fewer rows")
        chosen = self.thinned(count)
        votes = np.zeros((len(a), len(b)))
        for distances in self._matrices(whole, a, b, chosen):
            nearest = np.argsort(distances, kind="stable")[:, :k]
            votes[np.arange(len(a))[:, None], nearest] += 1
        return votes / len(chosen)

    def _matrices(
        self, whole: Metric, a: Histograms, b: Histograms | None, chosen: "Draws"
    ) -> Iterator[np.ndarray]:
        """Yield the distances under each chosen draw, centred if this fit centres them.

        Distances under noisy draws are biased. Transport takes whichever route a draw happens to
        make cheap, and a resample lacks some rare bins altogether. Centring multiplies each pair's
        draws by the one factor that brings their mean to the fit's own distance.

        A resample's bias against the fit is also a sign of the fit's bias against the population.
        Widening stretches the centred draws, until their variance is the mean squared error.
        """

        def under(draws: Draws) -> Iterator[np.ndarray]:
            return (np.asarray(metric.distances(a, b)) for metric in draws.metrics(whole))

        if not self.estimate.options.get("centred_draws"):
            return under(chosen)
        estimate = np.asarray(whole.distances(a, b))
        reference = self.thinned(_CENTRING_DRAWS)
        mean, squared_error = np.zeros((2, *estimate.shape))
        for distances in under(reference):
            mean += distances / len(reference)
            squared_error += (distances - estimate) ** 2 / len(reference)
        power = np.ones(())
        if self._are_centred_resamples and self.estimate.sharpening is None:
            variance = squared_error - (mean - estimate) ** 2
            power = np.sqrt(_ratio(squared_error, variance)).clip(1, _MOST_WIDENING)
        return (estimate * _ratio(x, mean) ** power for x in under(chosen))

    def _each(self) -> Iterator[tuple[Affinities, dict[str, np.ndarray]]]:
        """Yield the affinities and the arrays of each draw, chain by chain."""
        for at in np.ndindex(self._shape):
            draw = {name: array[at] for name, array in self.estimate.draws.items()}
            yield self.estimate.affinities.from_draw(draw), draw

    @property
    def _are_centred_resamples(self) -> bool:
        options = self.estimate.options
        return bool(options.get("centred_draws") and options.get("resamples"))

    @property
    def _shape(self) -> tuple[int, ...]:
        """The number of chains, and the number of draws in each."""
        return next(iter(self.estimate.draws.values())).shape[:2]


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, or 1 where the denominator is not positive."""
    return np.divide(numerator, denominator, out=np.ones_like(numerator), where=denominator > 0)


def spread_over(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Fill a (chain, draw) grid with the values in order, repeating or skipping them evenly."""
    count = math.prod(shape)
    return np.asarray(values[(np.arange(count) * len(values) // count).reshape(shape)])


def interval(draws: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of a central interval along the first axis. The draws get reordered."""
    check_between("level", level, 0, 1)
    ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, overwrite_input=True)
    return ends[0], ends[1]
