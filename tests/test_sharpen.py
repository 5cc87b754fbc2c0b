"""The paper's model on sharpened rows."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from oracles import mixture, shares, survey_like
from scipy import sparse, stats
from scipy.special import gammaln
from surface import contents

import bayesda

TABLE = survey_like(256, 12)[0]
GUILD = pd.Series(np.arange(12) % 4, TABLE.columns)
UPPER = np.triu_indices(12, 1)


@pytest.fixture(scope="module")
def fit():
    return bayesda.fit(TABLE, "laplace", sharpen=True)


def independent(rng, rows, depths):
    sizes = np.exp(np.linspace(0, -5, 12) + rng.normal(0, 0.8, (rows, 12)))
    return rng.multinomial(depths, shares(sizes))


def test_the_likelihood_is_the_documented_one(fit):
    """256 rows divide the 1,024 quantiles evenly, so the ranks are exact."""
    masses = fit.transform(TABLE).to_numpy()
    low, high = ((stats.rankdata(masses, x, axis=0) - (x == "min")) / 256 for x in ("min", "max"))
    ranks = (high * np.log(high) - low * np.log(low + (low == 0))) / (high - low) - 1
    ranks += masses / 10240
    logs = (ranks - ranks.max(axis=1, keepdims=True) - 0.05) / 1.05e-3
    logs[np.arange(256), ranks.argmax(axis=1)] = 0
    affinity = fit.affinity
    scores = gammaln(affinity.sum(axis=1)) - gammaln(affinity).sum(axis=1) + logs @ (affinity - 1)
    assert_allclose(fit.log_likelihood(TABLE), mixture(scores), rtol=1e-9)
    assert_array_equal(fit.responsibilities(TABLE).argmax(axis=1), ranks.argmax(axis=1))


def test_it_finds_the_guilds_whatever_their_size(fit):
    passed = fit.pairs(max_q=0.05)
    assert fit.converged
    assert len(passed) >= 8
    assert_array_equal(passed["bin"].map(GUILD), passed["other"].map(GUILD))
    assert (passed["probability"] >= 0.95).all()
    draws = fit.posterior["posterior"]["affinity"].sel(bin="taxon0", other="taxon1")
    listed = fit.pairs().query("bin == 'taxon0' and other == 'taxon1'")
    assert listed["probability"].item() == (draws > fit.options["unrelated"]).mean()
    rescaled = bayesda.fit(TABLE * np.geomspace(1, 1000, 12), "laplace", sharpen=True)
    assert np.corrcoef(*(np.log(x.affinity[UPPER]) for x in (fit, rescaled)))[0, 1] > 0.97


@pytest.mark.filterwarnings("ignore:the samples")
@pytest.mark.parametrize("spread", [0, 1.2], ids=["one depth", "many depths"])
def test_unrelated_bins_get_the_stated_level_and_no_pair(spread):
    rng, chances, passed = np.random.default_rng(0), [], 0
    for _ in range(8):
        x = independent(rng, 256, (rng.lognormal(6, spread, 256) + 10).astype(int))
        pairs = bayesda.fit(x, "laplace", sharpen=True, draws=100).pairs()
        assert_allclose(np.log(pairs["affinity"]).mean(), np.log(0.001), atol=0.06)
        chances += list(pairs["probability"])
        passed += (pairs["q_value"] <= 0.05).any()
    assert np.mean(np.array(chances) > 0.95) < 0.08
    assert passed <= 1


def test_weights_sparse_rows_order_and_unused_bins():
    def affinity(x, **options):
        return bayesda.fit(x, "em", sharpen=True, **options).affinity

    x, weights = TABLE.to_numpy(), np.arange(256) % 3
    expected = affinity(x)
    assert_allclose(affinity(x, sample_weight=weights), affinity(x.repeat(weights, 0)), rtol=1e-4)
    assert_allclose(affinity(sparse.csr_array(x)), expected, rtol=1e-6)
    assert_allclose(affinity(x[::-1, ::-1])[::-1, ::-1], expected, rtol=1e-4)
    with pytest.warns(bayesda.BayesdaWarning, match="no row uses"):
        assert_allclose(affinity(np.pad(x, ((0, 0), (0, 1))))[:-1, :-1], expected, rtol=1e-4)


@pytest.mark.slow
def test_a_pooled_fit_is_saved_whole_and_reads_new_rows(tmp_path):
    fit, new = bayesda.fit(TABLE, "laplace", sharpen=True, top=7), survey_like(50, 12, 1)[0]
    fit.save(tmp_path / "m")
    again = bayesda.load(tmp_path / "m")
    assert_equal(*({**contents(x), "metric": None} for x in (again, fit)))
    assert_array_equal(again.log_likelihood(new), fit.log_likelihood(new))
    assert_allclose(fit.log_likelihood(new[:1]), fit.log_likelihood(new)[:1], rtol=1e-12)
    traced = jax.jit(fit.log_likelihood)(jnp.asarray(new.to_numpy()))
    assert_allclose(traced, fit.log_likelihood(new), rtol=1e-3)
    data = fit.predictive(new, draws=3)["posterior_predictive"]
    assert_allclose(data["histogram"].sum("bin"), 1)
    assert np.isfinite(data["log_share"]).all()


def test_the_predictive_check_tells_the_fitted_table_from_another(fit):
    x = independent(np.random.default_rng(0), 256, 5000)
    null = bayesda.fit(x, "laplace", sharpen=True)
    assert null.predictive_check(x)["fits"].all()
    assert not null.predictive_check(TABLE.to_numpy())["fits"].all()


def test_a_priors_matrix():
    median = pd.DataFrame(np.nan, TABLE.columns, TABLE.columns)
    median.iloc[0, 1] = median.iloc[1, 0] = 0.01
    found = bayesda.fit(TABLE, "em", sharpen=True, prior=bayesda.Prior(median, 0.002)).affinity
    assert_allclose(found[0, 1:3], [0.01, 0.001], rtol=0.01)
    with pytest.warns(bayesda.BayesdaWarning, match="takes every pair to be related"):
        bayesda.fit(TABLE, "em", sharpen=True, prior=bayesda.Prior())


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("auto", {}, "no option 'sharpen'; try method 'em'"),
        ("em", {"likelihood": "counts"}, "sharpen makes proportions"),
        ("em", {"resolution": 10}, "sharpen makes proportions"),
        ("em", {"sharpen": "yes"}, "sharpen must be"),
    ],
)
def test_refusals(method, options, message):
    with pytest.raises(ValueError, match=message):
        bayesda.fit(TABLE, method, **{"sharpen": True} | options)


def test_the_heat_map_is_centred_on_unrelated_bins(fit):
    for model, level in ((fit, 0.001), (bayesda.fit(TABLE), np.exp(-1))):
        ax = bayesda.plots.affinity(model, Figure().subplots(), top=8)
        assert_allclose(ax.images[0].norm(level), 0.5)
        assert ax.images[0].get_array().shape == (8, 8)


@pytest.mark.slow
def test_nuts_converges_where_the_plain_model_names_the_option(fit):
    with pytest.warns(bayesda.BayesdaWarning) as caught:
        bayesda.fit(TABLE, "laplace", restarts=0)
    (failure,) = [x for x in caught if x.category is bayesda.ConvergenceWarning]
    assert "sharpen=True" in str(failure.message)
    sampled = bayesda.fit(TABLE, "nuts", sharpen=True, progress=False)
    assert sampled.converged
    assert_allclose(sampled.affinity, fit.affinity, rtol=0.06)


@pytest.mark.slow
def test_the_commands(cli, tmp_path):
    TABLE.iloc[:, :6].to_csv("t.csv")
    assert "sharpened" in cli("fit", "t.csv", "--method", "laplace", "--sharpen", "-o", "m")[1]
    assert "probability" in cli("export", "m", "--what", "pairs")[1]
    assert cli("report", "t.csv", "--sharpen", "-o", "r.html")[0] == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "credible interval" in page
    assert "posterior probability above unrelated" in page
