"""Assemble a distance matrix from tiles."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from bayesda._base.progress import Advance
from bayesda._base.threads import spans

Tile = tuple[slice, slice]


def fill(
    solve: Callable[[slice, slice], np.ndarray],
    shape: tuple[int, int],
    pairs: int,
    mirror: bool,
    advance: Advance,
    mapper: Callable[..., Iterator[int]] = map,
) -> np.ndarray:
    """Assemble a matrix from tiles of about ``pairs`` cells, or from its upper tiles alone."""
    out = np.empty(shape)

    def place(tile: Tile) -> int:
        rows, columns = tile
        block = solve(rows, columns)
        if mirror and rows == columns:
            block = np.where(np.tri(len(block), dtype=bool), block.T, block)
        out[rows, columns] = block
        if mirror and rows != columns:
            out[columns, rows] = block.T
            return 2 * block.size
        return block.size

    side = math.isqrt(pairs)
    height = side if mirror else min(shape[0], max(side, pairs // shape[1]))
    width = side if mirror else min(pairs // height, 16 * side)
    tiles = [
        (rows, columns)
        for rows in spans(shape[0], min(height, 16 * side))
        for columns in spans(shape[1], width)
        if not mirror or rows.start <= columns.start
    ]
    for done in mapper(place, tiles):
        advance(done)
    return out
