import json
import typing

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import TOY, assert_metric, component_logpdf, draw, mixture, shares
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

import bayesda
from bayesda._fitting.methods import GENERAL_DEFAULTS
from bayesda._fitting.methods import METHODS as RECORDS

METHODS = ("auto", "moments", "em")
COUNTS = draw(np.random.default_rng(0), TOY, 80, 25)
WITH_ZERO = np.array([[0.5, 0.5, 0], [0.2, 0.3, 0.5], [0.1, 0.6, 0.3]])


@pytest.mark.parametrize("method", METHODS)
def test_zeros_in_proportions(method):
    fit = bayesda.fit(WITH_ZERO, method)
    assert_metric(fit.ground_cost)
    assert fit.options["zeros"] == 0.05 or fit.options["resolution"]


def test_the_user_sets_zeros_or_a_resolution():
    fit = bayesda.fit(WITH_ZERO, "em", zeros=1e-3)
    filled = np.where(WITH_ZERO == 0, 1e-3, WITH_ZERO)
    assert_allclose(fit.log_likelihood(WITH_ZERO), mixture(component_logpdf(filled, fit.affinity)))
    coarse = bayesda.fit(WITH_ZERO, "em", resolution=10)
    assert (coarse.options["likelihood"], coarse.options["resolution"]) == ("counts", 10)
    assert_allclose(
        coarse.affinity, bayesda.fit(np.rint(10 * WITH_ZERO), "em", sharpen=False).affinity
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [1, 0.01])
def test_unused_bins_stay_far_away(method, scale):
    table = pd.DataFrame(COUNTS * scale, columns=list("abcd")).assign(never=0, nor=0)
    with pytest.warns(bayesda.BayesdaWarning, match="'never', 'nor'") as caught:
        fit = bayesda.fit(table, method)
    assert len(caught) == 1
    assert_metric(fit.ground_cost)
    assert fit.affinity[4, [0, 1, 2, 3, 5]].max() < 1e-9 * fit.affinity[:4, :4].min()
    from_unused, furthest = fit.ground_cost[4, [0, 1, 2, 3, 5]], fit.ground_cost[:4, :4].max()
    assert (from_unused == furthest if method == "auto" else from_unused > furthest).all()
    assert np.isfinite(fit.with_affinity(fit.affinity).log_likelihood(table)).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (COUNTS[:, [0, 1, 2, 2]] + 1, "duplicate"),
        (np.tile([1, 2, 3, 4], (30, 1)), "identical"),
        ([[1, 2, 3, 4], [4, 1, 1, 5]], "fewer rows"),
    ],
)
def test_degenerate_tables_warn(method, table, message):
    with pytest.warns(bayesda.BayesdaWarning, match=message):
        fit = bayesda.fit(table, method)
    assert_metric(fit.ground_cost)
    assert (fit.ground_cost + np.eye(4) > 0).all()


