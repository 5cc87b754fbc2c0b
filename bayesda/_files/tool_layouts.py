"""The layouts that the field's tools write, each recognised by a line that its tool documents."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesda._base.errors import listing
from bayesda._files import numbers
from bayesda._files.amounts import convert
from bayesda._files.columns import as_text, coded
from bayesda._files.layout import Layout
from bayesda._files.sheet import left_behind
from bayesda._tables.lineages import RANKS

# Reduce each known layout to a column of names, followed by the amounts.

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


# The layouts themselves, and the lines by which they are known.

_SHARE = r"[01]?\.\d+(e-?\d+)?|\d(\.\d+)?e-\d+|[01]"


class Known(NamedTuple):
    """A layout that some tool writes.

    ``pattern`` matches the start of one of its lines, with the cells joined by tabs, and in any
    letter case. ``line`` says which line that is.
    """

    name: str
    pattern: str
    bins_in_rows: bool = True
    tidy: Callable[[pd.DataFrame, Layout], pd.DataFrame] = as_it_is
    line: Literal[
        "header", "below the header", "first, with no header", "title, with no header"
    ] = "header"
    instead: str = ""  # if we do not read it, what to do


_KNOWN = (
    Known("a mothur shared file", r"label\tgroup\tnum\w+\t", False, mothur_shared),
    Known("a mothur tidy shared file", r"label\tgroup\totu\w*\tabund\w*$", False, mothur_tidy),
    Known("a mothur count table", r"representative_sequence\ttotal\t", tidy=mothur_counts),
    Known("a mothur taxonomy summary", r"taxlevel\trankid\t", instead="read the shared file"),
    Known(
        "one sample's MetaPhlAn profile",
        r"#?clade_name\t(.*\t)?relative_abundance",
        instead="join the samples with merge_metaphlan_tables.py",
    ),
    Known("a MetaPhlAn table", r"#?clade_name\t", tidy=metaphlan),
    Known(
        "one sample's Bracken table",
        r"name\ttaxonomy_id\ttaxonomy_lvl\tkraken_assigned",
        instead="join the samples with combine_bracken_outputs.py",
    ),
    Known("a Bracken table", r"name\ttaxonomy_id\ttaxonomy_lvl\t", tidy=bracken),
    Known(
        "a Kraken report of all the samples together",
        r"#perc\ttot_all\ttot_lvl\tlvl_type",
        instead="run combine_kreports.py again without --only-combined, to get a column for each",
    ),
    Known("combined Kraken reports", r"#perc\ttot_all\ttot_lvl\t", tidy=kraken),
    Known("a Kraken table of lineages", r"#classification\t"),
    Known(
        "one sample's Kraken report",
        r"%\treads\ttaxreads|\d+\.\d+(\t\d+){2,4}\t[UR-]\t[01]\t(unclassified|root)$",
        instead="join the samples with KrakenTools' combine_kreports.py",
    ),
    Known("a HUMAnN table", r"# ?(pathway|gene ?family)\b[^\t]*\t", tidy=humann),
    Known("a QIIME or BIOM feature table", r"#?\s*(otu|asv|feature)[ _-]?id\t"),
    Known("QIIME 2 metadata", r"#q2:(types|missing)\b", False, qiime, "below the header"),
    Known("a SigProfiler matrix", r"mutation ?types?\t"),
    Known(
        "MALLET's document topics",
        r"#doc\s(name|source)\stopic\s",
        False,
        mallet,
        "title, with no header",
    ),
    Known(
        "MALLET's document topics",
        rf"0\t[^\t]+(\t({_SHARE})){{2,}}$",
        False,
        mallet,
        "first, with no header",
    ),
)


def recognise(rows: Sequence[Sequence[str]], *, header: bool | None) -> tuple[Known, int] | None:
    """Return the layout of a file that starts with these rows, and the row that shows it."""
    if header is False:
        return None
    lines = [(k, "\t".join(row).rstrip("\t")) for k, row in enumerate(rows) if any(row)]
    for known in _KNOWN:
        for place, (k, line) in enumerate(lines):
            if not re.match(known.pattern, line, re.I):
                continue
            if known.instead:
                raise ValueError(
                    f"it is {known.name}, which bayesda does not read; {known.instead}"
                )
            if known.line == "first, with no header":
                fits = place == 0 and not header and _sums_to_one(line)
            elif known.line == "below the header":
                fits = place > 0
            elif known.line == "header":
                fits = not _has_data(rows[:k])
            else:
                fits = True
            if fits:
                return known, k
    return None


def _sums_to_one(line: str) -> bool:
    """Return whether the fields of a line, after its number and its name, are shares."""
    return abs(sum(map(float, line.split("\t")[2:])) - 1) < 0.02


def _has_data(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether a table has already begun, so that no later line can be its header."""
    return any(sum(map(numbers.is_number, row[1:4])) > 1 and row[0][:1] != "#" for row in rows)
