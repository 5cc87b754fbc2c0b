"""One pair at a time, and aligned batches: the quick ways give the same right numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import FORBIDDEN, LINE, A, B, linprog_emd, random_metric, shares, survey_like
from scipy import sparse

import bayesda
from bayesda._transport import cost as checks


def nearly_a_metric(rng, bins):
    """Its shortcuts and forbidden moves are away from bin 0, where a quick look would see them."""
    cost = random_metric(rng, bins)
    via = 1 + cost[0, 1:].argmin()
    odd = rng.random(cost.shape) < rng.choice([0.02, 0.3])
    odd[[0, via]] = odd[np.diag_indices(bins)] = False
    return cost * np.where(odd, rng.choice([0.1, 3, np.inf]), 1)


@pytest.fixture
def no_triangle_check(monkeypatch):
    monkeypatch.setattr(checks, "_obeys_triangle", lambda _: pytest.fail("N³ steps for one pair"))


@pytest.mark.parametrize("sizes", [range(3, 14), pytest.param([70, 140], marks=pytest.mark.slow)])
def test_an_unchecked_cost_still_gives_the_optimum(no_triangle_check, sizes):
    rng = np.random.default_rng(0)
    for bins in np.repeat(sizes, 10):
        cost, (a, b) = nearly_a_metric(rng, bins), rng.multinomial(2 * bins, [1 / bins] * bins, 2)
        expected = linprog_emd(a, b, cost)
        assert_allclose(bayesda.emd(a, b, cost), expected, atol=1e-10)
        if np.isfinite(expected):
            plan = bayesda.transport_plan(a, b, cost)
            assert_allclose([plan.sum(1), plan.sum(0)], shares([a, b]), atol=1e-13)
            assert_allclose(plan[plan > 0] @ cost[plan > 0], expected, atol=1e-10)


def test_its_duals_prove_that_under_jit(no_triangle_check):
    rng, slopes = np.random.default_rng(1), jax.jit(jax.value_and_grad(bayesda.emd, (0, 1)))
    for _ in range(60):
        cost = np.minimum(nearly_a_metric(rng, 8), 9)
        a, b = shares(rng.multinomial(12, [1 / 8] * 8, 2))
        with jax.enable_x64(True):
            value, (f, g) = jax.tree.map(np.asarray, slopes(a, b, cost))
        assert_allclose(value, linprog_emd(a, b, cost), atol=1e-10)
        assert (value + f[:, None] + g <= cost + 1e-10).all()  # scaling to 1 centres both


def test_every_form_of_a_row_gives_the_same_bits():
    rng = np.random.default_rng(2)
    for bins in (3, 9, 50):
        cost, (a, b) = random_metric(rng, bins), rng.gamma(1, size=(2, bins))
        metric = bayesda.Metric(cost)
        expected = metric.distances([a, b])[0, 1]
        forms = np.array, np.ndarray.tolist, np.atleast_2d, pd.Series, sparse.coo_array
        for form in (*forms, lambda x: np.repeat(x, 2)[::2]):
            assert bayesda.emd(form(a), form(b), cost) == expected
            assert bayesda.emd(form(b), form(a), np.asfortranarray(metric.ground_cost)) == expected
            assert metric.distances(form(a), form(b)).tolist() == [[expected]]
            assert metric.paired(form(a), form(b)).tolist() == [expected]


def test_a_cost_may_be_changed_in_place():
    cost = LINE.copy()
    metric = bayesda.Metric(cost)
    assert_allclose(bayesda.emd(A, B, cost), 0.6)
    cost[0, 2] = 0.5
    assert_allclose([bayesda.emd(A, B, cost), metric.paired(A, B)[0]], [0.15, 0.6])
    cost[2, 1] = np.nan
    with pytest.raises(ValueError, match=r"cost\[2, 1\] is nan"):
        bayesda.emd([1, 0, 0], [0, 1, 0], cost)


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (3, 1), (2, 2), (3, 3), (2, 5)])
@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e300, -1e300])
def test_a_bad_entry_is_found_wherever_it_is(shape, bad):
    for i, j in np.ndindex(shape):
        cost = np.full(shape, np.inf)
        cost[i, j] = bad
        with pytest.raises(ValueError, match=rf"cost\[{i}, {j}\] is"):
            bayesda.emd(np.ones(shape[0]), np.ones(shape[1]), cost)


@pytest.mark.parametrize(
    "row", [[1, np.nan, 1], [1, np.inf, 1], [1e308] * 3, [-1, 2, 1], [0, 0, 0]]
)
def test_a_bad_row_is_named(row):
    for solve in (lambda a, b: bayesda.emd(a, b, LINE), bayesda.Metric(LINE).distances):
        with pytest.raises(ValueError, match="b: row 0"):
            solve(np.array(A), np.array(row))


def test_two_bins_that_nothing_joins_are_not_at_zero():
    cost = np.array([[0, np.inf], [np.inf, 0]])
    assert bayesda.emd([1, 0], [0, 1], cost) == np.inf
    assert bayesda.Metric(cost).distances(np.eye(2)).tolist() == cost.tolist()


def test_a_workspace_that_is_used_again_changes_nothing():
    rng = np.random.default_rng(3)
    cost, depths = random_metric(rng, 200), rng.choice([1, 9, 60, 3000], 40)
    a, b = (rng.multinomial(rng.permutation(depths), [1 / 200] * 200) for _ in "ab")
    metric = bayesda.Metric(cost)
    expected = metric.distances(a, b).diagonal()
    assert_array_equal([bayesda.emd(*x, cost) for x in zip(a, b, strict=True)], expected)
    assert_array_equal([metric.paired(*x)[0] for x in zip(a, b, strict=True)], expected)


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.parametrize(
    "options", [{}, {"top": 8}, {"scale": "roots"}, {"scale": "tf-idf", "dimensions": 4}]
)
def test_paired_is_the_diagonal(options):
    table = survey_like(80)[0]
    fit, a, b = bayesda.fit(table, **options), table[:40], table[40:]
    expected = fit.distances(a, b).diagonal()
    assert_allclose(fit.paired(a, b.iloc[:, ::-1]), expected, rtol=1e-11)
    assert_allclose(fit.paired(*(sparse.csr_array(x) for x in (a, b))), expected, rtol=1e-11)
    assert_allclose(fit.distances(a.to_numpy()[3], b.to_numpy()[3]), expected[3], rtol=1e-11)
    with pytest.raises(ValueError, match="a has 40 rows and b has 39"):
        fit.paired(a, b[1:])


@pytest.mark.slow
def test_paired_under_jit_and_grad():
    rng = np.random.default_rng(4)
    cost, (a, b, step) = random_metric(rng, 6), rng.gamma(2, size=(3, 5, 6))
    metric, expected = bayesda.Metric(cost), [linprog_emd(*x, cost) for x in zip(a, b, strict=True)]
    with jax.enable_x64(True):
        assert_allclose(jax.jit(metric.paired)(a, b), expected, atol=1e-10)
        slope = np.asarray(jax.jit(jax.grad(lambda x: metric.paired(x, b).sum()))(a))
    change = (metric.paired(a + 1e-7 * step, b) - metric.paired(a, b)) / 1e-7
    assert_allclose((slope * step).sum(axis=1), change, atol=1e-5)
    assert_allclose(metric.paired(a, b, backend="jax"), expected, atol=1e-10)


@pytest.mark.slow
def test_paired_with_sinkhorn(model, words):
    a, b = words[:5], words[5:10]
    assert_allclose(model.paired(a, b, "sinkhorn"), model.distances(a, b, "sinkhorn").diagonal())
    with pytest.raises(bayesda.ConvergenceError, match="row 'doc0' to row 'doc5'"):
        model.paired(a, b, "sinkhorn", max_iter=1, tol=1e-9)


def test_a_plan_under_jit():
    plan = jax.jit(bayesda.transport_plan)
    expected = [[0.2, 0.3, 0], [0, 0, 0.3], [0, 0, 0.2]]
    assert_allclose(plan(2 * jnp.array(A), jnp.array(B), FORBIDDEN), expected, atol=1e-6)
    traced = jax.jit(bayesda.Metric(LINE**2).transport_plan)
    assert_allclose(traced(jnp.array(A), jnp.array(B)), expected, atol=1e-6)
    for a in ([1.0, 0, 0], [1.0, -1, 1]):  # no plan, and no histogram
        assert np.isnan(plan(jnp.array(a), jnp.array([0.0, 0, 1]), FORBIDDEN)).all()


def test_one_traced_pair_has_no_loop_over_the_cost():
    program = jax.jit(bayesda.emd).lower(jnp.array(A), jnp.array(B), LINE).compile()
    assert " while(" not in program.as_text()
