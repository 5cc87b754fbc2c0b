"""Carry the draws of Λ through to distances and neighbours."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import check_between, check_whole
from bayesda._base.limits import check_memory
from bayesda._metric.metric import Metric
from bayesda._model.affinity import from_pairs, position
from bayesda._model.ground_cost import AboveOne, ground_cost
from bayesda._model.places import Places
from bayesda._model.scales import scale_arrays, scale_from
from bayesda._search.neighbours import request


@dataclasses.dataclass(frozen=True, eq=False)
class Draws:
    """Draws of the free affinities, and of the scale if it was refitted, as metrics."""

    arrays: Mapping[str, np.ndarray]  # each with axes (chain, draw, ...)
    metric: Metric
    above_one: AboveOne
    closure: bool

    def __len__(self) -> int:
        return math.prod(self._shape)

    @property
    def values(self) -> np.ndarray:
        """The affinities of all chains, with axes (draw, pair)."""
        if "affinity" not in self.arrays:
            raise ValueError("this needs every draw's N × N matrix, which a wide fit does not keep")
        return self.arrays["affinity"].reshape(-1, self.arrays["affinity"].shape[-1])

    def of_pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The affinities of some pairs, with ``i < j`` and axes (draw, pair)."""
        check_memory(16 * len(self) * len(i), f"The draws of {len(i):,} pairs", "Pass top=")
        if "affinity" in self.arrays:
            return self.values[:, position(i, j, len(self.metric.bins.names))]
        return np.array([np.exp(-metric.costs(i, j)) for metric in self.metrics()])

    def thinned(self, count: int | None) -> Self:
        """At most ``count`` of them, evenly spaced, as one chain."""
        if count is None:
            return self
        check_whole("draws", count)
        kept = np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)
        at = np.unravel_index(kept[None], self._shape)
        return dataclasses.replace(self, arrays={k: x[at] for k, x in self.arrays.items()})

    def metrics(self) -> Iterator[Metric]:
        """The metric of each draw."""
        for at in np.ndindex(self._shape):
            draw = {name: x[at] for name, x in self.arrays.items()}
            refitted = scale_arrays(self.metric.scale).keys() <= draw.keys()
            scale = scale_from(self.metric.scale.name, draw) if refitted else self.metric.scale
            yield dataclasses.replace(self.metric, scale=scale, ground=self._ground(draw))

    @property
    def _shape(self) -> tuple[int, ...]:
        return next(iter(self.arrays.values())).shape[:2]

    def _ground(self, draw: Mapping[str, np.ndarray]) -> np.ndarray | Places:
        if "places" in draw:
            return Places(draw["places"].astype(float))
        affinity = from_pairs(draw["affinity"])
        return ground_cost(affinity, above_one=self.above_one, closure=self.closure)

    def distances(self, a: TableLike, b: TableLike | None) -> np.ndarray:
        """One matrix a draw."""
        left, right = self.metric.bins.align(a, "a"), None
        if b is not None:
            right = self.metric.bins.align(b, "b")
        shape = len(self), len(left), len(right or left)
        size = " × ".join(f"{length:,}" for length in shape)
        check_memory(8 * math.prod(shape), f"{size} distances", "Pass fewer rows or draws")
        matrices = (metric.distances(left, right) for metric in self.metrics())
        return np.fromiter(matrices, np.dtype((float, shape[1:])), shape[0])

    def neighbour_probabilities(
        self, queries: TableLike, database: TableLike, k: int
    ) -> np.ndarray:
        """The share of draws in which each database row is among the ``k`` nearest."""
        a, b = map(self.metric.bins.align, (queries, database), ("queries", "database"))
        k = request(k, None, len(a), len(b)).k
        check_memory(24 * len(a) * len(b), f"{len(a):,} × {len(b):,} chances", "Pass fewer rows")
        votes = np.zeros((len(a), len(b)))
        for metric in self.metrics():
            nearest = np.argsort(metric.distances(a, b), kind="stable")[:, :k]
            votes[np.arange(len(a))[:, None], nearest] += 1
        return votes / len(self)


def interval(draws: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of a central interval along the first axis, whose order is not kept."""
    check_between("level", level, 0, 1)
    ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, overwrite_input=True)
    return ends[0], ends[1]
