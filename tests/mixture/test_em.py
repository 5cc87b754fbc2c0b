import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import TOY, component_logpdf, component_logpmf, draw, mixture, shares
from scipy.optimize import minimize
from scipy.special import softmax

import bayesda
from bayesda._mixture import e_step, likelihood
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.m_step import newton_solver
from bayesda._tables.checks import as_histograms

UPPER = np.triu_indices(4, 1)
ORACLE = {None: component_logpdf, 30: component_logpmf}


def unpack(theta):
    upper = np.zeros((4, 4))
    upper[UPPER] = np.exp(theta)
    return upper + upper.T + np.eye(4)


def statistics_of(x, backend, kind="counts"):
    weights = np.linspace(0.5, 2, len(x))
    return likelihood.Likelihood(as_histograms(x), weights, Encoding(kind), None, backend)


@pytest.mark.parametrize("total", [None, 30])
def test_recovers_the_toy_matrix(total):
    fit = bayesda.fit(
        draw(np.random.default_rng(0), TOY, 50_000, total), method="em", sharpen=False
    )
    assert fit.options["likelihood"] == ("counts" if total else "proportions")
    assert fit.converged
    assert fit.n_iter == len(fit.trace)
    assert (np.diff(fit.trace) >= 0).all()
    assert np.abs(fit.affinity - TOY).max() < 0.025


@pytest.mark.parametrize("total", [None, 30])
@pytest.mark.parametrize("prior", [None, bayesda.Prior(0.3, 0.2)])
def test_finds_the_optimum_of_scipys_likelihood(total, prior):
    x = draw(np.random.default_rng(1), TOY, 200, total)

    def loss(theta):
        penalty = np.sum((theta - np.log(0.3)) ** 2) / 0.08 if prior else 0
        return penalty - mixture(ORACLE[total](x, unpack(theta))).sum()

    fit, best = (
        bayesda.fit(x, method="em", sharpen=False, prior=prior),
        minimize(loss, np.log(TOY[UPPER])),
    )
    assert_allclose(fit.affinity, unpack(best.x), rtol=1e-3)
    assert_allclose(fit.trace[-1], -best.fun, atol=1e-5)
    new = draw(np.random.default_rng(2), TOY, 50, total)
    assert_allclose(fit.log_likelihood(new), mixture(ORACLE[total](new, fit.affinity)), rtol=1e-10)
    assert_allclose(fit.responsibilities(new), softmax(ORACLE[total](new, fit.affinity), axis=1))


@pytest.mark.parametrize("total", [3, 200, 10**7])
def test_the_fused_pass_equals_pure_jax_and_scipy(total, monkeypatch):
    monkeypatch.setattr(likelihood, "_BUDGET", 500)  # many blocks
    rng = np.random.default_rng(3)
    affinity = np.exp(rng.normal(-1, 3, (5, 5)))
    x = draw(rng, np.full((5, 5), 0.4), 60, total)
    fused, pure = statistics_of(x, "numba"), statistics_of(x, "jax")
    for ours, theirs in zip(fused.statistics(affinity), pure.statistics(affinity), strict=True):
        assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)
    scores = np.concatenate(list(fused.log_probs(affinity)))
    assert_allclose(scores, component_logpmf(x, affinity), atol=1e-11 + 2e-14 * total)


def test_the_m_step_is_newtons_step():
    x = draw(np.random.default_rng(4), TOY, 60)
    step = statistics_of(x, "jax", "proportions")
    w = softmax(component_logpdf(x, TOY), axis=1) * step.weights[:, None]

    def expected(values):
        upper = jnp.zeros((4, 4)).at[UPPER].set(values)
        rows = upper + upper.T + jnp.eye(4)
        logpdf = jax.vmap(jax.scipy.stats.dirichlet.logpdf, (None, 0), 1)
        return jnp.sum(w * logpdf(x.T, rows))

    statistics, values = step.statistics(TOY), TOY[UPPER]
    with jax.enable_x64(True):
        gradient, hessian = jax.jit(lambda v: (jax.grad(expected)(v), jax.hessian(expected)(v)))(
            values
        )
        assert_allclose(e_step.by_pair(statistics.gradient)[UPPER], gradient, rtol=1e-9)
        ours = jax.jit(
            lambda g: newton_solver(
                *map(jnp.asarray, (np.log(values), np.zeros(6), statistics.curvature)), 0.0
            )(g)
        )(values * gradient)
        assert_allclose(values * ours, -np.linalg.solve(hessian, gradient), rtol=1e-8)


def test_the_backends_reach_the_same_fit():
    x = draw(np.random.default_rng(5), TOY, 200, 30)
    fits = [
        bayesda.fit(x, method="em", sharpen=False, backend=backend) for backend in ("numba", "jax")
    ]
    assert_allclose(fits[0].affinity, fits[1].affinity, rtol=1e-6)


def test_a_new_table_of_the_same_width_compiles_nothing(words, caplog):
    bayesda.fit(words, method="em", sharpen=False)
    with jax.log_compiles():
        bayesda.fit(words[:111], method="em", sharpen=False, prior=bayesda.Prior(0.2, 1.0))
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("method", ["em", "moments"])
def test_a_weight_repeats_a_row(words, method):
    weights = np.arange(len(words)) % 3
    weighted = bayesda.fit(words, method=method, sample_weight=weights)
    repeated = bayesda.fit(np.repeat(words.to_numpy(), weights, axis=0), method=method)
    assert_allclose(weighted.affinity, repeated.affinity, rtol=1e-5)


def test_moments_are_the_closed_form(words):
    d = shares(words)
    norms = np.linalg.norm(d, axis=0)
    assert_allclose(
        bayesda.fit(words, "moments").affinity, d.T @ d / np.outer(norms, norms), atol=1e-11
    )


def test_the_printed_algorithm_collapses_and_says_so():
    x = draw(np.random.default_rng(6), TOY, 5000)
    with pytest.warns(bayesda.BayesdaWarning) as caught:
        fit = bayesda.fit(x, method="em-literal")
    assert any("collapsed" in str(warning.message) for warning in caught)
    assert np.abs(fit.affinity - TOY).max() > 0.08
    assert_allclose(fit.trace[-1], mixture(component_logpdf(x, fit.affinity)).sum())


def test_an_unfinished_fit_warns(words):
    with pytest.warns(bayesda.ConvergenceWarning, match="2 iterations") as caught:
        fit = bayesda.fit(words, method="em", max_iter=2)
    assert not fit.converged
    assert caught[0].filename == __file__


def test_a_start_at_the_optimum_stops_at_once(model, words):
    fit = bayesda.fit(words, method="em", start=model.affinity, tol=1e-7)
    assert fit.converged
    assert fit.n_iter == 1


@pytest.mark.filterwarnings("ignore:.*independent searches missed")
def test_restarts_find_a_mode_that_one_start_misses():
    truth = np.array([[1, 0.02, 6, 0.3], [0.02, 1, 0.05, 2], [6, 0.05, 1, 0.02], [0.3, 2, 0.02, 1]])
    x = draw(np.random.default_rng(7), truth, 500, 30)
    best = bayesda.fit(x, method="em", sharpen=False, start=truth).trace[-1]
    assert bayesda.fit(x, method="em", sharpen=False).trace[-1] < best - 3
    assert bayesda.fit(x, method="em", sharpen=False, restarts=20).trace[-1] > best - 1e-3
