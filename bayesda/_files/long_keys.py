"""Decide whether a table is long, with a line for each sample and bin, and what its columns hold.

It is if two columns repeat, name each line together, and leave one column of amounts. That is
*clear* if their names or cells also show which holds the samples. Otherwise the user is asked.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesda._files import columns, doubts, numbers
from bayesda._files.layout import HEADER_IN_DOUBT, Layout
from bayesda._files.names import BIN, HEADS_AMOUNTS, HEADS_BINS, HEADS_SAMPLES, mostly

_UNNAMED = 2  # the rank of a name that says nothing
_WIDEST, _HEAD, _MOST_KEYS, _MOST_MEASURES = 1_000, 100_000, 8, 8


class Keys(NamedTuple):
    """The positions of a long table's columns. Several may together name a sample, or a bin."""

    sample: list[int]
    bin: list[int]
    amount: int


def likely_keys(names: Sequence[str], layout: Layout) -> list[int]:
    """Guess, from the header alone, which columns would name samples and bins in a long table."""
    given = _given(names, layout)
    if given:
        return [*given.sample, *given.bin]
    if len(names) > _WIDEST or not (len(names) == 3 or any(map(HEADS_AMOUNTS.fullmatch, names))):
        return []
    return [k for k, x in enumerate(names) if _best_rank(x) < _UNNAMED]


def find(cells: pd.DataFrame, layout: Layout, *, ask: bool = True) -> Keys | None:
    """Return the key columns of a long table, or ``None`` for a wide one.

    If the table only seems to be long, raise an error that asks the user.
    """
    names = list(map(str, cells.columns))
    given = _given(names, layout)
    if given or _is_refused(layout):
        return given
    picked = {
        x for part in columns.parts(names, layout.columns) for x in columns.meant(names, part)
    }
    is_wide = len(names) > _WIDEST or len({*layout.model_bins, *picked}.intersection(names)) > 1
    keys, clear = (None, False) if is_wide or len(names) < 3 else _guess(cells, names, layout)
    if clear or not ask:
        return keys if clear else None
    if keys is None:
        if layout.long:
            raise ValueError("name the columns of the samples, the bins and the amounts in long=")
        return None
    if layout.header is None and numbers.is_number(names[keys.amount]):
        raise ValueError(HEADER_IN_DOUBT)
    sample, bin, amount = (names[k] for k in (*keys.sample, *keys.bin, keys.amount))
    answers = (
        doubts.answer("If those are its samples and its bins", "long", f"{sample},{bin},{amount}"),
        doubts.answer("If they are its bins and its samples", "long", f"{bin},{sample},{amount}"),
        doubts.answer("If each line is a sample", "long", False),
    )
    what = f"It seems to be a long table, with a line for each {sample!r} and {bin!r}"
    doubts.ask([doubts.Doubt(what, answers)])
    return None


def follows(column: pd.Series, codes: np.ndarray) -> bool:
    """Return whether the lines that share a code all have the same cell."""
    for size in sorted({min(_HEAD, len(codes)), len(codes)}):
        part, keys = column[:size], codes[:size]
        is_plain = isinstance(part.dtype, np.dtype) and columns.is_numeric(part)
        values = part.to_numpy() if is_plain else columns.coded(part)[0]
        last = np.empty(keys.max() + 1, values.dtype)
        last[keys] = values
        if not np.array_equal(last[keys], values, equal_nan=values.dtype.kind == "f"):
            return False
    return True


def _is_refused(layout: Layout) -> bool:
    return layout.long is False or (isinstance(layout.long, str) and layout.long.lower() == "no")


def _given(names: Sequence[str], layout: Layout) -> Keys | None:
    """Return the keys that the option ``long`` names, if it names any."""
    if layout.long is None or isinstance(layout.long, bool) or _is_refused(layout):
        return None
    if "long" in layout.remembered and _is_wide_for_model(names, layout):
        return None
    roles = layout.long.split(",") if isinstance(layout.long, str) else list(map(str, layout.long))
    if len(roles) != 3:
        raise ValueError(f"long takes three columns, SAMPLE,BIN,AMOUNT, and not {layout.long!r}")
    sample, bin, amount = (
        [columns.locate(names, x.strip()) for x in ([role] if role in names else role.split("+"))]
        for role in roles
    )
    if len(amount) > 1 or len({*sample, *bin, *amount}) < len(sample + bin + amount):
        raise ValueError(
            f"long needs one column of amounts, and none twice, but is {layout.long!r}"
        )
    return Keys(sample, bin, amount[0])


def _is_wide_for_model(names: Sequence[str], layout: Layout) -> bool:
    """Return whether most of the columns are the model's bins."""
    return 2 * len(set(layout.model_bins).intersection(names)) > len(names)


def _rank(patterns: Sequence[re.Pattern[str]], name: str) -> int:
    """Return how surely a heading is of some kind: 0 if surely, 1 if usually, else ``_UNNAMED``."""
    return next((k for k, x in enumerate(patterns) if x.fullmatch(name)), _UNNAMED)


def _best_rank(name: str) -> int:
    return min(_rank(HEADS_SAMPLES, name), _rank(HEADS_BINS, name))


class _Key(NamedTuple):
    """A column that could name the samples, or the bins."""

    at: int
    codes: np.ndarray
    distinct: int
    as_sample: int  # the ranks of its name
    as_bin: int


