"""Find the columns of numbers that are not part of the composition, such as a time or a p-value."""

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
# This stands for a cell that is missing or negative, so that its column cannot be a part.
_FAR = 1e4


class Parts(NamedTuple):
    """A mask of the columns that are bins, and what there is to say of the rest."""

    kept: np.ndarray
    account: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def find(names: Sequence[str], values: np.ndarray, *, turned: bool) -> Parts:
    """Find which columns are bins.

    A column is not a bin if the others are lineages, or if they sum to 1 or 100 without it.
    """
    everything = Parts(np.ones(len(names), bool))
    rows = values[evenly_spaced(len(values), _ROWS)]
    rows = np.where((rows >= 0) & (rows < _FAR), rows, _FAR)
    if evidence.whole_of(rows):
        return everything
    kept = _among_lineages(names, turned)
    if kept is not None:
        totals = values.sum(axis=1)
        # Equal totals show that the table was rarefied with all of its columns.
        if kept.all() or (len(totals) > 2 and not np.ptp(totals)):
            return everything
        why, sure = "the other bins are lineages", True
    else:
        found = _summing(rows)
        if found is None:
            return everything
        kept, whole = found
        why = f"the other columns sum to {whole} without {'it' if (~kept).sum() == 1 else 'them'}"
        sure = 2 * kept.sum() > len(kept)
    odd = listing(x for x, is_part in zip(names, kept, strict=True) if not is_part)
    if sure:
        said = f"Left out {odd}, because {why}. To choose the bins yourself, pass --columns"
        return Parts(kept, (said,))
    warning = (
        f"{odd} will count as bins, although {why}. Pick the bins (columns=, --columns), or leave "
        "these out (drop=, --drop)"
    )
    return everything._replace(warnings=(warning,))


def _among_lineages(names: Sequence[str], turned: bool) -> np.ndarray | None:
    """Return which names are taxa, if the bins are lineages, and otherwise ``None``.

    In a table that was turned, whatever describes the samples comes before the first lineage.
    """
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
    """Return the most columns that sum to 1 or 100 about as well as any do, and that total."""
    if len(rows) < 3 or rows.shape[1] < 3:
        return None
    for whole in (1, 100):
        choices = [x for x in _candidates(rows, whole) if x.sum() > 1]
        misfits = [evidence.misfit(rows @ x, whole) for x in choices]
        best = min(misfits, default=np.inf)
        if best > 0.03:
            continue
        kept = max(
            (x for x, y in zip(choices, misfits, strict=True) if y <= 2 * best + 1e-9), key=sum
        )
        allowed = evidence.tolerance(rows[:, kept], whole)
        with_all = rows.sum(axis=1) / whole
        # A column that is 100 in every row sums to 100 too, but is no composition.
        varies = np.ptp(rows[:, kept], axis=0).max() > 0.03 * whole
        if varies and best <= allowed and np.median(with_all) - 1 > max(5 * best, allowed):
            return kept, whole
    return None


def _candidates(rows: np.ndarray, whole: int) -> Iterator[np.ndarray]:
    """Yield masks to try: all but one column, runs of columns, and the least-squares choice."""
    count = rows.shape[1]
    columns = np.arange(rows.shape[1])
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
