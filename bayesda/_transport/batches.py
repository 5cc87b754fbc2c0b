"""Make the user's choice of solver into one JAX function, and map it over pairs of rows."""

import functools
import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Bool, Float
from numpy.typing import DTypeLike

from bayesda._base.forking import check_not_forked
from bayesda._base.progress import Advance
from bayesda._base.threads import spans
from bayesda._tables.scales import PreparedRows
from bayesda._transport import exact
from bayesda._transport.jax_simplex import power_of_two
from bayesda._transport.solvers import KEPT, Epsilon, Solver
from bayesda._transport.tiles import fill


def load(solver: Solver) -> None:
    """Import ott now, if it is needed. Importing it while we trace would spoil JAX's cache."""
    if solver.settings:
        import_module("bayesda._transport.sinkhorn")


def bind(
    solver: Solver, cost: Float[Array, "m n"], epsilon: Float[Array, ""] | None
) -> Callable[[Array, Array], Array]:
    """Prepare the cost once. Return a function of two rows, or of two batches of them.

    It gives the distance between each two, or NaN for bad ones.
    """
    sound = ~(jnp.isnan(cost) | (cost == -jnp.inf)).any()
    cost = jnp.where(sound, cost, 0)
    settings = solver.settings
    if settings is None:
        metric = exact.is_metric(cost, solver)

        @functools.partial(jnp.vectorize, signature="(m),(n)->()")
        def solve(a: Array, b: Array) -> Array:
            return exact.distance(solver, a, b, cost, metric)
    else:
        from bayesda._transport import sinkhorn

        prepared = sinkhorn.prepare(cost, epsilon)
        sound &= prepared.epsilon > 0

        def solve(a: Array, b: Array) -> Array:
            values = sinkhorn.distances(settings, jnp.atleast_2d(a), jnp.atleast_2d(b), prepared)
            return values.reshape(a.shape[:-1])

    def pair(a: Array, b: Array) -> Array:
        (a, a_sound), (b, b_sound) = map(jnp.vectorize(normalise, signature="(n)->(n),()"), (a, b))
        return solve(a, b) * jnp.where(sound & a_sound & b_sound, 1, jnp.nan)

    return pair


def normalise(x: Float[Array, " n"]) -> tuple[Float[Array, " n"], Bool[Array, ""]]:
    """Scale a row to sum to 1, and say if it was a histogram. If not, give a harmless one."""
    sound = (x >= 0).all() & (x.sum() > 0) & jnp.isfinite(x.sum())
    x = jnp.where(sound, x, 1)
    x /= power_of_two(jax.lax.stop_gradient(x).max())  # a huge total's reciprocal underflows
    return x / x.sum(), sound


# Entries of the cost in a block. JAX on a CPU gains nothing from large ones, and a block that is
# handed to the CPU's own solver only has to be shared among the cores.
_CPU_CELLS, _CALLBACK_CELLS = 2**18, 2**22
#: Sinkhorn's pairs share their matrix products, so they gain from large blocks on a CPU too.
_SINKHORN_CELLS = 2**25
#: The backward pass keeps Sinkhorn's solutions, and does not find them again, up to so many bins.
_MOST_KEPT = 2**23
#: A solver holds fewer numbers than this for each entry of the cost, and each pair.
_NUMBERS_IN_CELL = 8
#: A block takes this share of an accelerator's memory, or of 8 GiB if it does not say.
_SHARE_OF_MEMORY, _ASSUMED_MEMORY = 0.25, 2**33
#: On an accelerator, the fewest and the most pairs for which a block is compiled.
_FEWEST_PAIRS, _MOST_PAIRS = 2**10, 2**18
_FEWEST_ON_CPU = 16


