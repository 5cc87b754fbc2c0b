"""The mixture's likelihood of three tokens, which is what a sharpened fit maximises.

Draw a histogram from component i of equation (8), and then three tokens from that histogram. With
sᵢ = Σⱼ λᵢⱼ, the tokens follow Pólya's urn, so for different bins a, b and c

    p(a, a, a | i) = λᵢₐ (λᵢₐ + 1) (λᵢₐ + 2) / sᵢ (sᵢ + 1) (sᵢ + 2)
    p(a, a, b | i) = λᵢₐ (λᵢₐ + 1) λᵢᵦ       / sᵢ (sᵢ + 1) (sᵢ + 2)
    p(a, b, c | i) = λᵢₐ λᵢᵦ λᵢ꜀             / sᵢ (sᵢ + 1) (sᵢ + 2)

Where all three tokens differ, only the first two are recorded. That leaves 2N² outcomes in place
of N³, and so every sum here is a product of N × N matrices, however many rows the table has.

No tokens are really drawn. A table enters through the number of times that each outcome is
expected, which takes no logarithm of a share. So zeros and tiny shares need no special care.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from bayesda._base.precision import on_backend, working
from bayesda._base.threads import spans
from bayesda._mixture.density import symmetric
from bayesda._mixture.e_step import Statistics, by_pair
from bayesda._mixture.parameters import pairs
from bayesda._mixture.sharpening import Sharpened

# A difference between sums is rounding if it is below this share of the largest of them.
_ROUNDING = 1e-12
_BLOCK_CELLS = 2**17  # rows of the Hessian × N × N


class Triples(NamedTuple):
    """A number for each outcome of three tokens, such as its count or its probability."""

    repeated: np.ndarray | Array  # [a, b]: two tokens of a and one of b, in any order
    distinct: np.ndarray | Array  # [a, b]: a, then b, and then a third bin

    @property
    def total(self) -> float:
        """The sum over all outcomes."""
        return float(np.sum(self.repeated) + np.sum(self.distinct))

    def plus(self, other: "Triples") -> "Triples":
        """Return the counts of two tables together."""
        return Triples(self.repeated + other.repeated, self.distinct + other.distinct)

    def times(self, factor: float) -> "Triples":
        """Return every number multiplied by one factor."""
        return Triples(self.repeated * factor, self.distinct * factor)


def expected_triples(rows: Sharpened, weights: np.ndarray) -> Triples:
    """Return each outcome's expected count, if a row gives as many triples as its weight."""
    once, doubled = map(np.asarray, _leading_tokens(rows))
    together = (once.T * weights) @ rows.shares
    twice = (doubled.T * weights) @ rows.shares
    twice[np.diag_indices_from(twice)] = weights @ (doubled * (rows.shares - 2 * rows.token))
    distinct = together - twice - twice.T
    distinct[distinct < _ROUNDING * together] = 0
    np.fill_diagonal(distinct, 0)
    return Triples(np.maximum(twice, 0) * _orders(len(twice)), distinct)


def _leading_tokens(rows: Sharpened) -> tuple[np.ndarray | Array, np.ndarray | Array]:
    """Return what to multiply a share of b by, for the chance of a then b, and of a, a then b."""
    once = rows.shares / (1 - rows.token)
    return once, once * (rows.shares - rows.token) / (1 - 2 * rows.token)


def log_likelihood(affinity: Float[Array, "N N"], counts: Triples) -> Float[Array, ""]:
    """Return Σ count × log probability over the outcomes, less the most that it could be.

    The constant keeps the sum small, so that single precision can resolve it.
    """
    return _log_likelihood(_urn(affinity), counts)


@jax.jit
def statistics(
    affinity: Float[Array, "N N"], counts: Triples, beta: Float[ArrayLike, ""] = 1.0
) -> Statistics:
    """Take one E-step, at the inverse temperature ``beta``.

    A probability is a sum of products of the urn's factors. So the derivative of the
    log-likelihood in the log of a factor is the number of times that it is expected to be used.
    """
    urn = _urn(affinity)
    tempered = _Urn(urn.balls**beta, urn.totals**beta)
    value, slopes = jax.value_and_grad(_log_likelihood)(tempered, counts)

    def derivative(order: int) -> Array:
        by_affinity = (slopes.balls * tempered.balls / urn.balls**order).sum(axis=0)
        by_sum = (slopes.totals * tempered.totals / urn.totals**order).sum(axis=0)
        return jnp.vstack([by_affinity.T, by_sum])

    return Statistics(value / beta, derivative(1), derivative(2))


@jax.jit
def log_probabilities(affinity: Float[Array, "N N"]) -> Triples:
    """Return the log-probability of each outcome, or zero for one that cannot occur."""
    return Triples(*(jnp.log(_positive(x)) for x in _mixed(_urn(affinity))))


@jax.jit
def row_log_likelihoods(affinity: Float[Array, "N N"], rows: Sharpened) -> Float[Array, " rows"]:
    """Return the expected log-probability of three tokens from each row."""
    return jnp.asarray(row_means(log_probabilities(affinity), rows))


