"""A metric's bins, and how the columns of a new table are matched to them."""

import dataclasses
import functools
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.errors import listing, warn
from bayesda._base.names import shortened, split_taxon
from bayesda._base.upgrade import LETTERS_ONLY
from bayesda._tables.checks import (
    as_histograms,
    as_texts,
    check_not_renumbered,
    column_names,
    is_text,
    plain_row,
    reorder,
)
from bayesda._tables.histograms import Histograms
from bayesda._tables.matching import match
from bayesda._tables.pooling import pool
from bayesda._tables.reading_record import ReadingRecord
from bayesda._tables.scales import PreparedRows, Scale, already_prepared

_ANOTHER_COHORT = "For another cohort, use align() or --absent-as-zero"
#: If a tree lacks more than this share of the mean sample, it was not made for the table.
_MOST_OFF_TREE = 0.25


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
    #: Whether the bins are words, of which each corpus has a different set.
    are_words: bool = False
    #: How the table that had these bins was read from its file.
    reading: ReadingRecord = dataclasses.field(default_factory=ReadingRecord)

    @property
    def pooled(self) -> tuple[str, ...]:
        """The bins that went into the pool."""
        kept = set(self.names)
        return tuple(name for name in self.unpooled if name not in kept)

    @property
    def is_used(self) -> np.ndarray:
        """The mask ``used`` or, if nothing was fitted, one that includes every bin."""
        return np.ones(len(self.names), bool) if self.used is None else self.used

    @functools.cached_property
    def words_of(self) -> Callable[[str], list[str]]:
        """The function that cuts a text into words, as the model's own documents were cut."""
        from bayesda._tables.words import tokeniser

        choice = self.reading.options.get("stop_words", "english")
        return tokeniser(choice, self.reading, self.names)  # type: ignore[arg-type]

    def named_after(self, *tables: object) -> Self:
        """Give the numbered bins of a cost the names of the first table that has any.

        The other tables of the same call are then matched to that one by name.
        """
        if not self.numbered or self.used is not None:
            return self
        names = next(filter(None, map(column_names, tables)), ())
        if len(names) != len(self.names) or set(names) == set(self.names):
            return self
        return dataclasses.replace(self, names=names, numbered=False)

    def with_lineages_of(self, *tables: object) -> Self:
        """Name the bins as some tables do, wherever those have added a lineage to a name."""
        bins = self
        for columns in filter(None, map(column_names, tables)):
            if all(split_taxon(name)[0] is None for name in columns):
                continue
            known = bins._all_names
            pairs = zip(columns, bins.positions_of(columns).tolist(), strict=True)
            renamed = {known[k]: x for x, k in pairs if k >= 0 and split_taxon(x)[0] is not None}
            names = tuple(renamed.get(name, name) for name in bins.names)
            unpooled = tuple(renamed.get(name, name) for name in bins.unpooled)
            bins = dataclasses.replace(bins, names=names, unpooled=unpooled)
        return bins

    def align(self, data: TableLike, name: str) -> Histograms:
        """Check a table, and give it exactly these bins. ``name`` is what messages call it.

        It must have them all, unless they are words or tips.
        """
        is_matched = isinstance(data, Histograms) and data.bins == self.names
        if is_text(data):
            return self._count_words(data, name)
        if is_matched or not (self.are_words or self.are_tips):
            return self._match_all(data, name)
        if self.are_tips:
            table, difference = self._match_tips(data, name)
        else:
            table, difference = self._match_words(data, name)
        if difference:
            warn(f"{name}: {difference}")
        return table

    def align_other_cohort(self, data: TableLike, name: str) -> tuple[Histograms, str]:
        """Put a table that has other bins in these. It gets no columns for the tips that it lacks.

        Returns:
            The table, and a sentence on the difference. That is empty if there is none.
        """
        if is_text(data):
            return self._count_words(data, name), ""
        if self.are_tips and column_names(data):
            return self.on_tree(as_histograms(data, name), name, strict=False)
        return self._match_words(data, name) if self.are_words else self._match_some(data, name)

    def prepare(self, data: TableLike, name: str, scale: Scale) -> PreparedRows:
        """Check a local table, put it in these bins, and put it on a scale."""
        masses = self.plain_masses(scale, data)
        if masses is None:
            return PreparedRows(self.align(data, name), scale)
        return already_prepared(Histograms(masses, given_as=getattr(data, "dtype", None)))

    def plain_rows(self, *rows: object) -> list[np.ndarray] | None:
        """Check some single, unnamed rows, in far fewer steps than ``align`` takes.

        Return ``None`` if any is not such a row, or might deserve a warning or an error. The
        caller then takes the long way, which can say what is wrong.
        """
        width = len(self.names)
        if self.are_words or width == len(self.unpooled):
            return None
        checked = []
        for row in map(plain_row, rows):
            if row is None or row.size != width:
                return None
            checked.append(row)
        return checked

    def plain_masses(self, scale: Scale, *rows: object) -> np.ndarray | None:
        """Put some ``plain_rows`` on a scale, or return ``None`` if they are not such rows."""
        checked = self.plain_rows(*rows)
        if checked is None:
            return None
        masses = scale(np.array(checked, np.float64))
        has_nan = math.isnan(masses.flat[masses.argmax()])  # argmax stops at the first NaN.
        return None if has_nan else masses

    def _match_all(self, data: TableLike, name: str) -> Histograms:
        """Pool a table that has every bin as the model's was, and put its columns in order."""
        table = self._respelled(as_histograms(data, name))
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

    def _match_some(self, data: TableLike, name: str) -> tuple[Histograms, str]:
        """Match the table of another cohort, which need not have the same bins.

        The bins that it lacks are zero. Those that the model does not know join the pool or, if
        there is none, are left out.
        """
        table = self._respelled(as_histograms(data, name))
        if table.bins is None:
            return self._match_all(table, name), ""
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

    def _match_words(self, data: TableLike, name: str) -> tuple[Histograms, str]:
        """Match a corpus, and name those of its words that no fitted row held.

        No corpus has every word, so absent words are not worth a mention.
        """
        if self.unpooled or self.used is None:
            return self._match_some(data, name)
        table = as_histograms(data, name)
        if table.bins in (None, self.names):
            matched = table = self._match_all(table, name)
            positions = np.arange(table.width)
        else:
            matched, _ = self._match_some(table, name)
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

    def _count_words(self, data: TableLike, name: str) -> Histograms:
        """Count the words of some strings. Those that have no bin or pool are left out."""
        texts, ids = as_texts(data, name)
        last = len(self.names) - 1
        bins: list[int] = []
        starts, lengths, unseen = [0], [], {}
        for words in map(self.words_of, texts):
            for word in words:
                if word in self._positions or self.unpooled:
                    bins.append(min(self._positions.get(word, last), last))
                else:
                    unseen[word] = True
            starts.append(len(bins))
            lengths.append(len(words))
        counts = sparse.csr_array((np.ones(len(bins)), bins, starts), (len(texts), last + 1))
        counts.sum_duplicates()
        table = Histograms(counts, self.names, ids, words=True)
        blank = np.flatnonzero(np.diff(starts) == 0)
        if len(blank):
            hint = ". If it is a path, read the file with bayesda.read_table" * (len(texts) == 1)
            raise ValueError(
                f"{name}: the model knows no word of {table.place(blank[0])}, "
                f"{textwrap.shorten(texts[blank[0]], 60)!r}{hint}"
            )
        if unseen:
            share = 1 - np.mean(np.diff(starts) / lengths)
            warn(
                f"{name}: the model has not seen the words {listing(unseen, 3)}, which hold "
                f"{share:.1%} of the mean text; they are left out"
            )
        return table

    def on_tree(self, table: Histograms, name: str, *, strict: bool) -> tuple[Histograms, str]:
        """Leave out the columns that are no tips, and say how much they held.

        The other columns keep their names and their order. If ``strict``, it is an error for
        much of the table to be left out.
        """
        is_known = self.positions_of(table.names) >= 0
        if is_known.all():
            return table, ""
        lacking = _some_names([x for x, y in zip(table.names, is_known, strict=True) if not y])
        shares = _shares_in(table, ~is_known)
        said = (
            f"the tree lacks {np.sum(~is_known):,} of the {table.width:,} bins ({lacking}), "
            f"which hold {shares.mean():.1%} of the mean sample"
        )
        if not is_known.any() or (strict and shares.mean() > _MOST_OFF_TREE):
            said += f". Its tips are {_some_names(self.names)}. Is it the tree of this table?"
            if is_known.any():
                said += " To leave those bins out all the same, use align() or --absent-as-zero"
            raise ValueError(f"{name}: {said}")
        if strict:
            check_rows_survive(table, shares, f"{name}: the tree")
        kept = np.flatnonzero(is_known)
        names = tuple(table.names[k] for k in kept)
        worst = table.place(int(shares.argmax()))
        table = dataclasses.replace(table, values=table.values[:, kept], bins=names)
        said += f", and {shares.max():.1%} of {worst}; they are left out"
        return as_histograms(table, f"{name}, on the tree"), said

    def _match_tips(self, data: TableLike, name: str) -> tuple[Histograms, str]:
        """Leave out the columns that are no tips, and give the table a column for every tip."""
        table = as_histograms(data, name)
        if table.bins in (None, self.names):
            return reorder(table, self.names, name), ""
        given_as = table.given_as or table.values.dtype
        if table.width != len(self.names):  # Most of a large tree's tips will be empty.
            cells = sparse.vstack([table.cells(rows) for rows in table.cell_blocks()], "csr")
            table = dataclasses.replace(table, values=cells)
        table, said = self.on_tree(table, name, strict=True)
        positions = self.tips_of(table, name)
        if table.width == len(self.names):
            values = table.values[:, np.argsort(positions)]
        else:
            cells = table.cells()
            parts = cells.data, positions[cells.indices], cells.indptr
            values = sparse.csr_array(parts, (len(table), len(self.names)))
            values.sort_indices()
        return dataclasses.replace(table, values=values, bins=self.names, given_as=given_as), said

    def tips_of(self, table: Histograms, name: str) -> np.ndarray:
        """Return the tip of each column of a table that has been through ``on_tree``."""
        positions = self.positions_of(table.names)
        repeated = np.flatnonzero(np.bincount(positions) > 1)
        if len(repeated):
            raise ValueError(
                f"{name} has more than one column for {listing(self.names[k] for k in repeated)}"
            )
        return positions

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

    def _respelled(self, table: Histograms) -> Histograms:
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
        return int(is_known.sum()), _shares_in(table, is_known)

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


def _shares_in(table: Histograms, chosen: np.ndarray) -> np.ndarray:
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
    shares = _shares_in(table, is_unseen)
    names = listing((table.names[k] for k in np.flatnonzero(is_unseen)), 3)
    return (
        f"the model has not seen the {noun} {names}, which hold {shares.mean():.1%} of the mean "
        f"sample, and {shares.max():.1%} of {table.place(int(shares.argmax()))}"
    )


def _some_names(names: Sequence[str]) -> str:
    """Quote a few names, in short."""
    return listing(shortened(names[:3])) + (", …" if len(names) > 3 else "")
