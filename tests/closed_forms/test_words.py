"""Tables of words: the tf-idf scale, its coordinates, and exact search over sparse rows."""

import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_metric, linprog_emd, shares
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

import bayesda
from bayesda import plots
from bayesda._evaluation.baselines import baselines, word_baselines
from bayesda._metric.search import bounds

pytestmark = pytest.mark.filterwarnings("ignore:no row uses", "ignore:the samples .* have under")
WORDS, THEMES = 600, 6
NAMES = [f"w{k}" for k in range(WORDS)]


def corpus(rows, seed=0, themed=0.6):
    """Short documents of very unequal length. Words have Zipf's frequencies, and a theme each."""
    rng, kind = np.random.default_rng(seed), np.arange(rows) % THEMES
    zipf = shares([1 / (np.arange(WORDS) + 40)])[0]
    own = shares(zipf * (np.arange(WORDS) % THEMES == kind[:, None]))
    lengths = 1 + rng.lognormal(2.8, 0.8, rows).astype(int)
    return rng.multinomial(lengths, themed * own + (1 - themed) * zipf), kind


COUNTS, KIND = corpus(400)
COUNTS[:, -3:] = 0  # words that the fit never sees
TABLE = pd.DataFrame(COUNTS, columns=NAMES)


@pytest.fixture(scope="module")
def fit():
    with warnings.catch_warnings(action="ignore"):
        return bayesda.fit(TABLE)


def test_auto_knows_words_from_the_table_alone(fit):
    assert (fit.method, fit.options["scale"]) == ("coordinates", "tf-idf")
    assert "like words" in fit.reason
    assert bayesda.fit(shares(COUNTS)).options["scale"] == "tf-idf"
    abundances = np.random.default_rng(0).lognormal(2, 1.5, COUNTS.shape).astype(int) + 1
    assert bayesda.fit(COUNTS * abundances).options["scale"] != "tf-idf"  # as of taxa
    assert bayesda.fit(COUNTS, "coordinates", scale="auto").options["scale"] != "tf-idf"


def test_masses_are_roots_times_scikit_learns_idf_times_burstiness(fit):
    counts = [row / min(row[row > 0]) for row in COUNTS]
    usual = np.mean([x for row in counts for x in row if x])
    burstiness = [np.mean([*word[word > 0], usual, usual]) for word in np.transpose(counts)]
    expected = shares(np.sqrt(COUNTS) * TfidfTransformer().fit(COUNTS).idf_ * burstiness)
    assert_allclose(fit.transform(COUNTS), expected, atol=1e-15)
    found = fit.transform(sparse.csr_array(COUNTS))
    assert found.nnz == np.count_nonzero(COUNTS)
    assert_allclose(found.toarray(), expected, atol=1e-15)
    assert_allclose(jax.jit(fit.transform)(COUNTS[:5]), expected[:5], atol=1e-6)


def test_the_directions_are_those_of_latent_semantic_analysis():
    counts = corpus(3000, themed=0.9)[0]
    fit = bayesda.fit(counts, dimensions=THEMES)
    masses = fit.transform(counts)
    values, vectors = np.linalg.eigh(normalize(masses).T @ normalize(masses))
    points = normalize(vectors[:, -THEMES:] * np.sqrt(values[-THEMES:] - values[-101]))
    expected = np.sqrt((pdist(points) ** 2 + 0.2) / 2.2)
    assert_allclose(fit.ground_cost[np.triu_indices(WORDS, 1)], expected, atol=0.02)


def test_vectors_have_unit_length_and_up_to_256_dimensions(fit):
    for dimensions in (None, 4):
        vectors = fit.embed(COUNTS, dimensions)
        assert_allclose(np.linalg.norm(vectors, axis=1), 1)
        traced = jax.jit(fit.embed, static_argnums=1)(COUNTS, dimensions)
        assert_allclose(traced, vectors, atol=1e-5)
    assert bayesda.fit(COUNTS, dimensions=256).embed(COUNTS).shape == (400, 256)
    with pytest.raises(ValueError, match="at most 256"):
        bayesda.fit(COUNTS, dimensions=257)


def test_a_few_rows_and_words_can_be_put_on_the_scale():
    fit = bayesda.fit([[1, 1, 0, 0], [2, 1, 0, 0], [0, 0, 1, 1]], scale="tf-idf")
    assert fit.method == "coordinates"
    assert fit.ground_cost[0, 1] < 0.5 < fit.ground_cost[0, 2]


def test_every_kind_of_table_gives_the_same_fit(fit):
    array = pytest.importorskip("dask.array").from_array(COUNTS, (150, -1))
    for kind in (sparse.coo_matrix(COUNTS), array, COUNTS[::-1]):
        assert_allclose(bayesda.fit(kind).embed(COUNTS), fit.embed(COUNTS), atol=1e-7)


