import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import shares
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import bayesda


def area(distances, sets):
    return np.mean(
        [
            average_precision_score(np.delete([bool(own & x) for x in sets], q), -np.delete(row, q))
            for q, (own, row) in enumerate(zip(sets, distances, strict=True))
            if own
        ]
    )


def test_scores_match_scikit_learn_with_several_labels_or_none():
    rng = np.random.default_rng(0)
    x = rng.dirichlet(np.ones(8), 60)
    sets = [{name for name in "pqr" if rng.random() < 0.4} for _ in x]
    fit, logs = bayesda.fit(x), np.log(x) - np.log(x).mean(axis=1, keepdims=True)
    matrices = {
        "learned": fit.distances(x),
        "L1": cdist(x, x, "cityblock"),
        "L2": cdist(x, x),
        "cosine": cdist(x, x, "cosine"),
        "Jeffrey": cdist(x, x, "jensenshannon"),
        "Hellinger": cdist(x**0.5, x**0.5),
        "Aitchison": cdist(logs, logs),
    }
    for labels in (sets, ["|".join(names) or None for names in sets]):
        result = bayesda.evaluate(x, labels, fit)
        assert result.n_queries == sum(map(bool, sets))
        assert list(result.scores.index) == list(matrices)
        expected = [area(matrix, sets) for matrix in matrices.values()]
        assert_allclose(result.scores["mean_average_precision"], expected)
    assert_allclose(result.curves.mean(), expected, atol=0.01)


def test_the_vote_matches_scikit_learn():
    rng = np.random.default_rng(1)
    x, y = rng.dirichlet(np.ones(8), 40), rng.integers(2, size=40)
    expected = cross_val_score(KNeighborsClassifier(3, p=1), x, y, cv=LeaveOneOut()).mean()
    assert_allclose(bayesda.evaluate(x, y, k=3).scores.at["L1", "knn_accuracy"], expected)


def test_ties_do_not_depend_on_row_order(model, words, themes):
    table = pd.concat([words[:3]] * 10, ignore_index=True)
    labels = pd.Series(np.arange(30) // 15)
    forward, backward = (
        bayesda.evaluate(x, labels, model, k=4).scores for x in (table, table[::-1])
    )
    assert_allclose(forward.iloc[:, :3], backward.iloc[:, :3])
    assert_allclose(forward["precision_at_k"], 4 / 9)
    jeffrey = bayesda.evaluate(words, themes, model).scores.at["Jeffrey", "mean_average_precision"]
    matrix = cdist(shares(words), shares(words), "jensenshannon")
    assert_allclose(jeffrey, area(matrix, [{name} for name in themes]), atol=0.01)


def test_the_verdict_is_plain_either_way(model, words, themes):
    result = bayesda.evaluate(words, themes[::-1], model)
    assert result.verdict.startswith("The learned distance wins")
    assert (result.scores["gain_lower"] <= result.scores["gain"]).all()
    # The label lies in a trace part, which only a log-ratio sees.
    rng, labels = np.random.default_rng(2), np.arange(80) % 2
    x = np.column_stack([rng.dirichlet(np.ones(8), 80), np.where(labels, 1e-4, 1e-9)])
    assert bayesda.evaluate(x, labels).verdict.startswith("A fixed distance wins: Aitchison")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"] * 300, "two distinct"),
        (range(300), "nothing to retrieve"),
        ([1, 2], "2 labels for 300"),
    ],
)
def test_useless_labels(model, words, labels, message):
    with pytest.raises(ValueError, match=message):
        bayesda.evaluate(words, labels, model)


def test_the_command_joins_labels_by_id(cli, words, themes):
    words.to_csv("t.csv")
    themes[:2:-1].rename_axis("#SampleID").to_csv("meta.tsv", sep="\t")
    code, out, err = cli(
        "evaluate", "t.csv", "--labels", "meta.tsv", "--label", "theme", "-o", "s.csv"
    )
    assert code == 0
    assert "297 queries" in out
    assert "no row for the samples 'doc0', 'doc1', 'doc2'" in err
    assert pd.read_csv("s.csv", index_col=0)["mean_average_precision"].idxmax() == "learned"
    assert "--label" in cli("evaluate", "t.csv")[2]


def test_the_default_follows_the_table_and_not_its_names_or_order(words):
    fit = bayesda.fit(words)
    assert (fit.method, "effective bins" in fit.reason) == ("profiles", True)
    assert_allclose(bayesda.fit(words.to_numpy()[::-1, ::-1]).affinity[::-1, ::-1], fit.affinity)
    assert_allclose(
        fit.distances(words[:5]), bayesda.pairwise_emd(words[:5], None, fit.ground_cost)
    )
    dominated = words + 30 * np.eye(20)[np.arange(300) % 2]
    parts = bayesda.fit(dominated, "em", resolution=30), bayesda.fit(dominated, "moments")
    assert_allclose(2 * bayesda.fit(dominated).ground_cost, sum(x.ground_cost for x in parts))
