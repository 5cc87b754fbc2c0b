"""What ``fit`` returns: a ``Metric``, with what was learned about its bins and perhaps draws."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from bayesda._base.archive import read_archive
from bayesda._base.arrays import TableLike, is_traced
from bayesda._base.atomic import PathLike
from bayesda._base.errors import as_flag, check_choice, check_whole
from bayesda._draws.draws import Draws, interval
from bayesda._fitting import findings, schema
from bayesda._fitting.estimate import Estimate
from bayesda._fitting.given import with_affinity
from bayesda._fitting.methods import no_draws
from bayesda._metric.metric import Metric, metric_of
from bayesda._metric.schema import read_space
from bayesda._tables.histograms import Histograms

if TYPE_CHECKING:
    import jax
    import xarray as xr

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _delegated(
    method: Callable[Concatenate[Metric, _Arguments], _Result],
) -> Callable[Concatenate["Fit", _Arguments], _Result]:
    """A method of ``Metric`` as one of ``Fit``, with its signature and its docstring."""

    @functools.wraps(method, assigned=("__name__", "__doc__"))
    def call(self: "Fit", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return method(self.metric, *args, **kwargs)

    call.__qualname__ = f"Fit.{method.__name__}"
    return call


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A learned metric. Get one from ``bayesda.fit`` or ``bayesda.load``. It cannot be changed.

    The methods take one histogram a row. A DataFrame's columns are matched to ``bins`` by name.
    """

    _estimate: Estimate

    @functools.cached_property
    def metric(self) -> Metric:
        """The distance alone, with the fit's bins, pooling and scale."""
        return metric_of(self._estimate.space)

    align = _delegated(Metric.align)
    compare = _delegated(Metric.compare)
    distances = _delegated(Metric.distances)
    embed = _delegated(Metric.embed)
    index = _delegated(Metric.index)
    nearest = _delegated(Metric.nearest)
    ordinate = _delegated(Metric.ordinate)
    paired = _delegated(Metric.paired)
    transform = _delegated(Metric.transform)
    transport_plan = _delegated(Metric.transport_plan)
    write_distances = _delegated(Metric.write_distances)

    @property
    def method(self) -> str:
        """What ran."""
        return self._estimate.method

    @property
    def reason(self) -> str:
        """Why ``"auto"`` chose the method, the scale or the reading; otherwise empty."""
        return self._estimate.reason

    @property
    def bins(self) -> tuple[str, ...]:
        """The bin names, as text. An array's are ``"0"``, ``"1"`` and so on."""
        return self._estimate.space.bins.names

    @property
    def pooled(self) -> tuple[str, ...]:
        """The bins that were pooled into the last one, if any."""
        return self._estimate.space.bins.pooled

    @property
    def affinity(self) -> np.ndarray:
        """The (N, N) matrix Λ: symmetric, with a unit diagonal. Of a posterior, the mean.

        A wide fit builds it, and ``ground_cost``, only on request.
        """
        return self._estimate.space.cost.affinity

    @property
    def ground_cost(self) -> np.ndarray:
        """The (N, N) cost of moving mass between bins."""
        return self.metric.ground_cost

    @property
    def converged(self) -> bool:
        """Whether the method met its stopping rule."""
        return self._estimate.failure is None

    @property
    def trace(self) -> np.ndarray:
        """The objective after each iteration. For NUTS, the chains' mean log-density."""
        return self._estimate.trace

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return len(self.trace)

    @property
    def n_samples(self) -> int:
        """The number of rows fitted."""
        return self._estimate.n_samples

    @property
    def options(self) -> dict[str, Any]:
        """Every choice that shaped the fit, defaults included. It is a copy."""
        return copy.deepcopy(dict(self._estimate.options))

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the fit warned of."""
        return self._estimate.warnings

    @property
    def diagnostics(self) -> dict[str, Any]:
        """How the search and the sampler did, as docs/posterior.md describes. It is a copy."""
        return copy.deepcopy(dict(self._estimate.diagnostics))

    def to_frame(
        self, what: Literal["affinity", "ground_cost"] = "affinity", *, brief: bool = False
    ) -> pd.DataFrame:
        """``"affinity"`` or ``"ground_cost"``, with the bins' names on both axes.

        With ``brief``, a wide fit gives only its hundred commonest bins, as its pictures do.
        """
        check_choice("what", what, ("affinity", "ground_cost"))
        brief = as_flag("brief", brief)
        cost = self._estimate.space.cost
        bins = cost.shown if brief else np.arange(len(cost))
        names = [self.bins[k] for k in bins]
        values = cost.affinity_among(bins) if what == "affinity" else cost.among(bins)
        return pd.DataFrame(values, names, names)

    def pairs(
        self, level: float = 0.9, *, top: int | None = None, max_q: float | None = None
    ) -> pd.DataFrame:
        """Every pair of bins, or the ``top`` few, with ``affinity`` and ``cost``, strongest first.

        ``support`` counts the rows that hold both bins, and ``q_value`` is the false discovery
        rate at which the two go together more than chance. ``max_q=0.05`` keeps those that pass.
        With draws, ``lower`` and ``upper`` bound a central interval of mass ``level``.
        A wide fit tests its 1,000 commonest bins, and gives other pairs NaN.
        """
        return findings.pair_table(self._estimate, level, top, max_q)

    def groups(self) -> pd.DataFrame:
        """Groups of close ``bins`` that passing pairs hold together, largest first.

        ``recurrence`` is the share of draws whose tree of bins has nearly the same group. It is
        NaN if the fit has no draws.
        """
        return findings.group_table(self._estimate)

    def log_likelihood(self, data: TableLike) -> "np.ndarray | jax.Array":
        """The log-likelihood of each row, which is read as the fitted rows were. It traces.

        For a sharpened fit it is the expected log-probability of three tokens from the row, which
        cannot be compared with the log-likelihood of a whole row.
        """
        from bayesda._mixture.likelihood import log_likelihood

        found = self._estimate
        return log_likelihood(found.space.mixture(), found.encoding, self._aligned(data))

    def responsibilities(self, data: TableLike) -> "np.ndarray | jax.Array":
        """For each row, the probability that each bin's component produced it. It traces."""
        from bayesda._mixture.likelihood import responsibilities

        found = self._estimate
        return responsibilities(found.space.mixture(), found.encoding, self._aligned(data))

    @functools.cached_property
    def posterior(self) -> "xr.DataTree | None":
        """The draws as ArviZ data, or ``None`` if there are none. Resamples are one chain.

        A wide fit gives those of its hundred commonest bins.
        """
        from bayesda._draws.arviz_data import to_arviz

        return to_arviz(draws) if (draws := self._estimate.draws) else None

    def distance_draws(
        self, a: TableLike, b: TableLike | None = None, *, draws: int | None = None
    ) -> np.ndarray:
        """The (draws, len(a), len(b)) distances under each draw, or an even subset.

        Each draw has its own Λ and, if the scale was fitted, its own scale. Resamples, and the
        draws of a sharpened fit, are centred on ``distances``, as docs/posterior.md explains.
        """
        return self._draws(None).distances(a, b, draws)

    def distance_intervals(
        self,
        a: TableLike,
        b: TableLike | None = None,
        *,
        level: float = 0.9,
        draws: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of each distance's central interval."""
        return interval(self.distance_draws(a, b, draws=draws), level)

    def neighbour_probabilities(
        self, queries: TableLike, database: TableLike, k: int = 10, *, draws: int | None = 200
    ) -> np.ndarray:
        """The probability that each database row is among each query's ``k`` nearest."""
        return self._draws(None).neighbour_probabilities(queries, database, k, draws)

    def predictive_check(self, data: TableLike, *, draws: int = 200, seed: int = 0) -> pd.DataFrame:
        """Does the model reproduce this table? Without draws, ``affinity`` stands in.

        Returns:
            A row for each statistic: its ``observed`` value, the ``lower`` and ``upper`` ends
            of 95% of the replicates, a two-sided ``p_value``, and ``fits``, which is false
            where that is below 0.01.
        """
        from bayesda._mixture.predictive import predictive_check

        check_whole("draws", draws)
        found = self._estimate
        mixtures = self._draws(draws).mixtures() if found.draws else [found.space.mixture()] * draws
        return predictive_check(
            found.space.bins.align(data, "data"), found.encoding, mixtures, seed
        )

    def predictive(self, data: TableLike, *, draws: int = 100, seed: int = 0) -> "xr.DataTree":
        """ArviZ data for its predictive plots, over ``draws`` of the draws.

        Beside ``posterior`` it has ``observed_data`` and ``posterior_predictive``, whose variable
        is ``histogram``. For a sharpened fit, a row of it is three tokens. After NUTS or Laplace it
        also has ``prior`` and ``prior_predictive`` and, if the fit kept it, these rows'
        ``log_likelihood``.
        """
        from bayesda._draws.arviz_data import predictive_data

        found = self._estimate
        table = found.space.bins.align(data, "data")
        return predictive_data(table, found.encoding, self._draws(draws), found.prior_draws, seed)

    def with_affinity(self, affinity: TableLike) -> "Fit":
        """A fit with the same bins, pooling and scale, under another Λ or under draws of it.

        Use it to get distances from a model of your own, such as one built on ``numpyro_model``.

        Args:
            affinity: A symmetric matrix over ``bins``, of shape (N, N), or draws of it, of shape
                (chain, draw, N, N) or (draw, N, N). The axes of a DataFrame or a DataArray are
                matched to the bins by name. The diagonal is not used.

        Returns:
            A fit whose ``method`` is ``"given"``. With draws, its ``affinity`` is their mean. If
            this fit has draws of its scale, or centres the draws of a distance, so does the result.

        Example:
            >>> table, _, truth = bayesda.synthetic_table(200)
            >>> bayesda.fit(table).with_affinity(truth).distances(table[:1], table[:2]).shape
            (1, 2)
        """
        return Fit(with_affinity(self._estimate, affinity))

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load`` reads."""
        schema.write_model(path, self._estimate)

    def __repr__(self) -> str:
        return findings.describe(self._estimate)

    def _draws(self, count: int | None) -> Draws:
        if not self._estimate.draws:
            raise ValueError(no_draws(self.method))
        return self._estimate.draws.thinned(count)

    def _aligned(self, data: TableLike) -> "Histograms | jax.Array":
        from bayesda._metric import traced

        bins = self._estimate.space.bins
        return traced.align(bins, data, "data") if is_traced(data) else bins.align(data, "data")


def load(path: PathLike) -> Fit | Metric:
    """Read a file written by ``Fit.save`` or ``Metric.save``, and return whichever was saved.

    Raises:
        ValueError: The file is truncated, is not a model, or comes from a newer bayesda.
    """
    header, arrays = read_archive(path, "model", "metric")
    if header["format"] == "bayesda-metric":
        return metric_of(read_space(path, header, arrays))
    return Fit(schema.read_model(path, header, arrays))


def estimate_of(fit: Fit) -> Estimate:
    """The plain data behind a fit."""
    return fit._estimate


def as_metric(model: Fit | Metric) -> Metric:
    """What measures distances, given either."""
    if not isinstance(model, Fit | Metric):
        raise ValueError(f"expected a bayesda.Fit or a bayesda.Metric, not {type(model).__name__}")
    return model.metric if isinstance(model, Fit) else model
