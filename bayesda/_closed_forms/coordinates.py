"""Coordinates for the bins of a wide table, from the leading eigenvectors of their correlations.

The correlation matrix is never formed. It is only multiplied by a few vectors, a block of sparse
rows at a time (Halko, Martinsson and Tropp, 2011), so the table streams, and parts add up.
"""

import functools
import operator
from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse

from bayesda._base.limits import free_memory
from bayesda._base.progress import track
from bayesda._base.threads import thread_map
from bayesda._closed_forms.correlation import standardise, trust
from bayesda._tables.histograms import Histograms
from bayesda._tables.scales import CellLayout, LogRatios, Scale, Shares, on_cells
from bayesda._tables.table import Table
from bayesda._tables.weights import weighted_cells

MOST_AXES = 32
_SPARE_AXES, _PASSES = 8, 6
_KEPT = 0.99  # of the axes' squared weights
_STEEP, _FLAT = 0.01, 1.0  # each bin's sᵢ before scaling, on shares and on the other scales
_UNUSED = 25.0  # and that of a bin that no row holds
_MOST_COMMON = 1000

Block = tuple[sparse.csr_array, np.ndarray]  # rows, and their weights


def wide_log_ratios(table: Table, weights: np.ndarray | None) -> LogRatios:
    """The log-ratio scale, without the weights that would need every correlation."""
    held = table.map(functools.partial(_Rows, Shares()), weights)
    return standardise(lambda x: held.ask(_Rows.log_sums, operator.add, [x])[0])[0]


def coordinates(
    table: Table, weights: np.ndarray | None, scale: Scale, rank: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Give each bin a direction. The rank is by default the least that holds most of the weight.

    An axis weighs its eigenvalue's lead over the first that is left out, which is mostly noise.
    On shares, as in ``profiles``, bins are close if they keep the same company. On other scales,
    as in ``correlation``, they are close if they vary together, and the cost is nearly flat.

    Returns:
        A ``Coordinates.table``, and the bins that most rows hold, commonest first.
    """
    held = table.map(functools.partial(_Rows, scale), weights)
    ((total, support, sums, squares),) = held.ask(_Rows.sums, operator.add, [None])
    common = np.argsort(-support, kind="stable")[: min(_MOST_COMMON, np.count_nonzero(support))]
    if rank == 0:
        return np.full((len(support), 1), 0.5), common
    mean, believed = sums / total, trust(support)
    variance = squares / total - mean**2
    factors = (believed / np.sqrt(np.where(variance > 1e-12 * mean**2, variance, np.inf)))[:, None]

    def correlate(vectors: np.ndarray) -> np.ndarray:
        (product,) = held.ask(_Rows.product, operator.add, [scaled := vectors * factors])
        return np.asarray((product / total[0] - np.outer(mean, mean @ scaled)) * factors)

    values, vectors = _leading(correlate, support > 0)
    on_shares = isinstance(scale, Shares)
    noise = values[MOST_AXES] if len(values) > MOST_AXES else 0.0
    strengths = np.maximum(values[:MOST_AXES] - noise, 0) ** (1.0 if on_shares else 0.5)
    held_by = np.cumsum(strengths**2)
    rank = rank or int(np.searchsorted(held_by, _KEPT * held_by[-1])) + 1
    directions = (vectors[:, :MOST_AXES] * strengths)[:, :rank] * (factors > 0)
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    points = directions / np.where(lengths > 0, lengths, 1) * believed[:, None]
    own = _STEEP if on_shares else _FLAT
    # What is not believed of a bin moves it away from all the others, which then cost about 1.
    rest = np.where(support > 0, 1 + own - np.sum(points**2, axis=1), _UNUSED)
    unit = 2 + 2 * own
    return np.column_stack([rest / unit, points / np.sqrt(unit)]), common


def _leading(
    multiply: Callable[[np.ndarray], np.ndarray], used: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues and their vectors, by subspace iteration from a fixed start.

    A few passes do not forget the start. So its rows are dealt to the bins in the order of their
    summed correlations, which does not depend on how the table's rows or columns are ordered.
    """
    size = len(used)
    image = np.empty((size, min(MOST_AXES + _SPARE_AXES, size)))
    order = np.lexsort((multiply(np.ones((size, 1)))[:, 0], ~used))
    image[order] = np.random.default_rng(0).normal(size=image.shape)
    with track("Passes", _PASSES) as advance:
        for _ in range(_PASSES):
            image = multiply(basis := np.linalg.qr(image)[0])
            advance(1)
    values, turn = np.linalg.eigh(basis.T @ image)
    vectors = (image @ turn)[:, ::-1]  # one more multiplication, for nothing
    vectors /= np.linalg.norm(vectors, axis=0) + np.finfo(float).tiny
    return values[::-1], vectors * np.sign(
        vectors[np.abs(vectors).argmax(axis=0), range(len(turn))]
    )


class _Rows:
    """One part's rows on a scale. They are kept from pass to pass, if there is room."""

    def __init__(self, scale: Scale, part: Histograms, weights: np.ndarray) -> None:
        self._scale, self._part, self._weights = scale, part, weights
        cells = getattr(part.values, "nnz", part.values.size)
        self._kept = list(self._read()) if cells < 2**20 or 48 * cells < free_memory() else None

    def log_sums(self, scale: LogRatios | None) -> np.ndarray:
        """What ``standardise`` takes: each bin's weight of rows, and its sums of x and x²."""

        def of(rows: sparse.csr_array, w: np.ndarray) -> np.ndarray:
            x = np.log(rows.data)
            if scale is not None:
                x = scale.deviations(x, np.broadcast_to(1.0, len(x)), CellLayout(rows))
            return _moments(rows, x, w)

        return self._summed(of, (3, self._part.width))

    def sums(self, _: None) -> np.ndarray:
        """The weight of all rows, and of those that hold each bin; its sums of x and x²."""
        sums = self._summed(lambda rows, w: _moments(rows, rows.data, w), (3, self._part.width))
        return np.vstack([np.full(self._part.width, self._weights.sum()), sums])

    def product(self, vectors: np.ndarray) -> np.ndarray:
        """Xᵀ W X times some vectors."""
        return self._summed(lambda rows, w: rows.T @ (rows @ vectors * w[:, None]), vectors.shape)

    def _summed(
        self, of: Callable[[sparse.csr_array, np.ndarray], np.ndarray], shape: tuple[int, ...]
    ) -> np.ndarray:
        blocks = self._read() if self._kept is None else self._kept
        return sum(thread_map(lambda block: of(*block), blocks), np.zeros(shape))

    def _read(self) -> Iterable[Block]:
        return thread_map(
            lambda x: (on_cells(self._scale, x[0]), x[1]), weighted_cells(self._part, self._weights)
        )


def _moments(rows: sparse.csr_array, x: np.ndarray, w: np.ndarray) -> np.ndarray:
    powers = (np.ones(len(x)), x, x**2)
    return np.array(
        [w @ sparse.csr_array((y, rows.indices, rows.indptr), rows.shape) for y in powers]
    )
