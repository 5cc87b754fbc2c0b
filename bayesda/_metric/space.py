"""All that a distance depends on, as plain data, and how a table is matched to it."""

import dataclasses
import hashlib
from typing import NamedTuple, Self

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import listing, warn
from bayesda._metric.ground_cost import GroundCost
from bayesda._mixture.parameters import Mixture
from bayesda._tables.checks import as_histograms, column_names, reorder
from bayesda._tables.histograms import Histograms
from bayesda._tables.pooling import pool
from bayesda._tables.scales import PreparedRows, Scale

_ANOTHER_COHORT = "For another cohort, use align() or --absent-as-zero"


class Bins(NamedTuple):
    """The bins' names and, if the last is a pool, the names before pooling."""

    names: tuple[str, ...]
    unpooled: tuple[str, ...] = ()
    numbered: bool = False  # a user's cost had no names, so a table may bring its own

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


@dataclasses.dataclass(frozen=True, eq=False)
class Space:
    """The bins, the scale on which a row is weighed, and the cost of moving that weight."""

    bins: Bins
    scale: Scale
    cost: GroundCost
    #: The ``fingerprints`` of the rows whose labels helped to choose the scale and the cost.
    tuned_on: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint64))

    def named_after(self, *tables: TableLike | None) -> Self:
        """Let numbered bins take the first table's names, to which the others are then matched."""
        if not self.bins.numbered:
            return self
        names = next(filter(None, map(column_names, tables)), ())
        if len(names) != len(self.bins.names) or set(names) == set(self.bins.names):
            return self
        return dataclasses.replace(self, bins=Bins(names))

    def scaled(self, table: Histograms) -> PreparedRows:
        """Put a table that is already matched to the bins on the scale."""
        return PreparedRows(table, self.scale)

    def prepare(self, data: TableLike, name: str) -> PreparedRows:
        """Check a local table, match it to the bins, and put it on the scale."""
        return self.scaled(self.bins.align(data, name))

    def mixture(self) -> Mixture:
        """The paper's model with this cost's affinities."""
        used = np.ones(len(self.cost), bool) if self.cost.used is None else self.cost.used
        return Mixture(self.cost.affinity_among(np.flatnonzero(used)), used)

    def tuned_rows(self, table: Histograms) -> int:
        """How many of a table's rows had a label that helped to choose this space."""
        if not len(self.tuned_on):
            return 0
        return int(np.isin(fingerprints(self.bins.align(table, "data")), self.tuned_on).sum())


def fingerprints(table: Histograms) -> np.ndarray:
    """One number a row, from its shares, so that it is known again in another table."""
    rows = (x for block in table.blocks() for x in table.proportions(block).astype("<f4"))
    digests = b"".join(hashlib.blake2b(row.data, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8")


def _unknown_share(table: Histograms, unknown: list[str]) -> str:
    mask = np.isin(table.names, unknown)
    shares = np.concatenate([table.proportions(rows) @ mask for rows in table.blocks()])
    return (
        f"the model has not seen the bins {listing(unknown, 3)}, which hold {shares.mean():.1%} of "
        f"the mean sample, and {shares.max():.1%} of {table.place(int(shares.argmax()))}"
    )
