"""Reduce each known layout to a column of names, followed by the amounts."""

import re

import numpy as np
import pandas as pd

from bayesda._base.errors import listing
from bayesda._files.amounts import convert
from bayesda._files.columns import as_text, coded
from bayesda._files.layout import Layout
from bayesda._files.sheet import left_behind
from bayesda._tables.lineages import RANKS

#: Keys of a tidied table's ``attrs``: the level that was picked from several, the end of a sentence
#: on the mass that is not at it, and the columns that are declared to be no amounts.
LEVEL, LOST, CATEGORIES = "level", "lost", "categories"


def as_it_is(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Leave alone a layout that needs no tidying."""
    return cells


def mothur_shared(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Keep one level. Each has its own OTUs and, in later versions, its own header."""
    labels = as_text(cells.iloc[:, 0])
    is_header = labels.str.lower() == "label"
    level = _one_of(list(labels[~is_header].unique()), layout)
    first = int(np.argmax(labels == level))
    if is_header[:first].any():
        cells = cells.set_axis(as_text(cells[:first][is_header[:first]].iloc[-1]), axis=1)
    chosen = cells[labels == level]
    first_row = chosen.iloc[0].tolist()
    filled = [k for k, cell in enumerate(first_row) if k >= 3 and pd.notna(cell) and cell != ""]
    return _at_level(chosen.iloc[:, [1, *filled]], level)


def mothur_tidy(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Keep one level of a long table, which has the level in its first column."""
    codes, labels = coded(cells.iloc[:, 0])
    level = _one_of([x for x in labels if x.lower() != "label"], layout)
    lines = cells.iloc[:, 1:][(labels == level)[codes]]
    return _at_level(lines.set_axis(["sample", "OTU", "abundance"], axis=1), level)


def qiime(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Note the columns that are declared to be categorical, although they may hold numbers."""
    cells.attrs[CATEGORIES] = declared_categories(cells)
    return cells


def declared_categories(cells: pd.DataFrame) -> list[str]:
    """Return the columns that QIIME's row of types, if there is one, calls categorical."""
    types = cells[as_text(cells.iloc[:, 0]).str.lower() == "#q2:types"].head(1)
    return [name for name, x in types.items() if (as_text(x).str.lower() == "categorical").any()]


def mothur_counts(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Drop the second column, which is a total."""
    return cells.drop(columns=cells.columns[1])


def metaphlan(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Drop the column of NCBI's numbers that version 3 has."""
    return cells.loc[:, ~cells.columns.str.contains(r"^(?:ncbi|clade)_tax_?id$", case=False)]


def humann(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Take off the name of the measure, which HUMAnN appends to each sample's id."""
    return cells.rename(columns=lambda name: re.sub(r"_(Abundance|Coverage)(-\w+)*$", "", name))


def bracken(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Keep the counts at one rank. Each sample also has a column of fractions."""
    return _one_rank(cells, 0, 2, ("_num", "_num"), layout)


def kraken(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Keep the clades' reads at one rank. Each sample also has a column of each taxon's own."""
    return _one_rank(cells.iloc[:, 3:], -1, -3, ("_all", "_lvl"), layout)


def mallet(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Read the topics' shares, which are listed in order or as pairs of a topic and its share."""
    body = cells.iloc[:, 2:].apply(pd.to_numeric).to_numpy(float)
    body = body[:, ~np.isnan(body).all(axis=0)]
    topics, shares = body[:, ::2], body[:, 1::2]
    if topics.shape == shares.shape and not np.nansum(topics % 1):
        rows, slots = np.nonzero(~np.isnan(topics))
        body = np.zeros((len(body), int(np.nanmax(topics)) + 1))
        body[rows, topics[rows, slots].astype(int)] = shares[rows, slots]
    names = as_text(cells.iloc[:, 1])
    table = pd.DataFrame(body, cells.index).add_prefix("topic")
    table.insert(0, "name", names if names.is_unique else cells.iloc[:, 0])
    return table


def _one_rank(
    cells: pd.DataFrame, name: int, rank: int, suffixes: tuple[str, str], layout: Layout
) -> pd.DataFrame:
    """Keep the taxa of one rank, and the columns whose names end in the first suffix.

    The columns with the second suffix count each read once, and so give the total.
    """
    codes = as_text(cells.iloc[:, rank])
    present = {x: x[0].upper() for x in RANKS[:-1] if (codes == x[0].upper()).any()}
    present = present or {code.lower(): code for code in codes.unique()}
    wanted = (layout.rank or list(present)[-1]).lower()
    level = next((x for x, code in present.items() if wanted in (x, code.lower())), None)
    if level is None:
        raise ValueError(f"it has no rank {layout.rank!r}, only {listing(present, 12)}")
    samples, once = (np.flatnonzero(cells.columns.str.lower().str.endswith(x)) for x in suffixes)
    chosen = cells[codes == present[level]].iloc[:, [name, *samples]]
    ids = [x[: -len(suffixes[0])] for x in chosen.columns[1:]]
    kept, whole = (
        np.nansum(convert(x, ".").values) for x in (chosen.iloc[:, 1:], cells.iloc[:, once])
    )
    chosen = _at_level(chosen.set_axis([chosen.columns[0], *ids], axis=1), level)
    chosen.attrs[LOST] = left_behind(kept, whole, "is unclassified or not placed at that level")
    return chosen


def _one_of(levels: list[str], layout: Layout) -> str:
    """Return the level that the option ``rank`` picks. With only one, the option is not needed."""
    level = layout.rank or levels[0]
    if level not in levels or (layout.rank is None and len(levels) > 1):
        raise ValueError(f"it has the levels {listing(levels, 12)}; pick one (rank=, --rank)")
    return level


def _at_level(cells: pd.DataFrame, level: str) -> pd.DataFrame:
    cells.attrs[LEVEL] = level
    return cells
