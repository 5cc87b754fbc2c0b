"""Formats that hold a matrix: NumPy, SciPy, BIOM and AnnData. None is made dense."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing
from bayesda._base.extras import require
from bayesda._files.layout import Layout, format_of
from bayesda._files.text import open_bytes


class Matrix(NamedTuple):
    """Samples by bins, and what else is known of the samples, indexed by their ids."""

    values: Any
    bins: list[str]
    notes: pd.DataFrame


def read_matrix(path: PathLike, layout: Layout) -> Matrix | None:
    """Read a file of one of these formats; return ``None`` for any other."""
    suffix = format_of(path)
    if suffix in (".npy", ".npz"):
        values = _numpy(path, layout.sheet)
        if values.ndim != 2:
            raise ValueError(f"it holds an array of shape {values.shape}, not a table")
        values = values.T if layout.transpose else values
        ids, bins = (list(map(str, range(size))) for size in values.shape)
        return Matrix(values, bins, pd.DataFrame(index=ids))
    if suffix == ".h5ad":
        return _anndata(path, layout)
    if suffix in (".biom", ".json", ".h5", ".hdf5"):
        with open_bytes(path) as file:
            if file.read(64).lstrip().startswith((b"{", b"\x89HDF")):  # else its text export
                return _biom(path)
    return None


def _numpy(path: PathLike, name: str | None) -> Any:
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                return np.lib.format.open_memmap(path, mode="r")
        with np.load(path) as arrays:
            if {"format", "shape", "data"} <= set(arrays):
                return sparse.csr_array(sparse.load_npz(path))
            if name in arrays or (name is None and len(arrays) == 1):
                return arrays[name or arrays.files[0]]
            choices = listing(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a whole NumPy file of numbers ({error})") from None
    raise ValueError(f"it holds the arrays {choices}; name one (sheet=, --sheet)")


def _biom(path: PathLike) -> Matrix:
    biom = require("biom", "biom")
    try:
        table = biom.load_table(str(path))
    except Exception as error:  # the library reports damage in many types
        raise ValueError(f"it is not a readable BIOM table ({error})") from None
    notes = pd.DataFrame(
        [dict(x) for x in table.metadata() or ()] or None, list(map(str, table.ids()))
    )
    return Matrix(table.matrix_data.T, list(map(str, table.ids("observation"))), notes)


def _anndata(path: PathLike, layout: Layout) -> Matrix:
    anndata = require("anndata", "anndata")
    Path(path).stat()  # so that a missing file is called that
    try:
        data = anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(f"it is not a readable AnnData file ({error})") from None
    data = data.T if layout.transpose else data
    values = data.X if layout.sheet is None else data.layers.get(layout.sheet)
    if values is None:
        raise ValueError(f"name one of its layers, {listing(data.layers)} (sheet=, --sheet)")
    return Matrix(values, list(data.var_names), data.obs)
