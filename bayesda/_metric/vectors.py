"""Vectors that keep a row's shape, on a grid, a tree or a line."""

import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np
from scipy import sparse

from bayesda._base.limits import check_memory
from bayesda._base.threads import spans
from bayesda._study.ordination import principal_coordinates
from bayesda._tables.histograms import Matrix
from bayesda._transport.trees_and_lines import Chains

# Coordinates for the bins of a grid, such that a row's mean point keeps its shape.
#
# If the bins are points of a plane, the mean of those points is only the row's centre of mass. So
# each bin is instead placed such that the *squared* distance between two bins is their distance in
# the plane, or a lower power of that. The distance between two rows' mean points is then the root
# of their energy distance (Székely and Rizzo, 2013), which is zero only if the rows are equal, and
# which ranks rows nearly as the earth mover's distance does.

#: Points in at most this many dimensions count as a grid, however they are spaced.
_FEW_DIMENSIONS = 3
#: A matrix counts as a grid if that many principal coordinates hold this share of its variance.
#: They hold all of it under the Euclidean cost, and about three quarters under L1.
_SHARE_OF_GRID = 0.7
#: The axes are found from at most this many bins, and the others are placed by their costs to them.
_LANDMARKS = 1024
#: The power of the distance in one, two, and three or more dimensions.
_POWERS = (1.0, 0.85, 0.55)
_KEPT_VARIANCE, _MOST_AXES = 0.995, 256


def is_grid(points: np.ndarray) -> bool:
    """Return whether some points have few dimensions, or fill at least half of a lattice."""
    if points.shape[1] <= _FEW_DIMENSIONS:
        return True
    lattice = 1
    for axis in points.T:
        lattice *= len(np.unique(axis))
        if lattice > 2 * len(points):
            return False
    return True


def points_of_grid(cost: np.ndarray) -> np.ndarray | None:
    """Return the bins' points, if a cost is a distance in few dimensions or the square of one."""
    landmarks = _landmarks(len(cost))
    among = cost[np.ix_(landmarks, landmarks)]
    for power, share in ((0.5, 1 - 1e-6), (1.0, _SHARE_OF_GRID)):
        if principal_coordinates(among**power, _FEW_DIMENSIONS)[1].sum() >= share:
            break
    else:
        return None
    return _placed(len(cost), lambda i, j: cost[np.ix_(i, j)] ** (2 * power))


def coordinates(points: np.ndarray) -> np.ndarray:
    """Place each bin so that its squared distances are a power of those between the points.

    The distances are Euclidean even if the cost is L1, under which only a row's margins would be
    kept. The more dimensions there are, the more of the exact distance comes from short moves, to
    which a lower power gives more weight.
    """
    from scipy.spatial.distance import cdist

    sample = points[_landmarks(len(points))]
    spreads = np.linalg.svd(sample - sample.mean(axis=0), compute_uv=False)
    dimensions = int(np.count_nonzero(spreads > 0.7 * spreads[0]))
    power = _POWERS[min(max(dimensions, 1), len(_POWERS)) - 1]
    return _placed(len(points), lambda i, j: cdist(points[i], points[j]) ** power)


