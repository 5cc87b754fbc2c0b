"""Read numbers as people write them, and refuse to guess."""

import re
from collections.abc import Iterable

import numpy as np

_GROUPED = r"[1-9]\d{0,2}(?:%s\d{3})+"
_SPACED = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|{_GROUPED % other})(?:{own}\d*)?|{own}\d+)(?:[eE][-+]?\d+)?", re.ASCII
    )
    for mark, own, other in ((".", r"\.", ","), (",", ",", r"\."))
}
_UNMEASURED = re.compile(r"n[./]?a\.?|nan|null|none|[-+]?inf|[-–—?.]|#.*[!?A]|[<>].*", re.I)
_UNDETECTED = re.compile(
    r"[<≤]?(b?lo[dqr]|b?[ml]?[dqr]l|lld|bd|nd|ns|tr|trace|(not|un|non)detect(ed)?|below(detect|lo|dl).*)"
)


def _bare(cell: str) -> str:
    """Take a percent sign and any spaces between thousands off a cell."""
    return _SPACED.sub("", cell.removesuffix("%").rstrip()).replace("\u2212", "-")


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, under either decimal mark."""
    bare = _bare(cell)
    return any(form.fullmatch(bare) for form in _FORMS.values())


def is_unmeasured(cell: str) -> bool:
    """Return whether a cell is a usual stand-in for a number, such as ``NA`` or ``<0.01``."""
    return bool(_UNMEASURED.fullmatch(cell)) or is_below_detection(cell)


def is_below_detection(cell: str) -> bool:
    """Return whether a cell is like ``<0.1``, ``LOD``, ``b.d.l.`` or ``ND``."""
    bounded = cell.startswith(("<", "≤")) and is_number(cell[1:].strip())
    return bounded or bool(_UNDETECTED.fullmatch(re.sub(r"[\s./_-]", "", cell.lower())))


def without_bound(cell: str) -> str:
    """Take the sign off an upper bound, so that ``<0.1`` becomes ``0.1``."""
    return cell.lstrip("<≤ ")


def decimal_mark(cells: Iterable[str], *, decimal_points: bool) -> str:
    """Return the one decimal mark that some cells show.

    ``decimal_points`` says that ``1.234`` is no thousand in this kind of file, if it has no comma.

    Raises:
        ValueError: Every marked cell, such as ``72,580``, reads both ways.
    """
    doubtful = None
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark, form in _FORMS.items() if form.fullmatch(_bare(cell))]
            if len(marks) == 1:
                return marks[0]
            if marks and ("," in cell or not decimal_points):
                doubtful = doubtful or cell
    if doubtful is None:
        return "."
    raise ValueError(
        f"{doubtful!r} is ambiguous: the mark may be a decimal mark or a thousands separator. "
        "Name the decimal mark (decimal=, --decimal)"
    )


def to_number(cell: str, mark: str) -> float:
    """Return the value of a cell, or NaN if it has none. A percentage becomes a share."""
    bare = _bare(cell)
    if not _FORMS[mark].fullmatch(bare):
        return np.nan
    value = float(bare.replace("," if mark == "." else ".", "").replace(",", "."))
    return value / 100 if cell.endswith("%") else value
