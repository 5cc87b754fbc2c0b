"""Gather what the page shows, and write it."""

import base64
import functools
import io
import warnings
from collections.abc import Callable
from importlib import metadata, resources
from typing import Any

import jinja2
from matplotlib.figure import Figure

from bayesda import plots
from bayesda._base.atomic import PathLike, check_target, replacing
from bayesda._base.names import shortened
from bayesda._evaluation.evaluate import evaluate
from bayesda._fitting.methods import METHODS
from bayesda._fitting.result import Fit
from bayesda._posterior.evidence import PASS
from bayesda._tables.checks import as_histograms
from bayesda.plots._style import list_height

_PAIRS = 15


def report(
    fit: Fit, path: PathLike, data: Any = None, labels: Any = None, *, progress: bool = False
) -> None:
    """Write one self-contained HTML page about a fit.

    Args:
        fit: The model. Its pairs and groups are listed only if it has draws, and they pass.
        path: Where to write, atomically.
        data: The table that was fitted. It adds a map of the samples and, for the methods that
            fit the likelihood, a predictive check.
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
    tested, tall = "q_value" in fit.pairs(top=1), list_height(len(fit.bins))
    pairs = fit.pairs(top=_PAIRS, max_q=PASS) if tested else None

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
    if pairs is not None and len(pairs):
        draw = functools.partial(plots.intervals, top=_PAIRS, max_q=PASS)
        pictures["intervals"] = _picture(draw, (9, 5.5), fit)
    likelihood_fit = METHODS[fit.method].fits_likelihood

    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        fit=fit,
        source=fit.options.get("source", {}).get("name"),
        short=dict(zip(fit.bins, shortened(fit.bins), strict=True)),
        groups=fit.groups() if tested else None,
        pairs=pairs,
        level=PASS,
        iterative=likelihood_fit,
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
