"""Read what 10x Genomics' Cell Ranger writes: Matrix Market beside two lists of names, or HDF5."""

import codecs
import io
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.errors import listing
from bayesda._files.layout import Layout, format_of
from bayesda._files.sheet import Sheet, left_behind, unnamed
from bayesda._files.text import open_bytes
from bayesda._tables.checks import as_csr

_GENES = "Gene Expression"


def matrix_market(path: Path, layout: Layout) -> Sheet:
    """Read a matrix, or its folder. With no names beside it, its rows are the samples."""
    from scipy.io import mmread

    if path.is_dir():
        found = list(path.glob("*matrix.mtx*"))
        if len(found) != 1:
            raise ValueError("it is a folder, and not one with a single 10x matrix.mtx")
        (path,) = found
    try:
        with open_bytes(path) as file:
            content = file.read().removeprefix(codecs.BOM_UTF8).lstrip()
        values = mmread(io.BytesIO(content), spmatrix=False)
    except (ValueError, OverflowError, EOFError) as error:
        raise ValueError(f"it is not a whole Matrix Market file ({error})") from None
    barcodes = _beside(path, "barcodes")
    features = _beside(path, "features", "genes")
    if barcodes is None and features is None:
        return unnamed(values, listed=format_of(path) != ".mtx").saying(
            "Recognised Matrix Market, with no 10x names beside it, so its rows are the samples"
        )
    if barcodes is None or features is None or {*values.shape} != {len(features), len(barcodes)}:
        raise ValueError("its features.tsv and barcodes.tsv are missing, or do not match its shape")
    # Cell Ranger puts the features in rows, but other tools put them in columns.
    values = values.T if values.shape[0] == len(features) else values
    return _sheet(sparse.csr_array(values), features, list(barcodes[0]), layout)


def hdf5(content: bytes, layout: Layout) -> Sheet | None:
    """Read 10x's HDF5, or return ``None`` for another file.

    Version 3 has one group. Earlier versions have one for each genome.
    """
    if not content.startswith(b"\x89HDF"):
        return None
    import h5py

    try:
        file = h5py.File(io.BytesIO(content))
    except OSError as error:
        raise ValueError(f"it is not a whole HDF5 file ({error})") from None
    with file:
        groups = [k for k, x in file.items() if isinstance(x, h5py.Group) and "barcodes" in x]
        if not groups:
            return None
        if len(groups) > 1 and layout.sheet not in groups:
            raise ValueError(f"it has the genomes {listing(groups)}; name one (sheet=, --sheet)")
        group = file[layout.sheet if len(groups) > 1 else groups[0]]
        keys = ("features/id", "features/name", "features/feature_type", "genes", "gene_names")
        features = pd.DataFrame(
            np.transpose([group[k].asstr("utf-8")[:] for k in keys if k in group])
        )
        of_each = group["features/genome"].asstr("utf-8")[:] if "features/genome" in group else None
        features["genome"] = group.name[1:] if "genes" in group else of_each
        arrays = tuple(group[key][:] for key in ("data", "indices", "indptr"))
        values = sparse.csr_array(arrays, tuple(group["shape"][:][::-1]))
        return _sheet(values, features, list(group["barcodes"].asstr("utf-8")[:]), layout)


def lists_beside(matrix: Path, *kinds: str) -> list[Path]:
    """Return where a matrix's lists of names may be. Files from GEO share a prefix."""
    prefix = matrix.name.partition("matrix.mtx")[0]
    return [matrix.with_name(f"{prefix}{x}.tsv{end}") for x in kinds for end in (".gz", "")]


def _beside(matrix: Path, *kinds: str) -> pd.DataFrame | None:
    path = next(filter(Path.exists, lists_beside(matrix, *kinds)), None)
    return path and pd.read_table(path, header=None, dtype=str, na_filter=False)


def _sheet(values: sparse.sparray, features: pd.DataFrame, ids: list[str], layout: Layout) -> Sheet:
    """Name the bins, and keep one type of feature or one genome.

    Each feature has an id. It may also have a symbol, which can repeat, a type, and a genome.
    """
    symbols = features.get(1, features[0])
    bins = symbols.where(~symbols.duplicated(keep=False), symbols + " (" + features[0] + ")")
    sheet = Sheet(as_csr(values), list(bins), pd.DataFrame(index=ids))
    sheet = sheet.saying("Recognised a 10x Genomics matrix").taking("sheet")
    kinds = features.get(2, pd.Series(_GENES, features.index))
    genomes = features.get("genome", pd.Series("", features.index)).fillna("")
    choices = [*kinds.unique(), *filter(None, genomes.unique())]
    if layout.sheet is None and kinds.nunique() == 1:
        return sheet
    wanted = layout.sheet or _GENES
    if wanted not in choices:
        raise ValueError(
            f"it has no {wanted!r}; its feature types and genomes are {listing(choices, 9)}. Name "
            "one (sheet=, --sheet)"
        )
    is_main = (kinds == _GENES) | (_GENES not in choices)
    kept = sheet.with_bins(((kinds == wanted) | ((genomes == wanted) & is_main)).to_numpy())
    rest = left_behind(kept.totals().sum(), sheet.totals().sum(), "is in the others")
    return kept.saying(f"Kept {wanted!r}, of {listing(choices, 9)}{rest}")
