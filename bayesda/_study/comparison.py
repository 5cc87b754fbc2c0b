"""What ``Fit.compare`` returns."""

import dataclasses

import pandas as pd

from bayesda._base.names import shortened
from bayesda._study.design import ALPHA

_LISTED = 10


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Whether groups of samples differ, and in which bins.

    Attributes:
        statistic: PERMANOVA's pseudo-F.
        r_squared: The share of the variation between samples that lies between the groups.
        p_value: Its permutation p-value.
        dispersion_statistic: F for the samples' distances to their groups' centres.
        dispersion_p_value: Its p-value. If it is small, the groups differ in spread, which
            PERMANOVA may also have seen.
        groups: Each group's ``size``, and its ``spread``, the mean distance to its centre.
        bins: A row for each ``bin`` of each ``group`` ``against`` another, clearest first.
            ``change`` is the difference in mean mass, on the fit's scale, and ``q_value`` its
            false discovery rate. ``lower`` and ``upper`` bound a 95% interval that is widened to
            match, so that it excludes zero only if q ≤ 0.05. ``part`` is the bin's part of the
            distance between the two means. ``share_before`` and ``share_after`` are its mean
            shares of the rows as they were given.
        trades: The moves of that transport, dearest first: ``source``, ``target``, ``mass`` with
            a 95% bootstrap interval, ``recurrence`` in the resamples, ``cost``, and the larger
            ``q_value`` of the two ends.
        permutations: How many relabellings there were.
        scheme: ``"free"``, ``"within strata"`` or ``"of whole strata"``.
        scale: The fit's scale.
        label: The labels' name, if they have one.
    """

    statistic: float
    r_squared: float
    p_value: float
    dispersion_statistic: float
    dispersion_p_value: float
    groups: pd.DataFrame
    bins: pd.DataFrame
    trades: pd.DataFrame
    permutations: int
    scheme: str
    scale: str
    label: str | None

    @property
    def verdict(self) -> str:
        """The two tests, in words."""
        rows, groups = self.groups["size"].sum(), len(self.groups)
        by = f" of {self.label!r}" if self.label else ""
        figures = f"pseudo-F {self.statistic:.3g}, p = {self.p_value:.3g}"
        chance = (groups - 1) / (rows - 1)
        spread = f"p = {self.dispersion_p_value:.3g}"
        if self.p_value > ALPHA:
            return f"The {groups} groups{by} show no difference beyond chance ({figures})." + (
                f" Their spreads may differ ({spread})." * (self.dispersion_p_value <= ALPHA)
            )
        widest = self.groups["spread"].idxmax()
        return (
            f"The {groups} groups{by} differ ({figures}). They account for {self.r_squared:.1%} "
            f"of the variation between {rows:,} samples, where chance gives {chance:.1%}. "
        ) + (
            f"Their spreads differ too ({spread}; {widest} is widest), which may be part of it."
            if self.dispersion_p_value <= ALPHA
            else f"Their spreads do not clearly differ ({spread})."
        )

    def __repr__(self) -> str:
        sizes = ", ".join(
            f"{name} {size:,}" for name, size in self.groups["size"][:_LISTED].items()
        )
        sizes += ", …" * (len(self.groups) > _LISTED)
        how = "" if self.scheme == "free" else f" {self.scheme}"
        lines = [
            f"PERMANOVA, {self.permutations:,} permutations{how}: {sizes}",
            f"R² {self.r_squared:.4f}. {self.verdict}",
        ]
        if not len(self.bins):
            return "\n".join([*lines, "There are too many groups to compare their bins."])
        if (clear := clear_bins(self)).empty:
            return "\n".join([*lines, "No single bin differs beyond chance."])
        lines.append(
            f"{len(clear):,} changes in mass ({self.scale} scale) have q ≤ {ALPHA} [95% interval]:"
        )
        short = dict(zip(names := list(self.bins["bin"].unique()), shortened(names), strict=True))
        for x in clear.head(_LISTED).itertuples():
            interval = f"{x.change:+.2%} [{x.lower:+.2%}, {x.upper:+.2%}]"
            lines.append(f"  {interval}  {short[x.bin]}, in {x.group} against {x.against}")
        return "\n".join(lines)


def clear_bins(comparison: Comparison) -> pd.DataFrame:
    """The changes that pass, largest first. None do, unless the groups differ as a whole."""
    bins = comparison.bins
    clear = bins[(bins["q_value"] <= ALPHA) & (comparison.p_value <= ALPHA)]
    return clear.sort_values("change", key=abs, ascending=False)
