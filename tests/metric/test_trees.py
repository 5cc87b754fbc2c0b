"""Trees and lines: how they are read, matched to tables, recognised, searched and embedded."""

import contextlib
import gzip
import io
import re
import tracemalloc
import zipfile

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import random_metric, random_tree, shares
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr, wasserstein_distance

import bayesda
from bayesda import Metric
from bayesda._metric import phylogeny

TREE = "((tip_1:1,tip_2:2):1,(moss:1,fern:3):2,reed:1);"
TABLE = pd.DataFrame(
    [[5, 0, 5, 0, 0], [0, 5, 5, 0, 0], [0, 0, 0, 5, 5]],
    ["p", "q", "r"],
    ["tip_1", "tip_2", "moss", "fern", "reed"],
)
BY_HAND = squareform([1.5, 3.5, 4])


def artifact(path, name, kind, text):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("uuid/metadata.yaml", f"type: {kind}\n")
        archive.writestr(f"uuid/data/{name}", text)
    return path


def balanced(levels):
    """A full binary tree whose every branch has the length 1."""
    clades = [f"t{k}" for k in range(2**levels)]
    while len(clades) > 1:
        clades = [f"({a}:1,{b}:1)" for a, b in zip(clades[::2], clades[1::2], strict=True)]
    return clades[0] + ";"


@pytest.mark.parametrize(
    "text",
    [
        TREE,
        "\ufeff" + TREE.replace(",", ",\r\n  ").replace(":", ": ") + "\r\n\r\n",
        "[&R] (('tip 1':1,'tip_2':2e0)'100:g__A; b':1,(moss:1[&x=1],fern:3.0)0.9:2,reed:1)top:7;",
        TREE.replace("_", " ").removesuffix(";"),
        "(((tip_1:1,tip_2:2):.5):.5,(moss:1,fern:3,:4):2,(reed:0,unseen:9):1);",
    ],
)
def test_newick_as_programs_write_it(text, tmp_path):
    (tmp_path / "tree.nwk").write_bytes(text.encode())
    assert_allclose(Metric.from_tree(tmp_path / "tree.nwk").distances(TABLE), BY_HAND)


def test_every_source_of_a_tree(tmp_path, skbio):
    (tmp_path / "tree.nwk.gz").write_bytes(gzip.compress(TREE.encode()))
    node = skbio.TreeNode.read(io.StringIO(TREE))  # This turns the underscores into blanks.
    qza = artifact(tmp_path / "tree.qza", "tree.nwk", "Phylogeny[Rooted]", TREE)
    for source in (TREE, tmp_path / "tree.nwk.gz", str(qza), node):
        assert_allclose(Metric.from_tree(source).distances(TABLE.iloc[:, ::-1]), BY_HAND)
    assert_allclose(Metric(node.cophenet()).distances(TABLE), BY_HAND)
    assert_allclose(Metric(node.cophenet()).align(TABLE)["tip 1"], TABLE["tip_1"])


def test_reading_a_tree_leaves_jax_alone(run_python):
    script = f"import bayesda, sys; bayesda.Metric.from_tree({TREE!r}).distances([[1] * 5] * 2)"
    run_python(script + "; assert not {'jax', 'skbio'} & sys.modules.keys()")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("((a,b),(c,d),e);", "no branch lengths"),
        ("((a:0,b:0):0,c:0);", "no branch lengths"),
        ("((a:1,b):1,c:1);", "branch to 'b' has no length"),
        ("((a:1,b:1):-1,c:1);", "clade that holds 'b' has a negative length"),
        ("((a:1,b:1,5e-3):1,c:1);", "branch to '5e-3' has no length"),
        ("((a:1,b:nan):1,c:1);", "'b:nan' cannot be read"),
        ("((a:1,b\tc:1):1,c:1);", r"'b\\tc:1' cannot be read"),
        ("(('Ohia:1,b:1,'Akia:1):1,c:1);", 'Ohia:1" cannot be read'),
        ("((a:1,b:1)(c:1,d:1):1,e:1);", "comma is missing"),
        ("(a:1,b:1)):1;", "brackets do not match"),
        ("((a:1,b:1):1,a:1);", "more than one bin named 'a'"),
        ("((a:1,b:1):1,c:1", "not a whole tree"),
        ("(a:1,b:1);\n(a:2,b:2);", "Keep one tree"),
        ("(:1,:1);", "has a name"),
        ("#NEXUS\nbegin trees;", "NEXUS format"),
        ("", "it is empty"),
    ],
)
def test_what_is_no_tree_is_refused_with_the_cause(text, message, tmp_path):
    (tmp_path / "t.nwk").write_text(text)
    with pytest.raises(ValueError, match=message):
        Metric.from_tree(tmp_path / "t.nwk")


