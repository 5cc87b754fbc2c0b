import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from helpers import contents
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from oracles import TOY, component_logpdf, component_logpmf, draw, linprog_emd, mixture
from scipy import stats
from scipy.sparse.csgraph import floyd_warshall

import bayesda
from bayesda._fitting.arviz_data import arviz
from bayesda._fitting.recording import as_json
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.laplace import information
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.nuts import diagnose, sampling_failure
from bayesda._mixture.parameters import from_pairs
from bayesda._mixture.posterior import make_target
from bayesda._tables.checks import as_histograms

UPPER = np.triu_indices(4, 1)
ORACLE = {None: component_logpdf, 20: component_logpmf}
COUNTS = draw(np.random.default_rng(0), TOY**2 + 0.03 * (TOY < 1), 600, 20)
SHORT = {"method": "nuts", "sharpen": False, "chains": 2, "warmup": 200, "progress": False}
unsettled = pytest.mark.filterwarnings("ignore::bayesda.ConvergenceWarning")


@pytest.fixture(scope="module")
def nuts():
    return bayesda.fit(pd.DataFrame(COUNTS, columns=list("abcd")), log_likelihood=True, **SHORT)


def encoded(x, backend="numba"):
    kind = "counts" if x.dtype.kind == "i" else "proportions"
    return Likelihood(as_histograms(x), np.linspace(1, 2, len(x)), Encoding(kind), None, backend)


def assert_two_bins_match_quadrature(total, options, prior):
    x = draw(np.random.default_rng(1), from_pairs(np.array([0.7])), 25, total)
    grid = np.linspace(0.002, 1 if options else 8, 1000)
    logs = [mixture(ORACLE[total](x, from_pairs(np.array([value])))).sum() for value in grid]
    mass = np.cumsum(np.exp(logs - np.max(logs)) * prior.pdf(grid))
    draws = bayesda.fit(x, draws=2000, **SHORT, **options).posterior["posterior"]["pair_affinity"]
    assert draws.max() <= grid[-1]
    exact = stats.kstest(draws.values.ravel(), lambda v: np.interp(v, grid, mass / mass[-1]))
    assert exact.statistic < 0.04


@unsettled
@pytest.mark.slow
def test_intervals_are_calibrated():
    rng, inside = np.random.default_rng(2), []
    for seed in range(16):
        truth = rng.lognormal(np.log(0.1), 1, 6)
        x = draw(rng, from_pairs(truth), 100, 20)
        fit = bayesda.fit(
            x, prior=bayesda.Prior(0.1, 1), seed=seed, **SHORT | {"chains": 1}, draws=200
        )
        low, high = np.quantile(fit.posterior["posterior"]["pair_affinity"], [0.05, 0.95], (0, 1))
        inside.extend((low < truth) & (truth < high))
    assert 0.82 <= np.mean(inside) <= 0.97


def test_the_fused_gradient_equals_autodiff():
    u, results = np.random.default_rng(3).normal(-1, 1, 6), []
    with jax.enable_x64(True):
        for likelihood in (encoded(COUNTS, "numba"), encoded(COUNTS, "jax")):
            target = make_target(likelihood, bayesda.Prior(0.1, 2), np.ones(4, bool), bounded=False)
            results.append(np.hstack(jax.jit(jax.value_and_grad(target.potential))(u)))
    assert_allclose(*results, rtol=1e-10)


@pytest.mark.parametrize("total", [None, 20])
def test_the_curvature_is_the_hessian(total):
    x, steps = draw(np.random.default_rng(4), TOY, 50, total), 1e-4 * np.eye(6)
    likelihood = encoded(x)

    def f(change):
        return likelihood.weights @ mixture(ORACLE[total](x, from_pairs(TOY[UPPER] + change)))

    expected = (
        np.array([[f(p - q) + f(q - p) - f(p + q) - f(-p - q) for p in steps] for q in steps])
        / 4e-8
    )
    assert_allclose(
        np.tril(information(likelihood, TOY, dense=True)), np.tril(expected), 1e-4, 1e-3
    )
    assert_allclose(information(likelihood, TOY, dense=False), expected.diagonal(), 1e-4)


@pytest.mark.slow
def test_a_bounded_prior_on_proportions():
    options = {"bounded": True, "prior": dist.Gamma(2.0, 1.0)}
    assert_two_bins_match_quadrature(None, options, stats.gamma(2))


@pytest.mark.slow
def test_the_seed_fixes_the_draws(nuts):
    assert nuts.converged
    assert_array_equal(bayesda.fit(COUNTS, **SHORT).affinity, nuts.affinity)
    assert (bayesda.fit(COUNTS, seed=1, **SHORT).affinity != nuts.affinity).any()


