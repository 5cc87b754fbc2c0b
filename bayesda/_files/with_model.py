"""Read a table for a model or an index: as its own table was read, and in its bins."""

import dataclasses
import textwrap
from collections.abc import Collection, Sequence
from typing import TypeAlias

import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing, warn
from bayesda._base.names import split_taxon
from bayesda._files import remembered_options
from bayesda._files.layout import Layout
from bayesda._files.reader import Contents
from bayesda._metric.bins import Bins, check_rows_survive
from bayesda._metric.index import Index
from bayesda._metric.metric import Metric, bins_of
from bayesda._tables.histograms import Histograms

Model: TypeAlias = Metric | Index

#: A table that shares this many bins with a model of words was read as that model's table was.
_MANY_BINS = 100


def layout_for(model: Model, layout: Layout, given: Collection[str]) -> Layout:
    """Add the options that the model remembers, apart from those that the user has ``given``."""
    bins = bins_of(model)
    in_files = tuple(split_taxon(name)[1] for name in bins.names)
    layout = remembered_options.recalled(layout, given, bins.reading, in_files)
    wants_taxa = bool(layout.taxonomy or layout.rank)
    return dataclasses.replace(
        layout, keeps_tips=bins.are_tips and wants_taxa, model_pool=bins.unpooled
    )


def is_own_folder(index: Index, table: Histograms) -> bool:
    """Return whether all of an index's documents came from the folder that a table is from."""
    return table.reading is not None and bins_of(index).reading.has_folder_of(table.reading)


def usual_label(model: Model) -> str | None:
    """Return the column of labels that the model's own table was read with, if it had one."""
    label = bins_of(model).reading.options.get("label")
    return str(label) if label else None


def in_bins_of(
    model: Model, path: PathLike, read: Contents, absent_as_zero: bool | None
) -> tuple[Contents, str | None]:
    """Put a table in a model's bins, if it is of a kind that has bins of its own.

    Documents and long tables are of that kind. So is any table if ``absent_as_zero`` is true, or if
    it is ``None`` and the model remembers that option. For a tree, a table only loses the
    bins that are no tips.

    Returns:
        The table, and a sentence on what was done to it. That is ``None`` if it was left as it is.
    """
    bins, table, record = bins_of(model), read.values, read.values.reading
    assert record is not None  # The table came from a file.
    options = dict(record.options)
    is_remembered = bool(options.pop("absent_as_zero", False))
    is_other_cohort = absent_as_zero or (absent_as_zero is None and is_remembered)
    if is_other_cohort:
        options["absent_as_zero"] = True
    if bins.are_tips:
        table, said = bins.on_tree(table, str(path), strict=not is_other_cohort)
        sentence = said[0].upper() + said[1:] if said else "The tree has all its bins"
    elif is_other_cohort or read.listed or table.words or bins.are_words:
        if not is_other_cohort:
            _check_overlap(bins, path, read)
        table, sentence = _aligned(bins, table)
    else:
        return read, None
    table = dataclasses.replace(table, reading=dataclasses.replace(record, options=options))
    return dataclasses.replace(read, values=table, remarks=(*read.remarks, sentence)), sentence


def answerable(model: Model, texts: Sequence[str]) -> pd.Series:
    """Return the queries that have a word that the model knows, under ids that quote them."""
    queries = pd.Series(texts, [textwrap.shorten(text, 60, placeholder="…") for text in texts])
    bins = bins_of(model)
    known = set(bins.names)
    is_unknown = queries.map(lambda text: known.isdisjoint(bins.words_of(text)))
    if is_unknown.any():
        message = f"the model knows no word of the query {listing(queries.index[is_unknown])}"
        if is_unknown.all():
            raise ValueError(message)
        warn(f"{message}, so only the others are answered")
    return queries[~is_unknown]


def _aligned(bins: Bins, table: Histograms) -> tuple[Histograms, str]:
    """Put a table in a model's bins, and say how the two differed."""
    named = bins.named_after(table).with_lineages_of(table)
    aligned, difference = named.align_other_cohort(table, "data")
    if difference:
        return aligned, difference[0].upper() + difference[1:]
    if table.words:
        return aligned, "The model knows all its words"
    return aligned, "It has exactly the model's bins"


def _check_overlap(bins: Bins, path: PathLike, read: Contents) -> None:
    """Refuse a table that has so little in common with the model that it was probably misread."""
    table, names = read.values, bins.names
    if table.words:
        return
    known, shares = bins.named_after(table).overlap(table)
    share = shares.mean()
    if bins.are_words:  # A new corpus may be mostly new words, but it shares many.
        is_enough = read.listed or known >= min(len(names) / 2, _MANY_BINS)
    else:
        is_enough = share >= 1 / 2
    if not is_enough:
        raise ValueError(
            f"{path} matches few of the model's {len(names):,} bins. Of its {table.width:,}, "
            f"the model knows {known:,}, which hold {share:.0%} of the mean sample. Its bins are "
            f"{listing(table.names, 3)}, and the model's are {listing(names, 3)}. Give the "
            "options that the model's table was read with, such as --text or --rank. If it was "
            "read rightly, pass --absent-as-zero"
        )
    if not (bins.are_words or bins.unpooled):
        check_rows_survive(table, 1 - shares, f"{path}: the model")
