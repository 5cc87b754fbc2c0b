"""Pictures of the samples."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesda._base.arrays import TableLike, evenly_spaced
from bayesda._base.errors import check_whole
from bayesda._metric.metric import Metric, check_metric
from bayesda._tables.checks import as_histograms
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, label_sets
from bayesda._tables.matching import match
from bayesda.plots import _layout
from bayesda.plots._style import COLOURS, axis, list_height, name_size, plain_log, short_names

_MOST_LABELS, _MOST_POINTS = 10, 800


class Map(NamedTuple):
    """Where some of a table's rows lie in a plane."""

    table: Histograms
    rows: np.ndarray
    points: np.ndarray
    titles: Sequence[str]  # of the axes
    scale: str


def samples(
    fit: Metric,
    data: TableLike,
    labels: Labels | None = None,
    ax: Axes | None = None,
    *,
    most: int = _MOST_POINTS,
) -> Axes:
    """Draw the samples, placed by the learned distance and coloured by label.

    At most ``most`` rows are drawn, evenly spaced. The ten commonest labels get a colour.
    """
    check_whole("most", most, least=2)
    check_metric(fit)
    return labelled(map_of(fit, as_histograms(data), most), labels, ax)


def labelled(placed: Map, labels: Labels | None, ax: Axes | None) -> Axes:
    """Draw a map of the samples, coloured by label."""
    ax, (table, rows, points, *_) = _titled(placed, ax), placed
    if labels is None:
        ax.scatter(
            points[:, 0], points[:, 1], s=12 if len(rows) > 300 else 26, alpha=0.7, linewidths=0
        )
        return ax
    entries = label_sets(labels, table)
    counts = Counter(name for row in rows for name in entries[row])
    common = sorted((name for name, _ in counts.most_common(_MOST_LABELS)), key=str)
    kind = np.array(
        [next((k for k, x in enumerate(common) if x in entries[row]), -1) for row in rows]
    )
    names = dict(enumerate(short_names(common))) | {
        -1: "no label" if len(counts) == len(common) else "other or none"
    }
    kinds, (x, y) = sorted(set(kind)), points.T
    dots = [
        ax.scatter(
            x[kind == k],
            y[kind == k],
            s=14 if len(rows) > 300 else 26,
            alpha=0.75,
            lw=0,
            color=COLOURS[k] if k >= 0 else "0.8",
        )
        for k in kinds
    ]
    ax.legend(
        dots, [names[k] for k in kinds], loc="center left", bbox_to_anchor=(1, 0.5), frameon=False
    )
    return ax


def depths(placed: Map, ax: Axes) -> Axes:
    """Draw a map of the samples, coloured by their total counts."""
    ax, (table, rows, points, *_) = _titled(placed, ax), placed
    totals = table.dense(rows).sum(axis=1)
    dots = ax.scatter(points[:, 0], points[:, 1], s=16, c=totals, norm="log", lw=0)
    plain_log(ax.figure.colorbar(dots, ax=ax, label="total count").ax.yaxis)
    return ax


def transport(
    fit: Metric,
    a: TableLike,
    b: TableLike,
    ax: Axes | None = None,
    *,
    top: int = 15,
    closest: bool | None = None,
) -> Axes:
    """Draw which mass moves where between two samples. Each move is as wide as its mass.

    It draws the dearest moves, which say why the two differ. With ``closest``, which is the default
    for words, it draws those that bring them close, among which is the mass that stays.
    """
    check_whole("top", top)
    check_metric(fit)
    if closest is None:
        closest = fit.scale == "tf-idf"
    plan = pd.DataFrame(fit.transport_plan(a, b, closest=closest))
    moves = plan.head(top)
    short = _short(fit, plan)
    ax = axis(ax, 9, list_height(2 * len(moves)))
    heights = {}
    for end, x, align in (("source", -0.02, "right"), ("target", 1.02, "left")):
        masses = moves.groupby(end, sort=False)["mass"].sum()
        for rank, (name, mass) in enumerate(masses.items()):
            heights[end, name] = y = 1 - (rank + 0.5) / len(masses)
            size = name_size(ax, len(masses))
            ax.text(x, y, f"{short[name]}  {mass:.1%}", ha=align, va="center", size=size)
    colours = dict(zip(moves["source"].unique(), COLOURS * len(moves), strict=False))
    t = np.linspace(0, 1, 40)
    for source, target, mass, _ in moves.itertuples(index=False):
        start, stop = heights["source", source], heights["target", target]
        path = start + (stop - start) * t**2 * (3 - 2 * t)
        width = 0.6 + 14 * mass / moves["mass"].max()
        ax.plot(t, path, lw=width, color=colours[source], alpha=0.7, solid_capstyle="butt")
    total = plan["cost"].sum()
    shown = moves["cost"].sum()
    if closest:
        share = f"; the closest moves carry {moves['mass'].sum():.0%} of the mass"
    else:
        share = f"; these moves are {shown / total:.0%} of it" if shown < total else ""
    ax.set(title=f"Distance {total:.3g}{_scale_note(fit)}{share}", xlim=(-0.9, 1.9), ylim=(0, 1))
    ax.set_axis_off()
    return ax


def map_of(fit: Metric, table: Histograms, most: int = _MOST_POINTS) -> Map:
    """Place at most so many rows, evenly spaced."""
    if len(table) < 2:
        raise ValueError("it takes at least two samples to draw their distances")
    rows = evenly_spaced(len(table), most)
    points, titles = _layout.plane(np.asarray(fit.distances(table.take(rows))))
    return Map(table, rows, points, titles, _scale_note(fit).removeprefix(", "))


def facing(placed: Map, other: Map) -> Map:
    """Turn each axis of a map to run as it does in another, of some of the same samples."""
    at = match(placed.table.row_names[placed.rows], other.table.row_names[other.rows])
    agreement = np.sum(placed.points[at >= 0] * other.points[at[at >= 0]], axis=0)
    return placed._replace(points=np.where(agreement < 0, -placed.points, placed.points))


def _titled(placed: Map, ax: Axes | None) -> Axes:
    ax = axis(ax, 7.5, 5.5)
    drawn = len(placed.rows)
    whole = len(placed.table)
    ax.set(xlabel=placed.titles[0], ylabel=placed.titles[1])
    ax.set_title(placed.scale, loc="left", fontsize=9)
    if drawn < whole:
        ax.set_title(f"{drawn:,} of {whole:,} samples", loc="right", fontsize=9)
    return ax


def _short(fit: Metric, plan: pd.DataFrame) -> dict[str, str]:
    """Shorten the names in a plan. A metric with numbered bins takes them from the rows."""
    names = list(dict.fromkeys([*fit.bins, *plan["source"], *plan["target"]]))
    return dict(zip(names, short_names(names), strict=True))


def _scale_note(fit: Metric) -> str:
    return "" if fit.scale == "shares" else f", masses on the {fit.scale} scale"
