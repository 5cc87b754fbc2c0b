"""The names of an index's rows, and the ways in which a user can choose some."""

import dataclasses
import functools
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesda._base.errors import listing
from bayesda._tables.histograms import Histograms

#: Some rows: a mask with an entry for each number, their numbers, or their names.
Choice: TypeAlias = ArrayLike | pd.Series | pd.Index | set[int] | set[str]


@dataclasses.dataclass(frozen=True, eq=False)
class RowNames:
    """By number. They are kept in runs that double in length, so a new row copies few others."""

    runs: tuple[np.ndarray, ...] = ()

    def extended(self, table: Histograms) -> Self:
        """Add a table's names. A row with none is called by its number."""
        first, runs = sum(map(len, self.runs)), list(self.runs)
        names = np.arange(first, first + len(table)) if table.ids is None else as_names(table.ids)
        while runs and len(runs[-1]) <= len(names):
            names = np.concatenate([runs.pop(), names])
        return type(self)((*runs, names))

    @functools.cached_property
    def all(self) -> np.ndarray:
        """Read-only."""
        names = self.runs[0] if len(self.runs) == 1 else np.concatenate(self.runs)
        names.setflags(write=False)
        return names

    @property
    def are_numbers(self) -> bool:
        """Whether each row's name is just its number."""
        return self.all.dtype != object and np.array_equal(self.all, np.arange(len(self.all)))

    def mask(self, choice: Choice, live: np.ndarray, name: str, *, strict: bool) -> np.ndarray:
        """The live rows that are chosen. If ``strict``, a row that is listed must be live."""
        if isinstance(choice, pd.Series) and choice.dtype.kind == "b":
            choice = self._by_name(choice, live, name)
        chosen = np.atleast_1d(np.asarray(list(choice) if isinstance(choice, set) else choice))
        if chosen.ndim > 1 or (chosen.size and chosen.dtype.kind not in "biuOUT"):
            raise ValueError(
                f"{name} must be a mask, row numbers or names, and not an array of {chosen.dtype} "
                f"with shape {chosen.shape}"
            )
        if chosen.dtype == object and pd.api.types.infer_dtype(chosen) in ("boolean", "integer"):
            chosen = np.array(chosen.tolist())
        if chosen.dtype == bool:
            if len(chosen) != len(live):
                raise ValueError(
                    f"{name} is a mask of {len(chosen):,} entries, but needs {len(live):,}: one "
                    "for each row that has been added, removed ones too"
                )
            return np.asarray(chosen & live)
        if chosen.dtype.kind in "iu":
            mask = _of_numbers(chosen, len(live), name)
            missing = chosen[~live[chosen]] if strict else chosen[:0]
        else:
            names, listed = pd.Index(self.all), pd.Index(chosen, dtype=object)
            mask = names.isin(listed)
            missing = chosen[~listed.isin(names[mask & live if strict else mask])]
        if len(missing):
            raise ValueError(f"{name}: the index has no row {listing(missing)}")
        return np.asarray(mask & live)

    def _by_name(self, mask: pd.Series, live: np.ndarray, name: str) -> np.ndarray:
        """A Series is matched to the rows by name, if both have names."""
        if mask.hasnans:
            raise ValueError(f"{name} is missing for {listing(mask.index[mask.isna()])}")
        values = mask.to_numpy(bool)
        if isinstance(mask.index, pd.RangeIndex) or (self.are_numbers and len(mask) == len(live)):
            return values
        if mask.index.equals(names := pd.Index(self.all)):
            return values
        if len(missing := names[live & ~names.isin(mask.index)]):
            raise ValueError(f"{name} has no entry for the rows {listing(missing)}")
        return names.isin(mask.index[values])


def as_names(ids: object) -> np.ndarray:
    """A copy, as whole numbers or else as objects, which can be joined without changing any."""
    index = ids if isinstance(ids, pd.Index) else pd.Index(ids, tupleize_cols=False)
    is_whole = isinstance(index.dtype, np.dtype) and np.can_cast(index.dtype, np.int64)
    return index.to_numpy(np.int64 if is_whole else object, copy=True)


def _of_numbers(numbers: np.ndarray, count: int, name: str) -> np.ndarray:
    if len(odd := numbers[(numbers < 0) | (numbers >= count)]):
        raise ValueError(f"{name}: there is no row {odd[0]}; the numbers run from 0 to {count - 1}")
    if len(numbers) == count > 2 and numbers.max() <= 1:
        raise ValueError(f"{name} looks like a mask of 0 and 1. Give it as True and False")
    mask = np.zeros(count, bool)
    mask[numbers] = True
    return mask
