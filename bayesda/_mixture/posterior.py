"""The log-posterior of the free affinities, as a JAX function of unconstrained values."""

import copy
import itertools
import weakref
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float
from numpyro import distributions
from numpyro.distributions import Distribution, constraints, transforms

from bayesda._base.derivatives import first_order_only
from bayesda._base.precision import as_floats
from bayesda._kernels.callback import host_call
from bayesda._mixture import e_step, triples
from bayesda._mixture.density import log_mean_exp, symmetric
from bayesda._mixture.encoding import Block, Proportions
from bayesda._mixture.hierarchy import coupling, through_bins, to_pairs
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.parameters import FLOOR, from_pairs, log_medians, pairs
from bayesda._mixture.prior import DEFAULT_MEDIAN, HierarchicalPrior, Prior
from bayesda._mixture.triples import TripleLikelihood, Triples
from bayesda._mixture.xla_blocks import DeviceBlock, for_device

#: How often a draw from the prior is made again, while it is out of range.
_REDRAWS = 1000

# A compiled sampler finds its table by number, so a new table needs no new compilation. The
# numbers are small, so that single precision holds them.
_TABLES: weakref.WeakValueDictionary[int, Likelihood] = weakref.WeakValueDictionary()
_NUMBERS = itertools.count()


class Hierarchical(distributions.Distribution):
    """The prior of ``hierarchy``, over all the free affinities at once. It is not normalised."""

    pytree_data_fields = ("centre", "spread", "levels", "coupling")
    support = constraints.independent(constraints.positive, 1)

    def __init__(self, prior: HierarchicalPrior, used: np.ndarray) -> None:
        self.centre, self.spread, self.levels = log_medians(prior, used), prior.spread, prior.levels
        self.coupling = coupling(prior, int(used.sum()))
        super().__init__(event_shape=pairs(len(self.coupling))[0].shape)

    def log_prob(self, value: ArrayLike) -> Array:
        """Return the log-density of each vector of affinities."""

        def of_one(theta: Float[Array, " P"]) -> Float[Array, ""]:
            offset = theta - self.centre
            pull = offset / jnp.square(self.spread) - through_bins(self.coupling, offset)
            return -jnp.sum(offset * pull / 2 + theta)

        return jnp.asarray(jnp.vectorize(of_one, signature="(p)->()")(jnp.log(value)))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw the levels, and then the affinities round them."""
        of_levels, of_pairs = jax.random.split(key)
        parts = jax.random.normal(of_levels, (*sample_shape, len(self.coupling) + 1))
        levels = self.levels * (parts[..., 1:] + parts[..., :1])
        noise = self.spread * jax.random.normal(of_pairs, self.shape(sample_shape))
        return jnp.exp(self.centre + to_pairs(levels) + noise)


class Target(NamedTuple):
    """The posterior that a sampler targets.

    It is made of a likelihood, a prior on the λ, and the map from the real line onto the range of
    λ.
    """

    log_likelihood: Callable[[Array], Array]  # of Λ; it is a pytree, which holds the table
    prior: distributions.Distribution
    transform: transforms.Transform

    def log_prior(self, u: Float[Array, " P"]) -> Float[Array, ""]:
        """Return the log of the prior's density, in the unconstrained values."""
        values = self.transform(u)
        of_transform = self.transform.log_abs_det_jacobian(u, values)
        return jnp.sum(self.prior.log_prob(values)) + jnp.sum(of_transform)

    def potential(self, u: Float[Array, " P"]) -> Float[Array, ""]:
        """Return the negated log-posterior, up to a constant."""
        return -self.log_likelihood(symmetric(self.transform(u), 1.0)) - self.log_prior(u)

    @jax.jit
    def log_prior_of_draws(self, values: Float[ArrayLike, "draws P"]) -> Float[Array, " draws"]:
        """Return the log of the prior's density in λ, up to a constant, at each draw."""
        return jax.lax.map(lambda draw: jnp.sum(self.prior.log_prob(draw)), values)

    def prior_draws(self, seed: int, count: int, parameters: int) -> np.ndarray:
        """Draw the free affinities from the prior, within their range."""
        high = getattr(self.transform.codomain, "upper_bound", 1e300)
        shape = (count, parameters)[: 2 - len(self.prior.shape())]
        return np.array(draw_below(self.prior, jax.random.key(seed), shape, high))


