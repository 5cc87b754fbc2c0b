"""Order and sample a table's rows by what they hold, so that their given order plays no part."""

import operator

import numpy as np

from bayesda._tables.histograms import Histograms
from bayesda._tables.table import Table

# Rows are wound this many times round the unit circle, so any two that differ get unrelated keys.
_TURNS = 1e5
# A large table is judged on a sample of about this many cells, but of no fewer rows than this.
_SAMPLE_CELLS, LEAST_SAMPLE = 2**22, 5000


def row_keys(table: Table) -> np.ndarray:
    """Give each row a number in [0, 1) that looks random, but depends only on its shares."""
    return np.concatenate(table.map(_keys).reduce(operator.add))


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
