"""A table's likelihood, as sums over its blocks."""

import functools
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from scipy.special import logsumexp

from bayesda._base.histograms import Histograms
from bayesda._base.precision import in_double
from bayesda._base.threads import thread_map
from bayesda._inference import estep, estep_cpu
from bayesda._inference.blocks import Block, Counts, Encoding
from bayesda._inference.estep import Statistics

# Cells × components in a block of counts. JAX holds that many doubles; Numba holds far fewer.
_BUDGET = {"numba": 2**25, "jax": 2**23}


class Likelihood:
    """The E-step of one table, encoded once and evaluated at many Λ."""

    def __init__(
        self,
        table: Histograms,
        weights: np.ndarray,
        encoding: Encoding,
        used: np.ndarray | None,
        backend: str,
    ) -> None:
        self.table, self.weights, self.encoding, self.used = table, weights, encoding, used
        self.fused = backend == "numba" and encoding.likelihood == "counts"
        self.blocks = list(encoding.blocks(table, weights, used, _BUDGET[backend]))

    def statistics(self, affinity: np.ndarray) -> Statistics:
        """The E-step, over every block."""
        parts: Iterable[Statistics]
        if self.fused:
            parts = thread_map(functools.partial(estep_cpu.statistics, affinity), self.blocks)
        else:
            parts = (in_double(estep.statistics, affinity, _pad(block)) for block in self.blocks)
        return functools.reduce(Statistics.merge, parts)

    def scores(self, affinity: np.ndarray) -> Iterator[np.ndarray]:
        """Log-probability of each row under each component, block by block."""
        for block in self.blocks:
            if self.fused and isinstance(block, Counts):
                yield estep_cpu.scores(affinity, block)
            else:
                yield in_double(estep.scores, affinity, _pad(block))[: len(block.weights)]

    def pointwise(self, affinity: np.ndarray) -> np.ndarray:
        """The log-likelihood of each row."""
        blocks = [logsumexp(scores, axis=1) for scores in self.scores(affinity)]
        return np.asarray(np.concatenate(blocks) - np.log(len(affinity)))

    def padded_blocks(self) -> list[Block]:
        """The blocks, as JAX reads them."""
        return [_pad(block) for block in self.blocks]


def _pad(block: Block) -> Block:
    """Round every length up to one of a few sizes, so that similar blocks share compiled code."""

    def grow(array: np.ndarray) -> np.ndarray:
        grain = max(64, 1 << max(len(array).bit_length() - 4, 0))
        return np.pad(array, [(0, -len(array) % grain)] + [(0, 0)] * (array.ndim - 1))

    padded = jax.tree.map(grow, block)
    if isinstance(block, Counts):
        extra = len(padded.weights) - len(block.weights)
        return padded._replace(starts=np.pad(block.starts, (0, extra), mode="edge"))
    return padded
