"""The loops of the distance on a line under the squared cost."""

from typing import TypeAlias

import numpy as np

from bayesda._kernels.compiling import kernel, step
from bayesda._transport.closed_form.form import Encoded

#: The state of a merge: its entry in each row, the cumulative mass reached, and the cost so far.
_Merge: TypeAlias = tuple[int, int, float, float]

_JUST_BELOW_ONE = 1 - 2.0**-53


@kernel
def accumulate(rows: Encoded) -> None:
    """Turn each row's masses into their running sum, as a share of their total."""
    for row in range(len(rows.starts)):
        total = 0.0
        for entry in range(rows.starts[row], rows.stops[row]):
            total += rows.values[entry]
            rows.values[entry] = total
        for entry in range(rows.starts[row], rows.stops[row]):
            rows.values[entry] /= total
        rows.totals[row] = total


@kernel
def solve_tile(points: np.ndarray, a: Encoded, b: Encoded, upper: bool, out: np.ndarray) -> None:
    """Write the distances from ``a`` to ``b``.

    Each step of a merge has to wait for the one before. So four merges take turns, and the
    processor overlaps them.
    """
    last = len(b.starts) - 1
    for row in range(len(a.starts)):
        for first in range(row if upper else 0, last + 1, 4):
            columns = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            p = _start(a, row, b, columns[0])
            q = _start(a, row, b, columns[1])
            r = _start(a, row, b, columns[2])
            s = _start(a, row, b, columns[3])
            while p[2] < 1 or q[2] < 1 or r[2] < 1 or s[2] < 1:
                p = _advance(points, a, b, p)
                q = _advance(points, a, b, q)
                r = _advance(points, a, b, r)
                s = _advance(points, a, b, s)
            out[row, columns[0]], out[row, columns[1]] = p[3], q[3]
            out[row, columns[2]], out[row, columns[3]] = r[3], s[3]


@kernel
def solve_pairs(points: np.ndarray, a: Encoded, b: Encoded, out: np.ndarray) -> None:
    """Write the distance between each two matching rows."""
    for row in range(len(out)):
        merge = _start(a, row, b, row)
        while merge[2] < 1:
            merge = _advance(points, a, b, merge)
        out[row] = merge[3]


@step
def _start(a: Encoded, row: int, b: Encoded, column: int) -> _Merge:
    return a.starts[row], b.starts[column], 0.0, 0.0


@step
def _advance(points: np.ndarray, a: Encoded, b: Encoded, merge: _Merge) -> _Merge:
    """Move the mass up to the next level of either row. A merge that has ended stays as it is."""
    i, j, reached, cost = merge
    ours, theirs = a.values[i], b.values[j]
    level = ours if ours < theirs else theirs
    gap = points[a.places[i]] - points[b.places[j]]
    cost += (level - reached) * (gap * gap)
    passed = level if level < _JUST_BELOW_ONE else _JUST_BELOW_ONE
    return i + (ours <= passed), j + (theirs <= passed), level, cost
