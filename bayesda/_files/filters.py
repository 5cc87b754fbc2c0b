"""Leave out samples and bins by their amounts."""

import numpy as np

from bayesda._base.errors import check_between
from bayesda._files.choosing import lost
from bayesda._files.layout import Layout
from bayesda._files.sheet import Sheet


def filtered(sheet: Sheet, layout: Layout) -> tuple[Sheet, list[str]]:
    """Filter the samples by total, and then the bins by prevalence. Also return the lost bins."""
    if layout.min_total:
        check_between("min_total", layout.min_total)
        sheet = _without(
            sheet, sheet.totals() < layout.min_total, f"with a total under {layout.min_total:,g}"
        )
    rare = np.isin(sheet.bins, layout.record.filtered)
    why = "as in the fit"
    least = layout.min_prevalence
    if least:
        check_between("min_prevalence", least)
        count = int(np.ceil(least * len(sheet.notes) - 1e-9 if least < 1 else least))
        rare = sheet.prevalence() < count
        why = f"found in under {count:,} samples"
    if rare.all() or not len(sheet.notes):
        message = f"nothing is left. {'. '.join(sheet.account)}"
        if rare.all():
            message += ". Every bin is too rare"
        raise ValueError(message)
    if not rare.any():
        return sheet, []
    gone = [name for name, x in zip(sheet.bins, rare, strict=True) if x]
    before = sheet.totals()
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
