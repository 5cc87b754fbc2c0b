"""The earth mover's distance on a tree, which microbiologists call weighted UniFrac.

All the mass that enters or leaves a subtree has to cross the edge above it. So, if an edge e has
the length wₑ, and a histogram has the mass aₑ below it,

    EMD(a, b) = Σₑ wₑ |aₑ − bₑ|

(Evans and Matsen, 2012). Numba is imported where it is used, so that a file opens without it.
"""

import dataclasses
import functools

import numpy as np
from scipy import sparse

from bayesda._base.limits import check_memory
from bayesda._tables.histograms import DOUBLE_NOISE, Matrix
from bayesda._transport.closed_form.form import ClosedForm, Encoded, joined

#: Rows are encoded into buffers of about this many entries.
_BUFFER = 2**22
#: A row has about this many entries in each of the runs of edges that ``tile`` takes at a time.
_ENTRIES_IN_RUN = 96
_NO_BINS = np.zeros(0, np.int32)


@dataclasses.dataclass(frozen=True, eq=False)
class Tree(ClosedForm):
    """A tree whose nodes are numbered in postorder.

    So the root is the last node, and a subtree is a run of numbers that ends with its own root. An
    edge is known by the node below it.
    """

    #: Each node's parent. The root is its own.
    parents: np.ndarray
    #: The length of the edge above each node. The root's is zero.
    lengths: np.ndarray
    #: Each bin's node. No two bins share one.
    nodes: np.ndarray

    description = "a tree"

    def __len__(self) -> int:
        return len(self.nodes)

    def is_sound(self) -> bool:
        """Return whether the kernels would stay inside these arrays, which they do not check."""
        count = len(self.parents)
        return bool(
            self.parents.shape == self.lengths.shape == (count,)
            and self.nodes.ndim == 1
            and len(np.unique(self.nodes)) == len(self.nodes) > 0
            and 0 <= self.nodes.min() <= self.nodes.max() < count
            and (self.parents[:-1] > np.arange(count - 1)).all()
            and self.parents.max() == self.parents[-1] == count - 1
        )

    def path_sums(self, values: np.ndarray) -> np.ndarray:
        """Add up a value for each edge, along the path from the root to each node."""
        from bayesda._transport.closed_form.tree_kernels import add_ancestors

        sums = np.array(values, float)
        add_ancestors(self.parents, sums)
        return sums

    @functools.cached_property
    def depths(self) -> np.ndarray:
        """Each node's distance from the root."""
        return self.path_sums(self.lengths)

    def subtree_sums(self, values: np.ndarray) -> np.ndarray:
        """Add up a value for each bin, over each node's subtree."""
        from bayesda._transport.closed_form.tree_kernels import add_descendants

        sums = np.zeros(len(self.parents))
        sums[self.nodes] = values
        add_descendants(self.parents, sums)
        return sums

    @functools.cached_property
    def bins_below(self) -> np.ndarray:
        """The number of bins in each node's subtree."""
        return self.subtree_sums(np.ones(len(self))).astype(np.int64)

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the lengths of the paths between some bins.

        In postorder, the nodes from u up to just before v all lie below the two's last common
        ancestor, and one of them is its child. So that ancestor's depth is a minimum over a range,
        which two overlapping windows of a power of two cover.
        """
        u, v = self.nodes[i], self.nodes[j]
        ends = np.union1d(u, v)
        u_rank, v_rank = np.searchsorted(ends, u), np.searchsorted(ends, v)
        first, last = np.minimum(u_rank, v_rank), np.maximum(u_rank, v_rank)
        windows = [np.minimum.reduceat(self.depths[self.parents], ends)]
        while 2 ** len(windows) < len(ends):
            shifted = np.roll(windows[-1], -(2 ** (len(windows) - 1)))
            windows.append(np.minimum(windows[-1], shifted))
        level = np.frexp(np.maximum(last - first, 1))[1] - 1
        least = np.array(windows)
        ancestor = np.minimum(least[level, first], least[level, last - 2**level])
        return np.where(u == v, 0.0, (self.depths[u] - ancestor) + (self.depths[v] - ancestor))

    def encode(self, masses: Matrix) -> Encoded:
        """List wₑ aₑ for each row, over the edges at which that is not zero."""
        from bayesda._transport.closed_form import tree_kernels

        rows, count = masses.shape[0], len(self.parents)
        if isinstance(masses, np.ndarray):
            cells = np.arange(rows + 1) * len(self), _NO_BINS, masses.ravel()
        else:
            cells = masses.indptr.astype(np.int64), masses.indices.astype(np.int32), masses.data
        starts, bins, amounts = cells[0], cells[1], np.require(cells[2], float, ["C", "W"])
        scratch = np.zeros(count), np.zeros(count // 64 + 1, np.int64)
        room = min(rows * count, _BUFFER + count)
        tree = self.parents, self.lengths, self.nodes
        parts: list[Encoded] = []
        done = 0
        while done < rows:
            if parts:
                left = 12 * (rows - done) * len(parts[-1].values) / parts[-1].size
                check_memory(2 * left, f"Placing {rows:,} rows on the tree", "Use fewer at a time")
            out = Encoded(
                starts=np.empty(rows - done, np.int64),
                stops=np.empty(rows - done, np.int64),
                places=np.empty(room, np.int32),
                values=np.empty(room),
                totals=np.empty(rows - done),
            )
            filled = tree_kernels.encode(*tree, starts[done:], bins, amounts, *scratch, out)
            entries = out.stops[filled - 1]
            # A view would keep the whole buffer, which is a waste if most of it is empty.
            places, values = (
                x[:entries] if 2 * entries > room else x[:entries].copy()
                for x in (out.places, out.values)
            )
            out = out._replace(places=places, values=values)
            parts.append(out.take(slice(filled)))
            done += filled
        return joined(parts)

    def tile(self, a: Encoded, b: Encoded, *, upper: bool = False) -> np.ndarray:
        """Return the distances from ``a`` to ``b``, which must not be empty."""
        from bayesda._transport.closed_form.tree_kernels import PANEL, Workspace, solve_tile
        from bayesda._transport.simplex.workspace import aligned_zeros

        count = len(self.parents)
        density = (a.stops - a.starts).mean() / count
        run = int(min(_ENTRIES_IN_RUN / max(density, 1e-9), count))
        most_slots = min(run, PANEL * (b.stops - b.starts).max()) + 1
        workspace = Workspace(
            slots=np.zeros(count, np.int32),
            edges=np.empty(most_slots, np.int32),
            panel=aligned_zeros((most_slots * PANEL,), np.float64),
            overlaps=aligned_zeros((a.size * PANEL,), np.float64),
            a_next=np.empty(a.size, np.int64),
            b_next=np.empty(PANEL, np.int64),
        )
        out = np.zeros((a.size, b.size))
        solve_tile(workspace, a, b, run, upper, out)
        return out

    def diagonal(self, a: Encoded, b: Encoded) -> np.ndarray:
        """Return the distance from each row of ``a`` to the matching row of ``b``."""
        from bayesda._transport.closed_form.tree_kernels import solve_pairs

        out = np.empty(a.size)
        solve_pairs(a, b, out)
        return out

    def moves(self, a: np.ndarray, b: np.ndarray) -> sparse.csr_array:
        """Match each surplus with a deficit as far from the root as they can meet."""
        from bayesda._transport.closed_form.tree_kernels import match

        excess = np.zeros(len(self.parents))
        excess[self.nodes] = a - b
        bin_at = np.zeros(len(self.parents), np.int64)
        bin_at[self.nodes] = np.arange(len(self))
        ends, masses = np.empty((2, len(self)), np.int64), np.empty(len(self))
        count = match(self.parents, excess, np.empty((3, len(excess)), np.int64), ends, masses)
        sources, targets = bin_at[ends[:, :count]]
        return plan_of(sources, targets, masses[:count], len(self))


@dataclasses.dataclass(frozen=True, eq=False)
class Line(Tree):
    """A tree whose bins are points of a line, under the cost |xᵢ − xⱼ|."""

    #: Each bin's point, in any order.
    positions: np.ndarray

    description = "a line"

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Return the gaps between some bins."""
        return np.asarray(np.abs(self.positions[i] - self.positions[j]))


