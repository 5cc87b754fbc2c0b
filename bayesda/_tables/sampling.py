"""Weigh and sample a table's rows, in such a way that their given order plays no part."""

import operator
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike, as_doubles
from bayesda._tables.histograms import Histograms, name_row
from bayesda._tables.matching import in_row_order
from bayesda._tables.table import Table, map_parts

# Check the weights of a table's rows, and walk through the rows that have any.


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


# Order and sample the rows by what they hold.

# Rows are wound this many times round the unit circle, so any two that differ get unrelated keys.
_TURNS = 1e5
# A large table is judged on a sample of about this many cells, but of no fewer rows than this.
_SAMPLE_CELLS, LEAST_SAMPLE = 2**22, 5000


def row_keys(table: Table) -> np.ndarray:
    """Give each row a number in [0, 1) that looks random, but depends only on its shares."""
    return np.concatenate(map_parts(table, _keys).reduce(operator.add))


def sample_rows(
    table: Table, weights: np.ndarray | None, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers, in ascending order, and the weights of the rows of positive weight.

    If there are more than ``most``, it is a sample of them that does not depend on their order.
    """
    weights = np.ones(len(table)) if weights is None else weights
    rows = np.flatnonzero(weights)
    if len(rows) > most:
        keys = row_keys(table)[rows]
        # Copies of a row share a key. They are spread out, so that each has a chance of its own.
        order = np.argsort(keys, kind="stable")
        copy = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        spread = (keys[order] + copy * (np.sqrt(5) - 1) / 2) % 1
        rows = np.sort(rows[order[np.argsort(spread, kind="stable")[:most]]])
    return rows, weights[rows]


def rows_to_judge(table: Table, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers and the weights of as many rows as can be made dense."""
    return sample_rows(table, weights, max(_SAMPLE_CELLS // len(table.names), LEAST_SAMPLE))


def _keys(part: Histograms, _weights: np.ndarray) -> list[np.ndarray]:
    """Project each row's shares onto a fixed direction, and keep only some later digits.

    A matrix product is avoided, since its last bits may depend on a row's position.
    """
    direction = np.random.default_rng(0).random(part.width)
    keys = []
    for rows in part.cell_blocks():
        is_dense = isinstance(part.values, np.ndarray)
        block = part.dense(rows) if is_dense else part.cells(rows)
        along = (block * direction).sum(axis=1) if is_dense else block @ direction
        keys.append(along / block.sum(axis=1) * _TURNS % 1)
    return keys
