"""Read the formats that hold a matrix. A sparse one is never made dense."""

import dataclasses
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing
from bayesda._files import doubts, feature_tables, judging, sums, tenx
from bayesda._files.anndata_files import read_anndata
from bayesda._files.checks import Axes, has_standard_rows
from bayesda._files.choosing import choose, without_repeats
from bayesda._files.layout import Layout, format_of
from bayesda._files.listings import read_listing
from bayesda._files.sheet import Sheet, unnamed
from bayesda._files.sheets import NOT_TEXT
from bayesda._files.text import open_bytes
from bayesda._tables.checks import as_csr, check_entries, wrap
from bayesda._tables.histograms import Histograms

_NOT_READ = {
    **dict.fromkeys((".rds", ".rdata", ".rda"), "an R object; export its table with write.csv"),
    **dict.fromkeys((".loom", ".h5mu", ".h5seurat"), "a single-cell store; save it as .h5ad"),
    **dict.fromkeys((".fastq", ".fq", ".fasta", ".bam"), "sequences; count them into a table"),
    **dict.fromkeys((".ods", ".xlsb", ".numbers"), "a workbook; save it as .xlsx or .csv"),
    ".qzv": "a QIIME 2 visualisation; use the feature table's .qza",
}


def read_matrix(path: PathLike, layout: Layout) -> Sheet | None:
    """Read a matrix, and swap its axes if asked. For any other format, return ``None``."""
    sheet = _by_format(path, layout)
    if sheet is None:
        return None
    values = as_csr(sheet.values) if sparse.issparse(sheet.values) else sheet.values
    if values.ndim != 2:
        raise ValueError(f"it holds an array of shape {values.shape}, not a table")
    sheet = dataclasses.replace(sheet, values=values)
    if format_of(path) == ".h5ad" or not layout.swaps(sheet.ids, sheet.bins):
        return sheet
    return _swapped(sheet).saying("Swapped its samples and its bins")


def right_way_round(sheet: Sheet, layout: Layout) -> Sheet:
    """Transpose a matrix that has no names, if its sums show that its columns are the samples.

    A matrix with names is never transposed on that evidence: the user is asked instead.
    """
    is_numbered = all(x[:3] == ["0", "1", "2"] for x in (sheet.bins, list(sheet.notes.index[:3])))
    across = set(layout.model_bins) == set(sheet.bins)
    if layout.transpose is not None or across or layout.columns:
        return sheet
    axes = Axes("", sheet.ids, sheet.bins, *sums.totals_of_matrix(sheet.values))
    if not (axes.column_total or has_standard_rows(axes)):
        return sheet
    verdict = judging.which_way_round(axes, layout)
    if verdict.is_settled and is_numbered and not len(sheet.notes.columns):
        return _swapped(sheet).saying(*verdict.account)
    return sheet.doubting(*verdict._replace(is_settled=False).doubts)


def _swapped(sheet: Sheet) -> Sheet:
    values = sheet.values.T if isinstance(sheet.values, np.ndarray) else sheet.values.T.tocsr()
    notes = pd.DataFrame(index=sheet.bins)
    return Sheet(
        values, sheet.ids, notes, account=sheet.account, listed=sheet.listed, takes=sheet.takes
    )


def chosen(sheet: Sheet, layout: Layout, metadata: pd.DataFrame | None) -> Sheet:
    """Apply the choice of samples and bins, and check those that are kept."""
    notes = sheet.notes.copy()
    roles = layout.roles
    for k, name in enumerate(sheet.bins):
        if name.lower() in roles:
            notes[name] = Histograms(sheet.values[:, [k]]).dense()[:, 0]
    choice = choose(notes, sheet.bins, layout, metadata)
    unwanted = (name for name, kept in zip(sheet.bins, choice.bins, strict=True) if not kept)
    sheet = dataclasses.replace(sheet, notes=notes, left_out=(*sheet.notes.columns, *unwanted))
    sheet = choice.noted_on(sheet.with_rows(choice.rows).with_bins(choice.bins))
    sheet = sheet.saying(*choice.account)
    table = Histograms(sheet.values, tuple(sheet.bins), sheet.notes.index)
    try:
        check_entries(wrap(table, "it"), "it", allow_empty=True)
    except ValueError as error:
        doubts.ask(sheet.doubts, error)
        raise
    return without_repeats(dataclasses.replace(sheet, declares_bins=True), layout)


def _by_format(path: PathLike, layout: Layout) -> Sheet | None:
    """Hand a file to the reader of its format."""
    suffix = format_of(path)
    if suffix in _NOT_READ:
        raise ValueError(f"bayesda does not read this format. It is {_NOT_READ[suffix]}")
    if suffix in (".npy", ".npz"):
        return _numpy(path, layout.sheet)
    if suffix == ".h5ad":
        return read_anndata(Path(path), layout).taking("sheet")
    if suffix == ".mtx" or Path(path).is_dir():
        return tenx.matrix_market(Path(path), layout)
    if suffix == ".qza":
        return feature_tables.artifact(path)
    if suffix in (".biom", ".json", ".h5", ".hdf5", "") and (suffix or Path(path).is_file()):
        with open_bytes(path) as file:
            # BIOM is JSON or HDF5. Any other file with this suffix is text.
            if file.read(64).lstrip().startswith((b"{", b"\x89HDF")):
                file.seek(0)
                content = file.read()
                return tenx.hdf5(content, layout) or feature_tables.biom(content)
    if suffix in NOT_TEXT or not Path(path).is_file():
        return None
    listed = read_listing(Path(path), layout)
    return listed and listed.taking("encoding")


def _numpy(path: PathLike, name: str | None) -> Sheet:
    """Read the file's only array, or the one of this name."""
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                return unnamed(np.lib.format.open_memmap(path, mode="r"))
        with np.load(path) as arrays:
            if {"format", "shape", "data"} <= set(arrays):
                return unnamed(sparse.load_npz(path))
            if name in arrays or (name is None and len(arrays) == 1):
                return unnamed(arrays[name or arrays.files[0]]).taking("sheet")
            choices = listing(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a whole NumPy file of numbers ({error})") from None
    raise ValueError(f"it holds the arrays {choices}; name one (sheet=, --sheet)")
