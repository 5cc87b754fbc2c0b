"""Run every analysis that the page reports."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesda._base.errors import noting_warnings
from bayesda._evaluation.evaluate import Evaluation, evaluate
from bayesda._fitting.estimate import has_retired_sharpening
from bayesda._fitting.methods import METHODS_OF_FITS
from bayesda._fitting.result import Fit
from bayesda._metric.metric import Metric
from bayesda._study.comparison import Comparison
from bayesda._study.covariates import Covariates, covariate_frame
from bayesda._study.design import Design
from bayesda._study.linear_model import LinearModel
from bayesda._study.permanova import covariate_test, permanova
from bayesda._study.rarefaction import Rarefy, counts_to_rarefy, rarefied
from bayesda._study.retrieval import NothingToRetrieve
from bayesda._tables.counts import totals_of
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, is_categorical, label_name, label_sets, subject_numbers
from bayesda._tables.sampling import row_keys

PERMUTATIONS = 999
_PAIRS = 15  # that are listed
_MOST_ROWS = 1500  # for the tests that need every distance


class Study(NamedTuple):
    """The samples, and what is known of them."""

    table: Histograms | None = None
    labels: Labels | None = None
    strata: Labels | None = None
    covariates: Covariates | None = None
    rarefy: Rarefy = "auto"
    reference: object = None
    seed: int = 0
    rank: str | None = None
    evaluate: bool = False


class Provenance(NamedTuple):
    """Where the table came from."""

    name: str | None = None
    left_out: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    lost_samples: tuple[str, ...] = ()
    filtered: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    command: str | None = None


class Depth(NamedTuple):
    """How far the samples' total counts go with their distances, and with their groups."""

    totals: np.ndarray
    r_squared: float
    p_value: float
    between_groups: float | None  # the p-value of a test of their ranks


@dataclasses.dataclass
class Findings:
    """The results of the analyses. Each is ``None`` where it could not be tried."""

    has_draws: bool = False
    pairs: pd.DataFrame | None = None  # the strongest of those that were tested
    groups: pd.DataFrame | None = None
    depth: Depth | None = None
    comparison: Comparison | None = None
    evaluation: Evaluation | None = None
    check: pd.DataFrame | None = None
    even: Histograms | None = None  # the table, rarefied if the comparison was
    even_labels: Labels | None = None
    unlabelled: int = 0
    warnings: tuple[str, ...] = ()


def find(fit: Metric, study: Study) -> Findings:
    """Run every analysis that the study allows."""
    found, table = Findings(), study.table
    with noting_warnings() as warnings:
        if isinstance(fit, Fit):
            strongest = fit.pairs(top=1)
            found.has_draws = "lower" in strongest
            if "q_value" in strongest:
                found.pairs, found.groups = fit.pairs(top=_PAIRS, max_q=1), fit.groups()
        found.even = table
        entries = None
        if table is not None and study.labels is not None:
            entries = label_sets(study.labels, table)
            found.unlabelled = entries.count([])
            found.comparison = _comparison(fit, table, entries, study, warnings)
            _evaluate(fit, table, entries, study, found, warnings)
    found.warnings = tuple(warnings)
    if table is not None:
        found.depth = _depth(fit, table, entries if found.comparison else None, study)
        if isinstance(fit, Fit) and _can_simulate(fit):
            found.check = fit.predictive_check(table)
    return found


def _can_simulate(fit: Fit) -> bool:
    return METHODS_OF_FITS[fit.method].fits_likelihood and not has_retired_sharpening(fit.options)


def _comparison(
    fit: Metric, table: Histograms, entries: list[list[str]], study: Study, warnings: list[str]
) -> Comparison | None:
    """Compare the groups, on a sample of the rows if there are too many."""
    if max(map(len, entries)) > 1:
        warnings.append("some samples have several labels, so their groups were not compared")
        return None
    labelled = np.flatnonzero(list(map(len, entries)))
    tested = _sample(table, labelled)
    if len(tested) < len(labelled):
        warnings.append(
            f"the groups were compared on {len(tested):,} of {len(labelled):,} labelled samples"
        )
    rows = np.setdiff1d(np.arange(len(table)), np.setdiff1d(labelled, tested))
    known = covariate_frame({} if study.covariates is None else study.covariates, table)
    ids = table.row_names[rows]
    labels = pd.Series(["".join(entries[row]) for row in rows], ids, name=label_name(study.labels))
    return fit.compare(
        table.take(rows),
        labels.astype("category") if is_categorical(study.labels) else labels,
        strata=_strata(study, table, rows),
        covariates=known.iloc[rows].set_axis(ids),
        rarefy=study.rarefy,
        reference=study.reference,
        rank=study.rank,
        permutations=PERMUTATIONS,
        seed=study.seed,
    )


