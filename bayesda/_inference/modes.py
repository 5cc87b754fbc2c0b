"""A quick look for a higher mode than the one that EM first finds. ``annealing`` is thorough.

Where two bins are close, their components can trade places, and the likelihood has a mode for
each arrangement. Restarts alternate between such a trade in the best fit so far, and a random Λ.
"""

from collections.abc import Callable

import numpy as np

from bayesda._inference.drivers import Estimate
from bayesda._inference.em import Status
from bayesda._model.affinity import from_pairs, pairs

_SAME = 0.2  # in every log λ


def explore(
    climb: Callable[[np.ndarray], Estimate], start: np.ndarray, restarts: int, seed: int
) -> list[Estimate]:
    """The distinct modes found, highest first. Given the seed, the search is deterministic."""
    rng, (i, j) = np.random.default_rng(seed), pairs(len(start))
    found, trades = [climb(start)], 0
    for attempt in range(restarts):
        best = found[0].affinity
        if attempt % 2 == 0 and trades < 2 * len(i):
            pair = np.argsort(-best[i, j], kind="stable")[trades // 2]
            guess = traded(best, i[pair], j[pair], rows_too=trades % 2 == 0)
            trades += 1
        else:
            guess = from_pairs(rng.lognormal(np.log(0.3), 1.5, len(i)))
        new = climb(guess)
        if new.status == Status.CONVERGED and not any(same_mode(new, old) for old in found):
            trades = 0 if new.trace[-1] > found[0].trace[-1] else trades
            found = sorted([*found, new], key=lambda estimate: -estimate.trace[-1])[:8]
    return found


def same_mode(first: Estimate, second: Estimate) -> bool:
    """Whether two climbs ended at one place."""
    return bool(np.abs(np.log(first.affinity / second.affinity)).max() <= _SAME)


def traded(affinity: np.ndarray, i: int, j: int, *, rows_too: bool) -> np.ndarray:
    """Invert one affinity and, with ``rows_too``, swap the two bins' others."""
    order = np.arange(len(affinity))
    if rows_too:
        order[[i, j]] = j, i
    moved = affinity[np.ix_(order, order)]
    moved[i, j] = moved[j, i] = np.clip(1 / affinity[i, j], 0.05, 20)
    return moved
