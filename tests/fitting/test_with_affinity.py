"""A user's own Λ, or draws of it, on a fit's bins and scale."""

import jax.numpy as jnp
import numpy as np
import ot
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from oracles import survey_like

import bayesda
from bayesda._mixture.parameters import from_pairs

TABLE = survey_like(120, 9)[0]
DRAWS = from_pairs(np.random.default_rng(0).uniform(0.02, 0.9, (2, 3, 15)))


@pytest.fixture(scope="module")
def fit():
    return bayesda.fit(TABLE, top=5)


def test_one_matrix_keeps_the_bins_the_pool_and_the_scale(fit):
    given, masses = fit.with_affinity(DRAWS[0, 0]), fit.transform(TABLE[:2]).to_numpy()
    assert (given.method, given.bins, given.pooled) == ("given", fit.bins, fit.pooled)
    assert fit.options["scale"] == "mixed"
    expected = ot.emd2(*map(np.ascontiguousarray, masses), bayesda.ground_cost(DRAWS[0, 0]))
    assert_allclose(given.distances(TABLE[:1], TABLE[1:2]), expected)
    assert given.posterior is None
    named = bayesda.fit(TABLE, "correlation", scale="auto", top=5)
    assert_array_equal(named.with_affinity(named.affinity).distances(TABLE), named.distances(TABLE))


def test_draws_give_a_distance_each_and_are_saved(fit, tmp_path):
    fit.with_affinity(jnp.asarray(DRAWS)).save(tmp_path / "m")
    given = bayesda.load(tmp_path / "m")
    expected = [fit.with_affinity(x).distances(TABLE[:3]) for x in np.concatenate(DRAWS)]
    assert_allclose(given.distance_draws(TABLE[:3]), expected, rtol=1e-5)
    assert_allclose(given.affinity, DRAWS.mean(axis=(0, 1)), rtol=1e-6)
    assert given.posterior["posterior"]["affinity"].shape == (2, 3, 6, 6)
    assert (given.pairs()["lower"] < given.pairs()["upper"]).all()
    assert fit.with_affinity(DRAWS[0]).posterior["posterior"]["affinity"].shape == (1, 3, 6, 6)
    assert "given" in repr(given)


def test_names_are_matched_and_the_input_is_left_alone(fit):
    names, back = list(fit.bins)[::-1], DRAWS[..., ::-1, ::-1] * (1 - np.eye(6))
    frame = pd.DataFrame(back[0, 0], names, names)
    assert_array_equal(fit.with_affinity(frame).affinity, DRAWS[0, 0])
    array = xr.DataArray(back, {"bin": names, "other": names}, ("chain", "draw", "bin", "other"))
    assert_allclose(fit.with_affinity(array).affinity, DRAWS.mean(axis=(0, 1)))
    unnamed = xr.DataArray(DRAWS, {"dim_2": range(6)})
    assert_allclose(fit.with_affinity(unnamed).affinity, DRAWS.mean(axis=(0, 1)))
    assert not back[..., 0, 0].any()


@pytest.mark.parametrize(
    ("affinity", "message"),
    [
        (np.eye(9), r"shape \(9, 9\), but this fit needs \(6, 6\)"),
        (DRAWS[None], "but this fit needs"),
        (np.triu(DRAWS) + 0.01, "symmetric"),
        (np.where(DRAWS[1, 2, 0, 3] == DRAWS, np.nan, DRAWS), r"\[1, 2, 0, 3\] is nan"),
    ],
)
def test_refusals(fit, affinity, message):
    with pytest.raises(ValueError, match=message):
        fit.with_affinity(affinity)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"resamples": 10}, {"method": "laplace", "draws": 10}])
@pytest.mark.parametrize("affinity", [DRAWS, DRAWS[0, 0]], ids=["draws", "one"])
def test_it_has_a_report(options, affinity, tmp_path):
    given = bayesda.fit(TABLE, top=5, **options).with_affinity(affinity)
    bayesda.report(given, tmp_path / "r.html", TABLE)
    assert "own" in (tmp_path / "r.html").read_text(encoding="utf-8")
