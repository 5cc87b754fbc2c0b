"""Read a table for a model or an index: as its own table was read, and in its bins."""

import dataclasses
import textwrap
from collections.abc import Collection, Sequence
from typing import TypeAlias

import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.errors import listing, warn
from bayesda._base.names import split_taxon
from bayesda._files import memory
from bayesda._files.layout import Layout
from bayesda._files.tables import Contents
from bayesda._metric.bins import check_rows_survive
from bayesda._metric.index import Index
from bayesda._metric.metric import Metric
from bayesda._metric.tips import on_tree
from bayesda._tables.histograms import Histograms

Model: TypeAlias = Metric | Index

#: A table that shares this many bins with a model of words was read as that model's table was.
_MANY_BINS = 100


def layout_for(model: Model, layout: Layout, given: Collection[str]) -> Layout:
    """Add the options that the model remembers, apart from those that the user has ``given``."""
    bins = model._spec.bins
    in_files = tuple(split_taxon(name)[1] for name in bins.names)
    layout = memory.recalled(layout, given, model._spec.reading, in_files)
    wants_taxa = bool(layout.taxonomy or layout.rank)
    return dataclasses.replace(
        layout, keeps_tips=bins.are_tips and wants_taxa, model_pool=bins.unpooled
    )


def has_tips(model: Model) -> bool:
    """Return whether a model's bins are a tree's tips, which cannot be collapsed to a rank."""
    return model._spec.bins.are_tips


def is_own_folder(index: Index, table: Histograms) -> bool:
    """Return whether all of an index's documents came from the folder that a table is from."""
    return table.reading is not None and index._spec.reading.has_folder_of(table.reading)


def as_compared(model: Model, table: Histograms) -> Histograms:
    """Put a table in the bins, and their order, in which ``compare`` rarefies it."""
    return model._spec.for_study(table, "data")[1]


def has_subjects(model: Model) -> bool:
    """Return whether a model knows the subjects of the rows that it was fitted on."""
    return model._spec.subjects is not None


def usual_label(model: Model) -> str | None:
    """Return the column of labels that the model's own table was read with, if it had one."""
    label = model._spec.reading.options.get("label")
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
    table, record = read.values, read.values.reading
    assert record is not None  # The table came from a file.
    options = dict(record.options)
    is_remembered = bool(options.pop("absent_as_zero", False))
    is_other_cohort = absent_as_zero or (absent_as_zero is None and is_remembered)
    if is_other_cohort:
        options["absent_as_zero"] = True
    if has_tips(model):
        table, said = on_tree(model._spec.bins, table, str(path), strict=not is_other_cohort)
        sentence = said[0].upper() + said[1:] if said else "The tree has all its bins"
    elif is_other_cohort or read.listed or table.words or model._spec.is_for_words:
        if not is_other_cohort:
            _check_overlap(model, path, read)
        table, sentence = _aligned(model, table)
    else:
        return read, None
    table = dataclasses.replace(table, reading=dataclasses.replace(record, options=options))
    return dataclasses.replace(read, values=table, account=(*read.account, sentence)), sentence


def answerable(model: Model, texts: Sequence[str]) -> pd.Series:
    """Return the queries that have a word that the model knows, under ids that quote them."""
    queries = pd.Series(texts, [textwrap.shorten(text, 60, placeholder="…") for text in texts])
    known = set(model._spec.bins.names)
    is_unknown = queries.map(lambda text: known.isdisjoint(model._spec.words_of(text)))
    if is_unknown.any():
        message = f"the model knows no word of the query {listing(queries.index[is_unknown])}"
        if is_unknown.all():
            raise ValueError(message)
        warn(f"{message}, so only the others are answered")
    return queries[~is_unknown]


def _aligned(model: Model, table: Histograms) -> tuple[Histograms, str]:
    """Put a table in a model's bins, and say how the two differed."""
    aligned, difference = model._spec.with_taxa_of(table).align_other_cohort(table, "data")
    if difference:
        return aligned, difference[0].upper() + difference[1:]
    if table.words:
        return aligned, "The model knows all its words"
    return aligned, "It has exactly the model's bins"


def _check_overlap(model: Model, path: PathLike, read: Contents) -> None:
    """Refuse a table that has so little in common with the model that it was probably misread."""
    table, spec = read.values, model._spec
    if table.words:
        return
    bins = spec.bins.names
    known, shares = spec.named_after(table).bins.overlap(table)
    share = shares.mean()
    if spec.is_for_words:  # A new corpus may be mostly new words, but it shares many.
        is_enough = read.listed or known >= min(len(bins) / 2, _MANY_BINS)
    else:
        is_enough = share >= 1 / 2
    if not is_enough:
        raise ValueError(
            f"{path} matches few of the model's {len(bins):,} bins. Of its {table.width:,}, "
            f"the model knows {known:,}, which hold {share:.0%} of the mean sample. Its bins are "
            f"{listing(table.names, 3)}, and the model's are {listing(bins, 3)}. Give the "
            "options that the model's table was read with, such as --text or --rank. If it was "
            "read rightly, pass --absent-as-zero"
        )
    if not (spec.is_for_words or spec.bins.unpooled):
        check_rows_survive(table, 1 - shares, f"{path}: the model")
