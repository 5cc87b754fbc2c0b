"""Compare distances by how well they retrieve rows that share a label, and say how surely.

Every row is both a query and an answer to the other queries, so the queries' scores are not
independent. Standard errors therefore come from the infinitesimal jackknife over the rows: a
row's influence is the sum of its two roles. Rows of one subject never retrieve each other, and
their influences are summed.
"""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from bayesda._base.arrays import evenly_spaced
from bayesda._base.errors import check_whole
from bayesda._base.progress import track
from bayesda._base.threads import spans, thread_map

#: From some rows, by position, to all.
Distances: TypeAlias = Callable[[np.ndarray], np.ndarray]

_SIMULATIONS = 20_000
# The shuffle test keeps the distances, and so is made only up to this many queries × rows.
_MOST_SHUFFLED = 250_000


class NothingToRetrieve(ValueError):
    """No query has a right answer."""


class Retrieval(NamedTuple):
    """The scores of some distances, as means over the queries. The first axis is the distance."""

    area: np.ndarray  # mean average precision
    precision: np.ndarray  # among the k nearest
    accuracy: np.ndarray  # of their vote
    curve: np.ndarray  # precision at each of ``ranking.RECALLS``
    influence: np.ndarray  # of each subject on the area's excess over chance
    chance: float  # the area of a random order
    prevalence: float  # the precision of a random order
    queries: int  # counting a subject's as one
    shuffle_test: Callable[[int], np.ndarray] | None  # for a small table, given a seed

    def leads(self, leader: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return one distance's lead over each, and 95% margins that hold for all at once."""
        spread = self.influence[leader] - self.influence
        return self.area[leader] - self.area, self._margins(spread, seed)

    def beats_chance(self, seed: int) -> np.ndarray:
        """Return which distances surely beat chance, allowing for how many were tried.

        The jackknife is quick but overstates the noise, so where it sees nothing in a small
        table, shuffling the labels has the last word.
        """
        sure = np.asarray(self.area - self.chance > self._margins(self.influence, seed) + 1e-12)
        return sure if sure.any() or not self.shuffle_test else self.shuffle_test(seed)

    def _margins(self, influence: np.ndarray, seed: int) -> np.ndarray:
        """Return simultaneous 95% margins, by simulating the largest of correlated t values."""
        if self.queries < 2:
            return np.full(len(influence), np.inf)
        rng = np.random.default_rng(seed)
        freedom = self.queries - 1
        covariance = influence @ influence.T * self.queries / freedom
        errors = np.sqrt(covariance.diagonal())
        inverse = 1 / np.where(errors > 1e-12, errors, np.inf)
        strengths, axes = np.linalg.eigh(covariance * np.outer(inverse, inverse))
        root = (axes * np.sqrt(np.maximum(strengths, 0))) @ axes.T
        largest = np.abs(rng.standard_normal((_SIMULATIONS, len(root))) @ root).max(axis=1)
        largest /= np.sqrt(rng.chisquare(freedom, _SIMULATIONS) / freedom)
        return np.asarray(np.quantile(largest, 0.95) * errors)


def choose_queries(
    members: sparse.csr_array, count: int | None, subjects: np.ndarray | None = None
) -> np.ndarray:
    """Choose evenly spaced labelled rows, less any whose labels no other subject has."""
    rows = np.flatnonzero(members.sum(axis=1))
    if count is not None:
        check_whole("queries", count)
        rows = rows[evenly_spaced(len(rows), count)]
    holders = members if subjects is None else _by_subject(subjects) @ members > 0
    rows = rows[members[rows] @ (holders.sum(axis=0) > 1) > 0]
    if not len(rows):
        other = "row" if subjects is None else "stratum's row"
        raise NothingToRetrieve(
            f"no query shares a label with another {other}, so there is nothing to retrieve"
        )
    return rows


def retrieve(
    distances: Mapping[str, Distances],
    members: sparse.csr_array,
    asked: np.ndarray,
    k: int,
    progress: bool,
    subjects: np.ndarray | None = None,
) -> Retrieval:
    """Let each query rank the other subjects' rows. ``members`` marks each row's labels."""
    rows = members.shape[0]
    codes = _padded(members)
    subjects = np.arange(rows) if subjects is None else subjects
    candidates = rows - np.bincount(subjects)[subjects[asked]]

    def score(block: np.ndarray) -> tuple[np.ndarray, ...]:
        relevant = (members[block] @ members.T).toarray() > 0
        others = subjects[block, None] != subjects
        matrices = _without_rounding(np.array([f(block) for f in distances.values()]))
        found = [_score(matrix, block, relevant, others, codes, k) for matrix in matrices]
        scores, moved = map(np.array, zip(*found, strict=True))
        return scores, moved, (relevant & others).sum(axis=1), matrices

    parts = []
    influence = np.zeros((len(distances), rows))
    kept: list[np.ndarray] = []
    with track("Queries", len(asked), show=progress) as advance:
        blocks = [asked[block] for block in spans(len(asked), min(32, 2**20 // rows))]
        for scores, moved, hits, matrices in thread_map(score, blocks):
            parts.append((scores, hits))
            kept += [matrices] if len(asked) * rows <= _MOST_SHUFFLED else []
            influence += moved
            advance(len(hits))
    scores = np.concatenate([x for x, _ in parts], axis=1)  # (distance, query, measure)
    hits = np.concatenate([x for _, x in parts])
    chances = np.array(list(map(chance_area, hits, candidates)))
    excess = scores[:, :, 0] - chances
    influence[:, asked] += excess - excess.mean(axis=1, keepdims=True)
    means = scores.mean(axis=1)
    return Retrieval(
        area=means[:, 0],
        precision=means[:, 1],
        accuracy=means[:, 2],
        curve=means[:, 3:],
        influence=influence @ _by_subject(subjects).T / len(asked),
        chance=float(chances.mean()),
        prevalence=float(np.mean(hits / candidates)),
        queries=len(np.unique(subjects[asked])),
        shuffle_test=functools.partial(beats_shuffles, np.hstack(kept), members, asked)
        if kept and subjects.max() == rows - 1
        else None,
    )


def _without_rounding(distances: np.ndarray) -> np.ndarray:
    """Keep twelve digits, so that rows tie if they differ only by rounding.

    Sparse rows tie often. Otherwise two ways to work out one distance could score clearly apart.
    """
    mantissas, exponents = np.frexp(distances)
    return np.asarray(np.ldexp(mantissas.round(12), exponents))


def _by_subject(subjects: np.ndarray) -> sparse.csr_array:
    """Return the matrix that sums rows by their subject."""
    return sparse.csr_array((np.ones(len(subjects)), (subjects, np.arange(len(subjects)))))


def _padded(members: sparse.csr_array) -> np.ndarray:
    """Return each row's labels as numbers from 1, padded with zeros to one length."""
    sizes = np.diff(members.indptr)
    codes = np.zeros((len(sizes), sizes.max()), int)
    codes[np.arange(sizes.max()) < sizes[:, None]] = members.indices + 1
    return codes


def _score(
    matrix: np.ndarray,
    block: np.ndarray,
    relevant: np.ndarray,
    candidates: np.ndarray,
    codes: np.ndarray,
    k: int,
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each query's measures, and each row's summed influence as an answer."""
    scores, moved = [], np.zeros(len(codes))
    for query, distances, hits, rest in zip(block, matrix, relevant, candidates, strict=True):
        others, matches = distances[rest], hits[rest]
        area, curve = precision_recall(others, matches)
        by_chance = (matches - matches.mean()) / len(matches)
        moved[rest] += influence(others, matches) - by_chance
        near, chance = nearest_shares(others, k)
        precision = chance @ matches[near] / chance.sum()
        # Only labelled rows vote. A tied vote earns the share of its winners that are right.
        voters = np.flatnonzero(rest & (codes[:, 0] > 0))
        near, chance = nearest_shares(distances[voters], k)
        ballots = codes[voters[near]]
        votes = np.bincount(ballots.ravel(), (chance[:, None] * (ballots > 0)).ravel())
        winners = np.flatnonzero(votes > votes.max() - 1e-9)
        accuracy = (winners[:, None] == codes[query]).sum() / len(winners)
        scores.append(np.concatenate([[area, precision, accuracy], curve]))
    return scores, moved


#: Where precision-recall curves are sampled.
RECALLS = np.arange(1, 101) / 100


def precision_recall(distances: np.ndarray, relevant: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the average precision, and the precision at each of the ``RECALLS``.

    Tied rows are retrieved together, as in scikit-learn's ``average_precision_score``.
    """
    hits = np.sort(distances[relevant])
    found = np.searchsorted(hits, hits, side="right")
    precision = found / np.searchsorted(np.sort(distances), hits, side="right")
    return float(precision.mean()), precision[np.ceil(RECALLS * len(hits) - 1e-9).astype(int) - 1]


def nearest_shares(distances: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that can be among the ``k`` nearest, and each one's chance of that.

    The chance is below 1 only for rows that tie for the last places.
    """
    k = min(k, len(distances))
    edge = np.partition(distances, k - 1)[k - 1]
    rows = np.flatnonzero(distances <= edge)
    tied = distances[rows] == edge
    return rows, np.where(tied, (k - np.sum(~tied)) / tied.sum(), 1.0)


def influence(distances: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """Return how fast the average precision moves with the weight of each ranked row."""
    hits = np.sort(distances[relevant])
    retrieved = np.searchsorted(np.sort(distances), hits, side="right")
    precision = np.searchsorted(hits, hits, side="right") / retrieved
    # A row adds to what is retrieved at every hit that is no nearer, and if relevant, to the hits.
    first = np.searchsorted(hits, distances, side="left")
    lift, drag = (np.append(np.cumsum((x / retrieved)[::-1])[::-1], 0) for x in (1, precision))
    own = np.append(precision, 0)[first] - precision.mean()
    return np.asarray((relevant * (own + lift[first]) - drag[first]) / len(hits))


def chance_area(hits: int, rows: int) -> float:
    """Return the expected average precision of a random order."""
    if rows == 1:
        return 1.0
    harmonic = np.sum(1 / np.arange(1, rows + 1))
    return float((hits - 1 + (rows - hits) * harmonic / rows) / (rows - 1))


# A score passes at 5% if at most 9 of 199 shuffles match it.
_SHUFFLES, _ALLOWED = 199, 9


def beats_shuffles(
    matrices: np.ndarray, members: sparse.csr_array, asked: np.ndarray, seed: int
) -> np.ndarray:
    """Return which distances beat the best of them all under shuffled labels.

    ``matrices`` has the axes (distance, query, row).
    """
    from scipy import stats  # takes a second to import, which every command would wait for

    matrices = matrices.copy()
    queries = np.arange(len(asked))
    matrices[:, queries, asked] = -np.inf  # each query comes first, and is dropped
    order = np.argsort(matrices, kind="stable")[:, :, 1:]
    retrieved = stats.rankdata(np.sort(matrices)[:, :, 1:], "max", axis=2).astype(int)
    cells = order + queries[:, None] * members.shape[0]

    def areas(members: sparse.csr_array) -> np.ndarray:
        hits = ((members[asked] @ members.T).toarray() > 0).ravel()[cells]
        found = hits.cumsum(axis=2, dtype=np.int32)
        (which, query, rank) = hits.nonzero()
        upto = retrieved[which, query, rank]
        totals = found[0, :, -1]
        precision = found[which, query, upto - 1] / upto / totals[query]
        return np.bincount(which, precision, len(hits)) / max(np.count_nonzero(totals), 1)

    rng = np.random.default_rng([seed, 1])
    rows = np.arange(members.shape[0])
    labelled = np.flatnonzero(np.diff(members.indptr))
    observed = areas(members)
    matched = np.zeros(len(matrices), int)
    for _ in range(_SHUFFLES):
        rows[labelled] = rng.permutation(labelled)
        matched += areas(members[rows]).max() >= observed - 1e-12
        if matched.min() > _ALLOWED:
            break
    return matched <= _ALLOWED
