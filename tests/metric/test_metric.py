"""A metric from a cost of the user's own."""

import io
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import KINDS, LINE, linprog_emd, random_metric, random_problem, shares, survey_like
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.base import clone

import bayesda
from bayesda import Metric

TABLE, SITES = survey_like(40, 8)
POINTS = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 3)), TABLE.columns)
COST = pd.DataFrame(cdist(POINTS, POINTS), TABLE.columns, TABLE.columns)
ONE_WAY = COST + np.triu(np.ones((8, 8)), 1)


def small_counts(rng, rows, bins):
    """With zeros, ties and duplicate rows."""
    x = rng.poisson(0.7, (rows, bins)) + np.eye(bins, dtype=int)[rng.integers(bins, size=rows)]
    return np.vstack([x, x[:3]])


def assert_is_a_scan(found, full, k):
    order = np.argsort(full, axis=1, kind="stable")[:, :k]
    assert_array_equal(found[0], order)
    assert_array_equal(found[1], np.take_along_axis(full, order, axis=1))


def test_under_a_trees_path_lengths_it_is_weighted_unifrac(skbio):
    rng, clades = np.random.default_rng(1), list(TABLE.columns)
    while len(clades) > 1:
        a, b = (clades.pop(rng.integers(len(clades))) for _ in range(2))
        clades.append(f"({a}:{rng.uniform(0.1, 2):.3f},{b}:{rng.uniform(0.1, 2):.3f})")
    tree = skbio.TreeNode.read(io.StringIO(clades[0] + ";"))
    expected = skbio.diversity.beta_diversity(
        "weighted_unifrac", TABLE.to_numpy(), taxa=list(TABLE.columns), tree=tree
    )
    assert_allclose(Metric(tree.cophenet()).distances(TABLE), expected.data, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("dimensions", [1, 3, 300])
def test_under_word_vectors_it_is_pots(dimensions):
    rng = np.random.default_rng(dimensions)
    vectors = rng.normal(size=(400, dimensions)).astype(np.float32) + 50
    vectors[1] = vectors[0]
    documents = rng.poisson(0.3 / np.arange(1, 401) ** 0.2, (60, 400))
    metric, cost, rows = (
        Metric.from_coordinates(vectors),
        cdist(vectors, vectors),
        shares(documents),
    )
    full = metric.distances(sparse.csr_array(documents[:4]), documents)
    assert_allclose(full, [[ot.emd2(a, b, cost) for b in rows] for a in rows[:4]], atol=1e-9)
    assert_is_a_scan(metric.nearest(documents[:4], sparse.csr_array(documents), 5), full, 5)
    embedded = metric.embed(documents)
    if dimensions > 3:
        assert_allclose(embedded, rows @ vectors, rtol=1e-12)
    else:  # In so few dimensions, the mean point would be only the centre of mass.
        ours, of_centres = (cdist(x[:4], x).ravel() for x in (embedded, rows @ vectors))
        if dimensions == 1:
            assert spearmanr(ours, full.ravel())[0] > 0.9
        assert spearmanr(ours, full.ravel())[0] > spearmanr(of_centres, full.ravel())[0] + 0.05
    assert_allclose(metric.transport_plan(rows[0], rows[1])["cost"].sum(), full[0, 1])


@pytest.mark.parametrize("kind", [*KINDS, "squared", "negative", "huge"])
def test_search_equals_a_scan_under_any_cost(kind):
    rng = np.random.default_rng(len(kind))
    cost = random_problem(rng, kind, 7)[2]
    if kind in ("squared", "negative", "huge"):
        base = random_metric(rng, 7)
        cost = {"squared": base**2, "negative": base - 5, "huge": base * 1e60}[kind]
    metric, rows = Metric(cost), small_counts(rng, 150, 7)
    full = metric.distances(rows[:12], rows)
    unit = np.abs(cost[np.isfinite(cost)]).max()
    expected = [[linprog_emd(a, b, cost / unit) for b in rows[3:6]] for a in rows[:3]]
    assert_allclose(full[:3, 3:6] / unit, expected, atol=1e-9)
    assert_array_equal(metric.distances(rows[:12]), full[:, :12])
    assert_is_a_scan(metric.index(rows).nearest(rows[:12], 6), full, 6)
    assert_array_equal(metric.ground_cost, cost)
    radius = max(np.median(full[np.isfinite(full)]), 0)
    for hits, line in zip(metric.nearest(rows[:12], rows, radius=radius)[0], full, strict=True):
        assert_array_equal(np.sort(hits), np.flatnonzero(line <= radius))


@pytest.mark.slow
def test_half_a_million_bins(tmp_path):
    rng, bins = np.random.default_rng(0), 500_000
    points, held = rng.normal(size=(bins, 4)), rng.choice(bins, (50, 12), replace=False)
    held[0, 0], counts = bins - 1, rng.integers(1, 4, held.shape)
    rows = sparse.csr_array((counts.ravel(), held.ravel(), np.arange(51) * 12), (50, bins))
    Metric.from_coordinates(points).save(tmp_path / "metric")
    metric = bayesda.load(tmp_path / "metric")
    full, masses = metric.distances(rows[:2], rows), shares(counts)
    costs = [cdist(points[held[0]], points[x]) for x in held]
    assert_allclose(full[0], [ot.emd2(masses[0], *x) for x in zip(masses, costs, strict=True)])
    metric.index(rows).save(tmp_path / "index")
    assert_is_a_scan(bayesda.load_index(tmp_path / "index").nearest(rows[:2], 4), full, 4)
    with pytest.raises(ValueError, match="memory"):
        metric.ground_cost  # noqa: B018


def test_the_cost_is_copied_and_cannot_be_changed():
    metric = Metric(cost := LINE.copy())
    cost[:] = 9
    assert metric.distances([[1, 0, 0]], [[0, 0, 1]]) == 2
    with pytest.raises(ValueError, match="read-only"):
        metric.ground_cost[0, 1] = 5


def test_names_decide_the_order():
    expected = bayesda.pairwise_emd(TABLE.to_numpy(), None, COST.to_numpy())
    assert_allclose(Metric(COST.iloc[::-1]).distances(TABLE.iloc[:, ::-1]), expected, atol=1e-12)
    unnamed = Metric(COST.to_numpy())
    assert_allclose(unnamed.distances(TABLE, TABLE.iloc[:, ::-1]), expected, atol=1e-12)
    with pytest.raises(ValueError, match="taxon7"):
        Metric(COST).distances(TABLE.iloc[:, :-1])


@pytest.mark.parametrize("cost", [COST, ONE_WAY], ids=["symmetric", "one way"])
def test_it_survives_saving_and_pickling(cost, tmp_path):
    metric = Metric(cost)
    full = metric.distances(TABLE)
    metric.save(tmp_path / "metric")
    metric.index(TABLE).save(tmp_path / "index")
    for again in (bayesda.load(tmp_path / "metric"), pickle.loads(pickle.dumps(metric))):
        assert (type(again), again.bins) == (Metric, metric.bins)
        again.write_distances(tmp_path / "d.npy", TABLE)
        assert_array_equal(np.load(tmp_path / "d.npy"), full)
    assert_is_a_scan(bayesda.load_index(tmp_path / "index").nearest(TABLE, 3), full, 3)


def test_a_fits_metric_keeps_its_pool_and_scale(tmp_path):
    fit = bayesda.fit(TABLE, scale="log-ratios", top=5)
    fit.metric.save(tmp_path / "metric")
    metric = bayesda.load(tmp_path / "metric")
    assert (type(fit.metric), metric.scale, metric.bins) == (Metric, "log-ratios", fit.bins)
    assert_array_equal(metric.distances(TABLE), fit.distances(TABLE))
    assert_array_equal(metric.embed(TABLE), fit.embed(TABLE))


@pytest.mark.slow
def test_it_traces():
    rows = TABLE.to_numpy()[:4]
    for metric in (Metric(ONE_WAY), Metric.from_coordinates(POINTS)):
        found = jax.jit(metric.distances)(jnp.asarray(rows))
        assert_allclose(found, metric.distances(rows), atol=1e-5)
    slope = jax.grad(lambda x: Metric(LINE).distances(x, [[0, 0, 1]])[0, 0])(jnp.ones((1, 3)))
    assert_allclose(slope, [[1 / 3, 0, -1 / 3]], atol=1e-6)
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda cost: Metric(cost).ground_cost)(LINE)


