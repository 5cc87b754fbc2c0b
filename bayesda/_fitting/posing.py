"""From what a user passes to a ``Problem``, and the cautions about it."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayesda._base.arrays import TableLike
from bayesda._base.errors import check_between, check_choice, listing
from bayesda._base.limits import check_bins, check_memory
from bayesda._fitting.methods import AUTO, METHODS
from bayesda._fitting.problem import Problem
from bayesda._mixture.encoding import Encoding
from bayesda._tables.checks import as_histograms, wrap
from bayesda._tables.histograms import Histograms
from bayesda._tables.pooling import SHALLOWER, keep_top, shallow_rows
from bayesda._tables.survey import Survey, survey
from bayesda._tables.table import Table, as_table
from bayesda._tables.weights import as_weights


class EncodingOptions(NamedTuple):
    """What the user said of how the likelihood is to read the rows."""

    likelihood: str
    zeros: float | None
    resolution: float | None


def pose(
    data: TableLike,
    method: str,
    weights: TableLike | None,
    top: int | None,
    asked_for: EncodingOptions,
) -> tuple[Problem, list[str]]:
    """Check, pool and survey a table. Return the problem, and the cautions about it."""
    asked = METHODS.get(method, AUTO)
    check = functools.partial(_fittable, asked.is_wide) if top is None else as_histograms
    table = as_table(data, "data", check)
    if not (table.local or asked.on_dask):
        raise ValueError(f"method {method!r} runs on one machine; compute the Dask table first")
    counted = None if weights is None else as_weights(weights, len(table), table, "sample_weight")
    messages = [_thin_caution(table, thin)] if len(thin := shallow_rows(table)) else []
    table = table if top is None else keep_top(table, top, counted)
    _check_width(asked.is_wide, len(table.names))
    found = _surveyed(table, counted, asked.is_wide(len(table.names)))
    if asked_for.likelihood == "auto":
        asked_for = asked_for._replace(likelihood=asked.likelihood)
    posed = Problem(table, counted, found, _encoding(found, asked_for))
    return posed, [*messages, *_cautions(posed)]


def _fittable(is_wide: Callable[[int], bool], data: TableLike, name: str) -> Histograms:
    """Check a table, and its width before anything is read."""
    table = wrap(data, name)
    _check_width(is_wide, table.width)
    return as_histograms(table, name)


def _surveyed(table: Table, weights: np.ndarray | None, wide: bool) -> Survey:
    """Survey a table, and refuse one that cannot be fitted."""
    found = table.map(functools.partial(survey, wide=wide), weights).merged(Survey.merge)
    if found.rows < 2:
        raise ValueError("data has one row; it takes at least two to see which bins go together")
    if found.used.sum() < 2:
        name = table.names[found.used.argmax()]
        raise ValueError(f"only the bin {name!r} is used; we need two bins")
    return found


def _encoding(survey: Survey, asked_for: EncodingOptions) -> Encoding:
    """Settle how rows are read, from the user's choices and the table."""
    likelihood, zeros, resolution = asked_for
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


def _cautions(problem: Problem) -> Iterator[str]:
    """A message for each feature of the table that makes part of any fit meaningless."""
    names, used, survey = np.array(problem.table.names, dtype=object), problem.used, problem.survey
    if not used.all():
        yield (
            f"no row uses the bins {listing(names[~used], 20)}; they stay in the model, "
            "and go with no other bin"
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


def _thin_caution(table: Table, rows: np.ndarray) -> str:
    """The message about shallow rows."""
    names = rows if (ids := table.ids) is None else [ids[row] for row in rows]
    return (
        f"the samples {listing(names)} have under 1/{SHALLOWER} of the median sample's counts, so "
        "their shares are mostly noise. They do not decide which bins top= keeps, but they are "
        "fitted; consider leaving them out"
    )
