"""The two dials of the default, which a table sets without labels.

One says how much of a row's mass is plain shares, and how much is log-ratios. The other says how
strong the learned cost is. Both are continuous in the table, so that no row can flip the method.
docs/default.md gives the reasons for the formulas.
"""

from typing import NamedTuple

import numpy as np

from bayesda._tables.scales import to_shares

# Each of these is a ramp: the value at which a dial is 0, and the value at which it is 1.

#: The standard deviation of the logs of the bins' own shares.
_SPREAD_OF_SIZES = 2.0, 0.5
#: The variance of the rows, as a share of what it would be if each row held only one bin.
_NEARNESS_TO_VERTICES = 0.2, 0.4
#: The number of directions in which rows near the vertices must vary, to count as topics.
_DIRECTIONS_OF_TOPICS = 3.0, 6.0
#: The number of directions in which the rows vary, divided by the root of the number of bins.
_DIRECTIONS_FOR_COST = 1.2, 2.2
#: A row's depth, or its effective number of bins, divided by the mean of that over the rows.
_SAY_OF_ROW = 0.1, 0.3

#: All rows of this many counts, or more, are equally deep.
_DEEP = 100


class Dials(NamedTuple):
    """Where a table sets the two dials, each from 0 to 1."""

    #: The part of a row's mass that is plain shares. The rest is log-ratios.
    plain_shares: float
    #: The strength of the learned cost. At 0 the cost is flat.
    strength: float
    #: The effective number of directions in which the rows vary.
    directions: float


def set_dials(rows: np.ndarray, weights: np.ndarray) -> Dials:
    """Set the dials from some dense rows, which have positive weights."""
    shares = to_shares(rows)
    weights = weights * _say_of_rows(shares, weights)
    weights /= weights.sum()
    means = weights @ shares
    squares = weights @ shares**2
    directions = _count_directions(shares, weights)

    # Shares can be compared if the bins are of one size where they occur. They also can if the rows
    # lie near many vertices, as those of a topic model do even if most of its topics are dead.
    like_sizes = _ramp(_spread_of_sizes(means, squares), *_SPREAD_OF_SIZES)
    nearness = (squares.sum() - means @ means) / max(1 - means @ means, 1e-12)
    like_topics = _ramp(nearness, *_NEARNESS_TO_VERTICES) * _ramp(
        directions, *_DIRECTIONS_OF_TOPICS
    )
    plain_shares = max(like_sizes, like_topics)

    # A learned cost amplifies the leading directions. If they are few, it loses all the others.
    varied = _ramp(directions / np.sqrt(len(means)), *_DIRECTIONS_FOR_COST)
    return Dials(float(plain_shares), float(plain_shares * varied), directions)


def _say_of_rows(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a factor for each row's weight, which is zero if it is far shallower than most.

    A row's least share is taken as one count, so that counts and shares get the same answer. A row
    that holds far fewer bins than the others has no say either, however deep it is, since its
    squares would outweigh those of many rows.
    """
    one_count = shares.min(axis=1, where=shares > 0, initial=1)
    depth = 1 / np.maximum(one_count, 1 / _DEEP)
    breadth = 1 / np.sum(shares**2, axis=1)
    by_depth = _ramp(depth / np.average(depth, weights=weights), *_SAY_OF_ROW)
    by_breadth = _ramp(breadth / np.average(breadth, weights=weights), *_SAY_OF_ROW)
    return np.asarray(by_depth * by_breadth)


def _spread_of_sizes(means: np.ndarray, squares: np.ndarray) -> float:
    """Return the standard deviation of the logs of the bins' own shares.

    A bin's *own share*, Σd² ÷ Σd, is the share at which its mass usually occurs. It ignores how
    common the bin is, so topics stay alike even if one class dominates a corpus. A bin's weight is
    the fourth root of its mean share, so that it fades out as it vanishes.
    """
    is_held = squares > 0
    logs = np.log(squares[is_held] / means[is_held])
    weights = to_shares(means[is_held] ** 0.25)
    return float(np.sqrt(weights @ (logs - weights @ logs) ** 2))


def _count_directions(shares: np.ndarray, weights: np.ndarray) -> float:
    """Return (Σe)² ÷ Σe², where e are the eigenvalues of the covariance of the shares' roots."""
    roots = np.sqrt(shares)
    deviations = (roots - weights @ roots) * np.sqrt(weights)[:, None]
    covariance = deviations.T @ deviations
    variance = covariance.trace()
    if variance < 1e-24:  # The rows are the same, but for rounding.
        return 0.0
    return float(variance**2 / np.sum(covariance**2))


def _ramp(value: float | np.ndarray, zero: float, one: float) -> np.ndarray:
    """Go in a straight line from 0 at ``zero`` to 1 at ``one``, and stay within those two."""
    return np.asarray(np.clip((value - zero) / (one - zero), 0, 1))
