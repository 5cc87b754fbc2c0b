"""Match things by their names: samples by their ids, and bins by their headings.

``match`` is the only lookup. Labels, weights, strata, covariates, masks, files of metadata and the
axes of a cost all go through it. pandas is imported where it is used, because plain arrays have
no names and should not wait for it.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from bayesda._base.errors import listing

if TYPE_CHECKING:
    import pandas as pd

Ids: TypeAlias = "pd.Index | np.ndarray | Sequence[Hashable]"
_Values = TypeVar("_Values")


def match(wanted: Ids, offered: Ids, owner: str | None = None) -> np.ndarray:
    """Return the position of each wanted name among the offered ones, or −1 if it is not there.

    A number and its text, such as 101 and "101", are one name.

    Args:
        wanted: The names to look up.
        offered: The names to look among.
        owner: What the offered names belong to. If it is given, a wanted name that is offered
            twice is an error. Otherwise the first is taken.
    """
    left, right = _as_index(wanted), _as_index(offered)
    if left.equals(right):
        return np.arange(len(left))
    if left.inferred_type != right.inferred_type or left.inferred_type.startswith("mixed"):
        left, right = as_text(left), as_text(right)
    is_repeat = right.duplicated()
    if owner is not None and is_repeat.any():
        repeated = right[is_repeat & right.isin(left)].unique()
        if len(repeated):
            raise ValueError(f"{owner} has more than one entry for {listing(repeated)}")
    firsts = np.flatnonzero(~is_repeat)
    return np.asarray(np.append(firsts, -1)[right[firsts].get_indexer(left)])


def as_text(names: Ids) -> "pd.Index":
    """Write names out. A whole number has no decimal point, even if it was stored as a float."""
    import pandas as pd

    index = _as_index(names)
    if index.inferred_type == "string":
        return index
    texts = [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in index.tolist()]
    return pd.Index(texts, dtype=object)


def are_row_numbers(names: Ids, first: int = 0) -> bool:
    """Return whether some names just count up from ``first``, as numbers or as text."""
    index = _as_index(names)
    if index.dtype.kind in "iu":
        return np.array_equal(index, np.arange(first, first + len(index)))
    return all(str(name) == str(number) for number, name in enumerate(index, first))


def are_shuffled_row_numbers(names: "pd.Index") -> bool:
    """Return whether some names are 0, 1, 2 and so on, but in another order."""
    if names.dtype.kind not in "iu" or names.is_monotonic_increasing:
        return False
    return are_row_numbers(names.sort_values())


def only_counts_rows(index: "pd.Index", ids: "pd.Index") -> bool:
    """Return whether an index is pandas' default, beside ids that are not row numbers."""
    if index.dtype.kind not in "iu" or ids.dtype.kind in "iu" or not are_row_numbers(index):
        return False
    return bool((match(ids, index) < 0).all())


def in_row_order(values: _Values, ids: "Ids | None", name: str) -> "_Values | pd.Series":
    """Put values that have names in the order of a table's rows.

    A Series, a mapping and an xarray with coordinates have names. They go by position only if one
    side has none: the table is a bare array, or the Series has pandas' default index and the
    table's ids cannot be row numbers. Anything else is returned as it is.
    """
    import pandas as pd

    series = _as_series(values)
    if series is None:
        return values
    if not isinstance(ids, pd.Index):
        return _beside_an_array(series, name, is_mapping=isinstance(values, Mapping))
    if only_counts_rows(series.index, ids):
        return series
    positions = match(ids, series.index, name)
    is_missing = positions < 0
    if not is_missing.any():
        return series.iloc[positions]
    message = f"{name} has no entry for the rows {listing(ids[is_missing].unique())}"
    if len(series) == len(ids):
        message += ". It is matched to them by id; to go by position, pass its .to_numpy()"
    raise ValueError(message)


def _beside_an_array(series: "pd.Series", name: str, *, is_mapping: bool) -> "pd.Series":
    """Order a Series for rows that have no ids, where only row numbers could mean anything."""
    if not are_shuffled_row_numbers(series.index):
        return series
    if is_mapping:
        return series.sort_index()
    raise ValueError(
        f"the index of {name} could be row numbers in another order, but the table has no ids. "
        "To go by position, pass its .to_numpy(); to go by those numbers, its .sort_index()"
    )


def _as_series(values: object) -> "pd.Series | None":
    """Return values that have names as a Series, and ``None`` for any others."""
    import pandas as pd

    if isinstance(values, Mapping):
        return pd.Series(list(values.values()), list(values), dtype=object)
    if hasattr(values, "dims") and len(values.dims) == len(getattr(values, "indexes", ())) == 1:
        return values.to_series()  # type: ignore[attr-defined, no-any-return]
    if hasattr(values, "compute") and hasattr(values, "index"):  # a Dask Series
        values = values.compute()
    return values if isinstance(values, pd.Series) else None


def _as_index(names: Ids) -> "pd.Index":
    import pandas as pd

    if isinstance(names, pd.CategoricalIndex | pd.MultiIndex):
        names = names.tolist()
    return names if isinstance(names, pd.Index) else pd.Index(names, tupleize_cols=False)
