"""Spread a block's rows over the local devices, in shapes that rarely change."""

import itertools

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, ArrayLike, Float

from bayesda._base.precision import devices_for, working
from bayesda._inference import estep
from bayesda._inference.blocks import Block, Proportions
from bayesda._inference.estep import DeviceBlock
from bayesda._inference.runs import as_runs


@jax.jit
def statistics(
    affinity: Float[Array, "N N"], shards: DeviceBlock, coolness: Float[ArrayLike, ""] = 1.0
) -> estep.Statistics:
    """Each device runs the E-step on its shard. Only the N × N sums cross between them."""
    parts = jax.vmap(lambda shard: estep.statistics(affinity, shard, coolness=coolness))(shards)
    return jax.tree.map(lambda x: x.sum(axis=0), parts)


def spread(block: Block, backend: str = "jax") -> DeviceBlock:
    """Cut a block into one shard for each device, along a new first axis."""
    devices = devices_for(backend)
    edges = np.linspace(0, len(block.weights), len(devices) + 1).astype(int).tolist()
    shards = [_laid_out(_rows(block, start, stop)) for start, stop in itertools.pairwise(edges)]
    with working(backend):
        return jax.device_put(
            stack(shards), NamedSharding(Mesh(devices, ("rows",)), PartitionSpec("rows"))
        )


def for_device(block: Block) -> DeviceBlock:
    """A block as the JAX pass reads it."""
    return jax.tree.map(lambda x: _grown(x, len(x)), _laid_out(block))


def stack(blocks: list[DeviceBlock]) -> DeviceBlock:
    """Pad blocks to one size, and join them along a new first axis."""
    return jax.tree.map(lambda *xs: np.stack([_grown(x, max(map(len, xs))) for x in xs]), *blocks)


def _laid_out(block: Block) -> DeviceBlock:
    return block if isinstance(block, Proportions) else as_runs(block)


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    """Round a length up, so that similar blocks share compiled code. Zeros add nothing."""
    grain = max(64, 1 << max(length.bit_length() - 4, 0))
    return np.pad(array, [(0, length - len(array) + -length % grain)] + [(0, 0)] * (array.ndim - 1))


def _rows(block: Block, start: int, stop: int) -> Block:
    if isinstance(block, Proportions):
        return Proportions(block.log_shares[start:stop], block.weights[start:stop])
    starts = block.starts[start : stop + 1]
    return block._replace(
        cells=block.cells[starts[0] : starts[-1]],
        starts=starts - starts[0],
        weights=block.weights[start:stop],
    )
