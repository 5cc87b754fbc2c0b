"""Coordinates for the bins of a wide table, from the leading eigenvectors of their products.

The N × N matrix of those is never formed. It is only multiplied by a few vectors, a block of sparse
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
from bayesda._tables.sampling import weighted_cells
from bayesda._tables.scales import (
    CellLayout,
    LogRatios,
    Scale,
    Shares,
    TfIdf,
    on_cells,
    presence,
)
from bayesda._tables.table import Table, map_parts

MOST_AXES = 256
# How many principal axes are computed, unless the caller asks for more.
_AXES = 32
# A table of words gets one axis for every 20 rows, but no fewer than 16 and no more than 100.
_ROWS_AN_AXIS, _WORD_AXES = 20, (16, 100)
# A word's burstiness is shrunk toward the usual one, as if that had been seen in this many rows.
_USUAL_ROWS = 2
_SPARE_AXES, _PASSES = 8, 6
# The axes that are kept hold this share of the squared weights.
_KEPT = 0.99
# The length sᵢ of each bin's own axis, before scaling: on plain shares, and on the other scales.
_STEEP, _FLAT = 0.01, 1.0
# The length of a word's own axis.
_OWN_MEANING = 0.1
# What stands in for the squared length of the own axis of a bin that no row holds.
_UNUSED = 25.0
_MOST_COMMON = 1000
_TRACE = 1e-20  # a row with less mass than this in a bin does not hold that bin

Block = tuple[sparse.csr_array, np.ndarray]  # rows, and their weights
Multiply = Callable[[np.ndarray], np.ndarray]  # a matrix, times some vectors


def wide_log_ratios(table: Table, weights: np.ndarray | None, floor: float) -> LogRatios:
    """Fit the log-ratio scale, without the bins' weights, which need every correlation."""
    held = map_parts(table, functools.partial(_Rows, Shares()), weights)
    log_sums = functools.partial(_Rows.log_sums, floor=floor)
    return standardise(lambda x: held.map_reduce(log_sums, operator.add, [x])[0], floor)[0]


def tf_idf(table: Table, weights: np.ndarray | None) -> TfIdf:
    """Fit the scale for words. A word weighs scikit-learn's smoothed idf, times its burstiness.

    Its burstiness is its mean count in the rows that hold it. A document repeats the words that it
    is about, and uses others, however rare, only once (Church and Gale, 1995).
    """
    held = map_parts(table, functools.partial(_Rows, Shares()), weights)
    ((total, support, counts),) = held.map_reduce(_Rows.counts, operator.add, [None])
    usual = counts.sum() / support.sum()
    burstiness = (counts + _USUAL_ROWS * usual) / (support + _USUAL_ROWS)
    return TfIdf((1 + np.log((1 + total) / (1 + support))) * burstiness)


