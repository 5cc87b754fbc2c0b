"""Run every analysis that the page reports."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesda._base.errors import noting_warnings
from bayesda._draws.pair_tests import PASS, test_pairs
from bayesda._evaluation.evaluate import Evaluation, evaluate
from bayesda._fitting.estimate import Estimate
from bayesda._fitting.methods import method_of
from bayesda._fitting.result import Fit, estimate_of
from bayesda._study.comparison import Comparison
from bayesda._study.covariates import Covariates, covariate_frame
from bayesda._study.permanova import covariate_test
from bayesda._study.rarefaction import Rarefy, counts_to_rarefy, rarefied
from bayesda._study.retrieval import NothingToRetrieve
from bayesda._tables.counts import as_counts, totals_of
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, is_categorical, label_name, label_sets, subject_numbers
from bayesda._tables.sampling import row_keys

PERMUTATIONS = 999
_MOST_ROWS = 1500  # for the tests that need every distance
_NO_DRAWS = (
    "the model was fitted without the subjects, so its intervals would be too narrow, and are not "
    "shown. For intervals, give the subjects to the fit"
)


class Request(NamedTuple):
    """The samples, and what is known of them."""

    table: Histograms | None = None
    labels: Labels | None = None
    strata: Labels | None = None
    covariates: Covariates | None = None
    rarefy: Rarefy = "auto"
    reference: object = None
    seed: int = 0
    strata_name: str | None = None  # of strata that came from the fit


class Provenance(NamedTuple):
    """Where the table came from."""

    name: str | None = None
    left_out: tuple[str, ...] = ()
    account: tuple[str, ...] = ()
    lost_samples: tuple[str, ...] = ()
    filtered: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    command: str | None = None


class Depth(NamedTuple):
    """How far the samples' total counts go with their distances, and with their groups."""

    totals: np.ndarray
    r_squared: float
    p_value: float
    between_groups: float | None  # Kruskal and Wallis's p-value


@dataclasses.dataclass
class Findings:
    """Each part is ``None`` where it could not be tried."""

    pairs: pd.DataFrame | None = None  # those that pass
    groups: pd.DataFrame | None = None
    depth: Depth | None = None
    comparison: Comparison | None = None
    evaluation: Evaluation | None = None
    check: pd.DataFrame | None = None
    even: Histograms | None = None  # the table, rarefied if the comparison was
    even_labels: Labels | None = None
    unlabelled: int = 0
    cautions: tuple[str, ...] = ()


def with_subjects(fit: Fit, request: Request) -> tuple[Fit, Request]:
    """Make the fit and the request agree on the subjects, whichever of them was told.

    A fit that took its rows as independent has its pairs tested again over the subjects, and loses
    its intervals, which would be too narrow. Tests from an earlier bayesda are made again too.
    """
    estimate, table = estimate_of(fit), request.table
    if table is None:
        return fit, request
    if request.strata is None:
        with noting_warnings() as cautions:
            numbers, known = estimate.space.strata_of(table), estimate.space.subjects
        request = request._replace(strata=numbers, strata_name=known.name if known else None)
        estimate = estimate.updated(cautions=(*estimate.cautions, *cautions))
    if _needs_new_pair_tests(estimate, request.strata):
        estimate = _with_new_pair_tests(estimate, table, request.strata)
    return Fit(estimate), request


def _needs_new_pair_tests(estimate: Estimate, strata: Labels | None) -> bool:
    is_outdated = estimate.current_pair_tests is None
    if estimate.options.get("resample_by"):
        # Without strata, old tests over the subjects are better than new ones that ignore them.
        return is_outdated and strata is not None
    return is_outdated or strata is not None


def _with_new_pair_tests(estimate: Estimate, table: Histograms, strata: Labels | None) -> Estimate:
    subjects = None if strata is None else subject_numbers(strata, table, "strata")
    if subjects is not None and not estimate.options.get("resample_by"):
        record = {"name": label_name(strata), "groups": int(subjects.max()) + 1}
        options = {**estimate.options, "resample_by": record, "resamples": None}
        if estimate.draws:
            estimate = estimate.updated(draw_arrays={}, cautions=(*estimate.cautions, _NO_DRAWS))
        estimate = estimate.updated(options=options)
    rows, bins = estimate.space.align(table, "data"), estimate.space.cost.tested
    return estimate.updated(pair_tests=test_pairs(rows, None, subjects, bins))


