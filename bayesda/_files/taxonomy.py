"""Name a table's bins from a file of taxonomy, which has an id and a lineage on each line."""

import dataclasses
import io
import re
from pathlib import Path

import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.compression import artifact_member
from bayesda._base.errors import listing
from bayesda._base.names import shortened, with_taxon
from bayesda._files import annotations
from bayesda._files.columns import as_text, names_ids
from bayesda._files.layout import EXCEL, PARQUET, Layout, format_of
from bayesda._files.sheet import Sheet
from bayesda._files.sheets import read_cells
from bayesda._files.text import open_text
from bayesda._tables.lineages import RANKS, UNASSIGNED


def read_taxonomy(path: PathLike, encoding: str) -> dict[str, str]:
    """Return each bin's lineage, by its id."""
    if format_of(path) == ".qza":
        content = artifact_member(path, "taxonomy.tsv", "FeatureData[Taxonomy]")
        cells = pd.read_csv(io.BytesIO(content), sep="\t", dtype=str, na_filter=False)
    else:
        # A lineage is full of semicolons, so a tab is taken for the separator wherever it occurs.
        layout = Layout(
            encoding=encoding, header=True, sep="\t" if _has_tabs(path, encoding) else None
        )
        cells = read_cells(path, layout, all_text=True).cells
    if str(cells.columns[0]).lower() in RANKS[:2]:  # R has left out the heading of the ids.
        cells = cells.set_axis(["", *cells.columns[:-1]], axis=1)
    header = list(map(str, cells.columns))
    at = _id_column(header)
    ids = as_text(cells.iloc[:, at]).tolist()
    lineages = annotations.lineages(cells.iloc[:, [k for k in range(len(header)) if k != at]])
    if lineages is None and len(header) > 1 and re.search(r";|__", header[1]):  # It has no header.
        ids, lineages = [header[0], *ids], [header[1], *as_text(cells.iloc[:, 1])]
    if lineages is None:
        raise ValueError(
            "beside its column of ids it needs one called Taxon or Taxonomy, or one for each rank, "
            f"but its columns are {listing(header, 12)}"
        )
    taxonomy: dict[str, str] = {}
    for bin, lineage in zip(ids, lineages, strict=True):
        if bin and taxonomy.setdefault(bin, lineage) != lineage:
            raise ValueError(f"it gives the bin {listing(shortened([bin]))} two different lineages")
    return taxonomy


def _id_column(header: list[str]) -> int:
    """Return the first column whose heading says that it holds ids, or else the first of all."""
    for k, name in enumerate(header):
        if names_ids(name) and not annotations.names_taxonomy(name):
            return k
    return 0


def _has_tabs(path: PathLike, encoding: str) -> bool:
    if format_of(path) in (*EXCEL, *PARQUET):
        return False
    with open_text(path, encoding) as file:
        return "\t" in file.read(2**16)


def with_lineages(sheet: Sheet, taxonomy: dict[str, str], path: PathLike) -> Sheet:
    """Give a sheet's bins their lineages. A bin that the file lacks is unassigned."""
    lacking = [bin for bin in sheet.bins if bin not in taxonomy]
    if len(lacking) == len(sheet.bins):
        raise ValueError(
            f"none of its bins, such as {listing(shortened(sheet.bins[:3]))}, is in {path}, whose "
            f"ids are like {listing(shortened(list(taxonomy)[:3]))}"
        )
    said = f"Took the bins' lineages from {Path(path).name}"
    if lacking:
        said += f", which lacks {len(lacking):,} of the {len(sheet.bins):,}; those are unassigned"
    lineages = [taxonomy.get(bin) or UNASSIGNED for bin in sheet.bins]
    return dataclasses.replace(sheet, lineages=lineages).saying(said)


def names_by_taxa(sheet: Sheet) -> dict[str, str]:
    """Return a name for each bin that includes its lineage, if the sheet has lineages."""
    if sheet.lineages is None:
        return {}
    return dict(zip(sheet.bins, map(with_taxon, sheet.bins, sheet.lineages), strict=True))
