"""A block of counts, laid out for XLA.

The E-step sums lines of one table over each row's cells, and lines of another over each level's
cells. XLA scatters slowly but fuses gathers well, so each sum is cut into runs of eight, and
only a run's total is scattered.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bayesda._inference.blocks import Counts

_LENGTH = 8


class Runs(NamedTuple):
    """Which lines go into which sum. Zeros are padding."""

    lines: np.ndarray | Array  # (runs, 8), counted from 1
    owner: np.ndarray | Array  # (runs,)

    def sum(self, table: Float[Array, "lines N"], owners: int) -> Float[Array, "owners N"]:
        """Each owner's sum of its lines."""
        # Without the barrier XLA may work a line out afresh for each cell that reads it.
        table = jax.lax.optimization_barrier(jnp.pad(table, ((1, 0), (0, 0))))
        totals = sum(
            table.at[self.lines[:, k]].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for k in range(_LENGTH)
        )
        return jax.ops.segment_sum(totals, self.owner, owners)


class CountRuns(NamedTuple):
    """``Counts``, with its cells listed both ways."""

    level_bin: Array
    level_count: Array
    by_row: Runs  # of levels
    by_level: Runs  # of rows
    weights: Array


def as_runs(block: Counts) -> CountRuns:
    """Lay a block out."""
    rows = np.repeat(np.arange(len(block.weights)), np.diff(block.starts))
    by_row, by_level = _runs(rows, block.cells), _runs(block.cells, rows)
    return CountRuns(block.level_bin, block.level_count, by_row, by_level, block.weights)


@jax.custom_vjp
def sum_by_row(terms: Float[Array, "levels N"], block: CountRuns) -> Float[Array, "rows N"]:
    """Each row's sum over its cells. Its transpose is the sum by level."""
    return block.by_row.sum(terms, len(block.weights))


sum_by_row.defvjp(
    lambda terms, block: (sum_by_row(terms, block), block),
    lambda block, rows: (block.by_level.sum(rows, len(block.level_bin)), None),
)


def _runs(owners: np.ndarray, lines: np.ndarray) -> Runs:
    order, sizes = np.argsort(owners, kind="stable"), np.bincount(owners)
    spare = -sizes % _LENGTH
    slots = np.zeros(len(lines) + spare.sum(), np.int32)
    slots[np.arange(len(lines)) + (np.cumsum(spare) - spare)[owners[order]]] = lines[order] + 1
    owner = np.repeat(np.arange(len(sizes), dtype=np.int32), (sizes + spare) // _LENGTH)
    return Runs(slots.reshape(-1, _LENGTH), owner)
