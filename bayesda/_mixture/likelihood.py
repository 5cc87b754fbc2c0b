"""A table's likelihood, as sums over its blocks of rows, on threads or on devices."""

import functools
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.special import logsumexp, softmax

from bayesda._base.arrays import choose_backend
from bayesda._base.precision import on_backend
from bayesda._base.threads import thread_map
from bayesda._mixture import e_step, e_step_numba
from bayesda._mixture.e_step import Statistics
from bayesda._mixture.encoding import Block, Counts, Encoding
from bayesda._mixture.xla_blocks import DeviceBlock, for_device, sharded
from bayesda._tables.histograms import Histograms

#: A block of counts has at most about this many cells × components.
_BUDGET = 2**25
#: The logs of a table's shares are kept from pass to pass if there are at most this many.
_MOST_CACHED = 2**26

_log_probs_in_jax = jax.jit(e_step.log_probs)


class Likelihood:
    """The likelihood of one table's whole rows, ready to be evaluated at many Λ.

    Counts are encoded once, at four bytes a non-zero cell. Logs of shares are dense, so those
    of a large, sparse or memory-mapped table are worked out again at each pass.
    """

    def __init__(
        self,
        table: Histograms,
        weights: np.ndarray,
        encoding: Encoding,
        used: np.ndarray | None,
        backend: str = "auto",
    ) -> None:
        self.table = table
        self.weights = weights
        self.encoding = encoding
        self.used = used
        self.backend = choose_backend(backend, table.platform)
        is_counts = encoding.likelihood == "counts"
        #: Whether the E-step is the one fused pass of ``e_step_numba``.
        self.fused = self.backend == "numba" and is_counts
        is_small = type(table.values) is np.ndarray and table.values.size <= _MOST_CACHED
        is_cached = is_counts or is_small or len(table.blocks()) == 1
        self._cached = list(self._encode()) if is_cached else None

    def blocks(self) -> Iterable[Block]:
        """Return the blocks of encoded rows, in order."""
        return self._cached or self._encode()

    def statistics(self, affinity: np.ndarray, beta: float = 1.0) -> Statistics:
        """Take one E-step, on every core with Numba or on every device with JAX."""
        parts: Iterable[Statistics]
        if self.fused:
            parts = thread_map(
                functools.partial(e_step_numba.statistics, affinity, beta=beta), self.blocks()
            )
        else:
            placed = self._placed if self._cached else self._sharded()
            parts = (
                on_backend(self.backend, sharded_statistics, affinity, block, beta)
                for block in placed
            )
        return functools.reduce(Statistics.merge, parts)

    def log_probs(self, affinity: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the log-probability of each row under each component, block by block."""
        for block in self.blocks():
            if self.fused and isinstance(block, Counts):
                yield e_step_numba.log_probs(affinity, block)
            else:
                padded = on_backend(self.backend, _log_probs_in_jax, affinity, for_device(block))
                yield padded[: len(block.weights)]

    def pointwise(self, affinity: np.ndarray) -> np.ndarray:
        """Return the log-likelihood of each row."""
        blocks = [logsumexp(log_probs, axis=1) for log_probs in self.log_probs(affinity)]
        return np.asarray(np.concatenate(blocks) - np.log(len(affinity)))

    def responsibilities(self, affinity: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the probability that each component made each row, block by block."""
        return (softmax(log_probs, axis=1) for log_probs in self.log_probs(affinity))

    def sizes(self, affinity: np.ndarray) -> np.ndarray:
        """Return the total weight of the rows that each component is responsible for."""
        sizes, done = np.zeros(len(affinity)), 0
        for block in self.responsibilities(affinity):
            sizes += self.weights[done : done + len(block)] @ block
            done += len(block)
        return sizes

    def __sizeof__(self) -> int:
        """Count the encoded rows too, since Dask places and spills a result by its size."""
        encoded = sum(array.nbytes for block in self._cached or () for array in block)
        return self.table.__sizeof__() + encoded

    def __getstate__(self) -> dict[str, object]:
        """Leave out the blocks that are on this machine's devices."""
        return {name: x for name, x in vars(self).items() if name != "_placed"}

    def _encode(self) -> Iterator[Block]:
        return self.encoding.blocks(self.table, self.weights, self.used, _BUDGET)

    @functools.cached_property
    def _placed(self) -> list[DeviceBlock]:
        return list(self._sharded())

    def _sharded(self) -> Iterator[DeviceBlock]:
        return (sharded(block, self.backend) for block in self.blocks())


@jax.jit
def sharded_statistics(
    affinity: Float[Array, "N N"], shards: DeviceBlock, beta: Float[ArrayLike, ""] = 1.0
) -> e_step.Statistics:
    """Take the E-step on each device's shard. Only the N × N sums pass between devices."""
    parts = jax.vmap(lambda shard: e_step.statistics(affinity, shard, beta=beta))(shards)
    return jax.tree.map(lambda x: x.sum(axis=0), parts)
