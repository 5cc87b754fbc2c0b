"""The scale of a row, and tuning with labels."""

import io

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_metric, linprog_emd, shares, survey_like
from scipy import sparse
from scipy.spatial.distance import cdist

import bayesda
from bayesda import plots
from bayesda._tables import histograms

SCALES = pytest.mark.parametrize("scale", ["roots", "log-ratios", "mixed"])
TABLE, SITES = survey_like(200)
X = TABLE.to_numpy(float)


def log_ratio_oracle(x):
    """docs/default.md's recipe, with masked arrays. Returns the masses and the correlations."""
    logs = ratios = np.ma.log(shares(x))
    for _ in range(4):
        n, centre = ratios.count(axis=0), ratios.mean(axis=0)
        scatter = n * ratios.var(axis=0)
        variance = (scatter + scatter.sum() / (n - 1).sum()) / n
        ratios = logs - np.ma.average(logs - centre, axis=1, weights=1 / variance)[:, None]
    scores = (ratios - centre) / np.sqrt(variance)
    masses = shares((np.ma.log(1 + np.exp(scores / 2)) * np.exp(ratios / 10)).filled(0))
    rho = np.corrcoef(masses.T)
    shared = np.maximum((rho**2).sum(axis=0) - 1 - (len(rho) - 1) / len(x), 0)
    return shares(masses * (shared + 0.1) ** 0.25), rho * np.sqrt(
        np.outer(n / (n + 5), n / (n + 5))
    )


def test_correlation_on_log_ratios_is_the_documented_recipe():
    fit, (masses, rho) = bayesda.fit(X, "correlation", scale="log-ratios"), log_ratio_oracle(X)
    assert_allclose(fit.transform(X), masses, atol=1e-12)
    assert_allclose(fit.ground_cost, (1 - rho) ** 0.25 * (1 - np.eye(len(rho))), atol=1e-10)
    expected = linprog_emd(masses[0], masses[1], fit.ground_cost)
    assert_allclose(fit.distances(X[:2])[0, 1], expected)


def test_the_mixed_scale_is_a_weighted_mean_and_can_be_undone():
    x = X[:, :12]
    fit = bayesda.fit(x)
    plain = fit.options["plain_shares"]
    assert 0.3 < plain < 0.9
    assert_allclose(fit.transform(x), plain * shares(x) + (1 - plain) * log_ratio_oracle(x)[0])
    assert_allclose(fit.barycentre(x[:1]), shares(x[:1])[0], rtol=1e-7)


def test_the_rule_and_what_overrides_it(words):
    def recipe(*arguments, **options):
        fit = bayesda.fit(*arguments, **options)
        return fit.method, fit.options["scale"]

    assert recipe(words) == ("auto", "shares")
    assert recipe(X, "moments") == ("moments", "shares")
    assert recipe(X, "moments", scale="auto") == ("moments", "mixed")
    assert recipe(X, scale="shares") == ("auto", "shares")
    assert recipe((X + 1) * np.geomspace(1, 1e-12, 24)) == ("auto", "log-ratios")
    for table in (words, TABLE):
        turned = bayesda.fit(table.to_numpy()[::-1, ::-1]).affinity[::-1, ::-1]
        assert_allclose(turned, bayesda.fit(table).affinity)
    with pytest.raises(ValueError, match="scale must be one of"):
        bayesda.fit(X, scale="logs")
    with pytest.raises(ValueError, match="'mixed' is not for a fit with coordinates"):
        bayesda.fit(X, "coordinates", scale="mixed")


def test_roots_and_the_constant_cost():
    roots = shares(np.cbrt(X[:9]))
    fit = bayesda.fit(X, "constant", scale="roots")
    assert_allclose(fit.distances(X[:9]), cdist(roots, roots, "cityblock") / 2, atol=1e-15)
    assert "equally far apart" in repr(fit)


