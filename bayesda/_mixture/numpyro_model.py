"""The posterior as a NumPyro model, in plain JAX: any precision, and derivatives of any order.

It has the likelihood and the prior of ``posterior``, and leaves it to NumPyro to put them together.
"""

import copy
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, ArrayLike, Float
from numpyro.distributions import Distribution, constraints

from bayesda._base.precision import as_floats
from bayesda._mixture import e_step, triples
from bayesda._mixture.density import log_mean_exp, symmetric
from bayesda._mixture.encoding import Block, Proportions
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.parameters import FLOOR, from_pairs, pairs
from bayesda._mixture.posterior import draw_below
from bayesda._mixture.prior import DEFAULT_MEDIAN
from bayesda._mixture.triples import TripleLikelihood, Triples

# A sampler needs the total log-likelihood to within this many nats.
_RESOLVED = 0.01


def make_model(
    likelihood: Likelihood | TripleLikelihood,
    prior: Distribution,
    support: constraints.Constraint,
    used: np.ndarray,
) -> Callable[[], None]:
    """Return the model, which samples the affinities of the ``used`` bins."""
    i, j = pairs(len(used))
    free = np.flatnonzero(used[i] & used[j]).astype(np.int32)
    terms = _terms(likelihood, int(used.sum()))

    def model() -> None:
        # JAX remembers the precision in which it first met a NumPy array, so it only meets copies.
        within = _Truncated(jax.tree.map(copy.copy, prior), support)
        of_pairs = within if prior.event_shape else within.expand(free.shape).to_event(1)
        values = jnp.asarray(numpyro.sample("pair_affinity", of_pairs))
        of_all_pairs = jnp.full(len(i), FLOOR).at[free].set(values)
        numpyro.deterministic("affinity", symmetric(of_all_pairs, 1.0))
        found = terms(symmetric(as_floats(values)[0], 1.0))
        if found.ndim == 0:
            numpyro.factor("triples", found)
            return
        with numpyro.plate("row", len(found)):
            numpyro.factor("histogram", found)

    return model


def as_function(
    likelihood: Likelihood | TripleLikelihood, used: np.ndarray
) -> Callable[[ArrayLike], Array]:
    """Return the log-likelihood as a function of Λ over all the bins. It reads the used ones."""
    bins = np.flatnonzero(used).astype(np.int32)
    i, j = (bins[side] for side in pairs(len(bins)))
    terms = _terms(likelihood, len(bins))

    def log_likelihood(affinity: ArrayLike) -> Array:
        (matrix,) = as_floats(affinity)
        if matrix.shape != (len(used), len(used)):
            raise ValueError(f"affinity has shape {matrix.shape}, but the fit has {len(used)} bins")
        values = (matrix[i, j] + matrix[j, i]) / 2
        is_sound = ((values > 0) & (values < jnp.inf)).all()
        return jnp.sum(terms(symmetric(values, 1.0))) * jnp.where(is_sound, 1, jnp.nan)

    return log_likelihood


def _terms(likelihood: Likelihood | TripleLikelihood, bins: int) -> Callable[[Array], Array]:
    """Return a function of Λ that gives a term for each whole row, or one for a sharpened table."""
    if isinstance(likelihood, TripleLikelihood):
        return lambda affinity: triples.log_likelihood(
            affinity, Triples(*(x.astype(affinity.dtype) for x in likelihood.counts))
        )
    blocks = list(likelihood.blocks())
    weights = likelihood.weights
    constants = np.concatenate([_constants(block) for block in blocks])
    typical = likelihood.pointwise(from_pairs(np.full(len(pairs(bins)[0]), DEFAULT_MEDIAN)))

    def of_rows(affinity: Float[Array, "N N"]) -> Float[Array, " rows"]:
        copies = (_copy_as(affinity.dtype, block) for block in blocks)
        log_probs = (e_step.log_probs(affinity, block, with_constant=False) for block in copies)
        rows = jnp.concatenate([log_mean_exp(x) for x in log_probs])
        # Where this precision could not resolve the total, each row loses its typical value.
        too_large = abs(weights @ typical) * jnp.finfo(affinity.dtype).eps > _RESOLVED
        rows += (constants - typical if too_large else constants).astype(rows.dtype)
        return rows * weights.astype(rows.dtype)

    return of_rows


def _constants(block: Block) -> np.ndarray:
    """Return the part of each row's log-likelihood that does not depend on Λ."""
    if isinstance(block, Proportions):
        return -np.sum(block.log_shares, axis=1)
    return np.zeros(len(block.weights))


def _copy_as(dtype: np.dtype, block: Block) -> Block:
    """Copy a block's numbers into the precision that the model is being run in."""
    if isinstance(block, Proportions):
        return block._replace(log_shares=block.log_shares.astype(dtype))
    return block._replace(
        level_bin=block.level_bin.astype(np.int32), level_count=block.level_count.astype(dtype)
    )


class _Truncated(Distribution):
    """A prior on part of its range. Like the sampler's, its density is not normalised again."""

    pytree_data_fields = ("base", "_support")

    def __init__(self, base: Distribution, support: constraints.Constraint) -> None:
        self.base, self._support = base, support
        super().__init__(base.batch_shape, base.event_shape)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> constraints.Constraint:
        if self.event_shape:
            return constraints.independent(self._support, 1)
        return self._support

    def log_prob(self, value: ArrayLike) -> Array:
        return jnp.asarray(self.base.log_prob(value))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        high = getattr(self._support, "upper_bound", jnp.inf)
        return jnp.asarray(draw_below(self.base, key, tuple(sample_shape), high))
