"""New rows under a fitted model's likelihood."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from bayesda._base.arrays import TableLike, is_traced
from bayesda._fitting.model import Model
from bayesda._inference import traced_rows
from bayesda._inference.likelihood import Likelihood
from bayesda._metric import traced
from bayesda._model.mixture import mix


def log_likelihood(model: Model, data: TableLike) -> np.ndarray | jax.Array:
    """One value a row."""
    if is_traced(data):
        return mix(_traced_scores(model, data))
    return _likelihood(model, data).pointwise(model.affinity)


def responsibilities(model: Model, data: TableLike) -> np.ndarray | jax.Array:
    """One probability for each row and component."""
    if is_traced(data):
        return jax.nn.softmax(_traced_scores(model, data), axis=1)
    scores = np.concatenate(list(_likelihood(model, data).scores(model.affinity)))
    return np.asarray(softmax(scores, axis=1))


def _likelihood(model: Model, data: TableLike) -> Likelihood:
    table = model.metric.bins.align(data, "data")
    return Likelihood(table, np.ones(len(table)), model.encoding, None)


def _traced_scores(model: Model, data: TableLike) -> jax.Array:
    x = traced.align(model.metric.bins, data, "data")
    return traced_rows.scores(x, jnp.asarray(model.affinity, x.dtype), model.encoding)