def test_the_affinities_follow_what_varies_together_and_not_abundance():
    upper, fit = np.triu_indices(X.shape[1], 1), bayesda.fit(X)
    guild = np.arange(X.shape[1]) % 4
    together = (guild[:, None] == guild)[upper]
    assert np.corrcoef(fit.affinity[upper], together)[0, 1] > 0.7
    for seed in range(3):
        shuffled = bayesda.fit(np.random.default_rng(seed).permuted(X, axis=0))
        assert np.corrcoef(fit.affinity[upper], shuffled.affinity[upper])[0, 1] < 0.2


@SCALES
def test_a_scaled_distance_is_a_metric_on_histograms(scale):
    fit = bayesda.fit(X, scale=scale)
    rows = np.vstack([X[:25], X[0] * (1 + 1e-6 * np.arange(X.shape[1])), np.eye(X.shape[1])[:3]])
    assert_metric(distances := fit.distances(rows, rows.copy()))
    assert (distances + np.eye(len(rows)) > 0).all()
    assert_allclose(fit.distances(X[:5], 1e-9 * X[:5]).diagonal(), 0, atol=1e-14)


@SCALES
@pytest.mark.slow
def test_it_is_applied_once_on_every_path(scale, cli, tmp_path):
    fit = bayesda.fit(TABLE, scale=scale, top=15)
    expected = bayesda.pairwise_emd(fit.transform(TABLE[:40]), None, fit.ground_cost)
    rows = TABLE[:40]
    assert_allclose(found := fit.distances(rows), expected, atol=1e-14)
    order = np.argsort(found, kind="stable")
    fit.save("m")
    fit.index(rows).save("i")
    index = bayesda.load_index("i")
    assert_array_equal(bayesda.load("m").distances(rows), found)
    assert_array_equal(index.nearest(rows, 5), (order[:, :5], np.sort(found)[:, :5]))
    assert_array_equal(index.graph(3).data.reshape(-1, 4), np.sort(found)[:, :4])
    rows.to_csv("t.csv")
    assert_allclose(
        pd.read_table(io.StringIO(cli("distances", "m", "t.csv")[1]), index_col=0), found
    )
    cli("distances", "m", "t.csv", "-o", "d.npy")
    assert_array_equal(np.load("d.npy"), found)
    with jax.enable_x64(True):
        assert_allclose(jax.jit(fit.distances)(rows.to_numpy(float)), found, atol=1e-12)
        slope = jax.jit(jax.grad(lambda x: fit.distances(x, rows[5:7]).sum()))(X[:2])
    step = 1e-6 * X[:2] * np.random.default_rng(0).normal(size=X[:2].shape)
    up, down = (fit.distances(X[:2] + h, rows[5:7]).sum() for h in (step, -step))
    assert_allclose(np.sum(np.asarray(slope) * step), (up - down) / 2, rtol=1e-5)


@SCALES
def test_it_streams_stays_sparse_and_takes_weights(scale, monkeypatch):
    weights = np.arange(len(X)) % 3
    expected = bayesda.fit(np.repeat(X, weights, axis=0), scale=scale)
    monkeypatch.setattr(histograms, "_BLOCK_CELLS", 900)
    fit = bayesda.fit(sparse.csr_array(X), scale=scale, sample_weight=weights)
    assert_allclose(fit.affinity, expected.affinity)
    rows = fit.transform(sparse.csr_array(X))
    assert rows.nnz == np.count_nonzero(X) < X.size
    assert_allclose(rows.toarray(), expected.transform(X))


def test_a_bin_that_the_fit_never_saw_does_not_swamp_a_new_row():
    with pytest.warns(bayesda.BayesdaWarning, match="no row uses"):
        fit = bayesda.fit(TABLE.assign(new=0))
    rows = TABLE[:20].assign(new=0)
    assert 0 < fit.distances(rows[:1], rows[:1].assign(new=1)) < np.median(fit.distances(rows)) / 3


