"""What ``fit`` returns."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logsumexp, softmax

from bayesda._base.archive import write_archive
from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_choice
from bayesda._base.histograms import Histograms, as_histograms, reorder
from bayesda._base.precision import choose_backend
from bayesda._inference.blocks import Encoding
from bayesda._inference.likelihood import Likelihood
from bayesda._model.affinity import pairs
from bayesda._transport import api as transport
from bayesda._transport.cost import Cost, as_cost

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """A learned metric. Get one from ``bayesda.fit`` or ``bayesda.load``.

    The methods take one histogram a row. A DataFrame's columns are matched to ``bins`` by name.

    Attributes:
        method: What ran.
        bins: The bin names, as text. An array's are ``"0"``, ``"1"`` and so on.
        affinity: The (N, N) matrix Λ: symmetric, with a unit diagonal.
        ground_cost: The (N, N) cost of moving mass between bins.
        converged: Whether the method met its stopping rule.
        trace: The objective after each iteration.
        n_samples: The number of rows fitted.
        options: Every choice that shaped the fit, defaults included.
        warnings: What the fit warned of.
    """

    method: str
    bins: tuple[str, ...]
    affinity: np.ndarray
    ground_cost: np.ndarray
    converged: bool
    trace: np.ndarray
    n_samples: int
    options: dict[str, Any]
    warnings: tuple[str, ...]

    def __post_init__(self) -> None:
        for array in (self.affinity, self.ground_cost, self.trace):
            array.flags.writeable = False

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return len(self.trace)

    def distances(
        self, a: Any, b: Any = None, solver: str = "exact", *, progress: bool = False
    ) -> np.ndarray:
        """The (len(a), len(b)) earth mover's distances. Without ``b``, those within ``a``."""
        check_choice("solver", solver, ("exact",))
        right = None if b is None else self._rows(b, "b")
        return transport.distances(self._rows(a, "a"), right, self._cost, progress=progress)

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

    def pairs(self) -> "pd.DataFrame":
        """Every pair of bins with its ``affinity`` and ``cost``, strongest first."""
        import pandas as pd

        i, j = pairs(len(self.bins))
        names = np.array(self.bins, dtype=object)
        table = pd.DataFrame({"bin": names[i], "other": names[j], "affinity": self.affinity[i, j]})
        table["cost"] = self.ground_cost[i, j]
        return table.sort_values("affinity", ascending=False, kind="stable", ignore_index=True)

    def log_likelihood(self, data: Any) -> np.ndarray:
        """The log-likelihood of each row, which is read as the fitted rows were."""
        return np.asarray(logsumexp(self._scores(data), axis=1) - np.log(len(self.bins)))

    def responsibilities(self, data: Any) -> np.ndarray:
        """For each row, the probability that each bin's component produced it."""
        return np.asarray(softmax(self._scores(data), axis=1))

    def save(self, path: PathLike) -> None:
        """Write one file, atomically, that ``bayesda.load`` reads."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        arrays = {name: x for name, x in fields.items() if isinstance(x, np.ndarray)}
        header = {name: x for name, x in fields.items() if name not in arrays}
        write_archive(path, "model", {"fields": header}, arrays)

    def __repr__(self) -> str:
        how = f"{self.method} on {self.n_samples:,} rows × {len(self.bins):,} bins"
        lines = [f"bayesda fit: {how} of {self.options['likelihood']}"]
        if self.n_iter:
            verdict = "converged" if self.converged else "did NOT converge"
            lines.append(f"  {verdict} in {self.n_iter} iterations")
        lines.append("  closest bins, by affinity:")
        for pair in self.pairs().head(5).to_dict("records"):
            lines.append(f"    {pair['affinity']:.3f}  {pair['bin']} ~ {pair['other']}")
        return "\n".join(lines + [f"  warning: {message}" for message in self.warnings])

    @functools.cached_property
    def _cost(self) -> Cost:
        return as_cost(self.ground_cost)

    @property
    def _encoding(self) -> Encoding:
        return Encoding(*(self.options[field.name] for field in dataclasses.fields(Encoding)))

    def _rows(self, data: Any, name: str) -> Histograms:
        return reorder(as_histograms(data, name), self.bins, name)

    def _scores(self, data: Any) -> np.ndarray:
        table = self._rows(data, "data")
        weights = np.ones(len(table))
        likelihood = Likelihood(table, weights, self._encoding, None, choose_backend("auto"))
        return np.concatenate(list(likelihood.scores(self.affinity)))
