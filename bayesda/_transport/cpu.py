"""Drive the Numba simplex over tiles of pairs, on all cores."""

import numpy as np
from scipy import sparse

from bayesda._base.progress import Advance, silent
from bayesda._base.threads import spans, thread_count, thread_map
from bayesda._kernels.lanes import padded_size
from bayesda._tables.prepared import PreparedRows
from bayesda._transport.cost import Cost
from bayesda._transport.simplex import solve_aligned, solve_moves, solve_plans, solve_tile
from bayesda._transport.tiles import fill
from bayesda._transport.workspace import room_for


def pad(rows: np.ndarray) -> np.ndarray:
    """Add empty bins up to a whole number of lanes."""
    out = np.zeros((len(rows), padded_size(rows.shape[1])))
    out[:, : rows.shape[1]] = rows
    return out


def most_bins(rows: np.ndarray) -> int:
    """How many bins the fullest row holds."""
    return int(np.count_nonzero(rows, axis=1).max())


def moves(a: np.ndarray, b: np.ndarray, cost: Cost) -> sparse.csr_array:
    """What an optimal plan between two rows moves from bin to bin, under a square, finite cost."""
    rows, out = pad(np.array([a, b])), np.zeros((3, 2 * len(a)))
    room = room_for(cost._replace(constant=False), *np.count_nonzero(rows, axis=1))
    i, j, mass = out[:, : solve_moves(room, cost, rows[0], rows[1], out)]
    kept = (mass > 0) & (i != j)
    return sparse.csr_array((mass[kept], (i[kept].astype(int), j[kept].astype(int))), (len(a),) * 2)


def pairwise(
    a: PreparedRows, b: PreparedRows | None, cost: Cost, advance: Advance = silent
) -> np.ndarray:
    """All distances from ``a`` to ``b``, or within ``a``."""
    mirror = b is None and cost.symmetric
    b = a if b is None else b

    def solve(rows: slice, columns: slice) -> np.ndarray:
        left, right = pad(a.masses(rows)), pad(b.masses(columns))
        out = np.zeros((len(left), len(right)))
        upper = mirror and rows == columns
        solve_tile(room_for(cost, most_bins(left), most_bins(right)), cost, left, right, upper, out)
        return out

    pairs = _pairs_in_tile(len(a) * len(b), cost.matrix.size or _cells_in_pair(a, b))
    return fill(solve, (len(a), len(b)), pairs, mirror, advance, thread_map)


def _cells_in_pair(a: PreparedRows, b: PreparedRows) -> int:
    """Of wide rows, from a few. Each pair also takes a pass over all the bins."""
    held = [np.count_nonzero(x.filled(slice(0, 8))) // min(len(x), 8) for x in (a, b)]
    return int(4 * held[0] * held[1] + 16 * a.width)


def _pairs_in_tile(pairs: int, cells: int) -> int:
    """Enough to dwarf a tile's set-up, and few enough to share out and to interrupt."""
    least, most = 2**20 // cells, min(2**16, 2**29 // cells)
    threads = thread_count()
    return max(1, min(most, max(least, pairs // (16 * threads) if threads > 1 else pairs)))


def aligned(a: np.ndarray, b: np.ndarray, cost: Cost) -> np.ndarray:
    """Distances from each row of shares to the matching one."""

    def solve(rows: slice) -> np.ndarray:
        out = np.empty(rows.stop - rows.start)
        solve_aligned(room_for(cost), cost, pad(a[rows]), pad(b[rows]), out)
        return out

    blocks = spans(len(a), _pairs_in_tile(len(a), cost.matrix.size))
    return np.concatenate(list(thread_map(solve, blocks)))


def plans(a: np.ndarray, b: np.ndarray, cost: Cost) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Values, optimal plans and sink duals (``-inf`` where nothing arrives), row against row."""
    values = np.zeros(len(a))
    moved = np.zeros((len(a), *cost.matrix.shape))
    duals = np.full(b.shape, -np.inf)
    solve_plans(room_for(cost), cost, pad(a), pad(b), values, moved, duals)
    if cost.metric:
        bins = np.arange(a.shape[1])
        moved[:, bins, bins] = np.minimum(a, b)
    return values, moved, duals
