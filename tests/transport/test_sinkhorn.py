import jax
import jax.numpy as jnp
import numpy as np
import ot
import pytest
from jax.extend.core import jaxprs_in_params
from numpy.testing import assert_allclose, assert_array_equal
from oracles import random_metric, shares
from sklearn.metrics import silhouette_score

import bayesda
from bayesda._transport.sinkhorn_plans import newton


def test_newton_reaches_the_entropic_plan():
    rng = np.random.default_rng(0)
    (a, b), cost = rng.dirichlet(np.ones(7), 2), rng.random((7, 7))
    with jax.enable_x64(True):
        start = jax.nn.log_softmax(-cost / 0.02, axis=1)
        end = newton(start, *map(jnp.asarray, (a, b, 1e-10, 50)))
    expected = ot.sinkhorn(a, b, cost, 0.02, "sinkhorn_log", 10**5, stopThr=1e-13)
    assert_allclose(a[:, None] * np.exp(end.log_onward), expected, atol=1e-9)


@pytest.mark.slow
def test_a_training_loop_stays_finite_as_it_nears_its_targets(model, words):
    """Plain Sinkhorn stalls once a row is nearly its sparse target."""
    targets = jnp.asarray(shares(words[:8]))

    @jax.jit
    @jax.value_and_grad
    def loss(logits):
        pair = lambda a, b: bayesda.emd(a, b, model.ground_cost, "sinkhorn", debias=True)  # noqa: E731
        return jax.vmap(pair)(jax.nn.softmax(logits), targets).mean()

    logits = mean = square = jnp.zeros_like(targets)
    for step in range(1, 101):  # Adam
        value, slope = loss(logits)
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        logits -= 0.3 * mean / (1 - 0.9**step) / (jnp.sqrt(square / (1 - 0.999**step)) + 1e-8)
    assert 0 <= value < 0.05 * loss(0 * logits)[0]


def test_it_is_never_below_the_exact_distance(model, words):
    exact, smooth = (model.distances(words[:30], words[30:60], x) for x in ("exact", "sinkhorn"))
    assert (smooth >= exact - 1e-12).all()
    assert_allclose(smooth, exact, rtol=0.03)


@pytest.mark.parametrize("debias", [False, True])
@pytest.mark.slow
def test_the_matrix_within_a_table_is_a_distance_matrix(debias):
    rng = np.random.default_rng(1)
    x, cost = rng.dirichlet(np.ones(4), 9), random_metric(rng, 4)

    def within(x):
        return bayesda.pairwise_emd(x, None, cost, "sinkhorn", debias=debias, epsilon=0.2)

    for matrix in map(np.asarray, (within(x), jax.jit(within)(x))):
        assert_array_equal(matrix, matrix.T)
        assert not matrix.diagonal().any()
        assert abs(silhouette_score(matrix, np.arange(9) % 2, metric="precomputed")) < 1


@pytest.mark.slow
def test_nearly_equal_rows_of_tiny_shares_stay_within_the_largest_cost(data):
    if not (path := data.parent / "cases" / "sinkhorn-overflow.npz").exists():
        pytest.skip(f"{path.name} is not beside the benchmark tables")
    case = np.load(path)
    pair = lambda a, b, cost, epsilon: bayesda.emd(a, b, cost, "sinkhorn", epsilon=epsilon)  # noqa: E731
    with jax.enable_x64(True):
        found = jax.jit(jax.vmap(pair, (0, 0, None, None)))(case["X"], case["Y"], case["M"], 0.03)
    exact = [bayesda.emd(a, b, case["M"]) for a, b in zip(case["X"], case["Y"], strict=True)]
    assert_allclose(found, exact, rtol=0.03, atol=1e-3)


def slow_and_quick_pairs():
    """Rows that are far apart, rows that are nearly equal, and rows at the two ends of a line."""
    rng = np.random.default_rng(0)
    a, b = shares(rng.gamma(0.5, size=(150, 12))), shares(rng.gamma(0.5, size=(150, 12)))
    b[::10] = shares(a[::10] * rng.lognormal(0, 0.02, (15, 12)))
    a[1], b[1] = np.eye(12)[[0, 11]]
    a[2, :3] = 0
    return shares(a), b


