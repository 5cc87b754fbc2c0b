"""What ``fit`` returns: a facade over a ``Model``."""

import copy
import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import pandas as pd

from bayesda._base.arrays import TableLike
from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_choice, check_whole, warn
from bayesda._base.progress import track
from bayesda._fitting import frames, schema, summary
from bayesda._fitting.methods import no_draws
from bayesda._fitting.model import Model
from bayesda._fitting.tuning import fingerprints
from bayesda._metric.index import Index
from bayesda._model.affinity import from_pairs, pairs
from bayesda._posterior.draws import Draws, interval
from bayesda._search.neighbours import Found
from bayesda._study.compare import compare
from bayesda._study.comparison import Comparison
from bayesda._study.design import design
from bayesda._tables.histograms import Histograms, Matrix
from bayesda._tables.labels import Labels, label_name
from bayesda._transport.solvers import SolverOptions, choose_solver

if TYPE_CHECKING:
    import dask.array as da
    import jax
    import xarray as xr


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A learned metric. Get one from ``bayesda.fit`` or ``bayesda.load``. It cannot be changed.

    The methods take one histogram a row. A DataFrame's columns are matched to ``bins`` by name.
    """

    _model: Model

    @property
    def method(self) -> str:
        """What ran."""
        return self._model.method

    @property
    def reason(self) -> str:
        """Why ``"auto"`` chose it; empty if the user did."""
        return self._model.reason

    @property
    def bins(self) -> tuple[str, ...]:
        """The bin names, as text. An array's are ``"0"``, ``"1"`` and so on."""
        return self._model.metric.bins.names

    @property
    def pooled(self) -> tuple[str, ...]:
        """The bins that were pooled into the last one, if any."""
        return self._model.metric.bins.pooled

    @property
    def affinity(self) -> np.ndarray:
        """The (N, N) matrix Λ: symmetric, with a unit diagonal. Of a posterior, the mean.

        A wide fit builds it, and ``ground_cost``, only on request.
        """
        return self._model.affinity

    @property
    def ground_cost(self) -> np.ndarray:
        """The (N, N) cost of moving mass between bins."""
        return self._model.metric.ground_cost

    @property
    def converged(self) -> bool:
        """Whether the method met its stopping rule."""
        return self._model.converged

    @property
    def trace(self) -> np.ndarray:
        """The objective after each iteration. For NUTS, the chains' mean log-density."""
        return self._model.trace

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return len(self.trace)

    @property
    def n_samples(self) -> int:
        """The number of rows fitted."""
        return self._model.n_samples

    @property
    def options(self) -> dict[str, Any]:
        """Every choice that shaped the fit, defaults included. It is a copy."""
        return copy.deepcopy(self._model.options)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the fit warned of."""
        return self._model.warnings

    @property
    def diagnostics(self) -> dict[str, Any]:
        """How the search and the sampler did, as docs/posterior.md describes. It is a copy."""
        return copy.deepcopy(self._model.diagnostics)

    def to_frame(self, what: Literal["affinity", "ground_cost"] = "affinity") -> pd.DataFrame:
        """``"affinity"`` or ``"ground_cost"``, with the bins' names on both axes."""
        check_choice("what", what, ("affinity", "ground_cost"))
        return pd.DataFrame(np.array(getattr(self, what)), list(self.bins), list(self.bins))

    def transform(self, data: TableLike) -> "Matrix | pd.DataFrame | jax.Array | da.Array":
        """The histograms that are transported: in ``bins``, on the fit's scale, summing to 1.

        A DataFrame gives a DataFrame, and sparse, Dask or traced rows give their own kind.
        """
        rows = self._model.metric.transform(data)
        named = isinstance(data, pd.DataFrame)
        return frames.named_rows(rows, data.index, self.bins) if named else rows  # type: ignore[union-attr]

    def embed(
        self, data: TableLike, dimensions: int | None = None
    ) -> "np.ndarray | jax.Array | da.Array":
        """A short vector for each row, whose Euclidean distances follow ``distances``.

        It is ``transform`` times the bins' coordinates, and ``dimensions`` keeps only the first
        few. Dask rows give a lazy array, and rows that are traced or on an accelerator give JAX.
        """
        return self._model.metric.embed(data, dimensions)

    def align(self, data: TableLike) -> pd.DataFrame:
        """Another cohort's table in ``bins``, ready for the other methods.

        Bins that it lacks count as zero. Those that the model does not know join its pool or, if
        it has none, are left out. A warning gives their share of the mass. Sparse rows stay sparse.
        """
        table, said = self._model.metric.bins.adopt(data, "data")
        if said:
            warn(said)
        rows = table.dense() if isinstance(table.values, np.ndarray) else table.cells()
        return frames.named_rows(rows, table.row_names, self.bins)

    def distances(
        self,
        a: TableLike,
        b: TableLike | None = None,
        solver: Literal["exact", "sinkhorn"] = "exact",
        *,
        progress: bool = False,
        **options: Unpack[SolverOptions],
    ) -> "np.ndarray | jax.Array | da.Array":
        """The (len(a), len(b)) earth mover's distances. Without ``b``, those within ``a``.

        ``solver`` and ``options`` are those of ``bayesda.emd``. The result is NumPy; or a lazy
        Dask array if a table is a Dask collection; or JAX, for rows that are traced or on an
        accelerator.
        """
        chosen = choose_solver(solver, options)
        return self._model.metric.distances(a, b, *chosen, progress=progress)

    def write_distances(
        self,
        path: PathLike,
        a: TableLike,
        b: TableLike | None = None,
        solver: Literal["exact", "sinkhorn"] = "exact",
        *,
        progress: bool = False,
        **options: Unpack[SolverOptions],
    ) -> None:
        """Write ``distances`` to a ``.npy`` file, for a matrix too large for memory.

        After an interruption the same call resumes, unless the model or a table has changed.
        """
        chosen = choose_solver(solver, options)
        self._model.metric.write_distances(path, a, b, *chosen, progress=progress)

    def index(self, database: TableLike) -> Index:
        """Prepare a table for many searches."""
        return Index(self._model.metric, self._model.metric.searcher(database))

    def nearest(
        self,
        queries: TableLike,
        database: TableLike,
        k: int | None = None,
        *,
        radius: float | None = None,
        progress: bool = False,
    ) -> Found:
        """The ``k`` (by default 10) nearest rows of ``database``. See ``Index.nearest``."""
        return self._model.metric.nearest(queries, database, k, radius, progress=progress)

    def transport_plan(self, a: TableLike, b: TableLike) -> pd.DataFrame:
        """Which bins account for the distance between two histograms.

        Returns:
            One row for each move, dearest first: ``source``, ``target``, the ``mass`` moved,
            and its ``cost``. The costs sum to the distance. The masses are those of
            ``transform``, on the scale that ``attrs["scale"]`` names.
        """
        return frames.move_table(self._model.metric, a, b)

    def compare(
        self,
        data: TableLike,
        labels: Labels,
        *,
        strata: Labels | None = None,
        reference: object = None,
        permutations: int = 999,
        seed: int = 0,
        progress: bool = False,
    ) -> Comparison:
        """Do groups of samples differ under this distance, and which bins account for it?

        Args:
            data: One histogram a row.
            labels: Each row's group. Rows with none are left out.
            strata: Each row's subject or block. Labels are permuted only within these or, if
                each has a single label, between them whole.
            reference: The group against which the others' bins are compared. By default the
                first of two, and otherwise all the rest.
            permutations: How many relabellings the p-values rest on.
            seed: Seeds them, and the resamples.
            progress: Show progress on standard error.
        """
        table = self._model.metric.bins.align(data, "data")
        groups = design(table, labels, strata)
        if tuned_rows(self, table := table.take(groups.rows)):
            warn("this model was tuned on these rows' labels, so the p-values are optimistic")
        with track("Comparing", show=progress):
            return compare(
                self._model.metric, table, groups, label_name(labels), reference, permutations, seed
            )

    def ordinate(self, data: TableLike, axes: int = 2, *, progress: bool = False) -> pd.DataFrame:
        """The samples' principal coordinates. ``attrs["explained"]`` has each axis's share."""
        with track("Ordination", show=progress):
            return frames.ordination(self._model.metric, data, axes)

    def pairs(
        self, level: float = 0.9, *, top: int | None = None, max_q: float | None = None
    ) -> pd.DataFrame:
        """Every pair of bins, or the ``top`` few, with ``affinity`` and ``cost``, strongest first.

        With draws, ``lower`` and ``upper`` bound a central interval of mass ``level``,
        ``support`` counts the rows that hold both bins, and ``q_value`` is the false discovery
        rate at which the two go together more than chance. ``max_q=0.05`` keeps those that pass.
        A wide fit tests its 1,000 commonest bins, and gives other pairs NaN.
        """
        return frames.pair_table(self._model, level, top, max_q)

    def groups(self) -> pd.DataFrame:
        """Groups of close ``bins`` that passing pairs hold together, largest first. Needs draws.

        ``recurrence`` is the share of draws whose tree of bins has nearly the same group.
        """
        return frames.group_table(self._model)

    def log_likelihood(self, data: TableLike) -> "np.ndarray | jax.Array":
        """The log-likelihood of each row, which is read as the fitted rows were. It traces."""
        from bayesda._fitting import scoring

        return scoring.log_likelihood(self._model, data)

    def responsibilities(self, data: TableLike) -> "np.ndarray | jax.Array":
        """For each row, the probability that each bin's component produced it. It traces."""
        from bayesda._fitting import scoring

        return scoring.responsibilities(self._model, data)

    @functools.cached_property
    def posterior(self) -> "xr.DataTree | None":
        """The draws as ArviZ data, or ``None`` if there are none. Resamples are one chain.

        A wide fit gives those of its hundred commonest bins.
        """
        from bayesda._posterior.arviz_data import to_arviz

        if (draws := self._model.draws) is None or (common := self._model.common) is None:
            return to_arviz(draws.arrays, self.bins) if draws else None
        bins = np.sort(common[:100])
        values = draws.of_pairs(*(bins[x] for x in pairs(len(bins))))
        return to_arviz({"affinity": values[None]}, tuple(self.bins[k] for k in bins))

    def distance_draws(
        self, a: TableLike, b: TableLike | None = None, *, draws: int | None = None
    ) -> np.ndarray:
        """The (draws, len(a), len(b)) distances under each draw, or an even subset."""
        return self._draws(draws).distances(a, b)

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
        return self._draws(draws).neighbour_probabilities(queries, database, k)

    def predictive_check(self, data: TableLike, *, draws: int = 200, seed: int = 0) -> pd.DataFrame:
        """Does the model reproduce this table? Without draws, ``affinity`` stands in.

        Returns:
            A row for each statistic: its ``observed`` value, the ``lower`` and ``upper`` ends
            of 95% of the replicates, a two-sided ``p_value``, and ``fits``, which is false
            where that is below 0.01.
        """
        from bayesda._posterior.predictive import predictive_check

        check_whole("draws", draws)
        model = self._model
        affinities = (
            map(from_pairs, self._draws(draws).values) if model.draws else [self.affinity] * draws
        )
        table = model.metric.bins.align(data, "data")
        return predictive_check(table, model.encoding, model.used, affinities, seed)

    def predictive(self, data: TableLike, *, draws: int = 100, seed: int = 0) -> "xr.DataTree":
        """ArviZ data for its predictive plots, over ``draws`` of the draws.

        Beside ``posterior`` it has ``observed_data`` and ``posterior_predictive``, whose variable
        is ``histogram``. After NUTS or Laplace it also has ``prior`` and ``prior_predictive``
        and, if the fit kept it, these rows' ``log_likelihood``.
        """
        from bayesda._posterior.predictive import predictive_data

        model, table = self._model, self._model.metric.bins.align(data, "data")
        return predictive_data(
            table, model.encoding, model.used, self._draws(draws), model.prior_draws, seed
        )

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load`` reads."""
        schema.write_model(path, self._model)

    def __repr__(self) -> str:
        return summary.describe(self._model)

    def _draws(self, count: int | None) -> Draws:
        if not self._model.draws:
            raise ValueError(no_draws(self.method))
        return self._model.draws.thinned(count)


def drawn_bins(fit: Fit) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """The names, Λ and costs that pictures show: for a wide fit, those of the commonest bins."""
    return fit._model.among_common(100)


def adopted(fit: Fit, table: Histograms, name: str) -> tuple[Histograms, str]:
    """``Fit.align``, which stays sparse, and returns what it would warn of."""
    return fit._model.metric.bins.adopt(table, name)


def tuned_rows(fit: Fit, table: Histograms) -> int:
    """How many of a table's rows had a label that chose this fit's recipe."""
    if not len(seen := fit._model.tuned_on):
        return 0
    return int(np.isin(fingerprints(fit._model.metric.bins.align(table, "data")), seen).sum())


def load(path: PathLike) -> Fit:
    """Read a file written by ``Fit.save``.

    Raises:
        ValueError: The file is truncated, is not a model, or comes from a newer bayesda.
    """
    return Fit(schema.read_model(path))
