"""Check the weights of a table's rows, and walk through the rows that have any."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike, as_doubles
from bayesda._tables.histograms import Histograms, name_row
from bayesda._tables.matching import in_row_order
from bayesda._tables.table import Table


def as_weights(weights: TableLike, rows: int, table: Table | None, name: str) -> np.ndarray:
    """Check one weight for each row. A Series is matched to the table's ids."""
    values = as_doubles(in_row_order(weights, None if table is None else table.ids, name))
    if values.shape != (rows,):
        raise ValueError(f"{name} has shape {values.shape}, but data has {rows} rows")
    bad = ~np.isfinite(values) | (values < 0)
    if bad.any():
        row = int(np.argmax(bad))
        place = name_row(row) if table is None else table.place(row)
        raise ValueError(f"{name} of {place} is {values[row]}; weights are finite and not negative")
    if not values.any():
        raise ValueError(f"every {name.removesuffix('s')} is zero")
    return values


def weighted_cells(
    part: Histograms, weights: np.ndarray
) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
    """Yield sparse blocks of the rows of positive weight, each with its weights."""
    for rows in part.cell_blocks():
        counted = weights[rows] > 0
        if counted.any():
            block = part.cells(rows)
            yield block if counted.all() else block[np.flatnonzero(counted)], weights[rows][counted]


def weighted_blocks(
    part: Histograms, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield dense blocks of the rows of positive weight, each with its weights."""
    for rows in part.blocks():
        counted = weights[rows] > 0
        yield part.dense(rows)[counted], weights[rows][counted]
