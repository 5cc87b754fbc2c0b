"""What the file of a metric or an index holds. These names are the format: never change one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesda._base.archive import read_archive, write_archive
from bayesda._base.atomic import PathLike
from bayesda._metric.ground_cost import read_cost
from bayesda._metric.space import Bins, Space
from bayesda._tables.scales import Shares, scale_arrays, scale_from

if TYPE_CHECKING:
    from bayesda._metric.search.box_tree import BoxTree

_TREE = ("anchors", "order", "points", "boxes", "starts", "bins", "shares")


def write_metric(path: PathLike, space: Space) -> None:
    """Write atomically."""
    write_archive(path, "metric", _header(space), space_arrays(space, "cost"))


def write_index(path: PathLike, space: Space, tree: "BoxTree") -> None:
    """Write atomically."""
    arrays = space_arrays(space, "cost") | {name: getattr(tree, name) for name in _TREE}
    write_archive(path, "index", _header(space), arrays)


def space_arrays(space: Space, name: str) -> dict[str, np.ndarray]:
    """A space's arrays, in a file where the cost's matrix has this name."""
    used = {} if space.cost.used is None else {"used": space.cost.used}
    return space.cost.arrays(name) | scale_arrays(space.scale) | used | {"tuned_on": space.tuned_on}


def read_space(
    path: PathLike, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> Space:
    """The space in a metric's or an index's file, of any released version."""
    try:
        names, closed = tuple(header["names"]), header.get("closed", False)
        bins = Bins(names, tuple(header["unpooled"]), header.get("numbered", False))
        scale = scale_from(header["scale"], arrays) if header["version"] > 1 else Shares()
        cost = read_cost(arrays, "cost", len(names), closed=closed)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe a metric") from error
    if cost is None:
        raise ValueError(f"{path} is damaged: its arrays do not fit together")
    return Space(bins, scale, cost, arrays.get("tuned_on", np.zeros(0, np.uint64)))


def read_index(path: PathLike, *, mapped: bool, verify: bool) -> tuple[Space, "BoxTree"]:
    """Open a file of any released version."""
    from bayesda._metric.search.box_tree import BoxTree

    header, arrays = read_archive(path, "index", mapped=mapped, verify=verify)
    space = read_space(path, header, arrays)
    if set(_TREE) <= arrays.keys():
        if header["version"] == 1:  # it has int16
            arrays["bins"] = arrays["bins"].astype(np.uint16)
        if (tree := BoxTree(**{name: arrays[name] for name in _TREE})).is_sound(len(space.cost)):
            return space, tree
    raise ValueError(f"{path} is damaged: its arrays do not fit together")


def _header(space: Space) -> dict[str, object]:
    return {
        "names": space.bins.names,
        "unpooled": space.bins.unpooled,
        "numbered": space.bins.numbered,
        "scale": space.scale.name,
        "closed": space.cost.checked.metric,
    }
