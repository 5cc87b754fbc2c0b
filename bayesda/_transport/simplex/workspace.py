"""Scratch memory for the simplex: one for each thread, reused from pair to pair."""

import math
import threading
from typing import NamedTuple

import numpy as np

from bayesda._base.limits import MAX_NODES, check_memory
from bayesda._kernels.simd_float64 import padded
from bayesda._transport.cost import CheckedCost

BLOCK = 8  # sources priced together
SHORTLIST = 16  # arcs of each source
#: A problem goes to ``small`` if it is within both of these, and otherwise to ``large``. The first
#: is what its bit sets can hold. Past the second, a warm start saves more time than it takes.
FEW_NODES, FEW_ARCS = 128, 1_800

_PADDING = 64  # elements, which covers every vector that may run past an end
_MOST_KEPT = 2**21  # cells, of about 18 bytes each


class Workspace(NamedTuple):
    """All the arrays that the solvers work in."""

    # By bin.
    surplus: np.ndarray
    deficit: np.ndarray
    pair: np.ndarray  # the two rows of a single call, padded
    # By node.
    bin: np.ndarray
    mass: np.ndarray
    left: np.ndarray  # integer mass that the start has yet to place
    order: np.ndarray
    keys: np.ndarray  # by which the sources are put in order
    potential: np.ndarray
    points: np.ndarray  # (coordinate, four sinks), for a cost that has no matrix
    # By source and sink, flat.
    cost: np.ndarray
    # By slot, which holds one arc of the basis.
    source: np.ndarray
    sink: np.ndarray
    flow: np.ndarray
    child: np.ndarray
    price: np.ndarray  # the true cost, once the basis is optimal
    # Bit sets of slots, for ``small``.
    path: np.ndarray  # (word, node)
    cycle: np.ndarray
    upward: np.ndarray  # arcs whose source is the end further from the root
    # For ``large``.
    tour: np.ndarray
    short_cost: np.ndarray  # by source, then by position in its shortlist
    short_sink: np.ndarray
    # For ``sinkhorn_duals``.
    single_cost: np.ndarray
    kernel: np.ndarray
    by_node: np.ndarray
    # For ``dual_simplex``.
    coarse_cost: np.ndarray
    by_key: np.ndarray


class _Last(threading.local):
    """A thread's last workspace, and the problems that it can hold."""

    kind: tuple[int, int] | None = None
    workspace: Workspace
    sources: int
    sinks: int
    most: int


_last = _Last()


def room_for(cost: CheckedCost, left: int, right: int) -> Workspace:
    """Return a workspace for pairs of rows that hold at most ``left`` and ``right`` bins.

    Making one takes longer than a small problem, so a thread keeps its last, unless that is large.
    It is valid until the thread's next call.
    """
    needed = bins, sources, sinks, coordinates, most = _largest_problem(cost, left, right)
    kind = bins, coordinates
    if _last.kind != kind or sources > _last.sources or sinks > _last.sinks or most > _last.most:
        workspace = _allocate(*needed)
        if len(workspace.cost) + 2 * bins > _MOST_KEPT:
            return workspace
        _last.kind, _last.workspace = kind, workspace
        _last.sources, _last.sinks, _last.most = sources, sinks, most
    return _last.workspace


def _largest_problem(cost: CheckedCost, left: int, right: int) -> tuple[int, int, int, int, int]:
    """Return the arguments of ``_allocate``."""
    if len(cost.points):
        bins, coordinates = cost.points.shape
        half = 0 if cost.constant else -(-min(left + right, bins) // 2)
        return bins, half, half, coordinates, min(max(left, right), 2 * half)
    (sources, sinks) = cost.matrix.shape
    side = max(left, right)
    return max(sources, sinks), min(sources, side), min(sinks, side), 0, 0


def _allocate(bins: int, sources: int, sinks: int, coordinates: int, most: int) -> Workspace:
    """Allocate for histograms over ``bins``, of which at most so many send and receive.

    With ``most``, one side may have that many, if the other has as many fewer.
    """
    if sources + sinks > MAX_NODES:
        raise ValueError(
            f"two rows hold {sources + sinks:,} bins between them, past the limit of "
            f"{MAX_NODES:,} for an exact distance. Use Fit.embed, or pool rare bins (top=)"
        )
    nodes, few = (-(-x // _PADDING) * _PADDING + _PADDING for x in (sources + sinks, FEW_NODES))
    cells = (sources + BLOCK) * (sinks + _PADDING) + most * _PADDING
    listed = SHORTLIST * max(sources, most)
    if cells > 2**24:
        check_memory(18 * cells, f"A pair of {sources:,} × {sinks:,} bins", "Use Fit.embed")

    def whole(size: int | tuple[int, int] = nodes) -> np.ndarray:
        return np.zeros(size, np.int64)

    return Workspace(
        surplus=np.zeros(bins + _PADDING),
        deficit=np.zeros(bins + _PADDING),
        pair=np.zeros((2, padded(bins))),
        bin=whole(bins + nodes),
        mass=np.zeros(bins + nodes),
        left=whole(),
        order=whole(),
        keys=np.zeros(nodes),
        potential=aligned_zeros((nodes,), np.float64),
        points=np.zeros((coordinates, 4)),
        cost=aligned_zeros((cells,), np.float64),
        source=whole(),
        sink=whole(),
        flow=whole(),
        child=whole(),
        price=np.zeros(nodes),
        path=whole((few // 64, few - _PADDING // 2)),
        cycle=whole(few),
        upward=whole(few),
        tour=aligned_zeros((3 * nodes,), np.uint16),
        short_cost=aligned_zeros((max(listed, 3 * nodes),), np.float64),
        short_sink=np.zeros(listed, np.uint16),
        single_cost=aligned_zeros((cells,), np.float32),
        kernel=aligned_zeros((cells // 2,), np.float32),
        by_node=aligned_zeros((5, nodes + _PADDING), np.float32),
        coarse_cost=aligned_zeros((2 * (cells + _PADDING * nodes),), np.int16),
        by_key=aligned_zeros((6, nodes + _PADDING), np.int16),
    )


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> np.ndarray:
    """Return an array of zeros that starts on a cache line."""
    size = math.prod(shape)
    if not size:
        return np.zeros(shape, dtype)
    room = np.zeros(size + _PADDING, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :][:size].reshape(shape)
