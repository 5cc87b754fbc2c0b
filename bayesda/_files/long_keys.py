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

from bayesda._files import columns, numbers, questions
from bayesda._files.layout import HEADER_IN_DOUBT, Layout
from bayesda._files.name_patterns import BIN, HEADS_AMOUNTS, HEADS_BINS, HEADS_SAMPLES, mostly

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
    keys, clear = (None, False) if is_wide or len(names) < 3 else _proposed(cells, names, layout)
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
        questions.answer(
            "If those are its samples and its bins", "long", f"{sample},{bin},{amount}"
        ),
        questions.answer(
            "If they are its bins and its samples", "long", f"{bin},{sample},{amount}"
        ),
        questions.answer("If each line is a sample", "long", False),
    )
    what = f"It seems to be a long table, with a line for each {sample!r} and {bin!r}"
    questions.ask([questions.Question(what, answers)])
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


def _rank(patterns: Sequence[re.Pattern[str]], name: str) -> int:
    """Return how surely a heading is of some kind: 0 if surely, 1 if usually, else ``_UNNAMED``."""
    return next((k for k, x in enumerate(patterns) if x.fullmatch(name)), _UNNAMED)


def _best_rank(name: str) -> int:
    return min(_rank(HEADS_SAMPLES, name), _rank(HEADS_BINS, name))


class _Key(NamedTuple):
    """A column whose cells repeat, so that it could name the samples or the bins."""

    at: int
    codes: np.ndarray
    distinct: int
    as_sample: int  # the ranks of its name
    as_bin: int


def _proposed(cells: pd.DataFrame, names: list[str], layout: Layout) -> tuple[Keys | None, bool]:
    """Return the keys that a table's headings or its shape suggest, and whether they are clear."""
    has_ids = columns.names_ids(names[0]) and cells.iloc[:_HEAD, 0].is_unique
    is_text = [columns.is_note(column) for _, column in cells[:200].items()]
    # R and SQL number the lines, in a first column that would pass for ids.
    is_numbered = has_ids and not is_text[0] and _rank(HEADS_SAMPLES, names[0]) > 0
    rest = [k for k in range(is_numbered, len(names)) if names[k].lower() not in layout.roles]
    numeric = [k for k in rest if not is_text[k] and _best_rank(names[k]) == _UNNAMED]
    named = [k for k in numeric if HEADS_AMOUNTS.fullmatch(names[k]) and names[k] != "N"]
    if not (named or len(rest) == 3 or (len(numeric) == 1 and not is_numbered)):
        return None, False
    # In a narrow table, numbers with no heading may name the samples or the bins.
    is_narrow = len(rest) == 3 or (len(numeric), len(named)) == (2, 1)
    measures = (named or numeric)[-1:] if is_narrow else numeric
    naming = sorted(set(rest) - set(measures), key=lambda k: (_best_rank(names[k]), k))
    keys = _keys(cells, naming[:_MOST_KEYS], layout)
    pairs = [x for x in itertools.permutations(keys, 2) if x[0].as_bin and x[1].as_sample]
    # The best headings come first, and of those the finest bins.
    pairs.sort(
        key=lambda x: (x[0].as_sample + x[1].as_bin, -x[1].distinct * (x[1].as_bin < _UNNAMED))
    )
    shaped = [x for x in pairs if not x[0].as_sample + x[1].as_bin or _name_each_line(*x)]
    if not pairs:
        return None, False
    sample, bin = (shaped or pairs)[0]
    measures = [k for k in numeric if k not in (sample.at, bin.at)]
    if measures != numeric and not (shaped and _is_grid(sample, bin)):
        return None, False
    varying = [
        k for k in measures if not any(follows(cells.iloc[:, k], x.codes) for x in (sample, bin))
    ]
    amounts = measures if len(measures) == 1 else [k for k in varying or named if k in named]
    best, worst = sorted([sample.as_sample, bin.as_bin])
    is_wide = len(varying) > (1 if worst else _MOST_MEASURES)
    if not amounts or is_wide or (bin.as_bin and follows(pd.Series(bin.codes), sample.codes)):
        return None, False
    is_clear = best == 0 or not has_ids if worst < _UNNAMED else best == 0 and len(keys) == 2
    return Keys([sample.at], [bin.at], amounts[0]), is_clear and len(
        amounts
    ) == 1 and measures == numeric


def _keys(cells: pd.DataFrame, candidates: list[int], layout: Layout) -> list[_Key]:
    """Return the candidates whose cells repeat. There are none if one holds a wide table's ids."""
    keys = []
    for k in candidates:
        name = str(cells.columns[k])
        codes, texts = columns.coded(cells.iloc[:, k])
        as_sample = 0 if name.lower() == str(layout.id).lower() else _rank(HEADS_SAMPLES, name)
        if len(texts) == len(cells) and (k == 0 or as_sample == 0):
            return []
        if len(texts) < len(cells) and (len(texts) > 1 or _best_rank(name) == 0):
            as_bin = 0 if as_sample and mostly(BIN, list(texts)) else _rank(HEADS_BINS, name)
            keys.append(_Key(k, codes, len(texts), as_sample, as_bin))
    return keys


def _name_each_line(sample: _Key, bin: _Key) -> bool:
    """Return whether two columns together name every line differently."""
    both = sample.codes[:_HEAD] * np.int64(bin.distinct) + bin.codes[:_HEAD]
    return bool(pd.Index(both).is_unique)


def _is_grid(sample: _Key, bin: _Key) -> bool:
    """Return whether two columns fill more of their grid than amounts would without a repeat."""
    lines = len(sample.codes)
    return lines >= 8 and lines**2 > 6 * sample.distinct * bin.distinct
