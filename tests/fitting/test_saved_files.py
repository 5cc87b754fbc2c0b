"""Every file that a release has saved still opens, whole and with the same distances."""

import json

import pandas as pd
import pytest
from helpers import SAVED
from numpy.testing import assert_allclose, assert_array_equal

import bayesda

ANSWERS = json.loads((SAVED / "version-1.json").read_text())
TABLE = pd.read_csv(SAVED / "table.csv", index_col=0)


@pytest.fixture(params=["as saved", "saved again"])
def reopen(request, tmp_path):
    def opened(load, name):
        if request.param == "as saved":
            return load(SAVED / name)
        load(SAVED / name).save(tmp_path / name)
        return load(tmp_path / name)

    return opened


def test_a_pooled_model(reopen):
    fit, answers = reopen(bayesda.load, "version-1-pooled.model"), ANSWERS["pooled"]
    assert (len(fit.bins), len(fit.pooled), fit.n_samples) == (9, 12, 80)
    assert fit.options["source"] == {"name": "table.csv", "left_out": ["depth"]}
    assert_array_equal(fit.affinity, answers["affinity"])
    assert_allclose(fit.distances(TABLE[:4], TABLE[4:10]), answers["distances"], rtol=1e-13)
    found = fit.with_affinity(fit.affinity).log_likelihood(TABLE[:4])
    assert_allclose(found, answers["log_likelihood"], rtol=1e-12)


def test_a_posterior_model(reopen):
    fit, answers = reopen(bayesda.load, "version-1-posterior.model"), ANSWERS["posterior"]
    assert (fit.method, fit.converged, len(fit.warnings)) == ("nuts", False, 1)
    assert fit.diagnostics["divergences"] == fit.posterior["sample_stats"]["diverging"].sum()
    assert_array_equal(fit.posterior["sample_stats"]["lp"][:, :4], answers["lp"])
    assert_allclose(fit.pairs()["lower"], answers["lower"], rtol=1e-13)
    assert_allclose(fit.distances(TABLE[:4], TABLE[4:10]), answers["distances"], rtol=1e-13)
    draws = fit.distance_draws(TABLE[:2], TABLE[4:6], draws=5)
    assert_allclose(draws, answers["distance_draws"], rtol=1e-12)


def test_a_model_with_pointwise_likelihoods(reopen):
    fit = reopen(bayesda.load, "version-1.model")
    assert (fit.method, fit.bins, fit.pooled) == ("laplace", ("a", "c", "other"), ("b", "d"))
    assert fit.posterior["log_likelihood"]["histogram"].shape == (1, 8, 5)
    assert_allclose(fit.posterior["posterior"]["affinity"].mean(("chain", "draw")), fit.affinity)
    assert_allclose(fit.distances([[1, 0, 0, 0]], [[0, 1, 0, 1]]), fit.ground_cost[0, 2])


def test_an_index(reopen):
    index, answers = reopen(bayesda.load_index, "version-1.index"), ANSWERS["index"]
    (rows, distances), graph = index.nearest(TABLE[:4], 5), index.graph(2)
    assert_array_equal(rows, answers["rows"])
    assert_allclose(distances, answers["distances"], rtol=1e-13)
    others = graph.indices.reshape(-1, 3)[:, 1:], graph.data.reshape(-1, 3)[:, 1:]
    assert_array_equal(others[0].ravel(), answers["graph_rows"])
    assert_allclose(others[1].ravel(), answers["graph_distances"], rtol=1e-13)


@pytest.mark.parametrize(
    "name",
    [
        "version-2",
        "version-3-metric",
        "version-4",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("version-2-wide", "version-3-words")),
    ],
)
def test_a_scaled_model_and_index(reopen, name):
    answers = json.loads((SAVED / f"{name}.json").read_text())
    fit, index = reopen(bayesda.load, f"{name}.model"), reopen(bayesda.load_index, f"{name}.index")
    assert_allclose(fit.distances(TABLE[:2], TABLE[4:7]), answers["distances"], rtol=1e-12)
    assert_allclose(index.nearest(TABLE[:2], 3)[1], answers["nearest"], atol=1e-13)


def test_draws_on_the_log_ratio_scale_and_ranked_rows(reopen):
    answers = json.loads((SAVED / "version-4.json").read_text())
    draws = reopen(bayesda.load, "version-4.model").distance_draws(TABLE[:2], TABLE[4:7])
    assert_allclose(draws, answers["distance_draws"], rtol=1e-11)
    sharpened, rows = reopen(bayesda.load, "version-4-sharpened.model"), TABLE.iloc[:4, :4] + 1
    assert_allclose(sharpened.distances(rows), answers["sharpened_distances"], atol=1e-13)
    assert_allclose(sharpened.log_likelihood(rows), answers["log_likelihood"], rtol=1e-9)


def test_an_index_with_names_and_removals(reopen):
    index = reopen(bayesda.load_index, "version-3-words.index")
    assert index.ids[index.live].tolist() == list(TABLE.index[:30].delete([0, 25]))
    assert (~index.live).nonzero()[0].tolist() == [0, 25]


def test_a_model_of_the_retired_method_blend(reopen, tmp_path):
    fit = reopen(bayesda.load, "version-3-blend.model")
    answers = json.loads((SAVED / "version-3-blend.json").read_text())
    assert fit.method == "blend"
    assert_allclose(fit.distances(TABLE[:2], TABLE[4:7]), answers["distances"], rtol=1e-13)
    assert_allclose(fit.distance_draws(TABLE[:2], TABLE[4:7]), answers["distance_draws"], 1e-12)
    assert fit.with_affinity(fit.affinity).method == "given"

    bayesda.report(fit, tmp_path / "page.html", TABLE)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "from second moments and a restricted Dirichlet mixture together" in page
    with pytest.raises(ValueError, match="method must be one of"):
        bayesda.fit(TABLE, "blend")


@pytest.mark.parametrize("model", sorted(SAVED.glob("asked/*.model")), ids=lambda path: path.stem)
def test_a_model_gives_the_same_distances_for_the_same_file(cli, model):
    bayesda.load(model).save("m")
    table = model.with_name(model.name.split("-")[0] + ".csv")
    flags = ["--text", "story", "--absent-as-zero"] if "stories" in model.name else []
    assert cli("distances", "m", table, *flags, "-o", "d.tsv")[0] == 0
    found, expected = (pd.read_table(x, index_col=0) for x in ("d.tsv", model.with_suffix(".tsv")))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-11)


def test_outdated_tests_of_pairs_are_dropped(tmp_path):
    fit = bayesda.load(SAVED / "version-3-blend.model")
    assert "q_value" not in fit.pairs()
    with pytest.raises(ValueError, match="fit the table again"):
        fit.pairs(max_q=0.05)
    assert "unconfirmed" in repr(fit)
    bayesda.report(fit, tmp_path / "page.html")
    assert "were not tested" in (tmp_path / "page.html").read_text(encoding="utf-8")
