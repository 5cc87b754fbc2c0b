import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import survey_like

import bayesda
from bayesda._tables.partitions import ClusterResults

distributed = pytest.importorskip("distributed", reason="needs the dask extra")
da, dd = (pytest.importorskip(name) for name in ("dask.array", "dask.dataframe"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::ResourceWarning"),  # from the killed worker
]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    options["worker_dashboard_address"] = None
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def test_fit_equals_one_machines(client, model, words):
    fit = bayesda.fit(dd.from_pandas(words, 3, sort=False), "em")
    assert fit.bins == model.bins
    assert_allclose(fit.affinity, model.affinity, rtol=1e-5)
    array, weights = da.from_array(words.to_numpy(), (17, 7)), np.arange(300) % 3
    for method in ("moments", "auto"):
        fits = [bayesda.fit(x, method, sample_weight=weights) for x in (array, words)]
        assert_allclose(fits[0].affinity, fits[1].affinity, rtol=1e-9)


def test_distances_and_neighbours_equal_one_machines(client, model, words):
    frame = dd.from_pandas(words.iloc[:, ::-1], 3, sort=False)
    assert_array_equal(model.distances(frame).compute(), model.distances(words))
    assert_array_equal(model.distances(words[:5], frame), model.distances(words[:5], words))
    assert_array_equal(model.nearest(frame, frame, 120), model.nearest(words, words, 120))
    found, expected = (model.nearest(words[:5], x, radius=0.6)[0] for x in (frame, words))
    assert list(map(list, found)) == list(map(list, expected))


def test_scales_and_tuning_equal_one_machines(client):
    table = survey_like(90)[0]
    sites = table["taxon14"] > table["taxon14"].median()
    frame = dd.from_pandas(table, 3, sort=False)
    fit, local = (bayesda.fit(x, labels=sites[::-1], top=15) for x in (frame, table))
    assert (fit.options["scale"], fit.reason) == ("log-ratios", local.reason)
    assert_allclose(fit.transform(frame).compute(), local.transform(table))
    assert_array_equal(fit.distances(frame).compute(), fit.distances(table))
    assert_array_equal(fit.nearest(table, frame), fit.nearest(table, table))


def test_a_bad_row_is_named_by_its_place_in_the_whole(client, words):
    x = words.to_numpy().copy()
    x[250] = 0
    with pytest.raises(ValueError, match="row 250 is empty"):
        bayesda.fit(da.from_array(x, (100, 20)))


def test_the_commands_take_an_address(client, cli, words):
    words.to_csv("t.csv")
    address = ("--scheduler", client.scheduler.address)
    assert cli("fit", "t.csv", "-o", "m", "--top", 15, *address)[0] == 0
    assert_allclose(bayesda.load("m").affinity, bayesda.fit(words, top=15).affinity)
    for command in ("distances", "search"):
        assert cli(command, "m", "t.csv", *address)[:2] == cli(command, "m", "t.csv")[:2]
    assert cli("distances", "m", "t.csv", "-o", "d.npy", *address)[0] == 0
    assert_array_equal(np.load("d.npy"), bayesda.load("m").distances(words))
    assert bayesda.load("m").options["source"]["name"] == "t.csv"


def test_a_worker_killed_in_mid_run_changes_nothing(client, words, monkeypatch):
    statistics, passes = ClusterResults.map_reduce, []

    def sabotaged(self, *arguments):
        passes.append(None)
        if len(passes) == 5:
            holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
        return statistics(self, *arguments)

    monkeypatch.setattr(ClusterResults, "map_reduce", sabotaged)
    fit = bayesda.fit(da.from_array(words.to_numpy(), (75, 20)), "em", sharpen=False)
    assert len(passes) > 5
    assert_allclose(fit.affinity, bayesda.fit(words, "em", sharpen=False).affinity, rtol=1e-5)


def test_a_one_way_cost_is_not_mirrored(client):
    table, cost = survey_like(30, 6)[0].to_numpy(), np.random.default_rng(0).random((6, 6))
    metric, array = bayesda.Metric(cost), da.from_array(table, (8, 6))
    assert_array_equal(metric.distances(array).compute(), metric.distances(table))
    assert_array_equal(metric.nearest(table[:3], array, 4), metric.nearest(table[:3], table, 4))
