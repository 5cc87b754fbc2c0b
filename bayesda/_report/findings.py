"""Run every analysis that the page reports."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesda._base.arrays import evenly_spaced
from bayesda._base.errors import noting_warnings
from bayesda._draws.pair_tests import PASS
from bayesda._evaluation.evaluate import Evaluation, evaluate
from bayesda._fitting.methods import method_of
from bayesda._fitting.result import Fit
from bayesda._study.comparison import Comparison
from bayesda._study.covariates import Covariates, covariate_frame
from bayesda._study.permanova import covariate_test
from bayesda._study.rarefaction import Rarefy, rarefied, totals_of
from bayesda._study.retrieval import NothingToRetrieve
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, label_name, label_sets

PERMUTATIONS = 999
_MOST_ROWS = 1500  # for the tests that need every distance


class Request(NamedTuple):
    """The samples, and what is known of them."""

    table: Histograms | None = None
    labels: Labels | None = None
    strata: Labels | None = None
    covariates: Covariates | None = None
    rarefy: Rarefy = "auto"
    reference: object = None
    seed: int = 0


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


def find(fit: Fit, request: Request) -> Findings:
    """Do all that the request allows."""
    found, table = Findings(), request.table
    if "q_value" in fit.pairs(top=1):
        found.pairs, found.groups = fit.pairs(max_q=PASS), fit.groups()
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
    found.cautions = tuple(cautions)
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
    if len(rows := _evenly(labelled)) < len(labelled):
        cautions.append(
            f"the groups were compared on {len(rows):,} of {len(labelled):,} labelled samples"
        )
    known = covariate_frame({} if request.covariates is None else request.covariates, table)
    ids = table.row_names[rows]
    return fit.compare(
        table.take(rows),
        pd.Series([entries[row][0] for row in rows], ids, name=label_name(request.labels)),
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
    rows, totals = np.arange(len(table)), totals_of(table)
    if found.comparison and found.comparison.depth and totals is not None:
        rows = rows[totals >= found.comparison.depth]
        found.even = rarefied(table.take(rows), found.comparison.depth, request.seed)
    labels = pd.Series([entries[row] for row in rows], name=label_name(request.labels))
    found.even_labels, strata = list(labels), _strata(request, table, rows)
    even = dataclasses.replace(found.even or table, ids=None)  # so that the labels go by position
    try:
        found.evaluation = evaluate(even, labels, fit, strata=strata, seed=request.seed)
    except NothingToRetrieve as error:
        cautions.append(str(error))


def _depth(fit: Fit, whole: Histograms, entries: list[list[str]] | None, seed: int) -> Depth | None:
    table = whole.take(rows := _evenly(np.arange(len(whole))))
    if (totals := totals_of(table)) is None or len(rows) < 4:
        return None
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


def _evenly(rows: np.ndarray) -> np.ndarray:
    return rows[evenly_spaced(len(rows), _MOST_ROWS)]