@pytest.mark.parametrize(
    "options", [*({"method": m} for m in METHODS), {"method": "em", "prior": None}]
)
def test_groups_that_never_meet(options):
    fit = bayesda.fit(block_diag(COUNTS[:, :2] + 1, COUNTS[:, 2:] + 1), **options)
    assert_metric(fit.ground_cost)
    cost = bayesda.ground_cost(fit.affinity) if fit.method == "auto" else fit.ground_cost
    assert cost[:2, 2:].min() > max(cost[0, 1], cost[2, 3])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[1, 2, 3], [0, 0, 0]], "row 1 is empty"),
        ([[1, 2, 3], [1, -2, 3]], "row 1, bin 1 is negative"),
        ([[1, 2, np.inf], [1, 2, 3]], "row 0, bin 2 is infinite"),
        (pd.DataFrame({"x": [1, 2], "y": [1, np.nan]}, ["p", "q"]), "row 'q', bin 'y' is NaN"),
        (pd.DataFrame({"x": [1, 2], "y": pd.array([1, None])}), "row 1, bin 'y' is NaN"),
        (pd.DataFrame({"x": [1, 2], "site": ["a", "b"]}), "not numbers: 'site'"),
        (pd.DataFrame([[1, 2], [2, 1]], columns=["x", "x"]), "more than one bin named 'x'"),
        (sparse.csr_array([[1, 2], [0, -1]]), "row 1, bin 1 is negative"),
        ([[1, 2], [1]], "rectangular"),
        ([[1], [2]], "one bin"),
        ([[1, 0], [2, 0]], "only the bin '0'"),
        ([[1, 2, 3]], "one row"),
        (np.zeros((0, 3)), "no rows"),
        (sparse.eye_array(6000), "6,000 bins is past the limit"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(ValueError, match=message):
        bayesda.fit(table, "em")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "method must be one of"),
        ({"method": "moments", "tol": 1e-3}, "no option 'tol'"),
        ({"method": "em", "tol": -1}, "tol"),
        ({"method": "em", "start": np.ones((2, 2))}, "4 × 4"),
        ({"method": "em", "prior": 3}, "Prior"),
        ({"method": "em", "likelihood": "counts"}, "row 0, bin 0 .* whole"),
        ({"method": "em", "likelihood": "proportions", "resolution": 10}, "resolution"),
        ({"sample_weight": -np.ones(80)}, "row 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        bayesda.fit(COUNTS + 0.5, **options)


@pytest.mark.parametrize(
    "kind", [np.float32, np.uint8, jnp.asarray, pd.DataFrame, sparse.csc_matrix, list]
)
def test_every_kind_of_table_gives_the_same_fit(kind):
    fit, expected = bayesda.fit(kind(COUNTS), "em"), bayesda.fit(COUNTS, "em")
    assert (fit.options["zeros"], fit.reason) == (None, expected.reason)
    assert_array_equal(fit.affinity, expected.affinity)
    assert_array_equal(fit.distances(kind(COUNTS)), expected.distances(COUNTS))


def test_columns_are_matched_by_name(model, words):
    assert_array_equal(
        model.distances(words.iloc[:9, ::-1], words), model.distances(words[:9], words)
    )
    with pytest.raises(ValueError, match=r"lacks the bins 'bank'.*unknown bins 'tank'"):
        model.distances(words.rename(columns={"bank": "tank"}))
    with pytest.raises(ValueError, match="19 bins"):
        model.distances(words.to_numpy()[:, 1:] + 1)


def test_ground_cost_options():
    truth = np.array([[1, 3, 0.02, 0.1], [3, 1, 0.6, 0.1], [0.02, 0.6, 1, 0.3], [0.1, 0.1, 0.3, 1]])
    x = shares(draw(np.random.default_rng(1), truth, 3000))
    raw = bayesda.fit(x, "em", above_one="clip", closure=False)
    assert_allclose(raw.ground_cost, -np.log(np.minimum(raw.affinity, 1)))
    assert raw.ground_cost[0, 1] == 0
    rescaled = -np.log(0.99 * raw.affinity / raw.affinity.max()) * (1 - np.eye(4))
    assert_allclose(bayesda.fit(x, "em", closure=False).ground_cost, rescaled)
    assert_allclose(bayesda.fit(x, "em").ground_cost, floyd_warshall(rescaled))
    assert floyd_warshall(rescaled)[0, 2] < rescaled[0, 2]


def test_a_fit_is_immutable_and_prints_briefly(model):
    with pytest.raises(ValueError, match="read-only"):
        model.ground_cost[0, 1] = 0
    with pytest.raises(AttributeError):
        model.method = "nuts"
    median = model.options["prior"]["median"]
    model.options["closure"] = False
    model.options["prior"]["median"] = 5
    assert (model.options["closure"], model.options["prior"]["median"]) == (True, median)
    assert "300 rows × 20 bins" in repr(model)
    assert len(repr(model).splitlines()) <= 13


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.parametrize("method", [name for name in RECORDS if name != "nuts"])
def test_options_record_every_choice(method):
    options = bayesda.fit(COUNTS, method, top=np.int64(3), seed=4).options
    common = GENERAL_DEFAULTS.keys() - {"labels", "sample_weight", "progress"}
    assert options.keys() >= {"weighted", "tuning", *common, *RECORDS[method].defaults}
    assert (options["top"], options["seed"]) == (3, 4)
    assert json.loads(json.dumps(options)) == options


def test_an_editor_sees_every_method_and_option():
    hints = typing.get_type_hints(bayesda.fit)
    (options,) = typing.get_args(hints["options"])
    assert typing.get_args(hints["method"]) == tuple(RECORDS)
    of_methods = {name for x in RECORDS.values() for name in x.defaults}
    assert options.__optional_keys__ == of_methods | GENERAL_DEFAULTS.keys()
    assert all(f"\n    {name}: " in bayesda.fit.__doc__ for name in options.__optional_keys__)


def test_the_estimator_has_the_defaults_of_fit():
    parameters = bayesda.DirichletAggregation().get_params()
    shared = parameters.keys() & GENERAL_DEFAULTS.keys()
    assert len(shared) == 8
    assert all(parameters[name] == GENERAL_DEFAULTS[name] for name in shared)


def test_profiles_are_chords_between_centred_rows_of_the_moments_cost(words):
    cosines = 1 - cdist(shares(words).T, shares(words).T, "cosine")
    cost = floyd_warshall(-np.log(np.maximum(cosines, 1e-12)))
    centring = np.eye(20) - 1 / 20
    left, strengths, _ = np.linalg.svd(centring @ cost @ centring)
    points = normalize(left * strengths**1.25)
    chords = cdist(points, points)
    expected = chords * cost.mean() / chords.mean()
    assert_allclose(bayesda.fit(words, "profiles").ground_cost, expected, atol=1e-9)


def test_transform_gives_the_rows_that_are_transported(words):
    fit = bayesda.fit(words, "moments", top=8)
    rows = fit.transform(words.iloc[:9, ::-1])
    assert (tuple(rows.columns), list(rows.index)) == (fit.bins, list(words.index[:9]))
    assert_allclose(rows[fit.bins[0]], words[fit.bins[0]][:9] / 15)
    assert_allclose(bayesda.pairwise_emd(rows, None, fit.ground_cost), fit.distances(words[:9]))
    assert_allclose(fit.transform(sparse.csr_array(words[:9].to_numpy())).toarray(), rows)
    thin = fit.transform(words[:9].astype(pd.SparseDtype(float, 0)))
    assert_allclose(thin.sparse.to_dense(), rows)
