"""The paper's model on sharpened rows, and the trial that leaves some rows as they are."""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import SAVED, contents
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from oracles import TOY, draw, shares, survey_like
from scipy import sparse, stats

import bayesda
from bayesda._mixture import triples
from bayesda._mixture.e_step import by_pair
from bayesda._mixture.parameters import from_pairs
from bayesda._mixture.sharpening import Sharpened, Sharpening

TABLE = survey_like(256, 12)[0]
GUILD = pd.Series(np.arange(12) % 4, TABLE.columns)
UPPER = np.triu_indices(12, 1)


def topics(rows, seed=0):
    """Word counts in 12 topics, and each row's theme. The themes are far from equally common."""
    rng, theme = np.random.default_rng(seed), np.arange(12) // 3
    labels = rng.choice(4, rows, p=[0.55, 0.25, 0.12, 0.08])
    alpha = np.where(theme == labels[:, None], 0.15, 0.012)
    alpha[np.arange(rows), 3 * labels + rng.integers(3, size=rows)] = 1.5
    return rng.multinomial(rng.integers(20, 80, rows), shares(rng.gamma(alpha))), labels


def independent(rng, rows, depths):
    sizes = np.exp(np.linspace(0, -5, 12) + rng.normal(0, 0.8, (rows, 12)))
    return rng.multinomial(depths, shares(sizes))


def outcome(a, b, c):
    """Where three tokens in order are recorded: which matrix, and which of its cells."""
    if len({a, b, c}) == 3:
        return 1, a, b
    commonest = max((a, b, c), key=[a, b, c].count)
    return 0, commonest, a + b + c - 2 * commonest


def enumerated(bins, probability):
    """The probability of each outcome, by going through every sequence of three tokens."""
    table = np.zeros((2, bins, bins))
    for tokens in itertools.product(range(bins), repeat=3):
        table[outcome(*tokens)] += probability(list(tokens))
    return table


def of_component(alpha):
    def probability(tokens):
        counts = np.bincount(tokens, minlength=len(alpha))
        orders = len(set(itertools.permutations(tokens)))
        return stats.dirichlet_multinomial.pmf(counts, alpha, 3) / orders

    return enumerated(len(alpha), probability)


def of_row(q):
    return enumerated(len(q), lambda tokens: q[tokens].prod())


def of_counts(row):
    table = np.zeros((2, len(row), len(row)))
    for tokens in itertools.permutations(np.arange(len(row)).repeat(row), 3):
        table[outcome(*tokens)] += 1
    return table / table.sum()


def log_of(table):
    return np.log(np.where(table > 0, table, 1))


@pytest.fixture(scope="module")
def fit():
    return bayesda.fit(TABLE, "laplace")


@pytest.mark.parametrize("bins", [2, 4])
@pytest.mark.parametrize("are_counts", [False, True])
def test_the_triples_against_enumeration(bins, are_counts):
    affinity, rng = TOY[:bins, :bins], np.random.default_rng(0)
    rows, weights = rng.dirichlet(np.full(bins, 0.5), 5), rng.random(5)
    rows[0] = np.eye(bins)[0]
    each, parts = np.array([of_row(q) for q in rows]), np.array([of_component(x) for x in affinity])
    if are_counts:
        rows = rng.multinomial([3, 3, 4, 7, 20], rows)
        each = np.array([of_counts(row) for row in rows])
    rows = Sharpened.of_counts(rows.astype(float))
    mixture, counts = parts.mean(axis=0), triples.expected_triples(rows, weights)
    assert_allclose(counts, np.tensordot(weights, each, 1), atol=1e-15)
    with jax.enable_x64(True):
        found = triples.row_log_likelihoods(affinity, rows)
        assert_allclose(found, (each * log_of(mixture)).sum(axis=(1, 2, 3)), rtol=1e-12)
        posterior = parts / bins / np.where(mixture > 0, mixture, 1)
        expected = np.tensordot(each, posterior, ([1, 2, 3], [1, 2, 3]))
        assert_allclose(triples.row_responsibilities(affinity, rows), expected, rtol=1e-12)


