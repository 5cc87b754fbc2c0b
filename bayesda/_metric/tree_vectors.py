"""Vectors for rows on a tree or a line, whose Euclidean distances follow the exact ones.

The exact distance is Σₑ wₑ |aₑ − bₑ|, over the mass below each edge. A vector has the entry
√wₑ f(aₑ) for each edge, so that its squared distance is Σₑ wₑ (f(aₑ) − f(bₑ))². With f(a) = a, the
many small differences of sparse rows would be squared away. So f is a power below 1, from both
ends, since it is arbitrary which side of an edge is below it.

A large tree has too many edges for a vector. The most telling ones keep an entry each, and the
others share entries, with random signs, which keeps squared distances on average (Charikar, Chen
and Farach-Colton, 2002). Last, the vectors are rotated so that their leading entries vary most.
"""

import dataclasses
from typing import Self

import numpy as np
from scipy import sparse

from bayesda._tables.histograms import Matrix
from bayesda._transport.closed_form.chains import Chains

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
        from bayesda._transport.closed_form.chain_kernels import accumulate, add_runs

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
