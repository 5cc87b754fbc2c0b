"""Put a user's own Λ, or draws of it, in the place of a fit's."""

import dataclasses

import numpy as np
import pandas as pd

from bayesda._base.arrays import TableLike, as_doubles
from bayesda._base.limits import check_bins
from bayesda._draws.draws import spread_over
from bayesda._fitting.estimate import Estimate
from bayesda._fitting.methods import GIVEN_NAME, method_of
from bayesda._metric.ground_cost import CostMatrix
from bayesda._mixture.parameters import by_name, checked_affinity, from_pairs, pairs
from bayesda._tables.scales import scale_as_draw


def with_affinity(fitted: Estimate, affinity: TableLike) -> Estimate:
    """See ``Fit.with_affinity``."""
    space, names = fitted.space, fitted.space.bins.names
    check_bins(len(names))
    values = _free_affinities(affinity, names)
    draws: dict[str, np.ndarray] = {}
    if values.ndim > 1:
        draws["affinity"] = values.reshape(-1, *values.shape[-2:])
        draws |= _scale_draws(fitted, draws["affinity"].shape[:2])
    mean = from_pairs(values.reshape(-1, values.shape[-1]).mean(axis=0))
    closure, above_one = fitted.options["closure"], fitted.options["above_one"]
    cost = CostMatrix(None, closure, space.cost.used, mean, above_one)

    # What the record says of the table stays. What it says of how Λ was estimated goes.
    dropped = {*method_of(fitted.method).defaults, "unrelated", "em_resolution"} - {"sharpen"}
    options = {name: x for name, x in fitted.options.items() if name not in dropped}
    same_pairs = len(space.cost.tested) == len(names) and (space.cost.tested == cost.tested).all()
    return Estimate(
        dataclasses.replace(space, cost=cost),
        options=options | {"resamples": None},
        draw_arrays=draws,
        sharpening=fitted.sharpening,
        method=GIVEN_NAME,
        n_samples=fitted.n_samples,
        pair_tests=fitted.pair_tests if same_pairs else None,  # they do not depend on Λ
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


def _scale_draws(fitted: Estimate, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Share a fit's draws of its scale, if it has any, evenly among draws of this shape."""
    names = scale_as_draw(fitted.space.scale).keys() & fitted.draw_arrays.keys()
    return {name: spread_over(np.concatenate(fitted.draw_arrays[name]), shape) for name in names}