@pytest.mark.slow
@pytest.mark.parametrize("span", [40, 100, 600])
@pytest.mark.parametrize("double", [False, True], ids=["single", "double"])
def test_a_batch_has_pots_values_whether_or_not_its_scalings_fit(span, double):
    (a, b), cost = slow_and_quick_pairs(), np.abs(np.arange(12.0)[:, None] - np.arange(12)) ** 0.7
    epsilon = cost.max() / span
    with jax.enable_x64(double):
        pair = lambda a, b: bayesda.emd(a, b, cost, "sinkhorn", epsilon=epsilon, tol=1e-4)  # noqa: E731
        found = np.asarray(jax.jit(jax.vmap(pair))(a, b))
    exact = np.array([bayesda.emd(p, q, cost) for p, q in zip(a, b, strict=True)])
    assert ((exact - 1e-5 <= found) & (found <= exact + epsilon * np.log(12))).all()
    for k in (1, 2, 3, 4):
        held = np.ix_(a[k] > 0, b[k] > 0)
        problem = a[k][a[k] > 0], b[k][b[k] > 0], cost[held], epsilon, "sinkhorn_log", 20_000
        assert_allclose(found[k], ot.sinkhorn2(*problem, stopThr=1e-7), rtol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("span", [60, 2000])
def test_a_batchs_gradients_in_the_rows_the_cost_and_epsilon(span):
    (a, b), cost = slow_and_quick_pairs(), random_metric(np.random.default_rng(0), 12)
    point = [a[8:20] + 1e-3, b[8:20] + 1e-3, cost + 0.1, np.array(cost.max() / span)]

    @jax.jit
    @jax.value_and_grad
    def total(x):
        pair = lambda a, b: bayesda.emd(a, b, x[2], "sinkhorn", epsilon=x[3], tol=1e-9)  # noqa: E731
        return jax.vmap(pair)(x[0], x[1]).sum()

    with jax.enable_x64(True):
        for k, gradient in enumerate(total(point)[1]):
            step = 1e-5 * point[k] * np.random.default_rng(k).normal(size=gradient.shape)
            up, down = (
                total([*point[:k], point[k] + h, *point[k + 1 :]])[0] for h in (step, -step)
            )
            assert_allclose(np.sum(gradient * step), (up - down) / 2, rtol=2e-3, atol=1e-10)


@pytest.mark.slow
def test_single_precision_at_the_edge_of_its_range():
    """Costs of any size, of up to 1,000 ε, between rows whose shares span many powers of ten."""
    pairs = jax.vmap(
        lambda a, b, c, e: bayesda.emd(a, b, c, "sinkhorn", epsilon=e), (0, 0, None, None)
    )
    solve = jax.jit(lambda *x: (pairs(*x), jax.grad(lambda *x: pairs(*x).sum(), (0, 1, 2))(*x)))
    rng = np.random.default_rng(0)
    for _ in range(200):
        cost = random_metric(rng, 16) ** rng.choice([1, 2]) * 10 ** rng.uniform(-8, 8)
        epsilon = cost.max() / 10 ** rng.uniform(1.8, 3)
        a, b = map(shares, rng.lognormal(0, rng.choice([1, 5, 15]), (2, 24, 16)))
        values, gradients = solve(a, b, cost, epsilon)
        excess = values - np.array([bayesda.emd(p, q, cost) for p, q in zip(a, b, strict=True)])
        assert -1e-4 * cost.max() < excess.min() <= excess.max() < 3 * epsilon + 0.006 * cost.max()
        assert all(np.isfinite(x).all() for x in gradients)


@pytest.mark.slow
def test_vmap_over_costs_and_over_one_side_agrees_with_a_loop():
    rng = np.random.default_rng(0)
    rows, costs = rng.dirichlet(np.ones(5), 3), np.array([random_metric(rng, 5) for _ in range(2)])
    pair = lambda a, cost: bayesda.emd(a, rows[0, ::-1], cost, "sinkhorn", tol=1e-4)  # noqa: E731
    nested = jax.jit(jax.vmap(jax.vmap(pair, (0, None)), (None, 0)))(rows, costs)
    assert_allclose(nested, [[pair(a, cost) for a in rows] for cost in costs], rtol=1e-3)


def test_a_batch_shares_its_matrix_products():
    cost = random_metric(np.random.default_rng(0), 7)
    pairs = jax.vmap(lambda a, b: bayesda.emd(a, b, cost, "sinkhorn"))
    program = jax.make_jaxpr(jax.grad(lambda a: pairs(a, a[::-1]).sum()))(jnp.ones((50, 7)))
    products = [x for x in equations(program.jaxpr) if x.primitive.name == "dot_general"]
    shapes = {x.aval.shape for product in products for x in product.invars}
    assert {(7, 7), (50, 7)} <= shapes
    assert (50, 7, 7) not in shapes


def test_a_second_derivative_is_refused():
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        jax.eval_shape(
            jax.hessian(lambda a: bayesda.emd(a, [1, 2], 1 - np.eye(2), "sinkhorn")), jnp.ones(2)
        )


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def test_no_loop_ends_on_a_float_that_its_condition_works_out():
    """Under vmap a condition is evaluated twice, and a loop never ends if the two round apart."""
    cost = random_metric(np.random.default_rng(0), 5)
    pairs = jax.vmap(lambda a, b: bayesda.emd(a, b, cost, "sinkhorn"))
    program = jax.make_jaxpr(pairs)(jnp.ones((3, 5)), jnp.ones((3, 5)))
    loops = [x for x in equations(program.jaxpr) if x.primitive.name == "while"]
    assert loops
    for loop in loops:
        steps = equations(loop.params["cond_jaxpr"].jaxpr)
        on_floats = {x.primitive.name for x in steps if x.outvars[0].aval.dtype.kind == "f"}
        assert not on_floats & {"add", "sub", "exp", "reduce_sum", "dot_general"}
