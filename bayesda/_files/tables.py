"""From a file of any format to a table of samples by bins."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_choice, listing, warn
from bayesda._base.limits import check_memory
from bayesda._files import columns, samples
from bayesda._files.layout import Layout, ReadOptions, spelled_out
from bayesda._files.matrices import Matrix, read_matrix
from bayesda._files.sheets import read_cells
from bayesda._files.suspects import suspects
from bayesda._tables.checks import UNPOOLED, check_entries, wrap
from bayesda._tables.histograms import Histograms
from bayesda._tables.pooling import keep_top


@dataclasses.dataclass(frozen=True)
class Contents:
    """What a file held."""

    values: Histograms
    labels: pd.Series | None
    weights: np.ndarray | None
    groups: pd.Series | None
    left_out: tuple[str, ...]

    def describe(self) -> str:
        """One line on what was read."""
        table, zeros, whole = self.values, 0, True
        for block in map(table.dense, table.blocks()):
            zeros, whole = zeros + int(np.sum(block == 0)), whole and bool(np.all(block % 1 == 0))
        kind, share = "counts" if whole else "proportions", zeros / len(table) / table.width
        line = f"{len(table):,} samples × {table.width:,} bins of {kind}, {share:.0%} zeros"
        return line + (f"; left out {listing(self.left_out, 12)}" if self.left_out else "")


@spelled_out(ReadOptions)
def read_table(path: PathLike, layout: Layout) -> pd.DataFrame:  # noqa: D417
    """Read a DataFrame of samples by bins, indexed by sample id.

    Columns of text are left out, and listed in ``attrs["left_out"]``. Nothing is guessed: an
    empty cell, a stray word or a repeated name is an error that says where it is.

    Args:
        path: Text (compressed too, or ``"-"`` for standard input), Excel, Parquet, ``.npy``,
            ``.npz``, BIOM or ``.h5ad``.
        transpose: Whether the bins are in rows. By default, only under a ``#OTU ID`` header.
        id: The column of ids. By default the first, if its name or its cells show ids.
        label: A column of labels, to leave out. ``read_labels`` reads it.
        columns: The bins to keep: names, or a range such as ``"H:TOC"``.
        drop: Columns to leave out, in the same form.
        top: Keep this many of the most abundant bins, and pool the rest.
        sep: The separator of a text file, if it is not found.
        decimal: The decimal mark, ``"."`` or ``","``, where the file leaves it open.
        encoding: The encoding of a text file.
        header: Whether a first row of numbers is a header.
        sheet: The Excel sheet, the array of a ``.npz``, or the AnnData layer.
    """
    read = open_table(path, layout)
    table = read.values
    if layout.top is not None:
        check_entries(table, str(path))
        (table,) = keep_top(table, layout.top).parts
    check_memory(
        8 * len(table) * table.width,
        f"{path} as a DataFrame",
        "Pass top=, or fit the sparse or mapped array itself",
    )
    values = np.require(table.dense(), requirements="W")
    frame = pd.DataFrame(values, pd.Index(table.ids, name="id"), list(table.names), copy=False)
    frame.attrs = {"left_out": read.left_out} | (
        {UNPOOLED: table.unpooled} if table.unpooled else {}
    )
    return frame


def read_labels(path: PathLike, column: str, **options: Any) -> pd.Series:
    """One column of a table or a metadata file, as text indexed by sample id.

    ``options`` are ``read_table``'s ``id``, ``sep``, ``encoding`` and ``sheet``.
    """
    layout = Layout(label=column, **options)
    with _naming(path):
        matrix = read_matrix(path, layout)
        cells = (
            matrix.notes
            if matrix
            else samples.indexed(read_cells(path, layout, all_text=True), layout, "sample")
        )
        return columns.as_text(cells.iloc[:, columns.locate(list(cells.columns), column)])


def read_square(path: PathLike, encoding: str) -> pd.DataFrame:
    """A matrix of distances, with the samples' ids on both sides."""
    layout = Layout(encoding=encoding, header=True, transpose=False)
    with _naming(path):
        values, names, notes = samples.from_cells(read_cells(path, layout), layout)
    return pd.DataFrame(values, notes.index, names)


def open_table(path: PathLike, layout: Layout) -> Contents:
    """``read_table``, with the labels, and without making the values dense."""
    if layout.decimal is not None:
        check_choice("decimal", layout.decimal, (".", ","))
    with _naming(path):
        matrix = read_matrix(path, layout)
        values, bins, notes = (
            _picked(matrix, layout)
            if matrix
            else samples.from_cells(read_cells(path, layout), layout)
        )
        values = sparse.csr_array(values) if sparse.issparse(values) else values
        table = wrap(Histograms(values, tuple(bins), notes.index), "it")
        if matrix:
            check_entries(table, "it", allow_empty=True)
        names = list(notes.columns)
        label = layout.label or next((name for name in names if name.lower() == "label"), None)
        labels, weights, groups = (
            notes.iloc[:, [columns.locate(names, name, others=bins)]] if name else None
            for name in (label, layout.weights, layout.groups)
        )
        read = Contents(
            table,
            None if labels is None else columns.as_text(labels.iloc[:, 0]),
            None
            if weights is None
            else columns.to_numbers(weights, layout.decimal).to_numpy()[:, 0],
            None if groups is None else columns.as_text(groups.iloc[:, 0]),
            tuple(names),
        )
    for message in suspects(table, picked=bool(layout.columns or layout.model_bins)):
        warn(f"{path}: {message}")
    return read


def _picked(matrix: Matrix, layout: Layout) -> Matrix:
    """Apply the choice of columns to a matrix. Those left out are listed among its notes."""
    columns.check_unique(matrix.bins, "bin")
    columns.check_unique(list(matrix.notes.index), "sample")
    if not (unwanted := set(samples.left_out(matrix.bins, layout))):
        return matrix
    keep = [k for k, name in enumerate(matrix.bins) if name not in unwanted]
    roles = [
        k
        for k, name in enumerate(matrix.bins)
        if name in (layout.label, layout.weights, layout.groups)
    ]
    notes = matrix.notes.assign(**dict.fromkeys(sorted(unwanted), np.int8(0)))
    for k in roles:
        notes[matrix.bins[k]] = Histograms(matrix.values[:, [k]]).dense()[:, 0]
    return Matrix(matrix.values[:, keep], [matrix.bins[k] for k in keep], notes)


@contextlib.contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).removeprefix('it: ')}") from None
