"""Bring the header and the arrays of an earlier file up to the current format, as it loads.

The names and the numbers here are those of the earlier format versions, so never change them.
"""

import json
import math
from typing import Any

import numpy as np

#: A record of reading has this among its options if its model is from before format version 4. The
#: words of such a model are runs of two or more letters, less scikit-learn's stop words, and later
#: documents must be cut in the same way.
LETTERS_ONLY = "letters_only"

#: The affinity that versions 1 and 2 gave an unused bin.
_OF_UNUSED_BINS = 1e-12


def upgrade(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Change a header and its arrays in place, until they are as this release would write them."""
    arrays.setdefault("tuned_on", np.zeros(0, np.uint64))
    if "scale/centre" in arrays:
        _upgrade_log_ratios(arrays)
    if header["format"] == "bayesda-model":
        _upgrade_model(header, arrays)
    else:
        _upgrade_metric(header)
    if header["format"] == "bayesda-index":
        _upgrade_index(header, arrays)
    if header["version"] < 4:
        header["reading"] = _record_of_reading(header.get("fields", {}).get("options", {}))
    else:
        header["reading"] = _with_number_style(header["reading"])
    # A model's options once had their own copy of that record, with paths and samples' ids in it.
    header.get("fields", {}).get("options", {}).pop("reading", None)


def _upgrade_log_ratios(arrays: dict[str, np.ndarray]) -> None:
    """Give the scale a floor, which it lacked before version 4, and no plain shares.

    Rows like the fitted ones must lie above the floor. So take the least share that is six standard
    deviations below a bin's centre, and divide it by a thousand.
    """
    lowest = math.exp(np.min(arrays["scale/centre"] - 6 * arrays["scale/spread"])) / 1000
    arrays.setdefault("scale/floor", np.array(max(lowest, 1e-300)))
    arrays.setdefault("scale/plain_shares", np.zeros(()))


def _upgrade_model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    version, fields = header["version"], header["fields"]
    fields.setdefault("numbered", False)
    if version < 2:
        fields["options"]["scale"] = "shares"
    if "used" not in arrays:
        arrays["used"] = _used_bins(fields, arrays)
    if version < 5:
        fields["options"]["strata"] = fields["options"].pop("resample_by", None)
        # A sharpening ranked its cells wholly, if at all, and never read them as counts.
        arrays["sharpening/part"] = np.ones(())
        arrays["sharpening/scale/plain_shares"] = np.zeros(())
        arrays["sharpening/reads_counts"] = np.zeros((), bool)
    # Before version 4 the tests of pairs did not allow for the constant sum, so many were false.
    if "units" not in arrays:
        arrays.pop("support", None)
        arrays.pop("q_value", None)


def _upgrade_metric(header: dict[str, Any]) -> None:
    if header["version"] < 2:
        header["scale"] = "shares"
    for name in ("numbered", "tips", "closed"):
        header.setdefault(name, False)


def _upgrade_index(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    header.setdefault("noise", 2.0**-52)
    if "live" not in arrays:
        arrays["live"] = np.ones(len(arrays["starts"]) - 1, bool)
    if "bins" in arrays and arrays["bins"].dtype == np.int16:
        arrays["bins"] = arrays["bins"].astype(np.uint16)


def _used_bins(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> np.ndarray:
    """Work out which bins were used. A fit warned of the others, and set them far from the rest."""
    if not any(message.startswith("no row uses") for message in fields["warnings"]):
        return np.ones(len(fields["bins"]), bool)
    if "places" in arrays:
        return np.asarray(arrays["places"][:, 0] < 1)
    return np.asarray((arrays["affinity"] > _OF_UNUSED_BINS).sum(axis=1) > 1)


def _with_number_style(reading: str) -> str:
    """Add the style of numbers, which version 4 did not record beside its decimal mark.

    The mark then applies to any later file, except one whose cells are separated by commas.
    """
    record = json.loads(reading)
    options = record["options"]
    if "decimal" in options:
        separators = sorted({*"\t;| ", options.get("sep", ";")} - {","})
        options["number_style"] = [".", ",", *(f"cells part at {sep}" for sep in separators)]
    return json.dumps(record)


def _record_of_reading(options: dict[str, Any]) -> str:
    """Write a record from the few reading options that a model kept among its own."""
    kept, source = options.get("reading", {}), options.get("source", {})
    names = ("rank", "below_detection", "blank_as_zero", "repeats")
    record = {
        "options": {name: kept[name] for name in names if kept.get(name)} | {LETTERS_ONLY: True},
        "left_out": source.get("left_out", []),
        "picked": [],
        "filtered": kept.get("filtered", []),
    }
    return json.dumps(record)