def test_compare_is_permanova_on_its_distances(skbio):
    metric = Metric(COST)
    matrix = skbio.DistanceMatrix(metric.distances(TABLE))
    expected = skbio.stats.distance.permanova(matrix, SITES.to_numpy(), permutations=0)
    assert_allclose(metric.compare(TABLE, SITES).statistic, expected["test statistic"])


def test_the_estimator_and_evaluate_take_one():
    metric = Metric(COST)
    step = clone(bayesda.DirichletAggregation(metric=metric))
    assert_array_equal(step.fit_transform(TABLE), metric.distances(TABLE))
    with pytest.raises(ValueError, match="nothing is learned"):
        step.set_params(top=3).fit(TABLE)
    own = {"matrix": metric.distances(TABLE)}
    scores = bayesda.evaluate(TABLE, SITES, {"mine": metric}, distances=own).scores
    assert_allclose(*scores.loc[["mine", "matrix"], "mean_average_precision"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Metric(np.ones((3, 4))), "must be square.*from_coordinates"),
        (lambda: Metric([[0, np.nan], [1, 0]]), r"cost\[0, 1\] is nan"),
        (lambda: Metric(COST.rename(index={"taxon0": "x"})), "same bins on both axes.*'x'"),
        (lambda: Metric(pd.DataFrame(LINE, [*"aab"], [*"aab"])), "'a'"),
        (lambda: Metric.from_coordinates(POINTS.where(POINTS < 1)), "of bin 'taxon2' is nan"),
        (lambda: Metric.from_coordinates(np.broadcast_to(0, (4_000_001, 2))), "4,000,000 bins"),
        (lambda: Metric(ONE_WAY).embed(TABLE), r"embed needs.*\[0, 1\] differs from its mirror"),
        (lambda: Metric(COST - 1).compare(TABLE, SITES), "compare needs.*is negative"),
        (lambda: Metric(COST + 1).ordinate(TABLE), "ordinate needs.*on the diagonal"),
        (lambda: bayesda.plots.dendrogram(Metric(COST)), "need a bayesda.Fit"),
        (lambda: bayesda.Index(TABLE, COST), r"Metric\(cost\).index\(rows\)"),
    ],
)
def test_a_refusal_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("cost", "flags"),
    [(COST, ()), (ONE_WAY, ()), pytest.param(POINTS, ["--coordinates"], marks=pytest.mark.slow)],
    ids=["costs", "one way", "coordinates"],
)
def test_the_commands_take_a_metric_file(cli, cost, flags):
    cost.to_csv("costs.csv")
    TABLE.iloc[:, ::-1].assign(site=SITES).to_csv("t.csv")
    assert cli("metric", "costs.csv", *flags, "-o", "m")[0] == 0
    expected = bayesda.pairwise_emd(TABLE, None, COST if flags else cost)
    found = pd.read_csv(io.StringIO(cli("distances", "m", "t.csv")[1]), sep="\t", index_col=0)
    assert_allclose(found, expected, atol=1e-9)
    for command in ("search m t.csv", "evaluate t.csv --label site --model m"):
        assert cli(*command.split())[0] == 0
    for command in ("embed m t.csv", "ordinate m t.csv", "compare m t.csv --label site"):
        code, _, said = cli(*command.split())
        assert ("mirror image" in said) == (cost is ONE_WAY) == bool(code)
    code, _, said = cli("export", "m")
    assert (code, "metric" in said) == (1, True)


@pytest.mark.parametrize(
    ("shape", "end"), [("", "\n"), ("4 2\n", " \n")], ids=["GloVe", "word2vec"]
)
def test_any_character_can_be_a_word(cli, tmp_path, shape, end):
    lines = ['" 0 0', ", 3 4", "nan -3.0 4e0", "007 0 1"]
    (tmp_path / "v.txt").write_text(shape + end.join(lines) + end)
    assert cli("metric", "v.txt", "--word-vectors", "-o", "m")[0] == 0
    metric = bayesda.load("m")
    assert metric.bins == ('"', ",", "nan", "007")
    assert_array_equal(metric.ground_cost[0], [0, 5, 5, 1])
