"""Read a ground cost from a file: a matrix, coordinates or word vectors."""

import codecs
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.atomic import PathLike
from bayesda._base.errors import counted, listing
from bayesda._base.limits import MAX_POINTS, check_memory
from bayesda._base.progress import track
from bayesda._files import amounts, columns, numbers, questions
from bayesda._files.cells import NOT_TEXT, read_cells
from bayesda._files.delimited_text import Cells, open_bytes, open_text
from bayesda._files.layout import (
    HEADER_IN_DOUBT,
    Layout,
    format_of,
    kind_of_cells,
    kind_of_matrix,
    refuse_unused,
)
from bayesda._files.matrix_formats import read_matrix
from bayesda._files.name_patterns import TOTAL
from bayesda._files.reader import naming

# Read a ground cost: a square table of costs between bins, or a table of their coordinates.

_FORBIDDEN = ("inf", "+inf", "infinity")
_TREE = re.compile(rb"\s*(?:\[[^]]*\]\s*)*(?:\(.*:|#NEXUS)", re.I | re.S)
_BLANKS = ("", "na", "nan", "-", "–", "—", "*")


def read_costs(
    path: PathLike, layout: Layout, *, square: bool, mirror: bool | None = None
) -> pd.DataFrame:
    """Read a table with a row for each bin, indexed by name. The numbers may be negative."""
    with naming(path):
        _refuse_trees(path)
        sheet = read_matrix(path, layout)
        if sheet:
            if sparse.issparse(sheet.values):
                raise ValueError("it is sparse, so its missing entries would count as zero")
            refuse_unused(layout, [kind_of_matrix(sheet.takes)])
            table = pd.DataFrame(sheet.values, sheet.ids, sheet.bins)
        else:
            refuse_unused(layout, [kind_of_cells(path)])
            is_text = square and format_of(path) not in NOT_TEXT
            phylip = _phylip(path, layout) if is_text else None
            table = _from_cells(path, layout, square) if phylip is None else phylip
        if len(table) > 2 and TOTAL.fullmatch(str(table.index[-1])):
            raise ValueError(f"its last row is {table.index[-1]!r}. Delete it, or else rename it")
        if square and len(table) != table.shape[1]:
            raise ValueError(
                f"it has {len(table):,} rows and {table.shape[1]:,} columns of numbers, so it is "
                "no square table of costs. If the rows are points, pass --coordinates"
            )
        if not table.shape[1]:
            raise ValueError(
                "it has no columns of numbers. Name its separator (--sep) or, for what GloVe, "
                "word2vec and fastText write, pass --word-vectors"
            )
        return _mirrored(table, mirror) if square else table


def _refuse_trees(path: PathLike) -> None:
    if Path(path).is_file():
        with open_bytes(path) as file:
            start = file.read(10_000).removeprefix(codecs.BOM_UTF8)
        if format_of(path) == ".qza" or _TREE.match(start):
            raise ValueError("it seems to be a tree. If so, pass --tree")


def _mirrored(table: pd.DataFrame, mirror: bool | None) -> pd.DataFrame:
    """Fill a triangle of zeros from the other one, if the user says that it stands for that."""
    values = table.to_numpy(float)
    lower, upper = np.tril(values, -1).any(), np.triu(values, 1).any()
    if lower == upper or list(table.index) != list(table.columns):
        if mirror:
            raise ValueError("--mirror cannot apply, because neither triangle is written as zeros")
        return table
    if mirror is None:
        side = "above" if lower else "below"
        what = f"It may be half of a table, since all is zero {side} its diagonal"
        answers = "If it is, pass --mirror", "If those moves are free, pass --no-mirror"
        questions.ask([questions.Question(what, answers)])
    return table + (values - np.diag(values.diagonal())).T if mirror else table