def find(fit: Fit, request: Request) -> Findings:
    """Do all that the request allows."""
    found, table = Findings(), request.table
    if "q_value" in fit.pairs(top=1):
        with noting_warnings() as cautions:
            found.pairs, found.groups = fit.pairs(max_q=PASS), fit.groups()
        found.cautions = tuple(cautions)
    if table is None:
        return found
    entries: list[list[str]] = [[]] * len(table)
    found.even = table
    with noting_warnings() as cautions:
        if request.labels is not None:
            entries = label_sets(request.labels, table)
            found.unlabelled = entries.count([])
            found.comparison = _comparison(fit, table, entries, request, cautions)
            _evaluate(fit, table, entries, request, found, cautions)
    found.cautions += tuple(cautions)
    found.depth = _depth(fit, table, entries if found.comparison else None, request.seed)
    # A model that was sharpened before format version 4 can no longer read rows.
    reads_rows = not fit.options.get("sharpen") or fit.options["likelihood"] == "triples"
    if method_of(fit.method).fits_likelihood and reads_rows:
        found.check = fit.predictive_check(table)
    return found


def _comparison(
    fit: Fit, table: Histograms, entries: list[list[str]], request: Request, cautions: list[str]
) -> Comparison | None:
    if max(map(len, entries)) > 1:
        cautions.append("some samples have several labels, so their groups were not compared")
        return None
    labelled = np.flatnonzero(list(map(len, entries)))
    rows = np.sort(_sample(table, labelled))
    if len(rows) < len(labelled):
        cautions.append(
            f"the groups were compared on {len(rows):,} of {len(labelled):,} labelled samples"
        )
    known = covariate_frame({} if request.covariates is None else request.covariates, table)
    ids = table.row_names[rows]
    labels = pd.Series([entries[row][0] for row in rows], ids, name=label_name(request.labels))
    return fit.compare(
        table.take(rows),
        labels.astype("category") if is_categorical(request.labels) else labels,
        strata=_strata(request, table, rows),
        covariates=known.iloc[rows].set_axis(ids),
        rarefy=request.rarefy,
        reference=request.reference,
        permutations=PERMUTATIONS,
        seed=request.seed,
    )


def _evaluate(
    fit: Fit,
    table: Histograms,
    entries: list[list[str]],
    request: Request,
    found: Findings,
    cautions: list[str],
) -> None:
    """Retrieval and the map use the comparison's depth, or depth alone could make them speak."""
    rows, depth = np.arange(len(table)), found.comparison.depth if found.comparison else None
    if depth and (counts := counts_to_rarefy(table, request.rarefy)):
        rows = rows[totals_of(counts) >= depth]
        found.even = rarefied(counts.take(rows), depth, request.seed)
    labels = pd.Series([entries[row] for row in rows], name=label_name(request.labels))
    found.even_labels, strata = list(labels), _strata(request, table, rows)
    even = dataclasses.replace(found.even or table, ids=None)  # so that the labels go by position
    try:
        found.evaluation = evaluate(even, labels, fit, strata=strata, seed=request.seed)
    except NothingToRetrieve as error:
        cautions.append(str(error))


def _depth(fit: Fit, whole: Histograms, entries: list[list[str]] | None, seed: int) -> Depth | None:
    rows = _sample(whole, np.arange(len(whole)))
    table = whole.take(rows)
    if (counts := as_counts(table)) is None or len(rows) < 4:
        return None
    totals = totals_of(counts)
    if not np.ptp(totals) or not (distances := np.asarray(fit.distances(table))).any():
        return Depth(totals, 0.0, 1.0, None)
    alone = covariate_test(distances, np.log(totals), PERMUTATIONS, seed)
    labels = [next(iter(entries[row]), None) if entries else None for row in rows]
    groups = [x for _, x in pd.Series(totals).groupby(pd.Series(labels, dtype=object))]
    if len(groups) < 2 or not np.ptp(np.concatenate(groups)):
        return Depth(totals, *alone, None)
    return Depth(totals, *alone, float(stats.kruskal(*groups).pvalue))


def _strata(request: Request, table: Histograms, rows: np.ndarray) -> list[list[str]] | None:
    strata = None if request.strata is None else label_sets(request.strata, table, "strata")
    return strata and [strata[row] for row in rows]


def _sample(table: Histograms, rows: np.ndarray) -> np.ndarray:
    """As many of some rows as the tests can take, chosen and ordered only by what they hold."""
    return rows[np.argsort(row_keys(table)[rows], kind="stable")[:_MOST_ROWS]]
