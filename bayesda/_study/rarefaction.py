"""Draw every sample's counts down to one depth, so that depth cannot part the groups."""

import dataclasses
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from bayesda._base.errors import check_whole
from bayesda._tables.histograms import Histograms

#: A depth; ``"auto"`` or ``True`` to choose one; or ``False`` to leave the counts as they are.
Rarefy: TypeAlias = int | bool | Literal["auto"]

_SHALLOWER = 10  # than the shallowest group's median, for a sample to be left out
_DRAWS = 30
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
    """By default, that of the shallowest sample that is not far below its fellows."""
    if rarefy is False:
        return None
    if rarefy is True or (isinstance(rarefy, str) and rarefy == "auto"):
        if totals is None or not np.ptp(totals):
            return None
        least = min(np.median(totals[groups == group]) for group in np.unique(groups))
        return int(totals[totals * _SHALLOWER >= least].min())
    check_whole("rarefy, if it is not 'auto' or False,", rarefy)
    if totals is None:
        raise ValueError(f"only whole counts, of under {_MOST_COUNTS:,} a row, can be rarefied")
    return int(rarefy)


def rarefactions(table: Histograms, depth: int | None, seed: int) -> Iterator[Histograms]:
    """Tables with ``depth`` counts from each row, drawn without replacement; or else the table."""
    if depth is None:
        yield table
        return
    cells, rng = table.cells(), np.random.default_rng([seed, 1])
    rows = np.split(cells.data.astype(np.int64), cells.indptr[1:-1])
    for _ in range(_DRAWS):
        drawn = np.concatenate([rng.multivariate_hypergeometric(row, depth) for row in rows])
        values = sparse.csr_array((drawn, cells.indices, cells.indptr), cells.shape, float, True)
        values.eliminate_zeros()
        yield dataclasses.replace(
            table, values=values if sparse.issparse(table.values) else values.toarray()
        )
