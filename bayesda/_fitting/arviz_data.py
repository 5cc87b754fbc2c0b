"""Convert a fit's draws into ArviZ data."""

import contextlib
import warnings
from collections.abc import Iterable, Sequence
from importlib import metadata
from types import ModuleType

import numpy as np
import xarray as xr

from bayesda._base.atomic import PathLike, replacing
from bayesda._base.errors import check_seed
from bayesda._base.limits import check_memory
from bayesda._fitting.draws import Draws
from bayesda._mixture.encoding import Encoding
from bayesda._mixture.parameters import among_used, from_pairs, pairs
from bayesda._tables.histograms import Histograms

_AXES = ("chain", "draw")


def arviz() -> ModuleType:
    """Import ArviZ, without 0.23's notice about its next release."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz

    return arviz


def to_arviz(draws: Draws, **more: xr.Dataset) -> xr.DataTree:
    """Return the draws and any further groups, in the installed ArviZ's own type.

    That is an ``InferenceData`` on ArviZ 0.23, and a ``DataTree`` on 1.x.
    """
    bins = np.sort(draws.estimate.affinities.shown)
    arrays = draws.estimate.draws
    values = draws.of_pairs(*(bins[x] for x in pairs(len(bins))))
    groups = {"posterior": _affinities(values, [draws.bins.names[k] for k in bins]), **more}
    statistics = {name: (_AXES, x.copy()) for name, x in arrays.items() if x.ndim == 2}
    if "log_prior" in statistics:
        groups["log_prior"] = _numbered(xr.Dataset({"pair_affinity": statistics.pop("log_prior")}))
    if statistics:
        groups["sample_stats"] = _numbered(xr.Dataset(statistics))
    if "log_likelihood" in arrays:
        pointwise = xr.Dataset({"histogram": ((*_AXES, "row"), arrays["log_likelihood"].copy())})
        groups["log_likelihood"] = _numbered(pointwise)
    if metadata.version("arviz").startswith("0."):
        # Importing that release makes a folder in the user's home, which may be read-only.
        with contextlib.suppress(OSError):
            return arviz().InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


def predictive_data(
    table: Histograms, encoding: Encoding, draws: Draws, prior: np.ndarray | None, seed: int
) -> xr.DataTree:
    """Return the draws and the table, with a replicate of the table for each draw.

    ``prior`` holds draws of the free affinities from the prior, which get replicates too.
    """
    # These imports bring JAX, which the draws of a closed form do not need.
    from bayesda._mixture.predictive import as_modelled, replicate
    from bayesda._mixture.scoring import terms_of_rows

    check_seed(seed)
    size = 2 * 8 * 2 * len(draws) * len(table) * table.width
    check_memory(size, f"{len(draws):,} replicates of the table", "Pass fewer rows or draws")
    rng = np.random.default_rng(seed)
    used = draws.bins.is_used
    x = as_modelled(table, encoding, used, rng)

    def in_all_bins(tables: np.ndarray) -> xr.Dataset:
        full = np.zeros((*tables.shape[:-1], len(used)), tables.dtype)
        full[..., used] = tables
        return _histograms(full, table.names)

    def replicates(mixtures: Iterable[np.ndarray]) -> xr.Dataset:
        return in_all_bins(np.array([[replicate(x, encoding, y, rng) for y in mixtures]]))

    groups = {"observed_data": in_all_bins(x), "posterior_predictive": replicates(draws.mixtures())}
    if prior is not None:
        prior = prior[: len(draws)]
        groups["prior"] = _affinities(prior[None], table.names)
        groups["prior_predictive"] = replicates(among_used(from_pairs(y), used) for y in prior)
    if "log_likelihood" in draws.estimate.draws:
        # It is worked out again, since these rows may be new.
        rows = np.array(
            [[*terms_of_rows(draws.mixtures(), used, encoding, table, np.ones(len(table)))]]
        )
        draws = draws.with_arrays({**draws.estimate.draws, "log_likelihood": rows})
    return to_arviz(draws, **groups)


def write_netcdf(path: PathLike, data: xr.DataTree) -> None:
    """Write a netCDF file atomically, from memory, since HDF5 can crash on a disk that fills."""
    tree = data if isinstance(data, xr.DataTree) else data.to_datatree()
    content = bytes(tree.to_netcdf(engine="h5netcdf"))
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _affinities(values: np.ndarray, bins: Sequence[str]) -> xr.Dataset:
    """Name the draws of the free affinities, both as matrices and as a list of pairs."""
    names = [f"{bins[i]} ~ {bins[j]}" for i, j in zip(*pairs(len(bins)), strict=True)]
    variables = {
        "affinity": ((*_AXES, "bin", "other"), from_pairs(values)),
        "pair_affinity": ((*_AXES, "pair"), values.copy()),
    }
    return _numbered(xr.Dataset(variables, {"bin": list(bins), "other": list(bins), "pair": names}))


def _histograms(values: np.ndarray, bins: tuple[str, ...]) -> xr.Dataset:
    """Name the axes of one table, or of a table for each draw."""
    axes = (*_AXES, "row", "bin")[-values.ndim :]
    return _numbered(xr.Dataset({"histogram": (axes, values)}, {"bin": list(bins)}))


def _numbered(data: xr.Dataset) -> xr.Dataset:
    """Give every axis that has no coordinates the numbers 0, 1, 2 and so on."""
    unnamed = {
        axis: np.arange(size) for axis, size in data.sizes.items() if axis not in data.coords
    }
    return data.assign_coords(unnamed)
