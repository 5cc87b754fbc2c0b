"""Draw what one group has less and more of than another, and the samples behind that."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from bayesda._base.arrays import evenly_spaced
from bayesda._base.errors import check_whole, listing
from bayesda._study.changes import Curves
from bayesda._study.comparison import (
    Comparison,
    Samples,
    bins_sentence,
    clear_bins,
    curves_of,
    moves_of,
    samples_of,
)
from bayesda._tables.labels import find_label
from bayesda.plots._style import COLOURS, axis, plain_log, short_names

_LOSS, _GAIN, _BEFORE, _AFTER = "#c8553d", "#2c6fbb", "0.55", "#5b4b8a"
_MOST_DOTS, _MOST_ARCS, _TICKS = 300, 12, 9


def comparison(
    result: Comparison, ax: Axes | None = None, *, group: str | None = None, top: int = 10
) -> Axes:
    """Draw the bins that clearly lose and gain in a group, with their fold changes and samples.

    ``top`` is the most bins on each side. The samples' shares have the strata and the covariates
    taken out. Thin arcs join the bins that trade most mass. The group is by default the one with
    the clearest change.

    If the bins lie on a line, and no group is named, it draws each group's mean curve instead.
    """
    check_whole("top", top)
    curves = curves_of(result)
    if curves is not None and group is None:
        return _curves(axis(ax, 9, 4.5), curves)
    groups = list(result.bins["group"].unique())
    group = groups[0] if group is None and groups else find_label(group, groups)
    if group is None:
        raise ValueError(f"the groups whose bins were compared are {listing(groups, 12) or 'none'}")
    bins, clear = (x[x["group"] == group] for x in (result.bins, clear_bins(result)))
    shown = clear.groupby(clear["fold_change"] > 1).head(top).sort_values("fold_change")
    against = bins["against"].iloc[0]
    ax = axis(ax, *comparison_size(len(shown)))
    ours, theirs = short_names([group, against])
    ax.set_title(f"{ours}, against {theirs}", weight="bold", pad=22)
    ax.set_axis_off()
    samples = samples_of(result)
    if shown.empty or samples is None:
        said = bins_sentence(result) if clear_bins(result).empty else "No bin clearly differs here."
        ax.text(0.5, 0.5, said, ha="center", wrap=True)
        return ax
    folds, arcs, dots = (
        ax.inset_axes((x, 0, wide, 1)) for x, wide in ((0, 0.4), (0.41, 0.07), (0.5, 0.5))
    )
    for panel in (folds, arcs, dots):
        panel.set(ylim=(len(shown) - 0.5, -0.5), yticks=[])
        panel.spines[["top", "right", "left"]].set_visible(False)
    short = dict(zip(bins["bin"], short_names(bins["bin"]), strict=True))
    folds.set_yticks(range(len(shown)), [short[x] for x in shown["bin"]], size=9)
    _folds(folds, shown)
    moves = moves_of(result)
    _arcs(arcs, moves[moves["group"] == group], list(shown["bin"]))
    _dots(dots, shown, samples, group, against)
    key = [Line2D([], [], ls="", marker="o", ms=4, color=x) for x in (_BEFORE, _AFTER)]
    dots.legend(
        key,
        [theirs, ours],
        loc="lower center",
        bbox_to_anchor=(0.5, 0.99),
        ncols=2,
        frameon=False,
        fontsize=8,
        borderpad=0,
    )
    return ax


def _curves(ax: Axes, curves: Curves) -> Axes:
    """Draw each group's mean shares along the line, and mark where each reaches half its mass."""
    x = curves.positions
    means = curves.means.loc[sorted(curves.means.index, key=str)]  # for the colours of the map
    for k, (name, y) in enumerate(zip(short_names(means.index), means.to_numpy(), strict=True)):
        colour, middle = COLOURS[k % len(COLOURS)], np.argmax(y.cumsum() >= 0.5)
        ax.plot(x, y, color=colour, label=name)
        ax.vlines(x[middle], 0, y[middle], color=colour, lw=1, ls=":")
    first, last = x[means.to_numpy().any(axis=0)][[0, -1]]
    ticks = np.unique(np.abs(x[:, None] - np.linspace(first, last, _TICKS)).argmin(axis=0))
    ax.set_xticks(x[ticks], short_names(means.columns[ticks]))
    ax.set_xlim(first - (last - first) / 50, last + (last - first) / 50)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    ax.set(xlabel="bin (a dotted line marks each median)", ylabel="mean share")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def comparison_size(bins: int) -> tuple[float, float]:
    """Return the width and the height, in inches, that so many bins need."""
    return 9.9, 1.7 + 0.42 * bins


