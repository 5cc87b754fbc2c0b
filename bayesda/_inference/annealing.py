"""A thorough search for the highest mode, which can tell whether it has found it.

Each of several independent searches anneals from a random Λ (Ueda and Nakano, 1998): EM runs on
tempered responsibilities, which have few modes, and cools. It then hops between basins, keeping
any move that ends higher. A mode is taken as the best only if they all end there.
"""

import itertools
import operator
from typing import NamedTuple, Protocol

import numpy as np

from bayesda._base.threads import thread_map
from bayesda._inference.drivers import Estimate
from bayesda._inference.modes import same_mode, traded
from bayesda._model.affinity import from_pairs, pairs, to_theta

_SEARCHES = 4
_COOLING = (0.05, 0.1, 0.2, 0.4, 0.7)
_ROUND = 10  # moves, between looks at whether the searches agree
_GAIN = 0.2  # nats; a rough climb ends within this of its mode
_RIVAL = 8.0  # nats below the best mode, within which another may hold real mass
_MOST_MODES = 8
_TYPICAL = 0.1  # λ


class Climb(Protocol):
    """Run EM from a Λ."""

    def __call__(self, start: np.ndarray, coolness: float = 1.0, *, rough: bool) -> Estimate:
        """A rough climb stops early, and a tempered one after a few iterations."""


class Found(NamedTuple):
    """What the searches found."""

    modes: list[Estimate]  # the best and its rivals, highest first
    ends: list[float]  # each search's height, less the best's


def default_moves(bins: int) -> int:
    """For each search. A climb's cost grows with N², so larger tables get fewer."""
    return int(np.clip(48_000 // bins**2, 0, 120))


def search(climb: Climb, start: np.ndarray, moves: int, seed: int) -> Found:
    """Search until all have agreed for as long as they differed, or each has made ``moves``.

    Given the seed, it is deterministic.
    """
    given = climb(start, rough=False)
    walkers = [_Walker(climb, len(start), x) for x in np.random.default_rng(seed).spawn(_SEARCHES)]
    list(thread_map(_Walker.begin, walkers))
    walkers[0].consider(given)
    differed = 0
    for done in range(0, moves, _ROUND):
        list(thread_map(operator.methodcaller("hop", min(_ROUND, moves - done)), walkers))
        if np.ptp([_height(walker.best) for walker in walkers]) >= _GAIN:
            differed = done + _ROUND
        elif done >= 2 * differed:
            break

    seen = sorted((x for walker in walkers for x in walker.seen), key=_height, reverse=True)
    near = _distinct([x for x in seen if _height(x) > _height(seen[0]) - _RIVAL])
    polished = [climb(x.affinity, rough=False) for x in near[:_MOST_MODES]]
    modes = sorted(_distinct([given, *polished]), key=_height, reverse=True)
    top, finals = modes[0], [climb(walker.best.affinity, rough=False) for walker in walkers]
    ends = sorted((min(_height(x) - _height(top), 0.0) for x in finals), reverse=True)
    rivals = [x for x in modes if _height(x) > _height(top) - _RIVAL]
    return Found(rivals, ends)


def complaint(found: Found) -> str | None:
    """Why the best mode cannot be trusted, and the way on."""
    if not (gaps := [f"{-end:.1f}" for end in found.ends if end < -_GAIN]):
        return None
    return (
        f"the fit did not converge: {len(gaps)} of {_SEARCHES} independent searches missed the "
        f"best mode, by {', '.join(gaps)} nats. There may be a better one, and another seed may "
        "give another Λ. For intervals that allow for this, use method='em' with resamples=200. "
        "Or try bounded=True, fewer bins (top=), or more restarts"
    )


class _Walker:
    """One search, with random numbers of its own."""

    def __init__(self, climb: Climb, bins: int, rng: np.random.Generator) -> None:
        self._climb, self._bins, self._rng = climb, bins, rng
        self._moves = itertools.cycle(
            (self._reheat, self._trade, self._reseed, self._shake, self._reseed)
        )
        self.seen: list[Estimate] = []  # highest first

    @property
    def best(self) -> Estimate:
        return self.seen[0]

    def begin(self) -> None:
        start = self._jittered(np.full((self._bins,) * 2, _TYPICAL), 1.0)
        self.consider(self._climb(self._cooled(start, _COOLING), rough=True))

    def hop(self, count: int) -> None:
        for move in itertools.islice(self._moves, count):
            self.consider(self._climb(move(self.best.affinity), rough=True))

    def consider(self, found: Estimate) -> None:
        self.seen = _distinct(sorted([*self.seen, found], key=_height, reverse=True))[:_MOST_MODES]

    def _reheat(self, affinity: np.ndarray) -> np.ndarray:
        """Anneal again, from part of the way up."""
        return self._cooled(affinity, _COOLING[self._rng.integers(4) :])

    def _trade(self, affinity: np.ndarray) -> np.ndarray:
        """Let two close bins' components change places."""
        i, j = pairs(self._bins)
        closeness = np.minimum(affinity[i, j], 3)
        pair = self._rng.choice(len(i), p=closeness / closeness.sum())
        return traded(affinity, i[pair], j[pair], rows_too=bool(self._rng.integers(2)))

    def _reseed(self, affinity: np.ndarray) -> np.ndarray:
        """Start one component afresh, or beside another whose rows it can then split."""
        i, j = self._rng.choice(self._bins, 2, replace=False)
        row = affinity[j] if self._rng.integers(2) else np.full(self._bins, _TYPICAL)
        moved = affinity.copy()
        moved[i] = moved[:, i] = row * self._rng.lognormal(0, 0.7, self._bins)
        moved[i, i] = 1.0
        return moved

    def _shake(self, affinity: np.ndarray) -> np.ndarray:
        """Forget half of every log λ."""
        return self._jittered(np.sqrt(affinity * _TYPICAL), self._rng.uniform(0.5, 1.5))

    def _cooled(self, affinity: np.ndarray, steps: tuple[float, ...]) -> np.ndarray:
        for coolness in steps:  # the noise parts components that heat has merged
            affinity = self._climb(self._jittered(affinity, 0.3), coolness, rough=True).affinity
        return affinity

    def _jittered(self, affinity: np.ndarray, size: float) -> np.ndarray:
        theta = to_theta(affinity)
        return from_pairs(np.exp(theta + self._rng.normal(0, size, len(theta))))


def _height(estimate: Estimate) -> float:
    return float(estimate.trace[-1])


def _distinct(estimates: list[Estimate]) -> list[Estimate]:
    """The first of each mode."""
    kept: list[Estimate] = []
    for estimate in estimates:
        if not any(same_mode(estimate, other) for other in kept):
            kept.append(estimate)
    return kept
