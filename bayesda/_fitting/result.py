"""What ``fit`` returns: a ``Metric`` that also has a Λ, and perhaps draws of it."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bayesda._base.archive import read_archive
from bayesda._base.arrays import TableLike, as_doubles, is_traced
from bayesda._base.atomic import PathLike
from bayesda._base.errors import as_flag, check_choice, check_whole
from bayesda._base.limits import check_bins
from bayesda._fitting import model_file, summaries
from bayesda._fitting.draws import Draws, interval, spread_over
from bayesda._fitting.estimate import AffinityMatrix, Estimate
from bayesda._fitting.methods import METHODS_OF_FITS, no_draws, no_mixture
from bayesda._fitting.pair_tests import test_pairs
from bayesda._metric.metric import Metric, metric_of, subjects_of
from bayesda._metric.metric_file import read_metric
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.parameters import by_name, checked_affinity, from_pairs, pairs
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, label_name, subject_numbers
from bayesda._tables.scales import Scale, scale_as_draw

if TYPE_CHECKING:
    import jax
    import xarray as xr


# Put a user's own Λ, or draws of it, in the place of a fit's.


def with_affinity(
    bins: tuple[str, ...], scale: Scale, fitted: Estimate, affinity: TableLike
) -> Estimate:
    """Return the estimate of the fit that ``Fit.with_affinity`` describes."""
    check_bins(len(bins))
    values = _free_affinities(affinity, bins)
    draws: dict[str, np.ndarray] = {}
    if values.ndim > 1:
        draws["affinity"] = values.reshape(-1, *values.shape[-2:])
        # If the fit has draws of its scale, they are shared evenly among the new draws.
        for name in scale_as_draw(scale).keys() & fitted.draws.keys():
            of_scale = np.concatenate(fitted.draws[name])
            draws[name] = spread_over(of_scale, draws["affinity"].shape[:2])
    mean = from_pairs(values.reshape(-1, values.shape[-1]).mean(axis=0))

    # What the record says of the table stays. What it says of how Λ was estimated goes.
    dropped = {*METHODS_OF_FITS[fitted.method].defaults, "unrelated", "strength"} - {"sharpen"}
    options = {name: x for name, x in fitted.options.items() if name not in dropped}
    affinities = AffinityMatrix.from_options(mean, options)
    # The tests of pairs do not depend on Λ, so they stay if they cover every bin in order.
    keeps_tests = np.array_equal(fitted.affinities.tested, affinities.tested)
    return Estimate(
        affinities,
        options=options | {"resamples": None},
        draws=draws,
        method="given",
        n_samples=fitted.n_samples,
        sharpening=fitted.sharpening,
        pair_tests=fitted.pair_tests if keeps_tests else None,
    )


def _free_affinities(affinity: TableLike, bins: tuple[str, ...]) -> np.ndarray:
    """Check one matrix or many. Return the entries above the diagonal, along the last axis."""
    if isinstance(affinity, pd.DataFrame):
        values = by_name(affinity, bins, "affinity")
    else:
        values = as_doubles(affinity)
        if hasattr(affinity, "dims") and values.ndim >= 2:
            values = _in_order_of(bins, values, *map(affinity.get_index, affinity.dims[-2:]))  # type: ignore[union-attr]
    if not 2 <= values.ndim <= 4 or values.shape[-2:] != (len(bins),) * 2 or not values.size:
        size = f"{len(bins)}, {len(bins)}"
        raise ValueError(
            f"affinity has shape {values.shape}, but this fit needs ({size}) or, for draws, "
            f"(chain, draw, {size})"
        )
    i, j = pairs(len(bins))
    return checked_affinity(values, "affinity")[..., i, j]


def _in_order_of(
    bins: tuple[str, ...], values: np.ndarray, rows: pd.Index, columns: pd.Index
) -> np.ndarray:
    """Order the last two axes by their names, just as a DataFrame's would be."""
    cells = np.arange(len(rows) * len(columns)).reshape(len(rows), len(columns))
    order = by_name(pd.DataFrame(cells, rows, columns), bins, "affinity").astype(int)
    return values.reshape(*values.shape[:-2], -1)[..., order]


# The fit itself.

