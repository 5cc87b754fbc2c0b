"""``Metric.barycentre``, against the linear programme."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import linprog_barycentre, random_metric, random_tree, shares, survey_like

import bayesda
from bayesda import Metric

BINS = 12
RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(BINS, 2))
METRICS = {
    "line": lambda: Metric.from_coordinates(POINTS[:, 0]),
    "squared line": lambda: Metric.from_coordinates(POINTS[:, 0], squared=True),
    "line's matrix": lambda: Metric(np.abs(POINTS[:, :1] - POINTS[:, 0])),
    "tree": lambda: Metric.from_tree(random_tree(np.random.default_rng(1), BINS)[0]),
    "plane": lambda: Metric.from_coordinates(POINTS),
    "squared plane": lambda: Metric.from_coordinates(POINTS, squared=True),
    "metric": lambda: Metric(random_metric(np.random.default_rng(2), BINS)),
    "one way": lambda: Metric(np.random.default_rng(3).integers(0, 4, (BINS, BINS))),
    "negative": lambda: Metric(np.random.default_rng(4).random((BINS, BINS)) - 2),
}
ROWS = {
    "dense": RNG.dirichlet(np.ones(BINS), 6),
    "few counts": RNG.multinomial(3, np.full(BINS, 1 / BINS), 8),
    "nearly equal": RNG.multinomial(10**6, RNG.dirichlet(np.ones(BINS)), 5),
    "single bins": np.eye(BINS)[[0, 3, 7]],
    "two": RNG.integers(1, 4, (2, BINS)),
}


def mean_distance(metric, centre, rows, weights):
    return metric.distances(centre, rows)[0] @ shares(weights)


@pytest.mark.parametrize("name", METRICS)
def test_it_has_the_least_sum(name):
    metric = METRICS[name]()
    for kind, rows in ROWS.items():
        for weights in (np.ones(len(rows)), np.arange(len(rows))):
            centre = metric.barycentre(rows, weights)
            assert centre.min() >= 0
            assert_allclose(centre.sum(), 1)
            least = linprog_barycentre(rows, metric.ground_cost, weights)
            found = mean_distance(metric, centre, rows, weights)
            close = (1e-7, 1e-9) if "line" in name or name == "tree" else (0.01, 1e-9)
            assert found <= min(metric.distances(rows[weights > 0], rows) @ shares(weights)) + 1e-12
            assert_allclose(found, least, *close, err_msg=kind)


def test_a_far_tip_does_not_hide_the_near_ones():
    metric = Metric.from_tree("((a:.001,b:.002):.001,(c:.001,d:.003):.002,far:3);")
    rows = np.array([[4, 3, 2, 1, 10], [1, 2, 3, 4, 10], [3, 3, 2, 2, 10]])
    assert_allclose(mean_distance(metric, metric.barycentre(rows), rows, np.ones(3)), 0.00045)


@pytest.mark.parametrize("name", ["walled grid", "circle"])
def test_costs_on_which_the_steps_alone_stall(name):
    rng, grid = np.random.default_rng(0), np.indices((5, 5)).reshape(2, -1).T
    lengths = np.linalg.norm(grid[:, None] - grid, axis=2)
    gaps = np.abs(np.subtract.outer(range(24), range(24)))
    cost = np.minimum(gaps, 24 - gaps) if name == "circle" else np.where(lengths > 3, 1e6, lengths)
    metric = Metric(cost)
    for rows in rng.multinomial(5, np.full(len(cost), 1 / len(cost)), (4, 3)):
        least = linprog_barycentre(rows, cost, np.ones(3))
        assert_allclose(
            mean_distance(metric, metric.barycentre(rows), rows, np.ones(3)), least, 0.01
        )


def test_two_peaks_meet_in_the_middle():
    rows = pd.DataFrame(np.eye(5)[[0, 4]], ["left", "right"], list("abcde"))
    metric = Metric.from_coordinates(pd.Series(range(5), list("abcde")), squared=True)
    assert metric.barycentre(rows).to_dict() == {"a": 0, "b": 0, "c": 1, "d": 0, "e": 0}
    assert metric.barycentre(rows, pd.Series({"right": 3, "left": 1}))["d"] == 1


@pytest.mark.parametrize("scale", ["shares", "roots", "log-ratios", "tf-idf"])
@pytest.mark.parametrize("depth", [5000, 30])
def test_a_fit_gives_a_row_and_not_masses(scale, depth):
    table = survey_like(60, BINS)[0]
    table[:] = np.random.default_rng(0).multinomial(depth, shares(table + 30))
    fit = bayesda.fit(table, "coordinates", scale=scale)
    rows, weights = table[:9], np.ones(9)
    least = linprog_barycentre(fit.transform(rows).to_numpy(), fit.ground_cost, weights)
    assert_allclose(mean_distance(fit, fit.barycentre(rows), rows, weights), least, 0.01)
    assert_allclose(fit.barycentre(rows[:1]), shares(rows)[0], atol=1e-7)


def test_bad_input_and_a_search_that_stops_short(monkeypatch):
    metric, rows = METRICS["plane"](), ROWS["dense"]
    with pytest.raises(ValueError, match=r"weights of row 1 is -1"):
        metric.barycentre(rows[:2], [1, -1])
    with pytest.raises(ValueError, match="forbids some moves"):
        Metric([[0, np.inf], [1, 0]]).barycentre(np.eye(2))
    monkeypatch.setattr("bayesda._metric.barycentre._STEPS", 2)
    monkeypatch.setattr("bayesda._metric.barycentre._MOST_ROUNDS", 0)
    with pytest.raises(bayesda.ConvergenceError, match="only known to be at least"):
        metric.barycentre(rows)


@pytest.mark.slow
def test_a_larger_tree_with_sparse_counts():
    rng = np.random.default_rng(0)
    text, cost = random_tree(rng, 120)
    counts = rng.poisson(rng.lognormal(rng.normal(0, 2, 90), 2, (10, 90)))
    rows, metric = pd.DataFrame(counts, columns=cost.columns[:90]), Metric.from_tree(text)
    least = linprog_barycentre(np.pad(counts, ((0, 0), (0, 30))), cost.to_numpy(), np.ones(10))
    assert_allclose(mean_distance(metric, metric.barycentre(rows), rows, np.ones(10)), least, 0.01)
