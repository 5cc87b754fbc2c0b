"""Draw the page's pictures, as PNG in base 64."""

import base64
import functools
import io
import warnings
from collections.abc import Callable

from matplotlib.figure import Figure

from bayesda import plots
from bayesda._fitting.result import Fit
from bayesda._metric.metric import Metric
from bayesda._report.analyses import Findings, Study
from bayesda._study.comparison import clear_bins
from bayesda.plots._comparison import comparison_size
from bayesda.plots._samples import depths, facing, labelled, map_of
from bayesda.plots._style import list_height

_CONTRASTS, _BINS_A_SIDE = 6, 10
_BINS_IN_HEAT_MAP = 45  # whose names can be read at the page's width


def pictures(fit: Metric, study: Study, found: Findings) -> dict[str, str]:
    """Return the pictures by name."""
    drawn = _of_fit(fit, found) if isinstance(fit, Fit) else {}
    table = study.table
    if found.evaluation:
        drawn["precision_recall"] = _picture(plots.precision_recall, (7.5, 4.5), found.evaluation)
    if table and found.even and len(found.even) > 1:
        placed = map_of(fit, found.even)
        drawn["samples"] = _picture(labelled, (7.5, 5), placed, found.even_labels)
        if found.depth and found.depth.r_squared:
            raw = placed if found.even is table else facing(map_of(fit, table), placed)
            drawn["depth"] = _picture(depths, (6.5, 4), raw)
    return drawn


def _of_fit(fit: Fit, found: Findings) -> dict[str, str]:
    """Draw what a fit learned. The bins are not drawn if no tested pair is confirmed."""
    drawn = {}
    tall = list_height(len(fit.to_frame(brief=True)))
    if found.pairs is None or found.pairs.attrs["confirmed"]:
        heat_map = functools.partial(plots.affinity, top=_BINS_IN_HEAT_MAP)
        drawn["affinity"] = _picture(heat_map, (9.9, 8.8), fit)
        drawn["bin_map"] = _picture(plots.bin_map, (9, 7), fit)
        drawn["dendrogram"] = _picture(plots.dendrogram, (8, tall), fit)
    if found.pairs is not None and "lower" in found.pairs:
        draw = functools.partial(plots.intervals, top=len(found.pairs), max_q=1)
        drawn["intervals"] = _picture(draw, (9, 1.2 + 0.28 * len(found.pairs)), fit)
    if fit.n_iter:
        drawn["trace"] = _picture(plots.trace, (7, 2.5), fit)
    return drawn


def contrasts(found: Findings) -> list[str]:
    """Return a picture for each of the groups in which most changes, or one of their curves."""
    if found.comparison is None:
        return []
    if found.comparison.shifts is not None:
        return [_picture(plots.comparison, (9, 4.5), found.comparison)]
    clear = clear_bins(found.comparison)
    drawn = []
    for group in clear["group"].unique()[:_CONTRASTS]:
        sides = (clear.loc[clear["group"] == group, "fold_change"] > 1).value_counts()
        draw = functools.partial(plots.comparison, group=group, top=_BINS_A_SIDE)
        inches = comparison_size(sides.clip(upper=_BINS_A_SIDE).sum())
        drawn.append(_picture(draw, inches, found.comparison))
    return drawn


def _picture(plot: Callable[..., object], inches: tuple[float, float], *arguments: object) -> str:
    figure = Figure(figsize=inches, layout="constrained")
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still show the name
        plot(*arguments, ax=figure.subplots())
        figure.savefig(png, format="png", dpi=100, metadata={"Software": None})
    return base64.b64encode(png.getvalue()).decode()
