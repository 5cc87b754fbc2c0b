"""The names of an index's rows, and the ways in which a user can choose some."""

import dataclasses
import functools
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesda._base.errors import listing
from bayesda._tables.histograms import Histograms
from bayesda._tables.matching import (
    are_row_numbers,
    are_shuffled_row_numbers,
    as_text,
    in_row_order,
    match,
)

#: Some rows: a mask with an entry for each number, their numbers, or their names.
Choice: TypeAlias = ArrayLike | pd.Series | pd.Index | set[int] | set[str]


@dataclasses.dataclass(frozen=True, eq=False)
class _Run:
    """The names of some consecutive rows."""

    names: np.ndarray

    @functools.cached_property
    def texts(self) -> frozenset[str]:
        """The names as a set, so that a new one can be checked without a pass over them."""
        return frozenset(as_text(self.names))


@dataclasses.dataclass(frozen=True, eq=False)
class RowNames:
    """Each row's name, by its number.

    The names are kept in runs that double in length, so that a new row copies few others.
    """

    runs: tuple[_Run, ...] = ()
    given: bool = False  # Some row came with a name. Otherwise each is just called by its number.

    @classmethod
    def of(cls, names: np.ndarray, *, given: bool) -> Self:
        """Take back the names that were saved."""
        return cls((_Run(names),), given)

    def extended(self, table: Histograms, live: np.ndarray) -> Self:
        """Add a table's names, which no live row may have. A row with none gets its number."""
        numbers = np.arange(len(live), len(live) + len(table))
        names = numbers if table.ids is None else as_names(table.ids)
        given = self.given or table.ids is not None
        if given:
            taken = self._taken(names, live)
            if len(taken) and names.dtype != object and are_row_numbers(names):
                names = numbers  # Every new DataFrame counts its rows from 0 again.
                taken = self._taken(names, live)
            if len(taken):
                raise ValueError(
                    f"the index already has samples named {listing(taken)}. Give the new ones "
                    "other ids or, to replace a sample, remove it first (remove, --remove)"
                )
        runs = list(self.runs)
        while runs and len(runs[-1].names) <= len(names):
            names = np.concatenate([runs.pop().names, names])
        return type(self)((*runs, _Run(names)), given)

    @functools.cached_property
    def all(self) -> np.ndarray:
        """Every name, read-only."""
        names = np.concatenate([run.names for run in self.runs])
        names.setflags(write=False)
        return names

    def mask(self, choice: Choice, live: np.ndarray, name: str, *, strict: bool) -> np.ndarray:
        """Return a mask of the live rows that a user has chosen.

        If ``strict``, it is an error to list a row that has been removed.
        """
        if isinstance(choice, pd.Series) and choice.infer_objects().dtype.kind == "b":
            choice = self._in_order(choice, live, name)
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
        if chosen.dtype.kind in "iu" and self._means_row_numbers(chosen, live, name):
            mask = _of_numbers(chosen, len(live), name)
            missing = chosen[~live[chosen]] if strict else chosen[:0]
        else:
            mask = match(self.all, chosen) >= 0
            missing = chosen[match(chosen, self.all[mask & live if strict else mask]) < 0]
        if len(missing):
            raise ValueError(f"{name}: the index has no row {listing(missing)}")
        return np.asarray(mask & live)

    def _taken(self, names: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Return those of some names that a live row already has."""
        texts = set(as_text(names)) if self.runs else set()
        if all(run.texts.isdisjoint(texts) for run in self.runs):
            return names[:0]
        return names[match(names, self.all[live]) >= 0]

    def _means_row_numbers(self, numbers: np.ndarray, live: np.ndarray, name: str) -> bool:
        """Return whether whole numbers mean rows, and not ids. Raise if it could be both."""
        if not self.given or not len(self._taken(numbers, live)):
            return True
        with_those_ids = np.flatnonzero(live & (match(self.all, numbers) >= 0))
        if np.isin(with_those_ids, numbers).all():  # The two meanings agree.
            return True
        if not ((numbers >= 0) & (numbers < len(live))).any():
            return False
        example = self.all[with_those_ids[0]]
        raise ValueError(
            f"{name} holds whole numbers, which could be ids or row numbers, and here those "
            f"differ. For ids, write them as text, as in ['{example}']. For row numbers, pass the "
            "mask np.isin(np.arange(len(index.ids)), numbers)"
        )

    def _in_order(self, mask: pd.Series, live: np.ndarray, name: str) -> np.ndarray:
        """Match a boolean Series to the rows by name. It need not name the removed ones."""
        if mask.hasnans:
            raise ValueError(f"{name} is missing for {listing(mask.index[mask.isna()])}")
        if len(mask) == len(live):
            if not self.given and are_shuffled_row_numbers(mask.index):
                raise ValueError(
                    f"the index of {name} could be row numbers in another order, but the rows came "
                    "with no ids. To say which is meant, pass its .to_numpy() or .sort_index()"
                )
            if not self.given or mask.index.equals(pd.Index(self.all)):
                return mask.to_numpy(bool)
        names = as_names(self.all[live].tolist())
        matched = in_row_order(mask, pd.Index(names, tupleize_cols=False), name)
        if matched is mask:  # It has no names, so it goes by position.
            return mask.to_numpy(bool)
        values = np.zeros(len(live), bool)
        values[live] = matched.to_numpy(bool)
        return values


def as_names(ids: object) -> np.ndarray:
    """Copy ids as whole numbers or else as objects, so that joining two arrays changes none."""
    index = ids if isinstance(ids, pd.Index) else pd.Index(ids, tupleize_cols=False)
    is_whole = isinstance(index.dtype, np.dtype) and np.can_cast(index.dtype, np.int64)
    return index.to_numpy(np.int64 if is_whole else object, copy=True)


def _of_numbers(numbers: np.ndarray, count: int, name: str) -> np.ndarray:
    """Turn row numbers into a mask over so many rows."""
    odd = numbers[(numbers < 0) | (numbers >= count)]
    if len(odd):
        raise ValueError(f"{name}: there is no row {odd[0]}; the numbers run from 0 to {count - 1}")
    if len(numbers) == count > 2 and numbers.max() <= 1:
        raise ValueError(f"{name} looks like a mask of 0 and 1. Give it as True and False")
    mask = np.zeros(count, bool)
    mask[numbers] = True
    return mask
