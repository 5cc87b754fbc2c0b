"""The result of comparing groups of samples, and the sentences that describe it."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesda._base.errors import counted, listing
from bayesda._base.names import shortened
from bayesda._study.changes import Curves
from bayesda._study.design import ALPHA
from bayesda._study.group_transport import COLUMNS, GroupTransport

_LISTED = 10
#: How the permutations of each scheme are described to users.
SCHEMES = {"within strata": "within subjects or blocks", "of whole strata": "of whole subjects"}


class Samples(NamedTuple):
    """What the picture needs: each sample's group, and its adjusted share of each passing bin."""

    groups: np.ndarray
    shares: pd.DataFrame


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Whether groups of samples differ, and in which bins. All of it allows for the design.

    Attributes:
        statistic: PERMANOVA's pseudo-F.
        r_squared: The share of the variation between samples that only the groups account for.
        p_value: Its permutation p-value.
        dispersion_statistic: F for the samples' distances to their groups' centres.
        dispersion_p_value: Its p-value. If it is small, the groups differ in spread, which
            PERMANOVA may also have seen.
        groups: Each group's ``size``; its ``spread``, the mean distance to its centre; and its
            ``units``, which are its samples or, with subjects, the subjects in it.
        bins: A row for each ``bin`` of each ``group`` ``against`` another, clearest first.
            ``q_value`` is the false discovery rate at which the bin changes by another factor
            than the typical bin does. ``fold_change`` is the ratio of its geometric means, over
            the typical bin's, within ``fold_lower`` and ``fold_upper``. The other columns only
            describe. ``prevalence_before`` and ``prevalence_after`` are the shares of samples that
            hold the bin, and ``share_before`` and ``share_after`` its plain mean shares.
            ``change`` is the difference in mean mass on the fit's scale, within ``lower`` and
            ``upper``, and ``part`` is the bin's part of the distance between the two means. The
            95% intervals are widened where needed, so they exclude no change only if q ≤ 0.05.
        permutations: How many there were.
        scheme: How samples were permuted: ``"free"``, ``"within strata"`` (within each subject or
            block) or ``"of whole strata"`` (whole subjects).
        scale: The fit's scale.
        label: The labels' name, if they have one.
        pairwise: With three groups or more, PERMANOVA for each two, with Benjamini and Hochberg's
            ``q_value``. A pair that the design cannot test has NaN.
        covariates: Whether each was taken as a ``"number"`` or a ``"category"``.
        depth: The total that the counts were rarefied to, or ``None`` if they were not.
        lost: The group of each sample that had fewer counts, and was left out.
        weakness: Why this design can say little, if that is so.
        exact: Whether the design was small enough for every permutation to be tried.
        strata: How many subjects or blocks inform the tests, or 0 if none were given.
        left_out: How many samples are in no test, by what they have, such as ``"no label"``.
        lost_strata: How many subjects have no sample left.
    """

    statistic: float
    r_squared: float
    p_value: float
    dispersion_statistic: float
    dispersion_p_value: float
    groups: pd.DataFrame
    bins: pd.DataFrame
    permutations: int
    scheme: str
    scale: str
    label: str | None
    pairwise: pd.DataFrame
    covariates: dict[str, str]
    depth: int | None
    lost: pd.Series
    weakness: str | None
    exact: bool
    strata: int
    left_out: dict[str, int]
    lost_strata: int
    _samples: Samples | None
    _transport: GroupTransport | None
    _curves: Curves | None

    @functools.cached_property
    def trades(self) -> pd.DataFrame:
        """The moves of the transport between the groups' means, dearest first.

        Each has its ``source``, its ``target``, its ``mass`` with a 95% bootstrap interval, its
        ``recurrence`` in the resamples, its ``cost``, and the larger ``q_value`` of its two ends.
        They are worked out when they are first asked for.
        """
        if self._transport is None:
            return pd.DataFrame(columns=COLUMNS)
        return self._transport.table(resampled=True)

    @property
    def shifts(self) -> pd.DataFrame | None:
        """If the bins lie on a line, how far each ``group``'s mass has moved ``against`` another's.

        ``shift`` is the change in the samples' centres of mass, in the units of the bins' points,
        and ``q_value`` is from its test. ``median_before`` and ``median_after`` name the bin in
        which each side's mean curve reaches half of its mass.
        """
        return None if self._curves is None else self._curves.shifts

    @property
    def verdict(self) -> str:
        """The two tests in words, with their independent units and the samples left out."""
        return f"{self._finding()} {_units_sentence(self)}{_left_out_sentence(self)}"

    def _finding(self) -> str:
        """Say whether the groups differ in their centres, and in their spreads."""
        rows = self.groups["size"].sum()
        groups = len(self.groups)
        subject = f"{groups} groups" + (f" of {self.label!r}" if self.label else "")
        given = f", allowing for {listing(self.covariates)}" if self.covariates else ""
        figures = f"pseudo-F {_three_digits(self.statistic)}, p = {_p(self.p_value)}"
        spread = f"p = {_p(self.dispersion_p_value)}"
        uneven = self.dispersion_p_value <= ALPHA
        if self.p_value > ALPHA:
            if self.weakness:
                said = f"This design cannot tell whether the {subject} differ as a whole"
                return f"{said} ({figures}): {self.weakness}."
            said = f"The {subject} show no difference beyond chance{given} ({figures})."
            if (self.bins["q_value"] <= ALPHA).any():
                said = f"As a whole the {subject} do not clearly differ{given} ({figures}), "
                said += "though the tests of single bins find a change."
            if uneven:
                said += f" Their spreads may differ ({spread})."
            return said

        said = f"The {subject} differ{given} ({figures}). They account for {self.r_squared:.1%} of "
        said += f"the variation between {rows:,} samples"
        if self.scheme == "free" and not self.covariates:
            said += f", where chance gives {(groups - 1) / (rows - 1):.1%}"
        if uneven:
            widest = "" if self.covariates else f"; {self.groups['spread'].idxmax()} is widest"
            said += f". Their spreads differ too ({spread}{widest}), which may be part of it."
        else:
            said += f". Their spreads do not clearly differ ({spread})."
        if self.weakness:
            said += f" Note that {self.weakness}."
        return said

    def __repr__(self) -> str:
        sizes = ", ".join(
            f"{name} {size:,}" for name, size in self.groups["size"][:_LISTED].items()
        )
        if len(self.groups) > _LISTED:
            sizes += ", …"
        how = "" if self.scheme == "free" else f" {SCHEMES[self.scheme]}"
        count = f"all {self.permutations:,}" if self.exact else f"{self.permutations:,}"
        kinds = ", ".join(f"{name} (a {kind})" for name, kind in self.covariates.items())
        lines = [
            f"PERMANOVA, {count} permutations{how}: {sizes}",
            f"Covariates: {kinds}" if kinds else "",
            depth_sentence(self),
            f"R² {self.r_squared:.4f}. {self.verdict}",
            pairwise_sentence(self),
            *shift_sentences(self),
            bins_sentence(self),
        ]
        clear = clear_bins(self).head(0 if self._curves else _LISTED)
        names = list(self.bins["bin"].unique())
        short = dict(zip(names, shortened(names), strict=True))
        if len(clear):
            lines.append(
                "Fold change against the typical bin [95% interval], and samples that hold the bin:"
            )
        lines += (
            f"  ×{fold_text(x.fold_change, x.fold_lower, x.fold_upper)}  "
            f"{x.prevalence_before:.0%} → {x.prevalence_after:.0%}  "
            f"{short[x.bin]}, in {x.group} against {x.against}"
            for x in clear.itertuples()
        )
        return "\n".join(filter(None, lines))


def passing_bins(comparison: Comparison) -> pd.DataFrame:
    """Return the changes that pass their test, with the largest fold change first."""
    bins = comparison.bins
    passing = bins[bins["q_value"] <= ALPHA]
    return passing.sort_values("fold_change", key=lambda x: -np.abs(np.log(x.astype(float))))


def clear_bins(comparison: Comparison) -> pd.DataFrame:
    """Return the passing changes whose size is clear too, in that its interval excludes 1."""
    bins = passing_bins(comparison)
    return bins[(bins["fold_lower"] > 1) | (bins["fold_upper"] < 1)]


def samples_of(comparison: Comparison) -> Samples | None:
    """Return the samples' shares of the bins that pass, for a picture."""
    return comparison._samples


