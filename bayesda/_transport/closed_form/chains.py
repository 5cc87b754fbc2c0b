"""The distance on a deep tree or a long line, for rows that hold few of its bins.

``Tree`` lists every edge between a row's bins and the root, and on a long line that is most of
them. Here the tree is cut into *chains*, each of which goes down to the child with the most bins
(Sleator and Tarjan, 1983). The way to the root then meets at most log₂ N chains, and a line is two.
A row lists only the nodes at which its mass enters a chain. Between two such nodes the mass below
an edge does not change, so Σₑ wₑ |aₑ − bₑ| is one merge of the two rows' lists.
"""

import dataclasses
from typing import Self

import numpy as np
from scipy import sparse

from bayesda._tables.histograms import Matrix
from bayesda._transport.closed_form.form import ClosedForm, Encoded
from bayesda._transport.closed_form.tree import Tree, as_tree


@dataclasses.dataclass(frozen=True, eq=False)
class Chains(ClosedForm):
    """A tree whose nodes are numbered chain by chain, and upwards within each chain."""

    tree: Tree
    #: Each node's number in ``tree``.
    order: np.ndarray
    #: Each node's chain, as the number of that chain's top node.
    tops: np.ndarray
    #: Each node's distance from the node that its chain hangs from.
    heights: np.ndarray
    #: The tree in which each node hangs straight from there, on an edge of length 1.
    shortcuts: Tree

    description = Tree.description

    @classmethod
    def of(cls, tree: Tree) -> Self:
        """Cut a tree into chains."""
        nodes = np.arange(len(tree.parents))
        by_size = np.lexsort((tree.bins_below[:-1], tree.parents[:-1]))
        heaviest = by_size[np.diff(tree.parents[by_size], append=-1) != 0]
        tops = nodes.copy()
        tops[heaviest] = tree.parents[heaviest]
        while (tops != tops[tops]).any():
            tops = tops[tops]
        order = np.argsort(tops, kind="stable")
        number = np.argsort(order)
        above = tree.parents[tops[order]]
        shortcuts = as_tree(number[above], nodes < nodes[-1], number[tree.nodes])
        heights = tree.depths[order] - tree.depths[above]
        return cls(tree, order, number[tops[order]], heights, shortcuts)

    def __len__(self) -> int:
        return len(self.tree)

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the lengths of the paths between some bins."""
        return self.tree.between(i, j)

    def moves(self, a: np.ndarray, b: np.ndarray) -> sparse.csr_array:
        """Return the tree's optimal plan."""
        return self.tree.moves(a, b)

    def encode(self, masses: Matrix) -> Encoded:
        """List the mass that enters a chain at each node, from its own bin or from other chains."""
        return self.shortcuts.encode(masses)

    def tile(self, a: Encoded, b: Encoded, *, upper: bool = False) -> np.ndarray:
        """Return the distances from ``a`` to ``b``."""
        from bayesda._transport.closed_form.chain_kernels import solve_tile

        out = np.zeros((a.size, b.size))
        solve_tile(self.tops, self.heights, a, b, upper, out)
        return out

    def diagonal(self, a: Encoded, b: Encoded) -> np.ndarray:
        """Return the distance from each row of ``a`` to the matching row of ``b``."""
        from bayesda._transport.closed_form.chain_kernels import solve_pairs

        out = np.empty(a.size)
        solve_pairs(self.tops, self.heights, a, b, out)
        return out
