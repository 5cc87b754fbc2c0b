"""What ``fit`` returns."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from bayesda._base.archive import write_archive
from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_choice, check_whole
from bayesda._base.histograms import Histograms
from bayesda._base.partitions import Partitioned, is_dask, partition
from bayesda._base.precision import choose_backend
from bayesda._fitting import cluster
from bayesda._fitting.bins import Bins
from bayesda._fitting.index import Index, neighbour_count
from bayesda._fitting.matrix_file import write_matrix
from bayesda._fitting.posterior import to_arviz
from bayesda._fitting.summary import closest_pairs, convergence
from bayesda._fitting.uncertainty import Draws, interval
from bayesda._inference.blocks import Encoding
from bayesda._inference.likelihood import Likelihood
from bayesda._model.affinity import from_pairs, pairs
from bayesda._search.searcher import searcher
from bayesda._transport import matrix as transport
from bayesda._transport.cost import Cost, as_cost
from bayesda._transport.solvers import choose_solver

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """A learned metric. Get one from ``bayesda.fit`` or ``bayesda.load``.

    The methods take one histogram a row. A DataFrame's columns are matched to ``bins`` by name.

    Attributes:
        method: What ran.
        reason: Why ``"auto"`` chose it; empty if the user did.
        bins: The bin names, as text. An array's are ``"0"``, ``"1"`` and so on.
        affinity: The (N, N) matrix Λ: symmetric, with a unit diagonal. With a posterior, its mean.
        ground_cost: The (N, N) cost of moving mass between bins.
        converged: Whether the method met its stopping rule.
        trace: The objective after each iteration. For NUTS, the chains' mean log-density.
        n_samples: The number of rows fitted.
        options: Every choice that shaped the fit, defaults included.
        warnings: What the fit warned of.
        diagnostics: From NUTS: ``max_rhat``, ``min_ess``, ``divergences`` and ``modes``.
    """

    method: str
    reason: str
    bins: tuple[str, ...]
    affinity: np.ndarray
    ground_cost: np.ndarray
    converged: bool
    trace: np.ndarray
    n_samples: int
    options: dict[str, Any]
    warnings: tuple[str, ...]
    diagnostics: dict[str, Any]
    _draws: dict[str, np.ndarray]
    _unpooled: tuple[str, ...]

    def __post_init__(self) -> None:
        for array in (self.affinity, self.ground_cost, self.trace):
            array.flags.writeable = False

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return len(self.trace)

    @property
    def pooled(self) -> tuple[str, ...]:
        """The bins that were pooled into the last one, if any."""
        kept = set(self.bins)
        return tuple(name for name in self._unpooled if name not in kept)

    def to_frame(self, what: str = "affinity") -> "pd.DataFrame":
        """``"affinity"`` or ``"ground_cost"``, with the bins' names on both axes."""
        import pandas as pd

        check_choice("what", what, ("affinity", "ground_cost"))
        return pd.DataFrame(np.array(getattr(self, what)), list(self.bins), list(self.bins))

    def distances(
        self,
        a: Any,
        b: Any = None,
        solver: str = "exact",
        *,
        progress: bool = False,
        **options: Any,
    ) -> Any:
        """The (len(a), len(b)) earth mover's distances. Without ``b``, those within ``a``.

        ``solver`` and ``options`` are those of ``bayesda.emd``. If a table is a Dask collection,
        the result is a lazy Dask array.
        """
        chosen = choose_solver(solver, options)
        if is_dask(a) or is_dask(b):
            right = None if b is None else self._parts(b, "b")
            return cluster.distances(self._parts(a, "a"), right, self._cost, *chosen)
        return transport.distances(*self._pair(a, b), self._cost, *chosen, progress=progress)

    def write_distances(
        self,
        path: PathLike,
        a: Any,
        b: Any = None,
        solver: str = "exact",
        *,
        progress: bool = False,
        **options: Any,
    ) -> None:
        """Write ``distances`` to a ``.npy`` file, for a matrix too large for memory.

        After an interruption the same call resumes, unless the model or a table has changed.
        """
        chosen = choose_solver(solver, options)

        def solve(left: Histograms, right: Histograms | None) -> np.ndarray:
            return transport.distances(left, right, self._cost, *chosen)

        write_matrix(path, solve, *self._pair(a, b), self._fingerprint(solver, options), progress)

    def index(self, database: Any) -> Index:
        """Prepare a table for many searches."""
        return Index(self._bins, searcher(self._rows(database, "database"), self._cost))

    def nearest(
        self,
        queries: Any,
        database: Any,
        k: int | None = None,
        *,
        radius: float | None = None,
        progress: bool = False,
    ) -> tuple[Any, Any]:
        """The ``k`` (by default 10) nearest rows of ``database``. See ``Index.nearest``."""
        if not (is_dask(queries) or is_dask(database)):
            return self.index(database).nearest(queries, k, radius=radius, progress=progress)
        asked, rows = self._parts(queries, "queries"), self._parts(database, "database")
        k = neighbour_count(k, radius, len(rows))
        found = cluster.nearest(asked, rows, self._cost, k, np.inf if radius is None else radius)
        return (np.stack(found[0]), np.stack(found[1])) if radius is None else found

    def transport_plan(self, a: Any, b: Any) -> "pd.DataFrame":
        """Which bins account for the distance between two histograms.

        Returns:
            One row for each move, dearest first: ``source``, ``target``, the ``mass`` moved,
            and its ``cost``. The costs sum to the distance.
        """
        import pandas as pd

        plan = transport.plan(self._rows(a, "a"), self._rows(b, "b"), self._cost)
        np.fill_diagonal(plan, 0.0)
        i, j = plan.nonzero()
        names = np.array(self.bins, dtype=object)
        moves = pd.DataFrame({"source": names[i], "target": names[j], "mass": plan[i, j]})
        moves["cost"] = plan[i, j] * self.ground_cost[i, j]
        return moves.sort_values("cost", ascending=False, kind="stable", ignore_index=True)

    def pairs(self, level: float = 0.9, *, top: int | None = None) -> "pd.DataFrame":
        """Every pair of bins, or the ``top`` few, with ``affinity`` and ``cost``, strongest first.

        With a posterior, ``lower`` and ``upper`` bound a central interval of mass ``level``.
        """
        import pandas as pd

        i, j = pairs(len(self.bins))
        order = np.argsort(-self.affinity[i, j], kind="stable")[:top]
        i, j = i[order], j[order]
        names = np.array(self.bins, dtype=object)
        table = pd.DataFrame({"bin": names[i], "other": names[j], "affinity": self.affinity[i, j]})
        if self._draws:
            table["lower"], table["upper"] = interval(self._thinned(None).values[:, order], level)
        table["cost"] = self.ground_cost[i, j]
        return table

    def log_likelihood(self, data: Any) -> np.ndarray:
        """The log-likelihood of each row, which is read as the fitted rows were."""
        return self._likelihood(data).pointwise(self.affinity)

    def responsibilities(self, data: Any) -> np.ndarray:
        """For each row, the probability that each bin's component produced it."""
        scores = np.concatenate(list(self._likelihood(data).scores(self.affinity)))
        return np.asarray(softmax(scores, axis=1))

    @functools.cached_property
    def posterior(self) -> Any:
        """The draws as ArviZ data, or ``None`` if the method gives no posterior."""
        return to_arviz(self._draws, self.bins) if self._draws else None

    def distance_draws(self, a: Any, b: Any = None, *, draws: int | None = None) -> np.ndarray:
        """The (draws, len(a), len(b)) distances under each draw of Λ, or an even subset."""
        return self._thinned(draws).distances(*self._pair(a, b))

    def distance_intervals(
        self, a: Any, b: Any = None, *, level: float = 0.9, draws: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of each distance's central credible interval."""
        return interval(self.distance_draws(a, b, draws=draws), level)

    def neighbour_probabilities(
        self, queries: Any, database: Any, k: int = 10, *, draws: int | None = 200
    ) -> np.ndarray:
        """The probability that each database row is among each query's ``k`` nearest."""
        left, right = self._rows(queries, "queries"), self._rows(database, "database")
        return self._thinned(draws).neighbour_probabilities(left, right, k)

    def predictive_check(self, data: Any, *, draws: int = 200, seed: int = 0) -> "pd.DataFrame":
        """Does the model reproduce this table? Without a posterior, ``affinity`` stands in.

        Returns:
            A row for each statistic: its ``observed`` value, the ``lower`` and ``upper`` ends
            of 95% of the replicates, a two-sided ``p_value``, and ``fits``, which is false
            where that is below 0.01.
        """
        from bayesda._fitting.predictive import predictive_check

        check_whole("draws", draws)
        affinities = (
            map(from_pairs, self._thinned(draws).values) if self._draws else [self.affinity] * draws
        )
        return predictive_check(self._rows(data, "data"), self._encoding, affinities, seed)

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load`` reads."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        draws = {f"draws/{name}": x for name, x in fields.pop("_draws").items()}
        arrays = {name: x for name, x in fields.items() if isinstance(x, np.ndarray)}
        header = {name: x for name, x in fields.items() if name not in arrays}
        write_archive(path, "model", {"fields": header}, arrays | draws)

    def __repr__(self) -> str:
        how = f"{self.method} on {self.n_samples:,} rows × {len(self.bins):,} bins"
        lines = [f"bayesda fit: {how} of {self.options['likelihood']}"]
        if self.reason:
            lines.append(f"chosen because {self.reason}")
        lines += convergence(self.converged, self.n_iter, self.options | self.diagnostics)
        lines += closest_pairs(self.pairs(top=8), self.bins)
        return "\n  ".join(lines + [f"warning: {message}" for message in self.warnings])

    @functools.cached_property
    def _cost(self) -> Cost:
        return as_cost(self.ground_cost)

    @property
    def _bins(self) -> Bins:
        return Bins(self.bins, self._unpooled)

    @property
    def _encoding(self) -> Encoding:
        return Encoding(*(self.options[field.name] for field in dataclasses.fields(Encoding)))

    def _rows(self, data: Any, name: str) -> Histograms:
        return self._bins.align(data, name)

    def _parts(self, data: Any, name: str) -> Partitioned:
        return partition(data, name, self._bins.align)

    def _fingerprint(self, solver: str, options: dict[str, Any]) -> bytes:
        return self.ground_cost.tobytes() + repr((solver, sorted(options.items()))).encode()

    def _pair(self, a: Any, b: Any) -> tuple[Histograms, Histograms | None]:
        return self._rows(a, "a"), None if b is None else self._rows(b, "b")

    def _likelihood(self, data: Any) -> Likelihood:
        table = self._rows(data, "data")
        return Likelihood(table, np.ones(len(table)), self._encoding, None, choose_backend("auto"))

    def _thinned(self, draws: int | None) -> Draws:
        if not self._draws:
            raise ValueError(f"method {self.method!r} gives no posterior; use 'nuts' or 'laplace'")
        values = self._draws["affinity"].reshape(-1, self._draws["affinity"].shape[-1])
        return Draws(values, self.options["above_one"], self.options["closure"]).thinned(draws)
