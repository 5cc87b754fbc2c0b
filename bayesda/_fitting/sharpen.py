"""Decide whether the mixture reads a table's rows whole or sharpened, and sharpen them if so."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from bayesda._fitting.posing import EncodingOptions
from bayesda._fitting.problem import Problem
from bayesda._fitting.recipes import unevenness, wants_ranks
from bayesda._mixture.effective_size import effective_size
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.sharpening import Sharpening
from bayesda._tables.histograms import Histograms
from bayesda._tables.sampling import Sample, sample_rows

# A large table is judged, and the constants of its sharpening are fitted, on a sample of its rows.
_SAMPLE_CELLS, _LEAST_SAMPLE = 2**22, 5000
_TRIAL_ROWS, _TRIAL_ROWS_A_BIN = 2000, 50


class ReadingRequest(NamedTuple):
    """What a user's options say of the reading, before the table has been seen."""

    sharpen: bool | None  # ``None`` leaves it to the table
    reason: str = ""  # if another option decided it


def requested_reading(
    sharpen: object, encoding: EncodingOptions, subjects: bool, pointwise: bool = False
) -> ReadingRequest:
    """Reconcile ``sharpen`` with the options that only one of the two readings can obey.

    Args:
        sharpen: The user's option.
        encoding: The options that say how a whole row is read.
        subjects: Whether the likelihood itself must allow for subjects.
        pointwise: Whether each row's log-likelihood is to be kept.
    """
    automatic = isinstance(sharpen, str) and sharpen == "auto"
    if not automatic and (np.ndim(sharpen) or sharpen not in (True, False)):  # type: ignore[arg-type]
        raise ValueError(f"sharpen must be 'auto', True or False, not {sharpen!r}")
    # Sharpening starts from proportions, so asking for both is no conflict.
    harmless = ("auto", "proportions") if sharpen and not automatic else ("auto",)
    is_given = {
        "likelihood": encoding.likelihood not in harmless,
        "zeros": encoding.zeros is not None,
        "resolution": encoding.resolution is not None,
        "log_likelihood": pointwise,
    }
    for_whole_rows = next((name for name, given in is_given.items() if given), None)
    if sharpen and not automatic and for_whole_rows:
        raise ValueError(
            f"{for_whole_rows} is for rows that are read whole, and sharpen=True reads three "
            "tokens from each row. Leave one of the two out"
        )
    if subjects and (for_whole_rows or not sharpen):
        raise ValueError(
            "the likelihood of whole rows takes them to be independent, so subjects (strata or "
            f"resample_by) cannot go with {for_whole_rows or 'sharpen=False'}. Leave that out, or "
            "use method 'em' with resamples=200"
        )
    if not automatic:
        return ReadingRequest(bool(sharpen))
    if for_whole_rows:
        return ReadingRequest(False, f"{for_whole_rows} was given, so the rows were read whole")
    if subjects:
        return ReadingRequest(
            True, "subjects were given, so the rows were sharpened to allow for them"
        )
    return ReadingRequest(None)


def read_rows(
    problem: Problem,
    request: ReadingRequest,
    subjects: np.ndarray | None,
    scale: str | None,
    backend: str,
) -> tuple[Problem, str]:
    """Return the problem with its rows whole or sharpened, and the reason if there was a choice."""
    if request.sharpen is False:
        return problem, request.reason
    uneven, reason = unevenness(problem.survey), request.reason
    if request.sharpen is None and uneven:
        reason = f"{uneven}, and the rows were sharpened"
    elif request.sharpen is None:
        fault = misfit(problem, backend)
        if fault is None:
            return problem, "the model describes the rows as they are, so they were read whole"
        reason = (
            f"the model does not describe the rows as they are ({fault}), so they were sharpened"
        )

    rows, weights = _sample(problem)
    values = problem.table.take(rows).dense()[:, problem.used]
    sharpening = _fit_sharpening(problem, values, weights, wants_ranks(problem.survey, scale))
    shares, sampled = sharpening(values), weights.sum() / problem.survey.weight
    subjects = None if subjects is None else subjects[rows]
    size = effective_size(shares, weights, sharpening.weights(shares), subjects, sampled)
    return _with_triples(problem, sharpening, size), reason


def misfit(problem: Problem, backend: str, affinity: np.ndarray | None = None) -> str | None:
    """Say how the model fails to describe the whole rows, under a Λ or that of a trial fit."""
    from bayesda._mixture import trial  # it brings JAX

    reading = _trial_rows(problem), problem.encoding, problem.used, backend
    return trial.misfit(*reading, trial.trial_fit(*reading) if affinity is None else affinity)


def read_again(resample: Problem) -> Problem:
    """Sharpen a resample afresh, if the whole table was sharpened.

    The resample keeps the whole table's choice of ranks, and its effective number of triples.
    """
    if not (resample.triples and resample.encoding.sharpening):
        return resample
    rows, weights = _sample(resample)
    values = resample.table.take(rows).dense()[:, resample.used]
    ranked = resample.encoding.sharpening.ranks is not None
    sharpening = _fit_sharpening(resample, values, weights, ranked)
    return _with_triples(resample, sharpening, resample.triples.total)


def _sample(problem: Problem) -> Sample:
    most = max(_SAMPLE_CELLS // len(problem.used), _LEAST_SAMPLE)
    return sample_rows(problem.table, problem.weights, most)


def _trial_rows(problem: Problem) -> Histograms:
    """Some rows for a trial fit. Weights that are whole numbers count as repeats.

    Other weights are left out, since repeating rows to imitate them would itself look like misfit.
    """
    most = max(_TRIAL_ROWS, _TRIAL_ROWS_A_BIN * int(problem.used.sum()))
    rows, weights = _sample(problem)
    if (weights != np.rint(weights)).any():
        weights = np.ones(len(rows))
    size = min(most, round(weights.sum()), max(len(rows), _LEAST_SAMPLE))
    # One row is taken from each of so many equal spans of the total weight.
    places = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    chosen = np.searchsorted(np.cumsum(weights) / weights.sum(), places).clip(max=len(rows) - 1)
    distinct, repeats = np.unique(chosen, return_inverse=True)
    return problem.table.take(rows[distinct]).take(repeats)


def _fit_sharpening(
    problem: Problem, values: np.ndarray, weights: np.ndarray, ranked: bool
) -> Sharpening:
    if not ranked:
        return Sharpening.of(values, weights, None)
    return Sharpening.of(values, weights, problem.log_ratio_scale.of_bins(problem.used))


def _with_triples(problem: Problem, sharpening: Sharpening, size: float) -> Problem:
    """Count the triples of the whole table, and scale them to total ``size``."""
    from bayesda._mixture.triples import Triples, count_triples  # it brings JAX

    count = functools.partial(count_triples, sharpening=sharpening, used=problem.used)
    counts = problem.table.map(count, problem.weights).merged(Triples.plus)
    triples = Triples(*(x * size / counts.total for x in counts))
    encoding = Encoding("triples", sharpening=sharpening)
    return dataclasses.replace(problem, encoding=encoding, triples=triples)
