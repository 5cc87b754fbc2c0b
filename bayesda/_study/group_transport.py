"""The transport from one group's mean histogram to another's, and how it fares in resamples."""

import copy
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.limits import MAX_BINS
from bayesda._base.progress import track
from bayesda._base.threads import thread_map
from bayesda._study.design import ALPHA
from bayesda._study.linear_model import Contrast, LinearModel

_RESAMPLES = 200
COLUMNS = [
    *("group", "against", "source", "target", "mass", "lower", "upper"),
    *("recurrence", "cost", "q_value"),
]


class Transport(Protocol):
    """What a comparison needs of a ground cost."""

    @property
    def formula(self) -> object:
        """Something true if plans come from a formula, and so are quick at any size."""

    def moves(self, a: np.ndarray, b: np.ndarray) -> sparse.csr_array:
        """Return an optimal plan between two histograms."""

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the cost from each bin of ``i`` to the matching bin of ``j``."""


@dataclasses.dataclass(frozen=True, eq=False)
class GroupTransport:
    """All that it takes to work out each contrast's moves, which is done only when it is asked."""

    cost: Transport
    masses: np.ndarray
    #: Each bin's number among the ``names``. Moves between the same two numbers are added up.
    taxon_of: np.ndarray
    names: np.ndarray
    lists_own: bool  # Whether a move from a name to itself is listed.
    model: LinearModel
    compared: Mapping[Contrast, list[int]]
    q_values: list[np.ndarray]  # of the names, for each contrast
    rng: np.random.Generator

    @functools.cached_property
    def _moves(self) -> list[pd.DataFrame]:
        """Each contrast's moves, between the numbers of the names."""
        frames = []
        for contrast in self.compared:
            of_bins = sparse.coo_array(self._plan(contrast, None))
            paid = self._by_taxon(of_bins, of_bins.data * self.cost.between(*of_bins.coords))
            found = self._by_taxon(of_bins, of_bins.data).tocoo()
            ends = dict(zip(("source", "target"), found.coords, strict=True))
            frames.append(pd.DataFrame(ends | {"mass": found.data, "cost": paid.data}))
        return frames

    def parts(self) -> Iterator[np.ndarray]:
        """Yield, for each contrast, each name's part of the distance between the two means."""
        for moves in self._moves:
            ends = moves["source"], moves["target"]
            paid = np.add(*(np.bincount(end, moves["cost"], len(self.names)) for end in ends))
            yield paid / (paid.sum() or 1)

    def table(self, *, resampled: bool) -> pd.DataFrame:
        """Return the moves, dearest first. Unless ``resampled``, their intervals are NaN."""
        is_quick = self.cost.formula or (self.masses > 0).any(axis=0).sum() <= MAX_BINS
        count, rng = _RESAMPLES if resampled and is_quick else 0, copy.deepcopy(self.rng)
        frames = []
        for contrast, moves, q in zip(self.compared, self._moves, self.q_values, strict=True):
            i, j = moves["source"].to_numpy(), moves["target"].to_numpy()
            resamples = self.model.design.resamples(count if len(i) else 0, rng)
            draws = []
            with track("Resampling the transport") as advance:
                for plan in thread_map(functools.partial(self._plan, contrast), resamples):
                    if plan is not None:
                        draws.append(self._by_taxon(plan.tocoo(), plan.data)[i, j])
                    advance(1)
            moved = np.array(draws or [np.full(len(i), np.nan)])
            lower, upper = np.quantile(moved, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
            frame = moves.assign(
                source=self.names[i],
                target=self.names[j],
                lower=lower,
                upper=upper,
                recurrence=np.sign(moved).mean(axis=0),
                q_value=np.maximum(q[i], q[j]),
                **contrast.names(self.model.design),
            )
            frames.append(frame[(i != j) | self.lists_own])
        return pd.concat(frames).sort_values("cost", ascending=False, ignore_index=True)[COLUMNS]

    def _plan(self, contrast: Contrast, weights: np.ndarray | None) -> sparse.csr_array | None:
        terms = self.compared[contrast]
        before, after = _adjusted_means(self.masses, self.model, contrast, terms, weights)
        if np.isnan(before).any():
            return None
        # Both sides are raised by the same amount, so their difference does not change.
        lift = np.maximum(-np.minimum(before, after), 0)
        total = 1 + lift.sum()
        return self.cost.moves((before + lift) / total, (after + lift) / total) * total

    def _by_taxon(self, moves: sparse.coo_array, values: np.ndarray) -> sparse.csr_array:
        ends = tuple(self.taxon_of[bins] for bins in moves.coords)
        return sparse.csr_array((values, ends), (len(self.names),) * 2)


def _adjusted_means(
    x: np.ndarray,
    model: LinearModel,
    contrast: Contrast,
    terms: list[int],
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each side's mean row, had both sides the same strata and covariates.

    An adjusted mean can have negative entries.
    """
    start, end = (
        side * (1 if weights is None else weights) for side in contrast.sides(model.design.groups)
    )
    total = start.sum() + end.sum()
    change = model.coefficient(terms, weights) @ x
    before = ((start + end) @ x - end.sum() * change) / total
    return before, before + change
