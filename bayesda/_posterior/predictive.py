"""Compare a table with tables drawn from the fitted model."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import entr

from bayesda._inference.blocks import Encoding
from bayesda._tables.histograms import Histograms

_MOST_CELLS = 200_000  # larger tables are checked on a random sample of their rows
_ALARM = 0.01


def predictive_check(
    table: Histograms, encoding: Encoding, affinities: Iterable[np.ndarray], seed: int
) -> pd.DataFrame:
    """One replicate table for each Λ, with the observed rows' totals."""
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(table))[: max(_MOST_CELLS // table.width, 200)]
    sample = table.take(np.sort(chosen))
    x, counts = encoding.read(sample, slice(0, len(sample))), encoding.likelihood == "counts"

    def replicate(affinity: np.ndarray) -> np.ndarray:
        shares = rng.gamma(affinity[rng.integers(len(affinity), size=len(x))])
        shares /= shares.sum(axis=1, keepdims=True)
        return rng.multinomial(x.sum(axis=1).astype(np.int64), shares) if counts else shares

    observed = pd.Series(_statistics(x if counts else np.exp(x), counts))
    replicas = pd.DataFrame([_statistics(replicate(affinity), counts) for affinity in affinities])
    tails = np.minimum((replicas <= observed).mean(), (replicas >= observed).mean())
    result = {
        "observed": observed,
        "lower": replicas.quantile(0.025),
        "upper": replicas.quantile(0.975),
        "p_value": np.minimum(2 * tails, 1.0),
        "fits": 2 * tails >= _ALARM,
    }
    return pd.DataFrame(result).rename_axis("statistic")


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
