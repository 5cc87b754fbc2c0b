"""The cost of moving mass from one bin to another: one interface, with two forms.

``CostMatrix`` holds every entry. ``Coordinates`` holds a point for each bin, and works out an
entry when it is needed, so it can have far more bins. Nothing else asks which form it has.
"""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from typing import Self

import numpy as np
from scipy import sparse

from bayesda._base.limits import MAX_BINS, check_memory
from bayesda._base.progress import track
from bayesda._base.threads import spans
from bayesda._mixture.ground_cost import AboveOne, cost_of, shortest_paths
from bayesda._mixture.parameters import from_pairs, is_flat, pairs, position
from bayesda._study.ordination import principal_coordinates
from bayesda._transport.cost import CheckedCost, check_cost, from_points, is_hollow

Arrays = Mapping[str, np.ndarray]

_MOST_AXES, _KEPT = 128, 0.99  # of a matrix's principal coordinates, and of their variance
_MOST_SHOWN = 100  # bins of a wide fit
_MOST_POTENTIALS = 64
_LARGEST_BOUND = 1e15  # a search keeps its bounds, and their squares, in single precision
_BLOCK_CELLS = 2**21


class GroundCost(abc.ABC):
    """A cost between N bins. ``i``, ``j`` and ``bins`` are arrays of their numbers."""

    #: Which bins a fit saw mass in. It sets the others far away. ``None`` means all.
    used: np.ndarray | None

    # Entries.

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The cost from each bin of ``i`` to the matching one of ``j``."""

    @abc.abstractmethod
    def among(self, bins: np.ndarray) -> np.ndarray:
        """The matrix of costs among some bins."""

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        """All N × N costs, read-only."""
        return _frozen(self.among(np.arange(len(self))))

    # Transport, search and vectors.

    @functools.cached_property
    @abc.abstractmethod
    def checked(self) -> CheckedCost:
        """As the CPU's simplex takes it."""

    @functools.cached_property
    def checked_matrix(self) -> CheckedCost:
        """As the JAX solvers take it."""
        return self.checked

    def moves(self, a: np.ndarray, b: np.ndarray, noise: float = 0.0) -> sparse.csr_array:
        """An optimal plan between two histograms, less the mass that stays where it is for free."""
        from bayesda._transport.simplex.pairs import moves

        return moves(a, b, self.checked.for_rows(noise))

    @abc.abstractmethod
    def lower_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """For a search: 1-Lipschitz potentials, one a column, and a metric matrix or an empty one.

        Both are for a metric that is nowhere above the cost, less its least entry if negative.
        """

    @functools.cached_property
    @abc.abstractmethod
    def embedding(self) -> np.ndarray:
        """A row for each bin, whose Euclidean distances follow the cost."""

    def check_dissimilarity(self, use: str) -> None:
        """Refuse a cost under which distances could not be laid out in a space, and say why."""

    @abc.abstractmethod
    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """For a file, where a matrix has this name. ``read_cost`` is the inverse."""

    # What a fit needs: the affinities λ behind the cost, and draws of them.

    def affinity_between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """``between``, for λ."""
        return np.exp(-self.between(i, j))

    def affinity_among(self, bins: np.ndarray) -> np.ndarray:
        """``among``, for λ."""
        return np.exp(-self.among(bins))

    @functools.cached_property
    def affinity(self) -> np.ndarray:
        """Λ, read-only."""
        return _frozen(self.affinity_among(np.arange(len(self))))

    @property
    @abc.abstractmethod
    def is_flat(self) -> bool:
        """Whether all used bins are equally far apart."""

    @property
    def tested(self) -> np.ndarray:
        """The bins whose pairs are tested."""
        return np.arange(len(self))

    @property
    def shown(self) -> np.ndarray:
        """The bins that pictures and ArviZ get."""
        return self.tested

    def candidates(self, top: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of bins, in no order, among which are the ``top`` closest, or all."""
        return pairs(len(self))

    def build(self) -> None:
        """Do now any slow work that would otherwise wait for the first use."""

    @abc.abstractmethod
    def fitted_arrays(self) -> dict[str, np.ndarray]:
        """What a model's file holds beside ``arrays``."""

    @abc.abstractmethod
    def as_draw(self) -> dict[str, np.ndarray]:
        """The little that a resample has to keep."""

    @abc.abstractmethod
    def from_draw(self, draw: Arrays) -> Self:
        """The inverse of ``as_draw``."""

    def affinity_draws(self, draws: Arrays, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Some pairs' λ in each draw. The axes are (chain, draw, pair)."""
        shape = next(iter(draws.values())).shape[:2]
        each = (self.from_draw({k: x[at] for k, x in draws.items()}) for at in np.ndindex(shape))
        return np.reshape([cost.affinity_between(i, j) for cost in each], (*shape, len(i)))

    def with_typical(self, bins: np.ndarray) -> Self:
        """Bring some unused bins, given as a mask, as close as a bin that goes with no other.

        A matrix stays as it is, since its resamples spread nearly as fresh fits do.
        """
        return self


@dataclasses.dataclass(frozen=True, eq=False)
class CostMatrix(GroundCost):
    """A matrix that was given or, if not, the one that follows from a fitted Λ."""

    given: np.ndarray | None
    closed: bool = False  # it is known to be a metric, or is to be closed under shortest paths
    used: np.ndarray | None = None
    fitted: np.ndarray | None = None
    above_one: AboveOne = "rescale"

    def __len__(self) -> int:
        return len(self.affinity if self.given is None else self.given)

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.asarray(self.matrix[i, j])

    def among(self, bins: np.ndarray) -> np.ndarray:
        return self.matrix[np.ix_(bins, bins)]

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        if self.given is not None:
            return _frozen(self.given)
        return _frozen(cost_of(self.affinity, self.above_one, self.closed))

    @functools.cached_property
    def checked(self) -> CheckedCost:
        return check_cost(self.matrix, metric=self.closed or None)

    def lower_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        cost, floor = self.checked, min(self.checked.lowest, 0)
        below = np.minimum(cost.matrix, cost.matrix.T) - floor
        below = np.minimum(below, min(cost.highest - floor, _LARGEST_BOUND))
        np.fill_diagonal(below, 0)
        metric = below if cost.metric and cost.symmetric else shortest_paths(below)
        return metric, metric

    @functools.cached_property
    def embedding(self) -> np.ndarray:
        self.check_dissimilarity("embed")
        # Unused bins would take up nearly all the variance, so they are left at the origin.
        used = np.arange(len(self)) if self.used is None else np.flatnonzero(self.used)
        points, shares = principal_coordinates(self.among(used), _MOST_AXES)
        kept = points[:, : np.searchsorted(np.cumsum(shares), _KEPT) + 1]
        full = np.zeros((len(self), kept.shape[1]))
        full[used] = kept
        return full

    def check_dissimilarity(self, use: str) -> None:
        matrix = self.matrix
        if (
            is_hollow(matrix)
            and np.isfinite(matrix).all()
            and np.allclose(matrix, matrix.T, 1e-12, 0)
        ):
            return
        faults = {
            "is infinite": np.isinf(matrix),
            "is negative": matrix < 0,
            "is on the diagonal, and not zero": np.diag(matrix.diagonal() != 0),
            "differs from its mirror image": ~np.isclose(matrix, matrix.T, 1e-12, 0),
        }
        fault, cells = next(x for x in faults.items() if x[1].any())
        raise ValueError(
            f"{use} needs a cost that is symmetric, finite and not negative, with a zero diagonal, "
            f"but cost{np.argwhere(cells)[0].tolist()} {fault}"
        )

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return {name: self.matrix}

    def affinity_between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.asarray(self.affinity[i, j])

    def affinity_among(self, bins: np.ndarray) -> np.ndarray:
        return self.affinity[np.ix_(bins, bins)]

    @functools.cached_property
    def affinity(self) -> np.ndarray:
        return _frozen(np.exp(-self.matrix) if self.fitted is None else self.fitted)

    @property
    def is_flat(self) -> bool:
        return is_flat(self.affinity)

    def build(self) -> None:
        self.matrix  # noqa: B018  (it is cached)

    def fitted_arrays(self) -> dict[str, np.ndarray]:
        return {"affinity": self.affinity}

    def as_draw(self) -> dict[str, np.ndarray]:
        return {"affinity": self.affinity[pairs(len(self))]}

    def from_draw(self, draw: Arrays) -> Self:
        return dataclasses.replace(self, given=None, fitted=from_pairs(draw["affinity"]))

    def affinity_draws(self, draws: Arrays, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return draws["affinity"][..., position(i, j, len(self))]


@dataclasses.dataclass(frozen=True, eq=False)
class Coordinates(GroundCost):
    """cost(i, j)² = |xᵢ − xⱼ|² + sᵢ + sⱼ for two different bins, so the cost is a metric.

    Bin i has the point xᵢ. A fit also moves it a distance √sᵢ along an axis that no other bin
    shares, so that no two bins coincide. For a user's points every sᵢ is zero.
    """

    table: np.ndarray  # a row for each bin: sᵢ, then xᵢ
    used: np.ndarray | None = None
    common: np.ndarray | None = None  # of a fit: the bins that most rows hold, commonest first

    @property
    def points(self) -> np.ndarray:
        """The xᵢ. No two are further apart than their cost."""
        return self.table[:, 1:]

    def __len__(self) -> int:
        return len(self.table)

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        squares = self.table[i, 0].astype(float) + self.table[j, 0]
        for axis in self.points.T:
            squares += (axis[i] - axis[j]) ** 2
        return np.asarray(np.sqrt(squares) * (i != j))

    def among(self, bins: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        size = len(bins)
        check_memory(
            24 * size**2,
            f"A matrix of {size:,} × {size:,} bins",
            "Exact distances on a CPU, search, embed and pairs(top=) need no matrix",
        )
        table = self.table[bins].astype(float)
        squares = table[:, 0] + table[:, :1]
        if table.shape[1] > 1:
            squares += cdist(table[:, 1:], table[:, 1:], "sqeuclidean")
        np.fill_diagonal(squares, 0)
        return np.asarray(np.sqrt(squares, out=squares))

    @functools.cached_property
    def checked(self) -> CheckedCost:
        return from_points(self.table)

    @functools.cached_property
    def checked_matrix(self) -> CheckedCost:
        if len(self) > MAX_BINS:
            raise ValueError(
                f"the JAX solvers need the cost's matrix, and {len(self):,} bins is past its limit "
                f"of {MAX_BINS:,}. Use the exact solver on the CPU, outside jit, or use embed"
            )
        return check_cost(self.matrix, metric=True)

    def lower_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        axes = self.points[:, :_MOST_POTENTIALS] if self.points.size else np.zeros((len(self), 1))
        return np.clip(axes - axes.mean(axis=0), -_LARGEST_BOUND, _LARGEST_BOUND), np.zeros((0, 0))

    @functools.cached_property
    def embedding(self) -> np.ndarray:
        return np.ascontiguousarray(self.points)

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return {"places": self.table}

    @property
    def is_flat(self) -> bool:
        return not self.points.size

    @property
    def tested(self) -> np.ndarray:
        return np.arange(len(self)) if self.common is None else self.common

    @property
    def shown(self) -> np.ndarray:
        return self.tested[:_MOST_SHOWN]

    def candidates(self, top: int | None) -> tuple[np.ndarray, np.ndarray]:
        if top is not None:
            return self._closest(top)
        count = len(self) * (len(self) - 1) // 2
        check_memory(100 * count, f"Listing {count:,} pairs", "Pass top=, or max_q=")
        return pairs(len(self))

    def fitted_arrays(self) -> dict[str, np.ndarray]:
        return {"common": self.tested}

    def as_draw(self) -> dict[str, np.ndarray]:
        return {"places": self.table.astype(np.float32)}

    def from_draw(self, draw: Arrays) -> Self:
        return dataclasses.replace(self, table=draw["places"].astype(float))

    def with_typical(self, bins: np.ndarray) -> Self:
        held, table = np.asarray(self.used), self.table.copy()
        table[bins, 0] = np.mean(table[held, 0] + np.sum(table[held, 1:] ** 2, axis=1))
        return dataclasses.replace(self, table=table, used=held | bins)

    def _closest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Squared costs are one matrix product, which is taken a block of bins at a time."""
        lengths = self.table[:, 0] + np.sum(self.points**2, axis=1)
        ones = np.ones(len(self))
        left = np.column_stack([-2 * self.points, lengths, ones])
        right = np.column_stack([self.points, ones, lengths])
        best, limit = np.zeros((3, 0)), np.inf
        with track("Closest pairs", len(self)) as advance:
            for rows in spans(len(self), _BLOCK_CELLS // len(self)):
                squares = left[rows] @ right[rows.start :].T
                i, j = np.divmod(np.flatnonzero(squares < limit), squares.shape[1])
                found = np.array([squares[i, j], i + rows.start, j + rows.start])[:, i < j]
                best = np.hstack([best, found])
                if best.shape[1] > count:
                    best = best[:, np.argpartition(best[0], count)[:count]]
                    limit = best[0].max(initial=0)
                advance(rows.stop - rows.start)
        return best[1].astype(int), best[2].astype(int)


def read_cost(
    arrays: Arrays, name: str, bins: int, *, closed: bool, above_one: AboveOne = "rescale"
) -> GroundCost | None:
    """The cost in a file's arrays, or ``None`` if it does not have so many bins."""
    used = arrays.get("used")
    if "places" in arrays:
        cost = Coordinates(arrays["places"], used, arrays.get("common"))
        return cost if cost.table.ndim == 2 and len(cost) == bins else None
    given, fitted = arrays[name], arrays.get("affinity")
    fits = given.shape == (bins, bins) and (fitted is None or fitted.shape == given.shape)
    return CostMatrix(given, closed, used, fitted, above_one) if fits else None


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