@pytest.mark.slow
def test_laplace_is_close_to_nuts(nuts):
    laplace = bayesda.fit(COUNTS, "laplace", sharpen=False)
    ours, theirs = (
        np.log(f.posterior["posterior"]["pair_affinity"].values) for f in (laplace, nuts)
    )
    assert (abs(ours.mean((0, 1)) - theirs.mean((0, 1))) < 0.3 * theirs.std((0, 1))).all()
    assert_allclose(ours.std((0, 1)), theirs.std((0, 1)), rtol=0.15)
    assert_allclose(
        bayesda.fit(COUNTS, "laplace", sharpen=False, dense_mass=False).affinity,
        laplace.affinity,
        0.05,
    )


def test_arviz_reads_it(nuts, tmp_path):
    import matplotlib.pyplot as plt

    az, affinity = arviz(), nuts.posterior["posterior"]["affinity"]
    assert affinity.shape == (2, 500, 4, 4)
    assert_allclose(affinity.sel(bin="a", other="b").mean(), nuts.affinity[0, 1])
    assert (
        az.summary(nuts.posterior, var_names=["pair_affinity"]).index[0] == "pair_affinity[a ~ b]"
    )
    loo, fitted = az.loo(nuts.posterior), nuts.log_likelihood(COUNTS).sum()
    assert fitted - 12 < (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) < fitted
    az.plot_forest(nuts.posterior, var_names=["pair_affinity"])
    plt.close("all")
    nuts.posterior.to_netcdf(str(tmp_path / "draws.nc"))
    with xr.open_dataset(tmp_path / "draws.nc", group="posterior") as saved:
        assert_array_equal(saved["affinity"], affinity)


def test_arvizs_predictive_plots_work(nuts):
    import matplotlib.pyplot as plt

    az, data = arviz(), nuts.predictive(COUNTS[:50], draws=20)
    assert_array_equal(data["observed_data"]["histogram"], COUNTS[:50])
    for group in ("prior_predictive", "posterior_predictive"):
        assert_array_equal(data[group]["histogram"].sum("bin"), np.full((1, 20, 50), 20))
    logs = np.log(data["prior"]["pair_affinity"].values.ravel())
    assert stats.kstest(logs, stats.norm(np.log(0.1), 2).cdf).pvalue > 0.01
    if az.__version__.startswith("0."):
        az.plot_ppc(data)
        az.plot_ppc(data, group="prior")
    else:
        az.plot_ppc_dist(data, kind="ecdf", num_samples=5)
        az.plot_prior_posterior(data, var_names=["pair_affinity"])
    assert plt.get_fignums()
    plt.close("all")


@pytest.mark.slow
def test_a_matrix_of_medians_is_matched_by_name_and_helps():
    table, _, truth = bayesda.synthetic_table(60)
    known = truth.where(truth < 0.1, 0.3).where(truth >= 0.1, 0.03).iloc[::-1, np.arange(20) - 3]

    def error(method, prior):
        return np.abs(np.log(bayesda.fit(table, method, prior=prior).affinity / truth)).mean(
            axis=None
        )

    assert error("em", bayesda.Prior(known, 1)) < 0.75 * error("em", bayesda.Prior(0.1, 1))
    tight, few = bayesda.Prior(known, 1e-3), table.iloc[:, 3:7] + 1
    for found in (
        bayesda.fit(few, "laplace", sharpen=False, prior=tight),
        bayesda.em(few, prior=tight),
    ):
        assert_allclose(found.affinity[UPPER], [0.3, 0.03, 0.03, 0.03, 0.03, 0.3], rtol=0.01)
    pooled = bayesda.fit(table, "em", top=3, prior=tight, sharpen=False)
    assert pooled.affinity[0, -1] == pytest.approx(0.1, 0.01)
    with pytest.raises(ValueError, match="lacks the bins 'bank'"):
        bayesda.fit(table, "em", prior=bayesda.Prior(known.drop(columns="bank")))


def test_a_wrapped_prior_is_recorded_with_its_parameters():
    exponential = dist.TransformedDistribution(
        dist.Normal(-2.0, 0.5), dist.transforms.ExpTransform()
    )
    truncated = dist.TruncatedNormal(-2.0, 0.5, low=0.0).expand([6])
    for prior in (exponential, truncated):
        assert "'distribution': 'Normal', 'loc': -2.0, 'scale': 0.5" in str(as_json(prior))
    record = bayesda.fit(COUNTS, "laplace", sharpen=False, prior=exponential, restarts=0).options[
        "prior"
    ]
    assert record["transforms"][0]["type"] == "ExpTransform"


def test_save_keeps_the_draws(nuts, tmp_path):
    nuts.save(tmp_path / "model")
    assert_equal(contents(bayesda.load(tmp_path / "model")), contents(nuts))


