"""From a file of any format to a table of samples by bins."""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_choice, listing, warn
from bayesda._base.limits import check_memory
from bayesda._files import samples
from bayesda._files.amounts import to_numbers
from bayesda._files.choosing import note, without_repeats
from bayesda._files.documents import holds_documents, read_documents, texts_in
from bayesda._files.filters import filtered
from bayesda._files.layout import Layout, ReadOptions, spelled_out
from bayesda._files.matrices import chosen, read_matrix, right_way_round
from bayesda._files.ranks import at_one_rank
from bayesda._files.sheet import Sheet
from bayesda._files.sheets import read_cells
from bayesda._files.suspects import suspects
from bayesda._files.text import rereadable
from bayesda._study.covariates import from_text
from bayesda._tables.checks import UNPOOLED, WORDS, check_entries, named_rows, wrap
from bayesda._tables.histograms import Histograms
from bayesda._tables.pooling import keep_top


@dataclasses.dataclass(frozen=True)
class Contents:
    """What a file held."""

    values: Histograms
    notes: pd.DataFrame  # about its samples, from the metadata file if there is one
    labels: pd.Series | None
    weights: np.ndarray | None
    left_out: tuple[str, ...]  # columns
    lost_samples: tuple[str, ...]
    filtered: tuple[str, ...]  # bins that were too rare
    account: tuple[str, ...]  # what was recognised and done, a sentence each
    listed: bool  # the file lists only what is not zero, and so may not name every bin

    def note(self, column: str | None) -> pd.Series | None:
        """One column about the samples, as text."""
        return note(self.notes, column, self.values.names) if column else None

    def covariates(self, columns: list[str]) -> dict[str, pd.Series]:
        """Some such columns, as numbers where that is what they hold."""
        return {name: from_text(self.note(name)) for name in columns}

    def describe(self) -> str:
        """One line on what was read."""
        table, held, whole = self.values, 0, True
        for x, _ in table.entries():
            held, whole = held + int(np.count_nonzero(x)), whole and bool(np.all(x == np.rint(x)))
        if table.words:
            return f"{len(table):,} documents × {table.width:,} words"
        kind, share = "counts" if whole else "proportions", 1 - held / len(table) / table.width
        line = f"{len(table):,} samples × {table.width:,} bins of {kind}, {share:.0%} zeros"
        return line + (f"; left out {listing(self.left_out, 12)}" if self.left_out else "")


@spelled_out(ReadOptions)
def read_table(path: PathLike, layout: Layout) -> pd.DataFrame:  # noqa: D417
    """Read a DataFrame of samples by bins, indexed by sample id.

    Columns of text are left out, and listed in ``attrs["left_out"]``. ``attrs["account"]`` says
    what layout was recognised, and what was dropped. Nothing is guessed: an empty cell, a stray
    word or a repeated name is an error that says where it is.

    Args:
        path: Text (compressed too, or ``"-"`` for standard input), Excel, Parquet, ``.npy``,
            ``.npz``, BIOM, ``.qza``, 10x, ``.h5ad``, Matrix Market, svmlight or a UCI bag of words;
            or a folder of text files.
        transpose: Whether the bins are in rows. By default, if its layout, names or sums show it.
            In a format that holds a matrix, it swaps the two axes.
        long: For a table with a line for each sample and bin: its columns of samples, bins and
            amounts, as three names or as ``"sample,taxon,count"``. ``"site+date"`` joins columns.
            ``False`` says that it is no such table. The result has sparse columns.
        id: The column of ids. By default the first, if its name or its cells show ids.
        label: A column of labels, to leave out. ``read_labels`` reads it.
        text: The column of documents, or several. Their words are counted, as a folder's are, and
            the result has sparse columns.
        columns: The bins to keep: names, or a range such as ``"H:TOC"``.
        drop: Bins or else samples to leave out, in the same form, before any check.
        drop_samples: Samples to leave out, even if bins share their names.
        rank: The level to keep or to collapse to: ``"genus"`` and so on, a mothur label, or
            ``"stratified"`` for HUMAnN.
        below_detection: Read ``<0.1``, ``ND`` and the like as half the limit.
        blank_as_zero: Read an empty cell as zero.
        repeats: For repeated names: ``"sum"`` them, ``"number"`` them, or ``"label"`` to number
            the samples and keep their names as the column ``label``.
        metadata: A file that describes the samples, for ``where``.
        where: Keep the samples with ``"column=a,b"`` or ``"column!=a,b"``, or a list of these.
        min_total: Leave out samples whose total is less.
        min_prevalence: Leave out bins found in fewer samples or, below 1, a lesser share of them.
        top: Keep this many of the most abundant bins, and pool the rest.
        sep: The separator of a text file, if it is not found.
        decimal: The decimal mark, ``"."`` or ``","``, where the file leaves it open.
        encoding: The encoding of a text file.
        header: Whether a first row of numbers is a header.
        sheet: The Excel sheet, the array of a ``.npz``, the AnnData layer or ``"raw"``, or the
            10x feature type or genome.
    """
    read = open_table(path, layout)
    table = read.values
    if layout.top is not None:
        check_entries(table, str(path))
        (table,) = keep_top(table, layout.top).parts
    ids = pd.Index(table.ids, name="id")
    if table.words or (read.listed and layout.top is None):
        frame = named_rows(table.cells(), ids, table.names)
    else:
        check_memory(
            8 * len(table) * table.width,
            f"{path} as a DataFrame",
            "Pass top=, or fit the sparse or mapped array itself",
        )
        values = np.require(table.dense(), requirements="W")
        frame = pd.DataFrame(values, ids, list(table.names), copy=False)
    marks = {UNPOOLED: table.unpooled, WORDS: table.words}
    frame.attrs = {"left_out": read.left_out, "account": read.account}
    frame.attrs |= {key: x for key, x in marks.items() if x}
    return frame


