"""Turn the user's table into the one that is fitted: checked, pooled, weighted and surveyed."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Self

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import check_whole, listing
from bayesda._base.limits import check_bins, check_memory
from bayesda._base.progress import track
from bayesda._closed_forms.coordinates import searched_axes, tf_idf, wide_log_ratios
from bayesda._closed_forms.correlation import LogRatioFit, fit_log_ratios
from bayesda._closed_forms.dials import Dials, set_dials
from bayesda._closed_forms.moments import moments
from bayesda._fitting.methods import METHODS, FitOptions
from bayesda._fitting.request import Request
from bayesda._tables.checks import as_histograms, column_names, wrap
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import subject_numbers
from bayesda._tables.pooling import SHALLOWER, keep_top, shallow_rows
from bayesda._tables.sampling import as_weights, sample_rows
from bayesda._tables.scales import LogRatios, Roots, Scale, Shares, TfIdf, floor_below
from bayesda._tables.survey import Survey, survey
from bayesda._tables.table import Table, as_table, map_parts

#: With fewer subjects than this, their spread is hardly known.
_FEWEST_SUBJECTS = 8
#: A large table sets its dials from a sample of about so many cells, but no fewer rows than this.
_CELLS_FOR_DIALS, _ROWS_FOR_DIALS = 2**20, 4000


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingSet:
    """A table that is ready to be fitted, and the statistics of it that several steps share."""

    table: Table
    #: A weight for each row, or ``None`` if every row counts once.
    weights: np.ndarray | None
    survey: Survey
    #: The number of each row's subject, if subjects were given. A row of no weight has −1.
    subjects: np.ndarray | None = None
    #: Whether the table came with no names for its bins, so that they go by their numbers.
    is_unnamed: bool = False
    #: What the user should know of this table.
    warnings: tuple[str, ...] = ()

    @property
    def used(self) -> np.ndarray:
        """A mask of the bins that ever hold mass. The others are left out of the fit."""
        return self.survey.used

    def moments(self) -> np.ndarray:
        """Return the Λ of the method ``"moments"``, over the used bins."""
        return moments(self.survey.gram[np.ix_(self.used, self.used)])

    @functools.cached_property
    def log_ratios(self) -> LogRatioFit:
        """The log-ratio scale, and the correlations between the bins on it."""
        return fit_log_ratios(self.table, self.weights, floor_below(self.survey.smallest))

    @functools.cached_property
    def log_ratio_scale(self) -> LogRatios:
        """The log-ratio scale alone. A wide table's is fitted without the correlations."""
        if self.survey.wide:
            return wide_log_ratios(self.table, self.weights, floor_below(self.survey.smallest))
        return self.log_ratios.scale

    @functools.cached_property
    def tf_idf_scale(self) -> TfIdf:
        """The scale for words."""
        return tf_idf(self.table, self.weights)

    @functools.cached_property
    def dials(self) -> Dials:
        """Where this table sets the default's two dials."""
        most = max(_CELLS_FOR_DIALS // len(self.used), _ROWS_FOR_DIALS)
        rows, weights = sample_rows(self.table, self.weights, most)
        return set_dials(self.table.take(rows).dense()[:, self.used], weights)

    def scale(self, name: str) -> Scale:
        """Return the named scale, fitted to this table if it has parameters."""
        if name == "log-ratios":
            return self.log_ratio_scale
        if name == "mixed":
            return dataclasses.replace(self.log_ratio_scale, plain_shares=self.dials.plain_shares)
        if name == TfIdf.name:
            return self.tf_idf_scale
        return Roots() if name == Roots.name else Shares()

    def reweighted(self, weights: np.ndarray) -> Self:
        """Return the same rows under other weights, with a new survey."""
        return type(self)(self.table, weights, _survey(self.table, weights, self.survey.wide))


@track("Surveying the table")
def training_set(data: TableLike, request: Request) -> TrainingSet:
    """Check a table, pool its rare bins if asked to, and survey it."""
    options, method = request.options, METHODS[request.method]
    # A table that will be pooled may have any width. Another is refused before it is read.
    width_first = functools.partial(_check_width_then_entries, request.most_in_matrix)
    table = as_table(data, "data", width_first if options["top"] is None else as_histograms)
    if not (isinstance(table, Histograms) or method.runs_on_dask):
        raise ValueError(
            f"method {request.method!r} runs on one machine; compute the Dask table first"
        )
    weights = None
    if options["sample_weight"] is not None:
        weights = as_weights(options["sample_weight"], len(table), table, "sample_weight")
    is_unnamed = column_names(data) is None and not request.holds_words
    warnings = list(_shallow_rows_warning(table))
    if options["top"] is not None:
        table = keep_top(table, options["top"], weights)

    is_wide = len(table.names) > request.most_in_matrix
    _check_width(len(table.names), is_wide)
    training = TrainingSet(table, weights, _survey(table, weights, is_wide))
    if training.survey.rows < 2:
        raise ValueError("data has one row; it takes at least two to see which bins go together")
    if training.used.sum() < 2:
        name = table.names[training.used.argmax()]
        raise ValueError(f"only the bin {name!r} is used; we need two bins")
    warnings += _degeneracy_warnings(training)

    subjects = None
    if options["strata"] is not None:
        subjects = number_units(subject_numbers(options["strata"], table), weights)
        count = subjects.max() + 1
        if count < 2:
            raise ValueError("strata names one subject, and it takes at least two to compare them")
        if count < _FEWEST_SUBJECTS and (options["resamples"] or method.has_posterior):
            warnings.append(
                f"there are only {count} subjects, so the intervals are rough, and may be too "
                "narrow"
            )
    return dataclasses.replace(
        training, subjects=subjects, is_unnamed=is_unnamed, warnings=tuple(warnings)
    )


def number_units(labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Number the rows' distinct labels from 0, in their own order. A row of no weight gets −1."""
    is_counted = np.ones(len(labels), bool) if weights is None else weights > 0
    numbers = np.full(len(labels), -1)
    numbers[is_counted] = np.unique(labels[is_counted], return_inverse=True)[1]
    return numbers


def _survey(table: Table, weights: np.ndarray | None, wide: bool) -> Survey:
    return map_parts(table, functools.partial(survey, wide=wide), weights).reduce(Survey.merge)


def _check_width_then_entries(most_in_matrix: float, data: TableLike, name: str) -> Histograms:
    table = wrap(data, name)
    _check_width(table.width, table.width > most_in_matrix)
    return as_histograms(table, name)


def _check_width(bins: int, wide: bool) -> None:
    if bins < 2:
        raise ValueError("data has one bin; affinities need at least two bins")
    check_bins(bins, wide=wide)
    if not wide:
        check_memory(8 * 10 * bins**2, f"A fit of {bins:,} bins", "Pool rare bins (top=, --top)")


def _shallow_rows_warning(table: Table) -> Iterator[str]:
    """Yield a warning if some rows have far fewer counts than the others."""
    rows = shallow_rows(table)
    if len(rows):
        names = rows if table.ids is None else [table.ids[row] for row in rows]
        yield (
            f"the samples {listing(names)} have under 1/{SHALLOWER} of the median sample's counts, "
            "so their shares are mostly noise. They do not decide which bins top= keeps, but they "
            "are fitted; consider leaving them out"
        )


def _degeneracy_warnings(training: TrainingSet) -> Iterator[str]:
    """Yield a warning for each feature of the table that makes part of any fit meaningless."""
    names = np.array(training.table.names, object)
    used = training.used
    survey = training.survey
    if not used.all():
        yield (
            f"no row uses the bins {listing(names[~used], 20)}; they stay in the model, "
            "and go with no other bin"
        )
    if np.allclose(survey.lowest, survey.highest, rtol=1e-12, atol=0):
        yield "all rows are identical once scaled, so they cannot show which bins go together"
    elif not survey.wide:
        twins = np.argwhere(np.triu(training.moments() > 1 - 1e-12, 1))
        if len(twins):
            equations = (" = ".join(pair) for pair in names[used][twins])
            yield f"some bins duplicate each other, up to a factor: {listing(equations, 3)}"
    if survey.rows < used.sum() and not survey.wide:
        yield (
            f"the table has fewer rows ({survey.rows}) than bins ({used.sum()}), so "
            "many affinities are poorly determined. Pool rare bins (top=, --top), "
            "or check that the samples are in rows"
        )


# Refuse a fit that would not fit in memory, before time is spent on it.


def check_least_size(training: TrainingSet, request: Request) -> None:
    """Refuse a sharpened fit that is too large, before its trial fit and its cross-validation."""
    if not request.options.get("sharpen"):
        return
    method = METHODS[request.method]
    if method.has_posterior:
        # On sharpened rows, NUTS needs no dense mass matrix.
        least = method.defaults | FitOptions(dense_mass=request.method == "laplace")
        check_posterior_size(training, least | request.options)
    check_em_size(training, keeps_counts=False)


def check_em_size(training: TrainingSet, *, keeps_counts: bool) -> None:
    """Allow for EM's N × N arrays and, if it keeps them on this machine, the encoded counts."""
    bins = int(training.used.sum())
    size = 8 * 60 * bins**2
    if keeps_counts and isinstance(training.table, Histograms):
        size += 5 * training.survey.cells
    check_memory(
        size,
        f"EM on {len(training.table):,} rows of {bins:,} bins",
        "Pool rare bins (top=, --top), use method='profiles', or pass a Dask array",
    )


def check_posterior_size(training: TrainingSet, options: FitOptions) -> None:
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


def check_resamples(training: TrainingSet, scale: str, options: FitOptions) -> None:
    """Refuse a number of resamples that is too small to say anything, or too large to keep."""
    resamples = options["resamples"]
    if not resamples:
        return
    check_whole("resamples", resamples, least=2)
    bins = len(training.table.names)
    survey = training.survey
    bytes_a_bin = 24 * bins
    if survey.wide:
        bytes_a_bin = 10 * searched_axes(scale, survey.weight, options.get("dimensions"))
    check_memory(
        int(resamples) * bins * bytes_a_bin,
        f"Keeping {resamples:,} draws of {bins:,} bins' affinities",
        "Ask for fewer resamples, or pool rare bins (top=, --top)",
    )