def test_uncertainty_reaches_distances_and_neighbours(nuts):
    pair = nuts.pairs(0.5).iloc[0]
    draws = nuts.posterior["posterior"]["affinity"]
    expected = draws.sel(bin=pair["bin"], other=pair["other"]).quantile([0.25, 0.75])
    assert_allclose([pair["lower"], pair["upper"]], expected)

    distances = nuts.distance_draws(COUNTS[:2], COUNTS[2:30])
    assert distances.shape == (1000, 2, 28)
    cost = floyd_warshall(-np.log(draws.values[0, 7]))
    assert_allclose(distances[7, 1, 3], linprog_emd(COUNTS[1], COUNTS[5], cost))
    intervals = nuts.distance_intervals(COUNTS[:2], COUNTS[2:30])
    assert_allclose(intervals, np.quantile(distances, [0.05, 0.95], axis=0))
    ranks = stats.rankdata(distances, "ordinal", axis=2)
    chances = nuts.neighbour_probabilities(COUNTS[:2], COUNTS[2:30], k=5, draws=None)
    assert_allclose(chances, (ranks <= 5).mean(axis=0))


def test_the_predictive_check_tells_a_misfit(nuts):
    assert nuts.predictive_check(COUNTS)["fits"].all()
    lopsided = np.random.default_rng(5).multinomial(20, [0.6, 0.2, 0.1, 0.1], 300)
    with pytest.warns(bayesda.BayesdaWarning, match="does not suit"):
        check = bayesda.fit(lopsided, "laplace", sharpen=False).predictive_check(lopsided)
    assert not check["fits"]["spread of the bins' means"]


def test_short_chains_give_one_warning():
    with pytest.warns(bayesda.ConvergenceWarning, match="raise warmup and draws") as caught:
        assert not bayesda.fit(COUNTS, draws=12, **SHORT).converged
    assert len(caught) == 1


def test_modes_and_divergences_are_reported():
    draws = np.random.default_rng(6).lognormal(0, 0.1, (4, 200, 3))
    draws[[1, 3], :, 0] *= 5
    message = sampling_failure(diagnose(draws, np.zeros((4, 200)), np.eye(4, 200)), 4)
    for part in (
        "2 different modes",
        "[0, 2]",
        "[1, 3]",
        "4 steps were divergent",
        "target_accept",
    ):
        assert part in message


def test_an_unused_bin_stays_in_the_posterior():
    with pytest.warns(bayesda.BayesdaWarning, match="no row uses"):
        fit = bayesda.fit(np.insert(COUNTS, 1, 0, axis=1), "laplace")
    assert fit.posterior["posterior"]["affinity"].sel(bin="1", other="2").max() < 1e-9


@pytest.mark.parametrize(
    ("bins", "options", "message"),
    [
        (4, {"draws": 10**10}, "fewer draws"),
        (900, {"draws": 10, "dense_mass": True}, "dense_mass=False"),
        (4, {"prior": None}, "proper prior"),
        (4, {"prior": dist.Normal()}, "positive range"),
    ],
)
def test_refusals(bins, options, message):
    with pytest.raises(ValueError, match=message):
        bayesda.fit(
            np.random.default_rng(7).poisson(3, (1000, bins)) + 1, "nuts", sharpen=False, **options
        )


def test_a_point_fit_has_no_posterior(model, words):
    assert model.posterior is None
    with pytest.raises(ValueError, match="no posterior"):
        model.distance_draws(words)


@pytest.mark.slow
def test_the_numpyro_distributions():
    x = draw(np.random.default_rng(8), TOY, 5)
    continuous, counts = bayesda.DirichletMixture(TOY), bayesda.DirichletMultinomialMixture(TOY, 20)
    log_prob = jax.jit(lambda distribution, value: distribution.log_prob(value))
    assert_allclose(log_prob(continuous, x), mixture(component_logpdf(x, TOY)), 1e-4)
    assert_allclose(log_prob(counts, COUNTS), mixture(component_logpmf(COUNTS, TOY)), 1e-4)
    sample = jax.jit(lambda key: counts.sample(key, (2000,)))(jax.random.key(0))
    assert_array_equal(sample.sum(axis=1), 20)
    assert_allclose(sample.mean(axis=0), counts.mean, atol=0.4)


@pytest.mark.slow
def test_the_command_prints_diagnostics_and_intervals(cli):
    np.savetxt("t.csv", COUNTS, "%d", ",", header="a,b,c,d", comments="")
    flags = "--method nuts --no-sharpen --chains 2 --warmup 200 --netcdf p.nc"
    code, out, _ = cli("fit", "t.csv", "-o", "m", *flags.split())
    assert code == 0
    assert "R-hat" in out
    assert "[90% interval]" in out
    assert bayesda.load("m").posterior["posterior"].sizes["chain"] == 2


def test_the_diagnostics_are_arvizs():
    noise = np.random.default_rng(0).normal(size=(4, 501, 1))
    for theta in (noise.cumsum(axis=1) / 20, noise + np.roll(noise, 1, axis=1)):
        found = diagnose(np.exp(theta), theta[..., 0], np.zeros(1))
        assert_allclose(found["max_rhat"], arviz().rhat(theta[..., 0]), rtol=1e-3)
        assert_allclose(found["min_ess"], arviz().ess(theta[..., 0]), rtol=0.05)
