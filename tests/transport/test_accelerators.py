"""What happens beside an accelerator, as far as a CPU can stand in for one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import TOY, draw

import bayesda
from bayesda._base import arrays
from bayesda._base.precision import working
from bayesda._mixture import e_step_numba, em, nuts
from bayesda._transport import batches
from bayesda._transport.simplex import pairs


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
    monkeypatch.delattr(batches, "OnDevices")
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
    monkeypatch.delattr(pairs, "pairwise")
    assert cli("distances", "m", "t.csv", "--backend", "jax", "-o", "d.npy")[0] == 0
    assert_allclose(np.load("d.npy"), expected, atol=1e-12)
    fitted = bayesda.DirichletAggregation("em", backend="jax").fit(words)
    assert_allclose(fitted.transform(words[:5])[:, :5], expected, atol=1e-12)
    monkeypatch.setenv("BAYESDA_BACKEND", "jax")
    assert model.ordinate(words[:5]).shape == (5, 2)


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.slow
def test_an_accelerator_runs_its_chains_together_and_never_calls_numba(monkeypatch):
    calls, advance = [], nuts._advance
    monkeypatch.setattr(nuts, "_is_cpu", lambda _: False)
    monkeypatch.setattr(nuts, "_advance", lambda *x: (calls.append(x), advance(*x))[1])
    monkeypatch.delattr(e_step_numba, "statistics")
    monkeypatch.setattr("bayesda._mixture.em.working", lambda x: working({"jax": x}[x]))
    x = draw(np.random.default_rng(0), TOY, 400, 20)
    fit = bayesda.fit(x, "nuts", backend="jax", warmup=110, draws=150, restarts=0, progress=False)
    assert len(calls) == 11
    assert fit.posterior["posterior"]["affinity"].shape == (4, 150, 4, 4)
    assert fit.diagnostics["max_rhat"] < 1.05
    assert_allclose(fit.affinity, TOY, rtol=0.35)
    with working("jax"):
        assert_full_precision(advance.lower(*calls[0]).as_text())


def assert_full_precision(program):
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST, HIGHEST" in line for line in products)


@pytest.mark.filterwarnings("ignore:.*does not suit")
@pytest.mark.parametrize("likelihood", ["counts", "proportions"])
def test_ems_matrix_products_keep_their_precision(words, likelihood, monkeypatch):
    """By default a TPU rounds their factors to bfloat16."""
    programs, step = [], em.step

    def lowering(*arguments):
        programs.extend([] if programs else [step.lower(*arguments).as_text()])
        return step(*arguments)

    monkeypatch.setattr(em, "step", lowering)
    bayesda.fit(words, "em", likelihood=likelihood)
    monkeypatch.undo()
    traced = jax.jit(lambda x: bayesda.em(x, likelihood=likelihood)).lower(words.to_numpy())
    for program in (*programs, traced.as_text()):
        assert_full_precision(program)
