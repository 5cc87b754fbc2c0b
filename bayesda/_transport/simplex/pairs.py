"""Drive the Numba simplex over tiles of pairs, on all cores."""

import numpy as np
from scipy import sparse

from bayesda._base.limits import MAX_WIDE_BINS
from bayesda._base.progress import Advance, silent
from bayesda._base.threads import spans, thread_count, thread_map
from bayesda._kernels.simd_float64 import padded_size
from bayesda._tables.scales import PreparedRows
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.solver import solve_aligned, solve_moves, solve_plans, solve_tile
from bayesda._transport.simplex.workspace import room_for
from bayesda._transport.tiles import fill

NO_PLAN = "no plan exists: some mass could only move where the cost is inf"


def pad(rows: np.ndarray) -> np.ndarray:
    """Add empty bins up to a whole number of lanes."""
    out = np.zeros((len(rows), padded_size(rows.shape[1])))
    out[:, : rows.shape[1]] = rows
    return out


def most_bins(rows: np.ndarray) -> int:
    """How many bins the fullest row holds."""
    return int(np.count_nonzero(rows, axis=1).max())


def moves(a: np.ndarray, b: np.ndarray, cost: CheckedCost) -> sparse.csr_array:
    """An optimal plan between two rows, under a square cost, less the mass that stays for free."""
    rows, out = pad(np.array([a, b])), np.zeros((3, 2 * len(a)))
    room = room_for(cost._replace(constant=False), *np.count_nonzero(rows, axis=1))
    if (count := solve_moves(room, cost, rows[0], rows[1], out)) < 0:
        raise ValueError(NO_PLAN)
    (i, j), mass = out[:2, :count].astype(int), out[2, :count]
    kept = mass > 0
    if not cost.metric:
        kept &= (i != j) | (cost.matrix[i, j] != 0)
    return sparse.csr_array((mass[kept], (i[kept], j[kept])), (len(a),) * 2)


def pairwise(
    a: PreparedRows, b: PreparedRows | None, cost: CheckedCost, advance: Advance = silent
) -> np.ndarray:
    """All distances from ``a`` to ``b``, or within ``a``."""
    mirror = b is None and cost.symmetric
    b = a if b is None else b

    def solve(rows: slice, columns: slice) -> np.ndarray:
        if a.stays_sparse and b.stays_sparse and len(cost.points):  # so no pass over all the bins
            cells = a.cells(rows), b.cells(columns)
            held = np.union1d(*(x.indices for x in cells))
            left, right = (pad(x[:, held].toarray()) for x in cells)
            ours = cost._replace(points=cost.points[held])
        else:
            left, right, ours = pad(a.masses(rows)), pad(b.masses(columns)), cost
        out, upper = np.zeros((len(left), len(right))), mirror and rows == columns
        solve_tile(room_for(ours, most_bins(left), most_bins(right)), ours, left, right, upper, out)
        return out

    pairs = _pairs_in_tile(len(a) * len(b), cost.matrix.size or _cells_in_pair(a, b))
    return fill(solve, (len(a), len(b)), pairs, mirror, advance, thread_map)


def _cells_in_pair(a: PreparedRows, b: PreparedRows) -> int:
    """Of wide rows, from a few. Each pair also takes a pass over all the bins."""
    held = [np.count_nonzero(x.filled(slice(0, 8))) // min(len(x), 8) for x in (a, b)]
    return int(4 * held[0] * held[1] + 16 * min(a.width, MAX_WIDE_BINS))


def _pairs_in_tile(pairs: int, cells: int) -> int:
    """Enough to dwarf a tile's set-up, and few enough to share out and to interrupt."""
    least, most = 2**20 // cells, min(2**16, 2**29 // cells)
    threads = thread_count()
    return max(1, min(most, max(least, pairs // (16 * threads) if threads > 1 else pairs)))


def aligned(a: np.ndarray, b: np.ndarray, cost: CheckedCost) -> np.ndarray:
    """Distances from each row of shares to the matching one."""

    def solve(rows: slice) -> np.ndarray:
        out = np.empty(rows.stop - rows.start)
        solve_aligned(room_for(cost), cost, pad(a[rows]), pad(b[rows]), out)
        return out

    blocks = spans(len(a), _pairs_in_tile(len(a), cost.matrix.size))
    return np.concatenate(list(thread_map(solve, blocks)))


def plans(
    a: np.ndarray, b: np.ndarray, cost: CheckedCost
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Values, optimal plans and sink duals (``-inf`` where nothing arrives), row against row."""
    values = np.zeros(len(a))
    moved = np.zeros((len(a), *cost.matrix.shape))
    duals = np.full(b.shape, -np.inf)
    solve_plans(room_for(cost), cost, pad(a), pad(b), values, moved, duals)
    if cost.metric:
        bins = np.arange(a.shape[1])
        moved[:, bins, bins] = np.minimum(a, b)
    return values, moved, duals
