"""The layouts that the field's tools write, each recognised by a line that its tool documents."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from bayesda._files import numbers, tidying
from bayesda._files.layout import Layout

_SHARE = r"[01]?\.\d+(e-?\d+)?|\d(\.\d+)?e-\d+|[01]"


class Known(NamedTuple):
    """A layout that some tool writes.

    ``pattern`` matches the start of one of its lines, with the cells joined by tabs, and in any
    letter case. ``line`` says which line that is.
    """

    name: str
    pattern: str
    bins_in_rows: bool = True
    tidy: Callable[[pd.DataFrame, Layout], pd.DataFrame] = tidying.as_it_is
    line: Literal[
        "header", "below the header", "first, with no header", "title, with no header"
    ] = "header"
    instead: str = ""  # if we do not read it, what to do


_KNOWN = (
    Known("a mothur shared file", r"label\tgroup\tnum\w+\t", False, tidying.mothur_shared),
    Known(
        "a mothur tidy shared file", r"label\tgroup\totu\w*\tabund\w*$", False, tidying.mothur_tidy
    ),
    Known("a mothur count table", r"representative_sequence\ttotal\t", tidy=tidying.mothur_counts),
    Known("a mothur taxonomy summary", r"taxlevel\trankid\t", instead="read the shared file"),
    Known(
        "one sample's MetaPhlAn profile",
        r"#?clade_name\t(.*\t)?relative_abundance",
        instead="join the samples with merge_metaphlan_tables.py",
    ),
    Known("a MetaPhlAn table", r"#?clade_name\t", tidy=tidying.metaphlan),
    Known(
        "one sample's Bracken table",
        r"name\ttaxonomy_id\ttaxonomy_lvl\tkraken_assigned",
        instead="join the samples with combine_bracken_outputs.py",
    ),
    Known("a Bracken table", r"name\ttaxonomy_id\ttaxonomy_lvl\t", tidy=tidying.bracken),
    Known(
        "a Kraken report of all the samples together",
        r"#perc\ttot_all\ttot_lvl\tlvl_type",
        instead="run combine_kreports.py again without --only-combined, to get a column for each",
    ),
    Known("combined Kraken reports", r"#perc\ttot_all\ttot_lvl\t", tidy=tidying.kraken),
    Known("a Kraken table of lineages", r"#classification\t"),
    Known(
        "one sample's Kraken report",
        r"%\treads\ttaxreads|\d+\.\d+(\t\d+){2,4}\t[UR-]\t[01]\t(unclassified|root)$",
        instead="join the samples with KrakenTools' combine_kreports.py",
    ),
    Known("a HUMAnN table", r"# ?(pathway|gene ?family)\b[^\t]*\t", tidy=tidying.humann),
    Known("a QIIME or BIOM feature table", r"#?\s*(otu|asv|feature)[ _-]?id\t"),
    Known("QIIME 2 metadata", r"#q2:(types|missing)\b", False, tidying.qiime, "below the header"),
    Known("a SigProfiler matrix", r"mutation ?types?\t"),
    Known(
        "MALLET's document topics",
        r"#doc\s(name|source)\stopic\s",
        False,
        tidying.mallet,
        "title, with no header",
    ),
    Known(
        "MALLET's document topics",
        rf"0\t[^\t]+(\t({_SHARE})){{2,}}$",
        False,
        tidying.mallet,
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
