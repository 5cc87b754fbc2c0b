"""Each formula that has a tuned twin, or several layouts, gives one answer in all of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.infer.util import log_density
from oracles import TOY, component_logpmf, draw
from scipy.sparse.csgraph import floyd_warshall

import bayesda
from bayesda._mixture import e_step, e_step_numba, xla_blocks
from bayesda._mixture.density import count_log_probs
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.posterior import make_target
from bayesda._tables.checks import as_histograms
from bayesda._transport import jax_shortest_paths, shortest_paths

COUNTS = draw(np.random.default_rng(0), TOY, 40, 12)
WEIGHTS = np.linspace(0.5, 2, 40)
UPPER = np.triu_indices(4, 1)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


@pytest.mark.slow
def test_every_layout_of_counts_has_scipys_likelihood_and_one_e_step():
    (block,) = Encoding("counts").blocks(as_histograms(COUNTS), WEIGHTS, None, 2**20)
    affinity, counts = jnp.asarray(TOY), jnp.asarray(COUNTS, float)
    layouts = xla_blocks.as_runs(block), xla_blocks.as_cells(counts, jnp.asarray(WEIGHTS))
    found = [e_step.log_probs(affinity, layout) for layout in (block, *layouts)]
    for log_probs in (
        *found,
        count_log_probs(counts, affinity),
        e_step_numba.log_probs(TOY, block),
    ):
        assert_allclose(log_probs, component_logpmf(COUNTS, TOY), rtol=1e-12)
    twin = e_step_numba.statistics(TOY, block)
    for layout in layouts:
        for ours, theirs in zip(e_step.statistics(affinity, layout), twin, strict=True):
            assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize(
    ("likelihood", "backend"), [("counts", "numba"), ("counts", "jax"), ("proportions", "jax")]
)
def test_em_the_sampler_and_numpyro_have_one_posterior(likelihood, backend):
    table = COUNTS if likelihood == "counts" else COUNTS + 0.5
    fit = bayesda.fit(table, "em", likelihood=likelihood, sample_weight=WEIGHTS)
    free = fit.affinity[UPPER]
    of_table = Likelihood(as_histograms(table), WEIGHTS, Encoding(likelihood), None, backend)
    target = make_target(of_table, bayesda.Prior(0.1, 2), np.ones(4, bool), bounded=False)
    of_sampler = -target.potential(jnp.log(free))

    # EM leaves out the normal prior's constant. NumPyro's density is in λ, and not in log λ.
    constant = len(free) * np.log(2 * np.sqrt(2 * np.pi))
    assert_allclose(fit.trace[-1] - constant, of_sampler, rtol=1e-10)
    model = bayesda.numpyro_model(table, likelihood=likelihood, sample_weight=WEIGHTS)
    of_model, _ = log_density(model, (), {}, {"pair_affinity": jnp.asarray(free)})
    assert_allclose(of_model + np.log(free).sum(), of_sampler, rtol=1e-10)


def test_floyd_warshall_is_the_same_in_numpy_jax_and_numba(monkeypatch):
    cost = np.random.default_rng(1).lognormal(size=(30, 30)) * (1 - np.eye(30))
    in_numpy = shortest_paths.shortest_paths(cost)
    assert_allclose(in_numpy, floyd_warshall(cost))
    assert_array_equal(jax_shortest_paths.shortest_paths(jnp.asarray(cost)), in_numpy)
    monkeypatch.setattr(shortest_paths, "_MOST_IN_NUMPY", 0)
    assert_array_equal(shortest_paths.shortest_paths(cost), in_numpy)
