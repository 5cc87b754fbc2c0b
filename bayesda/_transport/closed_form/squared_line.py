"""The earth mover's distance on a line, where a move costs the square of its length.

No two moves of an optimal plan cross. So, if Q is a histogram's quantile function,

    EMD(a, b) = ∫₀¹ (Qₐ(t) − Q_b(t))² dt,

which is the square of the Wasserstein distance W₂. Both functions are steps, so the integral is one
merge of the two rows' cumulative masses.
"""

import dataclasses
import functools

import numpy as np
from scipy import sparse

from bayesda._tables.histograms import Matrix
from bayesda._transport.closed_form.form import ClosedForm, Encoded
from bayesda._transport.closed_form.tree import plan_of


@dataclasses.dataclass(frozen=True, eq=False)
class SquaredLine(ClosedForm):
    """Points of a line, under the cost (xᵢ − xⱼ)²."""

    #: Each bin's point, in any order.
    positions: np.ndarray

    description = "a line, squared"

    def __len__(self) -> int:
        return len(self.positions)

    @functools.cached_property
    def order(self) -> np.ndarray:
        """The bins from left to right."""
        return np.argsort(self.positions, kind="stable").astype(np.int32)

    @functools.cached_property
    def points(self) -> np.ndarray:
        """The positions from left to right."""
        return self.positions[self.order]

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the squared gaps between some bins."""
        return np.asarray((self.positions[i] - self.positions[j]) ** 2)

    def encode(self, masses: Matrix) -> Encoded:
        """List each row's cumulative mass at the points that it holds. The last is exactly 1."""
        from bayesda._transport.closed_form.line_kernels import accumulate

        cells = sparse.csr_array(masses[:, self.order])
        cells.sort_indices()
        starts = cells.indptr.astype(np.int64)
        places, levels = cells.indices.astype(np.int32), np.array(cells.data, float)
        encoded = Encoded(starts[:-1], starts[1:], places, levels, np.empty(cells.shape[0]))
        accumulate(encoded)
        return encoded

    def tile(self, a: Encoded, b: Encoded, *, upper: bool = False) -> np.ndarray:
        """Return the distances from ``a`` to ``b``."""
        from bayesda._transport.closed_form.line_kernels import solve_tile

        out = np.zeros((a.size, b.size))
        solve_tile(self.points, a, b, upper, out)
        return out

    def diagonal(self, a: Encoded, b: Encoded) -> np.ndarray:
        """Return the distance from each row of ``a`` to the matching row of ``b``."""
        from bayesda._transport.closed_form.line_kernels import solve_pairs

        out = np.empty(a.size)
        solve_pairs(self.points, a, b, out)
        return out

    def moves(self, a: np.ndarray, b: np.ndarray) -> sparse.csr_array:
        """Send each quantile of ``a`` to the same quantile of ``b``."""
        rows = self.encode(np.array([a, b]))
        levels = np.unique(rows.values)
        ends = []
        for start, stop in zip(rows.starts, rows.stops, strict=True):
            entries = start + np.searchsorted(rows.values[start:stop], levels)
            ends.append(self.order[rows.places[entries]])
        return plan_of(ends[0], ends[1], np.diff(levels, prepend=0), len(self))
