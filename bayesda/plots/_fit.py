"""Pictures of how a fit ran, and of how good it is."""

import itertools
from collections.abc import Collection

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from bayesda._evaluation.evaluate import Evaluation
from bayesda._fitting.result import Fit
from bayesda._mixture.density import log_prob
from bayesda.plots._style import COLOURS, axis, short_names

_CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
_GRID = 120


def trace(fit: Fit, ax: Axes | None = None) -> Axes:
    """Draw the objective after each iteration or, for NUTS, each chain's log-density."""
    if not fit.n_iter:
        raise ValueError(f"method {fit.method!r} does not iterate, so it has no trace")
    ax = axis(ax, 7, 3.5)
    if "max_rhat" in fit.diagnostics and fit.posterior is not None:
        for chain, line in enumerate(np.asarray(fit.posterior["sample_stats"]["lp"])):
            ax.plot(line, linewidth=0.6, label=f"chain {chain}")
        ax.set(xlabel="draw", ylabel="log posterior density")
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    else:
        ax.plot(np.arange(1, fit.n_iter + 1), fit.trace, ".-")
        ax.set(xlabel="iteration", ylabel="objective (nats)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    return ax


def precision_recall(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Draw mean precision against recall. Learned distances are solid, and fixed ones dashed."""
    ax = axis(ax)
    names = list(evaluation.curves.columns)
    areas = evaluation.scores["mean_average_precision"]
    for name, short, colour in zip(names, short_names(names), itertools.cycle(COLOURS)):
        style, width = ("-", 2.0) if name in evaluation.learned else ("--", 1.0)
        ax.plot(
            evaluation.curves[name],
            style,
            color=colour,
            linewidth=width,
            label=f"{short} ({areas[name]:.3f})",
        )
    level = evaluation.chance
    label = f"chance ({level['mean_average_precision']:.3f})"
    ax.axhline(level["precision_at_k"], color="black", linestyle=":", linewidth=1, label=label)
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    ax.legend(title="area", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def triangle(
    model: Fit | ArrayLike, ax: Axes | None = None, *, bins: Collection[str] | None = None
) -> Axes:
    """Draw the contours of density (8) over three bins. Lighter is denser.

    Args:
        model: A ``Fit``, or a 3 × 3 affinity matrix.
        ax: Where to draw.
        bins: Three names. For a larger ``Fit`` they choose the 3 × 3 part of Λ to draw.
    """
    if isinstance(model, Fit):
        bins = model.bins if bins is None else bins
        if len(bins) != 3 or not set(bins) <= set(model.bins):
            raise ValueError("a triangle shows three of the fit's bins; name them with bins=")
        chosen = [model.bins.index(name) for name in bins]
        model = model.affinity[np.ix_(chosen, chosen)]
    i, j = np.triu_indices(_GRID + 1)
    x = (np.column_stack([i, j - i, _GRID - j]) + 0.3) / (_GRID + 0.9)  # off the infinite edges
    density = np.asarray(log_prob(x, model))
    ax = axis(ax, 5, 4.5)
    levels = np.unique(np.quantile(density, np.linspace(0, 1, 13)).round(9))
    levels = np.r_[levels[0] - 1, levels[1:-1], levels[-1] + 1]
    shades = colormaps["viridis"](np.linspace(0, 1, len(levels) - 1))
    across, up = (x @ _CORNERS).T
    ax.tricontourf(across, up, density, levels=levels, colors=shades)
    for name, corner, lift in zip(
        short_names("123" if bins is None else bins), _CORNERS, (-12, -12, 4), strict=True
    ):
        ax.annotate(name, corner, (0, lift), textcoords="offset points", ha="center")
    ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.1, 0.97))
    ax.set_axis_off()
    return ax
