"""Keep the most abundant bins, and pool the rest into one."""

import numpy as np
from scipy import sparse

from bayesda._base.errors import check_whole
from bayesda._base.histograms import Histograms


def keep_top(table: Histograms, top: int) -> Histograms:
    """Rank bins by mean share. The pool comes last, and the result remembers the old bins."""
    check_whole("top", top)
    if top >= table.width:
        return table
    abundance = sum(table.proportions(rows).sum(axis=0) for rows in table.blocks())
    chosen = np.sort(np.argsort(-np.asarray(abundance), kind="stable")[:top])
    pool_name = "other"
    while pool_name in table.names:
        pool_name += "_"
    return pool(table, (*(table.names[k] for k in chosen), pool_name))


def pool(table: Histograms, bins: tuple[str, ...]) -> Histograms:
    """Add each column to the bin of its name or, if there is none, to the last bin."""
    position = {name: k for k, name in enumerate(bins)}
    targets = [position.get(name, len(bins) - 1) for name in table.names]
    shape = (table.width, len(bins))
    adder = sparse.csr_array((np.ones(table.width), (range(table.width), targets)), shape)
    if sparse.issparse(table.values):
        values = table.values @ adder
    else:
        values = np.concatenate([table.dense(rows) @ adder for rows in table.blocks()])
    return Histograms(values, bins, table.ids, unpooled=table.unpooled or table.names)
