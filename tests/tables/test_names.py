"""Named input is matched by name, wherever it enters."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import bayesda


@pytest.fixture(params=["text", "numbers"])
def table(request, words):
    return words if request.param == "text" else words.set_axis(range(100, 120), axis=1)


@pytest.mark.slow
def test_tables_closed_over_by_a_traced_function(model, table):
    a, b, cost = table[:3], table.iloc[3:6, ::-1], jnp.asarray(model.ground_cost)
    expected = bayesda.pairwise_emd(a.to_numpy(), table[3:6].to_numpy(), model.ground_cost)
    value, slope = jax.value_and_grad(lambda c: bayesda.pairwise_emd(a, b, c).sum())(cost)
    assert_allclose([value, jnp.sum(slope * cost)], expected.sum(), rtol=1e-5)
    named = pd.DataFrame(model.ground_cost, table.columns, table.columns)
    traced = jax.jit(lambda x: bayesda.pairwise_emd(x, b, named))(a.to_numpy())
    assert_allclose(traced, expected, rtol=1e-5)


def test_a_cost_whose_axes_differ_in_order(model, table):
    cost = pd.DataFrame(model.ground_cost, table.columns, table.columns).iloc[::-1]
    expected = model.distances(table[:5].to_numpy())
    for other in (None, table.iloc[:5, ::-1]):
        assert_allclose(bayesda.pairwise_emd(table[:5], other, cost), expected, atol=1e-14)


def test_densities(table):
    model = bayesda.fit(table, "em", sharpen=False)
    x, named = table[:5] + 1, pd.DataFrame(model.affinity, table.columns, table.columns).iloc[::-1]
    turned, totals = x.iloc[:, ::-1], x.sum(axis=1)
    expected = bayesda.log_prob(x.to_numpy(), model.affinity)
    assert_allclose(bayesda.log_prob(turned, named), expected)
    density = bayesda.DirichletMixture(named).log_prob(turned.div(totals, axis=0))
    assert_allclose(density, expected, rtol=1e-4)
    counts = bayesda.DirichletMultinomialMixture(named, totals).log_prob(turned)
    assert_allclose(counts, model.log_likelihood(x.to_numpy()), rtol=1e-4)
    with pytest.raises(ValueError, match="lacks the bins"):
        bayesda.log_prob(
            x.add_prefix("no "), named.rename(index="n{}".format, columns="n{}".format)
        )


def test_weights(words):
    weights = pd.Series(np.arange(len(words)) % 4, words.index)
    expected = bayesda.fit(words, sample_weight=weights.to_numpy()).affinity
    for given in (weights[::-1], weights.reset_index(drop=True)):
        assert_array_equal(bayesda.fit(words, sample_weight=given).affinity, expected)
    with pytest.raises(ValueError, match="no entry for the rows 'doc0'"):
        bayesda.fit(words, sample_weight=weights.rename({"doc0": "stranger"}))


def test_top_counts_weights_as_repeats(words):
    weights = np.where(words.iloc[:, 7] > 2, 9, 1)
    repeated = bayesda.fit(np.repeat(words.to_numpy(), weights, axis=0), top=4).bins
    assert bayesda.fit(words.to_numpy(), top=4, sample_weight=weights).bins == repeated
    assert repeated != bayesda.fit(words.to_numpy(), top=4).bins


def test_partitions_whose_columns_differ_in_order(words):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    parts = [dask.delayed(x) for x in (words[:100], words.iloc[100:, ::-1])]
    lazy = frames.from_delayed(parts, meta=words[:0], verify_meta=False)
    assert_allclose(bayesda.fit(lazy).affinity, bayesda.fit(words).affinity)


def test_xarray_and_a_list_of_series(model, words):
    turned, expected = words.iloc[:6, ::-1], model.distances(words[:6])
    assert_array_equal(model.distances(xr.DataArray(turned)), expected)
    assert_array_equal(model.distances(xr.DataArray(words[:6].to_numpy())), expected)
    assert_array_equal(model.distances([words.iloc[0], turned.iloc[1]]), expected[:2, :2])
    pytest.importorskip("dask")
    assert_array_equal(model.distances(xr.DataArray(turned).chunk(4)), expected)


def test_the_estimator(table):
    fitted = bayesda.DirichletAggregation().fit(table)
    assert_array_equal(fitted.transform(table.iloc[:4, ::-1]), fitted.transform(table[:4]))


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
def test_pooling_a_pooled_table(words, tmp_path):
    words.to_csv(tmp_path / "t.csv")
    pooled = bayesda.read_table(tmp_path / "t.csv", top=8)
    twice, once = bayesda.fit(pooled, top=4), bayesda.fit(words, top=4)
    assert (twice.bins, twice.pooled) == (once.bins, once.pooled)
    assert_allclose(twice.distances(words[:5], pooled[:5]), once.distances(words[:5]), atol=1e-12)
