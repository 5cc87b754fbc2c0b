import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesda import DirichletAggregation

EMPTY = "its table has an all-zero row, which is no histogram and is refused"
CANNOT_APPLY = {
    "check_estimators_dtypes": EMPTY,
    "check_estimator_sparse_tag": EMPTY,
    "check_estimator_sparse_array": EMPTY,
    "check_estimator_sparse_matrix": EMPTY,
}


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@parametrize_with_checks([DirichletAggregation()], expected_failed_checks=lambda _: CANNOT_APPLY)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_classification_from_distances_or_a_graph(words, themes):
    dense, graph = (
        cross_val_score(
            make_pipeline(
                DirichletAggregation(output=output), KNeighborsClassifier(metric="precomputed")
            ),
            words,
            themes,
            cv=3,
        )
        for output in ("distances", "graph")
    )
    assert_array_equal(dense, graph)
    assert dense.mean() > 0.85


def test_clustering_and_embedding(words, themes):
    linkage = AgglomerativeClustering(4, metric="precomputed", linkage="average")
    assert (
        adjusted_rand_score(
            themes, make_pipeline(DirichletAggregation(), linkage).fit_predict(words)
        )
        > 0.6
    )
    graph = DirichletAggregation(output="graph", n_neighbors=20)
    tsne = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=250, random_state=0)
    assert np.isfinite(make_pipeline(graph, tsne).fit_transform(words[:80])).all()
    assert len(make_pipeline(graph, DBSCAN(metric="precomputed")).fit_predict(words)) == 300


def test_it_clones_pickles_and_keeps_names(words, model):
    fitted = clone(DirichletAggregation("em", output="graph")).fit(words)
    copy = pickle.loads(pickle.dumps(fitted))
    assert list(copy.feature_names_in_) == list(copy.model_.bins) == list(words.columns)
    assert (copy.transform(words.iloc[:, ::-1]) != fitted.transform(words)).nnz == 0
    assert copy.score(words) == pytest.approx(model.log_likelihood(words).mean())
