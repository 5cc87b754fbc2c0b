import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import TOY, component_logpdf, draw, mixture
from scipy import stats

import bayesda

X = np.random.default_rng(0).dirichlet(np.ones(4), 20)


def test_density_is_equation_8_whatever_the_rows_sum_to():
    assert_allclose(bayesda.log_prob(7 * X, TOY), mixture(component_logpdf(X, TOY)), rtol=1e-12)
    assert bayesda.log_prob(X[0], TOY).shape == ()
    assert bayesda.log_prob(X.reshape(4, 5, 4), TOY).shape == (4, 5)


def test_all_ones_is_uniform():
    assert_allclose(bayesda.log_prob(X, np.ones((4, 4))), np.log(6))


def test_small_affinities_give_the_vertices():
    x = np.asarray(bayesda.sample(jax.random.key(0), np.eye(4) + 1e-5, 2000))
    assert np.mean(x.max(axis=1) > 0.999) > 0.995
    assert_allclose(x.mean(axis=0), 0.25, atol=0.03)
    assert np.isfinite(bayesda.log_prob(x, np.eye(4) + 1e-5)).all()


def test_equal_rows_give_a_plain_dirichlet():
    alpha = np.array([0.3, 0.8, 2.0, 1.0])
    assert_allclose(bayesda.log_prob(X, np.tile(alpha, (4, 1))), stats.dirichlet.logpdf(X.T, alpha))


def test_samples_follow_the_density():
    ours = np.asarray(bayesda.sample(jax.random.key(1), TOY, 2000))
    theirs = draw(np.random.default_rng(1), TOY, 2000)
    for statistic in (lambda x: x[:, 0], lambda x: x[:, 0] * x[:, 1], lambda x: x[:, 1] * x[:, 2]):
        assert stats.ks_2samp(statistic(ours), statistic(theirs)).pvalue > 0.001


@pytest.mark.slow
def test_jit_vmap_and_grad():
    expected = mixture(component_logpdf(X, TOY))
    assert_allclose(jax.jit(jax.vmap(bayesda.log_prob, (0, None)))(X, TOY), expected, atol=1e-5)
    assert_allclose(jax.jit(lambda: bayesda.log_prob(X, TOY))(), expected, atol=1e-5)
    nudge = np.zeros((4, 4))
    nudge[0, 2] = 1e-6
    change = mixture(component_logpdf(X, TOY + nudge)) - mixture(component_logpdf(X, TOY - nudge))
    gradient = jax.grad(lambda affinity: bayesda.log_prob(X, affinity).sum())(jnp.asarray(TOY))
    assert_allclose(gradient[0, 2], change.sum() / 2e-6, rtol=1e-4)

    def share(key, affinity):
        return bayesda.sample(key, affinity, 500)[:, 2].mean()

    keys = jax.random.split(jax.random.key(0), 8)
    slopes = jax.jit(jax.vmap(jax.grad(share, 1), (0, None)))(keys, TOY)
    assert_allclose(slopes[:, 0, 2].mean(), 1.8 / 1.9**2 / 4, rtol=0.25)


@pytest.mark.parametrize(
    ("x", "affinity", "message"),
    [
        ([[0.5, 0.5, 0, 0]], TOY, "row 0, bin 2 is zero"),
        ([[1, 1, 1, -1]], TOY, "bin 3 is negative"),
        (X, np.eye(4), r"affinity\[0, 1\]"),
        (X[:, :3], TOY, "4 bins"),
    ],
)
def test_bad_input(x, affinity, message):
    with pytest.raises(ValueError, match=message):
        bayesda.log_prob(x, affinity)


def test_nothing_global_changes(model):
    assert model.affinity.dtype == np.float64
    assert jnp.ones(1).dtype == jnp.float32
