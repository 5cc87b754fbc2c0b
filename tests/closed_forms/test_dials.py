"""The default's two dials, and the flat cost at the end of one of them."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_metric, linprog_emd, shares, survey_like
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr

import bayesda

TABLE, SITES = survey_like(200)
GUILD = dict(zip(TABLE.columns, np.arange(24) % 4, strict=True))


def dials(fit):
    return fit.options.get("plain_shares", float(fit.scale == "shares")), fit.options["strength"]


def textures(rows, directions, bins=40, noise=0.1):
    """Deep counts in bins of one size, which vary in only so many directions."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(directions, bins)) / np.sqrt(directions)
    logs = 0.7 * rng.normal(size=(rows, directions)) @ loadings + rng.normal(0, noise, (rows, bins))
    return rng.multinomial(3000, shares(np.exp(logs)))


@pytest.fixture(scope="module")
def flat():
    return bayesda.fit(TABLE)


def test_topics_get_plain_shares_and_the_whole_cost_of_profiles(words):
    fit, profiles = bayesda.fit(words), bayesda.fit(words, "profiles")
    assert dials(fit) == (1, 1)
    assert_array_equal(fit.affinity, profiles.affinity)
    mean = profiles.ground_cost[np.triu_indices(20, 1)].mean()
    assert_allclose(fit.ground_cost, profiles.ground_cost / mean)
    assert "full strength" in fit.reason


def test_dead_topics_do_not_bring_in_log_ratios(words):
    smoothed = shares(np.pad(words.to_numpy(), ((0, 0), (0, 30))) + 0.002)
    with pytest.warns(bayesda.BayesdaWarning, match="duplicate each other"):
        assert bayesda.fit(smoothed).scale == "shares"


def test_rows_that_vary_in_few_directions_get_l1():
    x = textures(300, 3)
    fit = bayesda.fit(x)
    assert "the affinities play no part in the distance" in fit.reason
    assert_allclose(fit.distances(x), cdist(shares(x), shares(x), "cityblock") / 2, atol=1e-14)
    assert_array_equal(fit.affinity, bayesda.fit(x, "correlation").affinity)


def test_a_weakened_cost_is_the_documented_mean_and_a_metric():
    x = textures(300, 14)
    fit = bayesda.fit(x)
    strength, moves = fit.options["strength"], 1 - np.eye(40)
    assert 0.1 < strength < 0.9
    learned = -np.log(fit.affinity)
    expected = strength * learned / (learned.sum() / moves.sum()) + (1 - strength) * moves
    assert_allclose(fit.ground_cost, expected, atol=1e-12)
    assert_metric(fit.ground_cost)
    assert f"{strength:.0%} of its full strength" in fit.reason


def test_the_distance_changes_smoothly_from_even_bins_to_uneven_ones(words):
    x, path = words.to_numpy() + 0.05, []
    for steepness in np.linspace(0, 9, 46):
        table = x * np.exp(-steepness * np.linspace(0, 1, 20))
        fit = bayesda.fit(table)
        path.append((*dials(fit), *fit.distances(table[:1], table[1:30])[0]))
    assert path[0][:2] == (1, 1)
    assert max(path[-1][:2]) < 0.7
    assert np.abs(np.diff(path, axis=0)).max() < 0.12


@pytest.mark.filterwarnings("ignore:the samples")
@pytest.mark.parametrize("x", [textures(100, 20), TABLE.to_numpy()[:100]], ids=["even", "uneven"])
@pytest.mark.parametrize(("rows", "counts"), [(1, 1), (150, 1), (20, 3)])
def test_shallow_rows_do_not_decide_the_dials(x, rows, counts):
    bins = x.shape[1]
    shallow = np.random.default_rng(0).multinomial(counts, np.full(bins, 1 / bins), rows)
    before, after = bayesda.fit(x), bayesda.fit(np.vstack([x, shallow]))
    assert_allclose(dials(after), dials(before), atol=0.02)
    if rows == 1:
        upper = np.triu_indices(100, 1)
        assert spearmanr(before.distances(x)[upper], after.distances(x)[upper])[0] > 0.99


def test_nor_does_one_deep_row_that_is_unlike_the_rest():
    x = textures(100, 20)
    odd = np.ones((1, 40)) + 5000 * np.eye(40)[:1]
    assert_allclose(dials(bayesda.fit(np.vstack([x, odd]))), dials(bayesda.fit(x)), atol=1e-6)


def test_the_dials_ignore_the_unit_of_each_row():
    x = textures(100, 14) * np.geomspace(1, 10, 40)
    units = np.random.default_rng(0).lognormal(0, 5, (100, 1))
    assert_allclose(dials(bayesda.fit(x * units)), dials(bayesda.fit(x)))


