"""List every way to rearrange a small design, so that its p-values are exact."""

import itertools
import math
from collections.abc import Iterator

import numpy as np


def all_arrangements(classes: np.ndarray, blocks: np.ndarray, most: int) -> np.ndarray | None:
    """List one permutation for each distinct order of the classes within their blocks.

    Args:
        classes: A number for each unit. Swapping two units of the same class changes nothing.
        blocks: A number for each unit. A unit moves only within its block.
        most: The most arrangements to list.

    Returns:
        An array with axes (arrangement, unit), with the identity first; or ``None`` if there are
        more than ``most``.
    """
    cell_sizes = np.unique([blocks, classes], axis=1, return_counts=True)[1]
    if _log_factorials(np.bincount(blocks)) - _log_factorials(cell_sizes) > math.log(most + 0.5):
        return None
    identity = np.arange(len(classes))
    found = identity[None]
    for block in np.unique(blocks):
        places = np.flatnonzero(blocks == block)
        members = [places[classes[places] == k].tolist() for k in np.unique(classes[places])]
        if len(members) == 1:
            continue
        seats = places.tolist()
        orders = [[seating[seat] for seat in seats] for seating in _seatings(seats, members)]
        found = np.repeat(found, len(orders), axis=0)
        found[:, places] = np.tile(orders, (len(found) // len(orders), 1))
    return found[np.argsort((found != identity).any(axis=1), kind="stable")]


def _seatings(places: list[int], members: list[list[int]]) -> Iterator[dict[int, int]]:
    """Yield each way to give the classes their places, as a mapping from place to unit."""
    if not members:
        yield {}
        return
    for taken in itertools.combinations(places, len(members[0])):
        seated = dict(zip(taken, members[0], strict=True))
        for others in _seatings([k for k in places if k not in seated], members[1:]):
            yield seated | others


def _log_factorials(sizes: np.ndarray) -> float:
    return sum(math.lgamma(size + 1) for size in sizes.tolist())
