"""Read a file of any format as a table of samples by bins."""

import contextlib
import dataclasses
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.compression import undamaged
from bayesda._base.errors import listing, warn
from bayesda._base.limits import check_memory
from bayesda._files import (
    amounts,
    columns,
    layout_checks,
    matrix_formats,
    questions,
    remembered_options,
    samples,
)
from bayesda._files.cells import read_cells
from bayesda._files.delimited_text import rereadable
from bayesda._files.documents import files_in, holds_documents, read_documents, texts_in
from bayesda._files.layout import (
    FileKind,
    Layout,
    ReadOptions,
    format_of,
    kind_of_cells,
    kind_of_documents,
    kind_of_matrix,
    refuse_unused,
    spelled_out,
)
from bayesda._files.matrix_formats import chosen, read_matrix, right_way_round, vocabularies_beside
from bayesda._files.selection import filtered, note, without_repeats
from bayesda._files.sheet import Sheet
from bayesda._files.taxonomy import (
    at_one_rank,
    names_by_taxa,
    on_unplaced,
    read_taxonomy,
    with_lineages,
)
from bayesda._files.tool_layouts import CATEGORIES
from bayesda._study.covariates import from_text
from bayesda._tables.checks import READING, UNPOOLED, WORD, check_entries, named_rows, wrap
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import is_categorical
from bayesda._tables.matching import are_row_numbers
from bayesda._tables.pooling import keep_top
from bayesda._tables.table import parts_of

_FOR_LABELS = ("id", "long", "text", "sep", "encoding", "header", "sheet", "repeats")


@dataclasses.dataclass(frozen=True)
class Contents:
    """What a file held, and how it was read."""

    values: Histograms
    notes: pd.DataFrame  # as text or declared categories; from the metadata, if there is any
    labels: pd.Series | None
    weights: np.ndarray | None
    left_out: tuple[str, ...]  # columns
    lost_samples: tuple[str, ...]
    filtered: tuple[str, ...]  # bins that were too rare
    remarks: tuple[str, ...]  # what was recognised and done, a sentence each
    listed: bool  # the file lists only what is not zero, and so may not name every bin
    kind: FileKind
    decimal: str  # the mark of the numbers in ``notes``

    def note(self, column: str | None) -> pd.Series | None:
        """Return one of the columns that describe the samples."""
        if not column:
            return None
        return self.notes.iloc[:, columns.locate(list(self.notes), column, self.values.names)]

    def covariates(self, columns: list[str]) -> dict[str, pd.Series]:
        """Return some columns about the samples, as numbers where they hold numbers."""
        return {name: from_text(self.note(name), self.decimal) for name in columns}

    def describe(self) -> str:
        """Say in one line what was read."""
        table, held, whole = self.values, 0, True
        for x, _ in table.entries():
            held = held + int(np.count_nonzero(x))
            whole = whole and bool(np.all(x == np.rint(x)))
        if table.words:
            return f"{len(table):,} documents × {table.width:,} words"
        kind = "counts" if whole else "proportions"
        share = 1 - held / len(table) / table.width
        line = f"{len(table):,} samples × {table.width:,} bins of {kind}, {share:.0%} zeros"
        return line + (f"; left out {listing(self.left_out, 12)}" if self.left_out else "")


@spelled_out(ReadOptions)
def read_table(path: PathLike, layout: Layout) -> pd.DataFrame:  # noqa: D417
    """Read a DataFrame of samples by bins, indexed by sample id.

    Columns of text are left out, and listed in ``attrs["left_out"]``. What else was recognised and
    done is printed on standard error, and kept in ``attrs["account"]``. Nothing is guessed. If
    names suggest that a column is a total, or that the bins are in rows, an error asks, and gives
    the options for each answer. An empty cell, a stray word or a repeated name is an error too.

    The other options are keywords, which docs/options.md lists. Several names may be given as a
    list, and ``long=False`` says that the table is not a long one. Long tables and documents give
    sparse columns.

    Args:
        path: Text (compressed too, or ``"-"`` for standard input), Excel, Parquet, ``.npy``,
            ``.npz``, BIOM, ``.qza``, 10x, ``.h5ad``, Matrix Market, svmlight or a UCI bag of words;
            or a folder of text files.
        top: Keep this many of the most abundant bins, and pool the rest.
        quiet: Do not print what was recognised and done.

    Returns:
        A DataFrame of shape (samples, N), with a column for each of the N bins.

    Examples:
        >>> import bayesda
        >>> with open("soil.csv", "w") as file:
        ...     print("sample,site,clay,sand", file=file)
        ...     print("A,hill,20.5,79.5", file=file)
        ...     print("B,bog,61,39", file=file)
        >>> table = bayesda.read_table("soil.csv", quiet=True)
        >>> table.to_dict("index")
        {'A': {'clay': 20.5, 'sand': 79.5}, 'B': {'clay': 61.0, 'sand': 39.0}}
    """
    read = open_table(path, layout)
    with naming(path):
        refuse_unused(layout, [read.kind])
    if read.remarks and not layout.quiet:
        print(f"bayesda: {path}: {'. '.join(read.remarks)}", file=sys.stderr)
    table = read.values
    if layout.top is not None:
        check_entries(table, str(path))
        (table,) = parts_of(keep_top(table, layout.top))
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
    frame.columns.name = WORD if table.words else None
    record = table.reading.to_json() if table.reading else None
    marks = {UNPOOLED: table.unpooled, READING: record}
    frame.attrs = {"left_out": read.left_out, "account": read.remarks}
    frame.attrs |= {key: x for key, x in marks.items() if x}
    return frame