def test_other_things_are_refused(tmp_path):
    with pytest.raises(ValueError, match="type FeatureTable, and not a Phylogeny"):
        Metric.from_tree(artifact(tmp_path / "t.qza", "x.biom", "FeatureTable", ""))
    with pytest.raises(ValueError, match="not ndarray"):
        Metric.from_tree(np.eye(3))


def test_bins_that_the_tree_lacks():
    metric = Metric.from_tree(TREE)
    assert_allclose(metric.distances(TABLE.iloc[:2, :3]), BY_HAND[:2, :2])
    with pytest.warns(
        bayesda.BayesdaWarning, match=r"1 of the 6 bins \('alga'\).* 3.0%.* 9.1%.*'q'"
    ):
        assert_allclose(metric.distances(TABLE.assign(alga=[0, 1, 0])), BY_HAND)
    with pytest.raises(ValueError, match=r"50\.0% of the mean sample.*align"):
        metric.distances(TABLE.assign(alga=10))
    with pytest.warns(bayesda.BayesdaWarning, match="50.0%"):
        assert_allclose(metric.distances(metric.align(TABLE.assign(alga=10))), BY_HAND)
    with pytest.raises(ValueError, match="lacks 5 of the 5 bins"):
        metric.align(TABLE.add_prefix("otu"))
    only_alga = pd.concat([TABLE.assign(alga=0)] * 3, ignore_index=True)
    only_alga.loc[4] = [1, 0, 0, 0, 0, 99]
    with pytest.raises(ValueError, match="over half of the samples '4'"):
        metric.distances(only_alga)


def test_it_is_weighted_unifrac(skbio):
    rng = np.random.default_rng(0)
    text, cost = random_tree(rng, 300)
    table = pd.DataFrame(rng.poisson(rng.gamma(0.1, 20, (150, 250))), columns=cost.columns[:250])
    node = skbio.TreeNode.read(io.StringIO(f"({text[:-1]}:0);"))
    expected = skbio.diversity.beta_diversity(
        "weighted_unifrac", table.to_numpy(), tree=node, taxa=list(table)
    )
    assert_allclose(Metric.from_tree(text).distances(table), expected.data, 1e-12)


def test_a_long_line_and_its_square():
    rng = np.random.default_rng(0)
    points, x = rng.normal(size=6000), rng.gamma(0.3, size=(3, 6000))
    found = Metric.from_coordinates(points).distances(x)
    assert_allclose(found[0, 1:], [wasserstein_distance(points, points, x[0], y) for y in x[1:]])
    # A shift of a whole histogram costs the square of the shift.
    shifted = [np.roll(np.pad(x[0], (0, 20)), k) for k in (0, 3, 20)]
    squared = Metric.from_coordinates(1e6 + np.arange(6020), squared=True)
    assert_allclose(squared.distances(shifted), squareform([9, 400, 289]))


def test_a_far_point_does_not_swamp_the_near_ones():
    for far in (-1e15, 1e15):
        metric = Metric.from_coordinates([0, 1, 2, 3, far])
        assert_allclose(metric.distances([1, 2, 3, 1, 0], [1, 3, 2, 1, 0]), 1 / 7)


def test_squared_costs_in_a_plane():
    rng = np.random.default_rng(0)
    points, x = rng.normal(size=(9, 2)), rng.integers(1, 9, (4, 9))
    expected = bayesda.pairwise_emd(x, None, ((points[:, None] - points) ** 2).sum(axis=2))
    assert_allclose(Metric.from_coordinates(points, squared=True).distances(x), expected)
    with pytest.raises(ValueError, match="5,001 bins is past that limit"):
        Metric.from_coordinates(np.zeros((5001, 2)), squared=True)


