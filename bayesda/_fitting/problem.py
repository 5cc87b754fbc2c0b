"""A table made ready for fitting, with everything worth saying about it."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesda._base.errors import check_between, check_choice, listing
from bayesda._base.histograms import as_histograms, wrap
from bayesda._base.limits import check_bins, check_memory
from bayesda._base.partitions import is_dask, partition
from bayesda._base.pooling import keep_top
from bayesda._base.precision import choose_backend
from bayesda._fitting import cluster
from bayesda._inference.blocks import Encoding
from bayesda._inference.likelihood import Likelihood
from bayesda._inference.survey import Survey, moments, survey


@dataclasses.dataclass(frozen=True)
class Problem:
    """Checked rows, their weights and their survey."""

    table: Any  # Histograms, or Partitioned on a cluster
    bins: tuple[str, ...]
    weights: Any  # None on a cluster, where every row counts once
    survey: Survey

    @property
    def used(self) -> np.ndarray:
        """Which bins ever hold mass. The others are left out of the fit."""
        return self.survey.highest > 0

    def moments(self) -> np.ndarray:
        """The closed-form Λ of the used bins."""
        return moments(self.survey.gram[np.ix_(self.used, self.used)])

    def encoding(self, likelihood: str, zeros: float | None, resolution: float | None) -> Encoding:
        """Settle how rows are read, from the user's choices and the table."""
        check_choice("likelihood", likelihood, ("auto", "counts", "proportions"))
        if resolution is not None:
            check_between("resolution", resolution, 1, 2**53)
            if likelihood == "proportions":
                raise ValueError(
                    "a resolution makes counts, so the likelihood cannot be proportions"
                )
            resolution, likelihood = float(resolution), "counts"
        elif likelihood == "auto":
            likelihood = "counts" if self.survey.whole and zeros is None else "proportions"
        if likelihood == "counts":
            if zeros is not None:
                raise ValueError("zeros applies to proportions; with counts a zero needs no value")
            return Encoding("counts", resolution=resolution)
        zeros = max(self.survey.smallest / 2, 1e-300) if zeros is None else zeros
        check_between("zeros", zeros, 0, 1)
        return Encoding("proportions", zeros=float(zeros))

    def likelihood(self, encoding: Encoding, backend: str) -> Any:
        """The E-step over the used bins."""
        if is_dask(self.table):
            return cluster.ClusterLikelihood(self.table, self.weights, encoding, self.used, backend)
        return Likelihood(self.table, self.weights, encoding, self.used, choose_backend(backend))

    def cautions(self) -> Iterator[str]:
        """Features of the table that make part of any fit meaningless."""
        names, used = np.array(self.bins, dtype=object), self.used
        if not used.all():
            yield (
                f"no row uses the bins {listing(names[~used], 20)}; they stay in the model, "
                "far from every other bin"
            )
        if np.allclose(self.survey.lowest, self.survey.highest, rtol=1e-12, atol=0):
            yield "all rows are identical once scaled, so they cannot show which bins go together"
        elif len(twins := np.argwhere(np.triu(self.moments() > 1 - 1e-12, 1))):
            groups = (" = ".join(pair) for pair in names[used][twins])
            yield f"some bins duplicate each other, up to a factor: {listing(groups, 3)}"
        if self.survey.rows < used.sum():
            yield (
                f"the table has fewer rows ({self.survey.rows}) than bins ({used.sum()}), so "
                "many affinities are poorly determined. Pool rare bins (top=, --top), "
                "or check that the samples are in rows"
            )


def prepare(data: Any, sample_weight: Any, top: int | None) -> Problem:
    """Check a table, and refuse one that cannot be fitted."""
    if is_dask(data):
        if top is not None:
            raise ValueError("top needs a local table; pool a Dask table's columns before fitting")
        parts = partition(data, "data")
        _check_width(parts.width)
        weights = None if sample_weight is None else _weights(sample_weight, parts)
        problem = Problem(parts, parts.names, weights, cluster.survey_parts(parts, weights))
    else:
        table = wrap(data, "data") if top is None else keep_top(as_histograms(data), top)
        _check_width(table.width)
        weights = _weights(sample_weight, table)
        problem = Problem(table, table.names, weights, survey(as_histograms(table), weights))
    if problem.survey.rows < 2:
        raise ValueError("data has one row; it takes at least two to see which bins go together")
    if problem.used.sum() < 2:
        raise ValueError(
            f"only the bin {problem.bins[problem.used.argmax()]!r} is used; we need two bins"
        )
    return problem


def _check_width(bins: int) -> None:
    if bins < 2:
        raise ValueError("data has one bin; affinities need at least two bins")
    check_bins(bins)
    check_memory(8 * 10 * bins**2, f"A fit of {bins:,} bins", "Pool rare bins (top=, --top)")


def _weights(sample_weight: Any, table: Any) -> np.ndarray:
    if sample_weight is None:
        return np.broadcast_to(1.0, len(table))
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (len(table),):
        raise ValueError(f"sample_weight has shape {weights.shape}, but data has {len(table)} rows")
    for row in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
        raise ValueError(
            f"sample_weight of {table.place(int(row))} is {weights[row]}; "
            "weights are finite and not negative"
        )
    if not weights.any():
        raise ValueError("every sample_weight is zero")
    return weights
