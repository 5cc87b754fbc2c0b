"""Open a saved model."""

from typing import Any

from bayesda._base.archive import read_archive
from bayesda._base.atomic import PathLike
from bayesda._fitting.result import Fit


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
