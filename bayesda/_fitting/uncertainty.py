"""Carry the draws of Λ through to distances and neighbours."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesda._base.errors import check_between, check_whole
from bayesda._base.histograms import Histograms
from bayesda._base.limits import check_memory
from bayesda._model.affinity import from_pairs
from bayesda._model.ground_cost import ground_cost
from bayesda._transport.cost import as_cost
from bayesda._transport.matrix import distances


class Draws(NamedTuple):
    """Draws of the free affinities, and the rule that turns each into a ground cost."""

    values: np.ndarray  # (draws, pairs)
    above_one: str
    closure: bool

    def thinned(self, count: int | None) -> "Draws":
        """At most ``count`` of them, evenly spaced."""
        if count is None:
            return self
        check_whole("draws", count)
        kept = np.linspace(0, len(self.values) - 1, min(count, len(self.values))).astype(int)
        return self._replace(values=self.values[kept])

    def distances(self, a: Histograms, b: Histograms | None) -> np.ndarray:
        """One matrix a draw."""
        shape = len(self.values), len(a), len(b or a)
        size = " × ".join(f"{length:,}" for length in shape)
        check_memory(8 * math.prod(shape), f"{size} distances", "Pass fewer rows or draws")
        return np.fromiter(self._matrices(a, b), np.dtype((float, shape[1:])), shape[0])

    def neighbour_probabilities(self, a: Histograms, b: Histograms, k: int) -> np.ndarray:
        """The share of draws in which each row of ``b`` is among the ``k`` nearest."""
        check_whole("k", k)
        check_memory(24 * len(a) * len(b), f"{len(a):,} × {len(b):,} chances", "Pass fewer rows")
        votes = np.zeros((len(a), len(b)))
        for matrix in self._matrices(a, b):
            votes[np.arange(len(a))[:, None], np.argsort(matrix, kind="stable")[:, :k]] += 1
        return votes / len(self.values)

    def _matrices(self, a: Histograms, b: Histograms | None) -> Iterator[np.ndarray]:
        for affinity in map(from_pairs, self.values):
            cost = ground_cost(affinity, above_one=self.above_one, closure=self.closure)
            yield distances(a, b, as_cost(cost))


def interval(draws: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of a central interval along the first axis, whose order is not kept."""
    check_between("level", level, 0, 1)
    ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, overwrite_input=True)
    return ends[0], ends[1]