def test_the_e_step_and_the_information_against_differences():
    rows = Sharpened.of_counts(draw(np.random.default_rng(0), TOY, 50))
    counts = triples.expected_triples(rows, np.ones(50))
    likelihood, upper = (
        triples.TripleLikelihood(counts, "numba"),
        np.triu_indices(4, 1),
    )

    def value(free):
        mixture = np.mean([of_component(x) for x in from_pairs(free)], axis=0)
        return np.sum(np.array(counts) * log_of(mixture))

    def gradient(free):
        with jax.enable_x64(True):
            return np.array(by_pair(likelihood.statistics(from_pairs(free)).gradient)[upper])

    at, steps = TOY[upper], 1e-6 * np.eye(6)
    assert_allclose(
        gradient(at), [(value(at + h) - value(at - h)) / 2e-6 for h in steps], atol=1e-5
    )
    hessian = [(gradient(at + h) - gradient(at - h)) / 2e-6 for h in steps]
    assert_allclose(likelihood.information(TOY, dense=True), -np.array(hessian), atol=1e-4)


@pytest.mark.parametrize("tiny", [1e-30, 1e-200, 1e-320])
def test_a_vanishing_count_adds_nothing_in_either_precision(tiny):
    def gradient(count):
        counts = triples.Triples(np.full((4, 4), 9.0), 1 - np.eye(4))
        counts.repeated[0, 1] = count
        return np.array(triples.statistics(TOY, counts).gradient)

    for double in (False, True):
        with jax.enable_x64(double):
            assert_allclose(gradient(tiny), gradient(0), rtol=1e-5, equal_nan=False)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the table has fewer rows", "ignore:no row uses")
def test_hundreds_of_sparse_bins_converge():
    rng = np.random.default_rng(0)
    x = rng.poisson(np.geomspace(30, 0.05, 250) * rng.gamma(0.3, size=(200, 250)))
    assert bayesda.fit(sparse.csr_array(x), "em").converged


def test_sharpened_rows_are_concentrated_and_even_and_keep_their_zeros():
    rng = np.random.default_rng(0)
    x = rng.gamma(np.linspace(2, 3, 8), size=(500, 8)) * (rng.random((500, 8)) > 0.1)
    sharpening = Sharpening.of(x, np.ones(500), None)
    q, means = sharpening(x).shares, shares(x).mean(axis=0)
    nearness = ((q**2).sum(axis=1).mean() - means @ means) / (1 - means @ means)
    # That of the model's rows, if every λ is ¼.
    assert_allclose(nearness, ((2 + 7 * 5 / 16) / (2.75 * 3.75) - 1 / 8) / (7 / 8), rtol=1e-4)
    assert_allclose(q.mean(axis=0), shares(x).mean(axis=0), rtol=1e-4)
    assert_allclose(sharpening.weights(sharpening(x)) @ q / 500, 1 / 8, rtol=1e-3)
    assert_array_equal(q == 0, x == 0)


def test_the_toy_matrix_is_recovered_from_triples():
    x = draw(np.random.default_rng(0), TOY, 50_000)
    assert_allclose(bayesda.fit(x, "em", sharpen=True).affinity, TOY, atol=0.02)


@pytest.mark.slow
def test_there_is_one_mode():
    x, rng = topics(600)[0], np.random.default_rng(0)
    expected = bayesda.fit(x, "em", sharpen=True).affinity
    for _ in range(3):
        start = from_pairs(np.minimum(rng.lognormal(-2, 1.5, 66), 1))
        assert_allclose(
            bayesda.fit(x, "em", sharpen=True, start=start).affinity, expected, rtol=0.01
        )
    searched = bayesda.fit(x, "em", sharpen=True, restarts=5)
    assert searched.converged
    assert_allclose(searched.affinity, expected, rtol=0.01)


