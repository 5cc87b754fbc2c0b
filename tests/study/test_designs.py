"""Comparing groups, given depth, strata and covariates."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import shares, survey_like
from scipy import sparse, stats
from sklearn.metrics import average_precision_score

import bayesda

VEGAN = Path(__file__).parent / "vegan"
ABOUT, EXPECTED = pd.read_csv(VEGAN / "table.csv"), pd.read_csv(VEGAN / "expected.csv", index_col=0)
COUNTS = ABOUT.filter(like="bin")
BRAY = bayesda.Metric(1 - np.eye(6))
quiet = pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("bayesda._study.group_transport._RESAMPLES", 3)


def two_sites(rng, effect):
    """Site 0 has 80 cases of 100, and site 1 has 20. Bin 0 is ten times higher at site 1."""
    site, case = np.arange(200) // 100, np.r_[np.arange(100) < 80, np.arange(100) < 20]
    x = rng.lognormal(5, 0.4, (200, 20))
    x[:, 0] *= 10.0**site * effect**case
    return x, np.where(case, "ill", "healthy"), site


@pytest.mark.parametrize(
    ("case", "strata", "covariates"),
    [
        ("plain", None, []),
        ("covariates", None, ["age", "sex"]),
        ("strata", "site", ["age"]),
        ("strata", None, ["site", "age"]),
        ("whole strata", "subject", ["age"]),
    ],
)
def test_the_statistics_are_vegans(case, strata, covariates):
    options = {"strata": strata and ABOUT[strata], "covariates": ABOUT[covariates]}
    found, expected = BRAY.compare(COUNTS, ABOUT["group"], **options), EXPECTED.loc[case]
    assert_allclose([found.statistic, found.r_squared], expected[:2], rtol=1e-10)
    assert_allclose(found.dispersion_statistic, EXPECTED.at["dispersion", "statistic"], rtol=1e-6)
    if not strata:
        assert_allclose(found.p_value, expected["p_value"], atol=0.03)


def test_each_two_groups_are_tested_alone():
    pairs = BRAY.compare(COUNTS, ABOUT["group"], covariates=ABOUT[["age", "sex"]]).pairwise
    pair = pairs.set_index(["group", "against"]).loc["b", "a"]
    assert_allclose(pair[:2], EXPECTED.loc["b against a"][:2], rtol=1e-10)
    assert_allclose(pairs["q_value"], stats.false_discovery_control(pairs["p_value"]))


def test_the_bins_effects_are_least_squares_with_robust_errors():
    options = {"strata": ABOUT["site"], "covariates": ABOUT["age"], "reference": "a"}
    found = BRAY.compare(COUNTS, ABOUT["group"], **options)
    bins = found.bins.query("group == 'b'").sort_values("bin")
    reduced = pd.get_dummies(ABOUT[["site", "age"]]).to_numpy(float)
    x, y = np.column_stack([reduced, *(ABOUT["group"] == k for k in "cb")]), shares(COUNTS)
    c, hat = np.linalg.pinv(x)[-1], x @ np.linalg.pinv(x)
    assert_allclose(bins["change"], c @ y, atol=1e-14)
    assert_allclose(bins["share_after"], y[ABOUT["group"] == "b"].mean(axis=0))
    # Without zeros, the ratio of two bins' fold changes does not depend on the rows' levels.
    filled = BRAY.compare(COUNTS + 2, ABOUT["group"], **options).bins.query("group == 'b'")
    folds = np.log(filled.sort_values("bin")["fold_change"])
    assert_allclose(np.diff(folds), np.diff(c @ np.log(COUNTS + 2)), atol=1e-12)
    robust = c**2 / (1 - hat.diagonal()) @ (y - hat @ y) ** 2
    pooled = c @ c * np.linalg.lstsq(x, y)[1] / (36 - 7)
    margins = stats.t.ppf(0.975, 36 - 7) * np.sqrt(np.maximum(robust, pooled))
    stretched = np.where(bins["q_value"] <= 0.05, margins, np.maximum(margins, np.abs(c @ y)))
    assert_allclose(bins["upper"] - bins["change"], stretched, rtol=1e-9)
    trades = found.trades.query("group == 'b'")
    net = (
        trades.groupby("target")["mass"]
        .sum()
        .sub(trades.groupby("source")["mass"].sum(), fill_value=0)
    )
    assert_allclose(net, c @ y, atol=1e-12)


def test_a_rise_from_5_to_15_percent_is_measured_against_the_other_bins():
    rng, treated = np.random.default_rng(0), np.arange(80) % 2
    first = np.where(treated, 0.15, 0.05) * rng.lognormal(0, 0.2, 80)
    x = rng.multinomial(
        3000, np.column_stack([first, rng.dirichlet([9] * 9, 80) * (1 - first[:, None])])
    )
    top = bayesda.fit(x).compare(x, treated).bins.set_index("bin").loc["0"]
    true = (15 / 85) / (5 / 95)  # against the other bins, whose shares fall
    assert 2.8 < top["fold_lower"] < true < top["fold_upper"] < 4
    assert top["prevalence_before"] == top["prevalence_after"] == 1


@pytest.mark.parametrize("role", ["strata", "covariates"])
def test_a_confounded_bin_is_seen_to_rise(role):
    x, labels, site = two_sites(np.random.default_rng(0), 2)
    found = bayesda.fit(x).compare(x, labels, **{role: site})
    top = found.bins.iloc[0]
    assert (top["q_value"], top["bin"], top["group"]) == (0.001, "0", "ill")
    assert "0, in ill against healthy" in repr(found)
    assert bayesda.fit(x, "constant").compare(x, labels, **{role: site}).p_value == 0.001
    assert top["lower"] > 0
    true = 2
    assert 0.75 * true < top["fold_lower"] < true < top["fold_upper"] < true / 0.75
    assert found.trades["target"].iloc[0] == "0"


@pytest.mark.slow
@quiet
@pytest.mark.parametrize("nuisance", ["depth", "strata", "covariates", "whole strata"])
def test_a_nuisance_alone_passes_one_time_in_twenty(nuisance):
    rng, passed = np.random.default_rng(0), []
    for seed in range(500 if nuisance == "whole strata" else 200):  # its rate varies most
        x, labels, site = two_sites(rng, 1)
        options = {nuisance: site}
        if nuisance == "depth":
            x, labels, options = survey_like(60, 30, seed)[0].to_numpy(), np.arange(60) % 2, {}
            x = rng.binomial(x, np.where(labels, 0.1, 1)[:, None])
        elif nuisance == "whole strata":
            subject = np.searchsorted(np.arange(0, 200, 10), np.arange(200), "right") * 2
            subject += np.arange(200) % 10 < 3
            x *= rng.lognormal(0, 0.4, (42, 20))[subject]
            options = {"strata": subject, "covariates": site}
        found = bayesda.fit(x).compare(x, labels, permutations=99, seed=seed, **options)
        passed.append([found.p_value, found.dispersion_p_value, found.bins["q_value"].min()])
    assert (np.mean(np.less_equal(passed, 0.05), axis=0) <= 0.09).all()


def test_rarefying_says_what_was_lost_and_can_be_turned_off():
    table, sites = survey_like(45, 8)
    fit, shallow = bayesda.fit(table), table.copy()
    shallow.iloc[0] //= 100
    shallow.iloc[1] -= shallow.iloc[1] // 5
    found = fit.compare(shallow, sites)
    assert (found.depth, dict(found.lost)) == (shallow.iloc[1].sum(), {"s0": sites.iloc[0]})
    assert found.groups["size"].sum() == 44
    assert f"1 of {sites.iloc[0]} ('s0')" in repr(found)
    thin = fit.compare(sparse.csr_array(shallow.to_numpy()), sites.to_numpy())
    assert_allclose(thin.statistic, found.statistic)
    for untouched in (fit.compare(shallow, sites, rarefy=False), fit.compare(shallow / 7, sites)):
        assert (untouched.depth, untouched.groups["size"].sum()) == (None, 45)
    assert fit.compare(table, sites).depth is None
    assert fit.compare(table, sites, rarefy=100).depth == 100


@pytest.mark.parametrize(("subjects", "mixed"), [(16, 1), (228, 6)])
def test_a_nearly_nested_design_never_says_no_difference(subjects, mixed):
    subject = np.arange(3 * subjects) // 3
    x = np.random.default_rng(0).lognormal(0, 0.3, (len(subject), 6))
    x[:, 0] *= 5 ** (labels := subject % 2)
    labels[: 3 * mixed : 3] ^= 1
    with pytest.warns(bayesda.BayesdaWarning, match=f"only {mixed} of the {subjects} subjects"):
        found = BRAY.compare(x, labels, strata=subject, permutations=99)
    assert "cannot tell" in found.verdict
    assert "no difference" not in repr(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ABOUT[["age", "subject"]]}, "told apart from the covariate 'subject',"),
        ({"covariates": "age"}, "must hold the values"),
        ({"covariates": [1, 2]}, "2 values for 36 rows"),
        ({"rarefy": 61}, "no sample of the groups"),
        ({"rarefy": "yes"}, "rarefy"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        BRAY.compare(COUNTS, ABOUT["group"], **options)


def test_covariates_as_users_bring_them():
    def statistic(covariates):
        return BRAY.compare(
            COUNTS, ABOUT["group"], covariates=covariates, permutations=99
        ).statistic

    born = pd.Timestamp("2020") - pd.to_timedelta(ABOUT["age"] * 365, "D")
    drug = ABOUT["sex"].map({"f": "none", "m": "aspirin"})
    for same in (
        ABOUT[["age", "sex"]].iloc[::-1].set_axis(pd.Index(list(range(35, -1, -1)))),
        {"born": born, "drug": drug},
        np.column_stack([ABOUT["age"] * 1e9, ABOUT["sex"] == "f", ABOUT["age"]]),
    ):
        table = COUNTS.set_axis(pd.Index(list(range(36))))
        found = BRAY.compare(table, ABOUT["group"], covariates=same, permutations=99)
        assert_allclose(found.statistic, EXPECTED.at["covariates", "statistic"])
    with pytest.warns(bayesda.BayesdaWarning, match="no value for 'age'"):
        gappy = statistic(ABOUT["age"].mask(ABOUT.index == 0))
    rest = BRAY.compare(COUNTS[1:], ABOUT["group"][1:], covariates=ABOUT["age"][1:])
    assert_allclose(gappy, rest.statistic)


def test_a_group_called_none_is_not_dropped_in_silence():
    with pytest.raises(ValueError, match="'none' may mean no value"):
        BRAY.compare(COUNTS, ["none", "low", "high"] * 12)
    named = BRAY.compare(COUNTS, pd.Categorical(["none", "low", "high"] * 12))
    assert list(named.groups.index) == ["high", "low", "none"]
    verdict = BRAY.compare(COUNTS, [None, "low", "high"] * 12).verdict
    assert "leave out 12 samples with no label" in verdict


@pytest.mark.slow
@quiet
def test_a_wide_sparse_table_gets_its_tests():
    x = sparse.random_array((60, 30_000), density=0.025, rng=0, format="csr")
    found = bayesda.fit(x, "constant").compare(x, np.arange(60) % 2, permutations=99)
    assert (len(found.bins), len(found.trades)) == (30_000, 0)
    assert found.p_value > 0.05


def random_study(seed):
    rng = np.random.default_rng(seed)
    rows, groups = rng.choice([12, 24, 48]), rng.integers(2, 5)
    subject = np.arange(rows) // 3
    labels = rng.permutation(np.arange(rows) % groups) if seed % 3 else subject % groups
    logs = rng.normal(0, 0.7, (rows, 10)) - np.arange(10) / 2
    logs[:, rng.integers(10)] += rng.choice([0, 1, 2.5]) * (labels == 0)
    x = rng.multinomial(rng.integers(200, 900, rows), shares(np.exp(logs)))
    options = {"strata": subject} if seed % 2 else {}
    return x, labels, options | ({"covariates": rng.normal(size=rows)} if seed % 5 < 2 else {})


def assert_true_to(text, found):
    differ, bins = found.p_value <= 0.05, found.bins
    passing = bins.loc[bins["q_value"] <= 0.05, "bin"].nunique()
    assert ("They account for" in text) == differ
    assert ("no difference beyond chance" in text) == (not (differ or passing or found.weakness))
    assert ("No single bin differs" in text) == (not passing and not found.weakness)
    assert ("As a whole" in text) == (passing > 0 and not differ and not found.weakness)
    assert set(re.findall(r"(\d+) of \d+ bins pass", text)) == (
        {str(passing)} if passing else set()
    )
    for count in re.findall(r"pairs of groups, (\d+) differ", text):
        assert int(count) == (found.pairwise["q_value"] <= 0.05).sum()
    assert not re.search("spreads (may )?differ", text) or found.dispersion_p_value <= 0.05
    assert "do not clearly differ (p" not in text or found.dispersion_p_value > 0.05


@pytest.mark.slow
@quiet
def test_no_sentence_contradicts_the_tables():
    seen = set()
    for seed in range(90):
        x, labels, options = random_study(seed)
        found = bayesda.fit(x).compare(x, labels, permutations=99, **options)
        assert_true_to(text := repr(found), found)
        bins, passes = found.bins, found.bins["q_value"] <= 0.05
        assert ((bins["lower"] * bins["upper"] > 0) == passes).all()
        assert not ((bins["fold_lower"] > 1) | (bins["fold_upper"] < 1))[~passes].any()
        for lower, upper in re.findall(r"×\S+ \[(\S+), (\S+)\]", text):
            assert float(lower) >= 1 or float(upper) <= 1
        seen |= {x for x in ("As a whole", "cannot tell", "×", "no difference") if x in text}
    assert len(seen) == 4


@pytest.mark.slow
@quiet
def test_no_sentence_of_the_report_does(tmp_path):
    for seed in range(10):
        x, labels, options = random_study(seed)
        bayesda.report(fit := bayesda.fit(x), tmp_path / "r.html", x, labels, **options)
        page = (tmp_path / "r.html").read_text(encoding="utf-8")
        found = fit.compare(x, labels, **options)
        assert_true_to(html.unescape(re.sub("<[^>]*>", "", page)), found)
        folds = found.bins.groupby("bin")["fold_change"]
        for word, names in re.findall(r"(less|more) ((?:<span[^>]*>\d+</span>(?:, )?)+)", page):
            named = re.findall(r">(\d+)<", names)
            assert ((folds.min() < 1) if word == "less" else (folds.max() > 1))[named].all()


def test_a_subjects_other_sample_is_no_neighbour():
    rng, subject = np.random.default_rng(0), np.arange(60) // 3
    x, labels = rng.lognormal(0, 1, (20, 8))[subject] * rng.lognormal(0, 0.05, (60, 8)), subject % 2
    fit = bayesda.fit(x)
    naive, fair = (bayesda.evaluate(x, labels, fit, strata=s) for s in (None, subject))
    matrix, others = fit.distances(x), subject[:, None] != subject
    areas = [
        average_precision_score(labels[rest] == label, -row[rest])
        for row, rest, label in zip(matrix, others, labels, strict=True)
    ]
    assert_allclose(fair.scores["mean_average_precision"].iloc[0], np.mean(areas))
    assert_allclose(fair.chance["precision_at_k"], 27 / 57)
    assert "No distance beats chance" in fair.verdict
    assert "No distance beats chance" not in naive.verdict
    tuned = bayesda.fit(x, labels=labels, strata=subject)
    assert "no recipe beats chance" in tuned.reason


@pytest.mark.slow
def test_the_commands(cli):
    COUNTS.rename_axis("id").to_csv("t.csv")
    about = ABOUT[["group", "site", "age", "sex", "subject"]].rename_axis("id")
    about.iloc[::-1].to_csv("about.csv")
    BRAY.save("m")
    labels = "--labels", "about.csv", "--label", "group"
    apart = *labels, "--independent"
    said = cli("compare", "m", "t.csv", *apart, "--covariates", "age, sex", "--pairwise", "p.csv")[
        1
    ]
    assert f"pseudo-F {EXPECTED.at['covariates', 'statistic']:.3g}" in said
    assert "age (a number), sex (a category)" in said
    assert len(pd.read_csv("p.csv")) == 3
    assert "rarefied to 30" in cli("compare", "t.csv", *apart, "--rarefy", 30)[1]
    assert "its own subject" in cli("evaluate", "t.csv", *labels, "--strata", "subject")[1]
    assert cli("fit", "t.csv", *labels, "--tune", "--strata", "subject", "-o", "f")[0] == 0
    flags = "--strata", "site", "--covariates", "age", "--rarefy", "no", "--resamples", 9
    assert cli("report", "t.csv", *labels, *flags, "-o", "r.html")[0] == 0
    about.assign(age=["old", *about["age"][1:]]).to_csv("about.csv")
    assert "is 'old' for '0'" in cli("compare", "t.csv", *apart, "--covariates", "age")[2]


def test_one_shallow_sample_does_not_set_everyones_depth():
    totals = np.r_[900, np.arange(3000, 3059)]
    x = np.random.default_rng(0).multinomial(totals, np.full(6, 1 / 6))
    found = BRAY.compare(x, np.arange(60) % 2, permutations=99)
    assert (found.depth, list(found.lost.index)) == (3000, [0])
