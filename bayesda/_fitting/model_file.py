"""Write and read a model's file. The names here are the format, so never change one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesda._base.archive import write_archive
from bayesda._base.atomic import PathLike
from bayesda._fitting.estimate import Affinities, AffinityMatrix, Estimate, PointAffinities
from bayesda._fitting.pair_tests import PairTests
from bayesda._metric.bins import Bins
from bayesda._metric.ground_costs import Coordinates, GroundCost
from bayesda._metric.metric import Metric, metric_of
from bayesda._metric.metric_file import metric_arrays, read_metric
from bayesda._mixture.sharpening import Sharpening
from bayesda._tables.labels import FittedRows
from bayesda._tables.scales import Scale

#: The names of the arrays of draws begin with this.
_DRAWS = "draws/"


def write_model(
    path: PathLike,
    bins: Bins,
    cost: GroundCost,
    scale: Scale,
    fitted: FittedRows,
    estimate: Estimate,
) -> None:
    """Write the parts of a fit to one file, atomically."""
    fields = {
        "method": estimate.method,
        "reason": estimate.reason,
        "bins": bins.names,
        "_unpooled": bins.unpooled,
        "numbered": bins.numbered,
        "converged": estimate.failure is None,
        "n_samples": estimate.n_samples,
        "options": estimate.options,
        "warnings": estimate.all_warnings,
        "diagnostics": estimate.diagnostics,
    }
    arrays = metric_arrays(bins, cost, scale, fitted, "ground_cost") | estimate.affinities.arrays()
    if estimate.sharpening:
        arrays |= estimate.sharpening.arrays()
    arrays["trace"] = estimate.trace
    arrays |= {_DRAWS + name: array for name, array in estimate.draws.items()}
    if estimate.pair_tests:
        arrays |= {name: np.asarray(x) for name, x in estimate.pair_tests._asdict().items()}
    if estimate.prior_draws is not None:
        arrays["prior_draws"] = estimate.prior_draws
    write_archive(path, "model", {"fields": fields, "reading": bins.reading.to_json()}, arrays)


def read_model(
    path: PathLike, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[Metric, Estimate]:
    """Return the two parts of the fit in a file."""
    try:
        fields = header["fields"]
        as_of_metric = {
            "names": fields["bins"],
            "unpooled": fields["_unpooled"],
            "numbered": fields["numbered"],
            "tips": False,
            "scale": fields["options"]["scale"],
            "closed": fields["options"]["closure"],
            "reading": header["reading"],
        }
        bins, cost, scale, fitted = read_metric(path, as_of_metric, arrays, "ground_cost")
        return metric_of(bins, cost, scale, fitted), _read_estimate(path, fields, arrays, cost)
    except (LookupError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe a model") from error


def _read_estimate(
    path: PathLike, fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray], cost: GroundCost
) -> Estimate:
    options = fields["options"]
    warnings = list(fields["warnings"])
    failure = None if fields["converged"] else warnings.pop()  # A failure is the last warning.
    affinities: Affinities
    if isinstance(cost, Coordinates):
        affinities = PointAffinities(cost, arrays["common"])
    elif arrays["affinity"].shape == cost.matrix.shape:
        affinities = AffinityMatrix.from_options(arrays["affinity"], options)
    else:
        raise ValueError(f"{path} is damaged: its matrices do not match its bins")
    return Estimate(
        affinities,
        trace=arrays["trace"],
        failure=failure,
        warnings=tuple(warnings),
        options=options,
        diagnostics=fields["diagnostics"],
        draws={k.removeprefix(_DRAWS): x for k, x in arrays.items() if k.startswith(_DRAWS)},
        prior_draws=arrays.get("prior_draws"),
        method=fields["method"],
        reason=fields["reason"],
        n_samples=fields["n_samples"],
        sharpening=Sharpening.read(arrays) if options["likelihood"] == "triples" else None,
        pair_tests=_read_pair_tests(arrays),
    )


def _read_pair_tests(arrays: Mapping[str, np.ndarray]) -> PairTests | None:
    if "support" not in arrays:
        return None
    return PairTests(arrays["support"], arrays["q_value"], arrays["units"].item())
