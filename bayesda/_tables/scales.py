"""How a row's amounts are weighed before they are transported.

A scale takes dense rows, in NumPy or JAX, to histograms. It treats each row alone, leaves an
empty bin empty, and never takes two different histograms to the same one. So a table streams
and stays sparse, and the distance stays a metric. Every scale is continuous: as a share shrinks to
zero, so does its mass.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import ClassVar, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse

from bayesda._base.limits import MAX_WIDE_BINS
from bayesda._base.threads import spans
from bayesda._tables.histograms import Histograms, Selection, noise_of

ScaleName: TypeAlias = Literal["shares", "roots", "log-ratios", "mixed", "tf-idf"]

#: A smaller share is lost in the rounding of its row's total, and is taken to stand for a zero.
LOWEST_FLOOR = 1e-15
# The slope of the softplus, for each standard deviation of the log-ratio.
_SLOPE = 0.5
# The ratio itself enters with this power, which leaves abundant bins a little more mass.
_POWER = 0.1
# An amount below this share of its row's largest may underflow, and so counts as zero.
_NEGLIGIBLE = 1e-300
_CELLS_IN_CACHE = 2**14  # so many cells are weighed at a time
_BELOW_SMALLEST = 10  # the floor is so many times below the smallest share that a fit saw
_LEAST_LOG_PRESENCE = -200.0  # so that a mass never underflows in double precision


@dataclasses.dataclass(frozen=True, eq=False)
class CellLayout:
    """How some values are laid out: as dense rows, or as the cells of sparse rows.

    It lets one formula serve both. No sparse row may be empty.
    """

    bins: np.ndarray | None = None  # each cell's
    starts: np.ndarray | None = None  # where each row's cells begin, and then where the last's end

    def by_bin(self, x: np.ndarray) -> np.ndarray:
        """Give each value its bin's entry."""
        return x if self.bins is None else x.take(self.bins)

    def totals(self, x: np.ndarray) -> np.ndarray:
        """Give each value its row's total."""
        if self.starts is None:
            return x.sum(axis=-1, keepdims=True)
        lengths = self.starts[1:] - self.starts[:-1]
        return np.add.reduceat(x, self.starts[:-1]).repeat(lengths)


DENSE = CellLayout()


@dataclasses.dataclass(frozen=True, eq=False)
class Shares:
    """The paper's scale: each bin's share of its row."""

    name: ClassVar[ScaleName] = "shares"

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Put dense rows on this scale."""
        return to_shares(rows)

    def inverse(self, masses: np.ndarray) -> np.ndarray:
        """Return the shares of the one row that has these masses."""
        return to_shares(masses)


@dataclasses.dataclass(frozen=True, eq=False)
class Roots:
    """The cube roots of the shares, which give rare bins more weight."""

    name: ClassVar[ScaleName] = "roots"

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Put dense rows on this scale."""
        xp = rows.__array_namespace__()
        shares = to_shares(rows)
        present = _is_present(shares)
        return to_shares(xp.where(present, shares, 1) ** (1 / 3) * present)

    def inverse(self, masses: np.ndarray) -> np.ndarray:
        """Return the shares of the one row that has these masses."""
        return to_shares(masses**3)


