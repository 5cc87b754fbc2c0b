"""Whether a distance retrieves better than it does with the labels shuffled."""

import numpy as np
from scipy import sparse

_SHUFFLES, _ALLOWED = 199, 9  # a test at 5%


def beats_shuffles(
    matrices: np.ndarray, members: sparse.csr_array, asked: np.ndarray, seed: int
) -> np.ndarray:
    """Compare each of the (distance, query, row) matrices with the best of them on each shuffle."""
    from scipy import stats  # takes a second to import, which every command would wait for

    matrices, queries = matrices.copy(), np.arange(len(asked))
    matrices[:, queries, asked] = -np.inf  # each query comes first, and is dropped
    order = np.argsort(matrices, kind="stable")[:, :, 1:]
    retrieved = stats.rankdata(np.sort(matrices)[:, :, 1:], "max", axis=2).astype(int)
    cells = order + queries[:, None] * members.shape[0]

    def areas(members: sparse.csr_array) -> np.ndarray:
        hits = ((members[asked] @ members.T).toarray() > 0).ravel()[cells]
        found, (which, query, rank) = hits.cumsum(axis=2, dtype=np.int32), hits.nonzero()
        upto, totals = retrieved[which, query, rank], found[0, :, -1]
        precision = found[which, query, upto - 1] / upto / totals[query]
        return np.bincount(which, precision, len(hits)) / max(np.count_nonzero(totals), 1)

    rng, rows = np.random.default_rng([seed, 1]), np.arange(members.shape[0])
    labelled, observed = np.flatnonzero(np.diff(members.indptr)), areas(members)
    matched = np.zeros(len(matrices), int)
    for _ in range(_SHUFFLES):
        rows[labelled] = rng.permutation(labelled)
        matched += areas(members[rows]).max() >= observed - 1e-12
        if matched.min() > _ALLOWED:
            break
    return matched <= _ALLOWED
