"""Decide what each column of a sheet is: the id, a bin, or a note about the sample."""

import operator
import re
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from bayesda._base.errors import listing
from bayesda._base.threads import thread_map
from bayesda._files import numbers

_MANY_LINES = 10_000
_ID_NAME = re.compile(
    r"#?\s*(|unnamed: 0|index|(row[ _.]?)?names?|taxa|taxon(omy)?|(sample|specimen|otu|asv|feature"
    r"|subject|doc|document|image|row)s?([ _.-]*(id|name|no\.?|number))?|(.*[ _.-])?id"
    r"|id[ _.-]*(no\.?|number))",
    re.I,
)
_SAMPLE_NAME = re.compile(r"#?(sample|specimen)([ _.-]*(id|name|no\.?|number))?", re.I)
# With fewer rows than this, a column's cells may all differ by chance.
_ENOUGH_ROWS = 8


def coded(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return a number for each cell, and the distinct texts that those numbers stand for.

    The texts are stripped, and that of a missing cell is empty.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        values = column.cat.categories
    else:
        codes, values = pd.factorize(column)
    texts = np.array([*map(str.strip, map(str, values.tolist())), ""], dtype=object)
    used = np.zeros(len(texts), bool)
    used[codes] = True
    numbers = np.zeros(len(texts), np.int32)
    numbers[used], distinct = pd.factorize(texts[used])
    is_unchanged = not used[-1] and len(distinct) == len(values)
    return codes if is_unchanged else numbers[codes], distinct


def with_categories(cells: pd.DataFrame, at: Sequence[int]) -> pd.DataFrame:
    """Number the cells of some columns of a long table once, to save doing so at each use."""
    if len(cells) < _MANY_LINES:
        return cells
    found = list(thread_map(pd.factorize, [cells.iloc[:, k] for k in at]))
    for k, (codes, values) in zip(at, found, strict=True):
        cells.isetitem(k, pd.Categorical.from_codes(codes, values, validate=False))
    return cells


def as_text(column: pd.Series) -> pd.Series:
    """Return a column's cells as stripped text, in which the missing ones are empty."""
    codes, texts = coded(column)
    return pd.Series(texts[codes], index=column.index, dtype=object, name=column.name)


def passing(column: pd.Series, test: Callable[[str], object]) -> np.ndarray:
    """Return which cells' texts pass a test."""
    codes, texts = coded(column)
    passes = np.array([bool(test(text)) for text in texts], bool)
    return passes[codes] if passes.any() else np.zeros(len(codes), bool)


def is_numeric(column: pd.Series) -> bool:
    """Return whether a column already holds numbers."""
    return column.dtype.kind in "iuf"


def locate(names: Sequence[str], wanted: str, others: Sequence[str] = ()) -> int:
    """Return the position of a column. Letter case is ignored, if that leaves no doubt."""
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
    """Return the columns that some names, ``A,B`` lists and ``FIRST:LAST`` ranges stand for."""
    chosen: list[str] = []
    for part in parts(names, wanted):
        chosen += meant(names, part) or [names[locate(names, x)] for x in part.split(":", 1)]
    return list(dict.fromkeys(chosen))


def parts(names: Sequence[str], wanted: str | Sequence[str]) -> Iterator[str]:
    """Split lists at their commas, into names and ranges. A column's own name may hold a comma."""
    items = [wanted] if isinstance(wanted, str) else [str(item) for item in wanted]
    for item in items:
        if meant(names, item):
            yield item
        else:
            yield from (part.strip() for part in item.split(","))


def meant(names: Sequence[str], part: str) -> list[str]:
    """Return the names that one name or range stands for. A range's ends may hold colons too."""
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
    empty_rows = np.ones(len(cells), bool)
    kept = np.ones(cells.shape[1], bool)
    for k, (_, column) in sorted(enumerate(cells.items()), key=lambda x: not is_numeric(x[1][1])):
        if empty_rows.any() or column.name == "":
            blank = (
                column.isna().to_numpy() if is_numeric(column) else passing(column, operator.not_)
            )
            empty_rows &= blank
            kept[k] = column.name != "" or not blank.all()
    return cells.loc[~empty_rows, kept] if empty_rows.any() or not kept.all() else cells


def comments(cells: pd.DataFrame, is_content: Callable[[str], object] | None) -> np.ndarray:
    """Return which rows start with ``#``, apart from those with content in another cell."""
    if is_numeric(cells.iloc[:, 0]):
        return np.zeros(len(cells), bool)
    found = passing(cells.iloc[:, 0], lambda text: text.startswith("#"))
    for _, column in cells.iloc[:, 1:].items():
        if is_content and found.any():
            found[found] = ~passing(column[found], is_content)
    return found


def names_ids(name: str) -> bool:
    """Return whether a heading is one that people put above ids."""
    return bool(_ID_NAME.fullmatch(name))


def names_samples(name: str) -> bool:
    """Return whether a heading is one that people put only above the ids of samples."""
    return bool(_SAMPLE_NAME.fullmatch(name))


def find_id(
    cells: pd.DataFrame, spoken_for: Collection[str], *, first_only: bool = False
) -> int | None:
    """Return the position of the column of ids, if there is one.

    A heading such as ``id`` or ``sample`` comes first, then a first column whose cells look like
    ids, and then, unless ``first_only``, any other such column.
    """
    names = list(cells.columns)
    free = [k for k, name in enumerate(names) if name.lower() not in spoken_for]
    if 0 in free and names_ids(names[0]):
        return 0
    for k in free:
        if re.fullmatch(r"#?(sample[ _.-]?)?id", names[k], re.I):
            return k
    if 0 in free and _is_first_column_of_ids(as_text(cells.iloc[:, 0])):
        return 0
    if first_only:
        return None
    is_text = [dtype.kind not in "iufb" for dtype in cells.dtypes]
    others = [k for k in free if is_text[k] or names_samples(names[k])]
    others = [k for k in others if could_be_ids(names[k], cells.iloc[:, k])]
    is_only_last = others == [len(names) - 1]
    for k in sorted(others, key=lambda k: not names_ids(names[k])):
        is_prose = passing(cells.iloc[:, k], lambda text: " " in text).any()
        if names_ids(names[k]) or is_only_last or (len(cells) >= _ENOUGH_ROWS and not is_prose):
            return k
    return None


def _is_first_column_of_ids(first: pd.Series) -> bool:
    """Return whether a first column is distinct words, padded numbers or a count."""
    if not first.is_unique:
        return False
    padded = first.str.fullmatch(r"0\d+").any()
    counting = len(first) >= _ENOUGH_ROWS and list(first[1:]) in (
        [str(k + offset) for k in range(1, len(first))] for offset in (0, 1)
    )
    return bool(padded or counting or is_note(first))


def could_be_ids(name: str, column: pd.Series) -> bool:
    """Return whether a column names each row differently, in words or under "sample".

    "sample" is also a word that a table may count, so numbers need enough rows to be told apart.
    """
    if is_numeric(column) and not names_samples(name):
        return False
    texts = coded(column)[1]
    if len(texts) < len(column) or "" in texts:
        return False
    if is_note(column):
        return True
    is_whole = all(map(str.isdecimal, texts))
    return is_whole and names_samples(name) and len(column) >= _ENOUGH_ROWS


def is_note(column: pd.Series) -> bool:
    """Return whether a column is empty or text, and not numbers with a few stray words."""
    if is_numeric(column):
        return False
    codes, texts = coded(column)
    counts = np.bincount(codes, minlength=len(texts)) * (texts != "")
    numeric = np.array([numbers.is_number(cell) for cell in texts], dtype=bool)
    stand_in = np.array(
        [not y and numbers.is_unmeasured(x) for x, y in zip(texts, numeric, strict=True)], bool
    )
    return bool(not counts.any() or counts[~numeric & ~stand_in].sum() > counts[numeric].sum())
