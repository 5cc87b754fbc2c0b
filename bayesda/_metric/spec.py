"""The plain data that defines a metric."""

import dataclasses
import functools
import math
import textwrap
from collections.abc import Callable
from typing import Self

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import listing, warn
from bayesda._metric.bins import Bins
from bayesda._metric.ground_cost import GroundCost
from bayesda._metric.tips import match_tips, on_tree, tips_of
from bayesda._metric.tree_cost import TreeCost
from bayesda._tables.checks import as_histograms, as_texts, column_names, is_text, plain_row
from bayesda._tables.histograms import Histograms
from bayesda._tables.reading import ReadingRecord
from bayesda._tables.scales import PreparedRows, Scale, TfIdf, already_prepared
from bayesda._tables.subjects import Subjects, fingerprints


@dataclasses.dataclass(frozen=True, eq=False)
class MetricSpec:
    """The bins, the scale on which a row is weighed, and the cost of moving that weight.

    A ``Metric``, a ``Fit`` and an ``Index`` each hold one. It is what they save, and all that a
    Dask worker is sent of them.
    """

    bins: Bins
    scale: Scale
    cost: GroundCost

    # The rest describes the table that the metric came from. No distance depends on it.

    #: The fingerprints of the rows whose labels helped to choose the scale and the cost.
    tuned_on: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint64))
    #: How the table was read from its file.
    reading: ReadingRecord = dataclasses.field(default_factory=ReadingRecord)
    #: The subjects of the fitted rows, if the user named them.
    subjects: Subjects | None = None

    @property
    def is_for_words(self) -> bool:
        """Whether the bins are words, of which each corpus has a different set."""
        return isinstance(self.scale, TfIdf)

    def named_after(self, *tables: object) -> Self:
        """Give the numbered bins of a cost the names of the first table that has any.

        The other tables of the same call are then matched to that one by name.
        """
        if not self.bins.numbered or self.bins.used is not None:
            return self
        names = next(filter(None, map(column_names, tables)), ())
        if len(names) != len(self.bins.names) or set(names) == set(self.bins.names):
            return self
        return dataclasses.replace(self, bins=Bins(names))

    def with_taxa_of(self, *tables: object) -> Self:
        """Do as ``named_after`` does, and also take any lineages that the tables' bins have."""
        spec = self.named_after(*tables)
        bins = spec.bins
        for names in filter(None, map(column_names, tables)):
            bins = bins.with_taxa_of(names)
        return spec if bins is spec.bins else dataclasses.replace(spec, bins=bins)

    def align(self, data: TableLike, name: str) -> Histograms:
        """Check a table, and put it in these bins. It must have them all, unless words or tips."""
        if is_text(data):
            return self._counted(data, name)
        is_matched = isinstance(data, Histograms) and data.bins == self.bins.names
        if is_matched or not (self.is_for_words or self.bins.are_tips):
            return self.bins.match_all(data, name)
        if self.bins.are_tips:
            table, difference = match_tips(self.bins, data, name)
        else:
            table, difference = self.bins.match_words(data, name)
        if difference:
            warn(f"{name}: {difference}")
        return table

    def align_other_cohort(self, data: TableLike, name: str) -> tuple[Histograms, str]:
        """Put a table with other bins in these, and return it with a sentence on the difference."""
        if is_text(data):
            return self._counted(data, name), ""
        bins = self.named_after(data).bins
        return bins.match_words(data, name) if self.is_for_words else bins.match_some(data, name)

    def for_study(self, data: TableLike, name: str) -> tuple[Self, Histograms]:
        """Return this metric in a table's own terms, and the table in its bins.

        The bins take any lineages that the table has for them. A phylogeny keeps only the table's
        tips, which may be a few of a million.
        """
        spec = self.named_after(data)
        table = self._counted(data, name) if is_text(data) else as_histograms(data, name)
        if table.bins is None:
            return spec, spec.align(table, name)
        if not (self.bins.are_tips and isinstance(self.cost, TreeCost)):
            spec = spec.with_taxa_of(table)
            return spec, spec.align(table, name)
        table, difference = on_tree(spec.bins, table, name, strict=True)
        if difference:
            warn(f"{name}: {difference}")
        tips = tips_of(spec.bins, table, name)
        bins = Bins(table.names, are_tips=True)
        return dataclasses.replace(spec, bins=bins, cost=self.cost.of_bins(tips)), table

    @functools.cached_property
    def words_of(self) -> Callable[[str], list[str]]:
        """The function that cuts a text into words, as the model's own documents were cut."""
        from bayesda._tables.words import tokeniser

        choice = self.reading.options.get("stop_words", "english")
        return tokeniser(choice, self.reading, self.bins.names)  # type: ignore[arg-type]

    def _counted(self, data: TableLike, name: str) -> Histograms:
        """Count the words of some strings, in these bins."""
        texts, ids = as_texts(data, name)
        table, unseen = self.bins.of_words(map(self.words_of, texts), ids)
        blank = np.flatnonzero(np.diff(table.values.indptr) == 0)  # type: ignore[union-attr]
        if len(blank):
            hint = ". If it is a path, read the file with bayesda.read_table" * (len(texts) == 1)
            raise ValueError(
                f"{name}: the model knows no word of {table.place(blank[0])}, "
                f"{textwrap.shorten(texts[blank[0]], 60)!r}{hint}"
            )
        if unseen:
            warn(
                f"{name}: the model has not seen the words {listing(unseen, 3)}; they are left out"
            )
        return table

    def scaled(self, table: Histograms) -> PreparedRows:
        """Put a table that is already in these bins on the scale."""
        return PreparedRows(table, self.scale)

    def prepare(self, data: TableLike, name: str) -> PreparedRows:
        """Check a local table, put it in these bins, and put it on the scale."""
        masses = self.plain_masses(data)
        if masses is None:
            return self.scaled(self.align(data, name))
        return already_prepared(Histograms(masses, given_as=getattr(data, "dtype", None)))

    def plain_rows(self, *rows: object) -> list[np.ndarray] | None:
        """Check some single, unnamed rows, in far fewer steps than ``align`` takes.

        Return ``None`` if any is not such a row, or might deserve a warning or an error. The
        caller then takes the long way, which can say what is wrong.
        """
        width = len(self.bins.names)
        if self.is_for_words or width == len(self.bins.unpooled):
            return None
        checked = []
        for row in map(plain_row, rows):
            if row is None or row.size != width:
                return None
            checked.append(row)
        return checked

    def plain_masses(self, *rows: object) -> np.ndarray | None:
        """Put some ``plain_rows`` on the scale, or return ``None`` if they are not such rows."""
        checked = self.plain_rows(*rows)
        if checked is None:
            return None
        masses = self.scale(np.array(checked, np.float64))
        has_nan = math.isnan(masses.flat[masses.argmax()])  # argmax stops at the first NaN.
        return None if has_nan else masses

    def count_tuned_rows(self, table: Histograms) -> int:
        """Count the rows of a table whose labels helped to choose this metric."""
        if not len(self.tuned_on):
            return 0
        return int(np.isin(fingerprints(self.align(table, "data")), self.tuned_on).sum())

    def subjects_of(self, table: Histograms) -> np.ndarray | None:
        """Return a number for the subject that the fit was given for each of these rows.

        The result is ``None`` if the fit was given no subjects.
        """
        if self.subjects is None:
            return None
        numbers = self.subjects.of(self.align(table, "data"))
        if (numbers < 0).any():
            raise ValueError(
                f"the model was fitted with subjects, but does not know those of "
                f"{np.sum(numbers < 0):,} of these {len(table):,} rows. Name their subjects "
                "(strata=, --strata), or say that each row is its own (strata=range(len(data)), "
                "--independent)"
            )
        return numbers
