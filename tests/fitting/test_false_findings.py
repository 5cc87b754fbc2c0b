"""No false finding by default. Each claim is tested beside a true effect, and under a nuisance."""

import datetime
import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import shares, survey_like
from scipy import sparse

import bayesda

TABLE, SITES = survey_like(120)
L1 = {bins: bayesda.Metric(1 - np.eye(bins)) for bins in (4, 8, 24, 60)}


def linked_block(seed, rows, bins, depth=None):
    """Log-normal bins, the first third of which correlate at 0.7; as shares, or as counts."""
    rng, block = np.random.default_rng(seed), bins // 3
    logs = rng.normal(size=(rows, bins))
    logs[:, :block] = 0.7**0.5 * rng.normal(size=(rows, 1)) + 0.3**0.5 * logs[:, :block]
    x = shares(np.exp(logs + rng.normal(size=bins)))
    return x if depth is None else rng.multinomial(rng.integers(depth // 4, 2 * depth, rows), x)


def true_and_false(fit):
    passed = fit.pairs(max_q=0.05)[["bin", "other"]].astype(int)
    is_true = (passed < len(fit.bins) // 3).all(axis=1)
    return is_true.sum(), (~is_true).sum()


@pytest.mark.parametrize(("bins", "depth", "power"), [(20, None, 0.9), (45, 60, 0.6)])
def test_a_linked_block_does_not_link_the_other_bins(bins, depth, power):
    fits = [bayesda.fit(linked_block(seed, 2000, bins, depth)) for seed in range(5)]
    true, false = np.sum([true_and_false(fit) for fit in fits], axis=0)
    assert true >= power * 5 * len(list(itertools.combinations(range(bins // 3), 2)))
    assert false <= 0.12 * (true + false)


@pytest.mark.parametrize("form", [np.asarray, shares])
def test_depth_links_no_bins(form):
    rng = np.random.default_rng(0)
    x = shares(np.exp(rng.normal(size=(1500, 40)) + np.linspace(0, -6, 40)))
    counts = rng.multinomial(np.geomspace(30, 3000, 1500).astype(int), x)
    assert bayesda.fit(form(counts)).pairs(max_q=0.05).empty


def test_steady_bins_among_noisy_ones_are_not_linked():
    spreads = np.repeat([0.05, 1], [4, 5])
    tables = np.exp(np.random.default_rng(0).normal(size=(40, 300, 9)) * spreads)
    assert sum(len(bayesda.fit(x).pairs(max_q=0.05)) > 0 for x in tables) <= 4


def test_pairs_and_groups_need_no_resamples_and_no_row_order():
    fit, drawn = bayesda.fit(TABLE), bayesda.fit(TABLE[::-1], resamples=5)
    assert len(fit.pairs(max_q=0.05)) > 20
    assert_allclose(fit.pairs()["q_value"], drawn.pairs()["q_value"])
    assert list(fit.groups()["bins"]) == list(drawn.groups()["bins"])
    assert fit.groups()["recurrence"].isna().all()
    again = bayesda.fit(TABLE, resamples=5)
    assert_allclose(drawn.distance_draws(TABLE[:3]), again.distance_draws(TABLE[:3]), atol=1e-9)


def test_a_large_table_is_sampled_by_what_its_rows_hold(monkeypatch):
    monkeypatch.setattr("bayesda._fitting.pair_tests._SAMPLE_CELLS", 0)
    monkeypatch.setattr("bayesda._fitting.pair_tests._LEAST_SAMPLE", 80)
    x = TABLE.to_numpy()
    first, second = (bayesda.fit(rows).pairs() for rows in (x, sparse.csr_array(x[::-1])))
    assert first["support"].max() == 80
    assert_allclose(first["q_value"], second["q_value"])


def test_four_bins_are_too_few_to_tell_a_link_from_the_constant_sum():
    fit = bayesda.fit(linked_block(0, 500, 6)[:, :4])
    assert fit.pairs(max_q=0.05).empty
    assert "constant sum" in repr(fit)


def repeated_samples():
    """Ten samples each of twelve patients and twelve controls, with no link or difference."""
    rng, subject = np.random.default_rng(0), np.arange(24).repeat(10)
    logs = rng.normal(size=(24, 24))[subject] + rng.normal(0, 0.3, (240, 24))
    table = pd.DataFrame(rng.multinomial(2000, shares(np.exp(logs)))).rename("s{}".format)
    about = pd.DataFrame({"person": subject, "ill": subject % 2 == 0}, table.index)
    return table.rename(columns="bin{}".format), about


def test_subjects_are_named_once(tmp_path):
    table, about = repeated_samples()
    naive = bayesda.fit(table, resamples=100)
    assert len(naive.pairs(max_q=0.05)) > 20
    assert naive.compare(table, about["ill"]).p_value < 0.01

    bayesda.fit(table, strata=about["person"], resamples=100).save(tmp_path / "m")
    fit = bayesda.load(tmp_path / "m")
    assert fit.pairs(max_q=0.05).empty
    pairs = table[:120:20], table[120::20]
    widths = [np.ptp(x.distance_intervals(*pairs), axis=0) for x in (fit, naive)]
    assert np.median(widths[0] / widths[1]) > 2
    some = table[::-1][3:]
    remembered = fit.compare(some, about["ill"])
    assert remembered.p_value > 0.05
    assert remembered.groups["units"].tolist() == [12, 12]
    assert "12 against 12" in remembered.verdict
    told = bayesda.evaluate(table, about["ill"], fit, strata=about["person"])
    pd.testing.assert_frame_equal(bayesda.evaluate(table, about["ill"], fit).scores, told.scores)
    with pytest.raises(ValueError, match="does not know those of 240 of these 240"):
        fit.compare(table + 1, about["ill"])
    assert fit.compare(table + 1, about["ill"], strata=range(240)).scheme == "free"


def test_resamples_of_a_few_subjects_warn():
    with pytest.warns(bayesda.BayesdaWarning, match="only 3 subjects"):
        bayesda.fit(TABLE, strata=SITES, resamples=5)


def test_true_pairs_are_still_found_over_subjects():
    x = np.repeat(linked_block(0, 100, 18), 5, axis=0)
    true, false = true_and_false(bayesda.fit(x, strata=np.arange(500) // 5))
    assert true >= 13
    assert false <= 2


@pytest.mark.parametrize("source", [["t.csv", "--resamples", "5"], ["m", "--table", "t.csv"]])
def test_the_report_judges_pairs_over_the_strata(cli, tmp_path, source):
    table, about = repeated_samples()
    table.rename_axis("id").to_csv("t.csv")
    about.rename_axis("id").to_csv("about.csv")
    bayesda.fit(table, resamples=5).save("m")
    labels = "--labels", "about.csv", "--label", "ill", "--strata", "person"
    cli("report", *source, *labels, "-o", "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "No pair of bins goes together" in page
    assert "over 24 subjects" in page
    assert "12 against 12" in page


@pytest.mark.slow
@pytest.mark.parametrize("fold", [3, 50])
@pytest.mark.parametrize("as_counts", [True, False])
def test_a_bloom_does_not_make_the_other_bins_fall(fold, as_counts):
    rng, after, others = np.random.default_rng(fold), np.arange(24) >= 12, 0
    for _ in range(25):
        amounts = np.exp(rng.normal(0, 0.1, (24, 8)))
        amounts[after, 0] *= fold
        x = rng.multinomial(3000, shares(amounts)) if as_counts else shares(amounts)
        bins = L1[8].compare(x, after, permutations=199).bins.set_index("bin").sort_index()
        passes = bins["q_value"] <= 0.05
        assert passes["0"]
        assert_allclose(bins["fold_change"], [fold] + [1] * 7, rtol=0.3)
        assert_allclose(bins["share_after"], shares(x)[after].mean(axis=0))
        assert (bins["upper"][~passes] >= 0).all()
        others += passes.sum() - 1
    assert others <= 4  # One run in twenty should have one.


def test_mean_shares_are_plain_under_covariates():
    age = np.log(TABLE["taxon20"] + 1.0) + (SITES == "site0")
    bins = L1[24].compare(TABLE, SITES == "site0", covariates=age).bins.set_index("bin")
    expected = shares(TABLE.to_numpy())[SITES != "site0"].mean(axis=0)
    assert_allclose(bins.loc[TABLE.columns, "share_before"], expected)


def pseudo_f(distances, labels):
    squares = distances**2
    within = sum(squares[np.ix_(x, x)].sum() / (2 * x.sum()) for x in (labels, ~labels))
    return (squares.sum() / (2 * len(labels)) - within) / within


def test_four_against_two_has_fifteen_splits_in_any_order():
    rng = np.random.default_rng(0)
    x = rng.multinomial(100, [[0.5, 0.3, 0.1, 0.1]] * 4 + [[0.1, 0.1, 0.5, 0.3]] * 2)
    labels = np.arange(6) >= 4
    for seed in range(4):
        order = rng.permutation(6)
        with pytest.warns(bayesda.BayesdaWarning, match="cannot give a p-value below"):
            result = L1[4].compare(x[order], labels[order], seed=seed)
        assert (result.exact, result.permutations) == (True, 15)
        assert result.p_value == pytest.approx(1 / 15)
        assert result.bins["q_value"].min() > 0.05
        assert "cannot tell" in result.verdict


@pytest.mark.parametrize("design", ["free", "pairs", "subjects"])
def test_a_small_design_gets_the_p_value_of_brute_force(design):
    x, everyone = TABLE[:16].to_numpy(), range(8)
    if design == "pairs":
        strata = np.arange(16) // 2
        splits = [
            np.ravel([[a, not a] for a in y]) for y in itertools.product([True, False], repeat=8)
        ]
    elif design == "subjects":
        strata = np.arange(16) // 2
        splits = [np.isin(strata, chosen) for chosen in itertools.combinations(everyone, 3)]
    else:
        x, strata = x[:8], None
        splits = [np.isin(everyone, chosen) for chosen in itertools.combinations(everyone, 3)]
    statistics = np.array([pseudo_f(L1[24].distances(x), split) for split in splits])
    result = L1[24].compare(x, splits[0], strata=strata)
    assert result.permutations == len(splits)
    assert result.p_value == pytest.approx(np.mean(statistics >= statistics[0] * (1 - 1e-9)))


def test_no_result_of_a_large_design_depends_on_the_row_order():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.binomial(TABLE, rng.uniform(0.3, 1, (120, 1))), TABLE.index)
    about = pd.DataFrame({"age": rng.random(120), "run": rng.choice([*"abc"], 120)}, TABLE.index)
    labels = pd.Series(rng.choice([*"xyz"], 120), TABLE.index)
    options = {"strata": SITES, "covariates": about, "permutations": 199}
    first, second = (
        L1[24].compare(rows, labels, **options)
        for rows in (table, table.sample(frac=1, random_state=0))
    )
    assert first.verdict == second.verdict
    for name in ("bins", "trades", "pairwise"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name))


def unequal_depths(fold=1):
    """Two groups, one of them twenty times as deep. Its first bin grows by a factor."""
    rng, deep = np.random.default_rng(1), np.arange(60) >= 30
    amounts = np.exp(rng.normal(size=(60, 60)) + np.linspace(0, -7, 60))
    amounts[deep, 0] *= fold
    depths = np.where(deep, 20, 1) * rng.integers(300, 500, 60)
    return rng.multinomial(depths, shares(amounts)).astype(float), deep


FORMS = {
    "one fraction": lambda x: x + 0.5 * (np.arange(x.size) == 7).reshape(x.shape),
    "pseudocount": lambda x: x + 0.5,
    "pseudocount of one": lambda x: x + 1,
    "zeros replaced": lambda x: np.maximum(x, 0.65),
    "estimates": lambda x: x * np.random.default_rng(0).uniform(0.8, 1.2, x.shape),
    "shares": shares,
    "shares and a filler": lambda x: shares(x) + 1e-6,
    "shares of pseudocounts": lambda x: shares(x + 1),
    "per million": lambda x: (1e6 * shares(x)).astype(np.float32),
}


@pytest.mark.parametrize("form", FORMS)
def test_depth_is_allowed_for_in_any_form_of_counts(form):
    for fold in (1, 20):
        counts, deep = unequal_depths(fold)
        x = FORMS[form](counts)
        fit = bayesda.fit(x)
        is_declared = form in ("one fraction", "estimates")
        if is_declared:
            with pytest.raises(ValueError, match="rarefy=True"):
                fit.compare(x, deep)
        result = fit.compare(x, deep, rarefy=is_declared or "auto", permutations=199)
        assert 250 < result.depth < 400
        passing = result.bins.query("q_value <= 0.05")["bin"].tolist()
        assert (result.p_value <= 0.05) == ("0" in passing) == (fold > 1)
        assert len(passing) <= 2 * (fold > 1)
    counts, deep = unequal_depths()
    assert fit.compare(FORMS[form](counts), deep, rarefy=False, permutations=199).p_value <= 0.01


@pytest.mark.parametrize("decimals", [2, 12])
def test_measurements_are_not_rarefied(decimals):
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(size=(40, 8)) + np.linspace(4, -3, 8)).round(decimals)
    for rows in (x, shares(x)):
        assert L1[8].compare(rows, np.arange(40) % 2, permutations=99).depth is None


def test_no_result_depends_on_the_unit_of_a_weight():
    rng, fenced = np.random.default_rng(0), np.arange(30) >= 15
    grams = rng.lognormal(0, 1, (30, 20)).round(3) * (rng.random((30, 20)) > 0.2)
    grams[fenced, :3] *= 4
    results = []
    for unit in (1, 1e-3, 28.35):
        fit = bayesda.fit(grams / unit)
        result = fit.compare(grams / unit, fenced)
        assert result.depth is None
        assert result.p_value < 0.01
        results.append(
            [result.p_value, result.statistic, *fit.pairs()["q_value"], *result.bins["q_value"]]
        )
    assert_allclose(results[1:], [results[0]] * 2, rtol=1e-6)


def test_a_group_of_blanks_does_not_set_the_depth():
    rng, labels = np.random.default_rng(0), np.repeat(["case", "control", "blank"], [20, 20, 3])
    amounts = np.exp(rng.normal(0, 0.3, (43, 24)))
    amounts[:20, 0] *= 2
    x = rng.multinomial(np.where(labels == "blank", 10, 20_000), shares(amounts))
    with pytest.warns(bayesda.BayesdaWarning, match="'blank'.* taken for blanks"):
        result = L1[24].compare(x, labels)
    assert (result.depth, result.lost.tolist()) == (20_000, ["blank"] * 3)
    assert result.p_value <= 0.01
    with pytest.raises(ValueError, match="no sample of the groups 'blank'"):
        L1[24].compare(x, labels, reference="blank")
    with pytest.warns(bayesda.BayesdaWarning, match="only 10 counts, since .* 'blank'"):
        assert "no difference" not in L1[24].compare(x[20:], labels[20:]).verdict


@pytest.mark.slow
def test_a_measurement_is_refused_as_a_label():
    age = pd.Series(20 + np.arange(120) % 23, TABLE.index, name="age")
    for labels in (age, age.astype(str)):
        with pytest.raises(ValueError, match=r"'age' is a number with 23 values.*covariate"):
            L1[24].compare(TABLE, labels)
    for labels in (age.astype("category"), age - 20):
        assert len(L1[24].compare(TABLE, labels, permutations=99).groups) == 23


@pytest.mark.parametrize("in_the_table", [False, True])
def test_a_declared_category_is_no_straight_line(cli, in_the_table):
    run = SITES.str[-1].astype(int)
    about = pd.DataFrame(
        {"group": (run == 1) ^ (np.arange(120) % 5 == 0), "run": run, "name": SITES}
    )
    about = about.join(TABLE) if in_the_table else about
    types = ["categorical"] * 3 + ["numeric"] * (about.shape[1] - 3)
    declared = pd.concat([pd.DataFrame([types], ["#q2:types"], about.columns), about])
    declared.rename_axis("sample-id").to_csv("about.tsv", sep="\t")
    TABLE.to_csv("t.csv")
    files = ["about.tsv"] if in_the_table else ["t.csv", "--labels", "about.tsv"]
    by_number, by_name = (
        cli("compare", *files, "--label", "group", "--covariates", x)[1] for x in ("run", "name")
    )
    assert "run (a category)" in by_number
    assert "no difference" in by_number
    assert by_number.replace("run", "name") == by_name


DAYS = pd.Series(pd.date_range("2021-01-05", periods=120, freq="3D"), TABLE.index, name="day")


@pytest.mark.slow
@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y"],
)
def test_dates_in_a_file_are_a_line(cli, spelling):
    TABLE.assign(site=SITES, day=DAYS.dt.strftime(spelling)).to_csv("t.csv")
    expected = bayesda.fit(TABLE).compare(TABLE, SITES, covariates=DAYS, permutations=99)
    options = "--label", "site", "--covariates", "day", "--permutations", "99"
    assert expected.verdict in cli("compare", "t.csv", *options)[1]


def test_dates_that_are_batches_or_in_doubt():
    def kind(values):
        return L1[24].compare(TABLE, SITES, covariates={"day": values}, permutations=99).covariates

    assert kind(DAYS.map(datetime.datetime.date)) == {"day": "number"}
    assert kind([f"2021-0{1 + k % 3}-01" for k in range(120)]) == {"day": "category"}
    with pytest.raises(ValueError, match="day cannot be told from the month"):
        kind([f"{1 + k % 12}/{1 + k // 12}/2021" for k in range(120)])
    with pytest.raises(ValueError, match="mostly dates, but one is 'soon'"):
        kind(["soon", *DAYS.dt.strftime("%Y-%m-%d")[1:]])


@pytest.mark.parametrize("method", ["auto", "profiles", "coordinates"])
def test_intervals_from_resamples_hold_their_estimate(method):
    x = np.random.default_rng(0).binomial(survey_like(60, 40)[0], 0.04)
    x = x[:, x.any(axis=0)]
    fit = bayesda.fit(x, method, resamples=100)
    lower, upper = fit.distance_intervals(x[:10], x[10:20])
    estimate, pairs = fit.distances(x[:10], x[10:20]), fit.pairs()
    assert ((lower < estimate) & (estimate < upper)).all()
    assert pairs["affinity"].between(pairs["lower"] - 1e-9, pairs["upper"] + 1e-9).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("method", ["auto", "coordinates"])
def test_a_trace_is_nearly_a_zero(form, method):
    x = shares(np.random.default_rng(0).binomial(TABLE, 0.2))
    fit = bayesda.fit(form(x), method, scale="log-ratios")
    apart = [fit.paired(form(x), form(x + trace)).max() for trace in (1e-6, 1e-8, 1e-30)]
    assert apart[0] < 0.01 * np.median(fit.distances(x))
    assert apart[1] < 0.01 * apart[0]
    assert apart[2] < 1e-12
    with_traces = bayesda.fit(form(x + 1e-30), method, scale="log-ratios")
    assert_allclose(with_traces.distances(x[:9]), fit.distances(x[:9]), atol=1e-6)


def test_a_bin_that_is_always_tiny_is_no_trace():
    x = TABLE.to_numpy() + 1.0
    tiny = x * np.r_[1e-9, np.ones(23)]
    assert bayesda.fit(tiny).transform(tiny)[:, 0].mean() > 0.002


def test_a_trace_is_nearly_a_zero_inside_jax_and_after_saving(tmp_path):
    x = shares(np.random.default_rng(0).binomial(TABLE, 0.2))
    fit = bayesda.fit(x)
    assert_allclose(jax.jit(fit.transform)(x + 1e-30), fit.transform(x), atol=1e-6)
    fit.metric.save(tmp_path / "m")
    assert_array_equal(bayesda.load(tmp_path / "m").transform(x + 1e-5), fit.transform(x + 1e-5))