@jax.jit
def row_responsibilities(affinity: Float[Array, "N N"], rows: Sharpened) -> Float[Array, "rows N"]:
    """Return the expected probability that each component made a row's three tokens."""
    urn = _urn(affinity)
    mixture = jax.tree.map(_positive, _mixed(urn))

    def of_component(component: Array) -> Float[Array, " rows"]:
        alone = _mixed(jax.tree.map(lambda factors: factors[:, component, None], urn))
        return jnp.asarray(row_means(jax.tree.map(jnp.divide, alone, mixture), rows))

    return jnp.maximum(jax.lax.map(of_component, jnp.arange(len(affinity))).T, 0)


class TripleLikelihood(NamedTuple):
    """A table's triples, with the methods that EM and the posterior need of a likelihood."""

    counts: Triples
    backend: str

    def statistics(self, affinity: np.ndarray, beta: float = 1.0) -> Statistics:
        """Take one E-step."""
        return on_backend(self.backend, statistics, affinity, self.counts, beta)

    def information(self, affinity: np.ndarray, *, dense: bool) -> np.ndarray:
        """Return the negated Hessian of the log-likelihood in λ, or a bound on its diagonal.

        The exact diagonal would take as long as the whole matrix. The bound is the information
        that there would be if each triple's component were known.
        """
        upper = pairs(len(affinity))
        if not dense:
            return np.array(by_pair(self.statistics(affinity).curvature)[upper])
        size = len(upper[0])
        step = max(1, _BLOCK_CELLS // affinity.size)
        result = np.empty((size, size), order="F")
        with working(self.backend):
            values, counts = jax.device_put((affinity[upper], self.counts))
            for block in spans(size, step):
                # The last block is padded to the size of the others, so that they compile once.
                columns = block.start + np.arange(min(step, size))
                found = np.asarray(_hessian_rows(values, counts, columns))
                result[:, block] = -found[: block.stop - block.start].T
        return result


class _Urn(NamedTuple):
    """The factors of the formulas above. The first axis counts the earlier tokens: 0, 1 or 2."""

    balls: Float[Array, "3 components N"]  # λᵢⱼ + k
    totals: Float[Array, "3 components"]  # sᵢ + k


def _urn(affinity: Float[Array, "N N"]) -> _Urn:
    earlier = jnp.arange(3, dtype=affinity.dtype)
    return _Urn(affinity + earlier[:, None, None], affinity.sum(axis=1) + earlier[:, None])


def _mixed(urn: _Urn) -> Triples:
    """Return each outcome's probability under the mixture, whose components have the weight 1/N."""
    first, second, third = urn.balls
    bins = first.shape[1]
    same = jnp.eye(bins, dtype=bool)
    once = first / (bins * urn.totals[0] * urn.totals[1] * urn.totals[2])[:, None]
    twice = once * second
    two_and_one = 3 * jnp.matmul(twice.T, first, precision="highest")
    # After a and b the other bins hold sᵢ − λᵢₐ − λᵢᵦ, which is one half for a and one for b.
    others = first.sum(axis=1, keepdims=True) / 2 - first
    half = jnp.matmul((once * others).T, first, precision="highest")
    return Triples(
        repeated=jnp.where(same, (twice * third).sum(axis=0), two_and_one),
        distinct=jnp.where(same | (bins == 2), 0, half + half.T),
    )


def _log_likelihood(urn: _Urn, counts: Triples) -> Float[Array, ""]:
    total = jnp.sum(counts.repeated + counts.distinct)
    # The logs are taken apart, since a count can be so small that the ratio would overflow.
    terms = (
        count * (jnp.log(_positive(probability)) - jnp.log(_positive(count / total)))
        for count, probability in zip(counts, _mixed(urn), strict=True)
    )
    return jnp.sum(sum(terms))


def _positive(probability: np.ndarray | Array) -> Array:
    """Replace the probability of an outcome that cannot occur by 1, whose log adds nothing."""
    return jnp.where(probability > 0, probability, 1)


def row_means(values: Triples, rows: Sharpened) -> np.ndarray | Array:
    """Return each row's mean of some values, over the outcomes of its own three tokens.

    It works in NumPy or JAX.
    """
    repeated, distinct = values
    once, doubled = _leading_tokens(rows)
    of_doubled = _orders(len(repeated)).astype(repeated.dtype) * repeated - 2 * distinct
    with jax.default_matmul_precision("highest"):
        by_last_token = (doubled @ of_doubled + once @ distinct) * rows.shares
    # A third token of one bin finds two fewer there.
    return (by_last_token - 2 * rows.token * doubled * repeated.diagonal()).sum(axis=1)


def _orders(bins: int) -> np.ndarray:
    """Return how many orders the tokens a, a and b can come in: 3, or 1 where b is a."""
    return 3 - 2 * np.eye(bins)


@jax.jit
def _hessian_rows(
    values: Float[Array, " P"], counts: Triples, rows: Array
) -> Float[Array, "rows P"]:
    """Return some rows of the log-likelihood's Hessian in the free affinities."""
    gradient = jax.grad(lambda values: log_likelihood(symmetric(values, 1.0), counts))
    _, times_hessian = jax.linearize(gradient, values)
    return jnp.asarray(
        jax.vmap(times_hessian)(jax.nn.one_hot(rows, len(values), dtype=values.dtype))
    )
