"""``fit.embed`` beside the exact distance, and handed to an approximate index.

Run it with ``--with faiss-cpu``.
"""

import warnings

import numba
import numpy as np
from common import PANEL, TEXT_AND_IMAGES, best, heading, load, row
from retrieval import scored
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr

import bayesda

K, QUERIES = 10, 200


def quality() -> None:
    """Mean average precision, and the rank correlation over the pairs of 150 rows."""
    heading("table", "dimensions", "exact", "vectors", "rank correlation")
    for name in (*TEXT_AND_IMAGES, *PANEL):
        x, labels = load(name)
        fit, few = bayesda.fit(x), np.random.default_rng(0).permutation(x)[:150]
        rivals = {
            "exact": fit.distances,
            "vectors": lambda a, b, f=fit: cdist(f.embed(a), f.embed(b)),
        }
        agreement = spearmanr(squareform(fit.distances(few)), pdist(vectors := fit.embed(few)))
        scores = scored(x, labels, rivals)["area"][:2].map("{:.3f}".format)
        row(name, vectors.shape[1], *scores, f"{agreement.statistic:.2f}")


def hand_off(name: str) -> None:
    """The recipe in docs/distances.md, on one thread."""
    import faiss

    faiss.omp_set_num_threads(1)
    numba.set_num_threads(1)
    x = np.random.default_rng(0).permutation(load(name)[0])
    queries, table = x[:QUERIES], x[QUERIES:]
    vectors = (fit := bayesda.fit(table)).embed(table)
    index = faiss.IndexHNSWFlat(vectors.shape[1], 32)
    index.add(vectors)
    index.hnsw.efSearch = 100

    def search() -> list[np.ndarray]:
        candidates = index.search(fit.embed(queries), 10 * K)[1]
        pairs = zip(queries, candidates, strict=True)
        return [np.sort(fit.distances(query, table[rows])[0])[:K] for query, rows in pairs]

    (seconds, found), (exactly, (_, true)) = (
        best(2, search),
        best(2, fit.index(table).nearest, queries, K),
    )
    recall = np.mean(found <= true[:, -1:] + 1e-12)
    row(name, f"{recall:.3f}", *(f"{1e3 * t / QUERIES:.2f}" for t in (seconds, exactly)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", bayesda.BayesdaWarning)
    quality()
    print()
    heading("table", "recall of 10, from 100 candidates", "ms a query", "the exact index")
    for table_name in ("reuters-100", "caltech-words-100"):
        hand_off(table_name)
