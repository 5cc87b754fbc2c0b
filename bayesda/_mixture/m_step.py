"""The M-step: Newton's method on the symmetric parameters themselves.

The negated Hessian of the expected complete log-likelihood in λ is a diagonal matrix less one
rank-one term for each component. Woodbury's identity turns its inverse into one N × N solve.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from bayesda._mixture.hierarchy import gram, to_bins, to_pairs
from bayesda._mixture.parameters import pairs

# The curvature given to a pair on which neither the data nor the prior has any bearing.
_TINY = 1e-12
# The eigenvalues of the coupling are kept at least this far from 1.
_MARGIN = 1e-6


def newton_solver(
    theta: Float[Array, " P"],
    gradient: Float[Array, " P"],
    curvature: Float[Array, "M N"],
    prior_precision: Float[ArrayLike, "..."],
    prior_coupling: Float[ArrayLike, "N N"] | None = None,
) -> Callable[[Array], Array]:
    """Return the map from a gradient in θ to the Newton step in θ.

    Where the gradient is negative it adds to the curvature, as it does in the true Hessian in
    θ. Where it is positive it would take curvature away, and is left out. That keeps far-off
    steps near one unit of log λ, and convergence quadratic, since the term vanishes at the top.

    A hierarchical prior is far looser along the bins' levels than its diagonal suggests. Woodbury's
    identity gives a second term for that, which is added to the first.
    """
    upper = pairs(curvature.shape[1])
    affinity = jnp.exp(theta)
    own = affinity**2 * (curvature[:-1] + curvature[:-1].T)[upper]
    diagonal = own + jnp.maximum(-gradient, 0) + prior_precision + _TINY
    root_z = jnp.sqrt(jnp.maximum(-curvature[-1], 0))
    coupling, axes = jnp.linalg.eigh(root_z[:, None] * gram(affinity**2 / diagonal) * root_z)
    # With counts the function need not be concave. Reflect any direction that curves upward.
    gain = 1 / jnp.maximum(jnp.abs(1 - coupling), _MARGIN)

    def solve(direction: Array) -> Array:
        plain = direction / diagonal
        load = root_z * to_bins(affinity * plain)
        step = plain + affinity * to_pairs(root_z * (axes @ (gain * (load @ axes)))) / diagonal
        if prior_coupling is None:
            return step
        remainder = jnp.eye(len(root_z)) - prior_coupling @ gram(1 / diagonal)
        levels = jnp.linalg.solve(remainder, prior_coupling @ to_bins(plain))
        return step + to_pairs(levels) / diagonal

    return solve
