"""``bayesda.report``: gather the findings and the pictures, and fill in the page's templates."""

from importlib import metadata

import jinja2

from bayesda._base.arrays import TableLike
from bayesda._base.atomic import PathLike, check_target, replacing
from bayesda._base.errors import listing, noting_warnings
from bayesda._base.names import shortened
from bayesda._base.progress import track
from bayesda._fitting.methods import METHODS_OF_FITS
from bayesda._fitting.pair_tests import PASS
from bayesda._fitting.result import Fit
from bayesda._fitting.retesting import allow_for_subjects
from bayesda._metric.metric import Metric
from bayesda._mixture.parameters import is_flat
from bayesda._report import pictures
from bayesda._report.findings import PERMUTATIONS, Provenance, Request, find
from bayesda._study import comparison
from bayesda._study.covariates import Covariates
from bayesda._study.design import ALPHA
from bayesda._study.rarefaction import Rarefy
from bayesda._tables.checks import as_histograms
from bayesda._tables.labels import Labels, label_name


def report(
    fit: Fit,
    path: PathLike,
    data: TableLike | None = None,
    labels: Labels | None = None,
    *,
    strata: Labels | None = None,
    covariates: Covariates | None = None,
    rarefy: Rarefy = "auto",
    reference: object = None,
    progress: bool = False,
) -> None:
    """Write one self-contained HTML page: what was found, and how far to trust it.

    Args:
        fit: The model. Its pairs and groups are listed only if they pass.
        path: Where to write, atomically.
        data: The table. It adds a map of the samples, a check on their depth and, for the
            methods that fit the likelihood, a predictive check.
        labels: The rows' labels. They add ``Fit.compare`` and ``evaluate``.
        strata: Each row's subject, which all the tests allow for. By default, the fit's own.
        covariates: As for ``Fit.compare``.
        rarefy: Likewise. The map and ``evaluate`` use the same depth.
        reference: Likewise.
        progress: Show progress on standard error.
    """
    if data is None and labels is not None:
        raise ValueError("labels need their table: pass data too")
    if data is None and strata is not None:
        raise ValueError("strata need their table: pass data too")
    is_given = {
        "covariates": covariates is not None,
        "rarefy": rarefy not in ("auto", None),
        "reference": reference is not None,
    }
    if labels is None and any(is_given.values()):
        given = listing(name for name in is_given if is_given[name])
        raise ValueError(f"{given} cannot apply, because there are no labels to compare")
    table = None if data is None else as_histograms(data)
    attrs = getattr(data, "attrs", {})
    origin = Provenance(None, tuple(attrs.get("left_out", ())), tuple(attrs.get("account", ())))
    with track("Report", show=progress):
        write_page(path, fit, Request(table, labels, strata, covariates, rarefy, reference), origin)


def write_page(path: PathLike, fit: Metric, request: Request, origin: Provenance) -> None:
    """Write the page. The command line calls this directly, since it knows the table's origin."""
    if not isinstance(fit, Fit):
        raise ValueError(
            "a report describes what a fit learned, and a metric of your own has no affinities. "
            "Use compare, evaluate and ordinate"
        )
    check_target(path)
    strata_name = label_name(request.strata)
    if request.strata is None and fit.options.get("strata"):
        strata_name = fit.options["strata"]["name"]
    if request.table is not None:
        with noting_warnings() as warnings:
            fit, strata = allow_for_subjects(fit, request.table, request.strata)
        request = request._replace(strata=strata)
        origin = origin._replace(warnings=(*origin.warnings, *warnings))
    options = fit.options
    method = METHODS_OF_FITS[fit.method]
    source, reading = options.pop("source", {}), options.pop("reading", {})
    if request.table is None:
        origin = origin._replace(
            left_out=source.get("left_out", ()), account=reading.get("account", ())
        )
    with track("Analysing"):
        found = find(fit, request)
    with track("Drawing"):
        drawn = pictures.pictures(fit, request, found)
        contrasts = pictures.contrasts(found)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.globals |= {"short": dict(zip(fit.bins, shortened(fit.bins), strict=True))}
    templates.filters["whole"] = "{:,.0f}".format
    templates.filters["percent"] = "{:.1%}".format
    page = templates.get_template("page.html").render(
        **vars(found),
        fit=fit,
        options=options,
        flat=is_flat(fit.to_frame(brief=True).to_numpy()),
        wide=method.is_wide(len(fit.bins)),
        how=method.description.format_map(options),
        table=request.table,
        origin=origin,
        name=origin.name or source.get("name"),
        fitted_on=source.get("name"),
        commands=list(dict.fromkeys(filter(None, [reading.get("command"), origin.command]))),
        strata=None if request.strata is None else strata_name or "the strata",
        **_about(found.comparison),
        rarefy=request.rarefy,
        posterior=method.has_posterior,
        iterative=method.fits_likelihood,
        pictures=drawn,
        contrasts=contrasts,
        listed=pictures.PAIRS,
        q=PASS,
        alpha=ALPHA,
        permutations=PERMUTATIONS,
        version=metadata.version("bayesda"),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _about(result: comparison.Comparison | None) -> dict[str, object]:
    """Return a comparison's own tables and sentences, so that the page words them the same."""
    parts = {
        "clear": comparison.clear_bins,
        "passing": comparison.passing_bins,
        "on_depth": comparison.depth_sentence,
        "on_pairs": comparison.pairwise_sentence,
        "on_bins": comparison.bins_sentence,
    }
    return {name: result and part(result) for name, part in parts.items()}
