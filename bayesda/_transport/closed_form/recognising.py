"""Find out, in N² steps, whether a matrix of costs is a line or a tree."""

import numpy as np

from bayesda._base.threads import spans
from bayesda._transport.closed_form.squared_line import SquaredLine
from bayesda._transport.closed_form.tree import Tree, as_tree, tree_of_line
from bayesda._transport.cost import ROUNDING, WALL, CheckedCost

#: With fewer edges than this, even one that is tiny beside the longest makes that one a wall.
_FEW_EDGES = 32


def recognise(cost: CheckedCost, within: float = ROUNDING) -> Tree | SquaredLine | None:
    """Return the closed form that has these costs, to within a share of the largest, if any.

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
