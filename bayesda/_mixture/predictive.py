"""Compare a table with tables drawn from the fitted model."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from scipy.special import entr

from bayesda._base.errors import check_seed, listing, warn
from bayesda._base.precision import in_double
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.hierarchy import FEWEST_BINS, levels_alone
from bayesda._mixture.parameters import draw_shares
from bayesda._mixture.sharpening import Sharpened
from bayesda._mixture.triples import expected_triples, log_probabilities
from bayesda._tables.histograms import Histograms
from bayesda._tables.scales import to_shares

_MOST_CELLS = 200_000  # larger tables are checked on a random sample of their rows
_ALARM = 0.01
_MEANS = "spread of the bins' means"
_CORRELATIONS = "spread of the correlations between bins"
#: The statistics that say how much the bins differ from each other.
OF_BINS = _MEANS, _CORRELATIONS
_GAIN = "gain over the bins' levels alone"


def predictive_check(
    table: Histograms,
    encoding: Encoding,
    used: np.ndarray,
    affinities: Iterable[np.ndarray],
    seed: int,
    estimate: np.ndarray | None = None,
) -> pd.DataFrame:
    """Compare a table's statistics with those of one replicate under each Λ of the used bins.

    None of the usual statistics knows which bin is which. Given an ``estimate`` of Λ, one more
    does: how much better that predicts the rows than its levels alone.
    """
    check_seed(seed)
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(table))[: max(_MOST_CELLS // used.sum(), 200)]
    x = as_modelled(table.take(np.sort(chosen)), encoding, used, rng)
    tables = (replicate(x, encoding, affinity, rng) for affinity in affinities)
    gain = None if estimate is None or len(estimate) < FEWEST_BINS else _gain_of(estimate)

    def statistics(y: np.ndarray) -> dict[str, float]:
        return _statistics(y, encoding) | ({_GAIN: gain(y)} if gain else {})

    observed = pd.Series(statistics(x))
    replicas = pd.DataFrame(map(statistics, tables))
    below, above = (replicas <= observed).mean(), (replicas >= observed).mean()
    p_values = (2 * np.minimum(below, above)).clip(upper=1)
    if gain:
        p_values[_GAIN] = below[_GAIN]
    if encoding.sharpening:  # Its weights even the means, so too little spread is no misfit.
        p_values[_MEANS] = above[_MEANS]
    result = {
        "observed": observed,
        "lower": replicas.quantile(0.025),
        "upper": replicas.quantile(0.975),
        "p_value": p_values,
        "fits": p_values >= _ALARM,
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
    if encoding.sharpening:
        rows = encoding.sharpening(values[:, used])
        ends = np.cumsum(encoding.sharpening.weights(rows))
        # Evenly spaced places add the least noise, and keep rows of equal weight as they are.
        places = (np.arange(len(ends)) + rng.random()) * ends[-1] / len(ends)
        return _three_tokens(rows.take(np.searchsorted(ends, places)), rng)
    x = encoding.read(table, slice(0, len(table)), used)
    return x.astype(np.int64) if encoding.likelihood == "counts" else np.exp(x)


def _three_tokens(rows: Sharpened, rng: np.random.Generator) -> np.ndarray:
    """Draw three tokens from each row, one after another, and return their counts."""
    drawn = np.zeros(rows.shares.shape, np.int64)
    for _ in range(3):
        drawn += rng.multinomial(1, to_shares(np.maximum(rows.shares - drawn * rows.token, 0)))
    return drawn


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
        _MEANS: shares.mean(axis=0).std(),
        _CORRELATIONS: _spread_of_correlations(shares),
    }


def _gain_of(affinity: np.ndarray) -> Callable[[np.ndarray], float]:
    """Return a function of a table: what Λ gains over its levels, on a row's three tokens."""
    own, of_levels = (in_double(log_probabilities, x) for x in (affinity, levels_alone(affinity)))
    gains = np.subtract(own, of_levels)

    def gain(x: np.ndarray) -> float:
        counts = expected_triples(Sharpened.of_counts(x), np.full(len(x), 1 / len(x)))
        return float(np.sum(gains * counts).round(12))

    return gain


def _spread_of_correlations(x: np.ndarray) -> float:
    centred = x - x.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
    return float((centred.T @ centred)[np.triu_indices(x.shape[1], 1)].std().round(12))
