"""A model's bins, and how a new table is matched to them."""

import dataclasses
from typing import NamedTuple

from bayesda._base.arrays import TableLike
from bayesda._base.errors import listing, warn
from bayesda._tables.checks import as_histograms, reorder
from bayesda._tables.histograms import Histograms
from bayesda._tables.pooling import pool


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
        if not self.unpooled or table.bins is None or table.bins == self.names:
            return reorder(table, self.names, name)
        present, known = set(table.bins), {*self.unpooled, *self.names}
        if missing := [key for key in self.names[:-1] if key not in present]:
            raise ValueError(f"{name} lacks the bins {listing(missing)}")
        if unknown := [key for key in table.bins if key not in known]:
            warn(
                f"the model has not seen the bins {listing(unknown)}; they join {self.names[-1]!r}"
            )
        return pool(table, self.names)
