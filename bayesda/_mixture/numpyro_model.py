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

from bayesda._mixture import e_step, triples
from bayesda._mixture.density import dirichlet_log_normaliser, log_mean_exp, symmetric
from bayesda._mixture.encoding import Block, Proportions
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.parameters import FLOOR, from_pairs, pairs
from bayesda._mixture.posterior import draw_below
from bayesda._mixture.prior import DEFAULT_MEDIAN
from bayesda._mixture.triples import TripleLikelihood, Triples

_RESOLVED = 0.01  # nats, to which a sampler needs the total log-likelihood


def make_model(
    likelihood: Likelihood | TripleLikelihood,
    prior: Distribution,
    support: constraints.Constraint,
    used: np.ndarray,
) -> Callable[[], None]:
    """Return the model, which samples the affinities of the ``used`` bins."""
    i, j = pairs(len(used))
    free = np.flatnonzero(used[i] & used[j]).astype(np.int32)
    if isinstance(likelihood, TripleLikelihood):
        observe = _triples_observer(likelihood.counts)
    else:
        observe = _rows_observer(likelihood, int(used.sum()))

    def model() -> None:
        # JAX remembers the precision in which it first met a NumPy array, so it only meets copies.
        each = _Truncated(jax.tree.map(copy.copy, prior), support)
        values = jnp.asarray(numpyro.sample("pair_affinity", each.expand(free.shape).to_event(1)))
        numpyro.deterministic(
            "affinity", symmetric(jnp.full(len(i), FLOOR).at[free].set(values), 1.0)
        )
        observe(symmetric(values, 1.0))

    return model


def _rows_observer(likelihood: Likelihood, bins: int) -> Callable[[Array], None]:
    """Return a function that adds a term for each row to a model, given Λ."""
    blocks, weights = list(likelihood.blocks()), likelihood.weights
    constants = np.concatenate([_constants(block) for block in blocks])
    typical = likelihood.pointwise(from_pairs(np.full(len(pairs(bins)[0]), DEFAULT_MEDIAN)))

    def observe(affinity: Float[Array, "N N"]) -> None:
        rows = jnp.concatenate([log_mean_exp(_log_probs(affinity, block)) for block in blocks])
        too_large = abs(weights @ typical) * jnp.finfo(affinity.dtype).eps > _RESOLVED
        rows += (constants - too_large * typical).astype(rows.dtype)
        with numpyro.plate("row", len(weights)):
            numpyro.factor("histogram", rows * weights.astype(rows.dtype))

    return observe


def _triples_observer(counts: Triples) -> Callable[[Array], None]:
    """Return a function that adds the one term of a sharpened table to a model, given Λ."""

    def observe(affinity: Float[Array, "N N"]) -> None:
        copies = Triples(*(x.astype(affinity.dtype) for x in counts))
        numpyro.factor("triples", triples.log_likelihood(affinity, copies))

    return observe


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
        high = getattr(self._support, "upper_bound", jnp.inf)
        return jnp.asarray(draw_below(self.base, key, tuple(sample_shape), high))
