"""The fixed distances, which treat every bin as unrelated to every other, and the user's own."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, squareform
from scipy.special import rel_entr

from bayesda._base.arrays import TableLike, as_doubles
from bayesda._base.errors import listing
from bayesda._study.retrieval import Distances
from bayesda._tables.histograms import Histograms
from bayesda._tables.scales import log_shares


def baselines(shares: np.ndarray) -> dict[str, Distances]:
    """The nine fixed distances within a table of shares."""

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


def own_matrix(matrix: TableLike, name: str, table: Histograms, kept: np.ndarray) -> Distances:
    """A user's distances between the ``kept`` rows, by id if both they and the table have ids."""
    if hasattr(matrix, "to_data_frame"):  # scikit-bio's
        matrix = matrix.to_data_frame()
    if isinstance(matrix, pd.DataFrame) and _is_named(matrix.index, table):
        ids, frame = table.row_names[kept].map(str), matrix.rename(index=str, columns=str)
        if len(missing := ids.difference(frame.index.intersection(frame.columns))):
            raise ValueError(f"the distances {name!r} lack the samples {listing(missing)}")
        values = frame.loc[ids, ids].to_numpy(float)
    else:
        values = as_doubles(matrix)
        values = squareform(values, checks=False) if values.ndim == 1 else values
        if values.shape != (len(table),) * 2:
            raise ValueError(
                f"the distances {name!r} have shape {values.shape}, but data has {len(table)} rows"
            )
        values = values[np.ix_(kept, kept)]
    if len(values) > len(kept) or values.shape[1] > len(kept):
        raise ValueError(f"the distances {name!r} name a sample more than once")
    for i, j in kept[np.argwhere(~(values >= 0))[:1]]:
        raise ValueError(
            f"the distance {name!r} from {table.place(i)} to {table.place(j)} is negative or NaN"
        )
    if values.diagonal().max() > 1e-6 * values[np.isfinite(values)].max(initial=0):
        raise ValueError(f"the distances {name!r} are not zero from a sample to itself")
    return lambda rows: values[rows]


def _is_named(index: pd.Index, table: Histograms) -> bool:
    numbered = isinstance(index, pd.RangeIndex) and table.row_names.dtype.kind not in "iu"
    return isinstance(table.ids, pd.Index) and not numbered


def _jeffrey(a: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Puzicha's divergence, as in the paper. Off ``a``'s bins, each unit of mass adds log 2."""
    a, b = a[a > 0], table[:, a > 0]
    middle = (a + b) / 2
    return np.sum(rel_entr(a, middle) + rel_entr(b, middle), axis=1) + np.log(2) * (1 - b.sum(1))