def _folds(ax: Axes, shown: pd.DataFrame) -> None:
    """Draw each bin's fold change, and its interval."""
    rows = range(len(shown))
    colours = list(np.where(shown["fold_change"] < 1, _LOSS, _GAIN))
    ax.axvline(1, color="0.3", lw=0.8)
    ax.hlines(rows, shown["fold_lower"], shown["fold_upper"], color=colours, lw=2)
    ax.scatter(shown["fold_change"], rows, s=36, color=colours, zorder=3)
    for row, fold in enumerate(shown["fold_change"]):
        ax.annotate(
            f"×{fold:.{2 if fold < 10 else 3}g}",
            (fold, row),
            (0, 5),
            textcoords="offset points",
            ha="center",
            size=8,
        )
    ax.set_xscale("log")
    plain_log(ax.xaxis)
    if np.divide(*ax.get_xlim()) < 0.01:
        ax.xaxis.set_major_locator(LogLocator())
    ax.tick_params(labelsize=8, left=False)
    ax.set_xlabel("fold change against the typical bin, and 95% interval", size=9)


def _arcs(ax: Axes, trades: pd.DataFrame, names: list[str]) -> None:
    """Join the bins between which most mass moves."""
    among = trades[trades["source"].isin(names) & trades["target"].isin(names)]
    largest = among.sort_values("mass").tail(_MOST_ARCS)
    turn = np.linspace(0, np.pi, 40)
    for x in largest.itertuples():
        a, b = names.index(x.source), names.index(x.target)
        bulge = np.sqrt(abs(a - b) / len(names))
        width = 0.3 + 1.5 * x.mass / largest["mass"].max()
        ax.plot(bulge * np.sin(turn), (a + b + (a - b) * np.cos(turn)) / 2, color="0.7", lw=width)
    ax.set(xlim=(0, 1.05), xticks=[])
    if len(largest):
        ax.set_xlabel("trades", size=8, color="0.5")
    ax.spines["bottom"].set_visible(False)


def _dots(ax: Axes, shown: pd.DataFrame, samples: Samples, group: str, against: str) -> None:
    """Draw each sample's share of each bin.

    A sample that lacks the bin is left out, and the share of those that hold it is written beside.
    """
    after = samples.groups == group
    before = samples.groups == against if against in samples.groups else ~after
    edge = ax.get_yaxis_transform()
    rng = np.random.default_rng(0)
    for row, x in enumerate(shown.itertuples()):
        for side, held, colour, y in (
            (before, x.prevalence_before, _BEFORE, row - 0.19),
            (after, x.prevalence_after, _AFTER, row + 0.19),
        ):
            shares = samples.shares[x.bin].to_numpy()[side]
            shares = shares[shares > 0]
            shares = shares[evenly_spaced(len(shares), _MOST_DOTS)]
            ax.scatter(
                shares,
                y + rng.uniform(-0.09, 0.09, len(shares)),
                s=7,
                color=colour,
                alpha=0.65,
                lw=0,
            )
            ax.text(
                1.09,
                y,
                f"{held:.0%}",
                transform=edge,
                ha="right",
                va="center",
                size=8,
                color=colour,
            )
        ax.axhline(row + 0.5, color="0.92", lw=0.6)
    ax.text(1.09, 1, "found in", transform=ax.transAxes, ha="right", va="bottom", size=8)
    ax.set_xscale("log")
    plain_log(ax.xaxis)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.tick_params(labelsize=8)
    ax.set_xlabel("share of each sample that holds the bin", size=9)
