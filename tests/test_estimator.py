import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import component_logpmf, mixture
from sklearn.base import clone
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesda import DirichletAggregation

EMPTY = "its table has an all-zero row, which is no histogram and is refused"
COLUMNS = "there is a column for each fitted row, so repeating rows changes the output's shape"
CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": COLUMNS,
    "check_sample_weight_equivalence_on_sparse_data": COLUMNS,
    "check_sample_weights_pandas_series": EMPTY,
    "check_sample_weights_not_an_array": EMPTY,
    "check_estimators_dtypes": EMPTY,
    "check_estimator_sparse_tag": EMPTY,
    "check_estimator_sparse_array": EMPTY,
    "check_estimator_sparse_matrix": EMPTY,
}


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@parametrize_with_checks([DirichletAggregation()], expected_failed_checks=lambda _: CANNOT_APPLY)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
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


@pytest.mark.slow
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
    assert copy.score(words) == pytest.approx(
        mixture(component_logpmf(words.to_numpy(), model.affinity)).mean()
    )


def test_weights_count_as_repeated_rows(words):
    weights = np.arange(len(words)) % 3
    weighted = DirichletAggregation().fit(words, sample_weight=weights)
    repeated = DirichletAggregation().fit(words.loc[words.index.repeat(weights)])
    assert_allclose(weighted.affinity_, repeated.affinity_)


def test_a_grid_search_reaches_each_option(words, themes):
    pipeline = make_pipeline(DirichletAggregation("em"), KNeighborsClassifier(metric="precomputed"))
    grid = {"scale": ["roots"], "fit_options__tol": [1e-3, 1e-2], "fit_options__bounded": [True]}
    grid = {f"dirichletaggregation__{name}": values for name, values in grid.items()}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(words, themes)
    options = search.best_estimator_[0].model_.options
    assert (options["scale"], options["bounded"]) == ("roots", True)
    assert options["tol"] == search.best_params_["dirichletaggregation__fit_options__tol"]
    assert pipeline[0].fit_options is None


def test_a_kernel_for_support_vectors(words, themes):
    kernel = DirichletAggregation(output="kernel")
    pipeline = make_pipeline(kernel, SVC(kernel="precomputed"))
    assert cross_val_score(pipeline, words, themes, cv=3).mean() > 0.85
    distances = DirichletAggregation().fit_transform(words[:90])
    mean = distances.sum() / (90 * 89)
    assert_allclose(kernel.fit(words[:90]).transform(words[:5]), np.exp(-distances[:5] / mean))


@pytest.mark.parametrize("output", ["kernel", "graph", "vectors"])
def test_the_output_can_change_after_fitting(words, output):
    changed = DirichletAggregation(output="graph").fit(words[:40]).set_params(output=output)
    fresh = DirichletAggregation(output=output).fit(words[:40])
    assert abs(changed.transform(words[:5]) - fresh.transform(words[:5])).max() == 0
    assert_array_equal(changed.get_feature_names_out(), fresh.get_feature_names_out())


@pytest.mark.slow
def test_fit_transform_is_fit_and_then_transform_with_sinkhorn(words):
    estimator = DirichletAggregation(solver="sinkhorn")
    assert_array_equal(estimator.fit_transform(words[:20]), estimator.transform(words[:20]))
