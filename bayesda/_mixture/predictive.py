"""Compare a table with tables drawn from the fitted model."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import entr

from bayesda._base.errors import check_seed, listing, warn
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.parameters import draw_shares
from bayesda._tables.histograms import Histograms

_MOST_CELLS = 200_000  # larger tables are checked on a random sample of their rows
_ALARM = 0.01


def predictive_check(
    table: Histograms,
    encoding: Encoding,
    used: np.ndarray,
    affinities: Iterable[np.ndarray],
    seed: int,
) -> pd.DataFrame:
    """Compare a table's statistics with those of one replicate under each Λ of the used bins."""
    check_seed(seed)
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(table))[: max(_MOST_CELLS // used.sum(), 200)]
    x = as_modelled(table.take(np.sort(chosen)), encoding, used, rng)
    tables = (replicate(x, encoding, affinity, rng) for affinity in affinities)
    observed = pd.Series(_statistics(x, encoding))
    replicas = pd.DataFrame([_statistics(y, encoding) for y in tables])
    tails = np.minimum((replicas <= observed).mean(), (replicas >= observed).mean())
    result = {
        "observed": observed,
        "lower": replicas.quantile(0.025),
        "upper": replicas.quantile(0.975),
        "p_value": np.minimum(2 * tails, 1.0),
        "fits": 2 * tails >= _ALARM,
    }
    return pd.DataFrame(result).rename_axis("statistic")


def as_modelled(
    table: Histograms, encoding: Encoding, used: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the table as the likelihood reads it, in the used bins.

    That is as counts, shares or triples. For triples, the sharpened rows are resampled in
    proportion to their weights, and three tokens are drawn from each.
    """
    values = table.dense()
    is_empty = ~values[:, used].any(axis=1)
    if is_empty.any():
        place = table.place(int(is_empty.argmax()))
        raise ValueError(f"{place} holds only bins that no fitted row used")
    strays = values.any(axis=0) & ~used
    if strays.any():
        names = np.array(table.names, object)[strays]
        warn(f"no fitted row used the bins {listing(names)}, so their mass is left out")
    x = encoding.read(table, slice(0, len(table)), used)
    if encoding.sharpening:
        weights = encoding.sharpening.weights(x)
        return rng.multinomial(3, x[np.sort(rng.choice(len(x), len(x), p=weights / weights.sum()))])
    return x.astype(np.int64) if encoding.likelihood == "counts" else np.exp(x)


def replicate(
    x: np.ndarray, encoding: Encoding, affinity: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a table from the mixture, with the size of ``x`` and, for counts, its totals."""
    shares, _ = draw_shares(affinity, rng, len(x))
    if encoding.likelihood == "proportions":
        return shares
    return rng.multinomial(x.sum(axis=1), shares)


def _statistics(x: np.ndarray, encoding: Encoding) -> dict[str, float]:
    """Return the summaries of a table that the check compares, by their names."""
    shares = x / x.sum(axis=1, keepdims=True)
    entropy = entr(shares).sum(axis=1)
    zeros = {"share of zeros": float(np.mean(x == 0))} if encoding.likelihood == "counts" else {}
    return zeros | {
        "largest share in a row": shares.max(axis=1).mean(),
        "entropy of a row": entropy.mean(),
        "spread of the rows' entropies": entropy.std(),
        "spread of the bins' means": shares.mean(axis=0).std(),
        "spread of the correlations between bins": _spread_of_correlations(shares),
    }


def _spread_of_correlations(x: np.ndarray) -> float:
    centred = x - x.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
    return float((centred.T @ centred)[np.triu_indices(x.shape[1], 1)].std().round(12))