@dataclasses.dataclass(frozen=True, eq=False)
class LogRatios:
    """How high each cell is for its own bin, nearly regardless of how abundant that bin is.

    A cell's log-ratio is turned into a standard score, which goes through a softplus to become a
    positive mass. Two different rows cannot get the same masses. Those would be in proportion
    before they are normalised, so one row's log-ratios would all be higher, and yet each row's have
    the same weighted mean.

    A logarithm has no limit at zero, so a share below ``floor`` fades out. See ``presence``.

    The *mixed* scale is a weighted mean of these masses and the plain shares. It also keeps two
    rows apart. If it did not, the bin whose share rose by the greatest factor from one to the other
    would have lost log-ratio mass, so the normaliser would have risen. By the bin whose share fell
    most, it would have fallen.
    """

    centre: np.ndarray  # each bin's mean log-ratio, where it is present
    spread: np.ndarray  # and its standard deviation
    weight: np.ndarray
    floor: float  # a share
    plain_shares: float = 0.0  # the part of a row's mass that is its shares

    @property
    def name(self) -> ScaleName:
        """The name by which users know this scale."""
        return "mixed" if self.plain_shares else "log-ratios"

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Put dense rows on this scale."""
        shares = to_shares(rows)
        if not isinstance(shares, np.ndarray):
            logs, present = log_shares(rows)
            return self._mixed(self.masses(logs, present * presence(logs, self.floor)), shares)
        # Logs and powers take most of the time, so NumPy works them out only for the filled cells.
        masses = np.zeros(shares.shape)
        for run in spans(len(shares), _CELLS_IN_CACHE // shares.shape[1]):
            block = shares[run]
            cells = np.flatnonzero(_is_present(block))
            starts = cells.searchsorted(np.arange(0, block.size + 1, block.shape[1]))
            layout = CellLayout(cells % block.shape[1], starts)
            masses[run].ravel()[cells] = self.of_cells(block.take(cells), layout)
        return masses

    def of_cells(self, shares: np.ndarray, layout: CellLayout) -> np.ndarray:
        """Put the positive shares of sparse rows on this scale."""
        logs = np.log(shares)
        is_faint = shares.min(initial=1) < self.floor
        present = presence(logs, self.floor) if is_faint else np.ones(1)
        return self._mixed(self.masses(logs, present, layout), shares)

    def _mixed(self, masses: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return (1 - self.plain_shares) * masses + self.plain_shares * shares

    def inverse(self, masses: np.ndarray) -> np.ndarray:
        """Return the shares of the one row that has these masses.

        Before it is normalised, a cell's mass rises with its own share, if the row's level is held
        fixed. So bisection finds each share, given the level and the normalising factor. The factor
        is the one at which the shares sum to 1, and the level the one that those shares then have.
        """
        from scipy.optimize import brentq
        from scipy.special import logsumexp

        held = masses > 0
        own = self.of_bins(held)
        wanted = np.log(masses[held])
        with np.errstate(divide="ignore"):
            log_parts = np.log([1 - self.plain_shares, self.plain_shares])

        def logs_at(log_factor: float, level: float) -> np.ndarray:
            logs = np.zeros(len(wanted))
            for halving in range(48):
                scores = (logs - own.centre - level) * _SLOPE / own.spread
                # Far below zero, the log of a softplus is its argument.
                log_mass = np.log(np.logaddexp(0, np.maximum(scores, -40))) + np.minimum(
                    scores + 40, 0
                )
                log_mass += _POWER * (logs - level) + log_presence(logs, self.floor)
                log_mass += np.log(own.weight) - log_factor
                log_mixed = np.logaddexp(log_parts[0] + log_mass, log_parts[1] + logs)
                logs += np.where(log_mixed < wanted, 256.0, -256.0) / 2**halving
            return logs

        def logs_of(level: float) -> np.ndarray:
            return logs_at(
                brentq(lambda x: logsumexp(logs_at(x, level)), -1e9, 1e3, maxiter=500), level
            )

        def imbalance(level: float) -> float:
            logs = logs_of(level)
            precision = presence(logs, self.floor) / own.spread**2
            return float((logs - own.centre - level) @ precision / precision.sum())

        shares = np.zeros(len(masses))
        shares[held] = np.exp(logs_of(brentq(imbalance, -100, 100)))
        return to_shares(shares)

    def of_bins(self, bins: np.ndarray) -> Self:
        """Return the same scale for some of its bins, which are given as a mask."""
        return dataclasses.replace(
            self, centre=self.centre[bins], spread=self.spread[bins], weight=self.weight[bins]
        )

    def masses(
        self, logs: np.ndarray, present: np.ndarray, layout: CellLayout = DENSE
    ) -> np.ndarray:
        """Weigh rows from the logs of their shares, and from each cell's presence, from 0 to 1."""
        xp = logs.__array_namespace__()
        centre, spread, weight = (
            xp.asarray(layout.by_bin(x), dtype=logs.dtype)
            for x in (self.centre, self.spread, self.weight)
        )
        deviations = self.deviations(logs, present, layout)
        scores = deviations * (_SLOPE / spread)
        size = xp.maximum(scores, -scores)  # unlike JAX's abs, this has no slope at zero
        softplus = xp.maximum(scores, 0) + xp.log1p(xp.exp(-size))
        masses = softplus * xp.exp(_POWER * (deviations + centre)) * weight * present
        return masses / layout.totals(masses)

    def deviations(
        self, logs: np.ndarray, present: np.ndarray, layout: CellLayout = DENSE
    ) -> np.ndarray:
        """Return each log-ratio less its bin's centre, and zero for an empty bin.

        The ratio is to the row's level: the mean over the bins that it holds, in which steady
        bins count most. One bin that swings therefore does not move all the others with it.
        """
        xp = logs.__array_namespace__()
        offsets = logs - xp.asarray(layout.by_bin(self.centre), dtype=logs.dtype)
        precision = present * xp.asarray(layout.by_bin(self.spread**-2), dtype=logs.dtype)
        level = layout.totals(offsets * precision) / layout.totals(precision)
        return (offsets - level) * (present > 0)