def curves_of(comparison: Comparison) -> Curves | None:
    """Return the groups' mean curves, for a picture, if the bins lie on a line."""
    return comparison._curves


def moves_of(comparison: Comparison) -> pd.DataFrame:
    """Return ``trades`` without the intervals, which take nearly all of its time."""
    transport = comparison._transport
    return comparison.trades if transport is None else transport.table(resampled=False)


def shift_sentences(comparison: Comparison) -> list[str]:
    """Say which way the mass has shifted in each group, if the bins lie on a line."""
    if comparison._curves is None:
        return []
    shifts, bins = comparison._curves.shifts, comparison._curves.means.columns
    step = np.diff(comparison._curves.positions).mean()
    said = [
        f"Against {x.against}, the mass of {x.group} has shifted towards the end at "
        f"{bins[-1 if x.shift > 0 else 0]} (q = {_p(x.q_value)}). Its centre of mass has moved "
        f"by {abs(x.shift) / step:.2g} bins. Its median is at {x.median_after}, against "
        f"{x.median_before}."
        for x in shifts[shifts["q_value"] <= ALPHA].head(_LISTED).itertuples()
    ]
    return said or ["The mass has not clearly shifted either way along the bins."]


def depth_sentence(comparison: Comparison) -> str:
    """Say what was done about depth, and which samples were lost by it."""
    if comparison.depth is None:
        return ""
    lost = comparison.lost
    by_group = (f"{len(x)} of {name} ({listing(x.index, 3)})" for name, x in lost.groupby(lost))
    said = f"Each sample was rarefied to {comparison.depth:,} counts, so that depth plays no part"
    return f"{said}. " + (
        f"Lost for having fewer: {'; '.join(by_group)}." if len(lost) else "None was lost."
    )


