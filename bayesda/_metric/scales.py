"""How a row's amounts are weighed before they are transported."""

import dataclasses
from typing import ClassVar

import numpy as np

from bayesda._tables.prepared import close


@dataclasses.dataclass(frozen=True)
class Scale:
    """The paper's scale: each bin's share of its row."""

    name: ClassVar[str] = "shares"

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Weigh dense rows, in NumPy or JAX. Each result sums to 1."""
        return close(rows)
