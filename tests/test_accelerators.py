"""What happens beside an accelerator, as far as a CPU can stand in for one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesda
from bayesda._base import arrays
from bayesda._transport import batches, cpu


@pytest.fixture
def jax_arrays_are_remote(monkeypatch):
    monkeypatch.setattr(
        arrays, "platform_of", lambda x: "gpu" if isinstance(x, jax.Array) else "cpu"
    )


def test_arrays_on_an_accelerator_stay_there(model, words, jax_arrays_are_remote, monkeypatch):
    x, expected = jnp.asarray(words[:4].to_numpy()), model.distances(words[:4])
    with pytest.raises(ValueError, match="row 1, bin 0 is negative"):
        model.distances(x.at[1, 0].set(-1))
    monkeypatch.setattr("bayesda._tables.checks._convert", None)  # which would copy them here
    assert isinstance(model.embed(x), jax.Array)
    for found in (model.distances(x), bayesda.pairwise_emd(x, None, model.ground_cost)):
        assert isinstance(found, jax.Array)
        assert_allclose(found, expected, atol=1e-5)


def test_numpy_input_uses_the_cpu_kernel_beside_a_gpu(model, words, monkeypatch):
    expected = model.distances(words[:4])
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.delattr(batches, "pairwise")
    assert_allclose(model.distances(words[:4]), expected)
    with pytest.raises(ValueError, match="being traced for a gpu"):
        jax.jit(lambda x: model.distances(x, backend="numba"))(words[:4].to_numpy())


@pytest.mark.slow
def test_a_tpu_is_not_asked_for_double_precision(model, words, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    fit = bayesda.fit(words, "em", backend="jax")
    values = fit.affinity
    assert (values == values.astype(np.float32)).all()
    assert_allclose(values, model.affinity, rtol=0.02)
    assert fit.distances(words[:2]).dtype == np.float64


@pytest.mark.slow
def test_every_caller_can_choose(cli, model, words, monkeypatch):
    expected = model.distances(words[:5])
    model.save("m")
    words[:5].to_csv("t.csv")
    monkeypatch.delattr(cpu, "pairwise")
    assert cli("distances", "m", "t.csv", "--backend", "jax", "-o", "d.npy")[0] == 0
    assert_allclose(np.load("d.npy"), expected, atol=1e-12)
    fitted = bayesda.DirichletAggregation("em", backend="jax").fit(words)
    assert_allclose(fitted.transform(words[:5])[:, :5], expected, atol=1e-12)
    monkeypatch.setenv("BAYESDA_BACKEND", "jax")
    assert model.ordinate(words[:5]).shape == (5, 2)
