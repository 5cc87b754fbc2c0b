"""A model's bins, and how a new table is matched to them."""

import dataclasses
from typing import NamedTuple

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import listing, warn
from bayesda._tables.checks import as_histograms, reorder
from bayesda._tables.histograms import Histograms
from bayesda._tables.pooling import pool

_ANOTHER_COHORT = "For another cohort, use Fit.align or --absent-as-zero"


class Bins(NamedTuple):
    """The bins' names and, if the last is a pool, the names before pooling."""

    names: tuple[str, ...]
    unpooled: tuple[str, ...] = ()

    @property
    def pooled(self) -> tuple[str, ...]:
        """The bins that went into the pool."""
        kept = set(self.names)
        return tuple(name for name in self.unpooled if name not in kept)

    def align(self, data: TableLike, name: str) -> Histograms:
        """Check a table, pool it as the model's was, and put its columns in the model's order."""
        table = as_histograms(data, name)
        if self.unpooled and table.bins is None and table.width == len(self.unpooled):
            table = dataclasses.replace(table, bins=self.unpooled)
        if table.bins is None or table.bins == self.names:
            return reorder(table, self.names, name)
        if not self.unpooled:
            try:
                return reorder(table, self.names, name)
            except ValueError as error:
                raise ValueError(f"{error}. {_ANOTHER_COHORT}") from None
        present, known = set(table.bins), {*self.unpooled, *self.names}
        if missing := [key for key in self.names[:-1] if key not in present]:
            raise ValueError(f"{name} lacks the bins {listing(missing)}. {_ANOTHER_COHORT}")
        if unknown := [key for key in table.bins if key not in known]:
            warn(f"{_unknown_share(table, unknown)}; they join {self.names[-1]!r}")
        return pool(table, self.names)

    def adopt(self, data: TableLike, name: str) -> tuple[Histograms, str]:
        """``align`` for another cohort: absent bins are zero, and unknown ones pooled or dropped.

        Also return a sentence on both, which is empty if there are none.
        """
        table = as_histograms(data, name)
        if table.bins is None:
            return self.align(table, name), ""
        known, present = {*self.unpooled, *self.names}, set(table.bins)
        if not known & present:
            raise ValueError(
                f"{name} has none of the model's bins, such as {listing(self.names, 3)}"
            )
        absent = [x for x in self.names[: -1 if self.unpooled else None] if x not in present]
        said = [
            f"{len(absent):,} of the model's {len(self.names):,} bins are absent, and count as zero"
        ] * bool(absent)
        if unknown := [x for x in table.bins if x not in known]:
            fate = f"join {self.names[-1]!r}" if self.unpooled else "are left out"
            said.append(f"{_unknown_share(table, unknown)}; they {fate}")
        if self.unpooled:
            return pool(table, self.names), "; ".join(said)
        spare = pool(table, (*self.names, ""))
        kept = dataclasses.replace(spare, values=spare.values[:, :-1], bins=self.names, unpooled=())
        return as_histograms(kept, f"{name}, in the model's bins"), "; ".join(said)


def _unknown_share(table: Histograms, unknown: list[str]) -> str:
    mask = np.isin(table.names, unknown)
    shares = np.concatenate([table.proportions(rows) @ mask for rows in table.blocks()])
    return (
        f"the model has not seen the bins {listing(unknown, 3)}, which hold {shares.mean():.1%} of "
        f"the mean sample, and {shares.max():.1%} of {table.place(int(shares.argmax()))}"
    )
