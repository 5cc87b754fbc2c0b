"""Input that is easy to misread, each kind with its right result."""

import datetime
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import LINE, TOY, A, B, component_logpmf, linprog_emd, mixture, shares
from scipy import sparse

import bayesda

quiet = pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")


@quiet
@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "correlation"])
def test_a_share_that_underflows_counts_as_zero(method):
    centres = np.random.default_rng(0).normal(100, 5, (40, 1))
    x = np.exp(-((np.arange(600) - centres) ** 2) / 200)
    clean = np.where(x < 1e-300, 0, x)
    expected = bayesda.fit(clean, method, scale="log-ratios").distances(clean[:3], clean[3:5])
    for form in (x, sparse.csr_array(x)):
        found = bayesda.fit(form, method, scale="log-ratios").distances(form[:3], form[3:5])
        assert_allclose(found, expected, rtol=1e-5)
    assert expected.min() > 1e-3


@pytest.mark.parametrize("form", ["coo", "csr"])
def test_repeated_sparse_entries_add_up_without_wrapping(form, tmp_path):
    amounts, columns = np.uint8([200, 100, 100, 50, 150]), [0, 0, 1, 0, 1]
    table = sparse.csr_array((amounts, columns, [0, 3, 5]), (2, 2)).asformat(form)
    sparse.save_npz(tmp_path / "t.npz", table)
    assert_array_equal(bayesda.read_table(tmp_path / "t.npz"), [[300, 100], [50, 150]])
    assert_allclose(bayesda.pairwise_emd(table, None, 1 - np.eye(2))[0, 1], 0.5)
    assert_allclose(bayesda.DirichletAggregation("constant").fit_transform(table)[0, 1], 0.5)
    assert_array_equal(table.data, amounts)


