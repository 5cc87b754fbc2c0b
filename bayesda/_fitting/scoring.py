"""New rows under a fitted model's likelihood."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from bayesda._base.arrays import TableLike, is_traced
from bayesda._fitting.model import Model
from bayesda._inference import traced_rows
from bayesda._inference.likelihood import Likelihood
from bayesda._metric import traced
from bayesda._model.affinity import FLOOR
from bayesda._model.mixture import mix
from bayesda._tables.histograms import Histograms


def log_likelihood(model: Model, data: TableLike) -> np.ndarray | jax.Array:
    """One value a row. Each unused bin in which a row has mass costs it the least affinity."""
    unused = np.flatnonzero(~model.used)
    if is_traced(data):
        x = traced.align(model.metric.bins, data, "data")
        return mix(_traced_scores(model, x)) + math.log(FLOOR) * (x[:, unused] > 0).sum(axis=1)
    table = model.metric.bins.align(data, "data")
    strays = (table.values[:, unused] > 0).sum(axis=1)
    return np.asarray(
        _likelihood(model, table).pointwise(_affinity(model)) + math.log(FLOOR) * strays
    )


def responsibilities(model: Model, data: TableLike) -> np.ndarray | jax.Array:
    """One probability for each row and bin. An unused bin has no component, and gets 0."""
    if is_traced(data):
        x = traced.align(model.metric.bins, data, "data")
        found = jax.nn.softmax(_traced_scores(model, x), axis=1)
        return jnp.zeros_like(x).at[:, model.used].set(found)
    table = model.metric.bins.align(data, "data")
    scores = np.concatenate(list(_likelihood(model, table).scores(_affinity(model))))
    full = np.zeros(table.shape)
    full[:, model.used] = softmax(scores, axis=1)
    return full


def _affinity(model: Model) -> np.ndarray:
    return model.affinity[np.ix_(model.used, model.used)]


def _likelihood(model: Model, table: Histograms) -> Likelihood:
    return Likelihood(table, np.ones(len(table)), model.encoding, model.used)


def _traced_scores(model: Model, x: jax.Array) -> jax.Array:
    affinity = jnp.asarray(_affinity(model), x.dtype)
    return traced_rows.scores(x, np.flatnonzero(model.used), affinity, model.encoding)
