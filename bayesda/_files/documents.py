"""Count the words of documents: the text files in a folder, or the cells of a column."""

import contextlib
import csv
import dataclasses
import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing
from bayesda._base.limits import MAX_WIDE_BINS
from bayesda._files import columns
from bayesda._files.choosing import choose, lost, without_repeats
from bayesda._files.layout import Layout, format_of
from bayesda._files.sheet import Sheet
from bayesda._files.sheets import NOT_TEXT, read_cells
from bayesda._files.text import open_text, separator

_WORD = r"(?u)\b[^\W\d_]{2,}\b"  # two or more letters
_SUFFIXES = ("", ".txt", ".text", ".md", ".rst")
# The header is looked for within this many lines.
_HEADER_LINES = 200


def holds_documents(path: PathLike, layout: Layout) -> bool:
    """Return whether a path is to be read as documents. A folder with a matrix is 10x's."""
    return not any(Path(path).glob("*.mtx*")) if Path(path).is_dir() else bool(layout.text)


def read_documents(path: PathLike, layout: Layout, metadata: pd.DataFrame | None) -> Sheet:
    """Return a row for each document that has a word, and a bin for each word."""
    texts, found = texts_in(path, layout)
    choice = choose(
        found.notes, [], dataclasses.replace(layout, columns=(), lenient=True), metadata
    )
    kept = found.with_rows(choice.rows).saying(*choice.account)
    # A model's vocabulary is applied later, so that the share of the words that it lacks is told.
    most = None if layout.model_bins else MAX_WIDE_BINS
    counts, words = count_words(itertools.compress(texts, choice.rows), most)
    said = "Counted words of two or more letters, in lower case, less English stop words"
    if len(words) == most:
        said += f", and kept the {MAX_WIDE_BINS:,} commonest"
    sheet = dataclasses.replace(kept, values=counts, bins=words).saying(said)
    of_words = choose(found.notes, words, dataclasses.replace(layout, where=()), None)
    is_role = pd.Index(words).isin(layout.roles)  # A column's name, such as 'label', is a word too.
    is_wanted = of_words.bins | (is_role & ~pd.Index(words).isin(of_words.dropped))
    choice = dataclasses.replace(choice, picked=of_words.picked, dropped=of_words.dropped)
    sheet = choice.noted_on(sheet).with_bins(is_wanted)
    known = pd.Index(sheet.bins).isin(layout.model_bins or words)
    blank = sheet.values @ known == 0
    if blank.any():
        why = "with no word that the model knows" if layout.model_bins else "with no word"
        sheet = sheet.with_rows(~blank).saying(lost(sheet.notes.index[blank], why, "document"))
    return without_repeats(sheet, layout)


def count_words(
    texts: Iterable[str], most: int | None = None
) -> tuple[sparse.csr_array, list[str]]:
    """Return each text's counts of words, and the words, of which at most ``most`` are kept."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(token_pattern=_WORD, stop_words="english", max_features=most)
    try:
        counts = counter.fit_transform(unicodedata.normalize("NFC", text) for text in texts)
    except ValueError as error:
        if "empty vocabulary" not in str(error):
            raise
        raise ValueError("it holds no words, apart from stop words such as 'the'") from None
    return sparse.csr_array(counts), counter.get_feature_names_out().tolist()


def texts_in(path: PathLike, layout: Layout) -> tuple[Iterable[str], Sheet]:
    """Return the documents, and a sheet with no bins that describes them. Files are read lazily."""
    if Path(path).is_dir():
        return _in_folder(Path(path), layout.encoding)
    if format_of(path) in NOT_TEXT:
        cells = read_cells(path, layout, all_text=True).cells
    else:
        cells = _cells_of_text(path, layout)
    names = list(cells.columns)
    chosen = [columns.locate(names, x) for x in columns.select(names, layout.text)]
    texts = map(" ".join, zip(*(columns.as_text(cells.iloc[:, k]) for k in chosen), strict=True))
    spoken_for = {*layout.roles, *(names[k].lower() for k in chosen)}
    found = columns.find_id(cells, spoken_for)
    at = columns.chosen_id(names, found, layout.id, "id" in layout.remembered)
    ids = map(str, range(len(cells))) if at is None else columns.as_text(cells.iloc[:, at])
    notes = cells.iloc[:, [k for k in range(len(names)) if k not in (at, *chosen)]]
    index = pd.Index(list(ids), name=None if at is None else names[at])
    return texts, Sheet(np.zeros((len(cells), 0)), [], notes.set_axis(index))


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the paths from a folder to its documents, and to its other visible files."""
    documents, others = [], []
    for path in sorted(x.relative_to(folder) for x in folder.rglob("*") if x.is_file()):
        if any(part.startswith((".", "__MACOSX")) for part in path.parts):
            continue
        if format_of(path) in _SUFFIXES or format_of(path)[1:].isdecimal():
            documents.append(path)
        else:
            others.append(path)
    return documents, others