@pytest.mark.parametrize(
    "table",
    [
        draw(np.random.default_rng(0), TOY, 40),
        draw(np.random.default_rng(1), TOY, 3000, 20),
        bayesda.synthetic_table()[0],
        bayesda.synthetic_table(100, seed=1)[0],
    ],
    ids=["toy shares", "toy counts", "synthetic", "small synthetic"],
)
def test_tables_from_the_model_are_never_concentrated(table):
    found = bayesda.fit(table, "em")
    assert ("not concentrated" in found.reason, found.scale) == (True, "shares")
    assert_array_equal(found.affinity, bayesda.fit(table, "em", sharpen=True).affinity)
    subjects = np.arange(len(table)).repeat(3)
    repeated = bayesda.fit(np.asarray(table)[subjects], "em", strata=subjects)
    assert repeated.reason == found.reason
    assert_allclose(np.median(repeated.affinity / found.affinity), 1, atol=0.05)


def test_the_noise_in_a_trial_fit_does_not_look_like_misfit():
    flat = np.where(np.eye(20), 1, 0.3)
    for seed in range(4):
        x = draw(np.random.default_rng(seed), flat, 1000, 100)
        assert "not concentrated" in bayesda.fit(x, "em").reason


def test_a_table_of_few_subjects_still_gets_a_real_trial():
    x = np.random.default_rng(0).poisson(30, (200, 6))
    assert "were sharpened" in bayesda.fit(x, "em", strata=np.arange(200) % 2).reason


def test_a_small_shallow_table_of_unequal_bins_is_not_described():
    rng = np.random.default_rng(0)
    sizes = rng.gamma(0.7, size=(70, 20)) * np.geomspace(20, 1, 20)
    assert "were sharpened" in bayesda.fit(rng.multinomial(20, shares(sizes)), "em").reason


@pytest.mark.parametrize(
    "weights", [np.arange(300) % 3, np.random.default_rng(2).exponential(size=300)]
)
def test_weights_do_not_look_like_misfit(weights):
    found = bayesda.fit(bayesda.synthetic_table(300)[0], "em", sample_weight=weights)
    assert "not concentrated" in found.reason


@pytest.mark.slow
def test_a_million_rows_from_the_model_are_not_concentrated():
    found = bayesda.fit(draw(np.random.default_rng(0), TOY, 1_000_000), "em")
    assert "not concentrated" in found.reason
    assert_allclose(found.affinity, TOY, atol=0.005)


@pytest.mark.parametrize("option", [{"likelihood": "counts"}, {"zeros": 1e-3}, {"resolution": 30}])
def test_an_option_for_whole_rows_keeps_them_whole(option):
    found = bayesda.fit(topics(300)[0], "em", **option)
    assert found.options["sharpen"] is False
    assert found.reason == f"{next(iter(option))} was given, so the rows were read whole"


def test_zeros_do_not_decide_the_affinities():
    counts = topics(1000)[0]
    nudged = shares(counts)
    nudged[0, counts[0].argmin()] = 1e-12
    first, *others = (bayesda.fit(x, "em") for x in (counts, shares(counts), nudged))
    assert "were sharpened" in first.reason
    for other in others:
        assert_allclose(other.affinity, first.affinity, rtol=1e-4)


def test_on_smoothed_topics_it_is_a_mixture_that_beats_l1():
    counts, labels = topics(600)
    x = shares(counts + 0.01)
    found = bayesda.fit(x, "em")
    rivals = {"em": found, "auto": bayesda.fit(x), "flat": bayesda.fit(x, "constant")}
    scores = bayesda.evaluate(x, labels, rivals, queries=100).scores["mean_average_precision"]
    assert scores["em"] > max(scores["flat"] + 0.02, 0.97 * scores["auto"])
    assert 0.01 < np.median(found.affinity[UPPER]) < found.affinity[UPPER].max() <= 1
    responsibilities = found.responsibilities(x)
    assert_allclose(responsibilities.sum(axis=1), 1)
    assert responsibilities.max(axis=1).mean() < 0.8


