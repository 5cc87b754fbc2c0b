"""Rows in the fixed shapes that XLA needs, and sums over their cells. It holds no formula.

Counts have two layouts:

- ``CountRuns`` is for counts that can be read beforehand. The E-step sums lines of one table over
  each row's cells, and lines of another over each level's cells. XLA scatters slowly but fuses
  gathers well, so each sum is cut into runs of eight, and only a run's total is scattered.
- ``CountCells`` is for counts that are being traced, whose non-zero cells are found on the device.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int

from bayesda._base.precision import devices_for, working
from bayesda._mixture.encoding import Block, Counts, Proportions

_RUN_LENGTH = 8
#: A batch of ``CountCells`` has about this many cells × components.
_BATCH_TERMS = 2**17


class Runs(NamedTuple):
    """Which lines of a table go into which sum."""

    lines: np.ndarray | Array  # (runs, 8), counted from 1, so that zeros are padding
    owner: np.ndarray | Array  # (runs,): the sum that each run belongs to

    def sum(self, table: Float[Array, "lines N"], owners: int) -> Float[Array, "owners N"]:
        """Return each owner's sum of its lines."""
        # Without the barrier XLA may work a line out afresh for each cell that reads it.
        table = jax.lax.optimization_barrier(jnp.pad(table, ((1, 0), (0, 0))))
        totals = sum(
            table.at[self.lines[:, k]].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for k in range(_RUN_LENGTH)
        )
        return jax.ops.segment_sum(totals, self.owner, owners)


class CountRuns(NamedTuple):
    """``Counts``, with the cells listed both by row and by level."""

    level_bin: np.ndarray | Array
    level_count: np.ndarray | Array
    by_row: Runs  # the levels that each row holds
    by_level: Runs  # the rows that hold each level
    weights: np.ndarray | Array


class CountCells(NamedTuple):
    """The cells, in batches. As in ``Counts``, a row's total is one more cell, in bin N."""

    row: Int[Array, "batches size"]
    bin: Int[Array, "batches size"]
    amount: Float[Array, "batches size"]
    batches: Int[Array, ""]  # how many of the batches hold a cell that is not zero
    weights: Float[Array, " rows"]


DeviceBlock: TypeAlias = Proportions | CountRuns | CountCells


def sum_by_row(
    terms_of: Callable[[Array, Array], Array], block: Counts | CountRuns | CountCells
) -> Float[Array, "rows N"]:
    """Sum ``terms_of(bins, counts)``, which has a line for each cell, over each row's cells.

    Plain ``Counts`` are slower than ``CountRuns``, but can be differentiated any number of times.
    """
    rows = len(block.weights)
    if isinstance(block, CountCells):

        def add_batch(k: int | Array, total: Array) -> Array:
            return total.at[block.row[k]].add(terms_of(block.bin[k], block.amount[k]))

        terms = jax.eval_shape(terms_of, block.bin[0], block.amount[0])
        zeros = jnp.zeros((rows, terms.shape[1]), terms.dtype)
        return jax.lax.fori_loop(0, block.batches, add_batch, zeros)
    terms = terms_of(jnp.asarray(block.level_bin), jnp.asarray(block.level_count))
    if isinstance(block, CountRuns):
        return _sum_runs_by_row(terms, block)
    return jax.ops.segment_sum(
        terms[block.cells], _row_of_cells(block), rows, indices_are_sorted=True
    )


def sum_over_cells(
    total_of: Callable[[Array, Array, Array], Array],
    block: CountRuns | CountCells,
    by_row: Float[Array, "rows N"],
) -> Array:
    """Add up ``total_of(bins, counts, weights)`` over all cells. A cell has its row's weights.

    The function must be linear in the weights, since the cells of one level are passed as one.
    """
    if isinstance(block, CountRuns):
        weights = block.by_level.sum(by_row, len(block.level_bin))
        return total_of(jnp.asarray(block.level_bin), jnp.asarray(block.level_count), weights)

    def of_batch(k: int | Array) -> Array:
        return total_of(block.bin[k], block.amount[k], by_row[block.row[k]])

    zeros = jnp.zeros_like(jax.eval_shape(of_batch, 0))
    return jax.lax.fori_loop(0, block.batches, lambda k, total: total + of_batch(k), zeros)