def test_words_that_were_never_fitted_are_reported(fit):
    known = pd.Series({"w0": 2, "w7": 1})
    with pytest.warns(bayesda.BayesdaWarning, match=r"'new'.* 25\.0% .* are left out$"):
        assert_allclose(fit.embed(pd.Series({**known, "new": 1})), fit.embed(known))
    row = known.reindex(NAMES, fill_value=0).to_numpy() + np.eye(WORDS)[-1] * 3
    with pytest.warns(bayesda.BayesdaWarning, match=r"'w599'.* 50\.0% .* go with no other word"):
        assert fit.transform(row)[0, -1] > 0.5
    assert 0.7 < fit.ground_cost[-1, :-1].min() <= fit.ground_cost[-1].max() < 1.3
    with pytest.raises(ValueError, match="row 1 is empty"):
        fit.embed(pd.DataFrame({"w0": [1, 0], "new": [1, 1]}))


def test_a_shuffled_corpus_has_no_pairs():
    shuffled = np.random.default_rng(0).permuted(COUNTS, axis=0)
    lengths_alone = corpus(400, themed=0)[0]
    for table in (shuffled[shuffled.any(axis=1)], lengths_alone):
        assert bayesda.fit(table, resamples=2).pairs(max_q=0.05).empty


def test_the_sparse_baselines_equal_the_dense():
    rows, found = np.arange(0, 400, 40), word_baselines(sparse.csr_array(COUNTS.astype(float)))
    for name, dense in baselines(shares(COUNTS)).items():
        expected = dense(rows) ** 2 / 2 if name == "Pearson" else dense(rows)
        assert_allclose(found[name](rows), expected, atol=1e-6, err_msg=name)
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(COUNTS).toarray()
    cosine = cdist(weighted[rows], weighted, "cosine")
    assert_allclose(found["TF-IDF cosine"](rows), cosine, atol=1e-12)
    left, values, _ = np.linalg.svd(weighted, full_matrices=False)
    points = left[:, :32] * values[:32]
    assert_allclose(found["LSI 32"](rows), cdist(points[rows], points, "cosine"), atol=0.1)


@pytest.mark.slow
def test_the_distance_is_linprogs_and_a_metric(fit, tmp_path):
    found, masses = fit.distances(COUNTS[:30]), fit.transform(COUNTS[:30])
    assert_metric(found)
    for a, b, distance in zip(masses[:6], masses[1:], np.diag(found, 1), strict=False):
        cost = fit.ground_cost[np.ix_(a > 0, b > 0)]
        assert_allclose(distance, linprog_emd(a[a > 0], b[b > 0], cost), atol=1e-9)
    fit.save(tmp_path / "model")
    fit.index(TABLE).save(tmp_path / "index")
    assert_array_equal(bayesda.load(tmp_path / "model").distances(TABLE[:30]), found)
    saved = bayesda.load_index(tmp_path / "index")
    assert_array_equal(saved.nearest(TABLE[:5]), fit.nearest(TABLE[:5], TABLE))


@pytest.mark.slow
def test_evaluate_has_the_rivals_and_names_no_winner_by_chance(fit):
    result = bayesda.evaluate(COUNTS, KIND, queries=100)
    areas = result.scores["mean_average_precision"]
    assert {"TF-IDF cosine", "LSI 32", "LSI 100", "Aitchison"} < set(areas.index)
    assert areas["learned"] > 1.3 * areas["TF-IDF cosine"]
    shuffled = np.random.default_rng(0).permutation(KIND)
    assert bayesda.evaluate(COUNTS, shuffled, fit, queries=100).winner is None


