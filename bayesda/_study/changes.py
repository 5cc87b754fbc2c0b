"""Find the bins that account for a difference between groups."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.threads import spans
from bayesda._study.design import ALPHA, false_discovery, p_value
from bayesda._study.linear_model import Contrast, LinearModel
from bayesda._tables.levels import Levelled, levelled

# The t statistics are counted on a grid with this spacing, and this many points.
_STEP, _STEPS = 1e-3, 40_000
_BATCH_CELLS = 2**22
#: Counts are thinned only if one group's level is at most this fraction of another's.
_ALIKE = 0.5
#: The typical change is taken from the bins that at least this share of the rows hold.
_COMMON = 0.2


def at_one_level(
    amounts: sparse.csr_array, groups: np.ndarray, rng: np.random.Generator, *, counts: bool
) -> Levelled:
    """Take out the rows' levels, after thinning the groups' counts to the same typical level.

    At one total, a group in which some bin blooms has far fewer counts of all the other bins. They
    are then noisier there, and the samples could not be permuted between the groups.
    """
    weights = np.ones(len(groups))
    found = levelled(amounts, weights, counts=counts)
    if not counts:
        return found
    levels = pd.Series(found.levels * amounts.sum(axis=1)).groupby(groups).transform("median")
    rates = (levels.min() / levels).to_numpy()
    if rates.min() > _ALIKE:
        return found
    lengths = np.diff(amounts.indptr)
    thinned = amounts.copy()
    thinned.data[:] = rng.binomial(amounts.data.astype(np.int64), np.repeat(rates, lengths))
    emptied = np.repeat(thinned.sum(axis=1) == 0, lengths)
    thinned.data[emptied] = amounts.data[emptied]
    thinned.eliminate_zeros()
    return levelled(thinned, weights, counts=True)


def changes(
    masses: np.ndarray,
    shares: np.ndarray,
    relative: Levelled,
    model: LinearModel,
    compared: Mapping[Contrast, list[int]],
    permutations: np.ndarray,
) -> list[pd.DataFrame]:
    """Return a table for each contrast, of each bin's q-value, fold change and change in mass.

    Shares sum to 1, so when one bin blooms all the others fall. A bin is therefore tested by how
    far its change lies from the median bin's, as in LinDA (Zhou and others, 2022). The response is
    its chance of being seen, which ``levels`` describes.

    The false discovery rate at a value of t is how many bins reach it under a permutation, on
    average, over how many reach it as labelled (Storey and Tibshirani, 2003). That last count is
    reduced by one, so that a single sure change does not lower the bar for the other bins.
    """
    identity = permutations[:1]
    common = _common_bins(shares)
    width = model.covariates.shape[1] + len(model.terms)
    batches = spans(len(permutations), _BATCH_CELLS // (max(*shares.shape, width) * width))
    chances = model.residuals(relative.chances)
    slopes = relative.slopes
    varies = np.ptp(chances, axis=0) > 1e-12

    def typical_of(change: np.ndarray) -> np.ndarray:
        """Return the median bin's log fold change, under each permutation."""
        return np.median(change[:, common] / slopes[common].clip(1e-12), axis=1, keepdims=True)

    def t_of(response: np.ndarray, terms: list[int], moved: np.ndarray) -> np.ndarray:
        """Return the t statistic of each bin's change against the typical one."""
        change, error = studentised(response, model, terms, moved)
        return np.asarray(varies * (change - typical_of(change) * slopes) / error.clip(1e-12))

    observed, by_chance = {}, np.zeros(_STEPS)
    for contrast, terms in compared.items():
        # The typical change is taken out before permuting, since the null allows for it.
        typical = typical_of(model.coefficient(terms)[None] @ chances).item()
        is_after = contrast.sides(model.design.groups)[1]
        response = chances - model.residuals(np.outer(is_after, typical * slopes))
        observed[contrast] = t_of(response, terms, identity)[0], np.exp(typical * is_after)
        for batch in batches:
            by_chance += _reaching(t_of(response, terms, permutations[batch]))
    as_labelled = sum(_reaching(t) for t, _ in observed.values())
    rates = by_chance / len(permutations) / np.maximum(as_labelled - 1, 1)
    q = np.minimum.accumulate(np.minimum(rates, 1))

    frames = []
    for contrast, terms in compared.items():
        t, typical_factors = observed[contrast]
        direction = np.sign(t) * (q[_steps(t)] <= ALPHA)
        logs = log_abundances(shares, relative.levels * typical_factors)
        change = _with_interval(masses, model, terms, identity, direction)
        with np.errstate(over="ignore"):
            fold = np.exp(_with_interval(logs, model, terms, identity, direction))
        columns = ["change", "lower", "upper", "fold_change", "fold_lower", "fold_upper"]
        frame = pd.DataFrame(np.vstack([change, fold]).T, columns=columns)
        frames.append(frame.assign(q_value=q[_steps(t)]))
    return frames


