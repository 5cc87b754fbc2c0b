"""Documents, from their counts of words: quality and speed, beside a retrieval engineer's tools.

    python benchmarks/words.py [quality] [fit] [search] [growth]

Every table in the data's folder ``words`` is run. Its last sixth are the queries, and the rest are
fitted and searched; the timings are made for 3,600 rows in all. The sentence model needs
onnxruntime, tokenizers<1 and huggingface_hub, and the word mover's search needs gensim; each is
skipped if it cannot be had.
"""

import functools
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numba
import numpy as np
from common import DATA, best, heading, row, timed
from peers import pot_kernel
from scipy import sparse, stats
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

import bayesda

NAMES, ROWS, K = sorted(path.stem for path in DATA.glob("words/*.npz")), 3000, 10
CLASSICAL = ("TF-IDF cosine", "BM25", "LSI 32", "LSI 100")
TIMED_QUERIES, POT_ROWS, GENSIM_ROWS = 200, 25, 5  # the peers' scans are sampled, and scaled up
SENTENCE_MODEL = "Xenova/all-MiniLM-L6-v2"


class Corpus(NamedTuple):
    """Counts of words, split into the rows that are searched and the queries."""

    rows: sparse.csr_array
    queries: sparse.csr_array
    words: np.ndarray
    labels: np.ndarray


def load(name: str) -> Corpus:
    """One of the tables in the data's folder ``words``."""
    counts = sparse.csr_array(sparse.load_npz(DATA / "words" / f"{name}.npz")).astype(float)
    words, labels = (
        np.array((DATA / "words" / f"{name}-{part}.txt").read_text(encoding="utf-8").splitlines())
        for part in ("words", "labels")
    )
    split = len(labels) * 5 // 6
    return Corpus(counts[:split], counts[split:], words, labels)


