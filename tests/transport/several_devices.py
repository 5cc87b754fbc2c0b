"""Run by a test, in a process with three simulated devices."""

import jax
import numpy as np
from numpy.testing import assert_allclose
from oracles import TOY, draw, linprog_emd

import bayesda
from bayesda._mixture import e_step, likelihood, xla_blocks
from bayesda._mixture.encoding import Proportions

assert jax.local_device_count() == 3
x, cost = draw(np.random.default_rng(0), TOY, 500, 20), -np.log(TOY)
expected = [[linprog_emd(a, b, cost) for b in x[7:12]] for a in x[:7]]
assert_allclose(bayesda.pairwise_emd(x[:7], x[7:12], cost, backend="jax"), expected, atol=1e-12)
assert_allclose(bayesda.pairwise_emd(x[:7], x[7:12], cost, "sinkhorn"), expected, rtol=0.03)

sharded = bayesda.fit(x, "em", sharpen=False, backend="jax")
assert_allclose(
    sharded.affinity, bayesda.fit(x, "em", sharpen=False, backend="numba").affinity, rtol=1e-6
)
shards = xla_blocks.sharded(Proportions(np.log(x + 1), np.ones(len(x))))
assert len(shards.log_shares.sharding.device_set) == 3
with jax.enable_x64(True):
    whole = e_step.statistics(TOY, Proportions(np.log(x + 1), np.ones(len(x))))
    assert_allclose(likelihood.sharded_statistics(TOY, shards).gradient, whole.gradient)