def log_abundances(shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return log(share / the row's level) for each cell.

    A zero counts as half the table's least share, in a row of the median level.
    """
    present = shares > 0
    zero = shares[present].min() / 2 / np.median(levels)
    return np.log(np.where(present, shares / levels[:, None], max(zero, np.finfo(float).tiny)))


def _common_bins(shares: np.ndarray) -> np.ndarray:
    """Return the bins that enough rows hold to show the typical change. There are at least ten."""
    prevalence = np.mean(shares > 0, axis=0)
    tenth = np.sort(prevalence[prevalence > 0])[-10:][0]
    return np.flatnonzero(prevalence >= min(_COMMON, tenth))


def _steps(t: np.ndarray) -> np.ndarray:
    """Return the step of the grid that is nearest to each |t|."""
    return np.asarray(np.minimum(np.rint(np.abs(t) / _STEP), _STEPS - 1), int)


def _reaching(t: np.ndarray) -> np.ndarray:
    """Count how many of some values of t reach each step of the grid."""
    return np.cumsum(np.bincount(_steps(t).ravel(), minlength=_STEPS)[::-1])[::-1]


def _with_interval(
    x: np.ndarray, model: LinearModel, terms: list[int], identity: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """Return the last term's coefficient for each column, and the ends of Student's interval.

    The interval is stretched to reach zero, unless the bin's test found a change in that
    ``direction``. So no interval claims what the test does not.
    """
    from scipy.special import stdtrit

    x = model.residuals(x)
    x[:, np.ptp(x, axis=0) < 1e-14] = 0
    (change,), (error,) = studentised(x, model, terms, identity, null=False)
    margin = stdtrit(model.freedom, 1 - ALPHA / 2) * error
    margin = np.where(change * direction > 0, margin, np.maximum(margin, np.abs(change)))
    return np.array([change, change - margin, change + margin])


def studentised(
    x: np.ndarray,
    model: LinearModel,
    terms: list[int],
    permutations: np.ndarray,
    *,
    null: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the last term's coefficient c · x and its error, with axes (permutation, bin).

    The variance is Σ c² e² / (1 − h), for residuals e and leverages h, which for two plain groups
    is Welch's. Or it is Σ c² times a pooled variance, if that is larger: the variance of x for a
    test of the ``null``, and otherwise that of e. The second alone would let a rare bin that falls
    in a small group fill the null's tail.
    """
    basis, triangle = np.linalg.qr(model.columns(terms, permutations))
    length = triangle[:, -1:, -1]
    c = basis[:, :, -1] / np.where(np.abs(length) > 1e-9, length, np.inf)
    spare = 1 - model.leverage_of_means - np.sum(basis**2, axis=2)
    w = c**2 / np.where(spare > 1e-9, spare, np.inf)

    def times_x(columns: np.ndarray) -> np.ndarray:
        flat = columns.transpose(0, 2, 1).reshape(-1, len(x))
        return np.asarray((flat @ x).reshape(len(columns), -1, x.shape[1]))

    # Σ w (x − basis · β)², multiplied out so that no residuals are formed.
    beta = times_x(basis)
    weighted = basis * w[:, :, None]
    cross = (basis.transpose(0, 2, 1) @ weighted) @ beta - 2 * times_x(weighted)
    robust = w @ x**2 + np.sum(beta * cross, axis=1)
    squares = np.sum(x**2, axis=0) - (0 if null else np.sum(beta**2, axis=1))
    variance = np.maximum(squares, 0) / (model.reduced_freedom - (0 if null else len(terms)))
    pooled = np.sum(c**2, axis=1, keepdims=True) * variance
    return c @ x, np.sqrt(np.maximum(robust, pooled)) + np.finfo(float).tiny


# Say which way the mass moves between groups, where the bins are points of a line.


class Curves(NamedTuple):
    """The groups' mean shares along a line, and how their centres of mass differ."""

    positions: np.ndarray  # ascending
    means: pd.DataFrame  # with a row for each group, and a column for each position
    shifts: pd.DataFrame  # as ``Comparison.shifts`` describes


def curves(
    shares: pd.DataFrame,
    positions: np.ndarray,
    model: LinearModel,
    compared: Mapping[Contrast, list[int]],
    permutations: np.ndarray,
) -> Curves:
    """Test each contrast's change in the samples' centres of mass, on the design's permutations."""
    design, order = model.design, np.argsort(positions, kind="stable")
    shares, positions = shares.iloc[:, order], positions[order]
    centres = model.residuals(shares.to_numpy() @ positions[:, None])
    lines = []
    for contrast, terms in compared.items():
        change, error = studentised(centres, model, terms, permutations)
        before, after = (
            (shares[side].mean().cumsum() >= 0.5).idxmax() for side in contrast.sides(design.groups)
        )
        found = {"shift": change[0, 0], "median_before": before, "median_after": after}
        lines.append(contrast.names(design) | found | {"p_value": p_value(np.abs(change / error))})
    shifts = pd.DataFrame(lines)
    shifts["q_value"] = false_discovery(shifts.pop("p_value").to_numpy())
    means = shares.groupby(design.groups).mean().set_axis(design.names)
    return Curves(positions, means, shifts)
