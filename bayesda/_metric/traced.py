"""A ``Metric``'s methods, for rows that are being traced or that are on an accelerator."""

from typing import cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bayesda._base.arrays import TableLike, on_device
from bayesda._base.precision import as_floats
from bayesda._metric.bins import Bins
from bayesda._metric.ground_costs import POWER, FlatCost, GroundCost, TreeCost
from bayesda._metric.vectors import stretched
from bayesda._tables.histograms import noise_of
from bayesda._tables.pooling import destinations
from bayesda._tables.scales import Scale, as_vectors
from bayesda._transport import in_jax, jax_formulas
from bayesda._transport.on_host import check_paired
from bayesda._transport.solvers import Epsilon, Solver, choose_solver


def align(bins: Bins, data: TableLike, name: str) -> Float[Array, "rows N"]:
    """Check the shape and pool the columns, which go by position. A bad row becomes NaN."""
    x = jnp.atleast_2d(as_floats(data)[0])
    if x.ndim != 2 or not len(x):
        raise ValueError(f"{name} must hold one histogram a row, but has shape {x.shape}")
    sound = ((x >= 0) & (x < jnp.inf)).all(axis=1, keepdims=True)
    x *= jnp.where(sound, 1, jnp.nan)  # before a pool or a scale can hide it
    if bins.unpooled and x.shape[1] == len(bins.unpooled):
        pooled = jnp.zeros((len(x), len(bins.names)), x.dtype)
        return pooled.at[:, destinations(bins.unpooled, bins.names)].add(x)
    if x.shape[1] != len(bins.names):
        raise ValueError(f"{name} has {x.shape[1]} bins, where {len(bins.names)} are expected")
    return x


def prepare(bins: Bins, scale: Scale, data: TableLike, name: str) -> Float[Array, "rows N"]:
    """Return the histograms that are transported."""
    return jnp.asarray(scale(align(bins, data, name)))  # type: ignore[arg-type]


def embed(
    bins: Bins, scale: Scale, cost: GroundCost, axes: np.ndarray, data: TableLike
) -> Float[Array, "rows axes"]:
    """Return each row's vector, given some leading columns of the cost's ``embedding``."""
    rows = prepare(bins, scale, data, "data")
    if isinstance(cost, FlatCost):
        rows = jnp.where(rows == 0, 0, jnp.where(rows == 0, 1, rows) ** POWER)  # a finite slope
    elif isinstance(cost, TreeCost):
        sketch = cost.sketch
        edges = cost.tree.lengths > 0
        below = jax_formulas.mass_below(cost.tree, rows)
        values = stretched(below) * jnp.asarray(sketch.factors[edges], rows.dtype)  # type: ignore[arg-type]
        empty = jnp.zeros((len(rows), sketch.dimensions), rows.dtype)
        rows = empty.at[:, sketch.entries[edges]].add(values)
    points = jnp.matmul(rows, jnp.asarray(axes, rows.dtype), precision="highest")
    return jnp.asarray(as_vectors(scale, points))  # type: ignore[arg-type]


def distances(
    bins: Bins,
    scale: Scale,
    cost: GroundCost,
    a: TableLike,
    b: TableLike | None,
    solver: Solver,
    epsilon: Epsilon,
    *,
    paired: bool,
) -> Array:
    """Return the distances from ``a`` to ``b`` or within ``a``, or only those of matching rows."""
    left, noise = _masses(bins, scale, a, "a")
    right, other_noise = None, noise
    if b is not None or paired:  # Rows cannot be paired with nothing, and the check says so.
        right, other_noise = _masses(bins, scale, cast(TableLike, b), "b")
    if not (cost.formula and solver.name == "exact"):
        checked = cost.checked_matrix
        solver = solver._replace(metric=checked.metric).for_rows(noise, other_noise)
        return in_jax.distances(left, right, checked.matrix, solver, epsilon, paired=paired)
    if paired and right is not None:
        check_paired(len(left), len(right))
        return jax_formulas.paired(cost.formula, left, right)
    return jax_formulas.distances(cost.formula, left, right)


def plan(bins: Bins, scale: Scale, cost: GroundCost, a: TableLike, b: TableLike) -> Array:
    """Return an optimal plan between two rows, as an N × N matrix."""
    checked = cost.for_plans.checked_matrix
    left, noise = _masses(bins, scale, a, "a")
    right, other_noise = _masses(bins, scale, b, "b")
    solver = choose_solver("exact", {})[0]._replace(metric=checked.metric)
    return in_jax.plan(left, right, checked.matrix, solver.for_rows(noise, other_noise))


def _masses(
    bins: Bins, scale: Scale, data: TableLike, name: str
) -> tuple[np.ndarray | Array, float]:
    """Return the histograms that are transported, and the precision in which they were given."""
    if on_device(data):
        return prepare(bins, scale, data, name), noise_of(data)
    rows = bins.prepare(data, name, scale)
    return rows.masses(), rows.noise
