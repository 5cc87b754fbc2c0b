import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    FORBIDDEN,
    KINDS,
    LINE,
    TRANSPORT_CASES,
    A,
    B,
    assert_metric,
    linprog_emd,
    random_metric,
    random_problem,
    shares,
)
from scipy import sparse
from scipy.spatial.distance import cdist

import bayesda
from bayesda._transport.simplex import pairs


@pytest.mark.parametrize("name", TRANSPORT_CASES)
def test_awkward_cases(name):
    a, b, cost, expected = TRANSPORT_CASES[name]
    assert_allclose(bayesda.emd(a, b, cost), expected, rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_linprog_at_any_scale(kind):
    rng = np.random.default_rng(0)
    for m, n in [*rng.integers(1, 14, (40, 2)), (33, 32), (64, 65), (90, 45)]:
        a, b, cost = random_problem(rng, kind, m, n)
        expected = linprog_emd(a, b, cost)
        for scale in (1.0, 1e-30, 1e30):
            assert_allclose(bayesda.emd(a, b, cost * scale) / scale, expected, atol=1e-9, rtol=0)


def test_large_and_degenerate_problems_agree_with_pot():
    rng = np.random.default_rng(1)
    for cost in (rng.random((400, 400)), rng.integers(0, 4, (400, 400)) + np.arange(400.0) % 7):
        for a, b in (np.full((2, 400), 1 / 400), rng.dirichlet(np.full(400, 0.3), 2)):
            assert_allclose(bayesda.emd(a, b, cost), ot.emd2(a, b, cost), atol=1e-10)


@pytest.mark.parametrize("wall", [1e9, 1e32, 1e200, np.inf])
def test_a_wall_that_is_not_crossed_costs_no_accuracy(wall):
    rng = np.random.default_rng(2)
    for _ in range(10):
        (a, b, left), (c, d, right) = (random_problem(rng, "random", 7) for _ in range(2))
        cost = np.block([[left, np.full((7, 7), wall)], [np.full((7, 7), wall), right]])
        found = bayesda.emd(np.r_[a, 2 * c], np.r_[b, 2 * d], cost)
        assert_allclose(found, (linprog_emd(a, b, left) + 2 * linprog_emd(c, d, right)) / 3, 1e-9)


def test_metric_axioms():
    rng = np.random.default_rng(3)
    x, cost = rng.dirichlet(np.full(9, 0.4), 40), random_metric(rng, 9)
    distances = bayesda.pairwise_emd(x, x.copy(), cost)
    assert_metric(distances)
    assert (distances + np.eye(40) > 0).all()


def test_a_constant_cost_gives_a_scaled_l1():
    x = np.random.default_rng(4).dirichlet(np.ones(30), 25)
    assert_allclose(bayesda.pairwise_emd(x, x, 3 - 3 * np.eye(30)), 1.5 * cdist(x, x, "cityblock"))


@pytest.mark.parametrize("kind", ["metric", "one-way metric", "random"])
def test_tiles_and_sparse_rows_change_nothing(kind, monkeypatch):
    rng = np.random.default_rng(5)
    x, cost = (
        rng.poisson(1, (23, 6)) + np.eye(23, 6)[np.arange(23) % 6],
        random_problem(rng, kind, 6)[2],
    )
    expected = [[bayesda.emd(p, q, cost) for q in x] for p in x]
    monkeypatch.setattr(pairs, "_pairs_in_tile", lambda *_: 30)
    assert_array_equal(bayesda.pairwise_emd(x, None, cost), expected)
    assert_array_equal(bayesda.pairwise_emd(sparse.coo_matrix(x), x, cost), expected)


def test_pairs_within_a_table_are_solved_once(model, words, monkeypatch):
    solved, solve = [], pairs.solve_tile

    def counting(*arguments):
        solve(*arguments)
        solved.append(np.count_nonzero(arguments[-1]))

    monkeypatch.setattr(pairs, "solve_tile", counting)
    assert np.count_nonzero(model.distances(words)) == 2 * sum(solved) > 0


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_the_plan_is_feasible_and_optimal(kind):
    a, b, cost = random_problem(np.random.default_rng(6), kind, 9, 7)
    plan = bayesda.transport_plan(a, b, cost)
    assert plan.min() >= 0
    assert_allclose(np.r_[plan.sum(1), plan.sum(0)], np.r_[shares(a), shares(b)], atol=1e-13)
    assert_allclose((plan * cost).sum(), linprog_emd(a, b, cost), atol=1e-10)


def test_a_fit_names_the_moves(model, words):
    moves = model.transport_plan(words.iloc[0], words.iloc[1])
    assert_allclose(moves["cost"].sum(), model.distances(words[:1], words[1:2])[0, 0])
    assert (words.iloc[0][moves["source"]].to_numpy() > words.iloc[1][moves["source"]]).all()


@pytest.mark.parametrize(
    ("a", "b", "cost", "message"),
    [
        (A, B, np.where(LINE == 2, np.nan, LINE), r"cost\[0, 2\] is nan"),
        (A, B, -FORBIDDEN, r"cost\[0, 2\] is -inf"),
        (A, [1, 1], LINE, "shape"),
        ([0, 0, 0], B, LINE, "a: row 0 is empty"),
        (A, [1, -1, 1], LINE, "b: row 0, bin 1 is negative"),
        ([A, A], B, LINE, "one histogram"),
    ],
)
def test_bad_input(a, b, cost, message):
    with pytest.raises(ValueError, match=message):
        bayesda.emd(a, b, cost)


def test_no_plan_is_an_error():
    with pytest.raises(ValueError, match="no plan"):
        bayesda.transport_plan([1, 0, 0], [0, 0, 1], FORBIDDEN)


def test_a_named_cost_is_matched_by_name(model, words):
    shuffled, cost = words.iloc[:4, ::-1], model.to_frame("ground_cost")
    assert_array_equal(bayesda.pairwise_emd(shuffled, words[:4], cost), model.distances(words[:4]))


@pytest.mark.parametrize("kind", KINDS)
def test_large_problems_of_every_kind_and_shape(kind):
    rng = np.random.default_rng(7)
    for m, n in [(1, 200), (200, 1), (3, 140), (140, 5), (65, 64), (150, 90), (260, 30)]:
        a, b, cost = random_problem(rng, kind, m, n)
        assert_allclose(bayesda.emd(a, b, cost), linprog_emd(a, b, cost), atol=1e-9, rtol=0)
    a, b = rng.gamma(0.05, size=(2, 300)) + 1e-300  # masses over many orders of magnitude
    cost = cdist(*rng.normal(size=(2, 300, 2)))
    assert_allclose(bayesda.emd(a, b, cost), ot.emd2(shares(a), shares(b), cost), atol=1e-9)


@pytest.mark.parametrize("bins", [42, 43, 64, 65, 84, 86, 128, 129])
@pytest.mark.parametrize("kind", ["metric", "random"])
def test_either_side_of_where_the_large_solver_begins(kind, bins):
    rng = np.random.default_rng(bins)
    cost, (a, b) = random_problem(rng, kind, bins)[2], rng.dirichlet(np.ones(bins), 2)
    alone = np.r_[1.0, np.zeros(bins - 1)]  # every other bin then sends to it, or receives
    for p, q in ((a, b), (alone, b), (a, alone)):
        assert_allclose(bayesda.emd(p, q, cost), ot.emd2(p, q, cost), atol=1e-10)


@pytest.mark.parametrize("distance", ["euclidean", "cityblock"])  # the second is full of ties
def test_a_large_pair_does_not_depend_on_the_pair_before(distance):
    rng = np.random.default_rng(8)
    grid = np.indices((15, 15)).reshape(2, -1).T
    cost, (a, b) = cdist(grid, grid, distance), rng.dirichlet(np.full(225, 0.5), (2, 6))
    together = bayesda.pairwise_emd(a, b, cost)
    assert_array_equal(together, [[bayesda.emd(p, q, cost) for q in b] for p in a])
    assert_allclose(together, [[ot.emd2(p, q, cost) for q in b] for p in a], atol=1e-10)


def tied_cost(kind, rng):
    grid = np.indices((22, 22)).reshape(2, -1).T
    if kind == "whole numbers":
        return rng.integers(0, 10, (484, 484)).astype(float)
    if kind == "nearly tied":
        return cdist(grid, grid, "cityblock") + 1e-7 * rng.random((484, 484))
    return cdist(*[grid * [0.0137, 0.0291 if kind == "cityblock" else 0.0137]] * 2, kind)


@pytest.mark.parametrize(
    "kind", ["cityblock", "chebyshev", "sqeuclidean", "whole numbers", "nearly tied"]
)
def test_costs_with_many_ties_agree_with_pot(kind):
    rng = np.random.default_rng(0)
    cost = tied_cost(kind, rng)
    slope = np.exp(np.linspace(-2, 2, 484))
    for a, b in (rng.random((2, 484)), (slope, slope[::-1]), rng.poisson(1, (2, 484))):
        expected = ot.emd2(*shares([a, b]), cost, numItermax=10**7)
        assert_allclose(bayesda.emd(a, b, cost), expected, rtol=1e-10)
