"""What a model file holds, in both directions. These names are the format: never change one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesda._base.archive import write_archive
from bayesda._base.atomic import PathLike
from bayesda._draws.pair_tests import PairTests
from bayesda._fitting.estimate import Estimate
from bayesda._metric.ground_cost import read_cost
from bayesda._metric.schema import read_record, read_subjects, space_arrays
from bayesda._metric.space import Bins, Space
from bayesda._mixture.parameters import FLOOR
from bayesda._mixture.sharpening import Sharpening
from bayesda._tables.reading import ReadingRecord
from bayesda._tables.scales import Shares, scale_from

_DRAWS = "draws/"


def write_model(path: PathLike, estimate: Estimate) -> None:
    """Write atomically."""
    space = estimate.space
    fields = {
        "method": estimate.method,
        "reason": estimate.reason,
        "bins": space.bins.names,
        "_unpooled": space.bins.unpooled,
        "converged": estimate.failure is None,
        "n_samples": estimate.n_samples,
        "options": estimate.options,
        "warnings": estimate.warnings,
        "diagnostics": estimate.diagnostics,
    }
    arrays = {
        **space_arrays(space, "ground_cost"),
        **space.cost.fitted_arrays(),
        **(estimate.sharpening.arrays() if estimate.sharpening else {}),
        "trace": estimate.trace,
        **{_DRAWS + name: x for name, x in estimate.draw_arrays.items()},
        **_pair_arrays(estimate.pair_tests),
        **({} if estimate.prior_draws is None else {"prior_draws": estimate.prior_draws}),
    }
    write_archive(path, "model", {"fields": fields, "reading": space.reading.to_json()}, arrays)


def read_model(
    path: PathLike, header: Mapping[str, Any], arrays: dict[str, np.ndarray]
) -> Estimate:
    """The estimate in a file of any released version."""
    try:
        fields, options = header["fields"], header["fields"]["options"]
        if header["version"] < 2:  # before scales and tuning
            options["scale"], arrays["tuned_on"] = Shares.name, np.zeros(0, np.uint64)
        if header["version"] < 3:
            arrays["used"] = _used(fields, arrays)
        bins, messages = Bins(tuple(fields["bins"]), tuple(fields["_unpooled"])), fields["warnings"]
        rule = {"closed": options["closure"], "above_one": options["above_one"]}
        if (cost := read_cost(arrays, "ground_cost", len(bins.names), **rule)) is None:
            raise ValueError(f"{path} is damaged: its matrices do not match its bins")
        failure = None if fields["converged"] else messages.pop()
        reading = read_record(header) if header["version"] >= 4 else _reading_in(options)
        scale = scale_from(options["scale"], arrays)
        return Estimate(
            Space(bins, scale, cost, arrays["tuned_on"], reading, read_subjects(arrays)),
            trace=arrays["trace"],
            failure=failure,
            cautions=tuple(messages),
            options=options,
            diagnostics=fields["diagnostics"],
            draw_arrays={
                k.removeprefix(_DRAWS): x for k, x in arrays.items() if k.startswith(_DRAWS)
            },
            prior_draws=arrays.get("prior_draws"),
            sharpening=Sharpening.read(arrays) if options["likelihood"] == "triples" else None,
            method=fields["method"],
            reason=fields["reason"],
            n_samples=fields["n_samples"],
            pair_tests=_read_pair_tests(arrays),
        )
    except (LookupError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe a model") from error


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
    """Before version 4, the command line kept a few reading options among a fit's own."""
    kept, source = options.get("reading", {}), options.get("source", {})
    names = ("rank", "below_detection", "blank_as_zero", "repeats")
    return ReadingRecord(
        {name: kept[name] for name in names if kept.get(name)},
        left_out=tuple(source.get("left_out", ())),
        filtered=tuple(kept.get("filtered", ())),
    )


def _used(fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """Versions 1 and 2 do not list the used bins. A fit warned of others, and set them far away."""
    if not any(message.startswith("no row uses") for message in fields["warnings"]):
        return np.ones(len(fields["bins"]), bool)
    if "places" in arrays:
        return np.asarray(arrays["places"][:, 0] < 1)
    return np.asarray((arrays["affinity"] > FLOOR).sum(axis=1) > 1)
