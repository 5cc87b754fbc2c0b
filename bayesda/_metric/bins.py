"""A metric's bins, and how the columns of a new table are matched to them."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.errors import listing, warn
from bayesda._base.names import split_taxon
from bayesda._tables.checks import as_histograms, check_not_renumbered, reorder
from bayesda._tables.histograms import Histograms
from bayesda._tables.matching import match
from bayesda._tables.pooling import pool
from bayesda._tables.reading import LETTERS_ONLY

if TYPE_CHECKING:
    import pandas as pd

_ANOTHER_COHORT = "For another cohort, use align() or --absent-as-zero"


@dataclasses.dataclass(frozen=True, eq=False)
class Bins:
    """The bins of a metric, in the order of its ground cost."""

    names: tuple[str, ...]
    #: If the last bin is a pool of rare ones, these are all the names from before the pooling.
    unpooled: tuple[str, ...] = ()
    #: Whether the names are only the numbers of the columns of an unnamed cost or table.
    numbered: bool = False
    #: A mask of the bins that some fitted row held, or ``None`` if nothing was fitted.
    used: np.ndarray | None = None
    #: Whether the bins are a phylogeny's tips. A table then has only some, and may have a few more.
    are_tips: bool = False

    @property
    def pooled(self) -> tuple[str, ...]:
        """The bins that went into the pool."""
        kept = set(self.names)
        return tuple(name for name in self.unpooled if name not in kept)

    @property
    def is_used(self) -> np.ndarray:
        """The mask ``used`` or, if nothing was fitted, one that includes every bin."""
        return np.ones(len(self.names), bool) if self.used is None else self.used

    def match_all(self, data: TableLike, name: str) -> Histograms:
        """Check a table, pool it as the model's was, and put its columns in the model's order.

        The table must have every bin. ``name`` is what messages call it.
        """
        table = self.respelled(as_histograms(data, name))
        if self.unpooled and table.bins is None and table.width == len(self.unpooled):
            table = dataclasses.replace(table, bins=self.unpooled)
        if table.bins is None or table.bins == self.names:
            return reorder(table, self.names, name)
        if not self.unpooled:
            try:
                return reorder(table, self.names, name)
            except ValueError as error:
                raise ValueError(f"{error}. {_ANOTHER_COHORT}") from None
        missing = self._absent_from(table)
        if missing:
            raise ValueError(f"{name} lacks the bins {listing(missing)}. {_ANOTHER_COHORT}")
        is_unknown = ~self._knows(table)
        if is_unknown.any():
            warn(f"{_describe_unseen(table, is_unknown)}; they join {self.names[-1]!r}")
        return pool(table, self.names)

    def match_some(self, data: TableLike, name: str) -> tuple[Histograms, str]:
        """Match the table of another cohort, which need not have the same bins.

        The bins that it lacks are zero. Those that the model does not know join the pool or, if
        there is none, are left out.

        Returns:
            The table in the model's bins, and a sentence on the difference. The sentence is empty
            if there is no difference.
        """
        table = self.respelled(as_histograms(data, name))
        if table.bins is None:
            return self.match_all(table, name), ""
        is_unknown = ~self._knows(table)
        if is_unknown.all():
            raise ValueError(
                f"{name} has none of the model's bins, such as {listing(self.names, 3)}"
            )
        clauses = []
        absent = self._absent_from(table)
        if absent:
            clauses.append(
                f"{len(absent):,} of the model's {len(self.names):,} bins are absent, and count as "
                "zero"
            )
        if is_unknown.any():
            fate = f"join {self.names[-1]!r}" if self.unpooled else "are left out"
            clauses.append(f"{_describe_unseen(table, is_unknown)}; they {fate}")
        if self.unpooled:
            return pool(table, self.names), "; ".join(clauses)
        # The unknown bins are pooled into a spare last column, which is then dropped.
        spare = pool(table, (*self.names, ""))
        kept = dataclasses.replace(spare, values=spare.values[:, :-1], bins=self.names, unpooled=())
        return as_histograms(kept, f"{name}, in the model's bins"), "; ".join(clauses)

    def match_words(self, data: TableLike, name: str) -> tuple[Histograms, str]:
        """Do as ``match_some`` does, for a corpus.

        No corpus has every word, so absent words are not worth a mention. The sentence is instead
        on the corpus's words that no fitted row held, whether or not they have a bin.
        """
        if self.unpooled or self.used is None:
            return self.match_some(data, name)
        table = as_histograms(data, name)
        if table.bins in (None, self.names):
            matched = table = self.match_all(table, name)
            positions = np.arange(table.width)
        else:
            matched, _ = self.match_some(table, name)
            positions = match(table.names, self.names)
        has_bin = positions >= 0
        is_unseen = (~has_bin | ~self.used[positions]) & _has_mass(table)
        if not is_unseen.any():
            return matched, ""
        fates = []
        if (is_unseen & ~has_bin).any():
            fates.append("are left out")
        if (is_unseen & has_bin).any():
            fates.append("go with no other word")
        return matched, f"{_describe_unseen(table, is_unseen, 'words')}; they {', or '.join(fates)}"

    def of_words(
        self, documents: Iterable[list[str]], ids: "pd.Index | None"
    ) -> tuple[Histograms, list[str]]:
        """Count some documents' words in these bins. Also return those that have no bin or pool."""
        last = len(self.names) - 1
        bins: list[int] = []
        starts, unseen = [0], {}
        for words in documents:
            for word in words:
                if word in self._positions or self.unpooled:
                    bins.append(min(self._positions.get(word, last), last))
                else:
                    unseen[word] = True
            starts.append(len(bins))
        counts = sparse.csr_array((np.ones(len(bins)), bins, starts), (len(starts) - 1, last + 1))
        counts.sum_duplicates()
        return Histograms(counts, self.names, ids, words=True), list(unseen)

    def positions_of(self, columns: tuple[str, ...]) -> np.ndarray:
        """Return the bin that each column means, or −1. A pooled bin comes after all the others.

        A name may also have gained or lost its lineage. And Newick writes a blank as an underscore,
        which some programs turn back and others do not.
        """
        known = self._positions
        positions = np.array([known.get(name, -1) for name in columns])
        unknown = np.flatnonzero(positions < 0).tolist()
        if not unknown:
            return positions
        taken = set(positions.tolist())
        for k in unknown:
            bin = split_taxon(columns[k])[1]
            for spelling in (bin, bin.replace("_", " "), bin.replace(" ", "_")):
                position = known.get(spelling, self._positions_by_id.get(spelling, -1))
                if position >= 0 and position not in taken:
                    positions[k] = position
                    taken.add(position)
                    break
        return positions

    def respelled(self, table: Histograms) -> Histograms:
        """Give a table's columns the model's own spelling of their names."""
        if table.bins in (None, self.names):
            return table
        if self.numbered:
            check_not_renumbered(table.names, self.unpooled or self.names)
        known = self._all_names
        pairs = zip(table.names, self.positions_of(table.names).tolist(), strict=True)
        names = tuple(known[k] if k >= 0 else x for x, k in pairs)
        # Counted without the model, words are all in lower case. An early release left them so.
        if table.words and not (table.reading and LETTERS_ONLY in table.reading.options):
            from bayesda._tables.words import spellings

            cased, taken = spellings(known), set(names)
            names = tuple(x if cased.get(x, x) in taken else cased[x] for x in names)
        return dataclasses.replace(table, bins=names)

    def with_taxa_of(self, columns: tuple[str, ...]) -> "Bins":
        """Take a table's names for the bins to which it has added a lineage."""
        if all(split_taxon(name)[0] is None for name in columns):
            return self
        known = self._all_names
        pairs = zip(columns, self.positions_of(columns).tolist(), strict=True)
        renamed = {known[k]: x for x, k in pairs if k >= 0 and split_taxon(x)[0] is not None}
        names = tuple(renamed.get(name, name) for name in self.names)
        unpooled = tuple(renamed.get(name, name) for name in self.unpooled)
        return dataclasses.replace(self, names=names, unpooled=unpooled)

    @functools.cached_property
    def _all_names(self) -> tuple[str, ...]:
        return (*self.names, *self.pooled) if self.unpooled else self.names

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self._all_names)}

    @functools.cached_property
    def _positions_by_id(self) -> dict[str, int]:
        """The bins that are named by a lineage, under their own names."""
        return {split_taxon(x)[1]: k for x, k in self._positions.items() if x[-1:] == ")"}

    def overlap(self, table: Histograms) -> tuple[int, np.ndarray]:
        """Return how many of a table's bins are known, and their share of each sample."""
        is_known = self._knows(table)
        return int(is_known.sum()), shares_in(table, is_known)

    def _knows(self, table: Histograms) -> np.ndarray:
        """Return a mask of the table's columns that are bins, or that went into the pool."""
        return self.positions_of(table.names) >= 0

    def _absent_from(self, table: Histograms) -> list[str]:
        """Return the bins that a table lacks. It need not have the pool."""
        present = set(table.names)
        needed = self.names[:-1] if self.unpooled else self.names
        return [name for name in needed if name not in present]


