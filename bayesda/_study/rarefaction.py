"""Draw every sample's counts down to one depth, so that depth cannot part the groups."""

import dataclasses
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.errors import check_seed, check_whole, listing, warn
from bayesda._study.design import design
from bayesda._tables.checks import as_histograms, named_rows
from bayesda._tables.counts import MOST_COUNTS, as_counts, rounded, totals_of, with_values
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels
from bayesda._tables.sampling import row_keys

#: A depth; ``"auto"`` to choose one; ``True`` to do so even for fractions; or ``False`` for none.
Rarefy: TypeAlias = int | bool | Literal["auto"]

# A sample this many times shallower than its group's median has failed, and never sets the depth.
_SHALLOWER = 10
# At most this share of the other samples is given up for a greater depth.
_MOST_LOST = 0.1
_BLANKS = (100, 1000)  # a sample with fewer counts than one of these may be a blank
_WORTH_A_LOSS = 10  # blanks are left out only if that multiplies the depth by so much
_UNEVEN = 1.5  # the least ratio between the totals of two groups that could matter
_SEVERE_LOSS = 100  # a design is weak if rarefying divides some group's depth by so much


def rarefy(
    data: TableLike,
    depth: int | Literal["auto"] = "auto",
    *,
    labels: Labels | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Draw each row's counts down to one total, without replacement, as ``compare`` does.

    Given the same rows in the same bins, and the same labels and seed, the result is the table that
    ``compare`` tests. Rows that have fewer counts are left out, and named in a warning.

    Args:
        data: A table of counts, of shape (rows, N). Fractions are rounded.
        depth: The total. By default, the greatest that is worth its cost in samples.
        labels: Each row's group. The default depth then has to suit every group, and rows that have
            no label are left out.
        seed: Seeds the draws.

    Returns:
        The rows that are kept, under their ids or their numbers.

    Examples:
        >>> import bayesda
        >>> bayesda.rarefy([[30, 10], [4, 4]], 8).sum(axis=1).tolist()
        [8.0, 8.0]
    """
    even = at_one_depth(as_histograms(data), True if depth == "auto" else depth, labels, seed)
    rows = even.dense() if isinstance(even.values, np.ndarray) else even.cells()
    return named_rows(rows, even.row_names, even.names)


def at_one_depth(table: Histograms, depth: Rarefy, labels: Labels | None, seed: int) -> Histograms:
    """Rarefy a table as ``rarefy`` describes. One that needs no rarefying is left as it is."""
    check_seed(seed)
    groups = np.zeros(len(table), int)
    if labels is not None:
        labelled = design(table, labels)
        if len(labelled.rows) < len(table):
            warn(f"{len(table) - len(labelled.rows):,} samples have no label, and are left out")
        table, groups = table.take(labelled.rows), labelled.groups
    counts = counts_to_rarefy(table, depth)
    chosen = counts and choose_depth(totals_of(counts), groups, depth)
    if not (counts and chosen):
        return table
    is_deep = totals_of(counts) >= chosen
    if not is_deep.any():
        raise ValueError(f"no sample has {chosen:,} counts")
    if not is_deep.all():
        lost = listing(table.row_names[~is_deep])
        warn(f"the samples {lost} have under {chosen:,} counts, and are left out")
    return rarefied(counts.take(np.flatnonzero(is_deep)), chosen, seed)


def counts_to_rarefy(table: Histograms, rarefy: Rarefy) -> Histograms | None:
    """Return the counts behind a table, or ``None`` if it has none.

    If the user asks for rarefying, any table is rounded to counts.
    """
    counts = as_counts(table)
    if rarefy is False or is_left_to_us(rarefy):
        return counts
    if rarefy is not True:
        check_whole("rarefy, if it is not 'auto', True or False,", rarefy)
    counts = counts or rounded(table, table.cells())
    if counts is None:
        raise ValueError(f"only counts, of under {MOST_COUNTS:,} a row, can be rarefied")
    return counts


def ask_about_depth(table: Histograms, groups: np.ndarray, names: list[str]) -> None:
    """Refuse fractions that would give a false finding if they were estimated counts.

    Those are ones in which the group that has the least totals also holds clearly fewer bins.
    """
    cells = table.cells()
    totals, held = cells.sum(axis=1), np.diff(cells.indptr)
    medians = np.array([np.median(totals[groups == group]) for group in range(len(names))])
    low, high = (held[groups == group] for group in (medians.argmin(), medians.argmax()))
    error = np.sqrt(low.var() / len(low) + high.var() / len(high))
    if medians.max() >= _UNEVEN * medians.min() and high.mean() - low.mean() > 3 * error:
        raise ValueError(
            f"the amounts are not plainly counts, and the samples of {names[medians.argmin()]!r} "
            f"have lower totals and more zeros than those of {names[medians.argmax()]!r}. If the "
            "amounts are estimated or filtered counts, that may be only their depth: pass "
            "rarefy=True (--rarefy yes). If they are measurements, pass rarefy=False (--rarefy no)"
        )


def choose_depth(totals: np.ndarray, groups: np.ndarray, rarefy: Rarefy) -> int | None:
    """Choose the depth to rarefy to, or return ``None`` if the counts are to stay as they are.

    By default it is the greatest depth that is worth its cost in samples to every group. Blanks are
    the exception. They can be a whole group, or most of one, and would then take the other samples
    down to almost nothing.
    """
    if rarefy is False:
        return None
    if not (rarefy is True or is_left_to_us(rarefy)):
        return int(rarefy)
    if not np.ptp(totals):
        return None
    by_group = [totals[groups == group] for group in np.unique(groups)]
    depth = min(map(_best_depth, by_group))
    for blank in _BLANKS:
        sequenced = [x[x >= blank] for x in by_group if np.mean(x >= blank) >= 0.5]
        if len(sequenced) < 2:
            break
        deeper = min(map(_best_depth, sequenced))
        if deeper >= _WORTH_A_LOSS * depth and _worth(deeper, totals) > _worth(depth, totals):
            depth = deeper
    return depth


def shallowness(depth: int, totals: np.ndarray, groups: np.ndarray, names: list[str]) -> str | None:
    """Describe the weakness, if one shallow group made the others lose nearly all their counts."""
    medians = [np.median(totals[groups == group]) for group in range(len(names))]
    if depth >= _BLANKS[0] or max(medians) < _SEVERE_LOSS * depth:
        return None
    return (
        f"every sample was drawn down to only {depth} counts, since the median sample of "
        f"{names[np.argmin(medians)]!r} has {min(medians):,.0f}"
    )


def rarefied(counts: Histograms, depth: int, seed: int) -> Histograms:
    """Draw ``depth`` counts from each row, without replacement. Each must have so many."""
    cells = counts.cells()
    rng = np.random.default_rng([seed, 1])
    rows = np.split(cells.data.astype(np.int64), cells.indptr[1:-1])
    for row in np.lexsort((totals_of(counts), row_keys(counts))):
        rows[row] = rng.multivariate_hypergeometric(rows[row], depth)
    values = with_values(cells, np.concatenate(rows).astype(float))
    return dataclasses.replace(
        counts, values=values if sparse.issparse(counts.values) else values.toarray()
    )


def is_left_to_us(rarefy: Rarefy) -> bool:
    """Return whether the user has said nothing of the depth."""
    return rarefy is None or (isinstance(rarefy, str) and rarefy == "auto")


def _worth(depth: int, totals: np.ndarray) -> float:
    """Score a depth by the samples that it keeps × log(depth), as depth has diminishing returns."""
    return float(np.sum(totals >= depth) * np.log(depth))


def _best_depth(totals: np.ndarray) -> int:
    """Return the depth that is worth most to one group."""
    sound = np.sort(totals[totals * _SHALLOWER >= np.median(totals)])
    lost = np.arange(int(_MOST_LOST * len(sound)) + 1)
    return int(sound[np.argmax((len(sound) - lost) * np.log(sound[lost]))])
