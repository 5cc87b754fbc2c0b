"""Columns of numbers that are no part of the composition, such as a time or a p-value."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesda._base.arrays import evenly_spaced
from bayesda._base.errors import listing
from bayesda._files import evidence

_TAXON = re.compile(
    r".*(un(assigned|classified|known|identified|cultured|mapped)|others?|remainder|rare"
    r"|no[ _]blast|__|[;|]).*|none|na|root|bacteria|archaea|eukaryota|fungi|viruses"
    r"|.*(aceae|ales|mycota|bacter|coccus|monas|bacterium|bacillus|virus)\b.*",
    re.I,
)
_ROWS, _MOST_SOLVED = 200, 100
_FAR = 1e4  # stands for a cell that is missing or negative, and so cannot be a part


class Parts(NamedTuple):
    """A mask of the columns that are bins, and what there is to say of the rest."""

    kept: np.ndarray
    account: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()


def find(names: Sequence[str], values: np.ndarray, *, turned: bool) -> Parts:
    """If the rest are lineages, or sum to 1 or 100 without it, a column is no bin."""
    everything = Parts(np.ones(len(names), bool))
    rows = values[evenly_spaced(len(values), _ROWS)]
    rows = np.where((rows >= 0) & (rows < _FAR), rows, _FAR)
    if evidence.whole_of(rows):
        return everything
    if (kept := _among_lineages(names, turned)) is not None:
        totals = values.sum(axis=1)
        if kept.all() or (len(totals) > 2 and not np.ptp(totals)):  # it was rarefied with them
            return everything
        why, sure = "the other bins are lineages", True
    elif found := _summing(rows):
        kept, why = found[0], f"the others sum to {found[1]} without them"
        sure = 2 * kept.sum() > len(kept)
    else:
        return everything
    odd = listing(x for x, is_part in zip(names, kept, strict=True) if not is_part)
    if sure:
        return Parts(kept, (f"Left out {odd} as no bins, since {why}; --columns picks the bins",))
    doubt = (
        f"{odd} will count as bins, although {why}. Pick the bins (columns=, --columns), or leave "
        "these out (drop=, --drop)"
    )
    return everything._replace(doubts=(doubt,))


def _among_lineages(names: Sequence[str], turned: bool) -> np.ndarray | None:
    """Which are taxa, if the bins are lineages. In rows, what describes the samples comes first."""
    is_lineage = np.array(list(map(evidence.is_lineage, names)), bool)
    deep = [x for x, y in zip(names, is_lineage, strict=True) if y and re.search(r"[;|]|\..__", x)]
    if len(deep) < 2 and not (is_lineage.sum() > 1 and any(x[:3] in ("k__", "d__") for x in names)):
        return None
    clades = {re.sub(r"^\w+__", "", x.strip()) for name in deep for x in re.split(r"[;|]", name)}
    kept = is_lineage | [x in clades or bool(_TAXON.fullmatch(x)) for x in names]
    first, last = np.flatnonzero(is_lineage)[[0, -1]]
    if turned:
        kept[first:] = True
    return kept if 2 * is_lineage.sum() > len(names) or kept[first:last].all() else None


def _summing(rows: np.ndarray) -> tuple[np.ndarray, int] | None:
    """The most columns that sum to 1 or 100 about as well as any do, and which of the two."""
    if len(rows) < 3 or rows.shape[1] < 3:
        return None
    for whole in (1, 100):
        choices = [x for x in _candidates(rows, whole) if x.sum() > 1]
        misfits = [evidence.misfit(rows @ x, whole) for x in choices]
        if not choices or (best := min(misfits)) > 0.03:
            continue
        kept = max(
            (x for x, y in zip(choices, misfits, strict=True) if y <= 2 * best + 1e-9), key=sum
        )
        allowed, with_all = evidence.tolerance(rows[:, kept], whole), rows.sum(axis=1) / whole
        varies = np.ptp(rows[:, kept], axis=0).max() > 0.03 * whole  # as a column of 100s does not
        if varies and best <= allowed and np.median(with_all) - 1 > max(5 * best, allowed):
            return kept, whole
    return None


def _candidates(rows: np.ndarray, whole: int) -> Iterator[np.ndarray]:
    """Masks to try: all but one column, a run of columns, and what least squares suggests."""
    count, columns = rows.shape[1], np.arange(rows.shape[1])
    totals = rows.sum(axis=1, keepdims=True)
    yield columns != np.median(np.abs(totals - rows - whole), axis=0).argmin()
    sums = np.append(0, rows.mean(axis=0, where=totals > 0).cumsum()) if totals.any() else [0]
    for first in range(min(len(sums) - 1, 20)):
        ends = np.flatnonzero(np.abs(np.subtract(sums, sums[first]) / whole - 1) < 0.1)
        for last in ends[
            np.argsort(np.abs(np.take(sums, ends) - sums[first] - whole), kind="stable")
        ][:8]:
            yield (first <= columns) & (columns < last)
    if count < min(len(rows), _MOST_SOLVED):
        weights = np.linalg.lstsq(rows, whole * (totals[:, 0] > 0))[0]
        yield (weights > 0.5) | ~rows.any(axis=0)
