"""The ground costs under which the earth mover's distance has a formula, and needs no solver.

Under a ``Tree``, the cost is the length of the path between two nodes. Ordered bins are a tree too,
and ``Chains`` is the same formula for sparse rows on a deep tree. Under a ``SquaredLine``, the cost
is the squared gap between two points of a line. ``recognise`` finds either in a matrix.
"""

import dataclasses
import functools
from typing import Self

import numpy as np
from scipy import sparse

from bayesda._base.limits import check_memory
from bayesda._base.threads import spans
from bayesda._tables.histograms import DOUBLE_NOISE, Matrix
from bayesda._transport.cost import ROUNDING, WALL, CheckedCost
from bayesda._transport.formula import Encoded, Formula, joined

# The earth mover's distance on a tree, which microbiologists call weighted UniFrac.
#
# All the mass that enters or leaves a subtree has to cross the edge above it. So, if an edge e has
# the length wₑ, and a histogram has the mass aₑ below it,
#
#     EMD(a, b) = Σₑ wₑ |aₑ − bₑ|
#
# (Evans and Matsen, 2012). Numba is imported where it is used, so that a file opens without it.

#: Rows are encoded into buffers of about this many entries.
_BUFFER = 2**22
#: A row has about this many entries in each of the runs of edges that ``tile`` takes at a time.
_ENTRIES_IN_RUN = 96
_NO_BINS = np.zeros(0, np.int32)


@dataclasses.dataclass(frozen=True, eq=False)
class Tree(Formula):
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
        from bayesda._transport.formula_kernels import add_ancestors

        sums = np.array(values, float)
        add_ancestors(self.parents, sums)
        return sums

    @functools.cached_property
    def depths(self) -> np.ndarray:
        """Each node's distance from the root."""
        return self.path_sums(self.lengths)

    def subtree_sums(self, values: np.ndarray) -> np.ndarray:
        """Add up a value for each bin, over each node's subtree."""
        from bayesda._transport.formula_kernels import add_descendants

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
        from bayesda._transport import formula_kernels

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
            filled = formula_kernels.encode(*tree, starts[done:], bins, amounts, *scratch, out)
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
        from bayesda._transport.formula_kernels import PANEL, Workspace, solve_tile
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
        from bayesda._transport.formula_kernels import solve_pairs

        out = np.empty(a.size)
        solve_pairs(a, b, out)
        return out

    def moves(self, a: np.ndarray, b: np.ndarray) -> sparse.csr_array:
        """Match each surplus with a deficit as far from the root as they can meet."""
        from bayesda._transport.formula_kernels import match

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


# The distance on a deep tree or a long line, for rows that hold few of its bins.
#
# ``Tree`` lists every edge between a row's bins and the root, and on a long line that is most of
# them. Here the tree is cut into *chains*, each of which goes down to the child with the most bins
# (Sleator and Tarjan, 1983). The way to the root then meets at most log₂ N chains, and a line is
# two. A row lists only the nodes at which its mass enters a chain. Between two such nodes the mass
# below an edge does not change, so Σₑ wₑ |aₑ − bₑ| is one merge of the two rows' lists.


@dataclasses.dataclass(frozen=True, eq=False)
class Chains(Formula):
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
        from bayesda._transport.formula_kernels import solve_chain_tile

        out = np.zeros((a.size, b.size))
        solve_chain_tile(self.tops, self.heights, a, b, upper, out)
        return out

    def diagonal(self, a: Encoded, b: Encoded) -> np.ndarray:
        """Return the distance from each row of ``a`` to the matching row of ``b``."""
        from bayesda._transport.formula_kernels import solve_chain_pairs

        out = np.empty(a.size)
        solve_chain_pairs(self.tops, self.heights, a, b, out)
        return out


# The earth mover's distance on a line, where a move costs the square of its length.
#
# No two moves of an optimal plan cross. So, if Q is a histogram's quantile function,
#
#     EMD(a, b) = ∫₀¹ (Qₐ(t) − Q_b(t))² dt,
#
# which is the square of the Wasserstein distance W₂. Both functions are steps, so the integral is
# one merge of the two rows' cumulative masses.


@dataclasses.dataclass(frozen=True, eq=False)
class SquaredLine(Formula):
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
        from bayesda._transport.formula_kernels import accumulate_on_line

        cells = sparse.csr_array(masses[:, self.order])
        cells.sort_indices()
        starts = cells.indptr.astype(np.int64)
        places, levels = cells.indices.astype(np.int32), np.array(cells.data, float)
        encoded = Encoded(starts[:-1], starts[1:], places, levels, np.empty(cells.shape[0]))
        accumulate_on_line(encoded)
        return encoded

    def tile(self, a: Encoded, b: Encoded, *, upper: bool = False) -> np.ndarray:
        """Return the distances from ``a`` to ``b``."""
        from bayesda._transport.formula_kernels import solve_line_tile

        out = np.zeros((a.size, b.size))
        solve_line_tile(self.points, a, b, upper, out)
        return out

    def diagonal(self, a: Encoded, b: Encoded) -> np.ndarray:
        """Return the distance from each row of ``a`` to the matching row of ``b``."""
        from bayesda._transport.formula_kernels import solve_line_pairs

        out = np.empty(a.size)
        solve_line_pairs(self.points, a, b, out)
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