@jax.jit(static_argnames="shape")
def draw_below(
    prior: distributions.Distribution, key: Array, shape: tuple[int, ...], high: ArrayLike
) -> Array:
    """Draw from a prior that is cut off at ``high``, by rejection, which any distribution allows.

    Each value is drawn again by itself, which is only approximate if the prior couples them. A
    prior with next to no mass in range piles up at its end.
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
    likelihood: Likelihood | TripleLikelihood, prior: object, used: np.ndarray, *, bounded: bool
) -> Target:
    """Build the target. Call this under ``working``, and keep ``likelihood`` alive."""
    distribution, support = as_distribution(prior, used, bounded=bounded)
    if isinstance(likelihood, TripleLikelihood):
        evaluate = Partial(triples.log_likelihood, counts=jax.device_put(likelihood.counts))
    elif likelihood.fused:
        number = next(_NUMBERS)
        _TABLES[number] = likelihood
        evaluate = Partial(_log_likelihood_in_numba, table=float(number))
    else:
        blocks = [for_device(block) for block in likelihood.blocks()]
        evaluate = Partial(_log_likelihood_in_jax, blocks=jax.device_put(blocks))
    return Target(evaluate, distribution, distributions.biject_to(support))


def as_distribution(
    prior: object, used: np.ndarray, *, bounded: bool
) -> tuple[distributions.Distribution, constraints.Constraint]:
    """Return a prior as a NumPyro distribution, and the range of λ under it."""
    if isinstance(prior, HierarchicalPrior):
        support = constraints.interval(0.0, 1.0) if bounded else constraints.greater_than(0.0)
        return Hierarchical(prior, used), support
    if isinstance(prior, Prior):
        prior = distributions.LogNormal(log_medians(prior, used), np.float64(prior.spread))
    parameters = len(pairs(int(used.sum()))[0])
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
    if most < np.inf:
        return prior, constraints.interval(least, most)
    return prior, constraints.greater_than(least)


def _log_likelihood_in_jax(affinity: Array, blocks: list[DeviceBlock]) -> Array:
    """Sum the log-likelihood over blocks of rows, for an accelerator or for proportions."""
    parts = [block.weights @ log_mean_exp(e_step.log_probs(affinity, block)) for block in blocks]
    return jnp.sum(jnp.stack(parts))


def _log_likelihood_in_numba(affinity: Array, table: float | Array) -> Array:
    """Call EM's own pass over counts, which gives the value and the gradient together."""
    return _fused(affinity, jnp.asarray(table, affinity.dtype))


@jax.custom_jvp
def _fused(affinity: Array, table: Array) -> Array:
    return _value_and_gradient(affinity, table)[0]


@_fused.defjvp
def _fused_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    refusal = "the Numba pass has first derivatives only; use bayesda.numpyro_model"
    value, gradient = _value_and_gradient(*first_order_only(primals, refusal))
    return value, jnp.sum(gradient * e_step.parameters(tangents[0]))


def _value_and_gradient(affinity: Array, table: Array) -> list[Array]:
    return host_call(_on_host, [(), (len(affinity) + 1, len(affinity))], affinity, table)


def _on_host(affinity: np.ndarray, table: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
    with np.errstate(all="ignore"):  # A wild leapfrog step is a divergence, and not an error.
        statistics = _TABLES[int(table)].statistics(affinity.astype(np.float64))
    return statistics.log_likelihood, statistics.gradient


# The posterior as a NumPyro model, in plain JAX: any precision, and derivatives of any order.
#
# It has the likelihood and the prior of ``Target``, and leaves it to NumPyro to put them
# together.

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
