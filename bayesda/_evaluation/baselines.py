"""The fixed distances, which need no fit of ours, and the user's own."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist, squareform
from scipy.special import rel_entr

from bayesda._base.arrays import TableLike, as_doubles
from bayesda._base.errors import listing
from bayesda._study.retrieval import Distances
from bayesda._tables.checks import in_one_order
from bayesda._tables.histograms import Histograms
from bayesda._tables.matching import match, only_counts_rows
from bayesda._tables.scales import log_shares

# The numbers of dimensions at which LSI is tried.
_LSI = 32, 100


def baselines(shares: np.ndarray) -> dict[str, Distances]:
    """Return the nine fixed distances within a table of shares, by name."""

    def between(points: np.ndarray, metric: str) -> Distances:
        return lambda rows: cdist(points[rows], points, metric)

    logs, held = log_shares(shares)
    present = held > 0
    filled = np.where(present, logs, np.log(shares[present].min()) - np.log(2))
    robust = present * (logs - logs.mean(axis=1, where=present, keepdims=True))
    centred = shares - shares.mean(axis=1, keepdims=True)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    return {
        "L1": between(shares, "cityblock"),
        "L2": between(shares, "euclidean"),
        "cosine": between(shares, "cosine"),
        "Jeffrey": lambda rows: np.array([_jeffrey(shares[row], shares) for row in rows]),
        "Hellinger": between(np.sqrt(shares), "euclidean"),
        "Aitchison": between(filled - filled.mean(axis=1, keepdims=True), "euclidean"),
        "robust Aitchison": between(robust, "euclidean"),
        "Pearson": between(centred, "euclidean"),  # in the same order as 1 − ρ
        "Jaccard": between(present, "jaccard"),
    }


def word_baselines(counts: sparse.csr_array) -> dict[str, Distances]:
    """Return TF-IDF cosine, latent semantic indexing and the nine ``baselines``, by name.

    All are worked out on the sparse rows.
    """
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    def like(values: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)

    def by_row(reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        return np.repeat(reduce.reduceat(values, counts.indptr[:-1]), sizes)

    sizes = np.diff(counts.indptr)
    whole = counts.data / np.minimum(by_row(np.minimum, counts.data), 1)  # shares become counts
    weighted = sparse.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(like(whole)))
    found = {"TF-IDF cosine": _products(weighted, lambda dot, _, __: 1 - dot)}
    left, values, _ = randomized_svd(weighted, min(max(_LSI), *counts.shape), random_state=0)
    for rank in _LSI:
        points = normalize(left[:, :rank] * values[:rank])
        found[f"LSI {rank}"] = functools.partial(lambda x, rows: 1 - x[rows] @ x.T, points)

    shares = like(counts.data / by_row(np.add, counts.data))
    logs = np.log(shares.data)
    by_bin = shares.tocsc()
    # Zero counts as half of the least value, and each cell becomes its log-ratio to that.
    raised = like(logs - logs.min() + np.log(2))

    def on_own_bins(measure: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Distances:
        return lambda rows: np.array(
            [measure(a.data, by_bin[:, a.indices].toarray()) for a in (shares[[k]] for k in rows)]
        )

    def euclidean(points: sparse.csr_array, centred: bool = False) -> Distances:
        return _products(points, lambda dot, a, b: np.sqrt(np.maximum(a + b - 2 * dot, 0)), centred)

    def cosine(dot: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.asarray(1 - dot / np.sqrt(np.maximum(a * b, 1e-48)))

    return found | {
        "L1": on_own_bins(lambda a, b: 2 - 2 * np.minimum(a, b).sum(axis=1)),
        "L2": euclidean(shares),
        "cosine": _products(shares, cosine),
        "Jeffrey": on_own_bins(_jeffrey),
        "Hellinger": euclidean(shares.sqrt()),
        "Aitchison": euclidean(raised, centred=True),
        "robust Aitchison": euclidean(like(logs - by_row(np.add, logs) / np.repeat(sizes, sizes))),
        "Pearson": _products(shares, cosine, centred=True),
        "Jaccard": _products(like(np.ones(counts.nnz)), lambda dot, a, b: 1 - dot / (a + b - dot)),
    }


def _products(
    points: sparse.csr_array,
    measure: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    centred: bool = False,
) -> Distances:
    """Return a distance that is a function of x·y, x·x and y·y.

    If ``centred``, each row first loses its mean.
    """
    means = points.sum(axis=1) / np.sqrt(points.shape[1]) * centred
    squares = points.power(2).sum(axis=1) - means**2
    turned = points.T.tocsr()

    def distances(rows: np.ndarray) -> np.ndarray:
        dot = (points[rows] @ turned).toarray() - np.outer(means[rows], means)
        return measure(dot, squares[rows, None], squares)

    return distances


def own_matrix(matrix: TableLike, name: str, table: Histograms, kept: np.ndarray) -> Distances:
    """Return a user's distances between the ``kept`` rows, matched by id if both sides have ids."""
    if hasattr(matrix, "to_data_frame"):  # scikit-bio's
        matrix = matrix.to_data_frame()
    if isinstance(matrix, pd.DataFrame) and _is_named(matrix.index, table):
        ids = table.row_names[kept]
        owner = f"the matrix of the distances {name!r}"
        rows = match(ids, matrix.index, owner)
        columns = match(ids, matrix.columns, owner)
        is_missing = (rows < 0) | (columns < 0)
        if is_missing.any():
            raise ValueError(f"the distances {name!r} lack the samples {listing(ids[is_missing])}")
        values = matrix.iloc[rows, columns].to_numpy(float)
    else:
        values = as_doubles(in_one_order(matrix))
        values = squareform(values, checks=False) if values.ndim == 1 else values
        if values.shape != (len(table),) * 2:
            raise ValueError(
                f"the distances {name!r} have shape {values.shape}, but data has {len(table)} rows"
            )
        values = values[np.ix_(kept, kept)]
    bad = ~(values >= 0)
    if bad.any():
        i, j = kept[np.argwhere(bad)[0]]
        raise ValueError(
            f"the distance {name!r} from {table.place(i)} to {table.place(j)} is negative or NaN"
        )
    if values.diagonal().max() > 1e-6 * values[np.isfinite(values)].max(initial=0):
        raise ValueError(f"the distances {name!r} are not zero from a sample to itself")
    return lambda rows: values[rows]


def _is_named(index: pd.Index, table: Histograms) -> bool:
    return isinstance(table.ids, pd.Index) and not only_counts_rows(index, table.ids)


def _jeffrey(a: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return Puzicha's divergence from one row to each of a table, as in the paper.

    Only ``a``'s own bins are visited. In the others, each unit of mass adds log 2.
    """
    a, b = a[a > 0], table[:, a > 0]
    middle = (a + b) / 2
    return np.sum(rel_entr(a, middle) + rel_entr(b, middle), axis=1) + np.log(2) * (1 - b.sum(1))
