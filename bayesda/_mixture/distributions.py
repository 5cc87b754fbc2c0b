"""The mixture as NumPyro distributions, for use in other models."""

from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from bayesda._base.arrays import TableLike, any_jax, is_traced
from bayesda._base.precision import as_floats
from bayesda._mixture.density import (
    count_log_probs,
    dirichlet_log_probs,
    draw,
    log_mean_exp,
)
from bayesda._tables.checks import Names, axis_names, following, in_one_order, wrap

_AFFINITY = constraints.independent(constraints.positive, 2)


class DirichletMixture(Distribution):
    """Density (8): the mean over ``i`` of Dirichlet(row ``i`` of ``affinity``).

    ``log_prob`` divides each row by its total, so it reads counts as proportions. A row with a zero
    has no density: it is refused or, if it is being traced, gets −∞. For counts, use
    ``DirichletMultinomialMixture``.

    Args:
        affinity: Positive, of shape (..., N, N).

    Examples:
        >>> import bayesda, jax
        >>> mixture = bayesda.DirichletMixture([[1, 0.5], [0.5, 1]])
        >>> rows = mixture.sample(jax.random.key(0), (5,))
        >>> rows.shape, mixture.log_prob(rows).shape
        ((5, 2), (5,))
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {"affinity": _AFFINITY}  # type: ignore[misc]
    support = constraints.simplex
    pytree_aux_fields = ("_bins",)

    def __init__(self, affinity: TableLike, *, validate_args: bool | None = None) -> None:
        self.affinity = _square(affinity)
        self._bins = axis_names(affinity)[1]
        shape = self.affinity.shape
        super().__init__(shape[:-2], shape[-1:], validate_args=validate_args)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """Draw histograms."""
        return _shares(key, self.affinity, (*sample_shape, *self.batch_shape))

    def log_prob(self, value: ArrayLike) -> jax.Array:
        """Return the log-density of each histogram."""
        return logsumexp(self.component_log_probs(value), axis=-1)

    @property
    def mean(self) -> jax.Array:
        """The expected histogram."""
        return _mean(self.affinity)

    @property
    def variance(self) -> jax.Array:
        """The variance of each bin's share."""
        return _mean_square(self.affinity) - self.mean**2

    def component_log_probs(self, value: ArrayLike) -> jax.Array:
        """Return each component's log-density plus log(1/N), along a last axis.

        As in NumPyro's mixtures, their ``logsumexp`` is ``log_prob``.
        """
        log_x, inside = _log_shares(_ordered(value, self._bins))
        log_probs = _weighted(dirichlet_log_probs, *as_floats(log_x, self.affinity))
        return jnp.where(inside, log_probs, -jnp.inf)


