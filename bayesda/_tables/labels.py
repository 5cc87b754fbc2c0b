"""Labels, several or none to a row."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.errors import listing
from bayesda._tables.table import Table

#: One entry a row: a label, a list of them, text with ``|`` between them, or nothing.
Labels: TypeAlias = Iterable[object]

_NO_LABEL = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "missing", "?"}
_NO_LABEL |= {"not applicable", "not collected", "not provided", "not available"}


def label_sets(labels: Labels, table: Table, name: str = "labels") -> list[list[str]]:
    """Each row's labels. A Series is matched to a DataFrame's rows by its index."""
    if isinstance(labels, str) or getattr(labels, "ndim", 1) != 1:
        raise ValueError(f"{name} must hold one entry for each row")
    labels = by_row(labels, table, name)
    entries = list(map(split_labels, labels.tolist() if hasattr(labels, "tolist") else labels))
    if len(entries) != len(table):
        raise ValueError(f"{name}: there are {len(entries)} labels for {len(table)} rows")
    return entries


def by_row(values: Labels, table: Table, name: str) -> Labels:
    """Put a Series in the order of a table's ids. Anything else goes by position."""
    if not isinstance(values, pd.Series) or not isinstance(ids := table.ids, pd.Index):
        return values
    # Row numbers beside text ids say nothing.
    numbered = isinstance(values.index, pd.RangeIndex) and ids.dtype.kind not in "iu"
    if numbered or values.index.equals(ids):
        return values
    if len(missing := ids.difference(values.index)):
        raise ValueError(f"{name} has no entry for the rows {listing(missing)}")
    return values.reindex(ids)


def label_name(labels: Labels | None) -> str | None:
    """What the labels are called, if they are."""
    name = getattr(labels, "name", None)
    return None if name is None else str(name)


def membership(entries: list[list[str]]) -> sparse.csr_array:
    """A 0/1 matrix of rows by distinct labels."""
    codes, names = pd.factorize(np.array([name for entry in entries for name in entry], object))
    if len(names) < 2:
        raise ValueError(
            "the labels must have at least two distinct values. Words such as 'NA' and 'None' "
            "count as no label"
        )
    starts = np.cumsum([0, *map(len, entries)])
    return sparse.csr_array((np.ones(len(codes)), codes, starts), (len(entries), len(names)))


def split_labels(entry: object) -> list[str]:
    """The labels in one row's entry."""
    if isinstance(entry, str | bytes) or not isinstance(entry, Iterable):
        entry = str(entry).split("|")
    found = {str(name).strip() for name in entry}
    return sorted(name for name in found if name.lower() not in _NO_LABEL)
