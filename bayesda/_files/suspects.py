"""Rows and columns that read as numbers, but are probably not samples or bins."""

import re
from collections.abc import Iterator

import numpy as np

from bayesda._base.errors import listing
from bayesda._tables.histograms import Histograms

_TOTAL = re.compile(
    r"((grand|row|col|column)[ _.]?)?(totals?|sum)([ _.]?(reads|counts?|\(?%\)?))?:?", re.I
)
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
    """Messages about totals, found by name or by value, and about columns named like notes."""
    head = table.dense(slice(0, min(100, table.blocks()[0].stop)))
    halves = _is_half(head.T, head.sum(axis=1)) & (len(head) > 3) & (table.width > 3)
    if found := [
        x for x, half in zip(table.names, halves, strict=True) if half or _TOTAL.fullmatch(x)
    ]:
        yield (
            f"the column {listing(found)} looks like a total, which would swamp every other bin; "
            "leave it out (drop=, --drop)"
        )
    ends = [0, len(table) - 1]
    sums = table.values.sum(axis=0, dtype=np.float64)
    halves = _is_half(table.dense(ends), np.asarray(sums)) & (len(table) > 3)
    found = [table.row_names[row] for row, half in zip(ends, halves, strict=True) if half]
    if found := found or [name for name in table.row_names if _TOTAL.fullmatch(name)]:
        yield f"the sample {listing(found)} looks like a total; leave it out (drop=, --drop)"
    if found := [x for x in table.row_names if _ABOUT_BINS.fullmatch(x) or _PLACE.fullmatch(x)]:
        yield (
            f"{listing(found)} will count as samples, but may be annotations; if so, leave them "
            "out (drop=, --drop)"
        )
    if picked:
        return
    if found := [x for x in table.names if x in _UNPLACED]:
        yield (
            f"{listing(found)} hold what HUMAnN could not place, and may swamp the rest; "
            "consider leaving them out (drop=, --drop)"
        )
    notes = [x for x in table.names if _NOTE.fullmatch(x)]
    found = notes * (len(notes) < table.width / 3) + list(filter(_PLACE.fullmatch, table.names))
    if found := list(dict.fromkeys(found)):
        yield (
            f"{listing(found)} will count as bins, but may describe the samples; if so, pick the "
            "bins (columns=, --columns) or leave these out (drop=, --drop)"
        )


def _is_half(lines: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return np.asarray(np.isclose(2 * lines, sums, rtol=1e-3, atol=0).all(axis=1))
