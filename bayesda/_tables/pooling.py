"""Keep the most abundant bins and pool the rest. Rows with very few counts have no say in that."""

import dataclasses
import functools
import operator

import numpy as np
from scipy import sparse

from bayesda._base.arrays import TableLike
from bayesda._base.errors import check_whole
from bayesda._tables.checks import wrap
from bayesda._tables.histograms import Histograms
from bayesda._tables.table import Table, as_table, map_parts


def keep_top(table: Table, top: int, weights: np.ndarray | None = None) -> Table:
    """Keep the ``top`` bins by mean share, and add all the others up into one pool.

    Shallow rows do not count towards the mean. The pool comes last, and the result remembers the
    bins that went into it. If the table already has a pool, that one takes in the others.
    """
    check_whole("top", top)
    rivals = len(table.names) - bool(table.unpooled)
    if top >= rivals:
        return table
    weights = np.ones(len(table)) if weights is None else weights.copy()
    # Shallow rows then serve only to break ties.
    weights[shallow_rows(table)] *= 1e-12
    abundance = map_parts(table, _abundance, weights).reduce(operator.add)
    chosen = np.sort(np.argsort(-abundance[:rivals], kind="stable")[:top])
    pool_name = table.names[-1] if table.unpooled else "other"
    while pool_name in table.names[:rivals]:
        pool_name += "_"
    bins = (*(table.names[k] for k in chosen), pool_name)
    return as_table(table, "data", functools.partial(_pooled, bins))


def pool(table: Histograms, bins: tuple[str, ...]) -> Histograms:
    """Add each column to the bin of its name or, if there is none, to the last bin."""
    shape = (table.width, len(bins))
    cells = range(table.width), destinations(table.names, bins)
    adder = sparse.csr_array((np.ones(table.width), cells), shape)
    if sparse.issparse(table.values):
        values = table.values @ adder
    else:
        values = np.concatenate([table.dense(rows) @ adder for rows in table.blocks()])
    unpooled = table.unpooled or table.names
    given_as = table.given_as or table.values.dtype
    return dataclasses.replace(
        table, values=values, bins=bins, unpooled=unpooled, given_as=given_as
    )


def destinations(columns: tuple[str, ...], bins: tuple[str, ...]) -> np.ndarray:
    """Return the position in ``bins`` that each column is pooled into."""
    position = {name: k for k, name in enumerate(bins)}
    return np.array([position.get(name, len(bins) - 1) for name in columns])


def _abundance(part: Histograms, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum of each bin's shares."""
    return np.asarray(
        sum((part.proportions(rows) * weights[rows, None]).sum(axis=0) for rows in part.blocks())
    )


def _pooled(bins: tuple[str, ...], part: TableLike, name: str) -> Histograms:
    return pool(wrap(part, name), bins)


#: A row is shallow if the median row's total is more than this many times its own.
SHALLOWER = 50


def shallow_rows(table: Table) -> np.ndarray:
    """Return the positions of the shallow rows. Only a table of whole numbers has any."""
    totals = depths_of(table)
    return np.flatnonzero(SHALLOWER * totals < np.median(totals))


def depths_of(table: Table) -> np.ndarray:
    """Return the rows' totals, of which some are NaN unless the table is whole numbers."""
    return np.concatenate(map_parts(table, _totals).reduce(operator.add))


def _totals(part: Histograms, _weights: object) -> list[np.ndarray]:
    return [totals * (1 if (x == np.rint(x)).all() else np.nan) for x, totals in part.entries()]
