"""Whatever has names is matched by them, and never by its position."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import bayesda

FLAT = bayesda.Metric(1 - np.eye(3))
ROWS = pd.DataFrame([[9, 1, 0], [1, 9, 0], [0, 1, 9], [3, 3, 3]])


def remaining(index):
    return sorted(index.ids[index.live].tolist())


@pytest.fixture
def study():
    """Two groups that plainly differ, with ids in a column of each file."""
    rng = np.random.default_rng(0)
    is_treated = np.arange(24) < 12
    shares = np.where(is_treated[:, None], [0.5, 0.3, 0.1, 0.1], [0.1, 0.1, 0.3, 0.5])
    table = pd.DataFrame(rng.multinomial(200, shares), columns=list("abcd"))
    about = pd.DataFrame({"group": np.where(is_treated, "drug", "control")})
    return table, about, rng.permutation(24)


@pytest.mark.slow
@pytest.mark.parametrize("ids", [[f"s{k}" for k in range(24)], list(range(101, 125))])
@pytest.mark.parametrize("row_numbers", [False, True])
@pytest.mark.parametrize(("table_place", "about_place"), [(4, 1), (0, 1), (4, 0), (2, 1)])
def test_files_are_joined_on_their_ids_in_any_column(
    cli, study, ids, row_numbers, table_place, about_place
):
    table, about, order = study
    table.assign(group=about["group"]).set_axis(ids).rename_axis("sample").to_csv("whole.csv")
    table.insert(table_place, "sample", ids)
    about.insert(about_place, "sample", ids)
    table.to_csv("t.csv", index=row_numbers)
    about.iloc[order].reset_index(drop=True).to_csv("about.csv", index=row_numbers)
    joined = cli("compare", "t.csv", "--labels", "about.csv", "--label", "group")
    assert joined[:2] == cli("compare", "whole.csv", "--label", "group")[:2]
    assert "p = 0.001" in joined[1]


def test_a_file_with_ids_is_never_joined_to_one_without(cli, study):
    table, about, order = study
    table.to_csv("t.csv", index=False)
    about.assign(sample=[f"s{k}" for k in order]).to_csv("about.csv", index=False)
    code, _, errors = cli("compare", "t.csv", "--labels", "about.csv", "--label", "group")
    assert code == 1
    assert "Give both files a column of the same ids" in errors


def test_a_folder_is_joined_on_its_file_names(tmp_path):
    (tmp_path / "notes").mkdir()
    for name, text in {"a.txt": "apple pear", "b.txt": "oak elm", "c.txt": "plum apple"}.items():
        (tmp_path / "notes" / name).write_text(text)
    Path(tmp_path / "about.csv").write_text(
        "topic,filename\ntree,b.txt\nfruit,c.txt\nfruit,a.txt\n"
    )
    found = bayesda.read_table(
        tmp_path / "notes", metadata=tmp_path / "about.csv", where="topic=fruit"
    )
    assert list(found.index) == ["a.txt", "c.txt"]


@pytest.mark.parametrize("ids", [range(24), range(23, -1, -1), [f"s{k}" for k in range(24)]])
def test_labels_weights_strata_and_covariates_follow_their_ids(study, ids):
    table, about, order = study
    about = about.assign(weight=np.arange(24) % 3 + 1, block=np.arange(24) % 4, age=order)
    table, about = table.set_axis(ids), about.set_axis(ids)

    def results(known):
        fit = bayesda.fit(table, sample_weight=known["weight"])
        test = fit.compare(table, known["group"], strata=known["block"], covariates=known[["age"]])
        return fit.affinity.tolist(), test.bins.to_csv()

    assert results(about.iloc[order]) == results(about)
    assert results(about.sort_index()) == results(about)


def test_a_boolean_series_is_matched_by_id():
    index, mask = FLAT.index(ROWS.iloc[::-1]), pd.Series([False, False, True, True])
    assert remaining(index.remove(mask)) == [0, 1]
    assert set(index.ids[index.nearest(ROWS[:1], among=mask)[0][0]]) == {2, 3}


def test_a_number_that_could_be_an_id_or_a_row_is_refused():
    index = FLAT.index(ROWS.set_axis([1, 2, 3, 4]))
    with pytest.raises(ValueError, match=r"could be ids or row numbers.*\['2'\]"):
        index.remove([2])
    assert remaining(index.remove(["2"])) == [1, 3, 4]
    assert remaining(index.remove([4])) == [1, 2, 3]  # There is no row of that number.
    assert remaining(FLAT.index(ROWS).remove([2])) == [0, 1, 3]  # The two meanings agree.


def test_ids_never_collide():
    assert FLAT.index(ROWS).add(ROWS[:2]).ids.tolist() == [0, 1, 2, 3, 4, 5]
    named = ROWS.set_axis(list("abcd"))
    with pytest.raises(ValueError, match="already has samples named 'c', 'd'"):
        FLAT.index(named).add(named[2:])


def test_a_search_among_few_rows_gives_them_all():
    rows, distances = FLAT.index(ROWS).nearest(ROWS[:1], k=3, among=[1, 3])
    assert_array_equal(rows, [[3, 1]])
    assert_allclose(distances, [[0.9 - 1 / 3, 0.8]])
    assert FLAT.nearest(ROWS[:1], ROWS)[0].shape == (1, 4)


def test_scikit_learn_reads_a_graph_as_it_reads_all_the_distances(words):
    fit = bayesda.fit(words)
    rows = words.drop_duplicates()[:150] + np.random.default_rng(0).random((150, 20))  # no ties
    dense, index = fit.distances(rows), fit.index(rows)
    search = NearestNeighbors(n_neighbors=5, metric="precomputed")
    expected = search.fit(dense).kneighbors()
    for graph in (index.graph(6), index.graph(5), index.graph(6, symmetric=True, connected=True)):
        distances, neighbours = search.fit(graph).kneighbors()
        assert_array_equal(neighbours, expected[1])
        assert_allclose(distances, expected[0])

    clusterer = HDBSCAN(min_cluster_size=10, metric="precomputed", copy=True)
    graph = index.graph(30, symmetric=True, connected=True)
    agreement = adjusted_rand_score(clusterer.fit_predict(graph), clusterer.fit_predict(dense))
    assert agreement > 0.95
