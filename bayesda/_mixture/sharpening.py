"""Put any table into the form that the paper's model expects.

The model suits rows that lie near the simplex's faces, in bins of equal standing. On other rows it
spends its components on clustering, and has many modes. So each cell is replaced by its rank
u ∈ (0, 1) within its bin, on the log-ratio scale. If bin i ranks highest in a row, the others get

    log(dⱼ / dᵢ) = (log(uⱼ / uᵢ) − δ) / ((1 + δ) α)

For independent bins uⱼ / uᵢ is uniform, so dⱼ / dᵢ is nearly Beta(α, 1). That is what component i
gives when every λᵢⱼ is a small α. So unrelated bins get λ = α, whatever their size. The margin δ
leaves no doubt of which component made a row, and so gives the likelihood one mode.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Self

import numpy as np

from bayesda._mixture.prior import UNRELATED
from bayesda._tables.scales import LogRatios, scale_arrays

_MARGIN = 0.05
_QUANTILES = 1024
_TIE_BREAK = 0.1 / _QUANTILES  # between equal ranks, the larger mass leads


@dataclasses.dataclass(frozen=True, eq=False)
class Sharpening:
    """What ranks a new row among the fitted ones. It covers only the used bins."""

    scale: LogRatios
    quantiles: np.ndarray  # (bins, 1024): of each bin's masses on the scale

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray, scale: LogRatios) -> Self:
        """From dense rows, and their positive weights."""
        levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        found = np.quantile(scale(rows), levels, axis=0, weights=weights, method="inverted_cdf")
        return cls(scale, np.ascontiguousarray(found.T))

    def log_shares(self, rows: np.ndarray) -> np.ndarray:
        """The logs of the sharpened rows, in NumPy or JAX. The shares themselves may underflow."""
        xp = rows.__array_namespace__()
        # A row with all its mass in unused bins is read as flat.
        masses = self.scale(xp.where(rows.any(axis=1, keepdims=True), rows, 1))
        curves = zip(masses.T, self.quantiles, self._log_ranks, strict=True)
        ranks = xp.stack([xp.interp(*x) for x in curves], axis=1).astype(rows.dtype)
        ranks += _TIE_BREAK * masses
        leads = xp.arange(len(self.quantiles)) == ranks.argmax(axis=1, keepdims=True)
        gaps = ranks.max(axis=1, keepdims=True) - ranks + _MARGIN
        # The other shares are below 1e-20, so the row already sums to 1.
        return xp.where(leads, 0, -gaps / ((1 + _MARGIN) * UNRELATED))

    @functools.cached_property
    def _log_ranks(self) -> np.ndarray:
        """The mean of log u over the ranks that tie with each quantile, as a bin's zeros do."""
        low, high = (
            np.array([np.searchsorted(x, x, side) for x in self.quantiles]) / len(self.quantiles.T)
            for side in ("left", "right")
        )
        integral = high * np.log(high) - low * np.log(np.where(low > 0, low, 1))
        return np.asarray(integral / (high - low) - 1)

    def arrays(self) -> dict[str, np.ndarray]:
        """For a file."""
        named = scale_arrays(self.scale) | {"quantiles": self.quantiles}
        return {f"sharpening/{name}": x for name, x in named.items()}

    @classmethod
    def read(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of ``arrays``."""
        parts = (arrays[f"sharpening/scale/{name}"] for name in ("centre", "spread", "weight"))
        return cls(LogRatios(*parts), arrays["sharpening/quantiles"])