def test_it_finds_the_guilds_whatever_their_size(fit):
    passed = fit.pairs(max_q=0.05)
    assert fit.converged
    assert_array_equal(fit.transform(TABLE), bayesda.fit(TABLE).transform(TABLE))
    assert len(passed) >= 8
    assert_array_equal(passed["bin"].map(GUILD), passed["other"].map(GUILD))
    strongest = fit.pairs(top=6)
    assert_array_equal(strongest["bin"].map(GUILD), strongest["other"].map(GUILD))
    rescaled = bayesda.fit(TABLE * np.geomspace(1000, 1, 12), "laplace")
    assert np.corrcoef(*(np.log(x.affinity[UPPER]) for x in (fit, rescaled)))[0, 1] > 0.97


@pytest.mark.filterwarnings("ignore:the samples")
@pytest.mark.parametrize("spread", [0, 1.2], ids=["one depth", "many depths"])
def test_unrelated_bins_give_no_pair(spread):
    rng, passed = np.random.default_rng(0), 0
    for _ in range(8):
        x = independent(rng, 256, (rng.lognormal(6, spread, 256) + 10).astype(int))
        found = bayesda.fit(x, "laplace", chains=1, draws=20)
        assert found.affinity[UPPER].max() < 0.25
        passed += len(found.pairs(max_q=0.05)) > 0
    assert passed <= 1


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 5], ids=["independent rows", "five rows a subject"])
def test_intervals_cover_the_populations_affinities_and_distances(copies):
    population, rng = survey_like(400, 12)[0].to_numpy(), np.random.default_rng(0)
    options = {"strata": np.arange(400).repeat(copies)} if copies > 1 else {}
    truth = bayesda.fit(population.repeat(copies, axis=0), "laplace", **options)
    a, b, found = population[:8], population[8:16], []
    for seed in range(12):
        x = population[rng.integers(400, size=400)].repeat(copies, axis=0)
        again = bayesda.fit(x, "laplace", draws=100, seed=seed, **options)
        draws = np.concatenate(again.posterior["posterior"]["pair_affinity"].values)
        checks = [
            (truth.affinity[UPPER], np.quantile(draws, [0.05, 0.95], axis=0)),
            (truth.distances(a, b), again.distance_intervals(a, b, draws=200)),
        ]
        found.append([np.mean((low <= x) & (x <= high)) for x, (low, high) in checks])
    assert_allclose(np.mean(found, axis=0), 0.91, atol=0.06)


def test_ranks_come_in_gradually_and_wholly_if_log_ratios_are_named():
    def affinity(x, scale=None):
        return bayesda.fit(x, "em", sharpen=True, scale=scale).affinity[UPPER]

    noise = np.random.default_rng(0).gamma(4, size=(300, 12))
    uneven, borderline = (noise * np.geomspace(1, top, 12) for top in (10_000, 12))
    assert_array_equal(affinity(uneven, "shares"), affinity(uneven, "log-ratios"))
    assert not np.allclose(affinity(borderline, "shares"), affinity(borderline, "log-ratios"))
    ratios = affinity(noise, "log-ratios") / affinity(uneven, "log-ratios")
    assert_allclose(np.median(ratios), 1, atol=0.05)
    path = [affinity(noise * np.geomspace(1, top, 12)) for top in np.geomspace(3, 30, 30)]
    steps = np.abs(np.diff(np.log(path), axis=0)).mean(axis=1)
    assert steps.max() < steps.sum() / 8


def test_repeated_rows_of_a_subject_count_once():
    def size(x, **options):
        return bayesda.fit(x, "em", **options).options["effective_triples"]

    repeated, subjects = TABLE.to_numpy().repeat(4, axis=0), np.arange(256).repeat(4)
    assert_allclose(size(repeated), 4 * size(TABLE), rtol=0.02)
    assert_allclose(size(repeated, strata=subjects), size(TABLE), rtol=0.02)


