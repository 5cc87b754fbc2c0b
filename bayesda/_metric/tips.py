"""Match a table's columns to a phylogeny's tips, of which it has only some."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.errors import listing
from bayesda._base.names import shortened
from bayesda._metric.bins import Bins, check_rows_survive, shares_in
from bayesda._tables.checks import as_histograms, reorder
from bayesda._tables.histograms import Histograms

#: If a tree lacks more than this share of the mean sample, it was not made for the table.
_MOST_OFF_TREE = 0.25


def on_tree(bins: Bins, table: Histograms, name: str, *, strict: bool) -> tuple[Histograms, str]:
    """Leave out the columns that are no tips, and say how much they held.

    The other columns keep their names and their order. If ``strict``, it is an error for much
    of the table to be left out.
    """
    is_known = bins.positions_of(table.names) >= 0
    if is_known.all():
        return table, ""
    lacking = _some_names([x for x, y in zip(table.names, is_known, strict=True) if not y])
    shares = shares_in(table, ~is_known)
    said = (
        f"the tree lacks {np.sum(~is_known):,} of the {table.width:,} bins ({lacking}), which "
        f"hold {shares.mean():.1%} of the mean sample"
    )
    if not is_known.any() or (strict and shares.mean() > _MOST_OFF_TREE):
        said += f". Its tips are {_some_names(bins.names)}. Is it the tree of this table?"
        if is_known.any():
            said += " To leave those bins out all the same, use align() or --absent-as-zero"
        raise ValueError(f"{name}: {said}")
    if strict:
        check_rows_survive(table, shares, f"{name}: the tree")
    kept = np.flatnonzero(is_known)
    names = tuple(table.names[k] for k in kept)
    worst = table.place(int(shares.argmax()))
    table = dataclasses.replace(table, values=table.values[:, kept], bins=names)
    said += f", and {shares.max():.1%} of {worst}; they are left out"
    return as_histograms(table, f"{name}, on the tree"), said


def match_tips(bins: Bins, data: TableLike, name: str) -> tuple[Histograms, str]:
    """Do as a strict ``on_tree`` does, and then give the table a column for every tip."""
    table = as_histograms(data, name)
    if table.bins in (None, bins.names):
        return reorder(table, bins.names, name), ""
    given_as = table.given_as or table.values.dtype
    if table.width != len(bins.names):  # Most of a large tree's tips will be empty.
        cells = sparse.vstack([table.cells(rows) for rows in table.cell_blocks()], "csr")
        table = dataclasses.replace(table, values=cells)
    table, said = on_tree(bins, table, name, strict=True)
    positions = tips_of(bins, table, name)
    if table.width == len(bins.names):
        values = table.values[:, np.argsort(positions)]
    else:
        cells = table.cells()
        parts = cells.data, positions[cells.indices], cells.indptr
        values = sparse.csr_array(parts, (len(table), len(bins.names)))
        values.sort_indices()
    return dataclasses.replace(table, values=values, bins=bins.names, given_as=given_as), said


def tips_of(bins: Bins, table: Histograms, name: str) -> np.ndarray:
    """Return the tip of each column of a table that has been through ``on_tree``."""
    positions = bins.positions_of(table.names)
    repeated = np.flatnonzero(np.bincount(positions) > 1)
    if len(repeated):
        raise ValueError(
            f"{name} has more than one column for {listing(bins.names[k] for k in repeated)}"
        )
    return positions


def _some_names(names: Sequence[str]) -> str:
    """Quote a few names, in short."""
    return listing(shortened(names[:3])) + (", …" if len(names) > 3 else "")
