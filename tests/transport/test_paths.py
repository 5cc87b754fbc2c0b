"""Every way to an exact distance gives ``linprog``'s, on the tables that users bring.

All tables have one shape, so that each path is compiled once.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import random_metric, random_tree, shares
from ott.geometry.geometry import Geometry
from ott.problems.linear.linear_problem import LinearProblem
from scipy import sparse
from scipy.optimize import linprog

import bayesda

pytestmark = pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")

ROWS, BINS = 7, 12
I, J = np.indices((ROWS, ROWS)).reshape(2, -1)  # noqa: E741
LINE = np.abs(np.subtract.outer(np.arange(BINS), np.arange(BINS))).astype(float)
COSTS = {
    "line": LINE,
    "metric": random_metric(np.random.default_rng(0), BINS),
    "squares": LINE**2 / 10,  # symmetric, but no metric
    "one way": np.random.default_rng(1).integers(0, 4, (BINS, BINS)) / 2,
}
TOLERANCE = {"double": 1e-9, "single": 2e-5}


def draw_tables(rng):
    """Each kind, as dense amounts in the type that it would come in."""

    def rarefied(depth, evenness=1.0):
        return rng.multinomial(depth, rng.dirichlet(np.full(BINS, evenness)), ROWS)

    peaks = np.exp(-5.9 * (np.arange(BINS) - rng.uniform(0, 1, (ROWS, 1))) ** 2)
    return {
        "ties": rng.integers(0, 3, (ROWS, BINS)) + np.eye(ROWS, BINS, dtype=int),
        "one depth": rarefied(10, 5),
        "a greater depth": rarefied(rng.integers(20, 100)),
        "zeros": rarefied(3),
        "duplicates": rarefied(30)[rng.integers(3, size=ROWS)] * rng.integers(1, 4, (ROWS, 1)),
        "underflow": np.where(peaks < 1e-290, 5e-324, 9 * peaks),
        "uint8": rng.choice([0, 100, 200, 255], (ROWS, BINS)).astype(np.uint8)
        | np.uint8(LINE[0] < 1),
        "int8": rng.choice([1, 64, 127], (ROWS, BINS)).astype(np.int8),
    }


def with_repeats(x):
    """COO and CSR in which each cell of ``2 * x`` is stored as two entries of ``x``'s type."""
    cells, rows = sparse.coo_array(x), sparse.csr_array(x)
    return (
        sparse.coo_array((np.tile(cells.data, 2), np.tile(cells.coords, 2)), x.shape),
        sparse.csr_array((rows.data.repeat(2), rows.indices.repeat(2), 2 * rows.indptr), x.shape),
    )


def oracle(x, cost):
    """All pairs as one linear programme, whose blocks do not interact."""
    eye, ones = np.eye(BINS), np.ones(BINS)
    margins = sparse.coo_array(np.vstack([np.kron(eye, ones), np.kron(ones, eye)]))
    sums = sparse.block_diag([margins] * len(I))
    masses = np.hstack([shares(x[I]), shares(x[J])]).ravel()
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    result = linprog(
        np.tile(cost.ravel(), len(I)), A_eq=sums, b_eq=masses, options=tight | {"presolve": False}
    )
    return result.x.reshape(ROWS, ROWS, -1) @ cost.ravel()


@functools.cache
def cases(cost_name, seeds=2):
    tables = [x for seed in range(seeds) for x in draw_tables(np.random.default_rng(seed)).items()]
    return [(kind, x, oracle(x, COSTS[cost_name])) for kind, x in tables]


def check(solve, precision, costs=COSTS):
    """``solve(x, cost)`` gives all the distances within ``x``."""
    for name in costs:
        for kind, x, expected in cases(name):
            with jax.enable_x64(precision == "double"):
                found = np.reshape(solve(x, COSTS[name]), expected.shape)
            assert_allclose(found, expected, 0, TOLERANCE[precision], err_msg=f"{kind}, {name}")


def paths(*quick):
    """Each backend in each precision. Only some run in the README's command."""
    return pytest.mark.parametrize(
        ("backend", "precision"),
        [
            pytest.param(*path, marks=[] if path in quick else pytest.mark.slow)
            for path in ((x, y) for x in ("numba", "jax") for y in TOLERANCE)
        ],
    )


