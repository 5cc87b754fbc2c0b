"""Choose how the likelihood reads a table's rows: as counts, as proportions, or sharpened."""

import dataclasses

import numpy as np

from bayesda._base.errors import check_between, check_choice
from bayesda._fitting.methods import METHODS
from bayesda._fitting.settings import Settings
from bayesda._fitting.training_set import TrainingSet
from bayesda._mixture.effective_size import effective_size
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.sharpening import Ranks, Sharpening
from bayesda._tables.histograms import Histograms
from bayesda._tables.sampling import sample_rows
from bayesda._tables.survey import Survey

# A large table is judged, and its sharpening is fitted, on a sample of its rows. The sample has
# about this many cells, but no fewer rows than this.
_SAMPLE_CELLS, _LEAST_SAMPLE = 2**22, 5000
# A trial fit takes this many rows, or this many for each bin if that is more.
_TRIAL_ROWS, _TRIAL_ROWS_A_BIN = 2000, 50


def choose_encoding(training: TrainingSet, settings: Settings) -> Settings:
    """Settle the encoding, and give the reason if the table decided whether to sharpen."""
    settings = dataclasses.replace(settings, encoding=_of_whole_rows(training.survey, settings))
    sharpen = settings.options.get("sharpen", False)
    if sharpen == "auto":
        sharpen, reason = _needs_sharpening(training, settings)
        settings = dataclasses.replace(settings, reason=reason)
    if not sharpen:
        return settings

    rows, weights = _sample(training)
    values = training.table.take(rows).dense()[:, training.used]
    sharpening = _fit_sharpening(training, settings, values, weights)
    shares = sharpening(values)
    subjects = None if training.subjects is None else training.subjects[rows]
    sampled = weights.sum() / training.survey.weight
    size = effective_size(shares, weights, sharpening.weights(shares), subjects, sampled)
    encoding = Encoding("triples", sharpening=sharpening, effective_triples=size)
    return dataclasses.replace(settings, encoding=encoding)


def encoding_of_resample(resample: TrainingSet, settings: Settings) -> Encoding:
    """Fit the sharpening afresh to a resample, if the whole table's encoding has one.

    The resample keeps the whole table's effective number of triples.
    """
    if settings.encoding.sharpening is None:
        return settings.encoding
    rows, weights = _sample(resample)
    values = resample.table.take(rows).dense()[:, resample.used]
    sharpening = _fit_sharpening(resample, settings, values, weights)
    return dataclasses.replace(settings.encoding, sharpening=sharpening)


def describe_misfit(
    training: TrainingSet, settings: Settings, affinity: np.ndarray | None = None
) -> str | None:
    """Say how the model fails to describe the whole rows, or return ``None`` if it does not fail.

    The model has the given Λ or, by default, that of a short trial fit.
    """
    from bayesda._mixture import trial  # This import brings JAX.

    rows = _trial_rows(training)
    backend = settings.options.get("backend", "auto")
    if affinity is None:
        affinity = trial.trial_fit(rows, settings.encoding, training.used, backend)
    return trial.misfit(rows, settings.encoding, training.used, backend, affinity)


def _of_whole_rows(survey: Survey, settings: Settings) -> Encoding:
    """Choose between counts and proportions, from the user's arguments and from the table."""
    asked = settings.encoding
    likelihood = asked.likelihood
    zeros = asked.zeros
    resolution = asked.resolution
    check_choice("likelihood", likelihood, ("auto", "counts", "proportions"))
    if likelihood == "auto":
        likelihood = METHODS[settings.method].likelihood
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


def _needs_sharpening(training: TrainingSet, settings: Settings) -> tuple[bool, str]:
    """Decide what ``sharpen="auto"`` means for this table, and say why."""
    if training.dials.plain_shares == 0:  # That spares a trial which would be slow, and fail.
        return (
            True,
            "the model expects bins of like size, so the rows were sharpened",
        )
    misfit = describe_misfit(training, settings)
    if misfit is None:
        return False, "the model describes the rows as they are, so they were read whole"
    return True, (
        f"the model does not describe the rows as they are ({misfit}), so they were sharpened"
    )


def _sample(training: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers and the weights of as many rows as can be made dense."""
    most = max(_SAMPLE_CELLS // len(training.used), _LEAST_SAMPLE)
    return sample_rows(training.table, training.weights, most)


def _trial_rows(training: TrainingSet) -> Histograms:
    """Return some rows for a trial fit. Weights that are whole numbers count as repeats.

    Other weights are left out, since repeating rows to imitate them would itself look like misfit.
    """
    most = max(_TRIAL_ROWS, _TRIAL_ROWS_A_BIN * int(training.used.sum()))
    rows, weights = _sample(training)
    if (weights != np.rint(weights)).any():
        weights = np.ones(len(rows))
    size = min(most, round(weights.sum()), max(len(rows), _LEAST_SAMPLE))
    # One row is taken from each of so many equal spans of the total weight.
    places = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    chosen = np.searchsorted(np.cumsum(weights) / weights.sum(), places).clip(max=len(rows) - 1)
    distinct, repeats = np.unique(chosen, return_inverse=True)
    return training.table.take(rows[distinct]).take(repeats)


def _fit_sharpening(
    training: TrainingSet, settings: Settings, values: np.ndarray, weights: np.ndarray
) -> Sharpening:
    """Rank the cells as far as the table calls for log-ratios, or wholly if those were named.

    What is not ranked keeps the bins' sizes, and a large bin would get a large λ. So the ranks take
    over sooner than the log-ratios do.
    """
    part = 1.0 if settings.scale == "log-ratios" else 1 - training.dials.plain_shares**4
    ranks = None
    if part:
        ranks = Ranks.of(values, weights, training.log_ratio_scale.of_bins(training.used), part)
    return Sharpening.of(values, weights, ranks)