def scores(distances: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The accuracy of a ten-neighbour vote, whose ties go to the nearest; and the MAP."""
    rows = distances.shape[1]
    ranked, truth = labels[np.argsort(distances, axis=1, kind="stable")], labels[rows:]
    votes = [Counter(line[:K]).most_common(1)[0][0] for line in ranked]
    hits = ranked == truth[:, None]
    precision = np.cumsum(hits, axis=1) / np.arange(1, rows + 1)
    return np.mean(votes == truth), np.mean((precision * hits).sum(axis=1) / hits.sum(axis=1))


def bm25(rows: sparse.csr_array, queries: sparse.csr_array) -> np.ndarray:
    """Okapi's score with its usual constants, negated so that the least is the best."""
    cells, lengths = rows.tocoo(copy=True), rows.sum(axis=1)
    holders = np.bincount(cells.col, minlength=cells.shape[1])
    idf = np.log(1 + (len(lengths) - holders + 0.5) / (holders + 0.5))
    damping = 1.2 * (0.25 + 0.75 * lengths[cells.row] / lengths.mean())
    cells.data = idf[cells.col] * cells.data * 2.2 / (cells.data + damping)
    return -(queries @ cells.T).toarray()


def classical(corpus: Corpus) -> Iterator[np.ndarray]:
    """Distances from the queries to the rows, for each of ``CLASSICAL``."""
    weigh = TfidfTransformer(sublinear_tf=True).fit(corpus.rows).transform
    queries, rows = weigh(corpus.queries), weigh(corpus.rows)
    yield -(queries @ rows.T).toarray()
    yield bm25(corpus.rows, corpus.queries)
    for rank in (32, 100):
        project = TruncatedSVD(rank, random_state=0).fit(rows).transform
        yield -normalize(project(queries)) @ normalize(project(rows)).T


@functools.cache
def sentence_model() -> Callable[[str], np.ndarray] | None:
    """From a text to its vector."""
    try:
        from huggingface_hub import hf_hub_download
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer

        network = InferenceSession(hf_hub_download(SENTENCE_MODEL, "onnx/model.onnx"))
        tokenizer = Tokenizer.from_file(hf_hub_download(SENTENCE_MODEL, "tokenizer.json"))
    except (ImportError, OSError) as error:
        print(f"No sentence model: {error}", file=sys.stderr)
        return None
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)

    def encode(text: str) -> np.ndarray:
        ids = np.array([tokenizer.encode(text).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return network.run(None, feed)[0][0].mean(axis=0)

    return encode


def tokens(corpus: Corpus, counts: sparse.csr_array) -> list[list[str]]:
    """Each row's words, repeated by their counts, in a random order."""
    rng = np.random.default_rng(0)
    lines = (counts[[k]] for k in range(counts.shape[0]))
    repeated = (np.repeat(corpus.words[x.indices], x.data.astype(int)) for x in lines)
    return [rng.permutation(x).tolist() for x in repeated]


def all_distances(corpus: Corpus) -> Iterator[tuple[str, np.ndarray]]:
    """Each method's name, and its distances from the queries to the rows."""
    yield from zip(CLASSICAL, classical(corpus), strict=True)
    if encode := sentence_model():
        texts = (map(" ".join, tokens(corpus, x)) for x in (corpus.queries, corpus.rows))
        queries, rows = (normalize(list(map(encode, x))) for x in texts)
        yield "MiniLM, on shuffled words", -queries @ rows.T
    fit = bayesda.fit(corpus.rows)
    yield "vectors", -fit.embed(corpus.queries) @ fit.embed(corpus.rows).T
    yield "exact", fit.distances(corpus.queries, corpus.rows)


def quality() -> None:
    """Accuracy and mean average precision, and their ratios to the best classical method's."""
    found: dict[str, dict[str, tuple[float, float]]] = {}
    for name in NAMES:
        corpus = load(name)
        for method, distances in all_distances(corpus):
            found.setdefault(method, {})[name] = scores(distances, corpus.labels)
            if name == "newsgroups":
                top_levels = np.array([label.split(".")[0] for label in corpus.labels])
                found[method]["its top levels"] = scores(distances, top_levels)
    columns = list(found["exact"])
    table = {method: np.array(list(by_name.values())) for method, by_name in found.items()}
    rival = np.max([table[method] for method in CLASSICAL], axis=0)
    heading("accuracy, MAP", *columns, "geometric mean")
    for method, values in table.items():
        row(method, *(f"{a:.3f}, {b:.3f}" for a, b in values), "")
    for method in ("vectors", "exact"):
        ratios = table[method] / rival
        mean = stats.gmean(ratios[[columns.index(name) for name in NAMES]])
        row(f"{method} ÷ best classical", *(f"{a:.2f}, {b:.2f}" for a, b in (*ratios, mean)))


def pot_scan(points: np.ndarray, queries: sparse.csr_array, rows: sparse.csr_array) -> np.ndarray:
    """Each query against a few rows. A pair's costs are one matrix product."""
    own, points, found = points[:, 0], points[:, 1:], []
    squares = own + np.sum(points**2, axis=1)
    for q, chosen in enumerate(sampled(POT_ROWS)):
        mine = slice(*queries.indptr[q : q + 2])
        i = queries.indices[mine]
        left = -2 * points[i]
        for r in chosen:
            theirs = slice(*rows.indptr[r : r + 2])
            j = rows.indices[theirs]
            cost = np.sqrt(np.maximum(left @ points[j].T + squares[j] + squares[i, None], 0))
            cost[i[:, None] == j] = 0
            found.append(pot_kernel(queries.data[mine], rows.data[theirs], cost))
    return np.reshape(found, (TIMED_QUERIES, POT_ROWS))


def sampled(count: int) -> np.ndarray:
    """Some rows for each timed query."""
    return np.random.default_rng(0).integers(ROWS, size=(TIMED_QUERIES, count))


def gensim_seconds(corpus: Corpus, vectors: np.ndarray) -> float:
    """For one query by ``WmdSimilarity``, which is a scan too."""
    try:
        from gensim.models import KeyedVectors
        from gensim.similarities import WmdSimilarity
    except ImportError:
        return np.nan
    model = KeyedVectors(vectors.shape[1])
    model.add_vectors(corpus.words.tolist(), vectors)
    rows, queries = tokens(corpus, corpus.rows), tokens(corpus, corpus.queries[:TIMED_QUERIES])
    indexes = [WmdSimilarity([rows[r] for r in chosen], model) for chosen in sampled(GENSIM_ROWS)]
    seconds = timed(lambda: [index[query] for index, query in zip(indexes, queries, strict=True)])
    return seconds[0] / TIMED_QUERIES * ROWS / GENSIM_ROWS


def word_vectors(corpus: Corpus) -> np.ndarray:
    """In 300 dimensions and at unit length, as a user might bring them."""
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(sparse.vstack(corpus[:2]))
    found = TruncatedSVD(300, n_iter=2, random_state=0).fit(weighted)
    return normalize(found.components_.T * found.singular_values_)


def fit() -> None:
    """A fit on one thread, which also tests the pairs of words, beside latent semantic analysis."""

    def lsi(counts: sparse.csr_array) -> None:
        weighted = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
        TruncatedSVD(100, random_state=0).fit(weighted)

    heading("table", "seconds", "÷ TF-IDF and `TruncatedSVD`")
    for name in NAMES:
        counts = sparse.vstack(load(name)[:2], "csr")
        ours = best(5, bayesda.fit, counts)[0]
        row(name, f"{ours:.2f}", f"{ours / best(5, lsi, counts)[0]:.1f}")


def search() -> None:
    """Ten neighbours on one thread, checked against POT and against a full scan of our own."""
    heading("table", "cost", "ms a query", "POT scan", "× POT", "gensim", "× gensim")
    for name in NAMES:
        corpus = load(name)
        queries, vectors = corpus.queries[:TIMED_QUERIES], word_vectors(corpus)
        metrics = {
            "fitted": bayesda.fit(corpus.rows),
            "300 dimensions": bayesda.Metric.from_coordinates(vectors),
        }
        for kind, metric in metrics.items():
            index, points = metric.index(corpus.rows), metric._cost.table
            index.nearest(queries[:1])
            ours, (_, nearest) = best(3, index.nearest, queries, K)
            masses = metric.transform(queries), metric.transform(corpus.rows)
            pot, theirs = best(3, pot_scan, points, *masses)
            scan = metric.distances(queries[:4], corpus.rows)
            np.testing.assert_allclose(nearest[:4], np.sort(scan)[:, :K], atol=1e-12)
            same_pairs = np.take_along_axis(scan, sampled(POT_ROWS)[:4], axis=1)
            np.testing.assert_allclose(same_pairs, theirs[:4], atol=1e-7)
            ours, pot = ours / TIMED_QUERIES, pot / TIMED_QUERIES * ROWS / POT_ROWS
            peers = [pot] if kind == "fitted" else [pot, gensim_seconds(corpus, vectors)]
            cells = [x for peer in peers for x in (f"{1e3 * peer:,.0f}", f"{peer / ours:,.0f}")]
            row(name, kind, f"{1e3 * ours:.1f}", *[*cells, "", ""][:4])


def growth() -> None:
    """From a tenth of the rows to all; and to ten times as many, made by mixing neighbours."""
    heading("ms a query", "300 rows", "3,000", "30,000 mixed")
    for name in NAMES:
        corpus, rng = load(name), np.random.default_rng(0)
        fit, queries = bayesda.fit(corpus.rows), corpus.queries[:TIMED_QUERIES]
        vectors = fit.embed(corpus.rows)
        partners = np.argsort(-vectors @ vectors.T, axis=1)[:, 1:10].T
        mixed = sparse.vstack([corpus.rows + corpus.rows[x] for x in partners], "csr")
        mixed.data = rng.binomial(mixed.data.astype(int), 0.5).astype(float)
        more = sparse.vstack([corpus.rows, mixed[mixed.sum(axis=1) > 0]], "csr")
        indexes = map(fit.index, (corpus.rows[: ROWS // 10], corpus.rows, more))
        row(name, *(f"{1e3 * best(2, x.nearest, queries)[0] / TIMED_QUERIES:.1f}" for x in indexes))


def main() -> None:
    """Print the tables that are asked for, or all."""
    warnings.filterwarnings("ignore", "no row uses|.*has not seen the words")
    for part in sys.argv[1:] or ["quality", "fit", "search", "growth"]:
        if part == "quality":
            quality()
        else:
            numba.set_num_threads(1)
            with threadpool_limits(1):
                {"fit": fit, "search": search, "growth": growth}[part]()
        print()


if __name__ == "__main__":
    main()
