"""The hierarchical prior, the held-out gain, and what a user can build on a sharpened posterior."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.infer.util import log_density
from oracles import TOY, component_logpmf, draw, mixture, shares, survey_like
from scipy import optimize, stats
from sklearn.model_selection import GridSearchCV

import bayesda
from bayesda._fitting.arviz_data import arviz
from bayesda._mixture import laplace
from bayesda._mixture.hierarchy import levels_alone
from bayesda._mixture.parameters import from_pairs
from bayesda._mixture.posterior import Hierarchical, make_target
from bayesda._mixture.prior import HierarchicalPrior
from bayesda._mixture.sharpening import Sharpened
from bayesda._mixture.triples import TripleLikelihood, expected_triples

TABLE = survey_like(256, 12)[0]
UPPER = np.triu_indices(12, 1)
GAIN = "gain over the bins' levels alone"


def incidence(bins):
    i, j = np.triu_indices(bins, 1)
    return np.eye(bins)[i] + np.eye(bins)[j]


def normal(bins, median, spread, levels):
    """The prior on log λ, with its whole covariance written out."""
    design = incidence(bins)
    covariance = (
        spread**2 * np.eye(len(design)) + levels**2 * design @ (np.eye(bins) + 1) @ design.T
    )
    return stats.multivariate_normal(np.full(len(design), np.log(median)), covariance)


def without_levels(affinity):
    design, logs = incidence(len(affinity)), np.log(affinity[np.triu_indices(len(affinity), 1)])
    return logs - design @ np.linalg.lstsq(design, logs)[0]


def shuffled(rows, seed):
    x = np.random.default_rng(seed).permuted(survey_like(rows, 12, seed)[0], axis=0)
    return shares(x[x.any(axis=1)])


@pytest.fixture(scope="module")
def fit():
    return bayesda.fit(TABLE, "laplace", log_likelihood=True, draws=100)


def test_the_density_and_the_draws_against_the_whole_covariance():
    oracle = normal(5, 0.1, 0.3, 0.6)
    logs = oracle.rvs(4, random_state=0)
    with jax.enable_x64(True):
        prior = Hierarchical(HierarchicalPrior(0.1, 0.3, 0.6), np.ones(5, bool))
        found = prior.log_prob(np.exp(logs))
        draws = np.log(prior.sample(jax.random.key(0), (20_000,)))
    assert_allclose(np.diff(found), np.diff(oracle.logpdf(logs) - logs.sum(axis=1)), rtol=1e-10)
    assert_allclose(np.cov(draws.T), oracle.cov, atol=0.1)


def test_em_finds_scipys_optimum():
    found = bayesda.fit(TABLE, "em")
    oracle = normal(12, **found.options["prior"])
    precision, design = np.linalg.inv(oracle.cov), jnp.asarray(UPPER)

    def loss(theta):
        half = jnp.zeros((12, 12)).at[*design].set(jnp.exp(theta))
        offset = theta - oracle.mean
        return offset @ precision @ offset / 2 - log_likelihood(half + half.T)

    with jax.enable_x64(True):
        log_likelihood = found.likelihood_function(TABLE)
        best = optimize.minimize(jax.jit(jax.value_and_grad(loss)), oracle.mean, jac=True)
    assert_allclose(found.affinity[UPPER], np.exp(best.x), rtol=2e-3)


def test_the_gaussians_against_the_hessian():
    rows = Sharpened.of_counts(draw(np.random.default_rng(0), TOY, 40))
    likelihood = TripleLikelihood(expected_triples(rows, np.ones(40)), "numba")
    with jax.enable_x64(True):
        prior = HierarchicalPrior(0.2, 0.05)
        target = make_target(likelihood, prior, np.ones(4, bool), bounded=True)
        mode = laplace.find_mode(target, np.full(6, 0.2)).mode
        hessian = jax.jit(jax.hessian(target.potential))(mode)
        dense, stretched = (
            laplace.approximate(target, likelihood, mode, dense=x)[0].at(jnp.eye(6)) - mode
            for x in (True, False)
        )
        assert_allclose(dense @ hessian @ dense.T, np.eye(6), atol=1e-8)
        assert np.linalg.cond(stretched @ hessian @ stretched.T) < 10 < np.linalg.cond(hessian) / 5


def test_the_levels_alone_keep_each_sum_and_have_no_spread(fit):
    levels = levels_alone(fit.affinity)
    assert_allclose(levels.sum(axis=1), fit.affinity.sum(axis=1))
    assert_allclose(without_levels(levels), 0, atol=1e-12)


def test_the_cost_leaves_out_the_levels_unless_the_model_describes_the_rows(fit, model, tmp_path):
    logs = without_levels(fit.affinity) + np.log(fit.affinity[UPPER]).mean()
    assert_allclose(fit.ground_cost, bayesda.ground_cost(from_pairs(np.exp(logs))))
    fit.save(tmp_path / "m")
    again = bayesda.load(tmp_path / "m").with_affinity(fit.affinity)
    assert_allclose(again.ground_cost, fit.ground_cost)
    assert_allclose(model.ground_cost, bayesda.ground_cost(model.affinity))


def test_the_draws_of_a_distance_allow_for_the_doubt_in_the_spread():
    x = survey_like(40, 12)[0]
    found = bayesda.fit(x, "laplace", draws=50)
    under_one_spread = found.with_affinity(found.posterior["posterior"]["affinity"])
    wide, narrow = (y.distance_draws(x[:4], x[4:8]).std(axis=0) for y in (found, under_one_spread))
    assert wide.mean() > 1.1 * narrow.mean()


@pytest.mark.filterwarnings("ignore:the samples")
def test_shuffled_tables_are_flat_and_claim_no_gain(fit):
    assert "Λ predicts held-out rows better" in fit.summary()
    ranges, rng = [], np.random.default_rng(0)
    for seed in range(6):
        x = shuffled(80, seed)
        thinned = rng.multinomial(np.geomspace(30, 3000, len(x)).astype(int), x)
        fits = [bayesda.fit(y, "em") for y in (x, thinned, x.repeat(3, axis=0))]
        assert all("no clear gain" in found.summary() for found in fits)
        ranges.append(np.exp(np.ptp(without_levels(fits[0].affinity))))
    assert np.median(ranges) < 1.5


def test_a_subjects_rows_stay_in_one_fold():
    subjects = np.arange(60).repeat(5)
    x = shuffled(60, 0)[subjects] * np.random.default_rng(0).lognormal(0, 0.05, (300, 12))
    assert "predicts held-out rows" in bayesda.fit(x, "em").summary()
    assert "no clear gain" in bayesda.fit(x, "em", strata=subjects).summary()


@pytest.mark.slow
@pytest.mark.parametrize("median", [0.05, 0.3])
@pytest.mark.parametrize("copies", [1, 3])
def test_intervals_cover_the_models_own_affinities(median, copies):
    rng, held = np.random.default_rng(0), []
    for _ in range(5):
        truth = np.minimum(rng.lognormal(np.log(median), 0.5, 66), 0.9)
        subjects = np.arange(800).repeat(copies)
        x = rng.multinomial(25, draw(rng, from_pairs(truth), 800)[subjects])
        found = bayesda.fit(x, "laplace", strata=subjects if copies > 1 else None)
        draws = np.concatenate(found.posterior["posterior"]["pair_affinity"].values)
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
        held.append((lower <= truth) & (truth <= upper))
    assert 0.8 < np.mean(held) < 0.97


def test_the_fields_that_a_prior_leaves_out_keep_the_fits_defaults(fit):
    def used(prior, **options):
        return bayesda.fit(TABLE, "em", prior=prior, **options).options["prior"]

    default = fit.options["prior"]
    assert used(bayesda.Prior()) == default
    assert used(bayesda.Prior(spread=0.7)) == {"median": default["median"], "spread": 0.7}
    assert used(bayesda.Prior(0.2, 3)) == {"median": 0.2, "spread": 3}
    assert used(bayesda.Prior(0.02)).items() > {"median": 0.02, "levels": default["levels"]}.items()
    whole = bayesda.fit(
        draw(np.random.default_rng(0), TOY, 50), "em", sharpen=False, prior=bayesda.Prior(spread=1)
    )
    assert whole.options["prior"] == {"median": 0.1, "spread": 1}


def test_two_dominant_bins_that_exclude_each_other_are_not_merged():
    x = np.random.default_rng(0).gamma([2, 1.5, 0.6, 0.4], size=(300, 4)) * [10, 6, 1, 1]
    assert np.corrcoef(shares(x).T)[0, 1] < -0.75
    assert bayesda.fit(x, "em").ground_cost[0, 1] > 1


def test_the_predictive_check_knows_which_bin_is_which(fit):
    new = survey_like(256, 12, 1)[0]
    assert fit.predictive_check(new)["fits"][GAIN]
    order = np.random.default_rng(0).permutation(12)
    permuted = fit.with_affinity(fit.affinity[np.ix_(order, order)]).predictive_check(new)
    assert permuted["observed"][GAIN] < 0
    assert not permuted["fits"][GAIN]


def test_the_rows_terms_add_up_to_the_likelihood_and_change_no_draw(fit):
    draws = fit.posterior["posterior"]["affinity"].values
    plain = bayesda.fit(TABLE, "laplace", draws=100)
    assert_array_equal(plain.posterior["posterior"]["affinity"], draws)
    terms = fit.posterior["log_likelihood"]["histogram"]
    with jax.enable_x64(True):
        totals = jax.vmap(fit.likelihood_function(TABLE))(draws[0, :5])
    assert_allclose(np.diff(terms.sum("row")[0, :5]), np.diff(totals), rtol=1e-7)
    again = fit.predictive(TABLE, draws=400)["log_likelihood"]["histogram"]
    assert_allclose(again[0], np.concatenate(terms.values))
    logs = np.log(draws[0, :5][:, *UPPER])
    expected = normal(12, **fit.options["prior"]).logpdf(logs) - logs.sum(axis=1)
    found = fit.posterior["log_prior"]["pair_affinity"][0, :5]
    assert_allclose(np.diff(found), np.diff(expected))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_compares_priors_and_checks_their_sensitivity(fit):
    az = arviz()
    flat = bayesda.fit(TABLE, "laplace", prior=bayesda.Prior(spread=0.01), log_likelihood=True)
    assert az.compare({"flat": flat.posterior, "default": fit.posterior}).index[0] == "default"
    if hasattr(az, "psense_summary"):
        assert len(az.psense_summary(fit.posterior, var_names=["pair_affinity"])) == 66


@pytest.mark.parametrize("options", [{}, {"scale": "log-ratios", "strata": np.arange(256) // 2}])
def test_numpyros_model_is_the_fits_likelihood_and_prior(options):
    x = np.random.default_rng(0).gamma(4, size=(256, 12)) * np.geomspace(1, 12, 12)
    found, model = bayesda.fit(x, "em", **options), bayesda.numpyro_model(x, **options)
    prior, gaps = normal(12, **found.options["prior"]), []
    with jax.enable_x64(True):
        for values in found.affinity[UPPER] * np.random.default_rng(0).uniform(0.9, 1.1, (2, 66)):
            expected = found.likelihood_function(x)(from_pairs(values))
            expected += prior.logpdf(np.log(values)) - np.log(values).sum()
            gaps.append(log_density(model, (), {}, {"pair_affinity": values})[0] - expected)
    assert_allclose(*map(float, gaps), atol=1e-6)


def test_the_likelihood_function_of_whole_rows_and_of_bad_input():
    x = draw(np.random.default_rng(0), TOY, 50, 20)
    found = bayesda.fit(x, "em", sharpen=False)
    log_likelihood = found.likelihood_function(x)
    assert_allclose(log_likelihood(TOY), mixture(component_logpmf(x, TOY)).sum(), rtol=1e-5)
    assert np.isnan(log_likelihood(-TOY))
    with pytest.raises(ValueError, match="the fit has 4 bins"):
        log_likelihood(np.eye(3))
    with pytest.raises(ValueError, match="cannot allow for subjects"):
        found.likelihood_function(x, strata=np.arange(50) // 2)


def test_the_score_is_of_the_whole_row_however_it_was_read(words):
    for options in ({}, {"sharpen": False}):
        estimator = bayesda.DirichletAggregation("em", fit_options=options).fit(words)
        expected = mixture(component_logpmf(words.to_numpy(), estimator.affinity_))
        assert_allclose(estimator.score_samples(words), expected)


@pytest.mark.slow
def test_a_grid_search_does_not_favour_few_bins(words):
    grid = {"top": [2, 10, None]}
    search = GridSearchCV(bayesda.DirichletAggregation("em"), grid, cv=2).fit(words)
    assert search.best_params_ == {"top": None}
    with pytest.raises(TypeError, match="should have a 'score' method"):
        GridSearchCV(bayesda.DirichletAggregation(), grid).fit(words)


def test_the_scores_of_all_rows_that_pool_alike_add_up_to_that_of_the_pooled_row(words):
    x = words.iloc[:, :5].to_numpy() + np.array([3, 3, 3, 0, 0])
    estimator = bayesda.DirichletAggregation("em", top=3).fit(x)
    splits = np.array([[2, 1, 0, k, 4 - k] for k in range(5)])
    pooled = mixture(component_logpmf(np.array([[2, 1, 0, 4]]), estimator.affinity_))
    assert_allclose(np.exp(estimator.score_samples(splits)).sum(), np.exp(pooled[0]))


def test_one_verdict_on_pairs():
    found = bayesda.fit(TABLE)
    passing = found.pairs().query("confirmed").iloc[0]
    frame = found.to_frame().copy()
    frame.loc[passing["bin"], passing["other"]] = frame.loc[passing["other"], passing["bin"]] = 1e-3
    frame.loc["taxon0", "taxon1"] = frame.loc["taxon1", "taxon0"] = 0.99
    changed = found.with_affinity(frame)
    highest, lowest = changed.pairs().iloc[0], changed.pairs().iloc[-1]
    assert lowest["q_value"] <= 0.05 < highest["q_value"]
    assert not lowest["confirmed"]
    assert not highest["confirmed"]
    assert changed.pairs().attrs["confirmed"] == found.pairs().attrs["confirmed"] - 1
    assert changed.summary().splitlines()[2].endswith("taxon0 ~ taxon1 (unconfirmed)")
    assert f"{passing['bin']} ~ {passing['other']}" not in changed.summary()
    assert bayesda.fit(TABLE, "constant").groups().empty
