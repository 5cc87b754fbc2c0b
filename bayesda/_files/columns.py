"""Decide what each column of a sheet is: the id, a bin, or a note about the sample."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesda._base.errors import listing
from bayesda._files import numbers

_ID_NAME = re.compile(
    r"#?\s*(|unnamed: 0|index|(row[ _.]?)?names?|taxa|taxon(omy)?|(sample|specimen|otu|asv|feature"
    r"|subject|doc|document|image|row)s?([ _.-]*(id|name|no\.?|number))?|(.*[ _.-])?id)",
    re.I,
)


def as_text(column: pd.Series) -> pd.Series:
    """A column's cells as stripped text, with missing ones empty."""
    codes, values = pd.factorize(column)
    text = np.array([*(str(value).strip() for value in values), ""], dtype=object)
    return pd.Series(text[codes], index=column.index, dtype=object, name=column.name)


def is_numeric(column: pd.Series) -> bool:
    """Whether a column already holds numbers."""
    return column.dtype.kind in "iuf"


def locate(names: Sequence[str], wanted: str, others: Sequence[str] = ()) -> int:
    """The position of a column, whatever the letter case if that leaves no doubt."""
    found = [k for k, name in enumerate(names) if name == wanted]
    found = found or [k for k, name in enumerate(names) if name.lower() == wanted.lower()]
    if not found:
        raise ValueError(
            f"it has no column {wanted!r}; its columns are {listing([*names, *others], 12)}"
        )
    if len(found) > 1:
        raise ValueError(f"more than one column is named {wanted!r}")
    return found[0]


def select(names: Sequence[str], wanted: str | Sequence[str]) -> list[str]:
    """The columns meant by a list of names, of ``A,B`` lists and of ``FIRST:LAST`` ranges."""
    chosen: list[str] = []
    known = {name.lower() for name in names}
    for item in [wanted] if isinstance(wanted, str) else map(str, wanted):
        for part in [item] if item.lower() in known else map(str.strip, item.split(",")):
            ends = [part] if part.lower() in known else part.split(":", 1)
            positions = [locate(names, end) for end in ends]
            chosen += names[min(positions) : max(positions) + 1]
    return list(dict.fromkeys(chosen))


def trim(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows that are wholly empty, and such columns if they have no name."""
    blank = np.column_stack(
        [
            column.isna() if is_numeric(column) else as_text(column) == ""
            for _, column in cells.items()
        ]
    )
    unnamed = np.array([name == "" for name in cells.columns])
    return cells.loc[~blank.all(axis=1), ~(blank.all(axis=0) & unnamed)]


def names_ids(name: str) -> bool:
    """Whether a header cell is one that people put above ids."""
    return bool(_ID_NAME.fullmatch(name))


def find_id(cells: pd.DataFrame, spoken_for: Sequence[str]) -> int | None:
    """The first column if its name or its cells show ids, else a column named like ``id``."""
    names = list(cells.columns)
    free = [k for k, name in enumerate(names) if name.lower() not in map(str.lower, spoken_for)]
    if 0 in free and names_ids(names[0]):
        return 0
    for k in free:
        if re.fullmatch(r"#?(sample[ _.-]?)?id", names[k], re.I):
            return k
    if 0 not in free:
        return None
    first = as_text(cells.iloc[:, 0])
    if not first.is_unique:
        return None
    padded = first.str.fullmatch(r"0\d+").any()
    counting = len(first) >= 8 and list(first[1:]) in (
        [str(k + offset) for k in range(1, len(first))] for offset in (0, 1)
    )
    return 0 if padded or counting or is_note(first) else None


def check_unique(names: Sequence[str], what: str) -> None:
    """Refuse repeated and empty names."""
    if "" in names:
        raise ValueError(f"{what} number {list(names).index('') + 1} has no name")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"duplicate {what} names: {listing(repeated)}")


def is_note(column: pd.Series) -> bool:
    """Whether a column is text about the samples, and not numbers with a few stray words."""
    if is_numeric(column):
        return False
    counts = as_text(column).value_counts().drop("", errors="ignore")
    numeric = np.array([numbers.is_number(cell) for cell in counts.index], dtype=bool)
    stand_in = np.array([numbers.is_unmeasured(cell) for cell in counts.index], dtype=bool)
    return bool(counts[~numeric & ~stand_in].sum() > counts[numeric].sum())


def to_numbers(
    cells: pd.DataFrame, decimal: str | None, *, decimal_points: bool = True
) -> pd.DataFrame:
    """Convert every column, or name the first cell that is not a usable amount."""
    coded = {name: pd.factorize(as_text(x)) for name, x in cells.items() if not is_numeric(x)}
    if decimal is None:
        points_seen = any(dtype.kind == "f" for dtype in cells.dtypes)
        spellings = (cell for _, values in coded.values() for cell in values)
        decimal = numbers.decimal_mark(
            spellings, points_seen=points_seen, decimal_points=decimal_points
        )
    values = np.empty(cells.shape, order="F")
    percent = np.zeros(cells.shape, dtype=bool, order="F")
    for k, (name, column) in enumerate(cells.items()):
        if name in coded:
            codes, spelled = coded[name]
            values[:, k] = np.array([numbers.to_number(cell, decimal) for cell in spelled])[codes]
            percent[:, k] = np.array([cell.endswith("%") for cell in spelled])[codes]
        else:
            values[:, k] = column.to_numpy(np.float64, na_value=np.nan)
    bad = ~np.isfinite(values) | (values < 0)
    if percent.any():
        bad |= ~percent & (values != 0)
    for row, k in np.argwhere(bad)[:1]:
        cell, value = as_text(cells.iloc[:, k]).iloc[row], values[row, k]
        cause = (
            "is empty. Write 0 if that is what it means"
            if cell == ""
            else f"holds {cell!r}, which is not a number. Correct it"
            if not np.isfinite(value)
            else f"is negative ({cell}). Correct it"
            if value < 0
            else f"holds {cell!r}, where other cells are percentages. Use one unit"
        )
        raise ValueError(
            f"the cell of sample {str(cells.index[row])!r}, column {cells.columns[k]!r} {cause}, "
            "or leave the column out (drop=, --drop)"
        )
    return pd.DataFrame(values, index=cells.index, columns=cells.columns, copy=False)