class DirichletMultinomialMixture(Distribution):
    """Counts drawn from a histogram that follows ``DirichletMixture``.

    Args:
        affinity: Positive, of shape (..., N, N).
        total_count: The total of each row. If it is left out, ``log_prob`` takes each row's own
            total, and ``sample``, ``mean`` and ``variance`` are those of a single count.

    Examples:
        If both affinities are 1, the four ways to share three counts are equally likely:

        >>> import bayesda, jax.numpy as jnp
        >>> mixture = bayesda.DirichletMultinomialMixture(jnp.ones((2, 2)))
        >>> print(f"{jnp.exp(mixture.log_prob(jnp.array([2, 1]))):.2f}")
        0.25
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {  # type: ignore[misc]
        "affinity": _AFFINITY,
        "total_count": constraints.nonnegative_integer,
    }
    pytree_aux_fields = ("_bins", "_any_total")

    def __init__(
        self,
        affinity: TableLike,
        total_count: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self.affinity = _square(affinity)
        self._bins = axis_names(affinity)[1]
        self._any_total = total_count is None
        if total_count is None:
            total_count = 1
        elif hasattr(total_count, "iloc"):
            total_count = np.asarray(total_count)
        self.total_count = total_count
        batch = jnp.broadcast_shapes(self.affinity.shape[:-2], jnp.shape(total_count))
        super().__init__(batch, self.affinity.shape[-1:], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        """Counts that sum to ``total_count``, if that was given."""
        if self._any_total:
            return constraints.independent(constraints.nonnegative_integer, 1)
        return constraints.multinomial(self.total_count)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """Draw rows of counts."""
        first, second = jax.random.split(key)
        shares = _shares(first, self.affinity, (*sample_shape, *self.batch_shape))
        total = jnp.broadcast_to(jnp.asarray(self.total_count, shares.dtype), shares.shape[:-1])
        return jax.random.multinomial(second, total, shares).astype(int)

    def log_prob(self, value: ArrayLike) -> jax.Array:
        """Return the log-probability of each row."""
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
        """Return each component's log-probability plus log(1/N), along a last axis.

        As in NumPyro's mixtures, their ``logsumexp`` is ``log_prob``.
        """
        return _weighted(count_log_probs, *as_floats(_ordered(value, self._bins), self.affinity))


def _square(affinity: TableLike) -> jax.Array:
    (affinity,) = as_floats(in_one_order(affinity))
    if affinity.ndim < 2 or affinity.shape[-1] != affinity.shape[-2]:
        raise ValueError(f"affinity must end in a square matrix, but has shape {affinity.shape}")
    return affinity


def _ordered(value: ArrayLike, bins: Names | None) -> ArrayLike:
    """Return some rows' values. Those of a pandas object are put in the order of the bins."""
    if isinstance(value, list | tuple):
        return jnp.asarray(value) if any_jax(*jax.tree.leaves(value)) else np.asarray(value)
    if not hasattr(value, "iloc"):
        return value
    return following(wrap(value, "value"), bins, "value").dense().reshape(np.shape(value))


def _log_shares(value: ArrayLike) -> tuple[ArrayLike, ArrayLike]:
    """Return the logs of each row's shares, and whether the row is inside the simplex.

    Concrete rows are checked, and their logs taken, in double precision.
    """
    if is_traced(value):
        inside = (jnp.asarray(value) > 0).all(axis=-1, keepdims=True)
        (x,) = as_floats(jnp.where(inside, value, 1))
        return jnp.log(x) - jnp.log(x.sum(axis=-1, keepdims=True)), inside
    rows = np.asarray(value, dtype=np.float64)
    is_bad = ~((rows > 0) & (rows < np.inf))
    if is_bad.any():
        at = np.argwhere(is_bad)[0]
        raise ValueError(
            f"value{at.tolist()} is {rows[tuple(at)]}, where the mixture has no density. For "
            "counts, use DirichletMultinomialMixture. bayesda.numpyro_model reads any table"
        )
    logs = np.log(rows) - np.log(rows.sum(axis=-1, keepdims=True))
    return logs.astype(jnp.result_type(float, value)), True


def _mean(affinity: jax.Array) -> jax.Array:
    return jnp.mean(affinity / affinity.sum(axis=-1, keepdims=True), axis=-2)


def _mean_square(affinity: jax.Array) -> jax.Array:
    """Return the expected square of each bin's share."""
    sums = affinity.sum(axis=-1, keepdims=True)
    return jnp.mean(affinity * (affinity + 1) / (sums * (sums + 1)), axis=-2)


def _weighted(
    log_probs: Callable[[jax.Array, jax.Array], jax.Array], x: jax.Array, affinity: jax.Array
) -> jax.Array:
    """Apply a function of rows and Λ over any batch axes, and add the log of the weight 1/N."""
    return jnp.vectorize(log_probs, signature="(n),(n,n)->(n)")(x, affinity) - jnp.log(x.shape[-1])


def _shares(key: jax.Array, affinity: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Draw a batch of histograms of some shape, each from its own Λ."""
    bins = affinity.shape[-1]
    flat = jnp.broadcast_to(affinity, (*shape, bins, bins)).reshape(-1, bins, bins)
    one_each = jax.vmap(lambda key, affinity: draw(key, affinity, 1))
    return one_each(jax.random.split(key, len(flat)), flat).reshape(*shape, bins)