def _in_folder(folder: Path, encoding: str) -> tuple[Iterable[str], Sheet]:
    """Read a folder. A file's id is its path, and its label is the first folder on that path."""

    def read(name: Path) -> str:
        try:
            with open_text(folder / name, encoding) as file:
                return file.read()
        except ValueError as error:
            raise ValueError(f"{name.as_posix()}: {error}") from None

    files, others = files_in(folder)
    if not files:
        raise ValueError(
            f"it is a folder with neither text files ({', '.join(_SUFFIXES[1:])}, or no suffix) "
            "nor a 10x matrix.mtx"
        )
    notes = pd.DataFrame(index=[x.as_posix() for x in files])
    labels = [x.parts[0] if len(x.parts) > 1 else "" for x in files]
    if any(labels):
        notes["label"] = labels
    passed_over = [x.as_posix() for x in others]
    account = (lost(passed_over, "not named as plain text", "file"),) if others else ()
    return map(read, files), Sheet(np.zeros((len(files), 0)), [], notes, account=account)


def _cells_of_text(path: PathLike, layout: Layout) -> pd.DataFrame:
    """Read a text table that has a column of documents.

    Prose holds every separator, so the header is taken to be the line that names that column.
    """
    with open_text(path, layout.encoding) as file:
        lines = file.readlines()
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    separators = "\t,;|" if format_of(path) == ".tsv" else ",\t;|"  # a tie goes to the first
    if layout.sep:
        separators = separator(layout.sep) + (separators if "sep" in layout.remembered else "")
    limit = csv.field_size_limit(2**31 - 1)
    try:
        at, sep, names = _header(lines[:_HEADER_LINES], separators, layout.text)
        rows = _rows(lines, at + 1, sep, len(names))
    finally:
        csv.field_size_limit(limit)
    if not rows:
        raise ValueError("it has no rows")
    return columns.trim(pd.DataFrame(rows, columns=names, dtype=object))


def _header(
    lines: Sequence[str], separators: str, wanted: str | Sequence[str]
) -> tuple[int, str, list[str]]:
    """Return the number, the separator and the names of the first line that names the columns."""
    headers = []
    for at, line in enumerate(lines):
        cuts = {x: next(csv.reader([line], delimiter=x, skipinitialspace=True)) for x in separators}
        sep = max(cuts, key=lambda x: len(cuts[x]))
        names = [name.strip() for name in cuts[sep]]
        headers.append(names)
        if all(columns.meant(names, x) for x in columns.parts(names, wanted)):
            return at, sep, names
    if not headers:
        raise ValueError("it is empty")
    first = next((x for x in headers if sum(map(bool, x)) > 1), headers[0])
    raise ValueError(
        f"it has no column {listing(columns.parts([], wanted))}; its columns seem to be "
        + listing((x[:40] for x in first), 12)
    )


def _rows(lines: Sequence[str], first: int, sep: str, width: int) -> list[list[str]]:
    """Split the lines below the header into cells.

    Quoting is strict, since a stray quotation mark would swallow the rows below it. But programs
    that write tabs often quote nothing, so with tabs such a mark is taken as text.
    """
    for mark in ('"', None)[: 1 + (sep == "\t")]:
        reader = csv.reader(lines[first:], delimiter=sep, quotechar=mark, strict=True)
        rows = []
        line = first + 1
        with contextlib.suppress(csv.Error):
            for row in reader:
                if any(x.strip() for x in row[width:]):
                    raise ValueError(
                        f"line {line} has {len(row)} cells, where the header has {width}. A text "
                        f"that holds {sep!r} has to be in quotation marks"
                    )
                rows.append((row + [""] * width)[:width])
                line = first + reader.line_num + 1
            return rows
    raise ValueError(
        f"a quotation mark on line {line} is never closed, or is followed by more text"
    )
