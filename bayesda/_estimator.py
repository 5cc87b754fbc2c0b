"""The scikit-learn adapter."""

import dataclasses
import functools
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from bayesda._base.arrays import Backend, TableLike, evenly_spaced
from bayesda._base.errors import check_between, check_choice, listing
from bayesda._fitting.api import fit
from bayesda._fitting.methods import GENERAL_DEFAULTS, METHODS, MethodName, no_mixture
from bayesda._fitting.result import Fit, log_likelihood_of_whole_rows
from bayesda._metric.index import Index
from bayesda._metric.metric import Metric, check_metric
from bayesda._metric.search.neighbours import as_graph
from bayesda._mixture.cost_from_affinity import AboveOne
from bayesda._tables.checks import as_csr, as_histograms, holds_words, with_marks
from bayesda._tables.histograms import Histograms
from bayesda._tables.matching import match
from bayesda._tables.scales import ScaleName
from bayesda._transport.solvers import SolverOptions

_OUTPUTS = ("distances", "graph", "kernel", "vectors")
_NESTED = "fit_options__"
_ROWS_FOR_GAMMA = 200


class _NoScoreError(ValueError, AttributeError):
    """scikit-learn asks with ``hasattr`` whether an estimator can be scored."""


@dataclasses.dataclass(frozen=True)
class _FittedRows:
    """The fitted rows, and what each kind of ``output`` needs of them.

    That is made on first use, so ``output`` can change after ``fit``.
    """

    model: Metric
    rows: Histograms

    @functools.cached_property
    def index(self) -> Index:
        return self.model.index(self.rows)

    @functools.cached_property
    def gamma(self) -> float:
        rows = evenly_spaced(len(self.rows), _ROWS_FOR_GAMMA)
        total = float(np.sum(self.model.distances(self.rows.take(rows))))
        return len(rows) * (len(rows) - 1) / total if total else 1.0