def test_plans_and_plots_name_the_scale():
    fit, (left, right) = bayesda.fit(TABLE), Figure().subplots(2)
    moves = fit.transport_plan(TABLE.iloc[0], TABLE.iloc[1])
    assert moves.attrs["scale"] == "mixed"
    assert_allclose(moves["cost"].sum(), fit.distances(TABLE[:2])[0, 1])
    plots.transport(fit, TABLE.iloc[0], TABLE.iloc[1], left)
    plots.samples(fit, TABLE[:30], ax=right)
    for text in (repr(moves), repr(fit), left.get_title(), right.get_title("left")):
        assert "mixed scale" in text


def test_tuning_finds_the_scale_that_the_labels_need():
    assert bayesda.fit(TABLE, labels=TABLE["taxon18"][::-1] > 2).options["scale"] != "shares"
    dominant = TABLE.idxmax(axis=1).rename("dominant")
    fit = bayesda.fit(TABLE, labels=dominant)
    assert fit.options["scale"] == "shares"
    scores = fit.options["tuning"]["scores"]
    assert len(scores) == 6
    default = bayesda.evaluate(TABLE, dominant).scores.at["learned", "mean_average_precision"]
    assert_allclose(scores["constant on mixed"], default)
    assert (
        f"{max(scores.values()) - default:.3f} above constant on mixed (the default)" in fit.reason
    )
    assert "'dominant'" in fit.reason


def test_tuning_keeps_a_learned_cost_only_where_it_helps(words, themes):
    assert bayesda.fit(words, labels=themes).ground_cost[0, 1:].std() > 0.1
    for seed in range(5):
        fit = bayesda.fit(TABLE[:80], labels=np.random.default_rng(seed).permutation(SITES[:80]))
        assert_array_equal(fit.ground_cost, 1 - np.eye(24))
        assert_array_equal(fit.affinity, bayesda.fit(TABLE[:80]).affinity)
        assert fit.scale == "mixed"
        assert "the affinities play no part" in fit.reason
        assert "no recipe beats chance" in fit.reason
    with pytest.raises(ValueError, match="labels are for choosing the method"):
        bayesda.fit(words, "em", labels=themes)


def test_evaluate_says_when_it_scores_the_labels_that_tuned(tmp_path):
    first = np.arange(len(TABLE)) < 100
    bayesda.fit(TABLE, labels=SITES.where(first)).save(tmp_path / "m")
    fit = bayesda.load(tmp_path / "m")
    assert "tuned" not in bayesda.evaluate(TABLE, SITES.where(~first), fit).verdict
    with pytest.warns(bayesda.BayesdaWarning, match="labels of 60 of these 160 rows"):
        assert "optimistic" in bayesda.evaluate(2 * TABLE.iloc[:39:-1, ::-1], SITES, fit).verdict


def test_the_command_shows_the_fit_a_label_only_when_told(cli):
    TABLE.assign(site=SITES).to_csv("t.csv")
    cli("fit", "t.csv", "--label", "site", "--scale", "roots", "-o", "m")
    assert {"scale": "roots", "tuning": None}.items() <= bayesda.load("m").options.items()
    assert (
        "cross-validation on 'site'"
        in cli("fit", "t.csv", "--label", "site", "--tune", "-o", "m")[1]
    )
    assert "optimistic" in cli("evaluate", "t.csv", "--label", "site", "--model", "m")[1]
    assert "--tune needs labels" in cli("fit", "t.csv", "--tune", "-o", "m")[2]


@pytest.mark.parametrize("topics", [10, 50])
def test_topics_are_known_when_one_class_dominates(topics):
    rng = np.random.default_rng(0)
    main = np.where(rng.random(900) < 2 / 3, 0, rng.integers(topics, size=900))
    x = rng.multinomial(60, shares(rng.gamma(1.5 / topics + 3 * np.eye(topics)[main])))
    fit = bayesda.fit(x)
    assert fit.scale == "shares"
    assert "shares can be compared" in fit.reason
