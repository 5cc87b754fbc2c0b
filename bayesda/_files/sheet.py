"""A file's samples and bins, on their way to being a table."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.limits import check_memory
from bayesda._base.threads import spans
from bayesda._files.questions import Question
from bayesda._tables.histograms import Matrix


@dataclasses.dataclass(frozen=True)
class Sheet:
    """A table of samples by bins, in which names may still repeat and bins contain each other."""

    values: Matrix
    bins: list[str]
    notes: pd.DataFrame  # about the samples, indexed by their ids
    lineages: list[str] | None = None  # of the bins, if their names are not these
    left_out: tuple[str, ...] = ()  # columns
    remarks: tuple[str, ...] = ()  # what was recognised and done, a sentence each
    at_rank: bool = False  # the layout has already applied ``rank``
    lost_samples: tuple[str, ...] = ()
    # The questions wait until the rest has been read, so that they can be asked together.
    questions: tuple[Question, ...] = ()
    # Bins that the reader suspects are not bins, by the reason.
    suspects: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    declares_bins: bool = False  # the file's format says which its bins are
    turned: bool = False  # the file has its bins in rows
    total: int | None = None  # what the samples sum to, if it was turned for that
    listed: bool = False  # the file lists only what is not zero, and so may not name every bin
    metadata: pd.DataFrame | None = None  # from a second file, with a row for each sample
    picked: tuple[str, ...] = ()  # the bins that ``columns`` named
    dropped: tuple[str, ...] = ()  # and those that ``drop`` did
    takes: frozenset[str] = frozenset()  # of a matrix: further options that its format obeys
    decimal: str = "."  # the mark that its amounts have
    style: tuple[str, ...] = ()  # as in ``Cells``
    categories: tuple[str, ...] = ()  # the columns that the file declares to be categorical

    @property
    def ids(self) -> list[str]:
        """The samples' names."""
        return list(self.notes.index.tolist())

    def saying(self, *sentences: str) -> Self:
        """Return the sheet with more remarks."""
        return dataclasses.replace(self, remarks=(*self.remarks, *sentences))

    def taking(self, *options: str) -> Self:
        """Return the sheet with a note that its reader has obeyed some options."""
        return dataclasses.replace(self, takes=self.takes.union(options))

    def asking(self, *questions: Question) -> Self:
        """Return the sheet with more questions."""
        return dataclasses.replace(self, questions=(*self.questions, *questions))

    def with_rows(self, kept: np.ndarray) -> Self:
        """Keep the samples of a mask. A mapped file stays mapped if all are kept."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        lost = (*self.lost_samples, *self.notes.index[~kept])
        return dataclasses.replace(
            self,
            values=self.values[rows],
            notes=self.notes.iloc[rows],
            metadata=None if self.metadata is None else self.metadata.iloc[rows],
            lost_samples=lost,
        )

    def with_bins(self, kept: np.ndarray) -> Self:
        """Keep the bins of a mask. A mapped file stays mapped if all are kept."""
        if kept.all():
            return self
        at = np.flatnonzero(kept)
        lineages = self.lineages and [self.lineages[k] for k in at]
        bins = [self.bins[k] for k in at]
        return dataclasses.replace(self, values=self.values[:, at], bins=bins, lineages=lineages)

    def summed(self, keys: list[str]) -> Self:
        """Add up the bins that share a key, which becomes their name."""
        codes, names = pd.factorize(np.array(keys, object))
        firsts = np.unique(codes, return_index=True)[1]
        lineages = self.lineages and [self.lineages[k] for k in firsts]
        values = self.values @ adder(codes)
        return dataclasses.replace(self, values=values, bins=list(names), lineages=lineages)

    def prevalence(self) -> np.ndarray:
        """Return how many samples hold each bin."""
        blocks = spans(len(self.notes), 2**22 // max(len(self.bins), 1))
        return np.asarray(sum((self.values[rows] > 0).sum(axis=0) for rows in blocks))

    def totals(self) -> np.ndarray:
        """Return each sample's total."""
        return np.asarray(self.values.sum(axis=1, dtype=np.float64))


def unnamed(values: Matrix, *, listed: bool = False) -> Sheet:
    """Make a sheet whose samples and bins go by their numbers."""
    rows, width = (*tuple(values.shape), 0, 0)[:2]
    check_memory(200 * (rows + width), f"Naming {rows:,} samples and {width:,} bins", "Use fewer")
    ids, bins = (list(map(str, range(size))) for size in (rows, width))
    return Sheet(values, bins, pd.DataFrame(index=ids), listed=listed)


def left_behind(kept: float, whole: float, why: str) -> str:
    """Return a clause on the mass that is not kept, or "" if all of it is."""
    short = 1 - kept / whole if whole else 0
    if not short > 1e-6:
        return ""
    return (
        f"; {'under 0.1%' if short < 5e-4 else f'{short:.1%}'} of the mass {why}, and is left out"
    )


def adder(codes: np.ndarray) -> sparse.csr_array:
    """Return the matrix that sums the columns which share a code."""
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
