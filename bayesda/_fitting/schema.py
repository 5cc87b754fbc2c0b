"""Write and read a model's file. The names here are the format, so never change one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesda._base.archive import write_archive
from bayesda._base.atomic import PathLike
from bayesda._fitting.affinities import Affinities, AffinityMatrix, PointAffinities
from bayesda._fitting.estimate import Estimate
from bayesda._fitting.pair_tests import PairTests
from bayesda._metric.bins import Bins
from bayesda._metric.coordinates import Coordinates
from bayesda._metric.schema import (
    read_cost,
    read_record,
    read_subjects,
    spec_arrays,
    with_its_words,
)
from bayesda._metric.spec import MetricSpec
from bayesda._mixture.parameters import FLOOR
from bayesda._mixture.sharpening import Sharpening
from bayesda._tables.reading import ReadingRecord
from bayesda._tables.scales import Shares, scale_from

#: The names of the arrays of draws begin with this.
_DRAWS = "draws/"


def write_model(path: PathLike, spec: MetricSpec, estimate: Estimate) -> None:
    """Write the two parts of a fit to one file, atomically."""
    fields = {
        "method": estimate.method,
        "reason": estimate.reason,
        "bins": spec.bins.names,
        "_unpooled": spec.bins.unpooled,
        "numbered": spec.bins.numbered,
        "converged": estimate.failure is None,
        "n_samples": estimate.n_samples,
        "options": estimate.options,
        "warnings": estimate.all_warnings,
        "diagnostics": estimate.diagnostics,
    }
    arrays = spec_arrays(spec, "ground_cost") | estimate.affinities.arrays()
    if estimate.sharpening:
        arrays |= estimate.sharpening.arrays()
    arrays["trace"] = estimate.trace
    arrays |= {_DRAWS + name: array for name, array in estimate.draws.items()}
    arrays |= _pair_arrays(estimate.pair_tests)
    if estimate.prior_draws is not None:
        arrays["prior_draws"] = estimate.prior_draws
    write_archive(path, "model", {"fields": fields, "reading": spec.reading.to_json()}, arrays)


def read_model(
    path: PathLike, header: Mapping[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[MetricSpec, Estimate]:
    """Return the two parts of the fit in a file of any format version."""
    try:
        fields = header["fields"]
        if header["version"] < 2:  # There were no scales, and no tuning.
            fields["options"]["scale"] = Shares.name
            arrays["tuned_on"] = np.zeros(0, np.uint64)
        if header["version"] < 3:
            arrays["used"] = _used(fields, arrays)
        if header["version"] < 5:  # The subjects of the pairs and the draws had another name.
            fields["options"]["strata"] = fields["options"].pop("resample_by", None)
        spec = _read_spec(path, header, arrays)
        fields["options"].pop("reading", None)  # It could hold paths, and the ids of samples.
        return spec, _read_estimate(path, fields, arrays, spec)
    except (LookupError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe a model") from error


def _read_spec(
    path: PathLike, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> MetricSpec:
    fields = header["fields"]
    options = header["fields"]["options"]
    names, unpooled = tuple(fields["bins"]), tuple(fields["_unpooled"])
    bins = Bins(names, unpooled, fields.get("numbered", False), arrays.get("used"))
    # Before version 3 no list was kept of the bins that were used, and the cost placed them all.
    with_used = {"used": np.ones(len(bins.names), bool), **arrays}
    cost = read_cost(with_used, "ground_cost", len(bins.names), is_metric=options["closure"])
    if cost is None:
        raise ValueError(f"{path} is damaged: its matrices do not match its bins")
    reading = read_record(header) if header["version"] >= 4 else _reading_in(options)
    scale = scale_from(options["scale"], arrays)
    reading = with_its_words(reading, header["version"])
    return MetricSpec(bins, scale, cost, arrays["tuned_on"], reading, read_subjects(arrays))


def _read_estimate(
    path: PathLike, fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray], spec: MetricSpec
) -> Estimate:
    options = fields["options"]
    warnings = list(fields["warnings"])
    failure = None if fields["converged"] else warnings.pop()  # A failure is the last warning.
    affinities: Affinities
    if isinstance(spec.cost, Coordinates):
        affinities = PointAffinities(spec.cost, arrays["common"])
    elif arrays["affinity"].shape == spec.cost.matrix.shape:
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


def _pair_arrays(tests: PairTests | None) -> dict[str, np.ndarray]:
    if tests is None:
        return {}
    return {name: np.asarray(x) for name, x in tests._asdict().items() if x is not None}


def _read_pair_tests(arrays: Mapping[str, np.ndarray]) -> PairTests | None:
    if "support" not in arrays:
        return None
    units = arrays["units"].item() if "units" in arrays else None
    return PairTests(arrays["support"], arrays["q_value"], units)


def _reading_in(options: Mapping[str, Any]) -> ReadingRecord:
    """Recover the few reading options that a model from before version 4 kept among its own."""
    kept, source = options.get("reading", {}), options.get("source", {})
    names = ("rank", "below_detection", "blank_as_zero", "repeats")
    return ReadingRecord(
        {name: kept[name] for name in names if kept.get(name)},
        left_out=tuple(source.get("left_out", ())),
        filtered=tuple(kept.get("filtered", ())),
    )


def _used(fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """Work out which bins were used, for versions 1 and 2, which do not list them.

    A fit warned of any unused bins, and set them far from the rest.
    """
    if not any(message.startswith("no row uses") for message in fields["warnings"]):
        return np.ones(len(fields["bins"]), bool)
    if "places" in arrays:
        return np.asarray(arrays["places"][:, 0] < 1)
    return np.asarray((arrays["affinity"] > FLOOR).sum(axis=1) > 1)