_NO_INTERVALS = (
    "the model was fitted without the subjects, so its intervals would be too narrow, and are not "
    "shown. For intervals, give the subjects to the fit"
)


class Fit(Metric):
    """A learned metric. Get one from ``bayesda.fit`` or ``bayesda.load``. It cannot be changed.

    It has all the methods of a ``Metric``, and adds what was learned about the bins: their
    affinities Λ, the tests of their pairs and, if it has draws, how sure all of that is.

    Examples:
        >>> import bayesda
        >>> table, _, _ = bayesda.synthetic_table(500)
        >>> fit = bayesda.fit(table)
        >>> fit.method, fit.scale
        ('auto', 'shares')
        >>> cost = fit.to_frame("ground_cost")
        >>> print(cost.at["river", "valley"] < cost.at["river", "oven"])
        True
    """

    def __init__(self, metric: Metric, estimate: Estimate) -> None:
        vars(self).update(vars(metric))
        self._estimate = estimate

    @functools.cached_property
    def metric(self) -> Metric:
        """The distance alone, without Λ or the draws. Its file can be far smaller than a fit's."""
        return metric_of(self._bins, self._cost, self._scale, self._fitted_rows)

    @property
    def method(self) -> str:
        """The name of the method that ran. ``"auto"`` is the default's recipe, with its dials."""
        return self._estimate.method

    @property
    def reason(self) -> str:
        """What the table chose, of the scale, the cost and the sharpening, if any, and why."""
        return self._estimate.reason

    @property
    def pooled(self) -> tuple[str, ...]:
        """The bins that were pooled into the last one, if any."""
        return self._bins.pooled

    @property
    def affinity(self) -> np.ndarray:
        """The (N, N) matrix Λ, which is symmetric with a unit diagonal.

        For a posterior it is the mean of the draws. A wide fit builds it, and ``ground_cost``, only
        on request.
        """
        return self._estimate.affinities.matrix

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
        """The messages of the warnings that the fit gave."""
        return self._estimate.all_warnings

    @property
    def diagnostics(self) -> dict[str, Any]:
        """How the search and the sampler did, as docs/limits.md describes. It is a copy."""
        return copy.deepcopy(dict(self._estimate.diagnostics))

    def to_frame(
        self, what: Literal["affinity", "ground_cost"] = "affinity", *, brief: bool = False
    ) -> pd.DataFrame:
        """Return ``"affinity"`` or ``"ground_cost"``, with the bins' names on both axes.

        With ``brief``, a wide fit gives only its hundred commonest bins, as its pictures do.
        """
        check_choice("what", what, ("affinity", "ground_cost"))
        brief = as_flag("brief", brief)
        affinities = self._estimate.affinities
        bins = affinities.shown if brief else np.arange(len(self.bins))
        names = [self.bins[k] for k in bins]
        values = affinities.among(bins) if what == "affinity" else self._cost.among(bins)
        return pd.DataFrame(values, names, names)

    def pairs(
        self, level: float = 0.9, *, top: int | None = None, max_q: float | None = None
    ) -> pd.DataFrame:
        """List the pairs of bins, with the highest affinity first, and test each one.

        Args:
            level: The probability that each interval holds, if the fit has draws.
            top: Keep only this many pairs.
            max_q: Keep only the pairs whose ``q_value`` is at most this. 0.05 is usual.

        Returns:
            A row for each pair of a ``bin`` and an ``other``, with its ``affinity`` and ``cost``.
            ``support`` counts the rows that hold both bins. ``q_value`` is the false discovery rate
            at which the two go together more than by chance. A wide fit tests only its 1,000
            commonest bins, and gives other pairs NaN. ``confirmed`` is the verdict: the affinity is
            above the median, and ``q_value`` is at most 0.05. With draws, ``lower`` and ``upper``
            are the ends of the affinity's central interval.

            ``attrs["units"]`` says what the tests took to be independent, such as "24 subjects".
            ``attrs["confirmed"]`` counts all the fit's confirmed pairs. If there is none, or if
            none meets ``max_q``, then ``attrs["why_empty"]`` says why.

        Examples:
            >>> import bayesda
            >>> table, _, _ = bayesda.synthetic_table(2000)
            >>> fit = bayesda.fit(table)
            >>> pairs = fit.pairs()
            >>> len(pairs), len(pairs.query("confirmed"))  # 40 pairs of words share a theme
            (190, 40)
        """
        return summaries.pair_table(self._bins, self._cost, self._estimate, level, top, max_q)

    def groups(self) -> pd.DataFrame:
        """List the groups of close ``bins`` that confirmed pairs hold together, largest first.

        ``recurrence`` is the share of draws whose tree of bins has nearly the same group. It is
        NaN if the fit has no draws.

        Examples:
            >>> import bayesda
            >>> table, _, _ = bayesda.synthetic_table(2000)
            >>> [len(bins) for bins in bayesda.fit(table).groups()["bins"]]  # the four themes
            [5, 5, 5, 5]
        """
        return summaries.group_table(self._bins, self._cost, self._estimate)

    def log_likelihood(self, data: TableLike) -> "np.ndarray | jax.Array":
        """Return each row's log-likelihood under the paper's mixture, with this fit's Λ.

        The result has the shape (rows,). The rows are read as the fitted rows were, and may be
        traced. For a sharpened fit the result is the expected log-probability of three tokens from
        the row, which cannot be compared with the log-likelihood of a whole row.

        Raises:
            ValueError: The method fits no mixture, as the default does not.
        """
        from bayesda._mixture.scoring import log_likelihood

        return log_likelihood(*self._mixture(), self._rows_for_mixture(data))

    def likelihood_function(
        self, data: TableLike, *, strata: Labels | None = None
    ) -> "Callable[[jax.Array], jax.Array]":
        """Return a table's log-likelihood as a function of Λ, for use in a model of your own.

        It is the likelihood that ``"nuts"`` samples, up to a constant. The rows are read as the
        fitted rows were, so the functions of several groups from one fit are about the same Λ.

        Args:
            data: A table of shape (rows, N).
            strata: Each row's subject. By default, those that the fit remembers.

        Returns:
            A JAX function from a symmetric Λ, of shape (N, N), to one number. It works under
            ``jit``, ``vmap`` and ``grad``. It does not read the diagonal, and it gives NaN if an
            affinity is not positive.

        Examples:
            >>> import bayesda, jax
            >>> table, _, truth = bayesda.synthetic_table(200)
            >>> log_likelihood = bayesda.fit(table, "em").likelihood_function(table)
            >>> jax.grad(log_likelihood)(jax.numpy.asarray(truth)).shape
            (20, 20)
        """
        from bayesda._mixture.posterior import as_function
        from bayesda._mixture.scoring import likelihood_of

        _, used, encoding = self._mixture()
        table = self._bins.align(data, "data")
        subjects = subjects_of(self, table) if strata is None else subject_numbers(strata, table)
        return as_function(likelihood_of(table, subjects, used, encoding), used)

    def responsibilities(self, data: TableLike) -> "np.ndarray | jax.Array":
        """Return the probability that each bin's component made each row.

        The result has a row for each row of ``data``, and a column for each component. The mixture
        is that of ``log_likelihood``, and the rows may be traced.
        """
        from bayesda._mixture.scoring import responsibilities

        return responsibilities(*self._mixture(), self._rows_for_mixture(data))

    @functools.cached_property
    def posterior(self) -> "xr.DataTree | None":
        """The draws as ArviZ data, or ``None`` if there are none. Resamples are one chain.

        A wide fit gives those of its hundred commonest bins.
        """
        from bayesda._fitting.arviz_data import to_arviz

        return to_arviz(self._draws()) if self._estimate.draws else None

    def distance_draws(
        self, a: TableLike, b: TableLike | None = None, *, draws: int | None = None
    ) -> np.ndarray:
        """Return the distances under each draw, with the shape (draws, len(a), len(b)).

        ``draws`` keeps only so many, evenly spaced. Each draw has its own Λ and, if the scale was
        fitted, its own scale. Resamples, and the draws of a sharpened fit, are centred on
        ``distances``, as docs/algorithms.md explains.
        """
        return self._draws().distances(self, a, b, draws)

    def distance_intervals(
        self,
        a: TableLike,
        b: TableLike | None = None,
        *,
        level: float = 0.9,
        draws: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the central interval of each distance. The fit must have draws.

        Args:
            a: A table of shape (m, N).
            b: A table of shape (n, N). By default it is ``a``.
            level: The probability that an interval holds.
            draws: Use only this many of the draws, which saves time.

        Returns:
            The lower ends and the upper ends, each of shape (m, n).

        Examples:
            >>> import bayesda
            >>> table, _, _ = bayesda.synthetic_table(200)
            >>> fit = bayesda.fit(table, resamples=50)
            >>> lower, upper = fit.distance_intervals(table[:1], table[1:4])
            >>> distances = fit.distances(table[:1], table[1:4])
            >>> (lower < distances) & (distances < upper)
            array([[ True,  True,  True]])
        """
        return interval(self.distance_draws(a, b, draws=draws), level)

    def neighbour_probabilities(
        self, queries: TableLike, database: TableLike, k: int = 10, *, draws: int | None = 200
    ) -> np.ndarray:
        """Return the probability that each row is among each query's ``k`` nearest.

        The result has the shape (len(queries), len(database)). It rests on at most ``draws`` of the
        fit's draws.
        """
        return self._draws().neighbour_probabilities(self, queries, database, k, draws)

    def predictive_check(self, data: TableLike, *, draws: int = 200, seed: int = 0) -> pd.DataFrame:
        """Check whether tables drawn from the model look like this one.

        Returns:
            A row for each statistic: its ``observed`` value, the ``lower`` and ``upper`` ends
            of 95% of the replicates, a two-sided ``p_value``, and ``fits``, which is false
            where that is below 0.01. The last statistic is the gain of Λ over its bins' levels
            alone, in nats for three tokens from a row. Its p-value is one-sided, since only too
            little gain is a misfit. It is flattered by rows that were fitted, so prefer new ones.
        """
        from bayesda._mixture.predictive import predictive_check

        check_whole("draws", draws)
        affinity, used, encoding = self._mixture()
        affinities = self._draws(draws).mixtures() if self._estimate.draws else [affinity] * draws
        table = self._bins.align(data, "data")
        return predictive_check(table, encoding, used, affinities, seed, affinity)

    def predictive(self, data: TableLike, *, draws: int = 100, seed: int = 0) -> "xr.DataTree":
        """Return ArviZ data for its predictive plots, from at most ``draws`` of the draws.

        Beside ``posterior`` it has ``observed_data`` and ``posterior_predictive``, whose variable
        is ``histogram``. For a sharpened fit, a row of it is three tokens. After NUTS or Laplace it
        also has ``prior`` and ``prior_predictive`` and, if the fit kept it, these rows'
        ``log_likelihood``.
        """
        from bayesda._fitting.arviz_data import predictive_data

        table = self._bins.align(data, "data")
        chosen = self._draws(draws)
        _, _, encoding = self._mixture()
        # Each of these rows is worth as many triples as a fitted row was.
        size = self._estimate.options.get("effective_triples", 0) * len(table) / self.n_samples
        encoding = dataclasses.replace(encoding, effective_triples=size)
        return predictive_data(table, encoding, chosen, self._estimate.prior_draws, seed)

    def with_affinity(self, affinity: TableLike) -> "Fit":
        """Return a fit with the same bins, pooling and scale, under another Λ or its draws.

        Use it to get distances from a model of your own, such as one built on ``numpyro_model``.

        Args:
            affinity: A symmetric matrix over ``bins``, of shape (N, N), or draws of it, of shape
                (chain, draw, N, N) or (draw, N, N). The axes of a DataFrame or a DataArray are
                matched to the bins by name. The diagonal is not used.

        Returns:
            A fit whose ``method`` is ``"given"``, and whose cost is −log λ, however weak this fit's
            is. With draws, its ``affinity`` is their mean. If this fit takes the bins' levels out
            of its cost, has draws of its scale, or centres the draws of a distance, so does the
            result.

        Examples:
            >>> import bayesda
            >>> table, _, truth = bayesda.synthetic_table(200)
            >>> bayesda.fit(table).with_affinity(truth).distances(table[:1], table[:2]).shape
            (1, 2)
        """
        estimate = with_affinity(self.bins, self._scale, self._estimate, affinity)
        cost = estimate.affinities.ground_cost(self._bins.is_used)
        return self._with(_cost=cost, _estimate=estimate)

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load`` reads."""
        model_file.write_model(
            path, self._bins, self._cost, self._scale, self._fitted_rows, self._estimate
        )

    def summary(self) -> str:
        """Say what ran, how it ended, and which bins are closest. ``print`` adds the warnings."""
        return summaries.summary(self._bins, self._cost, self._estimate)

    def __repr__(self) -> str:
        return "\n  warning: ".join([self.summary(), *self.warnings])

    def _draws(self, count: int | None = None) -> Draws:
        """Return all the draws, or an even subset. It is an error if there are none."""
        if not self._estimate.draws:
            raise ValueError(no_draws(self.method))
        return Draws(self._bins, self._estimate).thinned(count)

    def _mixture(self) -> tuple[np.ndarray, np.ndarray, Encoding]:
        """Return Λ over the used bins, the mask of those bins, and how the mixture reads a row."""
        if METHODS_OF_FITS[self.method].is_closed_form:
            raise ValueError(no_mixture(self.method))
        used = self._bins.is_used
        return self._estimate.affinities.among(np.flatnonzero(used)), used, self._estimate.encoding

    def _rows_for_mixture(self, data: TableLike) -> "Histograms | jax.Array":
        """Put rows in the fit's bins. The mixture reads them as they are, and not on the scale."""
        if not is_traced(data):
            return self._bins.align(data, "data")
        from bayesda._metric import traced

        return traced.align(self._bins, data, "data")


def log_likelihood_of_whole_rows(fit: Fit, data: TableLike) -> np.ndarray:
    """Return the log-probability of each row as it was given, however the fit read its own rows."""
    from bayesda._mixture.scoring import log_likelihood, log_split_of_pool

    affinity, used, encoding = fit._mixture()
    table = fit._bins.align(data, "data")
    of_mixture = np.asarray(log_likelihood(affinity, used, encoding.whole, table))
    return of_mixture + log_split_of_pool(len(fit.pooled), used, encoding.whole, table)


def allow_for_subjects(
    fit: Fit, table: Histograms, strata: Labels | None
) -> tuple[Fit, Labels | None]:
    """Return a fit and the subjects of a table's rows, whichever of the two sides knew them.

    Without ``strata``, the subjects are those that the fit remembers, if any. A fit that took its
    rows as independent has its pairs tested again over the subjects, and loses its intervals and
    its held-out gain, which would flatter it. A fit that has no tests gets them.
    """
    estimate = fit._estimate
    if strata is None:
        strata = subjects_of(fit, table)
    has_same_units = strata is None or estimate.options.get("strata")
    if has_same_units and estimate.pair_tests:
        return fit, strata
    if strata is None and estimate.options.get("strata"):  # An early file does not say who is who.
        return fit, None
    subjects = None if strata is None else subject_numbers(strata, table)
    if subjects is not None and not estimate.options.get("strata"):
        named = {"name": label_name(strata), "groups": int(subjects.max()) + 1}
        estimate = dataclasses.replace(
            estimate,
            options={**estimate.options, "strata": named, "resamples": None},
            warnings=(*estimate.warnings, _NO_INTERVALS) if estimate.draws else estimate.warnings,
            draws={},
            diagnostics={k: x for k, x in estimate.diagnostics.items() if k != "held_out_gain"},
        )
    tests = test_pairs(fit._bins.align(table, "data"), None, subjects, estimate.affinities.tested)
    return fit._with(_estimate=dataclasses.replace(estimate, pair_tests=tests)), strata


def load(path: PathLike) -> Fit | Metric:
    """Read a file written by ``Fit.save`` or ``Metric.save``, and return whichever was saved.

    Raises:
        ValueError: The file is truncated, is not a model, or comes from a newer bayesda.

    Examples:
        >>> import bayesda
        >>> table, _, _ = bayesda.synthetic_table(200)
        >>> bayesda.fit(table).save("table.model")
        >>> bayesda.load("table.model").bins[:2]
        ('economy', 'market')
    """
    header, arrays = read_archive(path, "model", "metric")
    if header["format"] == "bayesda-metric":
        return metric_of(*read_metric(path, header, arrays))
    return Fit(*model_file.read_model(path, header, arrays))
