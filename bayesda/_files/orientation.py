"""Decide which way round a table is, where neither the user, a model nor a known layout says."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesda._base.arrays import evenly_spaced
from bayesda._base.errors import listing
from bayesda._files import annotations, columns, evidence
from bayesda._files.amounts import convert
from bayesda._files.layout import Layout
from bayesda._files.text import Cells
from bayesda._tables.histograms import Histograms, Matrix
from bayesda._tables.lineages import RANKS

_HEADS_BINS = re.compile(
    r"#?\s*(tax(a|on|onomy)|lineage|z?otu|asv|feature|gene|pathway|ko|phylum|genus|compound"
    r"|metabolite|analyte|element|oxide|peak|term|word)s?([ _.-]?(id|name|symbol))?",
    re.I,
)
_HEADS_SAMPLES = re.compile(r"#?\s*(sample|specimen).*", re.I)
# This many rows, and this many columns, are summed to see which way round the table is.
_SUMMED = 40
# This share of the columns must sum to a whole. The rest may describe the bins.
_MOST = 0.6


class Verdict(NamedTuple):
    """The reasons to think that a table's bins are in its rows. There may be none."""

    reasons: tuple[str, ...] = ()
    sure: bool = False
    whole: int | None = None  # what the samples sum to, if that is the reason

    @property
    def account(self) -> list[str]:
        """The sentence that explains why the table was turned, if it was."""
        undo = "--no-transpose or transpose=False undoes this"
        return [
            f"Took its rows as the bins, since {' and '.join(self.reasons)}; {undo}"
        ] * self.sure

    @property
    def warnings(self) -> list[str]:
        """The warning to give if there are reasons, but not enough to turn the table."""
        message = (
            f"its rows are read as samples, but may be bins, since {' and '.join(self.reasons)}. "
            "If so, pass transpose=True (--transpose); if not, transpose=False (--no-transpose)"
        )
        return [message] if self.reasons and not self.sure else []


def names_bins(column: pd.Series, verdict: Verdict) -> bool:
    """Return whether a turned table's first column names the bins, even if it holds numbers."""
    if columns.is_note(column) or _HEADS_BINS.fullmatch(str(column.name)):
        return True
    total = pd.to_numeric(columns.as_text(column), errors="coerce").sum()
    return bool(verdict.whole and total > 1.1 * verdict.whole)


def strays(ids: pd.Index, values: np.ndarray, verdict: Verdict) -> list[str]:
    """Return a warning if a table was turned for its sums, and some of its columns lack them."""
    if not (verdict.sure and verdict.whole):
        return []
    totals = values.sum(axis=1)
    odd = ids[(totals > 0) & (np.abs(totals / verdict.whole - 1) > 0.1)]
    message = (
        f"{listing(odd)} will count as samples, but do not sum to {verdict.whole} as most do; "
        "if they describe the bins, leave them out (drop=, --drop)"
    )
    return [message] if len(odd) else []


def of_cells(read: Cells, layout: Layout) -> Verdict:
    """Judge a table of cells. One strong sign is enough to turn it, and so are two weak ones."""
    cells = read.cells
    header = list(map(str, read.cells.columns))
    at = columns.chosen_id(header, 0, layout.id, "id" in layout.remembered) or 0
    some = cells.iloc[evenly_spaced(len(cells), 200)]
    names = list(columns.as_text(some.iloc[:, at]))
    others = header[:at] + header[at + 1 :]
    about_samples = layout.roles & {x.lower() for x in header} or any(
        columns.meant(header, x) for x in columns.parts(header, layout.columns)
    )
    named_across = evidence.are_bins(others) or evidence.has_oxides(others)
    if evidence.are_bins(names) and not named_across:
        return Verdict((f"they have names such as {names[0][:40]!r}",), not about_samples)

    ranks = [x for x in header if x.lower() in RANKS]
    is_taxonomy = len(ranks) > 1 and any(x.lower() in RANKS[:3] for x in ranks)
    described = [x for x in others if annotations.names_lineages(x)]
    signs = {
        f"its first column is headed {header[at]!r}": _HEADS_BINS.fullmatch(header[at]),
        f"it has columns of taxonomy, such as {(ranks + described + [''])[0]!r}": (
            not _HEADS_SAMPLES.fullmatch(header[at])
            and (is_taxonomy or described or (len(ranks) > 1 and header[at] in ranks))
        ),
        "its columns are named like samples": evidence.are_samples(others),
        "its rows are named like oxides": evidence.has_oxides(names),
    }
    reasons = tuple(sign for sign, seen in signs.items() if seen)
    denied = named_across or evidence.are_samples(names)
    by_column, by_row = _sums(read, layout, at)
    if by_row:
        return Verdict()
    if by_column:
        sure = not (denied or about_samples or layout.id) and len(others) + len(reasons) > 2
        return Verdict((f"each column sums to {by_column}",), sure, by_column)
    sure = len(reasons) + is_taxonomy > 1 and not (about_samples or layout.id)
    return Verdict() if denied or not reasons else Verdict(reasons, sure)


def of_matrix(values: Matrix, ids: Sequence[str], bins: Sequence[str]) -> Verdict:
    """Judge a matrix by its names or, failing those, by its sums."""
    if evidence.are_bins(ids) and not evidence.are_bins(bins):
        return Verdict((f"they have names such as {ids[0][:40]!r}",), True)
    if min(values.shape) < 3 or values.dtype.kind not in "iuf":
        return Verdict()
    table = Histograms(values)
    head = table.dense(slice(0, min(_SUMMED, table.blocks()[0].stop)))
    if evidence.whole_of(head) or np.median(head.sum(axis=0)) > 103:
        return Verdict()
    some = evenly_spaced(table.width, min(_SUMMED, max(2**22 // len(table), 3)))
    whole = evidence.whole_of(Histograms(values[:, some]).dense().T)
    return Verdict((f"each column sums to {whole}",), True) if whole else Verdict()


def _sums(read: Cells, layout: Layout, at: int) -> tuple[int | None, int | None]:
    """Return what the columns sum to, and what the rows do, where that is 1 or 100.

    A few of each are enough to tell.
    """
    cells = read.cells
    totals = columns.passing(cells.iloc[:, at], evidence.is_total)
    cells = cells[~totals] if totals.any() else cells
    rows = cells.iloc[evenly_spaced(len(cells), _SUMMED)]
    is_amount = [
        k != at and not evidence.is_total(str(name)) and not columns.is_note(column)
        for k, (name, column) in enumerate(rows.items())
    ]
    amounts = np.flatnonzero(is_amount)
    if len(amounts) < 2 or len(cells) < 2:
        return None, None

    def numbers(part: pd.DataFrame) -> np.ndarray:
        found = convert(part, layout.decimal, decimal_points=read.decimal_points)
        return np.nan_to_num(found.values, posinf=0, neginf=0)

    most = min(_SUMMED, max(2**18 // len(cells), 4))
    try:
        down = numbers(cells.iloc[:, amounts[evenly_spaced(len(amounts), most)]]).T
        return evidence.whole_of(down, _MOST), evidence.whole_of(numbers(rows.iloc[:, amounts]))
    except ValueError:  # the decimal mark is in doubt, which is reported in its turn
        return None, None
