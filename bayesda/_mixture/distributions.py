"""The mixture as NumPyro distributions, for use in other models."""

from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from bayesda._base.arrays import TableLike
from bayesda._base.precision import as_floats
from bayesda._mixture.density import (
    count_log_probs,
    dirichlet_log_probs,
    draw,
    log_density,
    log_mean_exp,
)
from bayesda._tables.checks import Names, axis_names, following, in_one_order, wrap

_AFFINITY = constraints.independent(constraints.positive, 2)


class DirichletMixture(Distribution):
    """Density (8): the mean over ``i`` of Dirichlet(row ``i`` of ``affinity``).

    **``log_prob`` reads counts as proportions:** it divides each row by its total, so the depth is
    lost, and a zero has no density. For counts, use ``DirichletMultinomialMixture``.

    Args:
        affinity: Positive, of shape (..., N, N).
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {"affinity": _AFFINITY}  # type: ignore[misc]
    support = constraints.simplex
    pytree_aux_fields = ("_bins",)

    def __init__(self, affinity: TableLike, *, validate_args: bool | None = None) -> None:
        self.affinity, self._bins = _square(affinity), axis_names(affinity)[1]
        shape = self.affinity.shape
        super().__init__(shape[:-2], shape[-1:], validate_args=validate_args)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """Draw histograms."""
        return _shares(key, self.affinity, (*sample_shape, *self.batch_shape))

    def log_prob(self, value: ArrayLike) -> jax.Array:
        """The log-density of each histogram."""
        return jnp.asarray(self._log_prob(_ordered(value, self._bins)))

    @validate_sample
    def _log_prob(self, value: ArrayLike) -> jax.Array:
        return jnp.vectorize(log_density, signature="(n),(n,n)->()")(value, self.affinity)

    @property
    def mean(self) -> jax.Array:
        """The expected histogram."""
        return _mean(self.affinity)

    @property
    def variance(self) -> jax.Array:
        """The variance of each bin's share."""
        return _mean_square(self.affinity) - self.mean**2

    def component_log_probs(self, value: ArrayLike) -> jax.Array:
        """Each component's log-density plus the log of its weight 1/N, along a last axis.

        As in NumPyro's mixtures, their ``logsumexp`` is ``log_prob``.
        """
        x, affinity = as_floats(_ordered(value, self._bins), self.affinity)
        log_x = jnp.log(x) - jnp.log(x.sum(axis=-1, keepdims=True))
        return _weighted(dirichlet_log_probs, log_x, affinity)


class DirichletMultinomialMixture(Distribution):
    """Counts drawn from a histogram that follows ``DirichletMixture``.

    **``total_count`` defaults to 1,** so pass each row's total, as ``counts.sum(-1)``. Otherwise
    ``sample`` draws rows of a single count, and validation rejects yours.

    Args:
        affinity: Positive, of shape (..., N, N).
        total_count: The total of each row.
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {  # type: ignore[misc]
        "affinity": _AFFINITY,
        "total_count": constraints.nonnegative_integer,
    }
    pytree_aux_fields = ("_bins",)

    def __init__(
        self, affinity: TableLike, total_count: ArrayLike = 1, *, validate_args: bool | None = None
    ) -> None:
        self.affinity, self._bins = _square(affinity), axis_names(affinity)[1]
        self.total_count = total_count = (
            np.asarray(total_count) if hasattr(total_count, "iloc") else total_count
        )
        batch = jnp.broadcast_shapes(self.affinity.shape[:-2], jnp.shape(total_count))
        super().__init__(batch, self.affinity.shape[-1:], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        """Counts that sum to ``total_count``."""
        return constraints.multinomial(self.total_count)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """Draw rows of counts."""
        first, second = jax.random.split(key)
        shares = _shares(first, self.affinity, (*sample_shape, *self.batch_shape))
        total = jnp.broadcast_to(jnp.asarray(self.total_count, shares.dtype), shares.shape[:-1])
        return jax.random.multinomial(second, total, shares).astype(int)

    def log_prob(self, value: ArrayLike) -> jax.Array:
        """The log-probability of each row."""
        return jnp.asarray(self._log_prob(_ordered(value, self._bins)))

    @validate_sample
    def _log_prob(self, value: ArrayLike) -> jax.Array:
        log_probs = jnp.vectorize(count_log_probs, signature="(n),(n,n)->(n)")
        return log_mean_exp(log_probs(*as_floats(value, self.affinity)))

    @property
    def mean(self) -> jax.Array:
        """The expected counts."""
        return _mean(self.affinity) * jnp.expand_dims(self.total_count, -1)

    @property
    def variance(self) -> jax.Array:
        """The variance of each bin's count."""
        total = jnp.expand_dims(self.total_count, -1) * jnp.ones((), self.affinity.dtype)
        return self.mean + total * (total - 1) * _mean_square(self.affinity) - self.mean**2

    def component_log_probs(self, value: ArrayLike) -> jax.Array:
        """Each component's log-probability plus the log of its weight 1/N, along a last axis.

        As in NumPyro's mixtures, their ``logsumexp`` is ``log_prob``.
        """
        return _weighted(count_log_probs, *as_floats(_ordered(value, self._bins), self.affinity))


def _square(affinity: TableLike) -> jax.Array:
    (affinity,) = as_floats(in_one_order(affinity))
    if affinity.ndim < 2 or affinity.shape[-1] != affinity.shape[-2]:
        raise ValueError(f"affinity must end in a square matrix, but has shape {affinity.shape}")
    return affinity


def _ordered(value: ArrayLike, bins: Names | None) -> ArrayLike:
    """A pandas object's values, in the order of the affinity's bins."""
    if not hasattr(value, "iloc"):
        return value
    return following(wrap(value, "value"), bins, "value").dense().reshape(np.shape(value))


def _mean(affinity: jax.Array) -> jax.Array:
    return jnp.mean(affinity / affinity.sum(axis=-1, keepdims=True), axis=-2)


def _mean_square(affinity: jax.Array) -> jax.Array:
    sums = affinity.sum(axis=-1, keepdims=True)
    return jnp.mean(affinity * (affinity + 1) / (sums * (sums + 1)), axis=-2)


def _weighted(
    log_probs: Callable[[jax.Array, jax.Array], jax.Array], x: jax.Array, affinity: jax.Array
) -> jax.Array:
    return jnp.vectorize(log_probs, signature="(n),(n,n)->(n)")(x, affinity) - jnp.log(x.shape[-1])


def _shares(key: jax.Array, affinity: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    bins = affinity.shape[-1]
    flat = jnp.broadcast_to(affinity, (*shape, bins, bins)).reshape(-1, bins, bins)
    one_each = jax.vmap(lambda key, affinity: draw(key, affinity, 1))
    return one_each(jax.random.split(key, len(flat)), flat).reshape(*shape, bins)