@dataclasses.dataclass(frozen=True, eq=False)
class TfIdf:
    """The scale for words: the square root of a share, times the word's weight.

    The usual damping is 1 + log(count). The root is close to it, and needs no whole counts.
    """

    word_weights: np.ndarray

    name: ClassVar[ScaleName] = "tf-idf"

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Put dense rows on this scale."""
        xp = rows.__array_namespace__()
        shares = to_shares(rows)
        present = _is_present(shares)
        roots = xp.sqrt(xp.where(present, shares, 1)) * present
        return to_shares(roots * xp.asarray(self.word_weights, dtype=roots.dtype))

    def inverse(self, masses: np.ndarray) -> np.ndarray:
        """Return the shares of the one row that has these masses."""
        return to_shares((masses / self.word_weights) ** 2)


Scale: TypeAlias = Shares | Roots | LogRatios | TfIdf


def on_cells(scale: Scale, block: sparse.csr_array) -> sparse.csr_array:
    """Put sparse rows on a scale, in a time that grows only with their non-zero cells."""
    layout = CellLayout(block.indices, block.indptr)
    masses = block.data / layout.totals(block.data)
    if masses.min(initial=1) <= _NEGLIGIBLE:
        largest = np.repeat(np.maximum.reduceat(masses, block.indptr[:-1]), np.diff(block.indptr))
        kept = masses * (masses > _NEGLIGIBLE * largest)
        block = sparse.csr_array((kept, block.indices, block.indptr), block.shape, copy=True)
        block.eliminate_zeros()
        layout = CellLayout(block.indices, block.indptr)
        masses = block.data
    if isinstance(scale, LogRatios):
        masses = scale.of_cells(masses, layout)
    elif isinstance(scale, Roots):
        roots = masses ** (1 / 3)
        masses = roots / layout.totals(roots)
    elif isinstance(scale, TfIdf):
        roots = np.sqrt(masses) * layout.by_bin(scale.word_weights)
        masses = roots / layout.totals(roots)
    return sparse.csr_array((masses, block.indices, block.indptr), block.shape)


def _is_present(shares: np.ndarray) -> np.ndarray:
    return shares > _NEGLIGIBLE * shares.max(axis=-1, keepdims=True)


def log_shares(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log of each share, and a 1 for each cell that is not empty.

    Both are zero for an empty cell.
    """
    xp = rows.__array_namespace__()
    shares = to_shares(rows)
    present = _is_present(shares)
    return xp.log(xp.where(present, shares, 1)), present.astype(rows.dtype)


def presence(logs: np.ndarray, floor: float) -> np.ndarray:
    """Return how fully a cell counts as present, given the log of its share.

    That is min(1, share / floor)². It multiplies the cell's mass, and its say in the row's level.
    So a tiny share is nearly the same as a zero.
    """
    return logs.__array_namespace__().exp(log_presence(logs, floor))


def log_presence(logs: np.ndarray, floor: float) -> np.ndarray:
    """Return the logarithm of ``presence``."""
    xp = logs.__array_namespace__()
    return xp.maximum(xp.minimum(2 * (logs - math.log(floor)), 0), _LEAST_LOG_PRESENCE)


def floor_below(smallest_share: float) -> float:
    """Return the floor of the log-ratio scale, given a table's least positive share."""
    return max(smallest_share / _BELOW_SMALLEST, LOWEST_FLOOR)


def as_vectors(scale: Scale, points: np.ndarray) -> np.ndarray:
    """Turn the rows' mean points into their vectors.

    A long document's mean point lies near the origin, so for words only its direction is kept.
    """
    if not isinstance(scale, TfIdf):
        return points
    xp = points.__array_namespace__()
    squares = (points**2).sum(axis=1, keepdims=True)
    vectors: np.ndarray = points / xp.sqrt(xp.where(squares == 0, 1, squares))
    return vectors


