"""What a released main offered or saved must go on working."""

import json
from pathlib import Path

import pandas as pd
import pytest
import surface
from numpy.testing import assert_allclose, assert_array_equal

import bayesda

SAVED = Path(__file__).parent / "saved"
RELEASED = json.loads((SAVED / "released.json").read_text())
ANSWERS = json.loads((SAVED / "version-1.json").read_text())
TABLE = pd.read_csv(SAVED / "table.csv", index_col=0)

_ITERATION = {"start", "tol", "max_iter"}
_POSTERIOR = {"chains", "draws", "prior", "bounded", "dense_mass", "log_likelihood"}
_POSTERIOR |= {"start", "restarts", "backend"}
METHOD_OPTIONS = {
    "em": _ITERATION | {"prior", "restarts", "backend"},
    "em-literal": _ITERATION,
    "laplace": _POSTERIOR,
    "nuts": _POSTERIOR | {"warmup", "target_accept", "max_tree_depth"},
}


def by_position(arguments):
    return [name for name, kind, _ in arguments if kind == "POSITIONAL_OR_KEYWORD"]


def test_names_and_arguments():
    today = surface.names()
    assert RELEASED["names"].keys() <= today.keys()
    for name, released in RELEASED["names"].items():
        if released is None:
            continue
        if name == "DirichletMultinomialMixture":  # a total that is left out is now each row's own
            released = [[*x[:2], "None"] if x[0] == "total_count" else x for x in released]
        order = by_position(released)
        assert by_position(today[name])[: len(order)] == order, name
        assert all(argument in today[name] for argument in released), name
        added = [x for x in today[name] if x not in released and not x[1].startswith("VAR")]
        assert all(default is not None for _, _, default in added), name


def test_flags():
    today = surface.flags()
    for command, released in RELEASED["flags"].items():
        assert set(released) <= set(today[command]), command
        positional = [x for x in released if not x.startswith("-")]
        assert today[command][: len(positional)] == positional


@pytest.mark.parametrize("method", METHOD_OPTIONS)
def test_each_methods_options(method):
    with pytest.raises(ValueError, match="it takes") as refusal:
        bayesda.fit(TABLE, method, nonsense=1)
    assert METHOD_OPTIONS[method] <= set(str(refusal.value).split("it takes ")[1].split(", "))


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.parametrize("method", ANSWERS["methods"])
def test_named_methods_keep_their_numbers(method):
    # Laplace keeps them where one mode holds all the mass.
    options = {"draws": 8, "prior": bayesda.Prior(0.1, 0.3)} if method == "laplace" else {}
    if method in ("em", "laplace"):
        options["sharpen"] = False
    fit = bayesda.fit(TABLE, method, top=5, **options)
    assert_allclose(fit.distances(TABLE[:2], TABLE[4:7]), ANSWERS["methods"][method], rtol=1e-6)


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
    assert_allclose(fit.log_likelihood(TABLE[:4]), answers["log_likelihood"], rtol=1e-12)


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
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("version-2-wide", "version-3-words")),
    ],
)
def test_a_scaled_model_and_index(reopen, name):
    answers = json.loads((SAVED / f"{name}.json").read_text())
    fit, index = reopen(bayesda.load, f"{name}.model"), reopen(bayesda.load_index, f"{name}.index")
    assert_allclose(fit.distances(TABLE[:2], TABLE[4:7]), answers["distances"], rtol=1e-12)
    assert_allclose(index.nearest(TABLE[:2], 3)[1], answers["nearest"], atol=1e-13)


def test_an_index_with_names_and_removals(reopen):
    index = reopen(bayesda.load_index, "version-3-words.index")
    assert index.ids[index.live].tolist() == list(TABLE.index[:30].delete([0, 25]))
    assert (~index.live).nonzero()[0].tolist() == [0, 25]