def read_labels(path: PathLike, column: str, **options: str) -> pd.Series:
    """One column of a table or a metadata file, as text indexed by sample id.

    ``options`` are ``read_table``'s ``id``, ``long``, ``text``, ``sep``, ``encoding``, ``sheet``
    and ``repeats``. A folder of documents has the column ``"label"``, if it has subfolders.
    """
    notes = _read_notes(path, Layout(label=column, **options))  # type: ignore[arg-type]
    with naming(path):
        return note(notes, column)


def read_square(path: PathLike, encoding: str) -> pd.DataFrame:
    """A matrix of distances, with the samples' ids on both sides."""
    layout = Layout(encoding=encoding, header=True, transpose=False, long=False, as_it_stands=True)
    with naming(path):
        sheet = samples.from_cells(read_cells(path, layout), layout)
    return pd.DataFrame(sheet.values, sheet.ids, sheet.bins)


def open_table(path: PathLike, layout: Layout) -> Contents:
    """``read_table``, with the labels, and without making the values dense."""
    if layout.decimal is not None:
        check_choice("decimal", layout.decimal, (".", ","))
    metadata = None
    if layout.metadata:
        about = Layout(label=layout.label, encoding=layout.encoding, notes=layout.notes)
        metadata = _read_notes(layout.metadata, about)
    with naming(path), rereadable(path) as file:
        if words := holds_documents(file, layout):
            sheet = read_documents(file, layout, metadata)
        elif matrix := read_matrix(file, layout):
            sheet = at_one_rank(chosen(right_way_round(matrix, layout), layout, metadata), layout)
        else:
            sheet = at_one_rank(
                samples.from_cells(read_cells(file, layout), layout, metadata), layout
            )
        sheet, rare = filtered(sheet, layout)
        table = Histograms(sheet.values, tuple(sheet.bins), sheet.notes.index, words=words)
        table, others = wrap(table, "it"), [] if words else sheet.bins
        weights = None
        if layout.weights:
            column = note(sheet.notes, layout.weights, others).to_frame()
            weights = to_numbers(column, layout.decimal)[:, 0]
    picked = bool(layout.columns or layout.model_bins)
    for message in () if words else (*sheet.doubts, *suspects(table, picked=picked)):
        warn(f"{path}: {message}")
    notes = sheet.notes if metadata is None else _joined(metadata, sheet.notes.index, layout)
    label = layout.label or next((name for name in notes if name.lower() == "label"), None)
    with naming(layout.metadata or path):
        labels = note(notes, label, others * (metadata is None)) if label else None
    return Contents(
        table,
        notes,
        labels,
        weights,
        sheet.left_out,
        sheet.lost_samples,
        tuple(rare),
        sheet.account,
        sheet.listed,
    )


def _read_notes(path: PathLike, layout: Layout) -> pd.DataFrame:
    """Every column of a file, indexed by sample id."""
    with naming(path):
        if holds_documents(path, layout):
            notes = texts_in(path, layout)[1].notes
        elif matrix := read_matrix(path, layout):
            notes = matrix.notes
        else:
            notes = samples.notes_in(read_cells(path, layout, all_text=True), layout)
        return without_repeats(Sheet(np.zeros((len(notes), 0)), [], notes), layout).notes


def _joined(metadata: pd.DataFrame, ids: pd.Index, layout: Layout) -> pd.DataFrame:
    missing = ids.difference(metadata.index, sort=False)
    if len(missing) == len(ids):
        raise ValueError(
            f"{layout.metadata} has the ids {listing(metadata.index, 3)}, and none of the table's, "
            f"{listing(ids, 3)}"
        )
    if len(missing):
        warn(f"{layout.metadata} has no row for the samples {listing(missing)}; they get no label")
    return metadata.astype(object).reindex(ids, fill_value="")


@contextlib.contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name in any error about it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).removeprefix('it: ')}") from None
