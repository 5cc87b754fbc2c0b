"""Draws for point methods, and the pairs and groups that pass."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from helpers import contents
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from oracles import survey_like
from scipy import stats

import bayesda
from bayesda import plots
from bayesda._tables.checks import as_histograms
from bayesda._tables.sampling import row_keys

TABLE = survey_like(200)[0]


@pytest.fixture(scope="module")
def fit():
    return bayesda.fit(TABLE, resamples=60)


def spread(fit, table=TABLE):
    return fit.distance_draws(table[:4], table[4:8]).std(axis=0).mean()


@pytest.mark.filterwarnings("ignore:.*does not suit")
@pytest.mark.parametrize("options", [{}, {"method": "em", "sharpen": False}])
def test_a_draw_is_the_whole_fit_of_a_resample(options):
    table = TABLE.iloc[:80, :8]
    fit = bayesda.fit(table, resamples=3, seed=5, scale="log-ratios", **options)
    rng = np.random.default_rng(np.random.SeedSequence(5).spawn(3)[2])
    rows = np.argsort(row_keys(as_histograms(table)))[rng.integers(80, size=80)]
    again = bayesda.fit(
        table.iloc[rows],
        scale="log-ratios",
        **options | {"method": fit.method},
    )
    *_, uncentred = fit._draws().metrics(fit)
    assert_allclose(uncentred.ground_cost, again.ground_cost, rtol=1e-5)
    distances = uncentred.distances(table[:5])
    assert_allclose(distances, again.distances(table[:5]), rtol=1e-5)
    assert_array_equal(fit.affinity, bayesda.fit(table, **options).affinity)


def test_the_draws_spread_as_new_tables_do(fit):
    fresh = [bayesda.fit(survey_like(200, seed=k)[0]) for k in range(1, 41)]
    distances = [x.distances(TABLE[:4], TABLE[4:8]) for x in fresh]
    assert_allclose(spread(fit), np.std(distances, axis=0).mean(), rtol=0.3)


def test_the_draws_are_saved_and_feed_everything(fit, tmp_path):
    fit.save(tmp_path / "m")
    loaded = bayesda.load(tmp_path / "m")
    assert_equal(contents(loaded), contents(fit))
    assert_array_equal(loaded.distance_draws(TABLE[:3]), fit.distance_draws(TABLE[:3]))
    pd.testing.assert_frame_equal(loaded.pairs(), fit.pairs())
    assert_allclose(fit.neighbour_probabilities(TABLE[:2], TABLE, 5, draws=9).sum(axis=1), 5)
    left, right = Figure().subplots(2)
    assert len(plots.intervals(fit, left).get_yticklabels()) == 20
    assert "6 bins" in plots.bin_map(fit, right).get_legend().get_texts()[0].get_text()


def test_copies_of_a_subject_add_no_certainty_when_resampled_together(fit):
    copies = pd.concat([TABLE] * 4, ignore_index=True)
    subject = pd.Series(np.arange(800) % 200)[::-1]
    grouped = bayesda.fit(copies, resamples=60, strata=subject)
    assert_allclose(spread(grouped), spread(fit), rtol=0.25)
    assert spread(bayesda.fit(copies, resamples=60)) < 0.7 * spread(fit)
    noise = np.tile(np.random.default_rng(0).permuted(TABLE, axis=0), (4, 1))
    assert bayesda.fit(noise, resamples=2, strata=subject[::-1]).pairs(max_q=0.05).empty


def test_support_counts_the_rows_that_hold_both_bins():
    table = survey_like(40, 6, seed=3)[0] // 8
    for pair in bayesda.fit(table).pairs().itertuples():
        assert pair.support == ((table[pair.bin] > 0) & (table[pair.other] > 0)).sum()
        assert pair.support >= 5 or pair.q_value == 1


def test_q_values_are_near_those_of_pearsons_test_on_the_unclosed_amounts():
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(150, 40))
    logs[:, 1:10:2] += np.linspace(0.25, 0.6, 5) * logs[:, :10:2]
    pairs = bayesda.fit(np.exp(logs + rng.normal(0, 3, (150, 1)))).pairs()
    i, j = (pairs[end].astype(int) for end in ("bin", "other"))
    p = stats.pearsonr(logs[:, i], logs[:, j], alternative="greater").pvalue
    expected = stats.false_discovery_control(p)
    assert stats.spearmanr(pairs["q_value"][p < 0.01], p[p < 0.01]).statistic > 0.8
    assert (pairs["q_value"][expected < 0.001] <= 0.05).all()
    assert (pairs["q_value"][expected > 0.2] > 0.05).all()
    assert (expected < 0.001).sum() >= 2


def test_true_pairs_pass_and_form_their_groups():
    table, _, truth = bayesda.synthetic_table(3000)
    fit = bayesda.fit(table, resamples=10)
    passed = [truth.at[x.bin, x.other] >= 0.1 for x in fit.pairs(max_q=0.05).itertuples()]
    assert all(passed)
    assert len(passed) >= 0.9 * 40
    groups = fit.groups()
    assert set(groups["bins"]) == {tuple(table.columns[k : k + 5]) for k in range(0, 20, 5)}
    assert (groups["recurrence"] == 1).all()


@pytest.mark.parametrize("method", ["auto", "moments"])
def test_a_shuffled_table_has_no_pair_or_group(fit, method):
    assert len(fit.pairs(max_q=0.05)) > 40
    for seed in range(5):
        x = np.random.default_rng(seed).permuted(TABLE, axis=0)
        shuffled = bayesda.fit(x / x.sum(axis=1, keepdims=True), method, resamples=5)
        assert shuffled.pairs(max_q=0.05).empty
        assert shuffled.groups().empty
        assert "no pair of bins" in repr(shuffled)
        assert "all are unconfirmed" in repr(shuffled)


def test_a_shallow_sample_makes_no_top_pair_and_picks_no_bin():
    table = TABLE.assign(odd=0, odder=0)
    table.loc["thin"] = [0] * 24 + [11, 11]
    with pytest.warns(bayesda.BayesdaWarning, match="'thin' have under|duplicate") as caught:
        whole, pooled = bayesda.fit(table), bayesda.fit(table, top=20)
    assert sum("'thin'" in str(x.message) for x in caught) == 2
    assert "odd" not in whole.pairs(top=30)["bin"].tolist()
    assert pooled.bins == bayesda.fit(TABLE, top=20).bins


def test_top_follows_the_weights(words):
    weights = 9 * (words["bank"] > 0).to_numpy() + 1
    repeated = words.iloc[np.repeat(np.arange(300), weights)]
    kept = bayesda.fit(words, top=3, sample_weight=weights).bins
    assert kept == bayesda.fit(repeated, top=3).bins != bayesda.fit(words, top=3).bins


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resamples": 1}, "at least 2"),
        ({"resamples": 10**9}, "fewer resamples"),
        ({"resamples": 5, "method": "nuts"}, "draws of its own"),
        ({"resamples": 5, "strata": ["a"] * 200}, "one subject"),
        ({"resamples": 5, "strata": ["a|b", *range(199)]}, "row 's0'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        bayesda.fit(TABLE, **options)


def test_resamples_that_do_not_converge_warn(words, model):
    with pytest.warns(bayesda.ConvergenceWarning, match="in 2 of 2 resamples"):
        bayesda.fit(words, "em", start=model.affinity, max_iter=2, tol=1e-7, resamples=2)


def test_the_command(cli):
    subject = pd.Series(np.arange(200) // 2, TABLE.index, name="subject")
    TABLE.assign(subject=subject).to_csv("both.csv")
    TABLE.to_csv("t.csv")
    subject[::-1].to_csv("meta.csv")
    flags = ("--resamples", 9, "--strata", "subject", "-o", "m")
    expected = bayesda.fit(TABLE, resamples=9, strata=subject)
    for source in (["both.csv"], ["t.csv", "--labels", "meta.csv", "--netcdf", "d.nc"]):
        assert "confirmed, with q" in cli("fit", *source, *flags)[1]
        assert_allclose(bayesda.load("m").pairs()["lower"], expected.pairs()["lower"])
    assert "q_value" in cli("export", "m", "--what", "pairs")[1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.parametrize(
    ("bins", "options"),
    [
        (2000, {"method": "coordinates", "scale": "log-ratios", "dimensions": 3}),
        (300, {"method": "correlation", "scale": "log-ratios"}),
    ],
)
def test_on_sparse_rows_draws_spread_as_refits_on_fresh_tables_do(bins, options):
    rng = np.random.default_rng(0)
    themes = rng.dirichlet(np.full(bins, 0.3), 4) / np.arange(1, bins + 1) ** 0.7
    themes /= themes.sum(axis=1, keepdims=True)
    x, *fresh = rng.multinomial(60, rng.dirichlet(np.full(4, 0.3), (21, 200)) @ themes)
    refits = [bayesda.fit(y, **options).distances(x[:4], x[4:8]) for y in fresh]
    fit = bayesda.fit(x, resamples=40, **options)
    with mock.patch("bayesda._fitting.draws._MOST_WIDENING", 1):
        draws = fit.distance_draws(x[:4], x[4:8])
    ratio = draws.std(axis=0).mean() / np.std(refits, axis=0).mean()
    assert 0.75 < ratio < 1.3
    # Widening allows for bias too, and must not go past the true error.
    population = bayesda.fit(np.vstack(fresh), **options).distances(x[:4], x[4:8])
    error = np.sqrt(np.mean((refits - population) ** 2, axis=0)).mean()
    assert spread(fit, x) < 1.3 * error