@pytest.mark.parametrize("seed", range(12))
def test_only_a_true_tree_is_recognised(seed):
    rng = np.random.default_rng(seed)
    cost = random_tree(rng, 5 + 4 * seed)[1].to_numpy()
    x = rng.integers(0, 3, (5, len(cost))) + np.eye(5, len(cost))
    nudged, one_way = cost.copy(), cost.copy()
    i, j = np.unravel_index(cost.argmax(), cost.shape)
    nudged[i, j] = nudged[j, i] = one_way[i, j] = cost[i, j] * (1 + 1e-9)
    others = nudged, one_way, cost + np.eye(len(cost)), np.sqrt(cost), random_metric(rng, len(cost))
    assert "a tree" in repr(Metric(cost))
    assert not any("formula" in repr(Metric(other)) for other in others[1:])
    for matrix in (cost, *others):
        assert_array_equal(Metric(matrix).ground_cost, matrix)
        assert_allclose(Metric(matrix).distances(x), bayesda.pairwise_emd(x, None, matrix), 1e-11)


@pytest.mark.parametrize("squared", [False, True])
def test_search_on_a_line_equals_a_scan(squared):
    rng = np.random.default_rng(0)
    peaks = np.exp(-((np.arange(40) - rng.uniform(0, 40, (2000, 1))) ** 2) / 8)
    x = rng.multinomial(6, shares(peaks))  # So few counts make many ties.
    metric = Metric.from_coordinates(np.arange(40) * 1e60, squared)
    index = metric.index(x[:1800]).add(x[1800:1990]).add(x[1990:]).remove(np.arange(0, 2000, 7))
    among = rng.random(2000) < 0.5
    for queries in (x[:1], x[:300]):
        scan = np.where(index.live, metric.distances(queries, x), np.inf)
        order = np.argsort(scan, kind="stable")
        for k in (1, 10, 700):
            rows, distances = index.nearest(queries, k)
            assert_array_equal(rows, order[:, :k])
            assert_array_equal(distances, np.sort(scan)[:, :k])
        kept = np.argsort(np.where(among, scan, np.inf), kind="stable")
        assert_array_equal(index.nearest(queries, 5, among=among)[0], kept[:, :5])
        radius = np.sort(scan[0])[30]
        for found, line, ranked in zip(
            index.nearest(queries, radius=radius)[0], scan, order, strict=True
        ):
            assert_array_equal(found, ranked[: np.sum(line <= radius)])


@pytest.mark.slow
def test_a_tree_too_wide_for_a_matrix(tmp_path):
    metric = Metric.from_tree(balanced(17))
    names = ["t0", "t1", "t2", f"t{2**17 - 1}"]
    table = pd.DataFrame(np.eye(4), names, names)
    expected = squareform([2, 4, 34, 4, 34, 34])
    metric.save(tmp_path / "metric")
    metric.index(table).save(tmp_path / "index")
    assert_array_equal(bayesda.load(tmp_path / "metric").distances(table), expected)
    assert_array_equal(
        bayesda.load_index(tmp_path / "index").nearest(table, 4)[1], np.sort(expected)
    )
    assert metric.transport_plan(table.iloc[0], table.iloc[3]).to_numpy().tolist() == [
        [names[0], names[3], 1, 34]
    ]
    rows = sparse.csr_array((np.ones(4), (range(4), [0, 1, 2, 2**17 - 1]))).toarray()
    assert_array_equal(jax.jit(metric.distances)(rows), expected)
    with pytest.raises(ValueError, match="past its limit of 5,000"):
        metric.distances(table, solver="sinkhorn")


def test_a_deep_tree_needs_no_recursion():
    text = "(" * 5000 + "t:1" + "".join(f",t{k}:1):1" for k in range(5000)) + ";"
    table = pd.DataFrame(np.eye(2), columns=["t", "t4999"])
    assert Metric.from_tree(text).distances(table)[0, 1] == 5001


def test_a_damaged_tree_is_refused(tmp_path):
    from bayesda._base.archive import read_archive, write_archive

    Metric.from_tree(TREE).save(tmp_path / "metric")
    header, arrays = read_archive(tmp_path / "metric", "metric")
    write_archive(tmp_path / "bad", "metric", header, arrays | {"tree/nodes": np.arange(5) * 9})
    with pytest.raises(ValueError, match="damaged"):
        bayesda.load(tmp_path / "bad")


