"""Join a file of metadata to a table's samples, by their ids.

The ids may be in any column of either file. Two files are joined by position only if neither has
any.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesda._base.errors import listing
from bayesda._files import columns
from bayesda._files.layout import Layout
from bayesda._tables.matching import are_row_numbers, match


class _Key(NamedTuple):
    """A column that could hold ids."""

    heading: str | None  # ``None`` if the file has no such column, or its format has no headings
    cells: pd.Index

    @property
    def is_numbers(self) -> bool:
        return all(cell.isdecimal() for cell in self.cells if cell)

    @property
    def is_weak(self) -> bool:
        """Whether it may only number the rows, as the blank column of pandas or of R does."""
        return not self.heading and self.is_numbers

    @property
    def counts_rows(self) -> bool:
        return are_row_numbers(self.cells) or are_row_numbers(self.cells, first=1)

    @property
    def is_made_up(self) -> bool:
        """Whether the file has no ids, so that the reader has numbered its rows."""
        return self.heading is None and are_row_numbers(self.cells)


class _Join(NamedTuple):
    """One way to match the table's samples to the rows of the metadata."""

    ours: _Key  # the table's
    theirs: _Key  # the metadata's
    rows: np.ndarray  # for each sample, its row of the metadata or −1

    @property
    def score(self) -> tuple[bool, bool, int]:
        """Whether the ids do more than count rows and have one heading, and how many are found."""
        is_named_alike = str(self.ours.heading).lower() == str(self.theirs.heading).lower()
        return not self.ours.counts_rows, is_named_alike, int(np.sum(self.rows >= 0))


def joined(metadata: pd.DataFrame, notes: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Return the metadata with a row for each sample of ``notes``, all NaN where it has none."""
    join = _find_join(metadata, notes, layout)
    unmatched = join.ours.cells[join.rows < 0]
    is_near = _plain(unmatched).isin(_plain(join.theirs.cells.difference(join.ours.cells)))
    if is_near.any():
        raise ValueError(
            f"{layout.metadata} spells the ids {listing(unmatched[is_near])} with other spaces or "
            "in another letter case. Make them the same in both files"
        )
    # The column that the reader took for ids may be an ordinary one after all.
    if metadata.index.name and metadata.index.name not in metadata:
        metadata = metadata.reset_index()
    text = metadata.apply(columns.as_text).reset_index(drop=True)
    return text.reindex(join.rows).set_axis(notes.index)


def _plain(ids: pd.Index) -> pd.Index:
    return (
        ids.astype(str)
        .str.normalize("NFKC")
        .str.casefold()
        .str.replace("[ \u200b\ufeff]", "", regex=True)
    )


def _find_join(metadata: pd.DataFrame, notes: pd.DataFrame, layout: Layout) -> _Join:
    """Find the columns by which the two files match, or raise if there are none."""
    ids, *other_columns = _keys(notes, columns.could_be_ids)
    theirs = list(_keys(metadata, functools.partial(_may_match_ids, ids)))
    ours = [key for key in [ids, *([] if layout.id else other_columns)] if not key.is_weak]
    by_name = _best_join(ours, [key for key in theirs if not key.is_weak], layout)
    if by_name:
        return by_name
    by_number = _best_join([ids], theirs, layout)
    their_ids, *their_others = _keys(metadata.drop(columns=_roles(metadata, layout)))
    if by_number and _is_sure(by_number, bool(other_columns), bool(their_others)):
        return by_number
    raise ValueError(
        f"{layout.metadata} has {_described(their_ids, their_others)}, and none of the table's, "
        f"which has {_described(ids, other_columns)}. Give both files a column of the same ids, "
        "under the same name"
    )


def _keys(
    frame: pd.DataFrame, is_key: Callable[[str, pd.Series], bool] = columns.could_be_ids
) -> Iterator[_Key]:
    """Yield what the reader took for ids, and then each other column that passes a test."""
    yield _Key(None if frame.index.name is None else str(frame.index.name), frame.index)
    for heading, column in frame.items():
        if is_key(str(heading), column):
            yield _Key(str(heading), pd.Index(columns.as_text(column)))


def _may_match_ids(ids: _Key, heading: str, column: pd.Series) -> bool:
    """Return whether a column of the metadata is worth trying against the table's ids.

    Ages and the like can equal ids by chance, so numbers need a heading that says they are ids.
    """
    if columns.names_ids(heading) or heading.lower() == (ids.heading or "").lower():
        return True
    return not _Key(heading, pd.Index(columns.as_text(column))).is_numbers


def _roles(metadata: pd.DataFrame, layout: Layout) -> list[str]:
    """Return the columns that the user has named for some use, and which therefore are not ids."""
    named = {name.lower() for name in (layout.label or "label", *layout.notes)}
    return [heading for heading in metadata if str(heading).lower() in named]


def _best_join(ours: list[_Key], theirs: list[_Key], layout: Layout) -> _Join | None:
    """Find the two columns that share values. If several pairs score alike, they have to agree."""
    joins = [_Join(x, y, match(x.cells, y.cells)) for x in ours for y in theirs]
    joins = [join for join in joins if (join.rows >= 0).any()]
    if not joins:
        return None
    best = max(join.score for join in joins)
    first, *rivals = (join for join in joins if join.score == best)
    for rival in rivals:
        if not np.array_equal(first.rows, rival.rows):
            raise ValueError(
                f"it can be joined to {layout.metadata} in two ways that differ: its "
                f"{first.ours.heading!r} to {first.theirs.heading!r}, or its "
                f"{rival.ours.heading!r} to {rival.theirs.heading!r}. Name the column of ids (id=, "
                "--id), and give it that name in both files"
            )
    match(first.ours.cells, first.theirs.cells, str(layout.metadata))  # It refuses a repeated id.
    return first


def _is_sure(join: _Join, table_has_ids: bool, metadata_has_ids: bool) -> bool:
    """Return whether numbers that may only count the rows can be trusted to join two files."""
    ours, theirs = join.ours, join.theirs
    if theirs.is_made_up:
        has_ids = table_has_ids or metadata_has_ids or ours.heading
        return not has_ids and ours.cells.equals(theirs.cells)
    if table_has_ids and ours.counts_rows:
        return False
    # Numbers from 1, beside numbers from 0, would put every label on the wrong row.
    if ours.is_made_up:
        return bool(join.rows[0] >= 0 and (match(theirs.cells, ours.cells) >= 0).all())
    return not (ours.counts_rows and theirs.counts_rows) or join.rows[0] == 0


def _described(ids: _Key, others: list[_Key]) -> str:
    key = others[0] if others and ids.is_weak else ids
    if key.is_made_up:
        return f"{len(key.cells):,} rows with no ids"
    return f"the ids {listing(key.cells, 3)}"
