"""Write and read the file of a metric or an index. The names here are the format, so keep them."""

import dataclasses
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesda._base.archive import read_archive, write_archive
from bayesda._base.atomic import PathLike
from bayesda._metric.bins import Bins
from bayesda._metric.coordinates import Coordinates
from bayesda._metric.cost_matrix import CostMatrix
from bayesda._metric.flat_cost import TIES, FlatCost
from bayesda._metric.ground_cost import GroundCost
from bayesda._metric.row_names import RowNames, as_names
from bayesda._metric.spec import MetricSpec
from bayesda._metric.tree_cost import TreeCost
from bayesda._tables.histograms import DOUBLE_NOISE
from bayesda._tables.reading import LETTERS_ONLY, ReadingRecord
from bayesda._tables.scales import Shares, scale_arrays, scale_from
from bayesda._tables.subjects import Subjects

if TYPE_CHECKING:
    from bayesda._metric.search.searcher import Searcher

_TREE = ("anchors", "order", "points", "boxes", "starts", "bins", "shares")


def write_metric(path: PathLike, spec: MetricSpec) -> None:
    """Write a metric to one file, atomically."""
    write_archive(path, "metric", _header(spec), spec_arrays(spec, "cost"))


def write_index(path: PathLike, spec: MetricSpec, searcher: "Searcher", names: RowNames) -> None:
    """Write an index to one file, atomically.

    The live rows go in one tree, and any names that they came with are saved as JSON. Nothing of a
    removed row may be left but its number, so no fingerprints of rows are saved.
    """
    spec = dataclasses.replace(spec, tuned_on=spec.tuned_on[:0], subjects=None)
    arrays = spec_arrays(spec, "cost") | {"live": searcher.live}
    tree = searcher.whole_tree()
    if tree is not None:
        arrays |= {name: getattr(tree, name) for name in _TREE}
    if names.given:
        kept = names.all.astype(object)
        kept[~searcher.live] = None
        arrays["ids"] = np.frombuffer(json.dumps(kept.tolist(), default=str).encode(), np.uint8)
    write_archive(path, "index", _header(spec) | {"noise": searcher.noise}, arrays)


def spec_arrays(spec: MetricSpec, name: str) -> dict[str, np.ndarray]:
    """Return a metric's arrays, for a file in which a cost matrix has the given name."""
    arrays = spec.cost.arrays(name) | scale_arrays(spec.scale) | {"tuned_on": spec.tuned_on}
    if spec.bins.used is not None:
        arrays["used"] = spec.bins.used
    if spec.subjects:
        arrays["subjects/name"] = np.frombuffer((spec.subjects.name or "").encode(), np.uint8)
        arrays |= {"subjects/rows": spec.subjects.rows, "subjects/numbers": spec.subjects.numbers}
    return arrays


def read_cost(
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


def read_subjects(arrays: Mapping[str, np.ndarray]) -> Subjects | None:
    """Return the subjects in a file's arrays, or ``None`` if it has none."""
    if "subjects/rows" not in arrays:
        return None
    name = arrays["subjects/name"].tobytes().decode()
    return Subjects(name or None, arrays["subjects/rows"], arrays["subjects/numbers"])


def read_spec(
    path: PathLike, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> MetricSpec:
    """Return the definition of the metric in a metric's or an index's file, of any version."""
    try:
        names, unpooled = tuple(header["names"]), tuple(header["unpooled"])
        numbered, are_tips = header.get("numbered", False), header.get("tips", False)
        bins = Bins(names, unpooled, numbered, arrays.get("used"), are_tips)
        scale = scale_from(header["scale"], arrays) if header["version"] > 1 else Shares()
        cost = read_cost(arrays, "cost", len(names), is_metric=header.get("closed", False))
        reading = with_its_words(read_record(header), header["version"])
        subjects = read_subjects(arrays)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe a metric") from error
    if cost is None:
        raise ValueError(f"{path} is damaged: its arrays do not fit together")
    tuned_on = arrays.get("tuned_on", np.zeros(0, np.uint64))
    return MetricSpec(bins, scale, cost, tuned_on, reading, subjects)


def read_record(header: Mapping[str, Any]) -> ReadingRecord:
    """Return how the table was read. Before version 4, a file's record of that is empty."""
    return ReadingRecord.from_json(header["reading"]) if "reading" in header else ReadingRecord()


def with_its_words(record: ReadingRecord, version: int) -> ReadingRecord:
    """Note in the record of an earlier model how documents were then cut into words."""
    if version >= 4:
        return record
    return dataclasses.replace(record, options={**record.options, LETTERS_ONLY: True})


def read_index(
    path: PathLike, *, mapped: bool, verify: bool
) -> tuple[MetricSpec, "Searcher", RowNames]:
    """Open an index's file. Before version 3 the rows had no names, and none was removed."""
    from bayesda._metric.search.box_tree import BoxTree
    from bayesda._metric.search.searcher import Searcher

    header, arrays = read_archive(path, "index", mapped=mapped, verify=verify)
    spec = read_spec(path, header, arrays)
    tree = None
    damaged = ValueError(f"{path} is damaged: its arrays do not fit together")
    if set(_TREE) <= arrays.keys():
        if arrays["bins"].dtype == np.int16:  # Versions 1 and 2 may hold signed integers.
            arrays["bins"] = arrays["bins"].astype(np.uint16)
        tree = BoxTree(**{name: arrays[name] for name in _TREE})
        if not tree.is_sound(len(spec.cost)):
            raise damaged
    rows = 0 if tree is None else len(tree.starts) - 1
    live = np.array(arrays["live"], bool) if "live" in arrays else np.ones(rows, bool)
    names = _names(arrays["ids"]) if "ids" in arrays else np.arange(len(live))
    if not len(live) or names.shape != live.shape or live.sum() != rows:
        raise damaged
    searcher = Searcher.of_tree(spec.cost, tree, live, header.get("noise", DOUBLE_NOISE))
    return spec, searcher, RowNames.of(names, given="ids" in arrays)


def _names(text: np.ndarray) -> np.ndarray:
    """Decode the rows' names. JSON has made tuples into lists, and a removed row's name is null."""
    names = [tuple(x) if isinstance(x, list) else x for x in json.loads(text.tobytes())]
    if all(type(x) is int for x in names if x is not None):
        return as_names([-1 if x is None else x for x in names])
    return np.fromiter(names, object, len(names))


def _header(spec: MetricSpec) -> dict[str, object]:
    return {
        "names": spec.bins.names,
        "unpooled": spec.bins.unpooled,
        "numbered": spec.bins.numbered,
        "tips": spec.bins.are_tips,
        "scale": spec.scale.name,
        "closed": spec.cost.is_metric,
        "reading": spec.reading.to_json(),
    }