def costs(rng):
    """Points of each kind that strains the search's 14-bit table, and matrices."""
    points = rng.normal(size=(WORDS, 300))
    line = np.abs(np.subtract.outer(*[np.arange(WORDS) // 3] * 2))
    return {
        "300 dimensions": points,
        "one dimension, with ties": np.arange(WORDS) // 4,
        "an outlier": points[:, :5] * np.where(np.arange(WORDS) == 9, 1e6, 1)[:, None],
        "tiny, and far from the origin": 1e-9 * points[:, :7] + 1e-3,
        "huge": 1e100 * points[:, :2],
        "matrix": pd.DataFrame(cdist(points[:, :4], points[:, :4])),
        "one way": pd.DataFrame(np.triu(line) + 3 * np.tril(line)),
    }


@pytest.mark.slow
@pytest.mark.parametrize("shared_lanes", [False, True])
@pytest.mark.parametrize("kind", ["fitted", *costs(np.random.default_rng(0))])
def test_search_equals_a_scan(fit, kind, shared_lanes, monkeypatch):
    metric = fit.metric
    if kind != "fitted":
        cost = costs(np.random.default_rng(0))[kind]
        is_matrix = isinstance(cost, pd.DataFrame)
        metric = bayesda.Metric(cost) if is_matrix else bayesda.Metric.from_coordinates(cost)
    if shared_lanes:
        monkeypatch.setattr(bounds, "_MOST_ENTRIES", 1)
    long = COUNTS[:40].sum(axis=0, keepdims=True)
    rows = np.vstack([COUNTS, 2 * COUNTS[:20], long])
    queries = np.vstack([COUNTS[:10], corpus(10, seed=1)[0], long, np.eye(WORDS)[[3, -1]]])
    with warnings.catch_warnings(action="ignore"):
        scan = metric.distances(queries, rows)
        found, distances = metric.nearest(queries, sparse.csr_array(rows), 12)
        within = metric.nearest(queries[:1], rows, radius=distances[0, 7])[0][0]
    assert_allclose(distances, np.sort(scan)[:, :12], rtol=1e-12)
    assert_allclose(distances, np.take_along_axis(scan, found, axis=1), rtol=1e-12)
    assert_array_equal(within[:8], found[0, :8])


@pytest.mark.slow
def test_the_picture_shows_why_two_documents_are_close(fit):
    a, b = pd.Series({"w0": 1, "w1": 1, "w2": 1}), pd.Series({"w0": 1, "w7": 1, "w3": 1})
    close = plots.transport(fit, a, b, Figure().subplots(), top=2)
    assert [text.get_text().split()[0] for text in close.texts] == ["w0", "w1", "w0", "w7"]
    apart = plots.transport(fit, a, b, Figure().subplots(), top=1, closest=False)
    assert [text.get_text().split()[0] for text in apart.texts] == ["w2", "w3"]


def stories():
    """Stories on four subjects, of which each has some rare words of its own."""
    rng = np.random.default_rng(0)
    common = [[f"{subject}{k}x" for k in range(40)] for subject in ("oil", "corn", "bank", "ship")]
    texts = [" ".join([*rng.choice(common[k % 4], 40), f"firm{k // 4}x"]) for k in range(120)]
    return pd.Series(texts, [f"d{k}" for k in range(120)])


def test_strings_serve_wherever_documents_do(tmp_path):
    texts = stories()
    texts.rename("story").to_csv(tmp_path / "t.csv", index_label="id")
    table = bayesda.read_table(tmp_path / "t.csv", text="story", quiet=True)
    read, fit = bayesda.fit(table), bayesda.fit(list(texts))
    assert_allclose(fit.distances(texts[:5], texts.to_numpy()), read.distances(table[:5], table))
    assert_allclose(fit.embed(texts.iloc[3]), read.embed(table[3:4]), atol=1e-12)
    assert_allclose(fit.nearest(texts[:5], texts)[1], read.nearest(table[:5], table)[1])
    index = fit.index(texts[:100]).add(texts[100:]).add("oil1x oil2x")
    assert list(index.ids[118:]) == ["d118", "d119", 120]
    with pytest.raises(ValueError, match="no word of row 1, 'the zebra'"):
        fit.embed(["oil1x", "the zebra"])
    with pytest.raises(ValueError, match="row 'd1' is nan"):
        bayesda.fit(texts.mask(texts.index == "d1"))


@pytest.mark.filterwarnings("ignore:the table has fewer rows")
@pytest.mark.parametrize("method", ["auto", "profiles"])
def test_a_short_query_finds_its_words_by_the_stated_score(method):
    texts = stories()
    fit = bayesda.fit(texts, method, scale=None if method == "auto" else "shares")
    index = fit.index(texts[:90]).add(texts[90:]).remove(["d8"])
    assert set(index.ids[index.nearest("firm2x", 3)[0][0]]) == {"d9", "d10", "d11"}

    queries = ["firm5x oil3x", texts["d7"], "corn1x corn2x corn2x bank3x ship4x oil5x"]
    rows, values = index.nearest(queries, 8)
    masses, asked = (fit.transform(x).toarray() for x in (texts, queries))
    for k in (0, 2):
        q, scores = asked[k], []
        for d in masses:
            costs = fit.ground_cost[np.ix_(q > 0, d > 0)]
            scores.append(1.5 * q[q > 0] @ costs.min(axis=1) + d[d > 0] @ costs.min(axis=0))
        scores[8] = np.inf
        assert_allclose(values[k], np.sort(scores)[:8])
        assert_allclose(values[k], np.take(scores, rows[k]))
    assert_allclose(values[1], fit.distances(queries[1], texts)[0, rows[1]])
    assert_allclose(fit.nearest(queries, texts.drop("d8"), 8)[1], values)
    assert len(index.nearest(queries[0], radius=values[0, 2])[0][0]) == 3
