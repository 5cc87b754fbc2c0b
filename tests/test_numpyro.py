"""What NumPyro's own users get."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions, handlers, infer, optim
from numpyro.infer.autoguide import AutoNormal
from numpyro.infer.util import log_density
from oracles import TOY, component_logpdf, component_logpmf, draw, mixture, survey_like
from scipy import stats

import bayesda
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.posterior import make_target
from bayesda._tables.checks import as_histograms

UPPER = np.triu_indices(4, 1)
COUNTS, SHARES = (draw(np.random.default_rng(0), TOY, 150, total) for total in (20, None))
DENSE = survey_like(150, 4)[0]


def density(model):
    return lambda values: log_density(model, (), {}, {"pair_affinity": values})[0]


def by_scipy(x, values):
    affinity = np.eye(4)
    affinity[UPPER] = affinity.T[UPPER] = values
    scores = component_logpmf if x is COUNTS else component_logpdf
    return mixture(scores(x, affinity)).sum() + stats.lognorm.logpdf(values, 2, scale=0.1).sum()


@pytest.mark.parametrize("x", [COUNTS, pytest.param(SHARES, marks=pytest.mark.slow)])
def test_the_density_in_either_precision(x):
    of, expected = jax.jit(density(bayesda.numpyro_model(x))), by_scipy(x, TOY[UPPER])
    assert of(TOY[UPPER]).dtype == np.float32
    assert_allclose(of(TOY[UPPER]), expected, rtol=1e-5)
    with jax.enable_x64(True):
        assert_allclose(of(TOY[UPPER]), expected, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("x", [COUNTS, SHARES])
def test_the_hessian(x):
    at, steps = TOY[UPPER], 1e-4 * np.eye(6)
    expected = [
        [
            sum(s * t * by_scipy(x, at + s * a + t * b) for s in (1, -1) for t in (1, -1))
            for a in steps
        ]
        for b in steps
    ]
    with jax.enable_x64(True):
        found = jax.jit(jax.hessian(density(bayesda.numpyro_model(x))))(at)
    assert_allclose(found, np.array(expected) / 4e-8, rtol=1e-3, atol=1e-2)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.parametrize(
    ("x", "options"),
    [
        (COUNTS, {"sample_weight": np.arange(150) % 3, "prior": distributions.Gamma(2.0, 5.0)}),
        (DENSE, {"sharpen": True}),
    ],
)
def test_its_potential_is_the_samplers(x, options):
    fit = bayesda.fit(x, "nuts", chains=1, warmup=20, draws=8, progress=False, **options)
    values = fit.posterior["posterior"]["pair_affinity"].values[0]
    jacobian = np.log(values * (1 - values * ("sharpen" in options))).sum(axis=1)
    with jax.enable_x64(True):
        found = jax.jit(jax.vmap(density(bayesda.numpyro_model(x, **options))))(values)
    assert_allclose(
        np.asarray(found) + jacobian, fit.posterior["sample_stats"]["lp"][0], rtol=1e-10
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("x", "options"), [(COUNTS, {"prior": bayesda.Prior(0.1, 0.5)}), (DENSE, {"sharpen": True})]
)
def test_numpyros_mcmc_and_svi_in_single_precision(x, options):
    model, key = bayesda.numpyro_model(x, **options), jax.random.key(0)
    expected = bayesda.fit(x, "nuts", progress=False, **options).affinity
    mcmc = infer.MCMC(infer.NUTS(model), num_warmup=300, num_samples=400, progress_bar=False)
    mcmc.run(key)
    assert_allclose(mcmc.get_samples()["affinity"].mean(axis=0), expected, rtol=0.1)
    guide = AutoNormal(model, init_loc_fn=infer.init_to_median)
    svi = infer.SVI(model, guide, optim.Adam(0.02), infer.Trace_ELBO())
    found = guide.median(svi.run(key, 1500, progress_bar=False).params)["pair_affinity"]
    assert_allclose(found, expected[UPPER], rtol=0.25)


@pytest.mark.slow
def test_a_bounded_prior_is_drawn_within_its_bound():
    model = bayesda.numpyro_model(COUNTS, prior=bayesda.Prior(1.0), bounded=True)
    site = handlers.trace(handlers.seed(model, 0)).get_trace()["pair_affinity"]
    draws = np.log(site["fn"].sample(jax.random.key(0), (500,))).ravel()
    assert stats.kstest(-draws, stats.halfnorm(scale=2).cdf).pvalue > 0.01
    with pytest.raises(ValueError, match="no option 'chains'"):
        bayesda.numpyro_model(COUNTS, chains=2)


def test_the_private_potential_is_right_in_single_precision_and_refuses_a_hessian():
    likelihood = Likelihood(as_histograms(COUNTS), np.ones(150), Encoding("counts"), None)
    potential = make_target(likelihood, bayesda.Prior(), 4, bounded=False).potential
    at = jnp.log(TOY[UPPER])
    assert_allclose(-potential(at), by_scipy(COUNTS, TOY[UPPER]) + at.sum(), rtol=1e-5)
    with pytest.raises(NotImplementedError, match="numpyro_model"):
        jax.hessian(potential)(at)


def test_variances_and_components():
    shares, counts = bayesda.DirichletMixture(TOY), bayesda.DirichletMultinomialMixture(TOY, 20)
    for ours, parts, x, scores in (
        (shares, [stats.dirichlet(row) for row in TOY], SHARES[:5], component_logpdf),
        (counts, [stats.dirichlet_multinomial(x, 20) for x in TOY], COUNTS[:5], component_logpmf),
    ):
        within, between = np.mean([p.var() for p in parts], 0), np.var([p.mean() for p in parts], 0)
        assert_allclose(ours.variance, within + between, rtol=1e-5)
        assert_allclose(ours.component_log_probs(x), scores(x, TOY) - np.log(4), atol=1e-3)
