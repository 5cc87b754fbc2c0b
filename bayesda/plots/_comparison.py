"""What one group has less and more of than another, and what is traded for what."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesda._base.errors import check_whole, listing
from bayesda._study.comparison import Comparison, clear_bins
from bayesda._tables.labels import find_label
from bayesda.plots._style import axis, short_names

_LOSS, _GAIN, _TRADE = "#c8553d", "#2c6fbb", "#5b4b8a"
_GAP, _BARS, _NAMES = 0.42, 0.75, 1.05  # widths from the middle: ribbons, then bars, then names


def comparison(
    result: Comparison, ax: Axes | None = None, *, group: str | None = None, top: int = 10
) -> Axes:
    """The bins that clearly lose and gain in a group, with intervals, joined by the transport.

    A ribbon is as wide as the mass that it moves, and as dark as the share of resamples that have
    it. The group is by default the one with the clearest change.
    """
    check_whole("top", top)
    groups = list(result.bins["group"].unique())
    if (group := groups[0] if group is None and groups else find_label(group, groups)) is None:
        raise ValueError(f"the groups whose bins were compared are {listing(groups, 12) or 'none'}")
    bins, clear = (x[x["group"] == group] for x in (result.bins, clear_bins(result)))
    losses, gains = clear[clear["change"] < 0][:top], clear[clear["change"] > 0][:top]
    rows = max(len(losses), len(gains)) + 1
    ax, edge = axis(ax, 10, 1.9 + 0.36 * rows), _GAP + _BARS + _NAMES
    ours, theirs = short_names([group, bins["against"].iloc[0]])
    ax.set(xlim=(-edge, edge), ylim=(rows - 0.4, -0.7), yticks=[], xticks=[])
    ax.set_title(f"{ours}, against {theirs}", weight="bold", pad=22)
    ax.spines[:].set_visible(False)
    if clear.empty:
        ax.text(0, 0, "No bin differs beyond chance", ha="center")
        return ax
    widest = pd.concat([losses, gains])[["lower", "upper"]].abs().to_numpy().max()
    short = dict(zip(bins["bin"], short_names(bins["bin"]), strict=True))
    for side, shown, colour, word in ((-1, losses, _LOSS, "less"), (1, gains, _GAIN, "more")):
        _bars(ax, side, shown, [short[x] for x in shown["bin"]], colour, _BARS / widest)
        ax.text(
            side * _GAP,
            1.01,
            word,
            color=colour,
            weight="bold",
            ha="left" if side > 0 else "right",
            transform=ax.get_xaxis_transform(),
        )
    _ribbons(ax, result.trades[result.trades["group"] == group], losses, gains)
    ticks = np.array([x for x in MaxNLocator(3).tick_values(0, widest) if x <= widest])
    places = _GAP + ticks * _BARS / widest
    ax.set_xticks([*-places, *places], [f"{100 * x + 0:.3g}" for x in (*-ticks, *ticks)], size=8)
    ax.set_xlabel(
        f"change in mass ({result.scale} scale, %), with 95% intervals, widened for selection",
        size=9,
    )
    return ax


def _bars(
    ax: Axes, side: int, bins: pd.DataFrame, names: list[str], colour: str, unit: float
) -> None:
    rows, start, align = np.arange(len(bins)), side * _GAP, "left" if side > 0 else "right"
    ax.barh(rows, bins["change"] * unit, 0.62, start, color=colour, alpha=0.85)
    ax.hlines(rows, start + bins["lower"] * unit, start + bins["upper"] * unit, color="0.15", lw=1)
    for row, name in enumerate(names):
        ax.text(side * (_GAP + _BARS + 0.04), row, name, ha=align, va="center", size=9)
    ax.text(
        start + side * 0.03, len(bins), "other bins", ha=align, va="center", size=9, color="0.45"
    )


def _ribbons(ax: Axes, trades: pd.DataFrame, losses: pd.DataFrame, gains: pd.DataFrame) -> None:
    """Moves to or from bins that are not shown are merged, in grey."""
    rows = [
        trades[end]
        .map({name: k for k, name in enumerate(shown["bin"])})
        .fillna(len(shown))
        .rename(name)
        for end, shown, name in (("source", losses, "left"), ("target", gains, "right"))
    ]
    merged = trades.groupby(rows).agg({"mass": "sum", "recurrence": "mean"}).reset_index()
    merged = merged[(merged["left"] < len(losses)) | (merged["right"] < len(gains))]
    t, unit = np.linspace(0, 1, 40), 0.6 / pd.concat([losses, gains])["change"].abs().max()
    for left, right, mass, recurrence in merged.itertuples(index=False):
        named = left < len(losses) and right < len(gains)
        path, half = left + (right - left) * t**2 * (3 - 2 * t), max(mass * unit / 2, 0.012)
        colour, alpha = (_TRADE, 0.15 + 0.7 * recurrence) if named else ("0.5", 0.16)
        ax.fill_between(
            _GAP * (2 * t - 1),
            path - half,
            path + half,
            color=colour,
            alpha=alpha,
            lw=0,
            zorder=1 + named,
        )