def test_dask_on_a_tree():
    dd = pytest.importorskip("dask.dataframe")
    text, cost = random_tree(np.random.default_rng(0), 30)
    x = np.random.default_rng(1).integers(1, 9, (40, 25))
    table, metric = pd.DataFrame(x, columns=cost.columns[:25]), Metric.from_tree(text)
    parts = dd.from_pandas(table, npartitions=3)
    assert_array_equal(metric.distances(parts).compute(), metric.distances(table))
    assert_array_equal(metric.nearest(table, parts, 3), metric.nearest(table, table, 3))
    assert_allclose(metric.embed(parts).compute(), metric.embed(table), atol=1e-12)


GRID = np.indices((7, 7)).reshape(2, -1).T
OWN = {
    "line": lambda: Metric.from_coordinates(np.arange(49) ** 1.5),
    "squared line": lambda: Metric.from_coordinates(np.arange(49), squared=True),
    "grid": lambda: Metric.from_coordinates(GRID),
    "squared grid": lambda: Metric.from_coordinates(GRID, squared=True),
    "grid's matrix": lambda: Metric(cdist(GRID, GRID, "cityblock")),
    "tree": lambda: Metric.from_tree(random_tree(np.random.default_rng(0), 49)[0]),
    "rounded tree": lambda: Metric(
        random_tree(np.random.default_rng(0), 49)[1].to_numpy().round(3)
    ),
}


@pytest.mark.parametrize("name", OWN)
def test_vectors_keep_the_shape(name):
    """Each row is its own mirror image, so all have the same centre of mass on the grid."""
    x = np.random.default_rng(0).gamma(0.3, size=(60, 49))
    x, metric = x + x[:, ::-1], OWN[name]()
    vectors = metric.embed(x)
    assert spearmanr(pdist(vectors), squareform(metric.distances(x), checks=False))[0] > 0.9
    assert_allclose(metric.embed(x[:2], 3), vectors[:2, :3], atol=1e-12)
    assert_allclose(metric.embed(sparse.csr_array(x)), vectors, atol=1e-10)
    assert_allclose(jax.jit(metric.embed)(x), vectors, atol=1e-4)
    slope = jax.grad(lambda row: metric.embed(row)[0, 0])(np.eye(49)[3])
    assert np.isfinite(slope).all()


@pytest.mark.slow
def test_vectors_on_many_bins():
    rng = np.random.default_rng(0)
    grid = np.indices((36, 36)).reshape(2, -1).T
    x = rng.gamma(0.01, size=(30, len(grid)))
    for metric in (Metric.from_coordinates(grid), Metric.from_tree(random_tree(rng, len(grid))[0])):
        assert spearmanr(pdist(metric.embed(x)), squareform(metric.distances(x)))[0] > 0.9


def test_vectors_of_dense_rows_in_a_cube():
    metric = Metric.from_coordinates(np.indices((5, 5, 5)).reshape(3, -1).T)
    x = np.random.default_rng(7).gamma(1, size=(40, 125))
    assert spearmanr(pdist(metric.embed(x)), squareform(metric.distances(x)))[0] > 0.9


def test_word_vectors_are_their_own_axes():
    rng = np.random.default_rng(0)
    points, x = rng.normal(size=(30, 5)), rng.random((4, 30))
    assert_allclose(Metric.from_coordinates(points).embed(x), shares(x) @ points)


def peaks(rng, rows, bins):
    cells = np.repeat(np.arange(rows), 6), rng.integers(bins, size=6 * rows)
    return sparse.csr_array((rng.integers(1, 9, 6 * rows).astype(float), cells), (rows, bins))


