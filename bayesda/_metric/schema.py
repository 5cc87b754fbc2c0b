"""What an index file holds, in both directions. These names are the format: never change one."""

from typing import TYPE_CHECKING

from bayesda._base.archive import read_archive, write_archive
from bayesda._base.atomic import PathLike
from bayesda._metric.bins import Bins
from bayesda._metric.metric import Metric
from bayesda._model.scales import Shares, scale_arrays, scale_from

if TYPE_CHECKING:
    from bayesda._search.box_tree import BoxTree


def write_index(path: PathLike, metric: Metric, tree: "BoxTree") -> None:
    """Write atomically."""
    header = {
        "names": metric.bins.names,
        "unpooled": metric.bins.unpooled,
        "scale": metric.scale.name,
        "closed": metric.cost.metric,
    }
    arrays = {
        "cost": metric.ground_cost,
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
        metric = Metric(bins, scale, arrays["cost"], header.get("closed", False))
        tree = BoxTree(
            anchors=arrays["anchors"],
            order=arrays["order"],
            points=arrays["points"],
            boxes=arrays["boxes"],
            starts=arrays["starts"],
            bins=arrays["bins"],
            shares=arrays["shares"],
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe an index") from error
    if not tree.is_sound(len(bins.names)) or metric.ground_cost.shape != (len(bins.names),) * 2:
        raise ValueError(f"{path} is damaged: its arrays do not fit together")
    return metric, tree
