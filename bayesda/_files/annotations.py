"""Recognise the rows or columns that describe the bins: units, detection limits and taxonomy."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from bayesda._base.errors import listing
from bayesda._files import numbers
from bayesda._files.columns import as_text
from bayesda._files.sheet import Sheet
from bayesda._tables.lineages import RANKS

_AMOUNT = (
    r"(?:wt|vol|mol|at)?[. ]*(?:%|pct|percent)|pp[mbt]|[mµμun]?(?:g|mol|eq) ?/ ?(?:[kmd]?[gl]|t|m3)"
)
_UNIT = re.compile(rf"[(\[]?({_AMOUNT}|[cmk]?m|deg(?:rees)?|°c?|units?)[)\]]?", re.I)
_UNIT_IN_NAME = re.compile(rf".+?[ _(\[]+({_AMOUNT})[)\]]?", re.I)
_SAME_UNITS = {"mg/kg": "ppm", "µg/g": "ppm", "ug/g": "ppm", "g/t": "ppm", "wt%": "%", "pct": "%"}
_LIMITS = re.compile(
    r"((lower|method)[ _])?(det(ection|\.)?|reporting)[ _]?limits?.*|limits?[ _]of[ _].*"
    r"|lo[dq]|mdl|lld",
    re.I,
)
_TAXONOMY = re.compile(r"taxon(omy)?|(consensus ?)?lineage", re.I)


def is_units(cells: Iterable[str]) -> bool:
    """Return whether a line of cells is mostly units, and holds no number."""
    filled = [cell for cell in cells if cell.strip("-–")]
    units = sum(bool(_UNIT.fullmatch(cell)) for cell in filled)
    return units > max(len(filled) / 2, 1) and not any(map(numbers.is_number, filled))


def names_limits(name: str) -> bool:
    """Return whether a sample's name says that it holds detection limits."""
    return bool(_LIMITS.fullmatch(name))


def names_lineages(name: str) -> bool:
    """Return whether a column's name says that it holds whole lineages."""
    return bool(_TAXONOMY.fullmatch(name)) and name.lower() != "taxon"


def names_taxonomy(name: str) -> bool:
    """Return whether a column's name says that it holds a lineage, a rank or a confidence."""
    return bool(_TAXONOMY.fullmatch(name)) or name.lower() in (*RANKS, "confidence", "consensus")


def lineages(about: pd.DataFrame) -> list[str] | None:
    """Return each bin's lineage, from one column or from a column for each rank."""
    text = {str(name).lower(): as_text(column) for name, column in about.items()}
    whole = [name for name in text if _TAXONOMY.fullmatch(name)]
    if whole:
        return list(text[whole[0]])
    ranks = [f"{name[0]}__" + text[name] for name in RANKS[:-1] if name in text]
    return list(map("; ".join, zip(*ranks, strict=True))) or None


def with_units(sheet: Sheet, about: pd.DataFrame) -> Sheet:
    """Mark the bins whose unit is not the commonest, by a column about them or by their names."""
    bins = sheet.bins
    texts = (list(as_text(column)) for _, column in about.items())
    units = next(filter(is_units, texts), None)
    if units is None:
        units = [found[1] if found else "" for found in map(_UNIT_IN_NAME.fullmatch, bins)]
    plain = [re.sub(r"[ .()\[\]]", "", unit.lower()) for unit in units]
    keys = [_SAME_UNITS.get(key, key) for key in plain]
    counts = Counter(filter(None, keys))
    if len(counts) < 2:
        return sheet
    usual = counts.most_common(1)[0][0]
    odd = [name for name, key in zip(bins, keys, strict=True) if key not in (usual, "")]
    reason = (
        f"most bins are in {units[keys.index(usual)]}, and mixed units are summed as they stand"
    )
    sheet = dataclasses.replace(sheet, suspects={**sheet.suspects, reason: odd})
    return sheet.saying(f"Summed bins in mixed units, {listing(counts)}, as they stand")
