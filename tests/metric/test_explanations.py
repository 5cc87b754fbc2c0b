"""Why two rows are close, and the neighbours of an index's own rows."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import linprog_emd, survey_like
from pandas.testing import assert_frame_equal

import bayesda

TABLE = survey_like(130)[0]


@pytest.fixture(scope="module")
def fit():
    return bayesda.fit(TABLE)


@pytest.fixture(scope="module")
def index(fit):
    """It has two segments, and has lost a row from each."""
    return fit.index(TABLE[:125]).add(TABLE[125:]).remove([3, 126])


def test_the_closest_moves_are_a_whole_optimal_plan(fit):
    plan = fit.transport_plan(TABLE[:1], TABLE[1:2], closest=True)
    a, b = fit.transform(TABLE[:2]).to_numpy()
    for end, masses in (("source", a), ("target", b)):
        sums = plan.groupby(end)["mass"].sum().reindex(fit.bins, fill_value=0)
        assert_allclose(sums, masses, atol=1e-9)
    assert_allclose(plan["cost"].sum(), linprog_emd(a, b, fit.ground_cost))
    saving = plan["mass"] * (plan["cost"] / plan["mass"]).max() - plan["cost"]
    assert saving.is_monotonic_decreasing
    with pytest.raises(ValueError, match="traced plan is a matrix"):
        jax.jit(lambda x: fit.transport_plan(x, x, closest=True))(a)


@pytest.mark.parametrize("closest", [False, True])
@pytest.mark.parametrize("row", [4, 124, 125, 129])
def test_an_index_explains_a_distance_as_its_metric_does(fit, index, row, closest):
    expected = fit.transport_plan(TABLE[:1], TABLE[row : row + 1], closest=closest)
    for query in (TABLE[:1], 0, np.int64(0)):
        assert_frame_equal(index.transport_plan(query, row, closest=closest), expected)


@pytest.mark.parametrize("row", [3, 126, 130, -1, "s4"])
def test_only_a_live_row_can_be_explained(index, row):
    with pytest.raises(ValueError, match="row"):
        index.transport_plan(TABLE[:1], row)


def test_without_queries_each_live_row_asks_about_the_others(fit, index):
    live = np.flatnonzero(index.live)
    scan = fit.distances(TABLE.iloc[live])
    np.fill_diagonal(scan, np.inf)
    rows, distances = index.nearest(k=4)
    assert_array_equal(rows, live[np.argsort(scan, kind="stable")[:, :4]])
    assert_allclose(distances, np.sort(scan)[:, :4])
    radius = np.quantile(scan, 0.01) * (1 + 1e-9)
    assert list(map(len, index.nearest(radius=radius)[0])) == (scan <= radius).sum(axis=1).tolist()
    with pytest.raises(ValueError, match="among needs queries"):
        index.nearest(among=[0, 1])
