"""Name a table's bins by their lineages, and bring them to one rank."""

import dataclasses
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.compression import artifact_member
from bayesda._base.errors import listing
from bayesda._base.names import shortened, with_taxon
from bayesda._files import annotations
from bayesda._files.cells import read_cells
from bayesda._files.columns import as_text, names_ids
from bayesda._files.delimited_text import open_text
from bayesda._files.layout import EXCEL, PARQUET, Layout, format_of
from bayesda._files.questions import answer
from bayesda._files.sheet import Sheet, left_behind
from bayesda._tables.lineages import (
    RANK_PREFIX,
    RANKS,
    UNASSIGNED,
    parse_lineage,
    rank_named,
    taxa_at,
)

# Name a table's bins from a file of taxonomy, which has an id and a lineage on each line.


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


# Bring bins to one level, so that none contains another.
#
# Tools write lineages in two ways. In a *nested* table, as MetaPhlAn's, a clade's row includes its
# children's, so a level is picked. In others a row holds only what could be placed no deeper, so
# rows are summed up to the level. HUMAnN's *strata* split each total by organism.

# Where there is a column for each rank, a clade's own row has the deeper ones empty.
_EMPTY_RANKS = re.compile(r"(; ?(\w__)?(na|nan|none)?)+$", re.I)
_UNPLACED = ("UNMAPPED", "READS_UNMAPPED", "UNINTEGRATED", "UNGROUPED")


def at_one_rank(sheet: Sheet, layout: Layout) -> Sheet:
    """Apply ``rank``. Without it, a nested table keeps its species, and strata their totals."""
    if sheet.at_rank:
        return sheet
    names = sheet.bins
    if sheet.lineages and len(set(sheet.lineages)) == len(names):
        names = sheet.lineages
    parents = _parents(names)
    if not _is_nested(sheet, names, parents):
        return sheet if layout.rank is None else _collapsed(sheet, layout.rank)
    if any("|" in name for name in names) and not any(map(RANK_PREFIX.match, names)):
        picked = _stratum(sheet, parents, layout.rank)
    else:
        picked = _level(sheet, names, parents, layout.rank)
    # A model that was fitted on all the levels at once still finds its bins.
    needed = set(layout.model_bins[:-1])
    whole = layout.rank is None and needed <= set(sheet.bins) and not needed <= set(picked.bins)
    return sheet if whole else picked


def on_unplaced(sheet: Sheet) -> list[str]:
    """Return a sentence on the bins for what HUMAnN could not place, if there are any."""
    found = [name for name in _UNPLACED if name in sheet.bins]
    if not found or not sheet.totals().any():
        return []
    share = sheet.with_bins(np.isin(sheet.bins, found)).totals().sum() / sheet.totals().sum()
    said = f"Kept {listing(found)}, which HUMAnN could not place, and which are {share:.0%} of all"
    return [f"{said}. {answer('To leave them out', 'drop', found)}"]


def _parents(names: list[str]) -> np.ndarray:
    """Return the position of each bin's nearest ancestor in the table, or −1 if it has none."""
    names = [_EMPTY_RANKS.sub("", name) if ";" in name else name for name in names]
    position = {name: k for k, name in enumerate(names)}
    parents = np.full(len(names), -1)
    if len(position) < len(names):  # Only what could be placed no deeper is listed twice.
        return parents
    for k, name in enumerate(names):
        is_lineage = "__" in name or ";" in name or ("|" in name and RANK_PREFIX.match(name))
        if is_lineage or name.endswith("|unclassified"):
            above = (name[: cut.start()] for cut in reversed(list(re.finditer(r"[|;]", name))))
            parents[k] = next((position[x] for x in above if x in position), -1)
    return parents


def _is_nested(sheet: Sheet, names: list[str], parents: np.ndarray) -> bool:
    """Return whether a clade's amount includes those of its children.

    In a name such as ``a|b``, the bar always separates a parent from a child that it includes. With
    semicolons that is so only if the clades' amounts are the sums of their children's.
    """
    children = np.flatnonzero(parents >= 0)
    if not len(children):
        return False
    if names is sheet.bins and all("|" in names[k] for k in children):
        return True
    totals = np.asarray(sheet.values.sum(axis=0, dtype=float))
    clades = np.unique(parents[children])
    own = totals[clades]
    below = np.bincount(parents[children], totals[children])[clades]
    equal = np.isclose(own, below, rtol=1e-3)
    return bool((equal | (own > below)).all() and equal[own > 0].sum() > (own > 0).sum() / 3)


def _stratum(sheet: Sheet, parents: np.ndarray, rank: str | None) -> Sheet:
    """Keep HUMAnN's totals for the community, or else their parts by organism."""
    level = (rank or "community").lower()
    if level not in ("community", "stratified", "species"):
        raise ValueError(f"it has no rank {rank!r}, only 'community' and 'stratified'")
    is_split = np.isin(np.arange(len(parents)), parents)
    kept = parents < 0 if level == "community" else ~is_split
    return _picked(sheet, parents, kept, level, "is not split by organism")


def _level(sheet: Sheet, names: list[str], parents: np.ndarray, rank: str | None) -> Sheet:
    """Keep the clades of one rank in a nested table."""
    lineages = list(map(parse_lineage, names))
    own = np.array([lineage[-1][0] if lineage else "" for lineage in lineages])
    # A row such as UNKNOWN belongs to every level.
    apart = (parents < 0) & ~np.isin(np.arange(len(own)), parents)
    apart &= [not RANK_PREFIX.match(name) for name in names]
    level = rank_named(rank, set(own[~apart]))
    kept = ((own == level) & ~np.isin(parents, np.flatnonzero(own == level))) | apart
    return _picked(sheet, parents, kept, level, "is not placed so deep")


def _picked(sheet: Sheet, parents: np.ndarray, kept: np.ndarray, level: str, why: str) -> Sheet:
    """Keep some bins, and say how much of the mass that leaves out."""
    picked = sheet.with_bins(kept)
    whole = sheet.with_bins(parents < 0).totals().sum()
    return picked.saying(
        f"Kept the {level} level ({kept.sum():,} of {len(kept):,}), so that nothing counts twice"
        + left_behind(picked.totals().sum(), whole, why)
    )


def _collapsed(sheet: Sheet, rank: str) -> Sheet:
    """Sum the bins up to a rank."""
    level, keys = taxa_at(sheet.lineages or sheet.bins, rank)
    collapsed = sheet.summed(keys)
    return collapsed.saying(
        f"Summed {len(keys):,} bins into {len(collapsed.bins):,} by {level}, or by the "
        "deepest known rank above it"
    )
