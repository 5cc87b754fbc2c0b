"""Choose how the likelihood reads a table's rows: as counts, as proportions, or sharpened."""

import dataclasses
import math

import numpy as np
import pandas as pd

from bayesda._base.errors import check_between, check_choice
from bayesda._base.progress import track
from bayesda._fitting.methods import METHODS
from bayesda._fitting.request import Request, for_whole_rows
from bayesda._fitting.training_set import TrainingSet
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.sharpening import Ranks, Sharpening
from bayesda._tables.histograms import Histograms
from bayesda._tables.sampling import LEAST_SAMPLE, row_keys, rows_to_judge
from bayesda._tables.survey import Survey

# A trial fit takes this many rows, or this many for each bin if that is more.
_TRIAL_ROWS, _TRIAL_ROWS_A_BIN = 2000, 50
# A trial on fewer rows than this would pass nearly any table.
_FEWEST_TRIAL_ROWS = 64


@track("Reading the rows")
def choose_encoding(training: TrainingSet, request: Request) -> tuple[Encoding, str]:
    """Return the encoding and, if the method could sharpen the rows, the reason for it."""
    options = request.options
    whole = _of_whole_rows(training.survey, request)
    if not options.get("sharpen"):
        given = for_whole_rows(options) if "sharpen" in options else []
        return whole, f"{given[0]} was given, so the rows were read whole" if given else ""
    from bayesda._mixture.effective_size import Sample, effective_size  # This import brings JAX.

    if training.dials.plain_shares == 0:  # That spares a trial which would be slow, and fail.
        misfit: str | None = "it expects bins of like size"
    else:
        misfit = describe_misfit(training, whole, options.get("backend", "auto"))
    if misfit:
        sharpening = _fit_sharpening(training, options["scale"])
        reason = (
            f"the model does not describe the rows as they are ({misfit}), so they were sharpened"
        )
    else:
        sharpening = Sharpening.none(*_dense(training), are_counts=whole.likelihood == "counts")
        reason = "the model describes the rows as they are, so they were not concentrated"
    sample = Sample.of(
        training.table, training.weights, training.subjects, sharpening, training.used
    )
    return Encoding("triples", whole.zeros, None, sharpening, effective_size(sample)), reason


def encoding_of_resample(resample: TrainingSet, encoding: Encoding, scale: str) -> Encoding:
    """Fit the sharpening afresh to a resample, if the whole table's encoding has one.

    The resample keeps the result of the whole table's trial, and its effective number of triples.
    """
    sharpening = encoding.sharpening
    if sharpening is None:
        return encoding
    if sharpening.changes_rows:
        sharpening = _fit_sharpening(resample, scale)
    else:
        sharpening = Sharpening.none(*_dense(resample), are_counts=sharpening.reads_counts)
    return dataclasses.replace(encoding, sharpening=sharpening)


def describe_misfit(
    training: TrainingSet, whole: Encoding, backend: str, affinity: np.ndarray | None = None
) -> str | None:
    """Say how the model fails to describe the whole rows, or return ``None`` if it does not fail.

    The model has the given Λ or, by default, that of a short trial fit.
    """
    from bayesda._mixture import trial  # This import brings JAX.

    rows = _trial_rows(training)
    if affinity is None:
        affinity = trial.trial_fit(rows, whole, training.used, backend)
    return trial.misfit(rows, whole, training.used, backend, affinity)


def _of_whole_rows(survey: Survey, request: Request) -> Encoding:
    """Choose between counts and proportions, from the user's arguments and from the table."""
    likelihood: str = request.options["likelihood"]
    zeros, resolution = request.options["zeros"], request.options["resolution"]
    check_choice("likelihood", likelihood, ("auto", "counts", "proportions"))
    if likelihood == "auto":
        likelihood = METHODS[request.method].likelihood
    if resolution is not None:
        check_between("resolution", resolution, 1, 2**53)
        if likelihood == "proportions":
            raise ValueError("a resolution makes counts, so the likelihood cannot be proportions")
        resolution = float(resolution)
        likelihood = "counts"
    elif likelihood == "auto":
        likelihood = "counts" if survey.whole and zeros is None else "proportions"
    if likelihood == "counts":
        if zeros is not None:
            raise ValueError("zeros applies to proportions; with counts a zero needs no value")
        return Encoding("counts", resolution=resolution)
    if zeros is None:
        zeros = max(survey.smallest / 2, 1e-300)
    check_between("zeros", zeros, 0, 1)
    return Encoding("proportions", zeros=float(zeros))


def _dense(training: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """Return as many rows as can be made dense, in the used bins, and their weights."""
    rows, weights = rows_to_judge(training.table, training.weights)
    return training.table.take(rows).dense()[:, training.used], weights


def _trial_rows(training: TrainingSet) -> Histograms:
    """Return some rows for a trial fit. Weights that are whole numbers count as repeats.

    Other weights are left out, since repeating rows to imitate them would itself look like misfit.
    So would the likeness of one subject's rows, so each subject gives as few as it can.
    """
    most = max(_TRIAL_ROWS, _TRIAL_ROWS_A_BIN * int(training.used.sum()))
    rows, weights = rows_to_judge(training.table, training.weights)
    if training.subjects is not None:
        order = np.argsort(row_keys(training.table.take(rows)), kind="stable")
        subjects = pd.Series(training.subjects[rows[order]])
        each = math.ceil(_FEWEST_TRIAL_ROWS / subjects.nunique())
        rows = np.sort(rows[order[subjects.groupby(subjects).head(each).index]])
    if training.subjects is not None or (weights != np.rint(weights)).any():
        weights = np.ones(len(rows))
    size = min(most, round(weights.sum()), max(len(rows), LEAST_SAMPLE))
    # One row is taken from each of so many equal spans of the total weight.
    places = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    chosen = np.searchsorted(np.cumsum(weights) / weights.sum(), places).clip(max=len(rows) - 1)
    distinct, repeats = np.unique(chosen, return_inverse=True)
    return training.table.take(rows[distinct]).take(repeats)


def _fit_sharpening(training: TrainingSet, scale: str | None) -> Sharpening:
    """Rank the cells as far as the table calls for log-ratios, or wholly if those were named.

    What is not ranked keeps the bins' sizes, and a large bin would get a large λ. So the ranks take
    over sooner than the log-ratios do.
    """
    part = 1.0 if scale == "log-ratios" else 1 - training.dials.plain_shares**4
    values, weights = _dense(training)
    ranks = None
    if part:
        ranks = Ranks.of(values, weights, training.log_ratio_scale.of_bins(training.used), part)
    return Sharpening.of(values, weights, ranks)
