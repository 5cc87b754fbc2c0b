"""What an index file holds, in both directions. These names are the format: never change one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayesda._base.archive import read_archive, write_archive
from bayesda._base.atomic import PathLike
from bayesda._metric.bins import Bins
from bayesda._metric.metric import Metric
from bayesda._model.places import Places
from bayesda._model.scales import Shares, scale_arrays, scale_from

if TYPE_CHECKING:
    from bayesda._search.box_tree import BoxTree


def ground_arrays(metric: Metric, name: str) -> dict[str, np.ndarray]:
    """The cost's matrix under a name, or its places."""
    ground = metric.ground
    return {"places": ground.table} if isinstance(ground, Places) else {name: ground}


def ground_from(arrays: Mapping[str, np.ndarray], name: str) -> np.ndarray | Places:
    """The inverse of ``ground_arrays``."""
    return Places(arrays["places"]) if "places" in arrays else arrays[name]


def write_index(path: PathLike, metric: Metric, tree: "BoxTree") -> None:
    """Write atomically."""
    header = {
        "names": metric.bins.names,
        "unpooled": metric.bins.unpooled,
        "scale": metric.scale.name,
        "closed": metric.cost.metric,
    }
    arrays = {
        **ground_arrays(metric, "cost"),
        "anchors": tree.anchors,
        "order": tree.order,
        "points": tree.points,
        "boxes": tree.boxes,
        "starts": tree.starts,
        "bins": tree.bins,
        "shares": tree.shares,
        **scale_arrays(metric.scale),
    }
    write_archive(path, "index", header, arrays)


def read_index(path: PathLike, *, mapped: bool, verify: bool) -> tuple[Metric, "BoxTree"]:
    """Open a file of any released version."""
    from bayesda._search.box_tree import BoxTree

    header, arrays = read_archive(path, "index", mapped=mapped, verify=verify)
    try:
        bins = Bins(tuple(header["names"]), tuple(header["unpooled"]))
        scale = scale_from(header["scale"], arrays) if header["version"] > 1 else Shares()
        metric = Metric(bins, scale, ground_from(arrays, "cost"), header.get("closed", False))
        tree = BoxTree(
            anchors=arrays["anchors"],
            order=arrays["order"],
            points=arrays["points"],
            boxes=arrays["boxes"],
            starts=arrays["starts"],
            bins=arrays["bins"].astype(np.uint16, copy=False),  # version 1 has int16
            shares=arrays["shares"],
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe an index") from error
    if not tree.is_sound(len(bins.names)) or not metric.is_sound:
        raise ValueError(f"{path} is damaged: its arrays do not fit together")
    return metric, tree
