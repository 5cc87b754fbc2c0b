"""A table's likelihood, as sums over its blocks of rows, on threads or on devices."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, ArrayLike, Float
from scipy.special import logsumexp, softmax

from bayesda._base.arrays import choose_backend
from bayesda._base.precision import devices_for, in_double, on_backend, working
from bayesda._base.threads import thread_map
from bayesda._mixture import e_step, e_step_numba, triples
from bayesda._mixture.density import log_mean_exp
from bayesda._mixture.e_step import DeviceBlock, Statistics
from bayesda._mixture.encoding import Block, Counts, Encoding, Proportions
from bayesda._mixture.parameters import FLOOR, Mixture
from bayesda._mixture.sharpening import Sharpening
from bayesda._mixture.xla_blocks import as_runs, is_sound, traced_log_probs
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

    def statistics(self, affinity: np.ndarray, beta: float = 1.0) -> Statistics:
        """The E-step: on every core with Numba, or on every device with JAX."""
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
        """Log-probability of each row under each component, block by block."""
        for block in self.blocks():
            if self.fused and isinstance(block, Counts):
                yield e_step_numba.log_probs(affinity, block)
            else:
                yield on_backend(self.backend, e_step.log_probs, affinity, for_device(block))[
                    : len(block.weights)
                ]

    def pointwise(self, affinity: np.ndarray) -> np.ndarray:
        """The log-likelihood of each row."""
        blocks = [logsumexp(log_probs, axis=1) for log_probs in self.log_probs(affinity)]
        return np.asarray(np.concatenate(blocks) - np.log(len(affinity)))

    def sizes(self, affinity: np.ndarray) -> np.ndarray:
        """The weight of the rows that each component takes."""
        sizes, done = np.zeros(len(affinity)), 0
        for log_probs in self.log_probs(affinity):
            sizes += self.weights[done : done + len(log_probs)] @ softmax(log_probs, axis=1)
            done += len(log_probs)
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
    def _placed(self) -> list[e_step.DeviceBlock]:
        return list(self._sharded())

    def _sharded(self) -> Iterator[e_step.DeviceBlock]:
        return (sharded(block, self.backend) for block in self.blocks())


@jax.jit
def sharded_statistics(
    affinity: Float[Array, "N N"], shards: DeviceBlock, beta: Float[ArrayLike, ""] = 1.0
) -> e_step.Statistics:
    """Each device runs the E-step on its shard. Only the N × N sums cross between them."""
    parts = jax.vmap(lambda shard: e_step.statistics(affinity, shard, beta=beta))(shards)
    return jax.tree.map(lambda x: x.sum(axis=0), parts)


def sharded(block: Block, backend: str = "jax") -> DeviceBlock:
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


def log_likelihood(
    mixture: Mixture, encoding: Encoding, rows: Histograms | Array
) -> np.ndarray | Array:
    """Of each new row. Each unused bin in which it has mass costs it the least affinity."""
    unused, penalty = np.flatnonzero(~mixture.used), math.log(FLOOR)
    if encoding.sharpening:
        in_used = _of_sharpened(triples.row_log_likelihoods, mixture, encoding.sharpening, rows)
    elif isinstance(rows, Histograms):
        likelihood = Likelihood(rows, np.ones(len(rows)), encoding, mixture.used)
        in_used = likelihood.pointwise(mixture.affinity)
    else:
        in_used = log_mean_exp(_traced(mixture, encoding, rows))
    if isinstance(rows, Histograms):
        return np.asarray(in_used + penalty * (rows.values[:, unused] > 0).sum(axis=1))
    return in_used + penalty * (rows[:, unused] > 0).sum(axis=1)


def responsibilities(
    mixture: Mixture, encoding: Encoding, rows: Histograms | Array
) -> np.ndarray | Array:
    """For each new row, each bin's component's probability. An unused bin has none, and gets 0."""
    if encoding.sharpening:
        found = _of_sharpened(triples.row_responsibilities, mixture, encoding.sharpening, rows)
    elif isinstance(rows, Histograms):
        likelihood = Likelihood(rows, np.ones(len(rows)), encoding, mixture.used)
        found = softmax(np.concatenate(list(likelihood.log_probs(mixture.affinity))), axis=1)
    else:
        found = jax.nn.softmax(_traced(mixture, encoding, rows), axis=1)
    if not isinstance(rows, Histograms):
        return jnp.zeros_like(rows).at[:, mixture.used].set(found)
    full = np.zeros(rows.shape)
    full[:, mixture.used] = found
    return full


def _of_sharpened(
    of_rows: Callable[[Array, Array], Array],
    mixture: Mixture,
    sharpening: Sharpening,
    rows: Histograms | Array,
) -> np.ndarray | Array:
    """Call a function of ``triples`` on sharpened rows. A traced row that is bad gives NaN."""
    if isinstance(rows, Histograms):
        blocks = (sharpening(rows.dense(block)[:, mixture.used]) for block in rows.blocks())
        return np.concatenate([in_double(of_rows, mixture.affinity, x) for x in blocks])
    shares = sharpening(rows[:, np.flatnonzero(mixture.used)])  # type: ignore[arg-type]
    spoil = jnp.where(is_sound(rows, whole=False), 1, jnp.nan)[:, None]
    return of_rows(jnp.asarray(mixture.affinity, rows.dtype), shares * spoil)


def _traced(mixture: Mixture, encoding: Encoding, x: Array) -> Array:
    affinity = jnp.asarray(mixture.affinity, x.dtype)
    return traced_log_probs(x, np.flatnonzero(mixture.used), affinity, encoding)
