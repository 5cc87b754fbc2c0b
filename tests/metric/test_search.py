import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from oracles import draw
from scipy import sparse

import bayesda


def scan(fit, queries, database):
    distances = fit.distances(queries, database)
    order = np.argsort(distances, axis=1, kind="stable")
    return order, np.take_along_axis(distances, order, axis=1)


def clustered(bins, total):
    """Two near-duplicate bins, whose λ is above 1, and groups whose costs have shortcuts."""
    rng = np.random.default_rng(bins)
    gaps = np.abs(np.subtract.outer(np.arange(bins), np.arange(bins)))
    truth = np.select([gaps == 0, gaps == 1], [1.0, 0.6], 0.002)
    truth[0, 1] = truth[1, 0] = 6
    return draw(rng, truth, 700, total), truth


@pytest.mark.filterwarnings("ignore::bayesda.ConvergenceWarning")
@pytest.mark.parametrize(("bins", "total"), [(4, 6), (9, 4), (30, 500), (150, 20)])
def test_equals_a_full_scan_with_ties_in_row_order(bins, total):
    x, truth = clustered(bins, total)
    fits = [
        bayesda.fit(x, "em", sharpen=False, start=truth, max_iter=1, **options)
        for options in ({}, {"closure": False}, {"above_one": "clip"})
    ]
    metric, shortcut, merged = (fit.ground_cost for fit in fits)
    assert (shortcut > metric + 0.1).any()
    assert merged[0, 1] == 0 < metric[0, 1]
    for fit in fits:
        assert_equals_a_scan(fit, x)


def assert_equals_a_scan(fit, x):
    (order, distances), index = scan(fit, x[:25], x), fit.index(sparse.csr_array(x))
    for k in (1, 10, 700):
        assert_array_equal(index.nearest(x[:25], k), (order[:, :k], distances[:, :k]))
    for radius in (0, distances[0, 30]):
        for q, found in enumerate(zip(*index.nearest(x[:25], radius=radius), strict=True)):
            within = distances[q] <= radius
            assert_array_equal(found, (order[q, within], distances[q, within]))


@pytest.mark.parametrize("rows", [1, 2, 25, 49])
def test_small_databases(model, words, rows):
    assert_array_equal(
        model.nearest(words[-4:], words[:rows], rows), scan(model, words[-4:], words[:rows])
    )


def test_the_graph_holds_each_row_and_then_its_neighbours_duplicates_included(model, words):
    x = pd.concat([words[:60], *[words[:1]] * 5])
    distances = model.distances(x) + np.diag(np.full(len(x), np.inf))
    graph = model.index(x).graph(3)
    rows, found = graph.indices.reshape(-1, 4), graph.data.reshape(-1, 4)
    assert_array_equal(rows[:, 0], range(len(x)))
    assert_array_equal(rows[:, 1:], np.argsort(distances, kind="stable")[:, :3])
    assert_array_equal(found[:, 1:], np.sort(distances)[:, :3])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k": 301}, "only 300 rows"), ({"k": 0}, "k must"), ({"radius": np.nan}, "radius")],
)
def test_bad_arguments(model, words, options, message):
    with pytest.raises(ValueError, match=message):
        model.nearest(words, words, **options)


def test_the_command(cli, model, words):
    model.save("model")
    words.to_csv("t.csv")
    words[5:7].to_csv("q.csv")
    order = np.argsort(model.distances(words) - np.eye(300), kind="stable")
    hits = pd.read_table(io.StringIO(cli("search", "model", "t.csv", "-k", 2)[1]))
    assert list(hits["neighbour"]) == list(words.index[order[:, 1:3].ravel()])
    hits = pd.read_table(
        io.StringIO(cli("search", "model", "t.csv", "--queries", "q.csv", "--radius", 0)[1])
    )
    assert hits.to_numpy().tolist() == [["doc5", 1, "doc5", 0], ["doc6", 1, "doc6", 0]]
