"""The search for the best mode, the weight of its rivals, and the paper's bound."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import TOY, component_logpdf, component_logpmf, draw, mixture, survey_like
from scipy import stats
from scipy.optimize import minimize
from scipy.special import softmax

import bayesda
from bayesda._mixture.em import Solution, Status
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.modes import Modes, search_failure
from bayesda._mixture.parameters import from_pairs
from bayesda._tables.checks import as_histograms

HARD = np.array([[1, 0.02, 6, 0.3], [0.02, 1, 0.05, 2], [6, 0.05, 1, 0.02], [0.3, 2, 0.02, 1]])
COUNTS = draw(np.random.default_rng(7), HARD, 500, 30)


@pytest.mark.slow
def test_every_seed_finds_the_mode_that_one_start_misses():
    best = bayesda.fit(COUNTS, "em", sharpen=False, start=HARD).trace[-1]
    assert bayesda.fit(COUNTS, "em", sharpen=False).trace[-1] < best - 3
    for seed in (1, 2):
        fit = bayesda.fit(COUNTS, "em", sharpen=False, search=True, seed=seed)
        assert fit.converged
        assert_allclose(fit.trace[-1], best, atol=1e-3)
    assert_array_equal(
        fit.affinity, bayesda.fit(COUNTS, "em", sharpen=False, search=True, seed=2).affinity
    )


@pytest.mark.parametrize("options", [{"method": "em", "search": True}, {"method": "laplace"}])
@pytest.mark.slow
def test_searches_that_differ_do_not_converge(options):
    with pytest.warns(bayesda.BayesdaWarning) as caught:
        fit = bayesda.fit(survey_like(300, 12)[0], sharpen=False, restarts=0, **options)
    (doubt,) = (x for x in caught if x.category is bayesda.ConvergenceWarning)
    assert "resamples=200" in str(doubt.message)
    assert not fit.converged
    assert min(fit.diagnostics["searches"]) < -1


def test_searches_that_agree_only_after_hopping_convince_only_where_the_model_fits():
    best = Solution(HARD, np.zeros(1), Status.CONVERGED)
    hopped, direct = (Modes([best], [0.0] * 4, [0, 0, 0, start]) for start in (-40.0, 0.0))
    assert "40.0 nats below" in search_failure(hopped, lambda _: False)
    assert search_failure(hopped, lambda _: True) is None
    assert search_failure(direct, lambda _: False) is None


def test_modes_are_weighed_by_their_mass():
    x = draw(np.random.default_rng(1), from_pairs(np.array([0.15])), 60, 3)
    logs = np.linspace(-6, 6, 300)
    heights = [mixture(component_logpmf(x, from_pairs(np.exp([u])))).sum() for u in logs]
    mass = softmax(heights + stats.norm(0, 2).logpdf(logs))[logs > 0].sum()
    fit = bayesda.fit(x, "laplace", sharpen=False, prior=bayesda.Prior(1, 2), draws=2000)
    assert_allclose(fit.diagnostics["mode_shares"], [1 - mass, mass], atol=0.01)
    assert_allclose((fit.posterior["posterior"]["pair_affinity"] > 1).mean(), mass, atol=0.03)


def test_bounded_em_finds_scipys_constrained_optimum():
    x = draw(np.random.default_rng(1), TOY + 1.5 * (TOY == 0.7), 300)
    best = minimize(
        lambda theta: -mixture(component_logpdf(x, from_pairs(np.exp(theta)))).sum(),
        np.full(6, -1.0),
        bounds=[(None, 0)] * 6,
    )
    fit = bayesda.fit(x, "em", sharpen=False, prior=None, bounded=True)
    assert best.x.max() == 0
    assert fit.converged
    assert_allclose(fit.affinity, from_pairs(np.exp(best.x)), rtol=1e-3)


@pytest.mark.parametrize("backend", ["numba", "jax"])
def test_the_tempered_pass(backend):
    likelihood = Likelihood(as_histograms(COUNTS), np.ones(500), Encoding("counts"), None, backend)
    value = likelihood.statistics(HARD, 0.2).log_likelihood
    assert_allclose(value, mixture(0.2 * component_logpmf(COUNTS, HARD)).sum() / 0.2)


@pytest.mark.slow
def test_a_fit_that_has_become_a_clustering_warns():
    with pytest.warns(bayesda.BayesdaWarning, match=r"almost no rows, and λ reaches \d+ for"):
        bayesda.fit(survey_like(300, 12)[0], "em", sharpen=False)
