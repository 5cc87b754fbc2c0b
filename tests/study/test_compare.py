import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracles import shares, survey_like
from scipy.spatial.distance import cdist

import bayesda
from bayesda import plots
from bayesda._study.comparison import fold_text
from bayesda._study.design import design
from bayesda._study.linear_model import LinearModel
from bayesda._study.permanova import covariate_test, dispersion, permanova
from bayesda._tables.checks import as_histograms

TABLE, SITES = survey_like(60, 12)


@pytest.fixture(scope="module")
def fit():
    return bayesda.fit(TABLE)


def model_of(groups, count, strata=None):
    planned = design(as_histograms(np.ones((len(groups), 2))), groups, strata)
    return LinearModel(planned), planned.permutations(count, np.random.default_rng(0))


def test_permanova_is_scikit_bios(fit, skbio):
    labels = SITES.where(np.arange(60) % 4 == 0, SITES.to_numpy()[::-1])  # a weak effect
    ours, matrix = fit.compare(TABLE, labels), skbio.DistanceMatrix(fit.distances(TABLE))
    theirs = skbio.stats.distance.permanova(matrix, list(labels), permutations=1999, seed=0)
    assert_allclose(ours.statistic, theirs["test statistic"])
    assert_allclose(ours.p_value, theirs["p-value"], atol=0.05)
    assert_allclose(ours.r_squared, 1 / (1 + 57 / 2 / ours.statistic))


def test_euclidean_dispersion_is_scikit_bios(skbio):
    groups = np.arange(40) % 3
    points = np.random.default_rng(0).normal(size=(40, 4)) * (1 + groups[:, None] / 5)
    statistic, p, _ = dispersion(matrix := cdist(points, points), *model_of(groups, 999))
    options = {"test": "centroid", "permutations": 499, "seed": 0, "dimensions": 4}
    theirs = skbio.stats.distance.permdisp(skbio.DistanceMatrix(matrix), groups, **options)
    assert_allclose(statistic, theirs["test statistic"])
    assert_allclose(p, theirs["p-value"], atol=0.06)


def test_a_covariate_is_a_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=30)
    points = rng.normal(size=(30, 3)) + x[:, None]
    residuals = points - np.polyval(np.polyfit(x, points, 1), x[:, None])
    explained = 1 - residuals.var(axis=0).sum() / points.var(axis=0).sum()
    assert_allclose(covariate_test(cdist(points, points), x, None, 99, 0), [explained, 0.01])


@pytest.mark.slow
def test_one_shuffled_labelling_in_twenty_passes(fit, monkeypatch):
    monkeypatch.setattr("bayesda._study.group_transport._RESAMPLES", 1)
    rng, two = np.random.default_rng(0), np.arange(60) < 15
    found = [fit.compare(TABLE, rng.permutation(two), permutations=99, seed=k) for k in range(200)]
    for rate in np.mean([[x.p_value <= 0.05, x.dispersion_p_value <= 0.05] for x in found], axis=0):
        assert 0.02 <= rate <= 0.085
    assert np.mean([(x.bins["lower"] * x.bins["upper"] > 0).any() for x in found]) <= 0.085


def test_strata_find_a_paired_effect_and_undo_repeated_samples():
    rng, subject = np.random.default_rng(0), np.arange(48) // 4
    logs = rng.normal(0, 1.5, (12, 6))[subject] + rng.normal(0, 0.1, (48, 6))
    after, diagnosis = np.arange(48) % 2, subject % 2
    table = np.exp(logs + 0.3 * np.outer(after, np.eye(6)[0]))
    fit = bayesda.fit(table, "constant", scale="log-ratios")
    paired, nested = (fit.compare(table, x, strata=subject) for x in (after, diagnosis))
    assert paired.p_value < 0.01 < 0.5 < fit.compare(table, after).p_value
    matrix, arbitrary = fit.distances(table), [rng.permutation(12)[subject] % 2 for _ in range(60)]
    naive, allowed = (
        np.mean([permanova(matrix, *model_of(x, 99, strata)).p_value <= 0.05 for x in arbitrary])
        for strata in (None, subject)
    )
    assert allowed < 0.12 < 0.5 < naive
    assert (paired.scheme, nested.scheme) == ("within strata", "of whole strata")
    assert (paired.bins["bin"][0], paired.bins["lower"][0] > 0) == ("0", True)
    assert nested.bins["q_value"].min() > 0.05


