"""Leave out samples and bins by their amounts."""

import numpy as np

from bayesda._base.errors import check_between
from bayesda._files.choosing import lost
from bayesda._files.layout import Layout
from bayesda._files.sheet import Sheet


def filtered(sheet: Sheet, layout: Layout) -> tuple[Sheet, list[str]]:
    """Samples by their totals, then bins by their prevalence. Also return the bins that went."""
    if layout.min_total:
        check_between("min_total", layout.min_total)
        sheet = _without(
            sheet, sheet.totals() < layout.min_total, f"with a total under {layout.min_total:,g}"
        )
    rare, why = np.isin(sheet.bins, layout.record.filtered), "as in the fit"
    if least := layout.min_prevalence:
        check_between("min_prevalence", least)
        count = int(np.ceil(least * len(sheet.notes) - 1e-9 if least < 1 else least))
        rare, why = sheet.prevalence() < count, f"found in under {count:,} samples"
    if rare.all() or not len(sheet.notes):
        raise ValueError(
            f"nothing is left. {'. '.join(sheet.account)}"
            + ". Every bin is too rare" * bool(rare.all())
        )
    if not rare.any():
        return sheet, []
    gone, before = [name for name, x in zip(sheet.bins, rare, strict=True) if x], sheet.totals()
    sheet = sheet.with_bins(~rare)
    after = sheet.totals()
    share = 1 - np.mean(after[before > 0] / before[before > 0])
    sheet = sheet.saying(
        f"Left out {len(gone):,} bins {why}, which hold {share:.1%} of the mean sample"
    )
    emptied = (after == 0) & (before > 0)
    return _without(sheet, emptied, "that held only those") if emptied.any() else sheet, gone


def _without(sheet: Sheet, rows: np.ndarray, why: str) -> Sheet:
    return sheet.with_rows(~rows).saying(lost(sheet.notes.index[rows], why))
