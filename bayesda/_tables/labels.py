"""Read the labels and the subjects of a table's rows. A row may have one label, several or none."""

import functools
import hashlib
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.errors import listing
from bayesda._tables.histograms import Histograms
from bayesda._tables.matching import in_row_order
from bayesda._tables.table import Table, map_parts

#: One entry a row: a label, a list of them, text with ``|`` between them, or nothing.
#: A Series or a mapping is matched to the rows by id.
Labels: TypeAlias = Iterable[object]

#: Some programs write one of these for no value, and some studies use one as a name.
_LIKE_NOTHING = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "missing", "?"}
_LIKE_NOTHING |= {"not applicable", "not collected", "not provided", "not available"}


def label_sets(labels: Labels, table: Table, name: str = "labels") -> list[list[str]]:
    """Return each row's labels. A Series is matched to a DataFrame's rows by its index."""
    if isinstance(labels, str | Set) or getattr(labels, "ndim", 1) != 1:
        raise ValueError(f"{name} must hold one entry for each row")
    are_declared, column = is_categorical(labels), label_name(labels)
    labels = in_row_order(labels, table.ids, name)
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "Mm":
        # NumPy would turn times in nanoseconds into integers.
        labels = pd.Series(labels) if labels.dtype.name.endswith("[ns]") else labels
    given = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    entries = list(map(split_labels, given))
    if len(entries) != len(table):
        raise ValueError(f"{name}: there are {len(entries)} labels for {len(table)} rows")
    words = sorted({x.strip() for x in given if isinstance(x, str) and may_be_missing(x)} - {""})
    if words and not are_declared:
        raise ValueError(
            f"{name}: {listing(words)} may mean no value. If so, leave those cells empty, or leave "
            f"their samples out (--where '{column or 'COLUMN'}!={','.join(words)}'). If it is a "
            f"name, make the column categorical (astype('category'), --keep '{','.join(words)}')"
        )
    return entries


def stratum_numbers(strata: Labels, table: Table, rows: np.ndarray) -> np.ndarray:
    """Number the strata of some rows, from 0. Each of those rows must have exactly one."""
    entries = label_sets(strata, table, "strata")
    for row in rows.tolist():
        if len(entries[row]) != 1:
            raise ValueError(f"strata must give {table.place(row)} exactly one subject")
    names = np.array([entries[row][0] for row in rows], object)
    return np.asarray(pd.factorize(names, sort=True)[0])


def subject_numbers(subjects: Labels, table: Table) -> np.ndarray:
    """Number every row's subject, from 0. A row that has none is taken to be one of its own."""
    entries = label_sets(subjects, table, "strata")
    for row, entry in enumerate(entries):
        if len(entry) > 1:
            raise ValueError(f"strata must give {table.place(row)} exactly one subject")
    names = np.array([entry[0] if entry else None for entry in entries], object)
    numbers, distinct = pd.factorize(names, sort=True)
    alone = numbers < 0
    numbers[alone] = len(distinct) + np.arange(alone.sum())
    return np.asarray(numbers)


def may_be_missing(value: object) -> bool:
    """Return whether a value is empty, or is a word that often stands for no value."""
    return str(value).strip().lower() in _LIKE_NOTHING


def find_label(value: object, names: Sequence[str]) -> str | None:
    """Find the label that a user means, by its text or else as the same number or date."""
    if str(value) in names:
        return str(value)
    for read in (pd.to_numeric, functools.partial(pd.to_datetime, format="ISO8601")):
        wanted, *known = read(pd.Series([str(value), *names]), errors="coerce")
        for name, meaning in zip(names, known, strict=True):
            if meaning == wanted:
                return name
    return None


def label_name(labels: Labels | None) -> str | None:
    """Return the name of a Series of labels, or ``None`` if they have no name."""
    name = getattr(labels, "name", None)
    return None if name is None else str(name)


def is_categorical(labels: Labels | None) -> bool:
    """Return whether some values are declared to be names, even if they look like numbers."""
    return isinstance(getattr(labels, "dtype", None), pd.CategoricalDtype)


def membership(entries: list[list[str]]) -> sparse.csr_array:
    """Return a 0/1 matrix that says which of the distinct labels each row has."""
    codes, names = pd.factorize(np.array([name for entry in entries for name in entry], object))
    if len(names) < 2:
        raise ValueError("the labels must have at least two distinct values")
    starts = np.cumsum([0, *map(len, entries)])
    return sparse.csr_array((np.ones(len(codes)), codes, starts), (len(entries), len(names)))


def split_labels(entry: object) -> list[str]:
    """Return the labels in one row's entry. ``None``, NaN and empty text are no label."""
    names = entry if isinstance(entry, Iterable) and not isinstance(entry, str | bytes) else None
    if names is None:
        names = [] if pd.isna(entry) else str(entry).split("|")  # type: ignore[call-overload]
    return sorted({str(name).strip() for name in names if pd.isna(name) is not True} - {""})


# Recognise a fit's rows in a later table, and their subjects.


class Subjects(NamedTuple):
    """Which of a fit's rows came from the same subject. It holds neither rows nor names."""

    name: str | None  # of the column that gave them
    rows: np.ndarray  # the ``fingerprints`` of the rows
    numbers: np.ndarray  # each row's subject

    def of(self, table: Histograms) -> np.ndarray:
        """Return each row's subject, or −1 if its shares are those of no subject or of several."""
        asked = fingerprints(table)
        if np.array_equal(asked, self.rows):
            return self.numbers
        known = pd.DataFrame({"row": self.rows, "subject": self.numbers}).drop_duplicates()
        sure = known.drop_duplicates("row", keep=False).set_index("row")["subject"]
        return sure.reindex(asked, fill_value=-1).to_numpy()


class FittedRows(NamedTuple):
    """What a metric knows of the rows that it was fitted on. No distance depends on it."""

    #: The fingerprints of the rows whose labels helped to choose the scale and the cost.
    tuned_on: np.ndarray = np.zeros(0, np.uint64)
    #: The rows' subjects, if the user named them.
    subjects: Subjects | None = None


def fingerprints(table: Table) -> np.ndarray:
    """Hash each row's shares to one number, by which it is recognised in another table."""
    return np.frombuffer(map_parts(table, _digests).reduce(bytes.__add__), "<u8")


def _digests(part: Histograms, _weights: np.ndarray) -> bytes:
    rows = (x for block in part.blocks() for x in part.proportions(block).astype("<f4"))
    return b"".join(hashlib.blake2b(row.data, digest_size=8).digest() for row in rows)