def floats(x):
    return jnp.asarray(x.astype(float))


@paths(("numba", "double"), ("jax", "double"))
def test_eager(backend, precision):
    def solve(x, cost):
        given = x if precision == "double" else jnp.asarray(x)
        return bayesda.pairwise_emd(given, given, cost, backend=backend)

    check(solve, precision, ["line", "metric"] if backend == "jax" else COSTS)
    a, b = [1, 3, 0, 2, 0, 1, 2, 1, 0, 0, 0, 0], [1, 3, 2, 1, 0, 2, 0, 1, 0, 0, 0, 0]
    assert_allclose(bayesda.emd(a, b, LINE, backend=backend), 0.6)


@pytest.mark.parametrize("backend", ["numba", "jax"])
def test_sparse_rows_with_repeated_entries(backend):
    for form in range(2):
        check(
            lambda x, cost, form=form: bayesda.pairwise_emd(
                with_repeats(x)[form], None, cost, backend=backend
            ),
            "double",
            ["metric"],
        )


@paths(("numba", "single"))
def test_vmap_with_a_traced_cost(backend, precision):
    pairs = jax.jit(jax.vmap(functools.partial(bayesda.emd, backend=backend), (0, 0, None)))
    check(lambda x, cost: pairs(floats(x[I]), floats(x[J]), cost), precision)


@paths()
def test_jit_of_one_pair_with_a_constant_cost(backend, precision):
    pair = jax.jit(lambda a, b: bayesda.emd(a, b, LINE, backend=backend))
    check(
        lambda x, _: [pair(floats(x[i]), floats(x[j])) for i, j in zip(I, J, strict=True)],
        precision,
        ["line"],
    )


@paths()
def test_jit_of_a_table_with_a_traced_cost(backend, precision):
    within = jax.jit(lambda x, cost: bayesda.pairwise_emd(x, None, cost, backend=backend))

    def solve(x, cost):
        found = within(floats(x), cost)
        assert (found == found.T).all() or (cost != cost.T).any()
        return found

    check(solve, precision)


@pytest.mark.slow
def test_small_integers_that_are_traced():
    within = jax.jit(lambda x: bayesda.pairwise_emd(x, None, LINE))
    for kind, x, expected in cases("line"):
        if "int8" in kind:
            assert_allclose(within(x), expected, 0, TOLERANCE["single"])


@paths(("numba", "single"))
def test_solve_exact(backend, precision):
    def one(a, b, cost):
        problem = LinearProblem(Geometry(cost), a / a.sum(), b / b.sum())
        return bayesda.solve_exact(problem, backend=backend)

    pairs = jax.jit(jax.vmap(one, (0, 0, None)))

    def solve(x, cost):
        out, close = jax.device_get(pairs(floats(x[I]), floats(x[J]), cost)), TOLERANCE[precision]
        a, b = shares(x[I]), shares(x[J])
        assert_allclose([out.matrix.sum(2), out.matrix.sum(1)], [a, b], 0, close)
        assert_allclose((out.matrix * cost).sum((1, 2)), out.primal_cost, 0, close)
        assert_allclose((out.f * a + out.g * b).sum(1), out.primal_cost, 0, 5 * close)
        assert (out.f[:, :, None] + out.g[:, None] <= cost + close).all()
        return out.primal_cost

    check(solve, precision)


RECIPES = {
    "matrix": ("moments", "shares"),
    "coordinates": ("coordinates", "roots"),
    "scaled matrix": ("correlation", "log-ratios"),
    "scaled coordinates": ("coordinates", "log-ratios"),
}


@functools.cache
def fitted(recipe):
    """A fit of all the kinds together, and each kind's distances between its transformed rows."""
    tables, (method, scale) = draw_tables(np.random.default_rng(2)), RECIPES[recipe]
    fit = bayesda.fit(np.vstack(list(tables.values())), method, scale=scale)
    return fit, [(kind, x, oracle(fit.transform(x), fit.ground_cost)) for kind, x in tables.items()]