def _block_size(cost: "Array | np.ndarray", solver: Solver, copies: int = 1) -> int:
    """Return the most pairs that JAX should solve at once, which is a power of two.

    ``copies`` allows for a backward pass. A pair's arrays are square in the cost's longer side.
    """
    cells = copies * max(cost.shape) ** 2
    if jax.default_backend() == "cpu":
        pairs = min(_CPU_CELLS // cells, 16)
        if solver.settings:
            pairs = min(_SINKHORN_CELLS // cells, 1024)
    else:
        memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", _ASSUMED_MEMORY)
        bytes_in_pair = cells * _NUMBERS_IN_CELL * cost.dtype.itemsize
        pairs = min(int(_SHARE_OF_MEMORY * memory) // bytes_in_pair, _MOST_PAIRS)
    return 1 << max(pairs.bit_length() - 1, 0)


@jax.jit(static_argnames="solver")
def single(a: Array, b: Array, cost: Array, epsilon: Any, solver: Solver) -> Float[Array, ""]:
    """Return the distance between two rows."""
    return bind(solver, cost, epsilon)(a, b)


@jax.jit(static_argnames="solver")
def traced_pairwise(
    a: Array, b: Array, cost: Array, epsilon: Any, solver: Solver
) -> Float[Array, "rows columns"]:
    """Return the distances between all the pairs of rows, inside the caller's JAX program."""
    count = len(a) * len(b)
    values = _in_blocks(lambda k: (a[k // len(b)], b[k % len(b)]), count, cost, epsilon, solver)
    return values.reshape(len(a), len(b))


@jax.jit(static_argnames="solver")
def traced_paired(
    a: Array, b: Array, cost: Array, epsilon: Float[Array, ""] | None, solver: Solver
) -> Float[Array, " rows"]:
    """Return the distance from each row of ``a`` to the matching row of ``b``."""
    return _in_blocks(lambda k: (a[k], b[k]), len(a), cost, epsilon, solver)


@jax.jit(static_argnames="solver")
def traced_triangle(x: Array, cost: Array, epsilon: Any, solver: Solver) -> Float[Array, "n n"]:
    """Return the distances within a table under a symmetric cost, solving each pair once.

    Pair ``k`` joins row ``k % n`` to the row that is ``k // n`` further on, round a circle.
    """
    n = len(x)

    def rows(k: Array) -> tuple[Array, Array]:
        i, j = k % n, (k % n + k // n) % n
        return x[jnp.minimum(i, j)], x[jnp.maximum(i, j)]

    values = _in_blocks(rows, n * (n + 1) // 2, cost, epsilon, solver)
    (i, j) = jnp.indices((n, n))
    low, gap = jnp.minimum(i, j), jnp.abs(i - j)
    return values[jnp.where(2 * gap <= n, gap * n + low, (n - gap) * n + low + gap)]


def _in_blocks(
    rows: Callable[[Array], tuple[Array, Array]],
    count: int,
    cost: Array,
    epsilon: Any,
    solver: Solver,
) -> Array:
    """Solve the pairs that ``rows`` finds by number.

    The backward pass solves each block again, unless it has room to keep Sinkhorn's solutions.
    """
    if solver.name == "exact" and solver.backend != "jax" and jax.default_backend() == "cpu":
        most = max(_CALLBACK_CELLS // max(cost.shape) ** 2, 1)
    else:
        most = _block_size(cost, solver, copies=2)
    size = math.ceil(count / math.ceil(count / most))  # so that the last block is nearly full
    pair = bind(solver, cost, epsilon)
    kept = [KEPT] if count * sum(cost.shape) <= _MOST_KEPT else []

    @functools.partial(jax.checkpoint, policy=jax.checkpoint_policies.save_only_these_names(*kept))
    def block(first: Array) -> Array:
        return pair(*rows(jnp.minimum(first + jnp.arange(size), count - 1)))

    return jax.lax.map(block, jnp.arange(0, count, size)).ravel()[:count]


class OnDevices:
    """A solver for pairs of concrete rows, which shares them among the local devices.

    Every block is padded to one shape, so that it is compiled once. The padding is skipped.
    """

    def __init__(
        self, cost: np.ndarray, epsilon: Epsilon, solver: Solver, dtype: DTypeLike, pairs: int
    ) -> None:
        check_not_forked()
        load(solver)
        self._cost = cost.astype(np.float32 if jax.default_backend() == "tpu" else dtype)
        self._symmetric = np.array_equal(cost, cost.T)
        self._epsilon, self._solver = epsilon, solver
        # Few pairs get a smaller block, from a short list of sizes, since each one is compiled.
        is_cpu = jax.default_backend() == "cpu"
        enough = _FEWEST_ON_CPU if is_cpu else _FEWEST_PAIRS
        while enough * jax.local_device_count() < pairs:
            enough *= 8
        self._size = min(_block_size(self._cost, solver), enough)
        turns = 16 if is_cpu else 1
        self._most = self._size * jax.local_device_count() * turns

    def pairwise(self, a: PreparedRows, b: PreparedRows | None, advance: Advance) -> np.ndarray:
        """Return the distances between two tables, or within one."""
        mirror = b is None and self._symmetric
        b = a if b is None else b

        def solve(rows: slice, columns: slice) -> np.ndarray:
            left = a.masses(rows)
            right = b.masses(columns)
            values = np.zeros((len(left), len(right)))
            i, j = np.nonzero(np.triu(values == 0) if mirror and rows == columns else values == 0)
            values[i, j] = self._solve(left[i], right[j])
            return values

        return fill(solve, (len(a), len(b)), self._most, mirror, advance)

    def aligned(self, a: PreparedRows, b: PreparedRows, advance: Advance) -> np.ndarray:
        """Return the distance from each row of ``a`` to the matching row of ``b``."""
        values = np.zeros(len(a))
        for rows in spans(len(a), self._most):
            values[rows] = self._solve(a.masses(rows), b.masses(rows))
            advance(rows.stop - rows.start)
        return values

    def _solve(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Pad some pairs of rows to the one compiled shape, and solve them."""
        places = np.arange(self._most)
        dtype = self._cost.dtype
        padding = (0, self._most - len(a)), (0, 0)
        left, right = (np.pad(x.astype(dtype), padding) for x in (a, b))
        with jax.enable_x64(dtype == np.float64), jax.core.eval_context():
            found = _aligned(
                left, right, places < len(a), self._cost, self._epsilon, self._solver, self._size
            )
            return np.asarray(found)[: len(a)]


@functools.partial(jax.jit, static_argnames=("solver", "size"))
def _aligned(
    a: Array, b: Array, wanted: Array, cost: Array, epsilon: Any, solver: Solver, size: int
) -> Array:
    """Solve matching rows in blocks, on every device. A block with no wanted pair is skipped."""

    def on_device(a: Array, b: Array, wanted: Array, cost: Array, epsilon: Any) -> Array:
        pairs = bind(solver, cost, epsilon)

        def block(rows: list[Array]) -> Array:
            return jax.lax.cond(rows[2].any(), pairs, lambda a, _: a[:, 0], *rows[:2])

        return jax.lax.map(
            block, [x.reshape(-1, size, *x.shape[1:]) for x in (a, b, wanted)]
        ).ravel()

    split = PartitionSpec("pairs")
    whole = PartitionSpec()
    return jax.shard_map(
        on_device,
        mesh=Mesh(jax.local_devices(), ("pairs",)),
        in_specs=(split, split, split, whole, whole),
        out_specs=split,
        check_vma=False,
    )(a, b, wanted, cost, None if epsilon is None else jnp.asarray(epsilon, cost.dtype))
