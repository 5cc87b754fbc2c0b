"""Read word vectors as GloVe, word2vec and fastText write them, with a line for each word."""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.errors import counted, listing
from bayesda._base.limits import MAX_POINTS, check_memory
from bayesda._base.progress import track
from bayesda._files import numbers
from bayesda._files.tables import naming
from bayesda._files.text import open_text

_LINES_AT_ONCE = 10_000
_FEWER = "Keep only the words that you need, with --words-of TABLE"
_UNDECODED = re.compile("[\udc80-\udcff]")


class _Line(NamedTuple):
    number: int
    word: str
    numbers: str


def read_word_vectors(
    path: PathLike, encoding: str, wanted: Collection[str] | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the vectors, indexed by word, and a sentence on any that were left out.

    If some words are ``wanted``, only those are kept, in whatever letter case the file has them.
    """
    wanted = None if wanted is None else {word.lower() for word in wanted}
    with naming(path), open_text(path, encoding, errors="surrogateescape") as file:
        count, dimensions, skipped = _shape(file)
        if wanted is None:
            if count > MAX_POINTS:
                raise ValueError(
                    f"it has {count:,} words, past the limit of {MAX_POINTS:,}. {_FEWER}"
                )
            check_memory(24 * count * dimensions, f"A metric of {count:,} × {dimensions:,}", _FEWER)
        lines = _lines(file, dimensions, skipped)
        words: list[str] = []
        blocks = []
        seen = 0
        with track(f"Reading {path}", count) as advance:
            while block := list(itertools.islice(lines, _LINES_AT_ONCE)):
                seen += len(block)
                advance(len(block))
                block = [x for x in block if wanted is None or x.word.lower() in wanted]
                words += [_checked_word(line, encoding) for line in block]
                blocks += [_vectors(block)] if block else []
        if seen != count:
            raise ValueError(f"its first line promises {count:,} words, but it has {seen:,}")
        if not words:
            raise ValueError("it has none of the table's words")
    vectors = pd.DataFrame(np.concatenate(blocks), words, copy=False)
    account = []
    if wanted is not None:
        missing = sorted(wanted.difference(word.lower() for word in words))
        account.append(f"Kept {len(words):,} of its {count:,} words")
        if missing:
            account.append(f"It lacks {len(missing):,} of the table's: {listing(missing)}")
    repeats = vectors.index.duplicated()
    if repeats.any():
        again = vectors.index[repeats].unique()
        account.append(
            f"Kept the first of {counted(len(again), 'repeated word')}: {listing(again)}"
        )
        vectors = vectors[~repeats]
    return vectors, account


def _shape(file: IO[str]) -> tuple[int, int, int]:
    """Return how many words and dimensions there are, and how many lines come before the first.

    word2vec and fastText put the first two on a line of their own, and GloVe does not.
    """
    head = [line.split() for line in itertools.islice(filter(str.strip, file), 100)]
    if not head:
        raise ValueError("it is empty")
    if len(head[0]) == 2 and all(map(str.isdecimal, head[0])):
        return int(head[0][0]), int(head[0][1]), 1
    dimensions = min(int(np.median([len(fields) for fields in head])), len(head[0])) - 1
    if not dimensions:
        raise ValueError("its lines do not hold a word and then numbers, with spaces between them")
    return len(head) + sum(1 for line in file if not line.isspace()), dimensions, 0


def _lines(file: IO[str], dimensions: int, skipped: int) -> Iterator[_Line]:
    """Split each line into its word, which may hold spaces, and the text of its numbers."""
    file.seek(0)
    filled = ((k, line) for k, line in enumerate(file, start=1) if not line.isspace())
    for number, line in itertools.islice(filled, skipped, None):
        line = line.replace("\t", " ").rstrip(" \n")
        spare = line.count(" ") - dimensions
        *word, text = line.split(" ", max(spare, 0) + 1)
        if spare < 0 or (spare and all(map(numbers.is_number, word[1:]))):
            raise ValueError(
                f"line {number:,} should have a word and {dimensions:,} numbers, but has "
                f"{dimensions + spare:,}. If the file is word2vec's binary one, save it as text"
            )
        yield _Line(number, " ".join(word), text)


def _checked_word(line: _Line, encoding: str) -> str:
    if _UNDECODED.search(line.word):
        raise ValueError(
            f"the word on line {line.number:,} is not {encoding} text. Name the encoding "
            f"(--encoding) or, if the word was cut short, remove that line. {_FEWER}"
        )
    return line.word


def _vectors(lines: list[_Line]) -> np.ndarray:
    try:
        return np.loadtxt([line.numbers for line in lines], comments=None, delimiter=" ", ndmin=2)
    except ValueError:
        if len(lines) > 1:  # One of these raises, and names its line.
            for line in lines:
                _vectors([line])
        (number, word, _) = lines[0]
        raise ValueError(f"line {number:,}, of {word!r}, holds what is not a number") from None
