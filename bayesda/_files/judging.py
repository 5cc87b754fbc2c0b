"""Run the ``checks`` on a table, and turn what they find into a verdict or a doubt."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from bayesda._base.errors import listing
from bayesda._files import checks, columns, doubts, names, sums
from bayesda._files.checks import SETTLES, Axes
from bayesda._files.doubts import Doubt
from bayesda._files.layout import Layout
from bayesda._files.sheet import Sheet, adder
from bayesda._tables.checks import wrap
from bayesda._tables.histograms import Histograms


class Verdict(NamedTuple):
    """The reasons to think that a table's bins are in its rows. There may be none."""

    reasons: tuple[str, ...] = ()
    is_settled: bool = False
    total: int | None = None  # what the samples sum to, if that is a reason

    @property
    def account(self) -> tuple[str, ...]:
        """The sentence that explains why the table was turned, if it was."""
        if not self.is_settled:
            return ()
        undo = doubts.answer("To undo that", "transpose", False)
        return (f"Took its rows as the bins, since {' and '.join(self.reasons)}. {undo}",)

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """The question to ask if there are reasons, but not enough to turn the table."""
        return (doubts.on_axes(self.reasons),) if self.reasons and not self.is_settled else ()


def which_way_round(table: Axes, layout: Layout) -> Verdict:
    """Weigh the signs that a table's bins are in its rows against those that they are not."""
    header = [table.corner, *table.columns]
    # An option that names a column of labels, or some bins, implies that the rows are samples.
    is_implied = not layout.roles.isdisjoint(x.lower() for x in header) or any(
        columns.meant(header, x) for x in columns.parts(header, layout.columns)
    )
    is_denied = checks.has_bins_in_columns(table) or names.mostly(names.SAMPLE, table.rows)
    signs = [sign for sign in checks.BINS_IN_ROWS if sign.shows(table)]
    reasons = tuple(sign.reason.format(table) for sign in signs)
    if checks.has_standard_rows(table):
        return Verdict(reasons[:1], not is_implied)
    if table.row_total or ((is_denied or is_implied) and not table.column_total):
        return Verdict()
    is_enough = sum(sign.weight for sign in signs) >= SETTLES
    if len(table.columns) + len(signs) <= 3 and table.column_total:  # Two totals may be chance.
        is_enough = False
    is_opposed = is_denied or is_implied or bool(layout.id)
    return Verdict(reasons, is_enough and not is_opposed, table.column_total)


def bins_among(
    bins: Sequence[str], values: np.ndarray, layout: Layout, *, turned: bool
) -> tuple[np.ndarray, list[str], dict[str, list[str]]]:
    """Find the columns that are proved not to be bins, unless they are declared to be.

    Returns:
        A mask of the bins; a sentence on the others; and any that are only in doubt, by the reason.
    """
    everything = np.ones(len(bins), bool)
    if layout.columns or layout.as_it_stands or not values.size:
        return everything, [], {}
    rows = sums.some_rows(values)
    if sums.whole_of(rows):
        return everything, [], {}
    taxa = names.taxa_among(bins, turned=turned)
    if taxa is not None:
        totals = values.sum(axis=1)
        is_rarefied = len(totals) > 2 and not np.ptp(totals)  # with all of its columns
        kept, reason = np.array(taxa) | is_rarefied, "the other bins are lineages"
    else:
        kept, whole = sums.parts_of_whole(rows) or (everything, None)
        reason = f"the other columns sum to {whole} by themselves"
    odd = [name for name, is_bin in zip(bins, kept, strict=True) if not is_bin]
    if not odd or not set(layout.model_bins).isdisjoint(odd):
        return everything, [], {}
    if taxa is None and 2 * len(odd) >= len(bins):
        return everything, [], {reason: odd}
    kept_by_user = _kept(layout, odd)
    odd = [name for name in odd if name not in kept_by_user]
    if not odd:
        return everything, [], {}
    undo = doubts.answer("To undo that", "keep", odd)
    return ~np.isin(bins, odd), [f"Left out {listing(odd)}, because {reason}. {undo}"], {}


