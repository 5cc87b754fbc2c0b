"""Gather what the page shows, and write it."""

import base64
import io
import warnings
from collections.abc import Callable
from importlib import metadata, resources
from typing import Any, cast

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesda import plots
from bayesda._base.atomic import PathLike, check_target, replacing
from bayesda._base.errors import BayesdaWarning
from bayesda._base.names import shortened
from bayesda._base.progress import track
from bayesda._evaluation.evaluate import evaluate
from bayesda._fitting import api
from bayesda._fitting.methods import METHODS, MethodName
from bayesda._fitting.result import Fit
from bayesda._tables.checks import as_histograms
from bayesda._tables.histograms import Histograms
from bayesda.plots._layout import groups
from bayesda.plots._style import list_height

_PAIRS = 15
_RESAMPLES = 40
_MOST_RESAMPLED = 2**22  # cells; and at most this many bins:
_MOST_BINS = 320


def report(
    fit: Fit, path: PathLike, data: Any = None, labels: Any = None, *, progress: bool = False
) -> None:
    """Write one self-contained HTML page about a fit.

    Args:
        fit: The model.
        path: Where to write, atomically.
        data: The table that was fitted. It adds a map of the samples, and a predictive check
            or, for the methods that do not fit the likelihood, bootstrap intervals.
        labels: The rows' labels, as for ``evaluate``. They add the comparison of distances.
        progress: Show progress on standard error.
    """
    check_target(path)
    if data is None and labels is not None:
        raise ValueError("labels need their table: pass data too")
    table = None if data is None else as_histograms(data)
    evaluation = (
        None if labels is None or not table else evaluate(table, labels, fit, progress=progress)
    )
    pairs, group, tall = fit.pairs(top=_PAIRS), groups(fit.ground_cost), list_height(len(fit.bins))

    pictures = {
        "affinity": _picture(plots.affinity, (tall + 2.5, tall + 1.5), fit),
        "bin_map": _picture(plots.bin_map, (9, 7), fit),
        "dendrogram": _picture(plots.dendrogram, (8, tall), fit),
    }
    if fit.n_iter:
        pictures["trace"] = _picture(plots.trace, (7, 2.5), fit)
    if evaluation:
        pictures["precision_recall"] = _picture(plots.precision_recall, (7.5, 4.5), evaluation)
    if table and len(table) > 1:
        pictures["samples"] = _picture(plots.samples, (7.5, 5.5), fit, table, labels)
    if "lower" in pairs:
        pictures["intervals"] = _picture(plots.intervals, (9, 5.5), fit)
        ends = pairs[["lower", "upper"]].to_numpy()
    else:
        ends = _bootstrap(fit, table, pairs, progress) if table else None
    likelihood_fit = METHODS[fit.method].fits_likelihood

    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        fit=fit,
        source=fit.options.get("source", {}).get("name"),
        short=dict(zip(fit.bins, shortened(fit.bins), strict=True)),
        groups=[np.array(fit.bins, dtype=object)[group == k] for k in range(group.max() + 1)],
        pairs=pairs,
        intervals=None if ends is None else list(map(tuple, ends)),
        resampled=0 if ends is None else _RESAMPLES,
        check=fit.predictive_check(table) if table and likelihood_fit else None,
        evaluation=evaluation,
        pictures=pictures,
        version=metadata.version("bayesda"),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _picture(plot: Callable[..., Any], inches: tuple[float, float], *arguments: Any) -> str:
    figure, png = Figure(figsize=inches, layout="constrained"), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still show the name
        plot(*arguments, ax=figure.subplots())
        figure.savefig(png, format="png", dpi=100, metadata={"Software": None})
    return base64.b64encode(png.getvalue()).decode()


def _bootstrap(fit: Fit, table: Histograms, pairs: pd.DataFrame, progress: bool) -> Any:
    """90% intervals for the pairs, from refitting under random row weights, where that is quick."""
    method = METHODS[fit.method]
    direct = not method.defaults and not fit.options["weighted"]
    small = len(table) * len(fit.bins) <= _MOST_RESAMPLED and len(fit.bins) <= _MOST_BINS
    if not (direct and small and len(table) == fit.n_samples):
        return None
    rng, names, values = np.random.default_rng(0), pd.Index(fit.bins), []
    rows = table if fit.options["scale"] != "shares" else fit.transform(table)
    i, j = names.get_indexer(pairs["bin"]), names.get_indexer(pairs["other"])
    with warnings.catch_warnings(), track("Resamples", _RESAMPLES, show=progress) as advance:
        warnings.simplefilter("ignore", BayesdaWarning)  # the page shows the fit's own
        for weights in rng.exponential(size=(_RESAMPLES, len(table))):
            refit = api.fit(
                rows,
                cast(MethodName, fit.method),
                resolution=fit.options["resolution"],
                sample_weight=weights,
            )
            values.append(refit.affinity[i, j])
            advance(1)
    return np.quantile(values, [0.05, 0.95], axis=0).T
