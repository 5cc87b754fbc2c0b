"""Decide what each column of a sheet is: the id, a bin, or a note about the sample."""

import re
from collections.abc import Collection, Iterator, Sequence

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
    for part in parts(names, wanted):
        chosen += meant(names, part) or [names[locate(names, x)] for x in part.split(":", 1)]
    return list(dict.fromkeys(chosen))


def parts(names: Sequence[str], wanted: str | Sequence[str]) -> Iterator[str]:
    """Single names and ranges. A comma within a name is no separator."""
    for item in [wanted] if isinstance(wanted, str) else map(str, wanted):
        yield from [item] if meant(names, item) else map(str.strip, item.split(","))


def meant(names: Sequence[str], part: str) -> list[str]:
    """What a name or a range stands for, if anything. Its ends may hold colons too."""
    known = {name.lower() for name in names}
    if part.lower() in known:
        return [part if part in names else names[locate(names, part)]]
    splits = [(part[:k], part[k + 1 :]) for k, mark in enumerate(part) if mark == ":"]
    ranges = [ends for ends in splits if {end.lower() for end in ends} <= known]
    if len(ranges) > 1:
        raise ValueError(f"{part!r} can be read as more than one range; list the names instead")
    positions = [locate(names, end) for ends in ranges for end in ends]
    return list(names[min(positions) : max(positions) + 1]) if positions else []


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


def find_id(cells: pd.DataFrame, spoken_for: Collection[str]) -> int | None:
    """The first column if its name or its cells show ids, else a column named like ``id``."""
    names = list(cells.columns)
    free = [k for k, name in enumerate(names) if name.lower() not in spoken_for]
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


def is_note(column: pd.Series) -> bool:
    """Whether a column is empty or text, and not numbers with a few stray words."""
    if is_numeric(column):
        return False
    counts = as_text(column).value_counts().drop("", errors="ignore")
    if counts.empty:
        return True
    numeric = np.array([numbers.is_number(cell) for cell in counts.index], dtype=bool)
    stand_in = np.array([numbers.is_unmeasured(cell) for cell in counts.index], dtype=bool)
    return bool(counts[~numeric & ~stand_in].sum() > counts[numeric].sum())
