"""Refuse a fit that would not fit in memory, before time is spent on it."""

from bayesda._base.errors import check_whole
from bayesda._base.limits import check_memory
from bayesda._closed_forms.coordinates import searched_axes
from bayesda._fitting.methods import METHODS, MethodOptions
from bayesda._fitting.settings import Settings
from bayesda._fitting.training_set import TrainingSet


def check_least_size(training: TrainingSet, settings: Settings) -> None:
    """Refuse a fit of the mixture that is too large, whether or not its rows are sharpened."""
    method = METHODS[settings.method]
    if method.has_posterior:
        # On sharpened rows, NUTS needs no dense mass matrix.
        least = method.defaults | MethodOptions(dense_mass=settings.method == "laplace")
        check_posterior_size(training, least | settings.options)
    check_em_size(training, keeps_counts=False)


def check_em_size(training: TrainingSet, *, keeps_counts: bool) -> None:
    """Allow for EM's N × N arrays and, if it keeps them on this machine, the encoded counts."""
    bins = int(training.used.sum())
    size = 8 * 60 * bins**2
    if keeps_counts and training.table.local:
        size += 5 * training.survey.cells
    check_memory(
        size,
        f"EM on {len(training.table):,} rows of {bins:,} bins",
        "Pool rare bins (top=, --top), use method='profiles', or pass a Dask array",
    )


def check_posterior_size(training: TrainingSet, options: MethodOptions) -> None:
    """Allow for the draws, and for a dense mass matrix if there is to be one."""
    check_whole("chains", options["chains"])
    check_whole("draws", options["draws"], least=8)
    draws = int(options["chains"]) * int(options["draws"])
    rows, bins = training.table.shape
    size = 3 * bins**2
    what = f"Keeping {draws:,} draws of {bins:,} × {bins:,} affinities"
    if options["log_likelihood"]:
        size = size + rows
        what = f"{what} and {rows:,} log-likelihoods"
    check_memory(8 * draws * size, what, "Ask for fewer draws, pool rare bins, or use method='em'")
    if options["dense_mass"]:
        used = int(training.used.sum())
        parameters = used * (used - 1) // 2
        check_memory(
            8 * 4 * parameters**2,
            f"A dense mass matrix over {parameters:,} affinities",
            "Pass dense_mass=False, pool rare bins, or use method='em'",
        )


def check_resamples(training: TrainingSet, settings: Settings) -> None:
    """Refuse a number of resamples that is too small to say anything, or too large to keep."""
    if not settings.resamples:
        return
    check_whole("resamples", settings.resamples, least=2)
    bins = len(training.table.names)
    survey = training.survey
    bytes_a_bin = 24 * bins
    if survey.wide:
        dimensions = settings.options.get("dimensions")
        bytes_a_bin = 10 * searched_axes(settings.scale, survey.weight, dimensions)
    check_memory(
        int(settings.resamples) * bins * bytes_a_bin,
        f"Keeping {settings.resamples:,} draws of {bins:,} bins' affinities",
        "Ask for fewer resamples, or pool rare bins (top=, --top)",
    )