def test_sparse_rows_on_a_long_line_take_little_memory():
    rng = np.random.default_rng(0)
    points, x = rng.normal(size=200_000), peaks(rng, 300, 200_000)
    metric = Metric.from_coordinates(points)
    tracemalloc.start()
    found = metric.distances(x)
    rows, nearest = metric.nearest(x, x, 5)
    metric.embed(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28  # Listing each row's edges would take over 600 MB.
    for i, j in rng.integers(300, size=(30, 2)):
        a, b = x[[i]], x[[j]]
        expected = wasserstein_distance(points[a.indices], points[b.indices], a.data, b.data)
        assert_allclose(found[i, j], expected, rtol=1e-12)
    assert not found.diagonal().any()
    assert_array_equal(nearest, np.take_along_axis(found, rows, axis=1))
    assert_array_equal(nearest, np.sort(found)[:, :5])
    assert_array_equal(metric.paired(x[:100], x[100:200]), found.diagonal(100)[:100])


def test_sparse_rows_on_a_deep_tree():
    rng = np.random.default_rng(1)
    text, below, lengths = "t0", [], []
    for k in range(1, 4500, 3):  # a ladder, with three tips at each rung
        w = rng.integers(0, 9, 7) / 4
        text = f"((t{k}:{w[0]},(t{k + 1}:{w[1]},t{k + 2}:{w[2]}):{w[3]}):{w[4]},{text}:{w[5]})"
        below += [(k, k + 1), (k + 1, k + 2), (k + 2, k + 3), (k + 1, k + 3), (k, k + 3), (0, k)]
        lengths += list(w[:6])
    x = peaks(rng, 20, 4501).toarray()
    sums = np.cumsum(np.insert(shares(x), 0, 0, axis=1), axis=1)
    first, last = np.transpose(below)
    expected = pdist((sums[:, last] - sums[:, first]) * lengths, "cityblock")
    found = Metric.from_tree(text + ";").distances(pd.DataFrame(x).add_prefix("t"))
    assert_allclose(squareform(found), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("text", "tips", "cost"),
    [
        ("((Ross's_gull:1,tern:2,Sabine's_gull:2):3,auk:1);", ("Ross's_gull", "tern"), 3),
        ("((s__[Eubacterium]_rectale:1,g__[Dorea]:2):1,c:4);", ("s__[Eubacterium]_rectale",), 3),
        ("(([Clostridium]_x:1,5'UTR:2):1,c:4);", ("[Clostridium]_x", "5'UTR"), 3),
        ("((oak:[&rate=0.9]1,elm[a, b]:[&r={1,2}]2):[&rate=1.0]3,fir:4);", ("oak", "elm"), 3),
        ("((oak:1.,elm:\n2):3,fir:4); [end]\n", ("oak", "elm"), 3),
        ("((oak:1,elm:1):-1.1e-13,fir:1);", ("oak", "elm"), 2),
        ("((a:1,b:2)'k__One',(c:4,d:1)'k__Two':2);", ("a", "b"), 3),
    ],
)
def test_names_stay_whole_and_valid_trees_are_read(text, tips, cost, tmp_path):
    (tmp_path / "t.nwk").write_text(text)
    metric = Metric.from_tree(tmp_path / "t.nwk")
    assert (metric.bins[: len(tips)], metric.ground_cost[0, 1]) == (tips, cost)


def written(rng, depth, nodes):
    """Write a random subtree, and list each node's children, length and name in postorder."""

    def gap():
        return rng.choice(["", "", " ", "\n", " [a (b), c: 'd;] ", "[&x=1]"])

    parts = [written(rng, depth - 1, nodes) for _ in range(rng.integers(depth > 3, depth + 1))]
    name = "n" + "".join(rng.choice(list("ab_'é.|- (),:;[]\t"), rng.integers(4))) + str(len(nodes))
    is_bare = not set(name) & set("(),:;[]\t") and rng.random() < 0.7
    label = name if is_bare else "'" + name.replace("'", "''") + "'"
    length = float(rng.random())
    nodes.append(([number for _, number in parts], length, name))
    clade = "(" + ",".join(text for text, _ in parts) + ")" if parts else ""
    return f"{gap()}{clade}{gap()}{label}{gap()}:{gap()}{length!r}{gap()}", len(nodes) - 1


def test_random_trees_survive_a_round_trip_and_damage_loses_no_node():
    rng = np.random.default_rng(0)
    for _ in range(200):
        nodes = []
        text = written(rng, 4, nodes)[0] + ";"
        parents, lengths, names = phylogeny.parse(text)
        children = [np.flatnonzero(parents[:-1] == k).tolist() for k in range(len(parents))]
        assert list(zip(children, lengths, names, strict=True)) == nodes
        plain = random_tree(rng, 6)[0]
        at = rng.integers(len(plain) - 1)
        damaged = plain[:at] + rng.choice(list("'\"[](),:; x")) + plain[at + rng.integers(2) :]
        with contextlib.suppress(ValueError):
            assert len(phylogeny.parse(damaged)[0]) == damaged.count(",") + damaged.count(")") + 1


def test_the_newick_pattern_has_no_possessive_group():
    """Python 3.11.2, which Debian 12 has, raises SystemError on those."""
    assert not re.search(r"\)[*+?]\+", phylogeny._NODE.pattern)