def test_the_bins_that_were_moved_are_found_with_their_trade():
    rng, treated = np.random.default_rng(0), np.arange(80) % 2
    means = np.full((80, 8), 100.0) + np.outer(treated, [-50, 50, 0, 0, 0, 0, 0, 0])
    table = pd.DataFrame(rng.poisson(means), columns=list("abcdefgh"))
    fit = bayesda.fit(table, "moments")
    result = fit.compare(
        table, np.where(treated, "drug", "placebo"), reference="placebo", rarefy=False
    )
    bins = result.bins.set_index("bin").loc[list(table)]
    before, after = (shares(table[treated == k]).mean(axis=0) for k in (0, 1))
    assert list(bins.index[bins["q_value"] <= 0.05]) == ["a", "b"]
    assert_allclose(bins["change"], after - before, atol=1e-15)
    truth = (means[1] - means[0]) / 800
    assert ((bins["lower"] < truth) & (truth < bins["upper"])).all()
    trade = result.trades.iloc[0]
    assert list(trade[["group", "source", "target", "recurrence"]]) == ["drug", "a", "b", 1]
    assert_allclose(result.trades["cost"].sum(), bayesda.emd(before, after, fit.ground_cost))
    ax = plots.comparison(result, Figure().subplots())
    assert [text.get_text() for text in ax.child_axes[0].get_yticklabels()] == ["a", "b"]


def test_designs_that_cannot_be_tested(fit):
    with pytest.raises(ValueError, match="'s0' has several labels"):
        fit.compare(TABLE, ["a|b", *SITES[1:]])
    with pytest.raises(ValueError, match="two groups or more"):
        fit.compare(TABLE, list(TABLE.index))
    with pytest.warns(bayesda.BayesdaWarning, match="cannot give a p-value below"):
        fit.compare(TABLE[:6], list("aaabbb"))
    with pytest.raises(ValueError, match="only in letter case"):
        fit.compare(TABLE, list("aAb") * 20)


@pytest.mark.filterwarnings("ignore:EIGH")
def test_ordination_is_scikit_bios(fit, skbio):
    theirs = skbio.stats.ordination.pcoa(
        skbio.DistanceMatrix(fit.distances(TABLE)), warn_neg_eigval=False
    )
    ours = fit.ordinate(TABLE, 3)
    assert_allclose(ours.abs(), theirs.samples.iloc[:, :3].abs(), atol=1e-10)
    assert_allclose(ours.attrs["explained"], theirs.proportion_explained[:3])


def test_the_commands(cli, fit):
    TABLE.to_csv("t.csv")
    SITES.iloc[::-1].to_csv("about.csv")
    labels = "--labels", "about.csv", "--label", "site"
    cli("fit", "t.csv", "--resamples", 20, "-o", "m")
    expected = fit.compare(TABLE, SITES)
    for first in (["m", "t.csv"], ["t.csv"]):
        assert cli("compare", *first, *labels, "-o", "b.csv")[1].strip() == repr(expected)
    assert_allclose(pd.read_csv("b.csv")["change"], expected.bins["change"])

    def table(*arguments):
        return pd.read_table(io.StringIO(cli(*arguments)[1]))

    found = table("search", "m", "t.csv", "-k", 3, *labels)
    assert list(found["label"]) == list(SITES[found["neighbour"]])
    for _, hits in found.groupby("query"):
        assert (hits["label"] == hits["vote"]).sum() == hits["label"].value_counts().max()
    assert table("ordinate", "m", "t.csv").columns[1].startswith("PC1 (")
    groups = bayesda.load("m").groups()["bins"]
    assert list(table("export", "m", "--what", "groups")["bin"]) == list(sum(groups, ()))


def test_a_large_fold_change_is_written_without_an_exponent():
    assert fold_text(1032.4, 427.2, 2457.0) == "1030 [427, 2460]"
    assert fold_text(0.3412, 0.00123456, 1.0) == "0.341 [0.00123, 1]"
