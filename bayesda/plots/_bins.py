"""Pictures of the bins."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch
from matplotlib.transforms import Bbox
from matplotlib.typing import ColorType
from scipy.cluster import hierarchy

from bayesda._base.errors import check_whole
from bayesda._fitting.methods import no_draws
from bayesda._fitting.result import Fit
from bayesda._mixture.cost_from_affinity import cost_of
from bayesda._mixture.parameters import FLOOR
from bayesda.plots import _layout
from bayesda.plots._style import COLOURS, axis, list_height, name_size, plain_log, short_names

_MOST_NAMED = 150  # past this, no type is small enough


def affinity(fit: Fit, ax: Axes | None = None, *, top: int | None = None) -> Axes:
    """Draw Λ as a heat map, ordered by clustering.

    Red is above the level of unrelated bins, and blue is below it. For a method that has no such
    level, the colours are centred on the median pair. ``top`` keeps only so many bins, those with
    the strongest pairs.
    """
    (bins, cost) = _shown(fit)
    matrix = fit.to_frame(brief=True).to_numpy()
    matrix = np.where(np.eye(len(bins), dtype=bool) | (matrix < 2 * FLOOR), np.nan, matrix)
    median = np.nanmedian(matrix) if np.isfinite(matrix).any() else FLOOR
    level = fit.options.get("unrelated", median)
    kept = np.arange(len(bins))
    if top is not None:
        check_whole("top", top, least=2)
        kept = np.sort(np.argsort(-np.nan_to_num(matrix).max(axis=1), kind="stable")[:top])
    order = kept[hierarchy.leaves_list(_layout.linkage(cost[np.ix_(kept, kept)]))]
    size = len(order)
    values = matrix[np.ix_(order, order)]
    reach = np.exp(max(np.quantile(np.nan_to_num(np.abs(np.log(values / level))), 0.99), 0.01))
    ax = axis(ax, list_height(size) + 2.5, list_height(size) + 1.5)
    colours = colormaps["RdBu_r"].with_extremes(bad="0.75")
    image = ax.imshow(
        values, colours, LogNorm(level / reach, level * reach), interpolation="nearest"
    )
    centre = "unrelated bins" if "unrelated" in fit.options else "the median pair"
    label = f"affinity λ (white: {centre})"
    bar = ax.figure.colorbar(image, ax=ax, label=label, shrink=0.6, extend="both")
    ticks = level * reach ** np.linspace(-1, 1, 5)
    bar.set_ticks(list(ticks), labels=[f"{x:.3g}" for x in ticks])
    bar.minorticks_off()
    if size <= _MOST_NAMED:
        names = np.array(short_names(bins))[order]
        points = name_size(ax, size)
        ax.set_xticks(range(size), names, rotation=90, fontsize=points)
        ax.set_yticks(range(size), names, fontsize=points)
    ax.tick_params(length=0)
    if size == len(bins):
        return _noting_the_rest(ax, bins, fit)
    title = f"the {size} of {len(fit.bins):,} bins with the strongest pairs"
    ax.set_title(title, loc="right", size=9)
    return ax


def dendrogram(fit: Fit, ax: Axes | None = None) -> Axes:
    """Draw the bins as a tree, by Ward's linkage on −log λ, and colour their groups."""
    bins, cost = _shown(fit)
    size = len(bins)
    ax = axis(ax, 8, list_height(size))
    drawn = hierarchy.dendrogram(
        _layout.linkage(cost),
        ax=ax,
        orientation="right",
        labels=short_names(bins),
        no_labels=size > _MOST_NAMED,
        leaf_font_size=name_size(ax, size),
        link_color_func=lambda _: "grey",
    )
    colours = _colour_groups(fit, bins, ax)
    for name, leaf in zip(ax.get_yticklabels(), drawn["leaves"], strict=False):
        name.set_color(colours[leaf])
    ax.set_xlabel("−log λ, by Ward's linkage")
    ax.spines[["top", "right", "left"]].set_visible(False)
    return _noting_the_rest(ax, bins, fit)


