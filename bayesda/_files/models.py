"""Open a saved model or index."""

from typing import Any

from bayesda._base.archive import read_archive
from bayesda._base.atomic import PathLike
from bayesda._fitting.bins import Bins
from bayesda._fitting.index import Index
from bayesda._fitting.result import Fit
from bayesda._search.index import Tree
from bayesda._search.searcher import searcher
from bayesda._transport.cost import as_cost


def load(path: PathLike) -> Fit:
    """Read a file written by ``Fit.save``.

    Raises:
        ValueError: The file is truncated, is not a model, or comes from a newer bayesda.
    """
    header, arrays = read_archive(path, "model")
    try:
        fields: dict[str, Any] = {
            k: tuple(x) if isinstance(x, list) else x for k, x in header["fields"].items()
        }
        draws = [name for name in arrays if name.startswith("draws/")]
        fields["_draws"] = {name.removeprefix("draws/"): arrays.pop(name) for name in draws}
        fields.update(arrays)
        model = Fit(**fields)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe a model") from error
    if not model.affinity.shape == model.ground_cost.shape == (len(model.bins),) * 2:
        raise ValueError(f"{path} is damaged: its matrices do not match its bins")
    return model


def load_index(path: PathLike) -> Index:
    """Open a file written by ``Index.save``, by memory map. It needs no model beside it."""
    header, arrays = read_archive(path, "index", mapped=True)
    try:
        cost, tree = as_cost(arrays.pop("cost")), Tree(**arrays)
        bins = Bins(tuple(header["names"]), tuple(header["unpooled"]))
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe an index") from error
    if not tree.is_sound(len(bins.names)) or cost.matrix.shape != (len(bins.names),) * 2:
        raise ValueError(f"{path} is damaged: its arrays do not fit together")
    return Index(bins, searcher(tree, cost))