def _guess(cells: pd.DataFrame, names: list[str], layout: Layout) -> tuple[Keys | None, bool]:
    """Return the likeliest keys, and whether they are clear."""
    is_text = [columns.is_note(column) for _, column in cells[:200].items()]
    # R and SQL number the lines, in a first column that would pass for ids.
    numbered = columns.names_ids(names[0]) and not is_text[0] and _rank(HEADS_SAMPLES, names[0]) > 0
    numbered = numbered and cells.iloc[:_HEAD, 0].is_unique
    rest = range(numbered, len(names))
    naming = [k for k in rest if is_text[k] or _best_rank(names[k]) < _UNNAMED]
    numeric = [k for k in rest if k not in naming and names[k].lower() not in layout.roles]
    named = [k for k in numeric if HEADS_AMOUNTS.fullmatch(names[k])]
    if named or (len(numeric) == 1 and not numbered):
        best = sorted(naming, key=lambda k: _best_rank(names[k]))[:_MOST_KEYS]
        keys, clear = _among(_keys(cells, best, layout), cells, numeric, named)
        if keys:
            return keys, clear
    if len(numeric) == 2 and naming:  # one of the two may be numbered samples or bins
        key, amount = sorted(numeric, key=named.__contains__)
        other = min(naming, key=lambda k: _best_rank(names[k]))
        is_likely = len(naming) == 1 or (amount in named and _best_rank(names[other]) == 0)
        if is_likely and key not in named and _is_grid(cells.iloc[:_HEAD, [other, key]]):
            ranks = {
                k: (_rank(HEADS_SAMPLES, names[k]) - _rank(HEADS_BINS, names[k]), k)
                for k in (other, key)
            }
            sample, bin = sorted(ranks, key=ranks.__getitem__)
            return Keys([sample], [bin], amount), False
    return (Keys([0], [1], 2) if _are_triplets(cells) else None), False


def _among(
    keys: list[_Key], cells: pd.DataFrame, numeric: list[int], named: list[int]
) -> tuple[Keys | None, bool]:
    """Return the best pair of keys that leaves a column of amounts, and whether it is clear.

    ``named`` lists the numeric columns whose headings say that they are amounts.
    """
    pairs = [(s, b) for s, b in itertools.permutations(keys, 2) if _may_pair(s, b)]
    if not pairs:
        return None, False
    # The best names first, and of those the finest bins.
    pairs.sort(
        key=lambda x: (x[0].as_sample + x[1].as_bin, -x[1].distinct * (x[1].as_bin < _UNNAMED))
    )
    certain = pairs[0][0].as_sample + pairs[0][1].as_bin == 0
    sample, bin = pairs[0] if certain else next(filter(_name_each_line, pairs), pairs[0])
    amounts = numeric
    if len(amounts) > 1:  # some may only describe the samples, or the bins
        varying = [
            k for k in numeric if not any(follows(cells.iloc[:, k], x.codes) for x in (sample, bin))
        ]
        # A column called "N" may be nitrogen, so its name does not mark it as the amounts.
        amounts = [k for k in varying or named if k in named and cells.columns[k] != "N"]
        if not amounts or len(varying) > (_MOST_MEASURES if certain else len(amounts)):
            return None, False
        if len(amounts) > 1 and max(sample.as_sample, bin.as_bin) == _UNNAMED:
            return None, False
    best, worst = sorted([sample.as_sample, bin.as_bin])
    has_ids = columns.names_ids(str(cells.columns[0])) and cells.iloc[:_HEAD, 0].is_unique
    clear = best == 0 or not has_ids if worst < _UNNAMED else best == 0 and len(keys) == 2
    return Keys([sample.at], [bin.at], amounts[0]), clear and len(amounts) == 1


def _keys(cells: pd.DataFrame, candidates: list[int], layout: Layout) -> list[_Key]:
    """Return the candidates whose cells repeat. There are none if one holds a wide table's ids."""
    keys = []
    for k in candidates:
        name = str(cells.columns[k])
        (codes, texts) = columns.coded(cells.iloc[:, k])
        as_sample = (
            0 if layout.id and name.lower() == layout.id.lower() else _rank(HEADS_SAMPLES, name)
        )
        if len(texts) == len(cells) and (k == 0 or as_sample == 0):
            return []
        if len(texts) < len(cells) and (len(texts) > 1 or _best_rank(name) == 0):
            as_bin = 0 if as_sample and mostly(BIN, list(texts)) else _rank(HEADS_BINS, name)
            keys.append(_Key(k, codes, len(texts), as_sample, as_bin))
    return keys


def _may_pair(sample: _Key, bin: _Key) -> bool:
    """Return whether two columns could name the samples and the bins.

    A column that has one value for each sample does not name bins, unless its heading says so.
    """
    if not sample.as_bin or not bin.as_sample:
        return False
    return not bin.as_bin or not follows(pd.Series(bin.codes), sample.codes)


def _name_each_line(pair: tuple[_Key, _Key]) -> bool:
    """Return whether two columns together name every line differently."""
    sample, bin = pair
    return bool(
        pd.Index(sample.codes[:_HEAD] * np.int64(bin.distinct) + bin.codes[:_HEAD]).is_unique
    )


def _is_grid(keys: pd.DataFrame) -> bool:
    """Return whether two columns each repeat often, and yet never together."""
    return len(keys) >= 8 and 2 * keys.nunique().max() <= len(keys) and not keys.duplicated().any()


def _are_triplets(cells: pd.DataFrame) -> bool:
    """Return whether three columns of numbers list a matrix's non-zero cells, in order."""
    if cells.shape[1] != 3 or len(cells) < 8:
        return False
    row, column, value = (
        cells[:_HEAD].astype(object).apply(pd.to_numeric, errors="coerce").to_numpy(float).T
    )
    steps = np.diff(row)
    in_order = ((steps == 1) | ((steps == 0) & (np.diff(column) > 0))).all()
    return bool(in_order and steps.mean() < 0.5 and (value > 0).all() and not (column % 1).any())
