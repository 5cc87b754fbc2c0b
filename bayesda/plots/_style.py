"""Axes, colours and readable names."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes

_LONGEST = 30
_TAB20 = [colormaps["tab20"](k) for k in range(20)]
COLOURS = _TAB20[::2] + _TAB20[1::2]


def axis(ax: Axes | None, width: float = 7.0, height: float = 4.5) -> Axes:
    """The user's axis, or a new one of the given size in inches."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def list_height(names: int) -> float:
    """Inches that a column of names needs."""
    return min(max(1.5 + 0.125 * names, 4.5), 15.0)


def name_size(ax: Axes, names: int) -> float:
    """Points at which a column of names fits the axis's height."""
    return float(min(9.0, 0.72 * ax.bbox.height * 72 / ax.figure.dpi / names))


def short_names(names: Iterable[Any]) -> list[str]:
    """Names cut to fit, kept distinct, and never read as mathematics."""
    short = [_shorten(str(name)) for name in names]
    counts = Counter(short)
    distinct = (f"{name} ({k + 1})" if counts[name] > 1 else name for k, name in enumerate(short))
    return [name.replace("$", r"\$") for name in distinct]


def _shorten(name: str) -> str:
    if len(name) > _LONGEST and len(ranks := re.split(r"[;|]", name)) > 1:  # a lineage
        named = [x for rank in ranks if (x := re.sub(r"^\w__", "", rank.strip()))] or [name]
        name = " ".join(named[-2:] if named[-1][0].islower() else named[-1:])
    half = _LONGEST // 2
    return name if len(name) <= _LONGEST else f"{name[: half - 1]}…{name[-half:]}"
