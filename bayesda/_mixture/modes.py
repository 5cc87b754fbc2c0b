"""The search for a higher mode than the one that EM first finds.

Read whole, a table's likelihood has many modes. Where two bins are close their components can trade
places, and a table that the model does not describe can be clustered in many ways. Four independent
runs each start by deterministic annealing (Ueda and Nakano, 1998), and go on by basin hopping. If
they end in different modes, the search says so. Sharpened rows have one mode, and need no search.
"""

import itertools
import operator
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from bayesda._base.errors import listing
from bayesda._base.threads import thread_map
from bayesda._mixture.em import Solution
from bayesda._mixture.parameters import from_pairs, pairs, to_theta

# Two modes are the same if no log λ differs by more than this.
_SAME = 0.2
_SEARCHES = 4
_BETAS = (0.05, 0.1, 0.2, 0.4, 0.7)  # inverse temperatures
# The searches are compared after each round of this many moves.
_ROUND = 10
# A rough run of EM ends within this many nats of its mode, so a smaller gain is no gain.
_GAIN = 0.2
# A mode within this many nats of the best may hold real posterior mass.
_RIVAL = 8.0
_MOST_MODES = 8
# A typical λ, around which the searches start.
_TYPICAL = 0.1
# A component is idle if it has less than this fraction of an even share of the rows.
_IDLE = 0.02
# With fewer rows than this for each component, chance alone leaves some idle.
_ROWS_TO_TELL = 10
_FAR_ABOVE_ONE = 10.0


def same_mode(first: Solution, second: Solution) -> bool:
    """Return whether two runs of EM ended at the same place."""
    return bool(np.abs(np.log(first.affinity / second.affinity)).max() <= _SAME)


def traded(affinity: np.ndarray, i: int, j: int, *, rows_too: bool) -> np.ndarray:
    """Invert one affinity and, with ``rows_too``, swap the two bins' others."""
    order = np.arange(len(affinity))
    if rows_too:
        order[[i, j]] = j, i
    moved = affinity[np.ix_(order, order)]
    moved[i, j] = moved[j, i] = np.clip(1 / affinity[i, j], 0.05, 20)
    return moved


class RunEM(Protocol):
    """Run EM from a Λ."""

    def __call__(self, start: np.ndarray, beta: float = 1.0, *, rough: bool) -> Solution:
        """Run it. A ``rough`` run stops early, and one with ``beta`` below 1 is tempered."""


class Modes(NamedTuple):
    """What the searches found."""

    modes: list[Solution]  # the best and its rivals, highest first
    ends: list[float]  # each search's height, less the best's
    starts: list[float]  # the same, after its annealing and before any move


