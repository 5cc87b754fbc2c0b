"""What happens beside an accelerator, as far as a CPU can stand in for one."""

import re
import types

import jax
import jax.numpy as jnp
import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose
from numpyro.infer.util import initialize_model, potential_energy
from oracles import TOY, draw, random_metric, shares

import bayesda
from bayesda._base import arrays
from bayesda._base.precision import working
from bayesda._mixture import e_step_numba, em, nuts
from bayesda._transport import batches, jax_simplex
from bayesda._transport.simplex import pairs
from bayesda._transport.solvers import EXACT


@pytest.fixture
def jax_arrays_are_remote(monkeypatch):
    monkeypatch.setattr(
        arrays, "platform_of", lambda x: "gpu" if isinstance(x, jax.Array) else "cpu"
    )


@pytest.mark.slow
def test_arrays_on_an_accelerator_stay_there(model, words, jax_arrays_are_remote, monkeypatch):
    x, expected = jnp.asarray(words[:4].to_numpy()), model.distances(words[:4])
    with pytest.raises(ValueError, match="row 1, bin 0 is negative"):
        model.distances(x.at[1, 0].set(-1))
    monkeypatch.setattr("bayesda._tables.checks._convert", None)  # which would copy them here
    assert isinstance(model.embed(x), jax.Array)
    for found in (model.distances(x), bayesda.pairwise_emd(x, None, model.ground_cost)):
        assert isinstance(found, jax.Array)
        assert_allclose(found, expected, atol=1e-5)


def test_traced_rows_cannot_be_paired_with_nothing(model, words):
    # In the tests, the check of the annotations refuses it first.
    with pytest.raises((ValueError, TypeError), match=r"^b|Actual value: None"):
        jax.jit(lambda x: model.paired(x, None))(words[:2].to_numpy())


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
    fit = bayesda.fit(
        x, "nuts", sharpen=False, backend="jax", warmup=110, draws=150, restarts=0, progress=False
    )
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


@pytest.mark.slow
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


def transport_paths(model):
    """Return a function of some rows for each way to measure them in traced code."""
    cost = np.array(model.ground_cost)
    lines = [bayesda.Metric.from_coordinates(range(20), squared) for squared in (False, True)]
    scaled = bayesda.fit(bayesda.synthetic_table(100)[0], scale="log-ratios")
    return {
        "exact": lambda x: bayesda.pairwise_emd(x, x, cost * x[0, 0]),
        "Sinkhorn": lambda x: bayesda.pairwise_emd(x, None, cost, "sinkhorn"),
        "plan": lambda x: model.transport_plan(x[0], x[1]),
        "scale": lambda x: scaled.paired(x, x[::-1]) + scaled.embed(x)[:, 0],
        "lines": lambda x: sum(m.distances(x) + m.embed(x)[:, 0] for m in lines),
        "ground cost": lambda x: bayesda.ground_cost(model.affinity ** x[0, 0]),
    }


def mixture_paths(model, words):
    """Do the same for the mixture."""
    affinity, key = np.array(model.affinity), jax.random.key(0)
    joint = bayesda.numpyro_model(words)
    start = initialize_model(key, joint).param_info.z
    return {
        "density": lambda x: bayesda.log_prob(x, affinity),
        "sample": lambda x: bayesda.sample(key, affinity ** x[0, 0], 2),
        "counts": lambda x: bayesda.DirichletMultinomialMixture(affinity ** x[0, 0], 20).log_prob(
            x
        ),
        "EM": lambda x: bayesda.em(jax.lax.stop_gradient(x)).affinity * x[0],
        "NumPyro": lambda x: potential_energy(
            joint, (), {}, jax.tree.map(lambda z: z * x[0, 0], start)
        ),
    }


def refused_by_a_tpu(path):
    """XLA's TPU compiler cannot reinterpret a double's bits, or pass one to a library routine."""
    slopes = jax.jit(jax.value_and_grad(lambda x: path(x).sum()))
    program = jax.export.export(slopes, platforms=["tpu"])(np.ones((4, 20))).mlir_module()
    return re.findall(r"(?:bitcast_convert|custom_call).*f64", program)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
def test_with_double_precision_on_no_path_asks_a_tpu_for_what_it_lacks(model, words, monkeypatch):
    with jax.enable_x64(True):
        paths = transport_paths(model)
        assert [name for name, path in paths.items() if refused_by_a_tpu(path)] == []
        # JAX's own log Γ reads a double's bits, so the mixture must be traced beside the TPU.
        paths |= mixture_paths(model, words)
        monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
        assert [name for name, path in paths.items() if refused_by_a_tpu(path)] == []


def test_a_block_is_sized_from_the_devices_memory(monkeypatch):
    def block(gibibytes, pairs):
        device = types.SimpleNamespace(memory_stats=lambda: {"bytes_limit": gibibytes * 2**30})
        monkeypatch.setattr(jax, "local_devices", lambda: [device])
        return batches.OnDevices(np.ones((50, 50)), None, EXACT, np.float32, pairs)._size

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert [block(60, 10**7), block(4, 10**7), block(60, 100)] == [2**17, 2**13, 2**10]


@pytest.mark.slow
@pytest.mark.parametrize("power", [1, 2])
def test_the_pivot_of_an_accelerator_finds_the_optimum(monkeypatch, power):
    """A large batch takes several pivots in a turn, and prices its arcs in one reduction."""
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, cpu, default: default(*x))
    rng = np.random.default_rng(0)
    cost, (a, b) = (
        random_metric(rng, 11) ** power,
        shares(rng.poisson(2, (600, 11))).reshape(2, 300, 11),
    )
    solve = jax_simplex.solve_difference if power == 1 else jax_simplex.solve
    found = jax.jit(jax.vmap(solve, (0, 0, None)))(a, b, cost).value
    assert_allclose(found, [ot.emd2(p, q, cost) for p, q in zip(a, b, strict=True)], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_power_of_two_is_near_at_any_size(dtype):
    limits = np.finfo(dtype)
    x = np.array([limits.smallest_normal, 1e-30, 0.3, 1, 3, 1e30, limits.max], dtype)
    with jax.enable_x64(True):
        powers = np.asarray(jax.vmap(jax_simplex.power_of_two)(x))
    assert (np.frexp(powers)[0] == 0.5).all()
    assert ((x / powers >= 0.5) & (x / powers <= 4)).all()
