"""The signs that some cells belong to a histogram: the bins' names, and totals of 1 or 100."""

import re
from collections.abc import Sequence

import numpy as np

_DOMAIN = r"(?:bacteria|archaea|eukaryota|eukarya|fungi|viruses|root|cellular organisms)"
_LINEAGE = re.compile(
    rf"[dkpcofgs]__[A-Z\[].*|D_0__.+|[dk][_:][A-Z][a-z]+[|;,].+|x__.+|(?i:{_DOMAIN})[ (\d)]*[;|].*"
    r"|[dk]__.*[;|].*|(?:[A-Z][a-z][^;]*; ?){2}[A-Z][a-z].*"
)
# A sequence of this length is longer than the barcode of a cell or a sample.
_SEQUENCE = r"[ACGTUN]{32,}"
_MUTATION = (
    r"(?:[ACGT]*\[)?[ACGT]+>[ACGT]+(?:\][ACGT]*)?(?:[ _:.][ACGT.]{3})?|\d:(?:Del|Ins):[CTRM]:\d"
)
_ACCESSION = (
    r"(?i:z?otu|asv)[ _.-]?\d+|(?:\S*-)?PWY[\d:-]*(?:[ :].*)?|ENS[A-Z]*G\d{11}\S*|GO:\d{7}.*"
)
_BIN = re.compile(f"{_LINEAGE.pattern}|{_SEQUENCE}|{_MUTATION}|{_ACCESSION}")
_OXIDE = re.compile(r"(?:SiO2|TiO2|Al2O3|Fe2O3|FeO|MnO|MgO|CaO|Na2O|K2O|P2O5)\b.*")
_SAMPLE = re.compile(r"sample[ _.-]?\w+|[SED]R[RSX]\d{5,}.*|GSM\d{4,}.*|SAM[NED][A-Z]?\d+", re.I)
_TOTAL = re.compile(
    r"((grand|row|col|column)[ _.]?)?(totals?|sum)([ _.]?(reads|counts?|\(?%\)?))?:?", re.I
)
# At most this many names are inspected.
_LOOKED_AT = 200
# This many totals will not all come near 1 or 100 by chance.
_MANY = 8


def is_lineage(name: str) -> bool:
    """Return whether a name is a lineage, such as ``k__Bacteria; p__Firmicutes``."""
    return bool(_LINEAGE.fullmatch(name))


def is_total(name: str) -> bool:
    """Return whether a name is that of a total, such as ``Grand total``."""
    return bool(_TOTAL.fullmatch(name))


def are_bins(names: Sequence[str]) -> bool:
    """Return whether most names are lineages, sequences, mutations, or ids of OTUs and the like."""
    return _mostly(_BIN, names)


def are_samples(names: Sequence[str]) -> bool:
    """Return whether most names are like ``sample_3``, or are a sequence archive's ids."""
    return _mostly(_SAMPLE, names)


def has_oxides(names: Sequence[str]) -> bool:
    """Return whether a rock's major oxides are among some names."""
    return sum(bool(_OXIDE.fullmatch(x)) for x in names[:_LOOKED_AT]) > 2


def whole_of(lines: np.ndarray, share: float = 0.9) -> int | None:
    """Return 1 or 100 if most lines sum to that, as far as rounding allows, and else ``None``."""
    totals = lines.sum(axis=1)
    fitting = (x for x in (1, 100) if misfit(totals, x, share) <= tolerance(lines, x))
    return next(fitting, None) if lines.shape[1] > 1 else None


def misfit(totals: np.ndarray, whole: int, share: float = 0.9) -> float:
    """Return the relative error within which most totals lie. Empty lines do not count."""
    errors = np.nan_to_num(np.abs(totals[totals != 0] / whole - 1), nan=np.inf)
    return float(np.quantile(errors, share, method="higher")) if len(errors) > 1 else np.inf


def tolerance(lines: np.ndarray, whole: int) -> float:
    """Return the misfit that rounding explains.

    Whole numbers that sum to 1 are flags and not shares, so for them nothing is tolerated.
    """
    values = lines[np.isfinite(lines)]
    steps = (
        x for x in (1, 0.1, 0.01, 0.001) if np.allclose(values / x, np.rint(values / x), 0, 1e-6)
    )
    step = next(steps, 0)
    if step == whole:
        return -1.0
    low, high = (0.005, 0.03) if len(lines) >= _MANY else (0.001, 0.005)
    return float(np.clip(step * np.sqrt(np.count_nonzero(values) / len(lines)) / whole, low, high))


def _mostly(pattern: re.Pattern[str], names: Sequence[str]) -> bool:
    some = names[:: len(names) // _LOOKED_AT + 1]
    return 2 * sum(bool(pattern.fullmatch(x)) for x in some) > len(some)