def default_moves(bins: int) -> int:
    """Return how many moves each search makes. EM's cost grows with N², so more bins get fewer."""
    return int(np.clip(48_000 // bins**2, 0, 120))


def search(run_em: RunEM, start: np.ndarray, moves: int, seed: int) -> Modes:
    """Search until all have agreed for as long as they differed, or each has made ``moves``.

    Given the seed, it is deterministic.
    """
    given = run_em(start, rough=False)
    searches = [
        _Search(run_em, len(start), x) for x in np.random.default_rng(seed).spawn(_SEARCHES)
    ]
    list(thread_map(_Search.begin, searches))
    annealed = [run_em(one.best.affinity, rough=False) for one in searches]
    searches[0].consider(given)
    differed = 0
    for done in range(0, moves, _ROUND):
        list(thread_map(operator.methodcaller("hop", min(_ROUND, moves - done)), searches))
        if np.ptp([_objective(one.best) for one in searches]) >= _GAIN:
            differed = done + _ROUND
        elif done >= 2 * differed:
            break

    seen = sorted((x for one in searches for x in one.seen), key=_objective, reverse=True)
    near = _distinct([x for x in seen if _objective(x) > _objective(seen[0]) - _RIVAL])
    polished = [run_em(x.affinity, rough=False) for x in near[:_MOST_MODES]]
    modes = sorted(_distinct([given, *polished]), key=_objective, reverse=True)
    top = modes[0]
    finals = [run_em(one.best.affinity, rough=False) for one in searches]
    ends = sorted((min(_objective(x) - _objective(top), 0.0) for x in finals), reverse=True)
    rivals = [x for x in modes if _objective(x) > _objective(top) - _RIVAL]
    return Modes(rivals, ends, [_objective(x) - _objective(top) for x in annealed])


def search_failure(found: Modes, is_described: Callable[[np.ndarray], bool]) -> str | None:
    """Say why the best mode cannot be trusted, if it cannot, and the way on.

    Where the model describes the rows, the searches' agreement is enough. Elsewhere modes are so
    many that all four can hop to the same wrong one, so each must have gone straight to the best.

    Args:
        found: The result of ``search``.
        is_described: Tells whether the model describes the rows, under a given Λ.
    """
    missed = [f"{-end:.1f}" for end in found.ends if end < -_GAIN]
    if missed:
        cause = (
            f"{len(missed)} of {_SEARCHES} independent searches missed the best mode, by "
            f"{', '.join(missed)} nats"
        )
    elif min(found.starts) < -_GAIN and not is_described(found.modes[0].affinity):
        cause = (
            "the model does not describe these rows, and has many modes on them. The searches "
            f"began up to {-min(found.starts):.1f} nats below the one that they agreed on"
        )
    else:
        return None
    return (
        f"the fit did not converge: {cause}. There may be a better mode, and another seed may "
        "give another Λ. For intervals that allow for this, use method='em' with resamples=200. "
        "Or try bounded=True, fewer bins (top=), or more restarts"
    )


class _Search:
    """One run of basin hopping, which has random numbers of its own."""

    def __init__(self, run_em: RunEM, bins: int, rng: np.random.Generator) -> None:
        self._run_em, self._bins, self._rng = run_em, bins, rng
        self._moves = itertools.cycle(
            (self._reheat, self._trade, self._reseed, self._shake, self._reseed)
        )
        self.seen: list[Solution] = []  # highest first

    @property
    def best(self) -> Solution:
        return self.seen[0]

    def begin(self) -> None:
        """Find a first mode, by annealing from a random Λ."""
        start = self._jittered(np.full((self._bins,) * 2, _TYPICAL), 1.0)
        self.consider(self._run_em(self._annealed(start, _BETAS), rough=True))

    def hop(self, count: int) -> None:
        """Move away from the best mode so many times, and run EM after each move."""
        for move in itertools.islice(self._moves, count):
            self.consider(self._run_em(move(self.best.affinity), rough=True))

    def consider(self, found: Solution) -> None:
        """Keep a mode, if it is new and among the highest."""
        self.seen = _distinct(sorted([*self.seen, found], key=_objective, reverse=True))[
            :_MOST_MODES
        ]

    def _reheat(self, affinity: np.ndarray) -> np.ndarray:
        """Anneal again, from part of the way up."""
        return self._annealed(affinity, _BETAS[self._rng.integers(4) :])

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

    def _annealed(self, affinity: np.ndarray, steps: tuple[float, ...]) -> np.ndarray:
        for beta in steps:  # the noise separates components that tempering has merged
            affinity = self._run_em(self._jittered(affinity, 0.3), beta, rough=True).affinity
        return affinity

    def _jittered(self, affinity: np.ndarray, size: float) -> np.ndarray:
        theta = to_theta(affinity)
        return from_pairs(np.exp(theta + self._rng.normal(0, size, len(theta))))


def _objective(estimate: Solution) -> float:
    return float(estimate.trace[-1])


def _distinct(estimates: list[Solution]) -> list[Solution]:
    """Keep the first solution that ended at each mode."""
    kept: list[Solution] = []
    for estimate in estimates:
        if not any(same_mode(estimate, other) for other in kept):
            kept.append(estimate)
    return kept


def signs_of_clustering(
    affinity: np.ndarray, sizes: np.ndarray, names: np.ndarray, rows: int
) -> str | None:
    """Say what shows a mode to be a mere clustering of the rows, given its components' sizes."""
    signs = []
    idle = sizes < _IDLE * sizes.mean()
    if idle.any() and rows >= _ROWS_TO_TELL * len(names):
        signs.append(f"the components of {listing(names[idle])} take almost no rows")
    i, j = np.unravel_index(affinity.argmax(), affinity.shape)
    if affinity[i, j] > _FAR_ABOVE_ONE:
        signs.append(f"λ reaches {affinity[i, j]:.0f} for {names[i]!r} and {names[j]!r}")
    return ", and ".join(signs) or None