def test_draws_of_a_distance_carry_the_scale_and_are_centred(fit):
    a, b = TABLE[:3], TABLE[3:6]
    assert_allclose(fit.distance_draws(a, b, draws=100).mean(axis=0), fit.distances(a, b))
    assert_array_equal(fit.distance_draws(a, a, draws=5)[:, [0, 1, 2], [0, 1, 2]], 0)
    # With Λ held still, all that is left to vary is the scale.
    still = fit.with_affinity(np.broadcast_to(fit.affinity, (1, 50, 12, 12)))
    draws = still.distance_draws(a, b)
    assert (draws.std(axis=0) > 0.005 * draws.mean(axis=0)).all()
    chances = still.neighbour_probabilities(a, TABLE[3:], k=10)
    assert ((chances > 0) & (chances < 1)).any()


@pytest.mark.slow
def test_a_posterior_of_whole_rows_carries_a_fitted_scale_too():
    x = draw(np.random.default_rng(0), TOY, 600)
    found = bayesda.fit(x, "laplace", scale="log-ratios", draws=10)
    still = found.with_affinity(np.broadcast_to(TOY, (1, 40, 4, 4)))
    assert still.distance_draws(x[:1], x[1:2]).std() > 1e-4


def test_weights_sparse_rows_order_and_unused_bins():
    def affinity(x, **options):
        return bayesda.fit(x, "em", **options).affinity

    x, weights = TABLE.to_numpy(), np.arange(256) % 3
    expected = affinity(x)
    assert_allclose(affinity(x, sample_weight=weights), affinity(x.repeat(weights, 0)), rtol=1e-4)
    assert_allclose(affinity(sparse.csr_array(x)), expected, rtol=1e-6)
    assert_allclose(affinity(x[::-1, ::-1])[::-1, ::-1], expected, rtol=1e-4)
    with pytest.warns(bayesda.BayesdaWarning, match="no row uses"):
        assert_allclose(affinity(np.pad(x, ((0, 0), (0, 1))))[:-1, :-1], expected, rtol=1e-4)


@pytest.mark.parametrize("x", [TABLE.to_numpy(), topics(300)[0]], ids=["ranked", "topics"])
def test_dask_gives_the_same_fit(x):
    spread = pytest.importorskip("dask.array").from_array(x, chunks=(70, 12))
    found, expected = bayesda.fit(spread, "em"), bayesda.fit(x, "em")
    assert found.reason == expected.reason
    assert_allclose(found.affinity, expected.affinity, rtol=1e-4)


def test_resamples_are_sharpened_afresh():
    found = bayesda.fit(TABLE, "em", resamples=20).pairs()
    assert (found["upper"] > 1.1 * found["lower"]).all()
    assert found["affinity"].between(found["lower"], found["upper"]).mean() > 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.parametrize(
    "x",
    [
        np.eye(5).repeat(4, axis=0),
        np.ones((6, 4)),
        [[1, 2], [3, 1], [0, 4]],
        [[1, 0, 2], [0, 3, 1]],
    ],
    ids=["one bin a row", "identical rows", "two bins", "two rows"],
)
def test_degenerate_tables_give_a_finite_posterior(x):
    found = bayesda.fit(x, "laplace", sharpen=True, draws=10)
    assert ((found.affinity > 0) & (found.affinity <= 1)).all()
    assert np.isfinite(found.distance_draws(x, draws=3)).all()


@pytest.mark.slow
def test_a_pooled_fit_is_saved_whole_and_reads_new_rows(tmp_path):
    fit, new = bayesda.fit(TABLE, "laplace", top=7), survey_like(50, 12, 1)[0]
    fit.save(tmp_path / "m")
    again = bayesda.load(tmp_path / "m")
    assert_equal(*({**contents(x), "metric": None} for x in (again, fit)))
    assert_array_equal(*(x.distance_draws(new[:3], draws=5) for x in (again, fit)))
    assert_array_equal(again.log_likelihood(new), fit.log_likelihood(new))
    assert_allclose(fit.log_likelihood(new[:1]), fit.log_likelihood(new)[:1], rtol=1e-12)
    for method in (fit.log_likelihood, fit.responsibilities):
        assert_allclose(jax.jit(method)(jnp.asarray(new.to_numpy())), method(new), atol=2e-3)
    data = fit.predictive(new, draws=3)
    for group in ("observed_data", "posterior_predictive"):
        assert_array_equal(data[group]["histogram"].sum("bin"), 3)


