"""Draws as ArviZ data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesda._inference.diagnostics import arviz
from bayesda._model.affinity import from_pairs, pairs


def to_arviz(draws: Mapping[str, np.ndarray], bins: tuple[str, ...]) -> Any:
    """An ``InferenceData`` on ArviZ 0.23, and a ``DataTree`` on 1.x."""
    import xarray as xr

    values, axes = draws["affinity"], ("chain", "draw")
    shared = {axis: np.arange(size) for axis, size in zip(axes, values.shape, strict=False)}
    names = [f"{bins[i]} ~ {bins[j]}" for i, j in zip(*pairs(len(bins)), strict=True)]
    groups = {
        "posterior": xr.Dataset(
            {
                "affinity": ((*axes, "bin", "other"), from_pairs(values)),
                "pair_affinity": ((*axes, "pair"), values.copy()),
            },
            {**shared, "bin": list(bins), "other": list(bins), "pair": names},
        )
    }
    if statistics := {name: (axes, x.copy()) for name, x in draws.items() if x.ndim == 2}:
        groups["sample_stats"] = xr.Dataset(statistics, shared)
    if (rows := draws.get("log_likelihood")) is not None:
        coords = {**shared, "row": np.arange(rows.shape[2])}
        groups["log_likelihood"] = xr.Dataset({"histogram": ((*axes, "row"), rows.copy())}, coords)
    if arviz().__version__.startswith("0."):
        return arviz().InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