def pairwise_sentence(comparison: Comparison) -> str:
    """Say which two groups differ. None is named unless the groups differ as a whole."""
    pairs = comparison.pairwise
    if pairs.empty or comparison.p_value > ALPHA:
        return ""
    passing = pairs[pairs["q_value"] <= ALPHA]
    untested = pairs["q_value"].isna().sum()
    named = [f"{x.group} and {x.against}" for x in passing.head(_LISTED).itertuples()]
    if len(passing) > _LISTED:
        named.append("…")
    said = f"Of the {len(pairs)} pairs of groups, {len(passing)} differ at q ≤ {ALPHA}"
    if 0 < len(passing) < len(pairs):
        said += f": {'; '.join(named)}"
    if untested:
        said += f". The design cannot test {untested}"
    return f"{said}."


def bins_sentence(comparison: Comparison) -> str:
    """Say how many bins differ, or why none is named."""
    bins = comparison.bins
    if bins.empty:
        return "The groups' bins were not compared: the groups are too many, or confounded."
    count = bins.loc[bins["q_value"] <= ALPHA, "bin"].nunique()
    if not count:
        return (
            "This design cannot single out a bin."
            if comparison.weakness
            else "No single bin differs beyond chance."
        )
    verb = "passes" if count == 1 else "pass"
    passing = f"{count:,} of {bins['bin'].nunique():,} bins {verb} at q ≤ {ALPHA}"
    clear = clear_bins(comparison)["bin"].nunique()
    if clear == count:
        return f"{passing}."
    return f"{passing}; the fold change is clear for {clear:,} of them."


def _units_sentence(comparison: Comparison) -> str:
    """Say what the tests took to be independent."""
    units = comparison.groups["units"]
    if comparison.scheme == "within strata":
        return f"The tests rest on differences within {comparison.strata:,} subjects or blocks."
    count = " against ".join(f"{x:,}" for x in units) if len(units) <= 4 else f"{units.sum():,}"
    if comparison.scheme == "free":
        return f"The tests take the samples, {count}, as independent."
    return f"The independent units are the subjects: {count}."


def _left_out_sentence(comparison: Comparison) -> str:
    """Count the samples, and the whole strata, that are in no test."""
    if not comparison.left_out:
        return ""
    reasons = ", and ".join(
        f"{counted(n, 'sample')} with {x}" for x, n in comparison.left_out.items()
    )
    said = f" The tests leave out {reasons}"
    if comparison.lost_strata:
        said += f", and with those all the samples of {counted(comparison.lost_strata, 'subject')}"
    return f"{said}."


def fold_text(change: float, lower: float, upper: float) -> str:
    """Write a fold change and its interval."""
    return f"{_three_digits(change)} [{_three_digits(lower)}, {_three_digits(upper)}]"


def _three_digits(value: float) -> str:
    """Round to three significant digits, and write 1,032 as "1030" and not as "1.03e+03"."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:g}"


def _p(value: float) -> str:
    """Write a p-value with three digits, or with more if it would otherwise look like a pass."""
    return f"{value:.3g}" if value <= ALPHA or float(f"{value:.3g}") > ALPHA else f"{value:.6g}"