def _placed(
    count: int, squares_between: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Place some bins, given the matrix of squared distances between any two sets of them.

    This is landmark multidimensional scaling (de Silva and Tenenbaum, 2004).
    """
    landmarks = _landmarks(count)
    squares = squares_between(landmarks, landmarks)
    if not squares.any():
        return np.zeros((count, 1))
    points, shares = principal_coordinates(np.sqrt(squares), _MOST_AXES)
    points = points[:, : np.searchsorted(np.cumsum(shares), _KEPT_VARIANCE) + 1]
    if len(landmarks) == count:
        return points
    check_memory(8 * count * points.shape[1], "The bins' coordinates", "Use fewer bins")
    to_axes = points / (-2 * np.sum(points**2, axis=0))
    placed = np.empty((count, points.shape[1]))
    for run in spans(count, _LANDMARKS):
        to_landmarks = squares_between(np.arange(run.start, run.stop), landmarks)
        placed[run] = (to_landmarks - squares.mean(axis=0)) @ to_axes
    return placed


def _landmarks(bins: int) -> np.ndarray:
    """Choose some bins, always the same ones. Evenly spaced ones could fall in a few columns."""
    return np.sort(np.random.default_rng(0).permutation(bins)[:_LANDMARKS])


# Vectors for rows on a tree or a line, whose Euclidean distances follow the exact ones.
#
# The exact distance is Σₑ wₑ |aₑ − bₑ|, over the mass below each edge. A vector has the entry √wₑ
# f(aₑ) for each edge, so that its squared distance is Σₑ wₑ (f(aₑ) − f(bₑ))². With f(a) = a, the
# many small differences of sparse rows would be squared away. So f is a power below 1, from both
# ends, since it is arbitrary which side of an edge is below it.
#
# A large tree has too many edges for a vector. The most telling ones keep an entry each, and the
# others share entries, with random signs, which keeps squared distances on average (Charikar, Chen
# and Farach-Colton, 2002). Last, the vectors are rotated so that their leading entries vary most.

_POWER = 2 / 3
_MOST_DIMENSIONS = 1024
#: The rotation is found from this many made-up rows for each dimension, of this many bins each.
_ROWS_A_DIMENSION, _BINS_A_ROW = 2, 4


@dataclasses.dataclass(frozen=True, eq=False)
class Sketch:
    """Where each edge of a tree goes in a vector, before the rotation."""

    chains: Chains
    #: Each edge's entry.
    entries: np.ndarray
    #: Each edge's ±√wₑ.
    factors: np.ndarray
    dimensions: int

    @classmethod
    def of(cls, chains: Chains) -> Self:
        """Choose the entries, from the tree alone, so that no vector depends on other rows."""
        tree = chains.tree
        share = tree.bins_below / len(tree)
        importance = tree.lengths * np.sqrt(share * (1 - share))
        dimensions = min(max(int(np.count_nonzero(importance)), 1), _MOST_DIMENSIONS)
        ranks = np.argsort(np.argsort(-importance, kind="stable"))
        alone = dimensions // 2
        entries = np.where(ranks < alone, ranks, alone + (ranks - alone) % (dimensions - alone))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(ranks))
        return cls(chains, entries, signs * np.sqrt(tree.lengths) * (importance > 0), dimensions)

    def __call__(self, masses: Matrix) -> np.ndarray:
        """Return the rows' vectors, before the rotation."""
        from bayesda._transport.formula_kernels import accumulate, add_runs

        rows, order = self.chains.encode(masses), self.chains.order
        ends = np.empty_like(rows.places)
        accumulate(self.chains.tops, rows, ends)
        rows = rows._replace(values=stretched(rows.values))
        vectors = np.zeros((rows.size, self.dimensions))
        add_runs(rows, ends, self.entries[order], self.factors[order], vectors)
        return vectors

    def rotation(self) -> np.ndarray:
        """Return the principal axes of the vectors of some made-up rows, as columns."""
        count = _ROWS_A_DIMENSION * max(self.dimensions, 128)
        bins = np.random.default_rng(0).integers(len(self.chains), size=count * _BINS_A_ROW)
        rows = np.arange(len(bins)) // _BINS_A_ROW
        shares = np.full(len(bins), 1 / _BINS_A_ROW)
        masses = sparse.csr_array((shares, (rows, bins)), (count, len(self.chains)))
        vectors = self(masses)
        vectors -= vectors.mean(axis=0)
        axes = np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1]
        return np.asarray(axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(len(axes))]))


def stretched(below: np.ndarray) -> np.ndarray:
    """Return f(a) = (aᵖ + 1 − (1 − a)ᵖ) / 2, in NumPy or JAX. It has a finite slope at 0 and 1."""
    xp = below.__array_namespace__()

    def power(x: np.ndarray) -> np.ndarray:
        return xp.where(x <= 0, 0, xp.where(x <= 0, 1, x) ** _POWER)  # type: ignore[no-any-return]

    # A sum of shares may miss 1 by its rounding, which the power would magnify.
    above = xp.where(1 - below < 8 * xp.finfo(below.dtype).eps, 0, 1 - below)
    return (power(below) + 1 - power(above)) / 2
