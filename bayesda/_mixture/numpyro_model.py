"""The posterior as a NumPyro model, in plain JAX: any precision, and derivatives of any order.

``posterior`` has the same density in the quicker form that our own sampler uses.
"""

import copy
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, ArrayLike, Float
from numpyro.distributions import Distribution, constraints

from bayesda._mixture import e_step
from bayesda._mixture.density import dirichlet_log_normaliser, log_mean_exp, symmetric
from bayesda._mixture.encoding import Block, Proportions
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.parameters import FLOOR, pairs

_RESOLVED = 0.01  # nats, to which a sampler needs the total log-likelihood


def make_model(
    likelihood: Likelihood,
    prior: Distribution,
    support: constraints.Constraint,
    used: np.ndarray,
    reference: np.ndarray,
) -> Callable[[], None]:
    """``reference`` is each row's log-likelihood under some likely Λ."""
    blocks, weights, (i, j) = list(likelihood.blocks()), likelihood.weights, pairs(len(used))
    free = np.flatnonzero(used[i] & used[j]).astype(np.int32)
    constants = np.concatenate([_constants(block) for block in blocks])

    def model() -> None:
        # JAX remembers the precision in which it first met a NumPy array, so it only meets copies.
        each = _Truncated(jax.tree.map(copy.copy, prior), support)
        values = jnp.asarray(numpyro.sample("pair_affinity", each.expand(free.shape).to_event(1)))
        numpyro.deterministic(
            "affinity", symmetric(jnp.full(len(i), FLOOR).at[free].set(values), 1.0)
        )
        affinity = symmetric(values, 1.0)
        rows = jnp.concatenate([log_mean_exp(_log_probs(affinity, block)) for block in blocks])
        too_large = abs(weights @ reference) * jnp.finfo(values.dtype).eps > _RESOLVED
        rows += (constants - too_large * reference).astype(rows.dtype)
        numpyro.factor("histogram", jnp.sum(rows * weights.astype(rows.dtype)))

    return model


def _constants(block: Block) -> np.ndarray:
    """The part of each row's log-likelihood that does not depend on Λ. It can dwarf the rest."""
    is_density = isinstance(block, Proportions)
    return -block.log_shares.sum(axis=1) if is_density else np.zeros(len(block.weights))  # type: ignore[union-attr]


def _log_probs(affinity: Float[Array, "N N"], block: Block) -> Float[Array, "rows N"]:
    """Each row's log-probability under each component, less its constant."""
    if isinstance(block, Proportions):
        products = jnp.matmul(
            block.log_shares.astype(affinity.dtype), affinity, precision="highest"
        )
        return dirichlet_log_normaliser(affinity) + products
    counts = jnp.asarray(block.level_count.astype(affinity.dtype))
    terms = e_step.cell_terms(
        e_step.parameters(affinity), jnp.asarray(block.level_bin.astype(np.int32)), counts
    )
    rows = np.repeat(np.arange(len(block.weights)), np.diff(block.starts))
    return jax.ops.segment_sum(
        terms[block.cells], rows, len(block.weights), indices_are_sorted=True
    )


class _Truncated(Distribution):
    """A prior on part of its range. Like the sampler's, its density is not normalised again."""

    pytree_data_fields = ("base", "_support")

    def __init__(self, base: Distribution, support: constraints.Constraint) -> None:
        self.base, self._support = base, support
        super().__init__(base.batch_shape)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return self._support

    def log_prob(self, value: ArrayLike) -> Array:
        return jnp.asarray(self.base.log_prob(value))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        if not hasattr(self._support, "upper_bound"):
            return jnp.asarray(self.base.sample(key, sample_shape))
        below = jax.random.uniform(key, (*sample_shape, *self.batch_shape))
        return jnp.asarray(self.base.icdf(below * self.base.cdf(self._support.upper_bound)))
