"""Rounding is excused, and real mass never is."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import component_logpmf, linprog_emd, mixture, random_metric, shares
from scipy.spatial.distance import cdist

import bayesda

BACKENDS = ("numba", "jax")
JITTED = {b: jax.jit(lambda *x, b=b: bayesda.emd(*x, backend=b)) for b in BACKENDS}


def line(size):
    return cdist(*[np.arange(size)[:, None]] * 2)


def test_half_precision_moves_all_its_mass():
    a = np.repeat(np.float16([1, 0]), 256)
    assert_allclose(bayesda.emd(a, a[::-1], line(512)), 256)


@pytest.mark.slow
def test_one_count_in_ten_thousand():
    a = np.full(1000, 10_000, np.float32)
    b = a + np.repeat(np.float32([1, -1]), 500)
    assert_allclose(bayesda.emd(a, b, line(1000)), 0.025)
    assert_allclose(JITTED["numba"](a, b, line(1000)), 0.025, rtol=2e-3)
    assert_allclose(JITTED["jax"](a[:200], b[400:600], line(200)), 0.005, rtol=2e-3)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("dtype", "mass"), [("f2", 3e-3), ("f2", 1e-4), ("f4", 1e-7)])
@pytest.mark.slow
def test_a_little_real_mass_cannot_cross_a_wall(backend, dtype, mass):
    a, b = np.array([[1, mass], [1, 0]], dtype)
    assert bayesda.emd(a, b, [[0, 1], [np.inf, 0]], backend=backend) == np.inf
    assert_allclose(bayesda.emd(a, b, [[0, 1], [1e9, 0]], backend=backend), 1e9 * mass, rtol=0.01)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("gap", [3, 100, 10_000])
def test_nearly_equal_rows_have_a_small_relative_error(dtype, gap):
    rng = np.random.default_rng(gap)
    for size in rng.integers(2, 60, 12):
        step = min(gap * max(np.finfo(dtype).eps, 1e-11), 0.5)
        a = rng.uniform(0.5, 1, size).astype(dtype)
        b = (a * (1 + step * rng.uniform(-1, 1, size))).astype(dtype)
        difference = shares(a) - shares(b)
        if not difference.any():
            continue
        assert_allclose(bayesda.emd(a, b, line(size)), np.abs(difference.cumsum()).sum(), rtol=1e-4)
        cost, surplus, deficit = random_metric(rng, size), *np.maximum([difference, -difference], 0)
        expected = surplus.sum() * linprog_emd(surplus, deficit, cost)
        assert_allclose(bayesda.emd(a, b, cost), expected, rtol=1e-4)


@pytest.mark.parametrize("wall", [1e20, np.inf])
@pytest.mark.slow
def test_rounding_is_not_charged_for_a_wall(wall):
    rng, cost = np.random.default_rng(0), np.full((12, 12), wall)
    for _ in range(10):
        cost[:6, :6] = cost[6:, 6:] = block = random_metric(rng, 6)
        a, b, c, d = rng.dirichlet(np.ones(6), 4)
        expected = (linprog_emd(a, b, block) + 2 * linprog_emd(c, d, block)) / 3
        rows = np.float32([np.r_[a, 2 * c], np.r_[b, 2 * d]])
        found = [solve(*rows, cost) for solve in (bayesda.emd, *JITTED.values())]
        assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.slow
def test_large_counts_in_single_precision(model):
    counts = np.random.default_rng(0).multinomial(200_000, np.full(20, 0.05), 30)
    single = bayesda.DirichletMultinomialMixture(model.affinity, 200_000).log_prob(counts)
    assert single.dtype == np.float32
    assert_allclose(single, mixture(component_logpmf(counts, model.affinity)), atol=0.05, rtol=0)
