"""Rows that are ready for transport."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from bayesda._tables.histograms import Histograms, Selection


def close(rows: np.ndarray) -> np.ndarray:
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
    _scale: Callable[[np.ndarray], np.ndarray] = close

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

    def blocks(self) -> list[slice]:
        """Runs of rows that are small enough to make dense."""
        return self._table.blocks()

    def masses(self, rows: Selection = slice(None)) -> np.ndarray:
        """The chosen rows, dense."""
        masses = self._scale(self._table.dense(rows))
        if math.isnan(masses[:, 0].sum()):  # a solver would see no mass, and answer 0
            row = np.arange(len(self))[rows][np.isnan(masses[:, 0]).argmax()]
            raise ValueError(f"{self.place(row)} cannot be put on the model's scale")
        return masses

    def filled(self, rows: slice) -> np.ndarray:
        """Which cells are not empty. That needs no scaling, since no scale fills an empty one."""
        return np.asarray(self._table.dense(rows) != 0)

    def place(self, row: int) -> str:
        """Name a row for a message."""
        return self._table.place(row)


def already_prepared(table: Histograms) -> PreparedRows:
    """Take back rows that were stored prepared. Even closing them again would change last bits."""
    return PreparedRows(table, np.asarray)
