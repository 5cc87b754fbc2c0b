"""An index whose rows come and go answers as a scan of those that remain."""

import io
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SAVED
from numpy.testing import assert_allclose, assert_array_equal
from oracles import linprog_emd, random_metric
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

import bayesda


def metric_of(kind, rng):
    if kind == "coordinates":
        return bayesda.Metric.from_coordinates(rng.normal(size=(40, 3)))
    if kind == "no metric":
        return bayesda.Metric(rng.random((7, 7)) - 0.2)
    return bayesda.Metric(random_metric(rng, 150 if kind == "many bins" else 6))


def counts(rng, rows, bins):
    """So shallow that many rows are equal, or else now sparse and now dense."""
    depth = 4 if bins < 10 else rng.choice([5, 300])
    return rng.multinomial(depth, np.ones(bins) / bins, rows)


def assert_equals_a_scan(index, metric, rows, chosen, queries, **options):
    numbers = np.flatnonzero(chosen)
    distances = metric.distances(queries, rows)[:, numbers]
    order = np.argsort(distances, axis=1, kind="stable")
    best, nearest = numbers[order], np.take_along_axis(distances, order, axis=1)
    if k := min(7, len(numbers)):
        assert_array_equal(index.nearest(queries, k, **options), (best[:, :k], nearest[:, :k]))
    radius = max(np.quantile(distances, 0.3, method="lower"), 0) if k else 1
    for q, found in enumerate(zip(*index.nearest(queries, radius=radius, **options), strict=True)):
        assert_array_equal(found, (best[q, nearest[q] <= radius], nearest[q, nearest[q] <= radius]))


@pytest.mark.parametrize("kind", ["ties", "no metric", "many bins", "coordinates"])
def test_any_sequence_of_changes(kind, tmp_path):
    metric = metric_of(kind, rng := np.random.default_rng(0))
    rows = counts(rng, 1, bins := len(metric.bins))
    index, live, names, history = metric.index(rows), np.ones(1, bool), [0], []
    for step in range(70):
        action = rng.choice(["add", "remove", "save"], p=[0.6, 0.25, 0.15])
        if step == 40:
            index, live = index.remove(live), live & False
        elif action == "add":
            new = counts(rng, rng.choice([1, 1, 2, 9, 40]), bins)
            numbers = list(range(len(rows), len(rows) + len(new)))
            ids = [f"row {k}" for k in numbers] if step % 3 == 0 else numbers
            forms = pd.DataFrame(new, ids), new, sparse.csr_array(new)
            index, rows = index.add(forms[step % 3]), np.vstack([rows, new])
            live, names = np.append(live, [True] * len(new)), names + ids
        elif action == "remove":
            gone = live & (rng.random(len(live)) < rng.choice([0.05, 0.6]))
            index, live = index.remove(np.flatnonzero(gone)), live & ~gone
        if action == "save" or step == 40:
            index.save(tmp_path / str(step))
            index = bayesda.load_index(tmp_path / str(step), mmap=step % 2)
        assert len(index) == live.sum()
        assert index.ids[live].tolist() == list(compress(names, live))
        assert_array_equal(index.live, live)
        queries, among = counts(rng, 2, bins), rng.random(len(live)) < 0.3
        assert_equals_a_scan(index, metric, rows, live, queries)
        assert_equals_a_scan(index, metric, rows, live & among, queries, among=among)
        history.append((index, metric, rows, live, queries))
    for state in history[::5]:
        assert_equals_a_scan(*state)
    found, distances = index.nearest(queries[0], 3)
    expected = [linprog_emd(queries[0], x, metric.ground_cost) for x in rows[found[0]]]
    assert_allclose(distances[0], expected, atol=1e-9)


def test_single_adds_keep_the_trees_few(model, words):
    index = model.index(words[:1])
    for row in np.tile(words, (2, 1)):
        index = index.add(row)
        assert len(index._searcher.segments) <= 4


def test_a_reader_is_not_disturbed(model, words):
    index = grown = model.index(words[:100])
    expected = index.nearest(words[:20])
    with ThreadPoolExecutor(2) as pool:
        answers = [pool.submit(index.nearest, words[:20]) for _ in range(20)]
        for k in range(100):
            grown = grown.add(words[100 + k : 101 + k]).remove(k)
    for answer in answers:
        assert_array_equal(answer.result(), expected)


def test_rows_can_be_had_and_chosen_by_name(model, words, tmp_path):
    index = model.index(words[:200]).add(words[200:].iloc[:, ::-1]).remove("doc7")
    assert index.ids[index.nearest(words[250:252], 2)[0]][:, 0].tolist() == ["doc250", "doc251"]
    mask = pd.Series(np.arange(300) % 3 == 1, words.index)
    expected = index.nearest(words[:9], among=mask.to_numpy())
    numbers, names = np.flatnonzero(mask), words.index[mask]
    for among in (mask, mask[::-1], list(mask), numbers, set(numbers), names, list(names)):
        assert_array_equal(index.nearest(words[:9], among=among), expected)
    again = index.add(words[7:8]).remove(["doc7"])
    assert (len(again), again.ids[7], again.ids[300]) == (299, "doc7", "doc7")
    for ids in ([103, 101], pd.MultiIndex.from_tuples([("a", 1), ("é", 2)])):
        model.index(words[:2].set_axis(ids)).save(tmp_path / "index")
        assert bayesda.load_index(tmp_path / "index", mmap=False).ids.tolist() == list(ids)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, _: x.remove([3]), "no row '3'"),
        (lambda x, _: x.remove(["doc3"]), "no row 'doc3'"),
        (lambda x, _: x.remove([-1]), "no row -1; the numbers run from 0 to 19"),
        (lambda x, _: x.remove([1.5]), "a mask, row numbers or names"),
        (lambda x, _: x.add([[1, 2]]), "rows has 2 bins"),
        (lambda x, q: x.nearest(q, among=np.ones(19, bool)), "needs 20"),
        (lambda x, q: x.nearest(q, among=np.arange(20) % 2), "True and False"),
        (lambda x, q: x.nearest(q, among=["doc99"]), "no row 'doc99'"),
        (lambda x, q: x.nearest(q, among=pd.Series(True, ["doc0"])), "no entry for .*'doc1'"),
        (lambda x, q: x.nearest(q, 3, among=[3]), "only 0 rows"),
    ],
)
def test_a_bad_choice_is_refused(model, words, call, message):
    with pytest.raises(ValueError, match=message):
        call(model.index(words[:20]).remove([3]), words[:1])


