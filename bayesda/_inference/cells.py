"""A table of counts whose values are being traced, laid out for XLA.

Shapes cannot follow traced values, so equal cells cannot share their gamma terms. But a loop's
length can follow them: the non-zero cells are listed first, and the E-step stops after them.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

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
