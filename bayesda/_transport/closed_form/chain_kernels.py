"""The loops of the distance along a tree's chains."""

import numpy as np

from bayesda._kernels.compiling import kernel, step
from bayesda._transport.closed_form.form import Encoded


@kernel
def solve_tile(
    tops: np.ndarray, heights: np.ndarray, a: Encoded, b: Encoded, upper: bool, out: np.ndarray
) -> None:
    """Write the distances from ``a`` to ``b``."""
    for row in range(len(a.starts)):
        for column in range(row if upper else 0, len(b.starts)):
            out[row, column] = _merge(tops, heights, a, row, b, column)


@kernel
def solve_pairs(
    tops: np.ndarray, heights: np.ndarray, a: Encoded, b: Encoded, out: np.ndarray
) -> None:
    """Write the distance between each two matching rows."""
    for row in range(len(out)):
        out[row] = _merge(tops, heights, a, row, b, row)


@step
def _merge(
    tops: np.ndarray, heights: np.ndarray, a: Encoded, row: int, b: Encoded, column: int
) -> float:
    """Carry the difference of two rows up each chain, and return what that costs."""
    i, j = a.starts[row], b.starts[column]
    top, height, excess, cost = -1, 0.0, 0.0, 0.0
    while i < a.stops[row] or j < b.stops[column]:
        ours = a.places[i] if i < a.stops[row] else len(tops)
        theirs = b.places[j] if j < b.stops[column] else len(tops)
        node = min(ours, theirs)
        if tops[node] == top:
            cost += abs(excess) * (height - heights[node])
        else:
            cost += abs(excess) * height
            excess = 0.0
        top, height = tops[node], heights[node]
        excess += (a.values[i] if ours == node else 0.0) - (b.values[j] if theirs == node else 0.0)
        i += ours == node
        j += theirs == node
    return cost + abs(excess) * height


@kernel
def accumulate(tops: np.ndarray, rows: Encoded, ends: np.ndarray) -> None:
    """Turn each entry into the mass below its node, and write the node at which that changes."""
    for row in range(len(rows.starts)):
        for entry in range(rows.starts[row], rows.stops[row]):
            node = rows.places[entry]
            ends[entry] = tops[node] + 1
            if entry > rows.starts[row] and tops[rows.places[entry - 1]] == tops[node]:
                rows.values[entry] += rows.values[entry - 1]
                ends[entry - 1] = node


@kernel
def add_runs(
    rows: Encoded, ends: np.ndarray, entries: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """For each edge from an entry's node up to its end, add its value × the edge's factor."""
    for row in range(len(rows.starts)):
        for entry in range(rows.starts[row], rows.stops[row]):
            value = rows.values[entry]
            for edge in range(rows.places[entry], ends[entry]):
                out[row, entries[edge]] += value * factors[edge]