def coordinates(
    table: Table, weights: np.ndarray | None, scale: Scale, rank: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Give each bin a point, in ``rank`` dimensions or as many as suit the table.

    Returns:
        A ``Coordinates.table``, and the bins that most rows hold, commonest first.
    """
    held = map_parts(table, functools.partial(_Rows, scale), weights)
    ((total, support, sums, squares),) = held.map_reduce(_Rows.sums, operator.add, [None])
    common = np.argsort(-support, kind="stable")[: min(_MOST_COMMON, np.count_nonzero(support))]
    if rank == 0:
        return np.full((len(support), 1), 0.5), common
    words = isinstance(scale, TfIdf)

    def mean_product(vectors: np.ndarray) -> np.ndarray:
        product = _Rows.unit_product if words else _Rows.product
        return np.asarray(held.map_reduce(product, operator.add, [vectors])[0] / total[0])

    if words:
        return _of_words(
            mean_product, sums / total, searched_axes(scale.name, total[0], rank), rank
        ), common
    on_shares = isinstance(scale, Shares)
    return _of_correlations(
        mean_product, support, sums / total, squares / total, on_shares, rank
    ), common


def searched_axes(scale: str | None, rows: float, rank: int | None) -> int:
    """Return how many axes are worked out for a table. No fit keeps more than these."""
    usual = np.clip(rows // _ROWS_AN_AXIS, *_WORD_AXES) if scale == TfIdf.name else _AXES
    return max(int(usual), rank or 0)


def _of_correlations(
    mean_product: Multiply,
    support: np.ndarray,
    mean: np.ndarray,
    mean_square: np.ndarray,
    on_shares: bool,
    rank: int | None,
) -> np.ndarray:
    """Place the bins by the leading eigenvectors of their correlations.

    By default the rank is the least that holds most of the axes' weight. On shares, as in
    ``profiles``, bins are close if they keep the same company. On other scales, as in
    ``correlation``, they are close if they vary together, and the cost is nearly flat.
    """
    believed = trust(support)
    variance = mean_square - mean**2
    factors = (believed / np.sqrt(np.where(variance > 1e-12 * mean**2, variance, np.inf)))[:, None]

    def correlate(vectors: np.ndarray) -> np.ndarray:
        scaled = vectors * factors
        return np.asarray((mean_product(scaled) - np.outer(mean, mean @ scaled)) * factors)

    leads, vectors = _leading(correlate, support > 0, max(_AXES, rank or 0))
    strengths = leads ** (1.0 if on_shares else 0.5)
    held_by = np.cumsum(strengths**2)
    rank = rank or int(np.searchsorted(held_by, _KEPT * held_by[-1])) + 1
    points = _at_unit_length((vectors * strengths)[:, :rank] * (factors > 0)) * believed[:, None]
    own = _STEEP if on_shares else _FLAT
    # What is not believed of a bin moves it away from all the others, which then cost about 1.
    rest = np.where(support > 0, 1 + own - np.sum(points**2, axis=1), _UNUSED)
    return _in_units(rest, points, own)


def _of_words(
    mean_product: Multiply, mass: np.ndarray, searched: int, rank: int | None
) -> np.ndarray:
    """Place each word at its direction in latent semantic analysis (Deerwester and others, 1990).

    The origin is the mean row's point. A word that no row holds lies there, and as far out on its
    own axis as the others are from there, so that it is like a word that goes with no other.
    """
    used = mass > 0
    leads, vectors = _leading(mean_product, used, searched)
    rank = rank or max(int(np.sum(leads > 1e-12)), 1)  # a few rows have only a few axes
    directions = _at_unit_length((vectors * np.sqrt(leads))[:, :rank])
    points = (directions - mass @ directions) * used[:, None]
    return _in_units(
        _OWN_MEANING + ~used * (mass @ np.sum(points**2, axis=1)), points, _OWN_MEANING
    )


def _at_unit_length(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def _in_units(rest: np.ndarray, points: np.ndarray, own: float) -> np.ndarray:
    """Build a ``Coordinates.table``, scaled so that two directions at right angles cost 1."""
    unit = 2 + 2 * own
    return np.column_stack([rest / unit, points / np.sqrt(unit)])


def _leading(multiply: Multiply, used: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues, less the next one, and their eigenvectors.

    The next eigenvalue is taken off because it is mostly noise.

    They come from subspace iteration, in which a few passes do not forget the random start. So the
    start's rows are dealt to the bins in the order of their summed products, which does not depend
    on how the table's rows or columns are ordered.
    """
    size = len(used)
    image = np.empty((size, min(count + _SPARE_AXES, size)))
    order = np.lexsort((multiply(np.ones((size, 1)))[:, 0], ~used))
    image[order] = np.random.default_rng(0).normal(size=image.shape)
    with track("Passes", _PASSES) as advance:
        for done in range(_PASSES):
            basis = _orthonormal(image) if done else image
            image = multiply(basis)
            advance(1)
    values, turn = np.linalg.eigh(basis.T @ image)
    # The image is already at hand, so one more step of the power method costs nothing.
    vectors = (image @ turn)[:, ::-1]
    vectors /= np.linalg.norm(vectors, axis=0) + np.finfo(float).tiny
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), range(len(turn))])
    noise = values[-count - 1] if len(values) > count else 0.0
    return np.maximum(values[::-1][:count] - noise, 0), vectors[:, :count]


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Return a basis of the columns' span. A direction that is only rounding becomes zeros.

    It takes two matrix products, which are several times as quick as a QR factorisation.
    """
    squares, turn = np.linalg.eigh(vectors.T @ vectors)
    is_real = squares > 1e-14 * squares[-1]
    return np.asarray(vectors @ (turn / np.sqrt(np.where(is_real, squares, np.inf))))


class _Rows:
    """One part of a table, on a scale. Its rows are kept from pass to pass, if there is room."""

    def __init__(self, scale: Scale, part: Histograms, weights: np.ndarray) -> None:
        self._scale, self._part, self._weights = scale, part, weights
        cells = getattr(part.values, "nnz", part.values.size)
        self._kept = list(self._read()) if cells < 2**20 or 48 * cells < free_memory() else None

    def log_sums(self, scale: LogRatios | None, floor: float) -> np.ndarray:
        """Return each bin's weight of rows, and its sums of x and x², for ``standardise``."""

        def of(rows: sparse.csr_array, w: np.ndarray) -> np.ndarray:
            x = np.log(rows.data)
            present = presence(x, floor)
            if scale is not None:
                x = scale.deviations(x, present, CellLayout(rows.indices, rows.indptr))
            return _bin_sums(rows, [present, present * x, present * x**2], w)

        return self._summed(of, (3, self._part.width))

    def sums(self, _: None) -> np.ndarray:
        """Return four numbers a bin: all rows' weight, that of those that hold it, Σx and Σx²."""
        sums = self._summed(lambda rows, w: _moments(rows, rows.data, w), (3, self._part.width))
        return np.vstack([np.full(self._part.width, self._weights.sum()), sums])

    def counts(self, _: None) -> np.ndarray:
        """Return the first three of ``sums``, with each row's least amount taken as one count."""

        def of(rows: sparse.csr_array, w: np.ndarray) -> np.ndarray:
            least = np.minimum.reduceat(rows.data, rows.indptr[:-1])
            return _moments(rows, rows.data / np.repeat(least, np.diff(rows.indptr)), w)[:2]

        sums = self._summed(of, (2, self._part.width))
        return np.vstack([np.full(self._part.width, self._weights.sum()), sums])

    def product(self, vectors: np.ndarray) -> np.ndarray:
        """Multiply some vectors by Xᵀ W X, where X holds the rows and W their weights."""
        return self._summed(lambda rows, w: rows.T @ (rows @ vectors * w[:, None]), vectors.shape)

    def unit_product(self, vectors: np.ndarray) -> np.ndarray:
        """Return the ``product`` of the table whose rows are scaled to unit length."""

        def of(rows: sparse.csr_array, w: np.ndarray) -> np.ndarray:
            squares = np.add.reduceat(rows.data**2, rows.indptr[:-1])
            return np.asarray(rows.T @ (rows @ vectors * (w / squares)[:, None]))

        return self._summed(of, vectors.shape)

    def _summed(
        self, of: Callable[[sparse.csr_array, np.ndarray], np.ndarray], shape: tuple[int, ...]
    ) -> np.ndarray:
        """Add up a function of each block of rows and its weights."""
        blocks = self._read() if self._kept is None else self._kept
        return sum(thread_map(lambda block: of(*block), blocks), np.zeros(shape))

    def _read(self) -> Iterable[Block]:
        return thread_map(
            lambda x: (on_cells(self._scale, x[0]), x[1]), weighted_cells(self._part, self._weights)
        )


def _moments(rows: sparse.csr_array, x: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Return each bin's weight of the rows that hold it, and its weighted sums of x and x²."""
    return _bin_sums(rows, [1.0 * (x > _TRACE), x, x**2], w)


def _bin_sums(rows: sparse.csr_array, values: list[np.ndarray], w: np.ndarray) -> np.ndarray:
    """Sum each array of values, which has one for each cell, over the weighted rows."""
    return np.array(
        [w @ sparse.csr_array((x, rows.indices, rows.indptr), rows.shape) for x in values]
    )