@pytest.mark.parametrize(
    "recipe", [pytest.param(x, marks=[pytest.mark.slow] * ("coord" in x)) for x in RECIPES]
)
def test_a_fits_scan_and_search(recipe):
    fit, tables = fitted(recipe)
    for kind, x, expected in tables:
        for form in (x, sparse.csc_array(x), *with_repeats(x)):
            assert_allclose(fit.distances(form), expected, 0, 1e-9, err_msg=kind)
            rows, distances = fit.nearest(form, form, 4)
            assert_allclose(distances, np.sort(expected)[:, :4], 0, 1e-9, err_msg=kind)
            assert_allclose(np.take_along_axis(expected, rows, 1), distances, 0, 1e-9)
        assert_allclose(fit.embed(with_repeats(x)[0]), fit.embed(x), 0, 1e-12, err_msg=kind)


NEWICK, PATHS = random_tree(np.random.default_rng(5), BINS)
POINTS = np.random.default_rng(6).integers(-4, 9, BINS) / 2  # in no order, and some coincide
GAPS = np.abs(np.subtract.outer(POINTS, POINTS))
FORMULAS = {
    "tree": lambda: bayesda.Metric.from_tree(NEWICK),
    "tree's matrix": lambda: bayesda.Metric(PATHS.to_numpy()),
    "line": lambda: bayesda.Metric.from_coordinates(POINTS),
    "squared line": lambda: bayesda.Metric.from_coordinates(POINTS, squared=True),
    "squared line's matrix": lambda: bayesda.Metric(GAPS**2),
}


@functools.cache
def with_formula(name):
    """A metric that has a closed form, its cost, and each kind's distances under that."""
    metric = FORMULAS[name]()
    assert "formula" in repr(metric)
    cost = PATHS.to_numpy() if "tree" in name else GAPS ** (1 + ("squared" in name))
    if name == "tree":
        cost = PATHS.loc[list(metric.bins), list(metric.bins)].to_numpy()
    tables = draw_tables(np.random.default_rng(2))
    return metric, cost, [(kind, x, oracle(x, cost)) for kind, x in tables.items()]


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_on_the_host(name, tmp_path):
    metric, cost, tables = with_formula(name)
    assert_allclose(metric.ground_cost, cost, 0, 1e-12)
    metric.save(tmp_path / "metric")
    for kind, x, expected in tables:
        within = metric.distances(x)
        assert_allclose(within, expected, 0, 1e-8, err_msg=kind)
        metric.index(x).save(tmp_path / "index")
        metric.write_distances(tmp_path / f"{kind}.npy", x)
        to_the_last_bit = {
            "transposed": within.T,
            "two tables": metric.distances(x, x),
            "a shorter table": np.vstack([metric.distances(x[:2], x), metric.distances(x[2:], x)]),
            "sparse": metric.distances(sparse.csc_array(x)),
            "paired": metric.paired(x[I], x[J]),
            "one pair": [metric.distances(x[i], x[j]) for i, j in zip(I, J, strict=True)],
            "saved": bayesda.load(tmp_path / "metric").distances(x),
            "a file": np.load(tmp_path / f"{kind}.npy"),
        }
        for path, found in to_the_last_bit.items():
            assert_array_equal(np.reshape(found, within.shape), within, err_msg=f"{kind}, {path}")
        assert not within.diagonal().any()
        for form in with_repeats(x):
            assert_allclose(metric.distances(form), expected, 0, 1e-8, err_msg=kind)
        rows, distances = bayesda.load_index(tmp_path / "index").nearest(x, 4)
        assert_array_equal(rows, np.argsort(within, kind="stable")[:, :4])
        assert_array_equal(distances, np.sort(within)[:, :4])
        for i, j in zip(I[::3], J[::3], strict=True):
            plan = metric.transport_plan(x[i], x[j], closest=True)
            assert_allclose(plan["cost"].sum(), expected[i, j], 0, 1e-8)
            for end, row in (("source", x[i]), ("target", x[j])):
                margin = plan.groupby(end)["mass"].sum().reindex(metric.bins, fill_value=0)
                assert_allclose(margin, shares(row), 0, 1e-8)


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("name", ["tree", "line", "squared line"])
def test_a_formula_in_jax(name, precision):
    metric, cost, tables = with_formula(name)
    close = 10 * TOLERANCE[precision]
    within, paired = jax.jit(metric.distances), jax.jit(metric.paired)
    slopes = jax.jit(jax.vmap(jax.grad(lambda a, b: metric.distances(a, b)[0, 0])))
    for kind, x, expected in tables:
        with jax.enable_x64(precision == "double"):
            found = np.asarray(within(floats(x)))
            assert_allclose(found, expected, 0, close, err_msg=kind)
            assert_allclose(paired(floats(x[I]), floats(x[J])), expected.ravel(), 0, close)
            gradients = np.asarray(slopes(floats(shares(x[I])), floats(shares(x[J]))))
        assert_allclose(found, found.T, 0, 0 if "squared" not in name else close)
        # The distance is convex, so it lies above the plane of any valid gradient.
        planes = expected.ravel()[:, None] + gradients @ shares(x).T
        assert (planes <= expected[:, J].T + 10 * close).all(), kind
        assert (planes.max(axis=1) >= expected.ravel() - 10 * close).all()
        at_corners = expected.ravel()[:, None] + gradients
        assert (at_corners <= shares(x[J]) @ cost + 10 * close).all(), kind
    assert_allclose(metric.distances(x, backend="jax"), expected, 0, 1e-8)
    assert_allclose(metric.paired(x[I], x[J], backend="jax"), expected.ravel(), 0, 1e-8)
    assert np.isnan(within(floats(x).at[0, 0].set(-1))[0]).all()
    assert "callback" not in str(jax.make_jaxpr(metric.distances)(floats(x)))


