"""Draws as ArviZ data."""

import contextlib
import warnings
from collections.abc import Mapping
from importlib import metadata
from types import ModuleType

import numpy as np
import xarray as xr

from bayesda._base.atomic import PathLike, replacing
from bayesda._model.affinity import from_pairs, pairs

_AXES = ("chain", "draw")


def arviz() -> ModuleType:
    """Import ArviZ, without 0.23's notice about its next release."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz

    return arviz


def to_arviz(
    draws: Mapping[str, np.ndarray], bins: tuple[str, ...], **more: xr.Dataset
) -> xr.DataTree:
    """An ``InferenceData`` on ArviZ 0.23, and a ``DataTree`` on 1.x."""
    groups = {"posterior": affinities(draws["affinity"], bins), **more}
    if statistics := {name: (_AXES, x.copy()) for name, x in draws.items() if x.ndim == 2}:
        groups["sample_stats"] = _numbered(xr.Dataset(statistics))
    if (rows := draws.get("log_likelihood")) is not None:
        pointwise = xr.Dataset({"histogram": ((*_AXES, "row"), rows.copy())})
        groups["log_likelihood"] = _numbered(pointwise)
    if metadata.version("arviz").startswith("0."):
        with contextlib.suppress(OSError):  # importing it makes a folder in the user's home
            return arviz().InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


def write_netcdf(path: PathLike, data: xr.DataTree) -> None:
    """Write atomically, from memory, since HDF5 can crash on a disk that fills."""
    tree = data if isinstance(data, xr.DataTree) else data.to_datatree()
    content = bytes(tree.to_netcdf(engine="h5netcdf"))
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def affinities(values: np.ndarray, bins: tuple[str, ...]) -> xr.Dataset:
    """Draws of the free affinities, as matrices and as a list of pairs."""
    names = [f"{bins[i]} ~ {bins[j]}" for i, j in zip(*pairs(len(bins)), strict=True)]
    variables = {
        "affinity": ((*_AXES, "bin", "other"), from_pairs(values)),
        "pair_affinity": ((*_AXES, "pair"), values.copy()),
    }
    return _numbered(xr.Dataset(variables, {"bin": list(bins), "other": list(bins), "pair": names}))


def histograms(values: np.ndarray, bins: tuple[str, ...]) -> xr.Dataset:
    """One table, or one for each draw."""
    axes = (*_AXES, "row", "bin")[-values.ndim :]
    return _numbered(xr.Dataset({"histogram": (axes, values)}, {"bin": list(bins)}))


def _numbered(data: xr.Dataset) -> xr.Dataset:
    unnamed = {
        axis: np.arange(size) for axis, size in data.sizes.items() if axis not in data.coords
    }
    return data.assign_coords(unnamed)
