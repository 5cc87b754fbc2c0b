"""The Laplace approximation: the Gaussian that matches the posterior at a mode.

Its precision is the negated Hessian of the log-posterior. For whole rows, the likelihood's part is
found by Louis's (1982) identity: the complete-data information, less the variance of the score over
each row's components. NUTS moves in the coordinates in which this Gaussian is standard.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import linalg, optimize, special
from scipy.linalg.blas import dsyrk
from scipy.special import digamma

from bayesda._base.threads import interruptible, spans
from bayesda._mixture.e_step import by_pair
from bayesda._mixture.hierarchy import gram, through_bins
from bayesda._mixture.likelihood import Likelihood
from bayesda._mixture.parameters import from_pairs, pairs
from bayesda._mixture.posterior import Hierarchical, Target
from bayesda._mixture.triples import TripleLikelihood

_LEAST_CURVATURE = 0.05  # stands in where the posterior is flat or curves upward
_LEAST_STIFFNESS = 1e-8  # the same along a bin's level, as a share of the diagonal
# Two modes are the same if no unconstrained value differs by more than this.
_SAME = 0.2
# A mode is dropped if it has less than this share of the heaviest mode's mass.
_LEAST_SHARE = 0.01


class Peak(NamedTuple):
    """A mode of the posterior, in the unconstrained values."""

    mode: np.ndarray
    potential: float
    converged: bool


class Stretch(NamedTuple):
    """The map z + V B G Bᵀ V z, where B is as in ``hierarchy``, and V is diagonal.

    It widens a Gaussian along the bins' levels, which a diagonal factor alone cannot do.
    """

    diagonal: np.ndarray | Array  # V
    matrix: np.ndarray | Array  # G

    def __call__(self, z: Float[Array, " P"]) -> Float[Array, " P"]:
        """Stretch one vector."""
        return z + self.diagonal * through_bins(self.matrix, self.diagonal * z)


class Gaussian(NamedTuple):
    """The distribution of ``mode + factor @ z``, where ``z`` is standard normal."""

    mode: np.ndarray | Array
    factor: np.ndarray | Array  # (P, P), or its diagonal
    stretch: Stretch | None = None  # It is applied to ``z`` first.

    def at(self, z: Float[Array, "*draws P"]) -> Float[Array, "*draws P"]:
        """Map standard normal values to unconstrained affinities."""
        if self.stretch is not None:
            z = jnp.vectorize(self.stretch, signature="(p)->(p)")(z)
        if self.factor.ndim == 1:
            return self.mode + z * self.factor
        return self.mode + jnp.matmul(z, self.factor.T, precision="highest")


class Basin(NamedTuple):
    """A mode, the Gaussian there, and the posterior's mass around it."""

    gaussian: Gaussian
    log_mass: float  # up to a constant
    peaked: bool  # the optimiser converged, where the posterior curves downward in every direction


def basins(
    target: Target,
    likelihood: Likelihood | TripleLikelihood,
    starts: list[np.ndarray],
    *,
    dense: bool,
) -> list[Basin]:
    """Climb to a mode from each start, and return the distinct ones, with the heaviest first.

    A mode's mass is Laplace's integral, which is its height times its width.
    """
    kept: list[Basin] = []
    peaks = sorted((find_mode(target, start) for start in starts), key=lambda peak: peak.potential)
    for peak in peaks:
        if any(np.abs(peak.mode - other.gaussian.mode).max() < _SAME for other in kept):
            continue
        gaussian, peaked = approximate(target, likelihood, peak.mode, dense=dense)
        if kept and not peaked:  # A saddle has no mass of its own.
            continue
        log_mass = _log_width(gaussian, peaked) - peak.potential
        kept.append(Basin(gaussian, log_mass, peaked and peak.converged))
        kept.sort(key=lambda basin: -basin.log_mass)
        lightest = kept[0].log_mass + np.log(_LEAST_SHARE)
        kept = [basin for basin in kept if basin.log_mass > lightest]
    return kept


