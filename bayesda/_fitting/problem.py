"""A table made ready for fitting."""

import dataclasses
import functools

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import check_between, check_choice
from bayesda._base.limits import MAX_BINS, check_bins, check_memory
from bayesda._inference.blocks import Encoding
from bayesda._inference.coordinates import wide_log_ratios
from bayesda._inference.log_ratios import LogRatioFit, fit_log_ratios
from bayesda._inference.moments import moments
from bayesda._inference.survey import Survey, survey
from bayesda._model.scales import LogRatios, Scale, ScaleName, scale_from
from bayesda._tables.checks import as_histograms, wrap
from bayesda._tables.histograms import Histograms
from bayesda._tables.pooling import keep_top
from bayesda._tables.table import Table

_MOST_FOR_A_MATRIX = 500  # bins, for method="auto"


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """All that a method is given, apart from its own options."""

    table: Table
    weights: np.ndarray | None  # ``None`` if every row counts once
    survey: Survey
    encoding: Encoding
    seed: int
    progress: bool
    scale_name: ScaleName = "shares"

    @property
    def used(self) -> np.ndarray:
        """Which bins ever hold mass. The others are left out of the fit."""
        return self.survey.used

    @functools.cached_property
    def log_ratios(self) -> LogRatioFit:
        """The log-ratio scale and the correlations on it, which a scale and a method both use."""
        return fit_log_ratios(self.table, self.weights)

    @functools.cached_property
    def log_ratio_scale(self) -> LogRatios:
        """The scale alone."""
        return (
            wide_log_ratios(self.table, self.weights) if self.survey.wide else self.log_ratios.scale
        )

    @property
    def scale(self) -> Scale:
        """The scale of the recipe in hand."""
        fitted = self.scale_name == LogRatios.name
        return self.log_ratio_scale if fitted else scale_from(self.scale_name, {})

    def on_scale(self, name: ScaleName) -> "Problem":
        """The same problem for another recipe."""
        return self if name == self.scale_name else dataclasses.replace(self, scale_name=name)

    def moments(self) -> np.ndarray:
        """The closed-form Λ of the used bins."""
        return moments(self.survey.gram[np.ix_(self.used, self.used)])


def is_wide(method: str, bins: int) -> bool:
    """Whether a method fits so many bins with no N × N matrix."""
    least = {"coordinates": 0, "auto": _MOST_FOR_A_MATRIX, "constant": MAX_BINS}
    return method in least and bins > least[method]


def fittable(method: str, data: TableLike, name: str) -> Histograms:
    """Check a table, and its width before anything is read."""
    table = wrap(data, name)
    _check_width(method, table.width)
    return as_histograms(table, name)


def pooled(method: str, table: Table, top: int | None, weights: np.ndarray | None) -> Table:
    """The table that is fitted."""
    table = table if top is None else keep_top(table, top, weights)
    _check_width(method, len(table.names))
    return table


def surveyed(table: Table, weights: np.ndarray | None, wide: bool) -> Survey:
    """Survey a table, and refuse one that cannot be fitted."""
    found = table.map(functools.partial(survey, wide=wide), weights).merged(Survey.merge)
    if found.rows < 2:
        raise ValueError("data has one row; it takes at least two to see which bins go together")
    if found.used.sum() < 2:
        name = table.names[found.used.argmax()]
        raise ValueError(f"only the bin {name!r} is used; we need two bins")
    return found


def encoding(
    survey: Survey, likelihood: str, zeros: float | None, resolution: float | None
) -> Encoding:
    """Settle how rows are read, from the user's choices and the table."""
    check_choice("likelihood", likelihood, ("auto", "counts", "proportions"))
    if resolution is not None:
        check_between("resolution", resolution, 1, 2**53)
        if likelihood == "proportions":
            raise ValueError("a resolution makes counts, so the likelihood cannot be proportions")
        resolution, likelihood = float(resolution), "counts"
    elif likelihood == "auto":
        likelihood = "counts" if survey.whole and zeros is None else "proportions"
    if likelihood == "counts":
        if zeros is not None:
            raise ValueError("zeros applies to proportions; with counts a zero needs no value")
        return Encoding("counts", resolution=resolution)
    zeros = max(survey.smallest / 2, 1e-300) if zeros is None else zeros
    check_between("zeros", zeros, 0, 1)
    return Encoding("proportions", zeros=float(zeros))


def _check_width(method: str, bins: int) -> None:
    if bins < 2:
        raise ValueError("data has one bin; affinities need at least two bins")
    check_bins(bins, wide=(wide := is_wide(method, bins)))
    if not wide:
        check_memory(8 * 10 * bins**2, f"A fit of {bins:,} bins", "Pool rare bins (top=, --top)")
