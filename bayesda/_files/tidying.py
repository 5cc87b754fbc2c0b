"""Reduce a known layout to a column of names, then the amounts."""

import re

import numpy as np
import pandas as pd

from bayesda._base.errors import listing
from bayesda._files.amounts import convert
from bayesda._files.annotations import RANKS
from bayesda._files.columns import as_text, coded
from bayesda._files.layout import Layout
from bayesda._files.sheet import left_behind

#: Keys of a tidied table's ``attrs``: the level that was picked from several, the end of a sentence
#: on the mass that is not at it, and the columns that are declared to be no amounts.
LEVEL, LOST, CATEGORIES = "level", "lost", "categories"


def as_it_is(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """For a layout that needs nothing."""
    return cells


def mothur_shared(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Each level has its own OTUs, and in later versions its own header."""
    labels = as_text(cells.iloc[:, 0])
    is_header = labels.str.lower() == "label"
    level = _one_of(list(labels[~is_header].unique()), layout)
    first = int(np.argmax(labels == level))
    if is_header[:first].any():
        cells = cells.set_axis(as_text(cells[:first][is_header[:first]].iloc[-1]), axis=1)
    chosen = cells[labels == level]
    filled = [k for k in range(3, chosen.shape[1]) if pd.notna(x := chosen.iat[0, k]) and x != ""]
    return _at_level(chosen.iloc[:, [1, *filled]], level)


def mothur_tidy(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A long table, with the level in its first column."""
    codes, labels = coded(cells.iloc[:, 0])
    level = _one_of([x for x in labels if x.lower() != "label"], layout)
    lines = cells.iloc[:, 1:][(labels == level)[codes]]
    return _at_level(lines.set_axis(["sample", "OTU", "abundance"], axis=1), level)


def qiime(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A column may be declared categorical, although it holds numbers."""
    cells.attrs[CATEGORIES] = declared_categories(cells)
    return cells


def declared_categories(cells: pd.DataFrame) -> list[str]:
    """The columns that QIIME's row of types, if there is one, calls categorical."""
    types = cells[as_text(cells.iloc[:, 0]).str.lower() == "#q2:types"].head(1)
    return [name for name, x in types.items() if (as_text(x).str.lower() == "categorical").any()]


def mothur_counts(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The second column is a total."""
    return cells.drop(columns=cells.columns[1])


def metaphlan(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Version 3 has a column of NCBI's numbers."""
    return cells.loc[:, ~cells.columns.str.contains(r"^(?:ncbi|clade)_tax_?id$", case=False)]


def humann(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """It appends the measure to each sample's id."""
    return cells.rename(columns=lambda name: re.sub(r"_(Abundance|Coverage)(-\w+)*$", "", name))


def bracken(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Each sample has a count and a fraction."""
    return _one_rank(cells, 0, 2, ("_num", "_num"), layout)


def kraken(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Each sample has a clade's reads and the taxon's own. The first two are totals."""
    return _one_rank(cells.iloc[:, 3:], -1, -3, ("_all", "_lvl"), layout)


def mallet(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """After a number and a name come all the shares, or pairs of a topic and its share."""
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
    """Keep the taxa of one rank code, and the columns with the first suffix.

    Those with the second count each read once.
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
    level = layout.rank or levels[0]
    if level not in levels or (layout.rank is None and len(levels) > 1):
        raise ValueError(f"it has the levels {listing(levels, 12)}; pick one (rank=, --rank)")
    return level


def _at_level(cells: pd.DataFrame, level: str) -> pd.DataFrame:
    cells.attrs[LEVEL] = level
    return cells