class DirichletAggregation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn the metric, and turn rows into their distances to the rows that were fitted.

    Follow it in a Pipeline with an estimator that takes ``metric="precomputed"`` or, with
    ``output="kernel"``, ``kernel="precomputed"``. ``method``, ``scale``, ``likelihood``, ``zeros``,
    ``resolution``, ``top``, ``above_one``, ``closure`` and ``seed`` are those of ``bayesda.fit``.

    Args:
        output: ``"distances"`` for a dense matrix; ``"graph"`` for a sparse one that holds each
            row's nearest neighbours; ``"kernel"`` for exp(−gamma × distance); or ``"vectors"``,
            from ``Fit.embed``, for any estimator.
        n_neighbors: For ``"graph"``. One more is stored, since a fitted row is its own nearest.
        gamma: For ``"kernel"``. By default, 1 over the mean distance between fitted rows.
        solver: ``"exact"`` or ``"sinkhorn"``, for distances and kernels.
        backend: For the exact solver, as in ``bayesda.emd``.
        fit_options: A dictionary of further arguments to ``bayesda.fit``. A grid search reaches
            each as ``fit_options__NAME``.
        metric: A ``bayesda.Metric`` to use. Nothing is then learned, and ``fit`` only keeps the
            rows.

    Attributes:
        model_: The ``bayesda.Fit``, or the ``metric``.

    Examples:
        >>> import bayesda
        >>> table, _, _ = bayesda.synthetic_table(200)
        >>> estimator = bayesda.DirichletAggregation().fit(table[:150])
        >>> estimator.transform(table[150:]).shape  # new rows × fitted rows
        (50, 150)
    """

    def __init__(
        self,
        method: MethodName = "auto",
        *,
        output: str = "distances",
        n_neighbors: int = 10,
        gamma: float | None = None,
        solver: Literal["exact", "sinkhorn"] = "exact",
        backend: Backend = "auto",
        scale: ScaleName | Literal["auto"] | None = None,
        likelihood: Literal["auto", "counts", "proportions"] = "auto",
        zeros: float | None = None,
        resolution: float | None = None,
        top: int | None = None,
        above_one: AboveOne = "rescale",
        closure: bool = True,
        seed: int = 0,
        fit_options: dict[str, Any] | None = None,
        metric: Metric | None = None,
    ) -> None:
        self.method = method
        self.output = output
        self.n_neighbors = n_neighbors
        self.gamma = gamma
        self.solver = solver
        self.backend = backend
        self.scale = scale
        self.likelihood = likelihood
        self.zeros = zeros
        self.resolution = resolution
        self.top = top
        self.above_one = above_one
        self.closure = closure
        self.seed = seed
        self.fit_options = fit_options
        self.metric = metric

    @property
    def affinity_(self) -> np.ndarray:
        """The model's Λ."""
        return self._learned("affinity_", AttributeError).affinity

    @property
    def ground_cost_(self) -> np.ndarray:
        """The model's ground cost."""
        return self.model_.ground_cost

    @property
    def gamma_(self) -> float | None:
        """The kernel's rate, or ``None`` for another output."""
        fitted = self._fitted
        if self.output != "kernel":
            return None
        if self.gamma is None:
            return fitted.gamma
        check_between("gamma", self.gamma)
        return self.gamma

    @property
    def _n_features_out(self) -> int:
        rows = self._fitted.rows
        if self.output == "vectors":
            return int(self.model_.embed(rows.part(slice(1))).shape[1])
        return len(rows)

    def set_params(self, **params: object) -> Self:
        """Set parameters, and with ``fit_options__NAME`` one entry of ``fit_options``."""
        nested = {name: params.pop(name) for name in list(params) if name.startswith(_NESTED)}
        super().set_params(**params)
        if nested:
            entries = {name.removeprefix(_NESTED): x for name, x in nested.items()}
            self.fit_options = (self.fit_options or {}) | entries
        return self

    def fit(self, X: TableLike, y: object = None, sample_weight: TableLike | None = None) -> Self:
        """Fit Λ, and keep the rows, whatever their weights. ``y`` is ignored."""
        check_choice("output", self.output, _OUTPUTS)
        check_choice("solver", self.solver, ("exact", "sinkhorn"))
        if self.solver != "exact" and self.output in ("graph", "vectors"):
            raise ValueError(f"solver={self.solver!r} cannot apply to output={self.output!r}")
        rows = self._checked(X, reset=True)
        options = self._options(sample_weight)
        if self.metric is None:
            self.model_: Metric = fit(rows, self.method, **options)
        else:
            given = list(options) if self.method == "auto" else [*options, "method"]
            if given:
                raise ValueError(
                    f"with a metric nothing is learned, so {listing(given)} cannot apply"
                )
            check_metric(self.metric)
            self.model_ = self.metric
            self.model_.transform(rows.part(slice(1)))  # This refuses a table with other bins.
        self._fitted = _FittedRows(self.model_, rows)
        if self.output == "kernel" and self.gamma is not None:
            check_between("gamma", self.gamma)
        return self

    def transform(self, X: TableLike) -> np.ndarray | sparse.csr_matrix:
        """Return each row's distances or kernel to the fitted rows, or its vector."""
        check_is_fitted(self)
        return self._transformed(self._checked(X, reset=False))

    def fit_transform(
        self, X: TableLike, y: object = None, sample_weight: TableLike | None = None
    ) -> np.ndarray | sparse.csr_matrix:
        """Fit and transform. The exact solver then solves each pair once."""
        return self.fit(X, sample_weight=sample_weight)._transformed(self._fitted.rows)

    def score_samples(self, X: TableLike) -> np.ndarray:
        """Return the log-likelihood of each whole row, under the paper's mixture with the fitted Λ.

        That is so whether or not the fit sharpened its rows. With ``top``, every split of the pool
        among its bins counts as equally likely, so the score is always of the row as it was given.

        Raises:
            ValueError: The method fits no mixture, as the default does not.
        """
        check_is_fitted(self)
        model = self._learned("a likelihood", ValueError)
        return log_likelihood_of_whole_rows(model, self._checked(X, reset=False))

    def score(self, X: TableLike, y: object = None) -> float:
        """Return the mean of ``score_samples``.

        It says how well the mixture describes the rows, and not how good the distance is. It is
        blind to ``scale``, and its units change with ``likelihood``, ``zeros`` and ``resolution``.
        To choose among those, score a later step of the Pipeline.
        """
        return float(self.score_samples(X).mean())

    def __getattribute__(self, name: str) -> Any:
        """Refuse a score at once for a closed form, so that a grid search cannot start."""
        if name in ("score", "score_samples") and self.metric is None:
            method = METHODS.get(str(self.method))
            if method and method.is_closed_form:
                raise _NoScoreError(no_mixture(self.method))
        return super().__getattribute__(name)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        return tags

    def _learned(self, wanted: str, error: type[Exception]) -> Fit:
        """Return the ``Fit``, or raise if the estimator was given a plain metric."""
        if not isinstance(self.model_, Fit):
            raise error(f"{wanted} needs a fitted Λ, and this estimator was given a metric")
        return self.model_

    def _options(self, sample_weight: TableLike | None) -> dict[str, Any]:
        """Return the arguments for ``bayesda.fit`` that differ from its defaults."""
        shared = {name: x for name, x in vars(self).items() if name in GENERAL_DEFAULTS}
        given = {name: x for name, x in shared.items() if x != GENERAL_DEFAULTS.get(name)}
        if sample_weight is not None:
            given["sample_weight"] = sample_weight
        return (self.fit_options or {}) | given

    def _transformed(self, rows: Histograms) -> np.ndarray | sparse.csr_matrix:
        check_choice("output", self.output, _OUTPUTS)
        fitted = self._fitted.rows
        if self.output == "vectors":
            return np.asarray(self.model_.embed(rows))
        if self.output == "graph":
            found = self._fitted.index.nearest(rows, min(self.n_neighbors + 1, len(fitted)))
            return as_graph(np.asarray(found[0]), np.asarray(found[1]), len(fitted))
        exact = self.solver == "exact"
        options = SolverOptions() if self.backend == "auto" else SolverOptions(backend=self.backend)
        other = None if exact and rows is fitted else fitted
        distances = np.asarray(self.model_.distances(rows, other, self.solver, **options))
        gamma = self.gamma_
        return distances if gamma is None else np.exp(-gamma * distances)

    def _checked(self, X: TableLike, *, reset: bool) -> Histograms:
        """Validate a table as scikit-learn does, but keep the names of its bins.

        scikit-learn knows only names that are text, and would read any others by position.
        """
        bins, ids, marks = None, None, {}
        if isinstance(X, pd.DataFrame):
            fitted = None if reset else self._fitted.rows.bins
            if fitted and self._fitted.rows.words:  # Every corpus has words of its own.
                return as_histograms(X, "X")
            bins = tuple(map(str, X.columns))
            ids = X.index
            marks = X.attrs
            if fitted and sorted(bins) == sorted(fitted):
                X = X.iloc[:, match(fitted, bins)]
                bins = fitted
        least = 2 if reset else 1
        values = validate_data(
            self,
            as_csr(X) if sparse.issparse(X) else X,
            reset=reset,
            accept_sparse="csr",
            copy=reset,
            ensure_min_samples=least,
            ensure_min_features=least,
        )
        check_non_negative(values, type(self).__name__)
        if reset:
            names = getattr(self, "feature_names_in_", None)
            bins = bins if names is None else tuple(names)
            table = Histograms(values, bins, ids, words=holds_words(X))
            return with_marks(table, marks)
        return Histograms(values, bins if self._fitted.rows.bins else None, ids)