def _evaluate(
    fit: Metric,
    table: Histograms,
    entries: list[list[str]],
    study: Study,
    found: Findings,
    warnings: list[str],
) -> None:
    """Record the rows that the map uses, and score the retrieval on them if that is asked for.

    Those are rarefied to the comparison's depth. Otherwise a difference in depth alone could make
    the groups seem apart.
    """
    rows = np.arange(len(table))
    depth = found.comparison.depth if found.comparison else None
    counts = counts_to_rarefy(table, study.rarefy) if depth else None
    if depth and counts:
        rows = rows[totals_of(counts) >= depth]
        found.even = rarefied(counts.take(rows), depth, study.seed)
    labels = pd.Series([entries[row] for row in rows], name=label_name(study.labels))
    found.even_labels, strata = list(labels), _strata(study, table, rows)
    if not study.evaluate:
        return
    even = dataclasses.replace(found.even or table, ids=None)  # so that the labels go by position
    named = {"learned" if isinstance(fit, Fit) else "given": fit}
    try:
        found.evaluation = evaluate(even, labels, named, strata=strata, seed=study.seed)
    except NothingToRetrieve as error:
        warnings.append(str(error))


def _depth(
    fit: Metric, whole: Histograms, entries: list[list[str]] | None, study: Study
) -> Depth | None:
    """Test how far the samples' total counts go with their distances, and with their groups."""
    rows = _sample(whole, np.arange(len(whole)))
    table = whole.take(rows)
    counts = counts_to_rarefy(table, study.rarefy)
    if counts is None or len(rows) < 4:
        return None
    totals = totals_of(counts)
    no_effect = Depth(totals, r_squared=0.0, p_value=1.0, between_groups=None)
    if not np.ptp(totals):
        return no_effect
    distances = np.asarray(fit.distances(table))
    if not distances.any():
        return no_effect
    strata = _strata(study, whole, rows)
    subjects = None if strata is None else subject_numbers(strata, table)
    alone = covariate_test(distances, np.log(totals), subjects, PERMUTATIONS, study.seed)
    labels = np.array(["".join(entries[row]) if entries else "" for row in rows])
    kept = np.flatnonzero(labels != "")
    groups, names = pd.factorize(labels[kept])
    if len(names) < 2 or not np.ptp(totals[kept]):
        return Depth(totals, *alone, None)
    units = kept if subjects is None else subjects[kept]
    design = Design(kept, list(names), groups, pd.factorize(units)[0])
    return Depth(totals, *alone, _between_groups(totals[kept], design, study.seed))


def _between_groups(totals: np.ndarray, design: Design, seed: int) -> float:
    """Test the ranks of the totals, within the subjects or else between their medians."""
    if design.scheme == "within strata":
        ranks = stats.rankdata(totals)
        moved = design.permutations(PERMUTATIONS, np.random.default_rng(seed))
        return permanova(np.abs(ranks[:, None] - ranks), LinearModel(design), moved).p_value
    medians = pd.Series(totals).groupby(design.strata).median()
    by_group = [x for _, x in medians.groupby(design.groups[design.firsts])]
    return float(stats.kruskal(*by_group).pvalue) if np.ptp(medians) else 1.0


def _strata(study: Study, table: Histograms, rows: np.ndarray) -> list[list[str]] | None:
    """Return the subjects of some rows, if any were given."""
    strata = None if study.strata is None else label_sets(study.strata, table, "strata")
    return strata and [strata[row] for row in rows]


def _sample(table: Histograms, rows: np.ndarray) -> np.ndarray:
    """Keep as many of some rows as the tests can take, chosen and ordered by what they hold."""
    return rows[np.argsort(row_keys(table)[rows], kind="stable")[:_MOST_ROWS]]