def _phylip(path: PathLike, layout: Layout) -> pd.DataFrame | None:
    """Read PHYLIP's layout, or return ``None`` if the file has another.

    The first line holds the number of rows. Each row is a name, and then all its distances or those
    on one side of the diagonal. A row may run over several lines.
    """
    with open_text(path, layout.encoding) as file:
        unread = (line.rstrip() for line in file if line.strip())
        first = next(unread, "")
        if not first.strip().isdecimal():
            return None
        lines = list(unread)
    if not lines:
        return None
    count = int(first)
    # Spaces end a name, or else tabs do, or else it is ten characters long.
    for cut in (str.split, _at_tabs, _after_ten):
        fields = np.array([field for line in lines for field in cut(line)], object)
        diagonal, left_over = divmod(len(fields) - count * (count + 1) // 2, max(count, 1))
        if len(fields) == count * (count + 1):
            given = np.ones((count, count), bool)
        elif diagonal in (0, 1) and not left_over:
            given = np.tri(count, k=diagonal - 1, dtype=bool)
            given = given if len(cut(lines[0])) == 1 + diagonal else given.T
        else:
            continue
        is_name = np.zeros(len(fields), bool)
        is_name[np.arange(count) + np.append(0, given.sum(axis=1).cumsum()[:-1])] = True
        if all(map(_is_cost, set(fields[~is_name]))):
            cells = np.full((count, count), "", object)
            cells[given] = fields[~is_name]
            ids = list(fields[is_name])
            read = Cells(pd.DataFrame(cells, columns=ids), None)
            values = _to_numbers(read, ids, layout, square=True)
            if values.diagonal().any():  # Then part of a name has been taken for a distance.
                continue
            if (values < 0).any():
                i, j = np.argwhere(values < 0)[0]
                raise ValueError(
                    f"the distance from {ids[i]!r} to {ids[j]!r} is {values[i, j]:g}, by which "
                    "PHYLIP means that it could not be estimated. Give one, or leave a row out"
                )
            return pd.DataFrame(values, ids, ids)
    raise ValueError(
        f"its first line says that it has {count:,} rows, as in PHYLIP, but the rest is not so "
        "many names, each with a whole row of numbers or its part of a triangle, and with zeros "
        "on any diagonal"
    )


def _at_tabs(line: str) -> list[str]:
    return [field.strip() for field in line.strip().split("\t")]


def _after_ten(line: str) -> list[str]:
    return line.split() if line[0].isspace() else [line[:10].strip(), *line[10:].split()]


def _from_cells(path: PathLike, layout: Layout, square: bool) -> pd.DataFrame:
    """Read the names from the first column. A square table may have them only in its header."""
    read = read_cells(path, layout)
    cells = read.cells
    if not square and layout.header is None and any(map(numbers.is_number, cells.columns[1:])):
        counted = [[str(k + first) for k in range(cells.shape[1] - 1)] for first in (0, 1)]
        if list(cells.columns[1:]) not in counted:
            raise ValueError(HEADER_IN_DOUBT)
    first = columns.as_text(cells.iloc[:, 0])
    if square and len(cells) == cells.shape[1] and first[first != ""].map(_is_cost).all():
        ids, names = (list(cells.columns),) * 2
    else:
        ids, cells = list(first), cells.iloc[:, 1:]
        names = list(cells.columns)
        if not square and columns.find_id(pd.DataFrame({first.name: first}), ()) is None:
            raise ValueError(
                f"its first column, which starts {listing(ids, 3)}, must name the bins. If those "
                "are their names, call the column 'id'"
            )
    if layout.header is False:
        ids = list(map(str, range(len(cells)))) if ids is names else ids
        names = ids if len(ids) == len(names) else names
    return pd.DataFrame(_to_numbers(read._replace(cells=cells), ids, layout, square), ids, names)


def _is_cost(cell: str) -> bool:
    return numbers.is_number(cell) or cell.lower() in _FORBIDDEN


def _to_numbers(read: Cells, ids: list[str], layout: Layout, square: bool) -> np.ndarray:
    cells = read.cells
    values = amounts.convert(
        cells, amounts.mark_of(cells, layout.decimal, read.decimal_points)
    ).values
    is_blank = np.isnan(values)
    for k in np.flatnonzero(is_blank.any(axis=0)):
        text = columns.as_text(cells.iloc[:, k]).str.lower()
        values[text.isin(_FORBIDDEN), k] = np.inf
        is_blank[:, k] = text.isin(_BLANKS)
    header = list(cells.columns)
    if square and len(header) == len(ids) and (header == ids or set(header) != set(ids)):
        _fill_triangle(values, is_blank)
    if np.isnan(values).any():
        row, k = np.argwhere(np.isnan(values))[0]
        cell = columns.as_text(cells.iloc[:, k]).iloc[row]
        raise ValueError(
            f"the cell of bin {ids[row]!r}, column {cells.columns[k]!r} "
            + (f"holds {cell!r}, which is not a number" if cell else "is empty")
        )
    return values


def _fill_triangle(values: np.ndarray, is_blank: np.ndarray) -> None:
    """If all on one side of the diagonal is left blank, copy the other side there."""
    below = np.tri(len(values), k=-1, dtype=bool)
    for side in (below, below.T):
        if side.any() and is_blank[side].all():
            values[side] = values.T[side]
            values[np.diag(is_blank.diagonal())] = 0


# Read word vectors as GloVe, word2vec and fastText write them, with a line for each word.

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
    remarks = []
    if wanted is not None:
        missing = sorted(wanted.difference(word.lower() for word in words))
        remarks.append(f"Kept {len(words):,} of its {count:,} words")
        if missing:
            remarks.append(f"It lacks {len(missing):,} of the table's: {listing(missing)}")
    repeats = vectors.index.duplicated()
    if repeats.any():
        again = vectors.index[repeats].unique()
        remarks.append(
            f"Kept the first of {counted(len(again), 'repeated word')}: {listing(again)}"
        )
        vectors = vectors[~repeats]
    return vectors, remarks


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