@paths()
@pytest.mark.parametrize("recipe", ["matrix", "scaled coordinates"])
def test_a_fit_under_jit(recipe, backend, precision):
    fit, tables = fitted(recipe)
    within = jax.jit(functools.partial(fit.distances, backend=backend))
    for kind, x, expected in tables:
        if (kind, precision) == ("underflow", "single"):  # the smallest amounts do not arrive
            x = np.where(x < 1e-30, 0, x)
            expected = oracle(fit.transform(x), fit.ground_cost)
        with jax.enable_x64(precision == "double"):
            found = np.asarray(within(floats(x)))
        assert_allclose(found, expected, 0, TOLERANCE[precision], err_msg=kind)
        assert_array_equal(found, found.T)
        assert not found.diagonal().any()


@pytest.mark.slow
@pytest.mark.parametrize("precision", TOLERANCE)
def test_sinkhorn_is_close_and_never_below(precision):
    pairs = jax.jit(jax.vmap(functools.partial(bayesda.emd, solver="sinkhorn"), (0, 0, None)))
    for name, cost in COSTS.items():
        for kind, x, expected in cases(name):
            with jax.enable_x64(precision == "double"):
                excess = np.asarray(pairs(floats(x[I]), floats(x[J]), cost)) - expected.ravel()
            assert excess.min() > -TOLERANCE[precision], (kind, name)
            assert (excess < 0.03 * expected.ravel() + 0.01 * cost.mean()).all(), (kind, name)


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", ["counts", "proportions"])
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-6), ("single", 5e-3)])
def test_traced_em_equals_fit(likelihood, precision, tolerance):
    em = jax.jit(lambda x: bayesda.em(x, likelihood=likelihood))
    for kind, x in draw_tables(np.random.default_rng(3)).items():
        if kind != "underflow":
            with jax.enable_x64(precision == "double"):
                state = jax.device_get(em(floats(x)))
            # So few rows have several modes, and single precision may take another turning.
            start = 0.1 if precision == "double" else state.affinity
            fit = bayesda.fit(x, "em", likelihood=likelihood, start=start)
            assert state.converged, kind
            assert_allclose(state.objective, fit.trace[-1], rtol=tolerance / 100, err_msg=kind)
            assert_allclose(state.affinity, fit.affinity, rtol=10 * tolerance, err_msg=kind)


