"""Compare a table with tables drawn from the fitted model."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import entr

from bayesda._base.errors import check_seed, listing, warn
from bayesda._base.limits import check_memory
from bayesda._inference.blocks import Encoding
from bayesda._model.affinity import from_pairs
from bayesda._posterior.draws import Draws
from bayesda._tables.histograms import Histograms

if TYPE_CHECKING:
    import xarray as xr

_MOST_CELLS = 200_000  # larger tables are checked on a random sample of their rows
_ALARM = 0.01


def predictive_check(
    table: Histograms,
    encoding: Encoding,
    used: np.ndarray,
    affinities: Iterable[np.ndarray],
    seed: int,
) -> pd.DataFrame:
    """One replicate table for each Λ, with the observed rows' totals, over the ``used`` bins."""
    check_seed(seed)
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(table))[: max(_MOST_CELLS // int(used.sum()), 200)]
    sample = table.take(np.sort(chosen))
    x, counts = _as_modelled(sample, encoding, used), encoding.likelihood == "counts"
    affinities = (y[np.ix_(used, used)] for y in affinities)
    observed = pd.Series(_statistics(x, counts))
    replicas = pd.DataFrame([_statistics(_like(x, counts, y, rng), counts) for y in affinities])
    tails = np.minimum((replicas <= observed).mean(), (replicas >= observed).mean())
    result = {
        "observed": observed,
        "lower": replicas.quantile(0.025),
        "upper": replicas.quantile(0.975),
        "p_value": np.minimum(2 * tails, 1.0),
        "fits": 2 * tails >= _ALARM,
    }
    return pd.DataFrame(result).rename_axis("statistic")


def predictive_data(
    table: Histograms,
    encoding: Encoding,
    used: np.ndarray,
    draws: Draws,
    prior: np.ndarray | None,
    seed: int,
) -> "xr.DataTree":
    """The table, and a replicate of it for each draw of the posterior and of the prior."""
    from bayesda._posterior import arviz_data

    check_seed(seed)
    size = 2 * 8 * 2 * len(draws) * len(table) * table.width
    check_memory(size, f"{len(draws):,} replicates of the table", "Pass fewer rows or draws")
    rng, x = np.random.default_rng(seed), _as_modelled(table, encoding, used)

    def affinities(values: np.ndarray) -> Iterator[np.ndarray]:
        return (from_pairs(y)[np.ix_(used, used)] for y in values)

    def in_all_bins(tables: np.ndarray) -> "xr.Dataset":
        full = np.zeros((*tables.shape[:-1], len(used)), tables.dtype)
        full[..., used] = tables
        return arviz_data.histograms(full, table.names)

    def replicates(values: np.ndarray) -> "xr.Dataset":
        counts = encoding.likelihood == "counts"
        return in_all_bins(np.array([[_like(x, counts, y, rng) for y in affinities(values)]]))

    groups = {"observed_data": in_all_bins(x), "posterior_predictive": replicates(draws.values)}
    if prior is not None:
        groups["prior"] = arviz_data.affinities(prior[None, : len(draws)], table.names)
        groups["prior_predictive"] = replicates(prior[: len(draws)])
    arrays = dict(draws.arrays)
    if "log_likelihood" in arrays:  # of these rows, which need not be the fitted ones
        from bayesda._inference.likelihood import Likelihood

        rows = Likelihood(table, np.ones(len(table)), encoding, used)
        arrays["log_likelihood"] = np.array([list(map(rows.pointwise, affinities(draws.values)))])
    return arviz_data.to_arviz(arrays, table.names, **groups)


def _as_modelled(table: Histograms, encoding: Encoding, used: np.ndarray) -> np.ndarray:
    values = table.dense()
    for row in np.flatnonzero(~values[:, used].any(axis=1))[:1]:
        raise ValueError(f"{table.place(row)} holds only bins that no fitted row used")
    if (strays := values.any(axis=0) & ~used).any():
        names = np.array(table.names, object)[strays]
        warn(f"no fitted row used the bins {listing(names)}, so their mass is left out")
    x = encoding.read(table, slice(0, len(table)), used)
    return x.astype(np.int64) if encoding.likelihood == "counts" else np.exp(x)


def _like(
    x: np.ndarray, counts: bool, affinity: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A table from the model, with the size of ``x`` and, for counts, its totals."""
    shares = rng.gamma(affinity[rng.integers(len(affinity), size=len(x))])
    shares /= shares.sum(axis=1, keepdims=True)
    return rng.multinomial(x.sum(axis=1), shares) if counts else shares


def _statistics(x: np.ndarray, counts: bool) -> dict[str, float]:
    shares = x / x.sum(axis=1, keepdims=True)
    entropy = entr(shares).sum(axis=1)
    centred = shares - shares.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
    correlations = (centred.T @ centred)[np.triu_indices(x.shape[1], 1)]
    return ({"share of zeros": float(np.mean(x == 0))} if counts else {}) | {
        "largest share in a row": shares.max(axis=1).mean(),
        "entropy of a row": entropy.mean(),
        "spread of the rows' entropies": entropy.std(),
        "spread of the bins' means": shares.mean(axis=0).std(),
        "spread of the correlations between bins": correlations.std().round(12),
    }
