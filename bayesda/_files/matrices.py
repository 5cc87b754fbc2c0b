"""Formats that hold a matrix. None is made dense."""

import dataclasses
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing, require
from bayesda._files import annotations, feature_tables, tenx
from bayesda._files.choosing import choose, without_repeats
from bayesda._files.layout import Layout, format_of
from bayesda._files.sheet import Sheet
from bayesda._files.text import open_bytes
from bayesda._tables.checks import as_csr, check_entries, wrap
from bayesda._tables.histograms import Histograms, Matrix

_NOT_READ = {
    **dict.fromkeys((".rds", ".rdata", ".rda"), "an R object; export its table with write.csv"),
    **dict.fromkeys((".loom", ".h5mu", ".h5seurat"), "a single-cell store; save it as .h5ad"),
    **dict.fromkeys((".fastq", ".fq", ".fasta", ".bam"), "sequences; count them into a table"),
    **dict.fromkeys((".ods", ".xlsb", ".numbers"), "a workbook; save it as .xlsx or .csv"),
    ".qzv": "a QIIME 2 visualisation; use the feature table's .qza",
}


def read_matrix(path: PathLike, layout: Layout) -> Sheet | None:
    """Read a file of one of these formats, and swap its axes if asked. ``None`` for any other."""
    if (sheet := _by_format(path, layout)) is None:
        return None
    values = as_csr(sheet.values) if sparse.issparse(sheet.values) else sheet.values
    if values.ndim != 2:
        raise ValueError(f"it holds an array of shape {values.shape}, not a table")
    if not layout.transpose or format_of(path) == ".h5ad":
        return dataclasses.replace(sheet, values=values)
    values = values.T if isinstance(values, np.ndarray) else values.T.tocsr()
    swapped = Sheet(values, sheet.ids, pd.DataFrame(index=sheet.bins), account=sheet.account)
    return swapped.saying("Swapped its samples and its bins")


def chosen(sheet: Sheet, layout: Layout, metadata: pd.DataFrame | None) -> Sheet:
    """Apply the choice of samples and bins, and check those that are kept."""
    notes, roles = sheet.notes.copy(), layout.roles
    for k, name in enumerate(sheet.bins):
        if name.lower() in roles:
            notes[name] = Histograms(sheet.values[:, [k]]).dense()[:, 0]
    choice = choose(notes, sheet.bins, layout, metadata)
    unwanted = (name for name, kept in zip(sheet.bins, choice.bins, strict=True) if not kept)
    sheet = dataclasses.replace(sheet, notes=notes, left_out=(*sheet.notes.columns, *unwanted))
    sheet = sheet.with_rows(choice.rows).with_bins(choice.bins).saying(*choice.account)
    table = Histograms(sheet.values, tuple(sheet.bins), sheet.notes.index)
    check_entries(wrap(table, "it"), "it", allow_empty=True)
    return without_repeats(sheet, layout)


def _by_format(path: PathLike, layout: Layout) -> Sheet | None:
    suffix = format_of(path)
    if suffix in _NOT_READ:
        raise ValueError(f"bayesda does not read this format. It is {_NOT_READ[suffix]}")
    if suffix in (".npy", ".npz"):
        values = _numpy(path, layout.sheet)
        ids, bins, *_ = (list(map(str, range(size))) for size in (*values.shape, 0, 0))
        return Sheet(values, bins, pd.DataFrame(index=ids))
    if suffix == ".h5ad":
        return _anndata(path, layout)
    if suffix == ".mtx" or Path(path).is_dir():
        return tenx.matrix_market(Path(path), layout)
    if suffix == ".qza":
        return feature_tables.artifact(path)
    if suffix in (".biom", ".json", ".h5", ".hdf5", "") and (suffix or Path(path).is_file()):
        with open_bytes(path) as file:
            if file.read(64).lstrip().startswith((b"{", b"\x89HDF")):  # else text
                file.seek(0)
                content = file.read()
                return tenx.hdf5(content, layout) or feature_tables.biom(content)
    return None


def _numpy(path: PathLike, name: str | None) -> Matrix:
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                return np.lib.format.open_memmap(path, mode="r")
        with np.load(path) as arrays:
            if {"format", "shape", "data"} <= set(arrays):
                return sparse.load_npz(path)
            if name in arrays or (name is None and len(arrays) == 1):
                return arrays[name or arrays.files[0]]
            choices = listing(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a whole NumPy file of numbers ({error})") from None
    raise ValueError(f"it holds the arrays {choices}; name one (sheet=, --sheet)")


def _anndata(path: PathLike, layout: Layout) -> Sheet:
    anndata = require("anndata", "anndata")
    Path(path).stat()  # so that a missing file is called that
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* names are not unique")  # we say so ourselves
            data = anndata.read_h5ad(path)
            data = data.T if layout.transpose else data
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(f"it is not a readable AnnData file ({error})") from None
    values = data.X if layout.sheet is None else data.layers.get(layout.sheet)
    if values is None:
        raise ValueError(f"name one of its layers, {listing(data.layers)} (sheet=, --sheet)")
    return Sheet(values, list(data.var_names), data.obs, annotations.lineages(data.var))