def doubts_on(sheet: Sheet, layout: Layout) -> list[Doubt]:
    """Return all that is in doubt about a sheet, and that the options do not settle."""
    found = list(sheet.doubts)
    if layout.as_it_stands or not (sheet.bins and len(sheet.notes)):
        return found
    table = wrap(Histograms(sheet.values, tuple(sheet.bins), sheet.notes.index), "it")
    kept = _kept(layout, [*sheet.bins, *sheet.ids])
    for what, suspects in (
        ("bin", _suspect_bins(sheet, table, layout)),
        ("sample", _suspect_samples(sheet, table)),
    ):
        by_reason: dict[str, list[str]] = defaultdict(list)
        seen = kept | set(layout.model_pool if what == "bin" else ())
        for reason, suspect in suspects:
            by_reason[reason] += [name for name in dict.fromkeys(suspect) if name not in seen]
            seen.update(suspect)
        found += [doubts.on_names(x, what, reason) for reason, x in by_reason.items() if x]
    first = sheet.bins[0]
    has_no_ids = sheet.notes.index.name is None and not (sheet.turned or sheet.declares_bins)
    is_settled = first in kept or layout.columns or layout.model_bins or sheet.listed
    if has_no_ids and not is_settled and checks.is_an_axis(sheet.values[:, 0]):
        found.append(doubts.on_axis(first))
    if sheet.listed:
        found += _spellings(sheet, "samples", kept)
        found += [] if layout.model_bins else _spellings(sheet, "bins", kept)
    return found


def check_kept(sheet: Sheet, layout: Layout) -> None:
    """Refuse a name in the option ``keep`` that the table does not have."""
    known = [*sheet.bins, *sheet.ids, *sheet.lost_samples, *map(str, sheet.left_out)]
    notes = sheet.notes if sheet.metadata is None else sheet.metadata
    for part in columns.parts(known, layout.keep):
        if not (columns.meant(known, part) or layout.lenient or notes.isin([part]).any(axis=None)):
            raise ValueError(f"it has no bin or sample {part!r} to keep")


def _kept(layout: Layout, known: Sequence[str]) -> set[str]:
    return {x for part in columns.parts(known, layout.keep) for x in columns.meant(known, part)}


def _suspect_bins(
    sheet: Sheet, table: Histograms, layout: Layout
) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield each reason, with its bins. A model has no use for others, unless it pools them."""
    if layout.columns or (layout.model_bins and not layout.model_pool):
        return
    are_settled = sheet.declares_bins or sums.whole_of(checks.some_filled_rows(table))
    for check in checks.NOT_BINS:
        if check.is_for_totals or not are_settled:
            yield check.reason, check.finds(table)
    present = set(sheet.bins)
    for reason, suspects in sheet.suspects.items():
        yield reason, [name for name in suspects if name in present]


def _suspect_samples(sheet: Sheet, table: Histograms) -> Iterator[tuple[str, Sequence[str]]]:
    """Do the same for samples. What describes the bins can pass for one only in a turned table."""
    for check in checks.NOT_SAMPLES:
        if check.is_for_totals or sheet.turned:
            yield check.reason, check.finds(table)
    if sheet.total:
        totals = sheet.totals()
        is_odd = (totals > 0) & (np.abs(totals / sheet.total - 1) > 0.1)
        yield f"the others each sum to {sheet.total}", sheet.notes.index[is_odd].tolist()


def _spellings(sheet: Sheet, what: str, kept: set[str]) -> list[Doubt]:
    """Doubt the names in a long table that are nearly the same, if no line sets them apart."""
    given, values = (sheet.bins, sheet.values) if what == "bins" else (sheet.ids, sheet.values.T)
    plain = [normalize("NFKC", name).casefold().rstrip(".") for name in given]
    codes, distinct = pd.factorize(np.array(plain, object))
    if len(distinct) == len(given) or (values @ adder(codes)).size < values.size:
        return []
    alike = [given[k] for k in np.flatnonzero(np.bincount(codes)[codes] > 1)]
    if kept.issuperset(alike):
        return []
    answers = (
        "If so, correct the file",
        doubts.answer(f"If they are different {what}", "keep", alike),
    )
    return [Doubt(f"{listing(alike, 12)} may be several spellings of the same {what}", answers)]