def scale_arrays(scale: Scale) -> dict[str, np.ndarray]:
    """Return a scale's parameters, under the names that they are saved by."""
    return {f"scale/{name}": np.asarray(x) for name, x in vars(scale).items()}


def scale_as_draw(scale: Scale) -> dict[str, np.ndarray]:
    """Return the parameters that differ between draws. All draws share the floor."""
    arrays = scale_arrays(scale)
    return {name: np.atleast_1d(x) for name, x in arrays.items() if name != "scale/floor"}


def scale_from(name: str, arrays: Mapping[str, np.ndarray]) -> Scale:
    """Rebuild the named scale from the arrays of ``scale_arrays``."""
    if name in ("log-ratios", "mixed"):
        return log_ratios_from(arrays)
    kinds: dict[str, type[Shares | Roots | TfIdf]] = {x.name: x for x in (Shares, Roots, TfIdf)}
    kind = kinds[name]
    return kind(*(arrays[f"scale/{field.name}"] for field in dataclasses.fields(kind)))


def log_ratios_from(arrays: Mapping[str, np.ndarray]) -> LogRatios:
    """Rebuild the log-ratio scale from the arrays of ``scale_arrays``."""
    centre, spread, weight = (arrays[f"scale/{name}"] for name in ("centre", "spread", "weight"))
    floor, plain_shares = (arrays[f"scale/{name}"].item() for name in ("floor", "plain_shares"))
    return LogRatios(centre, spread, weight, floor, plain_shares)


def to_shares(rows: np.ndarray) -> np.ndarray:
    """Divide each row by its total."""
    return rows / rows.sum(axis=-1, keepdims=True)


@dataclasses.dataclass(frozen=True)
class PreparedRows:
    """Rows in a cost's bins, on its scale, each summing to 1.

    Solvers and searches take nothing else, and nothing that prepares rows takes these. So no row
    can miss its preparation, or get it twice. The scale acts on a block as it is read, so a
    large table streams.
    """

    _table: Histograms
    _scale: Scale | None = Shares()

    def __len__(self) -> int:
        return len(self._table)

    @property
    def width(self) -> int:
        """The number of bins."""
        return self._table.width

    @property
    def platform(self) -> str:
        """Where the caller's array lives."""
        return self._table.platform

    @property
    def noise(self) -> float:
        """The relative precision of the amounts that the caller gave."""
        return noise_of(self._table)

    @property
    def stays_sparse(self) -> bool:
        """Whether the rows have so many bins that making them dense would take most of the time."""
        widest = self.width > MAX_WIDE_BINS and sparse.issparse(self._table.values)
        return widest or isinstance(self._scale, TfIdf)

    @property
    def cells_in_a_row(self) -> float:
        """The mean number of bins that a row holds. A dense table is judged by its first block."""
        values = self._table.values
        if not isinstance(values, np.ndarray):
            return float(values.nnz / len(self))
        first = values[self.blocks()[0]]
        return float(np.count_nonzero(first) / len(first))

    def blocks(self) -> list[slice]:
        """Cut the rows into runs that are small enough to make dense."""
        return self._table.blocks()

    def masses(self, rows: Selection = slice(None)) -> np.ndarray:
        """Return the masses of the chosen rows, as a dense array."""
        if self._scale is None:
            return self._table.dense(rows)
        if self.stays_sparse:
            return self.cells(rows).toarray()
        masses = self._scale(self._table.dense(rows))
        if math.isnan(masses.sum()):  # a solver would see no mass, and answer 0
            row = np.arange(len(self))[rows][np.isnan(masses).any(axis=1).argmax()]
            raise ValueError(f"{self.place(row)} cannot be put on the model's scale")
        return masses

    def cells(self, rows: Selection = slice(None)) -> sparse.csr_array:
        """Return the masses of the chosen rows, as a sparse array."""
        block = self._table.cells(rows)
        return block if self._scale is None else on_cells(self._scale, block)

    def filled(self, rows: slice) -> np.ndarray:
        """Return which cells are not empty. No scale changes that, so none is applied."""
        return np.asarray(self._table.dense(rows) != 0)

    def place(self, row: int) -> str:
        """Name a row for a message."""
        return self._table.place(row)


def already_prepared(table: Histograms) -> PreparedRows:
    """Wrap rows that are already on a scale. Even to normalise them would change last bits."""
    return PreparedRows(table, None)
