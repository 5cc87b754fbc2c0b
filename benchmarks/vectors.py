"""``fit.embed`` beside the exact distance, and handed to an approximate index.

Run it with ``--with faiss-cpu``.
"""

import warnings

import numba
import numpy as np
import pandas as pd
from common import DATA, PANEL, TEXT_AND_IMAGES, best, heading, load, row
from retrieval import scored
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from trees import random_study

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


def own_costs() -> None:
    """The rank correlation under lines, grids and trees, over the pairs of up to 150 rows."""
    rng = np.random.default_rng(1)
    loess = pd.read_csv(DATA / "ordered" / "loess.csv.gz", index_col="id").to_numpy()
    digits, classes = load_digits(return_X_y=True)
    grid = np.indices((8, 8)).reshape(2, -1).T
    cube = np.indices((12, 12, 12)).reshape(3, -1).T
    study = bayesda.read_table(DATA / "tree" / "table.qza")
    points, tree = bayesda.Metric.from_coordinates, bayesda.Metric.from_tree
    cases = {
        "loess": (points(np.arange(100)), loess),
        "loess, squared": (points(np.arange(100), squared=True), loess),
        "noise on a line of 2,000": (points(np.arange(2000)), rng.gamma(0.1, size=(150, 2000))),
        "digits": (points(grid), digits),
        "digits, squared": (points(grid, squared=True), digits),
        "digits, under a matrix of L1": (bayesda.Metric(cdist(grid, grid, "cityblock")), digits),
        "sparse noise in a cube of 12³": (points(cube), rng.gamma(0.01, size=(40, len(cube)))),
        "dense noise in a cube of 8³": (
            points(cube[(cube < 8).all(axis=1)]),
            rng.random((40, 512)),
        ),
        "sparse noise on 400 scattered points": (
            points(rng.normal(size=(400, 3))),
            rng.poisson(0.15, (60, 400)),
        ),
        "`tree/`": (tree(DATA / "tree" / "tree.qza"), study[::3]),
    }
    for tips in (50, 500, 6000):
        text, table = random_study(150, tips)
        cases[f"a random tree of {tips:,} tips"] = tree(text), table
    heading("rows and cost", "dimensions", "rank correlation")
    for name, (metric, x) in cases.items():
        few = x[:: max(len(x) // 150, 1)]
        agreement = spearmanr(
            squareform(metric.distances(few)), pdist(vectors := metric.embed(few))
        )
        row(name, vectors.shape[1], f"{agreement.statistic:.2f}")
    metric, x = points(grid), digits[:600]
    for name, matrix in (
        ("exact", metric.distances(x)),
        ("vectors", squareform(pdist(metric.embed(x)))),
    ):
        right = classes[np.argsort(matrix)[:, 1]] == classes[:600]
        print(f"The nearest of 600 digits is right {right.mean():.1%} of the time: {name}")


def hand_off(name: str) -> None:
    """The recipe in docs/search.md, on one thread."""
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
    own_costs()
    print()
    quality()
    print()
    heading("table", "recall of 10, from 100 candidates", "ms a query", "the exact index")
    for table_name in ("reuters-100", "caltech-words-100"):
        hand_off(table_name)
