"""Find the columns of some metadata that group the samples within their label, as subjects do."""

import math

import numpy as np
import pandas as pd

#: At least this share of the samples that have a value in common must also have one label.
_NEARLY_ALL = 0.75
#: A column is passed over if chance would group the samples so well more often than this.
_CHANCE = 0.01


def nested_columns(notes: pd.DataFrame, labels: pd.Series) -> list[tuple[str, int]]:
    """Return each such column's name and its number of values, with the surest first.

    Only the values decide, and never a column's name. Empty text is no value.
    """
    is_labelled = (labels != "").to_numpy()
    groups = pd.factorize(labels[is_labelled])[0]
    found = []
    for name, column in notes[is_labelled].items():
        codes, values = pd.factorize(column.mask(column == ""))
        log_chance = _log_chance(codes, groups)
        if log_chance < math.log(_CHANCE):
            found.append((log_chance, str(name), len(values)))
    return [(name, count) for _, name, count in sorted(found)]


def _log_chance(codes: np.ndarray, groups: np.ndarray) -> float:
    """Return the log of the chance that so many values would each keep to a part of one group.

    A value that is a whole group says nothing of how that group is made up, and is not counted.
    """
    group_sizes = np.bincount(groups)
    by_value = pd.Series(groups[codes >= 0]).groupby(codes[codes >= 0]).agg(["size", "min", "max"])
    sizes, first, last = by_value.to_numpy(int).T
    is_shared = (sizes > 1) & ((first != last) | (sizes < group_sizes[first]))
    is_within = is_shared & (first == last)
    if not is_within.any() or sizes[is_within].sum() < _NEARLY_ALL * sizes[is_shared].sum():
        return 0.0
    log_chance = math.log(math.comb(int(is_shared.sum()), int(is_within.sum())))
    for size, count in zip(*np.unique(sizes[is_within], return_counts=True), strict=True):
        ways = sum(math.comb(x, int(size)) for x in group_sizes.tolist())
        log_chance += count * (math.log(ways) - math.log(math.comb(len(groups), int(size))))
    return log_chance