# Find out, in N² steps, whether a matrix of costs is a line or a tree.

#: With fewer edges than this, even one that is tiny beside the longest makes that one a wall.
_FEW_EDGES = 32


def recognise(cost: CheckedCost, within: float = ROUNDING) -> Tree | SquaredLine | None:
    """Return the tree or line that has these costs, to within a share of the largest, if any.

    A cost with a wall is left to the simplex, which alone does not charge rounding for crossing it.
    """
    matrix = cost.matrix
    if cost.forbids or cost.lowest < 0 or not cost.highest:
        return None
    tolerance = within * cost.highest
    if not cost.symmetric and np.abs(matrix - matrix.T).max() > tolerance:
        return None
    from_end = matrix[matrix[0].argmax()]
    if _is_line(matrix, from_end, 1, tolerance):
        tree = tree_of_line(from_end)
        return None if _has_wall(tree.lengths) else tree
    positions = np.sqrt(from_end)
    if _is_line(matrix, positions, 2, tolerance):
        return None if _has_wall(np.diff(np.sort(positions)) ** 2) else SquaredLine(positions)
    if len(matrix) <= 3:  # Any metric on three bins is a tree, and gains nothing by it.
        return None
    found = _as_tree(matrix, tolerance)
    return None if found is None or _has_wall(found.lengths) else found


def _is_line(matrix: np.ndarray, positions: np.ndarray, power: int, tolerance: float) -> bool:
    """Return whether each cost is a power of the gap between two positions."""
    for rows in spans(len(matrix), 2**16 // len(matrix)):
        gaps = np.abs(positions[rows, None] - positions) ** power
        if np.abs(gaps - matrix[rows]).max() > tolerance:
            return False
    return True


def _as_tree(matrix: np.ndarray, tolerance: float) -> Tree | None:
    """Put the bins in the order of a walk round the tree, and check each row against that.

    Let bin 0 be the root. The paths to bins i and j then part at the depth (d₀ᵢ + d₀ⱼ − dᵢⱼ) / 2. A
    walk that always goes on to the bin whose path parts deepest finishes each subtree before it
    leaves. So any two bins part at the least of the depths between them in the walk.
    """
    count = len(matrix)
    depths = matrix[0]
    order = np.zeros(count, np.int64)
    forks = np.zeros(count - 1)
    # For each bin that has been reached, the depth at which it parts from the latest one.
    expected = np.full(count, np.inf)
    is_reached = np.zeros(count, bool)
    for position in range(count):
        current = order[position]
        is_reached[current] = True
        expected[current] = depths[current]
        parting = (depths[current] + depths - matrix[current]) / 2
        if np.abs(parting - expected)[is_reached].max() > tolerance / 2:
            return None
        if position < count - 1:
            following = np.where(is_reached, -np.inf, parting).argmax()
            order[position + 1], forks[position] = following, parting[following]
            if forks[position] > min(depths[current], depths[following]) + tolerance / 2:
                return None
            np.minimum(expected, forks[position], out=expected)
    return _joined_at(order, depths, forks, tolerance)


def _joined_at(order: np.ndarray, depths: np.ndarray, forks: np.ndarray, tolerance: float) -> Tree:
    """Build the tree that has its bins in this order, and these forks between neighbours."""
    node_depths: list[float] = []
    parents = np.full(2 * len(order) - 1, 2 * len(order) - 2)
    nodes = np.empty(len(order), np.int64)
    # The finished subtrees, each with the depth at which it is to be joined to the next.
    waiting: list[tuple[int, float]] = []
    for bin, fork in zip(order.tolist(), [*forks.tolist(), -np.inf], strict=True):
        nodes[bin] = subtree = len(node_depths)
        node_depths.append(depths[bin])
        while waiting and waiting[-1][1] >= fork:
            left, depth = waiting.pop()
            parents[left] = parents[subtree] = len(node_depths)
            subtree = len(node_depths)
            node_depths.append(depth)
        waiting.append((subtree, fork))
    lengths = np.array(node_depths) - np.take(node_depths, parents)
    return as_tree(parents, np.where(lengths > tolerance / 100, lengths, 0), nodes)


def _has_wall(lengths: np.ndarray) -> bool:
    """Return whether the longest edge dwarfs the usual ones. A phylogeny has some tiny ones."""
    positive = lengths[lengths > 0]
    usual = positive.min() if len(positive) < _FEW_EDGES else np.median(positive)
    return bool(positive.max() >= WALL / 10 * usual)
