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
    of, expected = (
        jax.jit(density(bayesda.numpyro_model(x, sharpen=False))),
        by_scipy(x, TOY[UPPER]),
    )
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
        found = jax.jit(jax.hessian(density(bayesda.numpyro_model(x, sharpen=False))))(at)
    assert_allclose(found, np.array(expected) / 4e-8, rtol=1e-3, atol=1e-2)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.parametrize(
    ("x", "options"),
    [
        (
            COUNTS,
            {
                "sharpen": False,
                "sample_weight": np.arange(150) % 3,
                "prior": distributions.Gamma(2.0, 5.0),
            },
        ),
        (DENSE, {"sharpen": True}),
    ],
)
def test_its_potential_is_the_samplers(x, options):
    fit = bayesda.fit(x, "nuts", chains=1, warmup=20, draws=8, progress=False, **options)
    values = fit.posterior["posterior"]["pair_affinity"].values[0]
    jacobian = np.log(values * (1 - values * options["sharpen"])).sum(axis=1)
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
@pytest.mark.parametrize(
    ("prior", "bounded", "expected"),
    [
        (distributions.Beta(1.0, 5.0), False, stats.beta(1, 5).cdf),
        (
            distributions.Gamma(2.0, 1.0),
            True,
            lambda x: stats.gamma.cdf(x, 2) / stats.gamma.cdf(1, 2),
        ),
    ],
)
def test_common_priors_can_be_drawn(prior, bounded, expected):
    model = bayesda.numpyro_model(COUNTS, sharpen=False, prior=prior, bounded=bounded)
    draws = infer.Predictive(model, num_samples=300)(jax.random.key(0))["pair_affinity"]
    assert stats.kstest(np.ravel(draws), expected).pvalue > 0.01


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
def test_arviz_gets_a_term_for_each_row():
    import arviz

    model = bayesda.numpyro_model(COUNTS, sharpen=False)
    mcmc = infer.MCMC(infer.NUTS(model), num_warmup=100, num_samples=100, progress_bar=False)
    mcmc.run(jax.random.key(0))
    data = arviz.from_numpyro(mcmc, log_likelihood=True)
    first = np.asarray(mcmc.get_samples()["affinity"][0], float)
    terms = data["log_likelihood"]["histogram"][0, 0]
    assert_allclose(terms, mixture(component_logpmf(COUNTS, first)), rtol=1e-4)
    assert arviz.loo(data).n_data_points == len(COUNTS)


@pytest.mark.parametrize("row", [[1, 2, 3], [0.333] * 3, np.array([5, 1, 1])])
def test_the_mixture_of_proportions_scales_its_rows(row):
    affinity = TOY[:3, :3]
    expected = mixture(component_logpdf(np.array([row, row]) / np.sum(row), affinity))[0]
    log_prob = bayesda.DirichletMixture(affinity).log_prob
    assert_allclose([log_prob(row), jax.jit(log_prob)(jnp.asarray(row))], expected, rtol=1e-5)


def test_a_zero_has_no_density():
    def log_prob(affinity, rows):
        return bayesda.DirichletMixture(affinity).log_prob(rows)

    rows = np.array([[1.0, 2, 3, 4], [1, 2, 0, 4]])
    with pytest.raises(ValueError, match=r"value\[1, 2\] is 0.*DirichletMultinomialMixture"):
        jax.jit(lambda affinity: log_prob(affinity, rows))(TOY)
    found = jax.jit(log_prob)(TOY, rows)
    assert np.isfinite(found[0])
    assert found[1] == -np.inf


def test_a_total_that_is_left_out_is_the_rows_own():
    pair = [[1, 0.3], [0.3, 1]]
    assert_allclose(bayesda.DirichletMultinomialMixture(pair).log_prob([3, 4]), -2.7108, atol=1e-4)
    rows = np.array([[3, 4, 0, 1], [0, 0, 0, 50]])
    found = jax.jit(lambda mixture: mixture.log_prob(rows))(
        bayesda.DirichletMultinomialMixture(TOY)
    )
    assert_allclose(found, mixture(component_logpmf(rows, TOY)), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("affinity", [1e-9, 1e-3, 30, 1e6, 1e12])
@pytest.mark.parametrize("row", [[0, 3], [2, 1], [40, 900]])
def test_extreme_affinities_in_single_precision(affinity, row):
    def rising(alpha, count):
        return np.log(alpha + np.arange(count)).sum() - np.log(np.arange(1, count + 1)).sum()

    def exact(x):
        parts = [rising(a, row[0]) + rising(b, row[1]) for a, b in ((1, x), (x, 1))]
        return np.logaddexp(*parts) - rising(1 + x, sum(row)) - np.log(2)

    def ours(log):
        matrix = jnp.exp(log * (1 - jnp.eye(2)))
        return bayesda.DirichletMultinomialMixture(matrix, sum(row)).log_prob(jnp.array(row))

    value, slope = jax.jit(jax.value_and_grad(ours))(jnp.log(affinity))
    assert value.dtype == np.float32
    assert_allclose(value, exact(affinity), rtol=1e-4, atol=1e-5 * sum(row))
    expected = (exact(affinity * np.exp(1e-4)) - exact(affinity * np.exp(-1e-4))) / 2e-4
    assert_allclose(slope, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_a_bounded_prior_is_drawn_within_its_bound():
    model = bayesda.numpyro_model(COUNTS, sharpen=False, prior=bayesda.Prior(1.0), bounded=True)
    site = handlers.trace(handlers.seed(model, 0)).get_trace()["pair_affinity"]
    draws = np.log(site["fn"].sample(jax.random.key(0), (500,))).ravel()
    assert stats.kstest(-draws, stats.halfnorm(scale=2).cdf).pvalue > 0.01
    with pytest.raises(ValueError, match="no option 'chains'"):
        bayesda.numpyro_model(COUNTS, chains=2)


@pytest.mark.slow
def test_the_private_potential_is_right_in_single_precision_and_refuses_a_hessian():
    likelihood = Likelihood(as_histograms(COUNTS), np.ones(150), Encoding("counts"), None)
    potential = make_target(
        likelihood, bayesda.Prior(0.1, 2), np.ones(4, bool), bounded=False
    ).potential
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