def as_runs(block: Counts) -> CountRuns:
    """Lay out counts that can be read."""
    rows = _row_of_cells(block)
    by_row, by_level = _runs(rows, block.cells), _runs(block.cells, rows)
    return CountRuns(block.level_bin, block.level_count, by_row, by_level, block.weights)


def as_cells(counts: Float[Array, "rows N"], weights: Float[Array, " rows"]) -> CountCells:
    """Lay out counts that are being traced."""
    table = jnp.column_stack([counts, counts.sum(axis=1)])
    size = min(max(_BATCH_TERMS // counts.shape[1], 1), table.size)
    room = -(-table.size // size) * size  # The table's size, rounded up to whole batches.
    filled = jnp.count_nonzero(table)
    row, bin = jnp.nonzero(table, size=room)
    count = jnp.where(jnp.arange(room) < filled, table[row, bin], 0)
    row, bin, count = (x.reshape(-1, size) for x in (row, bin, count))
    return CountCells(row, bin, count, -(-filled // size), weights)


def for_device(block: Block) -> DeviceBlock:
    """Lay a block out, and pad it so that blocks of similar size share their compiled code."""
    return jax.tree.map(lambda x: _padded(x, len(x)), _laid_out(block))


def sharded(block: Block, backend: str = "jax") -> DeviceBlock:
    """Cut a block into one shard for each device, along a new first axis."""
    devices = devices_for(backend)
    edges = np.linspace(0, len(block.weights), len(devices) + 1).astype(int).tolist()
    shards = [_laid_out(_rows(block, start, stop)) for start, stop in itertools.pairwise(edges)]

    def stack(*arrays: np.ndarray) -> np.ndarray:
        longest = max(map(len, arrays))
        return np.stack([_padded(array, longest) for array in arrays])

    sharding = NamedSharding(Mesh(devices, ("rows",)), PartitionSpec("rows"))
    with working(backend):
        return jax.device_put(jax.tree.map(stack, *shards), sharding)


@jax.custom_vjp
def _sum_runs_by_row(terms: Float[Array, "levels N"], block: CountRuns) -> Float[Array, "rows N"]:
    """Sum each row's levels. The transpose of that is the sum by level, which is as quick."""
    return block.by_row.sum(terms, len(block.weights))


_sum_runs_by_row.defvjp(
    lambda terms, block: (_sum_runs_by_row(terms, block), block),
    lambda block, rows: (block.by_level.sum(rows, len(block.level_bin)), None),
)


def _row_of_cells(block: Counts) -> np.ndarray:
    return np.repeat(np.arange(len(block.weights)), np.diff(block.starts))


def _runs(owners: np.ndarray, lines: np.ndarray) -> Runs:
    """Group the lines by their owners, and pad each owner's to a whole number of runs."""
    order = np.argsort(owners, kind="stable")
    sizes = np.bincount(owners)
    padding = -sizes % _RUN_LENGTH
    padding_before = np.cumsum(padding) - padding
    slots = np.zeros(len(lines) + padding.sum(), np.int32)
    slots[np.arange(len(lines)) + padding_before[owners[order]]] = lines[order] + 1
    owner = np.repeat(np.arange(len(sizes), dtype=np.int32), (sizes + padding) // _RUN_LENGTH)
    return Runs(slots.reshape(-1, _RUN_LENGTH), owner)


def _laid_out(block: Block) -> DeviceBlock:
    return block if isinstance(block, Proportions) else as_runs(block)


def _padded(array: np.ndarray, length: int) -> np.ndarray:
    """Pad the first axis with zeros, to a round number that is at least ``length``."""
    grain = max(64, 1 << max(length.bit_length() - 4, 0))
    rounded = length + -length % grain
    return np.pad(array, [(0, rounded - len(array))] + [(0, 0)] * (array.ndim - 1))


def _rows(block: Block, start: int, stop: int) -> Block:
    """Return a run of a block's rows."""
    if isinstance(block, Proportions):
        return Proportions(block.log_shares[start:stop], block.weights[start:stop])
    starts = block.starts[start : stop + 1]
    return block._replace(
        cells=block.cells[starts[0] : starts[-1]],
        starts=starts - starts[0],
        weights=block.weights[start:stop],
    )
