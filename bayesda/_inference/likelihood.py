"""A table's likelihood, as sums over its blocks."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import logsumexp, softmax

from bayesda._base.arrays import choose_backend
from bayesda._base.precision import on_backend
from bayesda._base.threads import thread_map
from bayesda._inference import devices, estep, estep_cpu
from bayesda._inference.blocks import Block, Counts, Encoding
from bayesda._inference.estep import Statistics
from bayesda._tables.histograms import Histograms

_BUDGET = 2**25  # cells × components in a block of counts
_MOST_CACHED = 2**26  # logs of shares


class Likelihood:
    """The E-step of one table, evaluated at many Λ.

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
        self.table, self.weights, self.encoding, self.used = table, weights, encoding, used
        self.backend = choose_backend(backend, table.platform)
        counts = encoding.likelihood == "counts"
        self.fused = self.backend == "numba" and counts
        small = type(table.values) is np.ndarray and table.values.size <= _MOST_CACHED
        self._cached = list(self._encode()) if counts or small or len(table.blocks()) == 1 else None

    def blocks(self) -> Iterable[Block]:
        """The encoded rows, in order."""
        return self._cached or self._encode()

    def statistics(self, affinity: np.ndarray, coolness: float = 1.0) -> Statistics:
        """The E-step: on every core with Numba, or on every device with JAX."""
        parts: Iterable[Statistics]
        if self.fused:
            parts = thread_map(
                functools.partial(estep_cpu.statistics, affinity, coolness=coolness), self.blocks()
            )
        else:
            placed = self._placed if self._cached else self._spread()
            parts = (
                on_backend(self.backend, devices.statistics, affinity, block, coolness)
                for block in placed
            )
        return functools.reduce(Statistics.merge, parts)

    def scores(self, affinity: np.ndarray) -> Iterator[np.ndarray]:
        """Log-probability of each row under each component, block by block."""
        for block in self.blocks():
            if self.fused and isinstance(block, Counts):
                yield estep_cpu.scores(affinity, block)
            else:
                yield on_backend(self.backend, estep.scores, affinity, devices.for_device(block))[
                    : len(block.weights)
                ]

    def pointwise(self, affinity: np.ndarray) -> np.ndarray:
        """The log-likelihood of each row."""
        blocks = [logsumexp(scores, axis=1) for scores in self.scores(affinity)]
        return np.asarray(np.concatenate(blocks) - np.log(len(affinity)))

    def sizes(self, affinity: np.ndarray) -> np.ndarray:
        """The weight of the rows that each component takes."""
        sizes, done = np.zeros(len(affinity)), 0
        for scores in self.scores(affinity):
            sizes += self.weights[done : done + len(scores)] @ softmax(scores, axis=1)
            done += len(scores)
        return sizes

    def __sizeof__(self) -> int:
        return self.table.__sizeof__() + sum(
            x.nbytes for block in self._cached or () for x in block
        )

    def __getstate__(self) -> dict[str, object]:
        return {name: x for name, x in vars(self).items() if name != "_placed"}  # devices stay put

    def _encode(self) -> Iterator[Block]:
        return self.encoding.blocks(self.table, self.weights, self.used, _BUDGET)

    @functools.cached_property
    def _placed(self) -> list[estep.DeviceBlock]:
        return list(self._spread())

    def _spread(self) -> Iterator[estep.DeviceBlock]:
        return (devices.spread(block, self.backend) for block in self.blocks())
