"""Say which way the mass moves between groups, where the bins are points of a line."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesda._study.changes import studentised
from bayesda._study.design import false_discovery, p_value
from bayesda._study.linear_model import Contrast, LinearModel


class Curves(NamedTuple):
    """The groups' mean shares along a line, and how their centres of mass differ."""

    positions: np.ndarray  # ascending
    means: pd.DataFrame  # with a row for each group, and a column for each position
    shifts: pd.DataFrame  # as ``Comparison.shifts`` describes


def curves(
    shares: pd.DataFrame,
    positions: np.ndarray,
    model: LinearModel,
    compared: Mapping[Contrast, list[int]],
    permutations: np.ndarray,
) -> Curves:
    """Test each contrast's change in the samples' centres of mass, on the design's permutations."""
    design, order = model.design, np.argsort(positions, kind="stable")
    shares, positions = shares.iloc[:, order], positions[order]
    centres = model.residuals(shares.to_numpy() @ positions[:, None])
    lines = []
    for contrast, terms in compared.items():
        change, error = studentised(centres, model, terms, permutations)
        before, after = (
            (shares[side].mean().cumsum() >= 0.5).idxmax() for side in contrast.sides(design.groups)
        )
        found = {"shift": change[0, 0], "median_before": before, "median_after": after}
        lines.append(contrast.names(design) | found | {"p_value": p_value(np.abs(change / error))})
    shifts = pd.DataFrame(lines)
    shifts["q_value"] = false_discovery(shifts.pop("p_value").to_numpy())
    means = shares.groupby(design.groups).mean().set_axis(design.names)
    return Curves(positions, means, shifts)