def _has_mass(table: Histograms) -> np.ndarray:
    """Return a mask of the columns in which some row is not zero."""
    has_mass = np.zeros(table.width, bool)
    for rows in table.cell_blocks():
        has_mass[table.cells(rows).indices] = True
    return has_mass


def shares_in(table: Histograms, chosen: np.ndarray) -> np.ndarray:
    """Return the share of each row that lies in the columns of a mask."""
    blocks = map(table.cells, table.cell_blocks())
    return np.concatenate([cells @ chosen / cells.sum(axis=1) for cells in blocks])


def check_rows_survive(table: Histograms, lost: np.ndarray, owner: str) -> None:
    """Refuse rows that would lose over half of their mass, since the rest is not the sample."""
    rows = np.flatnonzero(lost > 1 / 2)
    if len(rows):
        raise ValueError(
            f"{owner} lacks the bins that hold over half of the samples "
            f"{listing(table.row_names[rows])}. Leave those out (--drop-samples) or, to use what "
            "is left of them, use align() or --absent-as-zero"
        )


def _describe_unseen(table: Histograms, is_unseen: np.ndarray, noun: str = "bins") -> str:
    """Name some columns that are new to the model, and say how much of the mass they hold."""
    shares = shares_in(table, is_unseen)
    names = listing((table.names[k] for k in np.flatnonzero(is_unseen)), 3)
    return (
        f"the model has not seen the {noun} {names}, which hold {shares.mean():.1%} of the mean "
        f"sample, and {shares.max():.1%} of {table.place(int(shares.argmax()))}"
    )