def bin_map(fit: Fit, ax: Axes | None = None) -> Axes:
    """Draw the bins on a map, placed by −log λ, and colour their groups.

    A name that would collide with another is left off.
    """
    ax = axis(ax, 9, 7)
    (bins, cost) = _shown(fit)
    points, titles = _layout.plane(cost)
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=22,
        color=_colour_groups(fit, bins, ax),
    )
    ax.set(xlabel=titles[0], ylabel=titles[1])
    ax.margins(0.15, 0.08)
    ax.autoscale_view()
    taken: list[Bbox] = []
    outermost = np.argsort(-np.linalg.norm(points, axis=1))[:_MOST_NAMED]
    for name, point in zip(np.array(short_names(bins))[outermost], points[outermost], strict=True):
        for lift in (4, -10):
            text = ax.annotate(
                name, point, (0, lift), textcoords="offset points", ha="center", size=7
            )
            box = text.get_window_extent().padded(1)
            if not box.count_overlaps(taken):
                taken.append(box)
                break
            text.remove()
    return _noting_the_rest(ax, bins, fit)


def intervals(
    fit: Fit,
    ax: Axes | None = None,
    *,
    top: int = 20,
    level: float = 0.9,
    max_q: float | None = None,
) -> Axes:
    """Draw the intervals of the strongest pairs, as ``Fit.pairs`` picks them.

    A pair that is not confirmed is grey.
    """
    check_whole("top", top)
    if "lower" not in fit.pairs(top=1):
        raise ValueError(no_draws(fit.method))
    pairs = fit.pairs(level, top=top, max_q=max_q)
    if pairs.empty:
        raise ValueError(f"no pair has a q-value of {max_q} or less")
    is_confirmed = np.asarray(pairs.get("confirmed", np.zeros(len(pairs), bool)))
    colours = [COLOURS[0] if confirmed else "0.6" for confirmed in is_confirmed]
    ax = axis(ax, 9, list_height(2 * len(pairs)))
    rows = range(len(pairs))
    short = dict(zip(fit.bins, short_names(fit.bins), strict=True))
    ax.hlines(rows, pairs["lower"], pairs["upper"], color=colours)
    ax.scatter(pairs["affinity"], rows, s=16, color=colours)
    names = pairs["bin"].map(short) + " ~ " + pairs["other"].map(short)
    ax.set_yticks(rows, names, fontsize=name_size(ax, len(pairs)))
    note = "" if is_confirmed.all() else "; grey pairs are unconfirmed"
    ax.set(xlabel=f"affinity λ and its {level:.0%} interval{note}", ylim=(len(pairs) - 0.5, -0.5))
    if "unrelated" in fit.options:
        ax.axvline(fit.options["unrelated"], color="0.3", linestyle=":", label="unrelated bins")
        ax.legend(loc="lower right", frameon=False)
    ax.set_xscale("log")
    plain_log(ax.xaxis)
    ax.grid(axis="x", alpha=0.3)
    return ax


def _shown(fit: Fit) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the bins that a picture can show, and their costs as Λ has them."""
    if not isinstance(fit, Fit):
        raise ValueError(f"pictures of the bins need a bayesda.Fit, not a {type(fit).__name__}")
    cost = fit.to_frame("ground_cost", brief=True)
    is_weakened = bool({"strength", "cost_ignores_levels"} & fit.options.keys())
    return tuple(cost.columns), cost_of(fit.affinity) if is_weakened else cost.to_numpy()


def _noting_the_rest(ax: Axes, bins: tuple[str, ...], fit: Fit) -> Axes:
    """Say in the title, if some of the fit's bins are not shown."""
    if len(bins) < len(fit.bins):
        ax.set_title(f"the {len(bins)} commonest of {len(fit.bins):,} bins", loc="right", size=9)
    return ax


def _colour_groups(fit: Fit, bins: tuple[str, ...], ax: Axes) -> list[ColorType]:
    """Return each bin's colour, and draw a key that says how often each group recurs."""
    colours: dict[str, ColorType] = dict.fromkeys(fit.bins, "0.35")
    try:
        groups = fit.groups()
    except ValueError:  # A model of an early release has no tests to support any.
        return [colours[name] for name in bins]
    has_draws = groups["recurrence"].notna().any()
    key, distinct = [], [x for x in COLOURS if len(set(x[:3])) > 1]  # grey is for no group
    for colour, group in zip(distinct, groups.itertuples(), strict=False):
        colours |= dict.fromkeys(group.bins, colour)
        recurs = f", {group.recurrence:.0%}" if has_draws else ""
        key.append(Patch(color=colour, label=f"{len(group.bins)} bins{recurs}"))
    title = "group, and how\noften it recurs" if has_draws else "group"
    title = title if key else "no group\nis supported"
    ax.legend(handles=key, title=title, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return [colours[name] for name in bins]
