"""Axes, colours and readable names."""

from collections.abc import Iterable

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from bayesda._base.names import shortened

_TAB20 = [colormaps["tab20"](k) for k in range(20)]
COLOURS = _TAB20[::2] + _TAB20[1::2]


def axis(ax: Axes | None, width: float = 7.0, height: float = 4.5) -> Axes:
    """Return the user's axis, or else a new one of the given size in inches."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def list_height(names: int) -> float:
    """Return the inches that a column of so many names needs."""
    return min(max(1.5 + 0.125 * names, 4.5), 15.0)


def name_size(ax: Axes, names: int) -> float:
    """Return the size, in points, at which a column of so many names fits the axis."""
    return float(min(9.0, 0.72 * ax.bbox.height * 72 / ax.figure.dpi / names))


def short_names(names: Iterable[object]) -> list[str]:
    """Return names that fit, and that Matplotlib will not read as mathematics."""
    return [name.replace("$", r"\$") for name in shortened(names)]


def plain_log(scale: Axis) -> None:
    """Write a log axis's ticks as plain numbers."""
    low, high = sorted(scale.get_view_interval())
    steps = (1,) if high > 1e3 * low else (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 4, 6, 8)
    scale.set_major_locator(LogLocator(subs=steps))
    scale.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    scale.set_minor_formatter(NullFormatter())
