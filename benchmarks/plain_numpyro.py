"""The count distribution's gradient, and effective samples a second, beside plain NumPyro.

Usage: ``plain_numpyro.py [ROWS]``, by default 2,000. With 0 it times only the gradient.

Both get the same evenly spaced rows of reuters-20, since the plain model is slow on them all.
Both run one chain in double precision, and times include warm-up. bayesda runs twice, since
compiling is much of its first run and little of the plain model's.
"""

import sys
import warnings
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from common import best, heading, load, row, timed
from numpyro.infer import MCMC, NUTS

import bayesda
from bayesda._fitting.arviz_data import arviz

WARMUP, DRAWS = 300, 500


class Counts(dist.DirichletMultinomial):
    """``MixtureSameFamily`` insists on a support that does not depend on the total."""

    support = dist.constraints.real_vector


def plain(counts: np.ndarray) -> np.ndarray:
    """Draws of the free affinities from default NUTS, with axes (chain, draw, pair)."""
    bins, prior = counts.shape[1], bayesda.Prior(0.1, 2)  # the default for whole rows
    upper = np.triu_indices(bins, 1)

    def model() -> None:
        each = dist.LogNormal(np.log(prior.median), prior.spread)
        half = (
            jnp.zeros((bins, bins))
            .at[upper]
            .set(numpyro.sample("pairs", each.expand([len(upper[0])])))
        )
        components = Counts(half + half.T + jnp.eye(bins), counts.sum(axis=1, keepdims=True))
        mixture = dist.MixtureSameFamily(dist.Categorical(jnp.ones(bins) / bins), components)
        numpyro.factor("rows", mixture.log_prob(counts).sum())

    numpyro.enable_validation(False)
    with jax.enable_x64(True):
        mcmc = MCMC(NUTS(model), num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(jax.random.key(0))
        return np.asarray(mcmc.get_samples(group_by_chain=True)["pairs"])


def ours(counts: np.ndarray) -> np.ndarray:
    """The same, from bayesda."""
    fit = bayesda.fit(
        counts, "nuts", chains=1, warmup=WARMUP, draws=DRAWS, sharpen=False, progress=False
    )
    return fit.posterior["posterior"]["pair_affinity"].values


def gradients() -> None:
    """Time the value and gradient of a table's log-probability under each distribution."""

    def of_ours(affinity: jax.Array, counts: jax.Array) -> jax.Array:
        return bayesda.DirichletMultinomialMixture(affinity).log_prob(counts).sum()

    def of_plain(affinity: jax.Array, counts: jax.Array) -> jax.Array:
        components = Counts(affinity, counts.sum(axis=1, keepdims=True))
        even = dist.Categorical(jnp.ones(len(affinity)) / len(affinity))
        return dist.MixtureSameFamily(even, components).log_prob(counts).sum()

    def milliseconds(density: Callable[..., jax.Array], counts: jax.Array) -> float:
        gradient, affinity = jax.jit(jax.value_and_grad(density)), 0.1 + 0.9 * np.eye(len(counts.T))
        return 1000 * best(8, lambda: jax.block_until_ready(gradient(affinity, counts)))[0]

    heading("table", "rows", "precision", "bayesda, ms", "plain NumPyro, ms", "ratio")
    for name, rows in (("reuters-20", 3000), ("reuters-100", 500)):
        for precision in ("float32", "float64"):
            with jax.enable_x64(precision == "float64"):
                counts = jnp.asarray(load(name)[0][:rows], precision)
                times = [milliseconds(density, counts) for density in (of_ours, of_plain)]
            row(name, rows, precision, *(f"{x:.1f}" for x in (*times, times[1] / times[0])))
    print()


def samplers(rows: int) -> None:
    """Print one row a sampler."""
    warnings.simplefilter("ignore", bayesda.ConvergenceWarning)  # one short chain
    x, ess = load("reuters-20")[0], arviz().ess
    counts = x[np.linspace(0, len(x) - 1, rows).astype(int)].astype(int)
    heading("sampler", "seconds", "median bulk ESS", "least", "median ESS a second")
    rates = []
    for name, sampler in (("bayesda", ours), ("bayesda, compiled", ours), ("plain NumPyro", plain)):
        seconds, draws = timed(sampler, counts)
        sizes = [float(ess(draws[:, :, pair])) for pair in range(draws.shape[2])]
        rates.append(np.median(sizes) / seconds)
        row(
            name,
            f"{seconds:.1f}",
            f"{np.median(sizes):.0f}",
            f"{min(sizes):.0f}",
            f"{rates[-1]:.2f}",
        )
    print(f"\nRatio: {rates[0] / rates[2]:.1f}, or {rates[1] / rates[2]:.1f} once compiled")


if __name__ == "__main__":
    gradients()
    if rows := int(sys.argv[1]) if sys.argv[1:] else 2000:
        samplers(rows)
