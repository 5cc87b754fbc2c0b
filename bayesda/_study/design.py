"""Which sample is in which group, and which relabellings chance could have made."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from bayesda._base.errors import listing, warn
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, label_sets

#: A test passes at this p-value, or false discovery rate.
ALPHA = 0.05
_FEWEST_STRATA = 8  # to resample them whole


@dataclasses.dataclass(frozen=True)
class Design:
    """The labelled rows. Without strata, all are in one."""

    rows: np.ndarray
    names: list[str]
    groups: np.ndarray
    strata: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """Of the groups."""
        return np.bincount(self.groups)

    @functools.cached_property
    def scheme(self) -> Literal["free", "within strata", "of whole strata"]:
        """Where no stratum has two groups, as with a subject's diagnosis, strata move whole."""
        if not self.strata.any():
            return "free"
        return (
            "of whole strata"
            if (self._group_of[self.strata] == self.groups).all()
            else "within strata"
        )

    def shuffles(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The groups as they are, and then ``count`` relabellings."""
        if self.scheme == "of whole strata":
            moved = rng.permuted(np.tile(self._group_of, (count, 1)), axis=1)[:, self.strata]
        else:
            moved = np.empty((count, len(self.groups)), int)
            order = np.argsort(self.strata + rng.random(moved.shape), axis=1)
            moved[:, np.argsort(self.strata, kind="stable")] = self.groups[order]
        return np.vstack([self.groups, moved])

    def resamples(self, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Bootstrap weights, of whole strata where there are enough. No group is left empty."""
        whole = self.scheme == "of whole strata" or self.strata.max() + 1 >= _FEWEST_STRATA
        unit = self.strata if whole else np.arange(len(self.groups))
        pools = self._group_of if whole else self.groups
        pools = 0 * pools if whole and self.scheme == "within strata" else pools
        members = [np.flatnonzero(pools == pool) for pool in np.unique(pools)]
        while count:
            drawn = np.concatenate([rng.choice(x, len(x)) for x in members])
            weights = np.bincount(drawn, minlength=len(pools))[unit]
            if np.bincount(self.groups, weights).all():
                count -= 1
                yield weights

    @functools.cached_property
    def _group_of(self) -> np.ndarray:
        """A group of each stratum."""
        return np.asarray(self.groups[np.unique(self.strata, return_index=True)[1]])


def design(table: Histograms, labels: Labels, strata: Labels | None) -> Design:
    """Leave out the rows with no label, and check the rest."""
    entries = label_sets(labels, table)
    for row in (k for k, entry in enumerate(entries) if len(entry) > 1):
        raise ValueError(
            f"{table.place(row)} has several labels, {listing(entries[row])}; groups cannot overlap"
        )
    rows = np.flatnonzero(list(map(len, entries)))
    groups, names = pd.factorize(np.array([entries[row][0] for row in rows], object), sort=True)
    if not 1 < len(names) < len(rows):
        raise ValueError(
            f"it takes two groups or more, and one with two samples, but {len(rows):,} labelled "
            f"samples are in {len(names):,}. Words such as 'NA' and 'None' count as no label"
        )
    if (alike := pd.Index(names).str.casefold().duplicated(keep=False)).any():
        warn(f"the groups {listing(names[alike])} differ only in letter case, but are kept apart")
    blocks = np.zeros(len(rows), int)
    if strata is not None:
        entries = label_sets(strata, table, "strata")
        for row in (k for k in rows.tolist() if len(entries[k]) != 1):
            raise ValueError(f"strata must give {table.place(row)} exactly one stratum")
        blocks = pd.factorize(np.array([entries[row][0] for row in rows], object))[0]
    return Design(rows, list(names), groups, blocks)


def p_value(statistics: np.ndarray) -> float:
    """The share of relabellings, the first among them, that match or beat the first."""
    return float(np.mean(~(statistics < statistics[0] * (1 - 1e-9))))
