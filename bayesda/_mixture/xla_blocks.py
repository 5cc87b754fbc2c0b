"""Rows in the fixed shapes that XLA needs: the JAX side of ``encoding``.

- ``CountRuns`` is for counts that can be read beforehand. The E-step sums lines of one table over
  each row's cells, and lines of another over each level's cells. XLA scatters slowly but fuses
  gathers well, so each sum is cut into runs of eight, and only a run's total is scattered.
- ``CountCells`` is for counts that are being traced, whose non-zero cells are found on the device.
- ``traced_log_probs`` reads traced rows as ``Encoding.read`` reads concrete ones.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from bayesda._mixture.density import count_log_probs, dirichlet_log_probs
from bayesda._mixture.encoding import Counts, Encoding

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


_BATCH_TERMS = 2**17  # cells × components
_Total = TypeVar("_Total")


class CountCells(NamedTuple):
    """Cells in batches. As in ``Counts``, a row's total is one more cell, in the extra bin N."""

    row: Int[Array, "batches size"]
    bin: Int[Array, "batches size"]
    amount: Float[Array, "batches size"]
    batches: Int[Array, ""]  # that hold a cell which is not zero
    weights: Float[Array, " rows"]

    def fold(self, add: Callable[[_Total, Array, Array, Array], _Total], total: _Total) -> _Total:
        """Call ``add(total, rows, bins, counts)`` on each batch."""

        def batch(k: Array, total: _Total) -> _Total:
            return add(total, self.row[k], self.bin[k], self.amount[k])

        return jax.lax.fori_loop(0, self.batches, batch, total)


def as_cells(counts: Float[Array, "rows N"], weights: Float[Array, " rows"]) -> CountCells:
    """Lay a table out."""
    table = jnp.column_stack([counts, counts.sum(axis=1)])
    size = min(max(_BATCH_TERMS // counts.shape[1], 1), table.size)
    room = -(-table.size // size) * size
    filled, (row, bin) = jnp.count_nonzero(table), jnp.nonzero(table, size=room)
    count = jnp.where(jnp.arange(room) < filled, table[row, bin], 0)
    row, bin, count = (x.reshape(-1, size) for x in (row, bin, count))
    return CountCells(row, bin, count, -(-filled // size), weights)


_MAPPED_TERMS = 2**20  # rows × N × N
_MOST_HALVES = 2**14


def is_sound(x: Float[Array, "rows N"], whole: bool) -> Bool[Array, " rows"]:
    """Which rows are histograms and, if they must be, of whole numbers."""
    total = x.sum(axis=1)
    sound = (x >= 0).all(axis=1) & (total > 0) & (total < jnp.inf)
    return sound & (x == jnp.rint(x)).all(axis=1) if whole else sound


def log_shares(
    x: Float[Array, "rows N"], zeros: Float[ArrayLike, ""], used: Bool[ArrayLike, "..."] = True
) -> Float[Array, "rows N"]:
    """Logs of shares, with ``zeros`` for an empty bin. Unused bins are left out, and get 0."""
    shares = _shares(x)
    shares = jnp.where(shares > 0, shares, jnp.maximum(zeros, jnp.finfo(x.dtype).tiny))
    total = jnp.where(used, shares, 0).sum(axis=1, keepdims=True)
    return jnp.where(used, jnp.log(shares) - jnp.log(total), 0)


@jax.jit(static_argnames="encoding")
def traced_log_probs(
    x: Float[Array, "rows bins"],
    used: Int[ArrayLike, " N"],
    affinity: Float[Array, "N N"],
    encoding: Encoding,
) -> Float[Array, "rows N"]:
    """Log-probability of each row's ``used`` bins under each component; NaN for a bad row."""
    counts = encoding.likelihood == "counts"
    spoil = jnp.where(is_sound(x, counts and encoding.resolution is None), 1, jnp.nan)[:, None]
    x = x[:, used]
    if not counts:
        return dirichlet_log_probs(log_shares(x, encoding.zeros or jnp.nan), affinity) * spoil
    if encoding.resolution is not None:
        x = jnp.maximum(_rounded(x, encoding.resolution), x == x.max(axis=1, keepdims=True))
    size = min(len(x), max(_MAPPED_TERMS // affinity.size, 1))
    return jax.lax.map(lambda row: count_log_probs(row, affinity), x, batch_size=size) * spoil


def _shares(x: Float[Array, "rows N"]) -> Float[Array, "rows N"]:
    total = x.sum(axis=1, keepdims=True)
    return x / jnp.where(total > 0, total, 1)


def _rounded(x: Float[Array, "rows N"], resolution: float) -> Float[Array, "rows N"]:
    """Counts that total about ``resolution``, as ``Encoding.read`` rounds them.

    Small counts often scale to an exact half, where XLA's last bit would decide. So a value that
    is within rounding of a half takes the answer that NumPy gives for that half.
    """
    halves = np.arange(min(resolution, _MOST_HALVES)) + 0.5
    answers = jnp.asarray(np.rint(halves / resolution * resolution), x.dtype)
    scaled = _shares(x) * resolution
    below = jnp.floor(scaled)
    tied = (jnp.abs(scaled - below - 0.5) <= 2 * jnp.finfo(x.dtype).eps * scaled) & (
        below < len(halves)
    )
    return jnp.where(tied, answers[below.astype(int)], jnp.rint(scaled))
