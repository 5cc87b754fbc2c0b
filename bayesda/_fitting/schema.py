"""What a model file holds, in both directions. These names are the format: never change one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesda._base.archive import read_archive, write_archive
from bayesda._base.atomic import PathLike
from bayesda._fitting.model import NOT_TUNED, Model
from bayesda._metric.bins import Bins
from bayesda._metric.metric import Metric
from bayesda._metric.schema import ground_arrays, ground_from
from bayesda._model.affinity import FLOOR
from bayesda._model.scales import Shares, scale_arrays, scale_from
from bayesda._posterior.evidence import Evidence

_DRAWS = "draws/"


def write_model(path: PathLike, model: Model) -> None:
    """Write atomically."""
    fields = {
        "method": model.method,
        "reason": model.reason,
        "bins": model.metric.bins.names,
        "_unpooled": model.metric.bins.unpooled,
        "converged": model.converged,
        "n_samples": model.n_samples,
        "options": model.options,
        "warnings": model.warnings,
        "diagnostics": model.diagnostics,
    }
    arrays = {
        **ground_arrays(model.metric, "ground_cost"),
        "used": model.used,
        "trace": model.trace,
        "tuned_on": model.tuned_on,
        **scale_arrays(model.metric.scale),
        **{_DRAWS + name: x for name, x in model.draw_arrays.items()},
    }
    if model.evidence:
        arrays |= {"support": model.evidence.support, "q_value": model.evidence.q_value}
    optional = {"affinity": model.fitted, "common": model.common, "prior_draws": model.prior_draws}
    arrays |= {name: x for name, x in optional.items() if x is not None}
    write_archive(path, "model", {"fields": fields}, arrays)


def read_model(path: PathLike) -> Model:
    """Read a file of any released version."""
    header, arrays = read_archive(path, "model")
    try:
        fields = header["fields"]
        if header["version"] == 1:  # before scales and tuning
            fields["options"]["scale"], arrays["tuned_on"] = Shares.name, NOT_TUNED
        scale = scale_from(fields["options"]["scale"], arrays)
        bins = Bins(tuple(fields["bins"]), tuple(fields["_unpooled"]))
        used = arrays["used"] if "used" in arrays else _used(fields, arrays)
        model = Model(
            metric=Metric(
                bins, scale, ground_from(arrays, "ground_cost"), fields["options"]["closure"], used
            ),
            fitted=None if "places" in arrays else arrays["affinity"],
            used=used,
            common=arrays.get("common"),
            method=fields["method"],
            reason=fields["reason"],
            converged=fields["converged"],
            trace=arrays["trace"],
            n_samples=fields["n_samples"],
            options=fields["options"],
            evidence=Evidence(arrays["support"], arrays["q_value"])
            if "support" in arrays
            else None,
            prior_draws=arrays.get("prior_draws"),
            tuned_on=arrays["tuned_on"],
            warnings=tuple(fields["warnings"]),
            diagnostics=fields["diagnostics"],
            draw_arrays={
                name.removeprefix(_DRAWS): x
                for name, x in arrays.items()
                if name.startswith(_DRAWS)
            },
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe a model") from error
    square = (len(bins.names),) * 2
    if not model.metric.is_sound or (model.fitted is not None and model.fitted.shape != square):
        raise ValueError(f"{path} is damaged: its matrices do not match its bins")
    return model


def _used(fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """For a file that does not list them: its fit warned of unused bins, and set them far away."""
    if not any(message.startswith("no row uses") for message in fields["warnings"]):
        return np.ones(len(fields["bins"]), bool)
    if "places" in arrays:
        return np.asarray(arrays["places"][:, 0] < 1)
    return np.asarray((arrays["affinity"] > FLOOR).sum(axis=1) > 1)
