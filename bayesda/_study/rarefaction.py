"""Draw every sample's counts down to one depth, so that depth cannot part the groups."""

import dataclasses
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from bayesda._base.errors import check_whole
from bayesda._tables.histograms import Histograms

#: A depth; ``"auto"`` or ``True`` to choose one; or ``False`` to leave the counts as they are.
Rarefy: TypeAlias = int | bool | Literal["auto"]

_SHALLOWER = 10  # than its group's median: such a sample has failed, and never sets the depth
_MOST_LOST = 0.1  # of the others
_MOST_COUNTS = 10**9  # in a row: NumPy's limit, and past any count of reads


def totals_of(table: Histograms) -> np.ndarray | None:
    """Each row's total, if the table holds counts."""
    totals = []
    for cells, sums in table.entries():
        if (cells % 1).any() or sums.max() >= _MOST_COUNTS:
            return None
        totals.append(sums)
    return np.concatenate(totals).astype(np.int64)


def choose_depth(totals: np.ndarray | None, groups: np.ndarray, rarefy: Rarefy) -> int | None:
    """By default, the greatest depth that is worth its cost in samples to every group."""
    if rarefy is False:
        return None
    if rarefy is True or rarefy is None or (isinstance(rarefy, str) and rarefy == "auto"):
        if totals is None or not np.ptp(totals):
            return None
        return min(_best_depth(totals[groups == group]) for group in np.unique(groups))
    check_whole("rarefy, if it is not 'auto' or False,", rarefy)
    if totals is None:
        raise ValueError(f"only whole counts, of under {_MOST_COUNTS:,} a row, can be rarefied")
    return int(rarefy)


def _best_depth(totals: np.ndarray) -> int:
    """Maximise samples × log(depth), since depth has diminishing returns."""
    sound = np.sort(totals[totals * _SHALLOWER >= np.median(totals)])
    lost = np.arange(int(_MOST_LOST * len(sound)) + 1)
    return int(sound[np.argmax((len(sound) - lost) * np.log(sound[lost]))])


def rarefied(table: Histograms, depth: int, seed: int) -> Histograms:
    """Draw ``depth`` counts from each row, without replacement. Each must have so many."""
    cells, rng = table.cells(), np.random.default_rng([seed, 1])
    rows = np.split(cells.data.astype(np.int64), cells.indptr[1:-1])
    drawn = np.concatenate([rng.multivariate_hypergeometric(row, depth) for row in rows])
    values = sparse.csr_array((drawn.astype(float), cells.indices, cells.indptr), cells.shape)
    values.eliminate_zeros()
    return dataclasses.replace(
        table, values=values if sparse.issparse(table.values) else values.toarray()
    )
