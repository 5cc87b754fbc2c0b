"""Read the text formats that list a sparse matrix's cells. Each is recognised by how it starts."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.limits import MAX_POINTS
from bayesda._files import tenx
from bayesda._files.layout import Layout, format_of
from bayesda._files.sheet import Sheet, unnamed
from bayesda._files.text import open_bytes, open_text

_NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_SVMLIGHT = (".svmlight", ".svm", ".libsvm", ".ldac", ".lda-c")


def read_listing(path: Path, layout: Layout) -> Sheet | None:
    """Read a file in one of these formats, or return ``None`` if it is in none of them."""
    if format_of(path) in _SVMLIGHT:
        return _svmlight(path, layout)
    with open_text(path, layout.encoding) as file:
        start = file.read(2**14).lstrip()
    reader = next((y for x, y in _FORMATS.items() if re.match(x, start, re.I)), None)
    return reader(path, layout) if reader else None


def _svmlight(path: Path, layout: Layout) -> Sheet:
    """Read lines of a label and then ``bin:amount`` pairs. The bins keep the file's numbers."""
    from sklearn.datasets import load_svmlight_file

    with open_text(path, layout.encoding) as file:
        if all(_is_lda_c(line.split()) for line in file):
            file.seek(0)
            return _lda_c(file, path, layout)
    try:
        with open_bytes(path) as raw:
            values, labels = load_svmlight_file(raw, multilabel=True, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"it is not a readable svmlight or LDA-C file ({error})") from None
    sheet = _numbered(sparse.csr_array(values), first=int(values.indices.min(initial=1) > 0))
    sheet.notes["label"] = ["|".join(f"{x:.15g}" for x in label) for label in labels]
    return sheet.saying("Recognised svmlight")


def _is_lda_c(fields: list[str]) -> bool:
    """Return whether a line starts with the number of its pairs, where svmlight has a label."""
    return not fields or fields[0] == str(len(fields) - 1)


def _lda_c(file: IO[str], path: Path, layout: Layout) -> Sheet:
    """Read LDA-C, whose ``word:count`` pairs are in any order. Words are numbered from 0."""
    rows = []
    for number, line in enumerate(file, start=1):
        try:
            pairs = [pair.split(":") for pair in line.split()[1:]]
            row = np.array([(int(word), float(count)) for word, count in pairs]).reshape(-1, 2)
        except ValueError:
            raise ValueError(f"line {number} of this LDA-C file is not word:count pairs") from None
        rows += [row] if line.strip() else []
    if not any(map(len, rows)):
        raise ValueError("it has no rows")
    words, counts = np.concatenate(rows).T
    documents = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    # A model that was fitted without the names goes on by the numbers.
    names = None if "".join(layout.model_bins[:2]).isdecimal() else _vocabulary(path, layout)
    width = max(int(words.max()) + 1, len(names[1]) if names else 0)
    values = sparse.coo_array((counts, (documents, words.astype(int))), (len(rows), width))
    sheet = _numbered(values, first=int(words.min() > 0 and not names)).saying("Recognised LDA-C")
    return _named(sheet, *names) if names else sheet


def _uci(path: Path, layout: Layout) -> Sheet:
    """Read a UCI bag of words.

    Three lines count the documents, the words and the entries. Each further line holds a document,
    a word and a count. Documents and words are numbered from 1.
    """
    with open_text(path, layout.encoding) as file:
        lines = filter(None, (x.strip() for x in iter(file.readline, "")))
        rows, width, count = (int(next(lines)) for _ in range(3))
        try:
            cells = pd.read_csv(file, sep=r"\s+", header=None, dtype={0: int, 1: int, 2: float})
            if cells.shape != (count, 3):
                raise ValueError(f"it promises {count:,} entries, and has {len(cells):,}")
            values = sparse.coo_array((cells[2], (cells[0] - 1, cells[1])), (rows, width + 1))
            if cells[1].min() < 1:
                raise ValueError("its words' numbers must start at 1")
        except ValueError as error:
            raise ValueError(f"it is not a whole UCI bag of words ({error})") from None
    sheet = _numbered(values, first=1).saying("Recognised a UCI bag of words")
    names = _vocabulary(path, layout)
    return _named(sheet, *names) if names else sheet