def as_tree(parents: object, lengths: object, nodes: object) -> Tree:
    """Copy three sequences into a ``Tree``, in the one set of types that the kernels take."""
    return Tree(np.array(parents, np.int32), np.array(lengths, float), np.array(nodes, np.int32))


def tree_of_line(positions: np.ndarray) -> Line:
    """Join the points of a line into a tree.

    The root is the median point. If it were at an end, and that end were far from the rest, nearly
    all the mass would lie below a long edge, and its rounding would swamp the short ones.
    """
    order = np.argsort(positions, kind="stable")
    middle, root = len(order) // 2, len(order) - 1
    bins = np.concatenate([order[:middle], order[:middle:-1], order[middle : middle + 1]])
    parents = np.minimum(np.arange(len(bins)) + 1, root)
    parents[middle - 1] = root
    lengths = np.abs(positions[bins] - positions[bins[parents]])
    return Line(parents.astype(np.int32), lengths, np.argsort(bins).astype(np.int32), positions)


def plan_of(
    sources: np.ndarray, targets: np.ndarray, masses: np.ndarray, bins: int
) -> sparse.csr_array:
    """Gather moves into a plan, without those that stay in a bin or are only rounding."""
    kept = (sources != targets) & (masses > DOUBLE_NOISE)
    return sparse.csr_array((masses[kept], (sources[kept], targets[kept])), (bins, bins))
