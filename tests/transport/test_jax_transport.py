import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose
from oracles import (
    FORBIDDEN,
    KINDS,
    LINE,
    TRANSPORT_CASES,
    A,
    B,
    linprog_emd,
    random_problem,
    shares,
)

import bayesda
from bayesda._transport.simplex import pairs

BACKENDS = ("numba", "jax")
EMD = {b: jax.jit(jax.vmap(lambda *x, b=b: bayesda.emd(*x, backend=b))) for b in BACKENDS}
SINKHORN = {"solver": "sinkhorn", "epsilon": 0.3, "tol": 1e-10}


def problems(size, count=6):
    rng = np.random.default_rng(0)
    found = [random_problem(rng, kind, size) for kind in KINDS for _ in range(count)]
    return found, [np.array(part, float) for part in zip(*found, strict=True)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("double", "tolerance"), [(True, 1e-9), (False, 3e-6)])
@pytest.mark.slow
def test_both_backends_agree_with_linprog_under_jit_and_vmap(backend, double, tolerance):
    found, stacked = problems(24)
    with jax.enable_x64(double):
        values = np.asarray(EMD[backend](*stacked))
    assert values.dtype == (np.float64 if double else np.float32)
    assert_allclose(values, [linprog_emd(*problem) for problem in found], atol=tolerance)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_awkward_cases_in_float32(backend):
    def pad(x):
        return np.pad(np.array(x, float), (0, 24 - len(x)))

    a, b, cost, expected = zip(*TRANSPORT_CASES.values(), strict=True)
    stacked = [
        np.resize([pad(x) for x in part], (42, *pad(part[0]).shape)) for part in (a, b, cost)
    ]
    assert_allclose(EMD[backend](*stacked)[: len(a)], expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_bad_traced_input_gives_nan(backend):
    a, b, cost = problems(24)[1]
    a[0, 0], b[1], cost[2, 0, 1] = -1, 0, np.nan
    assert np.isnan(EMD[backend](a, b, cost)).nonzero()[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_otts_problem_and_its_hungarian_matcher(backend):
    from ott.geometry.pointcloud import PointCloud
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.tools.unreg import hungarian

    rng = np.random.default_rng(1)
    cloud = PointCloud(*jnp.asarray(rng.normal(size=(2, 12, 3))))
    solve = jax.jit(lambda a, b: bayesda.solve_exact(LinearProblem(cloud, a, b), backend=backend))
    uniform = np.full(12, 1 / 12)
    assert_allclose(solve(uniform, uniform).primal_cost, hungarian(cloud)[0], rtol=1e-5)
    a, b = (3 * shares(x) for x in random_problem(rng, "sparse", 12)[:2])
    out = solve(a, b)
    assert out.converged
    assert_allclose(np.r_[out.matrix.sum(1), out.matrix.sum(0)], np.r_[a, b], atol=1e-5)
    assert (out.f[:, None] + out.g <= cloud.cost_matrix + 1e-4).all()
    assert_allclose(
        [out.f @ a + out.g @ b, np.sum(out.matrix * cloud.cost_matrix)], out.primal_cost, 1e-5
    )
    assert not solve(a, 2 * b).converged


@pytest.mark.parametrize(
    "options",
    [{}, {"backend": "jax"}, {"solver": "sinkhorn", "tol": 1e-10}, SINKHORN | {"debias": True}],
)
@pytest.mark.slow
def test_gradients_match_finite_differences(options):
    rng = np.random.default_rng(2)
    point = [rng.uniform(0.2, 1, shape) for shape in ((2, 4), (3, 4), (4, 4))]
    weights = rng.normal(size=(2, 3))
    with jax.enable_x64(True):
        f = jax.jit(
            jax.value_and_grad(lambda x: jnp.sum(weights * bayesda.pairwise_emd(*x, **options)))
        )
        for k, gradient in enumerate(f(point)[1]):
            step = rng.normal(size=gradient.shape)
            up, down = (
                f([x + h * step if j == k else x for j, x in enumerate(point)])[0]
                for h in (1e-6, -1e-6)
            )
            assert_allclose(np.sum(gradient * step), (up - down) / 2e-6, rtol=1e-3)


def test_gradients_under_a_metric_and_with_empty_bins():
    for solver, tolerance in (("exact", 1e-6), ("sinkhorn", 0.05)):
        by_a = jax.jit(jax.grad(lambda a, s=solver: bayesda.emd(a, [0, 0.3, 0.7], LINE, s)))
        assert_allclose(by_a(jnp.array([0.6, 0.4, 0])), [0.4, -0.6, -1.6], atol=tolerance)


@pytest.mark.slow
def test_sinkhorn_is_the_entropic_plans_cost():
    a, b, cost = random_problem(np.random.default_rng(3), "random", 3)
    expected = ot.sinkhorn2(a, b, cost, 0.3, stopThr=1e-12)
    assert_allclose(bayesda.emd(a, b, cost, **SINKHORN), expected, rtol=1e-8)
    assert bayesda.emd(A, A, LINE, **SINKHORN) > 1e-5
    assert abs(bayesda.emd(A, A, LINE, debias=True, **SINKHORN)) < 1e-12


@pytest.mark.parametrize("name", sorted(TRANSPORT_CASES.keys() - {"huge entry used"}))
@pytest.mark.slow
def test_awkward_cases_with_sinkhorn(name):
    a, b, cost, expected = TRANSPORT_CASES[name]
    a, b, cost = (np.pad(np.array(x, float), (0, 4 - len(x))) for x in (a, b, cost))
    assert_allclose(bayesda.emd(a, b, cost, "sinkhorn"), expected, atol=0.005)


@pytest.mark.slow
def test_small_epsilon():
    assert_allclose(bayesda.emd([1, 0, 0], [0, 0, 1], LINE, "sinkhorn", epsilon=1e-3), 2)
    assert_allclose(bayesda.emd(A, B, LINE, "sinkhorn", epsilon=1e-4), 0.6, atol=0.005)
    assert_allclose(jax.jit(lambda c: bayesda.emd(A, B, c, "sinkhorn"))(FORBIDDEN), 0.6, atol=0.005)


@pytest.mark.slow
def test_non_convergence_is_never_a_plain_number():
    a, b, cost = random_problem(np.random.default_rng(4), "random", 6, 5)
    options = {"solver": "sinkhorn", "epsilon": 1e-4, "max_iter": 20}
    with pytest.raises(bayesda.ConvergenceError, match="row 0"):
        bayesda.emd(a, b, cost, **options)
    assert np.isnan(jax.jit(lambda cost: bayesda.emd(a, b, cost, **options))(cost))


@pytest.mark.slow
def test_new_batch_sizes_do_not_recompile(model, words, caplog):
    assert_allclose(
        model.distances(words[:40], backend="jax"), model.distances(words[:40]), atol=1e-12
    )
    model.distances(words[:1], words[:1], backend="jax")
    with jax.log_compiles():
        for size in (2, 7, 19, 33):
            model.distances(words[:size], words[:5], backend="jax")
    assert "Compiling" not in caplog.text


@pytest.mark.slow
def test_memory_does_not_grow_with_the_pairs():
    def scratch(rows):
        x, cost = (jax.ShapeDtypeStruct(shape, np.float32) for shape in ((rows, 40), (40, 40)))
        f = jax.jit(jax.grad(lambda cost, x: bayesda.pairwise_emd(x, x, cost).sum()))
        return f.lower(cost, x).compile().memory_analysis().temp_size_in_bytes

    assert scratch(1000) - scratch(100) < 16 * 1000**2  # a few copies of the result, and no plans


@pytest.mark.parametrize("solver", ["exact", "sinkhorn"])
@pytest.mark.slow
def test_lowers_for_accelerators_without_a_callback(solver):
    f = jax.jit(jax.value_and_grad(lambda c, x: bayesda.pairwise_emd(x, x, c, solver).sum()))
    exported = jax.export.export(f, platforms=["cuda", "tpu"])(jnp.ones((5, 5)), jnp.ones((9, 5)))
    assert not re.search(r"custom_call @\w*callback", exported.mlir_module())


@pytest.mark.slow
def test_several_devices():
    script = os.path.join(os.path.dirname(__file__), "several_devices.py")
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=3", "JAX_PLATFORMS": "cpu"}
    flags["PYTHONPATH"] = os.path.dirname(os.path.dirname(__file__))  # where the oracles are
    subprocess.run([sys.executable, script], env=os.environ | flags, check=True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_the_plan_and_the_potentials_have_derivatives(backend):
    from ott.geometry.geometry import Geometry
    from ott.problems.linear.linear_problem import LinearProblem

    def solve(a, b, cost):
        problem = LinearProblem(Geometry(cost), a / a.sum(), b / b.sum())
        out = bayesda.solve_exact(problem, backend=backend)
        totals = (out.matrix * cost).sum(), out.f @ problem.a + out.g @ problem.b
        return out.primal_cost, *totals, out.matrix, out.f[:, None] + out.g

    rng = np.random.default_rng(5)
    with jax.enable_x64(True):
        jacobians, solve = jax.jit(jax.jacrev(solve, (0, 1, 2))), jax.jit(solve)
        for kind in ("tied", "sparse", "metric", "random"):
            point = [np.array(x, float) for x in random_problem(rng, kind, 5)]
            value, by_plan, by_duals, *rest = jax.device_get(jacobians(*point))
            for k in range(3):
                assert_allclose([by_plan[k], by_duals[k]], [value[k]] * 2, atol=1e-9)
        steps = [1e-6 * rng.normal(size=x.shape) for x in point]
        moved = solve(*map(np.add, point, steps))
        for jacobian, before, after in zip(rest, solve(*point)[3:], moved[3:], strict=True):
            change = sum(np.tensordot(x, y, y.ndim) for x, y in zip(jacobian, steps, strict=True))
            assert_allclose(change, after - before, atol=1e-10)


def test_a_traced_table_solves_each_pair_once(model, words, monkeypatch):
    solved, solve = [], pairs.aligned
    monkeypatch.setattr(pairs, "aligned", lambda *x: (solved.append(len(x[0])), solve(*x))[1])
    found = jax.jit(model.distances)(words[:10].to_numpy())
    assert_allclose(found, model.distances(words[:10]), atol=1e-5)
    assert sum(solved) == 55