@pytest.mark.parametrize("precision", TOLERANCE)
def test_traced_rows_round_exact_halves_as_fitted_rows_do(precision):
    x = np.random.default_rng(4).multinomial(200, np.full(4, 0.25), 200)
    fit = bayesda.fit(x, "em", resolution=100, bounded=True)
    with jax.enable_x64(precision == "double"):
        found = np.asarray(jax.jit(fit.log_likelihood)(floats(x)))
    assert_allclose(found, fit.log_likelihood(x), rtol=10 * TOLERANCE[precision])


def test_a_traced_scale_gives_no_negative_mass():
    """Steady bins make a new row's standard scores huge."""
    rng = np.random.default_rng(5)
    fit = bayesda.fit(rng.lognormal(0, 0.01, (50, BINS)), scale="log-ratios")
    x = rng.lognormal(0, 0.3, (200, BINS))
    found = jax.jit(fit.transform)(x)
    assert found.min() >= 0
    assert_allclose(found, fit.transform(x), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1e-30, 5e37])
def test_traced_rows_and_costs_of_any_size(size):
    pairs = jax.jit(jax.vmap(functools.partial(bayesda.emd, backend="numba"), (0, 0, None)))
    _, x, expected = cases("metric")[3]
    found = pairs(floats(size * x[I]), floats(size * x[J]), COSTS["metric"] * size) / size
    assert_allclose(found, expected.ravel(), 0, TOLERANCE["single"])


def across_blocks(wall):
    """Two blocks of two bins. Each row has half its mass in each, but only before rounding."""
    cost = np.where(np.equal.outer([0, 0, 1, 1], [0, 0, 1, 1]), 1 - np.eye(4), wall)
    return np.float32([[0.1, 0.4, 0.2, 0.3]]), np.float32([[0.3, 0.2, 0.45, 0.05]]), cost


@pytest.mark.parametrize("wall", [np.inf, 1e9])
def test_single_precision_at_a_wall_on_the_host(wall, tmp_path):
    a, b, cost = across_blocks(wall)
    metric = bayesda.Metric(cost)
    metric.index(b).save(tmp_path / "index")
    metric.write_distances(tmp_path / "d.npy", a, b)
    found = {
        "emd": bayesda.emd(a[0], b[0], cost),
        "pairwise_emd": bayesda.pairwise_emd(a, b, cost),
        "the plan": (bayesda.transport_plan(a, b, cost) * np.minimum(cost, 1e9)).sum(),
        "one pair": metric.distances(a, b),
        "a table": metric.distances(np.vstack([a, b]))[0, 1],
        "a DataFrame": metric.distances(pd.DataFrame(a), pd.DataFrame(b)),
        "sparse rows": metric.distances(sparse.csr_array(a), sparse.csr_array(b)),
        "paired": metric.paired(a.repeat(2, 0), b.repeat(2, 0)),
        "a file": np.load(tmp_path / "d.npy"),
        "the moves": metric.transport_plan(a, b)["cost"].sum(),
        "nearest": metric.nearest(a, b, 1)[1],
        "within a radius": metric.nearest(a, b, radius=0.5)[1][0][0],
        "a saved index": bayesda.load_index(tmp_path / "index").nearest(a.astype(float), 1)[1],
        "a graph": metric.index(np.vstack([a, b])).graph(1)[0, 1],
    }
    for name, value in found.items():
        assert_allclose(value, 0.45, 1e-6, err_msg=name)
    # Doubles that differ by as much are charged for it.
    assert metric.distances(a.astype(float), b.astype(float)) > 10


@paths(("numba", "double"))
def test_single_precision_at_a_wall_in_jax(backend, precision):
    for wall in (np.inf, 1e9):
        a, b, cost = across_blocks(wall)
        through_metric = functools.partial(bayesda.Metric(cost).distances, backend=backend)
        plain = functools.partial(bayesda.pairwise_emd, cost=cost, backend=backend)
        with jax.enable_x64(precision == "double"):
            for solve in (through_metric, plain, jax.jit(through_metric), jax.jit(plain)):
                assert_allclose(solve(a, b), 0.45, 1e-6)