def test_a_masked_entry_is_never_read(words):
    cost = np.ma.array([[0, 7], [1, 0]], mask=[[0, 1], [0, 0]])
    for given in (cost, list(cost)):
        assert bayesda.emd([1, 0], [0, 1], given) == np.inf
    assert bayesda.emd([0, 1], [1, 0], cost) == 1
    affinity, weights = np.ma.masked_equal(TOY, 0.7), np.ma.masked_equal(np.arange(300), 4)
    for call, message in (
        (lambda: bayesda.ground_cost(affinity), r"affinity\[0, 1\] is nan"),
        (lambda: bayesda.log_prob([1, 1, 1, 1], affinity), r"affinity\[0, 1\] is nan"),
        (lambda: bayesda.DirichletMixture(affinity), "masked"),
        (lambda: bayesda.fit(words, sample_weight=weights), "'doc4' is nan"),
        (lambda: bayesda.fit(list(affinity)), "row 0, bin 1 is NaN"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.slow
def test_a_thin_cost_is_limited_by_its_entries():
    rng = np.random.default_rng(0)
    a, b, cost = rng.random(3), rng.random(5001), rng.random((3, 5001))
    assert_allclose([bayesda.emd(a, b, cost), bayesda.emd(b, a, cost.T)], linprog_emd(a, b, cost))
    with pytest.raises(ValueError, match="3 × 21,000 is past the limit"):
        bayesda.emd(a, np.ones(21_000), np.ones((3, 21_000)))


def test_a_mapping_is_matched_by_id_as_a_series_is(model, words, themes):
    rows, subjects = words[:60], pd.Series(np.arange(60) // 3, words.index[:60])
    backwards = subjects[::-1].to_dict()
    found, expected = (
        model.compare(rows, labels, strata=x, permutations=99)
        for labels, x in ((themes.to_dict(), backwards), (themes, subjects))
    )
    assert found.scheme == expected.scheme == "within strata"
    pd.testing.assert_frame_equal(found.bins, expected.bins)
    for table, ids in (
        (rows, backwards),
        (rows.to_numpy(), {k: k // 3 for k in range(59, -1, -1)}),
    ):
        found, expected = (
            bayesda.fit(table, resamples=3, strata=x, sample_weight=x)
            for x in (ids, subjects.to_numpy())
        )
        assert_allclose(found.pairs()["lower"], expected.pairs()["lower"])
    with pytest.raises(ValueError, match="one entry for each row"):
        model.compare(rows[:3], {"a", "b", "c"})


@pytest.mark.parametrize(("ours", "theirs"), [(str, int), (int, str), (str, float)])
def test_an_id_matches_whether_it_is_a_number_or_text(model, words, themes, ours, theirs):
    ids, order = range(101, 141), np.random.default_rng(0).permutation(40)
    rows = words[:40].set_axis(list(map(ours, ids)))
    labels, weights = (
        pd.Series(x, list(map(theirs, ids))).iloc[order] for x in (list(themes[:40]), range(40))
    )
    found, expected = (model.compare(rows, x, permutations=99) for x in (labels, list(themes[:40])))
    assert found.statistic == expected.statistic
    found, expected = (bayesda.fit(rows, sample_weight=x) for x in (weights, range(40)))
    assert_array_equal(found.affinity, expected.affinity)
    with pytest.raises(ValueError, match=r"more than one entry for '?112"):
        model.compare(rows, pd.concat([labels, labels.iloc[:1]]))


def test_dates_and_numbers_as_labels(model, words):
    days = np.array(["2020-01-01", "2021-06-01"], "datetime64[ns]").repeat(15)
    for labels, reference, name in (
        (days, days[-1], "2021-06-01 00:00:00"),
        (days.astype("datetime64[D]"), datetime.datetime(2021, 6, 1), "2021-06-01"),
        (np.repeat([-1.0, 0.0], 15), 0, "0.0"),
    ):
        result = model.compare(words[:30], labels, reference=reference, permutations=99)
        assert set(result.bins["against"]) == {name}


@quiet
@pytest.mark.parametrize("options", [{}, {"likelihood": "proportions"}])
def test_unused_bins_change_no_likelihood_vector_or_check(words, options, tmp_path):
    wider = words.assign(x=0, y=0).iloc[:, np.r_[20, 0:20, 21]]
    plain = bayesda.fit(words, "em", **options)
    bayesda.fit(wider, "em", **options).save(tmp_path / "m")
    fit = bayesda.load(tmp_path / "m")
    assert_allclose(fit.log_likelihood(wider), plain.log_likelihood(words))
    assert_allclose(fit.responsibilities(wider)[:, 1:-1], plain.responsibilities(words), atol=1e-9)
    assert_allclose(fit.embed(wider), plain.embed(words), atol=1e-9)
    pd.testing.assert_frame_equal(
        fit.predictive_check(wider, draws=20), plain.predictive_check(words, draws=20)
    )
    stray = wider[:3].assign(x=[0, 1, 5]).to_numpy() * [[1], [1], [0]] + 5 * np.eye(3, 22, -2)
    found = fit.log_likelihood(stray)
    assert_allclose(found[:2], plain.log_likelihood(words[:2]) + np.log([1, 1e-12]))
    with jax.enable_x64(True):
        assert_allclose(jax.jit(fit.log_likelihood)(stray), found)


@quiet
def test_the_order_of_a_wide_tables_rows_and_columns_changes_nothing():
    rng = np.random.default_rng(0)
    for x in (rng.poisson(0.1, (300, 800)), rng.multinomial(12, np.full(800, 1 / 800), 300)):
        rows, columns = rng.permutation(300), rng.permutation(800)
        expected = bayesda.fit(x).embed(x)
        for order in (np.s_[:, ::-1], np.ix_(rows, columns)):
            found = bayesda.fit(x[order]).embed(x[:, np.ravel(np.arange(800)[order[1]])])
            assert_allclose(found @ found.T, expected @ expected.T, atol=1e-10)


@quiet
def test_predictive_data_keeps_the_log_likelihood(words):
    rows = words.iloc[:, :3].loc[lambda x: x.any(axis=1)]
    fit = bayesda.fit(
        rows, "laplace", chains=1, draws=8, restarts=0, sharpen=False, log_likelihood=True
    )
    data, x = fit.predictive(rows[:5], draws=2), rows[:5].to_numpy()
    expected = [mixture(component_logpmf(x, y)) for y in data["posterior"]["affinity"].values[0]]
    assert_allclose(data["log_likelihood"]["histogram"][0], expected)


def test_aligned_sparse_rows_stay_sparse(model, words):
    rows = words[:9].iloc[:, ::-1].astype(pd.SparseDtype(int, 0))
    for given in (rows, sparse.csr_array(words[:9].to_numpy())):
        aligned = model.align(given)
        assert aligned.sparse.density < 0.5
        assert_array_equal(model.distances(aligned), model.distances(words[:9]))


def test_arguments_are_checked(model, words, themes):
    resampled = bayesda.fit(words, resamples=2)
    for call, message in (
        (lambda: model.pairs(top=-1), "top must be"),
        (lambda: model.pairs(level=90), "level must be"),
        (lambda: resampled.pairs(max_q="0.05"), "max_q must be"),
        (lambda: bayesda.fit(words, closure="no"), "closure must be True or False"),
        (lambda: bayesda.ground_cost(TOY, closure="no"), "closure must be True or False"),
        (lambda: bayesda.fit(words, "em", bounded="no"), "bounded must be True or False"),
        (lambda: bayesda.emd(A, B, LINE, "sinkhorn", debias="no"), "debias must be"),
        (lambda: bayesda.fit(words, seed=-1), "seed must be"),
        (lambda: bayesda.synthetic_table(seed=0.5), "seed must be"),
        (lambda: bayesda.evaluate(words, themes, model, seed=-1), "seed must be"),
        (lambda: model.compare(words, themes, seed=-1), "seed must be"),
        (lambda: model.predictive_check(words, seed=-1), "seed must be"),
        (lambda: resampled.neighbour_probabilities(words[:2], words[:5], 6), "only 5 rows"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_priors_compare_by_value():
    named = pd.DataFrame(TOY, list("abcd"), list("abcd"))
    assert len({bayesda.Prior(x) for x in (TOY, TOY.copy(), TOY.tolist())}) == 1
    assert bayesda.Prior(named) == bayesda.Prior(named.copy()) != bayesda.Prior(named[::-1])
    assert bayesda.Prior(TOY) != bayesda.Prior(shares(TOY)) != bayesda.Prior() != bayesda.Prior(0.1)


def test_a_missing_date_is_no_coordinate():
    dates = pd.Series(pd.to_datetime(["2020-01-01", None, "2020-01-03"]), list("abc"))
    with pytest.raises(ValueError, match="bin 'b' is nan"):
        bayesda.Metric.from_coordinates(dates)


def test_a_covariate_with_a_category_for_every_row_is_refused():
    table = np.random.default_rng(0).integers(1, 9, (1200, 3))
    names = pd.Series([f"x{k}" for k in range(1200)], name="barcode")
    with pytest.raises(ValueError, match="'barcode' has 1,200 categories"):
        bayesda.Metric(1 - np.eye(3)).compare(table, np.arange(1200) % 2, covariates=names)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/jobs/7/step", "jobs/7/memory.max"), ("4:memory:/7", "memory/7/memory.limit_in_bytes")],
)
def test_a_memory_cap_below_the_root_group_is_seen(tmp_path, monkeypatch, line, file):
    from bayesda._base import limits

    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000\n")
    (tmp_path / "own").write_text(f"{line}\n")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    assert list(limits._cgroup_caps()) == [1000]
    assert limits.free_memory() == 0 or sys.platform != "linux"


def test_brackets_in_a_progress_bar_are_shown_as_typed(run_python):
    script = (
        "import sys, time; from bayesda._base.progress import track\n"
        "sys.stderr.isatty = lambda: True\n"
        "with track('Reading counts[old].csv', 2, show=True): time.sleep(2)"
    )
    assert "counts[old].csv" in run_python(script, FORCE_COLOR="1", TERM="xterm").stderr


def test_a_bar_moves_whatever_stream_rich_puts_in_place(run_python):
    script = (
        "import sys, time; from bayesda._base.progress import track\n"
        "sys.stderr.isatty = lambda: True\n"
        "with track('Rows', 2, show=True) as advance:\n"
        "    time.sleep(2); sys.__stderr__.isatty = lambda: False; advance(1); time.sleep(1)"
    )
    assert "50%" in run_python(script, FORCE_COLOR="1", TERM="xterm").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
def test_the_pages_of_a_mapped_file_are_not_counted_as_used(tmp_path, monkeypatch):
    from bayesda._base import limits

    np.save(tmp_path / "t.npy", np.ones(2**24))
    cap = limits.psutil.Process().memory_info().rss + 2**26
    monkeypatch.setattr(limits, "_cgroup_caps", lambda: [cap])
    mapped = np.load(tmp_path / "t.npy", mmap_mode="r")
    assert mapped.sum() == 2**24
    assert limits.free_memory() > 2**25
