"""The log-posterior of the free affinities, as a JAX function of unconstrained values."""

import dataclasses
import itertools
import weakref
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from numpyro import distributions
from numpyro.distributions import constraints

from bayesda._base.derivatives import first_order_only
from bayesda._kernels.callback import host_call
from bayesda._mixture import e_step, triples
from bayesda._mixture.density import log_mean_exp, symmetric
from bayesda._mixture.likelihood import Likelihood, for_device
from bayesda._mixture.parameters import log_medians, pairs
from bayesda._mixture.prior import Prior
from bayesda._mixture.triples import TripleLikelihood, Triples

_REDRAWS = 1000

# A compiled sampler finds its table by number, so a new table needs no new compilation.
_TABLES: weakref.WeakValueDictionary[int, Likelihood] = weakref.WeakValueDictionary()
_NUMBERS = itertools.count()  # small, so that single precision holds them


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Fused:
    """The Numba pass, which gives the value and the gradient together."""

    table: float | Array  # its number in ``_TABLES``

    def __call__(self, affinity: Array) -> Array:
        return _fused(affinity, jnp.asarray(self.table, affinity.dtype))


@jax.custom_jvp
def _fused(affinity: Array, table: Array) -> Array:
    return _value_and_gradient(affinity, table)[0]


@_fused.defjvp
def _fused_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    refusal = "the Numba pass has first derivatives only; use bayesda.numpyro_model"
    value, gradient = _value_and_gradient(*first_order_only(primals, refusal))
    return value, jnp.sum(gradient * e_step.parameters(tangents[0]))


def _value_and_gradient(affinity: Array, table: Array) -> list[Array]:
    return host_call(_evaluate, [(), (len(affinity) + 1, len(affinity))], affinity, table)


def _evaluate(affinity: np.ndarray, table: np.ndarray) -> tuple[Any, Any]:
    with np.errstate(all="ignore"):  # a wild leapfrog step is a divergence, not an error
        return _TABLES[int(table)].statistics(affinity.astype(np.float64))[:2]


class _Autodiff(NamedTuple):
    """The pure JAX pass, for accelerators and for proportions."""

    blocks: list[Any]

    def __call__(self, affinity: Array) -> Array:
        parts = [
            block.weights @ log_mean_exp(e_step.log_probs(affinity, block)) for block in self.blocks
        ]
        return jnp.sum(jnp.stack(parts))


class _OfTriples(NamedTuple):
    """The likelihood of a sharpened table, in pure JAX."""

    counts: Triples

    def __call__(self, affinity: Array) -> Array:
        return triples.log_likelihood(affinity, self.counts)


class Target(NamedTuple):
    """A likelihood, a prior on each λ, and the map from the real line onto its range."""

    log_likelihood: _Fused | _Autodiff | _OfTriples
    prior: Any
    transform: Any

    def log_prior(self, u: Float[Array, " P"]) -> Float[Array, ""]:
        """The prior's density in the unconstrained values."""
        values = self.transform(u)
        return jnp.sum(self.prior.log_prob(values) + self.transform.log_abs_det_jacobian(u, values))

    def potential(self, u: Float[Array, " P"]) -> Float[Array, ""]:
        """The negated log-posterior, up to a constant."""
        return -self.log_likelihood(symmetric(self.transform(u), 1.0)) - self.log_prior(u)

    def prior_draws(self, seed: int, count: int, parameters: int) -> np.ndarray:
        """Draws of the free affinities from the prior, redrawn until they are in range."""
        high = getattr(self.transform.codomain, "upper_bound", 1e300)
        shape = (count, parameters)[: 2 - len(self.prior.batch_shape)]
        return np.array(draw_below(self.prior, jax.random.key(seed), shape, high))


@jax.jit(static_argnames="shape")
def draw_below(
    prior: distributions.Distribution, key: Array, shape: tuple[int, ...], high: ArrayLike
) -> Array:
    """Draw from a prior that is cut off at ``high``, by rejection, which any distribution allows.

    A prior with next to no mass in range piles up at its end.
    """

    def redraw(state: tuple[Array, Array]) -> tuple[Array, Array]:
        attempt, kept = state
        fresh = prior.sample(jax.random.fold_in(key, attempt), shape)
        return attempt + 1, jnp.where(kept > high, fresh, kept)

    def unfinished(state: tuple[Array, Array]) -> Array:
        attempt, kept = state
        return (attempt < _REDRAWS) & (kept > high).any()

    first = jnp.asarray(prior.sample(jax.random.fold_in(key, 0), shape))
    _, kept = jax.lax.while_loop(unfinished, redraw, (jnp.array(1), first))
    return jnp.minimum(kept, high)


def make_target(
    likelihood: Likelihood | TripleLikelihood, prior: object, bins: int, *, bounded: bool
) -> Target:
    """Build the target. Call this under ``working``, and keep ``likelihood`` alive."""
    distribution, support = as_distribution(prior, likelihood.used, bins, bounded=bounded)
    evaluate: _Fused | _Autodiff | _OfTriples
    if isinstance(likelihood, TripleLikelihood):
        evaluate = _OfTriples(jax.device_put(likelihood.counts))
    elif likelihood.fused:
        _TABLES[number := next(_NUMBERS)] = likelihood
        evaluate = _Fused(float(number))
    else:
        evaluate = _Autodiff(jax.device_put([for_device(block) for block in likelihood.blocks()]))
    return Target(evaluate, distribution, distributions.biject_to(support))


def as_distribution(
    prior: object, used: np.ndarray | None, bins: int, *, bounded: bool
) -> tuple[distributions.Distribution, constraints.Constraint]:
    """A prior as NumPyro has it, and the range of λ under it."""
    if isinstance(prior, Prior):
        prior = distributions.LogNormal(log_medians(prior, used), float(prior.spread))
    parameters = len(pairs(bins)[0])
    if not isinstance(prior, distributions.Distribution):
        raise ValueError(
            f"a posterior needs a proper prior: a bayesda.Prior or a NumPyro distribution, "
            f"not {prior!r}"
        )
    if prior.event_shape or prior.batch_shape not in ((), (parameters,)) or prior.is_discrete:
        raise ValueError(
            f"the prior must be continuous, over one affinity or a batch of all {parameters}"
        )
    low = np.unique(getattr(prior.support, "lower_bound", -np.inf))
    high = np.unique(getattr(prior.support, "upper_bound", np.inf))
    high = np.minimum(high, 1.0) if bounded else high
    if len(low) > 1 or len(high) > 1 or not 0 <= low[0] < high[0]:
        raise ValueError(
            f"the prior is on λ itself, so it needs one positive range, not {low[0]} to {high[-1]}"
        )
    least, most = float(low[0]), float(high[0])
    return prior, constraints.interval(least, most) if most < np.inf else constraints.greater_than(
        least
    )