def test_a_model_sharpened_by_version_3_keeps_its_distances_and_draws(tmp_path):
    expected = json.loads((SAVED / "version-3-sharpened.json").read_text())
    x = pd.read_csv(SAVED / "table.csv", index_col=0).iloc[:, :5] + 1
    bayesda.load(SAVED / "version-3-sharpened.model").save(tmp_path / "m")
    for old in map(bayesda.load, (SAVED / "version-3-sharpened.model", tmp_path / "m")):
        assert_array_equal(old.affinity, expected["affinity"])
        assert_allclose(old.distances(x[:3], x[3:6]), expected["distances"], rtol=1e-12)
        assert_allclose(old.distance_draws(x[:1], x[1:3]), expected["distance_draws"], rtol=1e-12)
        assert "sharpened" in repr(old)
        for call in (
            old.log_likelihood,
            old.responsibilities,
            old.predictive_check,
            old.predictive,
        ):
            with pytest.raises(ValueError, match="fit it again"):
                call(x)


def test_the_predictive_check_tells_the_fitted_table_from_another(fit):
    assert fit.predictive_check(TABLE)["fits"].all()
    dense = np.random.default_rng(0).gamma(30, size=(600, 8)) * np.geomspace(1, 300, 8)
    assert bayesda.fit(dense, "em").predictive_check(dense)["fits"]["spread of the bins' means"]
    assert not fit.predictive_check(TABLE * np.geomspace(1, 100, 12))["fits"].all()


def test_a_priors_matrix(fit):
    median = pd.DataFrame(np.nan, TABLE.columns, TABLE.columns)
    median.iloc[0, 1] = median.iloc[1, 0] = 0.5
    found = bayesda.fit(TABLE, "em", prior=bayesda.Prior(median, 0.002)).affinity
    assert_allclose(found[0, 1:3], [0.5, fit.options["prior"]["median"]], rtol=0.01)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("auto", {}, "no option 'sharpen'; try method 'em'"),
        ("em", {"likelihood": "counts"}, "likelihood is for rows that are read whole"),
        ("em", {"resolution": 10}, "resolution is for rows that are read whole"),
        ("nuts", {"log_likelihood": True, "strata": np.arange(256) // 2}, "rest of its subject"),
        ("em", {"sharpen": "yes"}, "sharpen must be"),
        ("nuts", {"sharpen": False, "strata": np.arange(256) // 2}, "to be independent"),
    ],
)
def test_refusals(method, options, message):
    with pytest.raises(ValueError, match=message):
        bayesda.fit(TABLE, method, **{"sharpen": True} | options)


@pytest.mark.slow
def test_nuts_converges_where_whole_rows_name_the_option(fit):
    with pytest.warns(bayesda.BayesdaWarning) as caught:
        bayesda.fit(TABLE, "laplace", sharpen=False, restarts=0)
    (failure,) = [x for x in caught if x.category is bayesda.ConvergenceWarning]
    assert "sharpen=True" in str(failure.message)
    sampled = bayesda.fit(TABLE, "nuts", progress=False)
    assert sampled.converged
    assert_allclose(sampled.affinity, fit.affinity, rtol=0.2)


@pytest.mark.slow
def test_the_commands(cli, tmp_path):
    TABLE.iloc[:, :6].to_csv("t.csv")
    assert "were sharpened" in cli("fit", "t.csv", "--method", "laplace", "-o", "m")[1]
    assert "sharpened" not in cli("fit", "t.csv", "--method", "em", "--no-sharpen", "-o", "w")[1]
    assert cli("report", "t.csv", "--sharpen", "-o", "r.html")[0] == 0
    assert "credible interval" in (tmp_path / "r.html").read_text(encoding="utf-8")
    (pd.read_csv(SAVED / "table.csv", index_col=0).iloc[:, :5] + 1).to_csv("old.csv")
    old = str(SAVED / "version-3-sharpened.model")
    assert cli("report", old, "--table", "old.csv", "-o", "old.html")[0] == 0
