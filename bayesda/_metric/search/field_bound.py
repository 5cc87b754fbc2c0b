"""A lower bound on the distance between two rows of few bins, from a guess at their potentials.

Under a metric C only the difference of two rows moves. Think of it as charges. Their *field* at the
bin j is Σᵢ (aᵢ − bᵢ) Cᵢⱼ, which is the difference of the rows' points in the ``box_tree``. Over the
mass that moves, it is close to a multiple of the optimal potentials. As ``dual_bounds`` explains,
any guess gives a true bound after one c-transform. After two, this one is usually within 7%.
"""

from typing import NamedTuple

import numpy as np

from bayesda._kernels import simd_float32 as f32
from bayesda._kernels import simd_int16 as i16
from bayesda._kernels.compiling import routine, step
from bayesda._kernels.simd_float32 import WIDTH, load, splat, store
from bayesda._metric.search.cost_table import MOST, Rounded
from bayesda._transport.simplex.solver import list_nodes
from bayesda._transport.simplex.workspace import Workspace, aligned_zeros

#: A row's point has an entry for each bin, and so holds the whole field, up to this many bins.
MOST_BINS = 128
#: The multiple of the field that is best before one c-transform, and before two.
_STEEPNESS = (1.4, 2.0)


class Field(NamedTuple):
    """One thread's room for the bound. Each array has an entry for each bin."""

    query: np.ndarray
    row: np.ndarray  # all zero between uses
    surplus: np.ndarray
    deficit: np.ndarray
    field: np.ndarray
    guess: np.ndarray
    answer: np.ndarray


def room_for_field() -> Field:
    """Allocate the arrays."""
    singles = aligned_zeros((5, MOST_BINS), np.float32)
    return Field(*singles, *aligned_zeros((2, MOST_BINS), np.int16))


@routine
def field_bound(w: Workspace, x: Field, cost: Rounded, twice: bool, reach: float) -> float:
    """Bound the distance from ``x.query`` to ``x.row``, whose field is given, and clear the row.

    The bound is that of one c-transform, or of two. Those are tried from the sinks and then from
    the sources, unless the first is already past ``reach``.
    """
    width = cost.matrix.shape[1]
    for k in range(0, width, WIDTH):
        gap = f32.subtract(load(x.query, k), load(x.row, k))
        store(x.surplus, k, f32.maximum(gap, splat(0)))
        store(x.deficit, k, f32.subtract(load(x.surplus, k), gap))
        store(x.row, k, splat(0))
    near, far, factor = x.deficit, x.surplus, _STEEPNESS[1 if twice else 0] * cost.rate
    best = 0.0
    for _ in range(2 if twice else 1):
        count, moved = list_nodes(w, near, len(cost.matrix), 0)
        if not count or best > reach:
            break
        for k in range(0, width, WIDTH):
            guess = f32.multiply(load(x.field, k), splat(min(max(factor / moved, -1e30), 1e30)))
            store(x.guess, k, f32.minimum(f32.maximum(guess, splat(-MOST)), splat(MOST)))
        _transform(w, count, cost, x.guess, x.answer)
        if twice:
            _transform(w, list_nodes(w, far, len(cost.matrix), 0)[0], cost, x.answer, x.guess)
        total = splat(0)
        for k in range(0, width, WIDTH):
            total = f32.multiply_add(load(near, k), load(x.guess, k), total)
            total = f32.multiply_add(load(far, k), load(x.answer, k), total)
        # One unit for each mass that moves is more than single precision can add.
        best = max(best, (f32.total(total) - moved) / cost.rate)
        near, far, factor = far, near, -factor
    return best


@step
def _transform(w: Workspace, count: int, cost: Rounded, given: np.ndarray, out: np.ndarray) -> None:
    """Write the c-transform of the potentials that are given at the workspace's nodes."""
    width = cost.matrix.shape[1]
    for k in range(0, width, i16.WIDTH):
        least = i16.splat(MOST)
        for node in range(count):
            j = w.bin[node]
            least = i16.minimum(i16.subtract(i16.load(cost.matrix, j * width + k), given[j]), least)
        i16.store(out, k, least)