def _numbered(values: sparse.sparray, *, first: int) -> Sheet:
    """Name the bins by their numbers. A file whose ``first`` bin is 1 has no column 0."""
    if values.shape[1] > MAX_POINTS + first:
        raise ValueError(f"it has {values.shape[1]:,} bins, past the limit of {MAX_POINTS:,}")
    sheet = unnamed(values, listed=True)
    return dataclasses.replace(sheet, values=values.tocsr()[:, first:], bins=sheet.bins[first:])


def vocabularies_beside(path: Path) -> list[Path]:
    """Return the paths at which a file's list of words may be.

    UCI has ``vocab.NAME.txt`` beside ``docword.NAME.txt``, and gensim has ``NAME.vocab``.
    """
    plain = path.name.removesuffix(".gz")
    names = (
        f"{plain}.vocab",
        plain.replace("docword", "vocab"),
        path.name.replace("docword", "vocab"),
    )
    return [path.with_name(x) for x in names if x not in (plain, path.name)]


def _vocabulary(path: Path, layout: Layout) -> tuple[str, list[str]] | None:
    """Return the name of the file of words that is beside another, and its words."""
    vocabulary = next(filter(Path.is_file, vocabularies_beside(path)), None)
    if vocabulary is None:
        return None
    with open_text(vocabulary, layout.encoding) as file:
        return vocabulary.name, file.read().rstrip("\n").split("\n")


def _named(sheet: Sheet, source: str, words: list[str]) -> Sheet:
    if len(words) != len(sheet.bins):
        raise ValueError(f"it has {len(sheet.bins):,} bins, and {source} has {len(words):,}")
    return dataclasses.replace(sheet, bins=words).saying(f"Took the bins' names from {source}")


def _mothur(path: Path, layout: Layout) -> Sheet:
    """Read mothur's compressed count table.

    The second line numbers the groups. Each row has a name, a total, and then ``group,count``
    pairs.
    """
    with open_text(path, layout.encoding) as file:
        lines = filter(None, map(str.split, file))
        _, numbered, *_ = next(lines), next(lines, []), next(lines, [])
        groups = dict(x.lstrip("#").partition(",")[::2] for x in numbered)
        row_of = {x: k for k, x in enumerate(groups)}
        bins = list[str]()
        cells = []
        for name, *rest in lines:
            pairs = [x.partition(",")[::2] for x in rest[1:]]
            is_sound = all(x in row_of and y.isdecimal() for x, y in pairs)
            if not is_sound or rest[:1] != [str(sum(int(y) for _, y in pairs))]:
                raise ValueError(
                    f"the counts of {name!r} are damaged, or do not add up to its total"
                )
            cells += [(row_of[x], len(bins), int(y)) for x, y in pairs]
            bins.append(name)
    if not cells:
        raise ValueError("it has no rows")
    i, j, counts = np.transpose(cells)
    values = sparse.csr_array((counts, (i, j)), (len(groups), len(bins)))
    sheet = Sheet(values, bins, pd.DataFrame(index=list(groups.values())))
    return sheet.saying("Recognised a compressed mothur count table")


_LABELS = rf"{_NUMBER}(?:,{_NUMBER})*(?: +qid:\d+)?"
_FORMATS: dict[str, Callable[[Path, Layout], Sheet]] = {
    r"%%MatrixMarket": tenx.matrix_market,
    r"#compressed format": _mothur,
    r"(?:\d+[ \t]*\n){3}\d+[ \t]+\d+[ \t]+\d": _uci,
    rf"(?:#.*\n|{_NUMBER} *\n)*{_LABELS}(?: +\d+:[-+\d.e]+)+(?:[ \d:]*$| *[#\n])": _svmlight,
}