def test_each_resample_sets_its_own_dials(tmp_path):
    x = textures(150, 14) * np.geomspace(1, 10, 40)
    fit = bayesda.fit(x, resamples=10)
    fit.save(tmp_path / "m")
    with np.load(tmp_path / "m") as arrays:
        for name in ("draws/strength", "draws/scale/plain_shares"):
            assert len(np.unique(arrays[name])) == 10
    again = bayesda.load(tmp_path / "m")
    assert_array_equal(again.distance_draws(x[:3]), fit.distance_draws(x[:3]))


def test_a_flat_cost_is_l1_on_every_path(flat, tmp_path):
    masses = flat.transform(TABLE).to_numpy()
    expected = cdist(masses, masses, "cityblock") / 2
    assert_array_equal(flat.ground_cost, 1 - np.eye(24))
    flat.save(tmp_path / "fit")
    flat.metric.save(tmp_path / "metric")
    flat.index(TABLE).save(tmp_path / "index")
    for model in (flat, bayesda.load(tmp_path / "fit"), bayesda.load(tmp_path / "metric")):
        assert_allclose(model.distances(TABLE), expected, atol=1e-14)
    rows, _ = bayesda.load_index(tmp_path / "index").nearest(TABLE, 5)
    assert_array_equal(rows, np.argsort(expected, kind="stable")[:, :5])
    assert_allclose(jax.jit(flat.distances)(TABLE.to_numpy()[:9]), expected[:9, :9], atol=1e-5)


def test_vectors_follow_a_flat_cost(flat):
    vectors = flat.embed(TABLE)
    assert spearmanr(pdist(vectors), pdist(flat.transform(TABLE), "cityblock"))[0] > 0.95
    assert_allclose(flat.embed(sparse.csr_array(TABLE.to_numpy())), vectors, atol=1e-12)
    assert_allclose(jax.jit(flat.embed)(TABLE.to_numpy()), vectors, atol=1e-5)


def test_a_flat_plan_moves_mass_between_related_bins(flat, tmp_path):
    a, b = flat.transform(TABLE[:2]).to_numpy()
    learned = bayesda.ground_cost(flat.to_frame())
    least = linprog_emd(a, b, learned.to_numpy())
    flat.index(TABLE).save(tmp_path / "index")
    for plan in (
        flat.transport_plan(TABLE.iloc[0], TABLE.iloc[1]),
        bayesda.load_index(tmp_path / "index").transport_plan(0, 1),
    ):
        assert_allclose(plan["cost"].sum(), np.abs(a - b).sum() / 2)
        paid = [move.mass * learned.at[move.source, move.target] for move in plan.itertuples()]
        assert_allclose(sum(paid), least)
    traced = jax.jit(flat.transport_plan)(*TABLE.to_numpy()[:2])
    assert_allclose(np.sum(traced * learned.to_numpy()), least, rtol=1e-4)


def test_the_affinities_still_find_the_groups_under_a_flat_cost(flat):
    guilds = [{GUILD[name] for name in bins} for bins in flat.groups()["bins"]]
    assert sorted(map(sorted, guilds)) == [[0], [1], [2], [3]]


def test_evaluate_names_a_setting_that_gives_the_score_it_quotes():
    dominant = TABLE.idxmax(axis=1)
    result = bayesda.evaluate(TABLE, dominant)
    assert "method='constant' with scale='shares'" in result.verdict
    assert "beyond the noise" in result.verdict
    fits = {}
    for name in result.settings.index:
        method, scale = name.split(" on ")
        fits[name] = bayesda.fit(TABLE, method, scale=scale)
    again = bayesda.evaluate(TABLE, dominant, fits)
    assert_allclose(again.scores["mean_average_precision"][:6], result.settings)
    assert again.settings.empty


def test_evaluate_names_no_setting_for_shuffled_labels():
    for seed in range(3):
        labels = np.random.default_rng(seed).permutation(SITES[:60])
        assert "settings" not in bayesda.evaluate(TABLE[:60], labels).verdict


def test_a_flat_cost_on_shares_scores_just_as_l1_does(words, themes):
    """Many of these rows have no bin in common, and only rounding would tell them apart."""
    scores = bayesda.evaluate(words, themes, bayesda.fit(words, "constant")).scores
    assert_allclose(scores.loc["learned"], scores.loc["L1"], atol=1e-12)


def test_two_rare_bins_that_share_one_row_are_not_the_closest():
    x = np.pad(bayesda.synthetic_table(600)[0].to_numpy(), ((0, 0), (0, 2)))
    x[0, -2:], x[1, -2], x[2, -1] = 12, 1, 1
    assert bayesda.fit(x, "profiles").pairs(top=1)["support"].item() == 1
    assert bayesda.fit(x).pairs(top=20)["support"].min() > 5