@pytest.mark.parametrize(
    "name", ["version-1", "version-2", pytest.param("version-2-wide", marks=pytest.mark.slow)]
)
def test_a_released_index_can_be_added_to(name):
    table, old = (
        pd.read_csv(SAVED / "table.csv", index_col=0),
        bayesda.load_index(SAVED / f"{name}.index"),
    )
    rows, distances = old.nearest(table[:1], len(old))
    for index in (old.add(table[:1]), old.add(pd.concat([table[:1]] * len(old)))):
        new = np.arange(len(old), len(index))
        assert_array_equal(index.nearest(table[:1], len(old), among=rows[0]), (rows, distances))
        assert_allclose(index.nearest(table[:1], 1, among=new), ([new[:1]], [[0]]), atol=1e-15)


def test_the_graph_goes_by_number_and_can_be_symmetric(model, words):
    x = pd.concat([words[:60], *[words[:1]] * 5], ignore_index=True)
    index, distances = model.index(x[:50]).add(x[50:]).remove([1, 55]), model.distances(x)
    distances[:, [1, 55]] = distances[np.diag_indices(65)] = np.inf
    near = np.zeros((65, 65), bool)
    np.put_along_axis(near, np.argsort(distances, kind="stable")[:, :3], True, axis=1)
    near[[1, 55]] = False
    for expected, symmetric in ((near, False), (near | near.T, True)):
        graph = index.graph(3, symmetric=symmetric).tocoo()
        stored = expected | np.diag(index.live)  # Each row also has itself.
        assert set(zip(*graph.coords, strict=True)) == set(zip(*stored.nonzero(), strict=True))
        lengths = np.maximum(distances[graph.coords], 1e-300 * symmetric)
        assert_array_equal(graph.data, np.where(graph.row == graph.col, 0, lengths))
    with pytest.raises(ValueError, match="not symmetric"):
        bayesda.Metric([[0, 1], [2, 0]]).index(np.eye(2)).graph(1, symmetric=True)


def test_hdbscan_takes_the_connected_graph():
    rng, truth = np.random.default_rng(1), np.repeat(np.arange(4), 40)
    x = rng.multinomial(400, np.kron(np.eye(4), np.ones(3) / 3)[truth])
    x[1:9] = x[0]
    metric = bayesda.Metric(random_metric(rng, 12))
    index, distances = metric.index(x), metric.distances(x)
    assert connected_components(index.graph(10, symmetric=True))[0] == 4
    graph = index.graph(10, symmetric=True, connected=True)
    assert minimum_spanning_tree(graph).count_nonzero() == len(x) - 1
    for group in range(4):
        inside = truth == group
        assert graph[inside][:, ~inside].data.min() == distances[inside][:, ~inside].min()
    found = HDBSCAN(min_cluster_size=20, min_samples=5, metric="precomputed", copy=True).fit(graph)
    assert adjusted_rand_score(truth, found.labels_) == 1


def test_the_command_builds_extends_and_queries(cli, model, words):
    model.save("model")
    for name, rows in {"first": words[:50], "more": words[50:70], "q": words[70:73]}.items():
        rows.to_csv(f"{name}.csv")
    words[:70].drop("doc4").to_csv("all.csv")
    assert cli("search", "model", "first.csv", "--save-index", "index")[:2] == (0, "")
    assert cli("search", "index", "--add", "more.csv", "--remove", "doc4")[:2] == (0, "")
    for options in (["--queries", "q.csv", "--why"], ["-k", 2, "--why"], ["--radius", 0.4]):
        expected = cli("search", "model", "all.csv", *options)[:2]
        assert len(pd.read_table(io.StringIO(expected[1])))
        assert cli("search", "index", *options)[:2] == expected
    assert cli("search", "index", "q.csv")[1] == cli("search", "index", "--queries", "q.csv")[1]
    before = Path("index").read_bytes()
    for arguments, message in [
        (["index", "--add", "more.csv"], "already has samples named 'doc50'"),
        (["index", "--remove", "doc5", "--remove", "doc4"], "no row 'doc4'"),
        (["model", "first.csv", "--add", "more.csv"], "change an index"),
        (["model", "first.csv", "--save-index", "model"], "also an input"),
        (["model"], "name the table"),
    ]:
        code, _, said = cli("search", *arguments)
        assert code
        assert message in said
    assert Path("index").read_bytes() == before
