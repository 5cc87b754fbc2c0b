"""Spread a block's rows over the local devices, in shapes that rarely change."""

import itertools
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bayesda._inference import estep
from bayesda._inference.blocks import Block, Counts, Proportions


@jax.jit
def statistics(affinity: Any, shards: Block) -> estep.Statistics:
    """Each device runs the E-step on its shard. Only the N × N sums cross between them."""
    parts = jax.vmap(estep.statistics, (None, 0))(affinity, shards)
    return jax.tree.map(lambda x: x.sum(axis=0), parts)


def spread(block: Block) -> Block:
    """Cut a block into one shard for each device, along a new first axis."""
    devices = jax.local_devices()
    edges = np.linspace(0, len(block.weights), len(devices) + 1).astype(int)
    shards = [_rows(block, start, stop) for start, stop in itertools.pairwise(edges)]
    longest = jax.tree.map(lambda *arrays: max(arrays, key=len), *shards)
    stacked = jax.tree.map(lambda *x: np.stack(x), *(pad(shard, longest) for shard in shards))
    with jax.enable_x64(True):
        return jax.device_put(
            stacked, NamedSharding(Mesh(devices, ("rows",)), PartitionSpec("rows"))
        )


def pad(block: Block, like: Block | None = None) -> Block:
    """Round every length up, with rows of no weight, so that similar blocks share compiled code."""

    def grow(array: np.ndarray, model: np.ndarray) -> np.ndarray:
        grain = max(64, 1 << max(len(model).bit_length() - 4, 0))
        extra = len(model) - len(array) + -len(model) % grain
        return np.pad(array, [(0, extra)] + [(0, 0)] * (array.ndim - 1))

    padded = jax.tree.map(grow, block, block if like is None else like)
    if isinstance(block, Counts):
        extra = len(padded.weights) - len(block.weights)
        return padded._replace(starts=np.pad(block.starts, (0, extra), mode="edge"))
    return padded


def _rows(block: Block, start: int, stop: int) -> Block:
    if isinstance(block, Proportions):
        return Proportions(block.log_shares[start:stop], block.weights[start:stop])
    starts = block.starts[start : stop + 1]
    return block._replace(
        cells=block.cells[starts[0] : starts[-1]],
        starts=starts - starts[0],
        weights=block.weights[start:stop],
    )
