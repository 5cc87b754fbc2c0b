"""Labels, several or none to a row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.errors import listing
from bayesda._tables.histograms import Histograms


def label_sets(labels: Any, table: Histograms) -> list[list[str]]:
    """Each row's labels. A Series is matched to a DataFrame's rows by its index."""
    if isinstance(labels, str) or getattr(labels, "ndim", 1) != 1:
        raise ValueError("labels must hold one entry for each row")
    ids = table.row_names
    indexed = isinstance(labels, pd.Series) and isinstance(table.ids, pd.Index)
    # Row numbers beside text ids say nothing, so such labels go by position.
    if indexed and isinstance(labels.index, pd.RangeIndex) and ids.dtype.kind not in "iu":
        indexed = False
    if indexed and not labels.index.equals(ids):
        if len(missing := ids.difference(labels.index)):
            raise ValueError(f"labels has no entry for the rows {listing(missing)}")
        labels = labels.reindex(ids)
    entries = [
        _split(entry) for entry in (labels.tolist() if hasattr(labels, "tolist") else labels)
    ]
    if len(entries) != len(table):
        raise ValueError(f"there are {len(entries)} labels for {len(table)} rows")
    return entries


def membership(entries: list[list[str]]) -> sparse.csr_array:
    """A 0/1 matrix of rows by distinct labels."""
    codes, names = pd.factorize(np.array([name for entry in entries for name in entry], object))
    if len(names) < 2:
        raise ValueError("the labels must have at least two distinct values")
    starts = np.cumsum([0, *map(len, entries)])
    return sparse.csr_array((np.ones(len(codes)), codes, starts), (len(entries), len(names)))


def _split(entry: Any) -> list[str]:
    if isinstance(entry, str):
        entry = entry.split("|")
    elif not pd.api.types.is_list_like(entry):
        entry = [] if pd.isna(entry) else [entry]
    return sorted({str(name).strip() for name in entry} - {""})
