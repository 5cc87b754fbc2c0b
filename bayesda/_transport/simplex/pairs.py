"""Drive the Numba simplex over tiles of pairs, on all cores."""

import numpy as np
from scipy import sparse

from bayesda._base.limits import MAX_WIDE_BINS
from bayesda._base.progress import Advance, silent
from bayesda._base.threads import spans, thread_count, thread_map
from bayesda._kernels.simd_float64 import padded
from bayesda._tables.scales import PreparedRows
from bayesda._transport.cost import CheckedCost
from bayesda._transport.simplex.solver import (
    ALL,
    DIAGONAL,
    UPPER,
    solve_moves,
    solve_pair,
    solve_plans,
    solve_tile,
)
from bayesda._transport.simplex.workspace import room_for
from bayesda._transport.tiles import fill

NO_PLAN = "no plan exists: some mass could only move where the cost is inf"

_MOST_DENSE_CELLS, _MOST_SPARSE_PAIRS = 2**17, 64  # in a block of aligned rows
_FEW_BINS = 512  # in a pair, for which there may as well be room whatever it holds


def pad(rows: np.ndarray) -> np.ndarray:
    """Add empty bins up to a whole number of lanes."""
    out = np.zeros((len(rows), padded(rows.shape[1])))
    out[:, : rows.shape[1]] = rows
    return out


def most_bins(rows: np.ndarray) -> int:
    """Return how many bins the fullest row holds."""
    return int(np.count_nonzero(rows) if len(rows) == 1 else np.count_nonzero(rows, axis=1).max())


def moves(a: np.ndarray, b: np.ndarray, cost: CheckedCost) -> sparse.csr_array:
    """Return an optimal plan between two rows under a square cost, without what stays for free."""
    rows = pad(np.array([a, b]))
    out = np.zeros((3, 2 * len(a)))
    room = room_for(cost._replace(constant=False), *np.count_nonzero(rows, axis=1))
    count = solve_moves(room, cost, rows[0], rows[1], out)
    if count < 0:
        raise ValueError(NO_PLAN)
    (i, j) = out[:2, :count].astype(int)
    mass = out[2, :count]
    kept = mass > 0
    if not cost.metric:
        kept &= (i != j) | (cost.matrix[i, j] != 0)
    return sparse.csr_array((mass[kept], (i[kept], j[kept])), (len(a),) * 2)


def single(a: np.ndarray, b: np.ndarray, cost: CheckedCost, *, are_shares: bool = False) -> float:
    """Return the distance between two valid rows, with the least overhead."""
    a, b = np.ascontiguousarray(a, np.float64), np.ascontiguousarray(b, np.float64)
    a_total, b_total = (1.0, 1.0) if are_shares else (np.add.reduce(a), np.add.reduce(b))
    if len(a) + len(b) <= _FEW_BINS:
        room = room_for(cost, len(a), len(b))
    else:
        room = room_for(cost, int(np.count_nonzero(a)), int(np.count_nonzero(b)))
    return solve_pair(room, cost, a, a_total, b, b_total)


def pairwise(
    a: PreparedRows, b: PreparedRows | None, cost: CheckedCost, advance: Advance = silent
) -> np.ndarray:
    """Return all the distances from ``a`` to ``b``, or within ``a``."""
    mirror = b is None and cost.symmetric
    b = a if b is None else b

    def solve(rows: slice, columns: slice) -> np.ndarray:
        return _tile(a, rows, b, columns, cost, UPPER if mirror and rows == columns else ALL)

    pairs = _pairs_in_tile(len(a) * len(b), cost.matrix.size or _cells_in_pair(a, b))
    return fill(solve, (len(a), len(b)), pairs, mirror, advance, thread_map)


def _tile(
    a: PreparedRows, rows: slice, b: PreparedRows, columns: slice, cost: CheckedCost, which: int
) -> np.ndarray:
    """Solve some rows of ``a`` against some of ``b``. ``which`` says which of those pairs."""
    if _cut_down(a, b, cost):
        cells = a.cells(rows), b.cells(columns)
        held = np.union1d(*(x.indices for x in cells))
        left, right = (pad(x[:, held].toarray()) for x in cells)
        cost = cost._replace(points=cost.points[held])
    else:
        left, right = pad(a.masses(rows)), pad(b.masses(columns))
    out = np.zeros((len(left), 1 if which == DIAGONAL else len(right)))
    solve_tile(room_for(cost, most_bins(left), most_bins(right)), cost, left, right, which, out)
    return out


def _cut_down(a: PreparedRows, b: PreparedRows, cost: CheckedCost) -> bool:
    """Return whether a tile is to keep only the bins that its rows hold.

    That saves each pair a pass over all the bins.
    """
    return a.stays_sparse and b.stays_sparse and bool(len(cost.points))


def _cells_in_pair(a: PreparedRows, b: PreparedRows) -> int:
    """Estimate the work for one pair of wide rows, from the first few rows of each table."""
    held = [np.count_nonzero(x.filled(slice(0, 8))) // min(len(x), 8) for x in (a, b)]
    return int(4 * held[0] * held[1] + 16 * min(a.width, MAX_WIDE_BINS))


def _pairs_in_tile(pairs: int, cells: int) -> int:
    """Choose a tile's size: enough to dwarf its set-up, yet easy to share and interrupt."""
    least = 2**20 // cells
    most = min(2**16, 2**29 // cells)
    threads = thread_count()
    return max(1, min(most, max(least, pairs // (16 * threads) if threads > 1 else pairs)))


def aligned(
    a: PreparedRows, b: PreparedRows, cost: CheckedCost, advance: Advance = silent
) -> np.ndarray:
    """Return the distance from each row of ``a`` to the matching row of ``b``."""

    def solve(rows: slice) -> np.ndarray:
        values = _tile(a, rows, b, rows, cost, DIAGONAL)[:, 0]
        advance(len(values))
        return values

    size = _pairs_in_tile(len(a), cost.matrix.size or _cells_in_pair(a, b))
    most = (
        _MOST_SPARSE_PAIRS if _cut_down(a, b, cost) else _MOST_DENSE_CELLS // max(a.width, b.width)
    )
    return np.concatenate(list(thread_map(solve, spans(len(a), min(size, most)))))


def plans(
    a: np.ndarray, b: np.ndarray, cost: CheckedCost
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the value, the optimal plan and the sinks' duals of each matching pair of rows.

    A bin at which nothing arrives has the dual ``-inf``.
    """
    values = np.zeros(len(a))
    moved = np.zeros((len(a), *cost.matrix.shape))
    duals = np.full(b.shape, -np.inf)
    room = room_for(cost, most_bins(a), most_bins(b))
    solve_plans(room, cost, pad(a), pad(b), values, moved, duals)
    return values, moved, duals
