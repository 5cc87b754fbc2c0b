"""Vectors, and tables that are too wide for a matrix."""

import jax
import numpy as np
import ot
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_metric, shares
from scipy import sparse, stats
from scipy.spatial.distance import pdist, squareform

import bayesda
from bayesda import plots
from bayesda._metric.ground_costs import Coordinates

BINS, THEMES = 640, 4


def documents(rows, uneven, seed=0):
    """Each row draws mostly on one theme's bins."""
    rng, kind = np.random.default_rng(seed), np.arange(rows) % THEMES
    rates = np.where(np.arange(BINS) % THEMES == kind[:, None], 0.9, 0.1)
    rates = rates * (1 + uneven * 300 / np.arange(1, BINS + 1))
    return pd.DataFrame(rng.poisson(rates), columns=[f"w{k}" for k in range(BINS)]), kind


@pytest.fixture(scope="module", params=["shares", "log-ratios"])
def case(request):
    table, kind = documents(120, request.param != "shares")
    fit = bayesda.fit(table, resamples=8)
    assert (fit.method, fit.options["scale"]) == ("coordinates", request.param)
    return fit, table, kind


def test_the_directions_are_the_correlations_eigenvectors():
    table, _ = documents(400, False)
    fit, support = bayesda.fit(table, dimensions=3, method="coordinates"), (table > 0).sum()
    trust = np.sqrt(support / (support + 5)).to_numpy()
    values, vectors = np.linalg.eigh(np.corrcoef(shares(table).T) * np.outer(trust, trust))
    points = vectors[:, -3:] * (values[-3:] - values[-33])
    points *= trust[:, None] / np.linalg.norm(points, axis=1, keepdims=True)
    assert_allclose(pdist(fit.embed(np.eye(BINS))) * np.sqrt(2.02), pdist(points), atol=0.01)
    assert bayesda.fit(table).options["dimensions"] == THEMES - 1


@pytest.mark.slow
def test_distances_need_no_matrix_but_equal_its(case, monkeypatch):
    fit, table, _ = case
    with monkeypatch.context() as patch:
        patch.setattr(Coordinates, "matrix", property(pytest.fail), raising=False)
        found, moves = fit.distances(table[:4]), fit.transport_plan(table.iloc[0], table.iloc[1])
        repr(fit), fit.embed(table), fit.nearest(table[:1], table[:20])
    rows, cost = fit.transform(table[:4]).to_numpy(), np.array(fit.ground_cost)
    assert_allclose(
        found, [[ot.emd2(a.copy(), b.copy(), cost) for b in rows] for a in rows], atol=1e-9
    )
    assert_allclose(moves["cost"].sum(), found[0, 1])
    assert_allclose(fit.affinity, np.exp(-cost))
    assert_metric(cost[:60, :60])
    assert (pdist(fit.embed(table[:4])) <= squareform(found)).all()


@pytest.mark.slow
def test_search_is_exact_and_survives_saving(case, tmp_path):
    fit, table, _ = case
    full = fit.distances(table[:3], table)
    fit.save(tmp_path / "model")
    bayesda.load(tmp_path / "model").index(sparse.csr_array(table.to_numpy())).save(
        tmp_path / "index"
    )
    rows, distances = bayesda.load_index(tmp_path / "index").nearest(table[:3], 5)
    assert_array_equal(rows, np.argsort(full, kind="stable")[:, :5])
    assert_allclose(distances, np.sort(full)[:, :5], atol=1e-12)
    assert bayesda.load(tmp_path / "model").pairs(top=5).equals(fit.pairs(top=5))


@pytest.mark.slow
def test_pairs_groups_and_draws(case):
    fit, table, _ = case
    top, everything = fit.pairs(top=30), fit.pairs()
    pd.testing.assert_frame_equal(top, everything[:30])
    passing = fit.pairs(max_q=0.05)
    assert len(passing) == (everything["q_value"] <= 0.05).sum() > 100
    themes = passing[["bin", "other"]].map(lambda name: int(name[1:]) % THEMES)
    assert (themes["bin"] == themes["other"]).mean() > 0.9
    assert all(len({int(x[1:]) % THEMES for x in group}) == 1 for group in fit.groups()["bins"][:2])
    assert_allclose(fit.distance_draws(table[:2]).mean(axis=0), fit.distances(table[:2]), rtol=0.2)
    assert fit.posterior["posterior"]["affinity"].shape == (1, 8, 100, 100)
    assert "100 commonest" in plots.affinity(fit, Figure().subplots()).get_title("right")


def test_a_shuffled_wide_table_has_no_pairs():
    table = np.random.default_rng(0).permuted(documents(120, True)[0], axis=0)
    assert bayesda.fit(table, resamples=2).pairs(max_q=0.05).empty


def test_every_kind_of_table_gives_the_same_vectors(case):
    fit, table, _ = case
    x, expected = table.to_numpy(), fit.embed(table)
    array = pytest.importorskip("dask.array").from_array(x, (50, -1))
    for kind in (sparse.coo_matrix(x), array):
        assert_allclose(bayesda.fit(kind).embed(kind), expected, atol=1e-8)
    weights = np.arange(len(x)) % 3
    assert_allclose(
        bayesda.fit(x, sample_weight=weights).embed(x),
        bayesda.fit(np.repeat(x, weights, axis=0)).embed(x),
        atol=1e-8,
    )


@pytest.mark.filterwarnings("ignore:no row uses")
@pytest.mark.slow
def test_fifty_thousand_bins():
    table = sparse.random_array((60, 50_000), density=1e-3, rng=0, format="csr")
    fit = bayesda.fit(table)
    rows, distances = fit.nearest(table[:2], table, 3)
    assert_allclose(distances, np.sort(fit.distances(table[:2], table))[:, :3])
    assert (list(rows[:, 0]), len(fit.embed(table))) == ([0, 1], 60)
    with pytest.raises(ValueError, match="past the limit of 65,000"):
        bayesda.fit(sparse.eye_array(2, 65_001))
    with pytest.raises(ValueError, match=r"limit of 5,000 .* method='auto' takes 65,000"):
        bayesda.fit(table, "em")


@pytest.mark.slow
def test_tuning_and_the_report_on_a_wide_table(cli):
    table, kind = documents(40, False)
    assert len(bayesda.fit(table, labels=kind).options["tuning"]["scores"]) == 6
    table.assign(label=kind).to_csv("t.csv")
    assert cli("report", "t.csv", "--resamples", 4, "-o", "r.html")[0] == 0


def test_vectors_of_a_matrix_follow_its_distances(cli, model, words):
    vectors, exact = model.embed(words), squareform(model.distances(words))
    assert stats.spearmanr(pdist(vectors), exact).statistic > 0.95
    assert_allclose(jax.jit(model.embed)(words.to_numpy()), vectors, atol=1e-5)
    assert_allclose(
        bayesda.DirichletAggregation("em", output="vectors").fit_transform(words), vectors
    )
    model.save("m")
    words.to_csv("t.csv")
    cli("embed", "m", "t.csv", "-o", "v.npy")
    cli("embed", "m", "t.csv", "--dimensions", 2, "-o", "v.csv")
    assert_allclose(np.load("v.npy"), vectors, atol=1e-14)
    assert_allclose(pd.read_csv("v.csv", index_col=0), vectors[:, :2], atol=1e-14)
