"""A fit is a metric, and what its likelihood means where no mixture was fitted."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import component_logpmf, mixture

import bayesda


def test_a_fit_has_the_methods_of_a_metric_and_forwards_none(model, words):
    assert isinstance(model, bayesda.Metric)
    overridden = {name for name in vars(bayesda.Fit) if name in vars(bayesda.Metric)}
    assert {name for name in overridden if not name.startswith("_")} == {"save"}
    assert (model.scale, model.symmetric) == ("shares", True)
    assert type(model.metric) is bayesda.Metric
    assert_array_equal(model.metric.distances(words[:4]), model.distances(words[:4]))


def test_a_fit_can_be_passed_to_another_process(model, words):
    copy = pickle.loads(pickle.dumps(model))
    assert repr(copy) == repr(model)
    assert_array_equal(copy.distances(words[:4]), model.distances(words[:4]))


def test_the_summary_is_what_is_printed_before_the_warnings(words):
    with pytest.warns(bayesda.BayesdaWarning, match="no row uses"):
        fit = bayesda.fit(words.assign(never=0))
    assert "warning" not in fit.summary()
    assert repr(fit) == f"{fit.summary()}\n  warning: {fit.warnings[0]}"


def test_a_table_of_pairs_says_what_was_tested(words):
    assert bayesda.fit(words).pairs().attrs["units"] == "300 samples"
    few = bayesda.fit(words, strata=np.arange(300) % 3).pairs(max_q=0.05)
    assert few.empty
    assert few.attrs["why_empty"] == "3 subjects are too few to tell which bins go together"


@pytest.mark.parametrize("method", ["auto", "correlation", "moments", "constant"])
def test_a_closed_form_refuses_all_that_needs_a_likelihood(words, method):
    fit, rows = bayesda.fit(words, method), words.to_numpy()[:9]
    estimator = bayesda.DirichletAggregation(method).fit(words)
    for call in (
        fit.log_likelihood,
        fit.responsibilities,
        fit.likelihood_function,
        fit.predictive_check,
        lambda x: estimator.score(x),
        lambda x: bayesda.fit(x, method, likelihood="counts"),
        lambda x: bayesda.fit(x, method, zeros=0.01),
        lambda x: bayesda.fit(x, method, resolution=30),
    ):
        with pytest.raises(ValueError, match="fits no mixture"):
            call(words)
    scores = component_logpmf(rows, fit.affinity)
    # The user's own Λ is meant for the mixture, so it is not refused.
    assert_allclose(fit.with_affinity(fit.affinity).log_likelihood(rows), mixture(scores))
