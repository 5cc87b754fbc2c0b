"""Write and read the file of a metric or an index. The names here are the format, so keep them."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesda._base.archive import read_archive, write_archive
from bayesda._base.atomic import PathLike
from bayesda._metric.bins import Bins
from bayesda._metric.ground_costs import (
    TIES,
    Coordinates,
    CostMatrix,
    FlatCost,
    GroundCost,
    TreeCost,
)
from bayesda._metric.row_names import RowNames, as_names
from bayesda._tables.labels import FittedRows, Subjects
from bayesda._tables.reading_record import ReadingRecord
from bayesda._tables.scales import Scale, TfIdf, scale_arrays, scale_from

if TYPE_CHECKING:
    from bayesda._metric.search.searcher import Searcher

_TREE = ("anchors", "order", "points", "boxes", "starts", "bins", "shares")


def write_metric(
    path: PathLike, bins: Bins, cost: GroundCost, scale: Scale, fitted: FittedRows
) -> None:
    """Write a metric to one file, atomically."""
    arrays = metric_arrays(bins, cost, scale, fitted)
    write_archive(path, "metric", _header(bins, cost, scale), arrays)


def write_index(
    path: PathLike, bins: Bins, scale: Scale, searcher: "Searcher", names: RowNames
) -> None:
    """Write an index to one file, atomically.

    The live rows go in one tree, and any names that they came with are saved as JSON. Nothing of a
    removed row may be left but its number, so no fingerprints of rows are saved.
    """
    cost = searcher.bounds.ground
    arrays = metric_arrays(bins, cost, scale, FittedRows()) | {"live": searcher.live}
    tree = searcher.whole_tree()
    if tree is not None:
        arrays |= {name: getattr(tree, name) for name in _TREE}
    if names.given:
        kept = names.all.astype(object)
        kept[~searcher.live] = None
        arrays["ids"] = np.frombuffer(json.dumps(kept.tolist(), default=str).encode(), np.uint8)
    write_archive(path, "index", _header(bins, cost, scale) | {"noise": searcher.noise}, arrays)


def metric_arrays(
    bins: Bins, cost: GroundCost, scale: Scale, fitted: FittedRows, matrix_name: str = "cost"
) -> dict[str, np.ndarray]:
    """Return a metric's arrays, for a file in which a cost matrix has the given name."""
    tuned_on, subjects = fitted
    arrays = cost.arrays(matrix_name) | scale_arrays(scale) | {"tuned_on": tuned_on}
    if bins.used is not None:
        arrays["used"] = bins.used
    if subjects:
        arrays["subjects/name"] = np.frombuffer((subjects.name or "").encode(), np.uint8)
        arrays |= {"subjects/rows": subjects.rows, "subjects/numbers": subjects.numbers}
    return arrays


def read_metric(
    path: PathLike,
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    matrix_name: str = "cost",
) -> tuple[Bins, GroundCost, Scale, FittedRows]:
    """Return the parts of the metric that a file defines."""
    try:
        scale = scale_from(header["scale"], arrays)
        bins = Bins(
            tuple(header["names"]),
            tuple(header["unpooled"]),
            header["numbered"],
            arrays.get("used"),
            are_tips=header["tips"],
            are_words=isinstance(scale, TfIdf),
            reading=ReadingRecord.from_json(header["reading"]),
        )
        cost = _read_cost(arrays, matrix_name, len(bins.names), is_metric=header["closed"])
        fitted = FittedRows(arrays["tuned_on"], _read_subjects(arrays))
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe a metric") from error
    if cost is None:
        raise ValueError(f"{path} is damaged: its arrays do not fit together")
    return bins, cost, scale, fitted


def _read_cost(
    arrays: Mapping[str, np.ndarray], matrix_name: str, bins: int, *, is_metric: bool
) -> GroundCost | None:
    """Return the cost in a file's arrays, or ``None`` if it does not have so many bins."""
    if "tree/parents" in arrays or "line/positions" in arrays:
        cost = TreeCost.from_arrays(arrays, matrix_name)
        return cost if cost is not None and len(cost) == bins else None
    if "places" in arrays:
        table = arrays["places"]
        return Coordinates(table) if table.ndim == 2 and len(table) == bins else None
    matrix = arrays[TIES if TIES in arrays else matrix_name]
    if matrix.shape != (bins, bins):
        return None
    if TIES in arrays:
        return FlatCost(CostMatrix(matrix, is_metric=True))
    return CostMatrix(matrix, is_metric, arrays.get("used"))


def _read_subjects(arrays: Mapping[str, np.ndarray]) -> Subjects | None:
    """Return the subjects in a file's arrays, or ``None`` if it has none."""
    if "subjects/rows" not in arrays:
        return None
    name = arrays["subjects/name"].tobytes().decode()
    return Subjects(name or None, arrays["subjects/rows"], arrays["subjects/numbers"])


def read_index(
    path: PathLike, *, mapped: bool, verify: bool
) -> tuple[Bins, Scale, "Searcher", RowNames]:
    """Return the parts of the index in a file."""
    from bayesda._metric.search.box_tree import BoxTree
    from bayesda._metric.search.searcher import Searcher

    header, arrays = read_archive(path, "index", mapped=mapped, verify=verify)
    bins, cost, scale, _ = read_metric(path, header, arrays)
    tree = None
    damaged = ValueError(f"{path} is damaged: its arrays do not fit together")
    if set(_TREE) <= arrays.keys():
        tree = BoxTree(**{name: arrays[name] for name in _TREE})
        if not tree.is_sound(len(cost)):
            raise damaged
    rows = 0 if tree is None else len(tree.starts) - 1
    live = np.array(arrays.get("live", ()), bool)
    names = _names(arrays["ids"]) if "ids" in arrays else np.arange(len(live))
    if not len(live) or names.shape != live.shape or live.sum() != rows:
        raise damaged
    searcher = Searcher.of_tree(cost, tree, live, header["noise"])
    return bins, scale, searcher, RowNames.of(names, given="ids" in arrays)


def _names(text: np.ndarray) -> np.ndarray:
    """Decode the rows' names. JSON has made tuples into lists, and a removed row's name is null."""
    names = [tuple(x) if isinstance(x, list) else x for x in json.loads(text.tobytes())]
    if all(type(x) is int for x in names if x is not None):
        return as_names([-1 if x is None else x for x in names])
    return np.fromiter(names, object, len(names))


def _header(bins: Bins, cost: GroundCost, scale: Scale) -> dict[str, object]:
    return {
        "names": bins.names,
        "unpooled": bins.unpooled,
        "numbered": bins.numbered,
        "tips": bins.are_tips,
        "scale": scale.name,
        "closed": cost.is_metric,
        "reading": bins.reading.to_json(),
    }
