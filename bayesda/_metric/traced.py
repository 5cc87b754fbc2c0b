"""A ``Metric``'s methods, for rows that are being traced or that are on an accelerator."""

import dataclasses
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bayesda._base.arrays import TableLike, on_device
from bayesda._base.precision import as_floats
from bayesda._metric.bins import Bins
from bayesda._metric.flat_cost import POWER, FlatCost
from bayesda._metric.spec import MetricSpec
from bayesda._metric.tree_cost import TreeCost
from bayesda._metric.tree_vectors import stretched
from bayesda._tables.histograms import noise_of
from bayesda._tables.pooling import destinations
from bayesda._tables.scales import as_vectors
from bayesda._transport import traced
from bayesda._transport.closed_form import traced as closed_form
from bayesda._transport.solvers import Epsilon, Solver, choose_solver
from bayesda._transport.tables import check_paired

_Other = TypeVar("_Other", bound=TableLike | None)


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


def prepare(spec: MetricSpec, data: TableLike, name: str) -> Float[Array, "rows N"]:
    """Return the histograms that are transported."""
    return jnp.asarray(spec.scale(align(spec.bins, data, name)))  # type: ignore[arg-type]


def embed(spec: MetricSpec, axes: np.ndarray, data: TableLike) -> Float[Array, "rows axes"]:
    """Return each row's vector, given some leading columns of the cost's ``embedding``."""
    rows = prepare(spec, data, "data")
    if isinstance(spec.cost, FlatCost):
        rows = jnp.where(rows == 0, 0, jnp.where(rows == 0, 1, rows) ** POWER)  # a finite slope
    elif isinstance(spec.cost, TreeCost):
        sketch = spec.cost.sketch
        edges = spec.cost.tree.lengths > 0
        below = closed_form.mass_below(spec.cost.tree, rows)
        values = stretched(below) * jnp.asarray(sketch.factors[edges], rows.dtype)  # type: ignore[arg-type]
        empty = jnp.zeros((len(rows), sketch.dimensions), rows.dtype)
        rows = empty.at[:, sketch.entries[edges]].add(values)
    points = jnp.matmul(rows, jnp.asarray(axes, rows.dtype), precision="highest")
    return jnp.asarray(as_vectors(spec.scale, points))  # type: ignore[arg-type]


def distances(
    spec: MetricSpec, a: TableLike, b: TableLike | None, solver: Solver, epsilon: Epsilon
) -> Array:
    """Return the matrix of distances from ``a`` to ``b``, or within ``a``."""
    formula = spec.cost.formula
    if formula and solver.name == "exact":
        right = None if b is None else _masses(spec, b, "b")[0]
        return closed_form.distances(formula, _masses(spec, a, "a")[0], right)
    return traced.distances(*_arguments(spec, solver, a, b), epsilon)


def paired(spec: MetricSpec, a: TableLike, b: TableLike, solver: Solver, epsilon: Epsilon) -> Array:
    """Return the distance from each row of ``a`` to the row of ``b`` in the same position."""
    formula = spec.cost.formula
    if formula and solver.name == "exact":
        left, right = _masses(spec, a, "a")[0], _masses(spec, b, "b")[0]
        check_paired(len(left), len(right))
        return closed_form.paired(formula, left, right)
    return traced.paired(*_arguments(spec, solver, a, b), epsilon)


def plan(spec: MetricSpec, a: TableLike, b: TableLike) -> Array:
    """Return an optimal plan between two rows, as an N × N matrix."""
    solver, _ = choose_solver("exact", {})
    spec = dataclasses.replace(spec, cost=spec.cost.for_plans)
    return traced.plan(*_arguments(spec, solver, a, b))


def _arguments(
    spec: MetricSpec, solver: Solver, a: TableLike, b: _Other
) -> tuple[TableLike, TableLike | _Other, np.ndarray, Solver]:
    """Return the two sets of rows, the cost matrix and the solver, as a traced solver wants."""
    cost = spec.cost.checked_matrix
    first, noise = _masses(spec, a, "a")
    second, other_noise = (b, noise) if b is None else _masses(spec, b, "b")
    solver = solver._replace(metric=cost.metric).for_rows(noise, other_noise)
    return first, second, cost.matrix, solver


def _masses(spec: MetricSpec, data: TableLike, name: str) -> tuple[np.ndarray | Array, float]:
    """Return the histograms that are transported, and the precision in which they were given."""
    if on_device(data):
        return prepare(spec, data, name), noise_of(data)
    rows = spec.prepare(data, name)
    return rows.masses(), rows.noise