def shares(basins: list[Basin]) -> np.ndarray:
    """Return each mode's share of the posterior's mass."""
    return np.asarray(special.softmax([basin.log_mass for basin in basins]))


def _log_width(gaussian: Gaussian, peaked: bool) -> float:
    """Return the log of the factor's determinant. At a peak, a dense factor is triangular."""
    factor = np.asarray(gaussian.factor)
    if factor.ndim == 2 and not peaked:
        return float(np.linalg.slogdet(factor)[1])
    return float(np.log(factor.diagonal() if factor.ndim == 2 else factor).sum())


def sample(target: Target, basins: list[Basin], shape: tuple[int, int], seed: int) -> np.ndarray:
    """Draw the free affinities independently, from each basin in proportion to its mass."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((*shape, len(basins[0].gaussian.mode)))
    homes = rng.choice(len(basins), shape, p=shares(basins))
    for k, basin in enumerate(basins):
        values[homes == k] = basin.gaussian.at(jax.device_put(values[homes == k]))
    return np.array(target.transform(values))


@jax.jit
def _potential(u: Array, target: Target) -> tuple[Array, Array]:
    return jax.value_and_grad(target.potential)(u)


@jax.jit
def _chain_rule(u: Array, gradient: Array, target: Target) -> tuple[Array, Array]:
    """Return dλ/du, and the row sums of the curvature that the transform and the prior add."""
    gradient = by_pair(gradient)[pairs(gradient.shape[1])]
    first = jax.grad(lambda u: target.transform(u).sum())(u)
    rest = jax.grad(lambda u: gradient @ target.transform(u) + target.log_prior(u))
    return first, -jax.grad(lambda u: rest(u).sum())(u)


def find_mode(target: Target, start: np.ndarray) -> Peak:
    """Climb from an EM fit to the posterior's mode. EM may have had another prior or range."""
    ends = np.asarray(target.transform(jnp.array([-40.0, 40.0])))
    inside = np.clip(start, ends[0] * 1.05, ends[1] - 0.05 * (ends[1] - ends[0]))
    result = optimize.minimize(
        lambda u: jax.tree.map(lambda x: np.asarray(x, float), _potential(u, target)),
        np.asarray(target.transform.inv(inside)),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": 1e-12},
    )
    return Peak(result.x, float(result.fun), bool(result.status != 1 and np.isfinite(result.fun)))


def approximate(
    target: Target, likelihood: Likelihood | TripleLikelihood, mode: np.ndarray, *, dense: bool
) -> tuple[Gaussian, bool]:
    """Return the Gaussian at a mode, and whether the posterior curves downward all round it."""
    affinity = from_pairs(np.asarray(target.transform(mode)))
    gradient = likelihood.statistics(affinity).gradient
    jacobian, extra = map(np.asarray, _chain_rule(mode, gradient, target))
    if isinstance(likelihood, TripleLikelihood):
        precision = likelihood.information(affinity, dense=dense)
    else:
        precision = information(likelihood, affinity, dense=dense)
    # A hierarchical prior takes S B C Bᵀ S off the precision, where S is the diagonal of dθ/du.
    coupling = target.prior.coupling if isinstance(target.prior, Hierarchical) else None
    slopes = jacobian / affinity[pairs(len(affinity))]
    if coupling is not None:
        extra = extra + slopes * np.asarray(through_bins(coupling, slopes))
    if not dense:
        precision = precision * jacobian**2 + extra
        factor = np.where(precision > 0, precision, _LEAST_CURVATURE) ** -0.5
        stretch = None if coupling is None else _stretch(factor * slopes, coupling)
        return Gaussian(mode, factor, stretch), bool((precision > 0).all())
    precision *= jacobian
    precision *= jacobian[:, None]
    if coupling is not None:
        i, j = pairs(len(affinity))
        by_bin = (coupling[i] + coupling[j]) * slopes[:, None]
        for column, slope in enumerate(slopes):
            precision[:, column] -= slope * (by_bin[:, i[column]] + by_bin[:, j[column]])
    precision[np.diag_indices(len(mode))] += extra
    root, failed = interruptible(lambda: linalg.lapack.dpotrf(precision, lower=True, clean=True))
    if not failed:
        inverse = interruptible(lambda: linalg.lapack.dtrtri(root, lower=True, overwrite_c=True))
        return Gaussian(mode, inverse[0].T), True
    curvatures, axes = interruptible(lambda: np.linalg.eigh(precision))
    axes /= np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))
    return Gaussian(mode, axes), False


