"""Warn of rows and columns that read as numbers, but are probably not samples or bins."""

import re
from collections.abc import Iterator

import numpy as np

from bayesda._base.arrays import evenly_spaced
from bayesda._base.errors import listing
from bayesda._files.evidence import is_total
from bayesda._tables.histograms import Histograms

_NOTE = re.compile(r"code|site|year|date|age|ph|.+[ _.](no\.?|number|id|code)", re.I)
_PLACE = re.compile(
    r"(\w+_)?(easting|northing|lat(itude)?|long?(itude)?|depth|elev(ation)?|altitude|utm\w*"
    r"|[xy][ _]?coord\w*|temp(erature)?)([ _(\[].*)?",
    re.I,
)
_ABOUT_BINS = re.compile(
    r"length|gc|start|end|mass|m/?z|rt|dl|(tax(onomy)?|gene|ncbi)[ _]?id", re.I
)
_UNPLACED = ("UNMAPPED", "READS_UNMAPPED", "UNINTEGRATED", "UNGROUPED")


def suspects(table: Histograms, *, picked: bool) -> Iterator[str]:
    """Yield warnings on totals, on a column that swamps the rest, and on names like notes'."""
    head = table.dense(slice(0, min(100, table.blocks()[0].stop)))
    halves = _is_half(head.T, head.sum(axis=1)) & (len(head) > 3) & (table.width > 3)
    found = [x for x, half in zip(table.names, halves, strict=True) if half or is_total(x)]
    if found:
        yield (
            f"the column {listing(found)} looks like a total, which would swamp every other bin; "
            "leave it out (drop=, --drop)"
        )
    ids = table.row_names.tolist()
    ends = [0, len(table) - 1]
    sums = table.values.sum(axis=0, dtype=np.float64)
    halves = _is_half(table.dense(ends), np.asarray(sums)) & (len(table) > 3)
    found = [ids[row] for row, half in zip(ends, halves, strict=True) if half]
    found = found or [name for name in ids if is_total(name)]
    if found:
        yield f"the sample {listing(found)} looks like a total; leave it out (drop=, --drop)"
    found = [x for x in ids if _ABOUT_BINS.fullmatch(x) or _PLACE.fullmatch(x)]
    if found:
        yield (
            f"{listing(found)} will count as samples, but may be annotations; if so, leave them "
            "out (drop=, --drop)"
        )
    if picked:
        return
    found = [x for x in table.names if x in _UNPLACED]
    if found:
        yield (
            f"{listing(found)} hold what HUMAnN could not place, and may swamp the rest; "
            "consider leaving them out (drop=, --drop)"
        )
    notes = [x for x in table.names if _NOTE.fullmatch(x)]
    found = notes * (len(notes) < table.width / 3) + list(filter(_PLACE.fullmatch, table.names))
    found = list(dict.fromkeys(found))
    if found:
        yield (
            f"{listing(found)} will count as bins, but may describe the samples; if so, pick the "
            "bins (columns=, --columns) or leave these out (drop=, --drop)"
        )
    swamping = _swamping(table)
    if swamping and swamping[0] not in (*found, *_UNPLACED):
        yield (
            f"the column {swamping[0]!r} holds {swamping[1]} of a typical sample, so the others "
            "will hardly count. If it is no part of the samples, leave it out (drop=, --drop); if "
            "it is, name the bins (columns=, --columns)"
        )


def _swamping(table: Histograms) -> tuple[str, str] | None:
    """Return a bin that holds nearly all of nearly every row, if any does, and its median share."""
    rows = table.dense(evenly_spaced(len(table), min(200, table.blocks()[0].stop)))
    rows = rows[rows.sum(axis=1) > 0]
    if len(rows) < 3 or table.width < 2:
        return None
    column = int(rows.sum(axis=0).argmax())
    low, median = np.quantile(rows[:, column] / rows.sum(axis=1), [0.2, 0.5])
    share = f"{median:.1%}" if median < 0.9995 else "over 99.9%"
    return (table.names[column], share) if low > 0.9 and median > 0.95 else None


def _is_half(lines: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return which lines are half of the sums over all lines, as a line of totals is."""
    return np.asarray(np.isclose(2 * lines, sums, rtol=1e-3, atol=0).all(axis=1))
