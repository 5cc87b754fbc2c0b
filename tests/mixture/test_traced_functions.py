"""The functions that compose with ``jit``, ``vmap`` and ``grad``."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import TOY, component_logpmf, draw, linprog_emd, mixture
from scipy.sparse.csgraph import floyd_warshall

import bayesda
from bayesda._mixture import density

TOTALS = {"counts": 30, "proportions": None}
LIKELIHOODS = pytest.mark.parametrize("likelihood", TOTALS)


def tables(likelihood, count=3):
    """The first has an unused bin and the second a zero."""
    rng = np.random.default_rng(0)
    x = np.array([draw(rng, TOY, 150, TOTALS[likelihood]) for _ in range(count)], float)
    x[0, :, 0] += x[0, :, 3]
    x[0, :, 3] = x[1, 5, x[1, 5].argmin()] = 0
    return x


@functools.cache
def over_tables(likelihood):
    return jax.jit(jax.vmap(lambda x, w: bayesda.em(x, w, likelihood)))


def assert_agrees(state, at, fit):
    assert state.converged[at]
    assert_allclose(state.affinity[at], fit.affinity, rtol=1e-6)
    assert_allclose(state.objective[at], fit.trace[-1], rtol=1e-9)
    assert state.n_iter[at] == fit.n_iter


@pytest.mark.filterwarnings("ignore:no row uses")
@LIKELIHOODS
@pytest.mark.slow
def test_em_over_tables_and_weights_agrees_with_fit(likelihood):
    x, weights = tables(likelihood), np.random.default_rng(1).poisson(1, (3, 150)).astype(float)
    weights[1, 5] = 1
    padded = np.where(weights[:, :, None] > 0, x, 0)
    with jax.enable_x64(True):
        state = jax.device_get(over_tables(likelihood)(padded, weights))
    for k in range(3):
        assert_agrees(state, k, bayesda.fit(x[k], "em", sharpen=False, sample_weight=weights[k]))


@pytest.mark.slow
def test_em_over_the_weights_of_one_table_agrees_with_fit(words):
    weights, options = np.random.default_rng(2).exponential(size=(2, 300)), {"start": 0.05}
    options["prior"] = bayesda.Prior(0.2, 1)
    with jax.enable_x64(True):
        state = jax.device_get(jax.vmap(lambda w: bayesda.em(words, w, **options))(weights))
    for k in range(2):
        assert_agrees(
            state, k, bayesda.fit(words, "em", sharpen=False, sample_weight=weights[k], **options)
        )


@pytest.mark.filterwarnings("ignore:no row uses")
@LIKELIHOODS
@pytest.mark.slow
def test_em_in_single_precision_and_on_bad_traced_input(likelihood):
    x, weights = tables(likelihood), np.ones((3, 150))
    x[2, 0, 0] = -1
    state = over_tables(likelihood)(x, weights)
    assert state.affinity.dtype == jnp.float32
    assert state.converged.tolist() == [True, True, False]
    for k in range(2):
        assert_allclose(
            state.affinity[k], bayesda.fit(x[k], "em", sharpen=False).affinity, rtol=2e-3
        )
    assert np.isnan(state.affinity[2]).all()


def test_em_on_concrete_input_warns_and_raises():
    x = tables("proportions")[2]
    with pytest.warns(bayesda.ConvergenceWarning, match="2 iterations"):
        state = bayesda.em(x, likelihood="proportions", max_iter=2)
    assert (state.affinity.dtype, state.converged, state.n_iter) == (np.float64, False, 2)
    with pytest.raises(ValueError, match=r"row 0, bin 0 .* whole"):
        bayesda.em(x)
    with pytest.raises(ValueError, match="row 1 is empty"):
        bayesda.em([[1, 2], [0, 0], [2, 1]], [1, 1, 1])


def affinities(count, size=7):
    half = np.random.default_rng(3).normal(-1, 1.5, (count, size, size))
    return np.exp((half + half.transpose(0, 2, 1)) * (1 - np.eye(size)))


def rescaled(affinity):
    off = 1 - np.eye(len(affinity))
    return -np.log(affinity * min(1, 0.99 / (affinity * off).max())) * off


def test_the_ground_cost_of_draws():
    draws = affinities(6)
    expected = np.array([floyd_warshall(rescaled(x)) for x in draws])
    assert_allclose(bayesda.ground_cost(draws), expected)
    found = jax.jit(bayesda.ground_cost)(draws.reshape(2, 3, 7, 7))
    assert_allclose(found.reshape(draws.shape), expected, atol=1e-5)
    clipped = bayesda.ground_cost(jnp.asarray(draws[0]), above_one="clip", closure=False)
    assert_allclose(clipped, -np.log(np.minimum(draws[0], 1)), atol=1e-6)
    assert np.isnan(jax.jit(bayesda.ground_cost)(-draws[0])).all()
    with pytest.raises(ValueError, match=r"affinity\[0, 0\] is -1"):
        bayesda.ground_cost(-draws[0])


def test_the_ground_cost_is_a_fits(model):
    named = bayesda.ground_cost(model.to_frame()[::-1])
    pd.testing.assert_frame_equal(named, model.to_frame("ground_cost"))


def test_a_large_closure_matches_scipy():
    (affinity,) = affinities(1, 330)
    assert_allclose(bayesda.ground_cost(affinity), floyd_warshall(rescaled(affinity)))


@pytest.mark.slow
def test_a_gradient_flows_from_a_distance_to_the_affinities():
    rng, (affinity, step) = np.random.default_rng(4), affinities(2)
    a, b = rng.dirichlet(np.ones(7), 2)
    step = 1e-6 * affinity * np.log(step)
    up, down = (linprog_emd(a, b, floyd_warshall(rescaled(affinity + x))) for x in (step, -step))
    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(lambda x: bayesda.emd(a, b, bayesda.ground_cost(x))))(affinity)
        assert_allclose(np.sum(slope * step), (up - down) / 2, rtol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"sharpen": False}, {"top": 6, "resolution": 8}, {"zeros": 0.01}]
)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*does not suit")
def test_a_fit_on_traced_rows(words, options):
    fit, x = bayesda.fit(words, "em", **options), np.array(words[:5], float)

    def everything(x):
        against = fit.distances(x, words.iloc[5:8, ::-1])
        return fit.distances(x), against, fit.log_likelihood(x), fit.responsibilities(x)

    with jax.enable_x64(True):
        for traced, eager in zip(jax.jit(everything)(x), everything(x), strict=True):
            assert_allclose(traced, eager, atol=1e-11)
        x[0, 0] = -1
        assert all(np.isnan(part[0]).all() for part in jax.jit(everything)(x))


def test_a_fits_distances_have_a_gradient(model, words):
    rng = np.random.default_rng(5)
    x, step = rng.uniform(1, 2, (2, 20)), 1e-6 * rng.normal(size=(2, 20))
    up, down = (model.distances(x + h, words[:3]).sum() for h in (step, -step))
    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(lambda x: model.distances(x, words[:3]).sum()))(x)
        assert_allclose(np.sum(slope * step), (up - down) / 2, rtol=1e-5)


def test_what_cannot_be_traced_names_what_can(model, words):
    for call in (bayesda.fit, model.index, lambda x: model.nearest(x, words)):
        with pytest.raises(ValueError, match=r"is being traced.*bayesda\.em.*distances"):
            jax.jit(call)(words.to_numpy())


def test_large_counts_keep_their_accuracy_in_single_precision():
    x = draw(np.random.default_rng(6), TOY, 50, 200_000)
    found = jax.jit(bayesda.DirichletMultinomialMixture(TOY, 200_000).log_prob)(x)
    assert_allclose(found, mixture(component_logpmf(x, TOY)), atol=1e-3)


def test_annotated_shapes_are_enforced():
    with pytest.raises(TypeError, match="affinity"):
        density.dirichlet_log_probs(jnp.ones((5, 3)), jnp.ones((4, 3)))
