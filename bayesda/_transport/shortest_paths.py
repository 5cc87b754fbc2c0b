"""The shortest paths through a cost matrix, by the Floyd–Warshall algorithm.

Replacing each cost by the length of the shortest path is called the *closure* of the cost. It
gives the largest cost that obeys the triangle inequality and is nowhere above the original.
"""

import numpy as np

from bayesda._base.progress import track

#: Up to this many bins, the whole closure takes less time than loading its Numba twin does.
_MOST_IN_NUMPY = 320


def relax(lengths: np.ndarray, via: int, **output: np.ndarray) -> np.ndarray:
    """Take one round of the algorithm: let every path pass through the bin ``via``.

    It works on NumPy and JAX arrays. With NumPy, ``out=lengths`` makes the change in place.
    """
    detours = lengths[:, via, None] + lengths[via]
    return lengths.__array_namespace__().minimum(lengths, detours, **output)


def shortest_paths(cost: np.ndarray) -> np.ndarray:
    """Return the closure of a matrix of non-negative costs."""
    lengths = np.array(cost, order="C")
    with track("Shortest paths", len(cost)) as advance:
        for via in range(len(cost)):
            if len(cost) <= _MOST_IN_NUMPY:
                relax(lengths, via, out=lengths)
            else:
                from bayesda._transport import cost_kernels as in_numba

                in_numba.relax(lengths, via, lengths[via].copy())
            advance(1)
    return lengths