def read_labels(path: PathLike, column: str, **options: str) -> pd.Series:
    """Read one column of a table or of a metadata file, as text indexed by sample id.

    ``options`` are ``read_table``'s ``id``, ``long``, ``text``, ``sep``, ``encoding``, ``header``,
    ``sheet`` and ``repeats``. A folder of documents has the column ``"label"``, if it has
    subfolders.

    Examples:
        >>> import bayesda
        >>> with open("metadata.csv", "w") as file:
        ...     print("sample,site", file=file)
        ...     print("A,hill", file=file)
        ...     print("B,bog", file=file)
        >>> bayesda.read_labels("metadata.csv", "site").to_dict()
        {'A': 'hill', 'B': 'bog'}
    """
    unknown = [name for name in options if name not in _FOR_LABELS]
    if unknown:
        known = ", ".join(_FOR_LABELS)
        raise ValueError(f"read_labels has no option {unknown[0]!r}; it takes {known}")
    given = {name: value for name, value in options.items() if value is not None}
    layout = Layout(label=column, **given)  # type: ignore[arg-type]
    notes = _read_notes(path, layout).rename_axis(None)
    with naming(path):
        sheet = without_repeats(Sheet(np.zeros((len(notes), 0)), [], notes), layout)
        return note(sheet.notes, column)


def read_square(path: PathLike, encoding: str) -> pd.DataFrame:
    """Read a matrix of distances, which has the samples' ids on both sides."""
    layout = Layout(encoding=encoding, header=True, transpose=False, long=False, as_it_stands=True)
    with naming(path):
        sheet = samples.from_cells(read_cells(path, layout), layout)
    return pd.DataFrame(sheet.values, sheet.ids, sheet.bins)


def open_table(path: PathLike, layout: Layout) -> Contents:
    """Read a file as ``read_table`` does, but keep its labels, and do not make it dense."""
    metadata = None
    if layout.metadata:
        metadata = _read_notes(layout.metadata, _for_metadata(layout))
    taxonomy = None
    if layout.taxonomy:
        with naming(layout.taxonomy), rereadable(layout.taxonomy) as file:
            taxonomy = read_taxonomy(file, _for_metadata(layout).encoding)
    with naming(path), rereadable(path) as file:
        layout = remembered_options.fitted_to(file, layout)
        sheet, kind = _read_sheet(file, layout, metadata)
        if taxonomy is not None:
            sheet = with_lineages(sheet, taxonomy, str(layout.taxonomy))
        # Bins that are not collapsed to a rank carry their lineages in their names.
        names_taxa = layout.keeps_tips or (taxonomy is not None and layout.rank is None)
        if not (names_taxa or kind.holds_documents):
            sheet = at_one_rank(sheet, layout)
        sheet = sheet.saying(*on_unplaced(sheet))
        layout_checks.check_kept(sheet, layout)
        if not kind.holds_documents:
            questions.ask(layout_checks.questions_on(sheet, layout))
        named = names_by_taxa(sheet) if names_taxa else {}
        sheet, rare = filtered(sheet, layout)
        words = kind.holds_documents
        record = remembered_options.record_of(path, layout, kind, sheet, rare)
        ids = sheet.notes.index.rename(None)
        bins = tuple(named.get(bin, bin) for bin in sheet.bins)
        table = wrap(Histograms(sheet.values, bins, ids, words=words), "it")
        has_no_names = layout.header is False or format_of(path) in (".npy", ".npz")
        if has_no_names and are_row_numbers(bins) and set(layout.model_bins or bins) == set(bins):
            table = dataclasses.replace(table, bins=None)

    declared = sheet.categories if metadata is None else metadata.attrs.get(CATEGORIES, ())
    notes = _as_declared(_notes_of(sheet, layout).set_axis(ids), declared, layout)
    label, labels = layout.label or _usual_label(notes, layout), None
    if label:
        other_columns = sheet.bins if metadata is None and not words else []
        with naming(layout.metadata or path):
            labels = notes.iloc[:, columns.locate(list(notes), label, other_columns)]
    with naming(path):
        weights = _weights(sheet, notes, layout) if layout.weights else None
    return Contents(
        dataclasses.replace(table, reading=record),
        notes,
        labels,
        weights,
        sheet.left_out,
        sheet.lost_samples,
        tuple(named.get(bin, bin) for bin in rare),
        sheet.remarks,
        sheet.listed,
        kind,
        sheet.decimal if metadata is None else ".",
    )


