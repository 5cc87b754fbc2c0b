"""Count the words of documents: the text files in a folder, or the cells of a column."""

import dataclasses
import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.errors import counted
from bayesda._base.limits import MAX_WIDE_BINS
from bayesda._files import columns
from bayesda._files.cells import read_cells
from bayesda._files.delimited_text import open_text
from bayesda._files.layout import Layout, format_of
from bayesda._files.selection import choose, lost, without_repeats
from bayesda._files.sheet import Sheet
from bayesda._tables.words import FUNCTION_WORDS, count_words, stop_list, tokeniser

_SUFFIXES = ("", ".txt", ".text", ".md", ".rst")


def holds_documents(path: PathLike, layout: Layout) -> bool:
    """Return whether a path is to be read as documents. A folder with a matrix is 10x's."""
    return not any(Path(path).glob("*.mtx*")) if Path(path).is_dir() else bool(layout.text)


def read_documents(path: PathLike, layout: Layout, metadata: pd.DataFrame | None) -> Sheet:
    """Return a row for each document that has a word, and a bin for each word."""
    texts, found = texts_in(path, layout)
    choice = choose(
        found.notes, [], dataclasses.replace(layout, columns=(), lenient=True), metadata
    )
    kept = found.with_rows(choice.rows).saying(*choice.remarks)
    # A model's vocabulary is applied later, so that the share of the words that it lacks is told.
    most = None if layout.model_bins or layout.as_it_stands else MAX_WIDE_BINS
    words_of = tokeniser(layout.stop_words, layout.record, layout.model_bins)
    counts, words = count_words(itertools.compress(texts, choice.rows), words_of, most)
    said = f"Counted the words, apart from bare numbers{_on_stop_words(layout)}"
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


def _on_stop_words(layout: Layout) -> str:
    """Return the end of a sentence, which says what else was not counted."""
    stop_words = stop_list(layout.stop_words)
    if stop_words == FUNCTION_WORDS:
        return " and English function words (stop_words=, --stop-words)"
    return f" and {counted(len(stop_words), 'stop word')}" if stop_words else ""


def texts_in(path: PathLike, layout: Layout) -> tuple[Iterable[str], Sheet]:
    """Return the documents, and a sheet with no bins that describes them. Files are read lazily."""
    if Path(path).is_dir():
        return _in_folder(Path(path), layout.encoding)
    cells = read_cells(path, layout, all_text=True).cells
    names = list(cells.columns)
    chosen = [columns.locate(names, x) for x in columns.select(names, layout.text)]
    texts = map(" ".join, zip(*(columns.as_text(cells.iloc[:, k]) for k in chosen), strict=True))
    spoken_for = {*layout.roles, *(names[k].lower() for k in chosen)}
    at = columns.locate(names, layout.id) if layout.id else columns.find_id(cells, spoken_for)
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
    remarks = (lost(passed_over, "not named as plain text", "file"),) if others else ()
    return map(read, files), Sheet(np.zeros((len(files), 0)), [], notes, remarks=remarks)