def _stretch(diagonal: np.ndarray, coupling: np.ndarray) -> Stretch:
    """Return the symmetric root of the inverse of I − V B C Bᵀ V."""
    overlap = np.asarray(gram(diagonal**2))
    slack, axes = linalg.eigh(overlap @ coupling @ overlap, overlap)
    gains = np.maximum(np.abs(1 - slack), _LEAST_STIFFNESS) ** -0.5 - 1
    return Stretch(diagonal, (axes * gains) @ axes.T)


_BLOCK_TERMS = 2**22  # rows × N × N


def information(likelihood: Likelihood, affinity: np.ndarray, *, dense: bool) -> np.ndarray:
    """Return the negated Hessian of the log-likelihood in λ: its lower half, or its diagonal."""
    bins = len(affinity)
    upper = pairs(len(affinity))
    size = len(upper[0])
    curvature = likelihood.statistics(affinity).curvature
    responsibility = np.concatenate(list(likelihood.responsibilities(affinity)))
    result = np.zeros((size, size) if dense else size, order="F")
    # What each component contributes among its own N parameters.
    own = np.zeros((bins,) * (3 if dense else 2))
    own += curvature[-1].reshape(-1, *[1] * (own.ndim - 1))

    for rows in spans(len(responsibility), _BLOCK_TERMS // bins**2):
        root_weight = np.sqrt(likelihood.weights[rows])[:, None, None]
        root = np.sqrt(responsibility[rows])[:, :, None]
        scaled = _gradients(likelihood, rows, affinity) * root * root_weight
        expected = scaled * root
        expected = (expected + expected.transpose(0, 2, 1))[:, upper[0], upper[1]]
        if dense:
            by_component = np.ascontiguousarray(scaled.transpose(1, 0, 2))
            own -= by_component.transpose(0, 2, 1) @ by_component
            dsyrk(1.0, expected.T, beta=1.0, c=result, lower=True, overwrite_c=True)
        else:
            own -= np.sum(scaled**2, axis=0)
            result += np.sum(expected**2, axis=0)

    separate = (curvature[:-1] + curvature[:-1].T)[upper]
    if not dense:
        return np.asarray(result + separate + (own + own.T)[upper])
    result[np.diag_indices(size)] += separate
    index = np.zeros((bins, bins), dtype=int)
    index[upper] = index.T[upper] = np.arange(size)
    for i in range(bins):
        others = np.arange(bins) != i
        result[np.ix_(index[i, others], index[i, others])] += own[i][np.ix_(others, others)]
    return result


def _gradients(likelihood: Likelihood, rows: slice, affinity: np.ndarray) -> np.ndarray:
    """Return the derivative in λᵢⱼ of row m's log-probability under component i, at [m, i, j]."""
    x = likelihood.encoding.read(likelihood.table, rows, likelihood.used)[:, None, :]
    sums = affinity.sum(axis=1, keepdims=True)
    if likelihood.encoding.likelihood == "counts":
        x = digamma(affinity + x) - digamma(sums + x.sum(axis=2, keepdims=True))
    return np.asarray(x + (digamma(sums) - digamma(affinity)))
