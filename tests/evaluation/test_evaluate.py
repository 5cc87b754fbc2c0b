import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import shares, survey_like
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import average_precision_score
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import bayesda
from bayesda._study import retrieval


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
    x = shares(raw := rng.dirichlet(np.ones(8), 60) * (rng.random((60, 8)) < 0.8))
    sets = [{name for name in "pqr" if rng.random() < 0.4} for _ in x]
    fit, logs = bayesda.fit(x), np.log(np.where(x > 0, x, x[x > 0].min() / 2))
    logs -= logs.mean(axis=1, keepdims=True)
    robust = (np.ma.log(x) - np.ma.log(x).mean(axis=1)[:, None]).filled(0)
    matrices = {
        "learned": fit.distances(raw),
        "L1": cdist(x, x, "cityblock"),
        "L2": cdist(x, x),
        "cosine": cdist(x, x, "cosine"),
        "Jeffrey": cdist(x, x, "jensenshannon"),
        "Hellinger": cdist(x**0.5, x**0.5),
        "Aitchison": cdist(logs, logs),
        "robust Aitchison": cdist(robust, robust),
        "Pearson": 1 - np.corrcoef(x),
        "Jaccard": cdist(x > 0, x > 0, "jaccard"),
    }
    for labels in (sets, ["|".join(names) or None for names in sets]):
        result = bayesda.evaluate(raw, labels, fit, unlabelled="wrong")
        assert result.n_queries == sum(map(bool, sets))
        assert list(result.scores.index) == list(matrices)
        expected = [area(x.round(12), sets) for x in matrices.values()]  # Sparse rows can tie.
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
    assert result.winner == "learned"
    assert (result.scores["gain_lower"] <= result.scores["gain"]).all()
    # The label lies in a trace part, which only a log-ratio sees.
    rng, labels = np.random.default_rng(2), np.arange(80) % 2
    x = np.column_stack([rng.dirichlet(np.ones(8), 80), np.where(labels, 1e-4, 1e-9)])
    result = bayesda.evaluate(x, labels, bayesda.fit(x, scale="shares"))
    assert result.verdict.startswith("A fixed distance wins: Aitchison")
    assert result.winner == "Aitchison"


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


def test_rows_with_no_label_are_left_out_unless_asked_for(model, words, themes):
    blanks = np.resize(np.array([None, np.nan, pd.NA, "", " "], object), 150)
    labels = pd.Series([*themes[:150], *blanks], themes.index, name="theme")
    result, alone = (bayesda.evaluate(x, labels, model) for x in (words, words[:150]))
    assert_allclose(result.scores, alone.scores)
    assert "150 rows with no label are left out" in result.verdict
    paper = bayesda.evaluate(words, labels, model, unlabelled="wrong")
    assert (paper.scores.iloc[:, 0] < 0.7 * result.scores.iloc[:, 0]).all()


def test_chance_is_what_random_distances_score():
    rng, labels = np.random.default_rng(3), np.repeat(list("abc"), [15, 6, 3])
    x = rng.dirichlet(np.ones(4), 24)
    own = {str(k): rng.random((24, 24)) * (1 - np.eye(24)) for k in range(100)}
    result = bayesda.evaluate(x, labels, distances=own)
    assert_allclose(result.scores.loc[list(own)].mean()[:2], result.chance[:2], atol=0.006)
    assert result.chance["knn_accuracy"] == pytest.approx(15 / 24)
    assert "majority vote" in repr(result)


@pytest.mark.slow
def test_shuffled_labels_name_no_winner():
    (table, sites), rng = survey_like(40), np.random.default_rng(4)
    fit = bayesda.fit(table)
    results = [bayesda.evaluate(table, rng.permutation(sites), fit) for _ in range(40)]
    assert sum(result.winner is not None for result in results) <= 2
    assert sum("No distance beats chance" in result.verdict for result in results) >= 35


def test_a_weak_signal_is_told_from_chance():
    """A brute-force permutation test gives p = 0.03 here."""
    rng, labels = np.random.default_rng(6), np.arange(60) % 2
    x = np.exp(rng.normal(size=(60, 8)) + 0.6 * np.outer(labels, [1, -1] * 4))
    assert "beats chance" not in bayesda.evaluate(x, labels).verdict


def test_a_rows_influence_is_the_slope_of_the_weighted_precision():
    rng = np.random.default_rng(5)
    distances, relevant = rng.integers(12, size=30).astype(float), rng.random(30) < 0.4

    def weighted(step):
        return average_precision_score(relevant, -distances, sample_weight=1 + step)

    expected = [(weighted(step) - weighted(-step)) / 2e-5 for step in 1e-5 * np.eye(30)]
    assert_allclose(retrieval.influence(distances, relevant), expected, atol=1e-8)


def test_the_users_own_distances(cli, model, words, themes):
    words, themes = words[:60], themes[:60]
    perfect = pd.DataFrame(
        themes.to_numpy()[:, None] != themes.to_numpy(), words.index, words.index
    )
    perfect = perfect.astype(float)
    for matrix in (perfect.iloc[::-1], perfect.to_numpy(), squareform(perfect)):
        result = bayesda.evaluate(words, themes, model, distances={"tree": matrix})
        assert (result.scores.at["tree", "mean_average_precision"], result.winner) == (1, "tree")
    for matrix, message in (
        (perfect[1:], "lack the samples 'doc0'"),
        (np.eye(3), "shape"),
        (1 - perfect, "not zero"),
        (-perfect, "negative"),
    ):
        with pytest.raises(ValueError, match=message):
            bayesda.evaluate(words, themes, model, distances={"tree": matrix})
    words.assign(label=themes).to_csv("t.csv")
    perfect.iloc[::-1].rename_axis(None).to_csv("unifrac.tsv", sep="\t")
    assert "unifrac scores 1.000" in cli("evaluate", "t.csv", "--distances", "unifrac.tsv")[1]
