"""The log-posterior of the free affinities, as a JAX function of unconstrained values."""

import dataclasses
import weakref
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from numpyro import distributions

from bayesda._kernels.callback import host_call
from bayesda._mixture import e_step
from bayesda._mixture.density import log_mean_exp, symmetric
from bayesda._mixture.likelihood import Likelihood, for_device
from bayesda._mixture.parameters import log_medians, pairs
from bayesda._mixture.prior import Prior

_REDRAWS = 1000

# A compiled sampler finds its table by number, so a new table needs no new compilation.
_TABLES: weakref.WeakValueDictionary[int, Likelihood] = weakref.WeakValueDictionary()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Fused:
    """The Numba pass, which gives the value and the gradient together."""

    table: Any

    def __call__(self, affinity: Array) -> Array:
        value, gradient = host_call(
            _evaluate,
            [(), (len(affinity) + 1, len(affinity))],
            jax.lax.stop_gradient(affinity),
            jnp.asarray(self.table, affinity.dtype),
        )
        change = affinity - jax.lax.stop_gradient(affinity)  # zero, but carries the derivative
        return value + jnp.sum(gradient * e_step.parameters(change))


def _evaluate(affinity: np.ndarray, table: np.ndarray) -> tuple[Any, Any]:
    with np.errstate(all="ignore"):  # a wild leapfrog step is a divergence, not an error
        return _TABLES[int(table)].statistics(affinity)[:2]


class _Autodiff(NamedTuple):
    """The pure JAX pass, for accelerators and for proportions."""

    blocks: list[Any]

    def __call__(self, affinity: Array) -> Array:
        parts = [
            block.weights @ log_mean_exp(e_step.log_probs(affinity, block)) for block in self.blocks
        ]
        return jnp.sum(jnp.stack(parts))


class Target(NamedTuple):
    """A likelihood, a prior on each λ, and the map from the real line onto its range."""

    log_likelihood: _Fused | _Autodiff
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
        kept = np.full((count, parameters), np.inf)
        high = getattr(self.transform.codomain, "upper_bound", 1e300)
        shape = kept.shape[: 2 - len(self.prior.batch_shape)]
        for attempt in range(_REDRAWS):
            kept = np.where(kept > high, _draw(self.prior, seed, attempt, shape), kept)
            if (kept <= high).all():
                break
        return np.minimum(kept, high)  # a prior with next to no mass in range piles up at its end


@jax.jit(static_argnames="shape")
def _draw(
    prior: distributions.Distribution, seed: ArrayLike, attempt: ArrayLike, shape: tuple[int, ...]
) -> Array:
    return jnp.asarray(prior.sample(jax.random.fold_in(jax.random.key(seed), attempt), shape))


def make_target(likelihood: Likelihood, prior: Any, bins: int, *, bounded: bool) -> Target:
    """Build the target. Call this under ``working``, and keep ``likelihood`` alive."""
    if isinstance(prior, Prior):
        prior = distributions.LogNormal(log_medians(prior, likelihood.used), float(prior.spread))
    low, high = support(prior, len(pairs(bins)[0]), bounded=bounded)
    constraints = distributions.constraints
    interval = constraints.interval(low, high) if high < np.inf else constraints.greater_than(low)
    if likelihood.fused:
        _TABLES[id(likelihood)] = likelihood
        evaluate: _Fused | _Autodiff = _Fused(float(id(likelihood)))
    else:
        evaluate = _Autodiff(jax.device_put([for_device(block) for block in likelihood.blocks()]))
    return Target(evaluate, prior, distributions.biject_to(interval))


def support(prior: Any, parameters: int, *, bounded: bool) -> tuple[float, float]:
    """The range of λ under a NumPyro prior."""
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
    return float(low[0]), float(high[0])
