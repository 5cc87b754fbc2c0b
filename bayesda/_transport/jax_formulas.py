"""The formulas in plain JAX, for ``jit``, ``grad`` and accelerators.

They have no loop that depends on the data, no callback and no N × N matrix. As in the other traced
solvers, a row that is not a histogram gives NaN.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from bayesda._base.arrays import TableLike
from bayesda._base.limits import check_memory
from bayesda._base.precision import as_floats, on_backend
from bayesda._tables.scales import PreparedRows
from bayesda._transport.formula import Formula
from bayesda._transport.trees_and_lines import SquaredLine, Tree

#: The pairs that are solved at once have about this many entries between them.
_BLOCK_ENTRIES = 2**22


class _Formula(NamedTuple):
    """A formula's distance between two encoded rows, and the constants that it takes."""

    distance: Callable[[Array, Array, Array], Array]
    constants: np.ndarray


def distances(form: Formula, a: TableLike, b: TableLike | None) -> Float[Array, "m n"]:
    """Return the distances from the rows of ``a`` to those of ``b``, or within ``a``."""
    sides = [_encode(form, rows) for rows in (as_floats(a) if b is None else as_floats(a, b))]
    distance, constants = _formula(form)
    return _pairwise(distance, jnp.asarray(constants, sides[0].dtype), sides[0], sides[-1])


def paired(form: Formula, a: TableLike, b: TableLike) -> Float[Array, " n"]:
    """Return the distance from each row of ``a`` to the matching row of ``b``."""
    left, right = (_encode(form, rows) for rows in as_floats(a, b))
    distance, constants = _formula(form)
    return jax.vmap(distance, (None, 0, 0))(jnp.asarray(constants, left.dtype), left, right)


def on_devices(
    solve: Callable[..., Array], form: Formula, a: PreparedRows, b: PreparedRows | None
) -> np.ndarray:
    """Run ``distances`` or ``paired`` on tables that are on the host, and return NumPy."""
    rows = len(a) + (0 if b is None else len(b))
    check_memory(48 * rows * a.width, "The JAX backend's dense rows", "Use backend='numba'")
    return np.array(on_backend("jax", solve, form, a.masses(), None if b is None else b.masses()))


def mass_below(tree: Tree, masses: Float[Array, "rows N"]) -> Float[Array, "rows edges"]:
    """Return each row's mass below each edge that has a length."""
    has_bin = np.zeros(len(tree.parents), bool)
    has_bin[tree.nodes] = True
    edges = tree.lengths > 0
    sizes = tree.bins_below[edges]
    firsts = np.cumsum(has_bin)[edges] - sizes
    levels = int(sizes.max(initial=0)).bit_length()
    return _range_sums(masses[:, np.argsort(tree.nodes)], firsts, sizes, levels)


@functools.partial(jax.jit, static_argnames="levels")
def _range_sums(
    x: Float[Array, "rows N"], firsts: Int[Array, " k"], sizes: Int[Array, " k"], levels: int
) -> Float[Array, "rows k"]:
    """Sum runs of columns, as one window of a power of two for each bit of a run's size.

    Differences of a running sum would be simpler. But in single precision they would leave an
    error at every edge, even an empty one, and a large tree has many.
    """
    sums = jnp.zeros((len(x), len(firsts)), x.dtype)
    for level in range(levels):
        width = 2**level
        window = jnp.take(x, firsts + (sizes & (width - 1)), axis=1, mode="clip")
        sums += jnp.where(sizes & width, window, 0)
        x += jnp.roll(x, -width, axis=1)
    return sums


def _encode(form: Formula, masses: Float[Array, "rows N"]) -> Float[Array, "rows k"]:
    if isinstance(form, Tree):
        # The last column is there to carry a NaN, even if no edge would.
        return jnp.hstack([mass_below(form, masses), 0 * masses.sum(axis=1, keepdims=True)])
    assert isinstance(form, SquaredLine)
    return jnp.cumsum(masses[:, form.order], axis=1)


def _formula(form: Formula) -> _Formula:
    if isinstance(form, Tree):
        return _Formula(_on_tree, np.append(form.lengths[form.lengths > 0], 0))
    assert isinstance(form, SquaredLine)
    # Single precision then keeps the gaps of points that are all far from zero, such as dates.
    return _Formula(_on_squared_line, form.points - np.median(form.points))


def _on_tree(lengths: Float[Array, " k"], a: Float[Array, " k"], b: Float[Array, " k"]) -> Array:
    # Unlike JAX's abs, this has no slope at zero, so a row's distance to itself has none.
    return jnp.sum(lengths * jnp.maximum(a - b, b - a))


def _on_squared_line(
    points: Float[Array, " N"], a: Float[Array, " N"], b: Float[Array, " N"]
) -> Array:
    """Merge two rows' cumulative masses, and charge each slice of mass between two levels.

    Each level moves one row on by one point, even if its slice is empty. The slices are then a
    basis of the transport problem, and so the gradient is a valid set of dual potentials.
    """
    # A parallel running sum can fall in its last bit, which must not change the order.
    keys = [jax.lax.cummax(jax.lax.stop_gradient(x[:-1])) for x in (a, b)]
    order = jnp.argsort(jnp.concatenate(keys), stable=True)
    levels = jnp.concatenate([a[:-1], b[:-1]])[order]
    slices = jnp.diff(levels, prepend=0, append=(a[-1] + b[-1]) / 2)
    i = jnp.cumulative_sum(order < len(points) - 1, include_initial=True)
    j = jnp.arange(len(slices)) - i
    return jnp.sum(slices * (points[i] - points[j]) ** 2)


@functools.partial(jax.jit, static_argnames="distance")
def _pairwise(
    distance: Callable[[Array, Array, Array], Array],
    constants: Array,
    a: Float[Array, "m k"],
    b: Float[Array, "n k"],
) -> Float[Array, "m n"]:
    """Solve a block of rows at a time. The gradient solves it again, and so stores no block."""

    @jax.checkpoint
    def against_all(row: Array) -> Array:
        return jax.vmap(distance, (None, None, 0))(constants, row, b)

    size = min(max(_BLOCK_ENTRIES // b.size, 1), len(a))
    return jnp.asarray(jax.lax.map(against_all, a, batch_size=size))