def files_behind(path: Path) -> list[Path]:
    """Return every file that reading a path could open: itself, and those in or beside it."""
    if str(path) == "-":
        return [Path("/dev/stdin")]
    if not path.is_dir():
        names = matrix_formats.lists_beside(path, "barcodes", "features", "genes")
        return [path, *vocabularies_beside(path), *(names if ".mtx" in path.name else [])]
    matrices = list(path.glob("*.mtx*"))
    if matrices:
        return [file for matrix in matrices for file in files_behind(matrix)]
    return [path / name for name in files_in(path)[0]]


def _read_sheet(
    path: PathLike, layout: Layout, metadata: pd.DataFrame | None
) -> tuple[Sheet, FileKind]:
    matrix = _as_matrix(path, layout)
    if matrix:
        sheet = chosen(right_way_round(matrix, layout), layout, metadata)
        return sheet, kind_of_matrix(matrix.takes)
    if holds_documents(path, layout):
        return read_documents(path, layout, metadata), kind_of_documents(path)
    cells = read_cells(path, layout)
    remembered_options.check_mark(cells.style, layout)
    return samples.from_cells(cells, layout, metadata), kind_of_cells(path)


def _as_matrix(path: PathLike, layout: Layout) -> Sheet | None:
    is_folder_of_documents = Path(path).is_dir() and holds_documents(path, layout)
    return None if is_folder_of_documents else read_matrix(path, layout)


def _for_metadata(layout: Layout) -> Layout:
    """Return the layout of the file of metadata, which shares only the table's encoding."""
    about = Layout(
        label=layout.label,
        encoding=layout.encoding,
        notes=layout.notes,
        remembered=layout.remembered & {"encoding"},
    )
    return remembered_options.fitted_to(str(layout.metadata), about)


def _read_notes(path: PathLike, layout: Layout) -> pd.DataFrame:
    """Read every column of a file, indexed by sample id."""
    with naming(path):
        matrix = _as_matrix(path, layout)
        if matrix:
            return matrix.notes
        if holds_documents(path, layout):
            return texts_in(path, layout)[1].notes
        return samples.notes_in(read_cells(path, layout, all_text=True), layout)


def _notes_of(sheet: Sheet, layout: Layout) -> pd.DataFrame:
    """Return what is known of the samples, from the metadata if given, or else from the table."""
    if sheet.metadata is None:
        return sheet.notes
    is_missing = sheet.metadata.isna().all(axis=1).to_numpy()
    if is_missing.any():
        missing = listing(sheet.notes.index[is_missing])
        warn(f"{layout.metadata} has no row for the samples {missing}; they get no label")
    return sheet.metadata


def _as_declared(notes: pd.DataFrame, declared: Collection[str], layout: Layout) -> pd.DataFrame:
    """Make each column text. It is categorical if its file says so, or ``keep`` names a value."""
    kept = set(columns.parts([], layout.keep))
    found = notes.copy()
    for k, (name, column) in enumerate(notes.items()):
        text = columns.as_text(column)
        is_declared = name in declared or is_categorical(column) or text.isin(kept).any()
        found.isetitem(k, text.astype("category") if is_declared else text)
    return found


def _usual_label(notes: pd.DataFrame, layout: Layout) -> str | None:
    """Return the column of labels, where the user has named none."""
    for wanted in (layout.usual_label, "label"):
        if wanted and wanted.lower() in (str(name).lower() for name in notes):
            return wanted
    return None


def _weights(sheet: Sheet, notes: pd.DataFrame, layout: Layout) -> np.ndarray:
    """Read the column of weights, from the table itself or else from the metadata."""
    name = str(layout.weights)
    is_own = sheet.metadata is None or columns.meant(list(map(str, sheet.notes)), name)
    cells = (note(sheet.notes, name, sheet.bins) if is_own else note(notes, name)).to_frame()
    given = layout.decimal or ("," if sheet.decimal == "," else None)
    found = amounts.convert(cells, amounts.mark_of(cells, given if is_own else None))
    amounts.check(cells, found)
    return found.values[:, 0]


@contextlib.contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name in any error about it."""
    try:
        with undamaged():
            yield
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).removeprefix('it: ')}") from None
