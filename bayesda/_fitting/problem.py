"""A table made ready for fitting."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import check_between, check_choice, listing
from bayesda._base.limits import check_bins, check_memory
from bayesda._closed_forms.coordinates import coordinates, wide_log_ratios
from bayesda._closed_forms.correlation import LogRatioFit, fit_log_ratios
from bayesda._closed_forms.moments import moments
from bayesda._fitting.estimate import Estimate
from bayesda._metric.ground_cost import Coordinates, CostMatrix, GroundCost
from bayesda._metric.space import Bins, Space
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.ground_cost import AboveOne
from bayesda._mixture.parameters import Mixture
from bayesda._tables.checks import as_histograms, wrap
from bayesda._tables.histograms import Histograms
from bayesda._tables.pooling import SHALLOWER, keep_top
from bayesda._tables.scales import LogRatios, Scale, ScaleName, scale_from
from bayesda._tables.survey import Survey, survey
from bayesda._tables.table import Table


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """All that a method is given, apart from its own options."""

    table: Table
    weights: np.ndarray | None  # ``None`` if every row counts once
    survey: Survey
    encoding: Encoding
    seed: int
    progress: bool
    above_one: AboveOne
    closure: bool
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

    def estimate(self, affinity: np.ndarray) -> Estimate:
        """A method's result so far, from its Λ over the used bins."""
        fitted = Mixture(affinity, self.used).over_all_bins()
        return self._with(CostMatrix(None, self.closure, self.used, fitted, self.above_one))

    def in_coordinates(self, rank: int | None) -> Estimate:
        """The same, from coordinates of so many dimensions."""
        table, common = coordinates(self.table, self.weights, self.scale, rank)
        return self._with(Coordinates(table, self.used, common))

    def _with(self, cost: GroundCost) -> Estimate:
        return Estimate(Space(Bins(self.table.names, self.table.unpooled), self.scale, cost))


def fittable(is_wide: Callable[[int], bool], data: TableLike, name: str) -> Histograms:
    """Check a table, and its width before anything is read."""
    table = wrap(data, name)
    _check_width(is_wide, table.width)
    return as_histograms(table, name)


def pooled(
    is_wide: Callable[[int], bool], table: Table, top: int | None, weights: np.ndarray | None
) -> Table:
    """The table that is fitted."""
    table = table if top is None else keep_top(table, top, weights)
    _check_width(is_wide, len(table.names))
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


def _check_width(is_wide: Callable[[int], bool], bins: int) -> None:
    if bins < 2:
        raise ValueError("data has one bin; affinities need at least two bins")
    check_bins(bins, wide=(wide := is_wide(bins)))
    if not wide:
        check_memory(8 * 10 * bins**2, f"A fit of {bins:,} bins", "Pool rare bins (top=, --top)")


def cautions(problem: Problem) -> Iterator[str]:
    """A message for each feature of the table that makes part of any fit meaningless."""
    names, used, survey = np.array(problem.table.names, dtype=object), problem.used, problem.survey
    if not used.all():
        yield (
            f"no row uses the bins {listing(names[~used], 20)}; they stay in the model, "
            "far from every other bin"
        )
    if np.allclose(survey.lowest, survey.highest, rtol=1e-12, atol=0):
        yield "all rows are identical once scaled, so they cannot show which bins go together"
    elif not survey.wide and len(twins := np.argwhere(np.triu(problem.moments() > 1 - 1e-12, 1))):
        groups = (" = ".join(pair) for pair in names[used][twins])
        yield f"some bins duplicate each other, up to a factor: {listing(groups, 3)}"
    if survey.rows < used.sum() and not survey.wide:
        yield (
            f"the table has fewer rows ({survey.rows}) than bins ({used.sum()}), so "
            "many affinities are poorly determined. Pool rare bins (top=, --top), "
            "or check that the samples are in rows"
        )


def thin_caution(table: Table, rows: np.ndarray) -> str:
    """The message about shallow rows."""
    names = rows if (ids := table.ids) is None else [ids[row] for row in rows]
    return (
        f"the samples {listing(names)} have under 1/{SHALLOWER} of the median sample's counts, so "
        "their shares are mostly noise. They do not decide which bins top= keeps, but they are "
        "fitted; consider leaving them out"
    )
