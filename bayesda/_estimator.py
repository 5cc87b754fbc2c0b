"""The scikit-learn adapter."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from bayesda._base.errors import check_choice
from bayesda._fitting.api import fit
from bayesda._fitting.methods import MethodName
from bayesda._search.neighbours import as_graph
from bayesda._tables.histograms import Histograms


class DirichletAggregation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn the metric, and turn rows into their distances to the rows that were fitted.

    Follow it in a Pipeline with any estimator that takes ``metric="precomputed"``.

    Args:
        method: As in ``bayesda.fit``.
        output: ``"distances"`` for a dense matrix, or ``"graph"`` for a sparse one that holds
            each row's nearest neighbours.
        n_neighbors: For ``"graph"``. One more is stored, since a fitted row is its own nearest.
        solver: For ``"distances"``: ``"exact"`` or ``"sinkhorn"``.
        fit_options: A dictionary of further arguments to ``bayesda.fit``.

    Attributes:
        model_: The ``bayesda.Fit``.
        affinity_: Its Λ.
        ground_cost_: Its ground cost.
    """

    def __init__(
        self,
        method: MethodName = "auto",
        *,
        output: str = "distances",
        n_neighbors: int = 10,
        solver: Literal["exact", "sinkhorn"] = "exact",
        fit_options: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.output = output
        self.n_neighbors = n_neighbors
        self.solver = solver
        self.fit_options = fit_options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit Λ, and keep the rows. ``y`` is ignored."""
        check_choice("output", self.output, ("distances", "graph"))
        self._rows = self._checked(X, reset=True)
        options = self.fit_options or {}
        self.model_ = fit(self._rows, self.method, **options)
        self.affinity_, self.ground_cost_ = self.model_.affinity, self.model_.ground_cost
        self._index = self.model_.index(self._rows) if self.output == "graph" else None
        self._n_features_out = len(self._rows)
        return self

    def transform(self, X: Any) -> Any:
        """Distances from each row to the fitted rows."""
        check_is_fitted(self)
        rows = self._checked(X, reset=False)
        if self._index is None:
            return self.model_.distances(rows, self._rows, self.solver)
        found = self._index.nearest(rows, min(self.n_neighbors + 1, len(self._index)))
        return as_graph(np.asarray(found[0]), np.asarray(found[1]), len(self._index))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit and transform, solving each pair once."""
        if self.fit(X)._index is None:
            return self.model_.distances(self._rows, solver=self.solver)
        return self.transform(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each row."""
        check_is_fitted(self)
        return np.asarray(self.model_.log_likelihood(self._checked(X, reset=False)))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        return tags

    def _checked(self, X: Any, *, reset: bool) -> Histograms:
        names = None if reset else getattr(self, "feature_names_in_", None)
        if names is not None and set(getattr(X, "columns", ())) == set(names):
            X = X[list(names)]
        least = 2 if reset else 1
        values = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            copy=reset,
            ensure_min_samples=least,
            ensure_min_features=least,
        )
        check_non_negative(values, type(self).__name__)
        names = getattr(self, "feature_names_in_", None)
        return Histograms(values, None if names is None else tuple(names))
