"""All that a distance depends on, as plain data, and how a table is matched to it."""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import listing, warn
from bayesda._metric.ground_cost import GroundCost
from bayesda._mixture.parameters import Mixture
from bayesda._tables.checks import as_histograms, column_names, plain_row, reorder
from bayesda._tables.histograms import Histograms
from bayesda._tables.matching import match
from bayesda._tables.pooling import pool
from bayesda._tables.reading import ReadingRecord
from bayesda._tables.scales import PreparedRows, Scale, TfIdf, already_prepared
from bayesda._tables.subjects import Subjects, fingerprints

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
        if (unknown := np.array([key not in known for key in table.bins])).any():
            warn(f"{_share_in(table, unknown)}; they join {self.names[-1]!r}")
        return pool(table, self.names)

    def overlap(self, table: Histograms) -> tuple[int, float]:
        """How many of a table's bins are known, and their share of its mean sample."""
        is_known = match(table.names, (*self.unpooled, *self.names)) >= 0
        return int(is_known.sum()), float(_shares(table, is_known).mean())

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
        if (unknown := np.array([x not in known for x in table.bins])).any():
            fate = f"join {self.names[-1]!r}" if self.unpooled else "are left out"
            said.append(f"{_share_in(table, unknown)}; they {fate}")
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
    #: How the table behind it was read. No distance depends on this.
    reading: ReadingRecord = dataclasses.field(default_factory=ReadingRecord)
    #: The subjects of the fitted rows, if they were named. No distance depends on this either.
    subjects: Subjects | None = None

    def named_after(self, *tables: object) -> Self:
        """Let numbered bins take the first table's names, to which the others are then matched."""
        if not self.bins.numbered:
            return self
        names = next(filter(None, map(column_names, tables)), ())
        if len(names) != len(self.bins.names) or set(names) == set(self.bins.names):
            return self
        return dataclasses.replace(self, bins=Bins(names))

    def align(self, data: TableLike, name: str) -> Histograms:
        """``Bins.align``. But every corpus has words of its own, so those are adopted."""
        is_matched = isinstance(data, Histograms) and data.bins == self.bins.names
        if is_matched or not isinstance(self.scale, TfIdf):
            return self.bins.align(data, name)
        table, said = self.adopt(data, name)
        if said:
            warn(f"{name}: {said}")
        return table

    def adopt(self, data: TableLike, name: str) -> tuple[Histograms, str]:
        """``Bins.adopt``. Of words, the sentence is on all that the fit never saw."""
        if not isinstance(self.scale, TfIdf) or self.bins.unpooled or self.cost.used is None:
            return self.bins.adopt(data, name)
        table = as_histograms(data, name)
        if table.bins in (None, self.bins.names):
            adopted = table = self.bins.align(table, name)
            known, unseen = np.ones(table.width, bool), ~self.cost.used
        else:
            adopted, at = self.bins.adopt(table, name)[0], match(table.names, self.bins.names)
            known, unseen = at >= 0, (at < 0) | ~self.cost.used[at]
        if not (unseen := unseen & _held(table)).any():
            return adopted, ""
        fates = ["are left out"] * bool((unseen & ~known).any())
        fates += ["go with no other word"] * bool((unseen & known).any())
        return adopted, f"{_share_in(table, unseen, 'words')}; they {', or '.join(fates)}"

    def scaled(self, table: Histograms) -> PreparedRows:
        """Put a table that is already matched to the bins on the scale."""
        return PreparedRows(table, self.scale)

    def prepare(self, data: TableLike, name: str) -> PreparedRows:
        """Check a local table, match it to the bins, and put it on the scale."""
        if (row := self.plain(data)) is not None:
            return already_prepared(Histograms(row, given_as=getattr(data, "dtype", None)))
        return self.scaled(self.align(data, name))

    def plain(self, *data: object) -> np.ndarray | None:
        """Their masses on the scale, in few steps, if each argument is one plain row.

        Otherwise, or if there might be anything to say about them, return ``None``.
        """
        width = len(self.bins.names)
        if isinstance(self.scale, TfIdf) or width == len(self.bins.unpooled):
            return None
        rows = np.empty((len(data), width))
        for k, row in enumerate(map(plain_row, data)):
            if row is None or row.size != width:
                return None
            rows[k] = row
        masses = self.scale(rows)
        return None if math.isnan(masses.flat[masses.argmax()]) else masses

    def mixture(self) -> Mixture:
        """The paper's model with this cost's affinities."""
        used = np.ones(len(self.cost), bool) if self.cost.used is None else self.cost.used
        return Mixture(self.cost.affinity_among(np.flatnonzero(used)), used)

    def tuned_rows(self, table: Histograms) -> int:
        """How many of a table's rows had a label that helped to choose this space."""
        if not len(self.tuned_on):
            return 0
        return int(np.isin(fingerprints(self.align(table, "data")), self.tuned_on).sum())

    def strata_of(self, table: Histograms) -> np.ndarray | None:
        """The subjects that a fit was given for these rows. It warns of any unknown row."""
        if self.subjects is None:
            return None
        numbers = self.subjects.of(self.align(table, "data"))
        if (unknown := numbers < 0).any():
            warn(
                f"the model was fitted with subjects, but does not know those of {unknown.sum():,} "
                f"of these {len(table):,} rows, so it takes them as independent. Name their "
                "subjects (strata=, --strata)"
            )
        if unknown.all():
            return None
        return np.where(unknown, -1 - np.arange(len(table)), numbers)


def _held(table: Histograms) -> np.ndarray:
    """Which bins any row holds."""
    held = np.zeros(table.width, bool)
    for rows in table.cell_blocks():
        held[table.cells(rows).indices] = True
    return held


def _shares(table: Histograms, chosen: np.ndarray) -> np.ndarray:
    """The share of each row that is in the bins of a mask."""
    blocks = map(table.cells, table.cell_blocks())
    return np.concatenate([cells @ chosen / cells.sum(axis=1) for cells in blocks])


def _share_in(table: Histograms, unseen: np.ndarray, bins: str = "bins") -> str:
    shares = _shares(table, unseen)
    names = listing((table.names[k] for k in np.flatnonzero(unseen)), 3)
    return (
        f"the model has not seen the {bins} {names}, which hold {shares.mean():.1%} of the mean "
        f"sample, and {shares.max():.1%} of {table.place(int(shares.argmax()))}"
    )
