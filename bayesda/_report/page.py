"""``bayesda.report``: gather the findings and the pictures, and fill in the page's templates."""

from collections.abc import Sequence
from importlib import metadata

import jinja2

from bayesda._base.arrays import TableLike
from bayesda._base.atomic import PathLike, check_target, replacing
from bayesda._base.errors import listing, noting_warnings
from bayesda._base.names import shortened
from bayesda._base.progress import track
from bayesda._fitting.methods import METHODS_OF_FITS
from bayesda._fitting.pair_tests import PASS
from bayesda._fitting.result import Fit, allow_for_subjects
from bayesda._fitting.summaries import describe_gain
from bayesda._metric.metric import Metric, bins_of, check_metric, formula_of, in_terms_of
from bayesda._mixture.parameters import is_flat
from bayesda._report import pictures
from bayesda._report.analyses import PERMUTATIONS, Provenance, Study, find
from bayesda._study import comparison
from bayesda._study.covariates import Covariates
from bayesda._study.design import ALPHA
from bayesda._study.rarefaction import Rarefy
from bayesda._tables.checks import as_histograms
from bayesda._tables.labels import Labels, label_name


def report(
    fit: Metric,
    path: PathLike,
    data: TableLike | None = None,
    labels: Labels | None = None,
    *,
    strata: Labels | None = None,
    covariates: Covariates | None = None,
    rarefy: Rarefy = "auto",
    reference: object = None,
    rank: str | None = None,
    evaluate: bool = False,
    progress: bool = False,
) -> None:
    """Write one self-contained HTML page: what was found, and how far to trust it.

    Args:
        fit: The model. Its highest pairs are listed, each with its verdict. A metric of your
            own has none, so its page is about the samples, and needs ``data``.
        path: Where to write, atomically.
        data: The table, of shape (rows, N). It adds a map of the samples, a check on their depth
            and, for the methods that fit the likelihood, a predictive check.
        labels: The rows' labels. They add ``Fit.compare``.
        strata: Each row's subject, which all the tests allow for. By default, the fit's own.
        covariates: As for ``Fit.compare``.
        rarefy: As for ``Fit.compare``. The map and ``evaluate`` use the same depth.
        reference: As for ``Fit.compare``.
        rank: As for ``Fit.compare``.
        evaluate: Also score the distance beside the fixed ones, as ``bayesda.evaluate`` does.
        progress: Show progress on standard error.

    Examples:
        >>> import bayesda, pathlib
        >>> table, themes, _ = bayesda.synthetic_table(100)
        >>> bayesda.report(bayesda.fit(table), "report.html", table, themes)
        >>> "PERMANOVA" in pathlib.Path("report.html").read_text(encoding="utf-8")
        True
    """
    if data is None and labels is not None:
        raise ValueError("labels need their table: pass data too")
    if data is None and strata is not None:
        raise ValueError("strata need their table: pass data too")
    is_given = {
        "covariates": covariates is not None,
        "rarefy": rarefy not in ("auto", None),
        "reference": reference is not None,
        "rank": rank is not None,
        "evaluate": evaluate,
    }
    if labels is None and any(is_given.values()):
        given = listing(name for name in is_given if is_given[name])
        raise ValueError(f"{given} cannot apply, because there are no labels to compare")
    table = None if data is None else as_histograms(data)
    attrs = getattr(data, "attrs", {})
    origin = Provenance(None, tuple(attrs.get("left_out", ())), tuple(attrs.get("account", ())))
    study = Study(
        table, labels, strata, covariates, rarefy, reference, rank=rank, evaluate=evaluate
    )
    with track("Report", show=progress):
        write_page(path, fit, study, origin)


def write_page(path: PathLike, model: Metric, study: Study, origin: Provenance) -> None:
    """Write the page. The command line calls this directly, since it knows the table's origin."""
    check_metric(model)
    if study.table is None and not isinstance(model, Fit):
        raise ValueError(
            "a metric of your own has no affinities, so its report is about samples. Name their "
            "table (data=, --table)"
        )
    check_target(path)
    strata_name = label_name(study.strata)
    if study.table is not None:
        with noting_warnings() as warnings:
            model, matched = in_terms_of(model, study.table)
            table = matched if bins_of(model).are_tips else study.table
            strata = study.strata
            if isinstance(model, Fit):
                model, strata = allow_for_subjects(model, table, strata)
        if study.strata is None and isinstance(model, Fit) and model.options.get("strata"):
            strata_name = model.options["strata"]["name"]
        study = study._replace(table=table, strata=strata)
        origin = origin._replace(warnings=(*origin.warnings, *warnings))
    with track("Analysing"):
        found = find(model, study)
    with track("Drawing"):
        drawn = pictures.pictures(model, study, found)
        contrasts = pictures.contrasts(found)

    fit = model if isinstance(model, Fit) else None
    options = fit.options if fit else {}
    source = options.pop("source", {})
    if study.table is None:
        origin = origin._replace(left_out=source.get("left_out", ()))
    compared = () if found.comparison is None else found.comparison.bins["bin"].unique()
    page = _template(model.bins, compared, origin.filtered, fit.pooled if fit else ()).render(
        **vars(found),
        **_about(found.comparison),
        **(_about_fit(fit) if fit else {}),
        model=model,
        fit=fit,
        ground=formula_of(model),
        options={"scale": model.scale} | options,
        table=study.table,
        origin=origin,
        name=origin.name or source.get("name"),
        fitted_on=source.get("name"),
        strata=None if study.strata is None else strata_name or "the subjects",
        schemes=comparison.SCHEMES,
        rarefy=study.rarefy,
        rank=study.rank,
        pictures=drawn,
        contrasts=contrasts,
        evaluate=study.evaluate,
        shifts=comparison.shift_sentences(found.comparison) if found.comparison else [],
        gain=describe_gain(fit.diagnostics, options) if fit else None,
        q=PASS,
        alpha=ALPHA,
        permutations=PERMUTATIONS,
        version=metadata.version("bayesda"),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _template(*lists_of_bins: Sequence[str]) -> jinja2.Template:
    """Load the page's template. It knows a short name for each of some bins."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    short: dict[str, str] = {}
    for bins in reversed(lists_of_bins):
        short |= zip(bins, shortened(bins), strict=True)
    templates.globals |= {"short": short, "fold_text": comparison.fold_text}
    templates.filters["whole"] = "{:,.0f}".format
    templates.filters["percent"] = "{:.1%}".format
    return templates.get_template("page.html")


def _about_fit(fit: Fit) -> dict[str, object]:
    """Return what the page says of the way that a fit was made."""
    method = METHODS_OF_FITS[fit.method]
    return {
        "flat": is_flat(fit.to_frame(brief=True).to_numpy()),
        "wide": method.is_wide(len(fit.bins)),
        "how": method.description.format_map(fit.options),
        "posterior": method.has_posterior,
        "iterative": method.fits_likelihood,
    }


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
