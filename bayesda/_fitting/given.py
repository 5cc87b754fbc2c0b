"""Put a user's own Λ, or draws of it, in the place of a fit's."""

import numpy as np
import pandas as pd

from bayesda._base.arrays import TableLike, as_doubles
from bayesda._base.limits import check_bins
from bayesda._fitting.affinities import AffinityMatrix
from bayesda._fitting.draws import spread_over
from bayesda._fitting.estimate import Estimate
from bayesda._fitting.methods import METHODS_OF_FITS
from bayesda._mixture.parameters import by_name, checked_affinity, from_pairs, pairs
from bayesda._tables.scales import Scale, scale_as_draw


def with_affinity(
    bins: tuple[str, ...], scale: Scale, fitted: Estimate, affinity: TableLike
) -> Estimate:
    """Return the estimate of the fit that ``Fit.with_affinity`` describes."""
    check_bins(len(bins))
    values = _free_affinities(affinity, bins)
    draws: dict[str, np.ndarray] = {}
    if values.ndim > 1:
        draws["affinity"] = values.reshape(-1, *values.shape[-2:])
        # If the fit has draws of its scale, they are shared evenly among the new draws.
        for name in scale_as_draw(scale).keys() & fitted.draws.keys():
            of_scale = np.concatenate(fitted.draws[name])
            draws[name] = spread_over(of_scale, draws["affinity"].shape[:2])
    mean = from_pairs(values.reshape(-1, values.shape[-1]).mean(axis=0))

    # What the record says of the table stays. What it says of how Λ was estimated goes.
    dropped = {*METHODS_OF_FITS[fitted.method].defaults, "unrelated", "strength"} - {"sharpen"}
    options = {name: x for name, x in fitted.options.items() if name not in dropped}
    affinities = AffinityMatrix.from_options(mean, options)
    # The tests of pairs do not depend on Λ, so they stay if they cover every bin in order.
    keeps_tests = np.array_equal(fitted.affinities.tested, affinities.tested)
    return Estimate(
        affinities,
        options=options | {"resamples": None},
        draws=draws,
        method="given",
        n_samples=fitted.n_samples,
        sharpening=fitted.sharpening,
        pair_tests=fitted.pair_tests if keeps_tests else None,
    )


def _free_affinities(affinity: TableLike, bins: tuple[str, ...]) -> np.ndarray:
    """Check one matrix or many. Return the entries above the diagonal, along the last axis."""
    if isinstance(affinity, pd.DataFrame):
        values = by_name(affinity, bins, "affinity")
    else:
        values = as_doubles(affinity)
        if hasattr(affinity, "dims") and values.ndim >= 2:
            values = _in_order_of(bins, values, *map(affinity.get_index, affinity.dims[-2:]))  # type: ignore[union-attr]
    if not 2 <= values.ndim <= 4 or values.shape[-2:] != (len(bins),) * 2 or not values.size:
        size = f"{len(bins)}, {len(bins)}"
        raise ValueError(
            f"affinity has shape {values.shape}, but this fit needs ({size}) or, for draws, "
            f"(chain, draw, {size})"
        )
    i, j = pairs(len(bins))
    return checked_affinity(values, "affinity")[..., i, j]


def _in_order_of(
    bins: tuple[str, ...], values: np.ndarray, rows: pd.Index, columns: pd.Index
) -> np.ndarray:
    """Order the last two axes by their names, just as a DataFrame's would be."""
    cells = np.arange(len(rows) * len(columns)).reshape(len(rows), len(columns))
    order = by_name(pd.DataFrame(cells, rows, columns), bins, "affinity").astype(int)
    return values.reshape(*values.shape[:-2], -1)[..., order]
