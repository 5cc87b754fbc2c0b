"""Read a ground cost: a square table of costs between bins, or a table of their coordinates."""

import csv
import re

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.atomic import PathLike
from bayesda._base.errors import check_choice, listing
from bayesda._files import columns, kinds, numbers
from bayesda._files.layout import Layout
from bayesda._files.matrices import read_matrix
from bayesda._files.sheets import read_cells
from bayesda._files.tables import naming
from bayesda._files.text import open_text

_FORBIDDEN = ("inf", "+inf", "infinity")


def read_costs(path: PathLike, layout: Layout, *, square: bool) -> pd.DataFrame:
    """Read a table with a row for each bin, indexed by name. The numbers may be negative."""
    if layout.decimal is not None:
        check_choice("decimal", layout.decimal, (".", ","))
    with naming(path):
        sheet = read_matrix(path, layout)
        if sheet:
            if sparse.issparse(sheet.values):
                raise ValueError("it is sparse, so its missing entries would count as zero")
            kinds.refuse_unused(layout, [kinds.of_matrix(sheet.takes)])
            table = pd.DataFrame(sheet.values, sheet.ids, sheet.bins)
        else:
            kinds.refuse_unused(layout, [kinds.of_cells(path)])
            table = _from_cells(path, layout, square)
        if square and len(table) != table.shape[1]:
            raise ValueError(
                f"it has {len(table):,} rows and {table.shape[1]:,} columns of numbers, so it is "
                "no square table of costs. If the rows are points, pass --coordinates"
            )
        if not table.shape[1]:
            raise ValueError(
                "it has no columns of numbers. Name its separator (--sep) or, for what GloVe, "
                "word2vec and fastText write, pass --word-vectors"
            )
        return table


def read_word_vectors(path: PathLike, encoding: str) -> pd.DataFrame:
    """Read a word and its coordinates from each line. Any character can be a word.

    word2vec and fastText put the table's shape on a first line, and GloVe does not.
    """
    with naming(path), open_text(path, encoding) as file:
        has_shape = re.fullmatch(r"\d+ \d+\s*", file.readline()) is not None
        file.seek(0)
        cells = pd.read_csv(
            file,
            sep=" ",
            header=None,
            skiprows=int(has_shape),
            quoting=csv.QUOTE_NONE,
            dtype={0: str},
            na_filter=False,
        )
        ends_in_space = (cells.iloc[:, -1] == "").all()
        words = list(cells[0])
        cells = cells.iloc[:, 1 : -1 if ends_in_space else None]
        return pd.DataFrame(_to_numbers(cells, words, ".", decimal_points=True), words)


def _from_cells(path: PathLike, layout: Layout, square: bool) -> pd.DataFrame:
    """Read the names from the first column. A square table may have them only in its header."""
    cells, _, decimal_points = read_cells(path, layout)
    if not square and layout.header is None and any(map(numbers.is_number, cells.columns[1:])):
        counted = [[str(k + first) for k in range(cells.shape[1] - 1)] for first in (0, 1)]
        if list(cells.columns[1:]) not in counted:
            raise ValueError(
                "its first row holds numbers. Say whether that row is a header "
                "(--header or --no-header)"
            )
    first = columns.as_text(cells.iloc[:, 0])
    if square and len(cells) == cells.shape[1] and first.map(_is_cost).all():
        ids, names = (list(cells.columns),) * 2
    else:
        ids, cells = list(first), cells.iloc[:, 1:]
        names = list(cells.columns)
        if not square and columns.find_id(pd.DataFrame({first.name: first}), ()) is None:
            raise ValueError(
                f"its first column, which starts {listing(ids, 3)}, must name the bins. If those "
                "are their names, call the column 'id'"
            )
    if layout.header is False:
        ids = list(map(str, range(len(cells)))) if ids is names else ids
        names = ids if len(ids) == len(names) else names
    return pd.DataFrame(_to_numbers(cells, ids, layout.decimal, decimal_points), ids, names)


def _is_cost(cell: str) -> bool:
    return numbers.is_number(cell) or cell.lower() in _FORBIDDEN


def _to_numbers(
    cells: pd.DataFrame, ids: list[str], decimal: str | None, decimal_points: bool
) -> np.ndarray:
    parts = [x if columns.is_numeric(x) else columns.as_text(x) for _, x in cells.items()]
    decimal = decimal or numbers.decimal_mark(
        (cell for x in parts if not columns.is_numeric(x) for cell in x),
        points_seen=any(x.dtype.kind == "f" for x in parts),
        decimal_points=decimal_points,
    )

    def number(cell: str) -> float:
        return np.inf if cell.lower() in _FORBIDDEN else numbers.to_number(cell, decimal)

    values = np.empty(cells.shape)
    for k, part in enumerate(parts):
        values[:, k] = part if columns.is_numeric(part) else part.map(number)
    if np.isnan(values).any():
        row, k = np.argwhere(np.isnan(values))[0]
        cell = columns.as_text(cells.iloc[:, k]).iloc[row]
        raise ValueError(
            f"the cell of bin {ids[row]!r}, column {cells.columns[k]!r} "
            + (f"holds {cell!r}, which is not a number" if cell else "is empty")
        )
    return values
