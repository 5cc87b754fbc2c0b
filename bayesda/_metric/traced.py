"""Prepare rows for a ``Metric`` while they are being traced."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bayesda._base.arrays import TableLike
from bayesda._base.precision import as_floats
from bayesda._metric.bins import Bins
from bayesda._metric.spec import MetricSpec
from bayesda._tables.pooling import destinations
from bayesda._tables.scales import as_vectors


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
    """Return each row's vector, given the coordinates of the bins."""
    rows = prepare(spec, data, "data")
    points = jnp.matmul(rows, jnp.asarray(axes, rows.dtype), precision="highest")
    return jnp.asarray(as_vectors(spec.scale, points))  # type: ignore[arg-type]
