"""The Gaussian that matches the posterior at its mode.

It is the Laplace approximation, and it is also the coordinates in which NUTS moves.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import linalg, optimize, special

from bayesda._base.threads import interruptible
from bayesda._inference.estep import by_pair
from bayesda._inference.information import information
from bayesda._inference.likelihood import Likelihood
from bayesda._inference.target import Target
from bayesda._model.affinity import from_pairs, pairs

_LEAST_CURVATURE = 0.05  # stands in where the posterior is flat or curves upward
_SAME = 0.2  # in every unconstrained value
_LEAST_SHARE = 0.01  # of the heaviest mode's mass


class Peak(NamedTuple):
    """A mode of the posterior, in the unconstrained values."""

    mode: np.ndarray
    potential: float
    converged: bool


class Gaussian(NamedTuple):
    """``mode + factor @ z``, for standard normal ``z``."""

    mode: Any
    factor: Any  # (P, P), or its diagonal

    def at(self, z: Float[Array, "*draws P"]) -> Float[Array, "*draws P"]:
        """Map standard normal values to unconstrained affinities."""
        if self.factor.ndim == 1:
            return self.mode + z * self.factor
        return self.mode + jnp.matmul(z, self.factor.T, precision="highest")


class Basin(NamedTuple):
    """A mode, the Gaussian there, and its share of the posterior's mass."""

    gaussian: Gaussian
    share: float
    peaked: bool  # the climb ended, where the posterior curves downward in every direction


def basins(
    target: Target, likelihood: Likelihood, starts: list[np.ndarray], *, dense: bool
) -> list[Basin]:
    """Weigh the modes by Laplace's integral, height times width. The heaviest comes first."""
    kept: list[tuple[float, Gaussian, bool]] = []
    for peak in sorted((find_mode(target, x) for x in starts), key=lambda peak: peak.potential):
        if any(np.abs(peak.mode - other.mode).max() < _SAME for _, other, _ in kept):
            continue
        gaussian, peaked = approximate(target, likelihood, peak.mode, dense=dense)
        if peaked or not kept:  # a saddle has no mass of its own
            factor = gaussian.factor
            width = np.linalg.slogdet(factor)[1] if dense else np.log(factor).sum()
            kept.append((width - peak.potential, gaussian, peaked and peak.converged))
            kept.sort(key=lambda basin: -basin[0])
            kept = [basin for basin in kept if basin[0] > kept[0][0] + np.log(_LEAST_SHARE)]
    shares = special.softmax([basin[0] for basin in kept])
    return [Basin(x[1], float(share), x[2]) for x, share in zip(kept, shares, strict=True)]


@jax.jit
def _potential(u: Array, target: Target) -> tuple[Array, Array]:
    return jax.value_and_grad(target.potential)(u)


@jax.jit
def _chain_rule(u: Array, slope: Array, target: Target) -> tuple[Array, Array]:
    """Return dλ/du, and the curvature that the transform and the prior add."""
    slope = by_pair(slope)[pairs(slope.shape[1])]
    first = jax.grad(lambda u: target.transform(u).sum())(u)
    rest = jax.grad(lambda u: slope @ target.transform(u) + target.log_prior(u))
    return first, -jax.grad(lambda u: rest(u).sum())(u)


def find_mode(target: Target, start: np.ndarray) -> Peak:
    """Climb from the EM fit, which is the mode only under the prior and range that EM had."""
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
    target: Target, likelihood: Likelihood, mode: np.ndarray, *, dense: bool
) -> tuple[Gaussian, bool]:
    """The Gaussian, and whether the posterior did curve downward in every direction."""
    affinity = from_pairs(np.asarray(target.transform(mode)))
    slope = likelihood.statistics(affinity).slope
    stretch, extra = map(np.asarray, _chain_rule(mode, slope, target))
    precision = information(likelihood, affinity, dense=dense)
    if not dense:
        precision = precision * stretch**2 + extra
        usable = np.where(precision > 0, precision, _LEAST_CURVATURE)
        return Gaussian(mode, usable**-0.5), bool((precision > 0).all())
    precision *= stretch
    precision *= stretch[:, None]
    precision[np.diag_indices(len(mode))] += extra
    root, failed = interruptible(lambda: linalg.lapack.dpotrf(precision, lower=True, clean=True))
    if not failed:
        inverse = interruptible(lambda: linalg.lapack.dtrtri(root, lower=True, overwrite_c=True))
        return Gaussian(mode, inverse[0].T), True
    curvatures, axes = interruptible(lambda: np.linalg.eigh(precision))
    axes /= np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))
    return Gaussian(mode, axes), False
